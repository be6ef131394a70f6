"""A dataset as users get it: the file, and what a `Selection` of all its episodes offers."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate

from offline_dqn.data.selection import Selection
from offline_dqn.storage.dataset_file import DatasetFile


def _of_every_episode[**Arguments, Result](
    method: Callable[Concatenate[Selection, Arguments], Result],
) -> Callable[Concatenate[DatasetFile, Arguments], Result]:
    @wraps(method)
    def whole(dataset: DatasetFile, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return method(Selection([dataset]), *args, **kwargs)

    return whole


class Dataset(DatasetFile):
    subset = _of_every_episode(Selection.subset)
    filter = _of_every_episode(Selection.filter)
    split = _of_every_episode(Selection.split)
    transitions = _of_every_episode(Selection.transitions)
    sequences = _of_every_episode(Selection.sequences)
    batches = _of_every_episode(Selection.batches)
