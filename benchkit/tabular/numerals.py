"""Numbers as people write them: with decimal commas, thousands marks, or a word for missing."""

import math
import re
from collections.abc import Iterable

from benchkit.tabular.cells import Cell

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "—", "<na>"}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.ASCII)
_COMMA = re.compile(r"[+-]?(\d*|\d{1,3}(\.\d{3})+),\d+(e[+-]?\d+)?|[+-]?\d{1,3}(\.\d{3}){2,}", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1,234 or 1.234: decimals or thousands
_WITH_UNIT = re.compile(r"(.*\d)\s?(db|%|jod|fps|ms|[km]?b(?:ps|it/s|/s))", re.I)
_SIMPLE = re.compile(r"-?(\d+|\d+\.(\d{1,2}|\d{4,})|0\.\d+)", re.ASCII)  # Most cells, and never ambiguous.


def _plain(cell: Cell) -> str:
    if isinstance(cell, str) and _SIMPLE.fullmatch(cell):
        return cell
    return re.sub(r"(?<=\d)[ '\u00a0\u202f’](?=\d{3}\b)", "", str(cell).lower().replace("−", "-"))


def split_unit(cell: Cell) -> tuple[Cell, str]:
    """`38.6 dB` is `38.6` and `db`."""
    found = _WITH_UNIT.fullmatch(cell) if isinstance(cell, str) and not cell[-1:].isdigit() else None
    return (found[1], found[2] if re.search("B(ps|/s)", found[2]) else found[2].lower()) if found else (cell, "")


def is_missing(cell: Cell) -> bool:
    return str(cell).lower() in _MISSING


def is_number(cell: Cell) -> bool:
    if isinstance(cell, str) and _SIMPLE.fullmatch(cell):
        return True
    text = _plain(split_unit(cell)[0])
    return any(pattern.fullmatch(text) for pattern in (_PLAIN, _COMMA, _GROUPED))


def decimal_marks(cells: Iterable[Cell]) -> set[str]:
    """The decimal marks that these cells prove to be in use."""
    marks = set()
    for text in (_plain(cell) for cell in cells if isinstance(cell, str)):
        if _EITHER.fullmatch(text):
            continue
        if _COMMA.fullmatch(text):
            marks.add(",")
        elif _GROUPED.fullmatch(text) or ("." in text and _PLAIN.fullmatch(text)):
            marks.add(".")
    return marks


def parse(cell: Cell, marks: set[str]) -> float:
    if not isinstance(cell, str):
        return float(cell)
    if _SIMPLE.fullmatch(cell):
        return float(cell)
    text = _plain(cell)
    if text in _MISSING:
        return math.nan
    if _EITHER.fullmatch(text):
        if marks == {","} or marks == {"."}:
            (mark,) = marks
            return float(text.replace(mark, "_").replace(",", "").replace(".", "").replace("_", "."))
        raise ValueError("is ambiguous: the mark may set off decimals or thousands. Write plain numbers")
    if _PLAIN.fullmatch(text):
        return float(text)
    if _COMMA.fullmatch(text):
        return float(text.replace(".", "").replace(",", "."))
    if _GROUPED.fullmatch(text):
        return float(text.replace(",", ""))
    raise ValueError("is not a number")


def is_value(cell: Cell) -> bool:
    return is_number(cell) or is_missing(cell)
