"""Gathering outcomes into the tables of a run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchkit.predictors.base import Outcome, Unscored
from benchkit.predictors.registry import About
from benchkit.store import format1
from benchkit.store.corpus import keys
from benchkit.store.run import SCORE_COLUMNS, Competitor
from benchkit.wording import counted, printable

Cell = tuple[int, str]  # A clip's row, and a competitor's key

# What a cell holds besides the columns of scores.csv. `listed` is the number of frames that have a score.
_FACTS = ("params", "gflops", "size", "fps", "is_scaled", "listed")


class Collector:
    """Keeps only what the tables need of each outcome, so that memory stays low on large runs."""

    def __init__(self) -> None:
        self._cells: dict[Cell, dict[str, Any]] = {}
        self._traces: dict[Cell, tuple[Any, Any]] = {}
        self._caveats: dict[str, dict[str, None]] = defaultdict(dict)
        self.versions: dict[str, dict[str, str]] = defaultdict(dict)

    def add(self, cell: Cell, outcome: Outcome, *, is_rung: bool, accepts_faults: bool) -> None:
        """A rung of our own ladder is in step with its reference, whatever its pixels suggest."""
        if not isinstance(outcome, Unscored) and outcome.pair.faults and not (is_rung or accepts_faults):
            outcome = Unscored("failed", outcome.pair.refusal, refused=True)
        if isinstance(outcome, Unscored):
            check = "refused" if outcome.refused else None
            self._cells[cell] = {"status": outcome.status, "message": printable(outcome.message), "pair_check": check}
            return
        cost, machine, pair, said = outcome.cost, outcome.machine, outcome.pair, outcome.metadata
        as_they_are = {"score", "backend_requested", "backend_used", "cost_method", "params", "gflops"}
        self._cells[cell] = outcome.model_dump(include=as_they_are) | {
            "status": "ok",
            "message": " ".join(pair.warnings if is_rung else pair.findings) or None,
            "pair_check": "accepted" if pair.faults and not is_rung else None,
            "runtime_ms": 1000 * cost.wall_s,
            "cpu_ms": cost.cpu_s and 1000 * cost.cpu_s,
            "peak_mb": cost.peak_mb,
            "machine": f"{machine.cpu}, {machine.system} ({machine.host})",
            "n_frames": pair.frames,
            "conversions": "; ".join(pair.conversions) or None,
            "n_frames_unscored": outcome.frames_unscored,
            "size": (pair.width, pair.height),
            "fps": pair.fps,
            "is_scaled": (pair.dis.width, pair.dis.height) != (pair.width, pair.height),
            "listed": len(outcome.frame_idx) or None,
        }
        self._traces[cell] = (np.array(outcome.frame_idx, np.int32), np.array(outcome.frame_scores))
        key, caveats = cell[1], said.get("caveats", [])
        self._caveats[key] |= dict.fromkeys(map(str, caveats if isinstance(caveats, list) else [caveats]))
        self.versions[key] |= outcome.versions
        self.versions[key] |= {name: str(said[name]) for name in ("model", "version") if name in said}

    def cells(self, clips: pd.DataFrame, competitors: list[str]) -> pd.DataFrame:
        """The columns of scores.csv and the further facts, indexed by cell."""
        index = pd.MultiIndex.from_product([clips.index, competitors])
        cells = pd.DataFrame([self._cells[cell] for cell in index], index).reindex(columns=[*SCORE_COLUMNS, *_FACTS])
        cells["competitor"] = index.get_level_values(1)
        for column, values in clips.reindex(columns=[*keys(clips), "source"]).items():
            cells[column] = values.array.repeat(len(competitors))
        cells = cells.astype(dict.fromkeys(("score", "runtime_ms", "cpu_ms", "peak_mb", "listed"), float))
        # One that lists every frame of some clips does not subsample, so the frames that it omits are unscored.
        omitted = cells["n_frames"] - cells["listed"]
        lists_all = ((omitted <= 1) & (cells["listed"] > 1)).groupby(level=1).transform("any")
        cells["is_partial"] = omitted - cells["n_frames_unscored"] > 1  # A predictor of motion may skip the first.
        cells["n_frames_unscored"] = cells["n_frames_unscored"].mask(lists_all & (omitted > 1), omitted)
        return cells

    def frames(self, cells: pd.DataFrame) -> pd.DataFrame:
        scored = cells.loc[cells["status"] == "ok", [*keys(cells), "competitor"]].astype("category")
        traces = [self._traces[cell] for cell in scored.index]
        frames = scored.take(np.repeat(range(len(traces)), [len(scores) for _, scores in traces]))
        for part, column in enumerate(("frame", "score")):
            frames[column] = np.concatenate([np.empty(0, np.int32), *(trace[part] for trace in traces)])
        return frames.reset_index(drop=True)

    def competitor(self, key: str, about: About, own: pd.DataFrame, **more: Any) -> Competitor:
        """`own` are its cells."""
        gflops = own["gflops"].dropna()
        return Competitor(
            **about.model_dump(include=set(About.model_fields) - {"caveats"}),
            # An earlier release cached what predictors said as it was.
            caveats=about.caveats + about.concealed(tuple(self._caveats[key])[:20]),
            versions=format1.without_secrets(self.versions[key], about.concealed),
            params=max(own["params"].dropna(), default=None),
            gflops=gflops.median() if len(gflops) else None,
            **more,
        )


def notes(key: str, about: About, own: pd.DataFrame) -> Iterator[str]:
    """What a competitor's cells, `own`, say of its scores."""
    for cell in own.query("is_partial").tail(1).itertuples():
        count = f"{cell.listed:.0f} of {cell.n_frames:.0f}"
        yield f"{key} gave scores for only some of the frames, such as {count}."
    if unscored := [count for count in own["n_frames_unscored"] if count > 0]:
        frames, clips = counted(int(sum(unscored)), "frame"), counted(len(unscored), "clip")
        yield f"{key} could not score {frames}, in {clips}. Those scores pool the other frames."
    if about.kind == "in-encoder" and own["is_scaled"].any():
        yield f"{key} sees only what the encoder was given, so the loss from scaling counts against it here."
