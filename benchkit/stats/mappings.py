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

# For a function in which 0 / 0 is meant to give NaN: the statistic is then undefined.
undefined_as_nan = np.errstate(invalid="ignore", divide="ignore")

PARAMETERS: dict[Mapping, int] = {"none": 0, "linear": 2, "cubic": 4, "logistic4": 4}

# Per standard deviation. With a higher bound, a step between two clusters of clips can beat every smooth curve.
_SLOPES = np.geomspace(0.2, 10, 16)
_FLATTEST = 1e-3
_DEEPEST = 20.0  # So far into its tail, a logistic is an exponential to nine digits.
_STARTS = 6


def all_clips(values: Floats) -> Masks:
    """The one sample that holds every clip."""
    return np.ones((1, len(values)), bool)


def _mean(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 1e-200)


def _centred(values: Floats, weights: Floats) -> Floats:
    """About each sample's mean, and 0 for the clips that it lacks."""
    return (values - _mean(values, weights)) * weights


def _gain(y: Floats, basis: Floats) -> Floats:
    """For each sample, the least-squares b of y = b basis."""
    return _ratio(_dot(basis, y), _dot(basis, basis))[:, None]


def _residual(y: Floats, basis: Floats) -> Floats:
    return y - _gain(y, basis) * basis


def _line_through(basis: Callable[[Floats], Floats], z: Floats, y: Floats, weights: Floats) -> Curves:
    """y = a + b basis(z)."""
    values = basis(z)
    centre, level = _mean(values, weights), _mean(y, weights)
    gain = _gain(y - level, _centred(values, weights))
    return lambda at: level + gain * (basis(at) - centre)


def _mirror(offset: Floats) -> Floats:
    """The sign that puts the data in the sigmoid's lower tail, where floats are precise. The gain undoes it."""
    return np.where(offset > 0, -1, 1)[:, None]


def _sigmoid(z: Floats, slope: Floats, offset: Floats) -> Floats:
    """1 / (1 + exp(-(slope z + offset))), or its mirror image, for each slope and offset."""
    logit = (slope[:, None] * z + offset[:, None]) * _mirror(offset)
    return 1 / (1 + np.exp(-logit.clip(-200, 200)))


def _starts(z: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each sample, the slopes and offsets of the best local optima on a grid.

    A sigmoid s explains cov(s, y)² / var(s) of the squared error.
    """
    low, high = z.min(), z.max()
    inside = [*np.quantile(z, np.linspace(0, 1, 61)), *np.linspace(low, high, 31)]
    centres = np.unique([low - 3, low - 1, *inside, high + 1, high + 3])
    centred = _centred(y, weights)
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
    """Levenberg-Marquardt for y = a + gain sigmoid(slope z + offset), with a and gain solved exactly at each step.

    This is variable projection. J is the Jacobian in slope and offset, with its parts along the constant and the
    sigmoid taken out, and r the residual. Each step solves the normal equations

        (H + damping diag(H)) step = gradient,    where H = J'J and gradient = J'r.

    Only steps that lower the error are taken, so there is always an answer. Returns it and its squared error.
    """
    slopes, offsets, damping = slope.copy(), offset.copy(), np.full(len(slope), 1e-3)
    errors, active = np.zeros(len(slope)), np.arange(len(slope))
    for _ in range(100):
        slope, offset, kept = slopes[active], offsets[active], weights[active]
        target, values = _centred(y, kept), _sigmoid(z, slope, offset)
        basis = _centred(values, kept)
        residual = _residual(target, basis)
        errors[active] = _dot(residual, residual)
        derivative = _gain(target, basis) * _mirror(offset) * values * (1 - values)
        jacobian = [_residual(_centred(column, kept), basis) for column in (derivative * z, derivative)]
        hessian_slope, hessian_offset = (_dot(column, column) * (1 + damping[active]) for column in jacobian)
        hessian_cross = _dot(*jacobian)
        gradient_slope, gradient_offset = (_dot(column, residual) for column in jacobian)
        determinant = hessian_slope * hessian_offset - hessian_cross**2

        # Each parameter is solved for again once the other has been held within its bounds.
        limits = np.maximum(slope / 3, _FLATTEST), np.minimum(3 * slope, _SLOPES[-1])
        step = _ratio(hessian_offset * gradient_slope - hessian_cross * gradient_offset, determinant)
        new_slope = np.clip(slope + step, *limits)
        step = _ratio(gradient_offset - hessian_cross * (new_slope - slope), hessian_offset)
        new_offset = offset + step.clip(-3 - abs(offset), 3 + abs(offset))
        new_offset = new_offset.clip(-_DEEPEST - new_slope * z.max(), _DEEPEST - new_slope * z.min())
        step = _ratio(gradient_slope - hessian_cross * (new_offset - offset), hessian_slope)
        new_slope = np.clip(slope + step, *limits)

        residual = _residual(target, _centred(_sigmoid(z, new_slope, new_offset), kept))
        decrease = errors[active] - _dot(residual, residual)
        is_better = decrease > 0
        moved = active[is_better]
        slopes[moved], offsets[moved] = new_slope[is_better], new_offset[is_better]
        errors[moved] -= decrease[is_better]
        damping[active] *= np.where(is_better, 0.2, 10)
        active = active[np.where(is_better, decrease > 1e-9 * errors[active], damping[active] < 1e4)]
        if not len(active):
            break
    return slopes, offsets, errors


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
    orthonormal, triangular = np.linalg.qr(design)
    at = np.linspace(z.min(), z.max(), 401)
    slopes = np.linalg.solve(triangular.T, [0 * at, at**0, 2 * at, 3 * at**2])
    slopes /= np.linalg.norm(slopes, axis=0)
    free = orthonormal.T @ wanted
    # The nearest point of the cone {u: slopes.T u >= 0} is found through its dual, a non-negative fit.
    fits = [free + sign * slopes @ nnls(sign * slopes, -free, maxiter=10_000)[0] for sign in (1, -1)]
    return np.linalg.solve(triangular, min(fits, key=lambda fit: np.linalg.norm(fit - free)))


def fit(mapping: Mapping, x: Floats, y: Floats, keep: Masks | None = None) -> Curves:
    """The curve for each sample; for all the clips if there is no `keep`."""
    masks = all_clips(x) if keep is None else keep
    if mapping == "none":
        return lambda at: np.broadcast_to(at, (len(masks), len(at)))
    x_mean, x_sd, y_mean, y_sd = x.mean(), x.std() or 1.0, y.mean(), y.std() or 1.0
    z, y = (x - x_mean) / x_sd, (y - y_mean) / y_sd
    if mapping == "cubic":
        coefficients = np.array([_monotone_cubic(z[mask], y[mask]) for mask in masks])
        return lambda at: y_mean + y_sd * (coefficients @ np.vander((at - x_mean) / x_sd, 4, increasing=True).T)
    if mapping == "linear":
        standard = _line_through(lambda at: at[None], z, y, masks.astype(float))
    else:
        standard = _logistic(z, y, masks.astype(float))
    return lambda at: y_mean + y_sd * standard((at - x_mean) / x_sd)
