"""The sections on what went in: the corpus, the jobs, and the small print."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchkit.analysis.study import Analysis
from benchkit.analysis.verdict import duration
from benchkit.corpora import previews
from benchkit.data.corpus import Corpus
from benchkit.data.run import Run
from benchkit.options import Options
from benchkit.reporting import markup, plots, summary
from benchkit.reporting.figures import canvas, embed, short
from benchkit.reporting.markup import Html, note, number, tag
from benchkit.schema import STATUSES
from benchkit.video import stills
from benchkit.wording import counted, few
from benchkit.workers.pool import open_pool


def _size(corpus: Corpus) -> str:
    clips = corpus.clips
    return counted(len(clips), "clip") + (
        f" from {counted(clips['source'].nunique(), 'source')}" if "source" in clips else ""
    )


def _rungs(corpus: Corpus) -> pd.DataFrame:
    rungs = corpus.clips.reindex(
        columns=["source", "dis", "crf", "codec", "height", "encoded_as", "encoded_by"]
    ).dropna()
    rungs = rungs[[Path(dis).is_file() for dis in rungs["dis"]]] if len(rungs) else rungs
    series = rungs["codec"].astype(str) + rungs["height"].astype(str)
    return rungs.assign(series=series, kilobytes=[Path(dis).stat().st_size / 1000 for dis in rungs["dis"]])


def sources(corpus: Corpus, cache_dir: str | Path | None = None) -> Html:
    """Thumbnails, SI and TI, and the ladder if there is one."""
    with open_pool(Options.of(cache_dir=cache_dir)) as pool:
        seen = previews.previews(corpus, pool)
    rungs = _rungs(corpus)
    parts = [tag("p", f"The corpus has {_size(corpus)}.")]
    parts += [
        markup.captioned(markup.picture(stills.read(r.png), str(r.source), 226), short(r.source, 34))
        for r in seen.itertuples()
    ]
    if len(seen):
        with canvas(3.3) as figure:
            left, right = figure.subplots(1, 2)
            right.set_visible(len(rungs) > 0)
            if len(rungs):
                plots.ladder(rungs, right).set_title("The ladder")
            left.set_title(f"Largest values in the first {previews.FRAMES} frames")
            plots.information(seen, left)
            parts.append(tag("div", embed(figure, "Spatial and temporal information of the sources, and the ladder")))
    if len(rungs):
        how = (
            f"{codec} by {by} at {pixfmt}"
            for codec, by, pixfmt in rungs[["codec", "encoded_by", "encoded_as"]].drop_duplicates().to_numpy()
        )
        parts.append(note(f"The ladder: {few(how)}; CRF {few((f'{crf:g}' for crf in rungs['crf'].unique()), 12)}."))
    return markup.join(parts)


def corpus_in_words(corpus: Corpus) -> Html:
    notes = [*corpus.info.all_notes, *corpus.info.passed_over]
    return markup.join([tag("p", f"The manifest lists {_size(corpus)}."), markup.bullets(notes)])


def jobs(run: Run) -> Html:
    """How each wrapper fared, and what it cost on all the clips it scored."""
    rows = []
    for key, own in run.scores.groupby("competitor", sort=False):
        counts = [(own["status"] == status).sum() or "–" for status in STATUSES]
        times = [duration(own[name].sum()) if own[name].notna().any() else "–" for name in ("runtime_ms", "cpu_ms")]
        rows.append([key, *counts, *times, number(own["peak_mb"].max(), ",.0f")])
    return markup.table(["Wrapper", *STATUSES, "Wall time", "CPU time", "Peak MB"], rows)


def run_in_words(run: Run) -> Html:
    scored = (run.scores["status"] == "ok").sum()
    missing = run.scores[run.scores["status"] != "ok"].drop_duplicates(["competitor", "message"])
    said = f"{scored} of {counted(len(run.scores), 'job')} gave a score, {run.info.cached} of them from the cache."
    return markup.join(
        [tag("p", said), markup.bullets(f"{r.competitor}, {r.status}: {r.message}" for r in missing.itertuples())]
    )


def _costing(scores: pd.DataFrame) -> Iterator[str]:
    for method, own in scores.groupby("cost_method", sort=False):
        yield f"{few(own['competitor'].unique(), 30)}: {method}."
    if len(machines := scores["machine"].dropna().unique()):
        yield f"Measured on {few(machines)}. A cached result keeps the runtime measured when it ran."


def _small_print(analysis: Analysis) -> Iterator[Html]:
    scores, options = analysis.scores, analysis.options
    converted = scores.dropna(subset="conversions").groupby("conversions")["clip"].unique()
    lists = {
        "Left out": summary.left_out(analysis) or ["Nothing: every clip and every competitor counts."],
        "Warnings about pairs": analysis.suspicions(),
        "Caveats": summary.caveats(analysis),
        "Conversions": [
            f"{counted(len(clips), 'clip')} ({few(clips, 2)}): {steps}." for steps, clips in converted.items()
        ],
        "How cost was obtained": list(_costing(scores)),
    }
    for title, lines in lists.items():
        if lines:
            yield markup.join([tag("h3", title), markup.bullets(lines, 200)])
    rows = [
        (
            key,
            c.description or "–",
            c.licence or "not stated",
            ", ".join(f"{n} {v}" for n, v in c.versions.items() if n != "benchkit") or "–",
        )
        for key, c in analysis.run.info.competitors.items()
        if c.licence or c.versions
    ]
    yield tag("h3", "Licences and versions")
    if rows:
        yield markup.table(["Predictor", "What it is", "Licence", "Versions"], rows, prose=True)
    else:
        yield tag("p", "The scores came from a table, which states neither.")
    lower = [
        key
        for c in analysis.comparisons
        for key, sign in (c.sample.signs | {c.sample.target: c.sample.target_sign}).items()
        if sign < 0
    ]
    yield tag("h3", "Reproduce")
    yield tag("pre", analysis.command())
    yield note(
        f"benchkit {analysis.run.info.benchkit}; mapping {options.mapping}; seed {options.seed}. ",
        f"Lower is better for {few(dict.fromkeys(lower), 30)}. " if lower else "",
        "Intervals come from leaving out one source at a time, on Fisher's z with Student's t.",
    )


def small_print(analysis: Analysis) -> Html:
    return markup.join(_small_print(analysis))
