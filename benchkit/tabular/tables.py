"""Tables with tidy headers and typed columns, read from and written for spreadsheets."""

import contextlib
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError, explain, unknown
from benchkit.system import files
from benchkit.tabular import numerals
from benchkit.tabular.cells import Cell, Rows, read_rows
from benchkit.wording import few

PAIR_COLUMNS = ("dis", "ref", "pixfmt", "frame_offset", "frame_limit", "trim", "encoding_error")

# Our name for a column, then the others it goes by, the likeliest first.
_ALIASES = {
    "clip": "clip_id clip_name video_name videoname video name filename file_name file stimulus pvs",
    "source": "src source_name src_name source_id content_name content content_id",
    "dis": "distorted dist dis_path distorted_path",
    "ref": "reference ref_path reference_path",
    "dataset": "data_set",
    "mos": "mean_opinion_score",
    "dmos": "",
    "mos_std": "mos_sd dmos_std std stdev stddev std_dev sd",
    "mos_ci95": "mos_ci dmos_ci ci95 ci_95 ci",
    "n_ratings": "num_ratings n_votes num_votes n_raters n_subjects",
    "pixfmt": "pix_fmt pixel_format",
    "frame_offset": "",
    "frame_limit": "",
}
_KEYS = {name for key in ("clip", "dis") for name in (key, *_ALIASES[key].split())}
_TEXT = {"clip", "source", "dis", "ref", "dataset", "pixfmt", "competitor", "status", "message", "encoding_error"}
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average|avg|overall|median|std?\.? ?(dev)?)\.?:?", re.I)
_ALSO_SUMMARY = re.compile(r"(min|max)(imum)?:?|count:?|\d\d%", re.I)  # Alone, these could be clips.
_FORMULA = re.compile(r"'*([=+@\t\r]|-.*[(|!=+])", re.S)
# From pandas 3.1 this is the default, and asking for it warns.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith("3.0.") else {}


@dataclass
class Table:
    """`frame` is indexed by line number. A column of numbers with a bad cell is text, and in `problems`."""

    path: Path
    frame: pd.DataFrame
    headerless: bool = False
    problems: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def numeric(self) -> list[str]:
        """The columns that hold numbers, or were meant to."""
        return [c for c in self.frame if self.frame[c].dtype.kind in "fi" or c in self.problems]

    def need_numbers(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column in self.problems:
                raise InputError(self.problems[column])
            if column in self.frame and column not in self.numeric():
                line, value = next(iter(self.frame[column].dropna().items()), (0, ""))
                raise InputError(f"{self.path}, line {line}: {value!r} in column {column!r} is not a number.")

    def need_names(self, column: str) -> None:
        if column not in self.frame:
            raise InputError(
                f"{self.path} has no {column!r} column (nor {', '.join(_ALIASES[column].split()[:4])}). "
                + ("It has no header row." if self.headerless else f"It has: {few(self.frame.columns, 12)}.")
            )
        if (blank := self.frame[column].isna()).any():
            raise InputError(f"{self.path}, line {blank.idxmax()}: the {column!r} cell is empty.")

    def need_clips(self) -> None:
        """A table that has only `dis` names its clips by that."""
        if "clip" not in self.frame:
            self.frame = self.frame.rename(columns={"dis": "clip"})
        self.need_names("clip")

    def drop_repeats(self, keys: list[str]) -> None:
        """Rows that repeat exactly count once, with a note. Rows that disagree are an error."""
        keys = [key for key in dict.fromkeys(keys) if key in self.frame]
        again = self.frame.duplicated()
        if again.any():
            self.notes.append(
                f"{self.path.name}: {again.sum()} duplicate rows were counted once (lines "
                f"{few(self.frame.index[again])}): {few(self.frame.loc[again, keys[0]].unique())}."
            )
            self.frame = self.frame[~again]
        clash = self.frame[self.frame.duplicated(keys, keep=False)]
        if len(clash):
            name = clash[keys[0]].iloc[0]
            raise InputError(
                f"{self.path}: duplicate {keys[0]} {name!r} with different values on lines "
                f"{few(clash.index[clash[keys[0]] == name])} ({len(clash)} rows are affected). "
                "Remove one, rename it, or tell them apart with a 'dataset' column."
            )


def _slug(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def find_name(name: str, among: Iterable[str]) -> str | None:
    """The column that a user means, whatever its case or alias."""
    among = list(among)
    ours = [key for key, aliases in _ALIASES.items() if _slug(name) in aliases.split()]
    matches = [name, *(column for column in among if _slug(column) == _slug(name)), *ours]
    return next((match for match in matches if match in among), None)


def need_name(what: str, name: str, among: Collection[str], choices: Iterable[str] | None = None) -> str:
    """`find_name`, or an error that offers `choices`; by default, all of `among`."""
    if (found := find_name(name, among)) is None:
        raise unknown(what, name, among if choices is None else choices)
    return found


def _tidy(cell: Cell) -> str:
    name = " ".join(_text(cell).replace("\ufeff", "").split())
    return name.lower() if re.fullmatch(r"[\w .-]*", name) else name


def _text(cell: Cell) -> str:
    text = str(cell)
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _header_at(rows: Rows) -> int | None:
    """The index of the header row, below any titles. None for a bare matrix of numbers."""
    top = [[cell for cell in cells if cell != ""] for _, cells in rows[:50]]
    width = Counter(map(len, top)).most_common(1)[0][0]
    for index, cells in enumerate(top):
        if any(_slug(str(cell)) in _KEYS for cell in cells) and len(cells) >= width - 1 + (width == 2):
            return index
    index = next(index for index, cells in enumerate(top) if len(cells) >= width - 1 + (width == 2))
    return None if all(numerals.is_number(c) or numerals.is_missing(c) for c in top[index]) else index


def _type_columns(table: Table, columns: dict[str, list[Cell]], lines: list[int], delimiter: str) -> None:
    def mostly_numbers(cells: list[Cell]) -> bool:
        filled = [cell for cell in cells[:2000] if not numerals.is_missing(cell)]
        return 2 * sum(map(numerals.is_number, filled)) >= len(filled)

    numeric = {n: numerals.decimal_marks(c[:2000]) for n, c in columns.items() if n not in _TEXT and mostly_numbers(c)}
    in_table = set().union(*numeric.values())
    typed = {}
    for name, cells in columns.items():
        values: list[float] = []
        if name in numeric:
            # Where the column itself proves nothing, only a mark that the table proves is taken as decimal.
            used = {mark for mark in ".," if any(isinstance(c, str) and mark in c for c in cells)}
            likely = in_table or {"."} | ({","} if delimiter in ";\t" and "." not in used else set())
            marks = numeric[name] or (used & likely)
            try:
                values.extend(numerals.parse(cell, marks) for cell in cells)
            except ValueError as error:
                line, cell = lines[len(values)], cells[len(values)]
                table.problems[name] = f"{table.path}, line {line}: {cell!r} in column {name!r} {error}."
        if name in numeric and name not in table.problems:
            column = pd.Series(values, index=lines, dtype=float)
            whole = bool(((column % 1 == 0) & (column.abs() < 2**53)).all())
            typed[name] = column.astype(int) if whole else column
        else:
            typed[name] = pd.Series([_text(cell) or None for cell in cells], index=lines, dtype="str")
    table.frame = pd.DataFrame(typed)


def _apply_aliases(header: list[str], table: Table) -> list[str]:
    slugs = [_slug(name) for name in header]
    for ours, aliases in _ALIASES.items():
        found = [slugs.index(name) for name in (ours, *aliases.split()) if name in slugs]
        if len(found) > 1 and ours not in slugs:
            table.notes.append(
                f"{table.path.name}: {header[found[0]]!r} was taken as the {ours!r} column, "
                f"not {header[found[1]]!r}. Rename the one you mean to {ours!r}."
            )
        if found:
            header[found[0]] = ours
    return header


def _without_summaries(body: Rows, table: Table) -> Rows:
    """A row of totals would pass for a clip, and as an outlier it would lift every PLCC to nearly 1."""
    labels = {}
    for line, cells in body:
        if any(isinstance(cell, str) and (_SUMMARY.fullmatch(cell) or _ALSO_SUMMARY.fullmatch(cell)) for cell in cells):
            words = [str(cell) for cell in cells if not numerals.is_missing(cell) and not numerals.is_number(cell)]
            if len(words) == 1:
                labels[line] = words[0]
    if not any(map(_SUMMARY.fullmatch, labels.values())) or 2 * len(labels) > len(body):
        return body
    table.notes.append(
        f"{table.path.name}: lines {few(labels)} were left out as summary rows: {few(labels.values())}. "
        "If one is a clip, rename it."
    )
    return [row for row in body if row[0] not in labels]


def read_table(path: Path) -> Table:
    rows, delimiter = read_rows(path)
    at = _header_at(rows)
    table = Table(path, pd.DataFrame(), headerless=at is None)
    body = rows if at is None else rows[at + 1 :]
    if not body:
        raise InputError(f"{path} has a header and no rows.")
    if at is None:
        header = [f"column{n + 1}" for n in range(max(len(cells) for _, cells in body))]
    else:
        header = [_tidy(cell) for cell in rows[at][1]]
        body = [row for row in body if row[1] != rows[at][1]]  # The header again, from joined files.
        # R writes no header cell above its row names.
        if all(len(cells) == len(header) + 1 and cells[0] == str(n) for n, (_, cells) in enumerate(body, 1)):
            header.insert(0, "")
    body = _without_summaries(body, table)
    for line, cells in body:
        if any(cell != "" for cell in cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                f"Is there an unquoted {delimiter or ','!r} in a name or a number?"
            )
    if short := [line for line, cells in body if delimiter and len(cells) < len(rows[at or 0][1])]:
        table.notes.append(f"{path.name}: lines {few(short)} end early; their missing cells count as empty.")

    header = _apply_aliases(header, table)
    columns: dict[str, list[Cell]] = {}
    for index, name in enumerate(header):
        cells = [row[index] if index < len(row) else "" for _, row in body]
        if re.fullmatch(r"|unnamed: \d+(\.\d+)?|index|level_0|#", name, re.I):
            if all(cell == "" or str(cell).isdigit() for cell in cells):
                continue  # A pandas index, or an empty margin.
            name = "clip" if "clip" not in header and not columns else f"column{index + 1}"
        if name in columns:
            raise InputError(f"{path} has two columns named {name!r}. Rename or remove one.")
        columns[name] = cells
    _type_columns(table, columns, [line for line, _ in body], delimiter)
    return table


def same_text(text: str) -> str:
    """macOS and Windows spell accents differently."""
    return unicodedata.normalize("NFC", text)


def _inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def write_csv(frame: pd.DataFrame, path: Path | None) -> None:
    """To stdout if there is no path. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with files.replacing(path) if path else contextlib.nullcontext(sys.stdout) as stream:
        _each_text(frame, _inert).to_csv(stream, index=False, lineterminator="\n")


def read_own_csv(path: Path) -> pd.DataFrame:
    """A file from `write_csv`, of any size, with every name and number exactly as it was."""
    try:
        frame = pd.read_csv(
            path,
            dtype=dict.fromkeys(_TEXT, "str"),
            keep_default_na=False,
            na_values=[""],
            **_EXACT_FLOATS,
            low_memory=False,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {explain(error)}") from error
    return _each_text(frame, _text)


def _each_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    frame = frame.rename(columns=change)
    for column in frame.columns[[dtype.kind not in "fib" for dtype in frame.dtypes]]:
        changes = {v: change(v) for v in frame[column].unique() if isinstance(v, str) and change(v) != v}
        if changes:
            frame[column] = frame[column].map(lambda value, changes=changes: changes.get(value, value))
    return frame
