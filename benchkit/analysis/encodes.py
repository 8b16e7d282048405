"""Whether a predictor would make the target's encoding decisions: which encode to pick, and which codec."""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.stats import bd_rate, replicates, uncertainty
from benchkit.stats.mappings import Floats
from benchkit.tables import rates
from benchkit.tables.names import codec_column, find_name, slug
from benchkit.wording import few, listing

_FORMAT = re.compile(r"(.*_)?(height|width|res|resolution|fps|frame_?rate)")
_USUAL_ANCHOR = re.compile(r"[xh][._ ]?264|\bavc", re.I)
_FEWEST_SHOWING = 3  # Sources in which an amount is above 0
_GOAL_QUANTILES = (0.4, 0.6, 0.8)
_CHOICE_COLUMNS = (
    *("source", "codec", "goal", "competitor", "clip", "target_clip"),
    *("true_score", "extra_rate", "shortfall"),
)
_SUMMARY_COLUMNS = ("competitor", "statistic", "value", "low", "high", "n_cases")


class Encodes:
    """One data set's ladders. A ladder is the encodes of one source by one codec."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.sample = comparison, comparison.sample
        clips = self.sample.clips
        self.unitless = rates.unitless_column(clips) if not self._has_own_kbps() else None
        codec = codec_column(clips)
        points = pd.DataFrame(
            {
                "clip": clips["clip"],
                "source": clips["source"] if self.sample.has_sources else None,
                "codec": clips[codec].astype("str") if codec else "",
                "rate": clips[self.unitless] if self.unitless else rates.stated_kbps(clips),
                "truth": self.sample.truth,
            }
        )
        # An encode is judged against its own reference, and a source may have several, as in BVI-DVC.
        if "ref" in clips and (clips["ref"].groupby(points["source"]).nunique() > 1).any():
            number = clips["ref"].groupby(points["source"]).transform(lambda refs: refs.factorize()[0] + 1)
            points["ladder"] = points["source"] + number.map(lambda n: "" if n == 1 else f" (reference {n:g})")
        else:
            points["ladder"] = points["source"]
        points = points[~self.sample.is_reference]
        self.points = points.dropna(subset=["source", "codec", "rate"])
        self._incomplete = points["clip"].drop(index=self.points.index)

    def _has_own_kbps(self) -> bool:
        """Whether the table states rates with a unit. Measured ones yield to a table's own column."""
        return self.comparison.run.is_imported and bool(rates.stated_kbps(self.sample.clips).notna().any())

    @cached_property
    def _ladders(self) -> dict[tuple[str, str], np.ndarray]:
        """The positions in `points` of each ladder's encodes, the cheapest first."""
        rate = self.points["rate"].to_numpy()
        found = self.points.groupby(["ladder", "codec"], sort=False).indices
        return {name: members[np.argsort(rate[members], kind="stable")] for name, members in found.items()}

    @property
    def can_choose(self) -> bool:
        return any(len(members) > 1 for members in self._ladders.values())

    @property
    def codecs(self) -> list[str]:
        return list(self.points["codec"].unique())

    @cached_property
    def goals(self) -> list[float]:
        """Those given, or round numbers that most ladders can reach but not with their cheapest encode."""
        if self.comparison.options.goals or self.points.empty:
            return list(self.comparison.options.goals)
        sign, truth = self.sample.target_sign, self.points["truth"]
        if not (extent := truth.max() - truth.min()):
            return []
        digits = -math.floor(math.log10(extent / 10))
        return sorted({float(round(sign * (sign * truth).quantile(q), digits)) for q in _GOAL_QUANTILES})

    @cached_property
    def anchor(self) -> str | None:
        if len(self.codecs) < 2:
            return None
        if stated := self.comparison.options.anchor:
            return find_name(stated, self.codecs)
        return next((codec for codec in self.codecs if _USUAL_ANCHOR.search(codec)), self.codecs[0])

    def _said(self, key: str) -> Floats:
        """Its opinion of each point on the target's oriented scale. A mapping never sees the source that it maps."""
        comparison = self.comparison
        if comparison.on_target_scale(key):
            return self.sample.target_sign * self.sample.scores.loc[self.points.index, key].to_numpy()
        mapping = "logistic4" if comparison.options.mapping == "none" else comparison.options.mapping
        held_out = comparison.fit(key, mapping, grouped=self.sample.group == "dataset").held_out
        return (
            pd.Series(held_out, self.sample.clips.index[comparison.scored(key)]).reindex(self.points.index).to_numpy()
        )

    def _choice_rows(self, key: str) -> Iterator[tuple[Any, ...]]:
        sign, said = self.sample.target_sign, self._said(key)
        clip, rate, truth = (self.points[name].to_numpy() for name in ("clip", "rate", "truth"))
        for (source, codec), members in self._ladders.items():
            if len(members) < 2 or np.isnan(said[members]).any():  # With a gap it would not face the same choice.
                continue
            for goal in self.goals:
                pick, right = (_cheapest(members, rate, values, sign * goal) for values in (said, sign * truth))
                names = (source, codec or None, goal, key, *(None if at is None else clip[at] for at in (pick, right)))
                if pick is None:
                    yield *names, np.nan, np.nan, np.nan
                else:
                    extra_rate = 100 * (rate[pick] / rate[right] - 1) if right is not None and rate[right] else np.nan
                    yield *names, truth[pick], extra_rate, max(0.0, sign * (goal - truth[pick]))

    @cached_property
    def choices(self) -> pd.DataFrame:
        """The cheapest encode that each competitor says reaches each goal, beside the one that the target picks."""
        rows = [row for key in self.comparison.order if self.can_choose for row in self._choice_rows(key)]
        numbers = dict.fromkeys(("goal", "true_score", "extra_rate", "shortfall"), float)
        return pd.DataFrame(rows, columns=_CHOICE_COLUMNS).astype(numbers)

    def _summary(self, key: str, cases: dict[str, pd.Series], ladders: pd.Series) -> Iterator[tuple[Any, ...]]:
        """The mean of each series, where it is defined, with an interval by source. Booleans give a share."""
        sources = ladders.map(self.points.groupby("ladder")["source"].first())
        for name, values in cases.items():
            if len(values):
                keep = replicates.samples(
                    replicates.units(sources[values.index].to_numpy(), self.comparison.options.seed)
                )
                means = replicates.means(values.to_numpy(float), keep)
                if values.dtype == bool:
                    found = uncertainty.of_share(means, len(values), self.comparison.alpha)
                elif values.astype(bool).groupby(sources).any().sum() >= _FEWEST_SHOWING:
                    found = uncertainty.of_amount(means, self.comparison.alpha)
                else:  # An amount that few sources show has no spread to go by.
                    found = uncertainty.Estimate(float(means[0]))
                yield key, name, found.value, found.low, found.high, len(values)

    def choice_summary(self) -> pd.DataFrame:
        """Cases in which neither the competitor nor the target finds an encode that reaches the goal are left out."""
        rows: list[tuple[Any, ...]] = []
        for key, own in self.choices.dropna(subset=["clip", "target_clip"], how="all").groupby(
            "competitor", sort=False
        ):
            shortfall = own["shortfall"].dropna()
            cases = {
                "same_encode": (own["clip"] == own["target_clip"]).astype(bool),
                "falls_short": shortfall > 0,
                "shortfall": shortfall[shortfall > 0],
                "wasted_rate": own["extra_rate"].dropna().clip(lower=0),
            }
            rows += self._summary(key, cases, own["source"])
        return _summary_frame(rows)

    def _bd_rows(self, key: str) -> Iterator[tuple[Any, ...]]:
        sample, rate = self.sample, self.points["rate"].to_numpy()
        is_target = key == sample.target
        scores = sample.target_sign * sample.truth if is_target else sample.signs[key] * sample.scores[key]
        quality = scores[self.points.index].to_numpy()
        for (source, codec), members in self._ladders.items():
            if codec == self.anchor:
                continue
            of_anchor = self._ladders.get((source, self.anchor or ""))
            try:
                if of_anchor is None:
                    raise bd_rate.UnusableCurveError(f"this source has no {self.anchor} encodes")
                both = np.concatenate([of_anchor, members])
                if np.isnan(quality[both]).any():
                    raise bd_rate.UnusableCurveError("some of the encodes have no score")
                curves = [(rate[each], quality[each]) for each in (of_anchor, members)]
                yield source, codec, key, bd_rate.bd_rate(*curves, hull=len(set(self._formats[both])) > 1), None
            except bd_rate.UnusableCurveError as error:
                yield source, codec, key, np.nan, str(error)

    @cached_property
    def _formats(self) -> np.ndarray:
        """A number for each point's size and frame rate."""
        clips = self.sample.clips.loc[self.points.index]
        columns = [name for name in clips if _FORMAT.fullmatch(slug(name))]
        return clips.groupby(columns, dropna=False).ngroup().to_numpy() if columns else np.zeros(len(clips))

    @cached_property
    def bd_rates(self) -> pd.DataFrame:
        """Of each codec against the anchor, for each source: by the target, then by each competitor."""
        keys = [self.sample.target, *self.comparison.in_order] if self.anchor and self.can_choose else []
        rows = [row for key in keys for row in self._bd_rows(key)]
        frame = pd.DataFrame(rows, columns=["source", "codec", "competitor", "bd_rate", "reason"])
        return frame.astype({"bd_rate": float}).assign(anchor=self.anchor)

    def bd_summary(self) -> pd.DataFrame:
        """Over the curves for which both the competitor and the target give a BD-rate."""
        found = self.bd_rates.dropna(subset="bd_rate")
        is_target = found["competitor"] == self.sample.target
        both = found[~is_target].merge(found[is_target], on=["source", "codec"], suffixes=("", "_target"))
        rows: list[tuple[Any, ...]] = []
        for key, own in both.groupby("competitor", sort=False):
            cases = {
                "bd_rate_error": (own["bd_rate"] - own["bd_rate_target"]).abs(),
                "other_codec": own["bd_rate"] * own["bd_rate_target"] < 0,
            }
            rows += self._summary(key, cases, own["source"])
        return _summary_frame(rows)

    def curves(self) -> pd.DataFrame:
        """Each encode's bitrate and true quality."""
        points = self.points.iloc[: None if self.can_choose else 0]
        on_hull = pd.Series(False, points.index)
        for members in self._ladders.values() if len(points) else ():
            own = points.iloc[members]
            hull = bd_rate.convex_hull(own["rate"].to_numpy(), self.sample.target_sign * own["truth"].to_numpy())
            on_hull.iloc[members[hull] if len(set(self._formats[members])) > 1 else members] = True
        unit = "unit not stated" if self.unitless else "kb/s"
        points = points.assign(source=points["ladder"], unit=unit, target=self.sample.target, on_curve=on_hull)
        return points[["source", "codec", "clip", "rate", "unit", "target", "truth", "on_curve"]]

    def notes(self) -> Iterator[str]:
        options = self.comparison.options
        if not self.can_choose:
            return
        if len(self._incomplete):
            yield f"Left out of encoding decisions, for lack of a source, codec or bitrate: {few(self._incomplete)}."
        low, high = self.points["truth"].min(), self.points["truth"].max()
        if outside := [f"{goal:g}" for goal in options.goals if not low <= goal <= high]:
            yield (
                f"Check that --goals are on the scale of {self.sample.target}, which runs from {low:.3g} to {high:.3g} "
                f"here. No choice is at stake for {listing(outside)}."
            )
        if self.unitless:
            yield (
                f"The column {self.unitless!r} states no unit, so only ratios of its values are used. "
                "Name it kbps or bps to have rates in kb/s."
            )
        if options.anchor and not self.anchor and len(self.codecs) > 1:
            yield f"There are no BD-rates, since no encode here is by the anchor, {options.anchor}."


def _cheapest(members: np.ndarray, rate: Floats, quality: Floats, goal: float) -> int | None:
    """Of the encodes that reach the goal. Of several at one rate, it is the best."""
    return min(members[quality[members] >= goal], key=lambda at: (rate[at], -quality[at]), default=None)


def _summary_frame(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=_SUMMARY_COLUMNS).astype({"value": float, "low": float, "high": float})
