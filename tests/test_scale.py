"""Stopping once the verdict is settled, and keeping decoded video within a budget."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from benchkit.running import early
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
    assert ("ssim wins" in main("compare", references, *flags).err, len(calls())) == (True, 12 + 2)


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


@pytest.fixture(scope="module")
def rated(references):
    """Each source against itself and two others, so that its three clips differ."""
    rows = [
        (f"c{n}-{k}", f"s{n:02}", references / f"{n}.y4m", references / f"{(n + k) % 12}.y4m", 5 - k)
        for n in range(12)
        for k in range(3)
    ]
    return pd.DataFrame(rows, columns=["clip", "source", "ref", "dis", "mos"])


def first_sources(clips):
    """Those of the first look, with the default seed."""
    return set(clips.loc[early._stages(clips, 0)[1][0], "source"])


def test_stopping_early_draws_on_every_data_set(rated):
    clips = rated.assign(dataset=np.where(rated["source"].isin(first_sources(rated)), "A", "B"))
    drawn = clips[clips["source"].isin(first_sources(clips))]
    assert drawn.groupby("dataset")["source"].nunique().to_dict() == {"A": 5, "B": 3}


def test_a_look_that_has_no_labels_or_added_scores_yet_settles_nothing(rated):
    is_first = rated["source"].isin(first_sources(rated))
    options = {"competitors": ["psnr"], "until_decided": True}
    unlabelled = benchkit.compare(rated.assign(mos=rated["mos"].mask(is_first)), **options)
    assert (unlabelled.overall.sample.target, unlabelled.verdict.n_sources) == ("mos", 4)
    added = benchkit.compare(rated, add_scores=rated.loc[~is_first, ["clip"]].assign(theirs=range(12)), **options)
    assert added.overall.compared == ["psnr", "theirs"]
