"""Figures of encoding decisions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from benchkit.plots import style
from benchkit.plots.style import BLUE, GREY, ORANGE, Data, Drawn, label

_MOST_SOURCES = 6


def rate_quality(
    data: Data, *, sources: list[str] | None = None, dataset: str | None = None, ax: Axes | None = None
) -> Drawn:
    """True quality against bitrate for each encoder, from `Analysis.rate_curves`.

    Each source gets a panel, by default the first six; on your own Axes they are drawn together. Where a ladder has
    several heights, the line is its convex hull.

    Examples
    --------
    >>> plots.rate_quality(analysis, sources=["park"])
    """
    frame = style.table_of(data, "rate_curves", ["source", "codec", "rate", "truth"], dataset)
    shown = (
        sources
        or frame.drop_duplicates(["dataset", "source"]).groupby("dataset", dropna=False).head(_MOST_SOURCES)["source"]
    )
    frame = frame[frame["source"].isin(shown)]
    looks = style.looks(frame["codec"].unique())

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        for (_, _, codec), points in own.sort_values("rate").groupby(["dataset", "source", "codec"], dropna=False):
            on_curve = points.get("on_curve", pd.Series(True, points.index))
            ax.plot(points["rate"][on_curve], points["truth"][on_curve], markersize=4, linewidth=1.2, **looks[codec])
            ax.plot(
                points["rate"][~on_curve],
                points["truth"][~on_curve],
                linestyle="",
                markersize=3,
                alpha=0.35,
                **looks[codec],
            )
        if len(own):
            first = own.iloc[0]
            ax.set(xscale="log", xlabel=f"Bitrate ({first.get('unit', 'kb/s')})", ylabel=label(first.get("target", "")))
            style.plain_log(ax.xaxis, own["rate"])
            ends = np.geomspace(own["rate"].min() or 1, own["rate"].max() or 1, 3)  # A panel has room for three ticks.
            ax.set_xticks([float(f"{rate:.2g}") for rate in ends])

    drawn = style.panels(frame, [] if ax else ["dataset", "source"], draw, ax, height=3.4, across=2)
    if len(looks) > 1:
        marks, names = [Line2D([], [], **look) for look in looks.values()], [label(codec) for codec in looks]
        if isinstance(drawn, Axes):
            drawn.legend(marks, names, frameon=False)
        else:
            drawn.figure.legend(marks, names, loc="outside upper center", ncols=4, frameon=False)
    return drawn


def choices(data: Data, *, dataset: str | None = None, ax: Axes | None = None) -> Drawn:
    """How each competitor's picks turn out beside the target's, from `Analysis.choices`.

    Examples
    --------
    >>> plots.choices(analysis)
    """
    frame = style.table_of(data, "choices", ["competitor", "clip", "target_clip", "shortfall"], dataset)
    frame = frame.dropna(subset=["clip", "target_clip"], how="all")
    outcomes = {"The same encode": BLUE, "Misses the goal": ORANGE, "Costs more bitrate": "#E69F00", "Finds none": GREY}
    cases = [frame["clip"] == frame["target_clip"], frame["shortfall"] > 0, frame["clip"].notna()]
    frame = frame.assign(outcome=np.select(cases, list(outcomes)[:3], "Finds none"))

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        shares = pd.crosstab(own["competitor"], own["outcome"], normalize="index")
        shares = shares.reindex(index=own["competitor"].unique(), columns=list(outcomes), fill_value=0)
        starts = shares.cumsum(axis=1) - shares
        for outcome, colour in outcomes.items():
            ax.barh(range(len(shares)), shares[outcome], 0.7, starts[outcome], color=colour)
        style.name_rows(shares.index, ax)
        ax.set(xlim=(0, 1), xlabel="Share of the cases")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(False)

    drawn = style.panels(frame, ["dataset"], draw, ax, height=0.4 + style.rows_height(frame["competitor"].unique()))
    marks = [Line2D([], [], color=colour, linewidth=7) for colour in outcomes.values()]
    if ax is None:
        drawn.figure.legend(marks, list(outcomes), loc="outside upper center", ncols=2, frameon=False)
    else:
        ax.legend(marks, list(outcomes), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return drawn
