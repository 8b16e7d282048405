"""A predictor's statistics on all the clips, and again without each source.

`keep` is a boolean array of samples by clips, whose first sample holds every clip. Scores and target are oriented so
that higher is better. Correlations are taken within each group and pooled.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchkit.schema import Mapping
from benchkit.stats import agreement, mappings
from benchkit.stats.agreement import Indices
from benchkit.stats.mappings import PARAMETERS, Floats, Masks, undefined_as_nan

MOST_UNITS = 50


def units(sources: Sequence[object] | np.ndarray, seed: int) -> Indices:
    """The number of each clip's unit, which is its source. Many sources are dealt at random into blocks."""
    names, unit = np.unique(np.asarray(sources, dtype=str), return_inverse=True)
    if len(names) > MOST_UNITS:
        return (np.random.default_rng(seed).permutation(len(names)) % MOST_UNITS)[unit]
    return unit


def samples(unit: Indices) -> Masks:
    """All the clips, then the clips without each unit."""
    present = np.unique(unit)
    return unit != np.concatenate([[-1], present if len(present) > 1 else []])[:, None]


def _distinct(keep: Masks) -> tuple[Masks, Indices]:
    """Leaving out a source often leaves a group as it was. Returns the distinct samples, and which each one is."""
    seen: dict[bytes, int] = {}
    which = np.array([seen.setdefault(mask.tobytes(), len(seen)) for mask in keep])
    return keep[np.unique(which, return_index=True)[1]], which


def srocc(x: Floats, y: Floats, keep: Masks, groups: Sequence[Indices]) -> Floats:
    each = [agreement.spearman(x[members], y[members], keep[:, members]) for members in groups]
    return agreement.pool(np.array(each), np.array([keep[:, members].sum(1) for members in groups], float))


@undefined_as_nan
def means(values: Floats, keep: Masks) -> Floats:
    return keep @ values / keep.sum(1)


@dataclass(frozen=True)
class Fit:
    """`plcc` and `rmse` have a value for each sample. The rest is NaN where there were too few clips to fit.

    `mapped` is each clip's score on the target's scale, and `held_out` the same by a fit that lacks its source.
    `freedom` is the number of clips less the fitted parameters. `curves` has points on each fitted group's curve.
    """

    plcc: Floats
    rmse: Floats
    mapped: Floats
    held_out: Floats
    freedom: int
    curves: list[tuple[Floats, Floats]]


@undefined_as_nan
def fit(x: Floats, y: Floats, keep: Masks, mapping: Mapping, groups: Sequence[Indices]) -> Fit:
    """The mapping is fitted anew for each sample."""
    shape = (len(groups), len(keep))
    plcc, sizes, squares, freedom = np.full(shape, np.nan), np.zeros(shape), np.zeros(shape), np.zeros(shape)
    mapped, held_out, drawn = np.full(len(x), np.nan), np.full(len(x), np.nan), []
    for row, members in enumerate(groups):
        scores, target = x[members], y[members]
        masks, which = _distinct(keep[:, members])
        counts = masks.sum(1)
        enough = counts > PARAMETERS[mapping]
        sizes[row] = counts[which]
        if not enough[0]:
            continue
        curves = mappings.fit(mapping, scores, target, masks[enough])
        fitted = np.full(masks.shape, np.nan)
        fitted[enough] = curves(scores)
        plcc[row] = np.where(enough, agreement.pearson(np.nan_to_num(fitted), target, masks), np.nan)[which]
        squares[row] = np.nansum((fitted - target) ** 2 * masks, 1)[which]
        freedom[row] = np.where(enough, counts - PARAMETERS[mapping], 0)[which]
        mapped[members] = fitted[0]
        lacking = (~masks).argmax(0)  # The sample without each clip, or 0 if there is none.
        held_out[members] = np.where(lacking > 0, fitted[lacking, np.arange(len(scores))], np.nan)
        at = np.linspace(scores.min(), scores.max(), 200)
        drawn.append((at, curves(at)[0].copy()))
    rmse = np.sqrt(squares.sum(0) / freedom.sum(0))
    return Fit(agreement.pool(plcc, sizes), rmse, mapped, held_out, int(freedom[:, 0].sum()), drawn)
