"""What to do about a damaged file depends on the part that it plays in its run."""

from collections.abc import Iterator
from contextlib import contextmanager

from offline_dqn.errors import DamagedError


@contextmanager
def advising(way_on: str) -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        if isinstance(error.__cause__, FileNotFoundError | PermissionError):
            raise
        raise DamagedError(f"{error}; {way_on}") from None
