"""Where the project's own files live, and how results reach the disk whole."""

import hashlib
import json
import os
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from offline_dqn.errors import DamagedError, UserError, blaming

PACKAGE = Path(__file__).parent


def shipped(name: str) -> Path:
    """A top-level folder of the project: inside the package in a wheel, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def user_path(text: str | Path) -> Path:
    """Absolute, with `~` expanded. A name such as `~draft` that is nobody's home stays a name."""
    return Path(os.path.expanduser(text)).absolute()


def agent_path(dataset: Path) -> Path:
    """Where `collect` keeps the agent that played `dataset`."""
    return dataset.with_name(dataset.name.removesuffix(".h5") + ".agent.pt")


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("OFFLINE_DQN_CACHE") or platformdirs.user_cache_dir("offline_dqn"))
    (folder / name).mkdir(parents=True, exist_ok=True)
    return (folder / name).absolute()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes.

    The scratch name is fixed, so a rerun reuses what a killed process left. Callers that can race
    hold a lock.
    """
    scratch = path.with_name(f".{path.name}.tmp")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse to go on while another process is writing `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_file = path.with_name(f".{path.name}.lock")
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"another process is writing {path}; wait, or choose another name"
        ) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot unlink it while held, and does on release
                lock_file.unlink()


def refuse_overwrite(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder; name a new file")
    if path.exists() and not overwrite:
        raise UserError(f"{path} already exists; choose another name, or add overwrite=true")


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    import torch

    with replacing(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # on a full disk, torch's clean-up hides the cause
            raise error.__context__ or error from None


def load_tensors(path: Path) -> dict[str, Any]:
    """What `save_tensors` wrote, on the CPU. torch stores checksums, but never checks them."""
    import torch

    with blaming(path):
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise DamagedError(f"{path} is damaged: its content does not match its checksum")
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise UserError(f"{path} was not saved by offline_dqn") from None
