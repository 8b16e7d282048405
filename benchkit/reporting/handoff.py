"""What `benchkit report` and its kernel tell each other that a notebook's parameters cannot carry.

It is a private temporary folder, which an environment variable names. The notebooks work without it.
"""

import functools
import os
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchkit.errors import InputError
from benchkit.functions import FunctionMetric

VARIABLE = "_BENCHKIT_REPORT"


@dataclass(frozen=True)
class Request:
    """The report as it was asked for, from the working folder `folder`."""

    options: dict[str, Any]
    folder: Path
    search_path: list[str]
    pickled_functions: bytes

    @classmethod
    def of(cls, options: dict[str, Any], functions: dict[str, FunctionMetric]) -> "Request":
        import cloudpickle

        try:
            pickled = cloudpickle.dumps(functions)
        except Exception as error:  # Each object refuses in its own way.
            raise InputError(
                f"A function in `competitors` cannot be sent to the report's kernel ({error}). Score with "
                "benchkit.run(..., out=DIR) first, then call benchkit.report(scores=DIR)."
            ) from error
        return cls(options, Path.cwd(), [str(Path(entry).absolute()) for entry in sys.path], pickled)

    @functools.cached_property
    def functions(self) -> dict[str, FunctionMetric]:
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        return pickle.loads(self.pickled_functions)

    def send(self, private: Path) -> None:
        (private / "request").write_bytes(pickle.dumps(self))


@functools.cache
def request() -> Request | None:
    """None unless this is the kernel of a report."""
    private = os.environ.get(VARIABLE)
    return pickle.loads(Path(private, "request").read_bytes()) if private else None


def answer(analysis: object) -> None:
    """Hand back the analysis with all that has been computed, so that nothing is computed twice."""
    if private := os.environ.get(VARIABLE):
        import cloudpickle

        try:
            with Path(private, "analysis").open("wb") as stream:
                cloudpickle.dump(analysis, stream)
        except (TypeError, pickle.PicklingError):  # It holds a function of the user's. The run folder will do.
            Path(private, "analysis").unlink()


def answered(private: Path) -> Any:
    path = private / "analysis"
    try:
        with path.open("rb") as stream:
            return pickle.load(stream)
    except (OSError, ImportError):
        return None
