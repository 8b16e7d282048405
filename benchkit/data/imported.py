"""A run made from a table of scores that already exist."""

import numpy as np
import pandas as pd
from pydantic import ValidationError

from benchkit import __version__
from benchkit.data.corpus import Corpus, CorpusInfo, keys, tidy
from benchkit.data.joining import Labels
from benchkit.data.run import ABOUT_COLUMNS, SCORE_COLUMNS, Competitor, Run, RunInfo
from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.predictors import registry
from benchkit.schema import STATUSES, first_problem
from benchkit.tabular import labels
from benchkit.tabular.labels import LABEL_COLUMNS
from benchkit.tabular.tables import PAIR_COLUMNS, Table, find_name, need_name, read_table
from benchkit.wording import few


def _wide(table: Table, options: Options) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Competitor]]:
    table.drop_repeats(["clip", "dataset"])
    labels.fold_votes(table, options.votes)
    frame = table.frame
    numeric = [c for c in table.numeric() if c not in (*LABEL_COLUMNS, *PAIR_COLUMNS)]
    roles = [find_name(name, frame) for name in (options.group, *options.by) if name]
    chosen = _named(options, numeric, list(frame)) or [
        c for c in numeric if c not in roles and not labels.CONDITION.fullmatch(c) and frame[c].notna().any()
    ]
    if not options.metrics and (passed := [c for c in numeric if c not in chosen]):
        table.notes.append(f"These columns were taken as conditions, not metrics (see --metrics): {few(passed, 12)}.")
    target = find_name(options.target or "vmaf", numeric)
    metrics = list(dict.fromkeys([*chosen, *([target] if target else [])]))
    table.need_numbers(metrics)
    clips = tidy(frame)
    # A target column is in both places: it can be ranked once another target is chosen.
    by = [c for c in ("dataset", "clip", "source") if c in clips]
    scores = pd.concat(
        [clips[by].assign(competitor=name, score=clips[name].astype(float)) for name in metrics]
        or [clips[by][:0].assign(competitor="", score=0.0)]
    )
    shipped = registry.find()
    about = {}
    for name in metrics:
        wrapper = shipped.get(find_name(name, shipped) or "")
        known = wrapper.model_dump(include={"kind", "scale"}) if wrapper else {}
        about[name] = Competitor(**known, ranked=name in chosen)
    return clips.drop(columns=[name for name in metrics if name not in LABEL_COLUMNS]), scores, about


def _named(options: Options, choices: list[str], among: list[str]) -> list[str]:
    asked = options.metrics or options.competitors
    return list(dict.fromkeys(need_name("metric", name, among, choices) for name in asked))


def _long(table: Table, options: Options) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Competitor]]:
    table.need_names("competitor")
    table.drop_repeats(["clip", "dataset", "competitor"])
    table.need_numbers(["score", "runtime_ms", "cpu_ms", "peak_mb", "params", "gflops", *LABEL_COLUMNS])
    frame = table.frame
    if options.labels is None:
        table.notes += labels.no_votes(table.path.name, options.votes)
    if "status" in frame and len(odd := frame["status"].dropna().loc[lambda status: ~status.isin(STATUSES)]):
        raise InputError(f"{table.path}, line {odd.index[0]}: the status {odd.iloc[0]!r} is none of {few(STATUSES)}.")
    frame = tidy(frame)
    by = keys(frame)
    per_clip = [c for c in frame if c not in (*by, *SCORE_COLUMNS, *ABOUT_COLUMNS) or c == "source"]
    grouped = frame.groupby(by, sort=False)
    varying = [column for column in per_clip if grouped[column].nunique().max() > 1]
    if clash := {"source", *LABEL_COLUMNS} & set(varying):
        raise InputError(f"{table.path}: rows of one clip disagree on its {' and '.join(sorted(clash))}.")
    clips = grouped.first().reset_index()[[*by, *(column for column in per_clip if column not in varying)]]

    names = list(frame["competitor"].unique())
    chosen = _named(options, names, names) or names
    about = {}
    for name, stated in frame.groupby("competitor", sort=False):
        first = stated.reindex(columns=ABOUT_COLUMNS).iloc[0].dropna()
        try:
            about[name] = Competitor.model_validate(first.to_dict() | {"ranked": name in chosen})
        except ValidationError as error:
            raise InputError(f"{table.path}, {name}: {first_problem(error)}.") from error
    # A clip that a competitor has no row for is one that it did not score.
    every = clips[[c for c in (*by, "source") if c in clips]].merge(pd.DataFrame({"competitor": names}), how="cross")
    stated = frame[[c for c in frame if c in (*by, *SCORE_COLUMNS) and c != "source"]]
    return tidy(clips), every.merge(stated, on=[*by, "competitor"], how="left"), about


def read_scores(options: Options) -> Run:
    if options.scores is None:
        raise InputError("No table of scores was given.")
    table = read_table(options.scores)
    table.need_clips()
    if "ref" in table.frame and "source" not in table.frame:
        table.frame["source"] = table.frame["ref"]
    clips, scores, about = (_long if {"competitor", "score"} <= set(table.frame) else _wide)(table, options)
    if not about:
        raise InputError(f"{table.path} has no metric columns. It has: {few(table.frame.columns, 12)}.")
    by = keys(clips)
    scores = scores.reindex(columns=[*SCORE_COLUMNS, *by[:-1]]).reset_index(drop=True)
    scores = scores.astype({"score": float, "status": object, "message": object})
    scores["status"] = scores["status"].fillna("ok")
    blank = (scores["status"] == "ok") & ~np.isfinite(scores["score"])
    scores.loc[blank, ["status", "message"]] = ["failed", "The table has no finite score for it."]
    scores.loc[scores["status"] != "ok", "score"] = np.nan
    corpus = Corpus(tidy(clips), CorpusInfo(options=options.chosen(), notes=table.notes))
    frames = pd.DataFrame(columns=[*by, "competitor", "frame", "score"])
    run = Run(corpus, scores, frames, RunInfo(benchkit=__version__, options=options.chosen(), competitors=about))
    return run.labelled(given) if (given := Labels.of(options)) else run
