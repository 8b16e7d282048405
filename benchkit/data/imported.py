"""A run made from a table of scores that already exist."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError

from benchkit import __version__
from benchkit.data.corpus import Corpus, CorpusInfo, keys, sources_of, tidy
from benchkit.data.run import (
    ABOUT_COLUMNS,
    ABSENT_COLUMN,
    LOOKS_COLUMN,
    SCORE_COLUMNS,
    Competitor,
    Run,
    RunInfo,
    Stopping,
)
from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import STATUSES, first_problem
from benchkit.system import files
from benchkit.tabular import labels, logs, panels
from benchkit.tabular.names import LABEL_COLUMNS, PAIR_COLUMNS, find_name, is_condition, named_among
from benchkit.tabular.tables import Table, from_frame, read_table, unify_spellings
from benchkit.wording import few, printable

Parts = tuple[pd.DataFrame, pd.DataFrame, dict[str, Competitor]]  # Clips, scores and competitors


def _wide(table: Table, options: Options, wrappers: Mapping[str, Competitor]) -> Parts:
    table.drop_repeats(["clip", "dataset"])
    labels.fold_votes(table, options.votes)
    frame, name = table.frame, table.path.name
    others = [c for c in frame if c not in ("clip", "source", "dataset", *LABEL_COLUMNS, *PAIR_COLUMNS)]
    numeric = [c for c in table.numeric() if c in others]
    roles = named_among((options.group or "", *options.by, *options.columns.values()), others)
    from_logs = table.path.is_dir()
    not_metrics = [c for c in numeric if (logs.FEATURE.fullmatch(c) if from_logs else is_condition(frame[c]))]
    usual = [c for c in numeric if c not in (*roles, *not_metrics)]
    # A check must not pass over a competitor because its column is empty.
    checked = usual if options.has_checks else named_among(options.same_scale, usual)
    usual = [c for c in usual if frame[c].notna().any() or c in checked]
    asked = options.metrics or options.competitors
    chosen = named_among(asked, list(frame)) if asked else usual
    needed = named_among((options.target or "vmaf", options.baseline or ""), numeric)
    metrics = list(dict.fromkeys([*chosen, *needed]))
    table.need_numbers(metrics)

    unused = [column for column in others if column not in (*metrics, *roles)]
    kinds = {
        "are empty": [c for c in unused if frame[c].isna().all()],
        "were not asked for": [c for c in unused if c in usual],
        "hold text, and were taken as conditions": [c for c in unused if c not in numeric],
        "were taken as conditions, not metrics (see --metrics)": unused,
    }
    told: list[str] = []
    for why, columns in kinds.items():
        if columns := [column for column in columns if column not in told]:
            table.notes.append(f"{name}: these columns {why}: {few(columns, 100)}.")
            told += columns

    clips = tidy(frame)
    by = [c for c in ("dataset", "clip", "source") if c in clips]
    scores = clips[by].take(np.tile(np.arange(len(clips)), len(metrics)))
    scores = scores.assign(competitor=np.repeat(metrics, len(clips)), score=clips[metrics].to_numpy(float).T.ravel())
    about = {}
    for metric in metrics:
        # A table may have turned a metric's sign, so its direction is known only in libvmaf's own logs.
        fields = {"kind", "scale", "direction"} if from_logs else {"kind", "scale"}
        wrapper = wrappers.get(find_name(metric, wrappers) or "")
        known = wrapper.model_dump(include=fields) if wrapper else {}
        about[metric] = Competitor(**known, ranked=metric in chosen)
    # A column of opinion scores stays with the clips too: it can be ranked once another target is chosen.
    return clips.drop(columns=[metric for metric in metrics if metric not in LABEL_COLUMNS]), scores, about


def _long(table: Table, options: Options) -> Parts:
    table.need_names("competitor")
    table.drop_repeats(["clip", "dataset", "competitor"])
    table.need_numbers(["score", "runtime_ms", "cpu_ms", "peak_mb", "params", "gflops", *LABEL_COLUMNS])
    frame = table.frame
    if options.labels is None:
        table.notes += panels.no_votes(table.path.name, options.votes)
    if "status" in frame and len(odd := frame["status"].dropna().loc[lambda status: ~status.isin(STATUSES)]):
        raise InputError(f"{table.path}, line {odd.index[0]}: the status {odd.iloc[0]!r} is none of {few(STATUSES)}.")
    frame = tidy(frame)
    by = keys(frame)
    per_clip = [c for c in frame if c not in (*by, *SCORE_COLUMNS, *ABOUT_COLUMNS) or c == "source"]
    grouped = frame.groupby(by, sort=False)
    varying = [column for column in per_clip if grouped[column].nunique().max() > 1]
    if clash := {"source", *LABEL_COLUMNS} & set(varying):
        raise InputError(f"{table.path}: rows of one clip disagree on its {' and '.join(sorted(clash))}.")
    if varying:
        table.notes.append(
            f"{table.path.name}: these columns differ within a clip and were not used: {few(varying, 100)}."
        )
    clips = grouped.first().reset_index()[[*by, *(column for column in per_clip if column not in varying)]]

    names = list(frame["competitor"].unique())
    about = {}
    for name, stated in frame.groupby("competitor", sort=False):
        first = stated.reindex(columns=ABOUT_COLUMNS).iloc[0].dropna()
        try:
            about[name] = Competitor.model_validate(first.to_dict())
        except ValidationError as error:
            raise InputError(f"{table.path}, {name}: {first_problem(error)}.") from error
    # A clip that a competitor has no row for is one that it did not score.
    every = clips[[c for c in (*by, "source") if c in clips]].merge(pd.DataFrame({"competitor": names}), how="cross")
    stated = frame[[c for c in frame if c in (*by, *SCORE_COLUMNS) and c != "source"]]
    return tidy(clips), every.merge(stated, on=[*by, "competitor"], how="left"), about


def open_table(source: Path | pd.DataFrame) -> Table:
    """A file, a folder of libvmaf's logs, or a DataFrame."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source)
    if source.is_dir():
        return logs.read_logs(source)
    logs.refuse_single_log(source)
    table = read_table(source)
    if table.headerless:
        raise InputError(f"{source} has no header row. Add one that names its columns, such as `clip,psnr,vmaf`.")
    return table


def _with_statuses(scores: pd.DataFrame) -> pd.DataFrame:
    """A metric that is empty throughout a data set was never measured there. A gap among its scores is a failure."""
    scores = scores.astype({"score": float, "status": object, "message": object})
    unstated = scores["status"].isna() | (scores["status"] == "ok")
    by = [scores[column] for column in ("dataset", "competitor") if column in scores]
    never = (scores["score"].isna() & unstated).groupby(by).transform("all")
    scores["status"] = scores["status"].fillna("ok")
    scores.loc[unstated & ~np.isfinite(scores["score"]), ["status", "message"]] = [
        "failed",
        "The table has no finite score for it.",
    ]
    scores.loc[never, ["status", "message"]] = ["not_measured", "The table has no score for it."]
    scores.loc[scores["status"] != "ok", "score"] = np.nan
    return scores


def _planned_looks(table: Table) -> list[int]:
    """Of a scores.csv from a run that could stop early. Its intervals must still allow for them."""
    if LOOKS_COLUMN not in table.frame:
        return []
    stated = str(table.frame.pop(LOOKS_COLUMN).iloc[0])
    return [int(word) for word in stated.split("+") if word.isdigit()]


def run_of(table: Table, options: Options, wrappers: Mapping[str, Competitor]) -> Run:
    """A column that is named like one of the `wrappers` is known to be of its kind and on its scale."""
    is_long = {"competitor", "score"} <= set(table.frame)
    if not {"clip", "dis"} & set(table.frame) and not table.path.is_absolute() and not is_long:
        table.frame.insert(0, "clip", [f"row{line}" for line in table.frame.index])  # Of a DataFrame
    table.need_clips()
    if "ref" in table.frame and "source" not in table.frame:
        table.frame["source"] = table.frame["ref"]
        unify_spellings(table, "source")
    looks = _planned_looks(table)
    table.need_numbers([ABSENT_COLUMN])
    n_absent = int(table.frame.pop(ABSENT_COLUMN).fillna(0).max()) if ABSENT_COLUMN in table.frame else 0
    clips, scores, about = _long(table, options) if is_long else _wide(table, options, wrappers)
    by = keys(clips)
    scores = _with_statuses(scores.reindex(columns=[*SCORE_COLUMNS, *by[:-1]]).reset_index(drop=True))
    frames = pd.DataFrame(columns=[*by, "competitor", "frame", "score"])
    path, stamp, digests = table.path, None, {}
    if path.is_absolute():
        stamp = f"{datetime.fromtimestamp(path.stat().st_mtime, UTC):%Y-%m-%d %H:%M} UTC"
    if path.is_absolute() and path.is_file():
        digests[printable(path)] = files.sha256(path)
    info = RunInfo(benchkit=__version__, options=options.chosen(), competitors=about, scored_at=stamp, digests=digests)
    if looks:
        info = info.model_copy(update={"stopping": Stopping(looks=looks, used=sources_of(clips).nunique())})
    corpus = Corpus(tidy(clips), CorpusInfo(options=options.chosen(), notes=table.notes, n_absent=n_absent))
    return Run(corpus, scores, frames, info)
