"""Where the time of one command goes: python phases.py compare clips.csv ..."""

import sys
import time
from collections import Counter

began = time.perf_counter()

from benchkit import cli  # noqa: E402 (its time counts)
from benchkit.system import machine, process  # noqa: E402

calls = []  # The kind, start and end of each tool's call
run = process.run


def timed(command, **settings):
    words, start = " ".join(map(str, command)), time.perf_counter()
    done = run(command, **settings)
    kind = "timing" if "alone.log" in words else "pass" if "dis.grid" in words else "other"
    calls.append((kind, start, time.perf_counter()))
    return done


process.run = timed
cli.main(sys.argv[1:])
ended, busy = time.perf_counter(), Counter()
for kind, start, end in calls:
    busy[kind] += (end - start) / machine.cores()
first_tool, first_pass = min(call[1] for call in calls), min(call[1] for call in calls if call[0] == "pass")
last_tool = max(call[2] for call in calls)
phases = {
    "Imports, and hashing ffmpeg": first_tool - began,
    "Reading tags and bitrates": first_pass - first_tool,
    "The passes": busy["pass"],
    "Timing the baselines": busy["timing"],
    "Checks of the pixels, and an idle core at the end": last_tool - first_pass - busy["pass"] - busy["timing"],
    "Statistics": ended - last_tool,
}
for name, seconds in phases.items():
    print(f"phase: {name:50} {seconds:5.1f} s, {seconds / (ended - began):.0%}")
