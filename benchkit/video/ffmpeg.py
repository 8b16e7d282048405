"""Finding and running ffmpeg. The binary is a GPL build, so it is only ever a subprocess."""

import errno
import functools
import importlib.util
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from benchkit.errors import RefusedError, ToolError, UnavailableError
from benchkit.schema import Record, Usage, Video
from benchkit.system import process
from benchkit.system.cache import Cache

# Only formats that hold their own media. Playlists (hls, concat, dash) would open other files or hosts.
# The audio formats are here so that such a file is refused for having no video, which is clearer.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,m4v,flv,nut,ogg,mxf,asf,dv,gif,apng,"
    "yuv4mpegpipe,rawvideo,h264,hevc,vvc,ivf,obu,av1,mp3,wav,flac,aac"
)
_LEVEL = re.compile(r"\[(panic|fatal|error|warning)\] ")
_CHANGE = re.compile(r"filter context - (w: .*), incoming frame - (w: .*) pts_time")
_FROM_INPUT = re.compile(r"\[(?:in#|vist#)(\d)")
_FROM_ELSEWHERE = re.compile(r"\[(Parsed_|fc#|vf#|out#|vost#|enc:|AVFilterGraph|auto_|lib(x26|svt|vpx))")

EVERY_FRAME = ("-fps_mode", "passthrough", "-enc_time_base", "filter")


def executable() -> Path:
    if named := os.environ.get("BENCHKIT_FFMPEG"):
        if found := shutil.which(named):
            return Path(found).absolute()
        raise UnavailableError(f"BENCHKIT_FFMPEG names {named}, which is not an executable.")
    return _bundled()


@functools.cache
def _bundled() -> Path:
    # Looked up by name because imageio-ffmpeg's own search starts the binary on every run.
    spec = importlib.util.find_spec("imageio_ffmpeg")
    found = sorted(Path(spec.origin).parent.glob("binaries/ffmpeg*")) if spec and spec.origin else []
    if not found:
        raise UnavailableError(
            "No ffmpeg: install imageio-ffmpeg with pip, or set BENCHKIT_FFMPEG to a build with libvmaf."
        )
    return found[-1]


class Build(Record):
    sha256: str
    version: str
    filters: frozenset[str]


def build(cache: Cache) -> Build:
    """Which ffmpeg this is and what it can do."""
    sha256 = cache.digest(executable())
    if known := cache.get("tools", sha256, Build):
        return known
    done = process.run([executable(), "-filters"], timeout_s=60)
    version = re.search(r"ffmpeg version (\S+)", done.stderr)
    if done.returncode or not version:
        raise UnavailableError(f"{executable()} does not answer like ffmpeg. {done.last_words}")
    filters = frozenset(re.findall(r"^ [A-Z.]{2,3} (\w+) ", done.stdout, re.M))
    found = Build(sha256=sha256, version=version[1], filters=filters)
    cache.put("tools", sha256, found)
    return found


def lacks(filter_name: str) -> str:
    return f"{executable()} has no {filter_name} filter. Unset BENCHKIT_FFMPEG, or set it to a build that has."


def rate(fps: float) -> str:
    exact = Fraction(fps).limit_denominator(1001)
    return f"{exact.numerator}/{exact.denominator}"


def input_args(video: Video, threads: int = 1) -> list[str]:
    # Without -reinit_filter 0, a change of size midway would restart the frame numbering.
    args = ["-protocol_whitelist", "file", "-format_whitelist", _FORMATS]
    args += ["-threads", str(threads), "-reinit_filter", "0"]
    if raw := video.raw:
        args += ["-f", "rawvideo", "-video_size", f"{raw.width}x{raw.height}"]
        args += ["-pixel_format", raw.pixfmt, "-framerate", rate(raw.fps)]
    return [*args, "-i", f"file:{video.path}"]


@dataclass(frozen=True)
class Ran:
    """`changes` has an input's first frame and a later one, as ffmpeg describes them, where the two differ."""

    usage: Usage
    changes: list[tuple[str, str]]


def run(
    args: Sequence[str], *, cwd: Path, inputs: Sequence[str] = (), threads: int = 1, timeout_s: float | None = None
) -> Ran:
    """Run ffmpeg in `cwd` and accept no error, even one that it conceals and exits 0 on.

    `inputs` names each input for the message that refuses a damaged one.
    """
    errors: list[str] = []
    changes: list[tuple[str, str]] = []

    def watch(line: str) -> None:
        if (change := _CHANGE.search(line)) and len(changes) < 8 and (change[1], change[2]) not in changes:
            changes.append((change[1], change[2]))
        level = _LEVEL.search(line)
        if len(errors) < 8 and ((level and level[1] != "warning") or "libvmaf ERROR" in line):
            errors.append(line[:300])

    flags = ["-nostdin", "-y", "-v", "level+warning", "-xerror", "-filter_complex_threads", str(threads)]
    done = process.run(
        [executable(), *flags, *args],
        cwd=cwd,
        env={"AV_LOG_FORCE_NOCOLOR": "1", "SVT_LOG": "1"},
        timeout_s=timeout_s,
        on_stderr=watch,
    )
    if done.returncode == 0 and not errors:
        return Ran(done.usage, changes)
    said = " | ".join(re.sub(r" @ 0x[0-9a-f]+", "", _LEVEL.sub("", line)) for line in errors[:3])
    if "No space left" in done.stderr or "quota exceeded" in done.stderr:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(cwd))
    decoding = errors and errors[0].startswith("[") and not _LEVEL.match(errors[0])
    if inputs and decoding and not done.timed_out and not _FROM_ELSEWHERE.match(errors[0]):
        index = _FROM_INPUT.search(" ".join(errors))
        which = inputs[int(index[1])] if index else " or ".join(inputs)
        raise RefusedError(f"Decoder error in {which}: the file is damaged or truncated. ffmpeg: {said}")
    raise ToolError(f"ffmpeg {done.ending}. {said or done.last_words}")
