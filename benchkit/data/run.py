"""A finished run, and the folder that stores it. See docs/reference.md for the files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from benchkit.data.corpus import Corpus, keys, tidy
from benchkit.data.joining import Labels
from benchkit.schema import Direction, Kind, Record, Stored
from benchkit.system import files
from benchkit.tabular.tables import PAIR_COLUMNS, read_own_csv, write_csv

SCORE_COLUMNS = (
    *("clip", "source", "competitor", "score", "status", "message", "runtime_ms"),
    *("cpu_ms", "peak_mb", "backend_requested", "backend_used", "machine", "cost_method", "n_frames", "conversions"),
)
ABOUT_COLUMNS = ("kind", "scale", "direction", "params", "gflops")


class Competitor(Record):
    """`ranked` is off for a wrapper that ran only because it is the target."""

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


class RunInfo(Stored):
    """run.json. `cached` counts the jobs that were not run again."""

    benchkit: str
    options: dict[str, Any]
    competitors: dict[str, Competitor]
    notes: list[str] = []
    cached: int = 0
    exit_code: int = 0


@dataclass(frozen=True)
class Run:
    """`scores` has a row for each clip and competitor, and `frames` one for each of their frames."""

    corpus: Corpus
    scores: pd.DataFrame
    frames: pd.DataFrame
    info: RunInfo

    def labelled(self, labels: Labels) -> "Run":
        """With these labels, in place of any that were joined before."""
        old, before = self.corpus.clips, self.corpus.info.labels
        if before and before.key == labels.key:
            return self
        clips, joined = labels.join(old.drop(columns=before.columns if before else [], errors="ignore"))
        clips = tidy(clips)

        def renamed(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
            """Labels can bring a clip its source and its data set."""
            at = pd.MultiIndex.from_frame(old[keys(old)]).get_indexer(pd.MultiIndex.from_frame(rows[keys(old)]))
            names = clips.reindex(columns=columns).take(at).set_axis(rows.index)
            return rows.drop(columns="dataset", errors="ignore").assign(**names)

        corpus = Corpus(clips, self.corpus.info.model_copy(update={"labels": joined}))
        return Run(corpus, renamed(self.scores, [*keys(clips), "source"]), renamed(self.frames, keys(clips)), self.info)

    def write_scores(self, path: str | Path) -> None:
        """scores.csv, with all that `analyze` needs to repeat the statistics; or JSON Lines for a .jsonl path."""
        if Path(path).suffix.lower() == ".jsonl":
            self.write_jsonl(path)
            return
        about = pd.DataFrame(
            [c.model_dump(include=set(ABOUT_COLUMNS)) for c in self.info.competitors.values()],
            index=list(self.info.competitors),
        )
        clips, by = self.corpus.clips, keys(self.scores)
        carried = clips.drop(columns=[*PAIR_COLUMNS, "source"], errors="ignore")
        taken = {*SCORE_COLUMNS, *ABOUT_COLUMNS} - set(by)
        carried = carried.rename(columns={column: f"condition_{column}" for column in taken})
        rows = self.scores.join(about, on="competitor").merge(carried, on=by, how="left")
        counts = rows[["n_frames", "params"]].convert_dtypes()  # Empty cells would make 24 into 24.0.
        write_csv(rows.assign(**counts), Path(path))

    def write_jsonl(self, path: str | Path) -> None:
        scored = self.scores[self.scores["status"] == "ok"].rename(columns={"clip": "clip_id"})
        several = "dataset" in scored and scored["dataset"].nunique() > 1
        scored = scored[["clip_id", "competitor", "score", "runtime_ms", *(["dataset"] if several else [])]]
        with files.replacing(Path(path)) as stream:
            for row in scored.astype(object).where(scored.notna(), None).to_dict("records"):
                stream.write(json.dumps(row, allow_nan=False) + "\n")

    def save(self, folder: str | Path) -> None:
        Path(folder, "run.json").unlink(missing_ok=True)  # It vouches for the other files, so it comes last.
        self.corpus.save(folder)
        self.write_scores(Path(folder, "scores.csv"))
        write_csv(self.frames, Path(folder, "frames.csv"))
        files.write_json(Path(folder, "run.json"), self.info.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: str | Path) -> "Run":
        info = RunInfo.read(Path(folder, "run.json"))
        scores = read_own_csv(Path(folder, "scores.csv"))
        scores = scores[[*SCORE_COLUMNS, *keys(scores)[:-1]]]
        return cls(Corpus.load(folder), scores, read_own_csv(Path(folder, "frames.csv")), info)
