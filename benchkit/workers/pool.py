"""Running tasks as cores and disk allow: on threads of this machine, or on a Dask cluster."""

import contextlib
import shutil
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any

from benchkit import wording
from benchkit.options import RunOptions
from benchkit.system import machine, process
from benchkit.system.cache import Cache
from benchkit.video import ffmpeg
from benchkit.workers.cluster import Cluster, connected
from benchkit.workers.context import Context, Failure, T, Task


class _Room:
    """The bytes of the disk budget that no task holds."""

    def __init__(self, free: int) -> None:
        self._free, self._lock = free, threading.Lock()

    def take(self, count: int) -> bool:
        """Whether there were as many. A negative count gives them back."""
        with self._lock:
            if fits := count <= self._free:
                self._free -= count
            return fits


@dataclass(frozen=True)
class Pool:
    """On a cluster, tasks of a lower `priority` take only the cores that others leave idle."""

    context: Context
    local_slots: int
    _threads: Executor
    _room: _Room
    _cluster: Cluster | None
    priority: int = 0

    @property
    def is_cluster(self) -> bool:
        return self._cluster is not None

    @property
    def slots(self) -> int:
        return (self._cluster and sum(self._cluster.workers.values())) or self.local_slots

    def run(self, tasks: Sequence[Task[T]], *, disk_bytes: Sequence[int] = ()) -> Iterator[tuple[int, T | Failure]]:
        """Start the tasks in order, each once there is room for its `disk_bytes`. Yields each one's index and value.

        Dask gives up all the tasks that shared their workers with a deadly one. So each of those is tried alone.
        """
        needs, suspects = dict(enumerate(disk_bytes or [0] * len(tasks))), []
        for index, value in self._together(tasks, needs):
            if isinstance(value, Failure) and value.divisible and len(tasks) > 1:
                suspects.append(index)
            else:
                yield index, value
        for index in suspects:
            yield from self._together(tasks, {index: needs[index]})

    def _together(self, tasks: Sequence[Task[T]], needs: dict[int, int]) -> Iterator[tuple[int, T | Failure]]:
        """`needs` has the index of each task to run, and its bytes of disk."""
        cluster, budget = self._cluster, self.context.disk_bytes
        waiting = deque[int]()
        for index, need in needs.items():
            if need <= budget:
                waiting.append(index)
                continue
            message = (
                f"Its decoded video needs {wording.size(need)} of disk, and the budget is {wording.size(budget)}. "
                "Score fewer --frames, choose a --cache-dir on a larger disk, or raise --disk-budget. A wrapper "
                "that reads its input once, in order, needs no room if its wrapper.toml says `stream = true`."
            )
            yield index, Failure(message)
        running: dict[Future[Any], int] = {}
        try:
            while waiting or running:
                process.raise_if_stopped()
                if cluster and (ended := cluster.why_ended()):
                    yield from ((index, ended) for index in (*running.values(), *waiting))
                    return
                while waiting and len(running) < 2 * self.slots and self._room.take(needs[waiting[0]]):
                    index = waiting.popleft()
                    if cluster:
                        future = cluster.submit(tasks[index], self.priority)
                    else:
                        future = self._threads.submit(copy_context().run, self.context.attempt, tasks[index])
                    running[future] = index
                if not running:
                    time.sleep(0.05)  # Another caller's tasks hold the room.
                for future in wait(running, 0.2, FIRST_COMPLETED).done:
                    index = running.pop(future)
                    self._room.take(-needs[index])
                    yield index, cluster.answer(future) if cluster else future.result()
        finally:
            for future, index in running.items():
                future.cancel()
                self._room.take(-needs[index])

    def each(self, tasks: Sequence[Task[T]]) -> list[T | Failure]:
        """The values of quick tasks, in order. They run on this machine."""
        values = dict(replace(self, _cluster=None).run(tasks))
        return [values[index] for index in range(len(tasks))]

    def spare_threads(self, sizes: Sequence[float]) -> list[int]:
        """Threads for tasks of these sizes, longest first: more only where cores would otherwise idle."""
        if self._cluster:
            return [1] * len(sizes)
        cores, total, last_wave = min(self.slots, machine.cores()), sum(sizes) or 1, len(sizes) % self.slots
        threads = [max(1, int(cores * size / total)) for size in sizes]
        for index in range(len(sizes) - last_wave, len(sizes)):
            threads[index] = max(threads[index], cores // last_wave)
        return threads


@contextlib.contextmanager
def open_pool(options: RunOptions, client: Any = None) -> Iterator[Pool]:
    """However the block ends, its tools are stopped and their temporary files removed."""
    cache = Cache.at(options.cache_dir)
    cache.check_writable()
    free = shutil.disk_usage(cache.root).free
    budget = int(min(free, options.disk_budget * 1e9) if options.disk_budget else 0.8 * free)
    slots, stop = options.jobs or machine.cores(), threading.Event()
    with cache.in_use(), process.stop_on(stop), contextlib.ExitStack() as stack:
        context = Context(cache, options.timeout, ffmpeg.build(cache).sha256, budget, options.wrappers_dir)
        stack.callback(cache.sweep)  # A run that was killed just before this one may have held its locks until now.
        threads = ThreadPoolExecutor(slots)
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(stop.set)
        if not client and options.scheduler:
            client = stack.enter_context(connected(options.scheduler))
        cluster = client and Cluster(client, replace(context, on_worker=True), stack.enter_context(cache.scratch()))
        yield Pool(context, slots, threads, _Room(budget), cluster)
