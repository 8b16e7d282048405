"""A corpus: its table of clips, the pair that each row names, and its files in a run folder."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from benchkit.errors import InputError, RefusedError
from benchkit.functions import FunctionMetric
from benchkit.schema import Alignment, Note, Pair, Video, first_problem
from benchkit.store import folder as folders
from benchkit.store.folder import MANIFEST_FILES, SCORED_FILES
from benchkit.store.records import Stored
from benchkit.system import files
from benchkit.tables.joining import Joined, Labels
from benchkit.tables.names import ALIGNMENT_COLUMNS, LABEL_COLUMNS, MEDIA_SUFFIXES, PAIR_COLUMNS
from benchkit.tables.own_csv import read_own_csv, write_csv
from benchkit.tables.roles import Reading
from benchkit.video.formats import is_raw, locate
from benchkit.wording import Brief, counted, few, original

NAME_COLUMNS = ("dataset", "clip", "source")


class CorpusInfo(Stored):
    """corpus.json. `skipped` gives the reason for each file that was passed over. `strays` are the videos among them
    that the corpus did not ask for. `n_absent` is what a scores.csv says of its run's `Run.n_absent`.

    `unencoded` says that the ladder is only planned.
    """

    options: dict[str, Any] = {}
    demo: bool = False
    skipped: dict[str, str] = {}
    strays: list[str] = []
    n_absent: int = 0
    notes: list[Note] = []
    readings: list[Reading] = []
    labels: Joined | None = None
    unencoded: bool = False
    digests: dict[str, str] = {}  # The SHA-256 of the manifest or the ladder file, and of each reference of a ladder

    @property
    def all_notes(self) -> list[Note]:
        return [*self.notes, *(self.labels.notes if self.labels else ())]

    @property
    def all_readings(self) -> list[Reading]:
        return [*self.readings, *(self.labels.readings if self.labels else ())]

    @property
    def lost(self) -> list[str]:
        """The videos and roots that were asked for, and could not be used."""
        roots = [self.options.get(name) for name in ("bvi_dvc_root", "netflix_public_root")]
        visible = [path for path in self.skipped if not Path(path).name.startswith(".") and path not in self.strays]
        return [path for path in visible if path.lower().endswith(MEDIA_SUFFIXES) or path in roots]

    @property
    def passed_over(self) -> list[str]:
        return [f"Passed over {path}: {reason}" for path, reason in self.skipped.items()]


@dataclass(frozen=True, repr=False)
class Corpus(Brief):
    """The clips to score. `clips` has a row for each, with its files, its source, and any labels and conditions."""

    clips: pd.DataFrame
    info: CorpusInfo
    functions: dict[str, FunctionMetric] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """What the data is called: the names of the files or folders that it came from."""
        if self.info.demo:
            return "the demo"
        options = self.info.options
        named = options.get("scores") or options.get("corpus") or []
        if paths := [named] if isinstance(named, str) else named:
            return few(Path(path).name for path in paths)
        return few(self.clips["dataset"].unique()) if "dataset" in self.clips else "a DataFrame"

    @property
    def is_imported(self) -> bool:
        """Whether it came from a table of scores, and not from video."""
        return "scores" in self.info.options or "dis" not in self.clips

    @property
    def size(self) -> str:
        sources = f" from {counted(self.clips['source'].nunique(), 'source')}" if "source" in self.clips else ""
        return counted(len(self.clips), "clip") + sources

    @property
    def conditions(self) -> list[str]:
        return [c for c in self.clips if c not in (*NAME_COLUMNS, *PAIR_COLUMNS, *LABEL_COLUMNS)]

    def _lines(self) -> list[str]:
        lines = [f"Corpus: {self.name}, with {self.size}.", f"Conditions: {few(self.conditions, 8) or 'none'}."]
        if notes := len(self.info.all_notes) + len(self.info.skipped):
            lines.append(f"{counted(notes, 'note')}; see .info. The table is .clips.")
        return lines

    def labelled(self, labels: Labels) -> "Corpus":
        """With these labels, in place of any that were joined before."""
        before = self.info.labels
        if before and before.key == labels.key:
            return self
        clips, joined = labels.join(self.clips.drop(columns=before.columns if before else [], errors="ignore"))
        return Corpus(tidy(clips), self.info.model_copy(update={"labels": joined}), self.functions)

    def write(self, folder: Path) -> None:
        manifest, record = MANIFEST_FILES
        write_csv(self.clips, folder / manifest)
        files.write_json(folder / record, self.info.model_dump(mode="json"))

    def save(self, folder: str | Path) -> None:
        """Write manifest.csv and corpus.json. A run that is there keeps the clips that it scored."""
        folder = Path(folder)
        with folders.replacing(folder, MANIFEST_FILES) as draft:
            self.write(draft)
            if (folder / "run.json").exists() and not (folder / SCORED_FILES[1]).exists():
                for name, scored in zip(MANIFEST_FILES, SCORED_FILES, strict=True):
                    shutil.copyfile(folder / name, draft / scored)

    @classmethod
    def load(cls, folder: str | Path, names: tuple[str, str] = MANIFEST_FILES) -> "Corpus":
        """The corpus that `save` left in a folder."""
        info = CorpusInfo.read(Path(folder, names[1]))
        return cls(read_own_csv(Path(folder, names[0])), info)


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


def sources_of(clips: pd.DataFrame) -> pd.Series:
    """A clip with no source is a source of its own."""
    return clips["source"].fillna(clips["clip"]) if "source" in clips else clips["clip"]


def _video(row: Mapping[str, Any], side: str) -> Video:
    """A raw reference has the clip's geometry, unless `ref_` columns state its own."""
    path = Path(original(row[side]))
    if not is_raw(path):
        return locate(path)
    if side == "ref":
        row = {**row, **{name: row[f"ref_{name}"] for name in ("width", "height", "pixfmt") if f"ref_{name}" in row}}
    # A height alone is a condition, such as the rung of a ladder.
    size = {name: _number(row, name) for name in ("width", "height")} if "width" in row and "height" in row else {}
    return locate(path, pixfmt=row.get("pixfmt"), fps=_number(row, "fps"), **size)


def pair_of(row: Mapping[str, Any]) -> Pair:
    """Raises `InputError` if the row names no usable pair."""
    row = {column: value for column, value in row.items() if not pd.isna(value)}
    if "encoding_error" in row:
        raise RefusedError(row["encoding_error"])
    if "dis" not in row:
        raise RefusedError("The clip has no video.")
    stated = {name: row[column] for name, column in ALIGNMENT_COLUMNS.items() if column in row}
    try:
        alignment = Alignment.model_validate(stated)
    except ValidationError as error:
        raise InputError(f"Bad manifest cell {first_problem(error)}.") from error
    return Pair(dis=_video(row, "dis"), ref=_video(row, "ref") if "ref" in row else None, alignment=alignment)
