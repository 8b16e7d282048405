"""Whether a predictor would make the target's encoding decisions: which encode to pick, and which setting."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.stats import bd_rate, replicates, uncertainty
from benchkit.stats.mappings import Floats
from benchkit.tables import rates
from benchkit.tables.names import find_name, settings_of, slug
from benchkit.wording import few, listing

_FORMAT = re.compile(r"(.*_)?(height|width|res|resolution|fps|frame_?rate)")
_USUAL_ANCHORS = ("^plain$", r"[xh][._ ]?264|\bavc", "")
_SIMILARITY = re.compile(r"(?<![a-z])(ms)?ssim(?![a-z])", re.I)
_FIXED_CRF = "fixed-crf"
_LADDER = ["source", "reference", "codec"]
_NEAR_CEILING = 0.05  # Of the target's scale
_FEWEST_SHOWING = 3  # Sources in which an amount is above 0
_GOAL_QUANTILES = (0.4, 0.6, 0.8)
_CHOICE_COLUMNS = (*_LADDER, "goal", "competitor", "clip", "target_clip", "true_score", "extra_rate", "shortfall")
_SUMMARY_COLUMNS = ("competitor", "statistic", "value", "low", "high", "n_cases")


class Encodes:
    """One data set's ladders. A ladder is the encodes of one reference with one setting, here its `codec`."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.sample = comparison, comparison.sample
        clips = self.sample.clips
        self.unitless = rates.unitless_column(clips) if not self._has_own_kbps() else None
        points = pd.DataFrame(
            {
                "clip": clips["clip"],
                "source": clips["source"] if self.sample.has_sources else None,
                "codec": settings_of(clips),
                "rate": clips[self.unitless] if self.unitless else rates.stated_kbps(clips),
                "truth": self.sample.truth,
            }
        )
        # An encode is judged against its own reference, and a source may have several, as in BVI-DVC.
        refs = clips.get("ref", pd.Series("", clips.index)).groupby(points["source"], dropna=False)
        points["reference"] = refs.transform(lambda own: own.factorize(use_na_sentinel=False)[0] + 1).astype(int)
        points = points[~self.sample.is_reference]
        self.points = points.dropna(subset=["source", "codec", "rate"])
        self._incomplete = points["clip"].drop(index=self.points.index)

    def _has_own_kbps(self) -> bool:
        """Whether the table states rates with a unit. Measured ones yield to a table's own column."""
        return self.comparison.run.is_imported and bool(rates.stated_kbps(self.sample.clips).notna().any())

    @cached_property
    def _ladders(self) -> dict[tuple[str, int, str], np.ndarray]:
        """The positions in `points` of each ladder's encodes, the cheapest first."""
        rate = self.points["rate"].to_numpy()
        found = self.points.groupby(_LADDER, sort=False).indices
        return {name: members[np.argsort(rate[members], kind="stable")] for name, members in found.items()}

    @property
    def can_choose(self) -> bool:
        return any(len(members) > 1 for members in self._ladders.values())

    @property
    def codecs(self) -> list[str]:
        return list(self.points["codec"].unique())

    @cached_property
    def goals(self) -> list[float]:
        """Those given, or round numbers among the qualities that are clear of the ceiling, where encodes look alike."""
        if self.comparison.options.goals or self.points.empty:
            return list(self.comparison.options.goals)
        sign = self.sample.target_sign
        quality = sign * self.points["truth"]
        for ends in (sign * np.array(self.sample.ends), quality.to_numpy()):
            clear = quality[quality < ends.max() - _NEAR_CEILING * np.ptp(ends)]
            if clear.nunique() > 1:
                digits = -math.floor(math.log10(np.ptp(clear) / 10))
                return sorted({float(round(sign * clear.quantile(q), digits)) for q in _GOAL_QUANTILES})
        return []

    @cached_property
    def anchor(self) -> str | None:
        if len(self.codecs) < 2:
            return None
        if stated := self.comparison.options.anchor:
            return find_name(stated, self.codecs)
        return next(codec for usual in _USUAL_ANCHORS for codec in self.codecs if re.search(usual, codec, re.I))

    def _said_by_crf(self) -> Floats:
        """With no predictor: the median quality that the same setting and CRF give on the other sources."""
        rows = self.sample.clips.index.get_indexer(self.points.index)
        unit, quality = self.comparison.unit[rows], self.sample.target_sign * self.points["truth"].to_numpy()
        # Sources may differ in size. That matters only where a ladder has several sizes to choose from.
        has_formats = any(map(self._has_formats, self._ladders.values()))
        rungs = self.points.assign(crf=self.sample.clips["crf"], format=self._formats * has_formats)
        said = np.full(len(rungs), np.nan)
        for alike in rungs.groupby(["codec", "crf", "format"]).indices.values():
            for own in set(unit[alike]) if np.ptp(unit[alike]) else ():
                said[alike[unit[alike] == own]] = np.median(quality[alike[unit[alike] != own]])
        return said

    def _said(self, key: str) -> Floats:
        """Its opinion of each point on the target's oriented scale. A mapping never sees the source that it maps."""
        comparison = self.comparison
        if comparison.on_target_scale(key):
            return self.sample.target_sign * self.sample.scores.loc[self.points.index, key].to_numpy()
        mapping = "logistic4" if comparison.options.mapping == "none" else comparison.options.mapping
        held_out = comparison.fit(key, mapping, grouped=self.sample.group == "dataset").held_out
        scored = self.sample.clips.index[comparison.scored(key)]
        return pd.Series(held_out, scored).reindex(self.points.index).to_numpy()

    def _choice_rows(self, key: str, said: Floats) -> Iterator[tuple[Any, ...]]:
        sign = self.sample.target_sign
        clip, rate, truth = (self.points[name].to_numpy() for name in ("clip", "rate", "truth"))
        for (*whose, codec), members in self._ladders.items():
            if len(members) < 2 or np.isnan(said[members]).any():  # With a gap it would not face the same choice.
                continue
            for goal in self.goals:
                pick, right = (_cheapest(members, rate, values, sign * goal) for values in (said, sign * truth))
                names = (*whose, codec or None, goal, key, *(None if at is None else clip[at] for at in (pick, right)))
                if pick is None:
                    yield *names, np.nan, np.nan, np.nan
                else:
                    extra_rate = 100 * (rate[pick] / rate[right] - 1) if right is not None and rate[right] else np.nan
                    yield *names, truth[pick], extra_rate, max(0.0, sign * (goal - truth[pick]))

    @cached_property
    def choices(self) -> pd.DataFrame:
        """The cheapest encode that each competitor says reaches each goal, beside the one that the target picks."""
        said = {key: self._said(key) for key in self.comparison.order if self.can_choose}
        if self.can_choose and "crf" in self.sample.clips:
            said[_FIXED_CRF] = self._said_by_crf()
        rows = [row for key in said for row in self._choice_rows(key, said[key])]
        numbers = dict.fromkeys(("goal", "true_score", "extra_rate", "shortfall"), float)
        return pd.DataFrame(rows, columns=_CHOICE_COLUMNS).astype(numbers)

    def _summary(self, key: str, cases: dict[str, pd.Series], sources: pd.Series) -> Iterator[tuple[Any, ...]]:
        """The mean of each series, where it is defined, with an interval by source. Booleans give a share."""
        for name, values in cases.items():
            if len(values):
                unit = replicates.units(sources[values.index].to_numpy(), self.comparison.options.seed)
                means = replicates.means(values.to_numpy(float), replicates.samples(unit))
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
        reached = self.choices.dropna(subset=["clip", "target_clip"], how="all")
        for key, own in reached.groupby("competitor", sort=False):
            shortfall = own["shortfall"].dropna()
            cases = {
                "same_encode": (own["clip"] == own["target_clip"]).astype(bool),
                "falls_short": shortfall > 0,
                "shortfall": shortfall[shortfall > 0],
                "wasted_rate": own["extra_rate"].dropna().clip(lower=0),
            }
            rows += self._summary(key, cases, own["source"])
        return _summary_frame(rows)

    def _bd_rows(self, key: str, compare: Callable[..., Any] = bd_rate.bd_rate) -> Iterator[tuple[Any, ...]]:
        sample, rate = self.sample, self.points["rate"].to_numpy()
        is_target = key == sample.target
        scores = sample.target_sign * sample.truth if is_target else sample.signs[key] * sample.scores[key]
        quality = scores[self.points.index].to_numpy()
        if _SIMILARITY.search(key) and 0 < scores.max() <= 1:  # Greater ones are in decibels already.
            quality = bd_rate.decibels(quality)
        for ladder, members in self._ladders.items():
            source, reference, codec = ladder
            if codec == self.anchor:
                continue
            of_anchor = self._ladders.get((source, reference, self.anchor or ""))
            try:
                if of_anchor is None:
                    raise bd_rate.UnusableCurveError(f"this source has no {self.anchor} encodes")
                both = np.concatenate([of_anchor, members])
                if np.isnan(quality[both]).any():
                    raise bd_rate.UnusableCurveError("some of the encodes have no score")
                curves = [(rate[each], quality[each]) for each in (of_anchor, members)]
                yield *ladder, key, compare(*curves, hull=self._has_formats(both)), None
            except bd_rate.UnusableCurveError as error:
                yield *ladder, key, np.nan, str(error)

    @cached_property
    def _formats(self) -> np.ndarray:
        """A number for each point's size and frame rate."""
        clips = self.sample.clips.loc[self.points.index]
        columns = [name for name in clips if _FORMAT.fullmatch(slug(name))]
        return clips.groupby(columns, dropna=False).ngroup().to_numpy() if columns else np.zeros(len(clips))

    def _has_formats(self, members: np.ndarray) -> bool:
        """Whether these points differ in size or frame rate."""
        return len(set(self._formats[members])) > 1

    @cached_property
    def bd_rates(self) -> pd.DataFrame:
        """Of each codec against the anchor, for each source: by the target, then by each competitor."""
        keys = [self.sample.target, *self.comparison.in_order] if self.anchor and self.can_choose else []
        rows = [row for key in keys for row in self._bd_rows(key)]
        frame = pd.DataFrame(rows, columns=[*_LADDER, "competitor", "bd_rate", "reason"])
        return frame.astype({"bd_rate": float}).assign(anchor=self.anchor)

    def bd_summary(self) -> pd.DataFrame:
        """Over the curves for which both the competitor and the target give a BD-rate."""
        found = self.bd_rates.dropna(subset="bd_rate")
        is_target = found["competitor"] == self.sample.target
        both = found[~is_target].merge(found[is_target], on=_LADDER, suffixes=("", "_target"))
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
            on_hull.iloc[members[hull] if self._has_formats(members) else members] = True
        unit = "unit not stated" if self.unitless else "kb/s"
        source = [name if n == 1 else f"{name} (reference {n})" for name, n in points[_LADDER[:2]].to_numpy()]
        points = points.assign(source=source, unit=unit, target=self.sample.target, on_curve=on_hull)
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
        curves = list(self._bd_rows(self.sample.target, bd_rate.comparable)) if self.anchor else []
        thin = [f"{source} ({codec})" for source, _, codec, *_, reason in curves if reason == bd_rate.THIN]
        if thin and (options.anchor or any(reason is None for *_, reason in curves)):
            yield f"No BD-rate by {self.sample.target} for {few(thin)} against {self.anchor}: {bd_rate.THIN}."
        if options.anchor and not self.anchor and len(self.codecs) > 1:
            yield f"There are no BD-rates, since no encode here is by the anchor, {options.anchor}."


def _cheapest(members: np.ndarray, rate: Floats, quality: Floats, goal: float) -> int | None:
    """Of the encodes that reach the goal. Of several at one rate, it is the best."""
    return min(members[quality[members] >= goal], key=lambda at: (rate[at], -quality[at]), default=None)


def _summary_frame(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=_SUMMARY_COLUMNS).astype({"value": float, "low": float, "high": float})
