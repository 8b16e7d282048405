"""What every task is given, and what comes back from one that fails."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchkit.errors import BenchkitError, RefusedError, explain
from benchkit.system import machine
from benchkit.system.cache import Cache

T = TypeVar("T")
Task = Callable[["Context"], T]
_SMALL_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Failure:
    """Why a task gave nothing. `divisible` says that it killed its worker, and that its parts may succeed apart."""

    message: str
    divisible: bool = False
    refused: bool = False


@dataclass(frozen=True)
class Context:
    """`disk_bytes` is the room that the decoded video of all the run's tasks may take."""

    cache: Cache
    timeout_s: float
    ffmpeg_sha256: str
    disk_bytes: int
    wrappers_dir: Path | None = None
    on_worker: bool = False

    def is_small(self, video_bytes: int) -> bool:
        """Small video goes to a file even where a pipe would do, which is quicker and lets a failure be replayed."""
        return video_bytes <= min(_SMALL_BYTES, self.disk_bytes / 64)

    def describe(self, error: Exception) -> str:
        worker = f"On worker {machine.this_machine().host}: " if self.on_worker else ""
        return worker + self.cache.without_scratch(explain(error))

    def attempt(self, task: Task[T]) -> T | Failure:
        try:
            return task(self)
        except (BenchkitError, OSError) as error:
            return Failure(self.describe(error), refused=isinstance(error, RefusedError))
