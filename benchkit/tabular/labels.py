"""Reading opinion scores, given as such or as raw votes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from benchkit.errors import InputError, unknown
from benchkit.schema import VoteMethod
from benchkit.tabular import datasets, matching, summaries
from benchkit.tabular.names import LABEL_COLUMNS, find_name, is_condition
from benchkit.tabular.panels import MOST_VOTE_CELLS, from_votes, no_votes
from benchkit.tabular.tables import Table, read_table
from benchkit.wording import few

_RATER_WORDS = ("rater", "subject", "user", "observer", "viewer", "participant", "worker")
_RATER_COLUMN = re.compile(rf"({'|'.join(_RATER_WORDS)}|subj|vote|s)[ _-]?\d+")
_USUAL_RATES = (15, 24, 25, 30, 50, 60)
_FEWEST_SLIDERS = 6  # Raters whose votes have decimals. Fewer such columns could be several kinds of MOS.
_VOTE_WORDS = ("vote", "rating", "score", "opinion_score", "os")


def default_label(clips: pd.DataFrame) -> str | None:
    """The column of opinion scores that these clips have, if any."""
    order = ("dmos", "mos") if "prefer_dmos" in clips and clips["prefer_dmos"].any() else ("mos", "dmos")
    return next((name for name in order if name in clips and clips[name].notna().any()), None)


def default_labels(clips: pd.DataFrame) -> dict[str | None, str | None]:
    """The `default_label` of each data set."""
    parts = clips.groupby("dataset") if "dataset" in clips else [(None, clips)]
    return {name: default_label(part) for name, part in parts}


def _whole(values: pd.DataFrame) -> pd.Series:
    return ((values % 1 == 0) | values.isna()).all()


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
        scores, notes = from_votes(frame[raters], method, name, frame.get("dataset"))
        table.frame = frame.drop(columns=[*raters, *LABEL_COLUMNS], errors="ignore").join(scores)
        table.notes += notes
        rest = numbers.drop(columns=[*raters, *LABEL_COLUMNS], errors="ignore")
        alike = _whole(rest) & (rest.min() >= frame[raters].min().min()) & (rest.max() <= frame[raters].max().max())
        if passed := [column for column in alike.index[alike] if not is_condition(rest[column])]:
            table.notes.append(
                f"{name}: these columns look like votes but were not read as raters: {few(passed, 12)}. "
                f"If they are, name them like {raters[0]!r}."
            )
    table.need_numbers(LABEL_COLUMNS)


def _widen(table: Table, rater: str, vote: str) -> list[str]:
    """From one row per vote to one row per clip. Returns the raters' columns."""
    table.need_numbers([vote])
    frame = table.frame
    keys = [key for key in ("dataset", "clip") if key in frame]
    if (blank := frame[rater].isna()).any():
        raise InputError(f"{table.path}, line {blank.idxmax()}: the {rater!r} cell is empty.")
    if repeats := frame.duplicated([*keys, rater]).sum():
        table.notes.append(f"{table.path.name}: {repeats} duplicate votes by one rater on one clip were averaged.")
    if len(frame.drop_duplicates(keys)) * frame[rater].nunique() > MOST_VOTE_CELLS:
        raise InputError(
            f"{table.path} is too large: its clips by its raters are over {MOST_VOTE_CELLS:,} cells. "
            "Give each clip's mean as `mos` instead."
        )
    votes = frame.groupby([*keys, rater], sort=False, dropna=False)[vote].mean().unstack()
    about = frame.drop_duplicates(keys)[[*keys, *(["source"] if "source" in frame else [])]]
    taken = {*about, *LABEL_COLUMNS}
    votes.columns = [f"{rater} {n}" if str(n)[0].isdigit() or n in taken else str(n) for n in votes.columns]
    if unused := [column for column in frame if column not in (*about, rater, vote)]:
        table.notes.append(f"{table.path.name}: these columns were not used: {few(unused, 12)}.")
    table.frame = about.join(votes, on=keys)
    return list(votes.columns)


def _from_dataset(path: Path, votes: VoteMethod, *, dmos_falls: bool) -> Table:
    dataset = datasets.parse(path)
    opinions, notes = datasets.opinions(dataset, votes, dmos_falls=dmos_falls)
    sources = {entry.content_id: entry.content_name or Path(entry.path).stem for entry in dataset.ref_videos}
    paths = pd.Series([entry.path for entry in dataset.dis_videos], dtype="str")
    # The published files have placeholders for their folders.
    files = paths.str.replace(r".*[/\\]", "", regex=True)
    frame = pd.DataFrame({"clip": files if files.nunique() == paths.nunique() else paths})
    frame["source"] = [sources[entry.content_id] for entry in dataset.dis_videos]
    frame = frame.join(opinions)
    return Table(path, frame.set_axis(frame.index + 1), notes=notes)


def open_labels(path: Path, votes: VoteMethod = "mean", *, dmos_falls: bool = False) -> Table:
    """The file as it is, before its clips' names and its opinion scores have been found."""
    if path.suffix.lower() == ".py" or datasets.is_dataset(path):
        return _from_dataset(path, votes, dmos_falls=dmos_falls)
    return read_table(path)


def _are_votes(values: pd.DataFrame) -> bool:
    """Raters use one scale. A mean beside its spread and its count does not."""
    if values.shape[1] < (2 if _whole(values).all() else _FEWEST_SLIDERS):
        return False
    means, extent = values.mean(), values.max().max() - values.min().min()
    return bool(means.std() <= 0.25 * extent and (len(values) < 4 or values.nunique().median() > 1))


def _is_dovers_list(values: pd.DataFrame) -> bool:
    """DOVER and FAST-VQA list each clip's duration, frame rate and MOS."""
    if values.shape[1] != 3:
        return False
    is_usual = np.isclose(values.iloc[:, [1]], _USUAL_RATES, rtol=0.02).any(axis=1)
    first, _, last = (values[column] for column in values)
    # A MOS, 24 raters and their spread would look much the same.
    could_be_spread = _whole(values).iloc[1] and last.median() < (first.max() - first.min()) / 2
    could_be_reversed = first.nunique() > 1 and first.between(1, 5).all() and not last.between(1, 5).all()
    return bool(is_usual.mean() > 0.7 and not (_whole(values).iloc[2] or could_be_spread or could_be_reversed))


def _read_without_header(table: Table) -> list[str] | None:
    """Take the one reading that is possible. Returns the raters' columns, if it holds votes."""
    name, columns = table.path.name, table.numeric()
    table.need_numbers(columns)
    values = table.frame[columns]
    is_named = "clip" in table.frame
    varying = [column for column in columns if values[column].nunique() > 1] or columns
    if is_named and (len(varying) == 1 or _is_dovers_list(values)):
        table.frame = table.frame[["clip", varying[-1]]].rename(columns={varying[-1]: "mos"})
        table.notes.append(
            f"{name} has no header. Its column {varying[-1].removeprefix('column')} was read as MOS, where higher "
            "is better, and no other number was used."
        )
        return None
    if len(columns) + is_named < table.frame.shape[1] or not _are_votes(values) or (is_named and len(columns) < 4):
        raise InputError(
            f"{table.path} has no header, and its columns could be read in more than one way. Add a header line, "
            "such as `clip,mos,mos_std`, or `clip,user1,user2` for votes."
        )
    table.notes.append(f"{name} has no header. It was read as votes, with a row per clip and a column per rater.")
    if not is_named:
        table.frame.insert(0, "clip", [f"row{n + 1}" for n in range(len(table.frame))])
        table.notes.append(f"{name} has no clip names, so the clips are called row1, row2 and so on.")
    return columns


def _refuse_row_per_rater(table: Table) -> None:
    header, *others = table.headers.values() or [""]
    is_rater = header.removesuffix("_id") in _RATER_WORDS
    is_all_votes = len(others) > 2 and set(others) <= set(table.numeric()) - {*LABEL_COLUMNS, *_VOTE_WORDS}
    if is_rater and is_all_votes and not any(map(_RATER_COLUMN.fullmatch, others)):
        raise InputError(f"{table.path} has a row for each {header}. Turn it round, so that each clip has a row.")


def as_labels(table: Table, votes: VoteMethod, target: str | None = None) -> Table:
    """One row per clip, with `mos` or `dmos`, from opinion scores or from raw votes, wide or long."""
    raters = _read_without_header(table) if table.headerless else None
    _refuse_row_per_rater(table)
    table.need_clips()
    columns = list(table.frame)
    rater = next(filter(None, (find_name(w + end, columns) for w in _RATER_WORDS for end in ("", "_id", "id"))), None)
    vote = next(filter(None, (find_name(word, columns) for word in _VOTE_WORDS)), None)
    has_means = {"mos", "dmos"} & set(columns) and table.frame["clip"].is_unique
    if rater and vote and not has_means:
        raters = _widen(table, rater, vote)
    table.drop_repeats(["clip", "dataset"])
    named = {"mos", "dmos"} & set(columns) or (target and find_name(target, columns))
    if not (raters or named or sum(bool(_RATER_COLUMN.fullmatch(column)) for column in columns) >= 2):
        raters = _raters_by_name(table)
    if table.headers:  # A dataset file's votes have been folded.
        fold_votes(table, votes, raters)
    if not named and "mos" not in table.frame:
        raise InputError(f"{table.path} has the votes of a single rater. Put them in a column named 'mos'.")
    return table


def read_labels(
    path: str | Path, votes: VoteMethod = "mean", target: str | None = None, clip_column: str | None = None
) -> Table:
    """A file of labels alone, with no clips to match it against."""
    table = open_labels(Path(path), votes)
    if not matching.name_clips(table, clip_column) and clip_column:
        raise unknown("--clip-column", clip_column, table.headers.values())
    return as_labels(table, votes, target)


def _without_summaries(values: pd.DataFrame) -> list[str]:
    """A column headed Max may be a person, so it must also be what its header says."""
    headed = [column for column in values if summaries.names_a_summary(column)]
    rest = values.drop(columns=headed)
    if not headed or rest.shape[1] < 4:  # Among so few, a kind rater could be the highest every time.
        return list(values)
    per_clip = [rest.agg(name, axis=1) for name in ("min", "max", "median", "mean", "sum", "count")]
    derived = [column for column in headed if any(((values[column] - each).abs() <= 0.5).all() for each in per_clip)]
    return [column for column in values if column not in derived]


def _raters_by_name(table: Table) -> list[str]:
    """Columns headed by people's names count as votes only if all are whole numbers on one scale."""
    columns = [c for c in table.numeric() if c not in LABEL_COLUMNS and not is_condition(table.frame[c])]
    table.need_numbers(columns)
    columns = _without_summaries(table.frame[columns])
    values = table.frame[columns]
    if len(columns) >= 3 and _whole(values).all() and values.max().max() <= min(100, 2.5 * values.max().min()):
        table.notes.append(f"{table.path.name}: these columns were read as raters: {', '.join(columns)}.")
        return columns
    raise InputError(
        f"{table.path} has no opinion scores: no 'mos' or 'dmos' column, no rater columns (user1, user2, ...) "
        f"and no 'rater' and 'vote' pair. It has: {few(table.frame.columns, 12)}. --target can name another column."
    )
