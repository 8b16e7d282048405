"""Is it good enough, and is the new one worse? The interval decides each, never the estimate alone."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from benchkit.analysis.comparison import COVERAGE, ERRORS, Comparison
from benchkit.errors import InputError
from benchkit.schema import Statistic
from benchkit.stats.differences import sources_needed
from benchkit.stats.mappings import Masks
from benchkit.tabular.names import need_name
from benchkit.wording import few

EXIT_CODES = {"fail": 5, "undecided": 6, "pass": 0}  # The worst first
_VAST_MARGIN = 0.5  # In SROCC

# Why a check cannot pass, whatever its interval
Obstacle = Literal["unscored", "ungrouped", "reversed baseline", "other clips"]


class Check(dict[str, Any]):
    """An entry of `checks` in verdict.json, whose keys are attributes too.

    Its figures are of `statistic`. `needed` sources would settle it, unless it has an `obstacle`.
    """

    statistic: Statistic
    needed: int | None
    obstacle: Obstacle | None

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def _check(
    key: str,
    kind: str,
    statistic: Statistic,
    figures: Sequence[float] = (np.nan,) * 3,
    *,
    obstacle: Obstacle | None = "unscored",
    passes: bool = False,
    fails: bool = False,
    needed: int | None = None,
) -> Check:
    value, low, high = (float(figure) if np.isfinite(figure) else None for figure in figures)
    outcome = "fail" if fails else "pass" if passes and not obstacle else "undecided"
    check = Check(competitor=key, check=kind, outcome=outcome, value=value, low=low, high=high)
    check.statistic = statistic
    check.needed = None if obstacle else needed
    check.obstacle = obstacle if outcome == "undecided" else None
    return check


def _unscored(comparison: Comparison) -> list[str]:
    """Competitors with no score that a gate must not pass over. One that is not installed counts only if named."""
    is_named = bool(comparison.options.competitors or comparison.options.metrics)
    excused = () if is_named else ("unavailable", "not_applicable")
    statuses = comparison.sample.statuses
    return [key for key in statuses if key not in comparison.compared and statuses[key] not in excused]


def _gaps(comparison: Comparison, key: str, among: Masks) -> Obstacle | None:
    """It must have scored enough of these clips to pass. Those that it missed may be the hard ones."""
    outcomes = comparison.sample.outcomes
    excused = outcomes.loc[(outcomes["competitor"] == key) & (outcomes["status"] == "not_applicable"), "row"]
    due = among & ~comparison.sample.clips.index.isin(excused)
    return None if comparison.scored(key)[due].sum() >= COVERAGE * due.sum() else "unscored"


def _other_clips(comparison: Comparison, *keys: str) -> Obstacle | None:
    about = comparison.run.info.competitors
    return "other clips" if any(about[key].target_differs for key in keys) else None


def _tolerance(comparison: Comparison, most: float) -> Iterator[Check]:
    every = np.ones(len(comparison.sample.clips), bool)
    are_few = len(every) < COVERAGE * (len(every) + comparison.sample.n_ungrouped)
    for key in comparison.stand_ins:
        found = comparison.estimate(key, "rmse_raw")
        yield _check(
            key,
            "tolerance",
            "rmse_raw",
            (found.value, found.low, found.high),
            obstacle="ungrouped" if are_few else _other_clips(comparison, key) or _gaps(comparison, key, every),
            passes=found.high <= most,
            fails=found.low > most,
            needed=sources_needed(found.value - most, found.standard_error, comparison.n_sources(key)),
        )
    for key in filter(comparison.on_target_scale, _unscored(comparison)):
        yield _check(key, "tolerance", "rmse_raw")


def _against(comparison: Comparison, key: str, baseline: str, margin: float) -> Check:
    """`value` is the competitor's statistic minus the baseline's."""
    statistic = comparison.statistic
    lead, found = comparison.lead(key, baseline), comparison.difference(key, baseline)
    own, theirs = (comparison.estimate(each, "srocc") for each in (key, baseline))
    # A mapping turns a reversed predictor round, so PLCC and RMSE would not show it.
    is_reversed = statistic in ("plcc", "rmse") and own.value < 0 < theirs.value
    is_useless = (is_reversed and own.high < 0) or (comparison.is_constant(key) and theirs.low > 0)
    is_low_bar = statistic != "rmse_raw" and comparison.runs_backwards(baseline)
    obstacle = _other_clips(comparison, key, baseline) or _gaps(comparison, key, comparison.scored(baseline))
    return _check(
        key,
        "baseline",
        statistic,
        (found.difference, found.low, found.high),
        obstacle="reversed baseline" if is_low_bar else obstacle,
        passes=lead.low >= -margin and not is_reversed,
        fails=lead.high < -margin or (is_useless and statistic != "rmse_raw"),
        needed=sources_needed(lead.difference + margin, lead.standard_error, comparison.n_sources(key, baseline)),
    )


def _baseline(comparison: Comparison, baseline: str, margin: float) -> Iterator[Check]:
    for key in (*comparison.in_order, *_unscored(comparison)):
        if key == baseline:
            continue
        if key in comparison.compared and baseline in comparison.compared:
            yield _against(comparison, key, baseline, margin)
        else:
            yield _check(key, "baseline", comparison.statistic)


def baseline_of(comparison: Comparison) -> str | None:
    name = comparison.options.baseline
    return need_name("baseline", name, comparison.run.info.competitors) if name else None


def of(comparison: Comparison) -> list[Check]:
    options, found = comparison.options, list[Check]()
    if options.tolerance is not None:
        found += _tolerance(comparison, options.tolerance)
    baseline = baseline_of(comparison)
    if baseline:
        found += _baseline(comparison, baseline, options.margin or 0)
    return found


def _refuse_unclear_margin(comparisons: Sequence[Comparison], baseline: str, margin: float) -> None:
    """The line-up decides the ranking statistic, and so the margin's unit."""
    checked = [comparison for comparison in comparisons if baseline in comparison.compared]
    if len({comparison.statistic for comparison in checked}) > 1:
        raise InputError(
            "--margin would be in raw RMSE for some of the data sets, and in SROCC for others. Give --rank-by."
        )
    for comparison in checked:
        if comparison.statistic == "srocc" and baseline in comparison.stand_ins and margin >= _VAST_MARGIN:
            others = few(key for key in comparison.compared if key not in comparison.stand_ins)
            raise InputError(
                f"--margin {margin:g} would be in SROCC, where it passes nearly anything, because the line-up has "
                f"{others}. For a margin in {comparison.sample.target} points, name only the stand-ins in "
                "--competitors. If SROCC is meant, give --rank-by srocc."
            )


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
    if baseline and all(comparison.sample.statuses.get(baseline) == "not_measured" for comparison in comparisons):
        raise InputError(f"--baseline is {baseline}, which has no scores.")
    if baseline and options.margin and not options.rank_by:
        _refuse_unclear_margin(comparisons, baseline, options.margin)
    kinds = {check["check"] for comparison in comparisons for check in of(comparison)}
    if options.tolerance is not None and "tolerance" not in kinds:
        raise InputError(
            f"--tolerance is for competitors on the scale of {target}, and there is none. Name one in --same-scale."
        )
    if baseline and "baseline" not in kinds:
        raise InputError(f"--baseline is {baseline}, but no other competitor has scores to check against it.")


def _merit(check: Check) -> tuple[int, float]:
    sign = -1 if check.statistic in ERRORS else 1
    return list(EXIT_CODES).index(check.outcome), -np.inf if check.value is None else sign * check.value


def worst(checks: Sequence[Check]) -> list[Check]:
    """Over several data sets, a competitor passes only if it passes in each. The figures are its worst set's."""
    alike: dict[tuple[str, str], list[Check]] = {}
    for check in checks:
        alike.setdefault((check.competitor, check.check), []).append(check)
    return [min(own, key=_merit) for own in alike.values()]


def exit_code(checks: Sequence[Check]) -> int:
    outcomes = {check["outcome"] for check in checks}
    return next((code for outcome, code in EXIT_CODES.items() if outcome in outcomes), 0)
