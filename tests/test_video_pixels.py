"""What only the pixels show of a pair."""

import re
from pathlib import Path

import pytest

import benchkit
from tests import support
from tests.support import (
    DATA,
    compare,
    ffmpeg,
    main,
    needs_data,
    pattern,
    wrapper,
)
from tests.videos import assert_refused_unless_accepted, encode


@pytest.fixture(scope="module")
def moving(tmp_path_factory):
    return pattern(tmp_path_factory.mktemp("moving") / "ref.y4m", "320x180", frames=16)


@needs_data
def test_clean_encodes_of_still_and_moving_footage_raise_no_warning():
    analysis = compare(DATA / "clips", "psnr", frames=16, crfs=[12, 51], heights=[180])
    assert list(analysis.scores["status"]) == ["ok"] * 8
    assert support.notes(analysis, "pairs") == []


@pytest.mark.parametrize(
    ("change", "way"),
    [("crop=316:180:4:0,pad=320:180", "sideways by about 4"), ("crop=320:178:0:2,pad=320:180", "down by about 2"),
     ("crop=304:171,scale=320:180,setsar=1", "sideways")],
)  # fmt: skip
def test_a_moved_or_zoomed_picture_is_refused(change, way):
    ffmpeg("-i", pattern("r.y4m", "320x180", source="mandelbrot"), "-vf", change, "d.mp4")
    assert_refused_unless_accepted(way, "r.y4m", "d.mp4")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("trim=start_frame=1,setpts=PTS-STARTPTS,tpad=stop=1:stop_mode=clone", "give --frame-offset 1"),
        ("tpad=start=2:start_mode=clone,trim=end_frame=16", "give --frame-offset -2"),
        ("crop=318:178:0:0,scale=320:180,setsar=1", "cropped and scaled"),
        ("crop=318:178:0:0", "cropped and scaled"),
        ("setparams=range=pc", "range tag looks wrong"),
        ("hflip,vflip", "hardly resemble"),
        ("scale=in_color_matrix=bt601:out_color_matrix=bt709,setparams=colorspace=bt709", "matrix was converted"),
        ("format=yuv420p10le,setparams=color_trc=smpte2084", r"HDR \(PQ\), and the other has no tag"),
    ],
)
def test_a_plainly_wrong_pair_is_refused(moving, change, cause):
    assert_refused_unless_accepted(cause, moving, encode(moving, change))


def test_a_wrong_reference_and_a_lost_rotation_are_refused(moving):
    other = pattern("other.mp4", "320x180", frames=16, source="mandelbrot")
    assert_refused_unless_accepted("hardly resemble", moving, other)
    ffmpeg("-display_rotation", 180, "-i", other, "-c", "copy", "flagged.mp4")
    assert_refused_unless_accepted("hardly resemble.*rotation flags differ", "flagged.mp4", other)


def test_a_shared_fade_does_not_hide_that_a_picture_is_upside_down(moving):
    ref = encode(moving, "lutyuv=y=160+val/4,fade=in:0:12", name="fade.y4m")
    assert benchkit.score(ref, encode(ref, "null")).warnings == []
    assert_refused_unless_accepted("hardly resemble", ref, encode(ref, "hflip,vflip"))


def test_an_encode_at_half_the_rate_is_refused_however_it_is_cut():
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=128x72:r=60", "-frames:v", 32, "ref.y4m")
    dis = encode("ref.y4m", "fps=30", "-crf", 10)
    done = main("score", "ref.y4m", dis)
    assert (done.code, "--trim" in done.err) == (2, False)
    assert re.search("30 fps against the reference's 60 fps. Bring the reference to", done.err)
    for cut in ({"trim": True}, {"frames": 12}):
        assert_refused_unless_accepted("frame rate was converted", "ref.y4m", dis, **cut)
    as_advised = benchkit.score(encode("ref.y4m", "fps=30", name="slow.y4m"), dis)
    assert (as_advised.vmaf > 95, as_advised.warnings) == (True, [])


def test_a_freeze_an_assumed_rate_and_a_model_for_another_size_are_scored(moving):
    frozen = encode(moving, "split[a][b];[a][b]freezeframes=first=4:last=12:replace=4")
    assert benchkit.score(moving, frozen).vmaf < 80
    raw = encode(moving, "null", name="ref_320x180.yuv")
    result = benchkit.score(raw, encode(moving, "null", name="plain.mp4"), model="vmaf_4k_v0.6.1")
    assert "24 fps (not stated)" in result.conversions[0]
    assert "vmaf_4k_v0.6.1" in result.mismatched_model_warning


def test_a_run_gives_no_competitor_a_refused_pair_whatever_the_cache_holds(moving):
    wrong, right = encode(moving, "hflip,vflip", name="wrong.mp4"), encode(moving, "null", name="right.mp4")
    Path("m.csv").write_text(f"clip,ref,dis\nwrong,{moving},{wrong}\nright,{moving},{right}\n")
    wrapper("mine", "answer 1")
    for accept, status, check in (([], "failed", "refused"), (["pairs"], "ok", "accepted"), ([], "failed", "refused")):
        scores = compare("m.csv", "mine", **({"accept": accept} if accept else {})).scores.set_index("clip")
        assert list(scores.loc["wrong", "status"]) == [status] * 2
        assert list(scores.loc["wrong", "pair_check"]) == [check] * 2
        assert scores.loc["wrong", "message"].str.contains("hardly resemble").all()
        assert list(scores.loc["right", "status"]) == ["ok"] * 2
    assert [main("score", moving, wrong, *flags).code for flags in ([], ["--accept", "pairs"])] == [2, 0]


def test_a_ladders_own_encodes_are_never_refused_for_their_pixels():
    # Scaling down wipes out these stripes, and with them all that the checks' samples see.
    stripes = "color=s=384x216,geq=lum='128+100*(2*mod(X+gt(X,W/2),2)-1)':cb=128:cr=128"
    Path("refs").mkdir()
    ffmpeg("-f", "lavfi", "-i", stripes, "-frames:v", 2, "-pix_fmt", "yuv420p", "refs/stripes.y4m")
    wrapper("mine", "answer 1")
    for _ in ("scored", "cached"):
        analysis = compare("refs", "mine", crfs=[30], heights=[108])
        assert list(analysis.scores["status"]) == ["ok"] * 2
        assert analysis.scores[["message", "pair_check"]].isna().all(axis=None)
    (rung,) = benchkit.build_corpus("refs", crfs=[30], heights=[108], competitors=["psnr"]).clips["dis"]
    assert_refused_unless_accepted("hardly resemble", "refs/stripes.y4m", rung)


@needs_data
@pytest.mark.parametrize(
    ("clip", "making", "encoding"),
    [
        ("flower", "scale=256:144,fade=in:5:30,trim=end_frame=40", "-crf 51"),
        ("car-detection", "scale=480:270,trim=end_frame=60", "-vf scale=256:144 -c:v libx265 -crf 42"),
    ],
)
def test_a_starved_encoders_lag_is_not_a_shift(clip, making, encoding):
    ffmpeg("-i", DATA / f"clips/{clip}.mp4", "-an", "-vf", making, "r.y4m")
    ffmpeg("-i", "r.y4m", *encoding.split(), "-threads", 1, "d.mp4")
    assert benchkit.score("r.y4m", "d.mp4").warnings == []


def test_a_reference_that_is_a_fifth_of_its_encodes_size_is_doubted():
    ref = pattern("ref.mp4", "320x180", "-crf", 4, frames=24, source="mandelbrot")
    ffmpeg("-i", ref, "-crf", 22, "dis.mp4")
    assert benchkit.score(ref, "dis.mp4").warnings == []
    assert "swapped" in " ".join(benchkit.score("dis.mp4", ref).warnings)
