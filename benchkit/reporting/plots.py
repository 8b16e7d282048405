"""Each function draws a frame on `ax` and returns it. None computes a statistic."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from benchkit.reporting.figures import INK, shade, short

Colours = Mapping[str, str]
MARKERS = "os^DvP<X>*hp"


def forest(frame: pd.DataFrame, colours: Colours, ax: Axes) -> Axes:
    """`value`, `low` and `high` for each competitor in the index, from the top down."""
    for row, (name, own) in enumerate(frame.iterrows()):
        ax.plot([own["low"], own["high"]], [row, row], color=colours[name], linewidth=2, solid_capstyle="butt")
        ax.plot(own["value"], row, "o", color=colours[name], markeredgecolor="white", markersize=7)
    ax.set_yticks(range(len(frame)), [short(name) for name in frame.index])
    ax.set_ylim(len(frame) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return ax


def significance(gaps: pd.DataFrame, strength: pd.DataFrame, ax: Axes) -> Axes:
    """`gaps` is row minus column. `strength` is 2 where a gap passes the corrected test, and 1 the plain one."""
    signs = (np.sign(gaps) * strength).where(gaps.notna())
    marks = signs.map(lambda sign: {2: "▲", 1: "△", -1: "▽", -2: "▼"}.get(sign, ""))
    text = marks if len(gaps) > 16 else marks + gaps.map(lambda gap: f"{gap:+.2f}".replace("-", "−"))
    sns.heatmap(
        signs,
        vmin=-2,
        vmax=2,
        cmap=ListedColormap(["#f0ad7c", "#fbe7d8", "#f3f3f3", "#dcecf8", "#83bbe3"]),
        annot=text.to_numpy(),
        fmt="",
        annot_kws={"size": 7.5, "color": INK},
        linewidths=1,
        cbar=False,
        xticklabels=[short(name) for name in gaps.columns],
        yticklabels=[short(name) for name in gaps.index],
        ax=ax,
    )
    ax.set_xticks(
        ax.get_xticks(), [short(name) for name in gaps.columns], rotation=40, ha="right", rotation_mode="anchor"
    )
    ax.tick_params(axis="y", rotation=0)
    ax.set(xlabel="", ylabel="")
    ax.grid(False)
    return ax


def _label_points(points: pd.DataFrame, ax: Axes) -> None:
    """Name each (x, y) in the nearest place that nothing else has taken."""
    ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    scale = ax.figure.dpi / 72
    spots = ax.transData.transform(points.to_numpy(float)) / scale
    taken = [(x - 4, x + 4, y - 4, y + 4) for x, y in spots]
    left, bottom, right, top = np.array(ax.bbox.extents) / scale
    for (name, point), (x, y) in zip(points.iterrows(), spots, strict=True):
        width = 5.0 * len(short(name))
        places = [(dx, sign * dy) for dy in range(0, 130, 11) for sign in (-1, 1) for dx in (7, -7 - width)]
        for dx, dy in places:
            box = (x + dx, x + dx + width, y + dy - 5, y + dy + 5)
            inside = left < box[0] and box[1] < right and bottom < box[2] and box[3] < top
            if inside and not any(box[0] < b[1] and b[0] < box[1] and box[2] < b[3] and b[2] < box[3] for b in taken):
                break
        else:
            dx, dy = places[0]
        taken.append(box)
        ax.annotate(
            short(name),
            tuple(point),
            (7 if dx > 0 else -7, dy),
            textcoords="offset points",
            ha="left" if dx > 0 else "right",
            va="center",
            size=8.5,
            arrowprops={"arrowstyle": "-", "color": "#aaaaaa", "linewidth": 0.6} if abs(dy) > 11 else None,
        )


def _plain_log(axis: Axis, values: pd.Series) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 1000 * values.min() else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6g}"))
    axis.set_minor_formatter(NullFormatter())


def frontier(frame: pd.DataFrame, colours: Colours, ax: Axes) -> Axes:
    """`cost`, `value`, `low`, `high` and `efficient` for each competitor in the index."""
    best = frame[frame["efficient"]].sort_values("cost")
    ax.step(best["cost"], best["value"], where="post", color="#999999", linestyle="--", linewidth=1)
    for name, own in frame.iterrows():
        ax.plot([own["cost"]] * 2, [own["low"], own["high"]], color=colours[name], linewidth=1.2, alpha=0.5)
        face = colours[name] if own["efficient"] else "white"
        ax.plot(own["cost"], own["value"], "o", color=colours[name], markerfacecolor=face, markersize=7, mew=1.6)
    ax.set_xscale("log")
    ax.margins(0.14, 0.1)
    _plain_log(ax.xaxis, frame["cost"])
    _label_points(frame[["cost", "value"]], ax)
    return ax


def source_styles(sources: pd.Series, colour: str) -> dict[str, dict[str, Any]]:
    """A marker and a shade of `colour` for each source. Empty if they are too many to tell apart."""
    names = list(sources.unique())
    if len(names) > 2 * len(MARKERS):
        return {}
    shades = itertools.cycle((0, -0.55, 0.5, -0.25, 0.25))
    return {n: {"marker": m, "color": shade(colour, s)} for n, m, s in zip(names, MARKERS * 2, shades, strict=False)}


def scatter(frame: pd.DataFrame, curves: list[pd.Series], colour: str, ax: Axes) -> Axes:
    """`score` against `truth` by `source`, with the fitted curves."""
    styles = source_styles(frame["source"], colour)
    for source, own in frame.groupby("source") if styles else [("", frame)]:
        style = styles.get(source, {"color": colour})
        ax.scatter(own["score"], own["truth"], s=np.clip(3500 / len(frame), 4, 30), alpha=0.8, linewidths=0, **style)
    for curve in curves:
        ax.plot(curve.index, curve.to_numpy(), color=INK, linewidth=1.1)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    return ax


def traces(frame: pd.DataFrame, colours: Colours, ax: Axes) -> Axes:
    """`score` by `frame`, a line for each `competitor`."""
    lines = {}
    for (name, own), dashes in zip(
        frame.groupby("competitor", observed=True, sort=False), itertools.cycle(("-", "--", ":", "-."))
    ):
        (lines[name],) = ax.plot(
            own["frame"], own["score"], dashes, color=colours[name], linewidth=1.3, marker="." if len(own) < 3 else ""
        )
    ax.legend(
        lines.values(),
        map(short, lines),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
        ncols=1 + len(lines) // 9,
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def information(frame: pd.DataFrame, ax: Axes) -> Axes:
    """`si` and `ti` for each `source`."""
    sns.scatterplot(frame, x="si", y="ti", color=INK, ax=ax)
    ax.margins(0.15)
    ax.set(xlabel="Spatial information (SI)", ylabel="Temporal information (TI)")
    _label_points(frame.set_index("source")[["si", "ti"]], ax)
    return ax


def ladder(frame: pd.DataFrame, ax: Axes) -> Axes:
    """`kilobytes` by `crf`, a line for each `source` and `series`."""
    styles = source_styles(frame["source"], "#888888")
    for (source, _), own in frame.groupby(["source", "series"]):
        ax.plot(own["crf"], own["kilobytes"], linewidth=1, markersize=4, **styles.get(source, {"color": INK}))
    ax.set(yscale="log", xlabel="CRF", ylabel="File size (kB)", xticks=sorted(frame["crf"].unique()))
    _plain_log(ax.yaxis, frame["kilobytes"])
    if styles:
        marks = [Line2D([], [], linestyle="", markersize=4, **style) for style in styles.values()]
        ax.legend(
            marks,
            [short(name, 16) for name in styles],
            fontsize=6.5,
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
    return ax
