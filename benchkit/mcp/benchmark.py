"""`benchkit compare` for a client. It runs as a command, so that a crash leaves the server standing."""

import csv
import json
import shlex
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchkit.errors import unknown
from benchkit.mcp import allowed
from benchkit.predictors import registry
from benchkit.schema import optional
from benchkit.system import process, progress
from benchkit.system.cache import Cache

_MOST_CHARACTERS = 6000  # Of each stream, so that the answer fits a client's limit
_MEANINGS = {
    1: "Some jobs failed: `rows` counts them, and `vmaf_score` says what is wrong with a pair. ",
    2: "The corpus cannot be read. A manifest is a table whose columns `ref` and `dis` name videos. ",
    3: "A competitor is not available: its row says what to set. ",
    4: "The corpus has no usable video. ",
}


class Benchmark(BaseModel):
    exit_code: int
    stdout: str
    stderr: str
    rows: list[dict[str, Any]]
    scores: list[dict[str, Any]] = optional([])
    error: str | None = optional()


def _text(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def jobs_in(work: Path) -> tuple[int, int | None]:
    """How many jobs of the benchmark in that folder have ended, and how many are planned so far."""
    marks = _text(work / "progress")
    return marks.count("."), marks.count("+") or None


def run(corpus: str | None, pair: dict[str, Any], competitors: list[str], limit: int | None, work: Path) -> Benchmark:
    """Of the `corpus`, else of the `pair`, else of the demo. A pair is a manifest's row, whose videos are allowed."""
    known = registry.find()
    for key in competitors:
        if key not in known:  # It would otherwise reach the command line, where it could be a flag.
            raise unknown("competitor", key, known)
    source: str | Path = "--demo"
    is_listed, outputs = False, ["--out-json", str(work / "rows.json")]
    if corpus:
        source, is_listed = allowed.corpus(corpus)
    elif pair:
        source = work / "pair.csv"
        with source.open("w", newline="") as stream:
            csv.writer(stream).writerows([pair, pair.values()])
        outputs += ["--out-jsonl", str(work / "scores.jsonl")]
    words = ["benchkit", "compare", str(source)]
    if competitors:
        words += ["--competitors", *competitors]
    if limit:
        words += ["--limit", str(limit)]
    # -P: a benchkit.py in the working folder, which a client may be able to write, is not imported.
    command = [sys.executable, "-P", "-m", *words, *outputs]
    try:
        done = process.run(command, env={progress.TO_FILE: str(work / "progress")})
    finally:
        Cache.at()  # Clears what a cancelled run left.
    result = Benchmark(
        exit_code=done.returncode,
        stdout=done.stdout[:_MOST_CHARACTERS],
        stderr=done.stderr[-_MOST_CHARACTERS:],
        rows=json.loads(_text(work / "rows.json") or "[]"),
        scores=[json.loads(line) for line in _text(work / "scores.jsonl").splitlines()],
    )
    if done.returncode or not result.rows:
        why, rerun = done.last_words, f"Rerun: {shlex.join(words)}"
        if not why:
            why = (
                "It printed nothing. Likely causes: it ran out of memory, was killed from outside, or the Python "
                f"environment is broken. {rerun}"
            )
        elif is_listed:  # Any line of the output may quote a table's cells.
            result.stdout = result.stderr = ""
            why = f"{_MEANINGS.get(done.returncode, '')}Its output is left out, as it may quote the corpus. {rerun}"
        result.error = f"The benchmark {done.ending}. {why}"
        for row in result.rows:
            if row["status"] != "unavailable":  # Only the remedy for an absent tool is sure to quote nothing.
                row["message"] = None
    return result
