"""Running a report's notebooks, in a folder of their own. `out` changes only once they have all succeeded."""

import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchkit.errors import InputError, unknown
from benchkit.options import CORPUS_SOURCES, Options, flag
from benchkit.reporting.kernel import Kernel
from benchkit.store import folder as folders
from benchkit.system import files, privacy, shipped
from benchkit.wording import printable

CORPUS, RUN, ANALYSIS = STEPS = ("01_corpus.ipynb", "02_run.ipynb", "03_analysis.ipynb")
FUNCTIONS = "_BENCHKIT_FUNCTIONS"  # Names a pickle of the competitors that are functions, which no parameter can carry.
MORE_FLAGS = "more_flags"  # The parameter that carries the options for which a notebook has no line
_PRINTED = ("text", "evalue", "traceback")
_SETS_OUT = re.compile(r"""(?m)^out *= *([\w.]*Path\()?["']""")
_NAMES_FILES = re.compile(r"EXTERNAL_BENCH_|BENCHKIT_|VMAF_")


@dataclass(frozen=True)
class Step:
    """A notebook, and what it is told. That overrules its own parameters."""

    path: Path
    parameters: dict[str, Any]

    @property
    def is_shipped(self) -> bool:
        return self.path.is_relative_to(shipped.NOTEBOOKS)

    @property
    def folder(self) -> Path:
        """An edited notebook runs where it does in JupyterLab, so that its own paths and imports work."""
        return Path.cwd() if self.is_shipped else self.path.parent


def _declared(path: Path) -> dict[str, str]:
    """The variables that its parameters cell sets, each with the first word of its value."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        code = [cell for cell in cells if cell["cell_type"] == "code"]
        tagged = [cell for cell in code if "parameters" in cell["metadata"].get("tags", ())]
        text = "\n".join("".join(cell["source"]) for cell in tagged)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a notebook: {error}") from error
    if any(_SETS_OUT.search("".join(cell["source"])) for cell in code if cell not in tagged):
        raise InputError(f"{path} sets `out`, so it would read another run. Set it only in a cell tagged `parameters`.")
    return dict(re.findall(r"(?m)^(\w+) *= *(\S*)", text))


def _found(name: str, edited: Path | None) -> Path:
    """A notebook that the folder of edited ones lacks is the shipped one."""
    return edited / name if edited and (edited / name).is_file() else shipped.NOTEBOOKS / name


def _studies(options: Options) -> Iterator[Path]:
    for name in dict.fromkeys([*options.study, *(["encoding"] if options.goals or options.anchor else [])]):
        path = Path(name) if name.endswith(".ipynb") else _found(f"studies/{name}.ipynb", options.notebooks)
        if not path.is_file():
            raise unknown("study", name, (each.stem for each in shipped.NOTEBOOKS.glob("studies/*.ipynb")))
        yield path


def plan(options: Options) -> list[Step]:
    """Each notebook is told the options that it has a parameter for. The first takes the rest, and hands them on."""
    if options.notebooks and not any((options.notebooks / name).is_file() for name in STEPS):
        raise InputError(
            f"--notebooks {options.notebooks} has none of {', '.join(STEPS)}. `benchkit init` copies them."
        )
    paths = [_found(name, options.notebooks) for name in STEPS]
    for path in paths:
        if "more_options" not in _declared(path):
            raise InputError(
                f"{path} has no parameter `more_options`, so it cannot be told what to do. "
                "Run `benchkit init` into a new folder, and move your own cells there."
            )
    # In a notebook, None is "not set", and "" is "the default".
    given = {name: "" if value is None else value for name, value in options.given().items()}
    given = {name: value for name, value in given.items() if name not in ("out", "notebooks", "study")}
    given = {name: value for name, value in given.items() if value or name not in (*CORPUS_SOURCES, "scores")}
    if given.keys() & set(CORPUS_SOURCES):
        if options.scores:
            raise InputError("--scores reads no video, so a corpus cannot go with it.")
        given = dict.fromkeys((*CORPUS_SOURCES, "scores")) | given
    elif options.scores or _declared(paths[-1]).get("scores") != "None":
        paths = paths[-1:]
    elif not options.notebooks:
        given["demo"] = False  # Left unset, the notebook would choose the demo, where the command tries the two roots.
    studies = list(_studies(options))
    ladders = [path.with_suffix(".toml") for path in studies if path.with_suffix(".toml").is_file()]
    has_clips = len(paths) == 1 or (options.corpus and options.corpus.is_file())
    if ladders and not has_clips and not options.ladder and _declared(paths[0]).get("ladder", "None") == "None":
        if len(ladders) > 1:
            raise InputError(f"{ladders[0].stem} and {ladders[1].stem} each bring a ladder. Choose one with --ladder.")
        given["ladder"] = printable(ladders[0].absolute())
    paths += studies
    if len({path.name for path in paths}) < len(paths):
        raise InputError("Two of the report's notebooks have the same name. Rename your study.")
    steps = [Step(path, {name: given[name] for name in _declared(path) if name in given}) for path in paths]
    if rest := {name: value for name, value in given.items() if name not in steps[0].parameters and value is not None}:
        steps[0].parameters[MORE_FLAGS] = rest
    return steps


def check_obeyed(options: Options, used: Options) -> None:
    """Flags overrule the parameters cell, but a cell below that could overrule them."""
    obeyed = used.model_dump(mode="json")
    for name, value in options.chosen().items() if options.notebooks else ():
        is_extended = name == "competitors" and set(value) <= set(obeyed[name])
        if name != "scores" and value != obeyed[name] and not is_extended:
            raise InputError(f"A cell in {options.notebooks} overrules {flag(name)}. Remove one of the two.")


def check_out(options: Options, out: Path, steps: list[Step]) -> None:
    names = [*(step.path.name for step in steps), *folders.STORED_FILES, *folders.RESULT_FILES, folders.REPORT]
    inputs = [path for path in (options.corpus, options.labels, *options.inputs) if path]
    inputs = [path.resolve() for path in (*inputs, *(step.path for step in steps))]
    # One run can be reported in place. Several would be merged over it.
    for path in (out / name for name in (*names, *["."] * (len(options.inputs) > 1))):
        if path.resolve() in inputs:
            raise InputError(f"The report would overwrite its own input, {path}. Choose another --out.")
    folders.check_apart(out, options.add_scores)
    folders.check_replaceable(out, names)


def _sent(options: Options, private: Path) -> dict[str, str]:
    """The variables by which a kernel finds the functions, and the modules that they use."""
    if not options.functions:
        return {}
    import cloudpickle

    try:
        (private / "functions").write_bytes(cloudpickle.dumps(options.functions))
    except Exception as error:  # Each object refuses in its own way.
        raise InputError(
            f"A function in `competitors` cannot be sent to the report's kernel ({error}). Score with "
            "benchkit.run(..., out=DIR) first, then call benchkit.report(scores=DIR)."
        ) from error
    return {FUNCTIONS: str(private / "functions"), "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def _tidied(path: Path, out: Path) -> list[Any]:
    """Make an executed notebook point at the folder that it ends up in, without progress bars or printed secrets."""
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
    files.write_text(path, nbformat.v4.writes(notebook).replace(f"/{path.parent.name}", ""))
    return notebook.cells


def execute(steps: list[Step], options: Options, staging: Path) -> dict[str, list[Any]]:
    """The cells of each notebook, by its name, once it has run with `staging` as its `out`."""
    anchored = {name: files.anchored(value) for name, value in os.environ.items() if _NAMES_FILES.match(name)}
    with tempfile.TemporaryDirectory() as private, contextlib.ExitStack() as last_kernel:
        environment, can_share = anchored | _sent(options, Path(private)), False
        for step in steps:
            # The shipped notebooks leave nothing in a kernel but loaded modules, so one serves them all.
            if not (can_share and step.is_shipped):
                last_kernel.close()
                kernel = last_kernel.enter_context(contextlib.closing(Kernel(step.folder, environment)))
            kernel.run(step.path, staging / step.path.name, step.parameters | {"out": printable(staging)})
            can_share = step.is_shipped
    return {step.path.name: _tidied(staging / step.path.name, staging.parent) for step in steps}
