"""Choosing one data set's target, competitors and clips."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from benchkit.data.corpus import keys
from benchkit.data.run import Run
from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import Status
from benchkit.stats.agreement import Indices, spearman
from benchkit.stats.mappings import Floats
from benchkit.tabular.labels import default_label
from benchkit.tabular.tables import find_name, need_name
from benchkit.wording import counted, few


@dataclass(frozen=True)
class Sample:
    """`clips`, `scores` and `truth` share an index and hold the clips that count. `signs` make higher better.

    `outcomes` are the data set's rows of `Run.scores`, each with its clip's index in `row`.
    """

    dataset: str | None
    target: str
    target_sign: int
    clips: pd.DataFrame
    scores: pd.DataFrame
    truth: pd.Series
    all_truth: pd.Series
    outcomes: pd.DataFrame
    statuses: dict[str, Status]
    signs: dict[str, int]
    group: str | None
    notes: list[str] = field(default_factory=list)

    @property
    def has_sources(self) -> bool:
        return "source" in self.clips and bool(self.clips["source"].notna().any())

    @property
    def sources(self) -> pd.Series:
        """A clip with no source is a source of its own."""
        return self.clips["source"].fillna(self.clips["clip"]) if self.has_sources else self.clips["clip"]

    def groups(self, among: np.ndarray) -> list[Indices]:
        """Positions within the chosen clips."""
        if self.group is None:
            return [np.arange(among.sum())]
        return list(self.clips[among].groupby(self.group).indices.values())

    def spread(self) -> tuple[Floats | None, Floats | None]:
        """Each clip's 95% half-width and standard error, if the target is opinion scores that come with them."""
        if self.target not in ("mos", "dmos"):
            return None, None
        columns = self.clips.reindex(columns=["mos_ci95", "mos_std", "n_ratings"]).astype(float)
        stated, std, count = columns.to_numpy().T
        with np.errstate(invalid="ignore", divide="ignore"):
            error = std / np.sqrt(count)
        ci95 = np.where(np.isnan(stated), stdtrit(count - 1, 0.975) * error, stated)
        return (ci95, np.where(np.isnan(error), stated / 1.96, error)) if np.isfinite(ci95).any() else (None, None)


def resolve(names: tuple[str, ...], run: Run) -> set[str]:
    """The competitors or label columns that a user means."""
    among = [*run.info.competitors, *run.corpus.clips]
    return {need_name("metric", name, among, run.info.competitors) for name in names}


def targets(run: Run) -> list[str]:
    clips = run.corpus.clips
    return list(dict.fromkeys([*run.info.competitors, *(c for c in clips if clips[c].dtype.kind in "fi")]))


def _target(run: Run, clips: pd.DataFrame, options: Options) -> str:
    if options.target is None:
        if found := default_label(clips) or find_name("vmaf", run.info.competitors):
            return found
        raise InputError(
            "There is no mos and no vmaf to compare with. "
            f"Give --labels, or --target with one of: {few(targets(run), 20)}."
        )
    return need_name("target", options.target, targets(run))


def _dmos_sign(truth: pd.Series, oriented: pd.DataFrame, options: Options, notes: list[str]) -> int:
    """DMOS is published in both directions, and the wrong one would reverse the ranking."""
    if options.dmos:
        return 1 if options.dmos == "higher" else -1
    both = [pd.concat([oriented[name], truth], axis=1).dropna().to_numpy().T for name in oriented]
    clear = [np.sign(r) for x, y in both if abs(r := spearman(x, y)[0]) > 0.3]
    if len(set(clear)) != 1:
        raise InputError(
            "Is a higher or a lower dmos better? The data do not tell. Give --dmos higher or --dmos lower."
        )
    word = "higher" if clear[0] > 0 else "lower"
    notes.append(f"A {word} dmos was taken as better, since the predictors run that way. State it with --dmos.")
    return int(clear[0])


def _status(outcomes: pd.Series) -> Status:
    order: tuple[Status, ...] = ("ok", "failed", "unavailable", "not_applicable")
    return next((status for status in order if (outcomes == status).any()), "not_applicable")


def select(run: Run, clips: pd.DataFrame, dataset: str | None, options: Options) -> Sample:
    """The clips that have a target and on which no compared competitor failed."""
    by, about = keys(clips), run.info.competitors
    outcomes = run.scores.merge(clips[by].assign(row=clips.index), on=by)
    scores, status = (
        outcomes.pivot(index="row", columns="competitor", values=name).reindex(index=clips.index, columns=list(about))
        for name in ("score", "status")
    )
    target = _target(run, clips, options)
    truth = (scores[target] if target in about else clips[target]).astype(float)
    truth = truth.where(np.isfinite(truth))
    lower = resolve(options.lower_is_better, run) | {key for key in about if about[key].direction == "lower"}
    asked = resolve(options.metrics or options.competitors, run)
    ranked = [key for key in about if key != target and (key in asked if asked else about[key].ranked)]
    statuses = {key: _status(status[key]) for key in ranked}
    scores = scores[[key for key in ranked if statuses[key] == "ok"]].astype(float)
    signs = {key: -1 if key in lower else 1 for key in ranked}

    notes: list[str] = []
    target_sign = -1 if target in lower else 1
    if target == "dmos" and target not in lower and truth.notna().any() and len(scores.columns):
        target_sign = _dmos_sign(truth, scores * [signs[key] for key in scores], options, notes)
    if len(bare := clips.loc[truth.isna(), "clip"]):
        notes.append(f"{counted(len(bare), 'clip')} had no {target} and had to be left out: {few(bare)}.")
    failures = ~status.loc[truth.notna(), scores.columns].isin(["ok", "not_applicable"])
    kept = failures.index[~failures.any(axis=1)]
    if len(kept) < len(failures):
        who = few((f"{key} on {count}" for key, count in failures.sum().items() if count), 8)
        notes.append(
            f"{counted(len(failures) - len(kept), 'clip')} had to be left out for all competitors, because some "
            f"have no score there ({who}): {few(clips.loc[failures.index.difference(kept), 'clip'])}. "
            "Comparing without those competitors brings the clips back."
        )
    group = need_name("column", options.group, clips) if options.group else None
    if group:
        values = clips.loc[kept, group]
        small = ~(values.map(values.value_counts()) >= options.min_group)
        if small.any():
            notes.append(
                f"{counted(small.sum(), 'clip')} had to be left out, the {group} being empty or having fewer than "
                f"{options.min_group} clips (--min-group): {few(values[small].unique())}."
            )
        kept = kept[~small]
    return Sample(
        dataset=dataset,
        target=target,
        target_sign=target_sign,
        clips=clips.loc[kept],
        scores=scores.loc[kept],
        truth=truth.loc[kept],
        all_truth=truth,
        outcomes=outcomes,
        statuses=statuses,
        signs=signs,
        group=group,
        notes=notes,
    )
