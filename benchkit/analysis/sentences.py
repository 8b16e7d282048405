"""A verdict in plain words. A rival that is still open is never called an equal: it is said to be so far behind."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchkit.analysis import checks, conditions, doubts, overall
from benchkit.analysis.checks import Check
from benchkit.analysis.comparison import OF_RAW_ERRORS, Comparison
from benchkit.analysis.entrants import baseline_of
from benchkit.analysis.verdict import Verdict, rises_with_target
from benchkit.stats.differences import fewest_sources
from benchkit.wording import STATISTICS, amount, confidence, counted, duration, listing, shortened

LONGEST_HEADLINE = 240
_LONGEST_NAME = 40  # In a headline
_LONGEST_FINDINGS = 200
# Timings of one job differ by up to a third between runs on a busy machine, and a baseline's is an estimate.
_CHEAPER_BY = 1.5
_OUTCOMES = {
    "fail": ("fails", "fail", "is shown to be {1}"),
    "undecided": ("is undecided", "are undecided", "is not shown to be {0}"),
    "pass": ("passes", "pass", "is shown to be {0}"),
}
_MAPPED = ("plcc", "rmse", "rmse_star", "outlier_ratio")
_OTHER_VIEWS = {
    "srocc": "By SROCC",
    "plcc": "By PLCC",
    "srocc_within_source": "Within sources, as when choosing among encodes of one video",
}


def worded(verdict: Verdict, comparison: Comparison, parts: Sequence[Comparison] = ()) -> Verdict:
    """With its sentences. The overall verdict has each data set in `parts`."""
    words = _Words(verdict, comparison)
    for check in verdict.checks if not comparison.is_overall else ():  # The overall verdict shares its sets' checks.
        check["message"] = words.on_check(check)
    return replace(
        verdict,
        headline=words.headline(list(overall.cautions(parts, comparison)) if parts else []),
        details=[*words.details(), *(overall.disagreements(parts) if parts else ())],
        outlook=words.outlook(),
    )


def _names(keys: Sequence[str]) -> str:
    """For a headline, which has room for few."""
    named = listing(shortened(key, _LONGEST_NAME) for key in keys)
    return named if len(keys) <= 3 and len(named) <= 2 * _LONGEST_NAME else f"{len(keys)} predictors"


class _Words:
    def __init__(self, verdict: Verdict, comparison: Comparison) -> None:
        self.verdict, self.comparison = verdict, comparison
        self.best = next(iter(comparison.order), "")
        self.target = comparison.sample.target
        self.checks = sorted(verdict.checks, key=checks.merit)
        self.is_doubted = bool(doubts.blocking(verdict.doubts))
        self.has_too_few = comparison.n_sources() < fewest_sources(comparison.alpha)
        self.level = [key for key in verdict.undecided if comparison.lead(self.best, key).is_level]

    def _figure(
        self, statistic: str, value: float, low: float | None = None, high: float | None = None, decimals: int = 0
    ) -> str:
        """With its interval, if it has one."""
        decimals = decimals or self.comparison.decimals(statistic)
        if low is None or high is None or math.isnan(low):
            return amount(value, decimals)
        level = confidence(self.comparison.alpha)
        return f"{amount(value, decimals)} ({level} interval {amount(low, decimals)} to {amount(high, decimals)})"

    def _estimate(self, key: str, statistic: str) -> str:
        found = self.comparison.estimate(key, statistic)
        return self._figure(statistic, found.value, found.low, found.high)

    def _behind(self, rival: str) -> str:
        lead = self.comparison.lead(self.best, rival)
        gap = self._figure(self.verdict.statistic, abs(lead.difference))
        if math.isnan(lead.difference):
            return "not comparable"
        if lead.is_level:
            return "level"
        return f"{gap} behind" if lead.difference > 0 else f"{gap} ahead on the clips that both scored"

    def _limit(self, check: Check) -> tuple[str, str]:
        """What passes the check, and what fails it."""
        if check.check != "baseline":
            return check.requirement.in_words
        baseline, limit = _names([baseline_of(self.comparison) or ""]), abs(check.threshold)
        within, beyond = (f", {word} a margin of {limit:g}" if limit else "" for word in ("within", "beyond"))
        return f"no worse than that of {baseline}{within}", f"worse than that of {baseline}{beyond}"

    def _checked_figure(self, check: Check) -> str:
        """With enough decimals to show on which side of the threshold each number is."""
        figures = [each for each in (check.value, check.low, check.high) if each not in (None, check.threshold)]
        decimals = self.comparison.decimals(check.statistic)
        while decimals < 8 and any(round(each, decimals) == round(check.threshold, decimals) for each in figures):
            decimals += 1
        return self._figure(check.statistic, check.value, check.low, check.high, decimals)

    def on_check(self, check: Check) -> str:
        """Its threshold, its figure, and the sources that are beyond the threshold."""
        name = STATISTICS[check.statistic]
        if check.statistic in _MAPPED and (mapping := self.comparison.options.mapping) != "none":
            name += f" after a {mapping} fit"
        if check.check == "baseline":
            name += f" minus that of {baseline_of(self.comparison)}"
        place = f"in {check.dataset} " if check.dataset else ""
        place += f"where {check.within}, it" if "within" in check else "it"
        text = f"{check.competitor}: its {name} must be {check.requirement.in_words[0]}. {place[0].upper()}{place[1:]}"
        text += " has no such figure." if check.value is None else f" is {self._checked_figure(check)}."
        if check.doubts:
            return text if check.value is None else f"{text} A doubt withholds the pass."
        if check.too_few:
            return f"{text} That rests on {counted(check.too_few[0], 'source')}, and {check.too_few[1]} are needed."
        if check.sources_beyond and check.outcome != "pass":
            beyond = check.sources_beyond
            text += f" It breaks the limit on {counted(len(beyond), 'source')}, worst on {listing(beyond[:3])}."
        return text

    def _finding(self, alike: Sequence[Check]) -> str:
        """Of checks that have one requirement and one outcome."""
        first = alike[0]
        text = f"{STATISTICS[first.statistic]} {_OUTCOMES[first.outcome][2].format(*self._limit(first))}"
        places = dict.fromkeys(check.get("within") for check in alike)
        n_others = len(places) - 1
        if first.outcome == "pass":
            return f"{text}, in every condition too" if n_others else text
        if None in places:  # It holds on all the clips together.
            return text
        text += f" where {first.within}"
        return f"{text}, and in {counted(n_others, 'other condition')}" if n_others else text

    def _outcomes(self) -> Iterator[str]:
        """The worst comes first, and a competitor is named once, so a glance cannot take a failure for a pass."""
        worst: dict[str, Check] = {}
        for check in self.checks:
            worst.setdefault(check.competitor, check)
        for outcome, group in itertools.groupby(worst.values(), lambda check: check.outcome):
            singular, plural, _ = _OUTCOMES[outcome]
            keys = [check.competitor for check in group]
            text = f"{_names(keys)} {plural if keys[1:] else singular}"
            alike = [check for check in self.checks if check.competitor in keys and check.outcome == outcome]
            its = "their" if keys[1:] else "its"
            reasons = [self._finding(own) for own in checks.by_requirement(alike)]
            findings = ", and ".join(f"{its} {reason}" for reason in dict.fromkeys(reasons))
            if any(check.doubts for check in alike):
                yield f"{text}: a doubt withholds the pass."
            elif len(set(reasons)) * len(keys) > len(reasons) or len(text + findings) > _LONGEST_FINDINGS:
                yield f"{text} on {counted(len(reasons), 'check')}."  # They differ in their reasons, or have many.
            else:
                yield f"{text}: {findings}."

    def headline(self, hidden: Sequence[str]) -> str:
        """As many whole sentences as fit, the most telling first."""
        comparison = self.comparison
        first, *rest = list(self._outcomes()) or [self._on_winner()]
        if "gaps" in comparison.options.accept and doubts.gaps(comparison):
            first += " Gaps were accepted."
        if comparison.sample.n_accepted:
            first += " Pairs that look wrong were accepted."
        rest += dict.fromkeys(doubt.message for doubt in self.verdict.deciding_doubts)
        if unranked := comparison.sample.unranked:
            rest.append(f"Left out as no predictor: {_names(unranked)} (see --metrics).")
        for sentence in rest if self.checks else (*rest, *hidden, *self._on_closest()):
            if len(f"{first} {sentence}") <= LONGEST_HEADLINE:
                first += f" {sentence}"
        return shortened(first, LONGEST_HEADLINE)

    def _on_winner(self) -> str:
        verdict, comparison = self.verdict, self.comparison
        if not self.best:
            return "There is no verdict."
        leader, target, name = _names([self.best]), _names([self.target]), STATISTICS[verdict.statistic]
        where = " overall" if comparison.is_overall else ""
        rivals, still_open = [*verdict.ahead_of, *verdict.undecided], verdict.undecided
        if verdict.winner:
            others = f"each of the other {len(rivals)}" if rivals[1:] else _names(rivals)
            better = f"is closer to {target}" if verdict.statistic == "rmse_raw" else f"agrees with {target} better"
            return f"{leader} wins{where}: it {better} than {others}."
        if self.is_doubted and rivals:
            why = "that is in doubt"
        elif not rises_with_target(comparison, self.best):
            why = f"it does not rise with {target}"
        elif verdict.closer:
            why = f"by raw RMSE a data set shows it to be behind {_names(verdict.closer)}"
        elif not rivals:
            value = self._figure(verdict.statistic, comparison.estimate(self.best, verdict.statistic).value)
            return f"{leader} has no rival here; its {name} against {target} is {value}."
        elif self.level == still_open:
            return f"No winner{where}: {_names([self.best, *still_open])} are level by {name} on these clips."
        elif self.has_too_few:
            why = f"with {counted(comparison.n_sources(), 'source')} there is too little data to be sure"
        elif len(still_open) == 1:
            why = f"it is not shown to be ahead of {_names(still_open)} ({self._behind(still_open[0])})"
        else:
            why = f"it is not shown to be ahead of {_names(still_open)}"
        return f"No winner{where}: {leader} leads by {name}, but {why}."

    def _on_closest(self) -> Iterator[str]:
        """A correlation does not see a stand-in's bias, so where it ranks, the raw error is named too."""
        comparison = self.comparison
        if comparison.statistic == "rmse_raw" or not comparison.stand_ins:
            return
        best, *others = comparison.stand_ins
        error = self._figure("rmse_raw", comparison.estimate(best, "rmse_raw").value)
        is_shown = all(comparison.lead(best, key, "rmse_raw").low > 0 for key in others)
        place = f", the closest of {len(others) + 1} stand-ins{'' if is_shown else ' so far'}" if others else ""
        yield f"As a stand-in for {self.target}, {best} has a raw RMSE of {error}{place}."

    def details(self) -> Iterator[str]:
        """With checks, they are about the competitor that fared worst."""
        comparison, sample = self.comparison, self.comparison.sample
        if not self.best:
            yield self._why_none()
            return
        key = next((check.competitor for check in self.checks if check.competitor in comparison.order), self.best)
        basis = counted(int(comparison.scored(key).sum()), "clip")
        if not sample.n_unnamed:
            basis += f" from {counted(comparison.n_sources(key), 'source')}"
        if sample.group:
            basis += f", pooled over {'the data sets' if comparison.is_overall else f'each {sample.group}'}"
        name, figure = STATISTICS[comparison.statistic], self._estimate(key, comparison.statistic)
        yield f"On {basis}, {key}'s {name} against {self.target} is {figure}."
        if key in comparison.stand_ins:
            worst = self._figure("bias", np.nanmax(abs(comparison.raw_errors(key))))
            yield f"Its bias (above 0: too high) is {self._estimate(key, 'bias')}. Its worst clip is off by {worst}."
            yield from self._on_ranges(key)
        if not self.checks:
            yield from self._on_rivals()
        if not comparison.is_overall:
            yield from self._on_cost(key)

    def _on_ranges(self, key: str) -> Iterator[str]:
        """An overall error hides one that lies at one end of the scale."""
        errors, rmse = self.comparison.raw_errors(key), {}
        for condition in conditions.of_target(self.comparison.sample):
            if len(own := errors[condition.among & self.comparison.scored(key)]):
                rmse[f"where {condition} ({counted(len(own), 'clip')})"] = OF_RAW_ERRORS["rmse_raw"](own)
        if len(set(rmse.values())) > 1:
            ends = (end(rmse, key=rmse.__getitem__) for end in (min, max))
            best, worst = (f"{self._figure('rmse_raw', rmse[place])} {place}" for place in ends)
            yield f"Its raw RMSE runs from {best} to {worst}."

    def _why_none(self) -> str:
        sample = self.comparison.sample
        if not sample.statuses:
            return f"{sample.target} is the target, and is not ranked against itself."
        if not self.comparison.compared:
            return f"No competitor has a score on a clip that has a {sample.target}."
        return f"{counted(len(sample.clips), 'clip')} can be compared, which is too few, or their scores do not vary."

    def _on_rivals(self) -> Iterator[str]:
        comparison, verdict = self.comparison, self.verdict
        leads = {key: comparison.lead(self.best, key) for key in verdict.ahead_of}
        if leads:
            nearest = min(leads, key=lambda key: leads[key].difference)
            by = self._figure(verdict.statistic, leads[nearest].difference, leads[nearest].low, leads[nearest].high)
            others = f", and of {counted(len(leads) - 1, 'other')} by more" if len(leads) > 1 else ""
            it = "Doubts aside, it" if self.is_doubted else "It"
            yield f"{it} is shown to be ahead of {nearest} by {by}{others}."
        not_open = {*verdict.closer, *doubts.blocking(verdict.doubts), *self.level}
        if each := [f"{key} ({self._behind(key)})" for key in verdict.undecided if key not in not_open]:
            why = "" if self.has_too_few else ", since the gap varies too much between sources"
            yield f"Still open{why}: {listing(each, 3)}."
        if comparison.is_overall:
            return
        table = comparison.table.loc[comparison.order]
        table = table[table["n_clips"] == table.loc[self.best, "n_clips"]]
        for column, view in _OTHER_VIEWS.items():
            own, highest = table.loc[self.best, column], table[column].max()
            if column != verdict.statistic and highest > own + 0.002:
                yield f"{view}, {table[column].idxmax()} is highest instead: {highest:.3f} against {own:.3f}."

    def _on_cost(self, key: str) -> Iterator[str]:
        comparison = self.comparison
        costs = comparison.costs["ms_per_clip"].dropna()
        if key not in costs:
            return
        text = f"{key} takes {duration(costs[key])} a clip"
        if comparison.run.info.competitors[key].kind == "in-encoder":
            text += ", the encode included"
        if comparison.sample.machines.nunique() > 1:  # Their times do not compare.
            costs = costs[[key]]
        if self.target in costs:
            relation = "is cheaper than" if costs[key] * _CHEAPER_BY <= costs[self.target] else "saves no time over"
            text += f", and so {relation} {self.target} itself ({duration(costs[self.target])})"
        yield f"{text}."
        cheaper = [rival for rival in self.verdict.undecided if costs.get(rival, np.inf) * _CHEAPER_BY <= costs[key]]
        if cheaper and not self.checks and not self.is_doubted:
            yield f"Cheaper, of those still open: {listing((f'{key} ({duration(costs[key])})' for key in cheaper), 3)}."

    def outlook(self) -> str:
        """What would change the answer."""
        verdict, comparison = self.verdict, self.comparison
        have, needed = comparison.n_sources(), verdict.sources_needed
        still_open = [key for key in verdict.undecided if key not in self.level and not self.checks]
        if verdict.deciding_doubts and comparison.compared:
            return "Settling the doubt comes first: more sources would not remove it."
        if not self.best:
            return "There must be three clips or more with both a score and a target."
        if not self.checks and not rises_with_target(comparison, self.best):
            return "The direction of the target or of a predictor, if it is declared wrongly (see --lower-is-better)."
        if verdict.closer:
            return "How the scores will be used. To stand in for the target, go by each data set's verdict."
        undecided = checks.still_open(self.checks)
        if not undecided and (failed := [check for check in self.checks if check.outcome == "fail"]):
            if any(check.low is not None or "max_error" in check.statistic for check in failed):
                return "A better predictor. More sources of this kind would not undo the failure."
            return (
                "Other clips, or another predictor. The figure that fails has no interval: it is that of these clips."
            )
        if not still_open and not undecided:
            return f"Other kinds of content or distortion than in the {counted(have, 'source')} here."
        if lacking := [key for key in still_open if not comparison.scored(key).all()]:
            return f"The scores that are missing for {listing(lacking, 3)}."
        if thin := [check.within for check in undecided if check.too_few and "within" in check]:
            return f"For what is undecided, more sources with clips where {listing(dict.fromkeys(thin), 3)}."
        if self.has_too_few:
            return f"More sources: a decision needs at least {fewest_sources(comparison.alpha)}, and this has {have}."
        if null := next((check for check in undecided if check.value is None), None):
            return f"Data that give {null.competitor} a {null.statistic}, which is null in summary.json."
        what = "what is undecided" if len(undecided) < len(self.checks) else "it"
        if not needed:
            return f"No practical number of sources would settle {what}: it is too close, or rests on too few scores."
        where = "in each data set that leaves a check undecided" if self.checks and comparison.is_overall else "in all"
        return (
            f"About {needed:,} sources {where} would probably settle {what}, if the gaps are as large as they look. "
            "More encodes of the same sources would hardly help."
        )
