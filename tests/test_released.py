"""What users wrote against the release at 8bdf29b, and what they stored with it, still works."""

import html
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from benchkit.predictors import identity
from benchkit.schema import Result
from benchkit.system.cache import Cache
from tests import support
from tests.support import DATA, ROOT, compare, needs_data, rows_of, strict_json

RELEASED = ROOT / "tests/released"
STORED = ROOT / "tests/stored/v1"
REVISED = {"vmaf-v1", "xpsnr"}  # The release gave some pairs a wrong score by these.


def fixed_script(name, text):
    """An executable with the same bytes on every machine, since its content is part of a cache key."""
    path = Path(name).absolute()
    path.write_text(f'#!/bin/sh\nexec {text} "$@"\n')
    path.chmod(0o755)
    return str(path)


def fixed_video(path, coarseness):
    ramp = np.add.outer(np.arange(176 * 3 // 2), np.arange(224)) % 200 + 16
    frames = [np.roll(ramp, n, axis=1) // coarseness * coarseness for n in range(3)]
    body = b"".join(b"FRAME\n" + frame.astype(np.uint8).tobytes() for frame in frames)
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(b"YUV4MPEG2 W224 H176 F24:1 Ip A1:1 C420jpeg\n" + body)


def known_jobs(monkeypatch):
    """The keys that a fixed pair, a fixed ladder and a user's wrapper get."""
    monkeypatch.setenv("REAL_FFMPEG", str(support.FFMPEG))
    monkeypatch.setenv("BENCHKIT_FFMPEG", fixed_script("ffmpeg", '"$REAL_FFMPEG"'))
    monkeypatch.setenv("FAKE", str(support.FAKES / "x264.py"))
    monkeypatch.setenv("EXTERNAL_BENCH_X264_PVMAF", fixed_script("x264", '"$BENCHKIT_PYTHON" -S "$FAKE"'))
    monkeypatch.setenv("MY_WEIGHTS", str(Path("weights").absolute()))
    Path("weights").write_text("7")
    Path("wrappers/mine").mkdir(parents=True)
    Path("wrappers/mine/run.sh").write_text(
        """echo '{"summary": {"competitor": "mine", "score": '"$(cat "$MY_WEIGHTS")"'}}' > "${@: -1}"\n"""
    )
    fixed_video("refs/ramp.y4m", 1)
    fixed_video("dis.y4m", 8)
    Path("m.csv").write_text("ref,dis,frame_limit\nrefs/ramp.y4m,dis.y4m,2\n")

    compare("m.csv", "vmaf", "vmaf-neg", "vmaf-v1", "psnr", "ssim", "ms-ssim", "xpsnr", "mine")
    keys = {}
    for entry in Path("cache/results").rglob("*.json"):
        keys[json.loads(entry.read_text())["value"]["competitor"]] = entry.stem
    for maker in ("psnr", "x264-pvmaf"):
        (rung,) = benchkit.build_corpus("refs", crfs=[30], competitors=[maker]).clips["dis"]
        keys[f"a rung beside {maker}"] = Path(rung).stem
    return keys


def test_known_jobs_get_their_released_cache_keys(monkeypatch):
    now, released = known_jobs(monkeypatch), json.loads((STORED / "keys.json").read_text())
    assert now.keys() == released.keys()
    assert {name for name in released if now[name] != released[name]} == REVISED


def test_the_released_notebooks_run(manifest):
    given = {"01_corpus": ["-p", "corpus", manifest], "02_run": ["-p", "competitors", "psnr vmaf-neg"]}
    for path in sorted((RELEASED / "notebooks").iterdir()):
        command = [sys.executable, "-m", "papermill", path, path.name, *given.get(path.stem, [])]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    rows = strict_json(Path("benchkit-report/summary.json").read_text())
    assert rows == compare(manifest, "psnr", "vmaf-neg", target=None).rows()
    shown = Path("03_analysis.ipynb").read_text()
    assert shown.count("data:image/png") >= 6
    assert "benchkit report" in shown


def test_copies_of_the_released_baseline_and_encoder_run(footage, monkeypatch):
    support.fake_x264(monkeypatch)
    shutil.copytree(RELEASED / "wrappers/psnr", "wrappers/my-psnr")
    shutil.copytree(RELEASED / "wrappers/x264-pvmaf", "wrappers/x264-pvmaf")
    analysis = compare(footage / "refs", "my-psnr", "x264-pvmaf", crfs=[30], limit=1)
    assert rows_of(analysis, "my-psnr")["score"].item() == rows_of(analysis, "psnr")["score"].item()
    assert rows_of(analysis, "x264-pvmaf")["score"].item() == 78.5


@needs_data
def test_copies_of_the_released_onnx_wrappers_give_the_shipped_scores(manifest, monkeypatch):
    monkeypatch.setenv("EXTERNAL_BENCH_MODEL_DIR", str(DATA / "models"))
    keys = ("fork-fr-regressor", "fork-nr-metric")
    copies = compare(manifest, *keys, limit=1, wrappers_dir=RELEASED / "wrappers", target="ssim", cache_dir="other")
    shipped = compare(manifest, *keys, limit=1, target="ssim")
    assert list(copies.scores["status"]) == ["ok"] * 3
    assert list(copies.scores["score"]) == pytest.approx(list(shipped.scores["score"]))


def test_every_released_wrapper_keeps_the_hash_that_its_cache_keys_hold():
    cache, released = Cache.at(), json.loads((STORED / "wrappers.json").read_text())
    now = {key: identity.folder_hash(ROOT / "wrappers" / key, cache) for key in released}
    assert {key for key in released if now[key] != released[key]} <= REVISED


def store_as_released(key, result):
    """The release knew no faults. A score of -1 shows where this result is reused."""
    pair = result.pair.model_copy(update={"revision": 0, "faults": (), "suspicions": ()})
    Cache.at().put("results", key, result.model_copy(update={"score": -1.0, "pair": pair}))


def stored_results():
    return {path.stem: Cache.at().get("results", path.stem, Result) for path in Path("cache/results").rglob("*.json")}


def test_released_scores_are_reused_unless_their_metric_was_revised(monkeypatch):
    keys, released = known_jobs(monkeypatch), json.loads((STORED / "keys.json").read_text())
    results = stored_results()
    for folder in ("cache/results", "cache/pairs"):
        shutil.rmtree(folder)
    for result in results.values():
        store_as_released(released[result.competitor], result)
    scores = support.scores_of("m.csv", "psnr", "vmaf", "mine", *REVISED, limit=None)
    assert scores == {"psnr": -1, "vmaf": -1, "mine": -1} | {name: results[keys[name]].score for name in REVISED}


def test_the_pair_of_an_old_score_is_checked_again(footage):
    ref, good, poor = footage / "refs/bars.y4m", footage / "bars20.mp4", footage / "bars44.mp4"
    support.ffmpeg("-i", good, "-vf", "hflip,vflip", "turned.mp4")
    flags = ["-disposition:0", 0, "-disposition:1", "default"]
    support.ffmpeg("-i", poor, "-i", good, "-map", 0, "-map", 1, "-c", "copy", *flags, "two.mkv")
    Path("m.csv").write_text(f"clip,ref,dis\ngood,{ref},{good}\nturned,{ref},turned.mp4\ntwo,{ref},two.mkv\n")
    right = rows_of(compare("m.csv", "psnr", accept=["pairs"]), "psnr")["score"]
    for key, result in stored_results().items():
        first_stream = result.pair.model_copy(update={"dis": result.pair.dis.model_copy(update={"index": 0})})
        store_as_released(key, result.model_copy(update={"pair": first_stream}))
    shutil.rmtree("cache/pairs")

    rows = rows_of(compare("m.csv", "psnr"), "psnr")
    assert rows["score"].dropna().to_dict() == {"good": -1, "two": right["two"]}
    assert "hardly resemble" in rows["message"]["turned"]
    assert rows_of(compare("m.csv", "psnr", accept=["pairs"]), "psnr")["score"]["turned"] == -1


def test_the_released_notebooks_make_a_report(manifest):
    shutil.copytree(RELEASED / "notebooks", "mine")
    analysis = benchkit.report(manifest, notebooks="mine", competitors=["psnr", "ssim"], limit=4, out="r")
    assert analysis.verdict.headline in html.unescape(Path("r/report.html").read_text())


def test_a_manifests_own_columns_stay_conditions(manifest):
    before = compare(manifest, "ssim")
    columns = {"enc_height": "180p", "quality_width": 64, "resampling_type": "lanczos"}
    pd.read_csv(manifest).assign(**columns).to_csv(manifest, index=False)
    after = compare(manifest, "ssim")
    assert after.run.info.cached == len(before.scores)
    assert after.scores.loc[0, list(columns)].to_dict() == columns


def test_a_released_run_opens_with_what_is_now_refused():
    folder = shutil.copytree(STORED / "run", Path("run"))
    expected = benchkit.analyze(folder).rows()
    info = json.loads((folder / "run.json").read_text())
    info["options"]["dmos"] = "lower"
    (folder / "run.json").write_text(json.dumps(info))
    assert benchkit.analyze(folder).rows() == expected

    for name in ("manifest.csv", "scores.csv", "frames.csv"):
        rows = pd.read_csv(folder / name)
        is_first = rows["clip"] == rows["clip"].min()
        rows.assign(dataset=np.where(is_first, "overall", "rest")).to_csv(folder / name, index=False)
    assert set(benchkit.analyze(folder).scores["dataset"]) == {"overall (data set)", "rest"}


def test_none_for_labels_and_votes_leaves_a_runs_opinion_scores():
    frame = support.table(3)
    votes = frame[["clip"]].assign(**{f"user{n}": (frame["mos"] + n / 7).round() for n in range(4)})
    run = benchkit.analyze(frame.drop(columns="mos"), labels=votes, votes="p910").run
    assert benchkit.analyze(run, labels=None, votes=None).rows() == benchkit.analyze(run).rows()


def test_results_may_be_written_into_a_run_folder_again_and_again():
    benchkit.analyze(support.table(3), out="run")
    for name in ("linear.json", "linear.json", "summary.json"):
        assert support.main("analyze", "run", "--mapping", "linear", "--out-json", f"run/{name}").code == 0
    assert benchkit.analyze("run", out="run").exit_code == 0
    assert support.main("analyze", "run", "--out-json", "run/run.json").code == 2
