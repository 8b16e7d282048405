"""Stopping once the verdict is settled, and keeping decoded video within a budget."""

from pathlib import Path

import pytest

import benchkit
from tests import support
from tests.support import calls, compare, main, pattern, rows_of, scores_of, wrapper

PAIR_GB = 2 * 8 * 128 * 72 * 1.5 / 1e9


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")
    for number in range(12):
        pattern(folder / f"{number}.y4m", "64x48", "-vf", f"hue=h={29 * number},noise=alls={number}", frames=2)
    return folder


def test_a_clear_contest_stops_at_the_first_look_and_a_full_run_reuses_its_jobs(references):
    wrapper("random", "answer $(checksum)")
    flags = ["--crfs", 15, 30, 45, "--wrappers-dir", "wrappers", "--competitors", "ssim", "random", "--target", "psnr"]
    done = main("compare", references, *flags, "--until-decided", "--out-scores", "s.csv")
    assert "97.5% interval" in main("analyze", "s.csv", "--target", "psnr").err
    assert (done.code, len(calls()), len(list(Path("cache").rglob("*.mp4")))) == (0, 24, 24)
    for words in ("After 8 of 12 sources: ssim wins", "stopped early", "97.5% interval", "lean toward the winner"):
        assert words in done.err
    assert ("ssim wins" in main("compare", references, *flags).err, len(calls())) == (True, 12)


def test_an_open_check_keeps_it_going_and_the_seed_decides_the_order(references):
    wrapper("random", "answer $(checksum)")
    options = {"crfs": [15, 30, 45], "until_decided": True}
    first, other = (compare(references, "ssim", "random", seed=seed, **options) for seed in (0, 1))
    assert set(first.scores["source"]) != set(other.scores["source"])
    lead = first.overall.lead("ssim", "random").difference
    gated = compare(references, "ssim", "random", baseline="ssim", margin=lead, **options)
    assert (gated.verdict.n_sources, gated.verdict.winner, gated.exit_code) == (12, "ssim", 6)


def test_jobs_wait_for_room(manifest):
    wrapper("mine", f'mkdir {Path.cwd()}/busy; sleep 0.1; rmdir {Path.cwd()}/busy; answer "$(checksum)"')
    assert compare(manifest, "mine", jobs=4, disk_budget=1.5 * PAIR_GB).exit_code == 0


def test_a_job_that_can_never_fit_is_refused_before_it_runs(manifest):
    wrapper("mine", "answer 1")
    analysis = compare(manifest, "mine", limit=1, disk_budget=PAIR_GB / 2)
    assert (list(analysis.scores["status"]), calls()) == (["failed", "ok"], [])
    assert "--disk-budget" in rows_of(analysis, "mine")["message"].item()


def test_what_streams_needs_no_room_and_scores_the_same(footage, monkeypatch):
    support.fake_x264(monkeypatch)
    support.fake_picture_metrics(monkeypatch)
    wrapper("mine", 'answer "$(checksum)"', "stream = true")
    competitors = [
        "mine",
        "x264-pvmaf",
        "ssimulacra2",
        "gmsd",
        benchkit.metric(lambda ref, dis: dis.mean(), name="mean"),
    ]
    roomy = scores_of(footage / "refs", *competitors, crfs=[30])
    assert scores_of(footage / "refs", *competitors, crfs=[30], cache_dir="tight", disk_budget=PAIR_GB / 10) == roomy
