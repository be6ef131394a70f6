"""The catalogue's cards: what each versioned name stands for."""

import re
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator

from offline_dqn.files import agent_path, shipped, user_path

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


def policy_path(source: str | Path) -> Path:
    """The path itself or, where nothing is there, the agent of the catalogue entry so named."""
    path = user_path(source)
    card = None if path.exists() or agent_path(path).exists() else find_card(source)
    return CATALOGUE / card["agent"] if card else path


PolicyPath = Annotated[Path, BeforeValidator(lambda source: policy_path(str(source)))]
