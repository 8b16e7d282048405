"""Faults that only the pixels show. Each check gives a warning, because each can be intended.

The checks read sparse luma samples that the scoring pass writes as it goes: a grid from every frame,
and whole rows and columns from a few. Samples are picked, not averaged, so that they keep fine motion and noise.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchkit.schema import Pair, Plan, Video
from benchkit.video import shifts
from benchkit.video.pairing import Side, sides
from benchkit.video.shifts import Floats

GRID_WIDTH, GRID_HEIGHT = 96, 54
GRID_BYTES = GRID_WIDTH * GRID_HEIGHT
_LINES = 32
_FEW = "trim=end_frame=96,select='not(mod(n,6))'"
_CHUNK = 256
_LOSSY = ("h264", "hevc", "vvc", "vp8", "vp9", "av1", "mpeg2video", "mpeg4")
SWAPPED = "The reference and the distorted clip may be swapped"

_PICK = "flags=neighbor:in_range=pc:out_range=pc,format=gray"
SAMPLERS = {
    "grid": f"scale={GRID_WIDTH}:{GRID_HEIGHT}:{_PICK}",
    "rows": f"{_FEW},scale=iw:{_LINES}:{_PICK}",
    "columns": f"{_FEW},scale={_LINES}:ih:{_PICK}",
}


def frames_sampled(work: Path, side: Side) -> int:
    return (work / f"{side}.grid").stat().st_size // GRID_BYTES


def _grid(work: Path, side: Side, start: int, count: int) -> Floats:
    data = np.fromfile(work / f"{side}.grid", np.uint8, count * GRID_BYTES, offset=start * GRID_BYTES)
    return data.reshape(-1, GRID_BYTES).astype(np.float64)


def _lines(work: Path, plan: Plan, which: str) -> Floats:
    """The sampled rows or columns, as an array of sides by lines by pixels."""
    dis, ref = (np.fromfile(work / f"{side}.{which}", np.uint8) for side in ("dis", "ref"))
    both = np.array([dis[: len(ref)], ref[: len(dis)]], np.float32)
    if which == "rows":
        return both.reshape(2, -1, plan.width)
    return both.reshape(2, -1, plan.height, _LINES).swapaxes(2, 3).reshape(2, -1, plan.height)


def find(pair: Pair, plan: Plan, work: Path, frames: int) -> Iterator[str]:
    if pair.ref is None:
        return
    rows, columns = _lines(work, plan, "rows"), _lines(work, plan, "columns")
    # In a pan, a shift in time is one in space as well.
    late = shifts.in_time(_errors_by_offset(work, frames), pair.alignment.frame_offset)
    if shift := late or shifts.in_space(rows, "sideways") or shifts.in_space(columns, "up or down"):
        yield shift
    picks = np.unique(np.linspace(0, frames - 1, 48).astype(int))
    dis, ref = (_blocks(np.vstack([_grid(work, side, n, 1) for n in picks])) for side in sides(pair))
    yield from _range(dis.mean(1), ref.mean(1))
    yield from _resemblance(dis, ref)
    yield from _swap(pair.dis, pair.ref, plan, rows)


def _errors_by_offset(work: Path, frames: int) -> Floats:
    """Mean squared error of distorted frame n against reference frame n + k; frames by offsets."""
    errors = np.full((frames, 2 * shifts.REACH + 1), np.nan)
    for start in range(0, frames, _CHUNK):
        dis = _grid(work, "dis", start, min(_CHUNK, frames - start))
        first = max(0, start - shifts.REACH)
        ref = _grid(work, "ref", first, min(frames, start + _CHUNK + shifts.REACH) - first)
        squares = (dis**2).sum(1)[:, None] + (ref**2).sum(1) - 2 * dis @ ref.T
        rows = np.arange(len(dis))[:, None]
        columns = start - first + rows + np.arange(-shifts.REACH, shifts.REACH + 1)
        inside = (columns >= 0) & (columns < len(ref))
        near = squares[rows, columns.clip(0, len(ref) - 1)] / GRID_BYTES
        errors[start : start + len(dis)] = np.where(inside, near, np.nan)
    return errors


def _blocks(grids: Floats) -> Floats:
    """The samples of wide areas, whose means survive even the harshest compression."""
    return grids.reshape(-1, GRID_HEIGHT // 9, 9, GRID_WIDTH // 12, 12).swapaxes(2, 3).reshape(-1, 9 * 12)


def _range(dis: Floats, ref: Floats) -> Iterator[str]:
    error = np.mean((dis - ref) ** 2)
    # In a flat picture, a coarsely quantised brightness could pass for a range error.
    if error < (4 if ref.std() > 8 else 64):
        return
    for expected, fault in (
        (ref * 219 / 255 + 16, "less contrast than the reference, as if limited range were tagged full"),
        (((ref - 16) * 255 / 219).clip(0, 255), "more contrast than the reference, as if full range were "
         "read as limited"),
    ):  # fmt: skip
        if np.mean((dis - expected) ** 2) < 0.3 * error:
            yield f"A colour range tag looks wrong: the distorted clip has {fault}. Check both files' tags."


def _resemblance(dis: Floats, ref: Floats) -> Iterator[str]:
    # Noise, which an encoder may wipe out, moves a block's mean a little by chance.
    chance, spread = ref.var(1).mean() / ref.shape[1], ref.mean(1).var()
    if spread > 25 + 4 * chance and (dis - ref).mean(1).var() > 0.6 * spread:
        yield (
            "The pictures hardly resemble each other. The reference may be the wrong one, or one video "
            "may be flipped, rotated or far out of step."
        )


def _swap(dis: Video, ref: Video, plan: Plan, rows: Floats) -> Iterator[str]:
    # Size alone proves little: a fine encode of an already compressed source is larger than it.
    dis_bytes, ref_bytes = dis.path.stat().st_size, ref.path.stat().st_size
    if dis_bytes < 1.5 * ref_bytes:
        return
    dis_detail, ref_detail = (np.diff(rows, 2) ** 2).mean((1, 2))
    fact = f"the reference is the smaller file ({ref_bytes} bytes against {dis_bytes})"
    if dis_detail > 1.08 * ref_detail + 0.5:
        yield f"{SWAPPED}: {fact} and has less fine detail."
    elif dis_bytes > 4 * ref_bytes and plan.dis.codec in _LOSSY:
        yield f"{SWAPPED}: {fact}, by far. That is right only if a compressed video was encoded again, finely."
