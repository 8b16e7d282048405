"""Numbers as people write them: with decimal commas, thousands marks, units, or a word for missing."""

import math
import re

import pandas as pd

MISSING = re.compile(r"(?i)|na|#?n/a|nan|null|none|--?|–|—|<na>")
_EITHER = r"^[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\s?[a-zA-Z%]+)?$"  # 1,234 or 1.234: decimals or thousands
_UNIT = r"(?i)\s?(db|%|jod|fps|ms)$"
_PLAIN = re.compile(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)")
_DECIMAL_COMMA = re.compile(r"(?i)[+-]?((\d*|\d{1,3}(\.\d{3})+),\d+(e[+-]?\d+)?|[1-9]\d{0,2}(\.\d{3}){2,})")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_UNIT_OR_SPACE = re.compile(rf"{_UNIT}|(?<=\d)[ '\u00a0\u202f’](?=\d{{3}}\b)")
_SAMPLE = 2000  # Cells that tell what a column is like
_MOST_SETTINGS = 12


def number(cell: str) -> float:
    """NaN if it is none. A mark that could set off decimals or thousands is taken as decimal."""
    if _PLAIN.fullmatch(cell):
        return float(cell)
    text = _UNIT_OR_SPACE.sub("", cell).replace("−", "-")
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    elif _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    return float(text) if _PLAIN.fullmatch(text) else math.nan


def is_number(cell: str) -> bool:
    return not math.isnan(number(cell))


def _filled(cells: pd.Series) -> pd.Series:
    return cells[cells.notna() & ~cells.str.fullmatch(MISSING)]


def _units(cells: pd.Series) -> pd.Series:
    return cells.str.extract(_UNIT)[0].fillna("").str.lower()


def are_versions(cells: pd.Series) -> bool:
    """Whether they have both 1.1 and 1.10, which would be one number."""
    return bool(cells[cells.str.fullmatch(r"\d+\.\d+0")].str[:-1].isin(cells).any())


def are_amounts(cells: pd.Series) -> bool:
    """Whether most are numbers, and not settings such as a stall of 500ms, a loss of 0% or 1%, or version 1.10."""
    filled = _filled(cells).head(_SAMPLE)
    units = set(_units(filled)) - {""}
    recur = filled.nunique() <= min(_MOST_SETTINGS, len(cells) / 2)
    is_setting = units in ({"ms"}, {"fps"}) or (recur and (units or are_versions(filled)))
    return 2 * sum(map(is_number, filled)) >= len(filled) and not is_setting


def decimal_marks(cells: pd.Series) -> set[str]:
    """The decimal marks that these cells prove to be in use."""
    sure = cells.head(_SAMPLE).replace(_EITHER, "", regex=True)
    return set(sure.str.extract(r"^[-+−]?\d*([.,])\d+[^.,]*$")[0].dropna())


def table_marks(cells: pd.DataFrame) -> set[str]:
    """Where no cell proves a mark, it is a point, unless a whole column is like 3,125."""
    columns = [column for _, column in cells.items()]
    has_commas = any(column.head(_SAMPLE).str.fullmatch(r"-?\d+,\d{3}").all() for column in columns)
    return set().union(*map(decimal_marks, columns)) or {"," if has_commas else "."}


def parse(cells: pd.Series, marks: set[str]) -> pd.Series:
    """A column's numbers, with percentages as fractions. Raises `ValueError` with the first problem.

    `marks` are the table's decimal marks, which count where the column proves none.
    """
    filled, marks = _filled(cells), decimal_marks(cells) or marks
    numbers, units = filled.map(number).astype(float), _units(filled)
    either = filled.str.extract(_EITHER)[0].dropna()
    # A bare number among decibels is surely in decibels. Among percentages it could be anything.
    stated = units if "%" in set(units) else units[units != ""]
    problems = {
        "is not a number": numbers.isna(),
        "is ambiguous: the mark may set off decimals or thousands": ~either.isin(marks) | (len(marks) > 1),
        "mixes units with the cells above": stated.ne(stated.shift().fillna(stated)),
    }
    for problem, is_bad in problems.items():
        if is_bad.any():
            raise ValueError(f"line {is_bad.idxmax()}: {cells[is_bad.idxmax()]!r} in column {cells.name!r} {problem}.")
    numbers = numbers.mask(units == "%", numbers / 100).reindex(cells.index)
    return numbers.astype(int) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers
