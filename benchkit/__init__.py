"""Which video-quality predictor is more accurate, at what cost, and how sure can we be?"""

import importlib
from typing import TYPE_CHECKING, Any

from benchkit.errors import BenchkitError, InputError, NoCorpusError, RefusedError, ToolError, UnavailableError

if TYPE_CHECKING:
    from benchkit.api import (
        analyze,
        build_corpus,
        compare,
        describe_worst_frames,
        init,
        list_backends,
        list_models,
        list_wrappers,
        report,
        run,
        score,
    )

__version__ = "0.1.0"
__all__ = [
    "BenchkitError",
    "InputError",
    "NoCorpusError",
    "RefusedError",
    "ToolError",
    "UnavailableError",
    "analyze",
    "build_corpus",
    "compare",
    "describe_worst_frames",
    "init",
    "list_backends",
    "list_models",
    "list_wrappers",
    "report",
    "run",
    "score",
]


def __getattr__(name: str) -> Any:
    # Wrappers import this package, and their start-up counts as their cost.
    if name in __all__:
        return getattr(importlib.import_module("benchkit.api"), name)
    raise AttributeError(f"module 'benchkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
