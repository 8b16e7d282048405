"""Faults that only the pixels show. Each check gives a warning, because each can be intended.

The checks read sparse luma samples that the scoring pass writes as it goes: a grid from every frame,
and whole rows from a few. Samples are picked, not averaged, so that they keep fine motion and noise.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchkit.errors import RefusedError
from benchkit.schema import Pair, Plan, Video
from benchkit.video.formats import Sampling
from benchkit.video.pairing import ROLES, Side, sides

GRID_WIDTH, GRID_HEIGHT = 96, 54
GRID_BYTES = GRID_WIDTH * GRID_HEIGHT
_ROWS = 32
_REACH = 12  # The largest frame offset that is looked for.
_WINDOW = 12  # Consecutive frames that must agree on an offset.
_CHUNK = 256

_PICK = "flags=neighbor:in_range=pc:out_range=pc,format=gray"
SAMPLERS = {
    "grid": f"scale={GRID_WIDTH}:{GRID_HEIGHT}:{_PICK}",
    "rows": f"trim=end_frame=96,select='not(mod(n,6))',scale=iw:{_ROWS}:{_PICK}",
}

Floats = NDArray[np.float64]


def frames_sampled(work: Path, side: Side) -> int:
    return (work / f"{side}.grid").stat().st_size // GRID_BYTES


def _grid(work: Path, side: Side, start: int, count: int) -> Floats:
    data = np.fromfile(work / f"{side}.grid", np.uint8, count * GRID_BYTES, offset=start * GRID_BYTES)
    return data.reshape(-1, GRID_BYTES).astype(np.float64)


def find(pair: Pair, plan: Plan, work: Path, frames: int) -> Iterator[str]:
    if pair.ref is None:
        return
    yield from _shift(_errors_by_offset(work, frames), pair.alignment.frame_offset)
    picks = np.unique(np.linspace(0, frames - 1, 48).astype(int))
    dis, ref = (_block_means(np.vstack([_grid(work, side, n, 1) for n in picks])) for side in sides(pair))
    yield from _range(dis, ref)
    yield from _resemblance(dis, ref)
    yield from _swap(pair.dis, pair.ref, plan, work)


def _errors_by_offset(work: Path, frames: int) -> Floats:
    """Mean squared error of distorted frame n against reference frame n + k; frames by offsets."""
    errors = np.full((frames, 2 * _REACH + 1), np.nan)
    for start in range(0, frames, _CHUNK):
        dis = _grid(work, "dis", start, min(_CHUNK, frames - start))
        first = max(0, start - _REACH)
        ref = _grid(work, "ref", first, min(frames, start + _CHUNK + _REACH) - first)
        squares = (dis**2).sum(1)[:, None] + (ref**2).sum(1) - 2 * dis @ ref.T
        rows = np.arange(len(dis))[:, None]
        columns = start - first + rows + np.arange(-_REACH, _REACH + 1)
        inside = (columns >= 0) & (columns < len(ref))
        near = squares[rows, columns.clip(0, len(ref) - 1)] / GRID_BYTES
        errors[start : start + len(dis)] = np.where(inside, near, np.nan)
    return errors


def _shift(errors: Floats, given_offset: int) -> Iterator[str]:
    # A starved encoder lags its source a little, so another offset must win clearly and steadily.
    window = min(_WINDOW, len(errors) * 2 // 3)
    if window < 2:
        return
    gain_db = 10 * np.log10((errors[:, [_REACH]] + 0.5) / (errors + 0.5))
    ones = np.ones(window)
    steady = np.zeros((len(errors) - window + 1, errors.shape[1]))
    for column, gain in enumerate(gain_db.T):
        mean = np.convolve(gain, ones, "valid") / window
        wins = np.convolve(gain > 0.2, ones, "valid") / window
        steady[:, column] = np.where((mean > 1.0) & (wins >= 0.75), mean, 0)
    if not steady.any():
        return
    column = int(steady.sum(0).argmax())
    start = int(np.flatnonzero(steady[:, column])[0])
    offset = column - _REACH + given_offset
    yield (
        f"The frames look shifted in time: from about frame {start}, the distorted clip matches the "
        f"reference up to {steady[:, column].max():.1f} dB better at frame offset {offset} than at "
        f"{given_offset}. If the whole clip is shifted, give --frame-offset {offset}."
    )


def _block_means(grids: Floats) -> Floats:
    """Averages over wide areas, which survive even the harshest compression."""
    return grids.reshape(-1, GRID_HEIGHT // 9, 9, GRID_WIDTH // 12, 12).mean((2, 4)).ravel()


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
    if ref.std() > 5 and np.var(dis - ref) > 0.6 * ref.var():
        yield (
            "The pictures hardly resemble each other. The reference may be the wrong one, or one video "
            "may be flipped, rotated or far out of step."
        )


def _swap(dis: Video, ref: Video, plan: Plan, work: Path) -> Iterator[str]:
    # Size alone proves nothing: a fine encode of an already compressed source is larger than it.
    dis_bytes, ref_bytes = dis.path.stat().st_size, ref.path.stat().st_size
    if dis_bytes < 1.5 * ref_bytes:
        return
    rows = [np.fromfile(work / f"{side}.rows", np.uint8).reshape(-1, plan.width) for side in ("dis", "ref")]
    shared = min(map(len, rows))
    dis_detail, ref_detail = (np.mean(np.diff(r[:shared].astype(np.float32), 2) ** 2) for r in rows)
    if dis_detail > 1.08 * ref_detail + 0.5:
        yield (
            f"The reference and the distorted clip may be swapped: the reference is the smaller file "
            f"({ref_bytes} bytes against {dis_bytes}) and has less fine detail."
        )


def raw_geometry(video: Video, side: Side) -> Iterator[str]:
    """Whether a headerless file looks like pictures when it is read as stated."""
    raw = video.raw
    if raw is None or not raw.pixfmt.startswith("yuv") or raw.pixfmt.endswith("be"):
        return
    sampling = Sampling.of(raw.pixfmt)
    frame_bytes = sampling.frame_bytes(raw.width, raw.height)
    middle = video.path.stat().st_size // frame_bytes // 2
    dtype = "<u2" if sampling.depth > 8 else "u1"
    count = raw.width * raw.height
    # The first frame is the only one whose luma starts in the right place under a wrong geometry.
    for frame in sorted({0, middle}):
        luma = np.fromfile(video.path, dtype, count, offset=frame * frame_bytes)
        if luma.max() >= 2**sampling.depth:
            raise RefusedError(
                f"The {ROLES[side]} {video.path.name} is not {sampling.depth}-bit: it holds the value "
                f"{luma.max()}, above {2**sampling.depth - 1}. Its pixel format is not {raw.pixfmt}."
            )
        if doubt := _misread(luma / 2 ** (sampling.depth - 8), raw.width, sampling.depth):
            yield f"The raw {ROLES[side]} may not be {raw.width}x{raw.height} {raw.pixfmt}: {doubt}."
            return


def _misread(luma: Floats, width: int, depth: int) -> str | None:
    if depth == 8 and luma[1::2].max() < 16 and luma[::2].std() > 20:
        return "every second byte is nearly zero, as in 10-bit or 12-bit video"
    reach = min(8192, len(luma) // 4)
    at = np.linspace(0, len(luma) - max(reach, width) - 1, 2000).astype(int)

    def difference(lag: int) -> float:
        return float(np.abs(luma[at + lag] - luma[at]).mean())

    stated = difference(width)
    if stated < 2.5 * difference(1) + 2:
        return None
    differences = np.array([difference(lag) for lag in range(16, reach)])
    # The true width is a sharp dip; stripes and flat areas make all short lags alike.
    dips = np.flatnonzero(differences[8:-8] < 0.7 * np.minimum(differences[:-16], differences[16:])) + 8
    if len(dips) and differences[best := dips[differences[dips].argmin()]] < 0.5 * stated:
        return (
            f"neighbouring rows differ by {stated:.0f} levels at that width but by "
            f"{differences[best]:.0f} at width {best + 16}, so the width and height look wrong or transposed"
        )
    return None
