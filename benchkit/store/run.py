"""A finished run, and the folder that stores it. See docs/reference.md for the files."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import Direction, Kind, Note, Record
from benchkit.store import folder as folders
from benchkit.store import format1
from benchkit.store.corpus import Corpus, keys
from benchkit.store.folder import MANIFEST_FILES, RUN_FILES, SCORED_FILES
from benchkit.store.records import Stored
from benchkit.system import files
from benchkit.tables.joining import Labels
from benchkit.tables.labels import default_label
from benchkit.tables.names import PAIR_COLUMNS, named_among
from benchkit.tables.own_csv import read_own_csv, write_csv
from benchkit.tables.roles import Reading
from benchkit.wording import Brief, counted, few, original

SCORE_COLUMNS = (
    *("clip", "source", "competitor", "score", "status", "message", "runtime_ms"),
    *("cpu_ms", "peak_mb", "backend_requested", "backend_used", "machine", "cost_method", "n_frames", "conversions"),
    *("n_frames_unscored", "pair_check"),
)
ABOUT_COLUMNS = ("kind", "scale", "direction", "params", "gflops", "target_differs")
LOOKS_COLUMN, ABSENT_COLUMN = "planned_looks", "n_absent"


class Competitor(Record):
    """`ranked` is off for one that has scores only because it is the target or the baseline.

    `added_from` is for --add-scores, and `target_differs` says that the target has other scores in that file.
    `wrong_when` is for scores of an earlier release, which got them wrong on such video.
    """

    description: str = ""
    kind: Kind | None = None
    scale: str | None = None
    direction: Direction = "higher"
    licence: str | None = None
    caveats: tuple[str, ...] = ()
    versions: dict[str, str] = {}
    params: int | None = None
    gflops: float | None = None
    ranked: bool = True
    is_function: bool = False
    added_from: str | None = None
    target_differs: bool = False
    wrong_when: str | None = None


class Stopping(Record):
    """Of a run with --until-decided: after how many sources it would look, and how many it used."""

    looks: list[int]
    used: int

    @property
    def alpha(self) -> float:
        """The 5% chance of a false claim, shared among the looks."""
        return 0.05 / len(self.looks)


class RunInfo(Stored):
    """run.json. `cached` counts the jobs that were not run again.

    `digests` has the SHA-256 of each video or table that was read. `variables` are those that decided who took part;
    only benchkit's own have their values here.
    """

    benchkit: str
    options: dict[str, Any]
    competitors: dict[str, Competitor]
    notes: list[Note] = []
    cached: int = 0
    exit_code: int = 0
    scored_at: str | None = None
    digests: dict[str, str] = {}
    variables: dict[str, str] = {}
    added_notes: list[Note] = []
    added_readings: list[Reading] = []
    n_added_spare: int = 0  # Rows of --add-scores that had no clip
    stopping: Stopping | None = None


@dataclass(frozen=True, repr=False)
class Run(Brief):
    """`scores` has a row for each clip and competitor, and `frames` one for each of their frames."""

    corpus: Corpus
    scores: pd.DataFrame
    frames: pd.DataFrame
    info: RunInfo

    @property
    def is_imported(self) -> bool:
        return self.corpus.is_imported

    @property
    def n_absent(self) -> int:
        """The clips and references that were asked for, and have no row.

        A corpus says what is asked for. A table may have lost the rows that a predictor failed on, so there the labels
        and the added scores say it too.
        """
        about = self.corpus.info
        spare = max(about.labels.n_spare if about.labels else 0, self.info.n_added_spare)
        is_whole_table = self.is_imported and not self.info.options.get("limit") and not self.info.stopping
        return len(about.lost) + max(about.n_absent, spare if is_whole_table else 0)

    @property
    def notes(self) -> list[Note]:
        """What was noticed while the inputs were read and scored."""
        return [*self.corpus.info.all_notes, *self.info.notes, *self.info.added_notes]

    @property
    def readings(self) -> list[Reading]:
        return [*self.corpus.info.all_readings, *self.info.added_readings]

    @property
    def columns(self) -> pd.DataFrame:
        """How each table was read: `table, header, role, why`. An earlier release recorded only --clip-column."""
        return pd.DataFrame(map(vars, self.readings), columns=["table", "header", "role", "why"])

    @property
    def origin(self) -> str:
        """Which data this is, and when it was scored."""
        verb = "from a table last changed" if self.is_imported else "scored"
        when = f", {verb} on {self.info.scored_at}" if self.info.scored_at else ""
        reused = f", with {counted(self.info.cached, 'result')} from earlier runs" if self.info.cached else ""
        return f"{self.corpus.name} ({self.corpus.size}){when}{reused}"

    @property
    def tables_read(self) -> dict[Path, str]:
        """The manifest, the ladder file and the labels, each with its SHA-256 when it was read."""
        about = self.corpus.info
        manifest, ladder = about.options.get("corpus"), about.options.get("ladder")
        found = {path: about.digests.get(path or "") for path in (manifest, ladder)}
        found[self.info.options.get("labels")] = about.labels.sha256 if about.labels else None
        return {Path(original(name)): sha256 for name, sha256 in found.items() if name and sha256}

    def _lines(self) -> list[str]:
        scored = self.scores[self.scores["status"] == "ok"]
        return [
            f"Run of {self.origin}.",
            f"{len(scored):,} of {counted(len(self.scores), 'job')} gave a score.",
            f"Scored by: {few(scored['competitor'].unique(), 12) or 'nobody'}.",
            "The tables are .scores and .frames.",
        ]

    def with_options(self, options: dict[str, Any]) -> "Run":
        return replace(self, info=self.info.model_copy(update={"options": options}))

    def of_clips(self, clips: pd.DataFrame) -> "Run":
        """The run on some rows of its corpus."""
        by = keys(clips)
        wanted = pd.MultiIndex.from_frame(clips[by])
        scores, frames = (rows[pd.MultiIndex.from_frame(rows[by]).isin(wanted)] for rows in (self.scores, self.frames))
        return Run(replace(self.corpus, clips=clips), scores, frames, self.info)

    def labelled(self, labels: Labels) -> "Run":
        """With these labels, in place of any that were joined before."""
        old, corpus = self.corpus.clips, self.corpus.labelled(labels)
        if corpus is self.corpus:
            return self

        def renamed(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
            """Labels can bring a clip its source and its data set."""
            at = pd.MultiIndex.from_frame(old[keys(old)]).get_indexer(pd.MultiIndex.from_frame(rows[keys(old)]))
            names = corpus.clips.reindex(columns=columns).take(at).set_axis(rows.index)
            return rows.drop(columns="dataset", errors="ignore").assign(**names)

        by = keys(corpus.clips)
        return Run(corpus, renamed(self.scores, [*by, "source"]), renamed(self.frames, by), self.info)

    def as_declared(self, key: str, about: Competitor) -> Competitor:
        """With what the run's options say of it, for where its scores go without them."""
        options = Options.of(**self.info.options)
        names = [key, key.partition("@")[0]] if about.added_from else [key]
        if named_among(options.lower_is_better, names):
            about = about.model_copy(update={"direction": "lower"})
        if named_among(options.same_scale, names):
            about = about.model_copy(update={"scale": options.target or default_label(self.corpus.clips) or "vmaf"})
        return about

    def long_table(self) -> pd.DataFrame:
        """`scores`, with all that `analyze` needs: what each competitor is, and each clip's labels and conditions.

        A condition whose name is taken gets the prefix `condition_`.
        """
        by = keys(self.scores)
        carried = self.corpus.clips.drop(columns=[*PAIR_COLUMNS, "source"], errors="ignore")
        taken = {*SCORE_COLUMNS, *ABOUT_COLUMNS} - set(by)
        carried = carried.rename(columns={column: f"condition_{column}" for column in taken})
        competitors = {key: self.as_declared(key, about) for key, about in self.info.competitors.items()}
        facts = [each.model_dump(include=set(ABOUT_COLUMNS)) for each in competitors.values()]
        about = pd.DataFrame(facts, list(competitors), ABOUT_COLUMNS)
        rows = self.scores.join(about, on="competitor").merge(carried, on=by, how="left")
        if self.info.stopping:
            rows[LOOKS_COLUMN] = "+".join(map(str, self.info.stopping.looks))
        if self.n_absent:
            rows[ABSENT_COLUMN] = self.n_absent
        return rows

    def write_scores(self, path: str | Path) -> None:
        """scores.csv, which is the `long_table`."""
        rows = self.long_table()
        # Empty cells would make 24 into 24.0.
        counts = rows[["n_frames", "n_frames_unscored", "params"]].convert_dtypes()
        write_csv(rows.assign(**counts), Path(path))

    def write_jsonl(self, path: str | Path) -> None:
        scored = self.scores[self.scores["status"] == "ok"].rename(columns={"clip": "clip_id"})
        several = "dataset" in scored and scored["dataset"].nunique() > 1
        scored = scored[["clip_id", "competitor", "score", "runtime_ms", *(["dataset"] if several else [])]]
        with files.replacing(Path(path)) as stream:
            for row in scored.astype(object).where(scored.notna(), None).to_dict("records"):
                stream.write(json.dumps(row, allow_nan=False) + "\n")

    def save(self, folder: str | Path) -> None:
        """Write the run folder."""
        with folders.replacing(Path(folder), (*RUN_FILES, *MANIFEST_FILES)) as draft:
            self.corpus.write(draft)
            self.write_scores(draft / "scores.csv")
            write_csv(self.frames, draft / "frames.csv")
            files.write_json(draft / "run.json", self.info.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: str | Path) -> "Run":
        """The run that `save` or `report` left in a folder."""
        folder = Path(folder)
        if not (folder / "run.json").exists():
            raise InputError(f"{folder} holds no run: it has no run.json.")
        info = RunInfo.read(folder / "run.json")
        corpus_files = SCORED_FILES if (folder / SCORED_FILES[1]).exists() else MANIFEST_FILES
        for name in ("scores.csv", "frames.csv", corpus_files[0]):
            folders.check_whole(folder / name)
        corpus, scores = Corpus.load(folder, corpus_files), read_own_csv(folder / "scores.csv")
        scores = scores.reindex(columns=[*SCORE_COLUMNS, *keys(scores)[:-1]])
        clips, scores, frames = format1.tables(folder, corpus.clips, scores, read_own_csv(folder / "frames.csv"))
        return cls(replace(corpus, clips=clips), scores, frames, info)
