"""Bjøntegaard's delta rate: how much more bitrate one curve needs than another, at equal quality.

It is checked against the two JCT-VC cases in Netflix's vmaf, and against the `bjontegaard` package.
"""

import numpy as np

from benchkit.stats.mappings import Floats

FEWEST_POINTS = 4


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


def _curve(rates: Floats, qualities: Floats, name: str, *, hull: bool) -> tuple[Floats, Floats]:
    """Quality and log rate, both rising."""
    if (rates <= 0).any():
        raise UnusableCurveError(f"{name} has a bitrate of 0")
    rates, qualities = np.unique([rates, qualities], axis=1)  # By rising rate, and a repeated point once.
    if hull:
        on_hull = convex_hull(rates, qualities)
        rates, qualities = rates[on_hull], qualities[on_hull]
    if len(rates) < FEWEST_POINTS:
        raise UnusableCurveError(f"{name} has under {FEWEST_POINTS} points{' on its convex hull' if hull else ''}")
    if (np.diff(qualities) <= 0).any() or (np.diff(rates) <= 0).any():
        raise UnusableCurveError(f"{name} is not monotonic: its quality does not always rise with its bitrate")
    return qualities, np.log(rates)


def bd_rate(anchor: tuple[Floats, Floats], test: tuple[Floats, Floats], *, hull: bool = False) -> float:
    """In percent, from each curve's rates and qualities. It is negative if `test` saves rate.

    Log rate is interpolated over quality by PCHIP, and averaged over the qualities that both curves reach.
    """
    from scipy.interpolate import PchipInterpolator

    curves = [_curve(*anchor, "the anchor's curve", hull=hull), _curve(*test, "the codec's curve", hull=hull)]
    low, high = max(quality[0] for quality, _ in curves), min(quality[-1] for quality, _ in curves)
    if high <= low:
        raise UnusableCurveError("the curves do not overlap in quality")
    of_anchor, of_test = (PchipInterpolator(*curve).integrate(low, high) for curve in curves)
    return 100 * float(np.expm1((of_test - of_anchor) / (high - low)))
