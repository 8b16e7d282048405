"""The sections of the report that give its answer. Each takes an analysis and shows every data set."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from benchkit.analysis import verdict as words
from benchkit.analysis.callouts import callouts
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.study import Analysis
from benchkit.reporting import markup, plots, summary
from benchkit.reporting.figures import INK, WIDTH, canvas, embed, palette, short
from benchkit.reporting.markup import Html, note, nothing, number, tag
from benchkit.wording import counted

Part = Callable[[Comparison], Iterator[Html]]


def section(part: Part) -> Callable[[Analysis], Html]:
    @functools.wraps(part)
    def whole(analysis: Analysis) -> Html:
        shown = []
        for comparison in analysis.comparisons:
            name = comparison.sample.dataset
            shown += [tag("h3", f"{name}, against {comparison.sample.target}")] if name else []
            shown += list(part(comparison)) or [nothing("There is nothing to show: too few scores can be compared.")]
        return markup.join(shown)

    return whole


def colours(comparison: Comparison) -> dict[str, str]:
    return palette(comparison.run.info.competitors) | {comparison.sample.target: "#000000"}


def _swatched(key: str, comparison: Comparison) -> Html:
    return markup.join([tag("span", "● ", style=f"color:{colours(comparison)[key]}"), key])


def _table(columns: dict[str, list[str]], comparison: Comparison) -> Html:
    rows = zip(*columns.values(), strict=True)
    return markup.table(list(columns), ([_swatched(key, comparison), *cells] for key, *cells in rows))


@section
def verdict(comparison: Comparison) -> Iterator[Html]:
    answer, doubts = words.verdict(comparison), callouts(comparison)
    if comparison.run.corpus.info.demo:
        yield tag("p", "This is a demo, on photographs set in motion. Base no decision on it.", kind="care")
    yield tag("div", tag("p", tag("strong", answer.headline)), markup.bullets(answer.details), kind="verdict")
    outcomes = comparison.sample.outcomes
    if failed := (outcomes["status"] == "failed").sum():
        doubts.append(f"{failed} of {len(outcomes)} scores are missing; the last section says why.")
    if warned := outcomes.loc[(outcomes["status"] == "ok") & outcomes["message"].notna(), "row"].nunique():
        doubts.append(f"The pair checks warn about {counted(warned, 'clip')}; see the last section.")
    if absent := [key for key, status in comparison.sample.statuses.items() if status != "ok"]:
        doubts.append(f"Not compared, for want of a score: {words.listing(absent)}.")
    if doubts:
        yield tag("div", tag("p", tag("strong", "Read with care")), markup.bullets(doubts), kind="care")


def _estimates(comparison: Comparison, name: str) -> pd.DataFrame:
    ranking = comparison.ranking
    ends = [ci if isinstance(ci, tuple) else (np.nan, np.nan) for ci in ranking.get(f"{name}_ci", ranking[name])]
    return pd.DataFrame(ends, index=ranking.index, columns=["low", "high"]).assign(value=ranking[name])


@section
def forest(comparison: Comparison) -> Iterator[Html]:
    if comparison.ranking.empty:
        return
    best, mapping = words.leader(comparison), comparison.options.mapping
    panels = {"SROCC": _estimates(comparison, "srocc"), f"PLCC (mapping: {mapping})": _estimates(comparison, "plcc")}
    if len(comparison.ranking) > 1:
        gaps = -comparison.against(best)[["difference", "high", "low"]].set_axis(["value", "low", "high"], axis=1)
        panels[f"SROCC minus {short(best, 18)}'s"] = gaps.reindex(comparison.ranking.index)
    with canvas(0.9 + 0.25 * len(comparison.ranking)) as figure:
        axes = figure.subplots(1, len(panels), sharey=True)
        for ax, (title, frame) in zip(axes, panels.items(), strict=True):
            plots.forest(frame, colours(comparison), ax).set_title(title)
        if len(panels) > 2:
            axes[2].axvline(0, color=INK, linewidth=0.8)
        yield embed(figure, "Forest plot: each predictor's correlations with their 95% intervals")


@section
def table(comparison: Comparison) -> Iterator[Html]:
    if comparison.compared:
        yield _table(summary.main_table(comparison), comparison)


@section
def further(comparison: Comparison) -> Iterator[Html]:
    columns = summary.further_table(comparison)
    yield _table(columns, comparison) if columns else nothing("These need the spread of the votes, or a shared scale.")


@section
def significance(comparison: Comparison) -> Iterator[Html]:
    names = comparison.ranking.index
    if len(names) < 2:
        return
    against = {name: comparison.against(name).reindex(names) for name in names}
    columns = ("difference", "p", "p_holm")
    gaps, alone, p = (pd.DataFrame({n: own[c] for n, own in against.items()}, dtype=float).T for c in columns)
    if p.isna().all().all():
        yield nothing("No pair can be tested: there are too few sources.")
        return
    with canvas(1.3 + min(0.3 * len(names), 7), min(WIDTH, 2.4 + 0.62 * len(names))) as figure:
        plots.significance(
            gaps.where(p.notna()), (p < words.ALPHA).astype(int) + (alone < words.ALPHA), figure.subplots()
        )
        yield embed(figure, "Significance matrix: the difference in SROCC for each pair of predictors")
    yield note(f"{(p < words.ALPHA).sum().sum() // 2} of {p.count().sum() // 2} pairs can be told apart.")


@section
def frontier(comparison: Comparison) -> Iterator[Html]:
    ranking = comparison.ranking
    frame = _estimates(comparison, "srocc").assign(cost=ranking["runtime_total_ms"] / ranking["n_clips"].astype(float))
    frame = frame[frame["cost"] > 0].sort_values(["cost", "value"], ascending=[True, False])
    if frame.empty:
        yield nothing("No runtimes are known, so cost is not compared.")
        return
    frame["efficient"] = frame["value"] > frame["value"].cummax().shift(fill_value=-2)
    with canvas(3.8 + len(frame) / 20) as figure:
        ax = figure.subplots()
        ax.set(xlabel="Runtime per clip, alone (ms, log scale)", ylabel="SROCC")
        plots.frontier(frame, colours(comparison), ax)
        yield embed(figure, "Accuracy against cost, with the efficient frontier")


@section
def scatter(comparison: Comparison) -> Iterator[Html]:
    sample, names = comparison.sample, summary.in_order(comparison)
    if not names:
        return
    sources = sample.sources if sample.has_sources else pd.Series("", sample.clips.index)
    frame = pd.DataFrame({"truth": sample.truth, "source": sources})
    across = min(len(names), 3 if len(names) <= 9 else 4 if len(names) <= 16 else 5)
    down = math.ceil(len(names) / across)
    with canvas(0.6 + down * min(2.8, 8.2 / across), min(WIDTH, 1 + 4 * across)) as figure:
        axes = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
        for ax, key in zip(axes, names, strict=False):
            plots.scatter(frame.assign(score=sample.scores[key]), comparison.curves(key), colours(comparison)[key], ax)
            ax.set_title(short(key, 24))
        for ax in axes[len(names) :]:
            ax.set_visible(False)
        for ax in axes[::across]:
            ax.set_ylabel(short(sample.target))
        if sample.has_sources and (styles := plots.source_styles(sources, "#888888")):
            marks = [Line2D([], [], linestyle="", **style) for style in styles.values()]
            figure.legend(
                marks,
                [short(name, 22) for name in styles],
                loc="outside lower center",
                ncols=min(6, 2 * across, 4 + 2 * (sources.str.len().max() < 15)),
                frameon=False,
                fontsize=8,
            )
        yield embed(figure, f"Each predictor's scores against {sample.target}, with its fitted curve")


@section
def breakdown(comparison: Comparison) -> Iterator[Html]:
    if comparison.breakdown.empty:
        yield nothing("The clips have no condition with a few values. --by names one.")
    for name, part in comparison.breakdown.groupby("column", sort=False):
        values = part.groupby("value", sort=False)["n_clips"].max()
        cells = {
            (r.competitor, r.value): markup.join([number(r.srocc), " ", tag("small", number(r.mean_error, "+.2f"))])
            for r in part.itertuples()
        }
        header = [f"By {name}", *(markup.join([value, " ", tag("small", f"n={n}")]) for value, n in values.items())]
        yield markup.table(
            header,
            (
                [_swatched(key, comparison), *(cells[key, value] for value in values.index)]
                for key in comparison.ranking.index
            ),
        )
