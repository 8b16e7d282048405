"""How well one predictor agrees with the target. Both are oriented so that higher is better.

`keep` is a boolean array of samples by clips.
"""

import numpy as np
from numpy.typing import NDArray

from benchkit.stats.mappings import Floats, Masks, all_clips, undefined_as_nan

FEWEST_CLIPS = 3

Indices = NDArray[np.intp]


def varies(values: Floats, keep: Masks) -> Masks:
    low, high = np.where(keep, values, np.inf).min(1), np.where(keep, values, -np.inf).max(1)
    return high - low > 1e-12 * np.maximum(abs(low), abs(high))


@undefined_as_nan
def pearson(a: Floats, b: Floats, keep: Masks) -> Floats:
    """One correlation of the scores `a` with the target `b` for each sample.

        r = sum(a b) / sqrt(sum(a²) sum(b²)), with both centred on the sample's mean

    It is NaN where the target is constant or the clips are too few. Constant scores explain nothing, and get 0.
    """
    count = keep.sum(1, keepdims=True)
    is_defined, is_constant = varies(b, keep) & (count[:, 0] >= FEWEST_CLIPS), ~varies(a, keep)
    a, b = (side - (side * keep).sum(1, keepdims=True) / count for side in (a, b))
    r = (a * b * keep).sum(1) / np.sqrt((a**2 * keep).sum(1) * (b**2 * keep).sum(1))
    return np.where(is_defined, np.where(is_constant, 0, r.clip(-1, 1)), np.nan)


def midranks(values: Floats, keep: Masks) -> Floats:
    """Each clip's rank among the kept clips, for each sample."""
    order = np.argsort(values, kind="stable")
    _, tie, sizes = np.unique(values, return_inverse=True, return_counts=True)
    kept = np.add.reduceat(keep[:, order].astype(float), sizes.cumsum() - sizes, axis=1)
    return (kept.cumsum(1) - (kept - 1) / 2)[:, tie]


def spearman(x: Floats, y: Floats, keep: Masks | None = None) -> Floats:
    keep = all_clips(x) if keep is None else keep
    return pearson(midranks(x, keep), midranks(y, keep), keep) if len(x) else np.full(len(keep), np.nan)


def kendall(x: Floats, y: Floats) -> float:
    """Tau-b: (concordant - discordant) / sqrt(pairs untied in x * pairs untied in y)."""
    if np.isnan(spearman(x, y)[0]):
        return np.nan
    if x.min() == x.max():
        return 0.0
    if len(x) > 2000:
        from scipy.stats import kendalltau

        return float(kendalltau(x, y).statistic)
    # Importing scipy.stats would take longer than the whole of a cached run.
    x_above, y_above = x[:, None] > x, y[:, None] > y
    concordant, discordant = np.count_nonzero(x_above & y_above), np.count_nonzero(x_above & y_above.T)
    return float((concordant - discordant) / np.sqrt(float(np.count_nonzero(x_above)) * np.count_nonzero(y_above)))


@undefined_as_nan
def fisher_z(correlations: Floats, sizes: Floats) -> Floats:
    """A perfect group has an infinite z, so it counts as a little less than perfect.

    The MSU benchmark takes 0.99. In a group of nine clips or more, a ranking with one mistake scores above that, and
    would beat the perfect one. So the value is at least halfway between 1 and the SROCC with two neighbours swapped.
    """
    nearly_perfect = np.maximum(0.99, 1 - 6 / (sizes**3 - sizes))
    return np.arctanh(np.where(abs(correlations) > 1 - 1e-12, nearly_perfect * np.sign(correlations), correlations))


@undefined_as_nan
def pool(correlations: Floats, sizes: Floats) -> Floats:
    """The mean over the first axis, on Fisher's z and weighted by size. If every group is perfect, so is the mean.

    r = tanh(sum(size z) / sum(size)), where z = arctanh(r of a group)
    """
    if len(correlations) == 1:
        return correlations[0]
    z = fisher_z(correlations, sizes)
    total = (np.isfinite(z) * sizes).sum(0)
    plain = np.nansum(correlations * sizes, 0) / total
    return np.where(abs(plain) > 1 - 1e-12, np.sign(plain), np.tanh(np.nansum(z * sizes, 0) / total))


def beyond_intervals(mapped: Floats, y: Floats, freedom: int, ci95: Floats) -> dict[str, float]:
    """RMSE* and the outlier ratio of ITU-T P.1401, from each clip's 95% half-width.

    RMSE* = sqrt(sum(beyond²) / freedom), where `beyond` is the part of an error that lies beyond the half-width.
    """
    fitted = np.isfinite(mapped)
    if not freedom or not fitted.any() or not np.isfinite(ci95[fitted]).all():
        return {}
    beyond = np.maximum(0, abs(y - mapped) - ci95)[fitted]
    return {"rmse_star": np.sqrt((beyond**2).sum() / freedom), "outlier_ratio": (beyond > 0).mean()}
