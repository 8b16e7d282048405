"""From a CSV, TSV, xlsx or JSON file to rows of cells, whatever saved it."""

import codecs
import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchkit.errors import InputError, explain

MAX_BYTES = 50 * 2**20
MAX_CELLS = 5_000_000

# A cell is text unless the file itself typed it as a number.
Cell = str | float
Rows = list[tuple[int, list[Cell]]]


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            data = b"" if path.stat().st_size > MAX_BYTES else stream.read(MAX_BYTES + 1)
            if max(len(data), path.stat().st_size) > MAX_BYTES:
                raise too_large(path, f"{MAX_BYTES >> 20} MB")
    except OSError as error:
        raise InputError(f"Cannot read the table: {explain(error)}") from error
    return data


def read_rows(path: Path) -> tuple[Rows, str]:
    """The rows that are not empty, each with its line number, and the delimiter if there is one."""
    data = read_bytes(path)
    delimiter = ""
    if data.startswith(b"PK\x03\x04"):
        from benchkit.tabular import workbook

        rows = workbook.read_sheet(path, data)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old Excel file (.xls). Save it as .xlsx or CSV.")
    elif data.startswith(b"MATLAB") or path.suffix.lower() == ".mat":
        raise InputError(
            f"{path} is a MATLAB file, whose variables do not say what they hold. Save the clips' names and scores "
            "as CSV with a header, such as `clip,mos`: by writetable in MATLAB, or scipy.io.loadmat and pandas."
        )
    else:
        text = decode(path, data)
        if path.suffix.lower() in (".json", ".jsonl") or re.match(r"\s*(\{\s*\"|\[\s*[\[{])", text):
            rows = _json(path, text)
        else:
            rows, delimiter = _delimited(path, text)
    rows = [(line, cells) for line, cells in rows if any(cell != "" for cell in cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows, delimiter


def too_large(path: Path, limit: str) -> InputError:
    return InputError(f"{path} is too large: a table may have at most {limit}. Keep the needed columns only.")


def decode(path: Path, data: bytes) -> str:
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


def to_cell(value: object) -> Cell:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return value if abs(value) < 2**63 else str(value)
    return "" if value is None else str(value).strip()


def _delimited(path: Path, text: str) -> tuple[Rows, str]:
    if stated := re.match(r'\s*"?sep=(.)"?[^\r\n]*', text, re.I):
        delimiter, text = stated[1], text[stated.end() :]
    else:
        # The first wins a tie. A comma comes last if each could be a decimal one.
        order = "\t;,|" if re.search(r"\D,|,\D|,\d+\.", text[:200_000]) else "\t;|,"
        delimiter = max(order, key=lambda candidate: _fit(text[:200_000], candidate))
        if not _fit(text[:200_000], delimiter) and (spaced := _spaced(path, text)):
            return spaced, " "
    if text.count(delimiter) + max(text.count("\n"), text.count("\r")) > MAX_CELLS:
        raise too_large(path, f"{MAX_CELLS:,} cells")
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


def _spaced(path: Path, text: str) -> Rows:
    """Columns set apart by spaces alone. Empty unless all rows have as many, or each is a name beside a number."""
    if len(re.findall(r"\S+", text[:2000])) <= text.count("\n", 0, 2000) + 1:
        return []
    if sum(1 for _ in itertools.islice(re.finditer(r"\S+|\n\n", text), MAX_CELLS + 1)) > MAX_CELLS:
        raise too_large(path, f"{MAX_CELLS:,} cells")
    lines = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip() and line[0] != "#"]
    if len({len(line.split()) for _, line in lines}) == 1:
        return [(n, [*line.split()]) for n, line in lines]
    for pattern in (r"(-?[\d.]+)\s+(.+)", r"(.+?)\s+(-?[\d.]+)"):
        found = [(n, re.fullmatch(pattern, line)) for n, line in lines]
        if all(match for _, match in found):
            return [(n, [*match.groups()]) for n, match in found if match]
    return []


def _fit(text: str, delimiter: str) -> int:
    """How many of the first rows agree on a number of columns. Decimal commas lose on the header."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        widths = Counter(len(row) for row in itertools.islice(reader, 200) if len(row) > 1)
    except csv.Error:
        return 0
    return max(widths.values(), default=0)


def check_json_size(path: Path, text: str) -> None:
    """Before it is parsed, since each value then takes many times its length."""
    if text.count(",") > MAX_CELLS or text.count("[") + text.count("{") > MAX_CELLS // 2:
        raise too_large(path, f"{MAX_CELLS:,} cells")


def _json(path: Path, text: str) -> Rows:
    check_json_size(path, text)
    try:
        try:
            value = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            value = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if isinstance(value, dict) and len(value) > 2 and all(isinstance(item, int | float) for item in value.values()):
        return [(line, [name, to_cell(number)]) for line, (name, number) in enumerate(value.items(), 1)]
    records = _records(value, path)
    if records is None:
        raise InputError(f"{path} is JSON but not a table. Give a list with one object per row.")
    header = list(dict.fromkeys(name for record in records for name in record))
    if len(header) * len(records) > MAX_CELLS:
        raise too_large(path, f"{MAX_CELLS:,} cells")
    body = ([to_cell(record.get(name)) for name in header] for record in records)
    return list(enumerate([[str(name).strip() for name in header], *body]))


def _has_known_column(keys: Iterable[str]) -> bool:
    return any(key.lower() in ("mos", "dmos", "source", "vmaf") for key in keys)


def _records(value: Any, path: Path) -> list[dict[Any, Any]] | None:
    """One object per row, from any of the layouts that pandas writes."""
    if isinstance(value, list):
        if value and all(isinstance(row, list) for row in value):
            value = [dict(zip(map(str, value[0]), row, strict=False)) for row in value[1:]]
        return value if all(isinstance(row, dict) for row in value) else None
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        records, names = _records([value["columns"], *value["data"]], path), value.get("index", [])
        are_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if records and are_text and len(set(names)) == len(records):
            return [{"name": name} | row for name, row in zip(names, records, strict=False)]
        return records
    inner = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    if len(inner) == 1:
        return _records(inner[0], path)
    if all(isinstance(item, list) for item in value.values()):
        if len({len(item) for item in value.values()}) > 1:
            return None
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    if not all(isinstance(item, dict) for item in value.values()):
        return [value] if not any(isinstance(item, dict | list) for item in value.values()) else None
    if all(key.isdigit() for key in value):
        return list(value.values())
    index = list(dict.fromkeys(key for column in value.values() for key in column))
    if len(index) * len(value) > MAX_CELLS:
        raise too_large(path, f"{MAX_CELLS:,} cells")
    if all(key.isdigit() for key in index):
        return [{name: column.get(key) for name, column in value.items()} for key in index]
    # The clips' names are the outer keys or the inner ones: those that are not columns, or else the more numerous.
    if _has_known_column(index) or (not _has_known_column(value) and len(value) > len(index)):
        return [{"name": name} | row for name, row in value.items()]
    return [{"name": key} | {name: column.get(key) for name, column in value.items()} for key in index]
