"""All the statistics of one data set. Each part is computed when it is first asked for."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from benchkit.analysis.sample import OVERALL, Sample
from benchkit.errors import InputError
from benchkit.options import AnalysisOptions
from benchkit.schema import Mapping, Statistic
from benchkit.stats import agreement, differences, krasula, replicates, uncertainty
from benchkit.stats.agreement import Indices
from benchkit.stats.differences import Difference
from benchkit.stats.mappings import Floats, Masks, all_clips
from benchkit.stats.uncertainty import Estimate
from benchkit.store.corpus import keys
from benchkit.store.run import Run
from benchkit.wording import few

T = TypeVar("T")

COLUMNS = (
    *("competitor", "status", "n_clips", "plcc", "rmse", "srocc", "krocc", "plcc_ci", "srocc_ci"),
    *("rmse_raw", "bias", "runtime_total_ms", "params", "gflops"),
    *("target", "mapping", "n_sources", "n_failed", "srocc_within_source", "rmse_star", "outlier_ratio"),
    *("auc_ds", "auc_bw", "c0", "frame_rmse_raw", "frame_bias", "cpu_total_ms", "peak_mb", "backend", "message"),
    *("rmse_ci", "rmse_raw_ci", "bias_ci", "max_error_raw", "n_refused", "frame_max_error_raw"),
)
WITH_INTERVALS = ("srocc", "plcc", "rmse", "rmse_raw", "bias")
ERRORS = ("rmse", "rmse_raw")  # Of these, less is better.
WITHOUT_INTERVALS = (
    *("krocc", "srocc_within_source", "max_error_raw", "frame_rmse_raw", "frame_bias", "frame_max_error_raw"),
    *("rmse_star", "outlier_ratio", "auc_ds", "auc_bw", "c0"),
)
# A stand-in's statistics, from its errors on clips. Each has a twin, `frame_…`, from its errors on frames.
OF_RAW_ERRORS: dict[str, Callable[[Any], float]] = {
    "rmse_raw": lambda errors: np.sqrt((errors**2).mean()),
    "bias": lambda errors: errors.mean(),
    "max_error_raw": lambda errors: abs(errors).max(),
}
NO_RELATION = 0.1  # An SROCC closer to 0 has no direction to speak of.
_CLEAR_RELATION = 0.3  # One further from 0 has, even if few sources leave its interval wide.


def is_raw(statistic: str) -> bool:
    """Whether only a stand-in has it."""
    return statistic.removeprefix("frame_") in OF_RAW_ERRORS


class Comparison:
    """A competitor's own figures use all the clips that it scored. A pair is compared on the clips that both scored."""

    def __init__(self, run: Run, options: AnalysisOptions, sample: Sample, rank_by: Statistic | None = None) -> None:
        self.run, self.options, self.sample = run, options, sample
        self.alpha = run.info.stopping.alpha if run.info.stopping else uncertainty.ALPHA
        self._rank_by = rank_by or options.rank_by
        # While a source is unnamed, all the clips could be of one, which gives no interval.
        self.unit = replicates.units([""] * len(sample.clips) if sample.n_unnamed else sample.sources, options.seed)
        self._x = {key: sample.signs[key] * own.to_numpy() for key, own in sample.scores.items()}
        self._y = sample.target_sign * sample.truth.to_numpy()
        self.is_overall = sample.dataset == OVERALL
        self._memo: dict[Hashable, Any] = {}
        self.compared = [key for key in self._x if self.scored(key).any()]

    def _once(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def scored(self, key: str) -> Masks:
        return np.isfinite(self._x[key])

    def _groups(self, among: Masks) -> list[Indices]:
        return self._once(("groups", among.tobytes()), lambda: self.sample.groups(among))

    def on_target_scale(self, key: str) -> bool:
        return key in self.sample.on_scale

    def is_constant(self, key: str) -> bool:
        """In the whole run. It then has no correlation to show, though it is compared as one of 0."""
        scores = self._once("distinct", lambda: self.run.scores.groupby("competitor")["score"].nunique())
        return self.scored(key).sum() >= agreement.FEWEST_CLIPS and scores[key] == 1

    def runs_backwards(self, key: str) -> bool:
        """Most often, its direction was not declared."""
        srocc = self.estimate(key, "srocc")
        could_be_chance = srocc.high >= 0 and srocc.value > -_CLEAR_RELATION
        return srocc.value < -NO_RELATION and not could_be_chance

    @cached_property
    def stand_ins(self) -> list[str]:
        """The competitors on the target's own scale, the closest first."""
        return sorted(filter(self.on_target_scale, self.compared), key=lambda key: self.estimate(key, "rmse_raw").value)

    @cached_property
    def statistic(self) -> Statistic:
        """The one that ranks the competitors."""
        others = [key for key in self.compared if key not in self.stand_ins]
        if self._rank_by == "rmse_raw" and others:
            raise InputError(
                f"--rank-by rmse_raw needs every competitor on the scale of {self.sample.target}, which is not so for "
                f"{few(others)}. Leave them out, or name them in --same-scale if they are."
            )
        return self._rank_by or ("rmse_raw" if self.stand_ins and not others else "srocc")

    def fit(self, key: str, mapping: Mapping | None = None, *, grouped: bool = True) -> replicates.Fit:
        """On the oriented scores of the clips that it scored."""
        among, mapping = self.scored(key), mapping or self.options.mapping
        groups = self._groups(among) if grouped else [np.arange(among.sum())]
        keep = replicates.samples(self.unit[among])
        return self._once(
            ("fit", key, mapping, len(groups)),
            lambda: replicates.fit(self._x[key][among], self._y[among], keep, mapping, groups),
        )

    def decimals(self, statistic: str) -> int:
        """Two for errors in VMAF points, and three for correlations and for errors on a scale of 1 to 5."""
        if statistic.startswith("n_") or statistic == "params":
            return 0
        is_error = is_raw(statistic) or statistic in ("rmse", "rmse_star")
        return 2 if is_error and self.sample.truth.max() - self.sample.truth.min() > 10 else 3

    def raw_errors(self, key: str) -> Floats:
        return (self.sample.scores[key] - self.sample.truth).to_numpy()

    def estimate(self, key: str, statistic: str) -> Estimate:
        """Of any number in summary.json. Only those in `WITH_INTERVALS` have bounds."""
        if statistic not in WITH_INTERVALS:
            return Estimate(self.table[statistic].astype(float)[key])
        return self._once(("estimate", key, statistic), lambda: self._estimate(key, statistic))

    def _estimate(self, key: str, statistic: str) -> Estimate:
        among = self.scored(key)
        keep = replicates.samples(self.unit[among])
        match statistic:
            case "srocc" | "plcc" if self.is_constant(key):
                return Estimate(np.nan)
            case "srocc":
                values = replicates.srocc(self._x[key][among], self._y[among], keep, self._groups(among))
                return uncertainty.of_correlation(values, self.alpha)
            case "plcc":
                return uncertainty.of_correlation(self.fit(key).plcc, self.alpha)
            case "rmse" if self.options.mapping != "none":
                found = uncertainty.of_error(self.fit(key).rmse, self.alpha)
                # The best mapping is never worse than guessing the mean.
                guessing = uncertainty.of_error(np.array([self._y[among][kept].std() for kept in keep]), self.alpha)
                return replace(found, high=min(found.high, max(found.value, guessing.high)))
            case "rmse_raw" | "bias" if not self.on_target_scale(key):
                return Estimate(np.nan)
            case "bias":
                return uncertainty.of_mean(replicates.means(self.raw_errors(key)[among], keep), self.alpha)
        return uncertainty.of_error(np.sqrt(replicates.means(self.raw_errors(key)[among] ** 2, keep)), self.alpha)

    def _losses(self, key: str, among: Masks, statistic: str) -> Floats:
        """Each of these clips' part of 1 - r, or of the mean squared error."""
        x, y, groups = self._x[key][among], self._y[among], self._groups(among)
        everything = all_clips(x)
        if statistic == "rmse_raw" or (statistic == "rmse" and self.options.mapping == "none"):
            return self.raw_errors(key)[among] ** 2 / len(x)
        if statistic == "srocc":
            x, y = x.copy(), y.copy()
            for members, values in itertools.product(groups, (x, y)):
                values[members] = agreement.midranks(values[members], everything[:, members])[0]
            return differences.correlation_losses(x, y, groups)
        is_own = among.sum() == self.scored(key).sum()
        fit = self.fit(key) if is_own else replicates.fit(x, y, everything, self.options.mapping, groups)
        if statistic == "plcc":
            return differences.correlation_losses(fit.mapped, y, groups)
        return (fit.mapped - y) ** 2 / max(1, fit.freedom)

    def parts(self, first: str, second: str, statistic: str) -> Floats:
        """Each clip's part of `first` minus `second`. NaN unless both scored it."""
        among, parts = self.scored(first) & self.scored(second), np.full(len(self._y), np.nan)

        def losses(key: str) -> Floats:
            if among.sum() < self.scored(key).sum():  # Each pair may have clips of its own, too many to keep.
                return self._losses(key, among, statistic)
            return self._once(("losses", key, statistic), lambda: self._losses(key, among, statistic))

        if among.any() and statistic in ERRORS:
            parts[among] = differences.error_parts(losses(first), losses(second))
        elif among.any():
            parts[among] = differences.correlation_parts(losses(first), losses(second), self._groups(among))
        return parts

    def difference(self, first: str, second: str, statistic: str | None = None) -> Difference:
        """`first` minus `second`, by default in the ranking statistic."""
        name = statistic or self.statistic
        if first > second:
            return self.difference(second, first, name).reversed()
        return self._once(
            ("difference", first, second, name),
            lambda: differences.of_parts(
                self.parts(first, second, name), self.unit, self.alpha, self.options.seed, is_error=name in ERRORS
            ),
        )

    def lead(self, first: str, second: str, statistic: Statistic | None = None) -> Difference:
        """By how much `first` is the better. It is shown to be ahead just when `low` is above 0."""
        found = self.difference(first, second, statistic)
        return found.reversed() if (statistic or self.statistic) in ERRORS else found

    @cached_property
    def order(self) -> list[str]:
        """The competitors that have the ranking statistic: the leader, then the rest by their own values."""
        sign = 1 if self.statistic in ERRORS else -1
        values = {key: sign * self.estimate(key, self.statistic).value for key in self.compared}
        # Of two that are exactly level, the closer stand-in comes first.
        ranked = [key for key in dict.fromkeys([*self.stand_ins, *values]) if np.isfinite(values[key])]
        order = sorted(ranked, key=lambda key: round(values[key], 12))
        counts = {key: self.scored(key).sum() for key in order}
        leader = max(order, key=counts.__getitem__, default="")
        # Figures on different clips do not compare, so a rival takes over by being better on the shared clips. One
        # that scored fewer must be shown to be.
        for rival in (key for key in order if key != leader):
            lead = self.lead(rival, leader)
            if lead.low > 0 or (counts[rival] >= counts[leader] and lead.difference > 1e-12):
                leader = rival
        return sorted(order, key=lambda key: key != leader)

    def n_sources(self, *keys: str) -> int:
        """Of the clips that all of these scored; with no keys, of those that any competitor scored."""
        if keys:
            among = np.all([self.scored(key) for key in keys], axis=0)
        else:
            among = self.sample.scores.notna().any(axis=1).to_numpy()
        return int(self.sample.sources[among].nunique())

    @cached_property
    def mapped(self) -> pd.DataFrame:
        """Each competitor's prediction of the target, after the mapping."""
        mapped = self.sample.scores[self.compared].copy()
        if self.options.mapping != "none":
            for key in self.compared:
                mapped.loc[self.scored(key), key] = self.sample.target_sign * self.fit(key).mapped
        return mapped

    @cached_property
    def frames(self) -> pd.DataFrame:
        """The per-frame scores of the clips that count, each with its clip's index in `row`."""
        by = keys(self.sample.clips)
        return self.run.frames.merge(self.sample.clips[by].assign(row=self.sample.clips.index), on=by)

    def frame_errors(self, key: str) -> pd.Series:
        """A stand-in's error on each frame of the target, by its clip's row. NaN where it has no score."""
        return self._once(("frame errors", key), lambda: self._frame_errors(key))

    def _frame_errors(self, key: str) -> pd.Series:
        own, truth = (self.frames[self.frames["competitor"] == name] for name in (key, self.sample.target))
        both = truth.merge(own, "left", on=["row", "frame"]).set_index("row")
        errors = (both["score_y"] - both["score_x"]).astype(float)
        # Frames that are numbered differently, say from 1, would be compared with their neighbours.
        return errors if errors.count() == len(own) else errors * np.nan

    def _stand_in_errors(self, key: str) -> dict[str, float]:
        of_frames = self.frame_errors(key)
        found = {f"frame_{name}": of(of_frames) for name, of in OF_RAW_ERRORS.items()}
        return found | {"max_error_raw": np.nanmax(abs(self.raw_errors(key)))}

    def _within_sources(self, key: str) -> float:
        """The mean of the SROCCs within each source whose target varies."""
        among = self.scored(key)
        both = pd.DataFrame({"x": self._x[key][among], "y": self._y[among]})
        source = self._once("sources", lambda: self.sample.sources.factorize()[0])[among]
        ranks = both.groupby(source).rank()
        x, y = (ranks - ranks.groupby(source).transform("mean")).to_numpy().T
        xy, xx, yy = (np.bincount(source, values) for values in (x * y, x * x, y * y))
        defined = (np.bincount(source) >= agreement.FEWEST_CLIPS) & (yy > 0)
        each = np.divide(xy, np.sqrt(xx * yy), out=np.zeros(len(xy)), where=xx * yy > 0)
        return float(each[defined].mean()) if defined.any() else np.nan

    def _accuracy(self, key: str, pairs: dict[bytes, krasula.Pairs]) -> dict[str, Any]:
        among = self.scored(key)
        x, y, groups = self._x[key][among], self._y[among], self._groups(among)
        taus = np.array([agreement.kendall(x[members], y[members]) for members in groups])
        row: dict[str, Any] = {
            "n_clips": len(x),
            "krocc": agreement.pool(taus, np.array([len(members) for members in groups], float)).item(),
        }
        for name in WITH_INTERVALS:
            row |= {name: self.estimate(key, name).value, f"{name}_ci": self.estimate(key, name).interval}
        if spread := self._once("spread", self.sample.spread):
            ci95, standard_error = (part[among] for part in spread)
            mapped, truth = self.mapped[key].to_numpy()[among], self.sample.truth.to_numpy()[among]
            row |= agreement.beyond_intervals(mapped, truth, self.fit(key).freedom, ci95)
            if among.tobytes() not in pairs:  # They are large, so only the last are kept.
                pairs.clear()
                pairs[among.tobytes()] = krasula.Pairs(y, standard_error, groups, self.options.seed)
            row |= pairs[among.tobytes()].scores(x)
        if not self.sample.n_unnamed:
            row |= {"n_sources": self.n_sources(key), "srocc_within_source": self._within_sources(key)}
        if self.is_constant(key):
            row |= {"krocc": np.nan, "srocc_within_source": np.nan}
        return row | (self._stand_in_errors(key) if self.on_target_scale(key) else {})

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Of each competitor and the target, over the clips that count. Unknown unless it is known for each."""
        rows = self.sample.outcomes
        rows = rows[(rows["status"] == "ok") & rows["row"].isin(self.sample.clips.index)]
        rows = rows[rows["competitor"].isin([*self.compared, self.sample.target])]
        numbers = rows[["runtime_ms", "cpu_ms", "peak_mb"]].astype(float).groupby(rows["competitor"], sort=False)
        backends = rows.dropna(subset="backend_used").groupby("competitor")["backend_used"]
        costs = {
            "runtime_total_ms": numbers["runtime_ms"].sum(skipna=False),
            "cpu_total_ms": numbers["cpu_ms"].sum(skipna=False),
            "peak_mb": numbers["peak_mb"].max(),
            "ms_per_clip": numbers["runtime_ms"].mean(skipna=False),
        }
        return pd.DataFrame(costs).assign(backend=backends.unique().map("+".join))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each competitor, in the order asked for, with the columns of summary.json."""
        outcomes = self.sample.outcomes
        unscored = outcomes[outcomes["status"] != "ok"]
        rows, pairs = [], dict[bytes, krasula.Pairs]()
        for key, status in self.sample.statuses.items():
            own, about = unscored[unscored["competitor"] == key], self.run.info.competitors[key]
            row = {"competitor": key, "status": status, "n_clips": 0, "params": about.params, "gflops": about.gflops}
            row |= {"target": self.sample.target, "mapping": self.options.mapping}
            is_failed, is_refused = own["status"] == "failed", own["pair_check"] == "refused"
            row |= {"n_failed": int((is_failed & ~is_refused).sum()), "n_refused": int(is_refused.sum())}
            if key in self.compared:
                row |= self._accuracy(key, pairs) | self.costs.loc[key].to_dict()
            elif status != "ok":
                row["message"] = next(iter(own.loc[own["status"] == status, "message"]), None)
            rows.append(row)
        table = pd.DataFrame(rows, columns=COLUMNS).set_index("competitor", drop=False).rename_axis(None)
        return table.astype(dict.fromkeys((*WITH_INTERVALS, *WITHOUT_INTERVALS, "runtime_total_ms"), float))

    @property
    def in_order(self) -> list[str]:
        """All that were compared; those that lack the ranking statistic last."""
        return list(dict.fromkeys([*self.order, *self.compared]))

    @property
    def statistics(self) -> list[Statistic]:
        """Those in which pairs are compared. Overall, there is only the one that ranks."""
        if self.is_overall:
            return [self.statistic]
        if self.options.mapping == "none" and len(self.stand_ins) < len(self.compared):
            return ["srocc", "plcc", "rmse_raw"]  # Unmapped errors on different scales do not compare.
        return ["srocc", "plcc", "rmse", "rmse_raw"]
