"""Pixel formats, and the geometry of headerless video."""

import re
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from pydantic import ValidationError

from benchkit.errors import RefusedError
from benchkit.schema import PICTURE_SUFFIXES, RawFormat, Video, first_problem

# Luma samples per chroma sample, across and down.
_SUBSAMPLING = {"410": (4, 4), "411": (4, 1), "420": (2, 2), "422": (2, 1), "440": (1, 2), "444": (1, 1)}
_PACKED = {"nv12": ("420", 8), "nv21": ("420", 8), "p010le": ("420", 10), "uyvy422": ("422", 8), "yuyv422": ("422", 8)}


def is_rgb(pixfmt: str) -> bool:
    return bool(re.search("rgb|bgr|gbr|pal8", pixfmt))


def is_grey(pixfmt: str) -> bool:
    return bool(re.match("gray|ya[0-9]|mono", pixfmt))


def depth_of(pixfmt: str) -> int:
    """Bits per sample, of YUV, RGB or grey."""
    if not is_rgb(pixfmt) and not is_grey(pixfmt):
        return Sampling.of(pixfmt).depth
    if stated := re.search(r"(9|1[0246])[lb]e$", pixfmt):
        return int(stated[1])
    return 16 if re.search("48|64|f32", pixfmt) else 8


@dataclass(frozen=True)
class Sampling:
    chroma: str
    depth: int

    @classmethod
    def of(cls, pixfmt: str, role: str = "video") -> "Sampling":
        if planar := re.fullmatch(r"yuv[ja]?(410|411|420|422|440|444)p(?:(9|1[0246])[lb]e)?", pixfmt):
            return cls(planar[1], int(planar[2] or 8))
        if pixfmt in _PACKED:
            return cls(*_PACKED[pixfmt])
        if is_rgb(pixfmt):
            raise RefusedError(
                f"The {role} is raw RGB ({pixfmt}), which has no tags to say how it becomes YUV. "
                "Use the YUV frames that the encoder was given."
            )
        raise RefusedError(f"The {role} has the unsupported pixel format {pixfmt!r}; use planar YUV.")

    @classmethod
    def holding(cls, *samplings: "Sampling") -> "Sampling":
        """The smallest format that libvmaf reads and that loses nothing from any of `samplings`."""
        across, down = (min(_SUBSAMPLING[s.chroma][axis] for s in samplings) for axis in (0, 1))
        deepest = max(s.depth for s in samplings)
        chroma = "444" if across == 1 else "422" if down == 1 else "420"
        return cls(chroma, next(depth for depth in (8, 10, 12, 16) if depth >= deepest))

    @property
    def pixfmt(self) -> str:
        return f"yuv{self.chroma}p" + (f"{self.depth}le" if self.depth > 8 else "")

    def frame_bytes(self, width: int, height: int) -> int:
        across, down = _SUBSAMPLING[self.chroma]
        samples = width * height + 2 * ceil(width / across) * ceil(height / down)
        return samples * (2 if self.depth > 8 else 1)


def raw_frame_bytes(raw: RawFormat, role: str) -> int:
    if grey := re.fullmatch(r"gray((9|1[0246])le)?", raw.pixfmt):
        return raw.width * raw.height * (2 if grey[1] else 1)
    return Sampling.of(raw.pixfmt, role).frame_bytes(raw.width, raw.height)


def full_pixfmt(text: str) -> str:
    """ffmpeg's name for a format that may be written as `420`, `420p10`, `yuv420p10` or, for grey, `400`."""
    text = re.sub("^gr[ae]y", "400", text.strip().lower())
    if short := re.fullmatch(r"(?:yuv|i)?(4[0-4][0-4])p?(8|9|1[0246])?(?:le)?", text):
        return Sampling(short[1], int(short[2] or 8)).pixfmt.replace("yuv400p", "gray")
    return text


def _stated(name: str, pattern: str, what: str) -> str:
    """The word of the name that fits the pattern, or an empty string."""
    found = sorted(set(re.findall(rf"(?:^|[_.\- ]){pattern}(?=$|[_.\- ])", name.lower())))
    if len(found) > 1:
        raise RefusedError(f"The name {name!r} states more than one {what}: {' and '.join(found)}.")
    return "".join(found)


def size_in(name: str) -> tuple[int, int] | None:
    width, _, height = _stated(name, r"(\d+x\d+)p?", "size").partition("x")
    return (int(width), int(height)) if width else None


def pixfmt_in(name: str) -> str | None:
    deep = "(?:yuv4[0-4][0-4]p|gr[ae]y)(?:9|1[0246])(?:le)?"
    if whole := _stated(name, f"({deep}|{'|'.join(_PACKED)}|rgb24|bgr24|gbrp)", "pixel format"):
        return full_pixfmt(whole)
    depth = _stated(name, r"(8|1[0246])-?bits?", "bit depth")
    chroma = _stated(name, r"(?:yuv|i|p)?(42[02]|444)", "chroma format")
    chroma = chroma or _stated(name, r"yuv(4[0-4][0-4])p?", "chroma format")
    if not chroma and (word := _stated(name, "(400|gr[ae]y)", "chroma format")):  # Or a bitrate, or a title
        raise RefusedError(
            f"The {word} in the name {name!r} may mean that the video is grey. Give --pixfmt, or the manifest's "
            "pixfmt, or put the format in the name, as _yuv400p or _yuv420p."
        )
    return full_pixfmt(f"{chroma or 420}p{depth or 8}") if depth or chroma else None


def fps_in(name: str) -> float | None:
    rate = _stated(name, r"(\d+(?:\.\d+)?)fps", "frame rate")
    return float(rate) if rate else None


def is_raw(path: Path) -> bool:
    return path.suffix.lower() in (".yuv", ".raw")


def locate(
    path: str | Path,
    *,
    width: int | None = None,
    height: int | None = None,
    pixfmt: str | None = None,
    fps: float | None = None,
) -> Video:
    """A video file. A raw one takes its geometry from the arguments, else from its name."""
    path = Path(path).absolute()
    if not is_raw(path):
        return Video(path=path)
    size = (width, height) if width is not None and height is not None else size_in(path.stem)
    if size is None:
        raise RefusedError(
            f"{path.name} is raw video of unknown size. Give its width and height, "
            "or put _WxH in its name; a size is never guessed."
        )
    pixfmt = full_pixfmt(pixfmt) if pixfmt else pixfmt_in(path.stem)
    fps = fps_in(path.stem) if fps is None else fps
    assumed = tuple(name for name, value in (("pixfmt", pixfmt), ("fps", fps)) if value is None)
    fps = 24.0 if fps is None else fps
    try:
        raw = RawFormat(width=size[0], height=size[1], pixfmt=pixfmt or "yuv420p", fps=fps, assumed=assumed)
    except ValidationError as error:
        raise RefusedError(f"{path.name}: {first_problem(error)}") from error
    return Video(path=path, raw=raw)


def has_picture_suffix(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES
