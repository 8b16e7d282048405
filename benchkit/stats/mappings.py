"""Least-squares mappings from a predictor's scale to the target's.

A fit is made for each row of `keep`, a boolean array of samples by clips, so that all the samples
of a jackknife are fitted in one call.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from benchkit.schema import Mapping

Floats = NDArray[np.float64]
Masks = NDArray[np.bool_]
Curves = Callable[[Floats], Floats]  # From n scores to an array of samples by n mapped scores.

PARAMETERS: dict[Mapping, int] = {"none": 0, "linear": 2, "cubic": 4, "logistic4": 4}

# Per standard deviation. With a higher bound, a step between two clusters of clips can beat every smooth curve.
_SLOPES = np.geomspace(0.2, 10, 16)
_FLATTEST = 1e-3
_DEEPEST = 20.0  # So far into its tail, a logistic is an exponential to nine digits.
_STARTS = 6


def _mean(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 1e-200)


def _line_through(basis: Callable[[Floats], Floats], z: Floats, y: Floats, weights: Floats) -> Curves:
    """y = a + b basis(z)."""
    values = basis(z)
    centre, level = _mean(values, weights), _mean(y, weights)
    centred = (values - centre) * weights
    gain = _ratio(_dot(centred, y - level), _dot(centred, centred))[:, None]
    return lambda at: level + gain * (basis(at) - centre)


def _sigmoid(z: Floats, slope: Floats, offset: Floats) -> Floats:
    # Mirrored so that the data lie in the lower tail, where floats are precise. The fit undoes the mirror.
    t = (slope[:, None] * z + offset[:, None]) * np.where(offset > 0, -1.0, 1.0)[:, None]
    return 1 / (1 + np.exp(-t.clip(-200, 200)))


def _starts(z: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each sample, the slopes and offsets of the best local optima on a grid."""
    low, high = z.min(), z.max()
    inside = [*np.quantile(z, np.linspace(0, 1, 61)), *np.linspace(low, high, 31)]
    centres = np.unique([low - 3, low - 1, *inside, high + 1, high + 3])
    centred = (y - _mean(y, weights)) * weights
    explained = np.empty((len(weights), len(_SLOPES), len(centres)))
    for row, slope in enumerate(_SLOPES):
        basis = _sigmoid(z, np.full(len(centres), slope), -slope * centres).T
        squares = weights @ basis**2
        spread = squares - (weights @ basis) ** 2 / weights.sum(1, keepdims=True)
        explained[:, row] = _ratio((centred @ basis) ** 2, np.where(spread > 1e-9 * squares, spread, 0))
    padded = np.pad(explained, ((0, 0), (1, 1), (1, 1)), constant_values=-1)
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2)).max((3, 4))
    peaks = np.where(explained >= around, explained, explained - 2 * explained.max())
    best = np.argsort(-peaks.reshape(len(weights), -1))[:, :_STARTS]
    slopes = _SLOPES[best // len(centres)]
    return slopes, -slopes * centres[best % len(centres)]


def _polish(z: Floats, y: Floats, weights: Floats, slope: Floats, offset: Floats) -> tuple[Floats, Floats, Floats]:
    """Levenberg-Marquardt on slope and offset, with the two linear parameters solved exactly.

    Only steps that lower the error are taken, so there is always an answer. Returns it and its error.
    """
    target = (y - _mean(y, weights)) * weights

    def fit(rows: NDArray[np.intp], slope: Floats, offset: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        values = _sigmoid(z, slope, offset)
        basis = (values - _mean(values, weights[rows])) * weights[rows]
        gain = _ratio(_dot(basis, target[rows]), _dot(basis, basis))
        return values, basis, gain, target[rows] - gain[:, None] * basis

    rows = np.arange(len(slope))
    slope, offset, damping = slope.copy(), offset.copy(), np.full(len(slope), 1e-3)
    error = np.zeros(len(slope))
    for _ in range(100):
        s, b, w = slope[rows], offset[rows], weights[rows]
        values, basis, gain, residual = fit(rows, s, b)
        error[rows] = _dot(residual, residual)
        change = (gain * np.where(b > 0, -1.0, 1.0))[:, None] * values * (1 - values)
        by_s, by_b = ((column - _mean(column, w)) * w for column in (change * z, change))
        by_s, by_b = (c - _ratio(_dot(c, basis), _dot(basis, basis))[:, None] * basis for c in (by_s, by_b))
        ss, bb = (_dot(column, column) * (1 + damping[rows]) for column in (by_s, by_b))
        sb, pull_s, pull_b = _dot(by_s, by_b), _dot(by_s, residual), _dot(by_b, residual)
        # Each parameter is solved for again once the other has been held within its bounds.
        limits = np.maximum(s / 3, _FLATTEST), np.minimum(3 * s, _SLOPES[-1])
        new_s = np.clip(s + _ratio(bb * pull_s - sb * pull_b, ss * bb - sb**2), *limits)
        new_b = b + _ratio(pull_b - sb * (new_s - s), bb).clip(-3 - abs(b), 3 + abs(b))
        new_b = new_b.clip(-_DEEPEST - new_s * z.max(), _DEEPEST - new_s * z.min())
        new_s = np.clip(s + _ratio(pull_s - sb * (new_b - b), ss), *limits)
        residual = fit(rows, new_s, new_b)[3]
        gained = error[rows] - _dot(residual, residual)
        better = gained > 0
        moved = rows[better]
        slope[moved], offset[moved], error[moved] = (new_s[better], new_b[better], (error[rows] - gained)[better])
        damping[rows] *= np.where(better, 0.2, 10)
        rows = rows[np.where(better, gained > 1e-9 * error[rows], damping[rows] < 1e4)]
        if not len(rows):
            break
    return slope, offset, error


def _logistic(z: Floats, y: Floats, weights: Floats) -> Curves:
    if weights.mean(1).min() > 0.95 and len(weights) > 1:
        # Samples that lack so few clips have the optima of the whole, slightly moved.
        whole = np.ones((_STARTS, len(z)))
        slope, offset, error = _polish(z, y, whole, *(start[0] for start in _starts(z, y, whole[:1])))
        near = np.unique(np.log(error + 1e-12).round(6), return_index=True)[1]
        near = near[error[near] <= 1.05 * error.min() + 1e-12]
        slopes, offsets = (np.tile(part[near], (len(weights), 1)) for part in (slope, offset))
    else:
        slopes, offsets = _starts(z, y, weights)
    chosen, starts = np.empty((len(weights), 2)), slopes.shape[1]
    at_once = max(1, 2**15 // (starts * len(z)))  # Few enough to stay in the processor's cache.
    for first in range(0, len(weights), at_once):
        part = slice(first, first + at_once)
        each = np.repeat(weights[part], starts, axis=0)
        slope, offset, error = _polish(z, y, each, slopes[part].ravel(), offsets[part].ravel())
        best = error.reshape(-1, starts).argmin(1) + np.arange(0, len(error), starts)
        chosen[part] = np.column_stack([slope[best], offset[best]])
    return _line_through(lambda at: _sigmoid(at, chosen[:, 0], chosen[:, 1]), z, y, weights)


def _monotone_cubic(z: Floats, y: Floats) -> Floats:
    """Coefficients, lowest first, with the slope of one sign at 401 points: a convex problem for each sign."""
    from scipy.optimize import nnls

    # The faint ridge decides between equal fits when z has fewer than four distinct values.
    design = np.vstack([np.vander(z, 4, increasing=True), 1e-6 * np.eye(4)])
    wanted = np.concatenate([y, np.zeros(4)])
    q, r = np.linalg.qr(design)
    at = np.linspace(z.min(), z.max(), 401)
    slopes = np.linalg.solve(r.T, np.stack([0 * at, 0 * at + 1, 2 * at, 3 * at**2]))
    slopes /= np.linalg.norm(slopes, axis=0)
    free = q.T @ wanted
    # The nearest point of the cone {u: slopes.T u >= 0} is found through its dual, a non-negative fit.
    fits = [free + sign * slopes @ nnls(sign * slopes, -free, maxiter=10_000)[0] for sign in (1, -1)]
    return np.linalg.solve(r, min(fits, key=lambda fit: np.linalg.norm(fit - free)))


def fit(mapping: Mapping, x: Floats, y: Floats, keep: Masks | None = None) -> Curves:
    """The curve for each sample; for all the clips if there is no `keep`."""
    masks = np.ones((1, len(x)), bool) if keep is None else keep
    if mapping == "none":
        return lambda at: np.broadcast_to(at, (len(masks), len(at)))
    x_mean, x_sd, y_mean, y_sd = x.mean(), x.std() or 1.0, y.mean(), y.std() or 1.0
    z, v = (x - x_mean) / x_sd, (y - y_mean) / y_sd
    if mapping == "cubic":
        coefficients = np.array([_monotone_cubic(z[mask], v[mask]) for mask in masks])

        def curves(at: Floats) -> Floats:
            return coefficients @ np.vander(at, 4, increasing=True).T

        standard: Curves = curves
    elif mapping == "linear":
        standard = _line_through(lambda at: at[None, :], z, v, masks.astype(float))
    else:
        standard = _logistic(z, v, masks.astype(float))
    return lambda at: y_mean + y_sd * standard((at - x_mean) / x_sd)
