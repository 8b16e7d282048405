"""Pictures are scored as a viewer shows them."""

import struct
from pathlib import Path

import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import benchkit
from benchkit.schema import Pair, Video
from benchkit.system.cache import Cache
from benchkit.video import pictures, stills
from tests.support import (
    compare,
    ffmpeg,
    one_pair,
    pattern,
    scores_of,
)
from tests.videos import by_ffmpeg

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


# Its one parametric curve, which the three channels share, becomes a gamma of 1. Its name still says sRGB.
_CURVE = SRGB.index(b"para") + 8


LINEAR = SRGB[:_CURVE] + struct.pack(">HHI", 0, 0, 1 << 16) + SRGB[_CURVE + 8 :]


LIGHT, CODED = (64, 13, 200), (137, 64, 229)  # One colour in linear light, and in sRGB


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    ref, dis = pattern(folder / "ref.y4m", frames=24), pattern(folder / "dis.mp4", "128x72", "-crf", 36, frames=24)
    return ref, dis, by_ffmpeg(ref, dis)


def save(name, colour, transfer=None, primaries=1, mode="RGB", **more):
    tags = PngImagePlugin.PngInfo()
    if transfer is not None:
        tags.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    Image.new(mode, (64, 64), colour).save(name, pnginfo=tags, **more)
    return name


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


@pytest.mark.parametrize(
    "tags",
    [{"icc_profile": LINEAR}, {"transfer": 8}, {"transfer": 8, "icc_profile": SRGB}],
    ids=["icc", "cicp", "both"],
)
def test_linear_light_is_converted_whatever_its_profile_is_called(tags):
    assert scores_of(one_pair(save("ref.png", CODED), save("dis.png", LIGHT, **tags)), "psnr") == {"psnr": 60}


@pytest.mark.parametrize(("mode", "colour"), [("RGB", CODED), ("L", 137)])
def test_a_profile_with_no_effect_is_not_applied_whatever_it_is_called(mode, colour, tmp_path):
    renamed = SRGB.replace("sRGB".encode("utf-16-be"), "Mine".encode("utf-16-be"))
    image, steps = pictures.shown(tmp_path / save("a.png", colour, mode=mode, icc_profile=renamed))
    assert (image.convert(mode).getpixel((0, 0)), steps) == (colour, [])


@pytest.mark.parametrize("transfer", [1, 2, 13])
def test_a_displays_transfer_function_is_taken_as_srgb(transfer, tmp_path):
    image, steps = pictures.shown(tmp_path / save("a.png", CODED, transfer))
    assert (image.getpixel((0, 0)), steps) == (CODED, [])


@pytest.mark.parametrize("transfer", [5, 9, 10, 17])
def test_any_other_transfer_function_is_refused(transfer):
    with pytest.raises(benchkit.RefusedError, match=f"transfer function {transfer} "):
        benchkit.score(save("ref.png", CODED), save("dis.png", CODED, transfer))


@pytest.mark.parametrize(
    ("name", "pixfmt"),
    [("a.png", "rgb48be"), ("a.png", "rgba64be"), ("a.png", "gray16be"), ("a.png", "ya16be"), ("a.tif", "rgb48le")],
)
def test_lost_depth_is_said(name, pixfmt):
    ffmpeg("-i", save("ref.png", (137,) * 3), "-pix_fmt", pixfmt, name)
    said = compare(one_pair("ref.png", name), "psnr").scores["conversions"].item()
    assert said.count("depth reduced from 16 to 8 bits") == 1


def test_what_was_cached_of_a_misread_picture_is_not_served(monkeypatch, tmp_path):
    manifest = one_pair(save("ref.png", CODED), save("dis.png", LIGHT, icc_profile=LINEAR))
    pair = Pair(dis=Video(path=tmp_path / "dis.png"))

    def seen():
        (still,) = stills.files(pair, "dis", [0], Cache.at())
        return scores_of(manifest, "psnr")["psnr"] == 60, tuple(stills.read(still)[0, 0])

    with monkeypatch.context() as earlier:
        earlier.setattr(pictures, "_in_srgb", lambda image, *_: image)
        earlier.setattr("benchkit.video.pairing.REVISION", 1)
        assert seen() == (False, LIGHT)
    (tmp_path / "dis.png").touch()  # So that this process probes it again
    assert seen() == (True, CODED)


def test_a_huge_picture_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (13_000, 13_000)).save(tmp_path / "huge.png")
    with pytest.raises(benchkit.RefusedError, match="over 80,000,000 pixels"):
        benchkit.score(tmp_path / "huge.png", tmp_path / "huge.png")
