"""What a video file holds, read from its first decoded frame. There is no ffprobe in the wheel."""

import functools
import re
from fractions import Fraction

from benchkit.errors import RefusedError
from benchkit.schema import PICTURE_SUFFIXES, Stream, Video
from benchkit.system import privacy, process
from benchkit.video import ffmpeg
from benchkit.video.formats import has_picture_suffix, is_grey, is_rgb, raw_frame_bytes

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
    if raw := video.raw:
        frame_bytes = raw_frame_bytes(raw, role)
        frames, rest = divmod(status.st_size, frame_bytes)
        if rest:
            raise RefusedError(
                f"The {role} {video.path.name} has {status.st_size} bytes, which is not a whole number of "
                f"{raw.width}x{raw.height} {raw.pixfmt} frames ({frame_bytes} bytes each, so "
                f"{status.st_size / frame_bytes:.2f} frames). The size or format is wrong, or the file is truncated."
            )
        fps = None if "fps" in raw.assumed else raw.fps
        return Stream.model_validate(dict(raw, fps=fps, codec="rawvideo", claimed_frames=frames))
    return _probed(video, role, (status.st_size, status.st_ctime_ns, ffmpeg.executable()))


@functools.lru_cache(maxsize=8192)
def _probed(video: Video, role: str, _version: object) -> Stream:
    if has_picture_suffix(video.path):
        from benchkit.video import pictures

        if not pictures.is_animated(video.path, role):
            image, steps = pictures.shown(video.path, role)
            _refuse_damaged_jpeg(video, role)
            return Stream(
                width=image.width,
                height=image.height,
                pixfmt="rgb24",
                fps=None,
                codec="picture",
                range="pc",
                claimed_frames=1,
                picture_steps=tuple(steps),
            )
    done = _first_frames(video, 0, 1)
    headers = _video_streams(done.stderr)
    # Of several streams, only those with a second frame count. An animated AVIF begins with a cover picture.
    several = range(len(headers)) if len(headers) > 1 else ()
    moving = [index for index in several if re.search(r"\] n: +1 ", _first_frames(video, index, 2).stderr)]
    index = min(moving, key=lambda index: "(default)" not in headers[index], default=0)
    if index:
        done = _first_frames(video, index, 1)
    return _described(done, index, len(moving[1:]), f"The {role} {video.path.name}")


def _look(*args: str) -> process.Finished:
    return process.run([ffmpeg.executable(), "-nostdin", *args, *ffmpeg.DISCARD], env=ffmpeg.QUIET, timeout_s=300)


def _refuse_damaged_jpeg(video: Video, role: str) -> None:
    """Pillow conceals bytes that were lost midway. ffmpeg notices most such losses."""
    with video.path.open("rb") as stream:
        if stream.read(2) != b"\xff\xd8":
            return
    done = _look("-v", "error", "-f", "jpeg_pipe", "-i", f"file:{video.path}", "-frames:v", "1")
    if found := re.search(r"error y=\d+ x=\d+|overread \d+", done.stderr):
        raise RefusedError(f"Decoder error in the {role} {video.path.name}: it is damaged. ffmpeg: {found[0]}")


def _first_frames(video: Video, index: int, count: int) -> process.Finished:
    # `V` is video that is not cover art.
    args = ["-map", f"0:V:{index}", "-frames:v", str(count), "-vf", "showinfo=checksum=0"]
    return _look("-hide_banner", *ffmpeg.input_args(video), *args)


def _video_streams(stderr: str) -> list[str]:
    """What ffmpeg says of each of the input's video streams, cover art aside."""
    about_input = stderr.split("\nStream mapping:")[0]
    streams = re.split(r"^ +Stream (?=#0:\d)", about_input, flags=re.M)[1:]
    return [text for text in streams if re.match(r"\S+ Video: ", text) and "(attached pic)" not in text]


def _described(done: process.Finished, index: int, other_streams: int, name: str) -> Stream:
    info = "\n".join(re.findall(r"^\[Parsed_showinfo_0 @ \w+\] (.*)$", done.stderr, re.M))
    frame = re.search(r" fmt:(\w+) .*?sar:(\d+/\d+) s:(\d+)x(\d+) i:([PTB])", info)
    if not frame:
        if "matches no streams" in done.stderr:
            raise RefusedError(f"{name} has no video stream (cover art does not count).")
        if "not on whitelist" in done.stderr:
            raise RefusedError(
                f"{name} is a playlist, a misnamed picture or another file that is not plain video. "
                f"A picture's name must end in one of {' '.join(PICTURE_SUFFIXES)}."
            )
        raise RefusedError(f"{name} cannot be decoded as video. ffmpeg: {privacy.quoted(done.last_words[-300:])}")

    def tag(label: str) -> str | None:
        value = _group(rf"{label}:(\S+)", info)
        return None if value in ("unknown", "reserved") else value

    rate = _group(r"config in .*frame_rate: ([1-9]\d*/[1-9]\d*)", info)
    fps = float(Fraction(rate)) if rate else None
    if fps == 25 and _group(r"^Input #0, (h264|hevc|vvc|obu|av1|m4v),", done.stderr):
        fps = None  # What ffmpeg says of a bare bitstream whenever it is unsure.
    clock = re.search(r"^  Duration: (\d+):(\d+):([\d.]+)", done.stderr, re.M)
    seconds = clock and int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
    header = _video_streams(done.stderr)[index]
    rotation = round(float(_group(r"^ +(?:Display Matrix|displaymatrix): rotation of (-?[\d.]+)", header) or 0)) % 360
    pixfmt, sar, width, height, scan = frame.groups()
    color_range = tag("color_range")
    if is_grey(pixfmt):  # The filters take grey with no tag for full range, so only the header tells.
        color_range = _group(r"\A.*?\((tv|pc)\b", header)
    return Stream(
        width=int(width),
        height=int(height),
        pixfmt=pixfmt,
        fps=fps,
        codec=_group(r"^  Stream #0:\d+ -> #0:0 \((\w+)", done.stderr) or "unknown",
        sar=float(Fraction(sar)) if re.match(r"[1-9]\d*/[1-9]", sar) else 1.0,
        range="pc" if color_range == "pc" or pixfmt.startswith("yuvj") or is_rgb(pixfmt) else "tv",
        matrix=None if is_rgb(pixfmt) or is_grey(pixfmt) else tag("color_space"),
        transfer=tag("color_trc"),
        scan=_SCANS[scan],
        rotation=rotation,
        claimed_frames=round(seconds * fps) if seconds and fps else None,
        index=index,
        other_streams=other_streams,
        stored_size=_stored_size(header, int(width), int(height), rotation),
        untagged_range=is_grey(pixfmt) and not color_range,
    )


def _group(pattern: str, text: str) -> str | None:
    return next(iter(re.findall(pattern, text, re.M)), None)


def _stored_size(header: str, width: int, height: int, rotation: int) -> tuple[int, int] | None:
    """The size before the container's crop, which ffmpeg applies from version 7.1. None if there is no crop."""
    left, right, top, bottom = map(int, (_group(r"(?i)Frame Cropping: ([\d/]+)", header) or "0/0/0/0").split("/"))
    across, down = left + right, top + bottom
    if rotation % 180:
        across, down = down, across
    return (width + across, height + down) if across or down else None
