"""From a CSV, TSV, xlsx or JSON file to rows of cells, whatever saved it."""

import codecs
import csv
import io
import itertools
import json
import re
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchkit.errors import InputError, explain

MAX_BYTES = 50 * 2**20
MAX_CELLS = 5_000_000

# A cell is text unless the file itself typed it as a number.
Cell = str | float
Rows = list[tuple[int, list[Cell]]]


def read_rows(path: Path) -> tuple[Rows, str]:
    """The rows that are not empty, each with its line number, and the delimiter if there is one."""
    try:
        with path.open("rb") as stream:
            data = b"" if path.stat().st_size > MAX_BYTES else stream.read(MAX_BYTES + 1)
            if max(len(data), path.stat().st_size) > MAX_BYTES:
                raise _too_large(path, f"{MAX_BYTES >> 20} MB")
    except OSError as error:
        raise InputError(f"Cannot read the table: {explain(error)}") from error
    delimiter = ""
    if data.startswith(b"PK\x03\x04"):
        rows = _sheet(path, data)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old Excel file (.xls). Save it as .xlsx or CSV.")
    else:
        text = _decode(path, data)
        if path.suffix.lower() in (".json", ".jsonl") or re.match(r"\s*(\{\s*\"|\[\s*[\[{])", text):
            rows = _json(path, text)
        else:
            rows, delimiter = _delimited(path, text)
    rows = [(line, cells) for line, cells in rows if any(cell != "" for cell in cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows, delimiter


def _too_large(path: Path, limit: str) -> InputError:
    return InputError(f"{path} is too large: a table may have at most {limit}. Keep the needed columns only.")


def _decode(path: Path, data: bytes) -> str:
    head = data[:4000]
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif head.count(0) > len(head) / 4:
        encodings = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = data.decode(encoding).rstrip("\x1a")
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise InputError(f"{path} is not a table: it is not text in UTF-8, UTF-16 or Windows-1252, nor xlsx.")


def _cell(value: object) -> Cell:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    return "" if value is None else str(value).strip()


def _delimited(path: Path, text: str) -> tuple[Rows, str]:
    if stated := re.match(r'\s*"?sep=(.)"?[^\r\n]*', text, re.I):
        delimiter, text = stated[1], text[stated.end() :]
    else:
        delimiter = max("\t;,|", key=lambda candidate: _fit(text[:200_000], candidate))
    if text.count(delimiter) + text.count("\n") > MAX_CELLS:
        raise _too_large(path, f"{MAX_CELLS:,} cells")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows: Rows = []
    try:
        for row in reader:
            # An unclosed quote swallows the rows after it.
            if any(cell.count("\n") > 0 and cell.count(delimiter) >= max(2, len(row) - 1) for cell in row):
                start = rows[-1][0] + 1 if rows else 1
                raise InputError(f"{path}, line {start}: a quote is opened and not closed on that row.")
            if not (len(row) == 1 and row[0].startswith("# ")):
                rows.append((reader.line_num, [cell.strip() for cell in row]))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from error
    return rows, delimiter


def _fit(text: str, delimiter: str) -> int:
    """How many of the first rows agree on a number of columns. Decimal commas lose on the header."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        widths = Counter(len(row) for row in itertools.islice(reader, 200) if len(row) > 1)
    except csv.Error:
        return 0
    return max(widths.values(), default=0)


def _sheet(path: Path, data: bytes) -> Rows:
    import openpyxl

    try:
        if sum(item.file_size for item in zipfile.ZipFile(io.BytesIO(data)).infolist()) > 4 * MAX_BYTES:
            raise _too_large(path, f"{4 * MAX_BYTES >> 20} MB once unpacked")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            rows = enumerate(sheet.iter_rows(values_only=True), 1)
            filled = [(line, [*map(_cell, row)]) for line, row in rows if any(c is not None for c in row)]
            if filled and sheet.sheet_state == "visible":
                sheets[sheet.title] = filled
    except InputError:
        raise
    except Exception as error:  # openpyxl raises whatever its XML and zip readers do.
        raise InputError(f"{path} is not a readable xlsx workbook: {error}") from error
    # A sheet of notes has no second column.
    tables = {name: rows for name, rows in sheets.items() if sum(len(row) > 1 for _, row in rows) > 1} or sheets
    if len(tables) > 1:
        raise InputError(f"{path} has tables on several sheets ({', '.join(tables)}). Save the one to use alone.")
    return next(iter(tables.values()), [])


def _json(path: Path, text: str) -> Rows:
    try:
        try:
            value = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            value = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    records = _records(value)
    if records is None:
        raise InputError(f"{path} is JSON but not a table. Give a list with one object per row.")
    header = list(dict.fromkeys(name for record in records for name in record))
    if len(header) * len(records) > MAX_CELLS:
        raise _too_large(path, f"{MAX_CELLS:,} cells")
    body = ([_cell(record.get(name)) for name in header] for record in records)
    return list(enumerate([[str(name).strip() for name in header], *body]))


def _records(value: Any) -> list[dict[Any, Any]] | None:
    """One object per row, from any of the layouts that pandas writes."""
    if isinstance(value, list):
        if value and all(isinstance(row, list) for row in value):
            value = [dict(zip(map(str, value[0]), row, strict=False)) for row in value[1:]]
        return value if all(isinstance(row, dict) for row in value) else None
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return _records([value["columns"], *value["data"]])
    inner = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    if len(inner) == 1:
        return _records(inner[0])
    if all(isinstance(item, list) for item in value.values()):
        if len({len(item) for item in value.values()}) > 1:
            return None
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    if not all(isinstance(item, dict) for item in value.values()):
        return [value] if not any(isinstance(item, dict | list) for item in value.values()) else None
    if all(key.isdigit() for key in value):
        return list(value.values())
    index = list(dict.fromkeys(key for column in value.values() for key in column))
    if not all(key.isdigit() for key in index):
        return None
    return [{name: column.get(key) for name, column in value.items()} for key in index]
