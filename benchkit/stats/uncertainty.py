"""Intervals for one predictor's statistic: a jackknife by source, with Student's t.

Each function takes the statistic's replicates: its value on all the clips, then its value without each source.
The constants were chosen by the simulation in benchmarks/intervals.py. See docs/statistics.md.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from benchkit.stats.mappings import Floats

ALPHA = 0.05
FEWEST_SOURCES = 5
# A few sources hold most of the squared error, and a sample often lacks them. So an error's interval reaches this
# much further on the side away from zero.
LONG_TAIL = 1.4
# Fisher's z is taken of this multiple of a correlation. Near 1, the least noise would move plain z far.
_SHRINK = 0.99


@dataclass(frozen=True)
class Estimate:
    """The bounds and the standard error are NaN if there are too few sources."""

    value: float
    low: float = np.nan
    high: float = np.nan
    standard_error: float = np.nan

    @property
    def interval(self) -> tuple[float, float] | None:
        return (self.low, self.high) if np.isfinite(self.low) and np.isfinite(self.high) else None


def _quantile(sources: int, alpha: float) -> float:
    """t(G - 1) sqrt(G / (G - 2)), for G sources. The root makes up for how poorly a few sources show their spread."""
    return float(stdtrit(sources - 1, 1 - alpha / 2) * np.sqrt(sources / (sources - 2)))


def _jackknife(replicates: Floats, alpha: float) -> tuple[float, float, float]:
    """The value, its standard error, and the interval's half-width.

        standard error = sqrt((G - 1) / G * sum((replicate - their mean)²)), for G sources

    A sample that lacks the statistic gives NaN, since dropping it would flatter the rest.
    """
    value, sources = float(replicates[0]), len(replicates) - 1
    if sources < FEWEST_SOURCES:
        return value, np.nan, np.nan
    standard_error = math.sqrt((sources - 1) * replicates[1:].var())
    return value, standard_error, _quantile(sources, alpha) * standard_error


def of_mean(replicates: Floats, alpha: float = ALPHA) -> Estimate:
    value, standard_error, half_width = _jackknife(replicates, alpha)
    return Estimate(value, value - half_width, value + half_width, standard_error)


def of_correlation(replicates: Floats, alpha: float = ALPHA) -> Estimate:
    """The half-width is carried to Fisher's z by the slope there, which skews the interval away from 1."""
    value, standard_error, half_width = _jackknife(replicates, alpha)
    step = _SHRINK * half_width / (1 - (_SHRINK * value) ** 2)
    low, high = (np.tanh(np.arctanh(_SHRINK * value) + np.array([-step, step])) / _SHRINK).clip(-1, 1)
    return Estimate(value, float(np.minimum(low, value)), float(np.maximum(high, value)), standard_error)


def of_error(replicates: Floats, alpha: float = ALPHA) -> Estimate:
    """Of an RMSE. The interval is on its logarithm, but reaches at most two half-widths above the estimate."""
    value, standard_error, half_width = _jackknife(replicates, alpha)
    step = half_width / value if value else half_width
    low, high = value * np.exp(-step), np.minimum(value * np.exp(LONG_TAIL * step), value + 2 * half_width)
    return Estimate(value, float(low), float(high), LONG_TAIL * standard_error)


def of_amount(replicates: Floats, alpha: float = ALPHA) -> Estimate:
    """Of a mean that rests on a few large cases, such as wasted bitrate. It reaches three half-widths upward."""
    value, standard_error, half_width = _jackknife(replicates, alpha)
    return Estimate(value, float(np.maximum(0, value - half_width)), value + 3 * half_width, standard_error)


def of_share(replicates: Floats, cases: int, alpha: float = ALPHA) -> Estimate:
    """Wilson's interval, for as many independent cases as would give this standard error.

    (share + t²/2n ± t sqrt(share (1 - share) / n + t²/4n²)) / (1 + t²/n), for n such cases
    """
    share, standard_error, _ = _jackknife(replicates, alpha)
    if np.isnan(standard_error):
        return Estimate(share)
    sources = len(replicates) - 1
    # Where all the sources agree, they show nothing of how alike a source's cases are.
    count = min(cases, share * (1 - share) / standard_error**2) if standard_error > 1e-12 else sources
    t = _quantile(sources, alpha)
    centre = (share + t**2 / (2 * count)) / (1 + t**2 / count)
    half_width = t * np.sqrt(share * (1 - share) / count + t**2 / (4 * count**2)) / (1 + t**2 / count)
    low, high = np.clip(centre - half_width, 0, share), np.clip(centre + half_width, share, 1)
    return Estimate(share, float(low), float(high), standard_error)
