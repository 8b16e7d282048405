"""From whatever `analyze` is given to one run, with the options that hold for it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from benchkit.errors import InputError, unknown
from benchkit.inputs import imported, merging
from benchkit.inputs import sources as footage
from benchkit.inputs.imported import Wrappers
from benchkit.options import ANALYSIS_OPTIONS, CORPUS_OPTIONS, LABEL_OPTIONS, Options, flag, model_key
from benchkit.schema import Note
from benchkit.store import folder, format1
from benchkit.store.run import Run
from benchkit.system import files
from benchkit.tables import joining, matching, roles
from benchkit.tables.joining import Labels
from benchkit.wording import few, original, printable

Input: TypeAlias = Run | pd.DataFrame | Path

_HASH_OF = "SHA-256 of "  # With a file's name, it is among the versions that the wrapper `onnx` gives.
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


def _stored(source: Input) -> Run | None:
    if isinstance(source, Run):
        return source
    if not isinstance(source, Path) or not is_run_folder(source):
        return None
    run = Run.load(source)
    if (source / folder.UNFINISHED).exists():
        text = f"A later run into {source.name} did not finish. These are the scores of the run before it."
        run.info.notes.append(Note(text, is_weighty=True))
    return run


def _from_table(source: Any, options: Options, wrappers: Wrappers, wanted: set[str]) -> Run:
    """`wanted` are the names that another table has for its clips."""
    if isinstance(source, Path):
        folder.check_whole(source)
    table = imported.open_table(source, options)
    if not matching.loose_names(table.frame.get("clip", ())) & wanted:
        matching.name_clips(table, wanted)
    run = imported.run_of(table, wrappers)
    return replace(run, scores=format1.messages_concealed(run.scores, {}))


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
    """A run keeps the opinion scores that it was made with, unless their file, method or columns are given anew."""
    other_votes = options.votes != run.info.options.get("votes", "mean")
    of_labels = given.columns.keys() - roles.told_later(given.columns, run.corpus.clips)
    if (given.labels or other_votes or of_labels) and (labels := Labels.of(options)):
        return run.labelled(labels)
    if other_votes:
        raise InputError("A run keeps opinion scores, not votes. Give --votes together with --labels FILE.")
    return run


def _with_added(run: Run, given: Options, options: Options, wrappers: Wrappers) -> Run:
    if "add_scores" not in given.model_fields_set and any(about.added_from for about in run.info.competitors.values()):
        return run
    run, plain = merging.without_added(run), Options.of(columns=options.columns)
    for path in options.add_scores:
        other = _stored(path) or _from_table(path, plain, wrappers, joining.names_of(run.corpus.clips))
        run = merging.with_added(run, other, path, options.target)
    return run


def _limited(run: Run, limit: int | None) -> Run:
    made_with = run.info.options.get("limit")
    if made_with and limit is not None and (limit or float("inf")) > made_with == len(run.corpus.clips):
        raise InputError(
            f"--limit {limit} cannot be applied to this run, which scored only the first {made_with} clips."
        )
    return run.of_clips(run.corpus.clips.head(limit)) if limit else run


def _refuse_other_models(run: Run, given: Options) -> None:
    """A model's file stands for the run's scores only if it is what made them. Last week's had the same name."""
    for name in filter(None, (*given.competitors, *given.metrics, given.target, given.baseline)):
        if (key := model_key(name)) == name or key not in run.info.competitors:
            continue
        versions, home = run.info.competitors[key].versions, Path(original(name)).parent
        hashes = {home / each.removeprefix(_HASH_OF): versions[each] for each in versions if each.startswith(_HASH_OF)}
        if not hashes or any(not path.is_file() or files.sha256(path) != hashes[path] for path in hashes):
            raise InputError(
                f"{name} is not the model that this run scored as {key}, and an analysis scores no video. To judge "
                f"that file, use compare or report on the corpus. For the run's own scores, name them as {key}."
            )


def load(
    sources: Sequence[Input], given: Options, wrappers: Wrappers, names: Sequence[str] = ()
) -> tuple[Run, Options]:
    """One run, which records the options that it is to be analysed with."""
    if not sources:
        raise InputError("There is nothing to analyse: give a table, a run folder, a Run or a DataFrame.")
    stored = [_stored(source) for source in sources]
    runs = [run for run in stored if run]
    is_one_run = len(sources) == len(runs) == 1
    earlier = runs[0].info.options if is_one_run else _shared_options(runs, given)
    if "labels" in earlier and "labels" in given.model_fields_set and not given.labels:
        raise InputError("A run keeps the opinion scores that it was made with. To use others, give --labels FILE.")
    options = given.inheriting(earlier, settled=_SETTLED, by="this run" if runs else "a table of scores")
    if given.rescore or (given.functions.keys() - {key for run in runs for key in run.info.competitors}):
        raise InputError("An analysis scores no video, so it takes no function or --rescore. Use compare or run.")

    with_refusals = [run for run in runs if (run.scores["pair_check"] == "refused").any()]
    if "pairs" in given.accept and any("pairs" not in run.info.options.get("accept", ()) for run in with_refusals):
        raise InputError("An analysis scores no video, so it cannot --accept pairs. Give that to compare or report.")

    labels = None if is_one_run else Labels.of(options)
    wanted = matching.possible_names(labels.table) if labels else set()
    opened = [
        run or _from_table(source, options, wrappers, wanted) for source, run in zip(sources, stored, strict=True)
    ]
    run = opened[0]
    if len(opened) > 1 or names:
        paths = {"scores": list(map(printable, sources))} if all(isinstance(s, Path) for s in sources) else {}
        run = merging.as_datasets(dict(zip(names or _names(sources), opened, strict=True)), paths)
    if not run.info.competitors:
        if asked := options.metrics or options.competitors:
            raise unknown("metric", asked[0], run.corpus.conditions)
        raise InputError(f"{run.corpus.name} has no metric columns. It has: {few(run.corpus.clips.columns, 12)}.")
    if labels:
        run = run.labelled(labels)
    elif is_one_run:
        run = _relabelled(run, given, options)
    run = footage.named(_with_added(run, given, options, wrappers), options.columns)
    _refuse_other_models(run, given)
    roles.need_told(options.columns if options.add_scores else given.columns, run.readings, run.corpus.clips)
    return _limited(run, given.limit).with_options(options.chosen()), options
