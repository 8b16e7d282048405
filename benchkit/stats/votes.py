"""From raw votes to MOS. Votes are an array of clips by raters, with NaN where one is missing."""

from dataclasses import dataclass

import numpy as np

from benchkit.stats.mappings import Floats, Masks, undefined_as_nan


@undefined_as_nan
def bt500_rejected(votes: Floats) -> Masks:
    """Raters who often stray from the panel, in both directions (ITU-R BT.500 screening)."""
    centred = votes - np.nanmean(votes, axis=1, keepdims=True)
    variance = np.nanmean(centred**2, axis=1, keepdims=True)
    kurtosis = np.nanmean(centred**4, axis=1, keepdims=True) / variance**2
    reach = np.where((kurtosis >= 2) & (kurtosis <= 4), 2, np.sqrt(20)) * np.sqrt(variance)
    split = variance > 1e-12  # On a unanimous clip every vote would count as straying.
    high, low = ((centred >= reach) & split).sum(0), ((centred <= -reach) & split).sum(0)
    return ((high + low) / np.isfinite(votes).sum(0) > 0.05) & (abs(high - low) / (high + low) < 0.3)


@dataclass(frozen=True)
class Recovery:
    quality: Floats
    bias: Floats
    inconsistency: Floats


def p910_recovery(votes: Floats) -> Recovery:
    """Quality per clip, and bias and inconsistency per rater (ITU-T P.910 Annex E).

    vote = quality + bias + inconsistency * noise, solved by alternating projection.
    """
    quality = np.nanmean(votes, axis=1)
    bias = np.nanmean(votes - quality[:, None], axis=0)
    for _ in range(1000):
        inconsistency = np.nanstd(votes - quality[:, None] - bias, axis=0)
        weights = np.isfinite(votes) / (inconsistency**2 + 1e-8)
        previous, quality = quality, np.nansum((votes - bias) * weights, axis=1) / weights.sum(1)
        bias = np.nanmean(votes - quality[:, None], axis=0)
        if np.linalg.norm(quality - previous) < 1e-8:
            break
    return Recovery(quality + bias.mean(), bias - bias.mean(), inconsistency)
