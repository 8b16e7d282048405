"""What the notebooks need besides the public functions: their parameters, and each other's files."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchkit import api
from benchkit.analysis.study import Analysis
from benchkit.data.corpus import Corpus
from benchkit.data.run import Run
from benchkit.errors import unknown
from benchkit.options import CORPUS_OPTIONS, CORPUS_SOURCES, Options
from benchkit.reporting import markup
from benchkit.system import files, progress

Given = dict[str, Any]


def parameters(namespace: Mapping[str, Any]) -> Given:
    """The options that the notebook's parameters set. A misspelt one is an error; papermill only warns."""
    cells = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters")]
    for node in ast.walk(ast.parse(cells[-1] if cells else "")):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id not in Options.model_fields:
            raise unknown("parameter", node.id, Options.model_fields)
    given = {name: namespace[name] for name in Options.model_fields if namespace.get(name) is not None}
    return given | {"out": Options.of(**given).out}


def _names_corpus(given: Given) -> bool:
    return any(name in given for name in CORPUS_SOURCES)


def or_demo(given: Given) -> Given:
    return given if _names_corpus(given) else given | {"demo": True}


def _corpus_for(given: Given) -> Corpus:
    """The corpus that 01_corpus left in `out`, unless the parameters name another or reshape it."""
    if _names_corpus(given) or not Path(given["out"], "corpus.json").exists():
        return api.build_corpus(**or_demo(given))
    saved = Corpus.load(given["out"])
    if any(name in given for name in (*CORPUS_OPTIONS, "labels", "votes")):
        return api.build_corpus(**saved.info.options | given)
    return saved


def run_for(given: Given) -> Run:
    """Score that corpus, and save the run in `out`."""
    files.check_writable(given["out"], folder=True)
    given = {name: value for name, value in given.items() if name != "metrics"}
    run = api.run(_corpus_for(given), **{name: value for name, value in given.items() if name != "corpus"})
    run.save(given["out"])
    return run


def analysis_for(given: Given) -> Analysis:
    """Of `scores`, or of the run that 02_run left in `out`. If there is none yet, it is made."""
    out = given["out"]
    if "scores" in given:
        analysis = api.analyze(**given)
        if Path(given["scores"]).resolve() not in (out.resolve(), out.resolve() / "scores.csv"):
            analysis.run.save(out)
        return analysis
    if any(name in given for name in ("corpus", *CORPUS_OPTIONS)) or not (out / "run.json").exists():
        run_for(given)
    return api.analyze(out, **given)


def explorer(analysis: Analysis) -> object:
    """The widgets, in JupyterLab. A batch run has nobody to work them."""
    if not progress.live_notebook():
        return markup.note("Run this notebook in JupyterLab to explore.")
    from benchkit.reporting.widgets import Explorer

    return Explorer(analysis).view
