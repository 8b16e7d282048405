"""A sheet's header, among titles, headings over several columns and a row of units; and the columns below it."""

import re
import statistics
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError
from benchkit.tables.names import usual_role, without_unit
from benchkit.tables.numerals import is_number
from benchkit.tables.own_csv import as_written
from benchkit.tables.text import Rows

_MOST_ROWS_ABOVE = 50
_NO_HEADING = re.compile(r"|unnamed: \d+(\.\d+)?|index|level_0|#")


def _is_data(row: list[str], below: list[str]) -> bool:
    """Whether it has a number wherever the row below has one. The rising numbers 1, 2, 3 of raters are a header."""
    own = [cell for cell, other in zip(row, below, strict=False) if cell and is_number(other)]
    return bool(own) and all(map(is_number, own)) and own[:3] not in (["1", "2", "3"], ["0", "1", "2"])


def _joined(upper: list[str], lower: list[str]) -> list[str] | None:
    """One header from two rows, or None if one of them is something else."""
    columns = list(zip(upper, lower, strict=False))
    with_units = [f"{name} ({unit.strip('()[]')})" if unit.strip("-") else name for name, unit in columns]
    if all(both in upper or without_unit(both) != both for both in with_units):
        return with_units
    # The upper row has some columns' names, and headings that span over the names in the lower.
    names = [below or above for above, below in columns]
    is_clip = not upper[0] and any(map(all, columns))  # One with no scores, below a header from pandas
    return names if "" in upper and "" in lower and all(names) and not is_clip else None


def split(rows: Rows) -> tuple[list[str] | None, Rows]:
    """The header, if there is one, and the rows below it."""
    top = list(rows.values())[:_MOST_ROWS_ABOVE]
    start = next((at for at, cells in enumerate(top) if any(map(is_number, cells))), 0)
    has_index = top[start][0] == "0"  # pandas leaves the cell above it empty.
    header = _joined(*top[start - 2 : start]) if start > 1 and not has_index else None
    if len(header or ()) < len(top[start]):
        # A title has fewer cells than the rows. A header may lack its first, above a pandas index.
        filled = [sum(map(bool, cells[1:])) for cells in top]
        wide = [at for at, count in enumerate(filled) if 2 * count >= statistics.median_high(filled)]
        naming = [at for at in wide if at < max(start, 5) and {"clip", "dis"} & set(map(usual_role, top[at]))]
        at = naming[0] if naming else max(range(wide[0], max(start, wide[0] + 1)), key=filled.__getitem__)
        header, start = top[at], at + 1
        if start in naming and top[start][0] == header[0]:  # Cells that are merged downward stand in both rows.
            header, start = top[start], start + 1
        elif not naming and _is_data(header, [*top, header][start]):
            header, start = None, at
    # Files that were joined repeat the header.
    return header, {line: cells for line, cells in list(rows.items())[start:] if cells != header}


def named_columns(path: Path, header: list[str] | None, body: Rows) -> tuple[pd.DataFrame, dict[str, str]]:
    """The cells as text, and the header of each column as it was written.

    A column's name is its header in lower case, without a unit unless that is all that tells two apart.
    """
    width = max(map(len, body.values()), default=0)
    header = header or [f"column{at + 1}" for at in range(width)]
    if all(len(cells) == len(header) + 1 and cells[0] == str(row) for row, cells in enumerate(body.values(), 1)):
        header = ["", *header]  # R writes no header cell above its row names.
    for line, cells in body.items():
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                "Is there an unquoted separator in a name or a number?"
            )
    header = [" ".join(as_written(cell).replace("\ufeff", "").split()) for cell in header]
    bare = [without_unit(text).lower() for text in header]
    columns, written = {}, {}
    for at, name in enumerate(bare):
        cells = [as_written(row[at]) if at < len(row) else "" for row in body.values()]
        if _NO_HEADING.fullmatch(name):
            if all(cell.isdigit() or not cell for cell in cells):
                continue  # A pandas index, or an empty margin
            name = f"column{at + 1}"
        elif bare.count(name) > 1:
            name = header[at].lower()
        if name in columns:
            raise InputError(f"{path} has two columns named {name!r}. Rename or remove one.")
        columns[name], written[name] = [cell or None for cell in cells], header[at] or name
    if not body or not columns:
        raise InputError(f"There are no rows below a header in {path}.")
    return pd.DataFrame(columns, list(body), dtype="str"), written
