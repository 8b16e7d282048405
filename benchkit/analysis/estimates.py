"""One comparison's estimates and differences as tidy tables, and the same interval for any other statistic."""

import itertools
from collections.abc import Callable
from dataclasses import astuple
from typing import Literal

import numpy as np
import pandas as pd

from benchkit.analysis.comparison import ERRORS, WITH_INTERVALS, WITHOUT_INTERVALS, Comparison
from benchkit.errors import InputError
from benchkit.stats import replicates, uncertainty
from benchkit.stats.differences import holm

_SHAPES = {"symmetric": uncertainty.of_mean, "correlation": uncertainty.of_correlation, "error": uncertainty.of_error}


def estimate(
    frame: pd.DataFrame,
    statistic: Callable[[pd.DataFrame], float],
    *,
    shape: Literal["symmetric", "correlation", "error"] = "symmetric",
) -> pd.Series:
    """`statistic(frame)` as `value`, with its 95% interval by `source` as `low` and `high`.

    It is computed again without each source, as benchkit's own statistics are. Below five sources the bounds are NaN.

    Parameters
    ----------
    frame
        Any rows, each with a `source`.
    statistic
        Any function of such rows.
    shape
        "correlation" keeps the interval within -1 to 1, and "error" keeps it above 0.

    Examples
    --------
    >>> psnr = analysis.predictions.query("competitor == 'psnr'")
    >>> benchkit.estimate(psnr, lambda rows: (rows["mapped"] - rows["truth"]).abs().mean(), shape="error")
    """
    if "source" not in frame or frame["source"].isna().any():
        raise InputError("An interval by source needs a `source` in every row.")
    samples = replicates.samples(replicates.units(frame["source"], seed=0))
    found = _SHAPES[shape](np.array([statistic(frame[kept]) for kept in samples], float))
    return pd.Series({"value": found.value, "low": found.low, "high": found.high})


def estimates(comparison: Comparison) -> pd.DataFrame:
    """A row for each competitor and statistic that it has."""
    rows = []
    for key in comparison.in_order:
        for name in comparison.statistics if comparison.is_overall else WITH_INTERVALS:
            rows.append((key, name, *astuple(comparison.estimate(key, name))[:3]))
        if not comparison.is_overall:
            rows += [(key, name, comparison.table.loc[key, name], np.nan, np.nan) for name in WITHOUT_INTERVALS]
    frame = pd.DataFrame(rows, columns=["competitor", "statistic", "value", "low", "high"])
    return frame.astype({"value": float, "low": float, "high": float}).dropna(subset="value")


def differences(comparison: Comparison) -> pd.DataFrame:
    """A row for each statistic and pair, the better ranked first. `p_holm` allows for there being so many pairs."""
    rows = []
    for name in comparison.statistics:
        having = [key for key in comparison.in_order if np.isfinite(comparison.estimate(key, name).value)]
        for first, second in itertools.combinations(having, 2):
            count = (comparison.scored(first) & comparison.scored(second)).sum()
            rows.append((first, second, name, *astuple(comparison.difference(first, second, name))[:4], count))
    figures = ["difference", "low", "high", "p"]
    pairs = pd.DataFrame(rows, columns=["first", "second", "statistic", *figures, "n_clips"])
    pairs = pairs.astype(dict.fromkeys(figures, float)).dropna(subset="difference")
    pairs.insert(7, "p_holm", pairs.groupby("statistic")["p"].transform(lambda p: holm(p.to_numpy())))
    return pairs


def source_leads(comparison: Comparison) -> pd.DataFrame:
    """What each source adds to the leader's lead over each rival. Above 50 sources, a row is a block of them."""
    statistic, sources = comparison.statistic, comparison.sample.sources.to_numpy()
    better = -1 if statistic in ERRORS else 1
    rows = []
    for rival in comparison.order[1:] if not comparison.sample.n_unnamed else ():
        leader = comparison.order[0]
        parts = pd.Series(better * comparison.parts(leader, rival, statistic))
        for _, own in parts.dropna().groupby(pd.Series(comparison.unit)):
            rows.append((leader, rival, statistic, " + ".join(dict.fromkeys(sources[own.index])), own.sum()))
    return pd.DataFrame(rows, columns=["first", "second", "statistic", "source", "lead"]).astype({"lead": float})


def costs(comparison: Comparison) -> pd.DataFrame:
    """Each timed competitor's cost beside its ranking statistic. The target has a row too."""
    timed = comparison.costs[["ms_per_clip", "peak_mb"]].rename_axis("competitor").reset_index()
    timed = timed[timed["ms_per_clip"] > 0].assign(statistic=comparison.statistic)
    timed = timed.merge(estimates(comparison), how="left", on=["competitor", "statistic"])
    timed["is_target"] = timed["competitor"] == comparison.sample.target
    timed.loc[timed["is_target"], "value"] = 0.0 if comparison.statistic in ERRORS else 1.0
    return timed.dropna(subset="value")
