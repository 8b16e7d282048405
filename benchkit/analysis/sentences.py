"""The verdict in plain words. A rival that is still open is never called an equal: each is said to be so far behind."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchkit.analysis import doubts, outcomes
from benchkit.analysis.checks import Check
from benchkit.analysis.comparison import NO_RELATION, Comparison
from benchkit.analysis.doubts import Doubt
from benchkit.analysis.encodes import Encodes
from benchkit.analysis.sample import OVERALL
from benchkit.stats import uncertainty
from benchkit.stats.differences import Difference, fewest_sources
from benchkit.stats.uncertainty import Estimate
from benchkit.wording import STATISTICS, amount, confidence, counted, duration, listing

# Timings of one job differ by up to a third between runs on a busy machine, and a baseline's is an estimate.
CHEAPER_BY = 1.5
_MOST_RIVALS_DETAILED = 4
_MOST_DOUBTS = 2  # In a headline


def decimals(statistic: str, comparison: Comparison) -> int:
    """Two for errors in VMAF points, and three for correlations and for errors on a scale of 1 to 5."""
    truth = comparison.sample.truth
    return 2 if statistic not in ("srocc", "plcc") and truth.max() - truth.min() > 10 else 3


def without_hosts(machines: pd.Series) -> pd.Series:
    return machines.dropna().astype(str).str.replace(r" \([^()]*\)$", "", regex=True)


def machine_kinds(comparison: Comparison) -> np.ndarray:
    return without_hosts(comparison.sample.outcomes.dropna(subset="runtime_ms")["machine"]).to_numpy()


@dataclass(frozen=True)
class Standing:
    """`closer` is for the overall verdict: the rivals with a lower raw RMSE than the leader, and in which data sets."""

    comparison: Comparison
    ahead_of: list[str]
    undecided: list[str]
    checks: list[Check]
    doubts: list[Doubt]
    needed: int | None
    closer: dict[str, list[str]]

    @property
    def _leader(self) -> str:
        return self.comparison.order[0]

    @property
    def _target(self) -> str:
        return self.comparison.sample.target

    @property
    def _is_overall(self) -> bool:
        return self.comparison.sample.dataset == OVERALL

    @property
    def _is_doubted(self) -> bool:
        return bool(doubts.blocking(self.doubts))

    @property
    def _deciding(self) -> list[str]:
        """The doubts that withhold a pass or the win, in words."""
        of_checks = [doubt for check in self.checks for doubt in check.doubts]
        # Each data set is checked by itself, so the overall verdict has its own words for the same doubt.
        subjects = {(doubt.kind, doubt.competitor) for doubt in of_checks}
        own = [doubt for doubt in self.doubts if (doubt.kind, doubt.competitor) in subjects] or of_checks
        return list(dict.fromkeys(d.message for d in (*own, *(doubt for doubt in self.doubts if doubt.blocks_win))))

    @property
    def _tracks(self) -> bool:
        """Whether the leader runs the right way. A mapped statistic would hide that it does not."""
        srocc = self.comparison.estimate(self._leader, "srocc")
        return self.comparison.statistic == "rmse_raw" or srocc.value > NO_RELATION or srocc.low > 0

    @property
    def has_winner(self) -> bool:
        return bool(self.ahead_of) and not self.undecided and not self._is_doubted and self._tracks

    @property
    def _has_too_few(self) -> bool:
        return self.comparison.n_sources() < fewest_sources(self.comparison.alpha)

    @property
    def _is_twins(self) -> bool:
        """Whether every open rival has the leader's very scores, as an unchanged model has."""
        scores = self.comparison.sample.scores
        same = [key for key in self.undecided if key in scores and scores[key].equals(scores[self._leader])]
        return bool(same) and same == self.undecided

    def _number(self, value: float, statistic: str | None = None, *, signed: bool = False) -> str:
        return amount(value, decimals(statistic or self.comparison.statistic, self.comparison), signed=signed)

    def _range(self, found: Estimate | Difference, statistic: str | None = None, *, signed: bool = False) -> str:
        if math.isnan(found.low):
            return ""
        low, high = (self._number(bound, statistic, signed=signed) for bound in (found.low, found.high))
        return f" ({confidence(self.comparison.alpha)} interval {low} to {high})"

    def _value(self, key: str, statistic: str | None = None) -> str:
        return self._number(self.comparison.estimate(key, statistic or self.comparison.statistic).value, statistic)

    def _behind(self, rival: str) -> str:
        lead = self.comparison.lead(self._leader, rival)
        gap = lead.difference
        if math.isnan(gap):
            return "not comparable with it"
        if lead.is_level:
            return "level on these clips"
        return f"{self._number(gap)} behind" if gap > 0 else f"{self._number(-gap)} ahead on the clips that both scored"

    def _did_better(self, rival: str) -> bool:
        lead = self.comparison.lead(self._leader, rival)
        return lead.difference < 0 and not lead.is_level

    def _range_of_gap(self, rival: str) -> str:
        """In the direction that `_behind` words it."""
        lead = self.comparison.lead(self._leader, rival)
        return self._range(lead.reversed() if self._did_better(rival) else lead)

    def headline(self) -> str:
        checked = [*outcomes.in_words(self.checks, self.comparison)]
        if not self.comparison.order:
            return " ".join([*checked, *self._on_doubts()]) if checked else "There is no verdict."
        standing = [self._on_winner(), *self._on_closest()]
        # A winner opens the answer only if it is also the one to choose.
        own = [check.outcome for check in self.checks if check.competitor == self._leader]
        is_choice = self.has_winner and own == ["pass"] and not self.comparison.options.baseline
        if is_choice:
            return " ".join([*standing, *checked, *self._on_doubts()])
        if any(check.doubts for check in self.checks):
            return " ".join([*checked, *self._on_doubts(), *standing])
        return " ".join([*checked, *standing, *self._on_doubts()])

    def _on_doubts(self) -> Iterator[str]:
        deciding = self._deciding
        yield from deciding[:_MOST_DOUBTS]
        if more := len(deciding[_MOST_DOUBTS:]):
            yield f"The notes have {counted(more, 'more doubt')}."
        if "gaps" in self.comparison.options.accept and doubts.gaps(self.comparison):
            yield "Gaps were accepted, so this holds only for what was scored."
        if self.comparison.sample.n_accepted:
            yield "Pairs that look wrong were accepted, and count."
        if unranked := self.comparison.sample.unranked:
            yield f"Left out as no predictor: {listing(unranked, 3)} (see --metrics)."

    def _on_winner(self) -> str:
        comparison, leader, target = self.comparison, self._leader, self._target
        name, overall = STATISTICS[comparison.statistic], " overall" if self._is_overall else ""
        rivals = [*self.ahead_of, *self.undecided]
        if self._is_doubted and rivals:
            return f"No winner{overall}: {leader} leads by {name}, but that is in doubt."
        if not self._tracks:
            return f"No winner: {leader} leads by {name}, but it does not rise with {target}."
        if self.closer:
            where = "; ".join(f"{key} in {listing(names)}" for key, names in self.closer.items())
            return (
                f"No winner overall: {leader} leads by {name}, which does not see a bias, but by raw RMSE it is shown "
                f"to be behind {where}."
            )
        if not rivals:
            return f"{leader} has no rival here; its {name} against {target} is {self._value(leader)}."
        if self.has_winner:
            others = rivals[0] if len(rivals) == 1 else f"each of the other {len(rivals)}"
            if comparison.statistic == "rmse_raw":
                figures = self._raw_rmses(rivals[0], " for the next" if len(rivals) > 1 else "")
                return f"{leader} wins: it is closer to {target} than {others}, with a raw RMSE of {figures}."
            return f"{leader} wins{overall}: it agrees with {target} better than {others}."
        if better := [key for key in self.undecided if self._did_better(key)]:
            each = listing(f"{key} is {self._behind(key)}" for key in better)
            return f"No winner{overall}: {leader} leads among those that scored the most clips, but {each}."
        if self._is_twins:
            return f"No winner{overall}: {listing([leader, *self.undecided])} give the same scores on these clips."
        if self._has_too_few:
            sources = counted(comparison.n_sources(), "source")
            return f"No winner yet: {leader} leads by {name}, but with {sources} there is too little data to be sure."
        if len(self.undecided) <= 2:
            rest = " or ".join(f"{key} ({self._behind(key)})" for key in self.undecided)
            return f"No winner{overall} yet: {leader} leads by {name}, but is not shown to be ahead of {rest}."
        gaps = [comparison.lead(leader, key).difference for key in self.undecided]
        span = f", from {self._number(np.nanmin(gaps))} to {self._number(np.nanmax(gaps))} behind"
        return (
            f"No winner{overall} yet: {leader} leads by {name}, but {len(self.undecided)} of its {len(rivals)} rivals "
            f"are still open{span if np.nanmin([*gaps, 0]) >= 0 and np.isfinite(gaps).any() else ''}."
        )

    def _raw_rmses(self, rival: str, whose: str) -> str:
        """The leader's against the rival's, on the clips that both scored."""
        comparison, pair = self.comparison, (self._leader, rival)
        shared = comparison.scored(self._leader) & comparison.scored(rival)
        own, theirs = (self._number(np.sqrt(np.mean(comparison.raw_errors(key)[shared] ** 2))) for key in pair)
        are_all = all(comparison.scored(key).sum() == shared.sum() for key in pair)
        where = "" if are_all else f", on the {counted(int(shared.sum()), 'clip')} that both scored"
        return f"{own} against {theirs}{whose}{where}"

    def _on_closest(self) -> Iterator[str]:
        """A correlation does not see a stand-in's bias, so where it ranks, the raw error is named too."""
        comparison = self.comparison
        if comparison.statistic == "rmse_raw" or not comparison.stand_ins:
            return
        best, *others = comparison.stand_ins
        if not others:
            yield f"As a stand-in for {self._target}, {best} has a raw RMSE of {self._value(best, 'rmse_raw')}."
            return
        is_shown = all(comparison.lead(best, key, "rmse_raw").low > 0 for key in others)
        rest = listing((f"{self._value(key, 'rmse_raw')} for {key}" for key in others), 3)
        figures = f"its raw RMSE is {self._value(best, 'rmse_raw')}, against {rest}"
        if any((comparison.scored(key) != comparison.scored(best)).any() for key in others):
            figures += ", though not all on the same clips"
        if is_shown:
            yield f"Of the stand-ins for {self._target}, {best} is the closest: {figures}."
        else:
            yield f"Of the stand-ins for {self._target}, {best} leads, though that is not settled: {figures}."

    def details(self) -> Iterator[str]:
        comparison, sample = self.comparison, self.comparison.sample
        if not comparison.order:
            yield self._why_none()
            return
        leader, statistic = self._leader, comparison.statistic
        basis = counted(int(comparison.scored(leader).sum()), "clip")
        if not sample.n_unnamed:
            basis += f" from {counted(comparison.n_sources(leader), 'source')}"
        if sample.group:
            basis += f", within each {'data set' if self._is_overall else sample.group}"
        found = comparison.estimate(leader, statistic)
        figure = self._value(leader) + self._range(found)
        yield f"On {basis}, {leader}'s {STATISTICS[statistic]} against {self._target} is {figure}."
        yield from self._on_rivals()
        yield from self._on_bias()
        if not self._is_overall:
            yield from self._on_other_leaders()
            yield from self._on_cost()

    def _why_none(self) -> str:
        sample = self.comparison.sample
        if not sample.statuses:
            return f"{sample.target} is the target, and is not ranked against itself."
        if not self.comparison.compared:
            return f"No competitor has a score on a clip that has a {sample.target}."
        return f"{counted(len(sample.clips), 'clip')} can be compared, which is too few, or their scores do not vary."

    def _on_rivals(self) -> Iterator[str]:
        comparison, leader = self.comparison, self._leader
        measured = [key for key in self.ahead_of if key in comparison.order]
        if measured:
            nearest = min(measured, key=lambda key: comparison.lead(leader, key).difference)
            lead = comparison.lead(leader, nearest)
            by = f"by {self._number(lead.difference)}{self._range(lead)}"
            nearest_of = "" if len(self.ahead_of) == 1 else f"; of the nearest of them, {nearest},"
            who = listing(self.ahead_of) if len(self.ahead_of) <= 9 else f"{len(self.ahead_of)} rivals"
            yield f"{'Doubts aside, it' if self._is_doubted else 'It'} is shown to be ahead of {who}{nearest_of} {by}."
        doubted = doubts.blocking(self.doubts)
        still_open = [key for key in self.undecided if key not in {*self.closer, *doubted}]
        detailed = still_open[: _MOST_RIVALS_DETAILED + (len(still_open) == _MOST_RIVALS_DETAILED + 1)]
        each = [f"{key} is {self._behind(key)}{self._range_of_gap(key)}" for key in detailed]
        each += [f"{key} is {self._behind(key)}" for key in still_open[len(detailed) : 30]]
        if len(still_open) > len(each):
            each.append(f"{len(still_open) - len(each)} more are further behind")
        if each and not self._is_twins:
            yield f"Still open, since the lead may not hold on other sources: {'; '.join(each)}."

    def _on_bias(self) -> Iterator[str]:
        comparison, leader = self.comparison, self._leader
        if leader not in comparison.stand_ins:
            return
        bias, worst = comparison.estimate(leader, "bias"), np.nanmax(abs(comparison.raw_errors(leader)))
        figure = self._number(bias.value, "bias", signed=True) + self._range(bias, "bias", signed=True)
        yield f"{leader}'s bias is {figure}, and its worst error on a clip is {self._number(worst, 'bias')}."

    def _on_other_leaders(self) -> Iterator[str]:
        comparison, leader = self.comparison, self._leader
        table = comparison.ranking
        table = table[table["n_clips"] == table.loc[leader, "n_clips"]]
        views = {
            "srocc": "By SROCC",
            "plcc": "By PLCC",
            "srocc_within_source": "Within sources, as when choosing among encodes of one video",
        }
        for column, view in views.items():
            if column != comparison.statistic and table[column].max() > table.loc[leader, column] + 0.002:
                top = table[column].idxmax()
                theirs, own = table.loc[[top, leader], column]
                yield f"{view}, {top} is highest instead: {theirs:.3f} against {own:.3f}."

    def _on_cost(self) -> Iterator[str]:
        comparison, leader = self.comparison, self._leader
        costs = comparison.costs["ms_per_clip"].dropna()
        if leader not in costs:
            return
        cost = f"{leader} takes {duration(costs[leader])} a clip"
        if comparison.run.info.competitors[leader].kind == "in-encoder":
            cost += ", the encode included"
        if len(set(machine_kinds(comparison))) > 1:
            yield f"{cost}."
            return
        if self._target in costs:
            ratio = costs[leader] / costs[self._target]
            relation = "is cheaper than" if ratio * CHEAPER_BY <= 1 else "saves no time over"
            cost += f", and so {relation} {self._target} itself ({duration(costs[self._target])})"
        yield f"{cost}."
        passed = [
            check["competitor"] for check in self.checks if (check["check"], check["outcome"]) == ("tolerance", "pass")
        ]
        rivals = costs[costs.index.isin(passed or self.undecided) & (costs * CHEAPER_BY <= costs[leader])]
        if len(rivals):
            cheaper = listing(
                (f"{key} ({duration(rivals[key])}, {self._behind(key)})" for key in comparison.order if key in rivals),
                3,
            )
            yield f"Cheaper, of those {'within the tolerance' if passed else 'still open'}: {cheaper}."

    def outlook(self) -> str:
        """What would change the answer."""
        comparison = self.comparison
        if self._deciding and comparison.compared:
            return "Settling the doubt. More sources would not."
        if not comparison.order:
            return "There must be three clips or more with both a score and a target."
        if not self._tracks:
            return "The direction of the target or of a predictor, if it is declared wrongly (see --lower-is-better)."
        if self.closer:
            return (
                "How the scores will be used. If they are to stand in for the target's, go by each data set's verdict."
            )
        has_open_rival = bool(self.undecided) and not self._is_twins
        is_open = has_open_rival or any(check["outcome"] == "undecided" for check in self.checks)
        have = comparison.n_sources()
        if not is_open:
            own = comparison.n_sources(self._leader)
            return f"Other kinds of content or distortion than in the {counted(own, 'source')} here."
        if self._has_too_few:
            least = max(fewest_sources(comparison.alpha), uncertainty.FEWEST_SOURCES)
            about = (
                f", and about {self.needed} if the gaps are as they look" if self.needed and self.needed > least else ""
            )
            return f"More sources: a decision needs at least {least}{about}. There are {have}."
        more_encodes = " More encodes of the same sources would hardly help."
        if self.needed and self._is_overall and not has_open_rival:
            return (
                f"Each data set is checked by itself. About {self.needed:,} sources in each one that leaves a check "
                f"undecided would probably settle it, if the gaps are as large as they look.{more_encodes}"
            )
        if self.needed:
            matter = "what is open" if has_open_rival else "what is undecided"
            return (
                f"About {self.needed:,} sources in all, against {have} now, would probably settle {matter}, "
                f"if the gaps are as large as they look.{more_encodes}"
            )
        return "No practical number of sources would settle what is open: it is too close, or rests on too few scores."


def on_encodes(comparison: Comparison, encodes: Encodes | None) -> Iterator[str]:
    """One sentence on the encoding decisions that the leader would make."""
    if encodes is None or not comparison.order:
        return
    leader, target = comparison.order[0], comparison.sample.target
    found = encodes.choice_summary([leader]).set_index("statistic")
    if "same_encode" not in found.index:
        return
    same, goals = found.loc["same_encode"], listing(f"{goal:g}" for goal in encodes.goals)
    sentence = (
        f"Asked for the cheapest encode that reaches {target} {goals}, {leader} picks the same one as {target} in "
        f"{same['value']:.0%} of {counted(int(same['n_cases']), 'case')}"
    )
    if not math.isnan(same["low"]):
        sentence += f" ({confidence(comparison.alpha)} interval {same['low']:.0%} to {same['high']:.0%})"
    for error in encodes.bd_summary([leader]).query("statistic == 'bd_rate_error'")["value"]:
        sentence += f", and its BD-rates are {error:.1f} percentage points from those by {target} on average"
    yield f"{sentence}."
