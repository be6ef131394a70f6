"""Choosing actions, for collection and evaluation alike."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.typed import List

from offline_dqn.envs.emulator import Playable, Step

Act = Callable[..., tuple[np.ndarray, np.ndarray]]
"""As an `Actor`, which `policy.actor(count)` gives."""
_REMEMBERED_STACKS = 2048


class Move(NamedTuple):
    """One step of every emulator."""

    stacks: np.ndarray
    actions: np.ndarray
    q_values: np.ndarray
    """The policy's value of each action taken; NaN where it has none."""
    outcome: Step


class EpsilonGreedy:
    """Chooses for several emulators, each of which explores with its own generator."""

    def __init__(
        self, actor: Act | None, num_actions: int, generators: list[np.random.Generator]
    ) -> None:
        """With no actor, every action is random."""
        self._actor, self._num_actions = actor, num_actions
        self._generators = _listed(generators[0])
        for generator in generators[1:]:
            _append(self._generators, generator)
        self._last_actions = np.full(len(generators), -1)
        self._last_rewards = np.zeros(len(generators))

    def choose(
        self, stacks: np.ndarray, epsilon: float, live: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions, and the policy's value of each; NaN where it has none."""
        lanes = np.arange(len(stacks)) if live is None else np.flatnonzero(live)
        actions, q_values = np.zeros(len(stacks), np.int64), np.full(len(stacks), np.nan)
        if self._actor is None:
            _explore(actions, lanes, self._generators, 1.0, self._num_actions)
            return actions, q_values
        seen = stacks if live is None else stacks[lanes]
        history = self._last_rewards[lanes], self._last_actions[lanes]
        actions[lanes], table = self._actor(seen, *history, lanes)
        _explore(actions, lanes, self._generators, float(epsilon), self._num_actions)
        q_values[lanes] = table[np.arange(len(lanes)), actions[lanes]]
        return actions, q_values

    def note(self, actions: np.ndarray, rewards: np.ndarray, begun: np.ndarray) -> None:
        """What came of a move, and where it only began an episode."""
        self._last_actions = np.where(begun, -1, actions)
        self._last_rewards = np.where(begun, 0, rewards)


def play(
    emulators: Playable,
    stacks: np.ndarray,
    actor: Act | None,
    epsilon: Callable[[], float],
    generators: list[np.random.Generator],
) -> Iterator[Move]:
    """Play ε-greedily from `stacks` on, which begin episodes."""
    chooser = EpsilonGreedy(actor, emulators.num_actions, generators)
    ended = np.zeros(len(stacks), bool)
    while True:
        actions, q_values = chooser.choose(stacks, epsilon(), emulators.live)
        emulators.send(actions)
        outcome = emulators.receive()
        chooser.note(actions, outcome.rewards, begun=ended)
        yield Move(stacks, actions, q_values, outcome)
        stacks, ended = outcome.stacks, outcome.game_over | outcome.time_limit


@numba.njit(cache=True)
def _explore(
    actions: np.ndarray, lanes: np.ndarray, generators: Any, epsilon: float, num_actions: int
) -> None:
    for lane in lanes:
        if generators[lane].random() < epsilon:
            actions[lane] = generators[lane].integers(0, num_actions)


# A list that Python makes for numba is compiled anew in every process; these two are cached.
@numba.njit(cache=True)
def _listed(first: np.random.Generator) -> Any:
    return List([first])


@numba.njit(cache=True)
def _append(generators: Any, generator: np.random.Generator) -> None:
    generators.append(generator)


def remembering(actor: Act) -> Act:
    """For a `stateless` actor with fixed weights: decide once for each stack.

    A weak policy can face the same few screens for thousands of steps, as when it does not serve.
    """
    known: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def decide_new(stacks: np.ndarray, *history: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(known) > _REMEMBERED_STACKS:
            known.clear()
        keys = [stack.tobytes() for stack in stacks]
        if new := [lane for lane, key in enumerate(keys) if key not in known]:
            decided = actor(stacks[new], *(column[new] for column in history))
            for lane, action, q_values in zip(new, *decided, strict=True):
                known[keys[lane]] = action, q_values
        return np.array([known[key][0] for key in keys]), np.array([known[key][1] for key in keys])

    return decide_new
