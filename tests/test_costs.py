"""A cost is that of the work, whatever else the machine was doing."""

import time
from pathlib import Path

import pandas as pd
import pytest

import benchkit
from benchkit.schema import Usage
from benchkit.system import process
from benchkit.video import measure
from tests.support import compare, rows_of

DAY_S = 86400


@pytest.fixture
def busy(monkeypatch):
    """A baseline computes for a millisecond for each column of pixels, and waits a minute for a core."""
    monkeypatch.setattr(measure, "alone", lambda _pair, plan, *_: Usage(wall_s=60, cpu_s=plan.width / 1000))


@pytest.fixture
def pause(monkeypatch):
    """A function that moves the clock on by a day, which is all that a process sees of having been stopped."""
    real, pauses = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(pauses))
    return lambda: pauses.append(DAY_S)


def test_a_baselines_cost_is_its_cpu_time(manifest, busy):
    assert compare(manifest, "psnr", limit=1).scores["runtime_ms"].item() == pytest.approx(128)


def test_each_size_that_is_scored_has_its_own_timing(manifest, busy):
    sizes = {"netflix_quality_width": [128, 64], "netflix_quality_height": [72, 36]}
    pd.read_csv(manifest).head(2).assign(**sizes).to_csv(manifest, index=False)
    assert list(compare(manifest, "psnr").scores["cpu_ms"]) == pytest.approx([128, 64])


def test_a_pause_is_neither_a_tools_cost_nor_its_timeout(pause):
    ticks = []

    def tick(_usage):
        ticks.append(None)
        if len(ticks) == 1:
            pause()
        if len(ticks) == 3:
            Path("finish").touch()
        return False

    done = process.run(["bash", "-c", "until [ -e finish ]; do sleep 0.01; done"], timeout_s=3600, on_tick=tick)
    assert (done.timed_out, done.returncode) == (False, 0)
    assert done.usage.wall_s < DAY_S


def test_what_a_tool_computes_during_a_pause_is_its_cost(monkeypatch):
    monkeypatch.setattr(process, "_SHORTEST_PAUSE_S", 0)
    monkeypatch.setattr(time, "process_time", lambda: 0)  # So its whole run is a pause.
    usage = process.run(["bash", "-c", "for n in {1..100000}; do :; done"]).usage
    assert usage.wall_s == pytest.approx(usage.cpu_s, rel=0.5)


def test_a_pause_is_neither_a_functions_cost_nor_its_timeout(manifest, pause):
    def paused(ref, dis):
        pause()
        time.sleep(0.2)  # It is still at work when its time is next looked at.
        return 1

    (row,) = rows_of(compare(manifest, benchkit.metric(paused, per="clip"), limit=1), "paused").itertuples()
    assert row.status == "ok", row.message
    assert row.runtime_ms < 1000 * DAY_S


def test_a_gap_in_which_the_process_computed_is_no_pause(monkeypatch, pause):
    monkeypatch.setattr(time, "process_time", time.monotonic)  # As when a function holds the GIL
    clock = process.Stopwatch()
    pause()
    assert clock.read() >= DAY_S
