"""Figures of who is more accurate, how surely, and at what cost."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from benchkit.analysis.analysis import Analysis
from benchkit.analysis.comparison import ERRORS
from benchkit.analysis.sample import OVERALL
from benchkit.errors import unknown
from benchkit.plots import style
from benchkit.plots.style import BLUE, GREY, INK, Data, Drawn, label
from benchkit.wording import STATISTICS

_AXIS_NAMES = STATISTICS | {
    "same_encode": "share of cases with the target's own encode",
    "falls_short": "share of picks that miss the goal",
    "shortfall": "mean shortfall of those that miss",
    "wasted_rate": "bitrate wasted, %",
    "bd_rate_error": "mean gap from the target's BD-rate, % points",
    "other_codec": "share of curves with the other codec better",
}
_MOST_WITH_FIGURES = 6  # A larger matrix has room only for the marks.


def _of_statistic(frame: pd.DataFrame, statistic: str | None, data: Data) -> pd.DataFrame:
    present = list(frame["statistic"].unique())
    if statistic is None:
        ranking = data.overall.statistic if isinstance(data, Analysis) else "srocc"
        statistic = ranking if ranking in present else next(iter(present), None)
    elif present and statistic not in (*present, *STATISTICS):
        raise unknown("statistic", statistic, present)
    return frame[frame["statistic"] == statistic]


def _axis_name(frame: pd.DataFrame) -> str:
    name = frame["statistic"].iloc[0]
    return _AXIS_NAMES.get(name, name)


def _intervals(rows: pd.DataFrame, colours: list[str], ax: Axes) -> None:
    """`value`, `low` and `high` for each `competitor`, from the top down."""
    places = np.arange(len(rows))
    ax.hlines(places, rows["low"], rows["high"], colors=colours, linewidth=2)
    ax.scatter(rows["value"], places, c=colours, s=45, edgecolors="white", zorder=3)
    style.name_rows(rows["competitor"], ax)
    ax.xaxis.set_major_locator(MaxNLocator(4))


def forest(
    data: Data,
    *,
    statistic: str | None = None,
    dataset: str | None = None,
    color: str = BLUE,
    limit: float | None = None,
    ax: Axes | None = None,
) -> Drawn:
    """Each competitor's statistic with its interval, from `Analysis.estimates`. A dashed line marks any `limit`.

    It also draws `choice_summary` and `bd_summary`, which have the same columns. `statistic` is by default the one
    that ranks. Several data sets get a panel each; on your own Axes, an Analysis of several gives the overall figures.

    Examples
    --------
    >>> plots.forest(analysis, statistic="plcc", color="black").figure.savefig("forest.pdf")
    """
    if isinstance(data, Analysis) and ax:
        dataset = dataset or data.overall.sample.dataset
    frame = style.table_of(data, "estimates", ["competitor", "statistic", "value", "low", "high"], dataset)
    frame = _of_statistic(frame, statistic, data)

    def draw(rows: pd.DataFrame, ax: Axes) -> None:
        _intervals(rows, [color] * len(rows), ax)
        ax.set_xlabel(_axis_name(rows))
        if limit is not None:
            ax.axvline(limit, color=INK, linestyle="--", linewidth=1)

    return style.panels(frame, ["dataset"], draw, ax, height=style.rows_height(frame["competitor"].unique()))


def _leads_of(data: Data, dataset: str | None, statistic: str | None) -> pd.DataFrame:
    """With `lead` above 0 where `first` is the better. An Analysis gives the overall ones, unless a set is named."""
    frame = style.table_of(data, "differences", ["first", "second", "statistic", "difference", "low", "high"], dataset)
    if isinstance(data, Analysis) and data.overall.is_overall and not dataset:
        frame = frame[frame["dataset"] == OVERALL]
    frame = _of_statistic(frame, statistic, data)
    if frame["statistic"].isin(ERRORS).any():
        return frame.assign(lead=-frame["difference"], low=-frame["high"], high=-frame["low"])
    return frame.assign(lead=frame["difference"])


def leads(data: Data, *, statistic: str | None = None, dataset: str | None = None, ax: Axes | None = None) -> Drawn:
    """The leader's lead over each rival, from `Analysis.differences`. It is blue if its bar is clear of 0, else grey.

    Examples
    --------
    >>> plots.leads(analysis)
    """
    frame = _leads_of(data, dataset, statistic)

    def draw(pairs: pd.DataFrame, ax: Axes) -> None:
        leader = pairs["first"].iloc[0]
        rows = pairs[pairs["first"] == leader].rename(columns={"second": "competitor", "lead": "value"})
        _intervals(rows, [BLUE if low > 0 else GREY for low in rows["low"]], ax)
        ax.axvline(0, color=INK, linewidth=0.8)
        ax.set_xlabel(label(f"Lead of {leader}, in {_axis_name(pairs)}", 38))

    return style.panels(frame, ["dataset"], draw, ax, height=style.rows_height([*frame["second"].unique(), ""]))


def _matrix(pairs: pd.DataFrame, ax: Axes, *, holm: bool) -> None:
    names = list(dict.fromkeys([*pairs["first"], *pairs["second"]]))
    shades = np.full((len(names), len(names)), np.nan)
    for pair in pairs.itertuples():
        strength = (int(pair.low > 0) - int(pair.high < 0)) * (1 if holm and not pair.p_holm <= 0.05 else 2)
        first, second = names.index(pair.first), names.index(pair.second)
        for row, column, side in ((first, second, 1), (second, first, -1)):
            shades[row, column] = side * strength
            text = {2: "▲", 1: "△", -1: "▽", -2: "▼"}.get(side * strength, "")
            if len(names) <= _MOST_WITH_FIGURES:
                text += f"{side * pair.lead:+z.2f}"
            ax.text(column, row, text, ha="center", va="center", size=8, in_layout=False)
    colours = ListedColormap(["#f0ad7c", "#fbe7d8", "#f3f3f3", "#dcecf8", "#83bbe3"])
    edges = np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(edges, edges, shades, cmap=colours, vmin=-2.5, vmax=2.5, edgecolors="white", linewidth=1)
    style.name_rows([f"{name} ({number})" for number, name in enumerate(names, 1)], ax)
    ax.set_xticks(range(len(names)), [str(number + 1) for number in range(len(names))])
    ax.set_xlabel(f"The row's lead over the column, in {_axis_name(pairs)}")
    ax.grid(False)


def significance(
    data: Data, *, statistic: str | None = None, dataset: str | None = None, holm: bool = False, ax: Axes | None = None
) -> Drawn:
    """The lead of each competitor over each other, from `Analysis.differences`.

    A cell is blue (▲) where the row is shown to be ahead, orange (▼) where it is behind, and grey where that is open.
    With `holm`, a cell is pale unless it also holds after Holm's correction for all the pairs.

    Examples
    --------
    >>> plots.significance(analysis, statistic="plcc")
    """
    frame = _leads_of(data, dataset, statistic)
    names = [f"{name} (00)" for name in dict.fromkeys([*frame["first"], *frame["second"]])]
    width = max(style.WIDTH, 2 + (0.52 if len(names) <= _MOST_WITH_FIGURES else 0.22) * len(names))
    height = style.rows_height(names, 0.26)
    return style.panels(frame, ["dataset"], partial(_matrix, holm=holm), ax, height=height, width=width)


def _frontier(costs: pd.DataFrame, ax: Axes) -> None:
    is_error = costs["statistic"].isin(ERRORS).any()
    costs = costs.assign(merit=-costs["value"] if is_error else costs["value"])
    costs = costs.sort_values(["ms_per_clip", "merit"], ascending=[True, False])
    is_efficient = costs["merit"] > costs["merit"].cummax().shift(fill_value=-np.inf)
    best = costs[is_efficient]
    ax.step(best["ms_per_clip"], best["value"], where="post", color=GREY, linestyle="--", linewidth=1)
    rivals, target = costs[~costs["is_target"]], costs[costs["is_target"]]
    faces = np.where(is_efficient[rivals.index], BLUE, "white")
    ax.scatter(rivals["ms_per_clip"], rivals["value"], c=faces, edgecolors=BLUE, linewidths=1.5, s=45, zorder=3)
    ax.scatter(target["ms_per_clip"], target["value"], c=INK, marker="*", s=110, zorder=4)
    ax.set(xscale="log", xlabel="Runtime per clip, alone (ms, log scale)", ylabel=_axis_name(costs))
    ax.margins(0.3, 0.25)
    ax.set_ylim(ax.get_ylim())  # A weak predictor's long interval would squeeze all the points together.
    possible = (0, np.inf) if is_error else (-1, 1)
    ax.set_yticks(np.unique(ax.get_yticks()[1:-1].clip(*possible)))
    ax.vlines(costs["ms_per_clip"], costs["low"], costs["high"], color=BLUE, alpha=0.35, linewidth=1.2)
    left, right = ax.get_xlim()
    widening = max(1, 10 * left / right) ** 0.5  # A narrower axis would make timing noise look like a gap.
    ax.set_xlim(left / widening, right * widening)
    style.plain_log(ax.xaxis, costs["ms_per_clip"])
    names = costs["competitor"].where(~costs["is_target"], costs["competitor"] + " (the target)")
    style.label_points(costs.set_index(names)[["ms_per_clip", "value"]], ax)


def frontier(data: Data, *, dataset: str | None = None, ax: Axes | None = None) -> Drawn:
    """Accuracy against the cost of a clip, from `Analysis.costs`. A point is filled if nothing cheaper is as accurate.

    The target is a star, so a stand-in to its right costs more than what it stands in for.

    Examples
    --------
    >>> plots.frontier(analysis)
    """
    columns = ["competitor", "ms_per_clip", "statistic", "value", "low", "high", "is_target"]
    frame = style.table_of(data, "costs", columns, dataset)
    count = frame["competitor"].nunique()
    width = 2 * style.WIDTH if count > 15 else style.WIDTH
    return style.panels(frame, ["dataset"], _frontier, ax, height=2.3 + count / 12, width=width)
