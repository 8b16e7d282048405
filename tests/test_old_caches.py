"""A cache that a release wrote keeps its encodes, and each score whose method and wrapper have not changed."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import benchkit
from benchkit.schema import Result, Usage
from benchkit.system import files
from benchkit.system.cache import Cache
from benchkit.video import measure
from tests import support
from tests.support import ROOT, compare, rows_of, wrapper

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


def fixed_inputs(monkeypatch):
    """A pair, a reference, the tools and a user's wrapper, with the same keys on every machine."""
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


def known_jobs(monkeypatch):
    fixed_inputs(monkeypatch)
    compare("m.csv", "vmaf", "vmaf-neg", "vmaf-v1", "psnr", "ssim", "ms-ssim", "xpsnr", "mine")
    keys = {}
    for entry in Path("cache/results").rglob("*.json"):
        keys[json.loads(entry.read_text())["value"]["competitor"]] = entry.stem
    for maker in ("psnr", "x264-pvmaf"):
        (rung,) = benchkit.build_corpus("refs", crfs=[30], competitors=[maker]).clips["dis"]
        keys[f"a rung beside {maker}"] = Path(rung).stem
    return keys


def test_known_jobs_get_their_released_cache_keys(monkeypatch):
    """The key of `mine` held a variable that it does not declare. The next test finds its score all the same."""
    now, released = known_jobs(monkeypatch), json.loads((STORED / "keys.json").read_text())
    assert now.keys() == released.keys()
    assert {name for name in released if now[name] != released[name]} == {*REVISED, "mine"}


def test_every_released_wrapper_keeps_the_hash_that_its_cache_keys_hold():
    unchanged = tomllib.loads((ROOT / "wrappers/unchanged.toml").read_text())
    now = {folder.name: Cache.at().contents(files.tree(folder)) for folder in ROOT.glob("wrappers/*/")}
    assert unchanged.keys() <= set(now.values())
    released = json.loads((STORED / "wrappers.json").read_text())
    assert {key for key in released if unchanged.get(now[key], now[key]) != released[key]} <= REVISED


def store_as_released(key, result):
    """The release knew no faults. A score of -1 shows where this result is reused."""
    pair = result.pair.model_copy(update={"revision": 0, "faults": (), "suspicions": ()})
    Cache.at().put(
        "results",
        key,
        result.model_copy(update={"score": -1.0, "pair": pair, "generation": "", "began_at": 0.0}),
    )


def stored_results():
    return {path.stem: Cache.at().get("results", path.stem, Result) for path in Path("cache/results").rglob("*.json")}


def jobs_of_the_stored_cache():
    """tests/stored/v1/cache-efafd13 has the results, encodes and media that efafd13 wrote for these."""
    return [
        compare("m.csv", "vmaf", "vmaf-neg", "ssim", "ms-ssim", "mine", *sorted(REVISED)).run,
        compare("refs", "ssim", crfs=[30]).run,
        compare("refs", "x264-pvmaf", crfs=[30]).run,
    ]


def test_a_cache_of_efafd13_keeps_its_encodes_and_the_scores_that_were_not_revised(monkeypatch):
    fixed_inputs(monkeypatch)
    shutil.copytree(STORED / "cache-efafd13", "cache")
    media = {path: path.stat().st_mtime_ns for path in Path("cache/media").rglob("*.*")}
    runs = jobs_of_the_stored_cache()
    assert [len(run.scores) - run.info.cached for run in runs] == [len(REVISED), 0, 0]
    assert {path: path.stat().st_mtime_ns for path in Path("cache/media").rglob("*.*")} == media
    Path("weights").write_text("8")
    assert support.scores_of("m.csv", "mine", limit=None) == {"mine": 8}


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


def test_a_stored_cost_from_the_clock_is_replaced_and_its_score_is_kept(manifest, monkeypatch):
    monkeypatch.setattr(measure, "alone", lambda *_: Usage(wall_s=60, cpu_s=0.125))
    script = wrapper("reader", "answer -1", 'input = "features"') / "run.sh"
    script.write_text(script.read_text().replace("--batch", "--features"))
    compare(manifest, "psnr", "reader", limit=1)
    for key, result in stored_results().items():
        store_as_released(key, result.model_copy(update={"cost": Usage(wall_s=60, cpu_s=2)}))
    scores = compare(manifest, "psnr", "reader", limit=1).scores.set_index("competitor")
    assert list(scores["score"]) == [-1, -1]
    assert scores["runtime_ms"].to_dict() == pytest.approx({"psnr": 125, "reader": 2000})
