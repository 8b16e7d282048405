"""The commands that make an analysis again. They name no machine, and no folder outside the working one."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchkit import __version__
from benchkit.analysis.analysis import Analysis
from benchkit.options import ANALYSIS_OPTIONS, CHECK_OPTIONS, CorpusOptions, Options, RunOptions, flag
from benchkit.reporting.blocks import Block, Blocks
from benchkit.system import privacy, shipped


def _relative(path: str) -> str | None:
    """None if it is outside the working folder. It never looks like a flag."""
    whole, folder = Path(os.path.abspath(path)), Path.cwd()  # noqa: PTH100
    if folder == folder.parent or not whole.is_relative_to(folder):
        return None
    text = str(whole.relative_to(folder))
    return f"./{text}" if text.startswith("-") else text


def _values(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{role}={header}" for role, header in value.items()]
    return ["" if item is None else str(item) for item in (value if isinstance(value, list) else [value])]


def _options(analysis: Analysis, asked: Mapping[str, Any]) -> dict[str, Any]:
    run, options = analysis.run, analysis.options.chosen() | dict(asked)
    has_functions = any(about.is_function for about in run.info.competitors.values())
    if (has_functions or run.is_imported) and not options.get("scores") and not options.get("notebooks"):
        options["scores"] = options["out"]  # No command can name a function or a DataFrame, but their scores are there.
    idle = {"scheduler", "rescore", "cache_dir", "scores"}
    if options.get("scores"):  # It holds what these made.
        idle = {*CorpusOptions.model_fields, *RunOptions.model_fields} - {"limit", "competitors", "wrappers_dir"}
    elif options.get("metrics"):  # Of a run, --metrics chose among its wrappers.
        options["competitors"] = options.pop("metrics")
    if options.get("study") and "ladder" not in asked:  # The study brought it.
        idle.add("ladder")
    options["out"] = f"{Path(options['out']).absolute().name}-reproduced"
    # An empty value asks for the default in place of what a run folder hands on.
    resettable = set(ANALYSIS_OPTIONS) - set(CHECK_OPTIONS) if options.get("scores") else set()
    idle |= {name for name, value in options.items() if value is None} - resettable
    return {name: options[name] for name in Options.model_fields if name in options and name not in idle}


def _lines(analysis: Analysis, asked: Mapping[str, Any]) -> Iterator[str]:
    options = _options(analysis, asked)
    paths = [item for name, value in options.items() for item in _values(value) if item[:1] == "/" and name != "title"]
    names = [Path(path).name for path in paths]
    # One that is elsewhere keeps its name, and that of its folder if another has the same.
    moved = {
        path: _relative(path) or "/".join(Path(path).parts[1:][-min(2, names.count(name)) :])
        for path, name in zip(paths, names, strict=True)
    }
    if outside := [repr(end) for path, end in moved.items() if not _relative(path)]:
        yield f"# First copy or link these into the working folder: {' '.join(outside)}"
    if any(path.endswith(".onnx") for path in paths):
        yield "# Each model needs its sidecar, and any file of weights, beside it."
    for name, value in privacy.shown({} if "scores" in options else analysis.run.info.variables).items():
        if value.startswith("/"):
            value = f"./{_relative(value)}" if _relative(value) else ""
        if name != "BENCHKIT_CACHE_DIR":
            yield f"export {name}={shlex.quote(value)}" if value else f"# Set {name} too."
    words = ["benchkit", "report"]
    for name, value in options.items():
        values = [moved.get(item, item) for item in _values(value)]
        if isinstance(value, bool):
            words += [flag(name)] * value
        elif name == "corpus":
            words += values
        elif any(item.startswith("-") for item in values):
            words += [f"{flag(name)}={item}" for item in values]
        elif values:
            words += [flag(name), *values]
    yield shlex.join(words)


def blocks(analysis: Analysis, asked: Mapping[str, Any]) -> Blocks:
    """`asked` are the options that were given, `out` among them."""
    blocks = Blocks([Block("text", f"Made by benchkit {__version__}, from a copy that does not know its commit.")])
    if commit := shipped.commit():
        blocks[0] = Block("text", f"Made by benchkit {__version__} at commit {commit}. To install it from a clone:")
        blocks.append(Block("code", f"git checkout {commit.split()[0]} && pip install -c constraints.txt ."))
    script = privacy.publishable("\n".join(_lines(analysis, asked)))
    return Blocks([*blocks, Block("text", "Then, in the folder that holds the inputs:"), Block("code", script)])
