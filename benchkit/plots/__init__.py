"""The report's figures. None computes a statistic.

Each takes an `Analysis`, or the tidy table of it that its docstring names, and draws on `ax` or on a new figure. It
returns the Axes, or seaborn's grid where it needs several. A table with no rows makes no figure, and gives None.

>>> ax = benchkit.plots.forest(analysis)
>>> ax.set(title="My own title")
>>> ax.figure.savefig("forest.pdf")
"""

from benchkit.plots.accuracy import forest, frontier, leads, significance
from benchkit.plots.clips import scatter, source_biases, traces
from benchkit.plots.encodes import choices, rate_quality
from benchkit.plots.footage import information, ladder
from benchkit.plots.style import label, use_style

__all__ = [
    "choices",
    "forest",
    "frontier",
    "information",
    "label",
    "ladder",
    "leads",
    "rate_quality",
    "scatter",
    "significance",
    "source_biases",
    "traces",
    "use_style",
]
