"""From whatever `analyze` is given to one run, with the options that hold for it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from benchkit.data import folder, imported, joining, merging
from benchkit.data import sources as footage
from benchkit.data.joining import Labels
from benchkit.data.run import Competitor, Run
from benchkit.errors import InputError, unknown
from benchkit.options import ANALYSIS_OPTIONS, CORPUS_OPTIONS, LABEL_OPTIONS, Options, flag
from benchkit.tabular import matching
from benchkit.wording import few, original, printable

Input: TypeAlias = Run | pd.DataFrame | Path
Wrappers = Mapping[str, Competitor]

# Once there are scores, the work that these ask for is done. `limit` can still be obeyed.
_SETTLED = (*(name for name in CORPUS_OPTIONS if name != "limit"), "backend", "scheduler", "until_decided")


def checked(source: object) -> Input:
    if isinstance(source, Run | pd.DataFrame):
        return source
    if isinstance(source, str | os.PathLike):
        return Path(original(os.fspath(source))).expanduser().absolute()
    raise InputError(
        f"analyze takes a DataFrame, a table, a Run, a run folder or a list of them, not {type(source).__name__}."
    )


def is_run_folder(source: Input) -> bool:
    return isinstance(source, Path) and any((source / name).exists() for name in ("run.json", "corpus.json"))


def _as_released(run: Run) -> Run:
    """The first release stored no digests, and accepted an idle --dmos and a data set called `overall`."""
    if run.info.digests:
        return run
    clips = run.corpus.clips
    if "dmos" not in clips:
        run = run.with_options({name: value for name, value in run.info.options.items() if name != "dmos"})
    if "dataset" in clips and (clips["dataset"] == "overall").any():
        tables = (clips, run.scores, run.frames)
        clips, scores, frames = (rows.replace({"dataset": {"overall": "overall (data set)"}}) for rows in tables)
        run = Run(replace(run.corpus, clips=clips), scores, frames, run.info)
    return run


def _stored(source: Input) -> Run | None:
    if isinstance(source, Run):
        return source
    if not isinstance(source, Path) or not is_run_folder(source):
        return None
    run = _as_released(Run.load(source))
    if (source / folder.UNFINISHED).exists():
        note = f"A later run into {source.name} did not finish. These are the scores of the run before it."
        run = replace(run, info=run.info.model_copy(update={"notes": [*run.info.notes, note]}))
    return run


def _from_table(source: Any, options: Options, wrappers: Wrappers, wanted: set[str] | None) -> tuple[Run, bool]:
    """The run, and whether the table has the column that --clip-column names."""
    if isinstance(source, Path):
        folder.check_whole(source)
    table = imported.open_table(source)
    has_names = "clip" in table.frame and wanted and matching.loose_names(table.frame["clip"]) & wanted
    has_column = matching.name_clips(table, options.clip_column, None if has_names else wanted)
    return imported.run_of(table, options, wrappers).without_secrets(), has_column


def _names(sources: Sequence[Input]) -> list[str]:
    """A data set is named by its file. Files of one name are told apart by their folders."""
    stems = [
        printable(source.stem if source.is_file() else source.name) if isinstance(source, Path) else f"set {number}"
        for number, source in enumerate(sources, 1)
    ]
    counts = Counter(stems)
    names = [
        f"{printable(source.parent.name)}/{stem}" if counts[stem] > 1 and isinstance(source, Path) else stem
        for source, stem in zip(sources, stems, strict=True)
    ]
    if len(set(names)) < len(names) or "overall" in names:
        raise InputError(f"Each data set needs a name of its own, other than 'overall', but they are {few(names)}.")
    return names


def _shared_options(runs: list[Run], given: Options) -> dict[str, Any]:
    """What several runs hand on to one analysis. Their labels are in them already."""
    shared: dict[str, Any] = {}
    for name in set(ANALYSIS_OPTIONS) - {*LABEL_OPTIONS, "add_scores"} - given.model_fields_set:
        values = [run.info.options.get(name) for run in runs]
        if name in ("lower_is_better", "same_scale"):
            values = [sorted({item for value in values for item in value or ()}) or None]
        stated = [value for value in values if value is not None]
        if any(value != stated[0] for value in stated):
            raise InputError(f"The runs were made with different {flag(name)}: {few(stated)}. Give the one to use.")
        if stated:
            shared[name] = stated[0]
    return shared


def _relabelled(run: Run, given: Options, options: Options) -> Run:
    """A run keeps the opinion scores that it was made with, unless their file or method is given anew."""
    other_votes = options.votes != run.info.options.get("votes", "mean")
    if options.labels and (given.labels or other_votes or given.clip_column):
        labels = Labels.of(options)
        return run.labelled(labels) if labels else run
    if other_votes:
        raise InputError("A run keeps opinion scores, not votes. Give --votes together with --labels FILE.")
    return run


def open_added(path: Path, clips: pd.DataFrame, options: Options, wrappers: Wrappers) -> tuple[Run, bool]:
    if stored := _stored(path):
        return stored, False
    plain = Options.of(clip_column=options.clip_column)
    return _from_table(path, plain, wrappers, joining.names_of(clips))


def _with_added(run: Run, given: Options, options: Options, wrappers: Wrappers) -> tuple[Run, bool]:
    has_them = any(about.added_from for about in run.info.competitors.values())
    if has_them and "add_scores" not in given.model_fields_set:
        return run, False
    run, has_column = merging.without_added(run) if has_them else run, False
    for path in options.add_scores:
        other, found = open_added(path, run.corpus.clips, options, wrappers)
        run, has_column = merging.with_added(run, other, path, options.target), has_column or found
    return run, has_column


def _limited(run: Run, limit: int | None) -> Run:
    made_with = run.info.options.get("limit")
    if made_with and limit is not None and (limit or float("inf")) > made_with == len(run.corpus.clips):
        raise InputError(
            f"--limit {limit} cannot be applied to this run, which scored only the first {made_with} clips."
        )
    return run.of_clips(run.corpus.clips.head(limit)) if limit else run


def load(
    sources: Sequence[Input], given: Options, wrappers: Wrappers, names: Sequence[str] = ()
) -> tuple[Run, Options]:
    """One run, which records the options that it is to be analysed with."""
    if not sources:
        raise InputError("There is nothing to analyse: give a table, a run folder, a Run or a DataFrame.")
    stored = [_stored(source) for source in sources]
    runs = [run for run in stored if run]
    earlier = runs[0].info.options if len(sources) == len(runs) == 1 else _shared_options(runs, given)
    if "labels" in earlier and given.given().get("labels", "") is None and given.votes == "mean":
        # The labels are in the run and cannot be taken out, so neither can the method that made them.
        given.model_fields_set.difference_update({"labels", "votes"})
    options = given.inheriting(earlier, settled=_SETTLED, by="this run" if runs else "a table of scores")
    if given.rescore or (given.functions.keys() - {key for run in runs for key in run.info.competitors}):
        raise InputError("An analysis scores no video, so it takes no function or --rescore. Use compare or run.")

    with_refusals = [run for run in runs if (run.scores["pair_check"] == "refused").any()]
    if "pairs" in given.accept and any("pairs" not in run.info.options.get("accept", ()) for run in with_refusals):
        raise InputError("An analysis scores no video, so it cannot --accept pairs. Give that to compare or report.")

    labels = Labels.of(options) if len(runs) < len(sources) or len(sources) > 1 else None
    wanted, has_column = matching.possible_names(labels.table) if labels else None, False
    opened = []
    for source, run in zip(sources, stored, strict=True):
        if run is None:
            run, found = _from_table(source, options, wrappers, wanted)
            has_column |= found
        opened.append(run)
    if len(opened) > 1 or names:
        run = merging.as_datasets(dict(zip(names or _names(sources), opened, strict=True)))
        recorded = (
            {"scores": [printable(source) for source in sources]} if all(isinstance(s, Path) for s in sources) else {}
        )
        run = replace(run, corpus=replace(run.corpus, info=run.corpus.info.model_copy(update={"options": recorded})))
    else:
        run = opened[0]
    if not run.info.competitors:
        columns = run.corpus.conditions
        if asked := options.metrics or options.competitors:
            raise unknown("metric", asked[0], columns)
        raise InputError(f"{run.corpus.name} has no metric columns. It has: {few(run.corpus.clips.columns, 12)}.")
    if labels:
        run = run.labelled(labels)
    elif len(opened) == len(runs) == 1:
        run = _relabelled(run, given, options)
    run, found = _with_added(run, given, options, wrappers)
    if given.clip_column and given.clip_column != earlier.get("clip_column") and not (has_column or found):
        joining.need_clip_column(given.clip_column, labels or Labels.of(options))
    run = _limited(footage.named(run, options.columns.get("source")), given.limit)
    return run.with_options(options.chosen()), options
