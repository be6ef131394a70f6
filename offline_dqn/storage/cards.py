"""The catalogue's cards: what each versioned name stands for."""

import re
from pathlib import Path
from typing import Any

import yaml

from offline_dqn.files import shipped

CATALOGUE = shipped("datasets")
Card = dict[str, Any]


def all_cards() -> dict[str, Card]:
    paths = sorted(CATALOGUE.glob("*.yaml"))
    return {path.stem: yaml.safe_load(path.read_bytes()) for path in paths}


def find_card(source: str | Path) -> Card | None:
    """The card of this name, or of its newest version. A `Path` is never a name."""
    if not isinstance(source, str):
        return None
    pattern = re.compile(rf"{re.escape(source)}(-v\d+)?")
    versions = [path for path in CATALOGUE.glob("*.yaml") if pattern.fullmatch(path.stem)]
    newest = max(versions, key=lambda path: int(path.stem.rpartition("-v")[2]), default=None)
    return yaml.safe_load(newest.read_bytes()) if newest else None
