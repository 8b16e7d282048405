"""Tables with tidy headers and typed columns, from files as people save them or from a DataFrame."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError
from benchkit.tabular import headers, names, numerals, rates, spellings, summaries
from benchkit.tabular.cells import MAX_CELLS, Cell, Rows, read_rows, to_cell, too_large
from benchkit.tabular.names import ALIASES, RATE_UNITS, TEXT_COLUMNS, find_name, slug
from benchkit.tabular.own_csv import as_written
from benchkit.wording import few

# Marks for "as above" and for "unknown". Each would otherwise be one more source, made of all the others' clips.
_NO_SOURCE = ('"', "''", "〃", "″", "”", "ditto", "idem", "-", "--", "–", "—", "?", "n/a", "#n/a")
_MOST_SETTINGS = 12


@dataclass
class Table:
    """`frame` is indexed by line number. A column of numbers with a bad cell is text, and in `problems`.

    `headers` has what each column was called in the file, and `cells` what it held.
    """

    path: Path
    frame: pd.DataFrame
    headerless: bool = False
    problems: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    cells: dict[str, pd.Series] = field(default_factory=dict)

    def text(self, column: str) -> pd.Series:
        """A column as it was written, so that an id such as 007 stays what it is."""
        if column not in self.cells:
            return self.frame[column].astype("str")
        return self.cells[column].reindex(self.frame.index).map(_text).astype("str")

    def column_headed(self, name: str) -> str | None:
        """The column that had this header in the file."""
        header = find_name(name, self.headers.values())
        return next((column for column in self.frame if header and self.headers.get(column) == header), None)

    def name_clips_by(self, column: str) -> None:
        """A column that was taken for the names so far gets its own header back."""
        if column == "clip":
            return
        names_now = self.text(column)
        if "clip" in self.frame:
            header = self.headers.get("clip", "clip")
            self.frame = self.frame.rename(columns={"clip": "clip as written" if header == "clip" else header})
            self.notes = [note for note in self.notes if "was taken as the 'clip' column" not in note]
        if column not in ("dis", "source"):
            self.frame = self.frame.drop(columns=column)
        self.frame.insert(0, "clip", names_now)
        self.problems.pop(column, None)
        self.cells.pop("clip", None)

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
                f"{self.path} has no {column!r} column (nor {', '.join(ALIASES[column].split()[:4])}). "
                + ("It has no header row." if self.headerless else f"It has: {few(self.frame.columns, 12)}.")
                + (" Name the one that holds the clips' names with --clip-column." if column == "clip" else "")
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
                "Remove one, rename it, or tell them apart with a 'dataset' column. A table with a row for each "
                "score needs columns named competitor and score, and one with a row for each vote, rater and vote."
            )


def _text(cell: Cell) -> str | None:
    return as_written(str(cell)) or None


def _tidy(cell: Cell) -> str:
    name = " ".join(as_written(str(cell)).replace("\ufeff", "").split())
    return name.lower() if re.fullmatch(r"[\w .-]*", name) else name


def _header(cells: list[Cell]) -> list[str]:
    """Units are dropped, unless they are all that tells two columns apart."""
    whole = [_tidy(cell) for cell in cells]
    bare = [_tidy(names.without_unit(name)) for name in whole]
    return [short if bare.count(short) == 1 else name for name, short in zip(whole, bare, strict=True)]


def _is_mostly_numbers(cells: list[Cell]) -> bool:
    filled = [cell for cell in cells[:2000] if not numerals.is_missing(cell)]
    return 2 * sum(map(numerals.is_number, filled)) >= len(filled)


def _is_setting(name: str, cells: list[Cell]) -> bool:
    """Whether its cells have a unit, and yet are no scores or bitrates: a stall of 500ms, or a loss of 0% or 1%."""
    values = set(cells)
    units = {numerals.split_unit(value)[1] for value in values} - {""}
    if not units or name in (*names.LABEL_COLUMNS, "fps", "runtime_ms", "cpu_ms"):
        return False
    if any(map(names.rate_unit, units)):
        return not (rates.is_named(name) or rates.is_named(f"{name}_kbps"))
    return units <= {"ms", "fps"} or len(values) <= min(_MOST_SETTINGS, len(cells) / 2)


def _numbers(table: Table, name: str, cells: list[Cell], lines: list[int], marks: set[str]) -> tuple[str, pd.Series]:
    """The column's name and values. Raises `ValueError` with the problem."""
    values = []
    units: dict[str, tuple[int, Cell]] = {}
    for line, cell in zip(lines, cells, strict=True):
        number, unit = numerals.split_unit(cell)
        try:
            value = numerals.parse(number, marks)
        except ValueError as error:
            raise ValueError(f"{table.path}, line {line}: {cell!r} in column {name!r} {error}.") from None
        if rate := names.rate_unit(unit) if unit else None:
            value, unit = value * RATE_UNITS[rate], "kbps"
        values.append(value / 100 if unit == "%" else value)
        if not numerals.is_missing(cell):
            units.setdefault(unit, (line, cell))
    # A bare number among decibels is surely in decibels. Among percentages or bitrates it could be anything.
    if len(units.keys() - {""}) > 1 or ("" in units and units.keys() & {"%", "kbps"}):
        examples = " and ".join(f"{cell!r} on line {line}" for line, cell in units.values())
        raise ValueError(f"{table.path}: the column {name!r} mixes units, as in {examples}. Write them all alike.")
    if "%" in units:
        table.notes.append(f"{table.path.name}: the percentages in {name!r} were divided by 100.")
    if "kbps" in units and name != "kbps":
        name = "kbps" if name in RATE_UNITS else re.sub(r"([_ ][km]?bps)?$", "_kbps", name, count=1)
    column = pd.Series(values, index=lines, dtype=float)
    is_whole = ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return name, column.astype(int) if is_whole else column


def _type_columns(table: Table, columns: dict[str, list[Cell]], lines: list[int], delimiter: str) -> None:
    numeric = {
        name: numerals.decimal_marks(numerals.split_unit(cell)[0] for cell in cells[:2000])
        for name, cells in columns.items()
        if name not in TEXT_COLUMNS and _is_mostly_numbers(cells) and not _is_setting(name, cells)
    }
    in_table = set().union(*numeric.values())
    typed = {}
    for name, cells in columns.items():
        table.cells[name] = pd.Series(cells, index=lines, dtype=object)
        if name in numeric:
            # Where the column itself proves nothing, only a mark that the table proves is taken as decimal.
            used = {mark for mark in ".," if any(isinstance(cell, str) and mark in cell for cell in cells)}
            likely = in_table or {"."} | ({","} if delimiter in ";\t" and "." not in used else set())
            try:
                own_name, values = _numbers(table, name, cells, lines, numeric[name] or (used & likely))
            except ValueError as error:
                table.problems[name] = str(error)
                if rates.is_named(name):
                    table.notes.append(f"Check that {name!r} holds numbers: its bitrates could not be used. {error}")
            else:
                typed[name if own_name in columns else own_name] = values
                continue
        typed[name] = pd.Series([_text(cell) for cell in cells], index=lines, dtype="str")
    table.frame = pd.DataFrame(typed)


def _apply_aliases(header: list[str], table: Table) -> list[str]:
    slugs = [slug(name) for name in header]
    opinions = [(at, column) for at, name in enumerate(header) if (column := names.opinion_column(name))]
    if len(opinions) == 1 and not {"mos", "dmos"} & set(slugs):
        at, column = opinions[0]
        slugs[at] = column
        table.notes.append(f"{table.path.name}: {header[at]!r} was taken as the {slugs[at]!r} column.")
    for ours, aliases in ALIASES.items():
        found = [slugs.index(name) for name in (ours, *aliases.split()) if name in slugs]
        if len(found) > 1 and ours not in slugs:
            table.notes.append(
                f"{table.path.name}: {header[found[0]]!r} was taken as the {ours!r} column, "
                f"not {header[found[1]]!r}. Rename the one you mean to {ours!r}."
            )
        if found:
            header[found[0]] = ours
    return header


def unify_spellings(table: Table, column: str) -> None:
    """One source in two spellings would count as two, and narrow every interval."""
    written = table.frame[column]
    texts = written.astype("str")
    folded = spellings.of_sources(texts) if column == "source" else texts.map(spellings.plain, na_action="ignore")
    if folded.nunique() == written.nunique():
        return
    table.frame[column] = folded.map(written.groupby(folded).agg(lambda names: names.mode()[0])).astype("str")
    alike = [" = ".join(each) for each in written.groupby(folded).unique() if len(each) > 1]
    table.notes.append(f"{table.path.name}: in {column!r}, these spellings were taken as one: {few(alike)}.")


def _refuse_exported_merges(table: Table, column: str) -> None:
    """A spreadsheet saves merged cells as one value and blanks below it."""
    values = table.frame[column]
    named, blank = values.notna(), values.isna()
    blanks_below = blank.groupby(named.cumsum()).transform("sum")
    tops = blanks_below[named & (values != values.shift()) & (blanks_below > 0)]
    if column not in ("source", "dataset") and values[tops.index].nunique() < 2:
        return  # A flag such as `reference`
    if column not in ("source", "dataset", "ref") and blank.mean() < 0.5:
        return  # A codec that some clips lack
    is_throughout = len(tops) == named.sum() > 1
    if is_throughout or (tops > 1).sum() > 1 or (column == "source" and (tops > 2).any()):
        raise InputError(
            f"{table.path}: a {column} is named once and then left empty or dittoed, as after line {tops.index[0]} "
            f"and as when merged cells are saved. Fill in the {column} of every row, "
            "or give the xlsx file with its merged cells."
        )


def table_of(rows: Rows, path: Path, delimiter: str = "", *, header_at: int | None) -> Table:
    table = Table(path, pd.DataFrame(), headerless=header_at is None)
    body = rows if header_at is None else rows[header_at + 1 :]
    if not body:
        raise InputError(f"{path} has a header and no rows.")
    if header_at is None:
        header = [f"column{n + 1}" for n in range(max(len(cells) for _, cells in body))]
    else:
        header = _header(rows[header_at][1])
        body = [row for row in body if row[1] != rows[header_at][1]]  # The header again, from joined files.
        # R writes no header cell above its row names.
        if all(len(cells) == len(header) + 1 and cells[0] == str(n) for n, (_, cells) in enumerate(body, 1)):
            header.insert(0, "")
    if totals := summaries.summary_rows(body, path):
        body = [row for row in body if row[0] not in totals]
        table.notes.append(
            f"{path.name}: lines {few(totals)} were left out as summary rows: {few(totals.values())}. "
            "If one is a clip, rename it."
        )
    for line, cells in body:
        if any(cell != "" for cell in cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                f"Is there an unquoted {delimiter or ','!r} in a name or a number?"
            )
    if short := [line for line, cells in body if delimiter and len(cells) < len(rows[header_at or 0][1])]:
        table.notes.append(f"{path.name}: lines {few(short)} end early; their missing cells count as empty.")
    if len(header) * len(body) > MAX_CELLS and path.exists():  # Short rows are filled out.
        raise too_large(path, f"{MAX_CELLS:,} cells")

    as_headed = list(header)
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
        table.headers[name] = as_headed[index] or name
    _type_columns(table, columns, [line for line, _ in body], delimiter)
    for column in ("source", "dataset", names.codec_column(table.frame) or "codec", "ref"):
        if column in table.frame and table.frame[column].dtype.kind not in "fi" and len(table.frame):
            if column in ("source", "ref"):
                table.frame[column] = table.frame[column].mask(table.frame[column].str.lower().isin(_NO_SOURCE))
            _refuse_exported_merges(table, column)
            if column != "ref":  # Paths must stay as they are.
                unify_spellings(table, column)
    return table


def read_table(path: Path) -> Table:
    rows, delimiter = read_rows(path)
    rows = headers.with_one_header(rows)
    return table_of(rows, path, delimiter, header_at=headers.header_at(rows))


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that is named, or holds text, becomes a column."""
    has_names = any(frame.index.names) or frame.index.dtype.kind not in "iu"
    return frame.reset_index() if has_names and not set(frame.index.names) & set(frame.columns) else frame


def from_frame(frame: pd.DataFrame, name: str = "the DataFrame") -> Table:
    """A DataFrame is read as its CSV file would be."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError(f"The columns of {name} have several levels. Give it a column for each metric.")
    if frame.empty:
        raise InputError(f"There are no rows in {name}.")
    frame = with_index(frame)
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    rows: Rows = [(0, [str(column) for column in frame.columns])]
    rows += [(line, [to_cell(value) for value in row]) for line, row in enumerate(values, 1)]
    return table_of(rows, Path(name), header_at=0)
