"""Batches, windows and torch datasets against naive references, at every kind of episode edge."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import episode
from torch.testing import assert_close
from torch.utils.data import DataLoader

from offline_dqn import UserError, load_dataset
from offline_dqn.data.sampler import Sampler
from offline_dqn.data.selection import Selection
from offline_dqn.data.shifts import gather_shifted, image_axes, shift_images
from offline_dqn.envs.environment import GymEnvironment, Observations
from offline_dqn.envs.protocol import Protocol
from offline_dqn.storage.episode import Header
from offline_dqn.storage.writer import write_dataset

GAMMA = 0.5


def unknown(shape, dtype, stack=1):
    frames = Observations(frame_shape=shape, dtype=dtype, stack=stack)
    return GymEnvironment(env=None, frames=frames)


PONG, BREAKOUT = Protocol(game="pong"), Protocol(game="breakout")
ENVIRONMENTS = st.sampled_from(
    [
        PONG,
        unknown((4,), "float32"),
        unknown((77,), "float32"),
        unknown((7, 7, 3), "uint8"),
        unknown((24, 36), "uint8", stack=2),
    ]
)
SHAPES = st.tuples(st.integers(1, 9), st.booleans(), st.booleans())  # length, terminal, has final
DATASETS = st.lists(st.lists(SHAPES, min_size=1, max_size=4), min_size=1, max_size=2)


def random_episode(rng, environment, length, terminal, has_final=True):
    kind = environment.observations
    frames = rng.uniform(1, 256, (length + 1, *kind.frame_shape)).astype(kind.dtype)
    frames[1::2, :3] = frames[0, :3]  # some tiles change and some do not
    frames[2::3] = frames[1:-1:3]
    rewards = rng.choice([-5, -1, 0, 0.5, 3], length)
    final = frames[-1] if has_final else None
    return episode(frames[:-1], rng.integers(4, size=length), rewards, final, terminal)


def written(path, environment, episodes, num_actions=4):
    with write_dataset(path, Header(protocol=environment, num_actions=num_actions)) as file:
        for each in episodes:
            file.add(each)
    return load_dataset(path)


def random_selection(folder, environment, datasets, thinned):
    rng, files = np.random.default_rng(0), []
    for number, shapes in enumerate(datasets):
        played = [random_episode(rng, environment, *shape) for shape in [(2, True), *shapes]]
        files.append(written(Path(folder, f"{number}.h5"), environment, played))
    return Selection(files).filter(lambda each: not (thinned and each.index % 2))


def naive_stacks(played, kind):
    frames = [kind.blank_frame()] * (kind.stack - 1) + [*played.observations]
    frames += [] if played.final_observation is None else [played.final_observation]
    return [
        np.stack(frames[t : t + kind.stack]).reshape(kind.shape)
        for t in range(len(frames) - kind.stack + 1)
    ]


def naive_transitions(played, environment, n_step):
    stacks = naive_stacks(played, environment.observations)
    length = len(played) - (played.final_observation is None and not played.terminal)
    rewards = played.rewards[:length]
    rewards = rewards.clip(-1, 1) if environment.clips_rewards else rewards
    for t in range(length):
        end = min(t + n_step, length)
        over = played.terminal and end == length
        yield {
            "observations": stacks[t],
            "actions": played.actions[t],
            "rewards": sum(GAMMA**k * r for k, r in enumerate(rewards[t:end])),
            "discounts": 0.0 if over else GAMMA ** (end - t),
            "has_next_action": end < length,
            "next_actions": played.actions[end] if end < length else 0,
            "returns_to_go": sum(GAMMA**k * r for k, r in enumerate(rewards[t:])),
            "terminals": over,
            "raw_rewards": played.rewards[t],
        } | ({} if over else {"next_observations": stacks[end]})


@settings(max_examples=40)
@given(ENVIRONMENTS, DATASETS, st.integers(1, 6), st.booleans(), st.booleans())
def test_transitions(environment, datasets, n_step, thinned, plain):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        data = random_selection(folder, environment, datasets, thinned)
        expected = [t for e in data.episodes() for t in naive_transitions(e, environment, n_step)]
        items, memory = list(data.transitions(n_step, GAMMA)), data.memory()
        if plain:  # what a GPU holds and runs
            memory = memory.compacted()
            patch.setattr(memory.tiling, "decode", memory.tiling.gather)
        batch = Sampler([memory], n_step, GAMMA).batch(data.rows().long()).to("cpu")
    assert len(batch.rows) == len(items) == len(expected)
    for index, transition in enumerate(expected):
        for name, value in transition.items():
            found = [getattr(batch, name)[index]] if hasattr(batch, name) else []
            found += [items[index][name]] if name in items[index] else []
            assert found
            for each in found:
                np.testing.assert_allclose(each, value, 1e-6, err_msg=name)


@settings(max_examples=25)
@given(ENVIRONMENTS, DATASETS, st.integers(1, 6), st.booleans())
def test_sequences(environment, datasets, length, thinned):
    with tempfile.TemporaryDirectory() as folder:
        data = random_selection(folder, environment, datasets, thinned)
        items, episodes = data.sequences(length), list(data.episodes())
    steps = [(played, t) for played in episodes for t in range(len(played))]
    assert len(items) == len(steps) == len(data)
    for item, (played, t) in zip(items, steps, strict=True):
        whole = {
            "observations": naive_stacks(played, environment.observations),
            "actions": played.actions,
            "rewards": played.rewards,
            "returns_to_go": played.rewards[::-1].cumsum()[::-1],
            "timesteps": range(len(played)),
            "mask": [True] * len(played),
        }
        assert item.keys() == whole.keys()
        for name, values in whole.items():
            window = np.array(values[max(0, t - length + 1) : t + 1])
            assert len(item[name]) == length
            np.testing.assert_array_equal(item[name][: len(window)], window, name)
            assert not item[name][len(window) :].any()


def test_overlapping_windows_encode_each_step_once(breakout):
    batch = Sampler([Selection([breakout]).memory()], 1, GAMMA).batch(torch.tensor([1, 40, 42]))
    windows, seen = batch.sequence(5), []

    def encoder(stacks):
        seen.append(len(stacks))
        return stacks.flatten(1)[:, ::50] + 1.0

    features = windows.encode(encoder)
    assert seen == [2 + 7]
    plain = encoder(windows.observations.flatten(0, 1)).unflatten(0, (3, 5))
    assert_close(features, plain * windows.mask[..., None])
    assert_close(windows.observations[1:, -1], batch.observations[1:])


def test_games_share_the_full_action_set(tmp_path):
    rng = np.random.default_rng(0)
    played = [random_episode(rng, PONG, length, True) for length in (20, 30)]
    pong = written(tmp_path / "pong.h5", PONG, played[:1], 6)
    data = Selection([pong, written(tmp_path / "breakout.h5", BREAKOUT, played[1:])])
    assert (data.environments, data.num_actions) == ([BREAKOUT, PONG], 18)
    assert data.legal_actions == [[0, 1, 3, 4], [0, 1, 3, 4, 11, 12]]
    assert [(len(game), game.num_actions) for game in data.per_task()] == [(30, 4), (20, 6)]
    assert data.behaviour_score is None

    batch = Sampler([data.memory()], 1, GAMMA).batch(data.rows().long())
    assert batch.tasks.tolist() == [0] * 30 + [1] * 20
    assert batch.legal.sum(1).tolist() == [4] * 30 + [6] * 20
    own_actions = np.concatenate([played[1].actions, played[0].actions])
    assert batch.actions.tolist() == np.array([0, 1, 3, 4])[own_actions].tolist()
    np.testing.assert_array_equal(batch.observations[30:, -1], played[0].observations)
    assert_close(data.transitions()[35]["legal"], batch.legal[35])
    assert next(pong.batches()).legal is None


@pytest.mark.parametrize("rows", [[0, 5], [30, 31], [31, 2, 1030, 7]])
def test_rows_run_on_through_a_second_memory(mdp, breakout, rows):
    first, second = Selection([mdp]).memory(), Selection([breakout]).memory()
    rows = [min(row, len(first) + len(second) - 2) for row in rows]
    batch = Sampler([first, second], 3, GAMMA).batch(torch.tensor(rows))
    for index, row in enumerate(rows):
        memory, own = (first, row) if row < len(first) else (second, row - len(first))
        alone = Sampler([memory], 3, GAMMA).batch(torch.tensor([own]))
        for name in ("observations", "next_observations", "actions", "rewards", "returns_to_go"):
            assert_close(getattr(batch, name)[index], getattr(alone, name)[0])


def test_a_batch_moves_and_pickles_without_its_dataset(breakout):
    batch = next(breakout.batches(4, n_step=3))
    pickled = pickle.dumps(batch)
    assert len(pickled) < 2 * batch.observations.nbytes + 10_000
    restored, moved = pickle.loads(pickled), batch.to("meta")
    for name in ("observations", "next_observations", "discounts", "next_actions", "returns_to_go"):
        assert_close(getattr(restored, name), getattr(batch, name))
        assert_close(getattr(restored.split(3)[1], name), getattr(batch, name)[3:])
        assert getattr(moved, name).is_meta
    with pytest.raises(UserError, match="sequences"):
        restored.sequence(3)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_give_the_same_items(breakout, start):
    if start not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {start}")
    data = breakout.subset(0.5)
    both = torch.utils.data.StackDataset(
        torch.utils.data.Subset(data.transitions(), range(24)),
        torch.utils.data.Subset(data.sequences(3), range(24)),
    )
    assert len(pickle.dumps(both)) < 30_000 < data.memory().frame_bytes

    def loaded(**workers):
        order = torch.Generator().manual_seed(0)
        return list(DataLoader(both, 8, shuffle=True, generator=order, **workers))

    assert_close(loaded(num_workers=1, multiprocessing_context=start), loaded())


@pytest.mark.parametrize(
    "make",
    [
        lambda data: data.sequences(0),
        lambda data: data.sequences(2.5),
        lambda data: data.transitions(n_step=0),
        lambda data: data.transitions(gamma=2),
        lambda data: data.batches(0),
    ],
)
def test_impossible_sizes_are_refused(mdp, make):
    with pytest.raises(UserError, match="must be"):
        make(mdp)


@pytest.mark.parametrize(
    ("shape", "stack", "axes"),
    [((84, 84), 4, (2, 3)), ((7, 5, 3), 1, (1, 2)), ((3, 9, 6), 1, (2, 3)), ((6, 8), 1, (1, 2))],
)
def test_a_shift_is_a_crop_of_the_image_padded_with_its_edges(shape, stack, axes):
    torch.manual_seed(0)
    kind, most = Observations(frame_shape=shape, dtype="uint8", stack=stack), 8
    images = torch.randint(256, (60, *kind.shape), dtype=torch.uint8)
    offsets = torch.randint(-most, most + 1, (60, 2))
    padded = np.pad(images, [(most * (axis in axes),) * 2 for axis in range(images.ndim)], "edge")
    for shift in (shift_images, gather_shifted):
        shifted = shift(images, offsets, image_axes(kind))
        for found, image, offset in zip(shifted, padded, offsets.tolist(), strict=True):
            for axis, by in zip(axes, offset, strict=True):
                image = image.take(np.arange(images.shape[axis]) + most + by, axis - 1)
            np.testing.assert_array_equal(found, image)
    with pytest.raises(UserError, match="shift_pixels needs images"):
        image_axes(Observations(frame_shape=(4,), dtype="float32"))


def test_a_block_and_its_batches_see_the_same_shifts(breakout):
    data, state = Selection([breakout]), torch.get_rng_state()
    sampler = Sampler([data.memory()], 1, GAMMA, 2, torch.Generator().manual_seed(0))
    block = sampler.batch(data.rows()[:64].long())
    assert set(block.shifts.unique().tolist()) == {-2, -1, 0, 1, 2}
    for name, rows in (("observations", block.rows), ("next_observations", block.next_rows)):
        pieces = torch.cat([getattr(batch, name) for batch in block.split(8)])
        assert_close(pieces, getattr(block, name))
        assert not pieces.equal(sampler.stacks(rows))
    assert_close(block.sequence(3).observations[2:, -1], block.observations[2:])
    assert torch.get_rng_state().equal(state)
