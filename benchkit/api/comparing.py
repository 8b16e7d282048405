"""Comparing predictors: from a corpus to a run, an analysis and a report."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchkit.api.arguments import Place, checked_options, takes, writing_to
from benchkit.errors import InputError
from benchkit.options import ANALYSIS_OPTIONS, CORPUS_OPTIONS, RUN_OPTIONS, Options
from benchkit.store import folder as folders
from benchkit.system import files, shipped
from benchkit.system.cache import Cache
from benchkit.wording import original

if TYPE_CHECKING:
    import pandas as pd

    from benchkit.analysis.analysis import Analysis
    from benchkit.store.corpus import Corpus
    from benchkit.store.run import Competitor, Run

_FOR_VIDEO = (*CORPUS_OPTIONS[1:], *RUN_OPTIONS, *ANALYSIS_OPTIONS, "title", "out")
_ONLY_REPORT = dict.fromkeys(("notebooks", "study"), "is for `report`.")
_NOT_FOR_VIDEO = _ONLY_REPORT | {
    "scores": "is for existing scores: use `analyze` or `report`.",
    "metrics": "is for existing scores; choose wrappers with --competitors.",
}


@takes(*_FOR_VIDEO)
def build_corpus(corpus: Place | pd.DataFrame | None = None, *, client: Any = None, **options: Any) -> Corpus:
    """Find the clips, and encode the ladder if there are only references.

    The options for running and analysing are kept with the corpus, and hold for its runs unless they are given anew.

    Parameters
    ----------
    corpus
        A manifest, as a file or a DataFrame; a folder of references; or a Netflix dataset file.
    client
        A Dask client to send the jobs to.

    Examples
    --------
    >>> corpus = benchkit.build_corpus("refs", encoders=["x264", "x265"], frames=48)
    >>> corpus.clips
    """
    from benchkit.corpora import build
    from benchkit.predictors.lineup import Lineup
    from benchkit.workers.pool import open_pool

    checked = checked_options(options | {"corpus": corpus}, refused=_NOT_FOR_VIDEO)
    out = checked.out
    with writing_to(out, checked), open_pool(checked, client) as pool:
        if out:  # First, so that after a failure here 02_run does not go on with the corpus before.
            folders.begin(out, {folders.CORPUS_OPTIONS: checked.chosen()})
        draft = build.draft(checked, Lineup(checked, pool), pool)
        built = draft.corpus if checked.until_decided else draft.with_clips(draft.finished(pool))
        if out:
            built.save(out)
    return built


def _standing(so_far: Run) -> tuple[bool, str]:
    verdict = analyze(so_far).verdict
    return verdict.is_settled, verdict.headline


@takes(*_FOR_VIDEO)
def run(corpus: Corpus | Place | pd.DataFrame | None = None, *, client: Any = None, **options: Any) -> Run:
    """Score a corpus. A failed job is a row of the result, not an exception.

    Parameters
    ----------
    corpus
        What `build_corpus` takes, or a `Corpus` that it gave, whose options then hold unless they are given anew.
        It is built again if that changes its clips or labels.
    client
        A Dask client to send the jobs to.

    Examples
    --------
    >>> run = benchkit.run("clips.csv", competitors=["psnr", "ssim"], out="my-run")
    >>> run.scores
    """
    from benchkit.corpora import build
    from benchkit.predictors.lineup import Lineup
    from benchkit.running import early
    from benchkit.running.plan import Runner
    from benchkit.store.corpus import Corpus
    from benchkit.workers.pool import open_pool

    built = corpus if isinstance(corpus, Corpus) else None
    given = checked_options(options if built else options | {"corpus": corpus}, refused=_NOT_FOR_VIDEO)
    checked = given.inheriting(built.info.options) if built else given
    checked.functions.update((built.functions if built else {}) | given.functions)
    checked.refuse_lone_options()
    out = given.out
    with writing_to(out, checked), open_pool(checked, client) as pool:
        lineup = Lineup(checked, pool)
        draft = build.draft(checked, lineup, pool, built)
        runner = Runner(draft, checked, lineup)
        if out:
            folders.begin(out, {})
        done = early.run(runner, pool, _standing) if checked.until_decided else runner.result(runner.score(pool))
        if out:
            done.save(out)
    return done


@takes(*_FOR_VIDEO)
def compare(corpus: Corpus | Place | pd.DataFrame | None = None, *, client: Any = None, **options: Any) -> Analysis:
    """`run`, then `analyze`. A failed job is a row of the result, not an exception.

    Parameters
    ----------
    corpus, client
        As for `run`.

    Examples
    --------
    >>> def mae(ref, dis):
    ...     return -abs(ref - dis).mean()
    >>> analysis = benchkit.compare("clips.csv", competitors=["psnr", mae], labels="mos.csv")
    >>> analysis.verdict
    """
    from benchkit.store.corpus import Corpus

    given = checked_options(options, refused=_NOT_FOR_VIDEO)
    given = given.inheriting(corpus.info.options) if isinstance(corpus, Corpus) else given
    # The run and its results arrive together, and the analysis reads the DataFrames that the run left in the cache.
    with writing_to(given.out, given), Cache.at(given.cache_dir).in_use():
        return analyze(run(corpus, client=client, **options | {"out": None}), out=given.out)


def _known_wrappers(wrappers_dir: Path | None) -> dict[str, Competitor]:
    from benchkit.predictors import registry
    from benchkit.store.run import Competitor

    found = registry.find(wrappers_dir)
    return {key: Competitor(kind=each.kind, scale=each.scale, direction=each.direction) for key, each in found.items()}


@takes(*ANALYSIS_OPTIONS, "metrics", "competitors", "limit", "wrappers_dir", "cache_dir", "title", "out")
def analyze(scores: Any, **options: Any) -> Analysis:
    """The statistics and the verdict of scores that exist. No video is read.

    A run's own options hold unless they are given anew; None sets one back to its default.

    Parameters
    ----------
    scores
        A DataFrame or a table, wide or long; a `Run` or its folder; or a folder of libvmaf logs.
        A list of these is several data sets, and a dict gives each its name.

    Examples
    --------
    >>> analysis = benchkit.analyze(frame, lower_is_better=["lpips"])
    >>> analysis.estimates
    >>> benchkit.analyze(["test1.csv", "test2.csv"]).leaderboard
    """
    from benchkit.analysis.analysis import Analysis
    from benchkit.inputs import loading
    from benchkit.store.run import Run

    names = [str(name) for name in scores] if isinstance(scores, dict) else []
    listed = list(scores.values()) if names else list(scores) if isinstance(scores, list | tuple) else [scores]
    sources = [loading.checked(source.run if isinstance(source, Analysis) else source) for source in listed]
    is_one_run = len(sources) == 1 and (isinstance(sources[0], Run) or loading.is_run_folder(sources[0]))
    paths = {"scores": sources} if not is_one_run and all(isinstance(source, Path) for source in sources) else {}
    given = checked_options(options | paths, refused=_ONLY_REPORT)
    analysis = Analysis.of(*loading.load(sources, given, _known_wrappers(given.wrappers_dir), names))
    if out := given.out:
        from benchkit.reporting import summary

        is_in_place = out.resolve() in [source.resolve() for source in sources if isinstance(source, Path)]
        folders.check_apart(out, analysis.options.add_scores)
        with folders.replacing(out, ()) as draft:
            if not is_in_place:
                analysis.run.save(out)
            # A run that is analysed in place keeps its own options. One that is saved has taken these.
            asked = {name: value for name, value in given.given().items() if is_in_place and name != "out"}
            files.write_json(draft / folders.ANALYSIS_OPTIONS, asked)
            summary.write(analysis, draft, given.given())
    return analysis


def last_analysis(out: Place, **options: Any) -> Analysis:
    """The analysis that was last written to a run folder, with any further options. A study starts from it.

    Examples
    --------
    >>> analysis = notebook.last_analysis("benchkit-report", goals=[80, 90])
    """
    record = Path(original(str(out)), folders.ANALYSIS_OPTIONS)
    if not record.exists():
        raise InputError(f"{out} holds no analysis. Run 03_analysis first, with the same `out`.")
    return analyze(out, **json.loads(record.read_bytes()) | options)


@takes(*_FOR_VIDEO, "scores", "metrics", "notebooks", "study")
def report(corpus: Place | pd.DataFrame | None = None, *, client: Any = None, **options: Any) -> Analysis:
    """Run the notebooks and write `out`/report.html, with the files that go with it.

    Parameters
    ----------
    corpus, client
        As for `build_corpus`.

    Examples
    --------
    >>> benchkit.report("refs", tolerance=2, out="report")
    >>> benchkit.report(scores="scores.xlsx", notebooks="my-notebooks")
    """
    from benchkit.reporting.report import make

    if client is not None:
        options["scheduler"] = client.scheduler.address
    return make(checked_options(options | {"corpus": corpus}, refused={}), last_analysis)


def list_wrappers(wrappers_dir: Place | None = None, cache_dir: Place | None = None) -> list[dict[str, Any]]:
    """Each wrapper's key, kind, scale, direction and licence; whether it is `ready`, and the `remedy` if not.

    Examples
    --------
    >>> pandas.DataFrame(benchkit.list_wrappers())
    """
    from benchkit.predictors.base import Unscored
    from benchkit.predictors.lineup import Lineup
    from benchkit.workers.pool import open_pool

    options = Options.of(wrappers_dir=wrappers_dir, cache_dir=cache_dir)
    with open_pool(options) as pool:
        lineup = Lineup(options, pool)
        found = lineup.prepared(lineup.wrappers)
    return [
        {"key": key}
        | lineup.about(key).model_dump(include={"description", "kind", "scale", "direction", "licence", "named_only"})
        | {"ready": not isinstance(each, Unscored), "remedy": each.message if isinstance(each, Unscored) else None}
        for key, each in found.items()
    ]


def init(folder: Place) -> list[Path]:
    """Copy the notebooks, and the studies' ladders, into `folder`. One that was edited there is never overwritten.

    Examples
    --------
    >>> benchkit.init("my-notebooks")
    """
    sources = [*shipped.notebooks(), *shipped.NOTEBOOKS.glob("studies/*.toml")]
    copies = {source: Path(folder, source.relative_to(shipped.NOTEBOOKS)) for source in sources}
    for source, copy in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise InputError(f"{copy} exists and differs from the shipped one. Move it, or choose another folder.")
    files.check_writable(Path(folder, "studies"), folder=True)
    return [Path(shutil.copyfile(source, copy)) if not copy.exists() else copy for source, copy in copies.items()]
