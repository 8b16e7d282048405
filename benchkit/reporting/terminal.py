"""Results as plain text."""

from typing import Any

from benchkit.analysis.analysis import Analysis
from benchkit.reporting import small_print, summary
from benchkit.reporting.blocks import Block, Blocks
from benchkit.reporting.tables import with_intervals
from benchkit.wording import fixed_width

_COLUMNS = {
    "n": ("n_clips", "d"),
    "PLCC": ("plcc", ".4f"),
    "SROCC": ("srocc", ".4f"),
    "RMSE": ("rmse", ".4f"),
    "runtime_ms": ("runtime_total_ms", ".1f"),
    "params": ("params", "d"),
    "GFLOPs": ("gflops", ".3g"),
}
_RAW_ERRORS = {"rmse_raw": ("Raw RMSE", ".3f"), "bias": ("Bias", "+z.3f"), "max_error_raw": ("Worst error", ".3f")}
_MOST_NOTES = 20  # Of one kind


def _remark(row: dict[str, Any], statistic: str) -> str:
    """It follows the last column, so that a reader that splits on spaces finds every field in its place."""
    remarks = [row[name] for name in ("status", "backend") if row[name] not in (None, "ok", "cpu")]
    if statistic == "rmse_raw" and row[statistic] is not None:
        remarks.append(f"ranked by raw RMSE: {row[statistic]:.4f}")
    return f"({', '.join(remarks)})" if remarks else ""


def tables(analysis: Analysis) -> str:
    """external-bench's table; one under a heading for each data set, if there are several."""
    parts = []
    for comparison in analysis.comparisons:
        name, rows = comparison.sample.dataset, [["competitor", *_COLUMNS, ""]]
        for row in (row for row in analysis.rows() if row.get("dataset") == name):
            figures = ("-" if row[key] is None else format(row[key], how) for key, how in _COLUMNS.values())
            rows.append([row["competitor"], *figures, _remark(row, comparison.statistic)])
        heading = "" if name is None else f"{name} (target: {comparison.sample.target})\n"
        parts.append(heading + fixed_width(rows))
    return "\n\n".join(parts)


def commentary(analysis: Analysis) -> Blocks:
    """What goes below the table, on stderr: the report's answer, any further tables, and then the other notes."""
    found = [with_intervals(analysis.estimates, _RAW_ERRORS)]
    if analysis.options.by or analysis.options.check_by:
        found.append(analysis.breakdown.dropna(axis=1, how="all").round(3).set_index("competitor"))
    notes = []
    for kind in ("inputs", "pairs", "left out"):
        notes += small_print.notes(analysis, kind, _MOST_NOTES)
    if cached := analysis.run.info.cached:
        notes.append(f"{cached} results came from the cache; their runtimes are those measured when they ran.")
    further = [*summary.by_data_set(analysis), *(Block("text", table=table) for table in found)]
    if notes:
        further.append(Block("heading", "Notes", notes))
    return Blocks([*summary.answer(analysis), *further])
