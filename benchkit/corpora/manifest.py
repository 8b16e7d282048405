"""Reading a manifest: a table with a row for each distorted clip."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchkit.data.corpus import Corpus
from benchkit.schema import VoteMethod
from benchkit.tabular.labels import fold_votes
from benchkit.tabular.tables import Table, read_table

__all__ = ["Corpus", "Found", "read_manifest"]  # Released programs import Corpus from here.


@dataclass
class Found:
    """What a reader found, without opening any video. `references` still need a ladder."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    references: list[dict[str, Any]] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Found", **columns: object) -> None:
        self.rows += [columns | row for row in other.rows]
        self.references += [columns | row for row in other.references]
        self.skipped |= other.skipped
        self.notes += other.notes


def _beside(manifest: Path, written: str) -> Path:
    path = (manifest.parent / os.path.expanduser(written)).absolute()  # noqa: PTH111 (`~name` may be a file)
    from_windows = (manifest.parent / written.replace("\\", "/")).absolute()
    return from_windows if not os.path.exists(path) and os.path.exists(from_windows) else path  # noqa: PTH110


def _stand_in(table: Table, column: str, other: str) -> None:
    """A column such as `video_name` or `src` gives the paths if it names files and no other column does."""
    frame = table.frame
    if column not in frame and other in frame:
        paths = [_beside(table.path, name) for name in frame[other].dropna()]
        if any(map(os.path.isfile, paths)):
            frame[column] = frame[other]
            table.notes.append(f"{table.path.name} has no {column!r} column; its {other} names were taken as paths.")


def read_manifest(path: Path, votes: VoteMethod) -> Found:
    table = read_table(path)
    _stand_in(table, "dis", "clip")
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
    return Found(rows=table.frame.to_dict("records"), notes=table.notes)
