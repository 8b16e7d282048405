"""Gathering outcomes into the tables of a run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchkit.data.corpus import keys
from benchkit.data.run import SCORE_COLUMNS, Competitor
from benchkit.predictors.base import Outcome, Predictor, Unscored
from benchkit.predictors.registry import About
from benchkit.schema import Result
from benchkit.wording import counted, printable

Cell = tuple[int, str]  # A clip's row, and a competitor's key


class Reported:
    """What a competitor's results say of the competitor itself."""

    def __init__(self) -> None:
        self.caveats: dict[str, None] = {}
        self.versions: dict[str, str] = {}
        self.params: list[int] = []
        self.gflops: list[float] = []
        self.partial = ""
        self.is_scaled = False

    def add(self, result: Result) -> None:
        said, pair = result.metadata, result.pair
        caveats = said.get("caveats", [])
        self.caveats |= dict.fromkeys(map(str, caveats if isinstance(caveats, list) else [caveats]))
        self.versions |= result.versions | {name: str(said[name]) for name in ("model", "version") if name in said}
        self.params += filter(None, [result.params])
        self.gflops += filter(None, [result.gflops])
        self.is_scaled |= (pair.dis.width, pair.dis.height) != (pair.width, pair.height)
        # A predictor of motion may well skip the first frame.
        if 0 < (count := len(result.frame_idx) + result.frames_unscored) < pair.frames - 1:
            self.partial = f"{count} of {pair.frames}"

    def notes(self, predictor: Predictor) -> Iterator[str]:
        key = predictor.key
        if self.partial:
            yield f"{key} gave scores for only some of the frames, such as {self.partial}."
        if self.is_scaled and predictor.about.kind == "in-encoder":
            yield f"{key} sees only what the encoder was given, so the loss from scaling counts against it here."


class Collector:
    """Keeps only what the tables need of each outcome, so that memory stays low on large runs."""

    def __init__(self, competitors: list[str], *, accepts_faults: bool) -> None:
        self.competitors, self.accepts_faults = competitors, accepts_faults
        self.rungs: set[int] = set()
        self.cells: dict[Cell, dict[str, Any]] = {}
        self.traces: dict[Cell, tuple[Any, Any]] = {}
        self.reported: dict[str, Reported] = defaultdict(Reported)
        self.sizes: set[tuple[int, int]] = set()
        self.rates: set[float] = set()

    def accepts(self, row: int) -> bool:
        """Whether the row is scored whatever its pixels show."""
        return self.accepts_faults or row in self.rungs

    def add(self, cells: list[Cell], outcome: Outcome) -> None:
        for cell in cells:
            self.cells[cell] = self._row(cell, outcome)

    def _row(self, cell: Cell, outcome: Outcome) -> dict[str, Any]:
        row, key = cell
        if isinstance(outcome, Result) and outcome.pair.faults and not self.accepts(row):
            outcome = Unscored("failed", outcome.pair.refusal, refused=True)
        if isinstance(outcome, Unscored):
            check = "refused" if outcome.refused else None
            return {"status": outcome.status, "message": printable(outcome.message), "pair_check": check}
        cost, machine, pair, is_rung = outcome.cost, outcome.machine, outcome.pair, row in self.rungs
        self.traces[cell] = (np.array(outcome.frame_idx, np.int32), np.array(outcome.frame_scores))
        self.reported[key].add(outcome)
        self.sizes.add((pair.width, pair.height))
        self.rates.add(pair.fps)
        return outcome.model_dump(include={"score", "backend_requested", "backend_used", "cost_method"}) | {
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
        }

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


def frames_left_out(scores: pd.DataFrame) -> Iterator[str]:
    """A note for each competitor that said it could not score some frames."""
    for key, counts in scores.query("n_frames_unscored > 0").groupby("competitor", sort=False)["n_frames_unscored"]:
        frames, clips = counted(int(counts.sum()), "frame"), counted(len(counts), "clip")
        yield f"{key} could not score {frames}, in {clips}. Those scores pool the other frames."
