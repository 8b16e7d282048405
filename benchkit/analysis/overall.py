"""One answer over several data sets: the leaderboard, and where the sets disagree."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from benchkit.analysis import sample
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.sample import OVERALL
from benchkit.system.privacy import publishable
from benchkit.wording import STATISTICS, listing

_MOST_CONFLICTS = 3
_COLLAPSE = 0.25  # How much further than the others' a correlation must fall in one data set to be pointed out
# What `escape=True` leaves as syntax. A row that opens with [ or * would be read as part of the line break before it.
_LATEX = str.maketrans({"[": "{[}", "*": "{*}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"})


class Leaderboard(pd.DataFrame):  # type: ignore[misc]
    """Competitors by data sets. NaN is a metric that the set lacks, which is shown as "not measured"."""

    @property
    def _constructor(self) -> type["Leaderboard"]:
        return Leaderboard

    def to_latex(self, buf: Any = None, **settings: Any) -> Any:
        """A paper's table, for the booktabs package. It takes the arguments of `DataFrame.to_latex`."""
        usual = {"float_format": "%.3f", "na_rep": "not measured", "index_names": False}
        return pd.DataFrame(self).rename(index=latex, columns=latex).to_latex(buf, **usual | settings)


def latex(name: str) -> str:
    """A name or a sentence as LaTeX that prints it, without any absolute path or secret.

    Examples
    --------
    >>> notebook.latex("ms_ssim [ours]")
    """
    table = pd.DataFrame([" ".join(publishable(str(name)).split())])
    return table.style.format(escape="latex").hide().hide(axis=1).to_string().strip().translate(_LATEX)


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


def _where(found: dict[str, list[str | None]]) -> str:
    return "; ".join(f"{key} in {listing(names)}" for key, names in found.items())


def closer_than(key: str | None, comparisons: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    """The stand-ins that data sets show to have a lower raw RMSE than `key`, each with those sets."""
    closer: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        closest = next(iter(comparison.stand_ins), "")
        if key and key in comparison.stand_ins[1:] and comparison.lead(closest, key, "rmse_raw").low > 0:
            closer.setdefault(closest, []).append(comparison)
    return closer


def cautions(comparisons: Sequence[Comparison], overall: Comparison) -> Iterator[str]:
    """What the overall figure hides."""
    leader, name = next(iter(overall.order), None), STATISTICS[overall.statistic]
    if closer := closer_than(leader, comparisons):
        where = _where({key: [each.sample.dataset for each in own] for key, own in closer.items()})
        yield f"{name} does not see a bias: {leader} is shown to have a higher raw RMSE than {where}."
    board = leaderboard(comparisons, overall, "")
    falls = board.drop(columns=OVERALL).rsub(board[OVERALL], axis=0)
    falls = (falls - falls.median().clip(lower=0)).stack()
    collapses = [f"{key} has {board.loc[key, own]:.2f} in {own}" for key, own in falls[falls > _COLLAPSE].index]
    if collapses:
        yield f"The overall {name} hides that {listing(collapses, 3)}."
    if len({each.sample.target for each in comparisons}) > 1:
        targets = listing(f"{each.sample.target} in {each.sample.dataset}" for each in comparisons)
        yield f"The targets differ ({targets}), so the overall figure mixes agreement with each of them."


def disagreements(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """Who leads where; and the pairs in which each is shown to be ahead of the other somewhere."""
    leaders: dict[str, list[str | None]] = {}
    for comparison in comparisons:
        order = comparison.order
        is_led = len(order) == 1 or (order and not comparison.lead(order[0], order[1]).is_level)
        leaders.setdefault(order[0] if is_led else "none", []).append(comparison.sample.dataset)
    yield f"The leader is {_where(leaders)}."
    yield from itertools.islice(_conflicts(comparisons, list(leaders)), _MOST_CONFLICTS)


def _conflicts(comparisons: Sequence[Comparison], leaders: list[str]) -> Iterator[str]:
    rivals = list(dict.fromkeys([*leaders, *(key for comparison in comparisons for key in comparison.order)]))
    for number, leader in enumerate(leaders):
        for rival in rivals[number + 1 :]:
            leads = {c.sample.dataset: c.lead(leader, rival) for c in comparisons if {leader, rival} <= set(c.order)}
            ahead = [name for name, lead in leads.items() if lead.low > 0]
            behind = [name for name, lead in leads.items() if lead.high < 0]
            if ahead and behind:
                where = f"in {listing(ahead)}, but behind it in {listing(behind)}"
                yield f"{leader} is shown to be ahead of {rival} {where}."
