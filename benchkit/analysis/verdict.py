"""Who wins. The leader is ahead of a rival just when the interval of its lead leaves out 0."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchkit.analysis import checks, doubts, sentences
from benchkit.analysis.checks import Check
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.doubts import Doubt
from benchkit.analysis.encodes import Encodes
from benchkit.stats.differences import sources_needed
from benchkit.wording import Brief


@dataclass(frozen=True, repr=False)
class Verdict(Brief):
    """The keys of verdict.json. `details` are the sentences under the headline, and `outlook` what would change it."""

    dataset: str | None
    statistic: str
    headline: str
    leader: str | None
    winner: str | None
    ahead_of: list[str]
    undecided: list[str]
    checks: list[Check]
    doubts: list[Doubt]
    n_sources: int | None
    sources_needed: int | None
    details: list[str]
    outlook: str

    def _lines(self) -> list[str]:
        return [self.headline, *self.details[:3], self.outlook]

    @property
    def is_settled(self) -> bool:
        """Whether a run may stop here. A pass needs every source, so with checks it may only if all have failed."""
        failed = {check.competitor for check in self.checks if check.outcome == "fail"}
        return all(check.competitor in failed for check in self.checks) if self.checks else self.winner is not None

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def _needed(comparison: Comparison, undecided: list[str], found: list[Check]) -> int | None:
    """The most that any open question needs. None if nothing is open, or one of them is too close to call."""
    needs = [check.needed for check in found if check["outcome"] == "undecided"]
    for rival in undecided:
        leader = comparison.order[0]
        if rival in comparison.order:
            lead = comparison.lead(leader, rival)
            needs.append(sources_needed(lead.difference, lead.standard_error, comparison.n_sources(leader, rival)))
    if not needs or None in needs:
        return None
    return max(comparison.n_sources() + 1, *filter(None, needs))


def _split(comparison: Comparison, unknown: Sequence[Doubt]) -> tuple[list[str], list[str]]:
    """The rivals that the leader is shown to be ahead of, whatever the doubts about them come to, and the rest."""
    if not comparison.order:
        return [], []
    leader, *rivals = comparison.in_order
    doubted = doubts.blocking(unknown)
    ahead_of = [key for key in rivals if key not in doubted and comparison.lead(leader, key).low > 0]
    return ahead_of, [key for key in rivals if key not in ahead_of]


def _closer_than(leader: str | None, parts: Sequence[Verdict]) -> dict[str, list[str]]:
    """The rivals that data sets show to be ahead of the overall leader by raw RMSE, each with those sets.

    The overall ranking is by a correlation, in which a biased stand-in could win although it loses in every set.
    """
    closer: dict[str, list[str]] = {}
    for part in parts:
        if part.statistic == "rmse_raw" and part.leader and leader in part.ahead_of:
            closer.setdefault(part.leader, []).append(str(part.dataset))
    return closer


def verdict(comparison: Comparison, encodes: Encodes | None = None, parts: Sequence[Verdict] = ()) -> Verdict:
    """Of one data set; or of all, given each one's verdict in `parts`."""
    if parts:
        unknown = doubts.overall(comparison, [(part.dataset, part.doubts) for part in parts])
        found = checks.worst(
            [c for part in parts for c in part.checks], accepts_gaps="gaps" in comparison.options.accept
        )
    else:
        unknown = doubts.of(comparison)
        found = checks.of(comparison, unknown)
    ahead_of, undecided = _split(comparison, unknown)
    leader = comparison.order[0] if comparison.order else None
    closer = _closer_than(leader, parts)
    undecided += [key for key in ahead_of if key in closer]
    ahead_of = [key for key in ahead_of if key not in closer]
    is_in_doubt = bool(doubts.blocking(unknown))
    needed = None if closer or is_in_doubt else _needed(comparison, undecided, found)
    standing = sentences.Standing(comparison, ahead_of, undecided, found, unknown, needed, closer)
    return Verdict(
        dataset=comparison.sample.dataset,
        statistic=comparison.statistic,
        headline=standing.headline(),
        leader=leader,
        winner=leader if standing.has_winner else None,
        ahead_of=ahead_of,
        undecided=undecided,
        checks=found,
        doubts=unknown,
        n_sources=None if comparison.sample.n_unnamed else comparison.n_sources(),
        sources_needed=standing.needed,
        details=[*standing.details(), *sentences.on_encodes(comparison, None if is_in_doubt else encodes)],
        outlook=standing.outlook(),
    )
