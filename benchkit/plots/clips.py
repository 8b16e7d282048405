"""Figures of single clips and sources: where the errors lie."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from benchkit.analysis.analysis import Analysis
from benchkit.errors import unknown
from benchkit.plots import style
from benchkit.plots.style import BLUE, INK, MARKERS, Data, Drawn, label


def _source_looks(frame: pd.DataFrame) -> dict[Any, dict[str, Any]]:
    """Empty if the sources are too many to tell apart."""
    names = list(frame["source"].dropna().unique())
    looks = style.looks(names if len(names) <= len(MARKERS) else [])
    return {name: look | {"linestyle": ""} for name, look in looks.items()}


def _points(rows: pd.DataFrame, x: str, y: str, looks: dict[Any, dict[str, Any]], ax: Axes) -> None:
    size = np.clip(55 / len(rows) ** 0.5, 2, 5)
    for source, own in rows.groupby("source", dropna=False) if looks else [(None, rows)]:
        look = looks.get(source, {"color": BLUE, "marker": "o", "linestyle": ""})
        ax.plot(own[x], own[y], markersize=size, markeredgewidth=0, alpha=0.8, rasterized=len(rows) > 1000, **look)


def scatter(
    data: Data, *, competitors: str | Sequence[str] = (), dataset: str | None = None, ax: Axes | None = None
) -> Drawn:
    """Each competitor's scores against the target, marked by source, from `Analysis.predictions`.

    The line is the fitted mapping; for a stand-in, the dotted one is equality. Each competitor gets a panel. On your
    own Axes, several are drawn together, mapped to the target's scale.

    Examples
    --------
    >>> plots.scatter(analysis, competitors=["vmaf", "psnr"])
    """
    columns = ["competitor", "source", "group", "score", "mapped", "target", "truth", "raw_error"]
    frame = style.table_of(data, "predictions", columns, dataset)
    wanted = [competitors] if isinstance(competitors, str) else list(competitors)
    for key in set(wanted) - set(frame["competitor"]):
        raise unknown("competitor", key, frame["competitor"].unique())
    frame = frame[frame["competitor"].isin(wanted)] if wanted else frame
    if ax is not None and frame["competitor"].nunique() > 1:
        sns.scatterplot(frame, x="mapped", y="truth", hue=frame["competitor"].map(label), s=12, ax=ax)
        return ax
    looks = _source_looks(frame)

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        _points(own, "score", "truth", looks, ax)
        first = own.iloc[0]
        for _, group in own.sort_values("score").groupby("group", dropna=False):
            if not group["mapped"].equals(group["score"]):
                ax.plot(group["score"], group["mapped"], color=INK, linewidth=1.1)
        if pd.notna(first["raw_error"]):
            ax.axline((first["truth"], first["truth"]), slope=1, color=INK, linestyle=":", linewidth=1)
        ax.set(title=label(first["competitor"], 50), ylabel=label(first["target"]))
        ax.xaxis.set_major_locator(MaxNLocator(3))

    count = len(frame.drop_duplicates(["dataset", "competitor"]))
    size = 3.2 if count == 1 else 2.0
    across = 4 if count > 4 else 2
    drawn = style.panels(frame, ["dataset", "competitor"], draw, ax, height=size, width=1.2 * size, across=across)
    style.legend(looks, drawn)
    return drawn


def source_biases(data: Data, *, dataset: str | None = None, ax: Axes | None = None) -> Drawn:
    """Each stand-in's bias on each source, from `Analysis.source_biases`.

    Examples
    --------
    >>> plots.source_biases(analysis)
    """
    frame = style.table_of(data, "source_biases", ["competitor", "source", "bias"], dataset)
    looks = _source_looks(frame)

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        places, names = own["competitor"].factorize()
        _points(own.assign(place=places), "bias", "place", looks, ax)
        ax.axvline(0, color=INK, linewidth=0.8)
        style.name_rows(names, ax)
        ax.set_xlabel("Mean error on a source (above 0: too high)")
        ax.xaxis.set_major_locator(MaxNLocator(5))

    drawn = style.panels(frame, ["dataset"], draw, ax, height=style.rows_height(frame["competitor"].unique(), 0.34))
    style.legend(looks, drawn)
    return drawn


def traces(
    data: Data,
    *,
    clip: str | None = None,
    competitors: Sequence[str] = (),
    dataset: str | None = None,
    ax: Axes | None = None,
) -> Drawn:
    """One clip's scores from frame to frame, from `Run.frames`, with a panel for each scale.

    By default it is the first clip, scored by the target and the six best competitors.

    Examples
    --------
    >>> plots.traces(analysis, clip=analysis.disagreements(1)["clip"].item())
    """
    scales: dict[str, str] = {}
    if isinstance(data, Analysis):
        scales = {key: about.scale or key for key, about in data.run.info.competitors.items()}
        scales = {key: scale if ax is None else "score" for key, scale in scales.items()}
        competitors = competitors or [data.comparisons[0].sample.target, *data.overall.in_order[:6]]
        data = data.run.frames
    frame = style.table_of(data, "run.frames", ["clip", "competitor", "frame", "score"], dataset)
    clip = clip if clip is not None else next(iter(frame["clip"]), None)
    frame = frame[frame["clip"] == clip].astype({"competitor": str})
    frame = frame[frame["competitor"].isin(competitors)] if competitors else frame
    frame = frame.assign(scale=frame["competitor"].map(scales).fillna("score"))
    colours = style.palette(frame["competitor"].unique())

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        lines = {}
        for (key, line), dashes in zip(own.groupby("competitor", sort=False), itertools.cycle(("-", "--", ":", "-."))):
            marker = "." if len(line) < 3 else ""
            (lines[key],) = ax.plot(line["frame"], line["score"], dashes, color=colours[key], marker=marker)
        ax.legend(lines.values(), [label(key, 18) for key in lines], loc="upper left", bbox_to_anchor=(1, 1))
        ax.set(xlabel="Frame", ylabel=label(own["scale"].iloc[0], 12))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))

    return style.panels(frame, ["dataset", "scale"], draw, ax, height=1.8)
