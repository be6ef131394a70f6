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
