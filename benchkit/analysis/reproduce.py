"""The commands that make an analysis again."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchkit.data.folder import would_replace
from benchkit.data.run import Run
from benchkit.options import CHECK_OPTIONS, CORPUS_SOURCES, Options, flag
from benchkit.system import privacy
from benchkit.wording import original

_PATHS = (
    "corpus",
    "bvi_dvc_root",
    "netflix_public_root",
    "wrappers_dir",
    "cache_dir",
    "labels",
    "add_scores",
    "scores",
    "notebooks",
    "out",
)


def _quoted(word: str) -> str:
    if word == original(word):
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(original(word))) + "'"  # A name that is not UTF-8


def _listed(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{role}={header}" for role, header in value.items()]
    return ["" if item is None else str(item) for item in (value if isinstance(value, list) else [value])]


def _relative(path: str, folder: Path) -> str:
    """Relative to `folder` if it is within it, and never looking like a flag."""
    whole = Path(path).absolute()
    text = str(whole.relative_to(folder)) if whole.is_relative_to(folder) else str(whole)
    return f"./{text}" if text.startswith("-") else text


def command(options: Mapping[str, Any], folder: Path | None = None) -> str:
    """`benchkit report` with these options, to be run in `folder`."""
    options, folder = dict(options), folder or Path.cwd()
    if "scores" not in options and options.get("metrics"):  # Of a run, --metrics chose among its wrappers.
        options["competitors"] = options.pop("metrics")
    if "scores" in options:  # It holds what these made.
        options = {name: value for name, value in options.items() if name not in CORPUS_SOURCES}
    out = folder / (options.get("out") or Options.of().out)
    if any(would_replace(out, folder / path) for path in options.get("add_scores") or ()):
        options["out"] = "reproduced"
    words = ["benchkit", "report"]
    for name in sorted(options, key=list(Options.model_fields).index):
        value = options[name]
        cannot_be_empty = name in (*CORPUS_SOURCES, *CHECK_OPTIONS) or Options.model_fields[name].annotation is bool
        if value is False or value in ([], {}) or (value is None and cannot_be_empty):
            continue
        values = [] if value is True else _listed(value)
        values = [_relative(item, folder) if name in _PATHS and item else item for item in values]
        if name == "corpus":
            words += values
        elif any(item.startswith("-") for item in values):
            words += [f"{flag(name)}={item}" for item in values]
        else:
            words += [flag(name), *values]
    return " ".join(map(_quoted, words))


def script(run: Run, options: Mapping[str, Any], folder: Path) -> str:
    """To be run in `folder`, or in a reader's own. It names no machine, and no folder outside that one."""

    def is_outside(path: str) -> bool:
        return folder == folder.parent or not Path(os.path.normpath(folder / path)).is_relative_to(folder)

    options = {name: value for name, value in options.items() if name != "scheduler"}
    if is_outside(options.get("cache_dir") or "/"):
        options.pop("cache_dir", None)
    listed = {name: _listed(options[name]) for name in _PATHS if options.get(name)}
    ends = _ends({path for paths in listed.values() for path in paths if is_outside(path)})
    for name, paths in listed.items():
        moved = [str(folder / ends.get(path, path)) for path in paths]
        options[name] = moved if isinstance(options[name], list) else moved[0]
    needed = [ends[path] for name, paths in listed.items() for path in paths if path in ends and name != "out"]
    lines = [f"# First copy or link these into the working folder: {' '.join(map(repr, needed))}"] if needed else []
    for name, value in privacy.shown(run.info.variables if "scores" not in options else {}).items():
        if value.startswith("/"):
            value = "" if is_outside(value) else f"./{Path(os.path.normpath(value)).relative_to(folder)}"
        if value or name != "BENCHKIT_CACHE_DIR":
            lines.append(f"export {name}={_quoted(value)}" if value else f"# Set {name} too.")
    return privacy.publishable("\n".join([*lines, command(options, folder)]))


def _ends(paths: set[str]) -> dict[str, str]:
    """Each one's name, with that of its folder if another has the same."""
    names = [Path(path).name for path in paths]
    return {path: "/".join(Path(path).parts[1:][-1 - (names.count(Path(path).name) > 1) :]) for path in paths}
