"""What the notebooks need besides the public functions: their parameters, and each other's files.

A later notebook inherits each option that an earlier one set, unless it sets that option itself.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from benchkit import api, plots
from benchkit.analysis.study import Analysis
from benchkit.api.arguments import with_frames_saved
from benchkit.data import folder as folders
from benchkit.data.corpus import SUPERSEDED, Corpus
from benchkit.data.run import RUN_FILES, UNFINISHED, Run, RunInfo
from benchkit.errors import InputError
from benchkit.options import ALIGNMENT_OPTIONS, CORPUS_OPTIONS, CORPUS_SOURCES, LABEL_OPTIONS, LADDER_OPTIONS, Options
from benchkit.reporting import figures, handoff, markup
from benchkit.reporting import parameters as cell
from benchkit.reporting.background import source_table as sources
from benchkit.system import files, progress
from benchkit.wording import listing, original

__all__ = ["analysis_for", "explorer", "or_demo", "parameters", "run_for", "set_look", "sources"]

Given = dict[str, Any]


def parameters(namespace: Mapping[str, Any]) -> Given:
    """The options that the notebook's parameters cell sets. A misspelt one is an error."""
    given = with_frames_saved(cell.read(namespace), besides=["scores"])
    if (asked := handoff.request()) and isinstance(given.get("competitors"), list):
        given["competitors"] = [
            asked.functions.get(key, key) if isinstance(key, str) else key for key in given["competitors"]
        ]
    if asked and isinstance(given.get("target"), str):
        given["target"] = asked.functions.get(given["target"], given["target"])
    options = Options.of(**{name: value for name, value in given.items() if name != "scores"})
    out = Path(original(str(options.out)))
    folders.check_apart(Path(original(asked.options["out"])) if asked else out, options.add_scores)
    return given | {"out": out}


def set_look(*shown: Analysis | Corpus) -> None:
    """Make figures and tables look as in the report, and keep pandas from cutting tables short."""
    plots.use_style()
    if handoff.request():
        figures.make_labels_publishable()
    pd.set_option("display.max_rows", 300, "display.max_columns", 60, "display.max_colwidth", None)
    pd.set_option("display.html.use_mathjax", False)
    names: list[object] = []
    for each in shown:
        clips = each.run.corpus.clips if isinstance(each, Analysis) else each.clips
        names += [*clips.reindex(columns=["dataset", "clip", "source", "codec"]).stack().unique()]
        names += [*each.run.info.competitors] if isinstance(each, Analysis) else []
    try:
        from IPython.core.getipython import get_ipython
        from matplotlib_inline.backend_inline import set_matplotlib_formats
    except ImportError:
        return
    if get_ipython() and plots.style.needs_other_fonts(names):
        # In SVG the browser draws the letters, and it has more fonts than matplotlib.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        set_matplotlib_formats("svg")
    elif get_ipython():
        set_matplotlib_formats("retina", bbox_inches=None)


def _names_corpus(given: Mapping[str, Any]) -> bool:
    return any(name in given for name in CORPUS_SOURCES)


def or_demo(given: Given) -> Given:
    return given if _names_corpus(given) else given | {"demo": True}


def _saved_corpus(out: Path) -> Corpus | None:
    """The corpus that 01_corpus, or an earlier run, left in `out`. That of a table of scores has no videos."""
    corpus = Corpus.load(out) if (out / "corpus.json").exists() else None
    return corpus if corpus and "dis" in corpus.clips and "scores" not in corpus.info.options else None


def _score(given: Given, saved: Corpus | None) -> Run:
    if saved is None:
        return api.run(**or_demo(given))
    made = saved.info.options
    handed_on = {name: value for name, value in made.items() if name not in saved.info.own_options}
    if saved.info.functions and "competitors" in handed_on and "competitors" not in given:
        raise InputError(
            f"Notebooks share only files, so the function {saved.info.functions[0]} cannot come from 01_corpus. "
            "Define it in this notebook's parameters cell, and put it in `competitors` there."
        )
    options = Options.of(**given).inheriting(handed_on)
    chosen = options.chosen()
    # These decide which videos there are. So do the competitors, since one of them may be the encoder.
    shaping = [*CORPUS_SOURCES, *LADDER_OPTIONS, *ALIGNMENT_OPTIONS, *LABEL_OPTIONS, "limit", "dmos"]
    shaping += ["competitors", "wrappers_dir"] if "encoded_by" in saved.clips else []
    keywords = (
        chosen
        | {"rescore": options.rescore}
        | {name: given[name] for name in ("competitors", "target") if name in given}
    )
    rungs = saved.clips.reindex(columns=["dis", "encoded_by"]).dropna()["dis"]
    is_pruned = not all(Path(original(path)).exists() for path in rungs)
    if is_pruned or saved.info.own_options or any(made.get(name) != chosen.get(name) for name in shaping):
        return api.run(**keywords)
    return api.run(saved, **{name: value for name, value in keywords.items() if name != "corpus"} | _defaults(given))


def _defaults(given: Given) -> Given:
    """Those of the options that were set back to their defaults, which `Options.chosen` leaves out."""
    options = Options.of(**given)
    return dict.fromkeys(options.given().keys() - options.chosen().keys() - {"out", "rescore", "corpus"})


def run_for(given: Given, options_before: Given | None = None) -> Run:
    """Score the corpus that 01_corpus left in `out`, as the parameters amend it, and save the run there.

    03_analysis gives `options_before`, which `RunInfo` describes.
    """
    out = Path(given["out"])
    folders.check_apart(out, Options.of(add_scores=given.get("add_scores")).add_scores)
    given = {name: value for name, value in given.items() if name not in ("out", "metrics")}
    with folders.held(out):
        folders.check_replaceable(out, RUN_FILES)
        saved = _saved_corpus(out)
        with folders.replacing(out, ()) as draft:
            files.write_text(draft / UNFINISHED, "02_run began to score into this folder, and has not finished.\n")
        run = _score(given, saved)
        run = replace(run, info=run.info.model_copy(update={"options_before": options_before}))
        if saved and not saved.info.own_options:
            run.save(out, keep_manifest=True)
            return run
        # With no corpus from 01_corpus, the next run here takes over the videos, and nothing else that was set here.
        own = ["out", *(name for name in run.corpus.info.options if name not in CORPUS_SOURCES)]
        info = run.corpus.info.model_copy(update={"own_options": own})
        replace(run, corpus=replace(run.corpus, info=info)).save(out)
    return run


def _is_current(out: Path) -> bool:
    """Whether the run in `out` is newer than the corpus that 01_corpus last changed there."""
    return (out / "run.json").exists() and not (out / SUPERSEDED).exists()


def _of_scores(given: Given) -> Analysis:
    """Its files go to a folder of their own if `out` holds another run. `given["out"]` is then changed to that."""
    out, scores = Path(given["out"]), given["scores"]
    analysis = api.analyze(**{name: value for name, value in given.items() if name != "out"})
    is_in_place = isinstance(scores, str | Path) and folders.would_replace(out, Path(scores))
    folders.check_apart(out, analysis.options.add_scores)
    if is_in_place:
        return analysis
    if (out / "corpus.json").exists() and (_saved_corpus(out) or not Run.load(out).is_imported):
        given["out"] = out = out / f"analysis of {Path(analysis.run.corpus.name).stem}"
        progress.say(f"`out` holds another run, which is left as it is. This analysis is written to {out}.")
    analysis.run.save(out)
    return analysis


def _score_again(given: Given, info: RunInfo | None) -> None:
    """For 03_analysis, with all that 02_run set for the run that `info` describes."""
    before: Given = {}
    if info and "scores" not in info.options:
        before = info.options if info.options_before is None else info.options_before
    functions = [key for key, about in info.competitors.items() if about.is_function] if info and before else []
    if functions:
        raise InputError(
            f"Notebooks share only files, so this one cannot score the function {functions[0]} again. "
            f"Set {listing(name for name in given if name in CORPUS_OPTIONS)} in 02_run instead."
        )
    run_for(Options.of(**given).inheriting(before).chosen() | given, before)


def analysis_for(given: Given) -> Analysis:
    """Of `scores`, or of the run that 02_run left in `out`. A corpus that has not been scored yet is scored first."""
    out = Path(given["out"])
    if "scores" in given:
        return _with_out(_of_scores(given), given["out"])
    if (out / UNFINISHED).exists():
        raise InputError(
            f"02_run began to score into {out} and did not finish, so any scores there are of an earlier run. "
            f"Run it again; finished jobs are cached. To see the earlier run, set scores = {str(out)!r}."
        )
    asks_to_score = any(name in given for name in CORPUS_OPTIONS if name != "limit" or not (out / "run.json").exists())
    if not asks_to_score and not (out / "corpus.json").exists() and out != Options.of().out:
        raise InputError(f"{out} holds no run. Check `out`, run 02_run first, or set `scores`.")
    info = RunInfo.read(out / "run.json") if _is_current(out) else None
    if asks_to_score or info is None:
        _score_again(given, info)
    elif info.options_before:  # The options that made this notebook score are gone, so 02_run's run comes back.
        run_for(info.options_before | {"out": out})
    return _with_out(api.analyze(out, **{name: value for name, value in given.items() if name != "out"}), out)


def _with_out(analysis: Analysis, out: Path) -> Analysis:
    folders.check_apart(out, analysis.options.add_scores)
    return replace(analysis, options=analysis.options.model_copy(update={"out": out}))


def explorer(analysis: Analysis) -> object:
    """The widgets, in JupyterLab. A batch run has nobody to work them."""
    if not progress.live_notebook():
        return markup.note("Run this notebook in JupyterLab to explore.")
    from benchkit.reporting.widgets import Explorer

    return Explorer(analysis).view
