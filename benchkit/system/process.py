"""Running a tool: timeout, process group, bounded output, resource use."""

import contextlib
import functools
import os
import re
import resource
import selectors
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, Protocol

import psutil

from benchkit.errors import ToolError
from benchkit.schema import Usage
from benchkit.wording import without_colours

KEPT_BYTES = 256 * 1024
_SHORTEST_PAUSE_S = 0.5
_RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10

# Its stdin closes without a line only when benchkit dies, even by SIGKILL; the tool then dies too. On Linux, so
# does the rest of its session, which holds the children that started a process group of their own.
_WATCHDOG = """
read -r _ && exit
session=$1
kill -s KILL -- "-$session"
for stat in /proc/[0-9]*/stat; do
  read -r line < "$stat" && set -- ${line##*) } && [ "$4" = "$session" ] && kill -s KILL "${line%% *}"
done
"""


class Flag(Protocol):
    def is_set(self) -> bool: ...


_stops: ContextVar[tuple[Flag, ...]] = ContextVar("stops", default=())


class Cancelled(BaseException):
    """The work was called off. Like KeyboardInterrupt, it is not a failure of the job."""


@contextlib.contextmanager
def stop_on(event: Flag) -> Iterator[None]:
    """Tools started in this context are killed, and `Cancelled` is raised, once `event` is set."""
    token = _stops.set((*_stops.get(), event))
    try:
        yield
    finally:
        _stops.reset(token)


def raise_if_stopped() -> None:
    if any(event.is_set() for event in _stops.get()):
        raise Cancelled


@dataclass(frozen=True)
class Finished:
    """A tool's outcome. Only the last `KEPT_BYTES` of each stream are kept."""

    returncode: int
    stdout: str
    stderr: str
    usage: Usage
    timed_out: bool

    @property
    def killed(self) -> signal.Signals | None:
        """By which signal. A shell reports a child's as 128 + its number."""
        number = -self.returncode if self.returncode < 0 else self.returncode - 128
        return signal.Signals(number) if 0 < number < 32 else None

    @property
    def ending(self) -> str:
        if self.timed_out:
            return f"timed out after {self.usage.wall_s:.0f} s (see --timeout)"
        if self.killed:
            return f"was killed by {self.killed.name} (exit {self.returncode})"
        return f"exited with {self.returncode}"

    @property
    def last_words(self) -> str:
        """The end of stderr, or of stdout if that is empty, fit to print."""
        text = (self.stderr.strip() or self.stdout.strip())[-1500:]
        return re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "", without_colours(text))


def _descendants(root: psutil.Process) -> list[psutil.Process]:
    """psutil reads every process of the machine to find them. Linux can say at once that there are none."""
    with contextlib.suppress(OSError):
        if not any((task / "children").read_bytes() for task in Path(f"/proc/{root.pid}/task").iterdir()):
            return []
    with contextlib.suppress(psutil.Error):
        if root.is_running():
            return root.children(recursive=True)
    return []


class Stopwatch:
    """Leaves out the time for which this process was stopped, as by Ctrl-Z. It must be read several times a second.

    A pause is a gap between two readings in which the process did not compute. A thread that holds the GIL does.
    """

    def __init__(self) -> None:
        self._start = self._last = time.monotonic()
        self._cpu_s = time.process_time()
        self.paused_s = 0.0

    def read(self) -> float:
        now, cpu_s = time.monotonic(), time.process_time()
        if (idle_s := now - self._last - (cpu_s - self._cpu_s)) > _SHORTEST_PAUSE_S:
            self.paused_s += idle_s
        self._last, self._cpu_s = now, cpu_s
        return now - self._start - self.paused_s


class _Meter(Stopwatch):
    """The cost of a process tree so far."""

    _used_s = _peak_mb = _worked_on_s = _paused_before_s = 0.0

    def __init__(self, root: psutil.Process) -> None:
        super().__init__()
        self._root = root

    def usage(self, cpu_s: float, memory_mb: float) -> Usage:
        """Ctrl-Z does not reach a tool, which works on. Of a pause, only as much as it computed counts."""
        awake_s, cpu_s = self.read(), max(self._used_s, cpu_s)
        self._worked_on_s += min(self.paused_s - self._paused_before_s, cpu_s - self._used_s)
        self._paused_before_s, self._used_s = self.paused_s, cpu_s
        self._peak_mb = max(self._peak_mb, memory_mb)
        return Usage(wall_s=awake_s + self._worked_on_s, cpu_s=cpu_s, peak_mb=self._peak_mb or None)

    def sample(self) -> Usage:
        cpu_s = memory_mb = 0.0
        for member in [self._root, *_descendants(self._root)]:
            with contextlib.suppress(psutil.Error):
                memory_mb += member.memory_info().rss / 2**20
                cpu_s += sum(member.cpu_times()[:4])
        return self.usage(cpu_s, memory_mb)


@dataclass
class _Stream:
    """Keeps the end of a child's stdout or stderr."""

    on_line: Callable[[str], None] | None = None
    kept: bytes = b""
    _unfinished: bytes = b""

    def add(self, chunk: bytes) -> None:
        """An empty one is the stream's end."""
        self.kept = (self.kept + chunk)[-KEPT_BYTES:]
        if self.on_line:
            *lines, self._unfinished = re.split(rb"[\r\n]", self._unfinished[-4096:] + (chunk or b"\n"))
            for line in lines:
                self.on_line(line.decode(errors="replace"))


def _read(pipes: selectors.BaseSelector, wait_s: float) -> bool:
    """Whether there was anything to read. With both pipes closed the tool is about to exit, so the wait is short."""
    ready = pipes.select(wait_s if pipes.get_map() else 0.002)
    for key, _ in ready:
        chunk = os.read(key.fd, 1 << 16)
        key.data.add(chunk)
        if not chunk:
            pipes.unregister(key.fd)
    return bool(ready)


def _kill_tree(root: psutil.Process) -> None:
    """Parents die first. A script that outlived its tool would go on to its next command."""
    members = _descendants(root)  # As well as the group: some, such as `timeout`, start a group of their own.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(root.pid, signal.SIGKILL)
    for member in members:
        with contextlib.suppress(psutil.Error):
            member.kill()


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
    on_stderr: Callable[[str], None] | None = None,
    on_tick: Callable[[Callable[[], Usage]], bool] | None = None,
) -> Finished:
    """Run a tool to its end. Nothing it started outlives the call.

    `env` is added to the environment. `on_stderr` sees every line of stderr. `on_tick` is called
    while the tool runs, with a function that gives the usage so far; returning True restarts the timeout.
    A tool that times out counts as killed, however it exits.
    """
    raise_if_stopped()
    start: Any = functools.partial(Popen, start_new_session=True)
    try:
        child = start(command, cwd=cwd, env={**os.environ, **(env or {})}, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    except OSError as error:
        raise ToolError(f"Cannot start {command[0]}: {error.strerror}.") from error
    with child, contextlib.ExitStack() as cleanup:
        root = psutil.Process(child.pid)
        cleanup.callback(_kill_tree, root)
        stdout, stderr, meter = _Stream(), _Stream(on_stderr), _Meter(root)
        watching = ["/bin/sh", "-c", _WATCHDOG, "benchkit-watchdog", str(child.pid)]
        watchdog = start(watching, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
        cleanup.callback(watchdog.communicate, b"\n")
        cleanup.callback(_kill_tree, root)  # Also before the watchdog is let go
        pipes = cleanup.enter_context(selectors.DefaultSelector())
        pipes.register(child.stdout, selectors.EVENT_READ, stdout)
        pipes.register(child.stderr, selectors.EVENT_READ, stderr)

        since, sample_at, timed_out = 0.0, 0.01, False
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            raise_if_stopped()
            now = meter.read()
            if now >= sample_at:  # Often at first, and then rarely
                meter.sample()
                sample_at = now + min(1, now / 2)
            if not timed_out:
                if on_tick and on_tick(meter.sample):
                    since = now
                if timeout_s is not None and now - since > timeout_s:
                    timed_out = True
                    _kill_tree(root)
            _read(pipes, min(0.05, sample_at - now))
        _, status, used = ended
        # Once the killing has begun, an exit with 0 does not mean that the work is whole.
        child.returncode = -signal.SIGKILL if timed_out else os.waitstatus_to_exitcode(status)
        # The kernel's exact peak starts from this process's own, so it only counts above that.
        is_its_own = used.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        usage = meter.usage(used.ru_utime + used.ru_stime, used.ru_maxrss / _RSS_PER_MB if is_its_own else 0)
        _kill_tree(root)
        for _ in range(64):  # Bounded, because a daemon it left may hold the pipes and keep writing.
            if not pipes.get_map() or not _read(pipes, 0):
                break
    texts = stdout.kept.decode(errors="replace"), stderr.kept.decode(errors="replace")
    return Finished(child.returncode, *texts, usage, timed_out)
