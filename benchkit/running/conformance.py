"""Checking a wrapper against the protocol on a tiny clip, for its author."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchkit.corpora import build
from benchkit.errors import ToolError, UnavailableError
from benchkit.options import Options
from benchkit.predictors import registry
from benchkit.predictors.lineup import Lineup
from benchkit.running.plan import Runner
from benchkit.video import ffmpeg
from benchkit.workers.pool import open_pool


def check(name: str, given: Options) -> Iterator[str]:
    """Yields a line for each finding; raises if the wrapper breaks the protocol. `name` is a key or a folder."""
    known = registry.find(given.wrappers_dir)
    wrapper = known[name] if name in known and not Path(name).is_dir() else registry.load(Path(name))
    key = wrapper.key

    def scored(references: Path) -> tuple[list[float], str]:
        """Its scores, none from the cache, and its direction."""
        own = {"corpus": references, "crfs": (20, 45), "competitors": (key,), "target": key, "rescore": (key,)}
        options = given.model_copy(update=own | {"wrappers_dir": wrapper.folder.parent, "jobs": 1})
        with open_pool(options) as pool:
            lineup = Lineup(options, pool)
            runner = Runner(build.draft(options, lineup, pool), options, lineup)
            scores = runner.result(runner.score(pool)).scores
        for row in scores.query("status != 'ok'").itertuples():
            raise (UnavailableError if row.status == "unavailable" else ToolError)(f"{row.status}: {row.message}")
        return list(scores["score"]), lineup.about(key).direction

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        pictures = "testsrc2=s=320x180:r=24:d=0.5,noise=alls=6:allf=t,format=yuv420p"
        ffmpeg.run(["-filter_complex", pictures, "tiny.y4m"], cwd=work)
        (good, bad), direction = first = scored(work)
        yield f"{key} follows the protocol: {good:.6g} at CRF 20 and {bad:.6g} at CRF 45."
        if good == bad or (good > bad) != (direction == "higher"):
            yield f"Note: the better clip did not get the {direction} score. Is `direction` right?"
        if scored(work) != first:
            yield "Note: a second run gave other scores. Seed the tool, or results will not repeat."
