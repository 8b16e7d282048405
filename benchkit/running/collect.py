"""Gathering outcomes into the tables of a run."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchkit.data.corpus import keys
from benchkit.data.run import SCORE_COLUMNS, Competitor
from benchkit.predictors.base import Outcome, Unscored
from benchkit.predictors.registry import About
from benchkit.schema import Result
from benchkit.wording import counted, printable

Cell = tuple[int, str]  # A clip's row, and a competitor's key


@dataclass
class Reported:
    """What a competitor's results say of the competitor itself."""

    caveats: dict[str, None] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    params: list[int] = field(default_factory=list)
    gflops: list[float] = field(default_factory=list)
    sizes: set[tuple[int, int]] = field(default_factory=set)
    rates: set[float] = field(default_factory=set)
    partial: str | None = None

    def add(self, result: Result) -> None:
        caveats, pair = result.metadata.get("caveats", []), result.pair
        self.caveats |= dict.fromkeys(map(str, caveats if isinstance(caveats, list) else [caveats]))
        self.versions |= result.versions
        self.versions |= {name: str(result.metadata[name]) for name in ("model", "version") if name in result.metadata}
        self.params += filter(None, [result.params])
        self.gflops += filter(None, [result.gflops])
        self.sizes.add((pair.width, pair.height))
        self.rates.add(pair.fps)
        # A predictor of motion may well skip the first frame.
        if 0 < (count := len(result.frame_idx) + result.frames_unscored) < pair.frames - 1:
            self.partial = f"gave scores for only some of the frames, such as {count} of {pair.frames}."


@dataclass
class Collector:
    """Keeps only what the tables need of each outcome, so that memory stays low on large runs."""

    competitors: list[str]
    accepts_faults: bool
    cells: dict[Cell, dict[str, Any]] = field(default_factory=dict)
    traces: dict[Cell, tuple[Any, Any]] = field(default_factory=dict)
    reported: dict[str, Reported] = field(default_factory=lambda: defaultdict(Reported))
    cached: set[Cell] = field(default_factory=set)

    def add(self, cell: Cell, outcome: Outcome, *, is_rung: bool = False) -> None:
        """A rung of our own ladder is in step with its reference, whatever its pixels suggest."""
        if isinstance(outcome, Result) and outcome.pair.faults and not (is_rung or self.accepts_faults):
            outcome = Unscored("failed", outcome.pair.refusal, refused=True)
        if isinstance(outcome, Unscored):
            check = "refused" if outcome.refused else None
            self.cells[cell] = {"status": outcome.status, "message": printable(outcome.message), "pair_check": check}
            return
        cost, machine, pair = outcome.cost, outcome.machine, outcome.pair
        self.cells[cell] = {
            "score": outcome.score,
            "status": "ok",
            "message": " ".join(pair.warnings if is_rung else pair.findings) or None,
            "pair_check": "accepted" if pair.faults and not is_rung else None,
            "runtime_ms": 1000 * cost.wall_s,
            "cpu_ms": None if cost.cpu_s is None else 1000 * cost.cpu_s,
            "peak_mb": cost.peak_mb,
            "backend_requested": outcome.backend_requested,
            "backend_used": outcome.backend_used,
            "machine": f"{machine.cpu}, {machine.system} ({machine.host})",
            "cost_method": outcome.cost_method,
            "n_frames": pair.frames,
            "conversions": "; ".join(pair.conversions) or None,
            "n_frames_unscored": outcome.frames_unscored,
        }
        self.traces[cell] = (np.array(outcome.frame_idx, np.int32), np.array(outcome.frame_scores))
        self.reported[cell[1]].add(outcome)

    def _order(self, clips: pd.DataFrame) -> list[Cell]:
        return [(row, key) for row in clips.index for key in self.competitors]

    def scores(self, clips: pd.DataFrame) -> pd.DataFrame:
        order, by = self._order(clips), keys(clips)
        cells = pd.DataFrame([self.cells[cell] | {"competitor": cell[1]} for cell in order])
        named = clips.reindex(columns=[*by, "source"]).loc[[row for row, _ in order]].reset_index(drop=True)
        scores = named.join(cells).reindex(columns=[*SCORE_COLUMNS, *by[:-1]])
        # One that lists every frame of some clips does not subsample, so the frames that it omits are unscored.
        listed = pd.Series([len(self.traces[cell][0]) if cell in self.traces else 0 for cell in order])
        omitted = (scores["n_frames"] - listed).where(listed > 0)
        lists_all = ((omitted <= 1) & (listed > 1)).groupby(scores["competitor"]).transform("any")
        scores["n_frames_unscored"] = scores["n_frames_unscored"].mask(lists_all & (omitted > 1), omitted)
        return scores.astype(dict.fromkeys(("score", "runtime_ms", "cpu_ms", "peak_mb"), float))

    def frames(self, clips: pd.DataFrame) -> pd.DataFrame:
        order = [cell for cell in self._order(clips) if cell in self.traces]
        named = clips.loc[[row for row, _ in order], keys(clips)].assign(competitor=[key for _, key in order])
        lengths = [len(self.traces[cell][0]) for cell in order]
        frames = named.astype("category").take(np.repeat(np.arange(len(order)), lengths)).reset_index(drop=True)
        for column, part in (("frame", 0), ("score", 1)):
            frames[column] = np.concatenate([np.empty(0, np.int32), *(self.traces[cell][part] for cell in order)])
        return frames

    def competitor(self, key: str, about: About, **more: Any) -> Competitor:
        reported = self.reported[key]
        found = Competitor(
            **about.model_dump(include=set(About.model_fields) - {"caveats"}),
            caveats=tuple(reported.caveats)[:20],
            versions=reported.versions,
            params=max(reported.params, default=None),
            gflops=float(np.median(reported.gflops)) if reported.gflops else None,
            **more,
        ).without_secrets(about.concealed)  # An earlier release cached what predictors said as it was.
        return found.model_copy(update={"caveats": (*about.caveats, *found.caveats)})


def frames_left_out(scores: pd.DataFrame) -> list[str]:
    """A note for each competitor that said it could not score some frames."""
    notes = []
    for key, own in scores[scores["n_frames_unscored"] > 0].groupby("competitor", sort=False):
        frames = counted(int(own["n_frames_unscored"].sum()), "frame")
        notes.append(
            f"{key} could not score {frames}, in {counted(len(own), 'clip')}. Those scores pool the other frames."
        )
    return notes
