"""The one acting loop, for collection and evaluation alike."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.typed import List

from offline_dqn.envs.emulator import Playable, Step

Decide = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""As `Policy.decide`."""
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
        self, decide: Decide | None, num_actions: int, generators: list[np.random.Generator]
    ) -> None:
        """With no policy, every action is random."""
        self._decide, self._num_actions = decide, num_actions
        self._generators = _listed(generators[0])
        for generator in generators[1:]:
            _append(self._generators, generator)
        self._all = np.arange(len(generators))
        self.stateless = True

    def begin(self, lanes: np.ndarray) -> None:
        pass

    def note(self, actions: np.ndarray, rewards: np.ndarray) -> None:
        pass

    def choose(
        self, stacks: np.ndarray, epsilon: float, live: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions, and the policy's value of each; NaN where it has none."""
        lanes = self._all if live is None else np.flatnonzero(live)
        actions, q_values = np.zeros(len(stacks), np.int64), np.full(len(stacks), np.nan)
        if self._decide is None:
            _explore(actions, lanes, self._generators, 1.0, self._num_actions)
            return actions, q_values
        actions[lanes], table = self._decide(stacks if live is None else stacks[lanes])
        _explore(actions, lanes, self._generators, float(epsilon), self._num_actions)
        q_values[lanes] = table[np.arange(len(lanes)), actions[lanes]]
        return actions, q_values


def play(
    emulators: Playable,
    stacks: np.ndarray,
    decide: Decide | None,
    epsilon: Callable[[], float],
    generators: list[np.random.Generator],
) -> Iterator[Move]:
    """Play ε-greedily from `stacks` on."""
    chooser = EpsilonGreedy(decide, emulators.num_actions, generators)
    while True:
        actions, q_values = chooser.choose(stacks, epsilon(), emulators.live)
        emulators.send(actions)
        outcome = emulators.receive()
        yield Move(stacks, actions, q_values, outcome)
        stacks = outcome.stacks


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


def remembering(decide: Decide) -> Decide:
    """For a fixed, deterministic policy: decide once for each stack.

    A weak policy can face the same few screens for thousands of steps, as when it does not serve.
    """
    known: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def decide_new(stacks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(known) > _REMEMBERED_STACKS:
            known.clear()
        keys = [stack.tobytes() for stack in stacks]
        if new := [lane for lane, key in enumerate(keys) if key not in known]:
            for lane, action, q_values in zip(new, *decide(stacks[new]), strict=True):
                known[keys[lane]] = action, q_values
        return np.array([known[key][0] for key in keys]), np.array([known[key][1] for key in keys])

    return decide_new
