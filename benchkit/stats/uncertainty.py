"""95% intervals and paired tests with the source as the unit: a jackknife on Fisher's z, with Student's t.

Functions take a statistic's samples: its value on all the clips, then its value without each unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from benchkit.stats.agreement import Indices, half_a_swap
from benchkit.stats.mappings import Floats, Masks

FEWEST_SOURCES = 5
MOST_UNITS = 50
_DRAWS = 400
_LEEWAY = 1.25


def samples(sources: Sequence[object] | np.ndarray, seed: int) -> Masks:
    """All the clips, then the clips without each source. Many sources are dealt at random into blocks."""
    names, unit = np.unique(np.asarray(sources, dtype=str), return_inverse=True)
    if len(names) < FEWEST_SOURCES:
        return np.ones((1, len(unit)), bool)
    if len(names) > MOST_UNITS:
        unit = (np.random.default_rng(seed).permutation(len(names)) % MOST_UNITS)[unit]
    return unit != np.arange(-1, unit.max() + 1)[:, None]


def restricted(keep: Masks, clips: Masks) -> Masks:
    """The samples for some of the clips: a source that has none of them is not a unit."""
    keep = keep[:, clips]
    without = keep[1:][~keep[1:].all(1)]
    return np.vstack([keep[:1], without]) if len(without) >= FEWEST_SOURCES else keep[:1]


def _fisher(correlations: Floats, clips: int) -> Floats | None:
    """None if any sample lacks the statistic, since dropping that sample would flatter the rest."""
    if len(correlations) <= FEWEST_SOURCES or not np.isfinite(correlations).all():
        return None
    # A perfect ranking has an infinite z. It counts as half the smallest step that ranks can take.
    highest = float(half_a_swap(clips)) if (abs(correlations) > 1 - 1e-15).any() else 1.0
    highest = min(max(highest, abs(correlations)[abs(correlations) <= 1 - 1e-15].max(initial=0)), 1 - 1e-15)
    return np.arctanh(correlations.clip(-highest, highest))


def _covariance(*z: Floats) -> Floats:
    without = np.array(z)[:, 1:]
    return (without.shape[1] - 1) * np.atleast_2d(np.cov(without, bias=True))


def resamples(keep: Masks, seed: int) -> Indices:
    """Sources drawn with replacement. There are none for many sources, where the jackknife is steady alone."""
    units = len(keep) - 1
    if not FEWEST_SOURCES <= units < MOST_UNITS:
        return np.ones((0, keep.shape[1]), np.intp)
    draws = np.random.default_rng(seed).multinomial(units, np.full(units, 1 / units), _DRAWS)
    return draws[:, (~keep[1:]).argmax(0)]


def _variance(values: Floats, drawn: Floats | None) -> float:
    """With few sources, the jackknife of a rank statistic can come out small by luck; `drawn` gives a floor."""
    units = len(values) - 1
    return max(_covariance(values).item(), 0.0 if drawn is None else drawn.var() * units / (units - 1))


def _moved(z: Floats, steps: Floats, drawn: Floats | None = None) -> Floats:
    """The correlations at these steps from z[0], with the steps toward zero held in check.

    Without its one awkward source, a correlation can be nearly 1 and its z huge. That shows that the truth
    may be higher, but mirrored it would stretch 0.97 down to -0.8. So toward zero, the spread may not be much
    above that of the correlation itself, carried to z by the slope at z[0].
    """
    spread = np.sqrt(_variance(z, drawn))
    most = _LEEWAY * np.sqrt(_variance(np.tanh(z), None if drawn is None else np.tanh(drawn))) * np.cosh(z[0]) ** 2
    return np.tanh(z[0] + np.where(steps * z[0] < 0, steps * (most / spread if most < spread else 1), steps))


def interval(correlations: Floats, clips: int, resampled: Floats | None = None) -> tuple[float, float] | None:
    """`resampled` is the statistic on `resamples`, for one that is based on ranks."""
    if (z := _fisher(correlations, clips)) is None:
        return None
    drawn = None if resampled is None else _fisher(resampled[np.isfinite(resampled)], clips)
    reach = stdtrit(len(z) - 2, 0.975) * np.sqrt(_variance(z, drawn))
    low, high = _moved(z, np.array([-reach, reach]), drawn)
    return float(min(low, correlations[0])), float(max(high, correlations[0]))


@dataclass(frozen=True)
class Difference:
    difference: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan


def difference(first: Floats, second: Floats, clips: int) -> Difference:
    """Of two correlations on the same clips and samples.

    The test is on the difference of their z values. The interval is the range of the plain difference over
    the two z values' joint confidence ellipse, so it leaves out 0 just when the test passes.
    """
    gap, one, other = first[0] - second[0], _fisher(first, clips), _fisher(second, clips)
    if one is None or other is None:
        return Difference(gap)
    if abs(first - second).max() < 1e-7:  # The rounding of two fits to the same curve.
        return Difference(gap, min(gap, 0), max(gap, 0), 1.0)
    freedom = len(one) - 2
    p = 2 * stdtr(freedom, -abs(one[0] - other[0]) / max(np.sqrt(_covariance(one - other).item()), 1e-300))
    variances, axes = np.linalg.eigh(_covariance(one, other))
    angles = np.linspace(0, 2 * np.pi, 721)
    rim = stdtrit(freedom, 0.975) * (axes * np.sqrt(variances.clip(0))) @ [np.cos(angles), np.sin(angles)]
    gaps = np.tanh(one[0] + rim[0]) - np.tanh(other[0] + rim[1])
    # `_moved` may draw a bound in, but never across 0: that is for the test to decide.
    held = _moved(one, rim[0]) - _moved(other, rim[1])
    low, high = max(gaps.min(), min(held.min(), 0)), min(gaps.max(), max(held.max(), 0))
    return Difference(gap, min(low, gap), max(high, gap), p)


def holm(p: Floats) -> Floats:
    """Holm's adjustment. NaN stays NaN and does not count as a test."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted
