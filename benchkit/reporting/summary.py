"""The results table, and the report's gist as summary.md and summary.json."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchkit.analysis.callouts import callouts
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.study import Analysis
from benchkit.analysis.verdict import duration, verdict
from benchkit.reporting.markup import markdown, number
from benchkit.system import files


def _with_interval(value: float, interval: Any) -> str:
    return number(value) + (f" ({number(interval[0])} to {number(interval[1])})" if isinstance(interval, tuple) else "")


def _columns(comparison: Comparison, columns: dict[str, tuple[str, str]]) -> dict[str, list[str]]:
    """Those of the columns that hold anything, formatted."""
    table = comparison.table.loc[in_order(comparison)]
    return {
        title: [number(value, how) for value in table[name]]
        for title, (name, how) in columns.items()
        if table[name].notna().any()
    }


def in_order(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys([*comparison.ranking.index, *comparison.compared]))


def main_table(comparison: Comparison) -> dict[str, list[str]]:
    table = comparison.table.loc[in_order(comparison)]
    columns = {"Predictor": list(table.index), "Clips": [f"{count:,}" for count in table["n_clips"]]}
    for title, name in (("SROCC", "srocc"), ("PLCC", "plcc")):
        title += " (95%)" if table[f"{name}_ci"].notna().any() else ""
        columns[title] = list(map(_with_interval, table[name], table[f"{name}_ci"]))
    within = {"SROCC within source": ("srocc_within_source", ".3f")}
    columns |= _columns(comparison, within | {"KROCC": ("krocc", ".3f"), "RMSE": ("rmse", ".3f")})
    if table["runtime_total_ms"].notna().any():
        columns["Runtime"] = [
            (duration(ms) if ms == ms else "–") + (f" ({backend})" if isinstance(backend, str) else "")
            for ms, backend in zip(table["runtime_total_ms"], table["backend"], strict=True)
        ]
    return columns


def further_table(comparison: Comparison) -> dict[str, list[str]]:
    columns = {
        "RMSE*": ("rmse_star", ".3f"),
        "Outlier ratio": ("outlier_ratio", ".3f"),
        "AUC different/similar": ("auc_ds", ".3f"),
        "AUC better/worse": ("auc_bw", ".3f"),
        "Raw RMSE": ("rmse_raw", ".2f"),
        "Bias": ("bias", "+.2f"),
        "Frame RMSE": ("frame_rmse_raw", ".2f"),
        "Frame bias": ("frame_bias", "+.2f"),
        "Parameters": ("params", ",.0f"),
        "GFLOPs per frame": ("gflops", ".3g"),
        "Peak MB": ("peak_mb", ",.0f"),
    }
    found = _columns(comparison, columns)
    return {"Predictor": in_order(comparison)} | found if found else {}


def left_out(analysis: Analysis) -> list[str]:
    named = [(f"{c.sample.dataset}: " if c.sample.dataset else "", c.sample.notes) for c in analysis.comparisons]
    return [*(prefix + note for prefix, notes in named for note in notes), *analysis.unscored()]


def caveats(analysis: Analysis) -> list[str]:
    scored = set(analysis.scores.loc[analysis.scores["status"] == "ok", "competitor"])
    about = analysis.run.info.competitors
    return [*analysis.notes(), *(f"{key}: {caveat}" for key in about if key in scored for caveat in about[key].caveats)]


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        more = [f"… and {len(lines) - 20} more; see report.html."] if len(lines) > 20 else []
        yield f"### {title}\n\n" + "\n".join(f"- {markdown(line)}" for line in (*lines[:20], *more))


def _blocks(analysis: Analysis) -> Iterator[str]:
    yield "## Which video-quality predictor is more accurate?"
    if analysis.run.corpus.info.demo:
        yield "> This is a demo. Base no decision on it."
    for comparison in analysis.comparisons:
        if comparison.sample.dataset:
            yield f"### {markdown(comparison.sample.dataset)}"
        answer, columns = verdict(comparison), main_table(comparison)
        yield f"**{markdown(answer.headline)}** {markdown(' '.join(answer.details))}"
        if comparison.compared:
            header, *rows = (map(markdown, row) for row in (columns, *zip(*columns.values(), strict=True)))
            rule = ["---", *["---:"] * (len(columns) - 1)]
            yield "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
            how = (
                "are unmapped" if analysis.options.mapping == "none" else f"follow a {analysis.options.mapping} mapping"
            )
            unit = "source" if comparison.sample.has_sources else "clip"
            by = f" Intervals are by {unit}." if comparison.table["srocc_ci"].notna().any() else ""
            yield markdown(f"The target is {comparison.sample.target}. PLCC and RMSE {how}.{by}")
        yield from _section("Read with care", callouts(comparison))
    yield from _section("Left out", left_out(analysis))
    yield from _section("Warnings about pairs", analysis.suspicions())
    yield from _section("Caveats", caveats(analysis))
    yield from _section(
        "Licences", [f"{key}: {c.licence}" for key, c in analysis.run.info.competitors.items() if c.licence]
    )
    command = analysis.command()
    fence = "`" * (3 + max(map(len, re.findall("`+", command)), default=0))
    yield f"Made by benchkit {analysis.run.info.benchkit} with:\n\n{fence}sh\n{command}\n{fence}"


def write(analysis: Analysis, folder: str | Path) -> None:
    files.write_text(Path(folder, "summary.md"), "\n\n".join(_blocks(analysis)) + "\n")
    files.write_json(Path(folder, "summary.json"), analysis.rows())
