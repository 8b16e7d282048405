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
from benchkit.tables.text import MAX_BYTES, Rows, check_size, to_cell

# openpyxl's quick reader tells of neither of these.
_MERGED = re.compile(r"<(?:\w+:)?mergeCell ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_NO_VALUE = re.compile(r'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')


def _rows(sheet: Any, path: Path) -> Rows:
    """The rows that are not empty, all of one length."""
    rows, count = {}, 0
    sheet.reset_dimensions()
    for line, values in enumerate(sheet.values, 1):
        count += len(values)
        check_size(path, count, unit="cells, counting empty ones to the left of a formatted one")
        if any(cells := list(map(to_cell, values))):
            rows[line] = cells
    width = max(map(len, rows.values()), default=0)
    check_size(path, width * len(rows))
    return {line: cells + [""] * (width - len(cells)) for line, cells in rows.items()}


def read_sheet(path: Path, data: bytes) -> Rows:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_size(path, sum(item.file_size for item in archive.infolist()), 4 * MAX_BYTES, "bytes once unpacked")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {sheet: _rows(sheet, path) for sheet in book.worksheets if sheet.sheet_state == "visible"}
        # A sheet of notes has no second column.
        tables = [sheet for sheet, rows in sheets.items() if sum(any(row[1:]) for row in rows.values()) > 1]
        sheet = (tables or list(sheets))[0]
        xml = archive.read(sheet._worksheet_path).decode()
    except InputError:
        raise
    except Exception as error:  # openpyxl raises whatever its XML and zip readers do.
        raise InputError(f"{path} is not a readable xlsx workbook: {error}") from error
    if len(tables) > 1:
        titles = ", ".join(sheet.title for sheet in tables)
        raise InputError(f"{path} has tables on several sheets ({titles}). Save the one to use alone.")
    if formula := _NO_VALUE.search(xml):
        raise InputError(
            f"{path}: the cell {formula[1]} holds a formula whose value was never saved, as when a program "
            "writes the file. Open it in a spreadsheet and save it, or write the values."
        )
    rows = sheets[sheet]
    for column, first, _, last in map(range_boundaries, _MERGED.findall(xml)):
        # A cell that is merged downward belongs to each of its rows.
        for line in range(first + 1, last + 1):
            if line in rows and first in rows:
                rows[line][column - 1 : column] = rows[first][column - 1 : column]
    return rows
