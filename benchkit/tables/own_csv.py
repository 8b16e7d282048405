"""benchkit's own CSV files: safe to open in a spreadsheet, and read back exactly."""

import contextlib
import csv
import re
import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError, explain
from benchkit.system import files
from benchkit.tables.names import TEXT_COLUMNS
from benchkit.tables.numerals import are_versions

_FORMULA = re.compile(r"'*([=+@\t\r]|-(?!\d*\.?\d*\Z))")
# From pandas 3.1 this is the default, and asking for it warns.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith("3.0.") else {}


def as_written(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def write_csv(frame: pd.DataFrame, path: Path | None) -> None:
    """To stdout if there is no path. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = [frame.columns, *(frame[name].unique() for name in frame if frame[name].dtype.kind not in "fib")]
    # The csv module would leave a carriage return unquoted, and readers take it for the end of the row.
    has_return = any("\r" in text for values in texts for text in values if isinstance(text, str))
    quoting = csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL
    with files.replacing(path) if path else contextlib.nullcontext(sys.stdout) as stream:
        _each_text(frame, _inert).to_csv(stream, index=False, lineterminator="\n", quoting=quoting)


def read_own_csv(path: Path) -> pd.DataFrame:
    """A file from `write_csv`, of any size, with every name and number exactly as it was."""
    try:
        top = pd.read_csv(path, dtype="str", nrows=5000)
        frame = pd.read_csv(
            path,
            dtype={name: "str" for name in top if name in TEXT_COLUMNS or are_versions(top[name])},
            keep_default_na=False,
            na_values=[""],
            **_EXACT_FLOATS,
            low_memory=False,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {explain(error)}") from error
    return _each_text(frame, as_written)


def _each_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    frame = frame.rename(columns=change)
    for column in frame.columns[[dtype.kind not in "fib" for dtype in frame.dtypes]]:
        changes = {v: change(v) for v in frame[column].unique() if isinstance(v, str) and change(v) != v}
        if changes:
            frame[column] = frame[column].map(lambda value, changes=changes: changes.get(value, value))
    return frame
