"""Which rows of a sheet are its header and its clips, and which are titles and totals."""

import itertools
import math
import re
import statistics
from collections import Counter
from pathlib import Path

from benchkit.errors import InputError
from benchkit.tabular import numerals
from benchkit.tabular.cells import Cell, Rows
from benchkit.tabular.names import NAME_HEADERS, slug, without_unit

_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|overall|median|variance|"
    r"std?|(std?\.?|standard) ?(dev(iation)?|err(or)?)|\d\d ?% ci|(\d\d ?% )?confidence interval|"
    r"(p?lcc|pcc|sro?cc|kro?cc|rmse|correlation|"
    r"(pearson|spearman|kendall)('s)?( (r|rho|tau|correlation))?)( (vs\.?|with) \w+)?|"
    r"gesamt|summe|mittelwert|durchschnitt|moyenne|somme|promedio|totale|合计|总计|平均|合計|итого)\.?:?",
    re.I,
)
_ALSO_SUMMARY = re.compile(r"(min|max)(imum)?:?|count:?|n:?|\d\d%", re.I)  # Alone, these could be clips.
_IN_LABEL = re.compile(r"(?<![a-z])((sub-?)?total|sum|mean|average|avg|mittelwert|ergebnis|moyenne)(?![a-z])", re.I)
_FILLER = re.compile(r"all( \w+)?|alle|\*", re.I)
_MOST_FOOTER_ROWS = 8
_COLUMNS_TRIED = 6


def names_a_summary(text: str) -> bool:
    return bool(_SUMMARY.fullmatch(text) or _ALSO_SUMMARY.fullmatch(text))


def _is_value(cell: Cell) -> bool:
    return numerals.is_number(cell) or numerals.is_missing(cell)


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
    if all(map(_is_value, row)):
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


def _words(cells: list[Cell]) -> list[str]:
    return [str(cell) for cell in cells if not _is_value(cell) and not _FILLER.fullmatch(str(cell))]


def _labelled_summaries(body: Rows) -> dict[int, str]:
    labels = {}
    for line, cells in body:
        texts = (cell for cell in cells if isinstance(cell, str) and not cell[:3].replace(".", "").isdigit())
        if any(map(names_a_summary, texts)):
            words = _words(cells)
            if len(words) == 1:
                labels[line] = words[0]
            elif not words and isinstance(cells[0], str) and _ALSO_SUMMARY.fullmatch(cells[0]):
                labels[line] = cells[0]
    if not labels or 2 * len(labels) > len(body):
        return {}
    if any(map(_SUMMARY.fullmatch, labels.values())):
        return labels
    columns = _finite(_columns([row for row in body if row[0] not in labels]))
    return labels if any(_is_extreme_or_count(cells, columns) for line, cells in body if line in labels) else {}


def _is_extreme_or_count(cells: list[Cell], columns: list[list[float]]) -> bool:
    """Whether each of its numbers is its column's least, or each its greatest, or each its count."""
    stated = [(_number(cells, n), values) for n, values in enumerate(columns) if values]
    stated = [(value, values) for value, values in stated if math.isfinite(value)]
    return any(
        all(math.isclose(value, summary(values), rel_tol=0.01) for value, values in stated)
        for summary in (min, max, len)
    )


def _number(cells: list[Cell], column: int) -> float:
    try:
        cell = cells[column]
        return numerals.parse(numerals.split_unit(cell)[0], {"," if "," in str(cell) else "."})
    except (IndexError, ValueError):
        return math.nan


def _sums_up(cells: list[Cell], columns: list[list[float]]) -> bool:
    """Whether each of its numbers is its column's total, or each its mean, as far as it was rounded."""
    stated = [(_number(cells, n), values, str(cells[n])) for n, values in enumerate(columns[: len(cells)])]
    stated = [entry for entry in stated if math.isfinite(entry[0]) and len(set(entry[1])) > 2]
    for summary in (math.fsum, statistics.fmean):
        chance = 1.0
        for value, values, text in stated:
            rounding = max(0.51 * 10.0 ** -len(re.sub(r"^[^.,]*[.,]?|\D", "", text)), 1e-9 * abs(value))
            if abs(value - summary(values)) > rounding:
                break
            outside = not min(values) <= value <= max(values)
            chance *= 1e-3 if outside else min(1, 4 * rounding / (max(values) - min(values)))
        else:
            if chance < 1e-4:  # A real clip could hardly land on all of them.
                return True
    return False


def _columns(rows: Rows) -> list[list[float]]:
    """The numbers of the last few columns that have any. Those tell as much as all of them, and are quicker."""
    width = max(len(cells) for _, cells in rows)
    numeric = [n for n in range(width) if math.isfinite(_number(rows[0][1], n))][-_COLUMNS_TRIED:]
    return [[_number(cells, n) for _, cells in rows] if n in numeric else [] for n in range(width)]


def _finite(columns: list[list[float]]) -> list[list[float]]:
    return [[value for value in column if math.isfinite(value)] for column in columns]


def _subtotals(body: Rows) -> dict[int, str]:
    """Rows such as `park Average`, which sum up the rows just above them."""
    found: dict[int, str] = {}
    block: Rows = []
    for line, cells in body:
        label = next((cell for cell in cells[:3] if isinstance(cell, str) and _IN_LABEL.search(cell)), None)
        if label and block and _sums_up(cells, _finite(_columns(block))):
            found[line], block = label, []
        else:
            block.append((line, cells))
    return found


def summary_rows(body: Rows, path: Path) -> dict[int, str]:
    """The lines of totals and the like, with their labels. One would pass for a clip, and lift every PLCC to 1."""
    found = _labelled_summaries(body)
    rest = [row for row in body if row[0] not in found]
    # A column such as `pooling` may say "mean" in every row.
    if 2 * sum(any(_IN_LABEL.search(str(cell)) for cell in cells[:3]) for _, cells in rest) < len(rest):
        found |= _subtotals(rest)
        rest = [row for row in rest if row[0] not in found]
    if len(rest) < 5:
        return found
    if _sums_up(rest[0][1], _finite(_columns(rest[1:]))):
        line, cells = rest.pop(0)
        found[line] = next(iter(_words(cells)), "unnamed")
    table = _columns(rest)
    usual_words = min(len(_words(cells)) for _, cells in rest[: min(50, max(2, len(rest) - _MOST_FOOTER_ROWS))])
    for start in range(max(4, len(rest) - _MOST_FOOTER_ROWS), len(rest)):
        line, cells = rest[start]
        columns = _finite([column[:start] for column in table])
        if _sums_up(cells, columns):
            footer = [row for row in rest[start:] if _sums_up(row[1], columns) or len(_words(row[1])) < usual_words]
            return found | {line: next(iter(_words(cells)), "unnamed") for line, cells in footer}
        own = [(column[start], above) for column, above in zip(table, columns, strict=True) if above]
        outside = [not min(above) <= value <= max(above) for value, above in own if math.isfinite(value)]
        if len(_words(cells)) < usual_words and sum(outside) > max(1, len(outside) / 2):
            raise InputError(
                f"{path}, line {line}: {next(iter(_words(cells)), 'this row')!r} looks like a summary row, not a clip. "
                "It lacks cells that the others have, and its numbers lie outside theirs. Remove it, or fill it in."
            )
    return found
