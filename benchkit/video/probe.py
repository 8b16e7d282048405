"""What a video file holds, read from its first decoded frame. There is no ffprobe in the wheel."""

import functools
import re

from benchkit.errors import RefusedError
from benchkit.schema import PICTURE_SUFFIXES, RawFormat, Stream, Video
from benchkit.system import process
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
    if video.raw:
        return _raw(video, video.raw, status.st_size, role)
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
    moving = _moving_streams(video, len(headers)) or [0]
    index, *others = sorted(moving, key=lambda index: len(moving) > 1 and "(default)" not in headers[index])
    if index:
        done = _first_frames(video, index, 1)
    return _described(done, index, f"The {role} {video.path.name}").model_copy(update={"other_streams": len(others)})


def _refuse_damaged_jpeg(video: Video, role: str) -> None:
    """Pillow conceals bytes that were lost midway. ffmpeg notices most such losses."""
    with video.path.open("rb") as stream:
        if stream.read(2) != b"\xff\xd8":
            return
    reading = ["-f", "jpeg_pipe", "-i", f"file:{video.path}", "-frames:v", "1", "-f", "null", "-"]
    done = process.run([ffmpeg.executable(), "-nostdin", "-v", "error", *reading], timeout_s=300)
    if found := re.search(r"error y=\d+ x=\d+|overread \d+", done.stderr):
        raise RefusedError(f"Decoder error in the {role} {video.path.name}: it is damaged. ffmpeg: {found[0]}")


def _first_frames(video: Video, index: int, count: int) -> process.Finished:
    # `V` is video that is not cover art.
    args = ["-map", f"0:V:{index}", "-frames:v", str(count), "-vf", "showinfo=checksum=0", "-f", "null", "-"]
    command = [str(ffmpeg.executable()), "-nostdin", "-hide_banner", *ffmpeg.input_args(video), *args]
    return process.run(command, env={"AV_LOG_FORCE_NOCOLOR": "1"}, timeout_s=300)


def _video_streams(stderr: str) -> list[str]:
    """What ffmpeg says of each of the input's video streams, cover art aside."""
    about_input = stderr.split("\nStream mapping:")[0]
    streams = re.split(r"^ +Stream (?=#0:\d)", about_input, flags=re.M)[1:]
    return [text for text in streams if re.match(r"\S+ Video: ", text) and "(attached pic)" not in text]


def _moving_streams(video: Video, count: int) -> list[int]:
    """Of several streams, those that have more than one frame. An animated AVIF begins with a cover picture."""
    if count < 2:
        return []
    return [index for index in range(count) if re.search(r"\] n: +1 ", _first_frames(video, index, 2).stderr)]


def _raw(video: Video, raw: RawFormat, size: int, role: str) -> Stream:
    frame_bytes = raw_frame_bytes(raw, role)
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


def _described(done: process.Finished, index: int, name: str) -> Stream:
    info = "\n".join(re.findall(r"^\[Parsed_showinfo_0 @ \w+\] (.*)$", done.stderr, re.M))
    frame = re.search(r" fmt:(\w+) .*?sar:(\d+)/(\d+) s:(\d+)x(\d+) i:([PTB])", info)
    if not frame:
        if "matches no streams" in done.stderr:
            raise RefusedError(f"{name} has no video stream (cover art does not count).")
        if "not on whitelist" in done.stderr:
            raise RefusedError(
                f"{name} is a playlist, a misnamed picture or another file that is not plain video. "
                f"A picture's name must end in one of {' '.join(PICTURE_SUFFIXES)}."
            )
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
    header = _video_streams(done.stderr)[index]
    turned = re.search(r"^ +(?:Display Matrix|displaymatrix): rotation of (-?[\d.]+)", header, re.M)
    rotation = round(float(turned[1])) % 360 if turned else 0
    width, height, pixfmt = int(frame[4]), int(frame[5]), frame[1]
    color_range = tag("color_range")
    if is_grey(pixfmt):  # The filters take grey with no tag for full range, so only the header tells.
        stated = re.search(r"\((tv|pc)\b", header.splitlines()[0])
        color_range = stated[1] if stated else None
    return Stream(
        width=width,
        height=height,
        pixfmt=pixfmt,
        fps=fps,
        codec=codec[1] if codec else "unknown",
        sar=int(frame[2]) / int(frame[3]) if int(frame[2]) and int(frame[3]) else 1.0,
        range="pc" if color_range == "pc" or pixfmt.startswith("yuvj") or is_rgb(pixfmt) else "tv",
        matrix=None if is_rgb(pixfmt) or is_grey(pixfmt) else tag("color_space"),
        transfer=tag("color_trc"),
        scan=_SCANS[frame[6]],
        rotation=rotation,
        claimed_frames=round(seconds * fps) if seconds and fps else None,
        index=index,
        stored_size=_stored_size(header, (width, height), rotation),
        untagged_range=is_grey(pixfmt) and color_range is None,
    )


def _stored_size(header: str, shown: tuple[int, int], rotation: int) -> tuple[int, int] | None:
    """The size before the container's crop, which ffmpeg applies from version 7.1. None if there is no crop."""
    crop = re.search(r"Frame Cropping: (\d+)/(\d+)/(\d+)/(\d+)", header, re.I)
    if not crop:
        return None
    left, right, top, bottom = map(int, crop.groups())
    across, down = left + right, top + bottom
    if rotation % 180:
        across, down = down, across
    return (shown[0] + across, shown[1] + down) if across or down else None
