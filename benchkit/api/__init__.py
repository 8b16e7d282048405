"""The functions that the command line, the notebooks and the MCP server call.

Heavy modules are imported where they are needed, so that the command starts quickly.
"""

from benchkit.api.comparing import analyze, build_corpus, compare, init, list_wrappers, report, run
from benchkit.api.one_pair import describe_worst_frames, list_backends, list_models, score

__all__ = [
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
