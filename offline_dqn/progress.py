"""The progress bar of every long job: count, rate and time left."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int | None, unit: str, **options: Any) -> tqdm:
    # A log file gets a line now and then instead of a flood.
    interval = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(
        desc=label,
        total=total,
        unit=f" {unit}",
        mininterval=interval,
        smoothing=0.05,
        dynamic_ncols=True,
        **options,
    )
