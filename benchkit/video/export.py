"""Writing out a checked pair's frames, exactly as the metrics see them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchkit.errors import ToolError
from benchkit.schema import Alignment, CheckedPair, Pair, Plan, Usage, Video
from benchkit.video import ffmpeg, pairing
from benchkit.video.formats import Sampling
from benchkit.video.pairing import Side

Packing = Literal["raw", "y4m", "container"]

_OUTPUTS: dict[Packing, tuple[str, list[str]]] = {
    "raw": (".yuv", ["-f", "rawvideo"]),
    "y4m": (".y4m", ["-strict", "-1", "-f", "yuv4mpegpipe"]),
    "container": (".mp4", ["-c:v", "libx264", "-qp", "0", "-preset", "ultrafast", "-g", "25"]),
}


@dataclass(frozen=True)
class Exported:
    """`command` wrote the file, run in its folder. It is empty for a file that is used in place."""

    path: Path
    usage: Usage
    command: tuple[str, ...] = ()


def frame_args(video: Video, side: Side, plan: Plan, alignment: Alignment, limit: int | None = None) -> list[str]:
    """ffmpeg's arguments up to the encoder: the plan's frames at a constant rate, with none dropped or repeated."""
    rate = ffmpeg.rate(plan.fps)
    graph = f"[0:V:0]{pairing.chain(side, plan, alignment, limit)},settb=1/({rate}),setpts=N,fps={rate}:eof_action=pass"
    if plan.matrix:
        graph += f",setparams=colorspace={plan.matrix}"
    return [*ffmpeg.input_args(video), "-filter_complex", graph, *ffmpeg.EVERY_FRAME, "-threads", "1"]


def aligned(
    pair: Pair, checked: CheckedPair, side: Side, packing: Packing, work: Path, timeout_s: float | None
) -> Exported:
    """One side of the pair as a file. A raw file that fits is used in place."""
    video = pairing.sides(pair)[side]
    sampling = Sampling.of(checked.pixfmt)
    raw_bytes = checked.frames * sampling.frame_bytes(checked.width, checked.height)
    if packing == "raw" and (raw := video.raw) and video.path.stat().st_size == raw_bytes:
        stated = (raw.width, raw.height, raw.pixfmt, "tv")
        if stated == (checked.width, checked.height, checked.pixfmt, checked.range):
            return Exported(video.path, Usage(wall_s=0, cpu_s=0))

    suffix, codec = _OUTPUTS[packing]
    odd = sampling.chroma != "444" and (checked.width % 2 or checked.height % 2)
    if packing == "container" and (odd or sampling.depth > 10):  # H.264 cannot hold these losslessly.
        suffix, codec = ".mkv", ["-c:v", "ffv1"]
    out = work / f"{side}{suffix}"
    args = [*frame_args(video, side, checked, pair.alignment, checked.frames), *codec, out.name]
    ran = ffmpeg.run(args, cwd=work, timeout_s=timeout_s)
    if packing == "raw" and out.stat().st_size != raw_bytes:
        raise ToolError(f"ffmpeg wrote {out.stat().st_size} bytes of raw video instead of {raw_bytes}.")
    return Exported(out, ran.usage, (str(ffmpeg.executable()), "-nostdin", "-y", "-v", "error", *args))
