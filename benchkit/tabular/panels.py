"""Opinion scores from a panel's votes, in a table of clips by raters."""

import numpy as np
import pandas as pd

from benchkit.schema import VoteMethod
from benchkit.stats.votes import bt500_rejected, p910_recovery

MOST_VOTE_CELLS = 20_000_000  # Clips by raters, however few of the cells hold a vote


def opinion_scores(votes: pd.DataFrame, method: VoteMethod) -> tuple[pd.DataFrame, str]:
    """`mos`, `mos_std` and `n_ratings` for each row of `votes`, and a sentence on how."""
    cast = votes.astype(float).dropna(how="all").dropna(axis=1, how="all")
    how = f"MOS is the plain mean of {cast.shape[1]} raters' votes."
    mos = None
    if method == "bt500":
        rejected = cast.columns[bt500_rejected(cast.to_numpy())]
        if len(rejected) == cast.shape[1]:
            how += " BT.500 screening would reject them all, so it was not applied."
        else:
            names = ", ".join(map(str, rejected)) or "none"
            how = f"MOS is the mean after BT.500 screening of {cast.shape[1]} raters; rejected: {names}."
            cast = cast.drop(columns=rejected)
    elif method == "p910":
        # One vote fits its rater's bias exactly, which would give that rater all the weight.
        single = cast.count() < 2
        cast = cast.loc[:, ~single].dropna(how="all")
        how = f"MOS is recovered from {cast.shape[1]} raters' votes by P.910 Annex E (bias and inconsistency)."
        how += f" {single.sum()} raters with a single vote were left out." if single.any() else ""
        if not cast.empty:
            recovered = p910_recovery(cast.to_numpy())
            cast, mos = cast - recovered.bias, pd.Series(recovered.quality, index=cast.index)
    scores = {"mos": cast.mean(axis=1) if mos is None else mos, "mos_std": cast.std(axis=1)}
    return pd.DataFrame(scores | {"n_ratings": cast.count(axis=1)}).reindex(votes.index), how


def no_votes(name: str, method: VoteMethod) -> list[str]:
    return [] if method == "mean" else [f"--votes {method} does not apply to {name}, which has no raw votes."]


def from_votes(
    votes: pd.DataFrame, method: VoteMethod, datasets: pd.Series | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Each data set has its own panel, even if the raters' names recur."""
    panels = [("", votes)] if datasets is None else votes.groupby(datasets.fillna(""), sort=False)
    parts = {name: opinion_scores(panel.replace([np.inf, -np.inf], np.nan), method) for name, panel in panels}
    notes = [f"{name}: {how}" if name else how for name, (_, how) in parts.items()]
    return pd.concat(scores for scores, _ in parts.values()), notes
