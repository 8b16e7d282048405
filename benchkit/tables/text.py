"""From a file's bytes to text, and the limits on a table's size."""

from pathlib import Path

import chardet

from benchkit.errors import InputError, explain

MAX_BYTES = 50 * 2**20
MAX_CELLS = 5_000_000
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

Rows = dict[int, list[str]]  # The cells on each line


def check_size(path: Path, count: int, limit: int = MAX_CELLS, unit: str = "cells") -> None:
    if count > limit:
        raise InputError(f"{path} is too large: it may have at most {limit:,} {unit}. Keep only what is needed.")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read the table: {explain(error)}") from error
    check_size(path, len(data), limit, f"bytes ({limit >> 20} MB)")
    return data


def decode(path: Path, data: bytes) -> str:
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a table: it is not text in UTF-8, UTF-16 or Windows-1252, nor xlsx.")
    return data.decode(encoding, errors="replace")


def to_cell(value: object) -> str:
    """A value as a CSV file would hold it. pandas and JSON writers turn the id 3 into 3.0, so that is undone."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()
