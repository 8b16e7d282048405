"""Who wins. The leader is ahead of a rival just when the interval of its lead leaves out 0.

Everything is decided here. `sentences` words it afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from benchkit.analysis import checks, doubts, overall
from benchkit.analysis.checks import Check
from benchkit.analysis.comparison import NO_RELATION, Comparison
from benchkit.analysis.doubts import Doubt
from benchkit.stats.differences import sources_needed
from benchkit.wording import Brief


@dataclass(frozen=True, repr=False)
class Verdict(Brief):
    """The keys of verdict.json, and `closer`: the rivals that a data set ranks above the overall leader by raw RMSE.

    `details` are the sentences under the headline, `cautions` what could change the decision, and `outlook` what
    would change the answer.
    """

    dataset: str | None
    statistic: str
    leader: str | None
    winner: str | None
    ahead_of: list[str]
    undecided: list[str]
    checks: list[Check]
    doubts: list[Doubt]
    n_sources: int | None
    sources_needed: int | None
    closer: list[str]
    headline: str = ""
    details: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    outlook: str = ""

    def _lines(self) -> list[str]:
        return [self.headline, *self.details[:3], self.outlook]

    @property
    def is_settled(self) -> bool:
        """Whether a run may stop here. A pass needs every source, so with checks it may only if all have failed.

        A figure with no interval may yet change.
        """
        failed = {check.competitor for check in self.checks if check.outcome == "fail" and check.low is not None}
        return all(check.competitor in failed for check in self.checks) if self.checks else self.winner is not None

    @property
    def deciding_doubts(self) -> list[Doubt]:
        """Those that withhold a pass or the win."""
        of_checks = [doubt for check in self.checks for doubt in check.doubts]
        # Each data set is checked by itself, so the overall verdict has its own words for the same doubt.
        subjects = {(doubt.kind, doubt.competitor) for doubt in of_checks}
        own = [doubt for doubt in self.doubts if (doubt.kind, doubt.competitor) in subjects] or of_checks
        return [*own, *(doubt for doubt in self.doubts if doubt.blocks_win)]

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "closer"}


def rises_with_target(comparison: Comparison, key: str) -> bool:
    """A mapped statistic would hide that it does not."""
    srocc = comparison.estimate(key, "srocc")
    return comparison.statistic == "rmse_raw" or srocc.value > NO_RELATION or srocc.low > 0


def _needed(comparison: Comparison, undecided: list[str], found: list[Check]) -> int | None:
    """The most that any open question needs. None if nothing is open, or one of them is too close to call."""
    needs = [check.sources_needed for check in checks.still_open(found)]
    for rival in set(undecided) & set(comparison.order):
        leader = comparison.order[0]
        lead = comparison.lead(leader, rival)
        needs.append(sources_needed(lead.difference, lead.standard_error, comparison.n_sources(leader, rival)))
    if not needs or None in needs:
        return None
    return max(comparison.n_sources() + 1, *filter(None, needs))


def decide(comparison: Comparison, parts: Sequence[tuple[Comparison, Verdict]] = ()) -> Verdict:
    """Of one data set; or of all, given each one's comparison and verdict in `parts`."""
    if parts:
        unknown = doubts.overall(comparison, [(part.dataset, part.doubts) for _, part in parts])
        of_parts = [check for _, part in parts for check in part.checks]
        found = checks.worst(of_parts, accepts_gaps="gaps" in comparison.options.accept)
    else:
        unknown = doubts.of(comparison)
        found = checks.of(comparison, unknown)
    leader, *rivals = comparison.in_order if comparison.order else [""]
    doubted = doubts.blocking(unknown)
    # The overall ranking is by a correlation, in which a biased stand-in could win although it loses in every set.
    closer = list(overall.closer_than(leader, [each for each, _ in parts if each.statistic == "rmse_raw"]))
    leads = {key: comparison.lead(leader, key) for key in rivals}
    ahead_of = [key for key in rivals if key not in (*doubted, *closer) and leads[key].low > 0]
    undecided = [key for key in rivals if key not in ahead_of]
    wins = ahead_of and not undecided and not doubted and rises_with_target(comparison, leader)
    are_level = rivals and all(lead.is_level for lead in leads.values())
    return Verdict(
        dataset=comparison.sample.dataset,
        statistic=comparison.statistic,
        leader=leader if leader and not are_level else None,
        winner=leader if wins else None,
        ahead_of=ahead_of,
        undecided=undecided,
        checks=found,
        doubts=unknown,
        n_sources=None if comparison.sample.n_unnamed else comparison.n_sources(),
        sources_needed=None if closer or doubted else _needed(comparison, undecided, found),
        closer=closer,
    )
