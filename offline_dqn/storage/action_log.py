"""Action logs: a collected dataset as its seeds and actions, small enough to keep in git.

The file is a zip of `action_log.json`, `actions` (one byte each), `episodes` (little-endian int64:
all lengths, then all emulator seeds, then all start steps) and `digests` (little-endian uint16).
"""

import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from offline_dqn.errors import UserError, blaming
from offline_dqn.files import replacing
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Episode, Header
from offline_dqn.storage.layout import ContentHash, check_format, columns, format_version, rows_of
from offline_dqn.storage.limits import MAX_EPISODES, MAX_TRANSITIONS
from offline_dqn.storage.playback import Script

_HEADER = "action_log.json"
_MOST_BYTES = {
    _HEADER: 2**20,
    "actions": MAX_TRANSITIONS,
    "episodes": 24 * MAX_EPISODES,
    "digests": 2 * MAX_EPISODES,
}


class ActionLog(NamedTuple):
    header: Header
    content_hash: str
    script: Script
    digests: np.ndarray | None
    """One for each episode; None in the first logs."""

    def agrees_with(self, index: int, replayed: Episode) -> bool:
        if len(replayed) != self.script.lengths[index]:
            return False
        return self.digests is None or bool(self.digests[index] == digest(replayed))


def digest(episode: Episode) -> int:
    """16 bits of all that the emulator gave: an early warning, where the content hash is proof."""
    checksum = episode.end_reason.value
    for values in (episode.observations, episode.final_observation, episode.rewards):
        checksum = zlib_ng.crc32(np.ascontiguousarray(values).data, checksum)
    return checksum & 0xFFFF


def is_action_log(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with blaming(path), zipfile.ZipFile(path) as archive:
        return _HEADER in archive.namelist()


def write_action_log(dataset: DatasetFile, out: Path, steps: int | None = None) -> None:
    """With `steps`, a log of about that many, spread over the dataset, which rebuilds alone."""
    script, header = Script.of(dataset), dataset.header
    if script is None:
        raise UserError(f"{dataset.path} has no emulator seeds, so its actions cannot rebuild it")
    kept = _spread_chains(script, steps or len(dataset))
    source_hash = dataset.content_hash  # refuses damaged data, whose log could never be rebuilt
    if len(kept) < len(script.lengths):
        provenance = header.provenance | {"sample_of": source_hash}
        script, header = script.only(kept), header.model_copy(update={"provenance": provenance})
    content, layout, digests = ContentHash(header.protocol), columns(header.protocol), []
    for episode in dataset.episodes(kept):
        digests.append(digest(episode))
        for name, rows in rows_of(episode, layout).items():
            content.update(name, rows)
    described = {
        "format_version": format_version(header.protocol),
        "content_hash": content.hexdigest(),
        "header": header.model_dump(),
    }
    episodes = np.array([script.lengths, script.emulator_seeds, script.start_steps], "<i8")
    members: dict[str, str | bytes] = {
        _HEADER: json.dumps(described),
        "actions": script.actions.tobytes(),
        "episodes": episodes.tobytes(),
        "digests": np.array(digests, "<u2").tobytes(),
    }
    with replacing(out) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_LZMA)  # no timestamp


def _spread_chains(script: Script, steps: int) -> list[int]:
    """The episodes of whole chains, evenly spaced among all in the order that they began."""
    chains, total = script.chains(), len(script.actions)
    count = round(len(chains) * steps / total)
    if count < 1 or steps > total:
        raise UserError(
            f"steps={steps} is not possible: a part is made of whole chains of episodes, so this "
            f"dataset allows {total // len(chains)} to {total}"
        )
    picks = (np.arange(count) + 0.5) * len(chains) // count
    return sorted(index for pick in picks for index in chains[int(pick)])


def read_action_log(path: Path) -> ActionLog:
    with blaming(path), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.file_size > (limit := _MOST_BYTES.get(member.filename, member.file_size)):
                raise UserError(f"its {member.filename} is above the limit of {limit:,} bytes")
        content = json.loads(archive.read(_HEADER))
        check_format(content["format_version"])
        actions = np.frombuffer(archive.read("actions"), np.uint8)
        lengths, seeds, start_steps = np.frombuffer(archive.read("episodes"), "<i8").reshape(3, -1)
        digests = None
        if "digests" in archive.namelist():
            digests = np.frombuffer(archive.read("digests"), "<u2").reshape(lengths.shape)
        in_range = lengths.min() > 0 and 0 <= seeds.min() <= seeds.max() < 2**31
        if lengths.sum() != len(actions) or not in_range:
            raise UserError("its episodes do not match its actions")
        header = Header.check(content["header"])
        script = Script(header.protocol, actions, lengths, seeds, start_steps)
        return ActionLog(header, content["content_hash"], script, digests)
