"""All the statistics of one data set."""

import itertools
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchkit.analysis.sample import Sample, resolve
from benchkit.data.corpus import keys
from benchkit.data.run import Run
from benchkit.options import Options
from benchkit.stats import agreement, mappings, uncertainty
from benchkit.stats.agreement import Agreement
from benchkit.stats.mappings import Floats, Masks
from benchkit.tabular.tables import need_name

COLUMNS = (
    *("competitor", "status", "n_clips", "plcc", "rmse", "srocc", "krocc", "plcc_ci", "srocc_ci"),
    *("rmse_raw", "bias", "runtime_total_ms", "params", "gflops"),
    *("target", "mapping", "n_sources", "n_failed", "srocc_within_source", "rmse_star", "outlier_ratio"),
    *("auc_ds", "auc_bw", "c0", "frame_rmse_raw", "frame_bias", "cpu_total_ms", "peak_mb", "backend", "message"),
)
_PAIR_COLUMNS = ("statistic", "first", "second", "n_clips", "difference", "low", "high", "p")


def _defined_mean(values: list[float]) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


@dataclass
class Comparison:
    """Each part is computed when it is first asked for."""

    run: Run
    options: Options
    sample: Sample

    def __post_init__(self) -> None:
        self._keep = uncertainty.samples(self.sample.sources.to_numpy(), self.options.seed)
        self._agreements: dict[tuple[str, bytes], Agreement] = {}
        self._declared_same = resolve(self.options.same_scale, self.run)
        self._by = [need_name("column", name, self.run.corpus.clips) for name in self.options.by]

    def _scored(self, key: str) -> Masks:
        return self.sample.scores[key].notna().to_numpy()

    def _oriented(self, key: str, among: Masks) -> tuple[Floats, Floats]:
        scores, truth = self.sample.scores[key].to_numpy(), self.sample.truth.to_numpy()
        return self.sample.signs[key] * scores[among], self.sample.target_sign * truth[among]

    def _agreement(self, key: str, among: Masks) -> Agreement:
        memo = (key, among.tobytes())
        if memo not in self._agreements:
            keep, groups = uncertainty.restricted(self._keep, among), self.sample.groups(among)
            self._agreements[memo] = agreement.agreement(
                *self._oriented(key, among), keep, self.options.mapping, groups
            )
        return self._agreements[memo]

    @cached_property
    def compared(self) -> list[str]:
        return [key for key in self.sample.scores if self._scored(key).any()]

    def on_target_scale(self, key: str) -> bool:
        """Sharing a unit is not enough: PSNR does not predict XPSNR, though both are in dB."""
        about, target = self.run.info.competitors, self.sample.target
        scale = (about[key].scale or "").lower()
        if scale == "mos 1-5":
            scale = "mos" if self.sample.truth.between(1, 5).all() else ""
        on_vmaf = scale == "vmaf" and target in about and (about[target].scale or "").lower() == "vmaf"
        return key in self._declared_same or scale == target.lower() or on_vmaf

    @cached_property
    def mapped(self) -> pd.DataFrame:
        """Each competitor's prediction of the target, after the mapping."""
        mapped = pd.DataFrame(np.nan, index=self.sample.scores.index, columns=self.compared)
        for key in self.compared:
            among = self._scored(key)
            fitted = self.sample.target_sign * self._agreement(key, among).mapped
            mapped.loc[among, key] = self.sample.scores.loc[among, key] if self.options.mapping == "none" else fitted
        return mapped

    def curves(self, key: str) -> list[pd.Series]:
        """Each group's mapping, indexed by scores close enough together to draw it."""
        among, mapping, found = self._scored(key), self.options.mapping, []
        x, y = self._oriented(key, among)
        for members in self.sample.groups(among):
            if len(members) > mappings.PARAMETERS[mapping] > 0:
                at = np.linspace(x[members].min(), x[members].max(), 400)
                fitted = mappings.fit(mapping, x[members], y[members])(at)[0]
                found.append(pd.Series(self.sample.target_sign * fitted, self.sample.signs[key] * at))
        return found

    @cached_property
    def frames(self) -> pd.DataFrame:
        """The per-frame scores of the clips that count, each with its clip's index in `row`."""
        by = keys(self.sample.clips)
        return self.run.frames.merge(self.sample.clips[by].assign(row=self.sample.clips.index), on=by)

    def _raw_errors(self, key: str) -> dict[str, float]:
        error = (self.sample.scores[key] - self.sample.truth).dropna()
        found = {"rmse_raw": np.sqrt((error**2).mean()), "bias": error.mean()}
        own, truth = (self.frames[self.frames["competitor"] == name] for name in (key, self.sample.target))
        both = own.merge(truth, on=["row", "frame"])
        # Frames that are numbered differently, say from 1, would be compared with their neighbours.
        if len(both) and len(both) == len(own):
            error = both["score_x"] - both["score_y"]
            found |= {"frame_rmse_raw": np.sqrt((error**2).mean()), "frame_bias": error.mean()}
        return found

    def _accuracy(self, key: str) -> dict[str, Any]:
        sample, among = self.sample, self._scored(key)
        (x, y), groups, found = self._oriented(key, among), sample.groups(among), self._agreement(key, among)
        draws = uncertainty.resamples(uncertainty.restricted(self._keep, among), self.options.seed)
        taus = np.array([agreement.kendall(x[members], y[members]) for members in groups])
        row = {
            "n_clips": int(among.sum()),
            "plcc": found.plcc[0],
            "srocc": found.srocc[0],
            "krocc": agreement.pool(taus, np.array([len(members) for members in groups], float)).item(),
            "plcc_ci": uncertainty.interval(found.plcc, len(x)),
            "srocc_ci": uncertainty.interval(found.srocc, len(x), agreement.pooled_spearman(x, y, draws, groups)),
        }
        ci95, standard_error = (None if part is None else part[among] for part in sample.spread())
        row |= agreement.errors(self.mapped[key].to_numpy()[among], sample.truth.to_numpy()[among], found.freedom, ci95)
        if standard_error is not None:
            row |= agreement.krasula(x, y, standard_error, groups, self.options.seed)
        if sample.has_sources:
            sources = sample.sources[among]
            each = [
                members
                for members in sources.groupby(sources).indices.values()
                if len(members) >= agreement.FEWEST_CLIPS
            ]
            within = _defined_mean([agreement.spearman(x[members], y[members])[0] for members in each])
            row |= {"n_sources": sources.nunique(), "srocc_within_source": within}
        return row | (self._raw_errors(key) if self.on_target_scale(key) else {})

    def cost(self, key: str) -> dict[str, Any]:
        """Over the clips that count. Unknown unless it is known for each."""
        rows = self.sample.outcomes
        rows = rows[(rows["competitor"] == key) & (rows["status"] == "ok") & rows["row"].isin(self.sample.clips.index)]
        if rows.empty:
            return {}
        return {
            "runtime_total_ms": rows["runtime_ms"].sum(skipna=False),
            "cpu_total_ms": rows["cpu_ms"].sum(skipna=False),
            "peak_mb": rows["peak_mb"].max(),
            "backend": "+".join(rows["backend_used"].dropna().unique()) or None,
        }

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each competitor, in the order asked for, with the columns of summary.json."""
        rows, outcomes = [], self.sample.outcomes
        for key, status in self.sample.statuses.items():
            own, about = outcomes[outcomes["competitor"] == key], self.run.info.competitors[key]
            row = {"competitor": key, "status": status, "n_clips": 0, "params": about.params, "gflops": about.gflops}
            row |= {"target": self.sample.target, "mapping": self.options.mapping}
            row |= {"n_failed": int((own["status"] == "failed").sum())}
            if key in self.compared:
                row |= self._accuracy(key) | self.cost(key)
            elif status != "ok":
                row["message"] = next(iter(own.loc[own["status"] == status, "message"]), None)
            rows.append(row)
        table = pd.DataFrame(rows, columns=COLUMNS).set_index("competitor", drop=False).rename_axis(None)
        return table.astype(dict.fromkeys(("plcc", "srocc", "krocc", "runtime_total_ms", "srocc_within_source"), float))

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The rows that have an SROCC, best first."""
        return self.table.dropna(subset="srocc").sort_values(["srocc", "plcc"], ascending=False, kind="stable")

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """`first` minus `second` on the clips both scored, with Holm's adjustment over the pairs in `p_holm`."""
        rows = []
        for first, second in itertools.combinations(self.ranking.index, 2):
            if (among := self._scored(first) & self._scored(second)).any():
                one, other = self._agreement(first, among), self._agreement(second, among)
                for name in ("srocc", "plcc"):
                    gap = uncertainty.difference(getattr(one, name), getattr(other, name), int(among.sum()))
                    rows.append(
                        {"statistic": name, "first": first, "second": second, "n_clips": among.sum(), **asdict(gap)}
                    )
        pairs = pd.DataFrame(rows, columns=_PAIR_COLUMNS).astype({"p": float})
        pairs["p_holm"] = pairs.groupby("statistic")["p"].transform(lambda p: uncertainty.holm(p.to_numpy()))
        return pairs

    def against(self, key: str, statistic: str = "srocc") -> pd.DataFrame:
        """`key` minus each other competitor, indexed by the other."""
        pairs = self.pairs[self.pairs["statistic"] == statistic]
        ahead, behind = pairs[pairs["first"] == key], pairs[pairs["second"] == key]
        behind = behind.assign(
            second=behind["first"], difference=-behind["difference"], low=-behind["high"], high=-behind["low"]
        )
        return pd.concat([behind, ahead]).set_index("second").drop(columns=["first", "statistic"])

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """SROCC and mean mapped error by `--by`, or by each condition that has a few values."""
        clips, rows = self.sample.clips, []
        few_values = [c for c in self.run.corpus.conditions if 2 <= clips[c].nunique() <= min(8, len(clips) / 3)]
        for name in self._by or few_values[:4]:
            for value, members in clips.groupby(name).indices.items():
                for key in self.ranking.index:
                    among = np.isin(np.arange(len(clips)), members) & self._scored(key)
                    error = (self.mapped[key] - self.sample.truth)[among].mean()
                    rows.append(
                        (name, value, key, among.sum(), agreement.spearman(*self._oriented(key, among))[0], error)
                    )
        return pd.DataFrame(
            rows, columns=["column", "value", "competitor", "n_clips", "srocc", "mean_error"], dtype=object
        ).astype({"n_clips": int, "srocc": float, "mean_error": float})

    def disagreements(self, n: int) -> pd.DataFrame:
        """The clips on which the mapped predictions lie furthest apart, one for each source at first."""
        mapped = self.mapped[self.ranking.index]
        if self.options.mapping == "none":
            mapped = mapped[[key for key in mapped if self.on_target_scale(key)]]
        # A predictor that tracks nothing is mapped to the mean, and would win on every extreme clip.
        tracking = [key for key in mapped if self.table.loc[key, "srocc"] > 0.5]
        mapped = mapped[tracking] if len(tracking) > 1 else mapped
        mapped = mapped[mapped.notna().sum(axis=1) > 1]
        if mapped.empty:
            return pd.DataFrame()
        found = pd.DataFrame(
            {
                "high": mapped.max(axis=1),
                "high_by": mapped.idxmax(axis=1),
                "low": mapped.min(axis=1),
                "low_by": mapped.idxmin(axis=1),
            }
        )
        found = found.assign(clip=self.sample.clips["clip"], truth=self.sample.truth, gap=found["high"] - found["low"])
        turn = found["gap"].groupby(self.sample.sources).rank(ascending=False, method="first")
        return (
            found.assign(turn=turn)
            .sort_values(["turn", "gap"], ascending=[True, False])
            .head(n)
            .sort_values("gap", ascending=False)
        )
