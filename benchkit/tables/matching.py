"""Matching the clip names of two tables, and finding the column that holds them."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError
from benchkit.tables.names import LABEL_COLUMNS
from benchkit.tables.spellings import same_text, without_extension
from benchkit.tables.table import Table
from benchkit.wording import few

_CODEC = re.compile(r"(lib)?([hx]\.?26\d|vp\d|(svt-?)?av1|hevc|avc|vvc)")
_TIME = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ]|$)|\d\d?:\d\d"


def _path(name: str) -> str:
    return without_extension(same_text(name)).replace("\\", "/").removeprefix("./")


def _tail(name: str, depth: int = 1) -> str:
    """The last parts of a path, with no extension or case. A spreadsheet also turns the id 0001 into 1."""
    return re.sub(r"^0+(?=\d+$)", "", "/".join(_path(name).lower().split("/")[-depth:]))


def _folder(name: str) -> str:
    return _tail(name, 2).rpartition("/")[0]


_SPELLINGS: tuple[Callable[[str], str], ...] = (same_text, _path, *(partial(_tail, depth=n) for n in (4, 3, 2, 1)))


def _at_odds(names: tuple[str, str]) -> bool:
    """Whether two names state different folders or extensions, rather than one leaving something out."""
    short, long = sorted((f"/{_path(name).lower().lstrip('/')}" for name in names), key=len)
    extensions = {name.lower().removeprefix(without_extension(name.lower())) for name in names} - {""}
    return not long.endswith(short) or len(extensions) > 1


def _grouped(names: pd.Series, datasets: pd.Series, spell: Callable[[str], str]) -> dict[object, pd.Index]:
    return names.groupby([datasets, names.map(spell)]).groups


def match(clips: pd.DataFrame, other: pd.DataFrame, path: Path) -> tuple[dict[int, int], list[str]]:
    """The row of `other` for each clip, and the doubtful matches. Looser spellings are tried only for what is left.

    Two different folders are ignored, unless folders tell clips apart: both tables have one of them, or both are
    named after codecs.
    """
    has_datasets = "dataset" in clips and "dataset" in other
    our_sets, their_sets = (t["dataset"].fillna("") if has_datasets else pd.Series("", t.index) for t in (clips, other))
    matched: dict[int, int] = {}
    doubtful: list[str] = []
    for column in clips.filter(["clip", "dis"]):
        ours, theirs = clips[column].dropna(), other["clip"]
        shared = set(map(_folder, ours)) & set(map(_folder, theirs))
        for spell in _SPELLINGS:
            if len(matched) in (len(clips), len(other)):
                break
            all_lines, taken = _grouped(theirs, their_sets, spell), set(matched.values())
            for key, alike in _grouped(ours, our_sets, spell).items():
                rows = [row for row in alike if row not in matched]
                if not rows or not (lines := [line for line in all_lines.get(key, ()) if line not in taken]):
                    continue
                names = ours[rows[0]], theirs[lines[0]]
                folders = set(map(_folder, names)) - {""}
                if len(folders) > 1 and (folders & shared or all(map(_CODEC.fullmatch, folders))):
                    continue
                if len(rows) > 1 or len(lines) > 1:
                    raise InputError(
                        f"{path}: ambiguous names. {few(theirs[lines])} (lines {few(lines)}) could be any of the "
                        f"clips {few(ours[rows])}. Spell the names in full, or give both tables a 'dataset' column."
                    )
                if _at_odds(names):
                    if len(alike) > 1 or len(all_lines[key]) > 1:
                        continue  # Here folders or extensions tell clips apart, so these two are merely left over.
                    doubtful.append(" with ".join(names))
                matched[rows[0]] = lines[0]
    return matched, doubtful


def loose_names(names: Iterable[object]) -> set[str]:
    return {_tail(name) for name in set(names) if isinstance(name, str)}


def candidates(table: Table) -> list[str]:
    """The columns that could name clips: text, or whole numbers."""
    never = (*LABEL_COLUMNS, "source", "ref", "dataset", "competitor", "order", "trial", *table.told)
    return [column for column in table.frame if column not in never and table.frame[column].dtype.kind != "f"]


def _is_unique(table: Table, column: str) -> bool:
    rows = table.frame.filter([column, "dataset", "competitor", "rater", "frame"])
    return not (rows[column].hasnans or rows.duplicated().any())


def _own_names(table: Table) -> list[str]:
    """The column that is headed as the clips' names, or else those of text that differs in every row."""
    if headed := list(table.frame.filter(["clip", "dis"])):
        return headed[:1]
    text = [column for column in candidates(table) if column not in table.numeric and _is_unique(table, column)]
    return [column for column in text if not table.frame[column].str.match(_TIME).all()]


def possible_names(table: Table) -> set[str]:
    """What it may call its clips. The row numbers of any two tables match, so they do not count."""
    numbers = table.frame.select_dtypes("integer")
    counters = numbers.columns[(numbers.diff()[1:] == 1).all() & (numbers.min() <= 1)]
    columns = ["clip"] if "clip" in table.told else table.frame[candidates(table)].columns.difference(counters)
    return loose_names(table.cells[columns].stack())


def _matching_columns(table: Table, wanted: set[str]) -> list[str]:
    """Numbers can match by chance, and a column that repeats names no clips. So those count for less."""
    counts = {column: len(loose_names(table.cells[column]) & wanted) for column in candidates(table)}
    ranks = {
        column: (column == "clip", column == "dis", column not in table.numeric, _is_unique(table, column), count)
        for column, count in counts.items()
        if count and 2 * count >= max(counts.values())
    }
    return [column for column in ranks if ranks[column] == max(ranks.values())]


def name_clips(table: Table, wanted: set[str]) -> None:
    """Give the table its `clip` column, unless it was told one: above all, the one whose names are the `wanted`."""
    if "clip" in table.told:
        return
    columns, why = _matching_columns(table, wanted), "its names match the other table's"
    if not columns:
        columns, why = _own_names(table), "the only names that differ in every row"
    if len({tuple(table.cells[column].map(_tail, na_action="ignore")) for column in columns}) > 1:
        raise InputError(
            f"{table.path}: each of {few(columns)} could name the clips. Choose one, as in --columns clip={columns[0]}."
        )
    if columns and columns[0] != "clip":
        table.assign("clip", columns[0], why, keep=columns[0] == "dis" and "clip" in table.frame)
