"""A run made from a table of scores that already exist."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError

from benchkit import __version__
from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import STATUSES, Status, first_problem
from benchkit.store.corpus import Corpus, CorpusInfo, keys, sources_of, tidy
from benchkit.store.run import (
    ABOUT_COLUMNS,
    ABSENT_COLUMN,
    LOOKS_COLUMN,
    SCORE_COLUMNS,
    Competitor,
    Run,
    RunInfo,
    Stopping,
)
from benchkit.system import files
from benchkit.tables import labels, logs
from benchkit.tables.names import LABEL_COLUMNS, PAIR_COLUMNS, find_name, is_condition, named_among
from benchkit.tables.table import Table, from_frame, read_table
from benchkit.wording import few, moment, printable

Wrappers = Mapping[str, Competitor]
Parts = tuple[pd.DataFrame, pd.DataFrame, dict[str, Competitor]]  # Clips, scores and competitors


def _metrics(table: Table) -> list[str]:
    """The columns to rank: those that were asked for, or else all numbers that play no other role."""
    options, frame = table.options, table.frame
    named = named_among((options.group or "", *options.by, *itertools.chain(*table.told.values())), frame)
    roles = (*named, *table.told, *LABEL_COLUMNS, *PAIR_COLUMNS)
    numeric = [column for column in table.numeric if column in frame and column not in roles]
    if table.path.is_dir():
        usual = [column for column in numeric if not logs.FEATURE.fullmatch(column)]
    else:
        usual = [column for column in numeric if not is_condition(frame[column])]
    table.mark(set(numeric) - set(usual), "condition", "its header is not a metric's; --metrics can rank it")
    table.mark(usual, "unused", "it was not asked for")
    if asked := options.metrics or options.competitors:
        return named_among(asked, frame)
    # A check must not pass over a competitor because its column is empty.
    checked = usual if options.has_checks else named_among(options.same_scale, usual)
    if empty := [column for column in usual if frame[column].isna().all() and column not in checked]:
        table.mark(empty, "unused", "it is empty")
        table.note(f"these columns are empty, and were not compared: {few(empty, 20)}.", is_weighty=True)
    return [column for column in usual if column not in empty]


def _pool_frames(table: Table, metrics: list[str]) -> None:
    """A clip's score is the mean over its frames. A frame with none leaves a gap."""
    frame = table.frame.drop(columns="frame")
    clips = frame.groupby(table.keys(), dropna=False)
    frame[metrics] = clips[metrics].transform("mean", skipna=False)
    table.frame = frame.drop_duplicates(table.keys())
    table.note(f"{len(frame):,} frames were pooled into {len(table.frame):,} clips, by their mean.")


def _wide(table: Table, wrappers: Wrappers) -> Parts:
    options, has_frames = table.options, "frame" in table.told
    table.drop_repeats(*["frame"] * has_frames)
    labels.fold_votes(table)
    ranked = _metrics(table)
    needed = named_among((options.target or "vmaf", options.baseline or ""), table.frame.filter(table.numeric))
    metrics = list(dict.fromkeys(ranked + needed))
    table.need_numbers(metrics)
    # A column of opinion scores stays with the clips too: it can be ranked once another target is chosen.
    moved = [metric for metric in metrics if metric not in LABEL_COLUMNS]
    table.mark(moved, "metric", "it holds numbers")
    if has_frames:
        _pool_frames(table, metrics)
    clips = tidy(table.frame)
    scores = clips[metrics].melt(var_name="competitor", value_name="Score", ignore_index=False)
    scores = scores.rename(columns=str.lower).join(clips[keys(clips)])  # A metric may be called `score`.
    # A table may have turned a metric's sign, so its direction is known only in libvmaf's own logs.
    fields = {"kind", "scale", "direction"} if table.path.is_dir() else {"kind", "scale"}
    about = {}
    for metric in metrics:
        known = wrappers.get(find_name(metric, wrappers) or "", Competitor())
        about[metric] = Competitor(**known.model_dump(include=fields), ranked=metric in ranked)
    return clips.drop(columns=moved), scores, about


def _long(table: Table) -> Parts:
    table.need_names("competitor")
    table.drop_repeats("competitor")
    table.need_numbers(["score", "runtime_ms", "cpu_ms", "peak_mb", "params", "gflops"])
    labels.fold_votes(table)
    if odd := set(table.frame.filter(["status"]).stack().dropna()) - set(STATUSES):
        raise InputError(f"{table.path}: the status {few(odd)} is none of {few(STATUSES)}.")
    frame = tidy(table.frame)
    of_scores = [column for column in (*SCORE_COLUMNS, *ABOUT_COLUMNS) if column not in ("clip", "source")]
    for column in of_scores:
        table.mark([column], column, "the table has a row for each score")
    grouped = frame.drop(columns=of_scores, errors="ignore").groupby(keys(frame), sort=False)
    varying = [column for column, most in grouped.nunique().max().items() if most > 1]
    if clash := [column for column in varying if column in ("source", *LABEL_COLUMNS)]:
        raise InputError(f"{table.path}: rows of one clip disagree on its {few(clash)}.")
    table.mark(varying, "unused", "it differs within a clip")
    about = {}
    for name, stated in frame.groupby("competitor", sort=False):
        try:
            about[name] = Competitor.model_validate(stated.filter(ABOUT_COLUMNS).iloc[0].dropna().to_dict())
        except ValidationError as error:
            raise InputError(f"{table.path}, {name}: {first_problem(error)}.") from error
    return tidy(grouped.first().drop(columns=varying).reset_index()), frame, about


def open_table(source: Path | pd.DataFrame, options: Options) -> Table:
    """A file, a folder of logs, or a DataFrame."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source, options)
    if source.is_dir():
        return logs.read_logs(source, options)
    logs.refuse_single_log(source)
    table = read_table(source, options)
    if table.headerless:
        raise InputError(f"{source} has no header row. Add one that names its columns, such as `clip,psnr,vmaf`.")
    return table


def completed(scores: pd.DataFrame, clips: pd.DataFrame, competitors: list[str], lacking: Status) -> pd.DataFrame:
    """With `SCORE_COLUMNS`, and a row for each clip and competitor. One that had no status gets `lacking`."""
    by = keys(clips)
    every = pd.DataFrame({"competitor": competitors}, dtype="str").merge(clips.filter([*by, "source"]), "cross")
    rows = every.merge(scores.drop(columns="source", errors="ignore"), "left", [*by, "competitor"])
    rows = rows.reindex(columns=[*SCORE_COLUMNS, *by[:-1]])
    rows = rows.astype({"score": float, "status": object, "message": object}).fillna({"status": lacking})
    rows.loc[(rows["status"] == "not_measured") & rows["message"].isna(), "message"] = "There is no score for it."
    return rows


def _with_gaps(scores: pd.DataFrame) -> pd.DataFrame:
    """A metric that is empty throughout a data set was never measured there. A gap among its scores is a failure."""
    is_ok = scores["status"] == "ok"
    by = [scores[column] for column in ("dataset", "competitor") if column in scores]
    never = (scores["score"].isna() & is_ok).groupby(by).transform("all")
    is_gap = is_ok & ~np.isfinite(scores["score"])
    scores.loc[is_gap, ["status", "message"]] = "failed", "The table has no finite score for it."
    scores.loc[never, ["status", "message"]] = "not_measured", "The table has no score for it."
    scores.loc[is_gap | ~is_ok, "score"] = np.nan
    return scores


def run_of(table: Table, wrappers: Wrappers) -> Run:
    """A column that is named like one of the `wrappers` is known to be of its kind and on its scale."""
    path, options = table.path, table.options.chosen()
    is_long, is_file = {"competitor", "score"} <= set(table.frame), path.is_absolute()
    if "clip" not in table.frame and not is_file and not is_long:
        table.frame["clip"] = [f"row{line}" for line in table.frame.index]
    table.need_names("clip")
    if "ref" in table.frame and "source" not in table.frame:
        table.assign("source", "ref", "there is no column of sources", keep=True)
        table.tidy_names("source")
    # A scores.csv says this much of its run. Its intervals must still allow for the looks that were planned.
    table.need_numbers([ABSENT_COLUMN])
    of_run = table.frame.filter([LOOKS_COLUMN, ABSENT_COLUMN]).iloc[0].dropna()
    table.frame = table.frame.drop(columns=of_run.index)
    looks = re.findall(r"(?<![.\d])\d+", str(of_run.get(LOOKS_COLUMN)))

    clips, scores, about = _long(table) if is_long else _wide(table, wrappers)
    corpus = CorpusInfo(
        options=options,
        notes=table.notes,
        readings=list(table.readings.values()),
        n_absent=of_run.get(ABSENT_COLUMN, 0),
    )
    info = RunInfo(
        benchkit=__version__,
        options=options,
        competitors=about,
        scored_at=moment(path.stat().st_mtime) if is_file else None,
        digests={printable(path): files.sha256(path)} if path.is_file() else {},
        stopping=Stopping(looks=looks, used=sources_of(clips).nunique()) if looks else None,
    )
    frames = pd.DataFrame(columns=[*keys(clips), "competitor", "frame", "score"])
    return Run(Corpus(clips, corpus), _with_gaps(completed(scores, clips, list(about), "ok")), frames, info)
