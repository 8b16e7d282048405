"""Reading opinion scores, given as such or as raw votes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.tables import datasets, matching
from benchkit.tables.names import LABEL_COLUMNS, RATER, find_name, is_condition, is_whole, usual_role
from benchkit.tables.panels import MOST_VOTE_CELLS, from_votes, no_votes
from benchkit.tables.roles import TOLD
from benchkit.tables.table import Table, from_frame, read_table
from benchkit.tables.text import check_size
from benchkit.wording import few

_RATERS_COLUMN = re.compile(rf"({RATER}|vote|s)[ _-]?\d+")
_RATER, _VOTE = rf"^({RATER})([ _-]?id)?$", r"^(vote|rating|score|opinion[ _-]score|os)$"
_MOST_GRADES = 11  # Columns that are headed by so few numbers could be counts of votes for each grade.
_REPETITION = re.compile(r"rep.*|trial|order|run|round")
_MOST_PANELS = 12
_USUAL_RATES = (15, 24, 25, 30, 50, 60)
_FEWEST_SLIDERS = 6  # Raters whose votes have decimals. Fewer such columns could be several kinds of MOS.


def default_label(clips: pd.DataFrame) -> str | None:
    """The column of opinion scores that these clips have, if any."""
    order = ("dmos", "mos") if "prefer_dmos" in clips and clips["prefer_dmos"].any() else ("mos", "dmos")
    return next((name for name in order if name in clips and clips[name].notna().any()), None)


def default_labels(clips: pd.DataFrame) -> dict[str | None, str | None]:
    """The `default_label` of each data set."""
    parts = clips.groupby("dataset") if "dataset" in clips else [(None, clips)]
    return {name: default_label(part) for name, part in parts}


def has_opinions(frame: pd.DataFrame) -> bool:
    return "mos" in frame or "dmos" in frame


def _raters(table: Table) -> list[str]:
    """The columns that --columns names as votes, or else those headed like `user1`, or by a rater's number alone."""
    frame = table.frame
    if len(told := table.told.get("vote", [])) > 1:
        return told
    if len(numbered := list(filter(str.isdigit, frame))) > _MOST_GRADES:
        return numbered
    raters = list(filter(_RATERS_COLUMN.fullmatch, frame))
    # s1 and s2 could as well be two systems' scores.
    are_systems = has_opinions(frame) and not is_whole(frame.filter(regex=r"^s[ _-]?\d+$").stack())
    return [] if len(raters) < 2 or are_systems else raters


def _fold(table: Table, votes: pd.DataFrame) -> None:
    scores, notes = from_votes(votes, table.options.votes, table.path.name, table.frame.get("dataset"))
    table.mark(LABEL_COLUMNS, "unused", "the votes replace it")
    table.frame = table.frame.drop(columns=list(LABEL_COLUMNS), errors="ignore").join(scores)
    table.notes += notes


def fold_votes(table: Table, raters: list[str] | None = None) -> None:
    """Replace one column per rater by MOS, unless the table already has opinion scores."""
    raters = raters or _raters(table)
    if has_opinions(table.frame) and not raters:
        table.notes += no_votes(table.path.name, table.options.votes)
    elif has_opinions(table.frame) and table.options.votes == "mean":
        table.mark(raters, "unused", "a rater's votes, and the table has opinion scores")
    elif raters:
        table.need_numbers(raters)
        table.mark(raters, "vote", TOLD if "vote" in table.told else "a rater's column")
        _fold(table, table.frame[raters])
    table.frame = table.frame.drop(columns=raters)
    table.need_numbers(LABEL_COLUMNS)


def _fold_long(table: Table) -> None:
    """From one row per vote to one row per clip."""
    table.need_names("rater")
    table.need_numbers(["vote"])
    frame, keys = table.frame, table.keys()
    about = table.keys("source")
    others = frame.columns.difference([*about, "rater", "vote"])
    if repeats := frame.duplicated([*keys, "rater"]).sum():
        for column in [] if "rater" in table.told else others:
            is_few = frame[column].nunique() <= _MOST_PANELS and not _REPETITION.fullmatch(column)
            if is_few and not frame.duplicated([*keys, "rater", column]).any():
                rater = table.readings["rater"].header
                raise InputError(
                    f"{table.path}: raters have several votes on one clip, which {column!r} tells apart. Give "
                    f"--columns dataset={column} to keep such panels apart, rater={rater}+{column} to pool different "
                    f"people, or rater={rater} to average each rater's votes."
                )
        table.note(f"{repeats} duplicate votes by one rater on one clip were averaged.")
    clip = frame.index.to_series().groupby([frame[key] for key in keys], dropna=False).transform("first")
    check_size(table.path, clip.nunique() * frame["rater"].nunique(), MOST_VOTE_CELLS, "clips times raters")
    table.mark(others, "unused", "the table has a row for each vote")
    table.frame = frame.loc[clip.unique(), about]
    _fold(table, frame["vote"].groupby([clip, frame["rater"]], sort=False).mean().unstack())


def _is_dovers_list(values: pd.DataFrame) -> bool:
    """DOVER and FAST-VQA list each clip's duration, frame rate and MOS."""
    if values.shape[1] != 3:
        return False
    first, rate, last = (values[column] for column in values)
    is_usual = np.isclose(rate.to_frame(), _USUAL_RATES, rtol=0.02).any(axis=1).mean() > 0.7
    # A MOS, 24 raters and their spread would look much the same.
    could_be_spread = is_whole(rate) and last.median() < np.ptp(first) / 2
    could_be_reversed = first.nunique() > 1 and first.between(1, 5).all() and not last.between(1, 5).all()
    return bool(is_usual and not (is_whole(last) or could_be_spread or could_be_reversed))


def _are_votes(values: pd.DataFrame, fewest: int) -> bool:
    """Raters use one scale. A mean beside its spread and its count does not."""
    votes = values.stack().dropna()
    is_panel = values.shape[1] >= (fewest if is_whole(votes) else _FEWEST_SLIDERS)
    return bool(is_panel and values.mean().std() <= 0.25 * np.ptp(votes) and values.nunique().median() > 1)


def _read_without_header(table: Table) -> list[str]:
    """Take the one reading that is possible. Returns the raters' columns, if it holds votes."""
    is_named = "clip" in table.frame
    columns = [column for column in table.numeric if column in table.frame]
    table.need_numbers(columns)
    values = table.frame[columns]
    varying = [column for column in columns if values[column].nunique() > 1] or columns
    if is_named and (len(varying) == 1 or _is_dovers_list(values)):
        table.mark(table.frame.columns.drop("clip"), "unused", "it has no header")
        table.assign("mos", varying[-1], "that is the one reading of a list with no header")
        table.frame = table.frame[["clip", "mos"]]
        table.note(f"it has no header. Its {varying[-1]} was read as MOS, where higher is better.", is_weighty=True)
        return []
    if len(columns) + is_named < table.frame.shape[1] or not _are_votes(values, 4 if is_named else 2):
        raise InputError(
            f"{table.path} has no header, and its columns could be read in more than one way. Add a header line, "
            "such as `clip,mos,mos_std`, or `clip,user1,user2` for votes."
        )
    table.note("it has no header. It was read as votes, with a row per clip and a column per rater.", is_weighty=True)
    if not is_named:
        table.frame["clip"] = [f"row{row + 1}" for row in range(len(table.frame))]
    return columns


def _no_opinions(table: Table) -> InputError:
    frame = table.frame
    has_rater_rows = "clip" in frame and re.match(_RATER, table.readings["clip"].header.lower())
    if has_rater_rows or {"mos", "dmos"} & set(map(usual_role, table.cells.iloc[:20, 0].dropna())):
        return InputError(f"{table.path} has a column for each clip. Transpose it, so that each clip has a row.")
    columns = [column for column in frame.select_dtypes("number") if not is_condition(frame[column])]
    return InputError(
        f"{table.path} has no opinion scores: no 'mos' or 'dmos' column, no rater columns (user1, user2, ...) and no "
        f"'rater' and 'vote' pair. It has: {few(frame, 12)}. Name the scores with --columns mos=HEADER. If each of "
        f"these is one rater, and not counts of votes or a summary, give --columns 'vote={'+'.join(columns)}'."
    )


def open_labels(path: Path, options: Options) -> Table:
    """The file as it is, before its clips' names and its opinion scores have been found."""
    if path.suffix.lower() != ".py" and not datasets.is_dataset(path):
        return read_table(path, options)
    dataset = datasets.parse(path)
    opinions, notes = datasets.opinions(dataset, path, options)
    sources = {entry.content_id: entry.content_name or Path(entry.path).stem for entry in dataset.ref_videos}
    paths = pd.Series([entry.path for entry in dataset.dis_videos], dtype="str")
    # The published files have placeholders for their folders.
    files = paths.str.replace(r".*[/\\]", "", regex=True)
    opinions["clip"] = files if files.nunique() == paths.nunique() else paths
    opinions["source"] = [sources[entry.content_id] for entry in dataset.dis_videos]
    table = from_frame(opinions, options.model_copy(update={"votes": "mean"}), path)  # Its votes have been folded.
    table.notes += notes
    return table


def as_labels(table: Table, wanted: set[str]) -> Table:
    """One row per clip, with `mos` or `dmos`, from opinion scores or from raw votes, wide or long.

    `wanted` are the names of the clips that it is for.
    """
    matching.name_clips(table, wanted)
    raters = _read_without_header(table) if table.headerless and not has_opinions(table.frame) else _raters(table)
    frame = table.frame
    long = {"rater": list(frame.filter(regex=_RATER)), "vote": list(frame.filter(regex=_VOTE))}
    if not (raters or all(long.values()) or has_opinions(frame) or find_name(table.options.target or "", frame)):
        raise _no_opinions(table)
    table.need_names("clip")
    if all(long.values()) and not (has_opinions(frame) and frame["clip"].is_unique):
        for role in long.keys() - table.told:
            table.assign(role, role if role in frame else long[role][0], "its header is a usual one")
        _fold_long(table)
    else:
        table.drop_repeats()
        fold_votes(table, raters)
    return table


def read_labels(path: Path, options: Options) -> Table:
    """A file of labels alone, with no clips to match it against."""
    return as_labels(open_labels(path, options), set())
