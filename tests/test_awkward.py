"""Awkward videos and pictures, made from synthetic footage. Each must score as its plain twin does, or say why not."""

import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

import benchkit
from tests.support import FFMPEG, ffmpeg, one_pair, pattern, scores_of

LOSSLESS = ("-c:v", "ffv1")


def by_ffmpeg(ref, dis, model="version=vmaf_v0.6.1", convert="null"):
    """VMAF by a plain ffmpeg command, of videos that need no care."""
    graph = f"[0]settb=1/25,setpts=N,{convert}[d];[1]settb=1/25,setpts=N,{convert}[r];[d][r]libvmaf=model='{model}'"
    done = subprocess.run(
        [FFMPEG, "-i", dis, "-i", ref, "-lavfi", graph, "-f", "null", "-"], capture_output=True, text=True
    )
    return float(re.search(r"VMAF score: (\S+)", done.stderr)[1])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    ref, dis = pattern(folder / "ref.y4m", frames=24), pattern(folder / "dis.mp4", "128x72", "-crf", 36, frames=24)
    return ref, dis, by_ffmpeg(ref, dis)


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


def test_a_cut_between_key_frames_is_scored_and_real_damage_is_named():
    pattern("whole.ts", "128x72", "-c:v", "libx264", "-g", 12, "-bf", 0, "-crf", 10, frames=48)
    data = Path("whole.ts").read_bytes()
    Path("cut.ts").write_bytes(data[len(data) // 188 // 3 * 188 :])
    ffmpeg("-v", "quiet", "-i", "cut.ts", "-fps_mode", "passthrough", "seen.y4m")
    ffmpeg("-i", "seen.y4m", "-crf", 36, "dis.mp4")
    assert benchkit.score("cut.ts", "dis.mp4").vmaf == pytest.approx(by_ffmpeg("seen.y4m", "dis.mp4"), abs=1e-4)

    data = bytearray(Path("dis.mp4").read_bytes())
    middle = data.index(b"moov") * 3 // 4
    data[middle : middle + 300] = np.random.default_rng(0).bytes(300)
    Path("broken.mp4").write_bytes(data)
    with pytest.raises(benchkit.RefusedError, match=r"broken\.mp4.*damaged"):
        benchkit.score("cut.ts", "broken.mp4")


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


def test_an_animation_is_scored_and_not_its_cover_picture(plain):
    for name, quality in (("ref.avif", 95), ("dis.avif", 30)):
        ffmpeg("-i", plain[0], "-frames:v", 4, "%d.png")
        first, *rest = (Image.open(f"{number}.png") for number in range(1, 5))
        first.save(name, save_all=True, append_images=rest, quality=quality, speed=10)
    assert len(benchkit.score("ref.avif", "dis.avif").frames) == 4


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


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "avif"])
def test_a_picture_has_the_pixels_that_a_viewer_shows(plain, suffix):
    ffmpeg("-i", plain[0], "-frames:v", 1, "frame.png")
    turn_back = Image.Exif()
    turn_back[0x0112] = 6
    Image.open("frame.png").rotate(90, expand=True).save(f"dis.{suffix}", exif=turn_back)
    ImageOps.exif_transpose(Image.open(f"dis.{suffix}")).convert("RGB").save("shown.png")
    error = benchkit.metric(lambda ref, dis: abs(ref - dis).max(), name="error", planes="rgb")
    assert scores_of(one_pair("shown.png", f"dis.{suffix}"), "psnr", error) == {"psnr": 60, "error": 0}
    assert len(benchkit.score("frame.png", f"dis.{suffix}").frames) == 1


def test_a_truncated_picture_is_refused(plain):
    ffmpeg("-i", plain[0], "-frames:v", 1, "whole.jpg")
    Path("half.jpg").write_bytes(Path("whole.jpg").read_bytes()[:1500])
    with pytest.raises(benchkit.RefusedError, match=r"half\.jpg is damaged"):
        benchkit.score("whole.jpg", "half.jpg")


def test_a_jpeg_that_lost_bytes_midway_is_refused(plain):
    ffmpeg("-i", plain[0], "-frames:v", 1, "frame.png")
    Image.open("frame.png").save("whole.jpg", quality=95)
    whole = Path("whole.jpg").read_bytes()
    Path("holed.jpg").write_bytes(whole[:-1500] + whole[-300:])
    with pytest.raises(benchkit.RefusedError, match=r"holed\.jpg: it is damaged"):
        benchkit.score("whole.jpg", "holed.jpg")


def test_a_pictures_gamma_is_obeyed_and_hdr_is_refused():
    def save(name, level, *chunk):
        tags = PngImagePlugin.PngInfo()
        if chunk:
            tags.add(*chunk)
        Image.new("RGB", (64, 64), (level,) * 3).save(name, pnginfo=tags)

    save("plain.png", 136)
    save("linear.png", 64, b"gAMA", struct.pack(">I", 100_000))  # 255 * (64 / 255) ** (1 / 2.2) is 136.03.
    save("video.png", 136, b"gAMA", struct.pack(">I", 50_994))  # As ffmpeg 4.4 writes a frame of BT.709 video
    save("hdr.png", 136, b"cICP", bytes([9, 16, 0, 1]))
    for name in ("linear.png", "video.png"):
        assert scores_of(one_pair("plain.png", name), "psnr") == {"psnr": 60}
    with pytest.raises(benchkit.RefusedError, match=r"hdr\.png is tagged as HDR \(PQ\)"):
        benchkit.score("plain.png", "hdr.png")


def test_a_second_video_stream_and_a_gap_between_segments_are_named(plain):
    ffmpeg("-i", plain[1], "-i", plain[1], "-map", 0, "-map", 1, "-c", "copy", "two.mkv")
    assert "has 2 video streams" in " ".join(benchkit.score(plain[0], "two.mkv").warnings)
    ffmpeg("-i", plain[0], "-g", 12, "-c:v", "libx264", "-f", "segment", "-segment_frames", 12, "%d.ts")
    Path("joined.ts").write_bytes(Path("0.ts").read_bytes() + Path("1.ts").read_bytes())
    with pytest.raises(benchkit.RefusedError, match=r"joined\.ts has a gap"):
        benchkit.score(plain[0], "joined.ts")
    ffmpeg("-i", "joined.ts", "-c", "copy", "joined.mp4")
    assert len(benchkit.score(plain[0], "joined.mp4").frames) == 24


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


def test_a_reference_that_is_a_fifth_of_its_encodes_size_is_doubted():
    ref = pattern("ref.mp4", "320x180", "-crf", 4, frames=24, source="mandelbrot")
    ffmpeg("-i", ref, "-crf", 22, "dis.mp4")
    assert benchkit.score(ref, "dis.mp4").warnings == []
    assert "swapped" in " ".join(benchkit.score("dis.mp4", ref).warnings)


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


def test_vp9_that_was_cut_before_a_key_frame_is_scored():
    pattern("whole.webm", "128x72", "-g", 12, "-deadline", "realtime", frames=30)
    ffmpeg("-i", "whole.webm", "-ss", 0.2, "-c", "copy", "-copyinkf", "cut.webm")
    ffmpeg("-i", "whole.webm", "-vf", "trim=start_frame=12", "-fps_mode", "passthrough", "-crf", 30, "dis.mp4")
    assert len(benchkit.score("cut.webm", "dis.mp4").frames) == 18


def test_the_ladder_of_an_odd_sized_reference_is_scored():
    pattern("refs/odd.y4m", "160x96", "-vf", "scale=161:97,setsar=0", frames=2)
    assert 25 < scores_of("refs", "psnr", crfs=[20])["psnr"] < 60
