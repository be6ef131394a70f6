"""This machine and this process, without torch."""

import gc
import os


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def collect_garbage_rarely() -> None:
    """Importing torch sets off full collections that free nothing. Young garbage goes as before."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
