"""Tables with typed columns under the names of their roles, from files as people save them or from a DataFrame."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import Note
from benchkit.tables import headers, names, numerals, rates, roles, spellings
from benchkit.tables.cells import read_rows, rows_of
from benchkit.tables.names import TEXT_COLUMNS
from benchkit.tables.summaries import summary_rows
from benchkit.tables.text import Rows
from benchkit.wording import few, printable

# Marks for "as above" and for "unknown". Each would otherwise be one more source, made of all the others' clips.
_NO_SOURCE = r"""(?i)"|''|[〃″”–—?]|--?|ditto|idem|#?n/a"""
# A column that is told one of these roles stays under its own header too, for --by and --group.
_CONDITION_ROLES = ("source", "dataset", "codec", "setting", "kbps")


class Table:
    """`frame` has the typed columns, and `cells` the same as they were written. Both are indexed by line number.

    `readings` say what each column is taken for, and `told` which columns --columns names for each role. The `numeric`
    ones were meant to hold numbers. One of them with a bad cell stays text, and is an error only if it is needed.
    """

    def __init__(self, path: Path, options: Options, header: list[str] | None, body: Rows) -> None:
        self.path, self.options, self.headerless = path, options, header is None
        self.notes: list[Note] = []
        self.cells, written = headers.named_columns(path, header, body)
        if short := [line for line, cells in body.items() if len(cells) < len(header or ())]:
            self.note(f"lines {few(short)} end early; their missing cells count as empty.")
        self.frame = self.cells.copy()
        self.readings = {
            column: roles.Reading(printable(path.name), text, "condition", "it has no other role")
            for column, text in written.items()
        }
        self.told = roles.told_columns(options.columns, written)
        self._assign_roles(written)
        if len(totals := summary_rows(self.frame.fillna(""), path)):
            self.note(f"lines {few(totals.index)} were left out as summary rows: {few(totals)}.")
            self.frame = self.frame.drop(index=totals.index)
        self._type_columns()
        for column in ("source", "dataset", "setting", names.codec_column(self.frame), "preset", "ref"):
            if column and column in self.frame and column not in self.numeric:
                self.tidy_names(column)
        if "group" in self.frame and not options.group:
            self.note(
                "it has a column `group`. If scores compare only within one, give --group group.", is_weighty=True
            )

    def note(self, text: str, *, is_weighty: bool = False) -> None:
        self.notes.append(Note(printable(f"{self.path.name}: {text}"), is_weighty=is_weighty))

    def mark(self, columns: Iterable[str], role: str, why: str) -> None:
        for column in self.readings.keys() & columns:
            self.readings[column] = replace(self.readings[column], role=role, why=why)

    def _set(self, role: str, cells: pd.Series, header: str, why: str) -> None:
        if role in self.readings and self.readings[role].header != header:
            self.mark([role], "unused", f"{header} is the {role}")
            self.readings[f"former {role}"] = self.readings[role]
        self.frame[role] = self.cells[role] = cells[self.frame.index]
        self.readings[role] = roles.Reading(printable(self.path.name), header, role, why)

    def assign(self, role: str, column: str, why: str, *, keep: bool = False) -> None:
        """Give a column a role, in place of any that had it. With `keep`, it stays under its own name too."""
        self._set(role, self.cells[column], self.readings[column].header, why)
        if not keep and column != role:
            del self.frame[column], self.readings[column]

    def _assign_roles(self, written: dict[str, str]) -> None:
        """First as --columns tells, and then by the usual headers."""
        if self.told.get("source") == ["clip"]:
            del self.told["source"]  # That holds for the clips, whichever table names them.
        # One column may play two roles, and two may swap theirs.
        cells, used, kept = self.cells.copy(), set[str](), set(self.told)
        for role, columns in self.told.items():
            if role != "vote" or len(columns) == 1:  # Several are a column for each rater.
                self._set(role, roles.joined(cells[columns]), "+".join(map(written.__getitem__, columns)), roles.TOLD)
            (kept if role in _CONDITION_ROLES or len(columns) > 1 else used).update(columns)
        for column in used - kept:
            del self.frame[column], self.readings[column]
        for role in names.USUAL_HEADERS:
            found = names.usual_headers(role, self.frame.columns.drop(self.told, errors="ignore"))
            if role in self.told or not found:
                continue
            is_guess = role in ("mos", "dmos") or (role == "source" and self.frame[found].nunique().nunique() > 1)
            if is_guess and found[0] != role:
                remedy = f"To say which of {few(found)} it is, give --columns {role}=HEADER."
                self.note(f"{found[0]!r} was taken as the {role}. {remedy}", is_weighty=True)
            self.assign(role, found[0], "its header is a usual one")

    def _type_columns(self) -> None:
        frame = self.frame
        self.numeric = [name for name in frame if name not in TEXT_COLUMNS and numerals.are_amounts(frame[name])]
        self._marks = numerals.table_marks(frame[[name for name in self.numeric if not rates.is_named(name)]])
        for name in self.numeric:
            try:
                self.need_numbers([name])
            except InputError as error:
                if rates.is_named(name):
                    self.note(f"its bitrates could not be used. {error}", is_weighty=True)

    def need_numbers(self, columns: Iterable[str]) -> None:
        for name, cells in self.frame.filter(list(columns)).select_dtypes("str").items():
            try:
                self.frame[name] = numerals.parse(cells, self._marks)
            except ValueError as error:
                raise InputError(f"{self.path}, {error}") from None
            if cells.str.endswith("%").any():
                self.note(f"the percentages in {name!r} were divided by 100.")

    def tidy_names(self, column: str) -> None:
        """One source in two spellings would count as two, and narrow every interval."""
        written = self.frame[column]
        if column in ("source", "ref"):
            written = written.mask(written.str.fullmatch(_NO_SOURCE))
        above_blanks = written[written.shift(-1, fill_value="").isna()].dropna()
        if above_blanks.nunique() > 1 and written.isna().mean() >= 0.5:
            raise InputError(
                f"{self.path}: a {column} is named once and then left empty or dittoed, as after line "
                f"{above_blanks.index[0]} and as when merged cells are saved. Fill in the {column} of every row, "
                "or give the xlsx file with its merged cells."
            )
        self.frame[column] = written if column == "ref" else spellings.unified(written)  # Paths stay as they are.
        if alike := spellings.changes(written, self.frame[column]):
            self.note(f"in {column!r}, these spellings were taken as one: {alike}.")

    def need_names(self, role: str) -> None:
        if role not in self.frame:
            raise InputError(
                f"{self.path} has no {role!r} column. It has: {few(self.frame, 12)}. "
                f"Name it with --columns {role}=HEADER, or join several as in {role}=a+b."
            )
        if (blank := self.frame[role].isna()).any():
            raise InputError(f"{self.path}, line {blank.idxmax()}: the {role!r} cell is empty.")

    def keys(self, *further: str) -> list[str]:
        """Those that it has of the columns that name a row."""
        return list(self.frame.filter(["clip", "dataset", *further]))

    def drop_repeats(self, *further_keys: str) -> None:
        """Rows that repeat exactly count once, with a note. Rows that disagree are an error."""
        if len(again := self.frame["clip"][self.frame.duplicated()]):
            self.note(f"{len(again)} duplicate rows were counted once (lines {few(again.index)}): {few(again)}.")
            self.frame = self.frame.drop_duplicates()
        if len(clash := self.frame["clip"][self.frame.duplicated(self.keys(*further_keys), keep=False)]):
            raise InputError(
                f"{self.path}: duplicate clip {clash.iloc[0]!r} with different values on lines "
                f"{few(clash.index[clash == clash.iloc[0]])} ({len(clash)} rows are affected). Remove one, or say what "
                "tells them apart, with --columns clip=a+b or dataset=HEADER. If rows are frames, give frame=HEADER; "
                "if votes, rater=HEADER vote=HEADER; and if single scores, competitor=HEADER score=HEADER."
            )


def read_table(path: Path, options: Options) -> Table:
    return Table(path, options, *headers.split(read_rows(path)))


def from_frame(frame: pd.DataFrame, options: Options, path: Path = Path("the DataFrame")) -> Table:
    """A DataFrame is read as its CSV file would be."""
    if frame.columns.nlevels > 1:
        raise InputError(f"The columns of {path} have several levels. Give it a column for each metric.")
    rows = rows_of(frame)
    return Table(path, options, rows.pop(0), rows)
