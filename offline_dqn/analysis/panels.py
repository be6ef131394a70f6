"""A figure at a paper's width: a grid of panels over a legend that is never cut off."""

import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

WIDTH = 5.5
"""Inches, as are all sizes here: the text width of NeurIPS and ICLR."""
_ACROSS = 3
_LEFT, _RIGHT, _BETWEEN, _BELOW = 0.62, 0.12, 0.45, 0.24
_LINE = 0.135
_TITLE_LETTERS_AN_INCH = 15


def panels(
    titles: Sequence[str],
    legend: Mapping[str, Artist],
    xlabel: str,
    ylabel: str,
    height: float | None = None,
    left: float = _LEFT,
) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, since fitting them would take longer than the drawing."""
    across = 2 if len(titles) == 4 else min(len(titles), _ACROSS)
    down = -(-len(titles) // across)
    width = (WIDTH - left - _RIGHT - _BETWEEN * (across - 1)) / across
    height = height or min(0.85 * width, 1.9)
    titles = [wrapped(title, int((width + 0.3) * _TITLE_LETTERS_AN_INCH)) for title in titles]
    above = 0.08 + _LINE * max(len(title.splitlines()) for title in titles)

    figure = Figure(figsize=(WIDTH, 1))
    footer = _add_legend(figure, legend) + 1.3 * _LINE * bool(xlabel)
    total = footer + down * (above + height + _BELOW)
    figure.set_figheight(total)
    found = []
    for place, title in enumerate(titles):
        row, column = divmod(place, across)
        x = left + column * (width + _BETWEEN)
        y = total - (row + 1) * (above + height) - row * _BELOW
        axes = figure.add_axes((x / WIDTH, y / total, width / WIDTH, height / total))
        axes.set_title(title)
        axes.locator_params(nbins=4)
        found.append(axes)
    figure.text((left + WIDTH - _RIGHT) / 2 / WIDTH, footer / total, xlabel, ha="center", va="top")
    middle = (footer + _BELOW + total - above) / 2 / total
    figure.text(0.03 / WIDTH, middle, ylabel, rotation=90, ha="left", va="center")
    return figure, found


def wrapped(text: str, letters: int) -> str:
    return textwrap.fill(text, letters, break_on_hyphens=True)


def _add_legend(figure: Figure, handles: Mapping[str, Artist]) -> float:
    """With as many columns as fit, and then lines as long as fit. Returns its height."""
    if not handles:
        return 0
    renderer = FigureCanvasAgg(figure).get_renderer()
    longest = max(map(len, handles))
    most = min(len(handles), max(1, 100 // (longest + 6)))
    layouts = [(columns, longest) for columns in range(most, 1, -1)]
    for columns, letters in [*layouts, (1, 85), (1, 60), (1, 40)]:
        figure.legends.clear()
        names = [wrapped(name, letters) for name in handles]
        legend = figure.legend(list(handles.values()), names, loc="lower center", ncols=columns)
        box = legend.get_window_extent(renderer)
        if box.width < 0.96 * WIDTH * figure.dpi:
            break
    return box.height / figure.dpi + 0.1
