"""The functions that the command line, the notebooks and the MCP server call.

Heavy modules are imported where they are needed, so that the command starts quickly.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from benchkit.errors import InputError, unknown
from benchkit.options import ANALYSIS_OPTIONS, CORPUS_OPTIONS, RUN_OPTIONS, Options, flag
from benchkit.schema import BACKENDS, Backend
from benchkit.system import files, shipped
from benchkit.system.cache import Cache, key_of

if TYPE_CHECKING:
    import pandas as pd

    from benchkit.analysis.study import Analysis
    from benchkit.data.corpus import Corpus
    from benchkit.data.run import Competitor, Run
    from benchkit.scoring.pair import PairScore
    from benchkit.scoring.worst import WorstFrames

Place = str | Path
F = TypeVar("F", bound=Callable[..., Any])
_FOR_VIDEO = (*CORPUS_OPTIONS[1:], *RUN_OPTIONS, *ANALYSIS_OPTIONS, "title", "out")


def _takes(*names: str) -> Callable[[F], F]:
    """Put these options in a function's signature and docstring, where tab completion and `help()` find them."""

    def describe(function: F) -> F:
        own = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=Options.model_fields[name].default)
            for name in names
        ]
        lines = "".join(f"{name}\n    {Options.model_fields[name].description}\n" for name in names)
        options = f"Other Parameters\n----------------\n{lines}\nExamples"
        function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("Examples", options, 1)
        function.__signature__ = inspect.signature(function).replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
        return function

    return describe


def _is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def with_frames_saved(options: Mapping[str, Any], besides: Collection[str] = ()) -> dict[str, Any]:
    """Each DataFrame that stands for a file is written to one in the cache, where later stages can find it."""

    def saved(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple) and any(map(_is_frame, value)):
            return [saved(f"{name}{number}", item) for number, item in enumerate(value, 1)]
        if not _is_frame(value):
            return value
        from benchkit.tabular.own_csv import write_csv
        from benchkit.tabular.tables import with_index

        frame = with_index(value)
        for side in {"ref", "dis"} & set(frame) if name == "corpus" else ():
            frame = frame.assign(**{side: frame[side].map(os.path.abspath, na_action="ignore")})
        path = Cache.at(options.get("cache_dir")).path("tables", key_of(frame.to_csv()), "") / f"{name}.csv"
        write_csv(frame, path)
        return path

    takes_files = {"corpus", "labels", "scores", "add_scores"} - set(besides)
    return {name: saved(name, value) if name in takes_files else value for name, value in options.items()}


def _checked(options: Mapping[str, Any], *, refused: Mapping[str, str]) -> Options:
    """`refused` has the options that this function cannot obey, each with what to do instead."""
    checked = Options.of(**with_frames_saved(options))
    for name, remedy in refused.items():
        if getattr(checked, name):
            raise InputError(f"{flag(name)} {remedy}")
    return checked


_ONLY_REPORT = {"notebooks": "is for `report`."}
_NOT_FOR_VIDEO = _ONLY_REPORT | {
    "scores": "is for existing scores: use `analyze` or `report`.",
    "metrics": "is for existing scores; choose wrappers with --competitors.",
}


@contextlib.contextmanager
def _writing_to(options: Options, names: Sequence[str]) -> Iterator[Path | None]:
    """Yields `out` if it was given. It is checked before the work starts, and held until it ends."""
    from benchkit.data import folder

    if not options.given().get("out") or options.out is Options.model_fields["out"].default:
        yield None
        return
    with folder.held(options.out):
        folder.check_replaceable(options.out, names)
        yield options.out


@_takes(*_FOR_VIDEO)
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
    from benchkit.data.corpus import MANIFEST_FILES
    from benchkit.predictors.lineup import Lineup
    from benchkit.workers.pool import open_pool

    checked = _checked(options | {"corpus": corpus}, refused=_NOT_FOR_VIDEO)
    with _writing_to(checked, MANIFEST_FILES) as out, open_pool(checked, client) as pool:
        draft = build.draft(checked, Lineup.of(checked, pool), pool)
        built = draft.corpus if checked.until_decided else draft.with_clips(draft.finished(pool))
        if out:
            built.save(out)
    return built


def _standing(so_far: Run) -> tuple[bool, str]:
    verdict = analyze(so_far).verdict
    return verdict.is_settled, verdict.headline


@_takes(*_FOR_VIDEO)
def run(corpus: Corpus | Place | pd.DataFrame | None = None, *, client: Any = None, **options: Any) -> Run:
    """Score a corpus. A failed job is a row of the result, not an exception.

    Parameters
    ----------
    corpus
        What `build_corpus` takes, or a `Corpus` that it gave, whose options then hold unless they are given anew.
    client
        A Dask client to send the jobs to.

    Examples
    --------
    >>> run = benchkit.run("clips.csv", competitors=["psnr", "ssim"], out="my-run")
    >>> run.scores
    """
    from benchkit.corpora import build
    from benchkit.data.corpus import MANIFEST_FILES, Corpus
    from benchkit.data.run import RUN_FILES
    from benchkit.predictors.lineup import Lineup
    from benchkit.running import early
    from benchkit.running.plan import Runner
    from benchkit.workers.pool import open_pool

    built = corpus if isinstance(corpus, Corpus) else None
    given = _checked(options if built else options | {"corpus": corpus}, refused=_NOT_FOR_VIDEO)
    checked = build.options_for(built, given) if built else given
    if checked.margin is not None and not checked.baseline:
        raise InputError("--margin goes with --baseline.")
    with _writing_to(given, (*RUN_FILES, *MANIFEST_FILES)) as out, open_pool(checked, client) as pool:
        lineup = Lineup.of(checked, pool)
        draft = build.reshaped(built, given, checked, lineup, pool) if built else build.draft(checked, lineup, pool)
        runner = Runner(draft, checked, lineup)
        done = early.run(runner, pool, _standing) if checked.until_decided else runner.result(runner.score(pool))
        if out:
            done.save(out)
    return done


@_takes(*_FOR_VIDEO)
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
    return analyze(run(corpus, client=client, **options), **({"out": options["out"]} if "out" in options else {}))


def _known_wrappers(wrappers_dir: Path | None) -> dict[str, Competitor]:
    from benchkit.data.run import Competitor
    from benchkit.predictors import registry

    found = registry.find(wrappers_dir)
    return {key: Competitor(kind=each.kind, scale=each.scale, direction=each.direction) for key, each in found.items()}


@_takes(*ANALYSIS_OPTIONS, "metrics", "competitors", "limit", "wrappers_dir", "cache_dir", "title", "out")
def analyze(scores: Any = None, *, data: Any = None, **options: Any) -> Analysis:
    """The statistics and the verdict of scores that exist. No video is read.

    A run's own options hold unless they are given anew; None sets one back to its default.

    Parameters
    ----------
    scores, data
        Two names for the input: a DataFrame or a table, wide or long; a `Run` or its folder; or a folder of libvmaf
        logs. A list of these is several data sets, and a dict gives each its name.

    Examples
    --------
    >>> analysis = benchkit.analyze(frame, lower_is_better=["lpips"])
    >>> analysis.estimates
    >>> benchkit.analyze(["test1.csv", "test2.csv"]).leaderboard
    """
    from benchkit.analysis.study import Analysis
    from benchkit.data import inputs
    from benchkit.data.run import Run

    if scores is not None and data is not None:
        raise InputError("`scores` and `data` are two names for the same input. Give one.")
    scores = data if scores is None else scores
    names = [str(name) for name in scores] if isinstance(scores, dict) else []
    listed = list(scores.values()) if names else list(scores) if isinstance(scores, list | tuple) else [scores]
    sources = [inputs.checked(source.run if isinstance(source, Analysis) else source) for source in listed]
    is_one_run = len(sources) == 1 and (isinstance(sources[0], Run) or inputs.is_run_folder(sources[0]))
    paths = {"scores": sources} if not is_one_run and all(isinstance(source, Path) for source in sources) else {}
    given = _checked(options | paths, refused=_ONLY_REPORT)
    analysis = Analysis.of(*inputs.load(sources, given, _known_wrappers(given.wrappers_dir), names))
    with _writing_to(given, ()) as out:
        if out:
            from benchkit.reporting import summary

            if out.resolve() not in [source.resolve() for source in sources if isinstance(source, Path)]:
                analysis.run.save(out)
            summary.write(analysis, out)
    return analysis


@_takes(*_FOR_VIDEO, "scores", "metrics", "notebooks")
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
    from benchkit.reporting.driver import drive

    if client is not None:
        options["scheduler"] = client.scheduler.address
    checked = _checked(options | {"corpus": corpus}, refused={})
    return drive(checked) or analyze(checked.out)


def _refuse_unknown(options: Mapping[str, Any], function: Callable[..., Any]) -> None:
    for name in options:
        raise unknown("option", name, list(inspect.signature(function).parameters)[:-1])


def score(
    ref: Place,
    dis: Place,
    *,
    model: Place = "vmaf_v0.6.1",
    backend: Backend = "auto",
    width: int | None = None,
    height: int | None = None,
    pixfmt: str | None = None,
    fps: float | None = None,
    frame_offset: int = 0,
    trim: bool = False,
    frames: int | None = None,
    cache_dir: Place | None = None,
    **misspelt: Any,
) -> PairScore:
    """VMAF of one pair of videos or pictures.

    Parameters
    ----------
    ref, dis
        The reference and the distorted clip.
    model
        A name from `list_models`, or a model file.
    backend
        A name from `list_backends`. Only "auto" may fall back to the CPU.
    width, height, pixfmt, fps
        Of raw video, if its name does not state them.
    frame_offset, trim, frames
        Pair distorted frame n with reference frame n + `frame_offset`; stop at the shorter clip; or after `frames`.
    cache_dir
        By default $BENCHKIT_CACHE_DIR, or ~/.cache/benchkit.

    Examples
    --------
    >>> benchkit.score("ref.y4m", "dis.mp4").vmaf
    """
    from benchkit.scoring.models import Model
    from benchkit.scoring.pair import named_pair, score_pair

    _refuse_unknown(misspelt, score)
    pair = named_pair(
        ref,
        dis,
        width=width,
        height=height,
        pixfmt=pixfmt,
        fps=fps,
        frame_offset=frame_offset,
        trim=trim,
        frames=frames,
    )
    return score_pair(pair, Model.named(model), backend, Cache.at(cache_dir))


def describe_worst_frames(
    ref: Place,
    dis: Place,
    *,
    n: int = 5,
    model: Place = "vmaf_v0.6.1",
    backend: Backend = "auto",
    width: int | None = None,
    height: int | None = None,
    pixfmt: str | None = None,
    fps: float | None = None,
    frame_offset: int = 0,
    trim: bool = False,
    frames: int | None = None,
    cache_dir: Place | None = None,
    **misspelt: Any,
) -> WorstFrames:
    """The `n` frames of a pair with the lowest VMAF, each with a PNG and a description. The rest is as for `score`.

    Examples
    --------
    >>> benchkit.describe_worst_frames("ref.y4m", "dis.mp4", n=3).frames[0].png
    """
    from benchkit.scoring.models import Model
    from benchkit.scoring.pair import named_pair, score_pair
    from benchkit.scoring.worst import WorstFrames

    _refuse_unknown(misspelt, describe_worst_frames)
    pair = named_pair(
        ref,
        dis,
        width=width,
        height=height,
        pixfmt=pixfmt,
        fps=fps,
        frame_offset=frame_offset,
        trim=trim,
        frames=frames,
    )
    cache = Cache.at(cache_dir)
    return WorstFrames.of(pair, score_pair(pair, Model.named(model), backend, cache), n, cache)


def list_backends() -> dict[Backend, str | None]:
    """For each backend, None if it has been seen to work, else the reason why it is not available.

    Examples
    --------
    >>> benchkit.list_backends()["cuda"]
    """
    from benchkit.scoring import backends

    return {name: backends.why_unavailable(name) for name in BACKENDS if name != "auto"}


def list_models(cache_dir: Place | None = None) -> list[dict[str, str | None]]:
    """The built-in VMAF models that load, each with its resolution class.

    Examples
    --------
    >>> [model["name"] for model in benchkit.list_models()]
    """
    from benchkit.scoring import models

    return [{"name": model.name, "resolution": model.resolution} for model in models.built_in(Cache.at(cache_dir))]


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
        lineup = Lineup.of(options, pool)
        found = lineup.prepared(lineup.wrappers)
    return [
        {"key": key}
        | lineup.about(key).model_dump(include={"description", "kind", "scale", "direction", "licence", "named_only"})
        | {"ready": not isinstance(each, Unscored), "remedy": each.message if isinstance(each, Unscored) else None}
        for key, each in found.items()
    ]


def init(folder: Place) -> list[Path]:
    """Copy the notebooks into `folder`. One that was edited there is never overwritten.

    Examples
    --------
    >>> benchkit.init("my-notebooks")
    """
    copies = {source: Path(folder, source.name) for source in sorted(shipped.NOTEBOOKS.glob("*.ipynb"))}
    for source, copy in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise InputError(f"{copy} exists and differs from the shipped one. Move it, or choose another folder.")
    files.check_writable(Path(folder), folder=True)
    return [Path(shutil.copyfile(source, copy)) if not copy.exists() else copy for source, copy in copies.items()]
