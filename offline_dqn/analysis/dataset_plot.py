"""One picture of a dataset."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from offline_dqn.analysis.style import STYLE
from offline_dqn.errors import UserError
from offline_dqn.storage.dataset_file import DatasetFile

_SAMPLE_FRAMES = 6


@matplotlib.rc_context(STYLE)
def plot_dataset(dataset: DatasetFile, description: dict[str, Any], path: Path) -> None:
    if path.suffix not in (".png", ".svg", ".pdf"):
        raise UserError(f"plot={path} should end in .png, .svg or .pdf")
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    figure.suptitle(dataset.name)
    charts, samples = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2)).flat
    returns, actions, coverage = charts.subplots(1, 3)
    returns.plot(dataset.starts[dataset.whole], dataset.returns[dataset.whole], ".")
    returns.set(
        xlabel="transitions", title="clipped return" if dataset.header.rewards_clipped else "score"
    )
    shares = description["action_shares"]
    actions.bar(range(len(shares)), shares)
    actions.set(xlabel="action", title="share of steps", xticks=range(len(shares)))
    counts = ("transitions_examined", "distinct_state_actions", "distinct_states")
    coverage.bar(
        ("transitions", "state-actions", "states"), [description["coverage"][key] for key in counts]
    )
    coverage.set(title="coverage: how many are distinct")

    indices = np.linspace(0, len(dataset.starts) - 1, _SAMPLE_FRAMES).astype(int)
    panels = samples.subplots(1, _SAMPLE_FRAMES)
    for panel, index, episode in zip(panels, indices, dataset.episodes(indices), strict=True):
        panel.imshow(episode.observations[len(episode) // 2], cmap="gray", vmin=0, vmax=255)
        panel.set(title=f"episode {index}", xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
