"""Which video-quality predictor is more accurate, at what cost, and how sure can we be?"""

import importlib
from typing import TYPE_CHECKING, Any

from benchkit.errors import BenchkitError, InputError, NoCorpusError, RefusedError, ToolError, UnavailableError

if TYPE_CHECKING:
    from benchkit import plots
    from benchkit.analysis.analysis import Analysis
    from benchkit.analysis.estimates import estimate
    from benchkit.analysis.verdict import Verdict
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
    from benchkit.functions import metric
    from benchkit.scoring.pair import PairScore
    from benchkit.store.corpus import Corpus
    from benchkit.store.run import Run

__version__ = "0.2.0"
__all__ = [
    "Analysis",
    "BenchkitError",
    "Corpus",
    "InputError",
    "NoCorpusError",
    "PairScore",
    "RefusedError",
    "Run",
    "ToolError",
    "UnavailableError",
    "Verdict",
    "analyze",
    "build_corpus",
    "compare",
    "describe_worst_frames",
    "estimate",
    "init",
    "list_backends",
    "list_models",
    "list_wrappers",
    "metric",
    "plots",
    "report",
    "run",
    "score",
]
_HOMES = {
    "Analysis": "analysis.analysis",
    "Verdict": "analysis.verdict",
    "Corpus": "store.corpus",
    "Run": "store.run",
    "PairScore": "scoring.pair",
    "estimate": "analysis.estimates",
    "metric": "functions",
}


def __getattr__(name: str) -> Any:
    # Wrappers import this package, and their start-up counts as their cost.
    if name == "plots":
        return importlib.import_module("benchkit.plots")
    if name in __all__:
        return getattr(importlib.import_module(f"benchkit.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'benchkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
