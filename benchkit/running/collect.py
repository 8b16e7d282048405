"""Gathering outcomes into the tables of a run."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchkit.data.corpus import Corpus, keys
from benchkit.data.run import SCORE_COLUMNS, Competitor
from benchkit.predictors.jobs import Miss, Outcome
from benchkit.predictors.registry import Wrapper
from benchkit.schema import Backend


@dataclass
class Collector:
    """Keeps only what the tables need of each outcome, so that memory stays low on large runs."""

    corpus: Corpus
    wrappers: dict[str, Wrapper]
    backend: Backend
    cells: dict[tuple[int, str], dict[str, Any]] = field(default_factory=dict)
    traces: dict[tuple[int, str], tuple[Any, Any]] = field(default_factory=dict)
    said: dict[str, dict[str, Any]] = field(default_factory=dict)
    partial: dict[str, str] = field(default_factory=dict)
    sizes: set[tuple[int, int]] = field(default_factory=set)

    def add(self, row: int, key: str, outcome: Outcome) -> None:
        if isinstance(outcome, Miss):
            self.cells[row, key] = {"status": outcome.status, "message": outcome.message}
            return
        cost, machine, pair = outcome.cost, outcome.machine, outcome.pair
        self.cells[row, key] = {
            "score": outcome.score,
            "status": "ok",
            "message": " ".join(pair.warnings) or None,
            "runtime_ms": 1000 * cost.wall_s,
            "cpu_ms": None if cost.cpu_s is None else 1000 * cost.cpu_s,
            "peak_mb": cost.peak_mb,
            "backend_requested": self.backend if key == "vmaf" and outcome.backend_used else outcome.backend_requested,
            "backend_used": outcome.backend_used,
            "machine": f"{machine.cpu}, {machine.system} ({machine.host})",
            "cost_method": outcome.cost_method,
            "n_frames": pair.frames,
            "conversions": "; ".join(pair.conversions) or None,
        }
        self.traces[row, key] = (np.array(outcome.frame_idx, np.int32), np.array(outcome.frame_scores))
        # A predictor of motion may well skip the first frame.
        if 0 < (count := len(outcome.frame_idx)) < pair.frames - 1:
            self.partial[key] = f"{key} gave scores for only some of the frames, such as {count} of {pair.frames}."
        self.sizes.add((pair.width, pair.height))
        said = self.said.setdefault(key, {"caveats": {}, "versions": {}, "params": [], "gflops": []})
        caveats = outcome.metadata.get("caveats", [])
        said["caveats"] |= dict.fromkeys(map(str, caveats if isinstance(caveats, list) else [caveats]))
        said["versions"] |= outcome.versions
        said["versions"] |= {n: str(outcome.metadata[n]) for n in ("model", "version") if n in outcome.metadata}
        for name in ("params", "gflops"):
            if (value := getattr(outcome, name)) is not None:
                said[name].append(value)

    def _named(self, rows: Any, columns: list[str]) -> pd.DataFrame:
        return self.corpus.clips.reindex(columns=columns).take(rows).reset_index(drop=True)

    def _order(self) -> list[tuple[int, str]]:
        return [(row, key) for row in range(len(self.corpus.clips)) for key in self.wrappers]

    def scores(self) -> pd.DataFrame:
        order, by = self._order(), keys(self.corpus.clips)
        cells = pd.DataFrame([self.cells[cell] | {"competitor": cell[1]} for cell in order])
        named = self._named([row for row, _ in order], [*by, "source"])
        scores = named.join(cells).reindex(columns=[*SCORE_COLUMNS, *by[:-1]])
        return scores.astype(dict.fromkeys(("score", "runtime_ms", "cpu_ms", "peak_mb"), float))

    def frames(self) -> pd.DataFrame:
        order, by = [cell for cell in self._order() if cell in self.traces], keys(self.corpus.clips)
        named = self._named([row for row, _ in order], by).assign(competitor=[key for _, key in order])
        lengths = [len(self.traces[cell][0]) for cell in order]
        frames = named.astype("category").take(np.repeat(np.arange(len(order)), lengths)).reset_index(drop=True)
        for column, part in (("frame", 0), ("score", 1)):
            frames[column] = np.concatenate([np.empty(0, np.int32), *(self.traces[cell][part] for cell in order)])
        return frames

    def competitor(self, key: str, *, ranked: bool) -> Competitor:
        wrapper, said = self.wrappers[key], self.said.get(key, {})
        return Competitor(
            **wrapper.model_dump(include={"description", "kind", "scale", "direction", "licence"}),
            caveats=(*wrapper.caveats, *list(said.get("caveats", ()))[:20]),
            versions=said.get("versions", {}),
            params=max(said.get("params", ()), default=None),
            gflops=float(np.median(said["gflops"])) if said.get("gflops") else None,
            ranked=ranked,
        )
