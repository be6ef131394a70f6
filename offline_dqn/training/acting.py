"""The one acting loop, for collection and evaluation alike."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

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


def play(
    emulators: Playable,
    stacks: np.ndarray,
    decide: Decide | None,
    epsilon: Callable[[], float],
    generators: list[np.random.Generator],
    meanwhile: Callable[[], None] = lambda: None,
) -> Iterator[Move]:
    """Play ε-greedily from `stacks` on, or at random with no policy.

    Each emulator explores with its own generator. `meanwhile` runs while they step.
    """
    while True:
        chance, live = epsilon(), np.flatnonzero(emulators.live)
        actions, q_values = np.zeros(len(stacks), np.int64), np.full(len(stacks), np.nan)
        table = None
        if decide is not None:
            actions[live], table = decide(stacks[live])
        for lane in live:
            if generators[lane].random() < chance or decide is None:
                actions[lane] = generators[lane].integers(emulators.num_actions)
        if table is not None:
            q_values[live] = table[np.arange(len(live)), actions[live]]
        emulators.send(actions)
        try:
            meanwhile()
        finally:
            outcome = emulators.receive()
        yield Move(stacks, actions, q_values, outcome)
        stacks = outcome.stacks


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
