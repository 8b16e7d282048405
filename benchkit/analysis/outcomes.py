"""The outcomes of the checks, in words."""

from collections.abc import Iterator, Sequence

from benchkit.analysis import checks
from benchkit.analysis.checks import Check
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.sample import OVERALL
from benchkit.wording import STATISTICS, listing

_VERBS = {"fail": ("fails", "fail"), "undecided": ("is undecided", "are undecided"), "pass": ("passes", "pass")}
_FINDINGS = {
    ("tolerance", "fail"): "{its} raw RMSE is shown to be above {tolerance:g}",
    ("baseline", "fail"): "{it_is} shown to be worse than {baseline}{beyond}",
    ("tolerance", "undecided"): "the data cannot tell whether {its} raw RMSE is at most {tolerance:g}",
    ("baseline", "undecided"): "the data cannot tell whether {it_is} worse than {baseline}{beyond}",
    ("tolerance", "unscored"): "too many clips lack a score to tell whether {its} raw RMSE is at most {tolerance:g}",
    ("tolerance", "ungrouped"): "too many clips are left out to tell whether {its} raw RMSE is at most {tolerance:g}",
    ("baseline", "unscored"): "too many clips lack a score to tell whether {it_is} worse than {baseline}",
    ("baseline", "reversed baseline"): "{baseline} runs the wrong way, so anything would look no worse",
    ("tolerance", "other clips"): "{its} added scores may be of other clips",
    ("baseline", "other clips"): "the added scores may be of other clips, which leaves open whether {it_is} worse",
    ("tolerance", "pass"): "{its} raw RMSE is shown to be at most {tolerance:g}",
    ("baseline", "pass"): "{it_is} shown to be no worse than {baseline}{within}",
}


def in_words(found: Sequence[Check], comparison: Comparison) -> Iterator[str]:
    """Each opens with its outcome, and the worst comes first, so that a glance cannot take a failure for a pass."""
    options, is_overall = comparison.options, comparison.sample.dataset == OVERALL
    for case, finding in _FINDINGS.items():
        alike = [c for c in found if (c.check, c.obstacle or c.outcome) == case]
        if not alike:
            continue
        keys, outcome = [check.competitor for check in alike], alike[0].outcome
        margin = f"a margin of {options.margin or 0:g} in {STATISTICS[alike[0].statistic]}"
        is_one = len(keys) == 1
        words = finding.format(
            its="its" if is_one else "their",
            it_is="it is" if is_one else "they are",
            tolerance=options.tolerance,
            baseline=checks.baseline_of(comparison),
            within=f", within {margin}" if options.margin else "",
            beyond=f", beyond {margin}" if options.margin else "",
        )
        where = (" in each data set where it applies" if outcome == "pass" else " in a data set") if is_overall else ""
        basis = _baseline_basis(comparison) if case[0] == "baseline" and not alike[0].obstacle else ""
        yield f"{listing(keys, 4)} {_VERBS[outcome][0 if is_one else 1]}{where}: {words}{basis}."


def _baseline_basis(comparison: Comparison) -> str:
    baseline = checks.baseline_of(comparison)
    if baseline is None or baseline not in comparison.compared:
        return ""
    scored = comparison.scored(baseline)
    return "" if scored.all() else f", on the {scored.sum()} of {len(scored)} clips that the baseline scored"
