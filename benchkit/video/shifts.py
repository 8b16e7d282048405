"""Whether a distorted clip matches its reference better when it is shifted, in time or in space."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

_FRAMES = 12  # The largest frame offset that is looked for.
REACH = _FRAMES + 1  # Judging an offset takes its neighbours.
_WINDOW = 12  # Consecutive frames that must agree on an offset.
_PIXELS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# No honest encode in benchmarks/refusals.py gains this much from a shift.
_PLAIN_LEAD_DB, _PLAIN_LAG_DB = 1.5, 2.5
_PLAIN_IN_SPACE_DB = 5.0
_PLAIN_STRETCH_PX = 1.0


@dataclass(frozen=True)
class Finding:
    """A fault is so plain that the pair is refused. Any other finding may be intended."""

    text: str
    is_fault: bool = False


def in_time(errors: Floats, given_offset: int) -> Finding | None:
    """`errors` has the mean squared error of distorted frame n against reference frame n + k, for k within REACH."""
    window = min(_WINDOW, len(errors) * 2 // 3)
    if window < 2:
        return None

    def over_windows(values: Floats) -> Floats:
        return np.column_stack([np.convolve(column, np.ones(window), "valid") / window for column in values.T])

    offsets, inner = np.arange(-_FRAMES, _FRAMES + 1), errors[:, 1:-1]
    gain_db = 10 * np.log10((inner[:, [_FRAMES]] + 0.5) / (inner + 0.5))
    gain = over_windows(gain_db)
    # Another offset must win steadily, and the more clearly the further off it is.
    wins = (gain > 0.8 + abs(offsets) / 5) & (over_windows(1.0 * (gain_db > 0.2)) >= 0.75)
    # A starved encoder lags its source. Unlike a shift, that makes no sharp dip at one offset.
    dip = over_windows(np.nan_to_num(errors[:, :-2] + errors[:, 2:] - 2 * inner))
    steady = np.where(wins & ((offsets > 0) | (dip > 1.5 * dip[:, [_FRAMES]]) | (gain > 4)), gain, 0)
    if not steady.any():
        return None
    column = int(steady.sum(0).argmax())
    start, offset = int(np.flatnonzero(steady[:, column])[0]), offsets[column] + given_offset
    advice = (
        f"If the whole clip is shifted, give --frame-offset {offset}."
        if abs(offsets[column]) < _FRAMES
        else "The true offset may be larger still; see --frame-offset."
    )
    text = (
        f"The frames look shifted in time: from about frame {start}, the distorted clip matches the "
        f"reference up to {steady[:, column].max():.1f} dB better at frame offset {offset} than at "
        f"{given_offset}. {advice}"
    )
    plain_db = _PLAIN_LEAD_DB if offsets[column] > 0 else _PLAIN_LAG_DB
    wins_throughout = np.nanmean(gain_db[:, column]) >= plain_db and np.nanmin(gain[:, column]) > -0.2
    return Finding(text, is_fault=bool(wins_throughout))


def _stretch(dis: Floats, ref: Floats) -> float:
    """By how many pixels the lines are longer or shorter. A small shift adds that multiple of the slope to a line."""
    slope = np.gradient(dis + ref, axis=1) / 2
    by_place = slope * np.linspace(-0.5, 0.5, dis.shape[1])
    shifts = np.column_stack([slope.ravel(), by_place.ravel()])
    return abs(float(np.linalg.lstsq(shifts, (dis - ref).ravel())[0][1]))


def in_space(lines: Floats, way: str) -> Finding | None:
    """`lines` has both sides' rows or columns. Each part may have its own shift, as it does under a zoom."""
    dis, ref = lines[:, :: 1 + lines.shape[1] // 128]
    length = dis.shape[1]
    steps = [0, *(sign * step for step in _PIXELS if step <= length // 8 for sign in (1, -1))]
    edges = np.linspace(max(steps), length - max(steps), 7).astype(int)
    parts = itertools.pairwise(edges)
    errors = np.array([[(dis[:, a:b] - ref[:, a + k : b + k]).var() for k in steps] for a, b in parts])
    errors *= 1 + np.abs(steps) / 64  # In a ruined picture, some far shift will match better by chance.
    gain_db = 10 * np.log10((errors[:, 0].mean() + 2) / (errors.min(1).mean() + 2))
    if gain_db < 1:
        return None
    best = abs(steps[errors[(errors[:, 0] - errors.min(1)).argmax()].argmin()])
    text = (
        f"The picture looks moved, or cropped and scaled: it matches the reference {gain_db:.1f} dB better "
        f"when shifted {way} by about {best} px. Crop the reference in the same way."
    )
    # A crop of a pixel or two gains little from whole shifts, and shows as a stretch.
    is_stretched = best <= 4 and _stretch(dis, ref) >= _PLAIN_STRETCH_PX
    return Finding(text, is_fault=bool(gain_db >= _PLAIN_IN_SPACE_DB or is_stretched))
