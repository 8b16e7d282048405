"""The built-in metrics, where ffmpeg alone would give a wrong score."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import (
    FFMPEG,
    compare,
    ffmpeg,
    logged_ffmpeg,
    one_pair,
    pattern,
    rows_of,
    scores_of,
    use_real,
)
from tests.videos import by_ffmpeg


@pytest.fixture
def pair(footage):
    return footage / "refs/bars.y4m", footage / "bars32.mp4"


def test_xpsnr_goes_by_the_pairs_rate_whatever_holds_the_distorted_clip():
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=128x72:r=60", "-frames:v", 6, "ref.y4m")
    ffmpeg("-i", "ref.y4m", "-crf", 36, "dis.mp4")
    ffmpeg("-i", "dis.mp4", "dis_128x72.yuv")
    assert scores_of(one_pair("ref.y4m", "dis.mp4"), "xpsnr") == scores_of(
        one_pair("ref.y4m", "dis_128x72.yuv"), "xpsnr"
    )


def test_vmaf_v1_gets_ten_bits_and_the_encodes_own_size():
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "gradients=s=640x360:c0=0x101010:c1=0x303030:seed=1",
        "-frames:v",
        2,
        "-pix_fmt",
        "yuv420p",
        "ref.y4m",
    )
    ffmpeg("-i", "ref.y4m", "-vf", "scale=320:180", "-crf", 30, "dis.mp4")
    model = r"version=vmaf_v1.0.16_3d0h\:cambi.enc_width=320\:cambi.enc_height=180\:cambi.enc_bitdepth=8"
    expected = by_ffmpeg(
        "ref.y4m", "dis.mp4", model, "scale=640:360:flags=bicubic,format=yuv420p,scale,format=yuv420p10le"
    )
    assert scores_of(one_pair("ref.y4m", "dis.mp4"), "vmaf-v1")["vmaf-v1"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("width", [176, 360, 480])
def test_xpsnr_of_ten_bit_h264_is_ffmpegs_own_of_unpadded_frames(width):
    ffmpeg("-i", pattern("ref.y4m", f"{width}x272", "-strict", -1, frames=3, pixfmt="yuv420p10le"), "dis.mp4")
    ffmpeg("-i", "dis.mp4", "-strict", -1, "dis.y4m")
    command = [FFMPEG, "-i", "ref.y4m", "-i", "dis.y4m", "-lavfi", "xpsnr", "-f", "null", "-"]
    expected = float(re.search(r"XPSNR +y: (\S+)", subprocess.run(command, capture_output=True, text=True).stderr)[1])
    assert scores_of(one_pair("ref.y4m", "dis.mp4"), "xpsnr")["xpsnr"] == pytest.approx(expected, abs=1e-3)


def test_xpsnr_declines_sixteen_bits(pair):
    ffmpeg("-i", pair[0], "-pix_fmt", "yuv420p16le", "-strict", -1, "deep.y4m")
    row = rows_of(compare(one_pair("deep.y4m", pair[1]), "xpsnr"), "xpsnr").iloc[0]
    assert (row["status"], "at most 12 bits" in row["message"]) == ("not_applicable", True)


@pytest.mark.parametrize(("key", "leeway"), [("vmaf-v1", 0.05), ("ciede2000", 0.05)])
def test_a_metric_of_colour_scores_an_encode_alike_against_any_sampling_of_its_reference(key, leeway):
    grey_below = "geq=lum='p(X,Y)':cb='if(gt(Y,H/2),128,p(X,Y))':cr='if(gt(Y,H/2),128,p(X,Y))'"
    master = pattern("master.y4m", "640x360", "-vf", "gblur=2", frames=2, source="mandelbrot")
    ffmpeg("-i", master, "-vf", grey_below, "-crf", 35, "dis.mp4")
    found = []
    for chroma in (420, 422, 444):
        ffmpeg("-i", master, "-pix_fmt", f"yuv{chroma}p", "ref.y4m")
        found.append(scores_of(one_pair("ref.y4m", "dis.mp4"), key)[key])
    assert max(found) - min(found) < leeway


def test_cambi_is_told_that_video_is_pq():
    ramp = "color=s=320x180,format=yuv420p10le,geq=lum='500+floor(X/16)*2':cb=512:cr=512"
    found = {}
    for eotf, tag in (("bt1886", "bt709"), ("pq", "smpte2084")):
        ffmpeg("-f", "lavfi", "-i", f"{ramp},setparams=color_trc={tag}", "-frames:v", 1, "-c:v", "ffv1", "a.mkv")
        feature = rf"name=cambi\:enc_bitdepth=10\:eotf={eotf}"
        graph = f"split,libvmaf=model='':feature='{feature}':log_fmt=json:log_path=log.json"
        ffmpeg("-i", "a.mkv", "-lavfi", graph, "-f", "null", "-")
        (expected,) = json.loads(Path("log.json").read_text())["frames"][0]["metrics"].values()
        found[eotf] = scores_of(one_pair("", "a.mkv"), "cambi")["cambi"]
        assert found[eotf] == expected
    assert found["pq"] > found["bt1886"] + 1


@pytest.mark.parametrize("build", ["fake", "real"])
def test_an_early_cambi_is_unavailable(monkeypatch, build):
    """ffmpeg 7.0.2, from imageio-ffmpeg 0.6.0, has one. It logs its score under the bare name, whatever its options."""
    if build == "real":
        use_real(monkeypatch, "FFMPEG_7_0_2")
        monkeypatch.setenv("BENCHKIT_FFMPEG", os.environ["FFMPEG_7_0_2"])
    else:
        logged_ffmpeg(monkeypatch, 'set -- "${@//\\\\:enc_bitdepth=8/}"')
    analysis = compare(one_pair(*[pattern("a.y4m", "320x180", frames=1)] * 2), "cambi")
    row = rows_of(analysis, "cambi").iloc[0]
    assert (row["status"], "Its CAMBI is an early one" in row["message"]) == ("unavailable", True)
