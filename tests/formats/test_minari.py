"""Atari through Minari's own writer and reader."""

import json
import os
import shutil

import ale_py
import gymnasium
import minari
import numpy as np
import pytest
from formats.logs import HINTS, STEPS, arrays_of, played, run_convert
from minari.data_collector import EpisodeBuffer
from support import STORED, assert_same_episodes

from offline_dqn import UserError, load_dataset
from offline_dqn.envs.emulator import Emulators
from offline_dqn.envs.pixels import frames_from_rgb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def record(name, kind="frames", game="Pong", wrap=None, reward=0.0, storage=None, **options):
    gymnasium.register_envs(ale_py)
    options |= {"max_num_frames_per_episode": 120, "repeat_action_probability": 0.0}
    env = gymnasium.make(f"ALE/{game}-v5", frameskip=4 if kind == "rgb" else 1, **options)
    if kind != "rgb":
        env = gymnasium.wrappers.AtariPreprocessing(env, noop_max=0)
    if kind == "stacks":
        env = gymnasium.wrappers.FrameStackObservation(env, 4)
    env = wrap(env) if wrap else env
    actions, first = np.arange(30) % 4, env.reset(seed=0)[0]
    frames, _, terminations, truncations, _ = zip(*map(env.step, actions), strict=True)
    seen, columns = np.array([first, *frames]), ([reward] * 30, [*terminations], [*truncations])
    buffers = [EpisodeBuffer(None, 0, None, seen, actions, *columns) for _ in range(2)]
    minari.create_dataset_from_buffers(name, buffers, env, **storage or {})
    return seen


def assert_evaluation_sees(protocol, frames):
    emulator = Emulators(protocol, 1)
    seen = [emulator.reset(np.array([0]))[0, -1]]
    for step in range(20):
        emulator.send(np.array([step % 4]))
        seen.append(emulator.receive().stacks[0, -1])
    np.testing.assert_array_equal(seen, frames[:21])


@pytest.mark.parametrize(
    ("storage", "kind", "jpeg"),
    [
        *(("hdf5", "frames", True), ("hdf5", "rgb", True), ("hdf5", "stacks", True)),
        *(("hdf5", "frames", False), ("arrow", "frames", True), ("arrow", "rgb", False)),
        *(("parquet", "rgb", True), ("parquet", "stacks", False)),
    ],
)
def test_minari(storage, kind, jpeg):
    name = f"tests/{storage}-{kind}-{jpeg}-v0"
    seen = record(name, kind, storage={"data_format": storage, "jpeg_encoding": jpeg})
    imported = load_dataset(name)
    protocol = imported.header.protocol
    assert imported.header.lossy_frames == (jpeg and kind != "stacks")
    assert (protocol.game, protocol.max_episode_steps, protocol.frame_skip) == ("pong", 30, 4)
    as_frames = {"rgb": frames_from_rgb, "stacks": lambda o: o[:, -1], "frames": lambda o: o}[kind]
    for ours, theirs in zip(imported.episodes(), minari.load_dataset(name), strict=True):
        frames = [*ours.observations, ours.final_observation]
        np.testing.assert_array_equal(frames, as_frames(theirs.observations))
        np.testing.assert_array_equal(ours.actions, theirs.actions)
    assert_evaluation_sees(protocol, as_frames(seen))


def test_what_a_spec_states_stays_except_the_keys_given():
    seen = record("tests/mode-v0", game="Breakout", mode=12, difficulty=1)
    stated = load_dataset("tests/mode-v0").header.protocol
    assert (stated.mode, stated.difficulty, stated.repeat_action_probability) == (12, 1, 0)
    assert_evaluation_sees(stated, seen)
    for hint, change in (("sticky", {"repeat_action_probability": 0.25}), ({"noop_max": 5}, None)):
        given = load_dataset("tests/mode-v0", protocol=hint).header.protocol
        assert given == stated.model_copy(update=change or hint)


def test_behind_unknown_wrappers_the_protocol_is_asked_for_and_the_mode_kept():
    def sticky(env):
        return gymnasium.wrappers.StickyAction(env, 0.1)

    record("tests/odd-v0", game="Breakout", wrap=sticky, mode=4)
    with pytest.raises(UserError, match="add protocol="):
        load_dataset("tests/odd-v0")
    assert load_dataset("tests/odd-v0", protocol="sticky").header.protocol.mode == 4


def test_clipping_that_the_spec_does_not_show_is_noticed():
    record("tests/signs-v0", game="Qbert", reward=1.0)
    assert load_dataset("tests/signs-v0").behaviour_score is None
    record("tests/bricks-v0", game="Breakout", reward=1.0)
    assert load_dataset("tests/bricks-v0").behaviour_score == 30


def test_nothing_that_a_minari_file_names_is_imported_or_followed(tmp_path):
    record("tests/hostile-v0")
    root = os.environ["MINARI_DATASETS_PATH"]
    folder = shutil.move(f"{root}/tests/hostile-v0/data", tmp_path / "data")
    metadata = json.loads((folder / "metadata.json").read_text())
    metadata["env_spec"] = metadata["env_spec"].replace("ale_py.env:AtariEnv", "no_such_module:run")
    (folder / "metadata.json").write_text(json.dumps(metadata))
    assert len(load_dataset(folder / "main_data.hdf5")) == 60
    (folder / "metadata.json").write_text(json.dumps(metadata | {"total_episodes": 1}))
    fewer = load_dataset(folder / "main_data.hdf5")
    assert len(fewer) == 30
    assert "holds more than the 1 episodes" in fewer.header.provenance["notes"][0]
    elsewhere = shutil.move(folder / "main_data.hdf5", tmp_path / "elsewhere")
    (folder / "main_data.hdf5").symlink_to(elsewhere)
    with pytest.raises(UserError, match="links are not followed"):
        load_dataset(folder)


def test_round_trip_changes_nothing(tmp_path, capsys):
    ours = load_dataset(STORED / "format1.h5")
    out = f"{os.environ['MINARI_DATASETS_PATH']}/mine/breakout-v0"
    run_convert(source=ours.path, to="minari", out=out)
    assert "id is mine/breakout-v0" in capsys.readouterr().out
    theirs, first = minari.load_dataset("mine/breakout-v0"), played()[0]
    assert theirs.total_steps == len(ours)
    np.testing.assert_array_equal(theirs[0].observations[:-1], first.observations)
    np.testing.assert_array_equal(theirs.recover_environment().reset()[0], first.observations[0])
    for source in ("mine/breakout-v0", theirs):
        back = load_dataset(source)
        assert (back.content_hash, back.header) == (ours.content_hash, ours.header)
    some = load_dataset(theirs.filter_episodes(lambda each: each.id in (1, 3)))
    assert_same_episodes(some.episodes(), played()[1:4:2], STEPS)
    with pytest.raises(UserError, match="always scored as it was played"):
        load_dataset("mine/breakout-v0", protocol="deterministic")

    without_finals = load_dataset(arrays_of(played()), **HINTS)
    run_convert(source=without_finals.path, to="minari", out=tmp_path / "flat-v0")
    assert load_dataset(tmp_path / "flat-v0").content_hash == without_finals.content_hash


def test_an_export_appears_whole_and_replaces_only_an_export(tmp_path, capsys):
    keys = {"source": STORED / "format1.h5", "to": "minari", "out": tmp_path / "a-v0"}
    run_convert(**keys)
    with pytest.raises(UserError, match="add overwrite=true"):
        run_convert(**keys)
    run_convert(**keys, overwrite=True)

    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for out, room in ((keys["out"], 80_000), (tmp_path / "b-v0", 130_000)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))  # as a full disk would
        try:
            with pytest.raises(OSError, match="too large"):
                run_convert(**keys | {"out": out}, overwrite=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == ["a-v0"]
    assert len(load_dataset(keys["out"]).starts) == len(played())
    (keys["out"] / "thesis.tex").touch()
    with pytest.raises(UserError, match="is no export"):
        run_convert(**keys, overwrite=True)
