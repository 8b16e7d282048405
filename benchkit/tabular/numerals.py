"""Numbers as people write them: with decimal commas, thousands marks, units, or a word for missing."""

import math
import re

import pandas as pd

MISSING = r"(?i)|na|#?n/a|nan|null|none|--?|–|—|<na>"
EITHER = r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\D.*)?"  # 1,234 or 1.234: decimals or thousands
UNIT = r"(?i)\s?(db|%|jod|fps|ms|[km]?(?-i:b)(?:ps|it/s|/s))$"  # kB/s is bytes to some and bits to others.

_PLAIN = re.compile(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)")
_DECIMAL_COMMA = re.compile(r"(?i)[+-]?((\d*|\d{1,3}(\.\d{3})+),\d+(e[+-]?\d+)?|[1-9]\d{0,2}(\.\d{3}){2,})")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_UNIT_OR_SPACE = re.compile(rf"{UNIT}|(?<=\d)[ '\u00a0\u202f’](?=\d{{3}}\b)")


def number(cell: str) -> float:
    """NaN if it is none. The mark in a cell that could be `EITHER` is taken as decimal."""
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


def units(cells: pd.Series) -> pd.Series:
    """The unit of each cell in lower case, or "". `kbit/s` is `kbps`."""
    return cells.str.extract(UNIT)[0].fillna("").str.lower().str.replace("b(it)?/s", "bps", regex=True)


def decimal_marks(numbers: pd.Series) -> set[str]:
    """The decimal marks that the first of these cells prove to be in use."""
    sample = numbers.head(2000)
    sure = sample[~sample.str.fullmatch(EITHER)]
    return set(sure.str.extract(r"^[^.,]*([.,])[^.,]*$")[0].dropna())


def are_versions(cells: pd.Series) -> bool:
    """Whether they have both 1.1 and 1.10, which would be one number."""
    return bool(cells[cells.str.fullmatch(r"\d+\.\d+0")].str[:-1].isin(cells).any())
