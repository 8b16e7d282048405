"""Two videos are brought to one format, or refused with the cause."""

import csv
import re
import struct
from pathlib import Path

import pytest

import benchkit
from tests.support import (
    DATA,
    compare,
    ffmpeg,
    main,
    needs_data,
    one_pair,
    pattern,
    rows_of,
    scores_of,
    strict_json,
    wrapper,
)
from tests.videos import LOSSLESS, assert_refused_unless_accepted, by_ffmpeg, encode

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


PQ = "format=yuv420p10le,setparams=color_trc=smpte2084"


@pytest.fixture(scope="module")
def moving(tmp_path_factory):
    return pattern(tmp_path_factory.mktemp("moving") / "ref.y4m", "320x180", frames=16)


def changed_midway(change):
    ffmpeg("-i", pattern("r.y4m"), "-frames:v", 4, "a.h264")
    ffmpeg("-i", "r.y4m", "-vf", f"trim=start_frame=4,setpts=PTS-STARTPTS,{change}", "b.h264")
    Path("d.h264").write_bytes(Path("a.h264").read_bytes() + Path("b.h264").read_bytes())
    return "r.y4m", "d.h264"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    ref, dis = pattern(folder / "ref.y4m", frames=24), pattern(folder / "dis.mp4", "128x72", "-crf", 36, frames=24)
    return ref, dis, by_ffmpeg(ref, dis)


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


@pytest.mark.parametrize(("change", "named"), [("crop=108:72", "shape, from 128x72"), ("scale=out_range=pc", "range")])
def test_a_change_of_shape_or_range_midway_is_refused(change, named):
    assert_refused_unless_accepted(f"changes its {named}", *changed_midway(change))


def test_a_change_of_matrix_tag_midway_is_a_warning():
    (warning,) = benchkit.score(*changed_midway("setparams=colorspace=bt709")).warnings
    assert "changes its colour matrix" in warning


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("late.mkv", ["-c", "copy", "-output_ts_offset", 3]),
        ("uneven.mkv", ["-vf", "setpts=N*N/50/TB+N/24/TB", "-fps_mode", "passthrough", *LOSSLESS]),
        ("other_rate.mkv", ["-vf", "setpts=N/25/TB", "-r", 25, *LOSSLESS]),
        ("ten_bits.mkv", ["-pix_fmt", "yuv420p10le", *LOSSLESS]),
        ("matrix.mkv", ["-vf", "setparams=colorspace=smpte170m", *LOSSLESS]),
        ("log.mkv", ["-vf", "setparams=color_trc=log100", *LOSSLESS]),
        ("raw_128x72.yuv", []),
    ],
)
def test_the_same_pixels_give_the_same_score(plain, name, options):
    ref, dis, expected = plain
    ffmpeg("-i", dis, *options, name)
    assert benchkit.score(ref, name).vmaf == pytest.approx(expected, abs=0.02)


def test_full_range_and_a_rotation_flag_are_undone(plain):
    ref, dis, expected = plain
    ffmpeg("-i", dis, "-vf", "scale=out_range=pc", "-color_range", "pc", *LOSSLESS, "full.mkv")
    ffmpeg("-i", dis, "-vf", "transpose=clock", "-qp", 0, "turned.mp4")
    ffmpeg("-display_rotation", 90, "-i", "turned.mp4", "-c", "copy", "flagged.mp4")
    assert [benchkit.score(ref, name).vmaf for name in ("full.mkv", "flagged.mp4")] == pytest.approx(
        [expected] * 2, abs=0.2
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("trim=end_frame=20", "frame counts differ"),
        ("crop=96:72", "aspect ratios differ"),
        ("fps=12", "frame counts differ"),
    ],
)
def test_what_cannot_be_lined_up_is_refused(plain, change, cause):
    ffmpeg("-i", plain[1], "-vf", change, *LOSSLESS, "changed.mkv")
    with pytest.raises(benchkit.RefusedError, match=cause):
        benchkit.score(plain[0], "changed.mkv")


def test_a_containers_crop_is_never_silent(plain):
    ref, dis, expected = plain
    ffmpeg("-i", ref, "-qp", 0, "ref.mov")
    data = Path("ref.mov").read_bytes()
    # A clean aperture of 120x68 goes into the sample entry, and each box around it grows.
    box = struct.pack(">I4s8I", 40, b"clap", 120, 1, 68, 1, 0, 1, 0, 1)
    start = data.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(name, start) - 4
        data = data[:at] + struct.pack(">I", int.from_bytes(data[at : at + 4]) + len(box)) + data[at + 4 :]
    at = data.index(b"avcC", start) - 4
    Path("cropped.mov").write_bytes(data[:at] + box + data[at:])
    scored = benchkit.score("cropped.mov", dis)
    assert scored.vmaf == pytest.approx(expected, abs=1e-4)
    assert "asks for a crop from 128x72 to 120x68" in scored.warnings[0]


def test_rgb_and_grey_video_are_scored_where_the_tags_settle_it(plain):
    ffmpeg("-i", plain[0], "-pix_fmt", "gbrp", *LOSSLESS, "rgb.mkv")
    to_yuv = "scale=out_color_matrix=bt709:out_range=tv:flags=accurate_rnd,format=yuv420p,setparams=colorspace=bt709"
    ffmpeg("-i", "rgb.mkv", "-vf", to_yuv, *LOSSLESS, "yuv.mkv")
    assert scores_of(one_pair("rgb.mkv", "yuv.mkv"), "psnr")["psnr"] > 55
    assert "by bt709" in " ".join(benchkit.score("rgb.mkv", "yuv.mkv").conversions)
    for source, name in zip(plain[:2], ("ref.mkv", "dis.mkv"), strict=True):
        ffmpeg("-i", source, "-vf", "extractplanes=y,setparams=range=tv", *LOSSLESS, name)
    for dis in ("dis.mkv", plain[1]):
        assert benchkit.score("ref.mkv", dis).vmaf == pytest.approx(plain[2], abs=1e-4)


def test_the_same_footage_under_two_names_and_crf_0_for_svt_av1_are_not_silent(plain):
    Path("refs").mkdir()
    for name in ("a.y4m", "b.y4m"):
        Path("refs", name).write_bytes(plain[0].read_bytes())
    assert "count as one: b = a" in " ".join(
        map(str, benchkit.run("refs", crfs=[30], competitors=["psnr"], target="psnr").info.notes)
    )
    with pytest.raises(benchkit.InputError, match="CRF 0 as unset"):
        benchkit.build_corpus("refs", encoders=["svt-av1"], crfs=[0])


def test_grey_with_no_range_tag_is_refused_against_colour(plain):
    Path("grey.y4m").write_bytes(
        b"YUV4MPEG2 W128 H72 F24:1 Ip A1:1 Cmono\n" + (b"FRAME\n" + bytes(range(128)) * 72) * 24
    )
    with pytest.raises(benchkit.RefusedError, match="grey"):
        benchkit.score("grey.y4m", plain[1])


def test_the_ladder_of_an_odd_sized_reference_is_scored():
    pattern("refs/odd.y4m", "160x96", "-vf", "scale=161:97,setsar=0", frames=2)
    assert 25 < scores_of("refs", "psnr", crfs=[20])["psnr"] < 60
