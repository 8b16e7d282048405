"""The one table of an xlsx workbook, as it looks on the screen."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from benchkit.errors import InputError
from benchkit.tabular.cells import MAX_BYTES, MAX_CELLS, Rows, to_cell, too_large

# openpyxl's quick reader tells of neither of these.
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_NO_VALUE = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')


def _rows(sheet: Any, path: Path) -> Rows:
    rows: Rows = []
    count = 0
    sheet.reset_dimensions()
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        count += len(values)
        if count > MAX_CELLS:
            raise too_large(path, f"{MAX_CELLS:,} cells, counting empty ones to the left of a formatted one")
        if any(value is not None for value in values):
            last = max(index for index, value in enumerate(values) if value is not None)
            rows.append((line, [to_cell(value) for value in values[: last + 1]]))
    return rows


def _fill_merged(rows: Rows, xml: bytes) -> None:
    """A cell that is merged downward belongs to each of its rows."""
    by_line = dict(rows)
    for area in _MERGED.findall(xml):
        column, first, _, last = range_boundaries(area.decode())
        top = by_line.get(first, [])
        if column <= len(top):
            for line in range(first + 1, min(last, rows[-1][0]) + 1):
                if line in by_line:
                    by_line[line] += [""] * (column - len(by_line[line]))
                    by_line[line][column - 1] = top[column - 1]


def read_sheet(path: Path, data: bytes) -> Rows:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(item.file_size for item in archive.infolist()) > 4 * MAX_BYTES:
            raise too_large(path, f"{4 * MAX_BYTES >> 20} MB once unpacked")
        parts = (archive.read(name) for name in archive.namelist() if name.endswith(".xml"))
        if any(max(xml.count(b"<c "), xml.count(b"<c>"), xml.count(b"<si>")) > MAX_CELLS for xml in parts):
            raise too_large(path, f"{MAX_CELLS:,} cells")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = {sheet: rows for sheet in visible if (rows := _rows(sheet, path))}
        # A sheet of notes has no second column.
        tables = [sheet for sheet, rows in sheets.items() if sum(len(row) > 1 for _, row in rows) > 1] or list(sheets)
        if len(tables) > 1:
            titles = ", ".join(sheet.title for sheet in tables)
            raise InputError(f"{path} has tables on several sheets ({titles}). Save the one to use alone.")
        if not tables:
            return []
        xml = archive.read(tables[0]._worksheet_path)
    except InputError:
        raise
    except Exception as error:  # openpyxl raises whatever its XML and zip readers do.
        raise InputError(f"{path} is not a readable xlsx workbook: {error}") from error
    if formula := _NO_VALUE.search(xml):
        raise InputError(
            f"{path}: the cell {formula[1].decode()} holds a formula whose value was never saved, as when a program "
            "writes the file. Open it in a spreadsheet and save it, or write the values."
        )
    _fill_merged(sheets[tables[0]], xml)
    return sheets[tables[0]]
