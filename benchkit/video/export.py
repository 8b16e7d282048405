"""Writing out a checked pair's frames, exactly as the metrics see them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from benchkit.errors import ToolError
from benchkit.schema import CheckedPair, Pair, Usage
from benchkit.video import ffmpeg, pairing
from benchkit.video.formats import Sampling
from benchkit.video.pairing import Side

Packing = Literal["raw", "y4m", "container"]

_OUTPUTS: dict[Packing, tuple[str, list[str]]] = {
    "raw": (".yuv", ["-f", "rawvideo"]),
    "y4m": (".y4m", ["-strict", "-1", "-f", "yuv4mpegpipe"]),
    "container": (".mp4", ["-c:v", "libx264", "-qp", "0", "-preset", "ultrafast", "-g", "25"]),
}


def steady_rate(fps: float) -> str:
    """The filters that stamp numbered frames with a constant rate, dropping and repeating none."""
    return f"settb=1/({ffmpeg.rate(fps)}),setpts=N,fps={ffmpeg.rate(fps)}:eof_action=pass"


def aligned(
    pair: Pair, checked: CheckedPair, side: Side, packing: Packing, work: Path, timeout_s: float | None
) -> tuple[Path, Usage]:
    """One side of the pair as a file, and the cost of making it. A raw file that fits is used in place."""
    video = pairing.sides(pair)[side]
    sampling = Sampling.of(checked.pixfmt)
    raw_bytes = checked.frames * sampling.frame_bytes(checked.width, checked.height)
    if packing == "raw" and (raw := video.raw) and video.path.stat().st_size == raw_bytes:
        stated = (raw.width, raw.height, raw.pixfmt, "tv")
        if stated == (checked.width, checked.height, checked.pixfmt, checked.range):
            return video.path, Usage(wall_s=0, cpu_s=0)

    suffix, codec = _OUTPUTS[packing]
    odd = sampling.chroma != "444" and (checked.width % 2 or checked.height % 2)
    if packing == "container" and (odd or sampling.depth > 10):  # H.264 cannot hold these losslessly.
        suffix, codec = ".mkv", ["-c:v", "ffv1"]
    graph = f"{pairing.chain(side, checked, pair.alignment, checked.frames)},{steady_rate(checked.fps)}"
    if matrix := (checked.ref and checked.ref.matrix) or checked.dis.matrix:
        graph += f",setparams=colorspace={matrix}"
    out = work / f"{side}{suffix}"
    args = [*ffmpeg.input_args(video), "-filter_complex", f"[0:V:0]{graph}", *ffmpeg.EVERY_FRAME]
    ran = ffmpeg.run([*args, "-threads", "1", *codec, out.name], cwd=work, timeout_s=timeout_s)
    if packing == "raw" and out.stat().st_size != raw_bytes:
        raise ToolError(f"ffmpeg wrote {out.stat().st_size} bytes of raw video instead of {raw_bytes}.")
    return out, ran.usage


def stills(pair: Pair, checked: CheckedPair, side: Side, frames: Sequence[int], work: Path) -> list[Path]:
    """PNG files of the given paired frames, in the order given."""
    wanted = sorted(set(frames))
    select = "+".join(f"eq(n,{frame})" for frame in wanted)
    hd = "bt709" if checked.height >= 720 else "smpte170m"
    matrix = (checked.ref and checked.ref.matrix) or checked.dis.matrix or hd
    graph = (
        f"[0:V:0]{pairing.chain(side, checked, pair.alignment, wanted[-1] + 1)},select='{select}',"
        f"setparams=colorspace={matrix},scale,format=rgb24"
    )
    args = [*ffmpeg.input_args(pairing.sides(pair)[side]), "-filter_complex", graph, *ffmpeg.EVERY_FRAME]
    ffmpeg.run([*args, "-start_number", "0", f"{side}%d.png"], cwd=work)
    return [work / f"{side}{wanted.index(frame)}.png" for frame in frames]
