"""Whether one predictor is ahead of another: a sign-flip test by source, and the interval that goes with it.

Each statistic sums a loss over the clips, so the difference between two predictors splits into a contribution from
each source. In a tie, each contribution is as likely to have the other sign. The interval holds every difference that
this test would not reject, so it leaves out 0 just when the test passes.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchkit.stats import agreement
from benchkit.stats.agreement import Indices
from benchkit.stats.mappings import Floats, all_clips
from benchkit.stats.uncertainty import ALPHA, LONG_TAIL

_EXACT_UP_TO = 12  # Sources. Beyond that, as many patterns of signs are drawn at random.
_POWER_FACTOR = 1.96 + 0.84  # Standard errors that a gap must span to be shown four times in five, at the 5% level.
_MOST_SOURCES = 10_000


@dataclass(frozen=True)
class Difference:
    """The first predictor's statistic minus the second's. The bounds are NaN if there are too few sources."""

    difference: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    standard_error: float = np.nan

    @property
    def is_level(self) -> bool:
        """Whether the estimate is 0, but for rounding."""
        return abs(self.difference) < 1e-9

    def reversed(self) -> "Difference":
        return Difference(-self.difference, -self.high, -self.low, self.p, self.standard_error)


def fewest_sources(alpha: float = ALPHA) -> int:
    """With fewer, even a lead on every source could be chance."""
    return math.ceil(math.log2(2 / alpha))


@functools.lru_cache(maxsize=8)
def _subsets(sources: int, seed: int) -> Floats:
    """A row of ones and zeros for each set of sources whose signs are flipped, the empty set aside."""
    if sources <= _EXACT_UP_TO:
        return (np.arange(1, 2**sources)[:, None] >> np.arange(sources) & 1).astype(float)
    drawn = np.random.default_rng(seed).integers(2, size=(2**_EXACT_UP_TO - 1, sources))
    return drawn[drawn.any(1)].astype(float)


def sign_flips(contributions: Floats, shares: Floats, alpha: float = ALPHA, seed: int = 0) -> Difference:
    """`contributions` sum to the difference, and `shares`, each source's part of the clips, sum to 1.

    Flipping a set of sources makes the difference no smaller just when that set's own difference is 0 or less. So the
    test and the interval both come from the differences of all the sets (Hartigan's typical values).
    """
    total, sources = float(contributions.sum()), len(contributions)
    if total < 0:
        return sign_flips(-contributions, shares, alpha, seed).reversed()
    if sources < 2 or np.isnan(total):
        return Difference(total)
    subsets = _subsets(sources, seed)
    sums = subsets @ contributions
    sums[abs(sums) <= 1e-9 * abs(contributions).max()] = 0  # Rounding must not break a tie.
    against = int((sums <= 0).sum())
    p = min(1.0, 2 * (against + 1) / (len(sums) + 1))
    if not against and sources > _EXACT_UP_TO:  # Hoeffding's bound reaches below what the draws can show.
        p = min(p, 2 * math.exp(-(total**2) / (2 * float(contributions @ contributions))))
    standard_error = math.sqrt(sources / (sources - 1) * float(((contributions - shares * total) ** 2).sum()))
    tail = int(alpha / 2 * (len(sums) + 1))
    if not tail:
        return Difference(total, p=p, standard_error=standard_error)
    low, high = np.partition(sums / (subsets @ shares), [tail - 1, -tail])[[tail - 1, -tail]]
    return Difference(total, min(float(low), total), max(float(high), total), p, standard_error)


def _by_unit(parts: Floats, unit: Indices) -> tuple[Floats, Floats]:
    """From each clip's part of a difference, NaN if it has none: each unit's contribution, and its share of clips."""
    used = np.isfinite(parts)
    counts = np.bincount(unit[used])
    sums = np.bincount(unit[used], parts[used])[counts > 0]
    return np.where(abs(sums) < 1e-13, 0, sums), counts[counts > 0] / used.sum()


def _standard(values: Floats) -> Floats:
    return (values - values.mean()) / values.std()


def correlation_losses(x: Floats, y: Floats, groups: Sequence[Indices]) -> Floats:
    """Each clip's part of 1 - r in its group: half its squared gap in standard scores, over the group's size.

        1 - r = sum((z(x) - z(y))²) / 2n

    NaN where a group has no correlation. Constant scores get the mean loss of a random order, so r is 0.
    """
    losses = np.full(len(x), np.nan)
    for members in groups:
        scores, target, whole = x[members], y[members], all_clips(y[members])
        if np.isfinite(agreement.pearson(scores, target, whole)):
            squares = 1 + _standard(target) ** 2
            if agreement.varies(scores, whole):
                squares = (_standard(scores) - _standard(target)) ** 2
            losses[members] = squares / (2 * len(members))
    return losses


def correlation_parts(first: Floats, second: Floats, groups: Sequence[Indices]) -> Floats:
    """Each clip's part of a difference in correlation, from two predictors' `correlation_losses`.

    NaN in a group where either has no correlation.
    """
    gains = second - first
    groups = [members for members in groups if np.isfinite(gains[members]).all()]
    if len(groups) > 1:
        # Each group's gains are stretched as its difference is on Fisher's z, so that all sum to the pooled difference.
        sizes = np.array([len(members) for members in groups], float)
        r = np.array([[1 - losses[members].sum() for members in groups] for losses in (first, second)])
        z = agreement.fisher_z(r, sizes)
        for members, slope in zip(groups, _secants(z, r, np.cosh(z[0]) ** 2), strict=True):
            gains[members] *= slope * len(members) / sizes.sum()
        pooled, pooled_z = np.array([agreement.pool(each, sizes) for each in r]), z @ sizes / sizes.sum()
        gains *= _secants(pooled, pooled_z, 1 - np.tanh(pooled_z[0]) ** 2)
    return gains


def _secants(rise: Floats, run: Floats, where_equal: Floats) -> Floats:
    """The slope between the first row and the second, or the derivative `where_equal`."""
    is_apart = abs(run[0] - run[1]) > 1e-9
    return np.where(is_apart, (rise[0] - rise[1]) / np.where(is_apart, run[0] - run[1], 1), where_equal)


def error_parts(first: Floats, second: Floats) -> Floats:
    """Each clip's part of a difference in RMSE, from its parts of the two mean squared errors."""
    used = np.isfinite(first + second)
    rmse_sum = float(np.sqrt(first[used].sum()) + np.sqrt(second[used].sum())) or 1.0  # a - b = (a² - b²) / (a + b)
    is_same = abs(first - second) <= 1e-7 * (first + second)  # Two fits of one curve
    return np.where(is_same, 0, first - second) / rmse_sum


def of_parts(parts: Floats, unit: Indices, alpha: float = ALPHA, seed: int = 0, *, is_error: bool) -> Difference:
    """From `error_parts` or `correlation_parts`."""
    if np.isnan(parts).all():
        return Difference(np.nan)
    found = sign_flips(*_by_unit(parts, unit), alpha, seed)
    gap = found.difference
    if not is_error:  # Two correlations are at most 2 apart.
        return replace(found, low=max(found.low, -2), high=min(found.high, 2))
    if gap < 0:
        return replace(found, low=gap + LONG_TAIL * (found.low - gap))
    return replace(found, high=gap + LONG_TAIL * (found.high - gap))


def holm(p: Floats) -> Floats:
    """Holm's adjustment. NaN stays NaN and does not count as a test."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def sources_needed(gap: float, standard_error: float, sources: int) -> int | None:
    """About how many sources in all would show a gap of this size four times in five. None if it is too small."""
    if not abs(gap) > 1e-9 or np.isnan(standard_error):
        return None
    # The test loses about two sources' worth against one that knows the spread.
    needed = max(sources * (_POWER_FACTOR * standard_error / gap) ** 2 + 2, sources + 1, fewest_sources())
    step = 10 ** max(0, int(math.log10(needed)) - 1)
    return math.ceil(needed / step) * step if needed <= _MOST_SOURCES else None


def planned_looks(sources: int) -> list[int]:
    """After how many sources a run that may stop early takes a look: 8, 16, 32 and so on, and at the end."""
    looks = [2**power for power in range(3, sources.bit_length()) if 1.25 * 2**power <= sources]
    while looks and looks[0] < fewest_sources(ALPHA / (len(looks) + 1)):
        looks.pop(0)
    return [*looks, sources]
