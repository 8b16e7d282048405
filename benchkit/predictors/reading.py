"""Which files a user's function reads, seen while it runs. Its code need not spell their names."""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_NOT_DATA = ("/proc/", "/sys/", "/dev/")
_CODE_SUFFIXES = (".py", ".pyc")  # Code counts by its hash, or by its library's version.
_watching = threading.local()


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (opened := getattr(_watching, "opened", None)) is None:
        return
    name, _, flags = arguments
    if not isinstance(name, int) and flags & os.O_ACCMODE == os.O_RDONLY:
        opened.add(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100 (it must be quick)


@functools.cache
def _install() -> None:
    sys.addaudithook(_note)  # Python cannot remove a hook, so there is one, which is idle in other threads.


def _is_input(path: Path, since_ns: int) -> bool:
    """Not a file that was written meanwhile, which is the function's own output."""
    is_code = path.suffix in _CODE_SUFFIXES or {"site-packages", "dist-packages"} & set(path.parts)
    if is_code or str(path).startswith(_NOT_DATA) or not path.is_file():
        return False
    return path.stat().st_ctime_ns < since_ns


@contextlib.contextmanager
def watched(inputs: set[Path], *, but: Path) -> Iterator[None]:
    """Add to `inputs` the files that this thread reads through Python, other than those in the folder `but`."""
    _install()
    opened: set[str] = set()
    since_ns, _watching.opened = time.time_ns(), opened
    try:
        yield
    finally:
        _watching.opened = None
    inputs |= {path for path in map(Path, opened) if not path.is_relative_to(but) and _is_input(path, since_ns)}
