"""How every figure looks."""

from typing import Any

STYLE: Any = {
    "text.parse_math": False,  # a user's name with $ in it is not a formula
    "svg.fonttype": "none",
    "svg.hashsalt": "offline_dqn",
    "pdf.fonttype": 42,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # a fixed place spares a costly search
    "legend.frameon": False,
}
PAPER_STYLE: Any = STYLE | {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
}
"""For figures that are printed at the size they are drawn."""
