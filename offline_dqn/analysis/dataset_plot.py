"""One picture of a dataset."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from offline_dqn.analysis.style import STYLE
from offline_dqn.files import replacing
from offline_dqn.storage.dataset_file import DatasetFile

_SAMPLE_EPISODES = 6
_MOST_LINES = 16


@matplotlib.rc_context(STYLE)
def plot_dataset(dataset: DatasetFile, description: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    figure.suptitle(dataset.name, parse_math=False)
    charts, samples = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2)).flat
    returns, actions, coverage = charts.subplots(1, 3)
    returns.plot(dataset.starts[dataset.whole], dataset.returns[dataset.whole], ".")
    returns.set(
        xlabel="transitions", title="clipped return" if dataset.header.rewards_clipped else "score"
    )
    shares = description["action_shares"]
    actions.bar(range(len(shares)), shares)
    actions.set(xlabel="action", title="share of steps")
    actions.xaxis.set_major_locator(MaxNLocator(integer=True))
    counts = ("transitions_examined", "distinct_state_actions", "distinct_states")
    coverage.bar(
        ("transitions", "state-actions", "states"), [description["coverage"][key] for key in counts]
    )
    coverage.set(title="coverage: how many are distinct")

    indices = np.unique(np.linspace(0, len(dataset.starts) - 1, _SAMPLE_EPISODES).astype(int))
    panels = samples.subplots(1, len(indices), squeeze=False).flat
    for panel, index, episode in zip(panels, indices, dataset.episodes(indices), strict=True):
        _draw(panel, episode.observations, dataset.header.protocol.observations.is_image)
        panel.set(title=f"episode {index}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:])


def _draw(panel: Axes, frames: np.ndarray, is_image: bool) -> None:
    """An image from the middle of an episode, or a vector's entries all through it."""
    entries = frames.reshape(len(frames), -1)
    if is_image:
        frame = frames[len(frames) // 2]
        if frame.shape[2:] != (3,):
            frame = frame.reshape(len(frame), -1)
        panel.imshow(frame / max(frame.max(), 1), cmap="gray", vmin=0, vmax=1)
        panel.set(xticks=[], yticks=[])
        return
    if entries.shape[1] <= _MOST_LINES:
        panel.plot(entries, linewidth=1)
    else:
        panel.imshow(entries.T, aspect="auto", interpolation="nearest")
    panel.set(xlabel="step")
