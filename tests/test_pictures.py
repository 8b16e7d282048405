"""A picture's colours are what its profile or its tags make of its samples."""

import struct

import pytest
from PIL import Image, ImageCms, PngImagePlugin

import benchkit
from benchkit.schema import Pair, Video
from benchkit.system.cache import Cache
from benchkit.video import pictures, stills
from tests.support import compare, ffmpeg, one_pair, scores_of

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Its one parametric curve, which the three channels share, becomes a gamma of 1. Its name still says sRGB.
_CURVE = SRGB.index(b"para") + 8
LINEAR = SRGB[:_CURVE] + struct.pack(">HHI", 0, 0, 1 << 16) + SRGB[_CURVE + 8 :]
LIGHT, CODED = (64, 13, 200), (137, 64, 229)  # One colour in linear light, and in sRGB


def save(name, colour, transfer=None, primaries=1, mode="RGB", **more):
    tags = PngImagePlugin.PngInfo()
    if transfer is not None:
        tags.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    Image.new(mode, (64, 64), colour).save(name, pnginfo=tags, **more)
    return name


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
