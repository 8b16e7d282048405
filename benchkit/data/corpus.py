"""A corpus: its table of clips, the pair that each row names, and its files in a run folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from benchkit.data.joining import Joined
from benchkit.errors import InputError, RefusedError
from benchkit.schema import Alignment, Pair, Stored, first_problem
from benchkit.system import files
from benchkit.tabular.labels import LABEL_COLUMNS
from benchkit.tabular.tables import PAIR_COLUMNS, read_own_csv, write_csv
from benchkit.video.formats import is_raw, locate

NAME_COLUMNS = ("dataset", "clip", "source")


class CorpusInfo(Stored):
    """corpus.json. `skipped` gives the reason for each file that was passed over."""

    options: dict[str, Any] = {}
    demo: bool = False
    skipped: dict[str, str] = {}
    notes: list[str] = []
    labels: Joined | None = None

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, *(self.labels.notes if self.labels else ())]

    @property
    def passed_over(self) -> list[str]:
        return [f"Passed over {path}: {reason}" for path, reason in self.skipped.items()]


@dataclass(frozen=True)
class Corpus:
    clips: pd.DataFrame
    info: CorpusInfo

    def save(self, folder: str | Path) -> None:
        manifest, about = Path(folder, "manifest.csv"), Path(folder, "corpus.json")
        before = manifest.read_bytes() if manifest.exists() else None
        if before is not None and not about.exists():
            raise InputError(f"{manifest} is not benchkit's own and would be overwritten. Choose another `out`.")
        files.write_json(about, self.info.model_dump(mode="json"))
        write_csv(self.clips, manifest)
        if manifest.read_bytes() != before:  # The scores there, if any, belong to other clips.
            Path(folder, "run.json").unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: str | Path) -> "Corpus":
        info = CorpusInfo.read(Path(folder, "corpus.json"))
        return cls(read_own_csv(Path(folder, "manifest.csv")), info)

    @property
    def conditions(self) -> list[str]:
        return [c for c in self.clips if c not in (*NAME_COLUMNS, *PAIR_COLUMNS, *LABEL_COLUMNS)]


def keys(frame: pd.DataFrame) -> list[str]:
    """The columns that name a clip: one name may recur in several data sets."""
    return ["dataset", "clip"] if "dataset" in frame else ["clip"]


def tidy(clips: pd.DataFrame) -> pd.DataFrame:
    """Names first, rows numbered from 0, and no clip outside every data set."""
    if "dataset" in clips:
        clips = clips.assign(dataset=clips["dataset"].fillna("(unnamed)"))
    first = [column for column in NAME_COLUMNS if column in clips]
    return clips[[*first, *clips.columns.drop(first)]].reset_index(drop=True)


def _number(row: Mapping[str, Any], column: str) -> Any:
    try:
        return None if (value := row.get(column)) is None else float(value)
    except ValueError:
        raise RefusedError(f"{value!r} in the column {column!r} is not a number.") from None


def pair_of(row: Mapping[str, Any]) -> Pair:
    """Raises `InputError` if the row names no usable pair."""
    row = {column: value for column, value in row.items() if not pd.isna(value)}
    if "encoding_error" in row:
        raise RefusedError(row["encoding_error"])
    geometry = {"pixfmt": row.get("pixfmt")}
    if any(is_raw(Path(row[side])) for side in ("dis", "ref") if side in row):
        geometry["fps"] = _number(row, "fps")
        # A height alone is a condition, such as the rung of a ladder.
        if "width" in row and "height" in row:
            geometry |= {side: _number(row, side) for side in ("width", "height")}
    try:
        alignment = Alignment.model_validate({name: row[name] for name in Alignment.model_fields if name in row})
    except ValidationError as error:
        raise InputError(f"Bad manifest cell {first_problem(error)}.") from error
    ref = locate(row["ref"], **geometry) if "ref" in row else None
    return Pair(dis=locate(row["dis"], **geometry), ref=ref, alignment=alignment)
