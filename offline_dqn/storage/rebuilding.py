"""From an action log to a dataset file. Finished chains are kept, so a stopped rebuild goes on."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from offline_dqn.envs.emulator import emulator_identity
from offline_dqn.errors import UserError
from offline_dqn.progress import progress_bar
from offline_dqn.storage.action_log import ActionLog, read_action_log
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Episode
from offline_dqn.storage.playback import MismatchError, replay, with_either_resize
from offline_dqn.storage.writer import DatasetWriter, write_dataset

_CHAIN_COMPRESSION = 1


def rebuild(path: Path, out: Path) -> None:
    """Replay the log at `path` into the dataset file `out`, if the content hash comes out right.

    The caller makes sure that no other process writes `out`.
    """
    log, folder = read_action_log(path), out.with_name(f".{out.name}.rebuilding")
    with_either_resize(log.header.protocol, partial(_rebuild, path, log, folder, out))


def _rebuild(path: Path, log: ActionLog, folder: Path, out: Path, opencv: bool) -> None:
    chains = log.script.chains()
    files = {
        seed: folder / f"{log.content_hash[:16]}-{seed}.chain"
        for seed in log.script.emulator_seeds.tolist()
    }
    left = [c for c, file in zip(chains, files.values(), strict=True) if not _is_sound(file)]
    if len(left) < len(chains):
        done = len(chains) - len(left)
        print(f"{path.stem}: {done} of {len(chains)} chains were rebuilt earlier", file=sys.stderr)
    folder.mkdir(exist_ok=True)
    try:
        _play_chains(path, log, left, files, opencv)
        with write_dataset(out, log.header) as writer:
            for episode in _in_logged_order(log, files):
                writer.add(episode)
            if writer.content_hash != log.content_hash:
                raise _mismatch(path, log, "the log's hash")
    except UserError:
        shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def _is_sound(file: Path) -> bool:
    try:
        return file.exists() and bool(DatasetFile(file).content_hash)
    except UserError:
        print(f"{file} is damaged, so its episodes are played again", file=sys.stderr)
        return False


def _play_chains(
    path: Path, log: ActionLog, chains: list[list[int]], files: dict[int, Path], opencv: bool
) -> None:
    indices, lasts = sorted(i for chain in chains for i in chain), {chain[-1] for chain in chains}
    writing: dict[int, tuple[DatasetWriter, ExitStack]] = {}
    with ExitStack() as unfinished:
        for number, episode in replay(log.script.only(indices), f"rebuilding {path.stem}", opencv):
            index, seed = indices[number], episode.emulator_seed
            if not log.agrees_with(index, episode):
                raise _mismatch(path, log, f"were logged in episode {index}")
            if seed not in writing:
                file = unfinished.enter_context(ExitStack())
                opened = write_dataset(files[seed], log.header, _CHAIN_COMPRESSION)
                writing[seed] = file.enter_context(opened), file
            writing[seed][0].add(episode)
            if index in lasts:
                writing.pop(seed)[1].close()


def _in_logged_order(log: ActionLog, files: dict[int, Path]) -> Iterator[Episode]:
    lasts = {chain[-1] for chain in log.script.chains()}
    reading: dict[int, Iterator[Episode]] = {}
    with progress_bar("writing", len(log.script.actions), "steps", delay=2, leave=False) as bar:
        for index, seed in enumerate(log.script.emulator_seeds.tolist()):
            if seed not in reading:
                reading[seed] = DatasetFile(files[seed]).episodes()
            episode = next(reading[seed])
            if index in lasts:
                next(reading.pop(seed), None)  # runs the reader out, which closes its file
            yield episode
            bar.update(len(episode))


def _mismatch(path: Path, log: ActionLog, what: str) -> MismatchError:
    header, versions = log.header, ""
    if here := emulator_identity(header.protocol):
        versions = (
            f" (the log: ale-py {header.ale_version}, ROM {header.rom_md5}; "
            f"here: ale-py {here['ale_version']}, ROM {here['rom_md5']})"
        )
    return MismatchError(
        f"{path}: this emulator gives other frames than {what}, so nothing was written{versions}"
    )
