"""Reading a manifest: a table with a row for each distorted clip."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchkit.data.corpus import Corpus
from benchkit.schema import VoteMethod
from benchkit.tabular import matching
from benchkit.tabular.labels import fold_votes
from benchkit.tabular.tables import Table, read_table
from benchkit.wording import original

__all__ = ["Corpus", "Found", "read_manifest"]  # Released programs import Corpus from here.


@dataclass
class Found:
    """What a reader found, without opening any video. `references` still need a ladder."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    references: list[dict[str, Any]] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    strays: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_clip_column: bool = False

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


def _stand_in(table: Table, column: str, other: str) -> None:
    """A column such as `video_name` or `src` gives the paths if it names files and no other column does."""
    frame = table.frame
    if column not in frame and other in frame:
        written = table.text(other)
        if any(os.path.isfile(_beside(table.path, name)) for name in written.dropna()):  # noqa: PTH113
            frame[column] = written
            table.notes.append(f"{table.path.name} has no {column!r} column; its {other} names were taken as paths.")


def read_manifest(path: Path, votes: VoteMethod, clip_column: str | None = None) -> Found:
    table = read_table(path)
    has_column = bool(clip_column and table.column_headed(clip_column))
    if has_column:
        matching.name_clips(table, clip_column)
    _stand_in(table, "dis", "clip")
    for column in [] if table.headerless or "dis" in table.frame else matching.candidates(table):
        if column != "source" and table.frame[column].is_unique:
            _stand_in(table, "dis", column)
    table.need_names("dis")
    _stand_in(table, "ref", "source")
    frame = table.frame
    table.need_numbers(["frame_offset", "frame_limit"])
    frame["clip"] = frame["clip"].fillna(frame["dis"]) if "clip" in frame else frame["dis"]
    if "ref" in frame:
        references = frame["ref"].map(os.path.normpath, na_action="ignore")
        frame["source"] = frame["source"].fillna(references) if "source" in frame else references
    table.drop_repeats(["clip", "dataset"])
    fold_votes(table, votes)
    for column in {"ref", "dis"} & set(table.frame):
        table.frame[column] = table.frame[column].map(lambda name: str(_beside(path, name)), na_action="ignore")
    return Found(rows=table.frame.to_dict("records"), notes=table.notes, has_clip_column=has_column)
