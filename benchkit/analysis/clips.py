"""Tables about single clips and conditions: where the errors lie, and where predictors disagree."""

import re

import numpy as np
import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.stats import agreement
from benchkit.tabular.names import need_names

TRACKING = 0.5  # A predictor with a lower SROCC is mapped to about the mean, and so disagrees on every extreme clip.
_NEGLIGIBLE = 1e-4  # Of the target's spread. Fits of the same scores can differ by so much.
_MOST_VALUES = 8
_MOST_COLUMNS = 4
_MOST_CLIPS_TO_PAIR = 2000


def predictions(comparison: Comparison) -> pd.DataFrame:
    """A row for each clip and competitor that count."""
    sample, keys = comparison.sample, comparison.in_order
    clips = pd.DataFrame({"clip": sample.clips["clip"], "source": sample.clips.get("source"), "truth": sample.truth})
    rows = clips.take(np.tile(np.arange(len(clips)), len(keys))).assign(
        competitor=np.repeat(keys, len(clips)),
        score=sample.scores[keys].to_numpy().T.ravel(),
        mapped=comparison.mapped[keys].to_numpy().T.ravel(),
        target=sample.target,
    )
    rows["raw_error"] = (rows["score"] - rows["truth"]).where(rows["competitor"].isin(comparison.stand_ins))
    columns = ["clip", "source", "competitor", "score", "mapped", "target", "truth", "raw_error"]
    return rows.dropna(subset="score")[columns]


def curves(comparison: Comparison) -> pd.DataFrame:
    """Points on each competitor's fitted mapping. `curve` numbers them, since each group has its own."""
    parts = [
        pd.DataFrame({"competitor": key, "curve": number, "score": curve.index, "mapped": curve.to_numpy()})
        for key in comparison.compared
        for number, curve in enumerate(comparison.curves(key))
    ]
    return pd.concat(parts) if parts else pd.DataFrame(columns=["competitor", "curve", "score", "mapped"])


def source_biases(comparison: Comparison) -> pd.DataFrame:
    """Each stand-in's mean raw error on each source. A small overall bias can hide large ones that cancel."""
    sample = comparison.sample
    stand_ins = comparison.stand_ins if sample.has_sources else []
    errors = sample.scores[stand_ins].sub(sample.truth, axis=0).assign(**{"": sample.sources})
    errors = errors.melt("", var_name="competitor", value_name="error").rename(columns={"": "source"}).dropna()
    by_source = errors.groupby(["competitor", "source"], sort=False)["error"]
    return by_source.agg(bias="mean", n_clips="size").astype({"bias": float}).reset_index()


def natural(value: object) -> tuple[tuple[float, str], ...]:
    """A sort key by which 360p comes before 2160p."""
    parts = re.findall(r"(-?\d+(?:\.\d+)?)|(\D+)", str(value))
    return tuple((float(number), "") if number else (np.inf, text.lower()) for number, text in parts)


def breakdown(comparison: Comparison) -> pd.DataFrame:
    """SROCC and mean mapped error within each value of `--by`, or of each condition that has a few values."""
    sample, clips = comparison.sample, comparison.sample.clips
    most = min(_MOST_VALUES, len(clips) / 3)
    usual = [name for name in comparison.run.corpus.conditions if 2 <= clips[name].nunique() <= most]
    truth, rows = sample.truth.to_numpy(), []
    for name in need_names("column", comparison.options.by, clips) or usual[:_MOST_COLUMNS]:
        for value, members in sorted(clips.groupby(name).indices.items(), key=lambda item: natural(item[0])):
            label = f"{value:g}" if isinstance(value, float) else str(value)
            for key in comparison.order:
                own = members[comparison.scored(key)[members]]
                x, y = sample.signs[key] * sample.scores[key].to_numpy()[own], sample.target_sign * truth[own]
                has_error = len(own) and (comparison.options.mapping != "none" or key in comparison.stand_ins)
                error = (comparison.mapped[key].to_numpy()[own] - truth[own]).mean() if has_error else np.nan
                rows.append((name, label, key, len(own), agreement.spearman(x, y)[0], error))
    frame = pd.DataFrame(rows, columns=["column", "value", "competitor", "n_clips", "srocc", "mean_error"])
    return frame.astype({"n_clips": int, "srocc": float, "mean_error": float})


def disagreements(comparison: Comparison, n: int) -> pd.DataFrame:
    """The `n` clips on which the mapped predictions lie furthest apart, from as many sources as possible.

    Only predictors with an SROCC above `TRACKING` count, if there are two such.
    """
    keys = comparison.order
    if comparison.options.mapping == "none":
        keys = [key for key in keys if comparison.on_target_scale(key)]
    tracking = [key for key in keys if comparison.estimate(key, "srocc").value > TRACKING]
    mapped = comparison.mapped[tracking if len(tracking) > 1 else keys]
    mapped = mapped[mapped.notna().sum(axis=1) > 1]
    if mapped.empty:
        return pd.DataFrame(columns=["clip", "truth", "low", "low_by", "high", "high_by", "gap"])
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
    return spread_out.head(n).drop(columns="place").sort_values("gap", ascending=False)


def to_rate(clips: pd.DataFrame, scores: pd.DataFrame, signs: list[int], n: int) -> pd.DataFrame:
    """Pairs in which the first column of `scores` prefers `clip_a`, and the second `clip_b`.

    A pair's `disagreement` is the smaller of the two predictors' gaps, in percentiles of their own scores. No clip
    is used twice, and no source is used again while a pair from less used ones remains.
    """
    columns = ["clip_a", "clip_b", "source_a", "source_b", *(f"{key}_{side}" for key in scores for side in "ab")]
    scores = scores.dropna()
    if len(signs) < 2 or scores.empty:
        return pd.DataFrame(columns=[*columns, "disagreement"])
    ranks = 100 * (scores * signs).rank(pct=True)
    apart = ranks.iloc[:, 0] - ranks.iloc[:, 1]
    # The clips that either predictor favours most hold the strongest pairs.
    ranks = ranks.loc[apart.abs().sort_values(ascending=False, kind="stable").index[:_MOST_CLIPS_TO_PAIR]]
    first, second = ranks.to_numpy().T
    strength = np.minimum(first[:, None] - first, second - second[:, None])
    named = clips.loc[ranks.index]
    source, uses = named["source"].factorize()[0], np.zeros(len(named))
    rows: list[dict[str, object]] = []
    while len(rows) < n and (strength > 0).any():
        busier = np.where(strength > 0, np.maximum.outer(uses[source], uses[source]), np.inf)
        a, b = np.unravel_index(np.where(busier == busier.min(), strength, 0).argmax(), strength.shape)
        row = {"clip_a": named["clip"].iloc[a], "clip_b": named["clip"].iloc[b]}
        row |= {"source_a": named["source"].iloc[a], "source_b": named["source"].iloc[b]}
        row |= {
            f"{key}_{side}": scores.loc[ranks.index[at], key] for key in scores for side, at in (("a", a), ("b", b))
        }
        rows.append(row | {"disagreement": strength[a, b]})
        strength[[a, b], :] = strength[:, [a, b]] = 0
        uses[source[[a, b]]] += 1
    return pd.DataFrame(rows, columns=[*columns, "disagreement"])
