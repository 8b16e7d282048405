"""Expected failures. Each message says what failed, on which value, and what to do."""

import difflib
import errno
from collections.abc import Iterable
from pathlib import Path

from benchkit.wording import printable


class BenchkitError(Exception):
    """Base of the family. `exit_code` is what the command line exits with."""

    exit_code = 2

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        here = f"Here an option such as --rank-by is written rank_by, and relative paths start from {Path.cwd()}."
        return [f"{type(self).__name__}: {explain(self)}", printable(here)]


class InputError(BenchkitError):
    """Bad usage, or a file that cannot be read or written."""


class RefusedError(InputError):
    """A pair of videos for which any score would mislead."""


class ToolError(BenchkitError):
    """An outside tool crashed, hung or gave a bad answer."""

    exit_code = 1


class UnavailableError(BenchkitError):
    """A competitor or backend is not installed or does not work."""

    exit_code = 3


class NoCorpusError(BenchkitError):
    """There is nothing to score."""

    exit_code = 4


def unknown(what: str, given: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`."""
    names = list(choices)
    close = difflib.get_close_matches(given, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {given!r}.{hint} Choices: {', '.join(names) or 'none'}.")


def explain(error: Exception) -> str:
    """The message to show for an expected failure or an `OSError`."""
    if not isinstance(error, OSError):
        return printable(error)
    where = f": {printable(error.filename)}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"The disk is full ({error.strerror}{where}). Earlier results are intact. "
            "Free some space, run `benchkit cache prune`, or choose another --cache-dir."
        )
    return f"{error.strerror or error}{where}"
