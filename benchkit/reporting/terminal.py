"""Results as plain text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchkit.analysis.study import Analysis

_COLUMNS = {
    "n": ("n_clips", "d"),
    "PLCC": ("plcc", ".4f"),
    "SROCC": ("srocc", ".4f"),
    "RMSE": ("rmse", ".4f"),
    "runtime_ms": ("runtime_total_ms", ".1f"),
    "params": ("params", "d"),
    "GFLOPs": ("gflops", ".3g"),
}
_MOST_LINES = 40


def fixed_width(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rows = [[re.sub(r"[\x00-\x1f\x7f]", " ", cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _table(rows: list[dict[str, Any]]) -> str:
    cells = [
        [row["competitor"], *("-" if row[key] is None else format(row[key], how) for key, how in _COLUMNS.values())]
        for row in rows
    ]
    table = fixed_width(["competitor", *_COLUMNS], cells).split("\n")
    # After the last column, so that a reader that splits on spaces finds every field in its place.
    width = max(map(len, table))
    for line, row in enumerate(rows, 2):
        remark = (
            row["status"] if row["status"] != "ok" else row["backend"] if row["backend"] not in (None, "cpu") else ""
        )
        table[line] = f"{table[line]:<{width}}  ({remark})" if remark else table[line]
    return "\n".join(table)


def tables(analysis: Analysis) -> str:
    """external-bench's table; one under a heading for each data set, if there are several."""
    rows, parts = analysis.rows(), []
    for comparison in analysis.comparisons:
        name = comparison.sample.dataset
        heading = "" if name is None else f"{name} (target: {comparison.sample.target})\n"
        parts.append(heading + _table([row for row in rows if row.get("dataset") == name]))
    return "\n\n".join(parts)


def _capped(lines: list[str]) -> list[str]:
    more = [f"... and {len(lines) - _MOST_LINES} more."] if len(lines) > _MOST_LINES else []
    return lines[:_MOST_LINES] + more


def remarks(analysis: Analysis) -> Iterator[str]:
    """What goes to stderr beside the table, the verdict last."""
    from benchkit.analysis.callouts import callouts
    from benchkit.analysis.verdict import verdict

    if cached := analysis.run.info.cached:
        yield f"{cached} results came from the cache; their runtimes are those measured when they ran."
    yield from analysis.notes()
    yield from (f"Warning for {line}" for line in _capped(analysis.suspicions()))
    yield from _capped(analysis.unscored())
    for comparison in analysis.comparisons:
        name, answer = comparison.sample.dataset, verdict(comparison)
        lines = [*comparison.sample.notes, *callouts(comparison), " ".join([answer.headline, *answer.details[:2]])]
        yield from (line if name is None else f"{name}: {line}" for line in lines)
