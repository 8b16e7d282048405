"""The sections on what went in: the corpus, the jobs, the notes, and how to make it all again."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchkit import __version__, plots
from benchkit.analysis.notes import Topic, left_out
from benchkit.analysis.study import Analysis
from benchkit.corpora import previews
from benchkit.data.corpus import Corpus
from benchkit.data.run import Run
from benchkit.options import Options
from benchkit.reporting import markup, summary
from benchkit.reporting.figures import drawn
from benchkit.reporting.markup import Html, note, tag
from benchkit.video import stills
from benchkit.wording import few
from benchkit.workers.pool import open_pool

_HEADINGS: dict[Topic, str] = {
    "left out": "Left out",
    "pairs": "Warnings about pairs",
    "inputs": "How the inputs were read",
    "predictors": "About the predictors",
    "conversions": "Conversions",
    "cost": "How cost was obtained",
}


def source_table(corpus: Corpus, cache_dir: str | Path | None = None) -> pd.DataFrame:
    """`source`, `png`, `si` and `ti` of up to 48 sources: a thumbnail, and the most detail and motion."""
    with open_pool(Options.of(cache_dir=cache_dir or corpus.info.options.get("cache_dir"))) as pool:
        return previews.previews(corpus, pool)


def thumbnails(sources: pd.DataFrame) -> Html:
    pictures = (markup.picture(stills.read(row.png), str(row.source), 168) for row in sources.itertuples())
    return markup.join(
        markup.captioned(picture, name) for picture, name in zip(pictures, sources["source"], strict=True)
    )


def sources(corpus: Corpus, cache_dir: str | Path | None = None) -> Html:
    """For the first release's notebooks: `thumbnails`, `plots.information` and `plots.ladder`."""
    seen = source_table(corpus, cache_dir)
    parts = [tag("p", f"The corpus has {corpus.size}."), tag("div", thumbnails(seen))]
    parts.append(drawn(lambda: plots.information(seen), "Spatial and temporal information of the sources"))
    if {"crf", "kbps"} <= set(corpus.clips):
        parts.append(drawn(lambda: plots.ladder(corpus.clips), "The ladder"))
    return markup.join(parts)


def corpus_in_words(corpus: Corpus) -> Html:
    notes = [*map(str, corpus.info.all_notes), *corpus.info.passed_over]
    return markup.join([tag("p", f"The corpus is {corpus.name}, with {corpus.size}."), markup.bullets(notes)])


def jobs(run: Run) -> Html:
    """For the first release's notebooks: `Run.jobs`."""
    return markup.frame_table(run.jobs.drop(columns="reason").map(lambda value: markup.number(value, ",.0f")))


def run_in_words(run: Run) -> Html:
    return markup.join([Html(run._repr_html_()), markup.bullets([*map(str, run.info.notes), *left_out(run)])])


def _about_competitors(analysis: Analysis) -> Iterator[Html]:
    scored = set(analysis.run.scores.loc[analysis.run.scores["status"] == "ok", "competitor"])
    for key, about in analysis.run.info.competitors.items():
        if key in scored and (about.licence or about.versions):
            settings = ", ".join(f"{name} {value}" for name, value in about.versions.items() if name != "benchkit")
            facts = [about.description, f"Licence: {about.licence or 'not stated'}", settings]
            yield markup.join([tag("strong", key), ": ", ". ".join(fact.rstrip(".") for fact in facts if fact), "."])


def small_print(analysis: Analysis) -> Html:
    """The notes that do not stand beside the verdict, the licences, and the commands that reproduce the analysis."""
    parts = []
    for topic, heading in _HEADINGS.items():
        lines = [str(each) for each in analysis.all_notes if each.topic == topic]
        if topic == "left out":
            lines = [
                *(line for each in analysis.comparisons for line in each.sample.notes if "left out" in line),
                *lines,
            ]
            lines = lines or ["Nothing: every clip and every competitor counts."]
        if lines:
            parts += [tag("h3", heading), markup.bullets(lines, 200)]
    if competitors := list(_about_competitors(analysis)):
        parts += [tag("h3", "Licences, versions and settings"), markup.bullets(competitors, 200)]
    signs = (each.sample.signs | {each.sample.target: each.sample.target_sign} for each in analysis.comparisons)
    lower = dict.fromkeys(key for own in signs for key, sign in own.items() if sign < 0)
    options = analysis.options
    parts += [
        tag("h3", "Reproduce"),
        tag("pre", summary.reproduction(analysis)),
        note(
            f"benchkit {__version__}; mapping {options.mapping}; seed {options.seed}. ",
            f"Lower is better for {few(lower, 30)}. " if lower else "",
            "A predictor's interval is a jackknife by source, and a lead's comes from a sign-flip test by source.",
        ),
    ]
    if checksums := summary.checksums(analysis):
        parts += [note("SHA-256 of the inputs:"), tag("div", markup.bullets(checksums), kind="note")]
    return markup.join(parts)
