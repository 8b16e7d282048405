"""Reading opinion scores, given as such or as raw votes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from benchkit.errors import InputError
from benchkit.schema import VoteMethod
from benchkit.stats.votes import opinion_scores
from benchkit.tabular.tables import Table, find_name, read_table
from benchkit.wording import few

LABEL_COLUMNS = ("mos", "dmos", "mos_std", "mos_ci95", "n_ratings")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".m2ts", ".mts", ".mpg", ".mpeg", ".mxf", ".flv"),
    *(".nut", ".ogv", ".wmv", ".y4m", ".yuv", ".raw", ".264", ".h264", ".265", ".h265", ".hevc", ".266", ".vvc"),
    *(".ivf", ".obu"),
)

_RATER_WORDS = ("rater", "subject", "user", "observer", "viewer", "participant", "worker")
_RATER_COLUMN = re.compile(rf"({'|'.join(_RATER_WORDS)}|subj|vote|s)[ _-]?\d+")
# Numbers that describe a clip or its votes, and are neither a metric nor a rater.
CONDITION = re.compile(
    r"(.*[_ ])?(width|height|resolution|fps|framerate|rate|crf|qp|cq|[km]?bps|bitrate|k?bytes|size|duration|"
    r"frames|depth|bitdepth|preset|gop|id|ms|var|test|session)"
)
_VOTE_WORDS = ("vote", "rating", "score", "opinion_score", "os")


def default_label(clips: pd.DataFrame) -> str | None:
    """The column of opinion scores that these clips have, if any."""
    return next((name for name in ("mos", "dmos") if name in clips and clips[name].notna().any()), None)


def _whole(values: pd.DataFrame) -> pd.Series:
    return ((values % 1 == 0) | values.isna()).all()


def no_votes(name: str, method: VoteMethod) -> list[str]:
    return [] if method == "mean" else [f"--votes {method} does not apply to {name}, which has no raw votes."]


def fold_votes(table: Table, method: VoteMethod, raters: list[str] | None = None) -> None:
    """Replace one column per rater by MOS, unless the table already has opinion scores."""
    frame, name = table.frame, table.path.name
    stated, numbers = bool({"mos", "dmos"} & set(frame)), frame.select_dtypes("number")
    if not raters:
        raters = [column for column in frame if _RATER_COLUMN.fullmatch(column)]
        # s1 and s2 could as well be two systems' scores.
        if stated and not _whole(numbers.filter(regex=r"^s[ _-]?\d+$")).all():
            raters = []
    if len(raters) < 2:
        table.notes += no_votes(name, method) if stated else []
    elif stated and method == "mean":
        table.frame = frame.drop(columns=raters)
        table.notes.append(f"{name} has opinion scores, so its raters' columns were not used: {few(raters, 3)}.")
    else:
        table.need_numbers(raters)
        scores, notes = from_votes(frame[raters], method, frame.get("dataset"))
        table.frame = frame.drop(columns=[*raters, *LABEL_COLUMNS], errors="ignore").join(scores)
        table.notes += notes
        rest = numbers.drop(columns=[*raters, *LABEL_COLUMNS], errors="ignore")
        alike = _whole(rest) & (rest.min() >= frame[raters].min().min()) & (rest.max() <= frame[raters].max().max())
        if passed := [column for column in alike.index[alike] if not CONDITION.fullmatch(column)]:
            table.notes.append(
                f"{name}: these columns look like votes but were not read as raters: {few(passed, 12)}. "
                f"If they are, name them like {raters[0]!r}."
            )
    table.need_numbers(LABEL_COLUMNS)


def from_votes(
    votes: pd.DataFrame, method: VoteMethod, datasets: pd.Series | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Each data set has its own panel, even if the raters' names recur."""
    panels = [("", votes)] if datasets is None else votes.groupby(datasets.fillna(""), sort=False)
    parts = {name: opinion_scores(panel.replace([np.inf, -np.inf], np.nan), method) for name, panel in panels}
    notes = [f"{name}: {how}" if name else how for name, (_, how) in parts.items()]
    return pd.concat(scores for scores, _ in parts.values()), notes


def _widen(table: Table, rater: str, vote: str) -> list[str]:
    """From one row per vote to one row per clip. Returns the raters' columns."""
    table.need_numbers([vote])
    frame = table.frame
    keys = [key for key in ("dataset", "clip") if key in frame]
    if (blank := frame[rater].isna()).any():
        raise InputError(f"{table.path}, line {blank.idxmax()}: the {rater!r} cell is empty.")
    if repeats := frame.duplicated([*keys, rater]).sum():
        table.notes.append(f"{table.path.name}: {repeats} duplicate votes by one rater on one clip were averaged.")
    votes = frame.groupby([*keys, rater], sort=False, dropna=False)[vote].mean().unstack()
    votes.columns = [f"{rater} {name}" if str(name)[0].isdigit() else str(name) for name in votes.columns]
    about = frame.drop_duplicates(keys)[[*keys, *(["source"] if "source" in frame else [])]]
    table.frame = about.join(votes, on=keys)
    return list(votes.columns)


def read_labels(path: str | Path, votes: VoteMethod = "mean", target: str | None = None) -> Table:
    """One row per clip, with `mos` or `dmos`, from opinion scores or from raw votes, wide or long."""
    table = read_table(Path(path))
    raters = None
    if table.headerless:
        raters = list(table.frame)
        table.frame.insert(0, "clip", [f"row{n + 1}" for n in range(len(table.frame))])
        table.notes.append(
            f"{table.path.name} has no header or clip names. It was read as votes, one row per clip, "
            "and the clips are called row1, row2 and so on."
        )
    table.need_clips()
    columns = list(table.frame)
    rater = next(filter(None, (find_name(w + end, columns) for w in _RATER_WORDS for end in ("", "_id"))), None)
    vote = next(filter(None, (find_name(word, columns) for word in _VOTE_WORDS)), None)
    if rater and vote:
        raters = _widen(table, rater, vote)
    table.drop_repeats(["clip", "dataset"])
    named = {"mos", "dmos"} & set(columns) or (target and find_name(target, columns))
    if not (raters or named or sum(bool(_RATER_COLUMN.fullmatch(column)) for column in columns) >= 2):
        raters = _raters_by_name(table)
    fold_votes(table, votes, raters)
    if not named and "mos" not in table.frame:
        raise InputError(f"{table.path} has the votes of a single rater. Put them in a column named 'mos'.")
    return table


def _raters_by_name(table: Table) -> list[str]:
    """Columns headed by people's names count as votes only if all are whole numbers on one scale."""
    columns = [c for c in table.numeric() if c not in LABEL_COLUMNS and not CONDITION.fullmatch(c)]
    table.need_numbers(columns)
    values = table.frame[columns]
    if len(columns) >= 3 and _whole(values).all() and values.max().max() <= min(100, 2.5 * values.max().min()):
        table.notes.append(f"{table.path.name}: these columns were read as raters: {', '.join(columns)}.")
        return columns
    raise InputError(
        f"{table.path} has no opinion scores: no 'mos' or 'dmos' column, no rater columns (user1, user2, ...) "
        f"and no 'rater' and 'vote' pair. It has: {few(table.frame.columns, 12)}. --target can name another column."
    )
