"""What the notebooks need besides benchkit's functions: their parameters, each other's files, and ways to show."""

import difflib
import json
import os
import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure
from matplotlib_inline.backend_inline import set_matplotlib_formats

from benchkit import plots
from benchkit.analysis.overall import latex
from benchkit.api.arguments import Place
from benchkit.api.comparing import last_analysis
from benchkit.errors import InputError
from benchkit.options import CORPUS_SOURCES, Options
from benchkit.reporting.blocks import Block, Blocks
from benchkit.reporting.closeups import closeup, sources, thumbnails
from benchkit.reporting.driver import FUNCTIONS, MORE_FLAGS
from benchkit.reporting.summary import first_screen
from benchkit.reporting.tables import with_intervals
from benchkit.store import folder as folders
from benchkit.store.corpus import Corpus
from benchkit.system import files, progress
from benchkit.tables.own_csv import write_csv
from benchkit.wording import STATISTICS, counted, listing, original

__all__ = [
    "STATISTICS",
    "after_corpus",
    "closeup",
    "counted",
    "first_screen",
    "last_analysis",
    "latex",
    "listing",
    "locate",
    "save",
    "say",
    "sources",
    "start",
    "stated",
    "thumbnails",
    "with_intervals",
]


def start() -> None:
    """Make figures and tables look as in the report, whatever MPLBACKEND says, and an interrupt take one line."""
    shell: Any = get_ipython()
    shell.run_line_magic("matplotlib", "inline")
    shell.set_custom_exc((KeyboardInterrupt,), lambda *_, **__: print("Stopped. Finished jobs are cached."))
    plots.use_style()
    # In SVG the browser draws the letters, and it has more fonts than matplotlib.
    set_matplotlib_formats("svg")
    warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
    pd.set_option("display.max_rows", 300, "display.max_columns", 60, "display.max_colwidth", None)
    pd.set_option("display.html.use_mathjax", False)


def _with_functions(options: dict[str, Any]) -> dict[str, Any]:
    """`benchkit.report` tells a notebook only the keys of the competitors that are functions."""
    functions = pickle.loads(Path(os.environ[FUNCTIONS]).read_bytes()) if FUNCTIONS in os.environ else {}
    for name in options.keys() & {"competitors", "target", "baseline"} if functions else ():
        keys = options[name]
        if name == "competitors":
            options[name] = [functions.get(key, key) for key in keys]
        else:
            options[name] = functions.get(keys, keys)
    return options


def stated(variables: Mapping[str, Any], /, **options: Any) -> dict[str, Any]:
    """The options that are not None, so that the rest are inherited.

    papermill only warns of a parameter that the notebook does not use. So in a batch run it is an error if one of the
    `variables` is named like an option, or nearly, and is not among these.
    """
    options |= variables.get(MORE_FLAGS, {})
    for name, value in variables.items() if not progress.live_notebook() else ():
        is_unused = isinstance(value, str | int | float | list | dict) and name not in (*options, "out", "scores")
        if is_unused and (meant := difflib.get_close_matches(name, Options.model_fields, 1, cutoff=0.85)):
            raise InputError(
                f"Unknown parameter {name!r}. To set {meant[0]!r}, use the notebook that has it, or `more_options`. "
                "If it is a variable of your own, rename it."
            )
    return _with_functions({name: value for name, value in options.items() if value is not None})


def after_corpus(out: Place, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, with those that 01_corpus was last asked for. A corpus that they name replaces its corpus."""
    record = Path(original(str(out)), folders.CORPUS_OPTIONS)
    earlier = json.loads(record.read_bytes()) if record.exists() else {}
    if any(options.get(name) for name in CORPUS_SOURCES):
        earlier = {name: value for name, value in earlier.items() if name not in CORPUS_SOURCES}
    elif not record.exists():
        raise InputError(f"01_corpus has left nothing in {out}. Run it first, with the same `out`, or set `corpus`.")
    return _with_functions(earlier) | dict(options)


def locate(scores: Any, out: Place) -> tuple[Any, Path]:
    """What 03_analysis is to read, and the folder for its results. Other scores never replace 02_run's."""
    folder = Path(original(str(out)))
    has_videos = (folder / "corpus.json").exists() and not Corpus.load(folder).is_imported
    if scores is not None:
        is_in_place = isinstance(scores, str | Path) and Path(scores).resolve() == folder.resolve()
        return scores, folder / "other scores" if has_videos and not is_in_place else folder
    if not has_videos or not (folder / "run.json").exists():
        raise InputError(f"{folder} holds no run of 02_run. Run that first, with the same `out`, or set `scores`.")
    if (folder / folders.UNFINISHED).exists():
        raise InputError(
            f"The run in {folder} is an earlier one: 01_corpus was run since, or 02_run did not finish. "
            f"Run 02_run; finished jobs are cached. To see the earlier run, set scores = {str(folder)!r}."
        )
    return folder, folder


def say(text: str) -> None:
    """Show a sentence. Names in it stay text, whatever signs they hold."""
    display(Blocks([Block("text", text)]))


def save(frame: pd.DataFrame | Figure | str, out: Place, name: str) -> None:
    """Write a table, a figure or text into the run folder, unless it is empty. No spreadsheet will run a table."""
    with folders.replacing(Path(original(str(out))), [name]) as draft:
        if isinstance(frame, Figure):
            frame.savefig(draft / name)
        elif isinstance(frame, str) and frame:
            files.write_text(draft / name, frame)
        elif len(frame):
            write_csv(frame, draft / name)
