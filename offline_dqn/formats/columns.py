"""The arrays that hold one number a step, however they were saved."""

import math
from typing import Any

import numpy as np

from offline_dqn.envs.environment import MAX_ACTIONS
from offline_dqn.errors import UserError
from offline_dqn.formats.source import blocks, check_size

NO_ACTION = -1


def is_column(values: Any) -> bool:
    """Whether it is (T,), (T, 1) or the like, and numeric."""
    return bool(values.shape) and math.prod(values.shape[1:]) == 1 and values.dtype.kind in "biuf"


def column(name: str, values: Any) -> np.ndarray:
    if values.dtype.hasobject and values.shape:
        values[:1]  # a pickle has a message of its own
    if not is_column(values):
        side_by_side = "; save parallel environments one after another" * (len(values.shape) > 1)
        raise UserError(
            f"{name} should hold one number a step, not {values.dtype} {values.shape}{side_by_side}"
        )
    check_size(values.shape[0])
    return np.asarray(values[:]).reshape(-1)


def flags(name: str, values: Any) -> np.ndarray:
    numbers = column(name, values)
    if not is_binary(numbers):
        raise UserError(f"{name} should hold only 0 and 1")
    return numbers.astype(bool)


def is_binary(numbers: np.ndarray) -> bool:
    return bool(((numbers == 0) | (numbers == 1)).all())


def one_hot_width(actions: Any) -> int | None:
    width = math.prod(actions.shape[1:])
    return width if width > 1 else None


def action_column(name: str, values: Any) -> np.ndarray:
    """Action numbers, from numbers or from one-hot rows."""
    width = one_hot_width(values)
    if width is None or values.dtype.kind not in "biuf":
        return column(name, values)
    check_size(values.shape[0])
    check_size(width, MAX_ACTIONS, "actions")
    actions = np.empty(values.shape[0], np.int16)
    for rows in blocks(0, len(actions), 2**14):
        hot = np.asarray(values[rows]).reshape(-1, width)
        if not is_binary(hot) or hot.sum(1).max() > 1:
            raise UserError(
                f"{name} has {width} numbers a step that are not one-hot; continuous actions, "
                "several choices a step and environments side by side are not supported"
            )
        actions[rows] = np.where(hot.any(1), hot.argmax(1), NO_ACTION)
    return actions
