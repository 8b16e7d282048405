"""The commands that make an analysis again."""

import os
import shlex
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchkit.data.run import Run
from benchkit.options import CHECK_OPTIONS, CORPUS_SOURCES, Options, flag
from benchkit.system.cache import default_folder
from benchkit.wording import original, printable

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
    words = ["benchkit", "report"]
    for name in sorted(options, key=list(Options.model_fields).index):
        value = options[name]
        cannot_be_empty = name in (*CORPUS_SOURCES, *CHECK_OPTIONS) or Options.model_fields[name].annotation is bool
        if value is False or value == [] or (value is None and cannot_be_empty):
            continue
        values = (
            []
            if value is True
            else ["" if item is None else str(item) for item in (value if isinstance(value, list) else [value])]
        )
        values = [_relative(item, folder) if name in _PATHS and item else item for item in values]
        if name == "corpus":
            words += values
        elif any(item.startswith("-") for item in values):
            words += [f"{flag(name)}={item}" for item in values]
        else:
            words += [flag(name), *values]
    return " ".join(map(_quoted, words))


def script(run: Run, options: Mapping[str, Any], folder: Path) -> str:
    """For a clean shell. The runtimes in summary.json come out the same only from the same cache, so it is named."""
    lines = [f"cd {_quoted(printable(folder))}", f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"']
    if "scores" not in options:
        variables = {"BENCHKIT_CACHE_DIR": printable(default_folder())} if "cache_dir" not in options else {}
        for name, value in (variables | run.info.variables).items():
            lines.append(f"export {name}={_quoted(value)}" if value else f"# Set {name} too. Its value is a secret.")
    return "\n".join([*lines, command(options, folder)])
