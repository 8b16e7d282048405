"""Tasks on a Dask cluster.

Dask supervises the workers. It sends a lost worker's tasks to others, and gives a task up once it has lost several
workers. What it does not do is end a wait for workers that never come, so that is done here.
"""

import contextlib
import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchkit import __version__
from benchkit.errors import InputError, ToolError
from benchkit.system import privacy, process
from benchkit.video import ffmpeg
from benchkit.wording import counted
from benchkit.workers.context import Context, Failure, Task

log = logging.getLogger(__name__)
LEAST_PATIENCE_S = 10  # Workers say what they are doing only every few seconds.
_GONE = "The Dask scheduler has gone, or has cancelled the jobs."


@dataclass
class _ClientGone:
    folder: Path

    def is_set(self) -> bool:
        return not self.folder.exists()


def _on_worker(task: Task[Any], client_folder: Path, client_version: str, context: Context) -> Any:
    """`client_folder` is in the cache, and exists while the client waits."""

    def checked(context: Context) -> Any:
        if not client_folder.exists():
            raise ToolError(f"It cannot see the cache {context.cache.root}, which must be on a shared file system.")
        if client_version != __version__:
            raise ToolError(f"It has benchkit {__version__}, and the client {client_version}.")
        if context.cache.digest(ffmpeg.executable()) != context.ffmpeg_sha256:
            raise ToolError(f"Its ffmpeg, {ffmpeg.executable()}, differs from the client's.")
        return task(context)

    with contextlib.suppress(process.Cancelled), process.stop_on(_ClientGone(client_folder)):
        return context.attempt(checked)
    return Failure("The client has gone.")


class Cluster:
    """`workers` has each one's number of threads."""

    def __init__(self, client: Any, context: Context, folder: Path) -> None:
        self._client, self._context, self._folder = client, context, folder
        self.workers: dict[str, int] = client.nthreads()
        self._ended: Failure | None = None
        self._looked_at, self._idle_s = 0.0, 0
        if not self.workers:
            log.warning("The Dask scheduler has no workers yet; the jobs will wait for some, up to --timeout.")

    def submit(self, task: Task[Any], priority: int) -> Future[Any]:
        """Tasks of a higher priority start first, and equal ones in their order."""
        try:
            return self._client.get_executor(pure=False).submit(
                _on_worker, task, self._folder, __version__, self._context, priority=priority, fifo_timeout=0
            )
        except Exception as error:  # It cannot be pickled, or the connection is broken.
            failed = Future[Any]()
            failed.set_exception(error)
            return failed

    def answer(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        self._idle_s = 0
        if future.cancelled() or self._client.status != "running":
            return self._end(_GONE)
        try:
            return future.result()
        except KilledWorker:
            message = "It killed its Dask worker, also when it ran alone. It may need more memory than a worker has."
            return Failure(message, divisible=True)
        except Exception as error:
            return Failure(f"The worker could not run it: {privacy.concealed(repr(error))}")

    def why_ended(self) -> Failure | None:
        """Ask it often while tasks are awaited. Once a second it looks for lost workers, and for a stall."""
        if self._ended or time.monotonic() < self._looked_at + 1:
            return self._ended
        self._looked_at = time.monotonic()
        try:
            workers = self._client.sync(self._client.scheduler.identity, callback_timeout=30)["workers"]
        except Exception:  # Dask raises many kinds when its connection breaks.
            return self._end(_GONE)
        left = counted(len(workers), "worker")
        for lost in self.workers.keys() - workers:
            log.warning("The Dask worker %s was lost; %s left.", lost, left)
        self.workers = {address: worker["nthreads"] for address, worker in workers.items()}
        self._idle_s += 1
        if any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers.values()):
            self._idle_s = 0
        if self._idle_s > max(self._context.timeout_s, LEAST_PATIENCE_S):
            self._end(f"The cluster has stalled: no job has run for {self._idle_s} s (see --timeout). It has {left}.")
        return self._ended

    def _end(self, why: str) -> Failure:
        if not self._ended:
            self._ended = Failure(f"{why} Finished jobs are cached, and the same command does the rest.")
            log.warning(self._ended.message)
        return self._ended


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client

        client = Client(address, timeout=10, set_as_default=False)
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install benchkit with its `cluster` extra.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {address}: {error}") from error
    with contextlib.ExitStack() as stack:
        # Dask logs a lost scheduler with tracebacks. The run says it in a sentence.
        for logger in map(logging.getLogger, ("distributed", "distributed.client", "distributed.utils", "tornado")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        try:
            yield client
        finally:
            with contextlib.suppress(OSError):
                client.close(timeout=5)
