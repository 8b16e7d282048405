"""Making a report from the notebooks. Its folder changes only once they have all succeeded."""

import ast
import contextlib
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from benchkit.data import folder as folders
from benchkit.errors import InputError
from benchkit.options import ANALYSIS_OPTIONS, CORPUS_OPTIONS, CORPUS_SOURCES, LADDER_OPTIONS, Options
from benchkit.reporting import handoff
from benchkit.reporting.kernel import Kernel
from benchkit.system import files, privacy, scratch, shipped, swap
from benchkit.system.cache import Cache
from benchkit.wording import printable

_CORPUS, _RUN, _ANALYSIS = _NOTEBOOKS = ("01_corpus.ipynb", "02_run.ipynb", "03_analysis.ipynb")
# Named here as in `data.run`, whose imports would hold up the kernel's start.
_RUN_FILES = (
    *("corpus.json", "manifest.csv", "scored.csv", "scored.json"),
    *("scores.csv", "frames.csv", "run.json", "unfinished.txt", "superseded.txt"),
)
_NEEDED_LAST = ("benchkit.analysis.study", "benchkit.reporting.page", "benchkit.reporting.tables")
_OTHER_DATA = (
    '<div class="care"><p><strong>The next part is not about the data of the verdict.</strong> '
    "It comes from {}, and a later notebook changed the corpus.</p></div>"
)
_PRINTED = ("text", "evalue", "traceback")
_NAMES_FILES = re.compile(r"EXTERNAL_BENCH_|BENCHKIT_|VMAF_")


def _sources(edited: Path | None) -> dict[str, Path]:
    """A notebook that the folder lacks is the shipped one."""
    if edited and not any((edited / name).is_file() for name in _NOTEBOOKS):
        raise InputError(f"--notebooks {edited} has none of {', '.join(_NOTEBOOKS)}. `benchkit init DIR` copies them.")
    return {
        name: edited / name if edited and (edited / name).is_file() else shipped.NOTEBOOKS / name for name in _NOTEBOOKS
    }


def _parameters_cell(path: Path) -> str:
    try:
        cells = json.loads(path.read_bytes())["cells"]
        tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", ())]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a notebook: {error}") from error
    if not tagged:
        raise InputError(f"{path} has no cell tagged `parameters`, so the report cannot tell it where to write.")
    return "".join(tagged[0]["source"])


def _sets_scores(cell: str) -> bool:
    without_magics = re.sub(r"(?m)^([ \t]*)[%!].*", r"\1pass", cell)
    with contextlib.suppress(SyntaxError):  # Running it will say so.
        for statement in reversed(ast.parse(without_magics).body):
            match statement:
                case ast.Assign(targets=[ast.Name(id="scores")], value=value):
                    return not (isinstance(value, ast.Constant) and not value.value)
    return False


def _steps(options: Options, sources: dict[str, Path]) -> dict[str, dict[str, Any]]:
    """The notebooks to run, each with its parameters. What is given here overrules an edited notebook's own."""
    cells = {name: _parameters_cell(path) for name, path in sources.items()}
    # In a notebook, None is "not set", and "" is "the default".
    given = {
        name: "" if value is None else value
        for name, value in options.given().items()
        if name not in ("out", "notebooks")
    }
    names_corpus = any(getattr(options, name) for name in CORPUS_SOURCES)
    if options.inputs and names_corpus:
        raise InputError("--scores reads no video, so a corpus cannot go with it.")
    if options.inputs or (_sets_scores(cells[_ANALYSIS]) and not names_corpus):
        return {_ANALYSIS: given}
    if options.metrics:
        raise InputError("--metrics goes with --scores; choose wrappers with --competitors.")
    given = {name: value for name, value in given.items() if name not in (*CORPUS_SOURCES, "scores") or value}
    if names_corpus:
        given = dict.fromkeys(CORPUS_SOURCES) | given
    elif not options.notebooks:
        given["demo"] = False  # Left unset, the notebook would choose the demo, where the command tries the two roots.
    for_analysis = {
        name: given[name] for name in (*ANALYSIS_OPTIONS, "competitors", "title", "cache_dir") if name in given
    }
    overruled = [name for name in CORPUS_OPTIONS if name in given] + (["scores"] if names_corpus else [])
    return {_CORPUS: given, _RUN: given, _ANALYSIS: for_analysis | dict.fromkeys(overruled)}


def _check_out(options: Options, steps: list[str]) -> None:
    out = options.out
    names = [*steps, *_RUN_FILES, "summary.json", "verdict.json", "summary.md", "report.html"]
    inputs = [path.resolve() for path in (options.corpus, options.labels, *options.inputs) if path]
    folders.check_apart(out, options.add_scores)
    # One run can be reported in place. Several would be merged over it.
    for path in (out / name for name in (*names, *folders.RESULT_FILES, *["."] * (len(options.inputs) > 1))):
        if path.resolve() in inputs:
            raise InputError(f"The report would overwrite its own input, {path}. Choose another --out.")
    if options.notebooks and options.notebooks.resolve() == out.resolve():
        raise InputError(f"The report would overwrite your notebooks in {out}. Choose another --out.")
    folders.check_replaceable(out, names)


def _tidied(path: Path, staging: Path, out: Path) -> Any:
    """The executed notebook, pointing at the folder it ends up in, without progress bars or printed secrets."""
    import nbformat

    notebook = nbformat.reader.reads(path.read_text("utf-8"))
    about = notebook.metadata.papermill
    about.parameters["out"], about["output_path"] = printable(out), printable(out / path.name)
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.source = re.sub(r"(?ms)^out = .*", lambda _: f"out = {printable(out)!r}\n", cell.source)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if "\r" not in output.get("text", "")]
            for output in cell.outputs:
                output.update(privacy.concealed({part: output[part] for part in _PRINTED if part in output}))
    files.write_text(path, nbformat.v4.writes(notebook).replace(f"/{staging.name}", ""))
    return notebook


def _mark_other_data(notebooks: list[Any], staging: Path, run: Any) -> None:
    """A later notebook may set another corpus, so that the figures of an earlier one are not about the verdict's."""
    import nbformat

    built = json.loads((staging / "corpus.json").read_bytes())["options"] if (staging / "corpus.json").exists() else {}
    used = run.corpus.info.options
    has_other_corpus = any(built.get(name) != used.get(name) for name in (*CORPUS_SOURCES, *LADDER_OPTIONS, "frames"))
    has_other_run = run.info.options_before is not None
    for notebook, name, is_other in zip(notebooks, _NOTEBOOKS, (has_other_corpus, has_other_run), strict=False):
        if is_other or run.is_imported:
            is_picky = any("report" in cell.metadata.get("tags", ()) for cell in notebook.cells)
            caution = _OTHER_DATA.format(Path(name).stem)
            notebook.cells.insert(0, nbformat.v4.new_markdown_cell(caution, metadata={"tags": ["report"] * is_picky}))


def _publish(staging: Path, out: Path, *, keeps_run: bool) -> None:
    """Move in all that the notebooks wrote, and remove what is left of an earlier report."""
    kept = (*_RUN_FILES, _CORPUS, _RUN) if keeps_run else ()
    ledger = folders.written(out)
    earlier = [name for name in ledger if name not in kept and folders.is_ours(out, name, ledger)]
    with folders.replacing(out, earlier) as draft:
        for name in swap.names_in(staging) - {folders.LEDGER, *kept}:
            swap.move(staging / name, draft / name)


def drive(options: Options) -> Any:
    """Returns the notebooks' own `Analysis`, or None if they did not hand one back."""
    sources, out = _sources(options.notebooks), options.out.absolute()
    steps = _steps(options, sources)
    # An edited notebook runs where it does in JupyterLab, so that its own paths and imports work.
    folder = options.notebooks or Path.cwd()
    with folders.held(out), tempfile.TemporaryDirectory() as private, contextlib.ExitStack() as stack:
        _check_out(options, list(steps))
        cache = Cache.at(options.cache_dir)
        if len(steps) > 1 or cache.root.is_dir():  # Each notebook needs what those before it left there.
            stack.enter_context(cache.in_use())
        scratch.sweep(out)
        staging = stack.enter_context(scratch.folder(out))
        handoff.Request.of(options.given() | {"out": printable(out)}, options.functions).send(Path(private))
        moved = {name: files.anchored(value) for name, value in os.environ.items() if _NAMES_FILES.match(name)}
        environment = (moved if options.notebooks else {}) | {handoff.VARIABLE: private}
        kernel = None
        for name, parameters in steps.items():
            # The shipped notebooks leave nothing in a kernel but loaded modules, so one serves all three.
            if kernel is None or options.notebooks:
                stack.callback((kernel := Kernel(folder, environment)).close)
            preload = _NEEDED_LAST if name == _ANALYSIS and len(steps) > 1 else ()
            kernel.run(sources[name], staging / name, parameters | {"out": printable(staging)}, preload)
            if options.notebooks or name == _ANALYSIS:
                kernel.close()

        from benchkit.reporting import page

        analysis = handoff.answered(Path(private))
        *others, last = (_tidied(staging / name, staging, out) for name in steps)
        if analysis:  # A run folder may have handed on its own.
            folders.check_apart(out, analysis.options.add_scores)
        if analysis and others:
            _mark_other_data(others, staging, analysis.run)
        title = analysis.title if analysis else options.title or "benchkit report"
        files.write_text(staging / "report.html", page.render(last, others, title, folder))
        _publish(staging, out, keeps_run=[path.resolve() for path in options.inputs] == [out.resolve()])
    return analysis
