"""Is it good enough, and is the new one worse? The interval decides each, never the estimate alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchkit.analysis.comparison import ERRORS, Comparison
from benchkit.analysis.doubts import Doubt, Entry
from benchkit.analysis.entrants import baseline_of, checked_by, judged
from benchkit.errors import InputError
from benchkit.schema import Statistic
from benchkit.stats.differences import sources_needed
from benchkit.stats.uncertainty import Estimate

EXIT_CODES = {"fail": 5, "undecided": 6, "pass": 0}  # The worst first
_VAST_MARGIN = 0.5  # In SROCC, it would pass nearly anything.


class Check(Entry):
    """An entry of `checks` in verdict.json. `doubts` are those that leave it undecided."""

    doubts: list[Doubt]


def _check(
    comparison: Comparison, keys: list[str], statistic: Statistic, threshold: float, doubts: list[Doubt]
) -> Check:
    """Of one competitor's statistic; or, given the baseline too, of its own minus the baseline's."""
    found, by_source = Estimate(np.nan), pd.Series()
    if set(keys) <= set(comparison.compared):
        found, by_source = _measured(comparison, keys, statistic)
    worse = 1 if statistic in ERRORS else -1
    at_best, at_worst = sorted(worse * (bound - threshold) for bound in (found.low, found.high))
    outcome = "undecided"
    if at_best > 0:
        outcome = "fail"
    elif at_worst <= 0 and not doubts:
        outcome = "pass"
    excess = (worse * (by_source - threshold)).sort_values(ascending=False)
    needed = None
    if outcome == "undecided" and len(by_source) and not doubts:
        needed = sources_needed(found.value - threshold, found.standard_error, len(by_source))
    check = Check(
        competitor=keys[0],
        check="baseline" if keys[1:] else "tolerance",
        outcome=outcome,
        statistic=statistic,
        threshold=threshold,
        **{name: None if np.isnan(getattr(found, name)) else getattr(found, name) for name in ("value", "low", "high")},
        dataset=comparison.sample.dataset,
        sources_beyond=list(excess.index[excess > 1e-9]) if not comparison.sample.n_unnamed else [],
        sources_needed=needed,
    )
    check.doubts = doubts if outcome == "undecided" else []
    return check


def _measured(comparison: Comparison, keys: list[str], statistic: Statistic) -> tuple[Estimate, pd.Series]:
    """The figure that is checked, and what it would be if all the sources were like each one."""
    sources = comparison.sample.sources.to_numpy()
    if len(keys) == 1:
        squares = pd.Series(comparison.raw_errors(keys[0]) ** 2, sources).dropna()
        return comparison.estimate(keys[0], statistic), np.sqrt(squares.groupby(level=0).mean())
    first, second = keys
    gap = comparison.difference(first, second, statistic)
    parts = pd.Series(comparison.parts(first, second, statistic), sources).dropna()
    return Estimate(gap.difference, gap.low, gap.high, gap.standard_error), parts.groupby(level=0).mean() * len(parts)


def _for_tolerance(comparison: Comparison) -> list[str]:
    """The closest first."""
    if comparison.options.tolerance is None:
        return []
    on_scale = list(filter(comparison.on_target_scale, judged(comparison)))
    return [key for key in dict.fromkeys([*comparison.stand_ins, *on_scale]) if key in on_scale]


def beyond_margin(comparison: Comparison) -> list[str]:
    """Those that a margin in the target's points cannot judge, since they are on another scale."""
    options = comparison.options
    is_vast = (options.margin or 0) >= _VAST_MARGIN
    is_in_points = not options.rank_by and comparison.on_target_scale(baseline_of(comparison) or "")
    if not (is_vast and is_in_points):
        return []
    return [key for key in judged(comparison) if not comparison.on_target_scale(key)]


def _for_baseline(comparison: Comparison) -> list[str]:
    if not comparison.options.baseline:
        return []
    passed_over = beyond_margin(comparison)
    return [key for key in judged(comparison) if key not in passed_over]


def of(comparison: Comparison, doubts: Sequence[Doubt]) -> list[Check]:
    options, baseline, found = comparison.options, baseline_of(comparison) or "", []
    for key in _for_tolerance(comparison):
        own = [doubt for doubt in doubts if doubt.touches(key) and doubt.kind != "direction"]
        found.append(_check(comparison, [key], "rmse_raw", options.tolerance or 0, own))
    for key in _for_baseline(comparison):
        own = [doubt for doubt in doubts if doubt.touches(key, baseline)]
        statistic, margin = checked_by(comparison, key), options.margin or 0
        found.append(_check(comparison, [key, baseline], statistic, margin if statistic in ERRORS else -margin, own))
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
    if baseline and all(comparison.sample.statuses.get(baseline) == "not_measured" for comparison in comparisons):
        raise InputError(f"--baseline is {baseline}, which has no scores.")
    if options.tolerance is not None and not any(map(_for_tolerance, comparisons)):
        raise InputError(
            f"--tolerance is for competitors on the scale of {target}, and there is none to judge. "
            "Name one in --same-scale."
        )
    about, can_check = comparisons[0].run.info.competitors, any(map(_for_baseline, comparisons))
    for key in (key for comparison in comparisons for key in beyond_margin(comparison)):
        if not about[key].scale or not can_check:
            raise InputError(
                f"For {key}, --margin {options.margin:g} would be in SROCC, where it passes nearly anything. If it is "
                f"on the scale of {target}, name it in --same-scale. If not, leave it out, or give --rank-by srocc."
            )
    if baseline and not can_check:
        raise InputError(f"--baseline is {baseline}, but no other competitor has scores to check against it.")


def merit(check: Check) -> tuple[int, float]:
    """A sort key that puts the worst first."""
    sign = -1 if check.statistic in ERRORS else 1
    return list(EXIT_CODES).index(check.outcome), -np.inf if check.value is None else sign * check.value


def worst(checks: Sequence[Check], *, accepts_gaps: bool) -> list[Check]:
    """Over several data sets, a competitor passes only if it passes in each. The figures are its worst set's."""
    alike: dict[tuple[str, str], list[Check]] = {}
    for check in checks:
        alike.setdefault((check.competitor, check.check), []).append(check)
    if accepts_gaps:
        alike = {name: [check for check in own if check.value is not None] or own for name, own in alike.items()}
    return [min(own, key=merit) for own in alike.values()]


def exit_code(checks: Sequence[Check]) -> int:
    outcomes = {check["outcome"] for check in checks}
    return next((code for outcome, code in EXIT_CODES.items() if outcome in outcomes), 0)
