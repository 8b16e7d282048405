"""Metrics that are Python functions."""

import importlib
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import benchkit
from benchkit.schema import Result
from benchkit.system.cache import Cache
from tests.support import compare, ffmpeg, leftovers, pattern, rows_of


def own_psnr(ref, dis):
    return 10 * np.log10(255**2 / ((ref - dis) ** 2).mean())


def score_of(manifest, function):
    """Its score for the first clip, and whether that came from the cache."""
    run = benchkit.run(manifest, competitors=[function], target=function, limit=1)
    (row,) = run.scores.itertuples()
    assert row.status == "ok", row.message
    return row.score, run.info.cached == 1


def defined(source, namespace):
    """As a notebook's cell would define it."""
    exec(source, namespace)
    return namespace["mine"]


def test_a_function_sees_the_frames_that_the_baselines_see(manifest):
    analysis = compare(manifest, own_psnr, frame_offset=1, frames=5, accept="pairs")
    assert list(rows_of(analysis, "own_psnr")["score"]) == pytest.approx(
        list(rows_of(analysis, "psnr")["score"]), abs=1e-4
    )
    assert (analysis.run.frames["competitor"] == "own_psnr").sum() == 30


def test_all_planes_no_reference_and_whole_clips():
    pattern("ref.y4m", "66x34", "-strict", "-1", frames=3, pixfmt="yuv422p10le")
    Path("m.csv").write_text("ref,dis\nref.y4m,ref.y4m\n")
    shapes = benchkit.metric(lambda ref, dis: sum(plane.size for plane in dis), name="size", planes="yuv")
    brightest = benchkit.metric(lambda dis: dis.max(), name="brightest", reference=False)
    length = benchkit.metric(lambda ref, dis: sum(1 for _ in zip(ref, dis, strict=True)), name="length", per="clip")
    first = benchkit.metric(lambda ref, dis: next(dis).shape[1], name="width", per="clip")
    assert [score_of("m.csv", each)[0] for each in (shapes, length, first)] == [2 * 66 * 34, 3, 66]
    assert 255 < score_of("m.csv", brightest)[0] <= 1023


@pytest.mark.parametrize(("matrix", "span"), [("bt709", "tv"), ("smpte170m", "tv"), ("bt709", "pc")])
def test_rgb_follows_the_clips_own_tags(matrix, span):
    Image.new("RGB", (64, 64), (200, 60, 30)).save("colour.png")
    convert = (
        f"scale=out_color_matrix={matrix}:out_range={span},format=yuv420p,setparams=colorspace={matrix}:range={span}"
    )
    ffmpeg("-i", "colour.png", "-vf", convert, "-c:v", "ffv1", "clip.mkv")
    Path("m.csv").write_text("ref,dis\nclip.mkv,clip.mkv\n")
    error = benchkit.metric(lambda ref, dis: abs(255 * dis - [200, 60, 30]).max(), name="error", planes="rgb")
    assert score_of("m.csv", error)[0] < 2.5


@pytest.mark.parametrize(("span", "black", "white"), [("LIMITED", 64, 940), ("FULL", 0, 1023)])
def test_deep_rgb_runs_from_0_to_1(span, black, white):
    luma = np.resize([black, black + (white - black) // 3, white], 64 * 64)
    samples = np.concatenate([luma, np.full(2 * 64 * 64, 512)]).astype("<u2")
    header = f"YUV4MPEG2 W64 H64 F25:1 Ip A1:1 C444p10 XCOLORRANGE={span}\nFRAME\n"
    Path("clip.y4m").write_bytes(header.encode() + samples.tobytes())
    Path("m.csv").write_text("ref,dis\nclip.y4m,clip.y4m\n")
    error = benchkit.metric(lambda ref, dis: abs(dis[0, :3, 1] - [0, 1 / 3, 1]).max(), name="error", planes="rgb")
    assert score_of("m.csv", error)[0] < 1e-4


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda ref, dis: 1 / 0, "raised ZeroDivisionError on frame 0"),
        (lambda ref, dis: ref - dis, r"an array of shape \(72, 128\)"),
        (lambda ref, dis: float("nan"), "returned nan"),
        (lambda ref, dis: None, "lack a `return`"),
        (lambda ref, dis: exit(0), "SystemExit"),
    ],
)
def test_a_bad_function_is_a_failed_row(manifest, body, cause):
    analysis = compare(manifest, benchkit.metric(body, name="bad"), "ssim", limit=1)
    assert (list(analysis.scores["status"]), analysis.exit_code) == (["failed", "ok", "ok"], 1)
    assert rows_of(analysis, "bad")["message"].str.contains(cause).all()
    assert leftovers() == []


def test_a_function_that_hangs_times_out(manifest):
    def slow(ref, dis):
        while True:
            time.sleep(0.01)

    assert "timed out" in rows_of(compare(manifest, slow, limit=1, timeout=3), "slow")["message"].item()


@pytest.mark.parametrize("kind", [list, tuple, np.array, iter])
def test_a_clips_features_are_not_averaged_into_a_score(manifest, kind):
    features = benchkit.metric(lambda ref, dis: kind([0.9, 40, 7]), name="features", per="clip")
    (row,) = rows_of(compare(manifest, features, limit=1), "features").itertuples()
    assert row.status == "failed"
    assert "returned 3 values for a clip of 8 frames" in row.message


def test_a_cached_mean_of_features_is_not_served(manifest):
    each = benchkit.metric(lambda ref, dis: [1] * 8, name="each", per="clip")
    assert [score_of(manifest, each) for _ in "ab"] == [(1, False), (1, True)]
    (key,) = (path.stem for path in Path("cache/results").rglob("*.json"))
    averaged = {"score": 2, "frame_idx": [0, 1, 2], "frame_scores": [1, 2, 3]}
    Cache.at().put("results", key, Cache.at().get("results", key, Result).model_copy(update=averaged))
    assert score_of(manifest, each) == (1, False)


def test_frames_with_no_score_are_counted(manifest):
    some = benchkit.metric(lambda ref, dis: [None, 1, 2, 3, 4, 5, 6, None], name="some", per="clip")
    analysis = compare(manifest, some, limit=1)
    assert rows_of(analysis, "some")[["score", "n_frames_unscored"]].to_numpy().tolist() == [[3.5, 2]]
    assert "some could not score 2 frames" in analysis.notes()[0]


@pytest.mark.parametrize(
    "source",
    [
        "def mine(ref, dis): return {}",
        "mine = lambda ref, dis: {}",
        "def mine(ref, dis, value={}): return value",
        "VALUE = {}\ndef mine(ref, dis): return VALUE",
        "def helper(): return {}\ndef mine(ref, dis): return sum(helper() for _ in [0])",
        "import numpy\nT = dict(a=numpy.zeros(5000))\nT['a'][2500] = {}\ndef mine(ref, dis): return T['a'].sum()",
        "def make(value):\n  def mine(ref, dis): return value\n  return mine\nmine = make({})",
        "class Model:\n  def go(self): return {}\nmodel = Model()\ndef mine(ref, dis): return model.go()",
        "import functools\n@functools.cache\ndef helper(): return {}\ndef mine(ref, dis): return helper()",
        "from functools import partial, update_wrapper\ndef f(ref, dis, k): return k\n"
        "mine = update_wrapper(partial(f, k={}), f)",
        "import functools\nclass Times:\n  def __init__(self, f, k): functools.update_wrapper(self, f); self.k = k\n"
        "  def __call__(self, ref, dis): return self.k\nmine = Times(max, {})",
        "import os\nos.environ['GAIN'] = '{}'\ndef setting(name): return float(os.getenv(name))\n"
        "def mine(ref, dis): return setting('GAIN')",
        "import os\nos.environ['MY_GAIN'] = '{}'\nX = 'GAIN'\ndef mine(ref, dis): return float(os.environ['MY_' + X])",
        "import pathlib\nD = pathlib.Path('m'); D.mkdir(exist_ok=True); (D / 'w').write_text('{}')\n"
        "def mine(ref, dis): return float((D / 'w').read_text())",
        "open('w.txt', 'w').write('{}')\ndef mine(ref, dis): return float(open('w.txt').read())",
    ],
)
def test_an_edit_never_returns_the_old_scores(manifest, source, monkeypatch):
    for name in ("GAIN", "MY_GAIN"):
        monkeypatch.setenv(name, "")  # So that it is put back.
    namespace = {"__name__": "__main__"}
    scores = [score_of(manifest, defined(source.format(value), namespace)) for value in (1, 1, 2)]
    assert scores == [(1, False), (1, True), (2, False)]


def test_an_edited_module_of_ones_own_counts(manifest, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    mine = defined("def mine(ref, dis):\n  import own_helpers\n  return own_helpers.value()", {"__name__": "__main__"})
    for value in (1, 22):
        Path("own_helpers.py").write_text(f"def value(): return {value}")
        importlib.invalidate_caches()
        importlib.reload(importlib.import_module("own_helpers"))
        assert score_of(manifest, mine) == (value, False)


def test_a_submodule_that_is_imported_on_use_counts(manifest, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("own_package").mkdir()
    Path("own_package/__init__.py").touch()
    mine = defined("def mine(ref, dis):\n  from own_package import sub\n  return sub.K", {"__name__": "__main__"})
    for value in (1, 22):
        Path("own_package/sub.py").write_text(f"K = {value}")
        importlib.invalidate_caches()
        assert score_of(manifest, mine) == (value, False)
        del sys.modules["own_package"], sys.modules["own_package.sub"]


@pytest.mark.parametrize("load", ["", "@functools.cache\n"])
def test_a_file_whose_name_is_worked_out_counts_for_every_clip(manifest, load):
    source = f"import functools\nN = 7\n{load}def w(): return float(open(f'w_{{N}}.txt').read())\n"
    source += "def mine(ref, dis): return w()"
    found = []
    for value in (1, 1, 2):
        Path("w_7.txt").write_text(str(value))
        function = defined(source, {"__name__": "__main__"})
        assert function(None, None) == value  # People try a metric before they run it.
        run = benchkit.run(manifest, competitors=[function], target=function, limit=2)
        found.append((list(run.scores["score"]), run.info.cached))
    assert found == [([1, 1], 0), ([1, 1], 2), ([2, 2], 0)]


def test_a_file_that_appears_counts(manifest):
    def mine(ref, dis):
        return 2 if Path("optional.txt").exists() else 1

    assert score_of(manifest, mine) == (1, False)
    Path("optional.txt").touch()
    assert [score_of(manifest, mine) for _ in "ab"] == [(2, False), (2, True)]


@pytest.mark.parametrize(
    "source",
    [
        "K = {}\ndef mine(ref, dis): return globals()['K']",
        "import numpy\nf = numpy.frompyfunc(lambda x: {}, 1, 1)\ndef mine(ref, dis): return f(0)",
    ],
)
def test_a_value_that_is_out_of_sight_is_never_cached(manifest, source):
    scores = [score_of(manifest, defined(source.format(value), {"__name__": "__main__"})) for value in (1, 2)]
    assert scores == [(1, False), (2, False)]


def test_renaming_a_metric_keeps_its_description():
    renamed = benchkit.metric(benchkit.metric(own_psnr, direction="lower", planes="rgb"), name="other")
    assert (renamed.name, renamed.direction, renamed.planes) == ("other", "lower", "rgb")
    assert benchkit.metric(renamed, direction="higher").direction == "higher"


def test_what_cannot_be_read_is_scored_afresh_unless_it_has_a_version(manifest):
    state = threading.local()

    def mine(ref, dis):
        return getattr(state, "value", 1)

    assert [score_of(manifest, mine)[1] for _ in "ab"] == [False, False]
    assert "scored afresh" in compare(manifest, mine, limit=1).notes()[0]
    assert [score_of(manifest, benchkit.metric(mine, version="1"))[1] for _ in "ab"] == [False, True]


def test_names_and_arguments_are_checked_before_any_work(manifest):
    for competitors, cause in (
        ([lambda ref, dis: 0], "has no name"),
        ([benchkit.metric(own_psnr, name="psnr")], "key of a wrapper"),
        ([benchkit.metric(len, name="one")], "reference=False"),
        ([own_psnr, benchkit.metric(max, name="own_psnr")], "Two functions"),
    ):
        with pytest.raises(benchkit.InputError, match=cause):
            compare(manifest, *competitors)
