"""Which row of a sheet is its header, among titles, headings over several columns and a row of units."""

import re
import statistics

from benchkit.tabular.names import usual_role, without_unit
from benchkit.tabular.numerals import MISSING, is_number
from benchkit.tabular.text import Rows

_MOST_ROWS_ABOVE = 50


def _is_data(row: list[str], below: list[str]) -> bool:
    """Whether it has a number wherever the row below has one. The rising numbers 1, 2, 3 of raters are a header."""
    own = [cell for cell, other in zip(row, below, strict=False) if is_number(other)]
    numbers = [int(cell) for cell in own if cell.isdecimal()]
    are_raters = len(numbers) == len(own) > 2 and numbers == sorted(set(numbers)) and numbers[0] <= 1
    return any(map(is_number, own)) and all(is_number(cell) or not cell for cell in own) and not are_raters


def _joined(upper: list[str], lower: list[str]) -> list[str] | None:
    """One header from two rows, or None if one of them is something else."""
    columns = [
        (above, re.sub(rf"(?i)^({MISSING[4:]})$", "", below)) for above, below in zip(upper, lower, strict=False)
    ]
    with_units = [f"{name} ({unit.strip('()[]')})" if unit else name for name, unit in columns]
    if all(without_unit(both) != both for both, (_, unit) in zip(with_units, columns, strict=True) if unit):
        return with_units
    # The upper row has some columns' names, and headings that span over the names in the lower.
    names = [below or above for above, below in columns]
    is_clip = not upper[0] and any(map(all, columns))  # One with no scores, below a header from pandas
    return names if "" in upper and all(names) and not is_clip and (not lower[0] or not upper[0]) else None


def split(rows: Rows) -> tuple[list[str] | None, Rows]:
    """The header, if there is one, and the rows below it."""
    lines, top = list(rows), list(rows.values())[:_MOST_ROWS_ABOVE]
    start = next((at for at, cells in enumerate(top) if any(map(is_number, cells))), 0)
    has_index = top[start][0] == "0"  # pandas leaves the cell above it empty.
    header = _joined(*top[start - 2 : start]) if start > 1 and not has_index else None
    if not header or len(header) < len(top[start]):
        # A title has fewer cells than the rows. A header may lack one, above a pandas index.
        filled = [sum(map(bool, cells)) + (not cells[0]) for cells in top]
        usual = statistics.mode(reversed(filled))
        wide = [at for at, count in enumerate(filled) if count >= usual or count > max(1, usual / 2)]
        naming = [at for at in wide[:3] if {"clip", "dis"} & set(map(usual_role, top[at]))]
        at = naming[0] if naming else wide[0]
        # Cells that are merged downward stand in both rows of a header.
        at += at + 1 in naming and top[at][0] == top[at + 1][0]
        if not naming and _is_data(top[at], top[min(at + 1, len(top) - 1)]):
            return None, {line: rows[line] for line in lines[at:]}
        header, start = top[at], at + 1
    # Files that were joined repeat the header.
    return header, {line: rows[line] for line in lines[start:] if rows[line] != header}
