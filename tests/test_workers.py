"""The pool, mostly on a real Dask scheduler and worker processes, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from distributed import Client

import benchkit
from benchkit.options import Options
from benchkit.workers.pool import open_pool
from tests import support
from tests.support import BENCHKIT, compare, ffmpeg, leftovers, main, pattern, rows_of, wait_for, wrapper


@contextlib.contextmanager
def cluster(*environments, threads=1, nanny=False, allowed_failures=3):
    """A worker for each environment, which a `nanny` starts again when it dies. Yields the scheduler's address."""
    with contextlib.ExitStack() as stack:

        def start(words, env):
            words += " --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s.json"
            command = [sys.executable, "-m", "dask", *words.split()]
            child = subprocess.Popen(command, env=os.environ | env, stderr=subprocess.DEVNULL, start_new_session=True)
            stack.callback(child.wait)
            stack.callback(os.killpg, child.pid, signal.SIGKILL)
            return child.pid

        patience = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": str(allowed_failures)}
        Path("scheduler.pid").write_text(str(start("scheduler --port 0", patience)))
        for env in environments:
            start(f"worker --nthreads {threads} {'--nanny' if nanny else '--no-nanny'}", env)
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

    def mae(ref, dis):
        return -abs(ref - dis).mean()

    with cluster({"WORKER": "a"}, {"WORKER": "b"}) as address, ThreadPoolExecutor() as thread:
        running = thread.submit(compare, footage / "refs", "mine", "ssim", mae, scheduler=address, **options)
        os.kill(int(wait_for(lambda: Path("pid").exists() and Path("pid").read_text())), signal.SIGKILL)
        remote = running.result(120)
    local = compare(footage / "refs", "mine", "ssim", mae, cache_dir="local", **options)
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
    with open_pool(Options.of()) as pool:
        assert pool.spare_threads(sizes) == threads


def test_a_job_that_kills_its_worker_fails_alone(manifest, caplog):
    wrapper("deadly", f'[ "$(checksum)" = "$(cat {Path.cwd()}/victim)" ] && kill -9 $PPID; answer $(checksum)')
    ffmpeg("-i", manifest.parent / "bars32.mp4", "-f", "rawvideo", "raw")
    Path("victim").write_bytes(subprocess.run(["cksum", "raw"], capture_output=True).stdout.split()[0])
    with cluster({}, threads=2, nanny=True, allowed_failures=0) as address:  # Its neighbour is given up with it.
        analysis = compare(manifest, "deadly", scheduler=address)
    (failed,) = analysis.scores.query("status != 'ok'").itertuples()
    assert (failed.clip, failed.competitor, "killed its Dask worker" in failed.message) == ("bars32", "deadly", True)
    assert "was lost" in caplog.text


def test_the_jobs_of_a_worker_that_reaches_its_walltime_run_again_side_by_side():
    here = Path.cwd()

    def meet(number, context):
        """On the doomed worker it waits to be killed. Elsewhere it waits until all four have come there."""
        is_doomed = "DOOMED" in os.environ
        (here / f"{'doomed' if is_doomed else 'safe'}{number}").write_text(str(os.getpid()))
        deadline = time.monotonic() + 60
        while (is_doomed or len(list(here.glob("safe?"))) < 4) and time.monotonic() < deadline:
            time.sleep(0.05)
        return len(list(here.glob("safe?")))

    def end_the_doomed_worker():
        first, _ = wait_for(lambda: len(found := list(here.glob("doomed?"))) == 2 and found)
        os.kill(int(wait_for(first.read_text)), signal.SIGKILL)

    with cluster({"DOOMED": "1"}, {}, threads=4) as address, ThreadPoolExecutor() as thread:
        killing = thread.submit(end_the_doomed_worker)
        with open_pool(Options.of(scheduler=address)) as pool:
            values = dict(pool.run([partial(meet, number) for number in range(4)]))
        killing.result()
    assert values == dict.fromkeys(range(4), 4)


def test_a_task_that_outlasts_the_timeout_is_no_stall_and_one_that_cannot_be_sent_fails_alone(monkeypatch):
    monkeypatch.setattr("benchkit.workers.cluster.LEAST_PATIENCE_S", 1)
    lock = threading.Lock()
    with cluster({}) as address:
        with open_pool(Options.of(scheduler=address)) as pool:  # The worker loads benchkit.
            assert list(pool.run([lambda context: context.on_worker])) == [(0, True)]
        with open_pool(Options.of(scheduler=address, timeout=3)) as pool:
            values = dict(pool.run([lambda context: time.sleep(5), lambda context: lock.locked()]))
    assert (values[0], "could not run it" in values[1].message) == (None, True)


def test_a_run_whose_only_worker_dies_ends_and_keeps_what_was_finished(manifest, monkeypatch):
    monkeypatch.setattr("benchkit.workers.cluster.LEAST_PATIENCE_S", 1)
    wrapper("deadly", "kill -9 $PPID")
    with cluster({}) as address:
        # The worker loads benchkit first, which on a busy machine takes longer than the timeout.
        compare(manifest, "psnr", limit=1, scheduler=address, cache_dir="other")
        analysis = compare(manifest, "deadly", limit=2, scheduler=address, timeout=4)
    assert list(analysis.scores["status"]) == ["failed", "ok"] * 2
    assert rows_of(analysis, "deadly")["message"].str.contains("stalled.* 0 workers").all()
    assert "The cluster has stalled" in support.first_screen(analysis)
    assert compare(manifest, "psnr", limit=2).run.info.cached == 2


def test_a_scheduler_that_dies_is_told_in_a_sentence(manifest):
    wrapper("deadly", 'kill -9 "$(cat "$HOME/scheduler.pid")"; sleep 30')
    with cluster({}) as address:
        flags = ["--wrappers-dir", "wrappers", "--competitors", "deadly", "--target", "psnr", "--scheduler", address]
        done = subprocess.run([*BENCHKIT, "compare", manifest, *flags], capture_output=True, text=True, timeout=100)
    assert (done.returncode, "Dask scheduler" in done.stderr, "Traceback" in done.stderr) == (1, True, False), (
        done.stderr
    )


def test_stopping_early_and_a_report_on_a_cluster():
    Path("refs").mkdir()
    for number in range(20):
        pattern(f"refs/{number}.y4m", "64x48", "-vf", f"hue=h={17 * number},noise=alls={number}", frames=2)
    wrapper("random", "answer $(checksum)")
    options = {"crfs": [15, 30, 45], "competitors": ["random", "ssim"], "target": "psnr", "wrappers_dir": "wrappers"}
    with cluster({}, {}) as address:
        analysis = benchkit.report("refs", scheduler=address, until_decided=True, out="r", **options)
    assert (analysis.verdict.winner, analysis.verdict.n_sources) == ("ssim", 8)
    assert "stopped early, after 8 of 20 sources" in Path("r/report.html").read_text()


def test_a_worker_that_has_an_older_helper_module_gives_no_score(manifest, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    namespace, found = {"__name__": "__main__"}, []
    with cluster({"PYTHONPATH": str(Path.cwd())}) as address:
        for value in (1, 22):  # Python keeps its bytecode after an edit of the same size within the second.
            Path("own_helper.py").write_text(f"def value(): return {value}")
            exec("import own_helper\ndef mine(ref, dis): return own_helper.value()", namespace)
            found.append(rows_of(compare(manifest, namespace["mine"], limit=1, scheduler=address), "mine").iloc[0])
            del sys.modules["own_helper"]
    assert (found[0]["score"], found[1]["status"]) == (1, "failed")
    assert "restart the workers" in found[1]["message"]
