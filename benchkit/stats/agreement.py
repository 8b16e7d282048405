"""How well one predictor agrees with the target. Both are oriented so that higher is better."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchkit.schema import Mapping
from benchkit.stats import mappings
from benchkit.stats.mappings import PARAMETERS, Floats, Masks

FEWEST_CLIPS = 3
KRASULA_CLIPS = 2000

Indices = NDArray[np.intp]
Counts = Masks | Indices  # Samples by clips: how often each sample holds each clip.


def varies(values: Floats, keep: Counts) -> Masks:
    low, high = np.where(keep, values, np.inf).min(1), np.where(keep, values, -np.inf).max(1)
    return high - low > 1e-12 * np.maximum(abs(low), abs(high))


def pearson(a: Floats, b: Floats, keep: Counts) -> Floats:
    """One correlation for each sample; NaN where a side is constant or the clips are too few."""
    count = keep.sum(1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        defined = varies(a, keep) & varies(b, keep) & (count[:, 0] >= FEWEST_CLIPS)
        a, b = (side - (side * keep).sum(1, keepdims=True) / count for side in (a, b))
        r = (a * b * keep).sum(1) / np.sqrt((a**2 * keep).sum(1) * (b**2 * keep).sum(1))
    return np.where(defined, r.clip(-1, 1), np.nan)


def midranks(values: Floats, keep: Counts) -> Floats:
    """Each clip's rank among the kept clips, for each sample."""
    order = np.argsort(values, kind="stable")
    _, tie, sizes = np.unique(values, return_inverse=True, return_counts=True)
    kept = np.add.reduceat(keep[:, order].astype(float), sizes.cumsum() - sizes, axis=1)
    return (kept.cumsum(1) - (kept - 1) / 2)[:, tie]


def spearman(x: Floats, y: Floats, keep: Counts | None = None) -> Floats:
    keep = np.ones((1, len(x)), bool) if keep is None else keep
    return pearson(midranks(x, keep), midranks(y, keep), keep) if len(x) else np.full(len(keep), np.nan)


def kendall(x: Floats, y: Floats) -> float:
    """Tau-b."""
    if np.isnan(spearman(x, y)[0]):
        return np.nan
    if len(x) > 1000:
        from scipy.stats import kendalltau

        return float(kendalltau(x, y).statistic)
    # Importing scipy.stats would take longer than the whole of a cached run.
    a, b = np.sign(x[:, None] - x), np.sign(y[:, None] - y)
    return float((a * b).sum() / np.sqrt(abs(a).sum() * abs(b).sum()))


def half_a_swap(clips: int | Floats) -> float | Floats:
    """The SROCC halfway between a perfect ranking of so many clips and one with two neighbours swapped."""
    return 1 - 6 / (clips**3 - clips)


def pool(correlations: Floats, sizes: Floats) -> Floats:
    """Size-weighted Fisher z over the first axis. A perfect group has an infinite z, so it is given less."""
    if len(correlations) == 1:
        return correlations[0]
    with np.errstate(invalid="ignore", divide="ignore"):
        # The MSU benchmark takes 0.99, but in a large group that is worse than one swap of ranks.
        nearly = np.maximum(0.99, half_a_swap(sizes))
        z = np.arctanh(np.where(abs(correlations) > 1 - 1e-12, nearly * np.sign(correlations), correlations))
        weights = np.isfinite(z) * sizes
        plain = np.nansum(correlations * sizes, 0) / weights.sum(0)
        return np.where(abs(plain) > 1 - 1e-12, np.sign(plain), np.tanh(np.nansum(z * sizes, 0) / weights.sum(0)))


def pooled_spearman(x: Floats, y: Floats, counts: Counts, groups: Sequence[Indices]) -> Floats:
    each = [spearman(x[members], y[members], counts[:, members]) for members in groups]
    return pool(np.array(each), np.array([counts[:, members].sum(1) for members in groups], float))


@dataclass(frozen=True)
class Agreement:
    """`plcc` and `srocc` have a value for each sample. `mapped` is NaN where there were too few clips to fit."""

    plcc: Floats
    srocc: Floats
    mapped: Floats
    freedom: int


def agreement(x: Floats, y: Floats, keep: Masks, mapping: Mapping, groups: Sequence[Indices]) -> Agreement:
    """Correlations within each group, pooled. The first sample must hold every clip."""
    shape = (len(groups), len(keep))
    plcc, srocc, sizes = np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape)
    mapped, freedom = np.full(len(x), np.nan), 0
    for row, members in enumerate(groups):
        a, b = x[members], y[members]
        # Leaving out a source often leaves a group as it was, so each distinct sample is fitted once.
        distinct: dict[bytes, int] = {}
        which = np.array([distinct.setdefault(mask.tobytes(), len(distinct)) for mask in keep[:, members]])
        masks = keep[:, members][np.unique(which, return_index=True)[1]]
        sizes[row], srocc[row] = masks.sum(1)[which], spearman(a, b, masks)[which]
        fitted = np.full(len(masks), np.nan)
        enough = masks.sum(1) > PARAMETERS[mapping]
        if enough[0]:
            curves = mappings.fit(mapping, a, b, masks[enough])(a)
            fitted[enough] = pearson(curves, b, masks[enough])
            mapped[members], freedom = curves[0], freedom + len(members) - PARAMETERS[mapping]
        # A curve that comes out flat explains nothing, which is a result; a constant predictor has none.
        plcc[row] = np.where(np.isnan(srocc[row]), np.nan, np.where(enough, np.nan_to_num(fitted), np.nan)[which])
    return Agreement(pool(plcc, sizes), pool(srocc, sizes), mapped, freedom)


def errors(mapped: Floats, y: Floats, freedom: int, ci95: Floats | None) -> dict[str, float]:
    """RMSE; and given each clip's 95% half-width, RMSE* and the outlier ratio of ITU-T P.1401."""
    fitted = np.isfinite(mapped)
    if not freedom or not fitted.any():
        return {}
    error = abs(y - mapped)[fitted]
    found = {"rmse": np.sqrt((error**2).sum() / freedom)}
    if ci95 is not None and np.isfinite(ci95[fitted]).all():
        beyond = np.maximum(0, error - ci95[fitted])
        found |= {"rmse_star": np.sqrt((beyond**2).sum() / freedom), "outlier_ratio": (beyond > 0).mean()}
    return found


def _auc(positive: Floats, negative: Floats) -> float:
    if not len(positive) or not len(negative):
        return np.nan
    positive, negative = np.sort(positive), np.sort(negative)
    below = np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")
    return float(below.mean() / 2 / len(negative))


def krasula(x: Floats, y: Floats, standard_error: Floats, groups: Sequence[Indices], seed: int) -> dict[str, float]:
    """Can it tell pairs that viewers tell apart from similar ones (DS), and the better from the worse (BW)?"""
    drawn = np.random.default_rng(seed).permutation(len(x)) < KRASULA_CLIPS
    drawn &= np.isfinite(standard_error)
    within = [members[drawn[members]] for members in groups]
    i, j = np.concatenate([members[np.array(np.triu_indices(len(members), 1))] for members in within], axis=1)
    different = abs(y[i] - y[j]) > 2 * np.sqrt(standard_error[i] ** 2 + standard_error[j] ** 2)
    gap = x[i] - x[j]
    toward_better = (gap * np.sign(y[i] - y[j]))[different]
    return {
        "auc_ds": _auc(abs(gap[different]), abs(gap[~different])),
        "auc_bw": _auc(toward_better, -toward_better),
        "c0": float((toward_better > 0).mean()) if len(toward_better) else np.nan,
    }
