"""Tables about single clips and conditions: where the errors lie, and where predictors disagree."""

import itertools

import numpy as np
import pandas as pd

from benchkit.analysis import conditions
from benchkit.analysis.comparison import OF_RAW_ERRORS, Comparison
from benchkit.analysis.conditions import Condition
from benchkit.stats import agreement

TRACKING = 0.5  # A predictor with a lower SROCC is mapped to about the mean, and so disagrees on every extreme clip.
_NEGLIGIBLE = 1e-4  # Of the target's spread. Fits of the same scores can differ by so much.
_MOST_COLUMNS = 4
_MOST_CLIPS_TO_PAIR = 2000


def predictions(comparison: Comparison) -> pd.DataFrame:
    """A row for each clip and competitor that count."""
    sample, keys = comparison.sample, comparison.in_order
    clips = sample.clips.reindex(columns=["clip", "source"]).assign(target=sample.target, truth=sample.truth)
    clips["group"] = sample.clips[sample.group] if sample.group else None
    rows = clips.take(np.tile(np.arange(len(clips)), len(keys))).assign(
        competitor=np.repeat(np.array(keys, str), len(clips)),
        score=sample.scores[keys].to_numpy().T.ravel(),
        mapped=comparison.mapped[keys].to_numpy().T.ravel(),
    )
    rows["raw_error"] = (rows["score"] - rows["truth"]).where(rows["competitor"].isin(comparison.stand_ins))
    return rows.assign(sign=rows["competitor"].map(sample.signs), target_sign=sample.target_sign).dropna(subset="score")


def curves(comparison: Comparison) -> pd.DataFrame:
    """Points on each competitor's fitted mapping. `curve` numbers them, since each group has its own."""
    sample, rows = comparison.sample, []
    for key in comparison.compared if comparison.options.mapping != "none" else ():
        for number, (x, y) in enumerate(comparison.fit(key).curves):
            rows += [(key, number, *point) for point in zip(sample.signs[key] * x, sample.target_sign * y, strict=True)]
    return pd.DataFrame(rows, columns=["competitor", "curve", "score", "mapped"])


def source_biases(comparison: Comparison) -> pd.DataFrame:
    """Each stand-in's mean raw error on each source. A small overall bias can hide large ones that cancel."""
    errors = predictions(comparison).dropna(subset="raw_error").groupby(["competitor", "source"], sort=False)
    return errors["raw_error"].agg(bias="mean", n_clips="size").reset_index()


def _named(comparison: Comparison) -> list[Condition]:
    return conditions.named(comparison.sample, (*comparison.options.by, *comparison.options.check_by))


def breakdown(comparison: Comparison) -> pd.DataFrame:
    """By the columns that were named; and without `--by`, by each that has a few values."""
    clips, named = comparison.sample.clips, _named(comparison)
    most = min(conditions.FEW_VALUES, len(clips) / 3)
    # The first that splits the clips in each way. A `setting` may just repeat the `codec`.
    usual: dict[bytes, str] = {}
    for name in comparison.run.corpus.conditions if not comparison.options.by else ():
        if 2 <= clips[name].nunique() <= most:
            usual.setdefault(clips[name].factorize()[0].tobytes(), name)
    for name in list(usual.values())[:_MOST_COLUMNS]:
        if all(each.column != name for each in named):
            named += conditions.split(comparison.sample, name)
    return _within(comparison, named)


def by_quality(comparison: Comparison) -> pd.DataFrame:
    """By ranges of the target: those that were named, or else the usual ones."""
    named = [each for each in _named(comparison) if each.column == comparison.sample.target]
    return _within(comparison, named or conditions.of_target(comparison.sample))


def _within(comparison: Comparison, parts: list[Condition]) -> pd.DataFrame:
    sample, rows = comparison.sample, []
    truth = sample.truth.to_numpy()
    for condition, key in itertools.product(parts, comparison.in_order):
        own = condition.among & comparison.scored(key)
        scores = sample.scores[key].to_numpy()[own]
        row = {"column": condition.column, "value": condition.value, "competitor": key, "n_clips": own.sum()}
        row["srocc"] = agreement.spearman(sample.signs[key] * scores, sample.target_sign * truth[own])[0]
        if own.any() and (comparison.options.mapping != "none" or key in comparison.stand_ins):
            row["mean_error"] = (comparison.mapped[key].to_numpy()[own] - truth[own]).mean()
        if own.any() and key in comparison.stand_ins:
            row |= {name: of(scores - truth[own]) for name, of in OF_RAW_ERRORS.items()}
        rows.append(row)
    figures = ["srocc", "mean_error", *OF_RAW_ERRORS]
    frame = pd.DataFrame(rows, columns=["column", "value", "competitor", "n_clips", *figures])
    return frame.astype(dict.fromkeys(figures, float))


def _disputed_frame(comparison: Comparison, row: int, low_by: str, high_by: str) -> int:
    """Where `high_by` is furthest above `low_by`, in standard scores. VMAF sees no motion in frame 0, so it is last."""
    standard = []
    for key in (high_by, low_by):
        own = comparison.frames[comparison.frames["competitor"] == key].set_index("frame")
        scores = comparison.sample.signs[key] * own["score"].astype(float)
        standard.append((scores / scores.std())[own["row"] == row])
    gaps = (comparison.sample.target_sign * (standard[0] - standard[1])).drop(0, errors="ignore").dropna()
    return int(gaps.idxmax()) if len(gaps) else 0


def disagreements(comparison: Comparison, n: int) -> pd.DataFrame:
    """The `n` clips on which the mapped predictions lie furthest apart, from as many sources as possible.

    Where raw RMSE ranks, nothing is mapped. Only predictors with an SROCC above `TRACKING` count, if two have.
    """
    keys = comparison.order
    if comparison.options.mapping == "none":
        keys = [key for key in keys if comparison.on_target_scale(key)]
    tracking = [key for key in keys if comparison.estimate(key, "srocc").value > TRACKING]
    on_scale = comparison.sample.scores if comparison.statistic == "rmse_raw" else comparison.mapped
    mapped = on_scale[tracking if len(tracking) > 1 else keys]
    mapped = mapped[mapped.notna().sum(axis=1) > 1]
    if mapped.empty:
        return pd.DataFrame(columns=["clip", "truth", "low", "low_by", "high", "high_by", "gap", "frame"])
    found = pd.DataFrame(
        {
            "clip": comparison.sample.clips["clip"],
            "truth": comparison.sample.truth,
            "low": mapped.min(axis=1),
            "low_by": mapped.idxmin(axis=1),
            "high": mapped.max(axis=1),
            "high_by": mapped.idxmax(axis=1),
        },
        index=mapped.index,
    )
    found["gap"] = found["high"] - found["low"]
    found = found[found["gap"] > _NEGLIGIBLE * comparison.sample.truth.std()]
    place_in_source = found["gap"].groupby(comparison.sample.sources).rank(ascending=False, method="first")
    spread_out = found.assign(place=place_in_source).sort_values(["place", "gap"], ascending=[True, False])
    found = spread_out.head(n).drop(columns="place").sort_values("gap", ascending=False)
    pairs = found[["low_by", "high_by"]].itertuples()
    return found.assign(frame=[_disputed_frame(comparison, *pair) for pair in pairs])


def to_rate(clips: pd.DataFrame, scores: pd.DataFrame, signs: list[int], n: int) -> pd.DataFrame:
    """Pairs in which the first column of `scores` prefers `clip_a`, and the second `clip_b`.

    A pair's `disagreement` is the smaller of the two predictors' gaps, in percentiles of their own scores. No clip
    is used twice, and no source is used again while a pair from less used ones remains.
    """
    columns = [*(f"{name}_{side}" for name in ("clip", "source", *scores) for side in "ab"), "disagreement"]
    scores = scores.dropna()
    if len(signs) < 2 or scores.empty:
        return pd.DataFrame(columns=columns)
    ranks = 100 * (scores * signs).rank(pct=True)
    apart = ranks.iloc[:, 0] - ranks.iloc[:, 1]
    # The clips that either predictor favours most hold the strongest pairs.
    ranks = ranks.loc[apart.abs().sort_values(ascending=False, kind="stable").index[:_MOST_CLIPS_TO_PAIR]]
    first, second = ranks.to_numpy().T
    strength = np.minimum(first[:, None] - first, second - second[:, None])
    named = clips.loc[ranks.index]
    facts = np.column_stack([named[["clip", "source"]], scores.loc[ranks.index]])
    source, uses = named["source"].factorize()[0], np.zeros(len(named))
    rows: list[list[object]] = []
    while len(rows) < n and (strength > 0).any():
        busier = np.where(strength > 0, np.maximum.outer(uses[source], uses[source]), np.inf)
        a, b = np.unravel_index(np.where(busier == busier.min(), strength, 0).argmax(), strength.shape)
        rows.append([*facts[[a, b]].T.ravel(), strength[a, b]])
        strength[[a, b], :] = strength[:, [a, b]] = 0
        uses[source[[a, b]]] += 1
    return pd.DataFrame(rows, columns=columns)
