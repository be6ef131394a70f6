"""d3rlpy's dumps, Dopamine's checkpoints, and the copies of the DQN Replay Dataset."""

import gzip
import io
import shutil
import struct
from dataclasses import replace

import h5py
import numpy as np
import pytest
from formats.logs import HINTS, STEPS, assert_all_happened, notes_of, played, run_convert, stacks_of
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from support import ROOT, STORED, assert_same_episodes

from offline_dqn import UserError, load_dataset
from offline_dqn.formats.tfrecord import example_class

SAMPLES = ROOT.parent / "shared" / "samples"


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """Written by d3rlpy and Dopamine themselves from format1.h5: see make_foreign_files.py."""
    folder = tmp_path_factory.mktemp("foreign")
    shutil.unpack_archive(STORED / "foreign.tar.xz", folder, filter="data")
    return folder


def series(foreign, folder, *without):
    copy = shutil.copytree(foreign / "Breakout/1/replay_logs", folder / "1" / "replay_logs")
    for pattern in without:
        for path in copy.glob(pattern):
            path.unlink()
    return copy


def all_terminal():
    return [replace(each, terminal=True) for each in played()]  # as DQN Replay stores them


@pytest.mark.parametrize("version", ["0.91", "1.1.1", "2.8.1"])
def test_d3rlpy(foreign, version):
    imported = load_dataset(foreign / f"d3rlpy-{version}.h5", **HINTS)
    fields = STEPS + ["final_observation"] * (version == "0.91")
    assert_same_episodes(imported.episodes(), played(), fields)


@pytest.mark.parametrize("without", [(), ("add_count*",), ("add_count*", "invalid*")])
def test_dqn_replay_series_gives_back_the_whole_run(foreign, tmp_path, without):
    imported = load_dataset(series(foreign, tmp_path / "Breakout", *without))
    assert_same_episodes(imported.episodes(), all_terminal(), STEPS)
    assert (imported.behaviour_score, imported.header.cannot_score) == (None, None)
    assert imported.name == "Breakout-1"


def test_dqn_replay_stores_time_limits_as_terminals(foreign):
    limited = load_dataset(foreign / "Breakout" / "1", protocol={"max_episode_steps": 140})
    assert limited.terminal.tolist() == [len(each) < 140 for each in played()]


@pytest.mark.parametrize("uncounted", [(), ("add_count*", "invalid*")])
@pytest.mark.parametrize("lost", ["*_ckpt.0.gz", "*_ckpt.2.gz", "*reward_ckpt.3.gz", "*_ckpt.5.gz"])
def test_a_missing_file_cuts_episodes_and_is_said(foreign, tmp_path, lost, uncounted):
    imported = load_dataset(series(foreign, tmp_path / "Breakout", lost, *uncounted))
    assert_all_happened(imported.episodes(), played())
    assert "missing" in notes_of(imported)


def log_as_dqn_replay(folder, lengths, names, capacity=24):
    """Numbered steps through a ring, which is saved when an added step leaves one row free."""
    folder.mkdir(parents=True)
    ring, added, saved, step = np.zeros((capacity, 3), int), 0, 0, 1

    def save(count):
        frames = np.broadcast_to(ring[:, :1, None].astype(np.uint8), (capacity, 84, 84))
        arrays = {"observation": frames, "action": ring[:, 1], "terminal": ring[:, 2]}
        arrays |= {"reward": np.zeros(capacity), "add_count": np.array(count)}
        arrays["invalid_range"] = (count - 1 + np.arange(5)) % capacity
        for name in ("observation", "action", "reward", "terminal", *names):
            with gzip.open(folder / f"{name}_ckpt.{saved}.gz", "wb", compresslevel=1) as file:
                np.save(file, arrays[name])

    for length in lengths:
        ring[np.arange(added, added + 3) % capacity], added = 0, added + 3
        for place in range(length):
            step += 1
            ring[added % capacity] = step if place else 1, step * step // 7 % 4, place == length - 1
            added += 1
            if added % capacity == capacity - 1:
                save(added)
                saved += 1
    save(added % capacity)


@settings(max_examples=20)
@example([25, 13, 13, 15], ("invalid_range",))
@example([5, 19, 30, 30], ())
@example([5, 5, 19, 30], ("invalid_range",))
@given(
    st.lists(st.integers(5, 30), min_size=4, max_size=8),
    st.sampled_from([("add_count",), ("invalid_range",), ()]),
)
def test_laps_that_went_unsaved_never_join_episodes(tmp_path_factory, lengths, names):
    folder = tmp_path_factory.mktemp("ring") / "Breakout" / "1" / "replay_logs"
    log_as_dqn_replay(folder, lengths, names)
    lasts = np.cumsum(lengths) + 1
    steps = []
    for episode in load_dataset(folder).episodes():
        numbers = episode.observations[:, 0, 0].astype(int)
        numbers = numbers[int(numbers[0] == 1) :]  # every episode opens with the same frame
        assert (np.diff(numbers) == 1).all()
        assert not np.isin(numbers[:-1], lasts).any()
        assert len(numbers) == len(episode) or not len(numbers) or numbers[0] - 2 in (1, *lasts)
        steps += numbers.tolist()
    assert len(set(steps)) == len(steps)


def test_d4rl_ataris_four_files(foreign, tmp_path):
    for number in (1, 2):
        folder = tmp_path / "Breakout" / "1" / str(number)
        folder.mkdir(parents=True)
        for name in ("observation", "action", "reward", "terminal"):
            stored = foreign / f"Breakout/1/replay_logs/$store$_{name}_ckpt.{number}.gz"
            shutil.copy(stored, folder / f"{name}.gz")
    for source, least in ((folder, 90), (folder / "observation.gz", 90), (folder.parent, 180)):
        imported = load_dataset(source)
        assert_all_happened(imported.episodes(), played())
        assert imported.header.protocol.game == "breakout"
        assert least < len(imported) < least * 10 / 9
    with pytest.raises(UserError, match=r"name one inside it, such as .*Breakout.1$"):
        load_dataset(tmp_path / "Breakout")


@pytest.mark.parametrize("counted", [True, False])
def test_an_ordinary_dopamine_checkpoint_is_read_from_its_cursor(foreign, tmp_path, counted):
    folder = shutil.copytree(foreign / "checkpoints", tmp_path / "copy")
    if not counted:
        next(folder.glob("add_count*")).unlink()
    episodes = list(load_dataset(folder, **HINTS).episodes())
    assert_all_happened(episodes, played())
    assert_same_episodes(episodes[1:], played()[1 - len(episodes) :], STEPS)
    assert len(episodes) > 2


def test_a_damaged_dopamine_file_is_noticed(foreign, tmp_path):
    folder = shutil.copytree(foreign / "checkpoints", tmp_path / "copy")
    [path] = folder.glob("*observation*")
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())[:-9000]))
    with pytest.raises(UserError, match="damaged"):
        load_dataset(folder, **HINTS)


def test_play_on_an_older_rom_is_scored_only_if_the_protocol_is_named(foreign, tmp_path):
    logs, converted = series(foreign, tmp_path / "Amidar"), tmp_path / "converted.h5"
    run_convert(source=logs, out=converted)
    moved = shutil.copytree(logs, tmp_path / "moved")
    released = shutil.copy(converted, tmp_path / "released.h5")
    with h5py.File(released, "r+") as file:
        file.attrs["provenance"] = '{"made_by": "convert", "format": "Dopamine"}'
    for source in (logs, converted, moved, released):
        assert (
            "older ROM of amidar" in load_dataset(source, game="ALE/Amidar-v5").header.cannot_score
        )
        named = load_dataset(source, game="amidar", protocol="sticky")
        assert named.header.cannot_score is None
        assert load_dataset(named.path).header.cannot_score is None


def png(frame):
    Image.fromarray(frame).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def write_shard(path, examples):
    path.parent.mkdir(exist_ok=True)
    with gzip.open(path, "wb", compresslevel=1) as file:
        for features in examples:
            message = example_class()()
            for key, values in features.items():
                kind = {bytes: "bytes", float: "floats", int: "integers"}[type(values[0])]
                getattr(message.features.entries.add(key=key).value, kind).values.extend(values)
            record = message.SerializeToString()
            file.write(struct.pack("<QI", len(record), 0) + record + bytes(4))
    return path


def episode_record(episode, early):
    rewards = np.append(episode.rewards[1:], 0) if early else episode.rewards
    return {
        "observations": list(map(png, episode.observations)),
        "actions": episode.actions.tolist(),
        "unclipped_rewards": rewards.tolist(),
        "discounts": [1.0] * (len(episode) - 1) + [float(not episode.terminal)],
        "episode_id" if early else "episode_idx": [1],
    }


@pytest.fixture(scope="module")
def step_records():
    records = []
    for number, episode in enumerate(played()):
        frames = [png(np.zeros((84, 84), np.uint8))] * 3 + list(map(png, episode.observations))
        frames.append(png(episode.final_observation))
        for step, (action, reward) in enumerate(zip(episode.actions, episode.rewards, strict=True)):
            record = {"o_t": frames[step : step + 4], "o_tp1": frames[step + 1 : step + 5]}
            record |= {"a_t": [int(action)], "r_t": [float(reward)], "episode_id": [number]}
            records.append(record | {"d_t": [float(step < len(episode) - 1)]})
    return records


@pytest.mark.parametrize("early", [True, False])
def test_rl_unplugged_episodes(tmp_path, early):
    records = [episode_record(each, early) for each in played()]
    write_shard(tmp_path / "Breakout" / "run_1-00000-of-00003", records[:2])
    write_shard(tmp_path / "Breakout" / "run_1-00002-of-00003", records[2:])
    imported = load_dataset(tmp_path / "Breakout")
    assert_same_episodes(imported.episodes(), played(), STEPS)
    assert imported.behaviour_score is None
    assert "missing from its series: 1" in notes_of(imported)
    write_shard(tmp_path / "Breakout" / "Pong_run_1-00000-of-00001", records[:1])
    with pytest.raises(UserError, match="several games, breakout and pong"):
        load_dataset(tmp_path / "Breakout")


def transitions(episodes):
    """Each step's stack, action, reward and next frame, in no order."""
    return sorted(
        (stack.tobytes(), action, reward, after.tobytes())
        for e in episodes
        for stack, action, reward, after in zip(
            stacks_of(e.observations), e.actions, e.rewards, e.observations[1:], strict=False
        )
    )


def test_rl_unplugged_steps(step_records, tmp_path):
    shard = tmp_path / "Breakout" / "run_1-00000-of-00001"
    imported = load_dataset(write_shard(shard, step_records))
    assert_same_episodes(imported.episodes(), all_terminal(), STEPS)
    assert imported.header.rewards_clipped

    shuffled = [step_records[i] for i in np.random.default_rng(0).permutation(len(step_records))]
    assert transitions(load_dataset(write_shard(shard, shuffled)).episodes()) == transitions(
        played()
    )
    with pytest.raises(UserError, match="not in order"):
        load_dataset(write_shard(shard, shuffled[:60]))


@pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are not here")
def test_real_samples():
    asterix = load_dataset(SAMPLES / "Asterix_run_1-00000-of-00001")
    assert (asterix.lengths.tolist(), asterix.returns.tolist()) == ([1093, 600], [66, 29])
    assert (asterix.header.protocol.game, asterix.behaviour_score) == ("asterix", None)
    first = next(asterix.episodes())
    score_changes = (first.observations[1:, 73:78] != first.observations[:-1, 73:78]).any((1, 2))
    assert score_changes[np.flatnonzero(first.rewards)].all()
    cartpole = load_dataset(SAMPLES / "cartpole_v1.1.0.h5", env="CartPole-v1")
    assert (len(cartpole), len(cartpole.starts), cartpole.terminal.sum()) == (99_866, 1582, 1448)
