"""Finding and running ffmpeg. The binary is a GPL build, so it is only ever a subprocess."""

import errno
import functools
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from benchkit.errors import ToolError, UnavailableError
from benchkit.schema import Record, Usage, Video
from benchkit.system import privacy, process
from benchkit.system.cache import Cache

# Only formats that hold their own media. Playlists (hls, concat, dash) would open other files or hosts.
# The audio formats are here so that such a file is refused for having no video, which is clearer.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,m4v,flv,nut,ogg,mxf,asf,dv,gif,apng,ppm_pipe,webp_anim,"
    "yuv4mpegpipe,rawvideo,h264,hevc,vvc,ivf,obu,av1,mp3,wav,flac,aac"
)
_ERROR = re.compile(
    r"\[(panic|fatal|error)\] |libvmaf ERROR|corrupt decoded frame|"
    # An encoder only warns of an option that it ignores.
    r"\[warning\] (Error parsing option|Unknown option|Invalid value for|Codec AVOption .* has not been used)"
)
_DECORATION = re.compile(r"\[(panic|fatal|error|warning)\] | @ 0x[0-9a-f]+")
_CHANGE = re.compile(r"filter context - (w: .*), incoming frame - (w: .*) pts_time")
# What decoders say of frames whose references were cut away, as by `-c copy` or a capture that began midway.
_CUT_AWAY = re.compile(
    "mmco: unref short failure|non-existing PPS|no frame!|decode_slice_header error|co located POCs unavailable|"
    "[Mm]issing reference picture|reference picture missing|number of reference frames|illegal short term buffer|"
    "Could not find ref with POC|Error constructing the frame RPS|PPS id out of range|Invalid frame dimensions 0x0|"
    "Error submitting packet to decoder|Not all references are available|dec:vp[89] .*Decoding error"
)

QUIET = {"AV_LOG_FORCE_NOCOLOR": "1", "SVT_LOG": "1"}
EVERY_FRAME = ("-fps_mode", "passthrough", "-enc_time_base", "filter")
DISCARD = ("-f", "null", "-")


def executable() -> Path:
    if named := os.getenv("BENCHKIT_FFMPEG"):
        if found := shutil.which(named):
            return Path(found).absolute()
        raise UnavailableError(f"BENCHKIT_FFMPEG names {named}, which is not an executable.")
    return _bundled()


@functools.cache
def _bundled() -> Path:
    """By name, because imageio-ffmpeg's own search starts the binary, and may settle for another."""
    import imageio_ffmpeg

    for found in Path(imageio_ffmpeg.__file__).parent.glob("binaries/ffmpeg*"):
        return found
    raise UnavailableError("No ffmpeg: install imageio-ffmpeg with pip, or set BENCHKIT_FFMPEG to one with libvmaf.")


class Build(Record):
    sha256: str
    version: str
    filters: frozenset[str]


def build(cache: Cache) -> Build:
    """Which ffmpeg this is and what it can do."""
    sha256 = cache.digest(executable())
    return cache.remembered("tools", sha256, Build, lambda: _asked(sha256))


def _asked(sha256: str) -> Build:
    done = process.run([executable(), "-filters"], timeout_s=60)
    version = re.search(r"ffmpeg version (\S+)", done.stderr)
    if done.returncode or not version:
        raise UnavailableError(f"{executable()} does not answer like ffmpeg. {done.last_words}")
    release = re.match(r"n?(\d+)\.(\d+)", version[1])
    if release and (int(release[1]), int(release[2])) < (6, 1):  # For -enc_time_base filter
        raise UnavailableError(
            f"{executable()} is ffmpeg {version[1]}, and benchkit needs 6.1 or later. "
            "Unset BENCHKIT_FFMPEG, or set it to a newer build."
        )
    filters = frozenset(re.findall(r"^ [A-Z.]{2,3} (\w+) ", done.stdout, re.M))
    return Build(sha256=sha256, version=version[1], filters=filters)


def lacks(filter_name: str) -> str:
    return f"{executable()} has no {filter_name} filter. Unset BENCHKIT_FFMPEG, or set it to a build that has."


def rate(fps: float) -> str:
    return str(Fraction(fps).limit_denominator(1001))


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
    cut_away: int  # How often a decoder missed a reference, if that was allowed.


class FfmpegError(ToolError):
    """`said` is ffmpeg's own part of the message."""

    def __init__(self, done: process.Finished, said: str) -> None:
        super().__init__(f"ffmpeg {done.ending}. {privacy.quoted(said)}")
        self.done, self.said = done, said


def run(
    args: Sequence[str], *, cwd: Path, threads: int = 1, timeout_s: float | None = None, allow_cut: bool = False
) -> Ran:
    """Run ffmpeg in `cwd` and accept no error, even one that it conceals and exits 0 on.

    `allow_cut` lets decoders complain of missing references, as they do at the start of a video that was cut between
    key frames.
    """
    errors: list[str] = []
    changes: list[tuple[str, str]] = []
    cut_away = 0

    def watch(line: str) -> None:
        nonlocal cut_away
        changes.extend(change for change in _CHANGE.findall(line) if change not in changes)
        if not _ERROR.search(line):
            return
        if allow_cut and _CUT_AWAY.search(line):
            cut_away += 1
        elif len(errors) < 3:
            errors.append(_DECORATION.sub("", line[:300]))

    strictness = ["-max_error_rate", "1"] if allow_cut else ["-xerror"]
    flags = ["-nostdin", "-y", "-v", "repeat+level+warning", *strictness, "-filter_complex_threads", str(threads)]
    done = process.run([executable(), *flags, *args], cwd=cwd, env=QUIET, timeout_s=timeout_s, on_stderr=watch)
    if not done.returncode and not errors:
        return Ran(done.usage, changes, cut_away)
    if re.search("No space left|quota exceeded", done.stderr):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(cwd))
    raise FfmpegError(done, " | ".join(errors) or done.last_words)


def at_rate(fps: float) -> str:
    """The filters that give frames a constant rate, with none dropped or repeated."""
    return f"settb=1/({rate(fps)}),setpts=N,fps={rate(fps)}:eof_action=pass"
