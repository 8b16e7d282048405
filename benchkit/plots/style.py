"""The look that the figures share, and where each is drawn."""

import itertools
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import textalloc
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchkit.analysis.analysis import Analysis
from benchkit.errors import InputError, unknown
from benchkit.system.privacy import publishable

Data: TypeAlias = Analysis | pd.DataFrame
Drawn = Any  # An Axes, or a seaborn.FacetGrid

WIDTH = 5.0  # Inches. At this width the text is still legible on a phone.
INK, BLUE, ORANGE, GREY = "#333333", "#0072B2", "#D55E00", "#8a8a8a"
MARKERS = "os^DvP<X>*hp"
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "PingFang SC", "WenQuanYi Zen Hei")

# Okabe and Ito's palette without its yellow, then Paul Tol's muted one. Both are colour-blind safe.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255"),
    *("#999933", "#117733", "#AA4499", "#44AA99", "#CC6677", "#777777", "#663300"),
)

mpl.rcParams["pdf.fonttype"] = 42  # Publishers refuse Type 3 fonts, which are the default.


def palette(competitors: Iterable[str]) -> dict[str, str]:
    """No palette stays distinct beyond some fifteen colours, so figures also name each competitor in place."""
    return dict(zip(competitors, itertools.cycle(_COLOURS)))


def looks(names: Iterable[Any]) -> dict[Any, dict[str, Any]]:
    """A colour and a marker for each name."""
    markers = itertools.cycle(MARKERS)
    return {name: {"color": colour, "marker": next(markers)} for name, colour in palette(names).items()}


def use_style() -> None:
    """Give all later figures the report's look. Change `matplotlib.rcParams` afterwards to make it your own.

    Examples
    --------
    >>> benchkit.plots.use_style()
    """
    installed = {font.name for font in font_manager.fontManager.ttflist}
    sns.set_style("whitegrid", {"grid.color": "#e8e8e8"})
    mpl.rcParams.update(
        {
            "font.family": ["sans-serif", *(name for name in _FALLBACK_FONTS if name in installed)],
            "font.sans-serif": ["DejaVu Sans", "Arial", "Liberation Sans"],
            "font.size": 9.5,
            "axes.titlesize": 10,
            "legend.fontsize": 9,
            "legend.frameon": False,
            "figure.figsize": (WIDTH, 3.2),
            "svg.fonttype": "none",
            "text.parse_math": False,  # A dollar sign in a name is not a formula.
        }
    )


def label(name: object, width: int = 24) -> str:
    """A name as a figure shows it. A long one is wrapped, since any part that is cut may be what tells it apart.

    Examples
    --------
    >>> ax.set_title(plots.label(name, width=40))
    """
    lines = [""]
    for word in re.findall(rf"[^ _/-]{{0,{width - 1}}}.", re.sub(r"[\x00-\x1f]", " ", publishable(str(name)))):
        if len(lines[-1] + word) > width:
            lines.append("")
        lines[-1] += word
    text = "\n".join(line.rstrip() for line in lines)
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def rows_height(names: Iterable[object], row: float = 0.24) -> float:
    """For a figure with a row for each name."""
    lines = [label(name).count("\n") + 1 for name in names]
    return 0.7 + len(lines) * (row + 0.15 * (max(lines, default=1) - 1))


def name_rows(names: Iterable[object], ax: Axes) -> None:
    labels = [label(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(1, len(labels)) - 0.5, -0.5)


def table_of(data: Data, name: str, columns: Iterable[str], dataset: str | None) -> pd.DataFrame:
    """The analysis's table of that name, or the frame that was given in its place."""
    frame = getattr(data, name) if isinstance(data, Analysis) else data
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"This figure takes an Analysis or its .{name}, not {type(data).__name__}.")
    if missing := [column for column in columns if column not in frame]:
        raise InputError(f"The table has no column {missing[0]!r}. This figure takes an Analysis or its .{name}.")
    frame = frame if "dataset" in frame else frame.assign(dataset=None)
    if dataset is None:
        return frame
    if dataset not in set(frame["dataset"]):
        raise unknown("data set", dataset, frame["dataset"].dropna().unique())
    return frame[frame["dataset"] == dataset]


def new_axes(ax: Axes | None, height: float, width: float = WIDTH) -> Axes:
    return ax if ax is not None else plt.subplots(figsize=(width, height), layout="constrained")[1]


class _Grid(sns.FacetGrid):  # type: ignore[misc]
    def tight_layout(self, *_arguments: Any, **_settings: Any) -> "_Grid":
        """The figure lays itself out when it is drawn. seaborn would draw it once more for that."""
        return self


def panels(
    frame: pd.DataFrame,
    by: list[str],
    draw: Callable[[pd.DataFrame, Axes], object],
    ax: Axes | None,
    *,
    height: float,
    width: float = WIDTH,
    across: int = 2,
) -> Drawn:
    """Draw each part of the frame on Axes of its own. With one part, that may be the caller's.

    A frame with no rows makes no figure. `height` and `width` are a panel's.
    """
    if frame.empty:
        return ax
    by = [column for column in by if frame[column].nunique() > 1]
    if not by:
        ax = new_axes(ax, height, width)
        draw(frame, ax)
        return ax
    if ax is not None:
        raise InputError(
            f"One Axes has room for one {by[0]}, and there are {frame[by[0]].nunique()}. Choose one, or leave out `ax`."
        )
    parts = {", ".join(map(str, key)): part for key, part in frame.groupby(by, sort=False)}
    across = min(across, len(parts))
    grid = _Grid(
        pd.DataFrame({"panel": range(len(parts))}),
        col="panel",
        col_wrap=across,
        height=height,
        aspect=width / height,
        sharex=False,
        sharey=False,
        despine=False,
    )
    grid.figure.set_layout_engine("constrained")
    for own, (name, part) in zip(grid.axes.flat, parts.items(), strict=True):
        draw(part, own)
        own.set_title(label(name, int(10 * width)))
    return grid


def legend(looks: dict[Any, dict[str, Any]], drawn: Drawn) -> None:
    """Of names, each with the keywords of its line. It stands below the figure, which grows to hold it."""
    if not looks or drawn is None:
        return
    figure, names = drawn.figure, [label(name) for name in looks]
    marks = [Line2D([], [], **look) for look in looks.values()]
    if not figure.get_constrained_layout():  # The Axes are the caller's.
        drawn.legend(marks, names)
        return
    across = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, "\n".join(names).split("\n"))))))
    figure.legend(marks, names, loc="outside lower center", ncols=across)
    figure.set_figheight(figure.get_figheight() + 0.2 * np.ceil(len(names) / across))


def label_points(points: pd.DataFrame, ax: Axes) -> None:
    """Name each (x, y) in a place that nothing else has taken."""
    ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    x, y = points.to_numpy(float).T
    names = [label(name, 32) for name in points.index]
    textalloc.allocate(ax, x, y, names, x_scatter=x, y_scatter=y, textsize=9, linecolor="#aaaaaa", max_distance=0.4)


def plain_log(axis: Axis, values: pd.Series) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 1000 * values.min() else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6g}"))
    axis.set_minor_formatter(NullFormatter())
