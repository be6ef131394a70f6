"""A hint is applied or refused, and the cache never answers for other data."""

import os
import shutil

import h5py
import numpy as np
import pytest
from formats.logs import HINTS, arrays_of, played, run_convert, save
from support import STORED, quick_fit

from offline_dqn import UserError, load_dataset
from offline_dqn.formats import cache_keys


@pytest.fixture
def log(tmp_path):
    return save(tmp_path / "log.h5", arrays_of(played()[:2]))


def test_what_is_lacking_is_asked_for_and_train_takes_the_path(log, tmp_path):
    with pytest.raises(UserError, match=r"add game=NAME and protocol=sticky"):
        load_dataset(log)
    with pytest.raises(UserError, match=r"add protocol="):
        load_dataset(log, game="breakout")
    assert load_dataset(log, env="unknown").header.protocol.observations.shape == (84, 84)
    policy = quick_fit(log, tmp_path, game="Breakout", protocol="noop_starts").policy
    assert (policy.protocol.noop_max, policy.protocol.repeat_action_probability) == (30, 0)


def test_an_id_stands_for_its_protocol(log):
    def sticky(**hints):
        return load_dataset(log, **hints).header.protocol.repeat_action_probability

    assert sticky(game="BreakoutNoFrameskip-v4") == sticky(env="BreakoutNoFrameskip-v4") == 0
    assert sticky(game="BreakoutNoFrameskip-v4", protocol={"noop_max": 30}) == 0
    assert sticky(game="ALE/Breakout-v5") == sticky(game="Breakout-v4", protocol="sticky") == 0.25
    with h5py.File(log, "r+") as file:
        file.attrs["env_id"] = "BreakoutNoFrameskip-v4"
    assert sticky() == 0
    with h5py.File(log, "r+") as file:
        file.attrs["repeat_action_probability"] = 0.1
    assert sticky() == 0.1


@pytest.mark.parametrize("name", ["format1.h5", "format1.actions"])
@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"protocol": "deterministic"}, "repeat_action_probability=0.25, not 0.0"),
        ({"game": "BreakoutNoFrameskip-v4"}, "repeat_action_probability=0.25, not 0.0"),
        ({"protocol": {"frame_skip": 2}}, "frame_skip=4, not 2"),
        ({"protocol": {"frameskip": 2}}, "did you mean 'protocol.frame_skip'"),
        ({"protocol": "stiky"}, "did you mean 'sticky'"),
        ({"rewards": "clipped"}, "rewards=raw, which cannot be changed"),
        ({"game": "pong"}, "it is breakout, not pong"),
        ({"env": "CartPole-v1"}, "it is breakout, not CartPole-v1"),
    ],
)
def test_collected_data_refuses_other_rules(tmp_path, name, hints, cause):
    with pytest.raises(UserError, match=cause):
        load_dataset(STORED / name, **hints)
    with pytest.raises(UserError, match=cause):
        run_convert(source=STORED / name, out=tmp_path / "out.h5", **hints)


def test_hints_that_agree_change_nothing():
    assert load_dataset(STORED / "format1.h5", rewards="raw", **HINTS).path == STORED / "format1.h5"


def test_an_import_takes_corrections_as_its_source_would(log, tmp_path):
    first, second = tmp_path / "first.h5", tmp_path / "second.h5"
    run_convert(source=log, out=first, **HINTS)
    corrections = {"protocol": "noop_starts", "rewards": "raw"}
    run_convert(source=first, out=second, **corrections)
    direct = load_dataset(log, game="breakout", **corrections)
    for corrected in (load_dataset(first, **corrections), load_dataset(second)):
        assert corrected.content_hash == direct.content_hash
        assert not corrected.header.rewards_clipped
    assert load_dataset(first).header.rewards_clipped
    assert load_dataset(direct.path, game="breakout", **corrections).path == direct.path


def test_convert_never_replaces_its_source(log, tmp_path):
    (tmp_path / "link.h5").symlink_to(log)
    with pytest.raises(UserError, match="the source itself"):
        run_convert(source=tmp_path / "link.h5", out=log, overwrite=True, **HINTS)


def test_the_cache_follows_content_through_links_and_unchanged_stamps(log, tmp_path, monkeypatch):
    link = tmp_path / "link.h5"
    link.symlink_to(log)
    before, stamp = load_dataset(link, **HINTS), log.stat()
    assert load_dataset(link, **HINTS).path == before.path
    with h5py.File(log, "r+") as file:
        file["rewards"][0] = 7
    os.utime(log, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    after = load_dataset(link, **HINTS)
    assert (log.stat().st_size, after.rewards[0]) == (stamp.st_size, 7)
    monkeypatch.setattr(cache_keys, "_importer_sha256", lambda: "a later version")
    assert load_dataset(link, **HINTS).path != after.path


def test_the_cache_follows_each_file_of_a_checkpoint(tmp_path):
    shutil.unpack_archive(STORED / "foreign.tar.xz", tmp_path, filter="data")
    logs = tmp_path / "Breakout" / "1" / "replay_logs"
    frames = logs / "$store$_observation_ckpt.1.gz"
    before = load_dataset(frames).actions
    shutil.copy(logs / "$store$_action_ckpt.2.gz", logs / "$store$_action_ckpt.1.gz")
    assert not np.array_equal(load_dataset(frames).actions, before)


def flip_a_flag(path):
    with h5py.File(path, "r+") as file:
        file.attrs["rewards_clipped"] = not file.attrs["rewards_clipped"]


def edit_a_frame(path):
    with h5py.File(path, "r+") as file:
        file["observations"][5] = 1


@pytest.mark.parametrize("damage", [flip_a_flag, edit_a_frame, lambda path: os.truncate(path, 999)])
def test_a_damaged_import_is_made_again(log, damage, capsys):
    sound = load_dataset(log, **HINTS)
    expected = sound.content_hash, sound.header
    damage(sound.path)
    again = load_dataset(log, **HINTS)
    assert (again.content_hash, again.header) == expected
    assert "is damaged, so it is made again" in capsys.readouterr().err
