"""Which rows of a table are totals, means and the like, and not clips."""

import math
import re
import statistics
from collections import Counter
from pathlib import Path

from benchkit.errors import InputError
from benchkit.tabular import numerals
from benchkit.tabular.cells import Cell, Rows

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
_LIKE_A_CLIP = re.compile(r"_|\.\w|^(ref|orig)", re.I)  # A hidden reference, too, lies outside the others.
_MOST_FOOTER_ROWS = 8
_COLUMNS_TRIED = 6


def names_a_summary(text: str) -> bool:
    return bool(_SUMMARY.fullmatch(text) or _ALSO_SUMMARY.fullmatch(text))


def _words(cells: list[Cell]) -> list[str]:
    return [str(cell) for cell in cells if not numerals.is_value(cell) and not _FILLER.fullmatch(str(cell))]


def _labelled_summaries(body: Rows) -> dict[int, str]:
    labels, numbered = {}, Counter[str]()
    for line, cells in body:
        texts = (cell for cell in cells if isinstance(cell, str) and not cell[:3].replace(".", "").isdigit())
        if any(map(names_a_summary, texts)):
            words = _words(cells)
            if len(words) == 1:
                labels[line] = words[0]
                numbered[words[0]] += numerals.is_number(cells[0])
            elif not words and isinstance(cells[0], str) and _ALSO_SUMMARY.fullmatch(cells[0]):
                labels[line] = cells[0]
    # A word that recurs among numbered clips is a condition, such as N beside Y.
    labels = {line: label for line, label in labels.items() if numbered[label] < 3}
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
        words = _words(cells)
        is_bare = len(words) < min(2, usual_words) and not any(map(_LIKE_A_CLIP.search, words))
        if is_bare and sum(outside) > max(1, len(outside) / 2):
            raise InputError(
                f"{path}, line {line}: {next(iter(words), 'this row')!r} looks like a summary row, not a clip. "
                "It lacks cells that the others have, and its numbers lie outside theirs. Remove it, or fill it in."
            )
    return found
