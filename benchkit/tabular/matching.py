"""Matching the clip names of two tables, and finding the column that holds them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError
from benchkit.tabular.names import LABEL_COLUMNS, MEDIA_SUFFIXES, same_text
from benchkit.tabular.tables import Table
from benchkit.wording import few


def _without_extension(name: str) -> str:
    name = same_text(name).replace("\\", "/").removeprefix("./")
    return name[: name.rindex(".")] if name.lower().endswith(MEDIA_SUFFIXES) else name


def _bare(name: str) -> str:
    return _without_extension(name).rsplit("/", 1)[-1]


def _loose(name: str) -> str:
    """With no folder, extension or case. A spreadsheet also turns the id 0001 into 1."""
    return re.sub(r"^0+(?=\d+$)", "", _bare(name).lower())


_SPELLINGS: tuple[Callable[[str], str], ...] = (
    same_text,
    _without_extension,
    _bare,
    lambda n: _bare(n).lower(),
    _loose,
)


def _at_odds(*names: str) -> bool:
    """Whether two names state different folders or extensions, rather than one leaving something out."""
    short, long = sorted((f"/{_without_extension(name).lower().lstrip('/')}" for name in names), key=len)
    extensions = {name.lower().rsplit(".", 1)[-1] for name in names if name.lower().endswith(MEDIA_SUFFIXES)}
    return not long.endswith(short) or len(extensions) > 1


def match(clips: pd.DataFrame, other: pd.DataFrame, path: Path) -> tuple[dict[int, int], list[str]]:
    """The row of `other` for each clip, and the doubtful matches. Looser spellings are tried only for what is left."""
    by_dataset = "dataset" in clips and "dataset" in other

    def grouped(frame: pd.DataFrame, column: str, spell: Callable[[str], str]) -> dict[object, list[int]]:
        groups: dict[object, list[int]] = defaultdict(list)
        datasets = frame["dataset"].fillna("") if by_dataset else [""] * len(frame)
        for row, dataset, name in zip(frame.index, datasets, frame[column], strict=True):
            groups[dataset, spell(name)].append(row)
        return groups

    matched: dict[int, int] = {}
    doubtful: list[str] = []
    for column in (name for name in ("clip", "dis") if name in clips):
        for spell in _SPELLINGS:
            if len(matched) in (len(clips), len(other)):
                return matched, doubtful
            all_rows = grouped(clips.dropna(subset=column), column, spell)
            all_lines, taken = grouped(other, "clip", spell), set(matched.values())
            for key, alike in all_rows.items():
                rows = [row for row in alike if row not in matched]
                if not rows or not (lines := [line for line in all_lines[key] if line not in taken]):
                    continue
                if len(rows) > 1 or len(lines) > 1:
                    raise InputError(
                        f"{path}: ambiguous names. {few(other.loc[lines, 'clip'])} (lines "
                        f"{few(lines)}) could be any of the clips {few(clips.loc[rows, 'clip'])}. "
                        "Spell the names in full, or give both tables a 'dataset' column."
                    )
                if _at_odds(*(names := (clips.at[rows[0], column], other.at[lines[0], "clip"]))):
                    if len(alike) > 1 or len(all_lines[key]) > 1:
                        continue  # Here folders or extensions tell clips apart, so these two are merely left over.
                    doubtful.append(" with ".join(names))
                matched[rows[0]] = lines[0]
    return matched, doubtful


def loose_names(names: Iterable[object]) -> set[str]:
    return {_loose(name) for name in set(names) if isinstance(name, str)}


def _counts_rows(values: pd.Series) -> bool:
    return values.dtype.kind == "i" and values.iloc[0] in (0, 1) and bool((values.diff().dropna() == 1).all())


def _unique_text(table: Table) -> list[str]:
    """The columns of text, in which no row repeats another."""
    by = [column for column in ("dataset", "competitor") if column in table.frame]
    never = {*table.numeric(), "source"}
    text = [column for column in candidates(table) if column not in never]
    return [c for c in text if table.frame[c].notna().all() and not table.frame.duplicated([*by, c]).any()]


def candidates(table: Table) -> list[str]:
    """The columns that could name clips: text, or whole numbers."""
    frame, never = table.frame, (*LABEL_COLUMNS, "ref", "dataset", "competitor", "order", "trial")
    return [column for column in frame if frame[column].dtype.kind != "f" and column not in never]


def _has_names(table: Table) -> bool:
    return bool({"clip", "dis"} & set(table.frame) or _unique_text(table))


def possible_names(table: Table) -> set[str]:
    """What it may call its clips. The row numbers of any two tables match, so they count only for want of names."""
    columns = candidates(table)
    if _has_names(table):
        columns = [column for column in columns if not _counts_rows(table.frame[column])]
    return loose_names(name for column in columns for name in table.text(column))


def _matching_column(table: Table, wanted: set[str]) -> str | None:
    found = {column: loose_names(table.text(column)) & wanted for column in candidates(table)}
    most = max(map(len, found.values()), default=0)
    close = [column for column, names in found.items() if names and 2 * len(names) >= most]
    # Numbers can match by chance, so a header's word and then text count for more.
    headed = [column for column in close if column in ("clip", "dis")]
    likely = headed[:1] or [column for column in close if table.frame[column].dtype.kind != "i"] or close
    likely = [column for column in likely if len(found[column]) == max(len(found[other]) for other in likely)]
    if len({tuple(table.text(column).map(_bare, na_action="ignore").str.lower()) for column in likely}) > 1:
        raise InputError(f"{table.path}: each of {few(likely)} could name the clips. Choose one with --clip-column.")
    return likely[0] if likely else None


def name_clips(table: Table, stated: str | None, wanted: set[str] | None = None) -> bool:
    """Give the table its `clip` column: the `stated` one, else the one whose names are most among the `wanted`.

    Returns whether it has the stated column.
    """
    if stated and (column := table.column_headed(stated)):
        table.name_clips_by(column)
        return True
    column = _matching_column(table, wanted) if wanted else None
    why = "since its names match the other table's"
    if column is None and not {"clip", "dis"} & set(table.frame) and len(text := _unique_text(table)) == 1:
        column, why = text[0], "being the only text that differs in every row"
    if column is None and wanted and not _has_names(table):
        numbered = (column for column in candidates(table) if _counts_rows(table.frame[column]))
        column, why = next(numbered, None), "for want of other names"
    if column is not None and column != "clip" and (column != "dis" or "clip" in table.frame):
        table.name_clips_by(column)
        table.notes.append(f"{table.path.name}: the column {column!r} names the clips, {why} (see --clip-column).")
    return False
