"""Handing over a checked pair's frames, exactly as the metrics see them: as files, or through pipes."""

import contextlib
import contextvars
import errno
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchkit.errors import BenchkitError, ToolError
from benchkit.schema import Alignment, CheckedPair, Pair, Plan, Usage, Video
from benchkit.system import process
from benchkit.video import decoding, ffmpeg, pairing
from benchkit.video.formats import Sampling
from benchkit.video.pairing import Side

Packing = Literal["raw", "y4m", "container", "rgb", "rgb48", "tiff"]

_RAW = ["-f", "rawvideo"]
_OUTPUTS: dict[Packing, tuple[str, list[str]]] = {
    "raw": (".yuv", _RAW),
    "y4m": (".y4m", ["-strict", "-1", "-f", "yuv4mpegpipe"]),
    "container": (".mp4", ["-c:v", "libx264", "-qp", "0", "-preset", "ultrafast", "-g", "25"]),
    "rgb": (".rgb", _RAW),
    "rgb48": (".rgb", _RAW),
    "tiff": ("_%06d.tiff", ["-compression_algo", "raw", "-start_number", "0"]),
}


@dataclass(frozen=True)
class Exported:
    """`command` wrote the file, run in its folder. It is empty for a file that is used in place."""

    path: Path
    usage: Usage
    command: tuple[str, ...] = ()

    def finish(self) -> Usage:
        """As for a `Pipe`."""
        return self.usage


def rgb_format(packing: Packing, plan: Plan) -> str | None:
    """The pixel format of a packing that holds RGB."""
    if packing == "tiff":
        return "rgb48le" if Sampling.of(plan.pixfmt).depth > 8 else "rgb24"
    return {"rgb": "rgb24", "rgb48": "rgb48le"}.get(packing)


def frame_bytes(packing: Packing, plan: Plan) -> int:
    """Of one decoded frame. A lossless container or a TIFF is hardly ever larger."""
    if rgb := rgb_format(packing, plan):
        return plan.width * plan.height * (3 if rgb == "rgb24" else 6)
    return Sampling.of(plan.pixfmt).frame_bytes(plan.width, plan.height)


def frame_args(
    video: Video,
    side: Side,
    plan: Plan,
    alignment: Alignment,
    limit: int | None = None,
    *,
    work: Path = Path(),
    rgb: str | None = None,
    progressive: bool = False,
) -> list[str]:
    """ffmpeg's arguments up to the encoder: the plan's frames at a constant rate, with none dropped or repeated."""
    filters = [pairing.chain(side, plan, alignment, limit, rgb=rgb), ffmpeg.at_rate(plan.fps)]
    if plan.matrix and not rgb:
        filters.append(f"setparams=colorspace={plan.matrix}")
    if progressive:
        filters.append("setfield=prog")
    graph = decoding.pad(0, plan.stream(side)) + ",".join(filters)
    inputs = decoding.input_args(video, side, plan, work)
    return [*inputs, "-filter_complex", graph, *ffmpeg.EVERY_FRAME, "-threads", "1"]


def fits_in_place(pair: Pair, checked: CheckedPair, side: Side, packing: Packing) -> bool:
    """Whether the user's file already holds just these frames."""
    video = pairing.sides(pair)[side]
    if packing != "raw" or video.raw is None:
        return False
    stated = (video.raw.width, video.raw.height, video.raw.pixfmt, "tv")
    whole = video.path.stat().st_size == checked.frames * frame_bytes(packing, checked)
    return whole and stated == (checked.width, checked.height, checked.pixfmt, checked.range)


def _arguments(
    pair: Pair, checked: CheckedPair, side: Side, packing: Packing, work: Path, *, progressive: bool = False
) -> list[str]:
    """The last is the name of the output."""
    suffix, codec = _OUTPUTS[packing]
    sampling = Sampling.of(checked.pixfmt)
    odd = sampling.chroma != "444" and (checked.width % 2 or checked.height % 2)
    if packing == "container" and (odd or sampling.depth > 10):  # H.264 cannot hold these losslessly.
        suffix, codec = ".mkv", ["-c:v", "ffv1"]
    video, rgb = pairing.sides(pair)[side], rgb_format(packing, checked)
    frames = frame_args(
        video, side, checked, pair.alignment, checked.frames, work=work, rgb=rgb, progressive=progressive
    )
    return [*frames, *codec, f"{side}{suffix}"]


def aligned(
    pair: Pair,
    checked: CheckedPair,
    side: Side,
    packing: Packing,
    work: Path,
    timeout_s: float | None,
    *,
    progressive: bool = False,
) -> Exported:
    """One side of the pair as a file. A raw file that fits is used in place."""
    if fits_in_place(pair, checked, side, packing):
        return Exported(pairing.sides(pair)[side].path, Usage(wall_s=0, cpu_s=0))
    args = _arguments(pair, checked, side, packing, work, progressive=progressive)
    ran = ffmpeg.run(args, cwd=work, timeout_s=timeout_s, allow_cut=True)
    out, expected = work / args[-1], checked.frames * frame_bytes(packing, checked)
    if _OUTPUTS[packing][1] == _RAW and out.stat().st_size != expected:
        raise ToolError(f"ffmpeg wrote {out.stat().st_size} bytes of raw video instead of {expected}.")
    return Exported(out, ran.usage, _command(args))


def _command(args: list[str]) -> tuple[str, ...]:
    return (str(ffmpeg.executable()), "-nostdin", "-y", "-v", "error", *args)


class Pipe:
    """A named pipe that ffmpeg starts to fill when a reader opens it. It can be read once."""

    def __init__(self, args: list[str], work: Path, timeout_s: float | None) -> None:
        self.path = work / args[-1]
        self.command = _command(args)
        self._args, self._work, self._timeout_s = args, work, timeout_s
        self._cpu_s = 0.0
        self._error: Exception | None = None
        self._closed = threading.Event()
        os.mkfifo(self.path)
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[self._serve], daemon=True)
        self._thread.start()

    def _await_reader(self) -> int | None:
        while not self._closed.wait(0.005):
            try:
                return os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    return None
        return None

    def _serve(self) -> None:
        # While our own end is open the reader waits, so it sees the end of the video only after any error is noted.
        if (own_end := self._await_reader()) is None:
            return
        try:
            with process.stop_on(self._closed), contextlib.suppress(process.Cancelled):
                ran = ffmpeg.run(self._args, cwd=self._work, timeout_s=self._timeout_s, allow_cut=True)
                self._cpu_s = ran.usage.cpu_s or 0
        except (BenchkitError, OSError) as error:
            if "Broken pipe" not in str(error):  # A reader may stop early.
                self._error = error
        finally:
            self.path.unlink(missing_ok=True)  # A second reader fails, where it would wait for ever.
            os.close(own_end)

    def stop(self) -> None:
        self._closed.set()
        self._thread.join()

    def finish(self) -> Usage:
        """Call it once the reader is done. Raises if the video broke off. The wall time is the reader's to count."""
        self._thread.join(0.2)  # ffmpeg is about to exit, unless the reader left early or never came.
        self.stop()
        if self._error:
            raise self._error
        return Usage(wall_s=0, cpu_s=self._cpu_s)


@contextlib.contextmanager
def piping(args: list[str], work: Path, timeout_s: float | None) -> Iterator[Pipe]:
    pipe = Pipe(args, work, timeout_s)
    try:
        yield pipe
    finally:
        pipe.stop()


def piped(
    pair: Pair, checked: CheckedPair, side: Side, packing: Packing, work: Path, timeout_s: float | None
) -> contextlib.AbstractContextManager[Pipe]:
    """One side of the pair through a pipe, which takes no room on disk."""
    return piping(_arguments(pair, checked, side, packing, work), work, timeout_s)
