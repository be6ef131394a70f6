"""Which datasets one network can learn from together."""

from itertools import pairwise

from offline_dqn.envs.protocol import Protocol
from offline_dqn.errors import UserError
from offline_dqn.storage.dataset_file import DatasetFile

_A_GAMES_OWN = {"game", "mode", "difficulty", "full_action_space", "max_episode_steps"}


def check_mixable(datasets: list[DatasetFile]) -> None:
    """`datasets` are sorted by game. One game's share a protocol; games share how they are seen."""
    for first, second in pairwise(datasets):
        if cause := _conflict(first, second):
            raise UserError(f"{first.name} and {second.name} cannot be mixed: {cause}")


def _conflict(first: DatasetFile, second: DatasetFile) -> str | None:
    ours, theirs = first.header.protocol, second.header.protocol
    same_game = ours.name == theirs.name
    atari = isinstance(ours, Protocol) and isinstance(theirs, Protocol)
    if not atari and not (same_game and type(ours) is type(theirs)):
        return f"they are {ours.name} and {theirs.name}, and only Atari games share a network"
    values = [each.model_dump() for each in (ours, theirs)]
    if same_game:
        for each, dataset in zip(values, (first, second), strict=True):
            each["num_actions"] = dataset.header.num_actions
    differing = [
        f"{key} ({values[0][key]} and {values[1][key]})"
        for key in values[0]
        if values[0][key] != values[1][key] and (same_game or key not in _A_GAMES_OWN)
    ]
    return f"their protocols differ in {', '.join(differing)}" if differing else None
