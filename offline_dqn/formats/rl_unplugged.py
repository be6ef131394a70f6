"""RL Unplugged's Atari shards: gzipped TFRecords of one `tf.Example` an episode, or a step."""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offline_dqn.envs.protocol import FRAME_SHAPE
from offline_dqn.errors import UserError
from offline_dqn.formats.lazy_arrays import EncodedImages
from offline_dqn.formats.named_games import game_in_names
from offline_dqn.formats.source import Log, Notes, Source, check_size
from offline_dqn.formats.tfrecord import Example, read_examples

SHARD_FILES = "*-?????-of-?????"
_MAX_WAITING_STEPS = 5_000_000


def read(shards: list[Path], whole_folder: bool = False) -> Source:
    notes = Notes()
    game = game_in_names(shards, lambda path: (path.name.partition("_run_")[0], path.parent.name))
    if whole_folder:
        notes.count("shards that are missing from its series", _missing(shards))
    # It is the DQN Replay Dataset, so the default protocol.
    source = Source("RL Unplugged", [], notes, env=game, says_protocol=True, older_roms=True)
    source.time_limits_are_terminals = True
    source.logs = _logs(chain.from_iterable(map(read_examples, shards)), source)
    return source


def _missing(shards: list[Path]) -> int:
    found = filter(None, (re.fullmatch(r"(.*)-\d+-of-(\d+)", shard.name) for shard in shards))
    series = Counter(each.groups() for each in found)
    return sum(max(0, int(total) - count) for (_, total), count in series.items())


def _logs(examples: Iterator[Example], source: Source) -> Iterator[Log]:
    waiting: dict[int, list[_Step]] = defaultdict(list)
    held = 0
    for example in examples:
        if "o_t" not in example:
            yield _episode(example, source)
            continue
        source.rewards_clipped = True
        steps = waiting[example["episode_id"][0]]
        steps.append(_Step.of(example))
        held += 1
        check_size(held, _MAX_WAITING_STEPS, "steps whose episodes are incomplete")
        if steps[-1].terminal and steps[0].is_first and _in_order(steps):
            held -= len(waiting.pop(example["episode_id"][0]))
            yield _log(steps)
    for steps in waiting.values():
        yield from map(_log, [steps] if _in_order(steps) else _chains(steps))


def _episode(example: Example, source: Source) -> Log:
    rewards = np.array(example["unclipped_rewards"], np.float32)
    listed = example.get("episode_return")
    if listed and not np.isclose(listed[0], rewards.sum(dtype=float)):
        source.rewards_clipped = True
    # The release that has `episode_id` is the one whose rewards were seen to come a row early.
    if "episode_id" in example:
        source.notes.add("rewards were moved one row down, to the action that earned them")
        source.notes.count(
            "rewards for actions that were not logged, dropped", int(rewards[-1:].any())
        )
        rewards = np.concatenate([[0], rewards])[:-1]
    actions = np.array(example["actions"])
    frames = EncodedImages(example["observations"], "PNG", FRAME_SHAPE)
    log = Log.of_episode(frames, actions, rewards, terminal=False)
    log.terminals = np.array(example["discounts"]) == 0
    if len(log.terminals) != len(actions):
        raise UserError("an episode's actions and discounts have unequal lengths")
    log.ends = log.ends | log.terminals
    return log


class _Step(NamedTuple):
    before: bytes
    """A digest of its stack; `after` is that of the next."""
    after: bytes
    frame: bytes
    next_frame: bytes
    action: int
    reward: float
    terminal: bool
    is_first: bool

    @staticmethod
    def of(example: Example) -> "_Step":
        stack, next_stack = example["o_t"], example["o_tp1"]
        [action], [reward], [discount] = example["a_t"], example["r_t"], example["d_t"]
        before, after = (hashlib.md5(b"".join(each)).digest() for each in (stack, next_stack))
        is_first = len(set(stack[:-1])) == 1  # padded
        return _Step(
            before, after, stack[-1], next_stack[-1], action, reward, not discount, is_first
        )


def _in_order(steps: list[_Step]) -> bool:
    return all(one.after == other.before and not one.terminal for one, other in pairwise(steps))


def _chains(steps: list[_Step]) -> Iterator[list[_Step]]:
    """One episode's steps, from any order, as runs in which each stack is the last one's next."""
    leaving: dict[bytes, deque[_Step]] = defaultdict(deque)
    for step in sorted(steps, key=lambda step: (step.before != step.after, step.terminal)):
        leaving[step.before].append(step)
    arrivals = Counter(step.after for step in steps if not step.terminal)
    for stack in sorted(leaving, key=lambda stack: arrivals[stack] - len(leaving[stack])):
        while leaving[stack]:
            run = [leaving[stack].popleft()]
            while not run[-1].terminal and leaving.get(run[-1].after):
                run.append(leaving[run[-1].after].popleft())
            yield run


def _log(steps: list[_Step]) -> Log:
    last = steps[-1]
    frames = [step.frame for step in steps] + [last.next_frame] * (not last.terminal)
    return Log.of_episode(
        EncodedImages(frames, "PNG", FRAME_SHAPE),
        np.array([step.action for step in steps]),
        np.array([step.reward for step in steps]),
        last.terminal,
        began=steps[0].is_first,
        ended=last.terminal,
    )
