"""Progress as text: in JupyterLab on stdout, and on stderr everywhere else."""

import logging
import sys
from typing import Any


def live_notebook() -> bool:
    """Whether a person is at this kernel. Front ends allow input; papermill and nbval do not."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", False))


def bar(label: str, total: int, *, shown: bool = True) -> Any:
    from tqdm import tqdm

    # A widget would reopen as an error in a saved notebook. JupyterLab paints stderr red.
    stream = sys.stdout if live_notebook() else sys.stderr
    interval_s = 0.2 if stream.isatty() else 1.0
    return tqdm(
        total=total,
        desc=label,
        unit="job",
        file=stream,
        mininterval=interval_s,
        miniters=1,
        smoothing=0,
        disable=not shown,
    )


def say(line: str) -> None:
    """On a line of its own, above any progress bar."""
    from tqdm import tqdm

    stream = sys.stdout if live_notebook() else sys.stderr
    tqdm.write(line, file=stream)
    stream.flush()


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))
