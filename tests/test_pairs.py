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
from tests.support import DATA, compare, ffmpeg, main, needs_data, pattern, rows_of, strict_json, wrapper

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
    ("pixfmt", "stated", "doubted"),
    [
        ("yuv422p", (160, 96, "422"), False),
        ("yuv422p", (160, 96, "420"), True),
        ("yuv444p", (160, 96, "420"), True),
        ("yuv420p", (160, 96, "444"), True),
        ("yuv420p", (160, 128, "420"), True),
        ("yuv420p", (320, 192, "420"), True),
    ],
)
def test_raw_video_with_a_wrong_geometry_that_divides_the_file_is_doubted(pixfmt, stated, doubted):
    raw = pattern("r.yuv", "160x96", frames=12, source="mandelbrot", pixfmt=pixfmt)
    warnings = benchkit.score(raw, raw, **dict(zip(("width", "height", "pixfmt"), stated, strict=True))).warnings
    assert ["may not be" in warning for warning in warnings] == [True, True] * doubted


@pytest.mark.parametrize(
    ("change", "way"),
    [("crop=316:180:4:0,pad=320:180", "sideways by about 4"), ("crop=320:178:0:2,pad=320:180", "down by about 2"),
     ("crop=304:171,scale=320:180,setsar=1", "sideways")],
)  # fmt: skip
def test_a_moved_or_zoomed_picture_is_doubted(change, way):
    ffmpeg("-i", pattern("r.y4m", "320x180", source="mandelbrot"), "-vf", change, "d.mp4")
    (warning,) = benchkit.score("r.y4m", "d.mp4").warnings
    assert way in warning


@pytest.mark.parametrize(("change", "named"), [("crop=108:72", "shape, from 128x72"), ("scale=out_range=pc", "range")])
def test_a_change_of_shape_or_range_midway_is_doubted(change, named):
    ffmpeg("-i", pattern("r.y4m"), "-frames:v", 4, "a.h264")
    ffmpeg("-i", "r.y4m", "-vf", f"trim=start_frame=4,setpts=PTS-STARTPTS,{change}", "b.h264")
    Path("d.h264").write_bytes(Path("a.h264").read_bytes() + Path("b.h264").read_bytes())
    assert f"changes its {named}" in " ".join(benchkit.score("r.y4m", "d.h264").warnings)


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
