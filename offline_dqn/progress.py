"""What every long job has: a bar with its rate and time left, and chores that recur."""

import sys
import time
from collections.abc import Callable
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int | None, unit: str, **options: Any) -> tqdm:
    # A log file gets a line now and then instead of a flood.
    interval = 0.2 if sys.stderr.isatty() else 10.0
    style = {"mininterval": interval, "miniters": 0, "smoothing": 0.05, "dynamic_ncols": True}
    return tqdm(desc=label, total=total, unit=f" {unit}", **style | options)


def say(text: str) -> None:
    """Print a line without breaking a bar."""
    tqdm.write(text)
    sys.stdout.flush()


def every(seconds: float) -> Callable[[], bool]:
    """A function that is true once each time that `seconds` have passed."""
    last = time.monotonic()

    def due() -> bool:
        nonlocal last
        if time.monotonic() - last < seconds:
            return False
        last = time.monotonic()
        return True

    return due
