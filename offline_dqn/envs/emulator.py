"""Playing several copies of any environment at once."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import ale_py
import gymnasium
import numpy as np
from ale_py import roms

from offline_dqn.envs import pixels
from offline_dqn.envs.backends import InTurn, NativeAtari
from offline_dqn.envs.cartridge import cartridge
from offline_dqn.envs.environment import GymEnvironment
from offline_dqn.envs.gymnasium_env import make_atari
from offline_dqn.envs.protocol import AnyEnvironment, Protocol
from offline_dqn.envs.registered import make_registered
from offline_dqn.errors import UserError

_SEED_RANGE = 2**30


def collection_seeds(seed: int, count: int, restart: int = 0) -> np.ndarray:
    """Distinct emulator seeds below 2**30; `restart` counts the times collection was resumed."""
    first, step = np.random.default_rng(seed).integers(_SEED_RANGE, size=2)
    numbers = np.arange(restart * count, (restart + 1) * count)
    return ((first + numbers * (step | 1)) % _SEED_RANGE).astype(np.int32)  # odd steps never repeat


def evaluation_seeds(seed: int, count: int) -> np.ndarray:
    """Emulator seeds from 2**30 up, which no collection uses. A longer list extends a shorter."""
    return (_SEED_RANGE + np.random.default_rng(seed).integers(_SEED_RANGE, size=count)).astype(
        np.int32
    )


def emulator_identity(environment: AnyEnvironment) -> dict[str, str]:
    """The fields of a dataset's header that say what played it."""
    if isinstance(environment, GymEnvironment):
        return {}
    rom = roms.get_rom_path(environment.game)
    assert rom is not None
    return {"ale_version": ale_py.__version__, "rom_md5": hashlib.md5(rom.read_bytes()).hexdigest()}


class Step(NamedTuple):
    """One row an emulator. After an ending, the next action is ignored and a new episode begins."""

    stacks: np.ndarray
    """Observations, as a network gets them."""
    rewards: np.ndarray
    game_over: np.ndarray
    time_limit: np.ndarray
    life_lost: np.ndarray


def _whole_screens(
    protocol: Protocol, count: int, threads: int, colour: bool
) -> NativeAtari | InTurn:
    if protocol.variant:
        return InTurn(partial(make_atari, protocol, colour=colour), count)
    shape = (1, *cartridge(protocol.game).screen_shape)
    return NativeAtari(protocol, count, threads, shape, colour)


class Emulators:
    """Copies of an environment. Atari plays in the background between `send` and `receive`."""

    def __init__(
        self, environment: AnyEnvironment, count: int, threads: int = 1, opencv: bool = False
    ) -> None:
        """`opencv` leaves the shrinking of screens to OpenCV even where it rounds otherwise."""
        opencv |= pixels.OPENCV_IS_EXACT
        self.observations = seen = environment.observations
        self._backend: NativeAtari | InTurn
        self._frames_from: Callable[[np.ndarray], np.ndarray] | None
        if isinstance(environment, GymEnvironment):
            self._backend = InTurn(partial(make_registered, environment), count)
            self._frames_from = np.asarray
        elif environment.grey == "ale" and opencv and not environment.variant:
            self._backend = NativeAtari(environment, count, threads, seen.shape)
            self._frames_from = None  # ale-py shrinks and stacks them
        else:
            colour = environment.grey == "from_rgb"
            self._backend = _whole_screens(environment, count, threads, colour)
            self._frames_from = pixels.frames_from_rgb if colour else pixels.frames_from_grey
        self.num_actions = self._backend.num_actions
        self.live = np.ones(count, bool)
        self._lives, self._ended = np.zeros(count, int), np.ones(count, bool)
        self._stacks = np.zeros((count, *seen.shape), seen.dtype)

    def reset(self, seeds: np.ndarray) -> np.ndarray:
        """The first stacks, zero-padded before the first frame."""
        return self.reseed(np.ones(len(seeds), bool), seeds)

    def reseed(self, lanes: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Start the copies in the mask `lanes` afresh from their `seeds`; return every stack."""
        shown, self._lives[lanes] = self._backend.reset(lanes, seeds)
        self._ended[lanes] = False
        self._stacks = self._stacks.copy()  # a caller may hold the last ones
        self._stacks[lanes] = self._observed(shown, self._stacks[lanes], fresh=slice(None))
        return self._stacks

    def send(self, actions: np.ndarray) -> None:
        self._backend.send(actions)

    def receive(self) -> Step:
        shown, rewards, game_over, time_limit, lives = self._backend.receive()
        self._stacks = self._observed(shown, self._stacks, fresh=self._ended)
        life_lost, self._ended = lives < self._lives, game_over | time_limit
        self._lives = lives * ~self._ended  # a new episode loses nothing
        return Step(self._stacks, rewards, game_over, time_limit, life_lost)

    def _observed(
        self, shown: np.ndarray, before: np.ndarray, fresh: np.ndarray | slice
    ) -> np.ndarray:
        if self._frames_from is None:
            return shown
        frames = self._frames_from(shown)
        if self.observations.stack == 1:
            return frames[:, 0]
        stacks = np.concatenate([before[:, 1:], frames], axis=1)
        stacks[fresh, :-1] = 0
        return stacks


class SingleEpisodes:
    """Emulators that each play one episode and then rest, however long the others take."""

    def __init__(self, environment: AnyEnvironment, count: int) -> None:
        self._emulators = [Emulators(environment, 1) for _ in range(count)]
        self.observations = environment.observations
        self.num_actions = self._emulators[0].num_actions
        self.live = np.zeros(count, bool)

    def reset(self, seeds: np.ndarray) -> np.ndarray:
        """Start one episode for each seed; there may be fewer than emulators."""
        self.live = np.ones(len(seeds), bool)
        pairs = zip(self._emulators, seeds[:, None], strict=False)
        return np.concatenate([emulator.reset(seed) for emulator, seed in pairs])

    def send(self, actions: np.ndarray) -> None:
        for lane in np.flatnonzero(self.live):
            self._emulators[lane].send(actions[lane : lane + 1])

    def receive(self) -> Step:
        count = len(self.live)
        stacks = np.empty((count, *self.observations.shape), self.observations.dtype)
        step = Step(stacks, np.zeros(count), *np.zeros((3, count), bool))
        for lane in np.flatnonzero(self.live):
            for column, value in zip(step, self._emulators[lane].receive(), strict=True):
                column[lane] = value[0]
        self.live = self.live & ~(step.game_over | step.time_limit)
        return step


def count_actions(environment: AnyEnvironment) -> int:
    if isinstance(environment, Protocol):
        return len(environment.legal_actions)
    return Emulators(environment, 1).num_actions


def screens(environment: AnyEnvironment, seed: int, actions: np.ndarray) -> Iterator[np.ndarray]:
    """The colour screens (H, W, 3) of the episode that these actions play from this seed."""
    if isinstance(environment, GymEnvironment):
        yield from _rendered(environment, seed, actions)
        return
    game = _whole_screens(environment, 1, 1, colour=True)
    yield game.reset(np.array([True]), np.array([seed]))[0][0, 0]
    for action in actions[:, None]:
        game.send(action)
        yield game.receive()[0][0, 0]


def _rendered(environment: GymEnvironment, seed: int, actions: np.ndarray) -> Iterator[np.ndarray]:
    with make_registered(environment, render_mode="rgb_array") as env:
        try:
            env.reset(seed=seed)
            yield np.ascontiguousarray(env.render())
        except gymnasium.error.Error as error:
            raise UserError(f"{environment.name} cannot be drawn: {error}") from None
        for action in actions:
            env.step(action)
            yield np.ascontiguousarray(env.render())


Playable = Emulators | SingleEpisodes
