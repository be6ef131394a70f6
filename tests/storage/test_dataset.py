"""The dataset file: its layout, and what happens when it is not what it should be."""

import os
import shutil

import h5py
import numpy as np
import pytest
from support import STORED, quick_fit, run

from offline_dqn import UserError, load_dataset, load_policy, load_results
from offline_dqn.envs import protocol
from offline_dqn.envs.protocol import Protocol
from offline_dqn.storage import layout
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Header
from offline_dqn.storage.verification import verify


@pytest.fixture
def copy(breakout, tmp_path):
    return shutil.copy(breakout.path, tmp_path / "copy.h5")


def replace_array(file, name, **options):
    del file[name]
    file.create_dataset(name, **options)


def test_plain_h5py_reads_the_documented_layout(breakout):
    with h5py.File(breakout.path) as file:
        assert (file["observations"].shape, file["observations"].dtype) == (
            (1001, 84, 84),
            np.uint8,
        )
        assert (file["actions"].dtype, file["rewards"].dtype) == (np.uint8, np.float32)
        ends = file["terminals"][:].astype(int) + file["timeouts"][:]
        assert (ends.max(), ends[-1], ends.sum()) == (1, 1, len(file["episodes/end_reason"]))
        assert set(file["episodes/end_reason"]) == {0, 1, 2}
        assert (np.diff(file["episodes/start_step"]) > 0).all()
        assert (file.attrs["format_version"], file.attrs["game"]) == (1, "breakout")
        first = next(breakout.episodes())
        np.testing.assert_array_equal(file["observations"][: len(first)], first.observations)


def test_the_hash_does_not_depend_on_chunks_or_provenance(breakout, copy):
    with h5py.File(copy, "r+") as file:
        replace_array(
            file,
            "observations",
            data=file["observations"][:],
            chunks=(7, 42, 84),
            compression="lzf",
        )
        file.attrs["provenance"] = "{}"
    assert verify(load_dataset(copy))


def setter(name, index, value):
    return lambda file: file[name].__setitem__(index, value)


def link_out(file):
    del file["rewards"]
    file["rewards"] = h5py.ExternalLink("other.h5", "rewards")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (setter("rewards", 5, np.nan), "row 5, the reward is not finite"),
        (setter("actions", 7, 4), "row 7, the action is outside"),
        (setter("timeouts", -1, False), "do not match its list of episodes"),
        (setter("rewards", 5, 7), "content hash does not match"),
        (setter("observations", 900, 0), "content hash does not match"),
        (lambda file: file["rewards"].resize((9,)), "rewards is float32"),
        (lambda file: file["actions"].resize((10**12,)), "limits are 500,000,000"),
        (lambda file: file["actions"].resize((0,)), "no transitions"),
        (lambda file: file.attrs.modify("format_version", 3), "upgrade offline_dqn"),
        (lambda file: file.__delitem__("timeouts"), "no array 'timeouts'"),
        (link_out, "links are not followed"),
        (
            lambda f: replace_array(f, "rewards", shape=(1001,), dtype="f4", external="x"),
            "another file",
        ),
    ],
)
def test_bad_files_are_named_before_training_even_if_once_cached(copy, tmp_path, damage, cause):
    next(load_dataset(copy).batches())
    with h5py.File(copy, "r+") as file:
        damage(file)
    with pytest.raises(UserError, match=cause) as error:
        quick_fit(copy, tmp_path / "runs")
    assert str(copy) in str(error.value)


def test_truncation_and_flipped_bits_never_pass_as_other_data(breakout, copy):
    content, rng = breakout.path.read_bytes(), np.random.default_rng(0)
    copy.write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match="damaged"):
        load_dataset(copy)
    with h5py.File(breakout.path) as file:
        chunks = [
            file[name].id.get_chunk_info(0) for name in ("observations", "actions", "rewards")
        ]
    for chunk in chunks * 5:
        flipped = bytearray(content)
        flipped[chunk.byte_offset + rng.integers(chunk.size)] ^= 16
        copy.write_bytes(flipped)
        with pytest.raises(UserError, match="damaged"):
            verify(load_dataset(copy), with_emulator=False)


def test_an_edit_is_noticed_however_it_is_hidden_and_can_be_kept(breakout, copy, tmp_path):
    opened, before = DatasetFile(copy), copy.stat()
    assert opened.content_hash == breakout.content_hash
    with h5py.File(copy, "r+") as file:
        file["rewards"][:] = -file["rewards"][:]
    with pytest.raises(UserError, match="changed since it was opened"):
        _ = opened.content_hash
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(UserError, match="keep_edits="):
        _ = DatasetFile(copy).content_hash
    run("verify", f"dataset={copy}", f"keep_edits={tmp_path}/new.h5")
    kept = DatasetFile(tmp_path / "new.h5")
    assert not verify(kept)
    assert kept.content_hash != breakout.content_hash
    assert kept.behaviour_score == -breakout.behaviour_score


def test_frames_are_decoded_for_the_hash_at_most_once(breakout, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFLINE_DQN_CACHE", str(tmp_path))
    unsealed = DatasetFile(STORED / "format1.h5").content_hash
    monkeypatch.delattr(DatasetFile, "episodes")
    assert DatasetFile(STORED / "format1.h5").content_hash == unsealed
    assert DatasetFile(breakout.path).content_hash == breakout.stated_hash


def test_chunks_of_frames_are_the_array(breakout, copy):
    with h5py.File(copy, "r+") as file:
        frames, finals = file["observations"][:], file["episodes/final_observation"][:]
        replace_array(file, "observations", data=frames)
    for dataset in (breakout, DatasetFile(copy)):
        np.testing.assert_array_equal(np.concatenate([*dataset.frame_chunks()]), frames)
        np.testing.assert_array_equal(np.concatenate([*dataset.frame_chunks(final=True)]), finals)


def test_a_field_added_later_changes_no_hash_and_older_files_open(monkeypatch):
    class LaterProtocol(Protocol):
        paddle_speed: int = 1

    class LaterHeader(Header):
        licence: str = ""

    monkeypatch.setattr(layout, "Header", LaterHeader)
    monkeypatch.setattr(protocol, "Protocol", LaterProtocol)
    dataset = DatasetFile(STORED / "format1.h5")
    assert (dataset.header.licence, dataset.header.protocol.paddle_speed) == ("", 1)
    dataset.check_hash()
    faster = dataset.header.protocol.model_copy(update={"paddle_speed": 2})
    assert (layout.format_version(faster), faster.identity()["paddle_speed"]) == (2, 2)


@pytest.mark.parametrize("name", ["format2-cartpole", "format2-mode"])
def test_files_of_format_2_still_open(name):
    dataset = load_dataset(STORED / f"{name}.h5")
    assert verify(dataset)
    assert load_dataset(STORED / f"{name}.actions").content_hash == dataset.content_hash
    with h5py.File(dataset.path) as file:
        assert file.attrs["format_version"] == 2


def test_files_of_format_1_still_open(tmp_path):
    dataset = load_dataset(STORED / "format1.h5")
    assert verify(dataset)
    assert load_dataset(STORED / "format1.actions").content_hash == dataset.content_hash
    shutil.unpack_archive(STORED / "format1-run.tar.xz", tmp_path, filter="data")
    [stored] = load_results(tmp_path).runs.itertuples()
    assert (stored.status, stored.dataset_hash) == ("finished", dataset.content_hash)
    assert load_policy(stored.folder).weights_sha256 == stored.weights_sha256
