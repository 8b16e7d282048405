"""Metrics that are Python functions."""

import runpy
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import benchkit
from tests import support
from tests.support import compare, ffmpeg, leftovers, pattern, rows_of


def own_psnr(ref, dis):
    return 10 * np.log10(255**2 / ((ref - dis) ** 2).mean())


def score_of(manifest, function):
    """Its score for the first clip, and whether that came from the cache."""
    run = benchkit.run(manifest, competitors=[function], target=function, limit=1)
    (row,) = run.scores.itertuples()
    assert row.status == "ok", row.message
    return row.score, run.info.cached == 1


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


def test_frames_with_no_score_are_counted(manifest):
    some = benchkit.metric(lambda ref, dis: [None, 1, 2, 3, 4, 5, 6, None], name="some", per="clip")
    analysis = compare(manifest, some, limit=1)
    assert rows_of(analysis, "some")[["score", "n_frames_unscored"]].to_numpy().tolist() == [[3.5, 2]]
    assert "some could not score 2 frames" in support.notes(analysis, "predictors")[0]


def test_renaming_a_metric_keeps_its_description():
    renamed = benchkit.metric(benchkit.metric(own_psnr, direction="lower", planes="rgb"), name="other")
    assert (renamed.name, renamed.direction, renamed.planes) == ("other", "lower", "rgb")
    assert benchkit.metric(renamed, direction="higher").direction == "higher"


def test_what_is_declared_is_in_the_key(manifest):
    Path("weights").write_text("1")
    one = benchkit.metric(lambda ref, dis: 1, name="one")
    for settings in ({}, {"version": "2"}, {"planes": "yuv"}, {"per": "clip"}, {"files": "weights"}):
        assert score_of(manifest, benchkit.metric(one, **settings)) == (1, False)
    for weights, is_cached in (("1", True), ("2", False)):
        Path("weights").write_text(weights)
        assert score_of(manifest, benchkit.metric(one, files="weights"))[1] == is_cached


@pytest.mark.parametrize(
    "source",
    [
        "def mine(ref, dis): return 1 + {}",
        "import functools\ndef f(ref, dis, k): return k + {}\nmine = functools.partial(f, k=1)",
        "class Model:\n  def __call__(self, ref, dis): return 1 + {}\nmine = Model()",
    ],
    ids=["function", "partial", "object"],
)
def test_an_edit_counts_even_where_no_score_shows_it(manifest, source):
    found = []
    for name, term in (("a.py", "0"), ("b.py", "0"), ("c.py", "0 * 2")):
        Path(name).write_text(source.format(term))
        found.append(score_of(manifest, benchkit.metric(runpy.run_path(name)["mine"], name="mine"))[1])
    assert found == [False, True, False]


def test_names_and_arguments_are_checked_before_any_work(manifest):
    for competitors, cause in (
        ([lambda ref, dis: 0], "has no name"),
        ([benchkit.metric(own_psnr, name="psnr")], "key of a wrapper"),
        ([benchkit.metric(len, name="one")], "reference=False"),
        ([own_psnr, benchkit.metric(max, name="own_psnr")], "Two functions"),
    ):
        with pytest.raises(benchkit.InputError, match=cause):
            compare(manifest, *competitors)
