"""The sampler against a naive reference, over every kind of episode edge."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import episode, write_episodes

from offline_dqn.data import frame_cache
from offline_dqn.data import online_replay as replay
from offline_dqn.data.row_choice import MixedRows, UniformRows, WeightedRows
from offline_dqn.data.sampler import Sampler
from offline_dqn.data.selection import Selection
from offline_dqn.data.shifts import shift_images
from offline_dqn.data.tiles import ATARI_TILING as TILING

CPU, GAMMA = torch.device("cpu"), 0.5
SHAPES = st.tuples(st.integers(1, 9), st.booleans(), st.booleans())  # length, terminal, has final


def random_episode(rng, length, terminal, has_final=True):
    frames = rng.integers(1, 256, (length + 1, 84, 84), np.uint8)
    rewards = rng.choice([-5, -1, 0, 0.5, 3], length)
    return episode(
        frames[:-1],
        rng.integers(6, size=length),
        rewards,
        frames[-1] if has_final else None,
        terminal,
    )


def naive_transitions(played, n_step):
    """Each as (stack, action, return, discount, next stack, next action, return to go)."""
    frames = [np.zeros((84, 84), np.uint8)] * 3 + list(played.observations)
    length = len(played)
    if played.final_observation is not None:
        frames.append(played.final_observation)
    elif not played.terminal:
        length -= 1
    rewards = np.clip(played.rewards[:length], -1, 1)
    for t in range(length):
        end = min(t + n_step, length)
        over = played.terminal and end == length
        yield (
            np.stack(frames[t : t + 4]),
            played.actions[t],
            sum(GAMMA**k * r for k, r in enumerate(rewards[t:end])),
            0.0 if over else GAMMA ** (end - t),
            None if over else np.stack(frames[end : end + 4]),
            played.actions[end] if end < length else None,
            sum(GAMMA**k * r for k, r in enumerate(rewards[t:])),
        )


def assert_matches(batch, index, expected):
    stack, action, reward, discount, next_stack, *_ = expected
    np.testing.assert_array_equal(batch.observations[index], stack)
    assert batch.actions[index] == action
    assert (batch.rewards[index], batch.discounts[index]) == pytest.approx((reward, discount))
    if next_stack is not None:
        np.testing.assert_array_equal(batch.next_observations[index], next_stack)


@settings(max_examples=30)
@given(
    st.lists(st.lists(SHAPES, min_size=1, max_size=4), min_size=1, max_size=2), st.integers(1, 6)
)
def test_offline_transitions_and_mixtures(datasets, n_step):
    rng = np.random.default_rng(0)
    played = [
        [random_episode(rng, *shape) for shape in [(2, True), *shapes]] for shapes in datasets
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = [write_episodes(Path(folder, f"{n}.h5"), each) for n, each in enumerate(played)]
        data = Selection(files)
        played = [played[files.index(file)] for file in data.datasets]
        batch = Sampler([data.memory()], n_step, GAMMA).batch(data.rows().long())
    expected = [
        t for episodes in played for each in episodes for t in naive_transitions(each, n_step)
    ]
    assert len(batch.rows) == len(expected)
    for index, transition in enumerate(expected):
        assert_matches(batch, index, transition)
        next_action = batch.next_actions[index] if batch.has_next_action[index] else None
        assert next_action == transition[5]
        assert batch.returns_to_go[index] == pytest.approx(transition[6])


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 4), st.integers(3, 20))
def test_the_replay_ring_yields_only_true_transitions(seed, lanes, n_step, capacity):
    rng, steps = np.random.default_rng(seed), 40
    tapes, truth = [], {}
    for _ in range(lanes):
        tape = []  # rows of frame, game over, time limit, action, reward
        while len(tape) <= steps:
            played = random_episode(rng, rng.integers(1, 9), rng.random() < 0.5)
            truth |= {t[0].tobytes(): t for t in naive_transitions(played, n_step)}
            moves = zip(played.observations, played.actions, played.rewards, strict=True)
            tape += [(frame, False, False, action, reward) for frame, action, reward in moves]
            tape.append((played.final_observation, played.terminal, not played.terminal, 0, 0))
        tapes.append(tape)
    columns = [
        list(map(np.array, zip(*(tape[t] for tape in tapes), strict=True))) for t in range(steps)
    ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "MIN_TILES", 1)  # so that old tiles are dropped again and again
        ring = replay.Replay(capacity, lanes, n_step, 0.0, CPU)
        sampler = Sampler([ring.memory], n_step, GAMMA)
        ring.begin(columns[0][0])
        for before, now in itertools.pairwise(columns):
            ring.add(*before[3:], *now[:3], np.zeros(lanes, bool))
            if ring.ready:
                batch = sampler.batch(ring.rows.draw(6))
                for index, stack in enumerate(batch.observations.numpy()):
                    assert_matches(batch, index, truth[stack.tobytes()])
    assert len(ring.memory.tiles) <= 49 * (2 * len(ring.memory) + lanes) + 3


def test_a_lost_life_stops_returns_but_not_stacks():
    ring, no = replay.Replay(50, 1, 3, 0.0, CPU), np.array([False])
    frames = np.arange(1, 10, dtype=np.uint8).repeat(84 * 84).reshape(-1, 1, 84, 84)
    ring.begin(frames[0])
    for step, frame in enumerate(frames[1:], 1):
        ring.add(np.array([0]), np.array([1]), frame, no, no, np.array([step == 3]))
    assert set(ring.rows.draw(500).tolist()) == {0, 1, 2, 4, 5}
    batch = Sampler([ring.memory], 3, 0.5).batch(torch.tensor([1, 4]))
    assert (batch.rewards.tolist(), batch.discounts.tolist()) == ([1.5, 1.75], [0, 0.125])
    assert batch.observations[1, :, 0, 0].tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("size", [5, 33, 2000])
def test_prioritised_draws_follow_the_priorities(size):
    torch.manual_seed(0)
    tree, rows = WeightedRows(size, 0.5, CPU), torch.tensor([0, 1, size // 2 + 1, size - 1])
    tree.admit_only(rows)
    tree.prioritise(rows[1:], torch.tensor([4.0, -9.0, 16.0]))
    shares = tree.draw(100_000).bincount(minlength=size) / 100_000
    np.testing.assert_allclose(shares[rows], [0.1, 0.2, 0.3, 0.4], atol=0.006)
    assert shares[rows].sum() == pytest.approx(1)
    np.testing.assert_allclose(
        tree.importance(rows, torch.tensor(0.5)), np.arange(1.0, 5) ** -0.5, 1e-6
    )

    tree.admit(torch.tensor([2, size - 1]), torch.tensor([True, False]))  # the newcomer weighs 4
    shares = tree.draw(100_000).bincount(minlength=size) / 100_000
    assert (shares[2], shares[-1]) == pytest.approx((0.4, 0), abs=0.006)


def test_mixed_rows_keep_their_share():
    torch.manual_seed(0)
    rows = MixedRows(UniformRows(torch.tensor([0])), UniformRows(torch.tensor([1])), 0.25)
    assert rows.draw(50_000).float().mean() == pytest.approx(0.25, abs=0.01)


def test_tiles_decode_alike_on_any_device_and_compress_real_play(breakout):
    frames = np.concatenate([each.observations for each in breakout.episodes()])
    table = TILING.table(49 * len(frames) + 1)
    ids, tiles = torch.from_numpy(TILING.encode(frames, table)), torch.from_numpy(table.rows)
    np.testing.assert_array_equal(TILING.decode(ids, tiles), frames)
    np.testing.assert_array_equal(TILING.gather(ids, tiles), frames)
    assert (ids.nbytes + tiles.nbytes) / len(frames) < 600


def test_frames_that_do_not_compress_spill_to_the_memory_map(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_cache, "TABLE_TILES", 9000)
    played = random_episode(np.random.default_rng(1), 400, terminal=False)
    data = Selection([write_episodes(tmp_path / "noise.h5", [played])])
    batch = Sampler([data.memory()], 1, GAMMA).batch(data.rows().long())
    for index, transition in enumerate(naive_transitions(played, 1)):
        assert_matches(batch, index, transition)


def test_a_random_shift_moves_all_four_frames_together():
    torch.manual_seed(0)
    stacks = torch.zeros(500, 4, 84, 84, dtype=torch.uint8)
    stacks[:, :, 40, 50] = 1
    places = shift_images(stacks, torch.randint(-1, 2, (500, 2)), (-2, -1)).flatten(2).argmax(2)
    assert (places == places[:, :1]).all()
    assert set(places[:, 0].tolist()) == {84 * y + x for y in (39, 40, 41) for x in (49, 50, 51)}
