"""Tables with typed columns under the names of their roles, from files as people save them or from a DataFrame."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import Note
from benchkit.tabular import headers, names, numerals, rates, roles, spellings
from benchkit.tabular.cells import read_rows, rows_of
from benchkit.tabular.names import LABEL_COLUMNS, RATE_UNITS, TEXT_COLUMNS
from benchkit.tabular.own_csv import as_written
from benchkit.tabular.roles import TOLD, Reading
from benchkit.tabular.summaries import summary_rows
from benchkit.tabular.text import Rows
from benchkit.wording import few, printable

# Marks for "as above" and for "unknown". Each would otherwise be one more source, made of all the others' clips.
_NO_SOURCE = r"""(?i)"|''|[〃″”–—?]|--?|ditto|idem|#?n/a"""
_INDEX = re.compile(r"|unnamed: \d+(\.\d+)?|index|level_0|#")
_MOST_SETTINGS = 12
# A column that is told one of these roles stays under its own header too, for --by and --group.
_CONDITION_ROLES = ("source", "dataset", "codec", "kbps")


@dataclass
class Table:
    """`frame` has the typed columns, and `cells` the same as they were written. Both are indexed by line number.

    A column that was meant to hold numbers is in `numbers`, or else stays text and has its first bad cell in
    `problems`. `readings` say what each column is taken for.
    """

    path: Path
    options: Options
    headerless: bool = False
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    numbers: dict[str, pd.Series] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    readings: dict[str, Reading] = field(default_factory=dict)
    told: dict[str, list[str]] = field(default_factory=dict)  # The columns that --columns names for each role
    notes: list[Note] = field(default_factory=list)

    def note(self, text: str, *, is_weighty: bool = False) -> None:
        self.notes.append(Note(printable(f"{self.path.name}: {text}"), is_weighty=is_weighty))

    def mark(self, columns: Iterable[str], role: str, why: str) -> None:
        for column in self.readings.keys() & columns:
            self.readings[column] = replace(self.readings[column], role=role, why=why)

    def rename(self, column: str, name: str) -> None:
        """A column that has that name already makes way."""
        if name in self.readings and name != column:
            self.mark([name], "condition", f"another column is the {name}")
            header = self.readings[name].header.lower()
            self.rename(name, f"{header} as written" if header in self.readings else header)
        self.cells, self.frame = (each.rename(columns={column: name}) for each in (self.cells, self.frame))
        for by_column in (self.numbers, self.problems, self.readings):
            if column in by_column:
                by_column[name] = by_column.pop(column)  # type: ignore[assignment]

    def assign(self, role: str, columns: list[str], why: str, *, keep: bool = False) -> None:
        """Make a role's column of these. Several are joined, and stay as conditions; so does one with `keep`."""
        column = "+".join(columns)
        if column != role and (keep or len(columns) > 1):
            column = f"{role}={column}"
            header = "+".join(self.readings[part].header for part in columns)
            self.cells[column] = roles.joined(self.cells[columns])
            self.readings[column] = Reading(printable(self.path.name), header, role, why)
        self.rename(column, role)
        self.mark([role], role, why)
        self.numbers.pop(role, None)
        self.problems.pop(role, None)
        self.frame[role] = self.cells[role].reindex(self.frame.index if len(self.frame) else None)

    def numeric(self) -> list[str]:
        """The columns that hold numbers, or were meant to."""
        return [column for column in self.frame if column in self.numbers or column in self.problems]

    def need_numbers(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column in self.problems:
                raise InputError(self.problems[column])
            if column in self.frame and self.frame[column].dtype.kind not in "fi":
                self.frame[column] = self.numbers.get(column, self.frame[column])
                if column not in self.numbers:
                    raise InputError(f"{self.path}: the column {column!r} holds text, and should hold numbers.")

    def need_names(self, role: str, candidates: Iterable[str] = ()) -> None:
        if role not in self.frame:
            headed = [self.readings[column].header for column in candidates or self.readings]
            raise InputError(
                f"{self.path} has no {role!r} column. "
                + ("It has no header row." if self.headerless else f"It could be: {few(headed, 12)}.")
                + f" Name it with --columns {role}=HEADER, or join several as in {role}=a+b."
            )
        if (blank := self.frame[role].isna()).any():
            raise InputError(f"{self.path}, line {blank.idxmax()}: the {role!r} cell is empty.")

    def keys(self, *further: str) -> list[str]:
        """Those that it has of the columns that name a row."""
        return [key for key in ("clip", "dataset", *further) if key in self.frame]

    def drop_repeats(self, *further_keys: str) -> None:
        """Rows that repeat exactly count once, with a note. Rows that disagree are an error."""
        if (again := self.frame.duplicated()).any():
            lines, clips = few(self.frame.index[again]), few(self.frame["clip"][again].unique())
            self.note(f"{again.sum()} duplicate rows were counted once (lines {lines}): {clips}.")
            self.frame = self.frame[~again]
        if len(clash := self.frame["clip"][self.frame.duplicated(self.keys(*further_keys), keep=False)]):
            raise InputError(
                f"{self.path}: duplicate clip {clash.iloc[0]!r} with different values on lines "
                f"{few(clash.index[clash == clash.iloc[0]])} ({len(clash)} rows are affected). Remove one, or say what "
                "tells them apart, with --columns clip=a+b or dataset=HEADER. If rows are frames, give frame=HEADER; "
                "if votes, rater=HEADER vote=HEADER; and if single scores, competitor=HEADER score=HEADER."
            )


def _name_columns(table: Table, header: list[str], body: Rows) -> None:
    """A column is named by its header in lower case, without a unit unless that is all that tells two apart."""
    cells = pd.DataFrame(body.values(), list(body), dtype="str")
    # R writes no header cell above its row names.
    if cells.shape[1] == len(header) + 1 and list(cells[0]) == [str(row + 1) for row in range(len(cells))]:
        header = ["", *header]
    cells = cells.reindex(columns=range(max(cells.shape[1], len(header)))).astype("str")
    if (is_long := cells.iloc[:, len(header) :].fillna("").ne("").any(axis=1)).any():
        raise InputError(
            f"{table.path}, line {is_long.idxmax()}: {len(body[is_long.idxmax()])} cells under a header of "
            f"{len(header)}. Is there an unquoted separator in a name or a number?"
        )
    if (is_short := cells[len(header) - 1].isna()).any():
        table.note(f"lines {few(cells.index[is_short])} end early; their missing cells count as empty.")
    written = [" ".join(as_written(cell).replace("\ufeff", "").split()) for cell in header]
    bare = [names.without_unit(name).lower() for name in written]
    columns = {}
    for at, name in enumerate(bare):
        values = cells[at].fillna("")
        if _INDEX.fullmatch(name):
            if values.str.fullmatch(r"\d*").all():
                continue  # A pandas index, or an empty margin
            name = f"column{at + 1}"
        elif bare.count(name) > 1:
            name = written[at].lower()
        if name in columns:
            raise InputError(f"{table.path} has two columns named {name!r}. Rename or remove one.")
        columns[name] = values.map(as_written).where(values != "").astype("str")
        table.readings[name] = Reading(printable(table.path.name), written[at] or name, "condition", "no other role")
    table.cells = pd.DataFrame(columns, cells.index)


def _assign_roles(table: Table) -> None:
    """First as --columns tells, and then by the usual headers."""
    table.told = roles.told_columns(table.options.columns, table.readings)
    if table.told.get("source") == ["clip"]:
        del table.told["source"]  # That holds for the clips, whichever table names them.
    parts = [column for columns in table.told.values() for column in columns]
    # Copies are made first, since one column may play two roles.
    kept = {role for role, columns in table.told.items() if role in _CONDITION_ROLES or len(columns) > 1}
    for role, columns in sorted(table.told.items(), key=lambda item: item[0] not in kept):
        if role == "vote" and len(columns) > 1:
            continue  # A column for each rater
        is_shared = parts.count(columns[0]) > 1
        parts.remove(columns[0])
        table.assign(role, columns, TOLD, keep=role in kept or is_shared)
    for role in names.USUAL_HEADERS:
        found = names.usual_headers(role, [column for column in table.readings if column not in table.told])
        if role in table.told or not found:
            continue
        header = table.readings[found[0]].header
        is_guess = role in ("mos", "dmos") or (role == "source" and len(set(table.cells[found].nunique())) > 1)
        if is_guess and found[0] != role:
            among = f" among {few(dict.fromkeys(found))}" if len(set(found)) > 1 else ""
            table.note(
                f"{header!r} was chosen as the {role}{among}. State it with --columns {role}=HEADER.", is_weighty=True
            )
        table.assign(role, found[:1], "a usual header")


def _scaled(table: Table, name: str, numbers: pd.Series, marks: set[str]) -> pd.Series:
    """A column's numbers, in kb/s and fractions where its cells state such units. Raises `ValueError` with the problem.

    `marks` are the decimal marks that the whole table proves to be in use.
    """
    cells = table.cells[name].dropna()
    cells = cells[~cells.str.fullmatch(numerals.MISSING)]
    marks = numerals.decimal_marks(cells) or marks
    either = cells.str.extract(f"^{numerals.EITHER}$")[0]
    is_ambiguous = either.notna() & (~either.isin(marks) | (len(marks) > 1))
    for is_bad, problem in (
        (numbers[cells.index].isna(), "is not a number"),
        (is_ambiguous, "is ambiguous: the mark may set off decimals or thousands. Write plain numbers"),
    ):
        if is_bad.any():
            raise ValueError(f"line {is_bad.idxmax()}: {cells[is_bad.idxmax()]!r} in column {name!r} {problem}.")
    units = numerals.units(cells)
    kinds = units.mask(units.isin(RATE_UNITS), "kbps").drop_duplicates()
    # A bare number among decibels is surely in decibels. Among percentages or bitrates it could be anything.
    if len(kinds) > 1 and set(kinds) not in ({"", "db"}, {"", "jod"}):
        raise ValueError(f"lines {few(kinds.index)}: {name!r} mixes units, as in {few(cells[kinds.index])}.")
    if "%" in kinds.array:
        table.note(f"the percentages in {name!r} were divided by 100.")
        return numbers / 100
    numbers = numbers * units.map(RATE_UNITS).reindex(numbers.index).fillna(1)
    return numbers.astype(int) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers


def _holds_numbers(cells: pd.Series, numbers: pd.Series) -> bool:
    """Most of its cells are numbers, and not settings with a unit: a stall of 500ms, or a loss of 0% or 1%."""
    name, filled = str(cells.name), cells[~cells.fillna("").str.fullmatch(numerals.MISSING)]
    if name in TEXT_COLUMNS or name in ("rater", "codec"):
        return False
    if name in (*LABEL_COLUMNS, "fps", "runtime_ms", "cpu_ms"):
        return True
    if 2 * numbers.count() < len(filled):
        return False
    units = set(numerals.units(filled.head(2000))) - {""}
    if units & RATE_UNITS.keys():
        return rates.is_named(name) or rates.is_named(f"{name}_kbps")
    return not units or not (units <= {"ms", "fps"} or filled.nunique() <= min(_MOST_SETTINGS, len(cells) / 2))


def _type_columns(table: Table, numbers: pd.DataFrame) -> None:
    table.frame = table.cells.copy()
    numeric = [name for name in table.cells if _holds_numbers(table.cells[name], numbers[name])]
    marks = set().union(*(numerals.decimal_marks(table.cells[name][numbers[name].notna()]) for name in numeric))
    for name in numeric:
        try:
            table.numbers[name] = _scaled(table, name, numbers[name], marks or {"."})
        except ValueError as error:
            table.problems[name] = f"{table.path}, {error}"
            if rates.is_named(name):
                table.note(f"its bitrates could not be used; {error}", is_weighty=True)
            continue
        cells = table.cells[name]
        if name in LABEL_COLUMNS or rates.is_named(name) or not numerals.are_versions(cells):
            table.frame[name] = table.numbers[name]
        if numerals.units(cells.dropna().head(2000)).isin(RATE_UNITS).any():
            table.rename(name, re.sub(r"[_ ]?([km]?bps)?$", "_kbps", name, count=1).lstrip("_"))
        elif name == "kbps" and name in table.told:
            table.frame[name] = table.numbers[name] * rates.factor(table.told[name][0])


def tidy_names(table: Table, column: str) -> None:
    """One source in two spellings would count as two, and narrow every interval."""
    written = table.frame[column]
    if column in ("source", "ref"):
        written = written.mask(written.str.fullmatch(_NO_SOURCE))
    above_blanks = written[written.shift(-1, fill_value="").isna()].dropna()
    if above_blanks.nunique() > 1 and written.isna().mean() >= 0.5:
        raise InputError(
            f"{table.path}: a {column} is named once and then left empty or dittoed, as after line "
            f"{above_blanks.index[0]} and as when merged cells are saved. Fill in the {column} of every row, "
            "or give the xlsx file with its merged cells."
        )
    table.frame[column] = written if column == "ref" else spellings.unified(written)  # Paths stay as they are.
    if len(other := (written + " = " + table.frame[column])[written != table.frame[column]].dropna()):
        table.note(f"in {column!r}, these spellings were taken as one: {few(other.unique())}.")


def _table(path: Path, options: Options, header: list[str] | None, body: Rows) -> Table:
    if not body:
        raise InputError(f"There are no rows in {path}, only a header.")
    table = Table(path, options, headerless=header is None)
    _name_columns(table, header or [f"column{at + 1}" for at in range(max(map(len, body.values())))], body)
    if table.cells.empty:
        raise InputError(f"{path} has no column with a header.")
    _assign_roles(table)
    filled = table.cells.fillna("")
    numbers = filled.map(numerals.number).astype(float)
    if len(totals := summary_rows(filled, numbers, path)):
        table.note(f"lines {few(totals.index)} were left out as summary rows: {few(totals)}.")
        table.cells = table.cells.drop(index=totals.index)
    _type_columns(table, numbers.drop(index=totals.index))
    for column in ("source", "dataset", names.codec_column(table.frame), "ref"):
        if column in table.frame and column not in table.numbers:
            tidy_names(table, column)
    if "group" in table.frame and not options.group:
        table.note("it has a column `group`. If scores compare only within one, give --group group.", is_weighty=True)
    return table


def read_table(path: Path, options: Options) -> Table:
    return _table(path, options, *headers.split(read_rows(path)))


def from_frame(frame: pd.DataFrame, options: Options, path: Path = Path("the DataFrame")) -> Table:
    """A DataFrame is read as its CSV file would be."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError(f"The columns of {path} have several levels. Give it a column for each metric.")
    rows = rows_of(frame)
    return _table(path, options, rows.pop(0), rows)
