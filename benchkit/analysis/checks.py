"""Is it good enough, and is the new one worse? The interval decides each, never the estimate alone."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from benchkit.analysis import conditions
from benchkit.analysis.comparison import ERRORS, OF_RAW_ERRORS, WITH_INTERVALS, Comparison, is_raw
from benchkit.analysis.doubts import Doubt, Entry
from benchkit.analysis.entrants import baseline_of, checked_by, judged
from benchkit.errors import InputError
from benchkit.requirement import Requirement
from benchkit.stats.differences import fewest_sources, sources_needed
from benchkit.stats.uncertainty import FEWEST_SOURCES, Estimate

EXIT_CODES = {"fail": 5, "undecided": 6, "pass": 0}  # The worst first
_VAST_MARGIN = 0.5  # In SROCC, it would pass nearly anything.


class Check(Entry):
    """An entry of `checks` in verdict.json.

    `doubts` are those that leave it undecided. `too_few` has the sources that it has and needs, if that is why.
    `is_scored` is off if the data set has no score by the competitor or the baseline.
    """

    requirement: Requirement
    doubts: list[Doubt]
    too_few: tuple[int, int] | None
    is_scored: bool


def _measured(comparison: Comparison, keys: list[str], statistic: str) -> tuple[Estimate, pd.Series]:
    """The figure that is checked; and, if it can be told, what that would be if all the sources were like each one."""
    sources = comparison.sample.sources
    if not set(keys) <= set(comparison.compared):
        return Estimate(np.nan), pd.Series()
    if keys[1:]:
        first, second = keys
        gap = comparison.difference(first, second, statistic)
        parts = pd.Series(comparison.parts(first, second, statistic), sources).dropna()
        by_source = parts.groupby(level=0).mean() * len(parts)
        return Estimate(gap.difference, gap.low, gap.high, gap.standard_error), by_source
    (key,) = keys
    if not is_raw(statistic):
        return comparison.estimate(key, statistic), pd.Series()
    of_clips = pd.Series(comparison.raw_errors(key), sources.index)
    errors = (of_clips if statistic in OF_RAW_ERRORS else comparison.frame_errors(key)).dropna()
    by_source = errors.groupby(sources[errors.index].to_numpy()).agg(OF_RAW_ERRORS[statistic.removeprefix("frame_")])
    return comparison.estimate(key, statistic), by_source


def _check(
    whole: Comparison, part: Comparison, keys: list[str], requirement: Requirement, doubts: list[Doubt]
) -> Check:
    """Of one competitor's statistic on a `part` of the clips; or, given the baseline too, of its own minus that's."""
    statistic = requirement.statistic
    found, by_source = _measured(part, keys, statistic)
    has_interval = statistic in WITH_INTERVALS
    bounds = (found.low, found.high) if has_interval else (found.value,)
    have = part.n_sources(*(key for key in keys if key in part.compared))
    fewest = fewest_sources(whole.alpha) if keys[1:] else FEWEST_SOURCES
    has_too_few = have < fewest and (has_interval or part is not whole)
    outcome = "undecided"
    if not np.isnan(bounds).any() and not any(map(requirement.is_met_by, bounds)):
        outcome = "fail"
    elif all(map(requirement.is_met_by, bounds)) and not doubts and not has_too_few:
        outcome = "pass"
    excess = by_source.map(requirement.excess).sort_values(ascending=False)
    needed = None
    if outcome == "undecided" and not doubts:
        needed = sources_needed(found.value - requirement.threshold, found.standard_error, whole.n_sources())
    check = Check(
        competitor=keys[0],
        check=requirement.name,
        outcome=outcome,
        statistic=statistic,
        threshold=requirement.threshold,
        **{name: None if np.isnan(getattr(found, name)) else getattr(found, name) for name in ("value", "low", "high")},
        dataset=whole.sample.dataset,
        sources_beyond=list(excess.index[excess > 1e-9]) if not whole.sample.n_unnamed else [],
        sources_needed=needed,
    )
    check.requirement = requirement
    check.is_scored = set(keys) <= set(whole.compared)
    check.doubts = doubts if outcome == "undecided" else []
    check.too_few = (have, fewest) if outcome == "undecided" and has_too_few else None
    return check


def held_to(comparison: Comparison, requirement: Requirement) -> list[str]:
    """Those that it judges. Only stand-ins have raw errors."""
    return [key for key in judged(comparison) if comparison.on_target_scale(key) or not is_raw(requirement.statistic)]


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


def _asked(comparison: Comparison) -> Iterator[tuple[list[str], Requirement]]:
    """Whose statistic must meet what."""
    for requirement in comparison.options.requirements:
        yield from (([key], requirement) for key in held_to(comparison, requirement))
    for key in _for_baseline(comparison):
        statistic, margin = checked_by(comparison, key), comparison.options.margin or 0
        limit = ("<=", margin) if statistic in ERRORS else (">=", -margin)
        yield [key, baseline_of(comparison) or ""], Requirement("baseline", statistic, *limit)


def of(comparison: Comparison, doubts: Sequence[Doubt]) -> list[Check]:
    """Each check on all the clips, and then within each condition of --check-by."""
    run, options, sample = comparison.run, comparison.options, comparison.sample
    parts = [
        ({"within": str(condition)}, Comparison(run, options, sample.only(condition.among)))
        for condition in conditions.named(sample, options.check_by)
    ]
    found = []
    for keys, requirement in _asked(comparison):
        is_blind_to_direction = is_raw(requirement.statistic) and not keys[1:]
        own = [d for d in doubts if d.touches(*keys) and not (d.kind == "direction" and is_blind_to_direction)]
        for within, part in [({}, comparison), *parts]:
            found.append(_check(comparison, part, keys, requirement, own))
            found[-1].update(within)
    return found


def refuse_if_idle(comparisons: Sequence[Comparison]) -> None:
    """A gate that checks nothing must not look passed."""
    options, target = comparisons[0].options, comparisons[0].sample.target
    baseline = baseline_of(comparisons[0])
    options.refuse_lone_options()
    if baseline and all(baseline == comparison.sample.target for comparison in comparisons):
        raise InputError(
            f"{baseline} is the target, so it cannot be the baseline. To bound the error, use --tolerance."
        )
    if baseline and all(comparison.sample.statuses.get(baseline) == "not_measured" for comparison in comparisons):
        raise InputError(f"--baseline is {baseline}, which has no scores.")
    for requirement in options.requirements:
        if any(held_to(comparison, requirement) for comparison in comparisons):
            continue
        option = "--tolerance" if requirement.name == "tolerance" else f"--require {requirement.name!r}"
        if not is_raw(requirement.statistic):
            raise InputError(f"{option} has no competitor to judge.")
        raise InputError(
            f"{option} is for competitors on the scale of {target}, and there is none to judge. "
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


def merit(check: Check) -> tuple[int, bool, float]:
    """A sort key that puts the worst first."""
    excess = math.inf if check.value is None else check.requirement.excess(check.value)
    return list(EXIT_CODES).index(check.outcome), bool(check.too_few), -excess


def by_requirement(checks: Sequence[Check]) -> list[list[Check]]:
    """Each competitor's checks of each requirement, which differ only in their conditions. The worst come first."""
    alike: dict[tuple[str, str], list[Check]] = {}
    for check in sorted(checks, key=merit):
        alike.setdefault((check.competitor, check.check), []).append(check)
    return list(alike.values())


def still_open(checks: Sequence[Check]) -> list[Check]:
    """The undecided ones that matter: a competitor that has failed one cannot pass by settling another."""
    failed = {check.competitor for check in checks if check.outcome == "fail"}
    return [check for check in checks if check.outcome == "undecided" and check.competitor not in failed]


def worst(checks: Sequence[Check], *, accepts_gaps: bool) -> list[Check]:
    """Over several data sets, a competitor passes only if it passes in each. The figures are its worst set's."""
    alike: dict[tuple[str, ...], list[Check]] = {}
    for check in checks:
        alike.setdefault((check.competitor, check.check, check.get("within", "")), []).append(check)
    if accepts_gaps:
        alike = {name: [check for check in own if check.is_scored] or own for name, own in alike.items()}
    return [min(own, key=merit) for own in alike.values()]


def exit_code(checks: Sequence[Check]) -> int:
    outcomes = {check["outcome"] for check in checks}
    return next((code for outcome, code in EXIT_CODES.items() if outcome in outcomes), 0)
