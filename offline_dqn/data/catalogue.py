"""From a name or a path to a dataset."""

from pathlib import Path

from offline_dqn.data.dataset import Dataset


def load_dataset(source: str | Path) -> Dataset:
    return Dataset(Path(source))
