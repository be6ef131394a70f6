"""What to do about a damaged file depends on the part that it plays in its run."""

from collections.abc import Iterator
from contextlib import contextmanager

from offline_dqn.errors import DamagedError, one_line


@contextmanager
def advising(way_on: str) -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        cause = error.__cause__
        exhausted = isinstance(cause, RuntimeError) and one_line(cause)
        if cause and (exhausted or isinstance(cause, FileNotFoundError | PermissionError)):
            raise cause from None  # nothing is wrong with the file, so nobody should delete it
        raise DamagedError(f"{error}; {way_on}") from None
