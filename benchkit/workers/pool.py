"""Running tasks as cores and disk allow: on threads of this machine, or on a Dask cluster."""

import contextlib
import contextvars
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

from benchkit.errors import BenchkitError
from benchkit.options import Options
from benchkit.system import machine, process
from benchkit.system.cache import Cache
from benchkit.video import ffmpeg
from benchkit.workers import cluster, disk
from benchkit.workers.context import Context, Failure, T, Task


def _here(task: Task[T], context: Context) -> T | Failure:
    try:
        return task(context)
    except (BenchkitError, OSError) as error:
        return Failure.of(error, context)


@dataclass(frozen=True)
class Pool:
    """On a cluster, tasks of a lower `priority` take only the cores that others leave idle."""

    context: Context
    local_slots: int
    _threads: Executor
    _room: disk.Room
    _cluster: cluster.Cluster | None = None
    priority: int = 0

    @property
    def is_cluster(self) -> bool:
        return self._cluster is not None

    @property
    def slots(self) -> int:
        return (self._cluster.slots if self._cluster else 0) or self.local_slots

    def _submit(self, task: Task[T], *, local: bool) -> Future[T | Failure]:
        if self._cluster and not local:
            return self._cluster.submit(task, self.priority)
        return self._threads.submit(contextvars.copy_context().run, _here, task, self.context)

    def run(
        self, tasks: Sequence[Task[T]], *, local: bool = False, disk_bytes: Sequence[int] = ()
    ) -> Iterator[tuple[int, T | Failure]]:
        """Start the tasks in order, each once there is room for its `disk_bytes`. Yields each one's index and value."""
        needs = disk_bytes or [0] * len(tasks)
        waiting = deque(index for index, need in enumerate(needs) if need <= self._room.total)
        for index, need in enumerate(needs):
            if need > self._room.total:
                yield index, Failure(self._room.refusal(need))
        running: dict[Future[T | Failure], int] = {}
        try:
            while waiting or running:
                process.raise_if_stopped()
                while waiting and len(running) < 4 * self.slots and self._room.take(needs[waiting[0]]):
                    index = waiting.popleft()
                    running[self._submit(tasks[index], local=local)] = index
                if not running:
                    time.sleep(0.05)  # Another caller's tasks hold the room.
                for future in wait(running, 0.2, FIRST_COMPLETED).done:
                    index = running.pop(future)
                    self._room.give_back(needs[index])
                    yield index, future.result()
        finally:
            for future, index in running.items():
                future.cancel()
                self._room.give_back(needs[index])

    def each(self, tasks: Sequence[Task[T]]) -> list[T | Failure]:
        """The values of quick tasks, in order. They run on this machine."""
        values = dict(self.run(tasks, local=True))
        return [values[index] for index in range(len(tasks))]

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


@contextlib.contextmanager
def open_pool(options: Options, client: Any = None) -> Iterator[Pool]:
    """However the block ends, its tools are stopped and their temporary files removed."""
    cache = Cache.at(options.cache_dir)
    cache.check_writable()
    room = disk.Room(disk.budget_bytes(options.disk_budget, cache.root))
    slots, stop = options.jobs or machine.cores(), threading.Event()
    with cache.in_use(), contextlib.ExitStack() as stack:
        context = Context(cache, options.timeout, ffmpeg.build(cache).sha256, room.total, options.wrappers_dir)
        stack.callback(cache.sweep)  # A run that was killed just before this one may have held its locks until now.
        stack.enter_context(process.stop_on(stop))
        threads = ThreadPoolExecutor(slots)
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(stop.set)
        if client is None and options.scheduler:
            client = stack.enter_context(cluster.connected(options.scheduler))
        remote = None
        if client is not None:
            folder = stack.enter_context(cache.scratch())
            remote = cluster.Cluster(client, replace(context, client_folder=folder), folder)
            stack.callback(remote.close)
        yield Pool(context, slots, threads, room, remote)
