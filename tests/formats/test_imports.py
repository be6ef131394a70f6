"""The same episodes must come out of every format, however they were saved."""

import gzip
import json
import os
import shutil
from dataclasses import replace

import ale_py
import gymnasium
import h5py
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from support import ROOT, STORED, assert_same_episodes, quick_fit, run

from offline_dqn import UserError, load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.envs.emulator import Emulators
from offline_dqn.envs.pixels import frames_from_rgb
from offline_dqn.formats.minari_export import export_minari
from offline_dqn.storage.verification import verify

SAMPLES = ROOT.parent / "shared" / "samples"
HINTS = {"game": "breakout", "protocol": "sticky"}
STEPS = ["observations", "actions", "rewards", "terminal"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def arrays(breakout):
    with h5py.File(breakout.path) as file:
        return {
            name: file[name][:]
            for name in ("observations", "actions", "rewards", "terminals", "timeouts")
        }


def stacks(arrays):
    padded = np.concatenate([np.zeros((3, 84, 84), np.uint8), arrays["observations"]])
    return np.stack([padded[k : len(padded) - 3 + k] for k in range(4)], 1)


def save(path, arrays):
    arrays = {name: values for name, values in arrays.items() if values is not None}
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def renamed(arrays, **names):
    return dict.fromkeys(names) | {new: arrays[old] for old, new in names.items()}


WAYS = {
    "plain": lambda a: {},
    "channel first": lambda a: {"observations": a["observations"][:, None]},
    "channel last": lambda a: {"observations": a["observations"][..., None]},
    "stacks first": lambda a: {"observations": stacks(a)},
    "stacks last": lambda a: {"observations": np.moveaxis(stacks(a), 1, 3)},
    "scaled floats": lambda a: {"observations": a["observations"] / np.float32(255)},
    "columns": lambda a: {name: a[name][:, None] for name in ("actions", "rewards", "terminals")},
    "floats": lambda a: {
        name: a[name].astype(float) for name in ("actions", "terminals", "timeouts")
    },
    "int flags": lambda a: {name: a[name].astype(int) for name in ("terminals", "timeouts")},
    "gymnasium": lambda a: renamed(
        a, observations="obs", terminals="terminations", timeouts="truncations"
    ),
    "dones": lambda a: {"terminals": None, "dones": a["terminals"] | a["timeouts"]},
    "no last flag": lambda a: {"timeouts": np.append(a["timeouts"][:-1], False)},
}


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
@pytest.mark.parametrize("way", WAYS)
def test_flat_files(breakout, arrays, tmp_path, way, suffix):
    imported = load_dataset(save(tmp_path / f"log{suffix}", arrays | WAYS[way](arrays)), **HINTS)
    assert_same_episodes(imported.episodes(), breakout.episodes(), STEPS)
    assert not imported.has_final_observation.any()
    assert len(Selection([imported]).rows()) == len(breakout) - (~breakout.terminal).sum()


def test_next_observations_supply_final_frames(breakout, arrays, tmp_path):
    after = [[*each.observations[1:], each.final_observation] for each in breakout.episodes()]
    path = save(tmp_path / "log.npz", arrays | {"next_obs": np.concatenate(after)})
    assert_same_episodes(
        load_dataset(path, **HINTS).episodes(), breakout.episodes(), ["final_observation"]
    )


def test_rewards_that_may_be_clipped_are_never_scores(arrays, tmp_path):
    path = save(tmp_path / "log.h5", arrays)
    assert load_dataset(path, **HINTS).behaviour_score is None
    assert load_dataset(path, rewards="raw", **HINTS).behaviour_score > 0
    save(path, arrays | {"rewards": arrays["rewards"] * 4})
    assert not load_dataset(path, **HINTS).header.rewards_clipped


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: {"rewards": a["rewards"][1:]}, "unequal lengths"),
        (lambda a: {"rewards": a["rewards"] * np.nan}, "step 0: reward nan"),
        (lambda a: {"actions": a["actions"] + 4}, "is not one of breakout's 4"),
        (lambda a: {"actions": a["actions"] + 0.5}, "is not one of breakout's 4"),
        (lambda a: {"terminals": a["terminals"] * 2}, "only 0 and 1"),
        (lambda a: {"observations": np.zeros((1001, 17))}, "not Atari data"),
        (lambda a: {"observations": stacks(a)[:, ::-1]}, "newest frame first"),
        (lambda a: {"actions": None}, "no actions"),
        (lambda a: {"actions": a["actions"].astype(object)}, "pickled objects"),
        (lambda a: {name: values[:0] for name, values in a.items()}, "no transitions"),
    ],
)
def test_bad_flat_files(arrays, tmp_path, change, cause):
    path = save(tmp_path / "bad.npz", arrays | change(arrays))
    with pytest.raises(UserError, match=cause) as error:
        load_dataset(path, **HINTS)
    assert str(path) in str(error.value)


def test_what_is_lacking_is_asked_for_and_train_takes_the_path(arrays, tmp_path):
    path = save(tmp_path / "log.h5", arrays)
    with pytest.raises(UserError, match=r"add game=NAME and protocol=sticky"):
        load_dataset(path)
    with pytest.raises(UserError, match=r"add protocol="):
        load_dataset(path, game="breakout")
    policy = quick_fit(path, tmp_path, game="Breakout", protocol="noop_starts").policy
    assert (policy.protocol.noop_max, policy.protocol.repeat_action_probability) == (30, 0)


def test_a_huge_or_empty_or_cut_file_is_refused_and_leaves_nothing(arrays, tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, (10**11, *values.shape[1:]), values.dtype, chunks=True)
    (tmp_path / "empty.h5").touch()
    (tmp_path / "cut.npz").write_bytes(save(tmp_path / "cut.npz", arrays).read_bytes()[:-5000])
    for name, cause in {
        "huge.h5": "above the limit",
        "empty.h5": "is empty",
        "cut.npz": "damaged",
    }.items():
        done = run(
            "convert",
            f"source={name}",
            "out=new/out.h5",
            "game=pong",
            "protocol=sticky",
            ok=False,
            cwd=tmp_path,
        )
        assert cause in done.stderr
    assert not list((tmp_path / "new").iterdir())


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """Written by d3rlpy and Dopamine themselves from format1.h5: see make_foreign_files.py."""
    folder = tmp_path_factory.mktemp("foreign")
    shutil.unpack_archive(STORED / "foreign.tar.xz", folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def original():
    return list(load_dataset(STORED / "format1.h5").episodes())


@pytest.mark.parametrize("version", ["0.91", "1.1.1", "2.8.1"])
def test_d3rlpy(foreign, original, version):
    imported = load_dataset(foreign / f"d3rlpy-{version}.h5", **HINTS)
    assert_same_episodes(
        imported.episodes(), original, STEPS + ["final_observation"] * (version == "0.91")
    )


def test_dqn_replay_series_gives_back_the_whole_run(foreign, original):
    imported = load_dataset(foreign / "Breakout" / "1")
    stored = [replace(each, terminal=True) for each in original]  # as that collector stores them
    assert_same_episodes(imported.episodes(), stored, STEPS)
    assert imported.header.rewards_clipped
    assert imported.behaviour_score is None
    limited = load_dataset(foreign / "Breakout" / "1", protocol={"max_episode_steps": 140})
    assert limited.terminal.tolist() == [len(each) < 140 for each in original]


def frames_of(episodes):
    return np.concatenate([each.observations for each in episodes])


def test_a_missing_lap_cuts_episodes_instead_of_joining_them(foreign, original, tmp_path):
    whole = frames_of(original).tobytes()
    for number in range(len(list(foreign.glob("Breakout/1/replay_logs/add_count*"))) - 1):
        folder = shutil.copytree(foreign / "Breakout/1/replay_logs", tmp_path / str(number))
        for path in folder.glob(f"*_ckpt.{number}.gz"):
            path.unlink()
        episodes = list(load_dataset(folder, **HINTS).episodes())
        assert all(each.observations.tobytes() in whole for each in episodes)
        assert len(frames_of(episodes)) < len(frames_of(original))


def test_an_ordinary_dopamine_checkpoint_is_read_from_its_cursor(foreign, original):
    episodes = list(load_dataset(foreign / "checkpoints", **HINTS).episodes())
    frames = frames_of(episodes)
    np.testing.assert_array_equal(frames, frames_of(original)[-len(frames) :])
    assert_same_episodes(episodes[1:], original[1 - len(episodes) :], STEPS)
    assert len(episodes) > 2


def test_a_damaged_dopamine_file_is_noticed(foreign, tmp_path):
    folder = shutil.copytree(foreign / "checkpoints", tmp_path / "copy")
    [path] = folder.glob("*observation*")
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())[:-9000]))
    with pytest.raises(UserError, match="damaged"):
        load_dataset(folder, **HINTS)


@pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are not here")
def test_real_samples():
    asterix = load_dataset(SAMPLES / "Asterix_run_1-00000-of-00001")
    assert (asterix.lengths.tolist(), asterix.returns.tolist()) == ([1093, 600], [66, 29])
    assert (asterix.header.protocol.game, asterix.behaviour_score) == ("asterix", None)
    first = next(asterix.episodes())
    score_changes = (first.observations[1:, 73:78] != first.observations[:-1, 73:78]).any((1, 2))
    assert score_changes[np.flatnonzero(first.rewards)].all()
    with pytest.raises(UserError, match="not Atari data"):
        load_dataset(SAMPLES / "cartpole_v1.1.0.h5", **HINTS)


def record_with_minari(name, kind, **storage):
    gymnasium.register_envs(ale_py)
    options = {"max_num_frames_per_episode": 120, "repeat_action_probability": 0.0}
    env = gymnasium.make("ALE/Pong-v5", frameskip=4 if kind == "rgb" else 1, **options)
    if kind != "rgb":
        env = gymnasium.wrappers.AtariPreprocessing(env, noop_max=0)
    if kind == "stacks":
        env = gymnasium.wrappers.FrameStackObservation(env, 4)
    seen, buffers, actions = [], [], [step % 6 for step in range(30)]
    for seed in range(2):
        first = env.reset(seed=seed)[0]
        frames, rewards, terminations, truncations, _ = zip(*map(env.step, actions), strict=True)
        seen.append(np.array([first, *frames]))
        columns = map(list, (rewards, terminations, truncations))
        buffers.append(EpisodeBuffer(None, seed, None, seen[-1], np.array(actions), *columns))
    minari.create_dataset_from_buffers(name, buffers, env, **storage)
    return np.array(seen)


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize(
    ("kind", "jpeg"),
    [("frames", True), ("frames", False), ("stacks", True), ("rgb", True), ("rgb", False)],
)
def test_minari(storage, kind, jpeg):
    name = f"tests/{storage}-{kind}-{jpeg}-v0"
    seen = record_with_minari(name, kind, data_format=storage, jpeg_encoding=jpeg)
    imported, lossy = load_dataset(name), jpeg and kind != "stacks"
    protocol = imported.header.protocol
    assert imported.header.lossy_frames == lossy
    assert (protocol.game, protocol.repeat_action_probability, protocol.max_episode_steps) == (
        "pong",
        0,
        30,
    )
    assert (protocol.max_pool, protocol.frame_skip) == (kind != "rgb", 4)
    as_frames = {"rgb": frames_from_rgb, "stacks": lambda o: o[:, -1], "frames": lambda o: o}[kind]
    for ours, theirs in zip(imported.episodes(), minari.load_dataset(name), strict=True):
        np.testing.assert_array_equal(
            [*ours.observations, ours.final_observation], as_frames(theirs.observations)
        )
        np.testing.assert_array_equal(ours.actions, theirs.actions)

    emulator = Emulators(protocol, 1)  # evaluation must see what the source saw
    frames = [emulator.reset(np.array([0]))[0, -1]]
    for step in range(20):
        emulator.send(np.array([step % 6]))
        frames.append(emulator.receive().stacks[0, -1])
    np.testing.assert_array_equal(frames, as_frames(seen[0])[:21])


def test_nothing_that_a_minari_file_names_is_imported_or_followed(tmp_path):
    record_with_minari("tests/hostile-v0", "frames")
    folder = shutil.move(
        f"{os.environ['MINARI_DATASETS_PATH']}/tests/hostile-v0/data", tmp_path / "data"
    )
    metadata = json.loads((folder / "metadata.json").read_text())
    metadata["env_spec"] = metadata["env_spec"].replace("ale_py.env:AtariEnv", "no_such_module:run")
    (folder / "metadata.json").write_text(json.dumps(metadata))
    assert len(load_dataset(folder)) == 60
    (folder / "main_data.hdf5").symlink_to(
        shutil.move(folder / "main_data.hdf5", tmp_path / "elsewhere")
    )
    with pytest.raises(UserError, match="links are not followed"):
        load_dataset(folder)


def test_minari_round_trip_changes_nothing(breakout, arrays, tmp_path):
    out = f"{os.environ['MINARI_DATASETS_PATH']}/mine/breakout-v0"
    assert (
        "id is mine/breakout-v0"
        in run("convert", f"source={breakout.path}", "to=minari", f"out={out}").stdout
    )
    theirs, first = minari.load_dataset("mine/breakout-v0"), next(breakout.episodes())
    assert theirs.total_steps == len(breakout)
    np.testing.assert_array_equal(theirs[0].observations[:-1], first.observations)
    np.testing.assert_array_equal(theirs.recover_environment().reset()[0], first.observations[0])
    back = load_dataset("mine/breakout-v0")
    assert (back.content_hash, back.header) == (breakout.content_hash, breakout.header)
    assert verify(back)

    without_finals = load_dataset(save(tmp_path / "log.h5", arrays), **HINTS)
    export_minari(without_finals, tmp_path / "flat-v0")
    assert load_dataset(tmp_path / "flat-v0").content_hash == without_finals.content_hash
