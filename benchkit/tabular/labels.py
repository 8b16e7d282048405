"""Opinion scores: reading them, and joining them to clips by name."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchkit.errors import InputError
from benchkit.schema import VoteMethod
from benchkit.tabular.tables import Table, few, find_name, read_table, same_text
from benchkit.tabular.votes import opinion_scores

LABEL_COLUMNS = ("mos", "dmos", "mos_std", "mos_ci95", "n_ratings")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".m2ts", ".mts", ".mpg", ".mpeg", ".mxf", ".flv"),
    *(".nut", ".ogv", ".wmv", ".y4m", ".yuv", ".raw", ".264", ".h264", ".265", ".h265", ".hevc", ".266", ".vvc"),
    *(".ivf", ".obu"),
)

_RATER_WORDS = ("rater", "subject", "user", "observer", "viewer", "participant", "worker")
_RATER_COLUMN = re.compile(rf"({'|'.join(_RATER_WORDS)}|subj|vote|s)[ _-]?\d+")
_VOTE_WORDS = ("vote", "rating", "score", "opinion_score", "os")


def default_label(clips: pd.DataFrame) -> str | None:
    """The column of opinion scores that these clips have, if any."""
    return next((name for name in ("mos", "dmos") if name in clips and clips[name].notna().any()), None)


def fold_votes(table: Table, method: VoteMethod, raters: list[str] | None = None) -> None:
    """Replace one column per rater by MOS, unless the table already has opinion scores."""
    frame = table.frame
    raters = raters or [column for column in frame if _RATER_COLUMN.fullmatch(column)]
    if len(raters) >= 2:
        table.frame = frame.drop(columns=raters)
        if method != "mean" or not {"mos", "dmos"} & set(frame):
            table.need_numbers(raters)
            stated = table.frame.drop(columns=list(LABEL_COLUMNS), errors="ignore")
            scores, notes = from_votes(frame[raters], method, frame.get("dataset"))
            table.frame = stated.join(scores)
            table.notes += notes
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
    if "clip" not in table.frame:
        table.frame = table.frame.rename(columns={"dis": "clip"})
    table.need_names("clip")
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
    columns = table.numeric()
    table.need_numbers(columns)
    values = table.frame[columns]
    whole = bool(((values % 1 == 0) | values.isna()).all().all())
    if len(columns) >= 3 and whole and values.max().max() <= min(100, 2.5 * values.max().min()):
        table.notes.append(f"{table.path.name}: these columns were read as raters: {few(columns)}.")
        return columns
    raise InputError(
        f"{table.path} has no opinion scores: no 'mos' or 'dmos' column, no rater columns (user1, user2, ...) "
        f"and no 'rater' and 'vote' pair. It has: {few(table.frame.columns, 12)}. --target can name another column."
    )


def _without_extension(name: str) -> str:
    name = same_text(name).replace("\\", "/").removeprefix("./")
    return name[: name.rindex(".")] if name.lower().endswith(VIDEO_SUFFIXES) else name


def _bare(name: str) -> str:
    return _without_extension(name).rsplit("/", 1)[-1]


_SPELLINGS: tuple[Callable[[str], str], ...] = (same_text, _without_extension, _bare, lambda n: _bare(n).lower())


def _match(clips: pd.DataFrame, labels: Table) -> dict[int, int]:
    """The label line for each clip. Looser spellings are tried only for what is still unmatched."""
    by_dataset = "dataset" in clips and "dataset" in labels.frame

    def grouped(frame: pd.DataFrame, column: str, spell: Callable[[str], str]) -> dict[object, list[int]]:
        groups: dict[object, list[int]] = defaultdict(list)
        datasets = frame["dataset"].fillna("") if by_dataset else [""] * len(frame)
        for row, dataset, name in zip(frame.index, datasets, frame[column], strict=True):
            groups[dataset, spell(name)].append(row)
        return groups

    matched: dict[int, int] = {}
    for column in (name for name in ("clip", "dis") if name in clips):
        for spell in _SPELLINGS:
            free = grouped(labels.frame.drop(index=list(matched.values())), "clip", spell)
            for key, rows in grouped(clips.drop(index=list(matched)).dropna(subset=column), column, spell).items():
                if lines := free.get(key):
                    if len(rows) > 1 or len(lines) > 1:
                        raise InputError(
                            f"{labels.path}: ambiguous names. {few(labels.frame.loc[lines, 'clip'])} (lines "
                            f"{few(lines)}) could be any of the clips {few(clips.loc[rows, 'clip'])}. "
                            "Spell the names in full, or give both tables a 'dataset' column."
                        )
                    matched[rows[0]] = lines[0]
    return matched


def join(clips: pd.DataFrame, labels: Table, target: str | None = None) -> tuple[pd.DataFrame, list[str]]:
    """`clips` with the labels' opinion scores in place of its own, and notes on what did not match."""
    matched = _match(clips, labels)
    name = labels.path.name
    if not matched:
        raise InputError(
            f"No clip name in {labels.path} matches. It has names like {few(labels.frame['clip'], 2)}; "
            f"the clips are called {few(clips['clip'], 2)}."
        )
    notes = [*labels.notes]
    if len(bare := clips["clip"].drop(index=list(matched))):
        notes.append(f"{len(bare)} clips are unmatched in {name} and have no label: {few(bare)}.")
    if len(spare := labels.frame["clip"].drop(index=list(matched.values()))):
        notes.append(f"{len(spare)} rows of {name} are unmatched by any clip: {few(spare)}.")

    wanted = [c for c in (*LABEL_COLUMNS, find_name(target or "", labels.frame)) if c and c in labels.frame]
    labels.need_numbers(wanted)
    if {"mos", "dmos"} & set(wanted):
        if {"mos", "dmos"} & set(clips):
            notes.append(f"The opinion scores are those of {name}, not the ones that came with the clips.")
        clips = clips.drop(columns=list(LABEL_COLUMNS), errors="ignore")
    text = [c for c in labels.frame if c not in clips and c not in labels.numeric() and c not in ("ref", "dis")]
    found = labels.frame.loc[list(matched.values()), list(dict.fromkeys([*wanted, *text]))]
    return clips.drop(columns=wanted, errors="ignore").join(found.set_axis(list(matched))), notes
