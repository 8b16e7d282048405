"""What a wrapper does while it is being killed never counts."""

import os
import time
from pathlib import Path

import psutil
import pytest

from benchkit.system import process
from tests.support import alive, compare, rows_of, wait_for, wrapper

ALWAYS_ANSWERS = """import json, os, sys
os.setpgid(0, 0)
sys.stdin.read()
outs = [job["out"] for job in json.load(open(sys.argv[1]))] if sys.argv[1] else [sys.argv[2]]
for out in outs:
    json.dump({"summary": {"competitor": "slow", "score": 1}}, open(out, "w"))
"""


@pytest.fixture
def slow_kills(monkeypatch):
    """As on a busy machine, the survivors have time to act between one kill and the next."""

    def then_pause(kill):
        def paused(*args):
            kill(*args)
            time.sleep(0.15)

        return paused

    monkeypatch.setattr(os, "killpg", then_pause(os.killpg))
    monkeypatch.setattr(psutil.Process, "kill", then_pause(psutil.Process.kill))


def timed_out(script):
    """Run a script whose time is up as soon as it has written the file `ready`."""
    return process.run(["bash", "-c", script], timeout_s=0, on_tick=lambda _usage: not Path("ready").exists())


def test_a_script_does_not_go_on_after_its_tool_is_killed(slow_kills):
    done = timed_out("sleep 600 & : > ready; wait; : > went-on")
    assert (done.timed_out, Path("went-on").exists()) == (True, False)


def test_a_tool_that_exits_with_0_after_its_time_is_up_has_failed(monkeypatch):
    def too_late(root):
        Path("finish").touch()
        wait_for(lambda: not alive(root.pid))

    monkeypatch.setattr(process, "_kill_tree", too_late)
    done = timed_out(": > ready; until [ -e finish ]; do sleep 0.01; done")
    assert done.returncode != 0
    assert done.ending.startswith("timed out")


@pytest.mark.parametrize(("toml", "clips"), [("", 1), ("batch = 2", 2)], ids=["alone", "in a batch"])
def test_a_score_from_the_output_of_a_killed_tool_is_not_kept(manifest, slow_kills, toml, clips):
    """The reader is in a process group of its own, so it outlives the tool and sees the end of its input."""
    reader = Path("reader.py").absolute()
    reader.write_text(ALWAYS_ANSWERS)
    wrapper("slow", f'sleep 600 | "$BENCHKIT_PYTHON" -S {reader} "${{batch:-}}" "${{out:-}}" || true', toml)
    rows = rows_of(compare(manifest, "slow", limit=clips, timeout=1, jobs=1), "slow")
    assert list(rows["status"]) == ["failed"] * clips
    assert rows["message"].str.contains("timed out").all()
