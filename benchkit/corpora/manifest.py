"""Reading a manifest: a table with a row for each distorted clip."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from benchkit.options import Options
from benchkit.schema import Note
from benchkit.tables import matching
from benchkit.tables.labels import fold_votes
from benchkit.tables.roles import Reading
from benchkit.tables.table import Table, read_table
from benchkit.wording import original


@dataclass
class Found:
    """What a reader found, without opening any video. `references` still need a ladder."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    references: list[dict[str, Any]] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    strays: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    def add(self, other: "Found", **columns: object) -> None:
        self.rows += [columns | row for row in other.rows]
        self.references += [columns | row for row in other.references]
        self.skipped |= other.skipped
        self.strays += other.strays
        self.notes += other.notes


def _beside(manifest: Path, written: str) -> Path:
    written = original(written)
    path = (manifest.parent / os.path.expanduser(written)).absolute()  # noqa: PTH111 (`~name` may be a file)
    from_windows = (manifest.parent / written.replace("\\", "/")).absolute()
    return from_windows if not os.path.exists(path) and os.path.exists(from_windows) else path  # noqa: PTH110


def _find_paths(table: Table, role: str, columns: list[str]) -> None:
    """A column such as `video_name` or `src` gives the paths if it names files and no other column does."""
    for column in columns:
        paths = (_beside(table.path, name) for name in table.cells.get(column, pd.Series()).dropna())
        if role not in table.frame and any(map(os.path.isfile, paths)):
            table.assign(role, column, "it names files", keep=True)


def read_manifest(path: Path, options: Options) -> Found:
    table = read_table(path, options)
    unique = [column for column in matching.candidates(table) if table.frame[column].is_unique]
    _find_paths(table, "dis", [] if table.headerless else ["clip", *unique])
    table.need_names("dis")
    _find_paths(table, "ref", ["source"])
    table.need_numbers(["frame_offset", "frame_limit"])
    frame = table.frame
    frame["clip"] = frame.get("clip", frame["dis"]).fillna(frame["dis"])
    if "ref" in frame:
        references = frame["ref"].map(os.path.normpath, na_action="ignore")
        frame["source"] = frame.get("source", references).fillna(references)
    table.drop_repeats()
    fold_votes(table)
    for column in {"ref", "dis"} & set(table.frame):
        table.frame[column] = table.frame[column].map(lambda name: str(_beside(path, name)), na_action="ignore")
    return Found(rows=table.frame.to_dict("records"), notes=table.notes, readings=list(table.readings.values()))
