"""The functions that the command line, the notebooks and the MCP server call.

Keyword arguments are the fields of `Options`. Heavy modules are imported where they are needed.
"""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import BACKENDS, Backend
from benchkit.system import files, shipped
from benchkit.system.cache import Cache

if TYPE_CHECKING:
    from benchkit.analysis.study import Analysis
    from benchkit.data.corpus import Corpus
    from benchkit.data.run import Run
    from benchkit.scoring.pair import PairScore
    from benchkit.scoring.worst import WorstFrames

Place = str | Path


def build_corpus(corpus: Place | None = None, *, client: Any = None, **options: Any) -> Corpus:
    """Find the clips, and encode the ladder if there are only references."""
    from benchkit.corpora.build import build
    from benchkit.running.plan import Lineup
    from benchkit.workers.pool import open_pool

    checked = Options.of(corpus=corpus, **options)
    with open_pool(checked, client) as pool:
        return build(checked, Lineup.of(checked, pool.context.cache).ready, pool)


def run(corpus: Corpus | Place | None = None, *, client: Any = None, **options: Any) -> Run:
    """Score a corpus with the wrappers. `client` is a Dask client to send the jobs to."""
    from benchkit.corpora.build import build
    from benchkit.data.corpus import Corpus
    from benchkit.running import plan
    from benchkit.workers.pool import open_pool

    checked = Options.of(corpus=None if isinstance(corpus, Corpus) else corpus, **options)
    if checked.scores or checked.metrics:
        raise InputError("--scores and --metrics are for existing scores; choose wrappers with --competitors.")
    with open_pool(checked, client) as pool:
        lineup = plan.Lineup.of(checked, pool.context.cache)
        built = corpus if isinstance(corpus, Corpus) else build(checked, lineup.ready, pool)
        return plan.run(built, checked, lineup, pool)


def compare(corpus: Corpus | Place | None = None, *, client: Any = None, **options: Any) -> Analysis:
    """`run`, then `analyze`. A failed job is a row of the result, not an exception."""
    return analyze(run(corpus, client=client, **options), **options)


def analyze(scores: Run | Place, **options: Any) -> Analysis:
    """The statistics of a run, a run folder or a table of scores. No video is read."""
    from benchkit.analysis.study import Analysis, revised
    from benchkit.data.imported import read_scores
    from benchkit.data.run import Run

    if isinstance(scores, Run) or Path(scores).is_dir():
        checked = Options.of(**options)
        done = scores if isinstance(scores, Run) else Run.load(scores)
        return Analysis.of(*revised(done, checked))
    checked = Options.of(**options | {"scores": scores})
    return Analysis.of(read_scores(checked), checked)


def report(corpus: Place | None = None, *, client: Any = None, **options: Any) -> Analysis:
    """Run the notebooks and write `out`/report.html, with the files that go with it."""
    from benchkit.reporting.driver import drive

    if client is not None:
        options["scheduler"] = client.scheduler.address
    checked = Options.of(corpus=corpus, **options)
    drive(checked)
    return analyze(checked.out, competitors=checked.competitors, metrics=checked.metrics)


def score(
    ref: Place,
    dis: Place,
    *,
    model: Place = "vmaf_v0.6.1",
    backend: Backend = "auto",
    cache_dir: Place | None = None,
    **pairing: Any,
) -> PairScore:
    """VMAF of one pair. `pairing`: width, height, pixfmt and fps of raw video; frame_offset, trim, frames."""
    from benchkit.scoring.models import Model
    from benchkit.scoring.pair import named_pair, score_pair

    return score_pair(named_pair(ref, dis, **pairing), Model.named(model), backend, Cache.at(cache_dir))


def describe_worst_frames(
    ref: Place,
    dis: Place,
    *,
    n: int = 5,
    model: Place = "vmaf_v0.6.1",
    backend: Backend = "auto",
    cache_dir: Place | None = None,
    **pairing: Any,
) -> WorstFrames:
    """The `n` frames of a pair with the lowest VMAF, each with a PNG and a description."""
    from benchkit.scoring.pair import named_pair
    from benchkit.scoring.worst import WorstFrames

    scored = score(ref, dis, model=model, backend=backend, cache_dir=cache_dir, **pairing)
    return WorstFrames.of(named_pair(ref, dis, **pairing), scored, n, Cache.at(cache_dir))


def list_backends() -> dict[Backend, str | None]:
    """For each backend, None if it has been seen to work, else the reason why it is not available."""
    from benchkit.scoring import backends

    return {name: backends.why_unavailable(name) for name in BACKENDS if name != "auto"}


def list_models(cache_dir: Place | None = None) -> list[dict[str, str | None]]:
    """The built-in VMAF models that load, each with its resolution class."""
    from benchkit.scoring import models

    return [{"name": model.name, "resolution": model.resolution} for model in models.built_in(Cache.at(cache_dir))]


def list_wrappers(wrappers_dir: Place | None = None, cache_dir: Place | None = None) -> list[dict[str, Any]]:
    """Each wrapper's key, kind, scale, direction and licence; whether it is `ready`, and the `remedy` if not."""
    from benchkit.predictors import registry

    known, cache = registry.find(Options.of(wrappers_dir=wrappers_dir).wrappers_dir), Cache.at(cache_dir)
    cache.check_writable()
    return [
        {"key": key}
        | known[key].model_dump(include={"description", "kind", "scale", "direction", "licence"})
        | {"ready": not isinstance(found, str), "remedy": found if isinstance(found, str) else None}
        for key, found in registry.survey(known.values(), cache).items()
    ]


def init(folder: Place) -> list[Path]:
    """Copy the notebooks into `folder`. One that was edited there is never overwritten."""
    copies = {source: Path(folder, source.name) for source in sorted(shipped.NOTEBOOKS.glob("*.ipynb"))}
    for source, copy in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise InputError(f"{copy} exists and differs from the shipped one. Move it, or choose another folder.")
    files.check_writable(Path(folder), folder=True)
    return [Path(shutil.copyfile(source, copy)) if not copy.exists() else copy for source, copy in copies.items()]
