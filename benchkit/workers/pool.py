"""Where tasks run: threads around subprocesses on this machine, or the workers of a Dask cluster."""

import contextlib
import contextvars
import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from benchkit import __version__
from benchkit.errors import BenchkitError, InputError, ToolError, UnavailableError, explain
from benchkit.options import Options
from benchkit.predictors import registry
from benchkit.predictors.registry import Ready
from benchkit.system import machine, process
from benchkit.system.cache import Cache
from benchkit.video import ffmpeg

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """What every task is given. On a cluster, `beacon` is a folder that exists while the client waits."""

    cache: Cache
    timeout_s: float
    ffmpeg_sha256: str
    wrappers_dir: Path | None = None
    beacon: Path | None = None
    version: str = __version__

    def is_set(self) -> bool:
        return self.beacon is not None and not self.beacon.exists()

    def here(self, ready: Ready) -> Ready:
        """The client's wrapper as this machine has it. It must be the same, since the key is the client's."""
        if self.beacon is None:
            return ready
        mine = _prepared(self, ready.key)
        if differing := [name for name, value in mine.identity.items() if ready.identity.get(name) != value]:
            raise ToolError(f"Its {ready.key} differs from the client's in: {', '.join(differing)}.")
        return ready.model_copy(update={"wrapper": mine.wrapper, "probed": mine.probed})

    def describe(self, error: Exception) -> str:
        return (f"On worker {machine.this_machine().host}: " if self.beacon else "") + explain(error)


@functools.lru_cache(maxsize=64)
def _prepared(context: Context, key: str) -> Ready:
    try:
        return registry.prepare(registry.find(context.wrappers_dir)[key], context.cache)
    except KeyError:
        raise ToolError(f"It has no wrapper {key}.") from None
    except UnavailableError as error:
        raise ToolError(f"It cannot run {key}. {error}") from error


Task = Callable[[Context], T]


def _on_worker(task: Task[T], context: Context) -> T:
    try:
        if context.is_set():
            raise ToolError(f"It cannot see the cache {context.cache.root}, which must be on a shared file system.")
        if context.version != __version__:
            raise ToolError(f"It has benchkit {__version__}, and the client {context.version}.")
        if context.cache.digest(ffmpeg.executable()) != context.ffmpeg_sha256:
            raise ToolError(f"Its ffmpeg, {ffmpeg.executable()}, differs from the client's.")
        with process.stop_on(context):
            return task(context)
    except (BenchkitError, OSError) as error:
        raise ToolError(context.describe(error)) from None
    except process.Cancelled:
        raise ToolError("The client has gone.") from None


@dataclass(frozen=True)
class Pool:
    context: Context
    slots: int
    _threads: Executor
    _cluster: Executor | None = None

    def run(self, tasks: Sequence[Task[T]], *, local: bool = False) -> Iterator[tuple[int, T | str]]:
        """Start the tasks in order. Yields each one's index with its value, or with why it failed."""
        futures: dict[Future[T], int] = {}
        for index, task in enumerate(tasks):
            if self._cluster and not local:
                futures[self._cluster.submit(_on_worker, task, self.context)] = index
            else:
                here = replace(self.context, beacon=None)
                futures[self._threads.submit(contextvars.copy_context().run, task, here)] = index
        for future in as_completed(futures):
            index = futures.pop(future)
            try:
                yield index, future.result()
            except (BenchkitError, OSError) as error:
                yield index, explain(error)
            except Exception as error:
                if local or not self._cluster:
                    raise
                yield index, f"The cluster lost the job; is its scheduler still running? {error!r}"

    def spare_threads(self, sizes: Sequence[float]) -> list[int]:
        """Threads for tasks of these sizes, longest first: more only where cores would otherwise idle."""
        if self._cluster:
            return [1] * len(sizes)
        cores, last_wave = min(self.slots, machine.cores()), len(sizes) % self.slots
        shares = [max(1, int(cores * size / (sum(sizes) or 1))) for size in sizes[:cores]]
        threads = shares + [1] * (len(sizes) - len(shares))
        for index in range(len(sizes) - last_wave, len(sizes)):
            threads[index] = max(threads[index], cores // last_wave)
        return threads


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install benchkit with its `cluster` extra.") from error
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {address}: {error}") from error


@contextlib.contextmanager
def open_pool(options: Options, client: Any = None) -> Iterator[Pool]:
    """However the block ends, its tools are stopped and their temporary files removed."""
    cache = Cache.at(options.cache_dir)
    cache.check_writable()
    wrappers_dir = options.wrappers_dir.absolute() if options.wrappers_dir else None
    context = Context(cache, options.timeout, ffmpeg.build(cache).sha256, wrappers_dir)
    slots, stop = options.jobs or machine.cores(), threading.Event()
    with contextlib.ExitStack() as stack:
        stack.enter_context(process.stop_on(stop))
        threads = ThreadPoolExecutor(slots)
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(stop.set)
        if client is None and options.scheduler:
            client = _connect(options.scheduler)
            stack.callback(client.close)
        if client is None:
            yield Pool(context, slots, threads)
            return
        if not (workers := sum(client.nthreads().values())):
            log.warning("The Dask scheduler has no workers yet; the jobs will wait for some.")
        cluster = client.get_executor(pure=False)
        stack.callback(cluster.shutdown, wait=False)
        yield Pool(replace(context, beacon=stack.enter_context(cache.scratch())), workers or slots, threads, cluster)
