"""Progress: a bar for a person who is watching, and a few plain lines in a log."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# For a benchkit that another one starts. Each is an environment variable.
TO_TERMINAL = "_BENCHKIT_PROGRESS_TO_TERMINAL"  # If it is not empty, stderr is forwarded to a terminal.
TO_FILE = "_BENCHKIT_PROGRESS_TO_FILE"  # That file gains a `+` for each job that is planned, and a `.` when it ends.

_LINE_EVERY_S = 10


def live_notebook() -> bool:
    """Whether a person is at this kernel. Front ends allow input; papermill and nbval do not."""
    with contextlib.suppress(KeyError, AttributeError):
        return sys.modules["IPython"].get_ipython().kernel._allow_stdin
    return False


def _stream() -> Any:
    return sys.stdout if live_notebook() else sys.stderr  # JupyterLab paints stderr red.


def is_watched() -> bool:
    return bool(live_notebook() or sys.stderr.isatty() or os.getenv(TO_TERMINAL))


def _record(marks: str) -> None:
    if name := os.getenv(TO_FILE):
        with contextlib.suppress(OSError), Path(name).open("a") as stream:
            stream.write(marks)


@contextlib.contextmanager
def bar(label: str, total: int, *, shown: bool = True) -> Iterator[Any]:
    """Call `update()` on it as each job ends. A log gets a line at the start, and at most one for each tenth."""
    from tqdm import tqdm  # Not its widget, which would reopen as an error in a saved notebook

    done, said_at = 0, time.monotonic()
    draws, logs = shown and is_watched(), shown and not is_watched()

    def update() -> None:
        nonlocal done, said_at
        done += 1
        drawn.update()
        _record(".")
        if logs and 10 * done % total < 10 and time.monotonic() > said_at + _LINE_EVERY_S:
            said_at = time.monotonic()
            say(f"{label}: {done} of {total} done")

    _record("+" * total)
    if logs:
        say(f"{label}: {total} to do")
    drawn = tqdm(
        total=total,
        desc=label,
        unit="job",
        file=_stream(),
        mininterval=0.5,
        miniters=1,
        smoothing=0,
        disable=not draws,
    )
    with drawn:
        yield SimpleNamespace(update=update)


def say(line: str) -> None:
    """On a line of its own, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(line, file=_stream())
    _stream().flush()


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))
