"""Figures of single clips and sources: where the errors lie."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from benchkit.analysis.study import Analysis
from benchkit.errors import InputError, unknown
from benchkit.plots import style
from benchkit.plots.style import BLUE, INK, MARKERS, Data, Drawn, label

_MOST_SOURCES = len(MARKERS)


def source_styles(sources: pd.Series) -> dict[Any, dict[str, Any]]:
    """Empty if the sources are too many to tell apart."""
    names = list(sources.dropna().unique())
    return style.looks(names if len(names) <= _MOST_SOURCES else [])


def source_legend(styles: dict[str, dict[str, Any]], drawn: Drawn) -> None:
    if not styles:
        return
    marks = [Line2D([], [], linestyle="", **look) for look in styles.values()]
    names = [label(name, 26) for name in styles]
    across = 2 if max(map(len, names)) > 14 else 3
    if isinstance(drawn, Axes):
        drawn.legend(marks, names, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=across, frameon=False)
    else:
        drawn.figure.legend(marks, names, loc="outside lower center", ncols=across, frameon=False)
        drawn.figure.set_figheight(drawn.figure.get_figheight() + 0.2 * (1 + len(names) // across))


def _with_truth(scores: pd.DataFrame) -> pd.DataFrame:
    """`Analysis.scores` does not say which is the target, so the usual one is taken."""
    for name in ("mos", "dmos"):
        if name in scores:
            return scores.assign(truth=scores[name], target=name)
    is_vmaf = scores["competitor"] == "vmaf"
    if not is_vmaf.any():
        raise InputError("The table has no truth, mos or vmaf to plot against. Give the Analysis or its .predictions.")
    truth = scores.loc[is_vmaf, ["dataset", "clip", "score"]].rename(columns={"score": "truth"})
    return scores[~is_vmaf].merge(truth, on=["dataset", "clip"]).assign(target="vmaf")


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
    frame = style.table_of(data, "predictions", ["competitor", "score"], dataset)
    frame = (frame if "truth" in frame else _with_truth(frame)).dropna(subset="score")
    wanted = [competitors] if isinstance(competitors, str) else list(competitors)
    for key in set(wanted) - set(frame["competitor"]):
        raise unknown("competitor", key, frame["competitor"].unique())
    frame = frame[frame["competitor"].isin(wanted)] if wanted else frame
    if ax is not None and frame["competitor"].nunique() > 1:
        return _together(frame, ax)
    curves = data.curves if isinstance(data, Analysis) else None
    styles = source_styles(frame.get("source", pd.Series()))

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        size = np.clip(3000 / max(1, len(own)), 4, 26)
        for source, points in own.groupby("source", dropna=False) if styles else [(None, own)]:
            look = styles.get(source, {"color": BLUE})
            ax.scatter(points["score"], points["truth"], s=size, alpha=0.8, linewidths=0, **look)
        if own.empty:
            return
        first = own.iloc[0]
        if curves is not None:
            mine = curves[(curves["competitor"] == first["competitor"]) & curves["dataset"].isin([first["dataset"]])]
            for _, curve in mine.groupby("curve"):
                ax.plot(curve["score"], curve["mapped"], color=INK, linewidth=1.1)
        if pd.notna(first.get("raw_error")):
            ax.axline((first["truth"], first["truth"]), slope=1, color=INK, linestyle=":", linewidth=1)
        ax.set(title=label(first["competitor"], 50), ylabel=label(first.get("target", "truth")))
        ax.xaxis.set_major_locator(MaxNLocator(3))

    across = 2 if frame["competitor"].nunique() <= 6 else 4
    drawn = style.panels(
        frame, ["dataset", "competitor"], draw, ax, height=4, width=style.WIDTH * across / 2, across=across
    )
    source_legend(styles, drawn)
    return drawn


def _together(frame: pd.DataFrame, ax: Axes) -> Axes:
    x = "mapped" if "mapped" in frame else "score"
    colours = style.palette(frame["competitor"].unique())
    marks = [
        ax.scatter(own[x], own["truth"], s=12, color=colours[key])
        for key, own in frame.groupby("competitor", sort=False)
    ]
    ax.legend(marks, map(label, colours), frameon=False)
    target = next(iter(frame.get("target", ["truth"])))
    ax.set(xlabel="Score, mapped to the target's scale" if x == "mapped" else "Score", ylabel=label(target))
    return ax


def source_biases(data: Data, *, dataset: str | None = None, ax: Axes | None = None) -> Drawn:
    """Each stand-in's bias on each source, from `Analysis.source_biases`.

    Examples
    --------
    >>> plots.source_biases(analysis)
    """
    frame = style.table_of(data, "source_biases", ["competitor", "source", "bias"], dataset)
    styles = source_styles(frame["source"])

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        places, names = own["competitor"].factorize()
        for source, points in (
            own.assign(place=places).groupby("source") if styles else [(None, own.assign(place=places))]
        ):
            ax.scatter(points["bias"], points["place"], s=32, alpha=0.8, **styles.get(source, {"color": BLUE}))
        ax.axvline(0, color=INK, linewidth=0.8)
        style.name_rows(names, ax)
        ax.set_xlabel("Mean error on a source (above 0: too high)")
        ax.xaxis.set_major_locator(MaxNLocator(5))

    height = 0.8 + style.rows_height(frame["competitor"].unique(), 0.34)
    drawn = style.panels(frame, ["dataset"], draw, ax, height=height)
    if isinstance(drawn, Axes) and ax is None and styles:
        marks = [Line2D([], [], linestyle="", **look) for look in styles.values()]
        drawn.figure.legend(marks, map(label, styles), loc="outside lower center", ncols=2, frameon=False)
        drawn.get_figure(root=True).set_figheight(height + 0.1 * len(styles))  # type: ignore[union-attr]
    else:
        source_legend(styles, drawn)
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
        ax.legend(
            lines.values(), [label(key, 18) for key in lines], loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        ax.set_ylabel(label(next(iter(own["scale"]), ""), 12))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))

    drawn = style.panels(frame, ["dataset", "scale"], draw, ax, height=1.3 if frame["scale"].nunique() > 1 else 2.4)
    axes = [drawn] if isinstance(drawn, Axes) else list(drawn.axes.flat)
    for each in axes:
        each.set_title("")
    axes[0].set_title(label(clip, 44))
    axes[-1].set_xlabel("Frame")
    return drawn
