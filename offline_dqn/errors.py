"""Failures that the user can fix, worded to fit on one line."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class UserError(Exception):
    """A mistake in the settings or the input. Commands print it without a traceback."""


class DamagedError(UserError):
    """A file's content cannot be trusted. Whoever knows the way on may add it."""


class DivergedError(UserError):
    """The loss or the weights are no longer finite."""


def one_line(error: BaseException) -> str | None:
    """The message for a failure that the user can fix, and None for a fault in the code."""
    text = " ".join(str(error).splitlines())
    # torch's allocators raise RuntimeError, and this module must not import torch.
    exhausted = "out of memory" in text or "can't allocate memory" in text
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and exhausted):
        return "out of memory; use less data, a smaller batch_size, or fewer runs at once"
    return text if isinstance(error, UserError | OSError) else None


def nearest(given: object, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    for lower_case, choice in sorted(by_lower_case.items()):
        if lower_case.endswith(f".{str(given).lower()}"):  # a key without its section
            return choice
    [match] = difflib.get_close_matches(str(given).lower(), by_lower_case, n=1, cutoff=0)
    return by_lower_case[match]


def unknown(kind: str, given: object, choices: Iterable[str]) -> UserError:
    """The error for a mistyped name, with the nearest valid one."""
    options = sorted(choices)
    listing = f" (choices: {', '.join(options)})" if 1 < len(options) <= 12 else ""
    return UserError(
        f"unknown {kind} {given!r}; did you mean {nearest(given, options)!r}?{listing}"
    )


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file makes its reader raise into one line that names the file."""
    try:
        yield
    except UserError as error:
        if str(path) in str(error):
            raise
        raise type(error)(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise DamagedError(f"{path} is damaged or cannot be read: {cause}") from error
