"""Bjøntegaard's delta rate: how much more bitrate one curve needs than another, at equal quality.

It is checked against the two JCT-VC cases in Netflix's vmaf, and against the `bjontegaard` package.
"""

import numpy as np

from benchkit.stats.mappings import Floats, Masks

Curve = tuple[Floats, Floats]

FEWEST_POINTS = 4
_LEAST_OVERLAP = 0.1  # Of the qualities that either curve reaches
_SATURATED = 0.01  # How near the top of its curve a point is, as a share of the curve's range
THIN = "the curves hardly overlap in quality"


class UnusableCurveError(ValueError):
    """The message is the reason, and fits in a table's cell."""


def convex_hull(rates: Floats, qualities: Floats) -> list[int]:
    """The points worth encoding, by rising rate: none lies under the line between two others."""
    hull: list[int] = []
    for point in np.lexsort((-qualities, rates)):
        if hull and qualities[point] <= qualities[hull[-1]]:
            continue
        while len(hull) > 1:
            first, middle = hull[-2:]
            slope_to_middle = (qualities[middle] - qualities[first]) / (rates[middle] - rates[first])
            slope_to_point = (qualities[point] - qualities[first]) / (rates[point] - rates[first])
            if slope_to_middle > slope_to_point:
                break
            hull.pop()
        hull.append(int(point))
    return hull


def decibels(similarity: Floats) -> Floats:
    """Of SSIM or MS-SSIM, which crowd below 1. That is how AOM and Netflix integrate them."""
    with np.errstate(divide="ignore"):
        return -10 * np.log10(1 - similarity)


def _unsaturated(qualities: Floats) -> Masks:
    """At a metric's ceiling, more rate buys no quality. Of such points, by rising rate, only the first counts."""
    finite = np.where(np.isfinite(qualities), qualities, np.nan)
    top, bottom = np.fmax.reduce(finite), np.fmin.reduce(finite)
    of_cheaper = np.fmax.accumulate(np.append(-np.inf, finite[:-1]))
    return (finite > of_cheaper) | (finite < top - _SATURATED * (top - bottom))


def _curve(rates: Floats, qualities: Floats, name: str, *, hull: bool) -> Curve:
    """Quality and log rate, both rising."""
    if (rates <= 0).any():
        raise UnusableCurveError(f"{name} has a bitrate of 0")
    rates, qualities = np.unique([rates, qualities], axis=1)  # By rising rate, and a repeated point once.
    counts = _unsaturated(qualities)
    rates, qualities = rates[counts], qualities[counts]
    if hull:
        on_hull = convex_hull(rates, qualities)
        rates, qualities = rates[on_hull], qualities[on_hull]
    if len(rates) < FEWEST_POINTS:
        where = " on its convex hull" if hull else "" if counts.all() else " that are not saturated"
        raise UnusableCurveError(f"{name} has under {FEWEST_POINTS} points{where}")
    if (np.diff(qualities) <= 0).any() or (np.diff(rates) <= 0).any():
        raise UnusableCurveError(f"{name} is not monotonic: its quality does not always rise with its bitrate")
    return qualities, np.log(rates)


def comparable(anchor: Curve, test: Curve, *, hull: bool = False) -> tuple[list[Curve], float, float]:
    """Both curves as quality and log rate, and the qualities between which they overlap. It needs no scipy."""
    curves = [_curve(*anchor, "the anchor's curve", hull=hull), _curve(*test, "the other curve", hull=hull)]
    lowest, low = sorted(quality[0] for quality, _ in curves)
    high, highest = sorted(quality[-1] for quality, _ in curves)
    if high - low < _LEAST_OVERLAP * (highest - lowest):
        raise UnusableCurveError(THIN)
    return curves, low, high


def bd_rate(anchor: Curve, test: Curve, *, hull: bool = False) -> float:
    """In percent, from each curve's rates and qualities. It is negative if `test` saves rate.

    Log rate is interpolated over quality by PCHIP, and averaged over the qualities that both curves reach.
    """
    from scipy.interpolate import PchipInterpolator

    curves, low, high = comparable(anchor, test, hull=hull)
    of_anchor, of_test = (PchipInterpolator(*curve).integrate(low, high) for curve in curves)
    return 100 * float(np.expm1((of_test - of_anchor) / (high - low)))
