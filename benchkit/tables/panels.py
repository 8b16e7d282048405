"""Opinion scores from a panel's votes, in a table of clips by raters."""

import numpy as np
import pandas as pd

from benchkit.errors import InputError
from benchkit.schema import Note, VoteMethod
from benchkit.stats.mappings import Floats
from benchkit.stats.votes import bt500_rejected, p910_recovery
from benchkit.wording import few, printable

MOST_VOTE_CELLS = 20_000_000  # Clips by raters, however few of the cells hold a vote
_NINES = (9, 99, 999, 9999)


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


def no_votes(name: str, method: VoteMethod) -> list[Note]:
    text = f"--votes {method} does not apply to {printable(name)}, which has no raw votes."
    return [] if method == "mean" else [Note(text)]


def _are_counts(votes: pd.DataFrame) -> bool:
    """Raters rise and fall together. Where one grade is given more often, the others are given less often."""
    could_be = len(votes) > 3 and votes.min(axis=None, skipna=False) == 0 and votes.max(axis=None) > 5
    return bool(could_be and votes.sum(axis=1).var() < 0.6 * votes.var().sum())


def missing_code(votes: Floats) -> float | None:
    """The lowest or the highest of these votes or opinion scores, if it is a usual code and far from the others."""
    values = np.unique(votes[np.isfinite(votes)])
    if len(values) < 3:
        return None
    lowest, second, *_ = values
    *_, next_highest, highest = values
    # A scale of comparisons, from -3 to 3, may have nothing below -1.
    if lowest == -1 and second >= (0 if highest > 3 else 1):
        return -1
    if -lowest in _NINES and second >= (0 if highest <= -lowest else 1):
        return float(lowest)
    is_far_above = next_highest - lowest > 2 and next_highest <= (5 if highest == 9 else (highest + 1) / 10)
    return float(highest) if highest in _NINES and is_far_above else None


def from_votes(
    votes: pd.DataFrame, method: VoteMethod, name: str, datasets: pd.Series | None = None
) -> tuple[pd.DataFrame, list[Note]]:
    """Each data set has its own panel, even if the raters' names recur. `name` is that of the votes' file.

    Counts of votes, and codes for a missing vote, would be averaged like any vote. They are refused.
    """
    votes = votes.where(np.isfinite(votes))
    if _are_counts(votes):
        raise InputError(
            f"In {name}, {few(votes.columns)} look like counts of votes for each grade, and not raters. "
            "Add a `mos` column."
        )
    if (code := missing_code(votes.to_numpy(float))) is not None:
        raise InputError(
            f"In {name}, some votes are {code:g}, outside the scale of all the others. "
            "If that stands for a missing vote, leave those cells empty, or write None in a dataset file."
        )
    panels = [("", votes)] if datasets is None else votes.groupby(datasets.fillna(""), sort=False)
    parts = {own: opinion_scores(panel, method) for own, panel in panels}
    notes = [Note(how, dataset=own or None) for own, (_, how) in parts.items()]
    if np.array_equal(np.unique(votes.fillna(1)), range(6)):
        text = f"Check that 0 is a vote in {printable(name)}, among votes of 1 to 5. If it means none, leave it out."
        notes.append(Note(text, is_weighty=True))
    return pd.concat(scores for scores, _ in parts.values()), notes
