"""Pictures, as an ordinary viewer shows them. Each is scored as a clip of one frame.

Pillow decodes them, because ffmpeg's JPEG decoder rounds otherwise and ignores colour profiles.
"""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from benchkit.errors import RefusedError
from benchkit.system import privacy

_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "TIFF", "PPM")
_MOST_PIXELS = 80_000_000  # Scoring takes about 15 bytes of memory for each.
# The H.273 primaries and transfer function, which Pillow does not read
_CODING_TAGS = {"PNG": rb"\0\0\0\x04cICP(.)(.)", "AVIF": rb"colrnclx\0(.)\0(.)"}
# H.273's transfer functions. The first are those that a display shows as it does sRGB, or that say nothing.
_LIKE_SRGB = (0, 1, 2, 4, 6, 7, 11, 12, 13, 14, 15)
_LINEAR = 8
_HDR = {16: "PQ", 18: "HLG"}
_WIDE_GAMUTS = {9: "BT.2020", 11: "DCI-P3", 12: "Display P3"}


@contextlib.contextmanager
def _opened(path: Path, role: str) -> Iterator[ImageFile.ImageFile]:
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(path, formats=_FORMATS)
        with image:
            if image.width * image.height > _MOST_PIXELS:
                raise RefusedError(
                    f"The {role} {path.name} has over {_MOST_PIXELS:,} pixels. Crop it or scale it down."
                )
            yield image
    except UnidentifiedImageError:
        raise RefusedError(f"The {role} {path.name} is not a picture that can be read.") from None
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise RefusedError(
            f"The {role} {path.name} is damaged, truncated or too large: {privacy.quoted(error)}"
        ) from error


def is_animated(path: Path, role: str) -> bool:
    """ffmpeg reads animations. A JPEG's further pictures are previews, and a TIFF's are pages."""
    with _opened(path, role) as image:
        return image.format in ("PNG", "WEBP", "AVIF") and getattr(image, "n_frames", 1) > 1


def _is_linear(path: Path, role: str, opened: Image.Image) -> bool:
    """Whether its tags say linear light. Refuses a picture whose tags name colours that sRGB cannot stand for."""
    pattern = _CODING_TAGS.get(opened.format or "")
    with path.open("rb") as stream:
        found = pattern and re.search(pattern, stream.read(1 << 16), re.S)
    if not found:
        return False
    primaries, transfer = map(ord, found.groups())
    if transfer in _HDR:
        what = f"HDR ({_HDR[transfer]})"
    elif transfer not in (*_LIKE_SRGB, _LINEAR):
        what = f"having the transfer function {transfer} of H.273"
    elif primaries in _WIDE_GAMUTS and (transfer == _LINEAR or not opened.info.get("icc_profile")):
        what = f"{_WIDE_GAMUTS[primaries]}, with no colour profile"
    else:
        return transfer == _LINEAR
    raise RefusedError(f"The {role} {path.name} is tagged as {what}. Pictures are scored in sRGB, so convert it first.")


def _converted(image: Image.Image, profile: ImageCms.ImageCmsProfile) -> Image.Image:
    return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image


def _is_srgb(profile: ImageCms.ImageCmsProfile) -> bool:
    """Whether it changes a grid of colours by no more than rounding, which sets sRGB's many profiles apart."""
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    grid = Image.fromarray(colours).convert({"GRAY": "L", "CMYK": "CMYK"}.get(profile.profile.xcolor_space, "RGB"))
    return np.allclose(np.asarray(_converted(grid, profile)), np.asarray(grid.convert("RGB")), rtol=0, atol=1)


def _in_srgb(image: Image.Image, profile: bytes | None, steps: list[str]) -> Image.Image:
    if profile and not _is_srgb(own := ImageCms.ImageCmsProfile(io.BytesIO(profile))):
        steps.append(f"converted to sRGB from its colour profile ({ImageCms.getProfileDescription(own).strip()})")
        return _converted(image, own)
    if image.mode == "CMYK":
        steps.append("converted from CMYK with no profile")
    return image.convert("RGB")


def shown(path: Path, role: str = "picture") -> tuple[Image.Image, list[str]]:
    """The picture in 8-bit sRGB, and the steps that it took."""
    steps: list[str] = []
    with _opened(path, role) as opened:
        is_linear, info = _is_linear(path, role, opened), opened.info
        profile = None if is_linear else info.get("icc_profile")  # The tag overrules it.
        if re.search(r";16[BLN]", str(opened.tile)):  # Only the decoder's raw mode tells of 16-bit colour.
            steps.append("depth reduced from 16 to 8 bits")
        if opened.format == "TIFF" and (pages := getattr(opened, "n_frames", 1)) > 1:
            steps.append(f"the first of its {pages} pages")
        if opened.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            steps.append("turned by its Exif orientation")
        image = ImageOps.exif_transpose(opened)
        if image.mode == "F":
            raise RefusedError(f"The {role} {path.name} holds floating-point samples, which have no usual range.")
        if image.mode.startswith("I"):
            # Pillow would clip 16-bit grey at 255.
            image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
        alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
        if image.mode in ("1", "LA"):
            image = image.convert("L")
        elif image.mode not in ("L", "CMYK", "RGB"):
            image = image.convert("RGBA").convert("RGB")
        try:
            image = _in_srgb(image, profile, steps)
        except ImageCms.PyCMSError as error:
            raise RefusedError(f"The colour profile of the {role} {path.name} cannot be applied: {error}") from error
    levels, gamma = np.arange(256) / 255, info.get("gamma")
    if is_linear:  # By the curve of IEC 61966-2-1
        levels = np.where(levels <= 0.0031308, 12.92 * levels, 1.055 * levels ** (1 / 2.4) - 0.055)
        steps.append("converted to sRGB from linear light")
    # A PNG's gamma counts only if it is far from a display's. Some tools write one of 0.51 or 0.56 that others drop,
    # which would set a picture apart from its own copy.
    elif gamma and abs((exponent := 1 / (2.2 * gamma)) - 1) >= 0.25 and not {"srgb", "icc_profile"} & info.keys():
        levels **= exponent
        steps.append(f"converted to sRGB from its gamma of {gamma:.3g}")
    image = image.point([round(255 * level) for level in levels] * 3)
    if alpha is not None and np.asarray(alpha).min() < 255:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
        steps.append("its transparent parts shown over white")
    return image, steps
