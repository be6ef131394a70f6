"""Verification and action logs."""

import zipfile
from dataclasses import replace

import h5py
import pytest
from support import run

from offline_dqn import UserError, load_dataset
from offline_dqn.storage.action_log import write_action_log
from offline_dqn.storage.episode import EndReason
from offline_dqn.storage.rebuilding import rebuild
from offline_dqn.storage.verification import verify
from offline_dqn.storage.writer import write_dataset


def forged(dataset, path, change):
    """A copy with episode 2 changed, and a content hash to match."""
    with write_dataset(path, dataset.header) as file:
        for index, episode in enumerate(dataset.episodes()):
            file.add(change(episode) if index == 2 else episode)
    return load_dataset(path)


def bumped(name, step):
    def change(episode):
        values = getattr(episode, name).copy()
        values[step] += 1
        return replace(episode, **{name: values})

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (bumped("observations", 17), "episode 2, step 17: the frame"),
        (bumped("rewards", 4), "episode 2, step 4: the reward"),
        (bumped("final_observation", 0), r"episode 2, step \d+: the final frame"),
        (lambda e: replace(e, end_reason=EndReason.UNKNOWN), r"episode 2, step \d+: the ending"),
    ],
)
def test_verify_names_the_episode_and_step(breakout, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        verify(forged(breakout, tmp_path / "forged.h5", change))


def test_the_commands_round_trip_through_an_action_log(breakout, tmp_path):
    log, rebuilt = tmp_path / "log.actions", tmp_path / "rebuilt.h5"
    run("convert", f"source={breakout.path}", "to=actions", f"out={log}")
    assert log.stat().st_size <= 0.5 * len(breakout) + 1000
    assert breakout.content_hash in run("convert", f"source={log}", f"out={rebuilt}").stdout
    assert "gave every frame" in run("verify", f"dataset={rebuilt}").stdout
    with h5py.File(rebuilt, "r+") as file:
        file["observations"][3, 0, 0] += 1
    assert "episode 0, step 3" in run("verify", f"dataset={rebuilt}", ok=False).stderr


def test_a_log_whose_frames_come_out_otherwise_is_refused(breakout, tmp_path):
    write_action_log(
        forged(breakout, tmp_path / "forged.h5", bumped("observations", 0)), tmp_path / "log"
    )
    with pytest.raises(UserError, match="gives other frames"):
        rebuild(tmp_path / "log", tmp_path / "out.h5")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["forged.h5", "log"]


def test_an_import_has_no_action_log(mdp, tmp_path):
    with pytest.raises(UserError, match="no emulator seeds"):
        write_action_log(mdp, tmp_path / "log")
    assert not zipfile.is_zipfile(tmp_path / "log")
