"""The report's small print: the notes that do not stand beside the verdict, and what went in."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchkit.analysis.analysis import Analysis
from benchkit.reporting.blocks import Block, Blocks
from benchkit.store.run import Run
from benchkit.wording import counted, few

_HEADINGS = {
    "left out": "Left out",
    "pairs": "Warnings about pairs",
    "inputs": "About the inputs",
    "statistics": "About the statistics",
    "predictors": "About the predictors",
    "conversions": "Conversions",
    "cost": "How cost was obtained",
}
_MOST_NOTES = 100  # Of one kind


def notes(analysis: Analysis, kind: str, most: int = _MOST_NOTES) -> list[str]:
    lines = [str(note) for note in analysis.all_notes if note.kind == kind and not note.is_weighty]
    if len(lines) > most + 1:
        lines[most:] = [f"And {len(lines) - most} more, which scores.csv and corpus.json list."]
    return lines


def _competitors(run: Run) -> Iterator[str]:
    for key in run.scores.loc[run.scores["status"] == "ok", "competitor"].unique():
        about = run.info.competitors[key]
        versions = ", ".join(f"{name} {value}" for name, value in about.versions.items() if name != "benchkit")
        if about.licence or versions:
            facts = [about.description.rstrip("."), f"Licence: {about.licence or 'not stated'}", versions]
            yield f"{key}: {'. '.join(filter(None, facts))}."


def _checksums(run: Run) -> Iterator[str]:
    """Of the tables that were read, and one for all the videos."""
    digests = run.info.digests
    videos = set(run.corpus.clips.reindex(columns=["ref", "dis"]).stack().dropna()) & set(digests)
    tables = {Path(path): digest for path, digest in digests.items() if path not in videos} | run.tables_read
    for path, digest in tables.items():
        yield f"{Path(path.parent.name, path.name) if path.name == 'scores.csv' else path.name}: {digest}"
    if videos:
        together = hashlib.sha256("\n".join(sorted(digests[path] for path in videos)).encode()).hexdigest()
        yield f"The sorted hashes of the {counted(len(videos), 'video')}, which run.json lists: {together}"


def _readings(columns: pd.DataFrame) -> Iterator[str]:
    """Tables that were read alike share their lines."""
    tables: dict[str, list[str]] = {}
    for table, own in columns.groupby("table", sort=False):
        is_plain = own["header"] == own["role"]
        lines = [f"{few(own.loc[is_plain, 'header'], 12)} as named"] if is_plain.any() else []
        for (role, why), alike in own[~is_plain].groupby(["role", "why"], sort=False):
            lines.append(f"{few(alike['header'], 12)} as {role}, since {why}")
        for line in lines:
            tables.setdefault(line, []).append(table)
    return (f"{few(names, 6)}: {line}." for line, names in tables.items())


def blocks(analysis: Analysis) -> Blocks:
    lists = {heading: notes(analysis, kind) for kind, heading in _HEADINGS.items()}
    samples, options = [each.sample for each in analysis.comparisons], analysis.options
    signs = [sign for sample in samples for sign in (*sample.signs.items(), (sample.target, sample.target_sign))]
    lower = few(dict.fromkeys(key for key, sign in signs if sign < 0), 30) or "none"
    settings = f"Mapping: {options.mapping}. Seed: {options.seed}. Lower is better: {lower}."
    lists[_HEADINGS["statistics"]].append(settings)
    lists["Licences, versions and settings"] = list(_competitors(analysis.run))
    lists["SHA-256 of the inputs"] = list(_checksums(analysis.run))
    lists["How the tables were read"] = list(_readings(analysis.columns))
    return Blocks(Block("heading", heading, lines) for heading, lines in lists.items() if lines)
