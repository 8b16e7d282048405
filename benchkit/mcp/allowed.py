"""What the server may read: the files under VMAF_MCP_ALLOW that are not hidden."""

import contextlib
import os
import pwd
from pathlib import Path

from benchkit.errors import BenchkitError, InputError
from benchkit.options import Options


def _real(name: str | Path) -> Path:
    return Path(os.path.realpath(name))


def _roots() -> list[Path]:
    if listed := [_real(Path(root).expanduser()) for root in os.getenv("VMAF_MCP_ALLOW", "").split(":") if root]:
        return listed
    here, homes = Path.cwd(), [str(Path.home()), *(user.pw_dir or "/" for user in pwd.getpwall())]
    if str(here.parent) in ("/home", "/Users") or any(_real(home).is_relative_to(here) for home in homes):
        raise InputError(
            "The server was started in a home folder or above one, so it reads no file. "
            "Set VMAF_MCP_ALLOW to the folders that it may read."
        )
    return [here]


def path(name: str | Path, called: str = "") -> Path:
    """The absolute path, or a refusal. There it is `called` something else if its name came out of a file."""
    given, roots = Path(name).absolute(), _roots()

    def is_hidden(whole: Path) -> list[bool]:
        """Below each root that holds it."""
        inner = [whole.relative_to(root) for root in roots if whole.is_relative_to(root)]
        return [any(part.startswith(".") for part in each.parts) for each in inner]

    if "\0" in str(given) or not (hidden := is_hidden(_real(given))):
        folders = ", ".join(map(str, roots))
        raise InputError(f"{called or name} is outside the allowed folders ({folders}). VMAF_MCP_ALLOW lists them.")
    if all(hidden) or all(is_hidden(Path(os.path.normpath(given))) or [False]):
        raise InputError(f"{called or name} is a hidden file, or is in a hidden folder. The server reads neither.")
    return given


def corpus(name: str) -> tuple[Path, bool]:
    """The path of a corpus whose videos are all allowed, and whether they are listed in a file."""
    from benchkit.corpora.layouts import discover
    from benchkit.tables.datasets import is_dataset

    whole = path(name)
    datasets = [path(file) for file in whole.glob("*") if is_dataset(file)]
    rows = []
    with contextlib.suppress(BenchkitError):  # The command fails in the same way, and gives the exit code.
        found = discover(Options.of(corpus=whole))
        rows = [*found.rows, *found.references]
    for video in {row[side] for row in rows for side in ("ref", "dis") if isinstance(row.get(side), str)}:
        path(video, f"A video of {name}")
    return whole, bool(datasets) or whole.is_file()
