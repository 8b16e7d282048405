"""The outcomes of the checks, in words."""

import itertools
from collections.abc import Iterator, Sequence

from benchkit.analysis.checks import Check
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.entrants import baseline_of
from benchkit.analysis.sample import OVERALL
from benchkit.wording import STATISTICS, listing

_VERBS = {"fail": ("fails", "fail"), "undecided": ("is undecided", "are undecided"), "pass": ("passes", "pass")}
_FINDINGS = {
    ("tolerance", "fail"): "{its} raw RMSE is shown to be above {tolerance:g}",
    ("baseline", "fail"): "{it_is} shown to be worse than {baseline}{beyond}",
    ("tolerance", "undecided"): "the data cannot tell whether {its} raw RMSE is at most {tolerance:g}",
    ("baseline", "undecided"): "the data cannot tell whether {it_is} worse than {baseline}{beyond}",
    ("tolerance", "doubted"): "a doubt leaves open whether {its} raw RMSE is at most {tolerance:g}",
    ("baseline", "doubted"): "a doubt leaves open whether {it_is} worse than {baseline}",
    ("tolerance", "pass"): "{its} raw RMSE is shown to be at most {tolerance:g}",
    ("baseline", "pass"): "{it_is} shown to be no worse than {baseline}{within}",
}


def in_words(found: Sequence[Check], comparison: Comparison) -> Iterator[str]:
    """Each opens with its outcome, and the worst comes first, so that a glance cannot take a failure for a pass."""
    options, is_overall = comparison.options, comparison.sample.dataset == OVERALL
    for (case, finding), statistic in itertools.product(_FINDINGS.items(), STATISTICS):
        alike = [c for c in found if (c.check, "doubted" if c.doubts else c.outcome, c.statistic) == (*case, statistic)]
        if not alike:
            continue
        keys, outcome = [check.competitor for check in alike], alike[0].outcome
        margin = f"a margin of {options.margin or 0:g} in {STATISTICS[statistic]}"
        is_one = len(keys) == 1
        words = finding.format(
            its="its" if is_one else "their",
            it_is="it is" if is_one else "they are",
            tolerance=options.tolerance,
            baseline=baseline_of(comparison),
            within=f", within {margin}" if options.margin else f" in {STATISTICS[statistic]}",
            beyond=f", beyond {margin}" if options.margin else f" in {STATISTICS[statistic]}",
        )
        where = (" in each data set where it applies" if outcome == "pass" else " in a data set") if is_overall else ""
        basis = _baseline_basis(comparison) if case[0] == "baseline" and not alike[0].doubts else ""
        yield f"{listing(keys, 4)} {_VERBS[outcome][0 if is_one else 1]}{where}: {words}{basis}."


def _baseline_basis(comparison: Comparison) -> str:
    baseline = baseline_of(comparison)
    if baseline is None or baseline not in comparison.compared:
        return ""
    scored = comparison.scored(baseline)
    return "" if scored.all() else f", on the {scored.sum()} of {len(scored)} clips that the baseline scored"
