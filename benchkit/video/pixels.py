"""What only the pixels show of a pair.

The checks read sparse luma samples that the scoring pass writes as it goes: a grid from every frame,
and whole rows and columns from a few. Samples are picked, not averaged, so that they keep fine motion and noise.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchkit.schema import Pair, Plan, Side, Stream, Video
from benchkit.video import pairing, shifts
from benchkit.video.formats import depth_of
from benchkit.video.shifts import Finding, Floats

GRID_WIDTH, GRID_HEIGHT = 96, 54
GRID_BYTES = GRID_WIDTH * GRID_HEIGHT
_LINES = 32
_FEW = "trim=end_frame=96,select='not(mod(n,6))'"
_CHUNK = 256
_LOSSY = ("h264", "hevc", "vvc", "vp8", "vp9", "av1", "mpeg2video", "mpeg4")

_AS_IS = "in_range=pc:out_range=pc"


def samplers(plan: Plan) -> dict[str, str]:
    """The filters that write each side's samples, by the suffix of their files."""
    pick = f"flags=neighbor:{_AS_IS},format=gray"
    found = {
        "grid": f"scale={GRID_WIDTH}:{GRID_HEIGHT}:{pick}",
        "rows": f"{_FEW},scale=iw:{_LINES}:{pick}",
        "columns": f"{_FEW},scale={_LINES}:ih:{pick}",
    }
    if plan.ref and pairing.matrices_differ(plan.dis, plan.ref):
        found["colours"] = f"{_FEW},scale=16:9:flags=area:{_AS_IS},format=yuv444p"
    return found


def frames_sampled(work: Path, side: Side) -> int:
    return (work / f"{side}.grid").stat().st_size // GRID_BYTES


def _grids(work: Path, side: Side, frames: NDArray[np.intp]) -> Floats:
    """An array of those frames by their samples."""
    return np.array(np.memmap(work / f"{side}.grid", mode="r").reshape(-1, GRID_BYTES)[frames], float)


def _both(work: Path, sampler: str, dtype: type) -> Floats:
    """The samples of each side, as far as both go."""
    dis, ref = (np.fromfile(work / f"{side}.{sampler}", np.uint8) for side in ("dis", "ref"))
    return np.array([dis[: len(ref)], ref[: len(dis)]], dtype)


def find(pair: Pair, plan: Plan, work: Path, frames: int) -> Iterator[Finding]:
    if pair.ref is None or plan.ref is None:
        return
    # Each is an array of sides by lines by pixels.
    rows = _both(work, "rows", np.float32).reshape(2, -1, plan.width)
    columns = _both(work, "columns", np.float32).reshape(2, -1, plan.height, _LINES).mT.reshape(2, -1, plan.height)
    # Another rate looks like a shift in time; and in a pan, a shift in time is one in space as well.
    in_time = _other_rate(plan.dis, plan.ref, work, frames)
    in_time = in_time or shifts.in_time(_errors_by_offset(work, frames), pair.alignment.frame_offset)
    in_space = [shifts.in_space(rows, "sideways"), shifts.in_space(columns, "up or down")]
    if found := list(filter(None, [in_time, *in_space])):
        yield max(found, key=lambda finding: finding.is_fault)
    picks = _spread(frames)
    dis, ref = (_blocks(_grids(work, side, picks)) for side in pairing.sides(pair))
    error = np.mean((dis - ref).mean(1) ** 2)
    yield from _range(dis.mean(1), ref.mean(1), error, tags_differ=plan.dis.range != plan.ref.range)
    yield from _transfer(error, plan.dis, plan.ref)
    yield from _resemblance(dis, ref, len(picks))
    if "colours" in samplers(plan):
        yield from _matrix(work, plan.dis, plan.ref)
    yield from _swap(pair.dis, pair.ref, plan, rows)


def _spread(frames: int) -> NDArray[np.intp]:
    return np.unique(np.linspace(0, frames - 1, 48).astype(int))


def _misfits(dis: Floats, ref: Floats) -> Floats:
    """The mean squared error of each frame against each, once brightness and contrast are matched.

    In a fade, a starved encoder's brightness lags, which would otherwise pass for a shift in time.
    """
    dis, ref = (frames - frames.mean(1, keepdims=True) for frames in (dis, ref))
    explained = (dis @ ref.T) ** 2 / ((ref**2).sum(1) + 1e-9)
    return ((dis**2).sum(1)[:, None] - explained) / GRID_BYTES


def _other_rate(dis: Stream, ref: Stream, work: Path, frames: int) -> Finding | None:
    """A rate that is only a label leaves the frames in step. One that was converted does not."""
    ratio = pairing.rate_ratio(dis, ref)
    if ratio is None:
        return None
    picks = _spread(max(1, int(frames / max(1, ratio))))
    at_same_time = np.minimum(np.round(picks * ratio), frames - 1).astype(int)
    seen = _grids(work, "dis", picks)
    by_position, by_time = (_misfits(seen, _grids(work, "ref", at)).diagonal().mean() for at in (picks, at_same_time))
    gain_db = 10 * np.log10((by_position + 0.5) / (by_time + 0.5))
    if gain_db < 1:
        return None
    text = f"The frame rate was converted: frames match {gain_db:.1f} dB better by their times than by their positions."
    return Finding(f"{text} {pairing.SAME_RATE}", is_fault=True)


def _errors_by_offset(work: Path, frames: int) -> Floats:
    """Mean squared error of distorted frame n against reference frame n + k; frames by offsets."""
    chunks = []
    for start in range(0, frames, _CHUNK):
        seen = np.arange(start, min(frames, start + _CHUNK))
        near = np.arange(start - shifts.REACH, seen[-1] + 1 + shifts.REACH)
        errors = _misfits(_grids(work, "dis", seen), _grids(work, "ref", near.clip(0, frames - 1)))
        errors[:, (near < 0) | (near >= frames)] = np.nan
        chunks.append(np.column_stack([errors.diagonal(offset) for offset in range(2 * shifts.REACH + 1)]))
    return np.vstack(chunks)


def _blocks(grids: Floats) -> Floats:
    """The samples of wide areas, whose means survive even the harshest compression."""
    return grids.reshape(-1, GRID_HEIGHT // 9, 9, GRID_WIDTH // 12, 12).swapaxes(2, 3).reshape(-1, 9 * 12)


def _range(dis: Floats, ref: Floats, error: float, *, tags_differ: bool) -> Iterator[Finding]:
    """Where the tags agree, the same change of contrast may be meant."""
    # In a flat picture, a coarsely quantised brightness could pass for a range error.
    if error < (4 if ref.std() > 8 else 64):
        return
    signs = {
        "less contrast than the reference, as if limited range were tagged full": ref * 219 / 255 + 16,
        "more contrast than the reference, as if full range were read as limited": (ref - 16) * 255 / 219,
    }
    for sign, expected in signs.items():
        if np.mean((dis - expected.clip(0, 255)) ** 2) < 0.3 * error:
            text = f"A colour range tag looks wrong: the distorted clip has {sign}. Check both files' tags."
            yield Finding(text, is_fault=tags_differ)


def _transfer(error: float, *streams: Stream) -> Iterator[Finding]:
    """Untagged video, such as a raw master, can be HDR too. It then has 10 bits or more, and the same levels."""
    tagged = [pairing.HDR[stream.transfer] for stream in streams if stream.transfer in pairing.HDR]
    depths = [depth_of(stream.pixfmt) for stream in streams if not stream.transfer]
    if tagged and depths and (depths[0] < 10 or error > 16):
        text = f"One video is HDR ({tagged[0]}), and the other has no tag and looks like SDR. Convert one of them."
        yield Finding(text, is_fault=True)


def _resemblance(dis: Floats, ref: Floats, frames: int) -> Iterator[Finding]:
    # Noise, which an encoder may wipe out, moves a block's mean a little by chance.
    chance = ref.var(1).mean() / ref.shape[1]
    means = np.array([ref.mean(1), (dis - ref).mean(1)]).reshape(2, frames, -1)
    (spread, error), (spreads, errors) = means.var((1, 2)), means.var(2)
    differs_overall = spread > 25 + 4 * chance and error > 0.6 * spread
    # A fade that both share passes for a likeness, so each frame is judged too. A freeze spoils only some.
    differs_throughout = spreads.mean() > 25 + 4 * chance and np.mean(errors > 0.6 * spreads) > 0.75
    if differs_overall or differs_throughout:
        text = (
            "The pictures hardly resemble each other. The reference may be the wrong one, or one video "
            "may be flipped, rotated or far out of step."
        )
        yield Finding(text, is_fault=True)


def _matrix(work: Path, dis_stream: Stream, ref_stream: Stream) -> Iterator[Finding]:
    """Converting to another matrix adds multiples of Cb and Cr to the luma: 0.21 Cr from BT.601 to BT.709."""
    both = _both(work, "colours", float)
    (luma, *_), (ref_luma, *ref_chroma) = both.reshape(2, -1, 3, 16 * 9).swapaxes(1, 2).reshape(2, 3, -1)
    change, chroma = luma - ref_luma, np.column_stack(ref_chroma) - 128
    explained = chroma @ np.linalg.lstsq(chroma, change)[0]
    if np.mean(explained**2) > max(0.25, 0.6 * np.mean(change**2)) and np.std(explained) > 0.03 * np.std(chroma):
        tags = f"{dis_stream.matrix or 'untagged'}, and the reference {ref_stream.matrix or 'untagged'}"
        text = f"The colour matrix was converted: the distorted clip is {tags}. Convert the reference in the same way."
        yield Finding(text, is_fault=True)


def _swap(dis: Video, ref: Video, plan: Plan, rows: Floats) -> Iterator[Finding]:
    # Size alone proves little: a fine encode of an already compressed source is larger than it.
    dis_bytes, ref_bytes = dis.path.stat().st_size, ref.path.stat().st_size
    if dis_bytes < 1.5 * ref_bytes:
        return
    dis_detail, ref_detail = (np.diff(rows, 2) ** 2).mean((1, 2))
    fact = (
        "The reference and the distorted clip may be swapped: "
        f"the reference is the smaller file ({ref_bytes} bytes against {dis_bytes})"
    )
    if dis_detail > 1.08 * ref_detail + 0.5:
        yield Finding(f"{fact} and has less fine detail.")
    elif dis_bytes > 4 * ref_bytes and plan.dis.codec in _LOSSY:
        yield Finding(f"{fact}, by far. That is right only if a compressed video was encoded again, finely.")
