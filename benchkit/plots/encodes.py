"""Figures of encoding decisions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from benchkit.plots import style
from benchkit.plots.style import BLUE, GREY, ORANGE, Data, Drawn, label

_MOST_SOURCES = 6


def rate_quality(
    data: Data, *, sources: list[str] | None = None, dataset: str | None = None, ax: Axes | None = None
) -> Drawn:
    """True quality against bitrate for each setting, from `Analysis.rate_curves`.

    Each source gets a panel, by default the first six; on your own Axes they are drawn together. Where a ladder has
    several heights, the line is its convex hull.

    Examples
    --------
    >>> plots.rate_quality(analysis, sources=["park"])
    """
    columns = ["source", "codec", "rate", "unit", "target", "truth", "on_curve"]
    frame = style.table_of(data, "rate_curves", columns, dataset)
    first_few = frame.drop_duplicates(["dataset", "source"]).groupby("dataset", dropna=False).head(_MOST_SOURCES)
    frame = frame[frame["source"].isin(sources or first_few["source"])]
    looks = style.looks(frame["codec"].unique())

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        for (_, _, codec), points in own.sort_values("rate").groupby(["dataset", "source", "codec"], dropna=False):
            curve = points[points["on_curve"]]
            ax.plot(curve["rate"], curve["truth"], markersize=4, linewidth=1.2, **looks[codec])
            ax.scatter(points["rate"], points["truth"], s=9, alpha=0.35, **looks[codec])
        ax.set(xscale="log", xlabel=f"Bitrate ({own['unit'].iloc[0]})", ylabel=label(own["target"].iloc[0]))
        style.plain_log(ax.xaxis, own["rate"])
        ends = np.geomspace(own["rate"].min() or 1, own["rate"].max() or 1, 3)  # A panel has room for three ticks.
        ax.set_xticks([float(f"{rate:.2g}") for rate in ends])

    drawn = style.panels(frame, [] if ax else ["dataset", "source"], draw, ax, height=2.2, width=2.6, across=3)
    style.legend(looks if len(looks) > 1 else {}, drawn)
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

    drawn = style.panels(frame, ["dataset"], draw, ax, height=style.rows_height(frame["competitor"].unique()))
    style.legend({outcome: {"color": colour, "linewidth": 7} for outcome, colour in outcomes.items()}, drawn)
    return drawn
