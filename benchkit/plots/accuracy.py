"""Figures of who is more accurate, how surely, and at what cost."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from benchkit.analysis.comparison import ERRORS
from benchkit.analysis.study import Analysis
from benchkit.errors import unknown
from benchkit.plots import style
from benchkit.plots.style import BLUE, GREY, INK, ORANGE, Data, Drawn, label
from benchkit.wording import STATISTICS

_AXIS_NAMES = STATISTICS | {
    "same_encode": "share of cases with the target's own encode",
    "falls_short": "share of picks that miss the goal",
    "shortfall": "mean shortfall of those that miss",
    "wasted_rate": "bitrate wasted, %",
    "bd_rate_error": "mean gap from the target's BD-rate, % points",
    "other_codec": "share of curves with the other codec better",
}
_MOST_IN_MATRIX = 30


def _of_statistic(frame: pd.DataFrame, statistic: str | None, data: Data) -> pd.DataFrame:
    present = list(frame["statistic"].unique())
    if statistic is None:
        ranking = data.overall.statistic if isinstance(data, Analysis) else "srocc"
        statistic = ranking if ranking in present else next(iter(present), None)
    elif present and statistic not in present:
        raise unknown("statistic", statistic, present)
    return frame[frame["statistic"] == statistic]


def _axis_name(frame: pd.DataFrame) -> str:
    return next((_AXIS_NAMES.get(name, name) for name in frame["statistic"]), "")


def _intervals(rows: pd.DataFrame, colours: list[str], ax: Axes) -> None:
    """`value`, `low` and `high` for each `competitor`, from the top down."""
    places = np.arange(len(rows))
    ax.hlines(places, rows["low"], rows["high"], colors=colours, linewidth=2)
    ax.scatter(rows["value"], places, c=colours, s=45, edgecolors="white", zorder=3)
    style.name_rows(rows["competitor"], ax)
    ax.xaxis.set_major_locator(MaxNLocator(4))


def forest(
    data: Data, *, statistic: str | None = None, dataset: str | None = None, color: str = BLUE, ax: Axes | None = None
) -> Drawn:
    """Each competitor's statistic with its interval, from `Analysis.estimates`.

    It also draws `choice_summary` and `bd_summary`, which have the same columns. `statistic` is by default the one
    that ranks. Several data sets get a panel each; on your own Axes, an Analysis of several gives the overall figures.

    Examples
    --------
    >>> plots.forest(analysis, statistic="plcc", color="black").figure.savefig("forest.pdf")
    """
    if isinstance(data, Analysis) and len(data.comparisons) > 1 and (dataset == "overall" or (ax and not dataset)):
        frame = data.overall.estimates.assign(dataset="overall")
    else:
        frame = style.table_of(data, "estimates", ["competitor", "statistic", "value", "low", "high"], dataset)
    frame = _of_statistic(frame, statistic, data)

    def draw(rows: pd.DataFrame, ax: Axes) -> None:
        _intervals(rows, [color] * len(rows), ax)
        ax.set_xlabel(_axis_name(rows))

    return style.panels(frame, ["dataset"], draw, ax, height=style.rows_height(frame["competitor"].unique()))


def _leads_of(data: Data, dataset: str | None, statistic: str | None) -> pd.DataFrame:
    """With `lead` above 0 where `first` is the better. An Analysis gives the overall ones, unless a set is named."""
    if isinstance(data, Analysis):
        comparison = next(
            (each for each in data.comparisons if dataset and each.sample.dataset == dataset), data.overall
        )
        if dataset not in (None, comparison.sample.dataset):
            raise unknown("data set", str(dataset), [str(each.sample.dataset) for each in data.comparisons])
        data, dataset = comparison.differences(statistic or comparison.statistic), None  # type: ignore[arg-type]
    frame = style.table_of(data, "differences", ["first", "second", "statistic", "difference", "low", "high"], dataset)
    frame = _of_statistic(frame, statistic, data)
    if frame["statistic"].isin(ERRORS).any():
        return frame.assign(lead=-frame["difference"], low=-frame["high"], high=-frame["low"])
    return frame.assign(lead=frame["difference"])


def leads(data: Data, *, statistic: str | None = None, dataset: str | None = None, ax: Axes | None = None) -> Drawn:
    """The leader's lead over each rival, from `Analysis.differences`. It is ahead where the bar is clear of 0.

    Examples
    --------
    >>> plots.leads(analysis)
    """
    frame = _leads_of(data, dataset, statistic)

    def draw(pairs: pd.DataFrame, ax: Axes) -> None:
        leader = next(iter(pairs["first"]), "")
        rows = pairs[pairs["first"] == leader].rename(columns={"second": "competitor", "lead": "value"})
        _intervals(rows, [BLUE if low > 0 else ORANGE for low in rows["low"]], ax)
        ax.axvline(0, color=INK, linewidth=0.8)
        ax.set_xlabel(label(f"Lead of {leader}, in {_axis_name(pairs)}", 38))

    return style.panels(frame, ["dataset"], draw, ax, height=style.rows_height([*frame["second"].unique(), ""]))


def _cell(lead: float, decimals: int) -> str:
    return f"{lead:+.{decimals}f}".replace("0.", ".", abs(lead) < 1).replace("-", "−")


def _matrix(pairs: pd.DataFrame, ax: Axes, *, holm: bool) -> None:
    names = list(dict.fromkeys([*pairs["first"], *pairs["second"]]))
    everyone, names = len(names), names[:_MOST_IN_MATRIX]
    place = {name: number for number, name in enumerate(names)}
    pairs = pairs[pairs["first"].isin(names) & pairs["second"].isin(names)]
    largest, is_crowded = pairs["lead"].abs().max(), len(names) > 9
    decimals = max(0, (2 if is_crowded else 3) - len(str(int(np.nan_to_num(largest))).lstrip("0")))
    shades = np.full((len(names), len(names)), np.nan)
    for pair in pairs.itertuples():
        sign = int(pair.low > 0) - int(pair.high < 0)
        strength = 1 if holm and not pair.p_holm <= 0.05 else 2
        for row, column, side in ((pair.first, pair.second, 1), (pair.second, pair.first, -1)):
            shades[place[row], place[column]] = side * sign * strength
            mark = "" if is_crowded else {2: "▲", 1: "△", -1: "▽", -2: "▼"}.get(side * sign * strength, "")
            text = f"{mark}\n" * bool(mark) + _cell(side * pair.lead, decimals)
            weight = "bold" if sign and is_crowded else "normal"
            ax.text(place[column], place[row], text, ha="center", va="center", size=8, weight=weight, in_layout=False)
    colours = ListedColormap(["#f0ad7c", "#fbe7d8", "#f3f3f3", "#dcecf8", "#83bbe3"])
    edges = np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(edges, edges, shades, cmap=colours, vmin=-2.5, vmax=2.5, edgecolors="white", linewidth=1)
    style.name_rows([f"{name} ({number})" for number, name in enumerate(names, 1)], ax)
    ax.set_xticks(
        range(len(names)), [f"({number})" if not is_crowded else str(number) for number in range(1, len(names) + 1)]
    )
    among = f", among the best {len(names)} of {everyone}" if everyone > len(names) else ""
    ax.set_xlabel(f"The row's lead over the column,\nin {_axis_name(pairs)}{among}")
    ax.grid(False)


def significance(
    data: Data, *, statistic: str | None = None, dataset: str | None = None, holm: bool = False, ax: Axes | None = None
) -> Drawn:
    """The lead of each competitor over each other, from `Analysis.differences`. It shows the best 30.

    A cell is blue where the row is shown to be ahead, orange where it is behind, and grey where that is open. With
    `holm`, a cell is pale unless it also holds after Holm's correction for all the pairs.

    Examples
    --------
    >>> plots.significance(analysis, statistic="plcc")
    """
    frame = _leads_of(data, dataset, statistic)
    names = list(dict.fromkeys([*frame["first"], *frame["second"]]))[:_MOST_IN_MATRIX]
    is_crowded = len(names) > 9
    longest = max((min(24, len(str(name)) + 4) for name in names), default=0)
    width = max(style.WIDTH * 0.8, 0.4 + 0.078 * longest + (0.33 if is_crowded else 0.46) * len(names))
    height = style.rows_height([f"{name} (00)" for name in names], 0.24 if is_crowded else 0.38)
    return style.panels(frame, ["dataset"], partial(_matrix, holm=holm), ax, height=height, width=width)


def _frontier(costs: pd.DataFrame, ax: Axes) -> None:
    if costs.empty:
        ax.text(0.5, 0.5, "No runtimes are known.", ha="center", transform=ax.transAxes)
        return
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
    ax.margins(0.2, 0.12)
    ax.set_ylim(ax.get_ylim())  # A weak predictor's long interval would squeeze all the points together.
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
    return style.panels(
        frame, ["dataset"], _frontier, ax, height=3.4 + count / 12, width=style.WIDTH * (1 + (count > 15))
    )
