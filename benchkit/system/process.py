"""The only place that starts a tool: timeout, process group, bounded output, resource use."""

import contextlib
import os
import re
import resource
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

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
    def _signal(self) -> int:
        # A shell reports a child's fatal signal as 128 + its number.
        return -self.returncode if self.returncode < 0 else self.returncode - 128

    @property
    def killed(self) -> bool:
        return 0 < self._signal < 32

    @property
    def ending(self) -> str:
        if self.timed_out:
            return f"timed out after {self.usage.wall_s:.0f} s (see --timeout)"
        if self.killed:
            return f"was killed by {signal.Signals(self._signal).name} (exit {self.returncode})"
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
    return root.children(recursive=True) if root.is_running() else []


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


class _Meter:
    """Samples the memory and CPU time of a process tree, often at first and then rarely."""

    def __init__(self, pid: int) -> None:
        self.root = psutil.Process(pid)
        self.clock = Stopwatch()
        self.due = 0.01
        self.cpu_s = self.peak_mb = 0.0
        self._paused_s = self._worked_on_s = 0.0

    def _wall_s(self, cpu_s: float) -> float:
        """Ctrl-Z does not reach a tool, which works on. Of a pause, only as much as it computed counts."""
        awake_s = self.clock.read()
        self._worked_on_s += min(self.clock.paused_s - self._paused_s, max(0.0, cpu_s - self.cpu_s))
        self._paused_s = self.clock.paused_s
        return awake_s + self._worked_on_s

    def sample(self) -> Usage:
        rss, cpu_s = 0, 0.0
        with contextlib.suppress(psutil.Error):
            for member in [self.root, *_descendants(self.root)]:
                with contextlib.suppress(psutil.Error):
                    rss += member.memory_info().rss
                    cpu_s += sum(member.cpu_times()[:4])
        wall_s, now = self._wall_s(cpu_s), self.clock.read()
        self.due = now + min(1.0, now / 2)
        self.cpu_s, self.peak_mb = max(self.cpu_s, cpu_s), max(self.peak_mb, rss / 2**20)
        return Usage(wall_s=wall_s, cpu_s=self.cpu_s, peak_mb=self.peak_mb or None)

    def total(self, used: resource.struct_rusage) -> Usage:
        # The kernel's exact peak starts from this process's own, so it only counts above that.
        inherited = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        exact_mb = used.ru_maxrss / _RSS_PER_MB if used.ru_maxrss > inherited else 0.0
        cpu_s = used.ru_utime + used.ru_stime
        return Usage(wall_s=self._wall_s(cpu_s), cpu_s=cpu_s, peak_mb=max(self.peak_mb, exact_mb) or None)


class _Output:
    """Drains a child's stdout and stderr, keeping the end of each."""

    def __init__(self, child: subprocess.Popen[bytes], on_stderr: Callable[[str], None] | None) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.on_stderr = on_stderr
        self.partial = b""
        self.selector = selectors.DefaultSelector()
        for pipe, kept in ((child.stdout, self.stdout), (child.stderr, self.stderr)):
            if pipe is not None:
                self.selector.register(pipe, selectors.EVENT_READ, kept)

    def read(self, wait_s: float) -> bool:
        if not self.selector.get_map():
            time.sleep(min(wait_s, 0.002))
            return False
        ready = self.selector.select(wait_s)
        for key, _ in ready:
            chunk = os.read(key.fd, 1 << 16)
            if not chunk:
                self.selector.unregister(key.fileobj)
            key.data.extend(chunk)
            del key.data[:-KEPT_BYTES]
            if self.on_stderr and key.data is self.stderr:
                *lines, self.partial = re.split(rb"[\r\n]", self.partial[-4096:] + (chunk or b"\n"))
                for line in filter(None, lines):
                    self.on_stderr(line.decode(errors="replace"))
        return bool(ready)


def _kill_tree(root: psutil.Process) -> None:
    """Parents die first. A script that outlived its tool would go on to its next command."""
    # Children are listed as well as the group: some, such as `timeout`, start a group of their own.
    members: list[psutil.Process] = []
    with contextlib.suppress(psutil.Error):
        members = _descendants(root)
    _kill_group(root.pid)
    for member in members:
        with contextlib.suppress(psutil.Error):
            member.kill()


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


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
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"Cannot start {command[0]}: {error.strerror}.") from error
    with child, contextlib.ExitStack() as cleanup:
        cleanup.callback(_kill_group, child.pid)
        meter = _Meter(child.pid)
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "benchkit-watchdog", str(child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        cleanup.callback(watchdog.communicate, b"\n")
        cleanup.callback(_kill_tree, meter.root)
        output = _Output(child, on_stderr)
        cleanup.callback(output.selector.close)

        since, timed_out = 0.0, False
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            raise_if_stopped()
            now = meter.clock.read()
            if now >= meter.due:
                meter.sample()
            if on_tick and not timed_out and on_tick(meter.sample):
                since = now
            if timeout_s is not None and now - since > timeout_s and not timed_out:
                timed_out = True
                _kill_tree(meter.root)
            output.read(min(0.05, max(0.005, meter.due - now)))
        # Once the killing has begun, an exit with 0 does not mean that the work is whole.
        child.returncode = -signal.SIGKILL if timed_out else os.waitstatus_to_exitcode(ended[1])
        usage = meter.total(ended[2])
        _kill_group(child.pid)
        for _ in range(64):  # Bounded, because a daemon it left may hold the pipes and keep writing.
            if not output.read(0):
                break
    stdout, stderr = (kept.decode(errors="replace") for kept in (output.stdout, output.stderr))
    return Finished(child.returncode, stdout, stderr, usage, timed_out)
