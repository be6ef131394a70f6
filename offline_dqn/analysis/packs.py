"""Finding runs in folders and in packs. A pack is a zip of run folders without their weights."""

import io
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from offline_dqn.errors import UserError, blaming
from offline_dqn.runs.folder import RunFolder
from offline_dqn.runs.reading import Record, read_run, run_folders

PACK = "runs.zip"
_SUFFIXES = (".json", ".csv")
_MOST_BYTES = 2**31


def read_all(roots: Iterable[Path]) -> list[Record]:
    records = []
    for path in _found(roots):
        try:
            with _opened(path) as folders:
                for folder, place in folders.items():
                    record = read_run(folder)
                    record.folder = RunFolder(place)
                    record.note = record.note.replace(str(folder), str(place))
                    records.append(record)
        except UserError as error:
            records.append(Record(RunFolder(path), "unreadable", str(error)))
    return records


def packed(roots: Iterable[Path]) -> bytes:
    """The same runs always give the same bytes."""
    names: set[str] = set()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as pack:
        for path in _found(roots):
            with _opened(path) as folders:
                for folder in folders:
                    name = folder.name
                    while name in names:
                        name += "+"
                    names.add(name)
                    for file in sorted(f for f in folder.glob("*") if f.suffix in _SUFFIXES):
                        member = zipfile.ZipInfo(f"{name}/{file.name}")
                        pack.writestr(member, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _found(roots: Iterable[Path]) -> Iterable[Path]:
    """Run folders and packs, each once however it was reached."""
    paths: dict[Path, Path] = {}
    for root in roots:
        is_pack = root.suffix == ".zip" and root.is_file()
        found = [root] if is_pack else [*run_folders(root), *sorted(root.rglob(PACK))]
        if not found:
            cause = "holds no run folders" if root.is_dir() else "is not a folder"
            raise UserError(f"{root} {cause}; runs should be the out of a train command")
        for path in found:
            paths.setdefault(Path(os.path.realpath(path)), path)
    return paths.values()


@contextmanager
def _opened(path: Path) -> Iterator[dict[Path, Path]]:
    """The run folders that `path` is or holds, each with the place that its user knows it by."""
    if not path.is_file():
        yield {path: path}
        return
    with tempfile.TemporaryDirectory() as scratch:
        with blaming(path), zipfile.ZipFile(path) as pack:
            members = [each for each in pack.infolist() if each.filename.endswith(_SUFFIXES)]
            if sum(member.file_size for member in members) > _MOST_BYTES:
                raise UserError("its tables exceed 2 GiB; unpack it, and give runs= the folder")
            pack.extractall(scratch, members)
        folders = {each: path / each.relative_to(scratch) for each in run_folders(Path(scratch))}
        if not folders:
            raise UserError(f"{path} holds no run folders")
        yield folders
