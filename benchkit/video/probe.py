"""What a video file holds, read from its first decoded frame. There is no ffprobe in the wheel."""

import functools
import re

from benchkit.errors import RefusedError
from benchkit.schema import RawFormat, Stream, Video
from benchkit.system import process
from benchkit.video import ffmpeg
from benchkit.video.formats import Sampling

_SCANS = {"P": "progressive", "T": "interlaced, top field first", "B": "interlaced, bottom field first"}


def check_file(video: Video, role: str) -> None:
    path = video.path
    if not path.exists():
        raise RefusedError(f"The {role} {path} does not exist. Only local files are read.")
    if not path.is_file():
        raise RefusedError(f"The {role} {path} is not a regular file.")
    if path.stat().st_size == 0:
        raise RefusedError(f"The {role} {path} is empty (0 bytes).")


def probe(video: Video, role: str = "video") -> Stream:
    check_file(video, role)
    status = video.path.stat()
    if video.raw:
        return _raw(video, video.raw, status.st_size, role)
    return _decoded(video, role, (status.st_size, status.st_ctime_ns, ffmpeg.executable()))


def _raw(video: Video, raw: RawFormat, size: int, role: str) -> Stream:
    frame_bytes = Sampling.of(raw.pixfmt, role).frame_bytes(raw.width, raw.height)
    if size % frame_bytes:
        raise RefusedError(
            f"The {role} {video.path.name} has {size} bytes, which is not a whole number of "
            f"{raw.width}x{raw.height} {raw.pixfmt} frames ({frame_bytes} bytes each, so "
            f"{size / frame_bytes:.2f} frames). The size or format is wrong, or the file is truncated."
        )
    fps = None if "fps" in raw.assumed else raw.fps
    return Stream(
        width=raw.width,
        height=raw.height,
        pixfmt=raw.pixfmt,
        fps=fps,
        codec="rawvideo",
        claimed_frames=size // frame_bytes,
    )


@functools.lru_cache(maxsize=256)
def _decoded(video: Video, role: str, _version: object) -> Stream:
    # `V` is video that is not cover art.
    args = ["-map", "0:V:0", "-frames:v", "1", "-vf", "showinfo=checksum=0", "-f", "null", "-"]
    command = [str(ffmpeg.executable()), "-nostdin", "-hide_banner", *ffmpeg.input_args(video), *args]
    done = process.run(command, env={"AV_LOG_FORCE_NOCOLOR": "1"}, timeout_s=300)
    name = f"The {role} {video.path.name}"
    info = "\n".join(re.findall(r"^\[Parsed_showinfo_0 @ \w+\] (.*)$", done.stderr, re.M))
    frame = re.search(r" fmt:(\w+) .*?sar:(\d+)/(\d+) s:(\d+)x(\d+) i:([PTB])", info)
    if not frame:
        if "matches no streams" in done.stderr:
            raise RefusedError(f"{name} has no video stream (cover art does not count).")
        if "not on whitelist" in done.stderr:
            raise RefusedError(f"{name} is a playlist, a picture or another file that is not plain video.")
        raise RefusedError(f"{name} cannot be decoded as video. ffmpeg: {done.last_words[-300:]}")

    def tag(label: str) -> str | None:
        found = re.search(rf"{label}:(\S+)", info)
        return found[1] if found and found[1] not in ("unknown", "reserved") else None

    rate = re.search(r"config in .*frame_rate: ([1-9]\d*)/([1-9]\d*)", info)
    fps = int(rate[1]) / int(rate[2]) if rate else None
    if fps == 25 and re.search(r"^Input #0, (h264|hevc|vvc|obu|av1|m4v),", done.stderr, re.M):
        fps = None  # What ffmpeg says of a bare bitstream whenever it is unsure.
    clock = re.search(r"^  Duration: (\d+):(\d+):([\d.]+)", done.stderr, re.M)
    seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]) if clock else None
    codec = re.search(r"^  Stream #0:\d+ -> #0:0 \((\w+)", done.stderr, re.M)
    turned = re.search(r"^ +(?:Display Matrix|displaymatrix): rotation of (-?[\d.]+)", done.stderr, re.M)
    return Stream(
        width=int(frame[4]),
        height=int(frame[5]),
        pixfmt=frame[1],
        fps=fps,
        codec=codec[1] if codec else "unknown",
        sar=int(frame[2]) / int(frame[3]) if int(frame[2]) and int(frame[3]) else 1.0,
        range="pc" if tag("color_range") == "pc" or frame[1].startswith("yuvj") else "tv",
        matrix=tag("color_space"),
        transfer=tag("color_trc"),
        scan=_SCANS[frame[6]],
        rotation=round(float(turned[1])) % 360 if turned else 0,
        claimed_frames=round(seconds * fps) if seconds and fps else None,
    )
