"""Whether raw video has the geometry that was stated for it. A wrong one often divides the file evenly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchkit.errors import RefusedError
from benchkit.schema import ROLES, Side, Video
from benchkit.video.formats import depth_of, raw_frame_bytes
from benchkit.video.shifts import Floats

_REMEDY = "State its width, height and pixfmt."


def faults(video: Video, side: Side) -> Iterator[str]:
    """Whether a headerless file looks like pictures when it is read as stated."""
    raw = video.raw
    if raw is None or not raw.pixfmt.startswith(("yuv", "gray", "nv")) or raw.pixfmt.endswith("be"):
        return
    depth, frame_bytes = depth_of(raw.pixfmt), raw_frame_bytes(raw, ROLES[side])
    name = f"The raw {ROLES[side]} may not be {raw.width}x{raw.height} {raw.pixfmt}"
    samples = np.memmap(video.path, "<u2" if depth > 8 else "u1", "r")
    per_frame = frame_bytes // samples.itemsize
    # The first frame is the only one whose luma starts in the right place under a wrong geometry.
    for frame in sorted({0, len(samples) // per_frame // 2}):
        luma = samples[frame * per_frame :][: raw.width * raw.height]
        if luma.max() >= 2**depth:
            raise RefusedError(
                f"The {ROLES[side]} {video.path.name} is not {depth}-bit: it holds the value "
                f"{luma.max()}, above {2**depth - 1}. Its pixel format is not {raw.pixfmt}."
            )
        if sign := _misread(luma / 2 ** (depth - 8), raw.width, depth):
            yield f"{name}: {sign}. {_REMEDY}"
            return
    if length := _other_frame_length(samples, per_frame, depth):
        yield (
            f"{name}: its pictures repeat every {length * samples.itemsize} bytes, not every {frame_bytes}, "
            f"so the size or the chroma format looks wrong. {_REMEDY}"
        )


def _misread(luma: Floats, width: int, depth: int) -> str | None:
    if depth == 8 and luma[1::2].max() < 16 and luma[::2].std() > 20:
        return "every second byte is nearly zero, as in 10-bit or 12-bit video"
    reach = min(8192, len(luma) // 4)
    at = np.linspace(0, len(luma) - max(reach, width) - 1, 2000).astype(int)

    def difference(lag: int) -> float:
        return abs(luma[at + lag] - luma[at]).mean()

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


def _other_frame_length(samples: NDArray[Any], stated: int, depth: int) -> int | None:
    """A frame length that divides the file and at which samples recur clearly better than at the stated one."""
    frames = len(samples) // stated
    if frames < 3:
        return None
    # From the middle, past any black lead-in. The offsets span a frame, so that they cross luma and chroma.
    at = max(0, frames // 2 - 2) * stated + np.sort(np.random.default_rng(0).integers(stated, size=1000))
    here = samples[at].astype(float)

    def difference(lag: int) -> float:
        return abs(samples[at + lag] - here).mean() / 2 ** (depth - 8)

    own, unrelated = difference(stated), min(difference(int(share * stated)) for share in (0.37, 0.61))
    if unrelated < 4:
        return None
    for count in range(16 * frames, (frames - 1) // 2, -1):
        length, rest = divmod(len(samples), count)
        if rest or count == frames or (found := difference(length)) > 0.4 * unrelated:
            continue
        # Several frames taken for one recur well too, but no better than single ones.
        if found <= own + 0.2 if stated % length == 0 else own > 0.6 * unrelated and found < 0.4 * own:
            return length
    return None
