"""Whose scores are due, who the checks judge, and by which statistic."""

from benchkit.analysis.comparison import Comparison
from benchkit.schema import Statistic
from benchkit.system import shipped
from benchkit.tables.names import named_among, need_name


def baseline_of(comparison: Comparison) -> str | None:
    name = comparison.options.baseline
    return need_name("baseline", name, comparison.run.info.competitors) if name else None


def entered(comparison: Comparison) -> list[str]:
    """Those whose scores are due. A shipped wrapper that is not installed, or never applies, is due only if named."""
    is_named = bool(comparison.options.competitors or comparison.options.metrics)
    optional = set() if is_named else {path.name for path in shipped.WRAPPERS.iterdir()} - {baseline_of(comparison)}
    due = [
        key
        for key, status in comparison.sample.statuses.items()
        if key not in optional or status not in ("unavailable", "not_applicable")
    ]
    return list(dict.fromkeys([*comparison.in_order, *due]))


def judged(comparison: Comparison) -> list[str]:
    """Those that a check is about: not the baseline, nor an earlier version, KEY@STEM, unless it is named."""
    about, baseline = comparison.run.info.competitors, baseline_of(comparison)
    named = named_among(comparison.options.metrics or comparison.options.competitors, list(about))
    earlier = [key for key in about if "@" in key and (about[key].added_from or key.partition("@")[0] in about)]
    return [key for key in entered(comparison) if key != baseline and (key in named or key not in earlier)]


def checked_by(comparison: Comparison, key: str) -> Statistic:
    """The statistic of its check against the baseline. No correlation would see a stand-in's bias."""
    are_stand_ins = comparison.on_target_scale(key) and comparison.on_target_scale(baseline_of(comparison) or "")
    return comparison.options.rank_by or ("rmse_raw" if are_stand_ins else "srocc")
