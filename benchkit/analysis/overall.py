"""One answer over several data sets: the leaderboard, and where the sets disagree."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from benchkit.analysis import sample
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.sample import OVERALL
from benchkit.analysis.verdict import Verdict
from benchkit.wording import STATISTICS, listing

_MOST_CONFLICTS = 3


class Leaderboard(pd.DataFrame):  # type: ignore[misc]
    """Competitors by data sets. NaN is a metric that the set lacks, which is shown as "not measured"."""

    @property
    def _constructor(self) -> type["Leaderboard"]:
        return Leaderboard

    def to_latex(self, buf: Any = None, **settings: Any) -> Any:
        """A paper's table, for the booktabs package. It takes the arguments of `DataFrame.to_latex`."""
        usual = {"escape": True, "float_format": "%.3f", "na_rep": "not measured", "index_names": False}
        return pd.DataFrame(self).to_latex(buf, **usual | settings)

    def _repr_html_(self) -> str:
        return self.to_html(na_rep="not measured", float_format="{:.3f}".format, border=0, index_names=False)


def pooled(comparisons: Sequence[Comparison]) -> Comparison:
    """Errors are on each set's own scale, so it ranks by a correlation."""
    first = comparisons[0]
    together = sample.pooled([comparison.sample for comparison in comparisons])
    return Comparison(first.run, first.options, together, "plcc" if first.options.rank_by == "plcc" else "srocc")


def leaderboard(comparisons: Sequence[Comparison], overall: Comparison, name: str) -> Leaderboard:
    """`name` is for a data set that has none."""
    statistic, columns = overall.statistic, {}
    for label, comparison in (*((c.sample.dataset or name, c) for c in comparisons), (OVERALL, overall)):
        columns[label] = {key: comparison.estimate(key, statistic).value for key in comparison.compared}
    return Leaderboard(pd.DataFrame(columns, index=pd.Index(overall.in_order, name="competitor"), dtype=float))


def _has_leader(comparison: Comparison) -> bool:
    """Not if the best two are level."""
    order = comparison.order
    return len(order) == 1 or (len(order) > 1 and not comparison.lead(order[0], order[1]).is_level)


def on_bias(comparisons: Sequence[Comparison], overall: Verdict) -> Iterator[str]:
    """The overall ranking is by a correlation, which would hide that its winner is a biased stand-in."""
    winner = overall.winner
    closer: dict[str, list[str | None]] = {}
    for comparison in comparisons:
        if winner and winner in comparison.stand_ins[1:]:
            closest = comparison.stand_ins[0]
            if comparison.lead(closest, winner, "rmse_raw").low > 0:
                closer.setdefault(closest, []).append(comparison.sample.dataset)
    if closer:
        where = "; ".join(f"{key} in {listing(names)}" for key, names in closer.items())
        yield (
            f"The ranking is by {STATISTICS[overall.statistic]}, which does not see a bias. "
            f"As a stand-in, {winner} is shown to have a higher raw RMSE than {where}."
        )


def disagreements(comparisons: Sequence[Comparison], overall: Comparison) -> Iterator[str]:
    leaders: dict[str, list[str | None]] = {}
    led = [comparison for comparison in comparisons if _has_leader(comparison)]
    for comparison in led:
        leaders.setdefault(comparison.order[0], []).append(comparison.sample.dataset)
    if len(leaders) > 1:
        each = "; ".join(f"{key} in {listing(names)}" for key, names in leaders.items())
        pairs = itertools.combinations([comparison.order for comparison in led], 2)
        if any(one[0] != other[0] and one[0] in other and other[0] in one for one, other in pairs):
            yield f"The data sets disagree on the leader: {each}."
        else:
            yield f"The leaders differ, but so do the predictors that the data sets measured: {each}."
    elif len(led) == len(comparisons):
        yield f"The data sets agree on the leader: {led[0].order[0]} leads in each."
    elif led:
        rest = listing(comparison.sample.dataset for comparison in comparisons if comparison not in led)
        yield f"{led[0].order[0]} leads in {listing(leaders[led[0].order[0]])}, and none leads in {rest}."
    yield from itertools.islice(_conflicts(comparisons, list(leaders)), _MOST_CONFLICTS)
    if len({c.sample.target for c in comparisons}) > 1:
        each = listing(f"{c.sample.target} in {c.sample.dataset}" for c in comparisons)
        yield f"The targets differ ({each}), so the overall figure mixes agreement with each of them."
    rated = [c for c in comparisons if len(c.sample.clips)]
    for key in overall.compared:
        if lacking := [c.sample.dataset for c in rated if key not in (*c.compared, c.sample.target)]:
            yield f"{key} is not measured in {listing(lacking)}, so its overall figure is on other clips than the rest."
    if other := [c.sample.dataset for c in comparisons if c.order and c.statistic != overall.statistic]:
        yield (
            f"The verdicts of {listing(other)} rank by error. Errors on different scales cannot be pooled, so this one "
            f"ranks by {STATISTICS[overall.statistic]}, which does not see a predictor's bias."
        )


def _conflicts(comparisons: Sequence[Comparison], leaders: list[str]) -> Iterator[str]:
    """Pairs in which each is shown to be ahead of the other somewhere."""
    rivals = list(dict.fromkeys([*leaders, *(key for comparison in comparisons for key in comparison.order)]))
    for number, leader in enumerate(leaders):
        for rival in rivals[number + 1 :]:
            leads = {c.sample.dataset: c.lead(leader, rival) for c in comparisons if {leader, rival} <= set(c.order)}
            ahead = [name for name, lead in leads.items() if lead.low > 0]
            behind = [name for name, lead in leads.items() if lead.high < 0]
            if ahead and behind:
                where = f"in {listing(ahead)}, but behind it in {listing(behind)}"
                yield f"{leader} is shown to be ahead of {rival} {where}."
