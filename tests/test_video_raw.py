"""Headerless video: its geometry comes from its name or the arguments, and must suit its pixels."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchkit
from benchkit.video.formats import Sampling, locate
from tests.support import (
    pattern,
    scores_of,
)
from tests.videos import assert_refused_unless_accepted, encode


@pytest.mark.parametrize(
    ("pixfmt", "stated"),
    [
        ("yuv422p", (160, 96, "420")),
        ("yuv444p", (160, 96, "420")),
        ("yuv420p", (160, 96, "444")),
        ("yuv420p", (160, 128, "420")),
        ("yuv420p", (320, 192, "420")),
    ],
)
def test_raw_video_with_a_wrong_geometry_that_divides_the_file_is_refused(pixfmt, stated):
    raw = pattern("r.yuv", "160x96", frames=12, source="mandelbrot", pixfmt=pixfmt)
    assert benchkit.score(raw, raw, width=160, height=96, pixfmt=pixfmt).warnings == []
    geometry = dict(zip(("width", "height", "pixfmt"), stated, strict=True))
    assert_refused_unless_accepted("may not be", raw, raw, **geometry)


def test_raw_video_that_is_deeper_than_was_assumed_is_refused():
    raw = pattern("r_160x96.yuv", "160x96", source="mandelbrot", pixfmt="yuv420p10le")
    assert_refused_unless_accepted("as in 10-bit", raw, raw)


def test_no_ladder_is_made_from_a_misread_raw_reference():
    pattern("refs/a_96x160.yuv", "160x96", source="mandelbrot")
    pattern("refs/b_160x96.yuv", "160x96", source="mandelbrot")
    ladder = {"crfs": [30], "competitors": ["psnr"]}
    assert len(benchkit.build_corpus("refs", **ladder).clips) == 1
    assert len(benchkit.build_corpus("refs", accept=["pairs"], **ladder).clips) == 2


@pytest.mark.parametrize(
    ("word", "pixfmt"), [("yuv400p", "gray"), ("gray10le", "gray10le"), ("uyvy422",) * 2, ("yuyv422",) * 2]
)
def test_raw_grey_and_packed_video_is_read_by_its_name(footage, word, pixfmt):
    videos = {"ref": footage / "refs/bars.y4m", "dis": footage / "bars32.mp4"}
    luma_as_it_is = "scale=in_range=pc:out_range=pc" if "gray" in pixfmt else "null"
    raw = [
        encode(video, luma_as_it_is, "-pix_fmt", pixfmt, "-frames:v", 6, name=f"{side}_128x72_{word}.yuv")
        for side, video in videos.items()
    ]
    result = benchkit.score(*raw)
    assert len(result.frames) == 6
    assert result.vmaf == pytest.approx(
        benchkit.score(*(encode(v, "trim=end_frame=6", name=f"{s}.y4m") for s, v in videos.items())).vmaf, abs=0.2
    )


@pytest.mark.parametrize("word", ["400", "gray"])
def test_a_name_that_may_mean_grey_needs_its_format_stated(word):
    raw = pattern(f"a_128x72_{word}.yuv", frames=6, pixfmt="gray")
    with pytest.raises(benchkit.RefusedError, match=r"may mean that the video is grey\. Give --pixfmt"):
        benchkit.score(raw, raw)
    assert len(benchkit.score(raw, raw, pixfmt="gray").frames) == 6


def test_raw_grey_is_refused_against_colour_and_at_a_wrong_size():
    raw = pattern("a_160x96_yuv400p.yuv", "160x96", source="mandelbrot", pixfmt="gray")
    assert_refused_unless_accepted("Raw grey has no range tag", raw, pattern("a.mp4", "160x96", source="mandelbrot"))
    assert_refused_unless_accepted("may not be 96x160 gray", raw, raw, width=96, height=160)


def test_the_ladder_of_a_raw_grey_reference_scores_as_that_of_its_luma(footage):
    for folder in ("grey", "yuv"):
        Path(folder).mkdir()
    encode(footage / "refs/bars.y4m", "extractplanes=y", name="grey/a_128x72_yuv400p.yuv")
    encode(footage / "refs/bars.y4m", "lutyuv=y=val:u=128:v=128", name="yuv/a_128x72_yuv420p.yuv")
    assert scores_of("grey", "psnr", crfs=[30]) == pytest.approx(scores_of("yuv", "psnr", crfs=[30]), abs=0.3)


@given(
    st.integers(1, 8192),
    st.integers(1, 8192),
    st.integers(1, 240),
    st.sampled_from([8, 10, 12]),
    st.sampled_from(["420", "422", "444"]),
)
def test_raw_geometry_is_read_from_a_name(width, height, fps, depth, chroma):
    raw = locate(f"Clip2_{width}x{height}_{fps}fps_{depth}bit_{chroma}__ref.yuv").raw
    assert (raw.width, raw.height, raw.fps, raw.assumed) == (width, height, fps, ())
    assert Sampling.of(raw.pixfmt) == Sampling(chroma, depth)


def test_raw_geometry_is_never_guessed_and_defaults_are_recorded():
    assert locate("a_64x48.yuv").raw.assumed == ("pixfmt", "fps")
    for name in ("clip_1080p.yuv", "a_64x48_to_32x24.yuv"):
        with pytest.raises(benchkit.RefusedError, match="size"):
            locate(name)
