"""The answer in plain words. It ranks by SROCC, which no mapping can flatter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.wording import counted

ALPHA = 0.05


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]


def listing(names: Sequence[str], most: int = 8) -> str:
    names = [*names[:most], f"{len(names) - most} others"] if len(names) > most + 1 else list(names)
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def leader(comparison: Comparison) -> str:
    """The best of those that scored the most clips; a score on a subset is not comparable."""
    ranking = comparison.ranking
    return ranking.index[ranking["n_clips"] == ranking["n_clips"].max()][0]


def _gap(row: pd.Series) -> str:
    interval = "" if pd.isna(row["low"]) else f" (95% interval {row['low']:+z.3f} to {row['high']:+z.3f})"
    return f"{row['difference']:+z.3f}{interval}"


def _headline(best: str, others: pd.DataFrame, comparison: Comparison) -> str:
    target, row = comparison.sample.target, comparison.ranking.loc[best]
    if row["srocc"] <= 0:
        return f"No predictor tracks {target}."
    if others.empty:
        return f"{best} has an SROCC of {row['srocc']:.3f} against {target}, and no rival to compare it with."
    if others["p_holm"].isna().all():
        tied = list(others.index[others["difference"].abs() < 1e-12])
        who = f"{listing([best, *tied])} share" if tied else f"{best} has"
        return f"{who} the highest SROCC against {target}, but there is too little data to be sure of it."
    apart = others["p_holm"] < ALPHA
    if len(better := others.index[apart & (others["difference"] < 0)]):
        return f"{best} leads overall, but {listing(better)} agrees better with {target} where it applies."
    if apart.all():
        rest = "any other predictor" if len(others) > 1 else others.index[0]
        return f"{best} wins: it agrees with {target} better than {rest}."
    # Those that not even a single test sets apart; failing that, those that the correction leaves.
    level = list(others.index[~(others["p"] < ALPHA)]) or list(others.index[~apart])
    if len(level) > 3:
        return f"No clear winner: {best} leads, but it and {len(level)} others cannot be told apart."
    return f"No clear winner: {listing([best, *level])} cannot be told apart."


def _details(best: str, others: pd.DataFrame, comparison: Comparison) -> Iterator[str]:
    sample, ranking = comparison.sample, comparison.ranking
    row = ranking.loc[best]
    sources = f" from {counted(int(row['n_sources']), 'source')}" if sample.has_sources else ""
    within = f", within each {sample.group}" if sample.group else ""
    interval = " (95% interval {:.3f} to {:.3f})".format(*row["srocc_ci"]) if isinstance(row["srocc_ci"], tuple) else ""
    basis = counted(row["n_clips"], "clip") + sources + within
    yield f"On {basis}, {best} has an SROCC of {row['srocc']:.3f} against {sample.target}{interval}."
    if others.empty:
        return
    yield f"Its lead over the next, {others.index[0]}, is {_gap(others.iloc[0])}."
    if len(level := others.index[others["p"] >= ALPHA]) > 3:
        yield f"No test sets it apart from {listing(level)}."
    beaten = others[(others["p_holm"] < ALPHA) & (others["difference"] > 0)]
    tests = comparison.pairs.loc[comparison.pairs["statistic"] == "srocc", "p"].count()
    corrected = f"after Holm's correction for {tests} pairs" if tests > 1 else "at the 5% level"
    if 0 < len(beaten) < len(others):
        yield f"It is ahead of {listing(beaten.index)}, {corrected}."
    if len(hinted := others.index[(others["p"] < ALPHA) & (others["p_holm"] >= ALPHA) & (others["difference"] > 0)]):
        yield f"It is probably ahead of {listing(hinted)}: each lead passes a test alone, but not {corrected}."
    if (others["p_holm"] >= ALPHA).any():
        yield "Not being told apart does not make predictors equal; more sources would narrow the intervals."

    whole = ranking[ranking["n_clips"] == row["n_clips"]]
    for column, what in (
        ("plcc", "By PLCC"),
        ("srocc_within_source", "Within sources, as when choosing among encodes of one video"),
    ):
        if whole[column].max() > row[column] + 5e-4:
            top = whole[column].idxmax()
            yield f"{what}, {top} is highest instead: {whole.loc[top, column]:.3f} against {row[column]:.3f}."
    yield from _cost(best, others, whole)


def _cost(best: str, others: pd.DataFrame, ranking: pd.DataFrame) -> Iterator[str]:
    costs = ranking["runtime_total_ms"].dropna()
    if best not in costs or len(costs) < 2:
        yield "Cost is not compared, for want of runtimes."
        return
    level = costs[costs.index.isin([best, *others.index[others["p"] >= ALPHA]])]
    rivals, among = (level, "of those that no test sets apart from it") if len(level) > 1 else (costs, "of all")
    if (cheapest := rivals.idxmin()) == best:
        yield f"It takes {duration(costs[best])} on these clips, the least {among}."
    else:
        yield (
            f"It takes {duration(costs[best])} on these clips. The cheapest {among} is {cheapest}: "
            f"{duration(costs[cheapest])}, at an SROCC of {ranking.loc[cheapest, 'srocc']:.3f}."
        )


def verdict(comparison: Comparison) -> Verdict:
    sample = comparison.sample
    if comparison.ranking.empty:
        if not sample.statuses:
            why = f"{sample.target} is the target, and is not ranked against itself."
        elif sample.scores.columns.empty:
            why = "No competitor gave a score."
        else:
            why = f"{counted(len(sample.clips), 'clip')} can be compared; a correlation needs three whose scores vary."
        return Verdict("There is no verdict.", [why])
    best = leader(comparison)
    others = comparison.against(best).dropna(subset="difference").sort_values("difference", kind="stable")
    return Verdict(_headline(best, others, comparison), list(_details(best, others, comparison)))
