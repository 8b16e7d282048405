"""Results as plain text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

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
    if len(lines) <= _MOST_LINES + 1:
        return lines
    return [*lines[:_MOST_LINES], f"... and {len(lines) - _MOST_LINES} more; --out-scores lists them all."]


def _frame(frame: pd.DataFrame) -> str:
    rows = [[str(cell).replace("−", "-").replace("–", "-") for cell in row] for row in frame.itertuples(name=None)]
    return "\n" + fixed_width([str(frame.index.name), *frame.columns], rows)


def commentary(analysis: Analysis) -> Iterator[str]:
    """What goes below the table, on stderr: the notes, any further tables, and the verdict last."""
    from benchkit.reporting import tables

    if cached := analysis.run.info.cached:
        yield f"{cached} results came from the cache; their runtimes are those measured when they ran."
    for topic, prefix in (("inputs", ""), ("pairs", "Warning for "), ("left out", ""), ("verdict", "")):
        yield from _capped([f"{prefix}{note}" for note in analysis.all_notes if note.topic == topic])
    for comparison, verdict in zip(analysis.comparisons, analysis.verdicts, strict=True):
        further = [tables.stand_ins(comparison), tables.checks(comparison, verdict)]
        yield from (_frame(table) for table in further if len(table))
        if len(analysis.comparisons) > 1:
            yield f"{verdict.dataset}: {verdict.headline}"
    if len(analysis.comparisons) > 1:
        yield _frame(
            analysis.leaderboard.map(lambda value: f"{value:.3f}".replace("nan", "not measured")).rename_axis(
                "Leaderboard"
            )
        )
    verdict = analysis.verdict
    yield from ("", verdict.headline, *(f"  {line}" for line in verdict.details))
    yield f"  What would change it: {verdict.outlook}"


def wrappers(found: list[dict[str, Any]]) -> str:
    """A short row for each. The remedies, which are long, follow."""
    rows = []
    remedies: dict[str, list[str]] = {}
    for row in found:
        status = "ready"
        if not row["ready"]:
            remedies.setdefault(row["remedy"], []).append(row["key"])
            variable = re.match(r"Set \w+", row["remedy"])
            status = f"unavailable: {variable[0] if variable else 'see below'}"
        licence = re.sub(r" \((the ffmpeg|libvmaf).*", "", row["licence"] or "-")
        licence = "non-commercial" if re.search("non-?commercial", licence, re.I) else licence
        rows.append([row["key"], row["kind"], row["scale"] or "-", row["direction"], licence, status])
    header, rule, *lines = fixed_width(["key", "kind", "scale", "direction", "licence", "status"], rows).split("\n")
    usual = [line for line, row in zip(lines, found, strict=True) if not row["named_only"]]
    parts = [header, rule, *usual, "", "These take part only when --competitors names them:"]
    parts += [line for line in lines if line not in usual]
    parts += ["", "To make the others ready:"] if remedies else []
    parts += [
        textwrap.fill(
            f"{', '.join(keys)}: {remedy}",
            100,
            initial_indent="  ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        for remedy, keys in remedies.items()
    ]
    return "\n".join(parts)
