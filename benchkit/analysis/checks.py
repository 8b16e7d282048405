"""Is it good enough, and is the new one worse? The interval decides each, never the estimate alone."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchkit.analysis.comparison import COVERAGE, Comparison
from benchkit.errors import InputError
from benchkit.stats.differences import sources_needed
from benchkit.stats.mappings import Masks
from benchkit.tabular.names import need_name

EXIT_CODES = {"fail": 5, "undecided": 6, "pass": 0}  # The worst first


class Check(dict[str, Any]):
    """An entry of `checks` in verdict.json, whose keys are attributes too. `needed` sources would settle it."""

    needed: int | None = None

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def _check(key: str, kind: str, figures: Sequence[float], *, passes: bool, fails: bool, needed: int | None) -> Check:
    value, low, high = (float(figure) if np.isfinite(figure) else None for figure in figures)
    outcome = "pass" if passes else "fail" if fails else "undecided"
    check = Check(competitor=key, check=kind, outcome=outcome, value=value, low=low, high=high)
    check.needed = needed
    return check


def _unscored(comparison: Comparison) -> list[str]:
    """Competitors with no score that a gate must not pass over: those that failed, or were asked for by name."""
    is_named = bool(comparison.options.competitors or comparison.options.metrics)
    absent = ("failed", "ok", *(("unavailable", "not_applicable") if is_named else ()))
    statuses = comparison.sample.statuses
    return [key for key in statuses if key not in comparison.compared and statuses[key] in absent]


def _undecided(key: str, kind: str) -> Check:
    return _check(key, kind, [np.nan] * 3, passes=False, fails=False, needed=None)


def _covers(comparison: Comparison, key: str, among: Masks) -> bool:
    """Whether it scored enough of these clips to pass. Those that it missed may be the hard ones."""
    outcomes = comparison.sample.outcomes
    excused = outcomes.loc[(outcomes["competitor"] == key) & (outcomes["status"] == "not_applicable"), "row"]
    due = among & ~comparison.sample.clips.index.isin(excused)
    return bool(comparison.scored(key)[due].sum() >= COVERAGE * due.sum())


def _tolerance(comparison: Comparison, most: float) -> Iterator[Check]:
    for key in comparison.stand_ins:
        found = comparison.estimate(key, "rmse_raw")
        needed = sources_needed(found.value - most, found.standard_error, comparison.n_sources(key))
        figures = (found.value, found.low, found.high)
        covers = _covers(comparison, key, np.ones(len(comparison.sample.clips), bool))
        passes = covers and found.high <= most
        yield _check(
            key, "tolerance", figures, passes=passes, fails=found.low > most, needed=needed if covers else None
        )
    yield from (_undecided(key, "tolerance") for key in _unscored(comparison) if comparison.on_target_scale(key))


def _baseline(comparison: Comparison, baseline: str, margin: float) -> Iterator[Check]:
    """`value` is the competitor's statistic minus the baseline's."""
    for key in (*comparison.in_order, *_unscored(comparison)):
        if key == baseline:
            continue
        if key not in comparison.compared or baseline not in comparison.compared:
            yield _undecided(key, "baseline")
            continue
        lead, found = comparison.lead(key, baseline), comparison.difference(key, baseline)
        needed = sources_needed(lead.difference + margin, lead.standard_error, comparison.n_sources(key, baseline))
        figures = (found.difference, found.low, found.high)
        covers = _covers(comparison, key, comparison.scored(baseline))
        passes, fails = covers and lead.low >= -margin, lead.high < -margin
        yield _check(key, "baseline", figures, passes=passes, fails=fails, needed=needed if covers else None)


def baseline_of(comparison: Comparison) -> str | None:
    name = comparison.options.baseline
    return need_name("baseline", name, comparison.run.info.competitors) if name else None


def of(comparison: Comparison) -> list[Check]:
    options, found = comparison.options, list[Check]()
    if options.tolerance is not None:
        found += _tolerance(comparison, options.tolerance)
    baseline = baseline_of(comparison)
    if baseline and comparison.sample.statuses.get(baseline) != "not_measured":
        found += _baseline(comparison, baseline, options.margin or 0)
    return found


def refuse_if_idle(comparisons: Sequence[Comparison]) -> None:
    """A gate that checks nothing must not look passed."""
    options, target = comparisons[0].options, comparisons[0].sample.target
    baseline = baseline_of(comparisons[0])
    if options.margin is not None and not baseline:
        raise InputError("--margin goes with --baseline.")
    if baseline and all(baseline == comparison.sample.target for comparison in comparisons):
        raise InputError(
            f"{baseline} is the target, so it cannot be the baseline. To bound the error, use --tolerance."
        )
    kinds = {check["check"] for comparison in comparisons for check in of(comparison)}
    if options.tolerance is not None and "tolerance" not in kinds:
        raise InputError(
            f"--tolerance is for competitors on the scale of {target}, and there is none. Name one in --same-scale."
        )
    if baseline and "baseline" not in kinds:
        raise InputError(f"--baseline is {baseline}, but no other competitor has scores to check against it.")


def worst(checks: Sequence[Check]) -> list[Check]:
    """Over several data sets, a competitor passes only if it passes in each."""
    ranks = list(EXIT_CODES)
    found: dict[tuple[str, str], Check] = {}
    for check in checks:
        name = (check["competitor"], check["check"])
        if name not in found or ranks.index(check["outcome"]) < ranks.index(found[name]["outcome"]):
            found[name] = check
    return list(found.values())


def exit_code(checks: Sequence[Check]) -> int:
    outcomes = {check["outcome"] for check in checks}
    return next((code for outcome, code in EXIT_CODES.items() if outcome in outcomes), 0)
