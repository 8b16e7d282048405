"""Checking a wrapper against the protocol on a tiny clip, for its author."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchkit.corpora import build
from benchkit.data.run import Run
from benchkit.errors import ToolError, UnavailableError
from benchkit.options import Options
from benchkit.predictors import registry
from benchkit.predictors.lineup import Lineup
from benchkit.running.plan import Runner
from benchkit.video import ffmpeg
from benchkit.workers.pool import open_pool

_CRFS = (20, 45)


def _fresh_run(folder: Path, references: Path, given: Options) -> Run:
    """A check must not trust earlier results."""
    key = folder.name
    own = {"corpus": references, "crfs": _CRFS, "competitors": (key,), "target": key, "rescore": (key,)}
    options = given.model_copy(update=own | {"wrappers_dir": folder.parent, "jobs": 1})
    with open_pool(options) as pool:
        lineup = Lineup.of(options, pool)
        runner = Runner(build.draft(options, lineup, pool), options, lineup)
        return runner.result(runner.score(pool))


def _scores(run: Run) -> pd.Series:
    for row in run.scores.itertuples():
        if row.status != "ok":
            raise (UnavailableError if row.status == "unavailable" else ToolError)(f"{row.status}: {row.message}")
    return run.scores["score"]


def check(name: str, options: Options) -> Iterator[str]:
    """Yields a line for each finding; raises if the wrapper breaks the protocol. `name` is a key or a folder."""
    known = registry.find(options.wrappers_dir)
    wrapper = known[name] if name in known and not Path(name).is_dir() else registry.load(Path(name))
    with tempfile.TemporaryDirectory() as work:
        pictures = "testsrc2=s=320x180:r=24:d=0.5,noise=alls=6:allf=t,format=yuv420p"
        ffmpeg.run(["-filter_complex", pictures, "tiny.y4m"], cwd=Path(work))
        run = _fresh_run(wrapper.folder, Path(work), options)
        good, bad = first = _scores(run)
        direction = run.info.competitors[wrapper.key].direction
        yield f"{wrapper.key} follows the protocol: {good:.6g} at CRF {_CRFS[0]} and {bad:.6g} at CRF {_CRFS[1]}."
        if good == bad or (good > bad) != (direction == "higher"):
            yield f"Note: the better clip did not get the {direction} score. Is `direction` right?"
        if not first.equals(_scores(_fresh_run(wrapper.folder, Path(work), options))):
            yield "Note: a second run gave other scores. Seed the tool, or results will not repeat."
