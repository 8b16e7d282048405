"""From a CSV, TSV, xlsx or JSON file, or a DataFrame, to rows of cells."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

import clevercsv
import pandas as pd

from benchkit.errors import InputError
from benchkit.tables.names import usual_role
from benchkit.tables.text import Rows, check_size, decode, read_bytes, to_cell

_SAMPLE_LINES = 50
_NUMBER_AT_AN_END = re.compile(r"^(-?[\d.]+)\s+|\s+(-?[\d.]+)$")


def read_rows(path: Path) -> Rows:
    """The rows that are not empty."""
    data = read_bytes(path)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old Excel file (.xls). Save it as .xlsx or CSV.")
    if data.startswith(b"MATLAB"):
        raise InputError(
            f"{path} is a MATLAB file, whose variables do not say what they hold. Save the clips' names and scores "
            "as CSV with a header, such as `clip,mos`: by writetable in MATLAB, or scipy.io.loadmat and pandas."
        )
    if data.startswith(b"PK\x03\x04"):
        from benchkit.tables.workbook import read_sheet

        rows = read_sheet(path, data)
    else:
        text = re.sub("[\0\x1a]", "", decode(path, data))  # Padding, and the end of a DOS file
        is_json = path.suffix.lower() == ".json" or re.match(r"\s*(\{\s*\"|\[\s*[\[{])", text)
        rows = _json(path, text) if is_json else _delimited(path, text)
    rows = {line: cells for line, cells in rows.items() if any(cells)}
    if not rows:
        raise InputError(f"{path} is empty.")
    check_size(path, len(rows) * max(map(len, rows.values())))
    return rows


def _delimited(path: Path, text: str) -> Rows:
    text = re.sub(r'(?m)^("?sep=|# |```)[^\r\n]*', "", text)  # Excel's hint, comments and code fences
    check_size(path, max(map(text.count, ",;\t|")) + text.count("\n"))  # Parsed, a cell takes many times its length.
    lines = [line.strip(" ") for line in text.splitlines()]
    dialect = clevercsv.Detector().detect("\n".join(filter(None, lines[:_SAMPLE_LINES])), delimiters=",;\t|")
    delimiter = dialect.delimiter if dialect else ","
    if not delimiter:
        return _spaced(lines)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows: Rows = {}
    try:
        for row in reader:
            if any("\n" in cell and cell.count(delimiter) >= max(2, len(row) - 1) for cell in row):
                raise csv.Error("one cell holds whole rows")
            rows[reader.line_num] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}, line {len(rows) + 1}: {error}. Is a quote opened and not closed?") from error
    return rows


def _spaced(lines: list[str]) -> Rows:
    """Columns set apart by spaces alone. Unless all rows have as many, each is a name, perhaps beside a number."""
    is_regular = len({len(line.split()) for line in lines if line}) == 1
    split = str.split if is_regular else _NUMBER_AT_AN_END.split
    return {number: [cell.strip('"') for cell in split(line) if cell] for number, line in enumerate(lines, 1)}


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that is named, or holds text, becomes a column."""
    has_names = any(frame.index.names) or frame.index.dtype.kind not in "iu"
    return frame.reset_index() if has_names and not set(frame.index.names) & set(frame.columns) else frame


def rows_of(frame: pd.DataFrame) -> Rows:
    """The header is line 0."""
    frame = with_index(frame)
    values = frame.astype(object).where(frame.notna(), None).to_numpy()
    return {line: list(map(to_cell, row)) for line, row in enumerate([frame.columns, *values])}


def _json(path: Path, text: str) -> Rows:
    check_size(path, text.count(",") + text.count("["))
    try:
        values = json.loads("[" + re.sub(r"}\s*\n\s*{", "},{", text) + "]")  # JSON Lines become one list.
        return _json_rows(values[0] if len(values) == 1 else values)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON table ({error}). Give a list with one object per row.") from error


def _like_a_header(labels: pd.Index) -> tuple[bool, int]:
    return any(usual_role(str(label)) for label in labels), -len(labels)


def _json_rows(value: Any) -> Rows:
    """Any of the layouts that pandas writes. `pandas.read_json` would have to be told which."""
    match value:
        case {"columns": header, "data": rows}:
            return rows_of(pd.DataFrame(rows, value.get("index"), header))
        case [list(), *_]:
            return {line: list(map(to_cell, row)) for line, row in enumerate(value)}
        case list():
            return rows_of(pd.DataFrame(value))
    records = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    if len(records) == 1:
        return _json_rows(records[0])
    if not any(isinstance(item, list | dict) for item in value.values()):  # Each name with its score, or one row
        return _json_rows([value] if any(map(usual_role, value)) else [list(item) for item in value.items()])
    frame = pd.DataFrame(value)
    is_turned = frame.index.dtype.kind != "i" and _like_a_header(frame.index) > _like_a_header(frame.columns)
    return rows_of(frame.T if is_turned else frame)
