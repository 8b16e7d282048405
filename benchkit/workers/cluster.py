"""Tasks on a Dask cluster, which must never leave a run waiting in silence.

Dask sends a lost worker's tasks to other workers, so a task that kills its worker would kill one after another, and
take innocent tasks with it. Each task therefore keeps a marker file while it runs. One that finds its own marker has
been interrupted: it is held back, and tried once more with the cluster to itself. Touching the marker also shows
that the worker is alive.
"""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchkit import __version__
from benchkit.errors import BenchkitError, InputError, ToolError
from benchkit.system import privacy, process
from benchkit.video import ffmpeg
from benchkit.wording import counted
from benchkit.workers.context import Context, Failure, Task

log = logging.getLogger(__name__)
_HEARTBEAT_S = 1.0
_REMINDER_S = 30.0
_LEAST_PATIENCE_S = 10.0
_KEPT = "Finished jobs are cached, and the same command does the rest."


class _Interrupted:
    """The answer of a task that found its own marker."""


@dataclass(frozen=True)
class _ClientGone:
    folder: Path

    def is_set(self) -> bool:
        return not self.folder.exists()


@contextlib.contextmanager
def _heartbeat(marker: Path) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        with contextlib.suppress(OSError):
            while not done.wait(_HEARTBEAT_S):
                marker.touch()

    marker.touch()
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        marker.unlink(missing_ok=True)


def _on_worker(task: Task[Any], context: Context, marker: Path) -> Any:
    try:
        if not marker.parent.exists():
            raise ToolError(f"It cannot see the cache {context.cache.root}, which must be on a shared file system.")
        if marker.exists():
            return _Interrupted()
        if context.version != __version__:
            raise ToolError(f"It has benchkit {__version__}, and the client {context.version}.")
        with _heartbeat(marker), process.stop_on(_ClientGone(marker.parent)):
            if context.cache.digest(ffmpeg.executable()) != context.ffmpeg_sha256:
                raise ToolError(f"Its ffmpeg, {ffmpeg.executable()}, differs from the client's.")
            return task(context)
    except (BenchkitError, OSError) as error:
        return Failure.of(error, context)
    except process.Cancelled:
        return Failure("The client has gone.")


@dataclass
class _Sent:
    task: Task[Any]
    priority: int
    answer: Future[Any] = field(default_factory=Future)
    remote: Any = None
    alone: bool = False


class Cluster:
    """One thread sends the tasks, gathers their answers and watches the workers."""

    def __init__(self, client: Any, context: Context, folder: Path) -> None:
        self._client, self._context, self._folder = client, context, folder
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._waiting: list[_Sent] = []
        self._running: list[_Sent] = []
        self._held_back: list[_Sent] = []
        self._ended: str | None = None
        self._marker_times: set[tuple[str, int]] = set()
        self._workers: dict[str, int] = client.nthreads()
        self._last_sign = self._last_reminder = time.monotonic()
        if not self._workers:
            log.warning("The Dask scheduler has no workers yet; the jobs will wait for some, up to --timeout.")
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def slots(self) -> int:
        return sum(self._workers.values())

    def submit(self, task: Task[Any], priority: int) -> Future[Any]:
        """Tasks of a higher priority start first."""
        sent = _Sent(task, priority)
        with self._lock:
            if self._ended:
                sent.answer.set_result(Failure(self._ended))
            else:
                self._waiting.append(sent)
        return sent.answer

    def close(self) -> None:
        self._closed.set()
        self._thread.join(15)

    def _serve(self) -> None:
        next_look = 0.0
        try:
            while not self._closed.wait(0.01):
                if time.monotonic() > next_look:
                    self._watch()
                    next_look = time.monotonic() + _HEARTBEAT_S
                self._gather()
                self._send()
        except ToolError as error:
            self._end(str(error))
        except Exception as error:  # Dask raises many kinds when its connection breaks.
            self._end(f"The connection to the Dask scheduler was lost ({type(error).__name__}).")

    def _end(self, why: str) -> None:
        log.warning("%s %s", why, _KEPT)
        with self._lock:
            self._ended = f"{why} {_KEPT}"
            for sent in (*self._waiting, *self._running, *self._held_back):
                if not sent.answer.done():
                    sent.answer.set_result(Failure(self._ended))

    def _start(self, sent: _Sent) -> None:
        marker = self._folder / uuid.uuid4().hex
        self._running.append(sent)
        sent.remote = self._client.submit(
            _on_worker, sent.task, self._context, marker, key=f"benchkit-{marker.name}", priority=sent.priority
        )

    def _send(self) -> None:
        """Only a few tasks more than there are cores are sent, so that the order stays ours to choose."""
        with self._lock:
            self._waiting = [sent for sent in self._waiting if not sent.answer.cancelled()]
            self._waiting.sort(key=lambda sent: -sent.priority)
            if any(sent.alone for sent in self._running):
                return
            if self._held_back and not self._running and not self._waiting:
                self._start(self._held_back.pop(0))
            while self._waiting and len(self._running) <= 1.5 * self.slots:
                sent = self._waiting.pop(0)
                if sent.answer.set_running_or_notify_cancel():
                    self._start(sent)

    def _gather(self) -> None:
        for sent in [sent for sent in self._running if sent.remote.done()]:
            if sent.remote.cancelled():
                raise ToolError("The Dask scheduler has gone, or has cancelled the jobs.")
            try:
                answer = sent.remote.result(timeout=5)
            except TimeoutError:
                continue  # Its worker died before the answer was fetched, and Dask runs it again.
            except Exception as error:
                if sent.remote.status != "error":
                    raise
                killed = type(error).__name__ == "KilledWorker"
                said = privacy.concealed(repr(error))
                answer = _Interrupted() if killed else Failure(f"The worker could not run it: {said}")
            if isinstance(answer, _Interrupted):  # A worker was lost, and the run may end before the next look.
                self._watch()
            self._running.remove(sent)
            self._last_sign = time.monotonic()
            if not isinstance(answer, _Interrupted):
                sent.answer.set_result(answer)
            elif sent.alone:
                message = (
                    "It killed its Dask worker, also when it ran alone. It may need more memory than a worker has."
                )
                sent.answer.set_result(Failure(message, divisible=True))
            else:
                sent.alone = True
                self._held_back.append(sent)

    def _watch(self) -> None:
        if self._client.status != "running":
            raise ToolError("The Dask scheduler has gone.")
        now, workers = time.monotonic(), self._client.sync(self._client.scheduler.ncores, callback_timeout=30)
        for lost in self._workers.keys() - workers.keys():
            log.warning("The Dask worker %s was lost; %s left.", lost, counted(len(workers), "worker"))
        self._workers = workers
        unfinished = len(self._waiting) + len(self._running) + len(self._held_back)
        if not unfinished or self._heard_from_a_task():
            self._last_sign = self._last_reminder = now
        silent_s, patience_s = now - self._last_sign, max(self._context.timeout_s, _LEAST_PATIENCE_S)
        state = f"no job has run for {silent_s:.0f} s, and the scheduler has {counted(len(workers), 'worker')}"
        if silent_s > patience_s:
            raise ToolError(f"The cluster has stalled: {state} (see --timeout).")
        if now - max(self._last_reminder, self._last_sign) > _REMINDER_S:
            self._last_reminder = now
            log.warning("Waiting for the cluster: %s. The run ends after %.0f s of this.", state, patience_s)

    def _heard_from_a_task(self) -> bool:
        """Whether any marker changed. The times are compared with each other, since clocks differ."""
        times = set()
        for marker in self._folder.iterdir():
            with contextlib.suppress(OSError):
                times.add((marker.name, marker.stat().st_mtime_ns))
        changed = bool(times - self._marker_times)
        self._marker_times = times
        return changed


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install benchkit with its `cluster` extra.") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {address}: {error}") from error
    # Dask logs a lost scheduler with tracebacks. The run says it in a sentence.
    loggers = [
        logging.getLogger(name) for name in ("distributed", "distributed.client", "distributed.utils", "tornado")
    ]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=5)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
