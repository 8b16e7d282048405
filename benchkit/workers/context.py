"""What every task is given, and what comes back from one that fails."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchkit import __version__
from benchkit.errors import RefusedError, explain
from benchkit.system import machine
from benchkit.system.cache import Cache

T = TypeVar("T")
_SMALL_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Context:
    """On a cluster's worker, `client_folder` is a folder in the cache that exists while the client waits."""

    cache: Cache
    timeout_s: float
    ffmpeg_sha256: str
    disk_bytes: int
    wrappers_dir: Path | None = None
    client_folder: Path | None = None
    version: str = __version__

    @property
    def on_worker(self) -> bool:
        return self.client_folder is not None

    def is_small(self, video_bytes: int) -> bool:
        """Small video goes to a file even where a pipe would do, which is quicker and lets a failure be replayed."""
        return video_bytes <= min(_SMALL_BYTES, self.disk_bytes / 64)

    def describe(self, error: Exception) -> str:
        worker = f"On worker {machine.this_machine().host}: " if self.on_worker else ""
        return worker + self.cache.without_scratch(explain(error))


Task = Callable[[Context], T]


@dataclass(frozen=True)
class Failure:
    """Why a task gave nothing. `divisible` says that its parts may succeed if they are run apart."""

    message: str
    divisible: bool = False
    refused: bool = False

    @classmethod
    def of(cls, error: Exception, context: Context) -> "Failure":
        return cls(context.describe(error), refused=isinstance(error, RefusedError))
