"""Krasula's analysis: does a predictor tell apart the clips that viewers do, and the better from the worse?"""

from collections.abc import Sequence

import numpy as np

from benchkit.stats.agreement import Indices
from benchkit.stats.mappings import Floats

MOST_CLIPS = 2000


def _auc(positive: Floats, negative: Floats) -> float:
    """The chance that a positive is above a negative, with a tie counting half. Both are sorted."""
    if not len(positive) or not len(negative):
        return np.nan
    below = np.searchsorted(negative, positive, "left").sum() + np.searchsorted(negative, positive, "right").sum()
    return float(below / 2 / len(positive) / len(negative))


class Pairs:
    """The pairs of clips within each group. They depend on the target alone, so every predictor shares them."""

    def __init__(self, y: Floats, standard_error: Floats, groups: Sequence[Indices], seed: int) -> None:
        drawn = (np.random.default_rng(seed).permutation(len(y)) < MOST_CLIPS) & np.isfinite(standard_error)
        within = [members[drawn[members]] for members in groups]
        i, j = np.concatenate([members[np.array(np.triu_indices(len(members), 1))] for members in within], axis=1)
        different = abs(y[i] - y[j]) > 2 * np.sqrt(standard_error[i] ** 2 + standard_error[j] ** 2)
        self._similar = i[~different], j[~different]
        i, j = i[different], j[different]
        self._better, self._worse = np.where(y[i] > y[j], i, j), np.where(y[i] > y[j], j, i)

    def scores(self, x: Floats) -> dict[str, float]:
        toward_better = np.sort(x[self._better] - x[self._worse])
        similar = np.sort(abs(x[self._similar[0]] - x[self._similar[1]]))
        return {  # Different against similar pairs, better against worse, and the share that is ordered rightly
            "auc_ds": _auc(np.sort(abs(toward_better)), similar),
            "auc_bw": _auc(toward_better, -toward_better[::-1]),
            "c0": float((toward_better > 0).mean()) if len(toward_better) else np.nan,
        }
