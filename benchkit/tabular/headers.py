"""Which row of a sheet is its header, among titles, headings over several columns and a row of units."""

import itertools
from collections import Counter

from benchkit.tabular import numerals
from benchkit.tabular.cells import Cell, Rows
from benchkit.tabular.names import NAME_HEADERS, slug, without_unit


def _names_clips(cells: list[Cell]) -> bool:
    return any(slug(str(cell)) in NAME_HEADERS for cell in cells)


def _number_raters(cells: list[Cell]) -> bool:
    """1, 2, 3 and so on, perhaps without the raters who were screened out."""
    if len(cells) < 2 or not all(str(cell).isdecimal() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    steps = {later - earlier for earlier, later in itertools.pairwise(numbers)}
    return (numbers[0] <= 1 and steps == {1}) or (numbers[0] <= 3 and len(numbers) >= 8 and steps <= {1, 2, 3})


def _is_data(row: list[Cell], below: list[list[Cell]]) -> bool:
    """Whether it has a number wherever the rows below have numbers."""
    if all(map(numerals.is_value, row)):
        return True
    numeric = [n for n in range(len(row)) if below and all(n < len(r) and numerals.is_number(r[n]) for r in below)]
    own = [row[n] for n in numeric]
    return bool(own) and all(map(numerals.is_number, own)) and not _number_raters(own)


def _joined(upper: list[Cell], lower: list[Cell]) -> list[Cell] | None:
    """One header from two rows, or None if one of them is something else."""
    columns = list(zip(upper, lower, strict=True))
    with_units = [f"{name} ({str(unit).strip('()[]')})" if unit else name for name, unit in columns]
    if all(without_unit(str(both)) != both for both, unit in zip(with_units, lower, strict=True) if unit):
        return with_units
    # The upper row has some columns' names, and headings that span over the names in the lower.
    names = [below or above for above, below in columns]
    is_title = sum(cell != "" for cell in upper) < 2
    is_clip = upper[0] == "" and any(above != "" and below != "" for above, below in columns)  # One with no scores
    return names if "" in upper and "" in lower and "" not in names and not (is_title or is_clip) else None


def with_one_header(rows: Rows) -> Rows:
    start = next((index for index, (_, cells) in enumerate(rows[:50]) if any(map(numerals.is_number, cells))), 0)
    if start < 2:
        return rows
    width = len(rows[start][1])
    upper, lower = ([*cells, *[""] * width][:width] for _, cells in rows[start - 2 : start])
    has_index = lower[0] == "" and str(rows[start][1][0]) == "0"  # pandas leaves the cell above it empty.
    header = _joined(upper, lower) if any(lower) and not has_index else None
    return [*rows[: start - 2], (rows[start - 1][0], header), *rows[start:]] if header else rows


def header_at(rows: Rows) -> int | None:
    """The index of the header row, below any titles. None if there is no header."""
    top = [cells for _, cells in rows[:50]]
    filled = [sum(cell != "" for cell in cells) for cells in top]
    width = Counter(filled).most_common(1)[0][0]
    # One cell may be empty, as above a pandas index. Of two columns, that would more often be a title.
    is_series = len(top) > 1 and top[0][0] == "" and numerals.is_number(top[1][-1])
    wide = [index for index, count in enumerate(filled) if count >= width - 1 + (width == 2 and not is_series)]
    for index in wide:
        if _names_clips(top[index]):
            # A header of two rows has its first cells merged downward, and the metrics' names in the lower row.
            below = top[index + 1] if index + 1 < len(top) else []
            return index + 1 if _names_clips(below) and below[0] == top[index][0] else index
    return None if _is_data(top[wide[0]], top[wide[0] + 1 : wide[0] + 6]) else wide[0]
