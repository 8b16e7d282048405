"""Who wins. The leader is ahead of a rival just when the interval of its lead leaves out 0."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchkit.analysis import checks, sentences
from benchkit.analysis.checks import Check
from benchkit.analysis.comparison import Comparison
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
    n_sources: int
    sources_needed: int | None
    details: list[str]
    outlook: str

    def _lines(self) -> list[str]:
        return [self.headline, *self.details[:3], self.outlook]

    @property
    def is_settled(self) -> bool:
        """Whether more sources would answer nothing that was asked."""
        has_answer = self.winner is not None or (self.leader is not None and bool(self.checks) and not self.undecided)
        return has_answer and all(check["outcome"] != "undecided" for check in self.checks)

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


def _split(comparison: Comparison) -> tuple[list[str], list[str]]:
    """The rivals that the leader is shown to be ahead of, and the rest."""
    if not comparison.order:
        return [], []
    leader, *rivals = comparison.in_order
    # A constant predictor has no correlation to compare with. Any that is shown to be above 0 is ahead of it.
    beats_nothing = comparison.estimate(leader, "srocc").low > 0
    constant = [key for key in rivals if key not in comparison.order and comparison.sample.scores[key].nunique() == 1]
    ahead_of = [key for key in rivals if (beats_nothing if key in constant else comparison.lead(leader, key).low > 0)]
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
    found = checks.worst([check for part in parts for check in part.checks]) if parts else checks.of(comparison)
    ahead_of, undecided = _split(comparison)
    leader = comparison.order[0] if comparison.order else None
    closer = _closer_than(leader, parts)
    undecided += [key for key in ahead_of if key in closer]
    ahead_of = [key for key in ahead_of if key not in closer]
    needed = None if closer else _needed(comparison, undecided, found)
    standing = sentences.Standing(comparison, ahead_of, undecided, found, needed, closer)
    return Verdict(
        dataset=comparison.sample.dataset,
        statistic=comparison.statistic,
        headline=standing.headline(),
        leader=leader,
        winner=leader if standing.has_winner else None,
        ahead_of=ahead_of,
        undecided=undecided,
        checks=found,
        n_sources=comparison.n_sources(),
        sources_needed=standing.needed,
        details=[*standing.details(), *sentences.on_encodes(comparison, encodes)],
        outlook=standing.outlook(),
    )
