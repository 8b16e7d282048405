"""Awkward pairs: scored right, refused with the cause, or scored with a warning."""

import csv
import re
import shutil
import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchkit
from benchkit.video.formats import Sampling, locate
from tests.support import DATA, compare, ffmpeg, main, needs_data, pattern, rows_of, scores_of, strict_json, wrapper

PAIRS = DATA / "pairs"
CASES = list(csv.DictReader((PAIRS / "cases.csv").read_text().splitlines())) if PAIRS.is_dir() else []
NAMED = {
    "half_rate": "15 .* 30",
    "first_frame_dropped": "29 .* 30",
    "short": "20 .* 30",
    "long": "40 .* 30",
    "cropped": "aspect .* 320x180",
    "tiny_16": "16x16.* 32",
    "tiny_24": "24x24.* 32",
    "raw_bad_size": "whole number of 120x72",
    "truncated_mp4": "truncated",
    "truncated_mkv": "truncated",
    "damaged": "damaged",
    "shifted": "shifted.*offset 1",
    "swapped": "swapped",
    "false_range_tag": "range",
    "matrix_conflict": "matrix",
    "rotation_lost": "rotation",
    "interlaced": "interlaced",
    "raw_transposed": "width 128",
    "rate_label": "25 fps",
}


def assert_refused_unless_accepted(cause, ref, dis, **options):
    with pytest.raises(benchkit.RefusedError, match=f"{cause}.*--accept pairs"):
        benchkit.score(ref, dis, **options)
    assert re.search(cause, " ".join(benchkit.score(ref, dis, accept=["pairs"], **options).warnings))


@pytest.fixture(scope="module")
def moving(tmp_path_factory):
    return pattern(tmp_path_factory.mktemp("moving") / "ref.y4m", "320x180", frames=16)


def encode(ref, change, *options, name="dis.mp4"):
    ffmpeg("-i", ref, "-vf", change, "-threads", 1, *options, name)
    return name


@needs_data
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_the_36_cases(case):
    name, expected = case["case"], case["expected"]
    model = ["--model", "vmaf_4k_v0.6.1"] if name == "model_4k" else []
    done = main("score", PAIRS / case["ref"], PAIRS / case["dis"], "--json", *model)
    if expected == "refuse":
        assert (done.code, done.out) == (2, "")
        assert re.search(NAMED[name], done.err)
        return
    result = strict_json(done.out)
    if name in NAMED:
        assert re.search(NAMED[name], " ".join(result["warnings"]))
    else:
        assert result["warnings"] == []
    if name == "model_4k":
        assert "vmaf_4k_v0.6.1" in result["mismatched_model_warning"]
    elif expected != "warn":
        assert result["pooled_metrics"]["vmaf"]["mean"] == pytest.approx(float(expected), abs=0.01)


@needs_data
def test_a_corpus_run_applies_the_same_checks_to_wrappers():
    chosen = [
        c for c in CASES if c["case"] in ("vfr", "start_offset", "full_range", "scaled", "short", "shifted", "damaged")
    ]
    with Path("m.csv").open("w") as stream:
        csv.writer(stream).writerows(
            [["clip", "ref", "dis"], *([c["case"], PAIRS / c["ref"], PAIRS / c["dis"]] for c in chosen)]
        )
    wrapper(
        "again",
        'v=$("$BENCHKIT_PYTHON" -m benchkit score "$ref" "$dis" '
        '--width "$width" --height "$height" --pixfmt "$pixfmt")\nset -- $v; answer "$2"',
    )
    analysis = compare("m.csv", "again", target="vmaf")
    assert analysis.exit_code == 1
    for case in chosen:
        for row in (rows_of(analysis, key).loc[case["case"]] for key in ("again", "vmaf")):
            assert row["status"] == ("failed" if case["expected"] == "refuse" else "ok")
            if case["case"] in NAMED:
                assert re.search(NAMED[case["case"]], row["message"])
            else:
                assert row["score"] == pytest.approx(float(case["expected"]), abs=0.01)
    assert "bicubic" in rows_of(analysis, "again").loc["scaled", "conversions"]


@needs_data
def test_netflixs_golden_scores():
    for row in csv.DictReader((DATA / "golden/expected.csv").read_text().splitlines()):
        geometry = {"width": int(row["width"]), "height": int(row["height"]), "pixfmt": row["pix_fmt"]}
        result = benchkit.score(DATA / "golden" / row["reference"], DATA / "golden" / row["distorted"], **geometry)
        assert result.vmaf == pytest.approx(float(row["vmaf_published"]), abs=0.001)
        assert (len(result.frames), result.warnings) == (int(row["frames"]), [])


@needs_data
def test_clean_encodes_of_still_and_moving_footage_raise_no_warning():
    analysis = compare(DATA / "clips", "psnr", frames=16, crfs=[12, 51], heights=[180])
    assert list(analysis.scores["status"]) == ["ok"] * 8
    assert analysis.suspicions() == []


@needs_data
def test_an_offset_and_a_trim_are_obeyed_and_recorded():
    realigned = benchkit.score(PAIRS / "ref.mp4", PAIRS / "dis_no_first.mp4", frame_offset=1)
    assert (realigned.vmaf, realigned.warnings) == (pytest.approx(85.14, abs=0.01), [])
    assert "frame offset 1" in realigned.conversions[0]
    trimmed = benchkit.score(PAIRS / "ref.mp4", PAIRS / "dis_short.mp4", trim=True)
    assert len(trimmed.frames) == 20
    assert "trimmed" in trimmed.conversions[0]


@pytest.mark.parametrize(
    ("name", "options", "pixfmt", "cause"),
    [
        ("rgb.mkv", ["-c:v", "ffv1"], "gbrp", "RGB"),
        ("hdr.mp4", ["-vf", "setparams=color_trc=smpte2084"], "yuv420p10le", "HDR"),
    ],
)
def test_references_that_cannot_be_compared_are_refused_by_name(name, options, pixfmt, cause):
    dis = pattern("dis.mp4", "128x72", "-vf", "setparams=color_trc=bt709")
    with pytest.raises(benchkit.RefusedError, match=cause):
        benchkit.score(pattern(name, "128x72", *options, pixfmt=pixfmt), dis)


def test_portrait_and_anamorphic_video_is_scored():
    portrait = benchkit.score(pattern("r.y4m", "72x128"), pattern("d.mp4", "72x128"))
    assert (portrait.vmaf > 80, portrait.warnings) == (True, [])
    ffmpeg("-i", pattern("wide.y4m"), "-vf", "scale=96:72", "narrow.mp4")
    anamorphic = benchkit.score("wide.y4m", "narrow.mp4")
    assert (anamorphic.warnings, anamorphic.conversions) == (
        [],
        ["distorted clip: scaled from 96x72 to 128x72 (bicubic)"],
    )


def test_cover_art_is_not_the_video(footage):
    ref, art = footage / "refs/bars.y4m", pattern("art.png", frames=1, pixfmt="rgb24")
    ffmpeg(
        "-i",
        art,
        "-i",
        footage / "bars32.mp4",
        "-map",
        0,
        "-map",
        1,
        "-c",
        "copy",
        "-disposition:0",
        "attached_pic",
        "both.mp4",
    )
    assert benchkit.score(ref, "both.mp4").vmaf == benchkit.score(ref, footage / "bars32.mp4").vmaf
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "sine=d=0.2",
        "-i",
        art,
        "-map",
        0,
        "-map",
        1,
        "-c:v",
        "copy",
        "-disposition:v",
        "attached_pic",
        "song.mp4",
    )
    with pytest.raises(benchkit.RefusedError, match="no video stream"):
        benchkit.score(ref, "song.mp4")


def test_empty_and_missing_files_are_refused(footage):
    Path("empty.mp4").touch()
    for name, cause in (("empty.mp4", "empty"), ("absent.mp4", "does not exist"), (".", "not a regular file")):
        with pytest.raises(benchkit.RefusedError, match=cause):
            benchkit.score(footage / "refs/bars.y4m", name)


@pytest.mark.parametrize("name", ["take:1.mp4", "-dash.mp4", "видео 影片 فيديو.mp4", "concat:a|b.mp4", "%d.mp4"])
def test_any_file_name_works(footage, name):
    ref = footage / "refs/bars.y4m"
    shutil.copy(footage / "bars32.mp4", name)
    assert main("score", "--", ref, name).out == main("score", ref, footage / "bars32.mp4").out != ""


def test_neither_an_address_nor_a_playlist_reaches_a_network(footage):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        Path("list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n")
        Path("list.mp4").write_text(f"ffconcat version 1.0\nfile {address}\n")
        for name in (address, "list.m3u8", "list.mp4"):
            with pytest.raises(benchkit.RefusedError):
                benchkit.score(footage / "refs/bars.y4m", name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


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


def test_the_default_stream_is_the_one_that_is_scored(footage):
    ref, poor, good = footage / "refs/bars.y4m", footage / "bars44.mp4", footage / "bars20.mp4"
    flags = ["-disposition:0", 0, "-disposition:1", "default"]
    ffmpeg("-i", poor, "-i", good, "-map", 0, "-map", 1, "-c", "copy", *flags, "two.mkv")
    assert benchkit.score(ref, "two.mkv").vmaf == benchkit.score(ref, good).vmaf


PQ = "format=yuv420p10le,setparams=color_trc=smpte2084"


@pytest.mark.parametrize(
    ("ref_change", "dis_change", "options", "warning"),
    [
        (PQ, PQ, [], "The video is HDR"),
        ("format=yuv420p10le", PQ, [], "The video is HDR"),
        ("null", "settb=1/48,setpts=N,fps=48:eof_action=pass", ["-frames:v", 16], "frame rates differ"),
        ("setparams=colorspace=bt709", "setparams=colorspace=smpte170m", [], "matrix tags differ"),
        ("setfield=tff", "setfield=prog", [], "field orders differ"),
        ("null", "eq=contrast=1.164", [], "more contrast"),
        ("null", "scale=318:178", [], "sizes nearly match"),
    ],
)
def test_what_may_be_intended_is_scored_with_a_warning(moving, ref_change, dis_change, options, warning):
    ref = encode(moving, ref_change, "-c:v", "ffv1", name="ref.mkv")
    (found,) = benchkit.score(ref, encode(moving, dis_change, *options)).warnings
    assert warning in found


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


def changed_midway(change):
    ffmpeg("-i", pattern("r.y4m"), "-frames:v", 4, "a.h264")
    ffmpeg("-i", "r.y4m", "-vf", f"trim=start_frame=4,setpts=PTS-STARTPTS,{change}", "b.h264")
    Path("d.h264").write_bytes(Path("a.h264").read_bytes() + Path("b.h264").read_bytes())
    return "r.y4m", "d.h264"


@pytest.mark.parametrize(("change", "named"), [("crop=108:72", "shape, from 128x72"), ("scale=out_range=pc", "range")])
def test_a_change_of_shape_or_range_midway_is_refused(change, named):
    assert_refused_unless_accepted(f"changes its {named}", *changed_midway(change))


def test_a_change_of_matrix_tag_midway_is_a_warning():
    (warning,) = benchkit.score(*changed_midway("setparams=colorspace=bt709")).warnings
    assert "changes its colour matrix" in warning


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


def test_a_bare_bitstreams_default_rate_is_not_a_mismatch():
    ffmpeg("-r", 12.5, "-i", pattern("any.y4m"), "ref.y4m")
    ffmpeg("-i", "ref.y4m", "dis.264")
    assert benchkit.score("ref.y4m", "dis.264").warnings == []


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
