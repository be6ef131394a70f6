"""ale-py's native vector environment, held to a protocol."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import ale_py
import numpy as np
from ale_py import AtariVectorEnv, roms

from offline_dqn.envs.pixels import frames_from_rgb
from offline_dqn.envs.protocol import FRAME_SHAPE, SCREEN_SHAPE, STACK, Protocol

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


def emulator_identity(game: str) -> dict[str, str]:
    rom = roms.get_rom_path(game)
    assert rom is not None
    return {"ale_version": ale_py.__version__, "rom_md5": hashlib.md5(rom.read_bytes()).hexdigest()}


class Step(NamedTuple):
    """One row an emulator. After an ending, the next action is ignored and a new episode begins."""

    stacks: np.ndarray
    rewards: np.ndarray
    game_over: np.ndarray
    time_limit: np.ndarray
    life_lost: np.ndarray


def _vector_env(protocol: Protocol, count: int, threads: int, colour: bool) -> AtariVectorEnv:
    height, width = SCREEN_SHAPE if colour else FRAME_SHAPE
    # Every option is named: ale-py's own defaults clip rewards and turn sticky actions off.
    return AtariVectorEnv(
        protocol.game,
        count,
        num_threads=min(threads, count),
        max_num_frames_per_episode=protocol.max_episode_steps * protocol.frame_skip,
        repeat_action_probability=protocol.repeat_action_probability,
        full_action_space=protocol.full_action_space,
        autoreset_mode="NextStep",
        stack_num=STACK,
        grayscale=not colour,
        img_height=height,
        img_width=width,
        frameskip=protocol.frame_skip,
        maxpool=protocol.max_pool,
        noop_max=protocol.noop_max,
        use_fire_reset=protocol.fire_reset,
        episodic_life=False,
        life_loss_info=False,
        reward_clipping=False,
    )


class Emulators:
    """Several copies of a game. They play in the background between `send` and `receive`."""

    def __init__(self, protocol: Protocol, count: int, threads: int = 1) -> None:
        self._env = _vector_env(protocol, count, threads, colour=protocol.grey == "from_rgb")
        self.num_actions = len(self._env.ale.get_action_set())
        self.live = np.ones(count, bool)
        self._from_rgb = protocol.grey == "from_rgb"
        self._lives = np.zeros(count, int)

    def reset(self, seeds: np.ndarray) -> np.ndarray:
        """The first stacks, zero-padded before the first frame."""
        stacks, info = self._env.reset(seed=seeds)
        self._lives = info["lives"]
        return self._preprocessed(np.asarray(stacks))

    def send(self, actions: np.ndarray) -> None:
        self._env.send(actions.astype(np.int32))

    def receive(self) -> Step:
        stacks, rewards, game_over, time_limit, info = self._env.recv()
        life_lost = info["lives"] < self._lives
        self._lives = info["lives"] * ~(game_over | time_limit)  # a new episode loses nothing
        return Step(self._preprocessed(stacks), rewards, game_over, time_limit, life_lost)

    def _preprocessed(self, stacks: np.ndarray) -> np.ndarray:
        return frames_from_rgb(stacks) if self._from_rgb else stacks


class SingleEpisodes:
    """Emulators that each play one episode and then rest, however long the others take."""

    def __init__(self, protocol: Protocol, count: int) -> None:
        self._emulators = [Emulators(protocol, 1) for _ in range(count)]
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
        stacks = np.empty((count, STACK, *FRAME_SHAPE), np.uint8)
        step = Step(stacks, np.zeros(count), *np.zeros((3, count), bool))
        for lane in np.flatnonzero(self.live):
            for column, value in zip(step, self._emulators[lane].receive(), strict=True):
                column[lane] = value[0]
        self.live = self.live & ~(step.game_over | step.time_limit)
        return step


def count_actions(protocol: Protocol) -> int:
    return Emulators(protocol, 1).num_actions


def screens(protocol: Protocol, seed: int, actions: np.ndarray) -> Iterator[np.ndarray]:
    """The colour screens (210, 160, 3) of the episode that these actions play from this seed."""
    env = _vector_env(protocol, 1, 1, colour=True)
    yield env.reset(seed=np.array([seed]))[0][0, -1]
    for action in actions[:, None]:
        yield env.step(action)[0][0, -1]


Playable = Emulators | SingleEpisodes
