"""The machine a job runs on."""

import contextlib
import functools
import math
import os
import platform
import re
from pathlib import Path

from benchkit.schema import Machine


def cores() -> int:
    """The cores this process may use, under its CPU affinity and its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, math.ceil(int(quota) / int(period)))
    return count


@functools.cache
def this_machine() -> Machine:
    cpu = platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.M):
            cpu = found[1]
    return Machine(host=platform.node(), cpu=cpu, cores=cores(), system=f"{platform.system()} {platform.machine()}")
