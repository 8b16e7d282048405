"""Handing over a checked pair's frames, exactly as the metrics see them: as files, or through pipes."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchkit.errors import ToolError
from benchkit.schema import Alignment, CheckedPair, Pair, Plan, Side, Usage, Video
from benchkit.system import process
from benchkit.video import decoding, ffmpeg, pairing
from benchkit.video.formats import Sampling

Packing = Literal["raw", "y4m", "container", "rgb", "rgb48", "tiff"]

_OUTPUTS = {
    "raw": "-f rawvideo {side}.yuv",
    "y4m": "-strict -1 -f yuv4mpegpipe {side}.y4m",
    "container": "-c:v libx264 -qp 0 -preset ultrafast -g 25 {side}.mp4",
    "rgb": "-f rawvideo {side}.rgb",
    "rgb48": "-f rawvideo {side}.rgb",
    "tiff": "-compression_algo raw -start_number 0 {side}_%06d.tiff",
}
_FREE = Usage(wall_s=0, cpu_s=0)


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
    work: Path,
    rgb: str | None = None,
    then: str = "null",
) -> list[str]:
    """ffmpeg's arguments up to the encoder: the plan's frames at a constant rate, with none dropped or repeated.

    `then` is a last filter.
    """
    filters = [pairing.chain(side, plan, alignment, limit, rgb=rgb), ffmpeg.at_rate(plan.fps)]
    if plan.matrix and not rgb:
        filters.append(f"setparams=colorspace={plan.matrix}")
    graph = decoding.pad(0, plan.stream(side)) + ",".join([*filters, then])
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


def _arguments(pair: Pair, checked: CheckedPair, side: Side, packing: Packing, work: Path) -> list[str]:
    """The last is the name of the output."""
    output, sampling = _OUTPUTS[packing], Sampling.of(checked.pixfmt)
    odd = sampling.chroma != "444" and (checked.width % 2 or checked.height % 2)
    if packing == "container" and (odd or sampling.depth > 10):  # H.264 cannot hold these losslessly.
        output = "-c:v ffv1 {side}.mkv"
    video, rgb = pairing.sides(pair)[side], rgb_format(packing, checked)
    frames = frame_args(video, side, checked, pair.alignment, checked.frames, work=work, rgb=rgb)
    return frames + output.format(side=side).split()


def aligned(
    pair: Pair, checked: CheckedPair, side: Side, packing: Packing, work: Path, timeout_s: float | None
) -> Exported:
    """One side of the pair as a file. A raw file that fits is used in place."""
    if fits_in_place(pair, checked, side, packing):
        return Exported(pairing.sides(pair)[side].path, _FREE)
    args = _arguments(pair, checked, side, packing, work)
    ran = ffmpeg.run(args, cwd=work, timeout_s=timeout_s, allow_cut=True)
    out, expected = work / args[-1], checked.frames * frame_bytes(packing, checked)
    if "rawvideo" in _OUTPUTS[packing] and (written := out.stat().st_size) != expected:
        raise ToolError(f"ffmpeg wrote {written} bytes of raw video instead of {expected}.")
    return Exported(out, ran.usage, _command(args))


def _command(args: list[str]) -> tuple[str, ...]:
    return (str(ffmpeg.executable()), "-nostdin", "-y", "-v", "error", *args)


@dataclass(frozen=True)
class Pipe:
    """A named pipe that ffmpeg starts to fill when a reader opens it. It can be read once."""

    path: Path
    command: tuple[str, ...]
    _filling: Future[Usage]
    _closed: threading.Event

    def finish(self) -> Usage:
        """Call it once the reader is done. Raises if the video broke off. The wall time is the reader's to count."""
        wait([self._filling], 0.2)  # ffmpeg is about to exit, unless the reader left early or never came.
        self._closed.set()
        return Usage(wall_s=0, cpu_s=self._filling.result().cpu_s)


@contextlib.contextmanager
def piping(args: list[str], work: Path, timeout_s: float | None) -> Iterator[Pipe]:
    """The last of ffmpeg's `args` names the pipe."""
    path, closed = work / args[-1], threading.Event()

    def fill() -> Usage:
        while not closed.wait(0.005):
            try:
                own_end = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:  # It has no reader yet.
                continue
            try:
                with process.stop_on(closed), contextlib.suppress(process.Cancelled):
                    return ffmpeg.run(args, cwd=work, timeout_s=timeout_s, allow_cut=True).usage
            except ffmpeg.FfmpegError as error:
                if "Broken pipe" not in error.said:  # A reader may stop early.
                    raise
            finally:
                path.unlink(missing_ok=True)  # A second reader fails, where it would wait for ever.
                os.close(own_end)  # Only now does the reader see the end, so ffmpeg's error is known by then.
            break
        return _FREE

    os.mkfifo(path)
    with ThreadPoolExecutor(1) as thread:
        try:
            yield Pipe(path, _command(args), thread.submit(contextvars.copy_context().run, fill), closed)
        finally:
            closed.set()


def piped(
    pair: Pair, checked: CheckedPair, side: Side, packing: Packing, work: Path, timeout_s: float | None
) -> contextlib.AbstractContextManager[Pipe]:
    """One side of the pair through a pipe, which takes no room on disk."""
    return piping(_arguments(pair, checked, side, packing, work), work, timeout_s)
