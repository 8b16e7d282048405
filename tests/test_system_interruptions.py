"""Runs that are stopped with real signals lose nothing and leave nothing."""

import fcntl
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

import benchkit
from tests.support import BENCHKIT, alive, calls, compare, leftovers, main, table, wait_for, wrapper

FLAGS = ["--wrappers-dir", "wrappers", "--competitors", "stalls", "--target", "psnr", "--jobs", "1"]


@pytest.fixture
def stalled():
    """A wrapper that scores two clips and stalls on the third, in a new process group. Gives a wait for that."""
    here = Path.cwd()
    wrapper(
        "stalls",
        f'if [ "$(wc -l < {here}/calls.txt)" = 3 ] && [ ! -e {here}/pid ]; '
        f"then set -m; sleep 600 & echo $! > {here}/pid; wait; fi\nanswer $(checksum)",
    )
    return lambda: wait_for(lambda: Path("pid").exists() and Path("pid").read_text().strip())


def assert_only_the_rest_is_run(manifest):
    calls()
    assert compare(manifest, "stalls").exit_code == 0
    assert (len(calls()), leftovers()) == (4 + 2, [])  # With the two that are rechecked


@pytest.mark.parametrize(
    ("command", "number"),
    [("compare", signal.SIGINT), ("compare", signal.SIGTERM), ("compare", signal.SIGKILL), ("report", signal.SIGTERM)],
)
def test_a_signal(manifest, stalled, command, number):
    run = psutil.Popen([*BENCHKIT, command, manifest, *FLAGS], stderr=subprocess.PIPE, text=True)
    stalled()
    family = [child.pid for child in run.children(recursive=True)]
    run.send_signal(number)
    said = run.communicate(timeout=60)[1]
    wait_for(lambda: not any(map(alive, family)), 10)
    if number == signal.SIGKILL:
        assert leftovers() != []
    else:
        assert (run.returncode, leftovers(), list(Path().glob("benchkit-report/*"))) == (128 + number, [], [])
        assert "Traceback" not in said
    assert_only_the_rest_is_run(manifest)


KILLED_WHILE_MOVING = """import os, signal, sys
from benchkit import cli
move = os.replace
def replace(source, target):
    move(source, target)
    if str(target).endswith("/r/summary.json") and not os.path.islink(target):
        os.kill(os.getpid(), signal.SIGKILL)
os.replace = replace
cli.main(sys.argv[1:])
"""


def test_a_kill_while_a_report_moves_its_files_needs_no_repair():
    table(3).to_csv("t.csv", index=False)
    benchkit.analyze(table(4), out="r")
    words = ["report", "--scores", "t.csv", "--mapping", "linear", "--out", "r"]
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_MOVING, *words]).returncode == -signal.SIGKILL
    assert (benchkit.analyze("r").rows()[0]["n_clips"], "24 clips" in Path("r/summary.md").read_text()) == (24, True)
    assert main(*words).code == 0
    assert [path.name for path in Path("r").iterdir() if path.is_symlink() or path.is_dir()] == []


def reply_to(request, client):
    """A kernel that was slow to start first answers the client's repeated handshakes."""
    while True:
        reply = client.get_shell_msg(timeout=60)
        if reply["parent_header"]["msg_id"] == request:
            return reply["content"]


def test_a_notebook_interrupt(manifest, stalled):
    manager, client = start_new_kernel()
    try:
        request = client.execute(
            f"import benchkit; benchkit.run('{manifest}', competitors=['stalls'], target='psnr', "
            "wrappers_dir='wrappers', jobs=1)"
        )
        pid = stalled()
        manager.interrupt_kernel()
        assert reply_to(request, client)["ename"] == "KeyboardInterrupt"
        assert (alive(pid), leftovers()) == (False, [])
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert_only_the_rest_is_run(manifest)


def test_what_a_dying_run_still_held_at_the_start_is_cleared_at_the_end(manifest):
    """A child that a killed run had just forked holds its locks a little longer."""
    abandoned = Path("cache/tmp/.benchkit-abandoned")
    abandoned.mkdir(parents=True)
    with Path(f"{abandoned}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        child = subprocess.Popen(["sleep", "600"], pass_fds=[lock.fileno()])

    def ends_the_child(ref, dis):
        child.kill()
        child.wait()
        return float(abandoned.exists())

    try:
        scores = compare(manifest, ends_the_child, limit=1).scores
    finally:
        child.kill()
    assert (scores["score"][0], leftovers()) == (1.0, [])


def test_kills_at_random_moments_change_no_score(footage):
    wrapper("stalls", "answer $(checksum)")
    undisturbed = compare(footage / "refs", "stalls", cache_dir="other").scores
    moments, kills = random.Random(0), 0
    for _ in range(6):
        files = len(list(Path("cache").glob("[!t]*/*/*")))
        run = subprocess.Popen(
            [*BENCHKIT, "compare", footage / "refs", *FLAGS[:-1], "2"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_for(lambda: run.poll() is not None or len(list(Path("cache").glob("[!t]*/*/*"))) > files)  # noqa: B023
        time.sleep(moments.uniform(0, 0.4))
        run.kill()
        kills += run.wait() == -signal.SIGKILL
    resumed = compare(footage / "refs", "stalls").scores
    assert kills >= 2
    assert resumed[["clip", "competitor", "score"]].equals(undisturbed[["clip", "competitor", "score"]])
    assert leftovers() == []
