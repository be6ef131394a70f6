"""Verification and action logs."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from support import assert_same_episodes, collect_file, run

from offline_dqn import UserError, load_dataset
from offline_dqn.envs import pixels
from offline_dqn.storage import rebuilding
from offline_dqn.storage.action_log import read_action_log, write_action_log
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import EndReason
from offline_dqn.storage.rebuilding import rebuild
from offline_dqn.storage.verification import verify
from offline_dqn.storage.writer import write_dataset


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    """Eight emulators' play, which is more than two cores replay at once."""
    out = tmp_path_factory.mktemp("data") / "cartpole.h5"
    return collect_file(out, env="CartPole-v1", policy="random", steps=800, emulators=8)


@pytest.fixture
def replayed(monkeypatch):
    """The episodes that rebuilds play."""
    seen, replay = [], rebuilding.replay

    def watched(*arguments):
        for index, episode in replay(*arguments):
            seen.append(episode)
            yield index, episode

    monkeypatch.setattr(rebuilding, "replay", watched)
    return seen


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
    assert log.stat().st_size <= 0.5 * len(breakout) + 1200
    assert breakout.content_hash in run("convert", f"source={log}", f"out={rebuilt}").stdout
    assert "gave every frame" in run("verify", f"dataset={rebuilt}").stdout


def test_a_log_whose_frames_come_out_otherwise_is_refused_at_that_episode(
    chains, tmp_path, replayed
):
    changed = forged(chains, tmp_path / "forged.h5", bumped("observations", 0))
    write_action_log(changed, tmp_path / "log")
    with pytest.raises(UserError, match="other frames than were logged in episode 2"):
        rebuild(tmp_path / "log", tmp_path / "out.h5")
    assert len(replayed) < len(chains.starts) / 2

    with zipfile.ZipFile(tmp_path / "log") as log, zipfile.ZipFile(tmp_path / "old", "w") as old:
        for name in set(log.namelist()) - {"digests"}:
            old.writestr(name, log.read(name))
    with pytest.raises(UserError, match="other frames than the log's hash"):
        rebuild(tmp_path / "old", tmp_path / "out.h5")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["forged.h5", "log", "old"]


def test_a_stopped_rebuild_keeps_its_sound_chains(chains, tmp_path, replayed, monkeypatch, capsys):
    log, out = tmp_path / "log", tmp_path / "out.h5"
    write_action_log(chains, log)
    watched = rebuilding.replay

    def stopping(*arguments):
        for each in watched(*arguments):
            if len(replayed) == len(chains.starts):
                raise KeyboardInterrupt
            yield each

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rebuilding, "replay", stopping)
        rebuild(log, out)
    damaged, *sound = tmp_path.glob(".out.h5.rebuilding/*")
    damaged.write_bytes(damaged.read_bytes()[:-500])
    replayed.clear()
    rebuild(log, out)
    assert (len(sound), len({episode.emulator_seed for episode in replayed})) == (6, 2)
    assert f"{damaged} is damaged" in capsys.readouterr().err
    assert DatasetFile(out).content_hash == chains.content_hash
    assert sorted(tmp_path.iterdir()) == [log, out]


def test_a_part_of_a_log_spans_the_run_and_rebuilds_alone(chains, tmp_path, replayed):
    write_action_log(chains, tmp_path / "half", steps=400)
    rebuild(tmp_path / "half", tmp_path / "half.h5")
    half = DatasetFile(tmp_path / "half.h5")
    assert sum(map(len, replayed)) == len(half) == pytest.approx(400, abs=10)
    assert (half.start_steps.min() < 8, half.start_steps.max() > 600) == (True, True)
    assert half.header.provenance["sample_of"] == chains.content_hash
    kept = np.flatnonzero(np.isin(chains.emulator_seeds, half.emulator_seeds))
    assert_same_episodes(half.episodes(), chains.episodes(kept))
    assert verify(half)
    for steps in (10, 801):
        with pytest.raises(UserError, match="allows 100 to 800"):
            write_action_log(chains, tmp_path / "none", steps)


def test_frames_that_opencv_made_on_another_processor_still_verify_there(tmp_path, monkeypatch):
    options = {"game": "breakout", "policy": "random", "steps": 20, "emulators": 1}
    dataset = collect_file(tmp_path / "a.h5", **options)
    write_action_log(dataset, tmp_path / "log")
    if not pixels.OPENCV_IS_EXACT:
        pytest.skip("here, collecting does not use OpenCV")
    shrink = pixels.frames_from_grey
    monkeypatch.setattr(pixels, "OPENCV_IS_EXACT", False)
    monkeypatch.setattr(pixels, "frames_from_grey", lambda screens: shrink(screens) + 1)
    assert verify(dataset)
    rebuild(tmp_path / "log", tmp_path / "b.h5")
    assert DatasetFile(tmp_path / "b.h5").content_hash == dataset.content_hash


def test_a_damaged_log_is_named(chains, tmp_path):
    write_action_log(chains, log := tmp_path / "log")
    content = bytearray(log.read_bytes())
    content[100] ^= 1
    log.write_bytes(content)
    with pytest.raises(UserError, match="log is damaged"):
        read_action_log(log)


def test_an_import_has_no_action_log(mdp, tmp_path):
    with pytest.raises(UserError, match="no emulator seeds"):
        write_action_log(mdp, tmp_path / "log")
    assert not zipfile.is_zipfile(tmp_path / "log")
