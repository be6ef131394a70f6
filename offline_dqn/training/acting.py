"""The one acting loop, for collection and evaluation alike."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from offline_dqn.agents.policy import Policy
from offline_dqn.atari.emulator import Playable, Step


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
    policy: Policy | None,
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
        if policy is not None:
            actions[live], table = policy.decide(stacks[live])
        for lane in live:
            if generators[lane].random() < chance or policy is None:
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
