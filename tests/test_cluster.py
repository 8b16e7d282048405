"""A real Dask scheduler and worker processes, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client

from benchkit.workers.pool import Pool
from tests.support import compare, leftovers, main, rows_of, wait_for, wrapper


@contextlib.contextmanager
def cluster(*environments):
    """A worker for each environment. Yields the scheduler's address."""
    with contextlib.ExitStack() as stack:

        def start(*words, env=None):
            flags = [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
                "--scheduler-file",
                "s.json",
            ]
            child = subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *flags], env=os.environ | (env or {}), stderr=subprocess.DEVNULL
            )
            stack.callback(child.wait)
            stack.callback(child.kill)

        start("scheduler", "--port", "0")
        for env in environments:
            start("worker", "--nthreads", "1", "--no-nanny", env=env)
        address = json.loads(wait_for(lambda: Path("s.json").exists() and Path("s.json").read_text()))["address"]
        with Client(address) as client:
            client.wait_for_workers(len(environments), timeout=90)
        yield address


def test_a_cluster_gives_the_local_scores_although_a_worker_is_killed(footage):
    here = Path.cwd()
    wrapper(
        "mine",
        f'if [ -n "${{WORKER:-}}" ] && mkdir {here}/once; then echo $PPID > {here}/pid; sleep 600; fi\n'
        "answer $(checksum)",
    )
    options = {"crfs": [20, 30, 40], "target": "vmaf"}
    with cluster({"WORKER": "a"}, {"WORKER": "b"}) as address, ThreadPoolExecutor() as thread:
        running = thread.submit(compare, footage / "refs", "mine", "ssim", scheduler=address, **options)
        os.kill(int(wait_for(lambda: Path("pid").exists() and Path("pid").read_text())), signal.SIGKILL)
        remote = running.result(120)
    local = compare(footage / "refs", "mine", "ssim", cache_dir="local", **options)
    assert remote.exit_code == 0
    assert list(remote.scores["score"]) == list(local.scores["score"])
    assert remote.scores["machine"].str.endswith(f"({socket.gethostname()})").all()
    assert main("cache").code == 0
    assert leftovers() == []


def test_a_worker_with_a_missing_or_different_tool_says_so_and_caches_nothing(manifest, monkeypatch):
    wrapper("lacking", "answer 1", 'needs = ["ONLY_HERE"]')
    wrapper("differing", "answer 1", 'needs = ["TOOL"]')
    for name in ("old", "new"):
        Path(name).write_text(name)
    with cluster({"TOOL": str(Path("old").absolute())}) as address, Client(address) as client:
        monkeypatch.setenv("ONLY_HERE", "1")
        monkeypatch.setenv("TOOL", str(Path("new").absolute()))
        analysis = compare(manifest, "lacking", "differing", limit=1, client=client)
    assert (list(analysis.scores["status"]), analysis.exit_code) == (["failed", "failed", "ok"], 1)
    assert rows_of(analysis, "lacking")["message"].str.fullmatch(r"On worker .* Set ONLY_HERE\.").all()
    assert "differs from the client's in: TOOL" in rows_of(analysis, "differing")["message"].item()
    assert len(list(Path("cache/results").rglob("*.json"))) == 1


@pytest.mark.parametrize(
    ("sizes", "threads"),
    [([1] * 8, [1] * 8), ([1] * 6, [1, 1, 1, 1, 2, 2]), ([1], [4]), ([30, 1, 1, 1], [3, 1, 1, 1])],
)
def test_spare_cores_go_to_the_last_and_the_longest_jobs(monkeypatch, sizes, threads):
    monkeypatch.setattr("benchkit.system.machine.cores", lambda: 4)
    assert Pool(None, 4, None, None).spare_threads(sizes) == threads
