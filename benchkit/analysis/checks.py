"""Is it good enough, and is the new one worse? The interval decides each, never the estimate alone."""

from collections.abc import Sequence

import numpy as np

from benchkit.analysis.comparison import ERRORS, Comparison
from benchkit.analysis.doubts import Doubt, Entry
from benchkit.analysis.entrants import baseline_of, checked_by, judged
from benchkit.errors import InputError
from benchkit.schema import Statistic
from benchkit.stats.differences import sources_needed

EXIT_CODES = {"fail": 5, "undecided": 6, "pass": 0}  # The worst first
_VAST_MARGIN = 0.5  # In SROCC, it would pass nearly anything.


class Check(Entry):
    """An entry of `checks` in verdict.json.

    Its figures are of `statistic`. If it is undecided, its `doubts` leave it so, or `needed` sources would settle it.
    """

    statistic: Statistic
    needed: int | None
    doubts: list[Doubt]


def _check(
    key: str,
    kind: str,
    statistic: Statistic,
    doubts: list[Doubt],
    figures: Sequence[float] = (np.nan,) * 3,
    *,
    passes: bool = False,
    fails: bool = False,
    needed: int | None = None,
) -> Check:
    value, low, high = (float(figure) if np.isfinite(figure) else None for figure in figures)
    outcome = "fail" if fails else "pass" if passes and not doubts else "undecided"
    check = Check(competitor=key, check=kind, outcome=outcome, value=value, low=low, high=high)
    check.statistic = statistic
    check.needed = None if doubts else needed
    check.doubts = doubts if outcome == "undecided" else []
    return check


def _tolerance(comparison: Comparison, key: str, most: float, doubts: Sequence[Doubt]) -> Check:
    own = [doubt for doubt in doubts if doubt.touches(key) and doubt.kind != "direction"]
    if key not in comparison.compared:
        return _check(key, "tolerance", "rmse_raw", own)
    found = comparison.estimate(key, "rmse_raw")
    return _check(
        key,
        "tolerance",
        "rmse_raw",
        own,
        (found.value, found.low, found.high),
        passes=found.high <= most,
        fails=found.low > most,
        needed=sources_needed(found.value - most, found.standard_error, comparison.n_sources(key)),
    )


def _against(comparison: Comparison, key: str, baseline: str, doubts: Sequence[Doubt]) -> Check:
    """`value` is the competitor's statistic minus the baseline's."""
    statistic, margin = checked_by(comparison, key), comparison.options.margin or 0
    own = [doubt for doubt in doubts if doubt.touches(key, baseline)]
    if not {key, baseline} <= set(comparison.compared):
        return _check(key, "baseline", statistic, own)
    lead, found = comparison.lead(key, baseline, statistic), comparison.difference(key, baseline, statistic)
    return _check(
        key,
        "baseline",
        statistic,
        own,
        (found.difference, found.low, found.high),
        passes=lead.low >= -margin,
        fails=lead.high < -margin,
        needed=sources_needed(lead.difference + margin, lead.standard_error, comparison.n_sources(key, baseline)),
    )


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
    most, baseline = comparison.options.tolerance or 0, baseline_of(comparison) or ""
    found = [_tolerance(comparison, key, most, doubts) for key in _for_tolerance(comparison)]
    return found + [_against(comparison, key, baseline, doubts) for key in _for_baseline(comparison)]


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


def _merit(check: Check) -> tuple[int, float]:
    sign = -1 if check.statistic in ERRORS else 1
    return list(EXIT_CODES).index(check.outcome), -np.inf if check.value is None else sign * check.value


def worst(checks: Sequence[Check], *, accepts_gaps: bool) -> list[Check]:
    """Over several data sets, a competitor passes only if it passes in each. The figures are its worst set's."""
    alike: dict[tuple[str, str], list[Check]] = {}
    for check in checks:
        alike.setdefault((check.competitor, check.check), []).append(check)
    if accepts_gaps:
        alike = {name: [check for check in own if check.value is not None] or own for name, own in alike.items()}
    return [min(own, key=_merit) for own in alike.values()]


def exit_code(checks: Sequence[Check]) -> int:
    outcomes = {check["outcome"] for check in checks}
    return next((code for outcome, code in EXIT_CODES.items() if outcome in outcomes), 0)
