"""Pictures, as an ordinary viewer shows them. Each is scored as a clip of one frame.

Pillow decodes them, because ffmpeg's JPEG decoder rounds otherwise and ignores colour profiles.
"""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from benchkit.errors import RefusedError

_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "TIFF", "PPM")


@contextlib.contextmanager
def _opened(path: Path, role: str) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(path, formats=_FORMATS)
        with image:
            yield image
    except UnidentifiedImageError:
        raise RefusedError(f"The {role} {path.name} is not a picture that can be read.") from None
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise RefusedError(f"The {role} {path.name} is damaged, truncated or too large: {error}") from error


def is_animated(path: Path, role: str) -> bool:
    """ffmpeg reads animations. A JPEG's further pictures are previews, and a TIFF's are pages."""
    with _opened(path, role) as image:
        return image.format in ("PNG", "WEBP", "AVIF") and getattr(image, "n_frames", 1) > 1


def _in_srgb(image: Image.Image, profile: bytes | None, steps: list[str]) -> Image.Image:
    if profile:
        own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        name = ImageCms.getProfileDescription(own).strip()
        if "srgb" not in name.lower():
            converted = ImageCms.profileToProfile(image, own, ImageCms.createProfile("sRGB"), outputMode="RGB")
            steps.append(f"converted to sRGB from its colour profile ({name})")
            return converted or image
    if image.mode == "CMYK":
        steps.append("converted from CMYK with no profile")
    return image.convert("RGB")


def shown(path: Path, role: str = "picture") -> tuple[Image.Image, list[str]]:
    """The picture in 8-bit sRGB, and the steps that it took."""
    steps: list[str] = []
    with _opened(path, role) as opened:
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
            image = _in_srgb(image, opened.info.get("icc_profile"), steps)
        except ImageCms.PyCMSError as error:
            raise RefusedError(f"The colour profile of the {role} {path.name} cannot be applied: {error}") from error
    if alpha is not None and np.asarray(alpha).min() < 255:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
        steps.append("its transparent parts shown over white")
    return image, steps
