"""Action logs: a collected dataset as its seeds and actions, small enough to keep in git.

The file is a zip of `action_log.json`, `actions` (one byte each) and `episodes` (little-endian
int64: all lengths, then all emulator seeds, then all start steps).
"""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from offline_dqn.envs.emulator import emulator_identity
from offline_dqn.errors import UserError, blaming
from offline_dqn.files import replacing
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Header
from offline_dqn.storage.limits import MAX_EPISODES, MAX_TRANSITIONS
from offline_dqn.storage.playback import Script, replay
from offline_dqn.storage.staging import Staging

ACTION_LOG_FORMAT = 1
_HEADER = "action_log.json"
_MOST_BYTES = {_HEADER: 2**20, "actions": MAX_TRANSITIONS, "episodes": 24 * MAX_EPISODES}


def is_action_log(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with blaming(path), zipfile.ZipFile(path) as archive:
        return _HEADER in archive.namelist()


def write_action_log(dataset: DatasetFile, out: Path) -> None:
    script = Script.of(dataset)
    if script is None:
        raise UserError(f"{dataset.path} has no emulator seeds, so its actions cannot rebuild it")
    for _ in dataset.hashed_episodes():  # a log of damaged data could never be rebuilt
        pass
    header = {
        "format_version": ACTION_LOG_FORMAT,
        "content_hash": dataset.content_hash,
        "header": dataset.header.model_dump(),
    }
    episodes = np.array([script.lengths, script.emulator_seeds, script.start_steps], "<i8")
    members: dict[str, str | bytes] = {
        _HEADER: json.dumps(header),
        "actions": script.actions.tobytes(),
        "episodes": episodes.tobytes(),
    }
    with replacing(out) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_LZMA)  # no timestamp


def rebuild(path: Path, out: Path) -> None:
    """Replay the log at `path` into the dataset file `out`, if the content hash comes out right."""
    with blaming(path):
        header, content_hash, script = read_action_log(path)

    def check(rebuilt_hash: str) -> None:
        if rebuilt_hash != content_hash:
            here = emulator_identity(header.protocol.game)
            raise UserError(
                f"{path}: this emulator gives other frames than the log's hash, so nothing was "
                f"written (the log: ale-py {header.ale_version}, ROM {header.rom_md5}; here: "
                f"ale-py {here['ale_version']}, ROM {here['rom_md5']})"
            )

    folder = tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent)
    with folder, Staging(Path(folder.name), header, []) as staging:
        for _, episode in replay(script, f"rebuilding {path.stem}"):
            staging.add(episode)
        staging.merge(out, header, check)


def read_action_log(path: Path) -> tuple[Header, str, Script]:
    """The header and content hash of the dataset that it rebuilds, and the script for that."""
    with zipfile.ZipFile(path) as archive:
        for name, limit in _MOST_BYTES.items():
            if archive.getinfo(name).file_size > limit:
                raise UserError(f"its {name} is above the limit of {limit:,} bytes")
        content = json.loads(archive.read(_HEADER))
        if content["format_version"] > ACTION_LOG_FORMAT:
            raise UserError("its format is newer than this version reads; upgrade offline_dqn")
        actions = np.frombuffer(archive.read("actions"), np.uint8)
        lengths, seeds, start_steps = np.frombuffer(archive.read("episodes"), "<i8").reshape(3, -1)
    if (
        lengths.sum() != len(actions)
        or lengths.min() < 1
        or not 0 <= seeds.min() <= seeds.max() < 2**31
    ):
        raise UserError("its episodes do not match its actions")
    header = Header.check(content["header"])
    script = Script(header.protocol, actions, lengths, seeds, start_steps)
    return header, content["content_hash"], script
