"""Choosing one data set's target, competitors and clips."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from benchkit.errors import InputError
from benchkit.inputs import merging
from benchkit.inputs.sources import across_data_sets
from benchkit.options import AnalysisOptions
from benchkit.schema import Note, Status
from benchkit.stats.agreement import FEWEST_CLIPS, Indices, spearman
from benchkit.stats.mappings import Floats, Masks
from benchkit.store.corpus import keys, sources_of
from benchkit.store.run import Run
from benchkit.tables import rates
from benchkit.tables.labels import default_label
from benchkit.tables.names import find_name, named_among, need_name, need_names
from benchkit.tables.panels import missing_code
from benchkit.wording import few, listing

OVERALL = "overall"
_ENDS = {"vmaf": (0, 100), "mos 1-5": (1, 5)}
# `mos_lab`, but not `mos_pred`
_OPINIONS = re.compile(r"(?!.*(pred|estim|model|fit|map))(.*[^a-z])?d?mos([^a-z].*)?", re.I)


@dataclass(frozen=True)
class Sample:
    """`clips`, `scores` and `truth` share an index and hold the clips that have a target.

    A competitor's gaps are NaN in `scores`, and touch nobody else. `signs` make higher better. `outcomes` are the data
    set's rows of `Run.scores`, each with its clip's index in `row`. `on_scale` are the competitors on the target's own
    scale, which `scale` names if it is a known one. `notes` say what was left out.
    """

    dataset: str | None
    target: str
    target_sign: int
    clips: pd.DataFrame
    scores: pd.DataFrame
    truth: pd.Series
    outcomes: pd.DataFrame
    statuses: dict[str, Status]
    signs: dict[str, int]
    group: str | None
    scale: str | None = None
    on_scale: frozenset[str] = frozenset()
    notes: list[Note] = field(default_factory=list)
    unranked: tuple[str, ...] = ()  # The columns that were taken for no predictors
    ungrouped: frozenset[int] = frozenset()  # The rows that were left out for want of a large enough group

    @property
    def ends(self) -> tuple[float, float]:
        """Of the target's scale, or NaN if that is not a known one."""
        return _ENDS.get(self.scale or "", (np.nan, np.nan))

    @property
    def has_sources(self) -> bool:
        return "source" in self.clips and bool(self.clips["source"].notna().any())

    @property
    def n_unnamed(self) -> int:
        """The clips whose source is not known."""
        return int(self.clips.reindex(columns=["source"])["source"].isna().sum())

    @property
    def machines(self) -> pd.Series:
        """The kind of machine that each timed job ran on, without its host."""
        names = self.outcomes.dropna(subset=["runtime_ms", "machine"])["machine"]
        return names.astype(str).str.replace(r" \([^()]*\)$", "", regex=True)

    @property
    def n_accepted(self) -> int:
        """The pairs that were scored although the checks would refuse them."""
        return int(self.outcomes.loc[self.outcomes["pair_check"] == "accepted", "row"].nunique())

    def _is_among(self, is_meant: pd.Series) -> Masks:
        """Whether each clip has one of these rows of `outcomes`."""
        return self.clips.index.isin(self.outcomes.loc[is_meant, "row"])

    @property
    def is_refused(self) -> Masks:
        return self._is_among(self.outcomes["pair_check"] == "refused")

    def is_partial(self, key: str) -> Masks:
        """Whether its score of each clip lacks frames that it could not score."""
        return self._is_among((self.outcomes["competitor"] == key) & (self.outcomes["n_frames_unscored"] > 0))

    def is_measured(self, key: str) -> Masks:
        """Whether each clip's data set has any score by it."""
        datasets = self.clips.get("dataset", pd.Series("", self.clips.index))
        return datasets.isin(datasets[self.scores[key].notna()]).to_numpy()

    def constant_in(self, key: str) -> pd.Index:
        """The groups in which it is constant, although the target varies."""
        both = pd.DataFrame({"score": self.scores[key], "truth": self.truth}).dropna()
        parts = both.groupby(self.clips[self.group] if self.group else np.zeros(len(both)))
        distinct = parts.nunique()
        return distinct.index[(distinct["score"] == 1) & (distinct["truth"] > 1) & (parts.size() >= FEWEST_CLIPS)]

    @property
    def sources(self) -> pd.Series:
        return sources_of(self.clips)

    @property
    def is_reference(self) -> pd.Series:
        """Whether each clip is a reference itself, as in some viewing tests."""
        stated = self.clips.get("is_reference", pd.Series(False, self.clips.index))
        return stated.astype(str).str.lower().isin(["true", "1", "1.0"])

    def only(self, among: Masks) -> "Sample":
        clips = self.clips[among]
        outcomes = self.outcomes[self.outcomes["row"].isin(clips.index)]
        return replace(self, clips=clips, scores=self.scores[among], truth=self.truth[among], outcomes=outcomes)

    def groups(self, among: np.ndarray) -> list[Indices]:
        """Positions within the chosen clips."""
        if self.group is None:
            return [np.arange(among.sum())]
        values = self.clips[self.group][among]
        return list(values.groupby(values).indices.values())

    def spread(self) -> tuple[Floats, Floats] | None:
        """Each clip's 95% half-width and standard error, if the target is opinion scores that come with them."""
        if self.target not in ("mos", "dmos"):
            return None
        columns = self.clips.reindex(columns=["mos_ci95", "mos_std", "n_ratings"]).astype(float)
        stated, std, count = columns.to_numpy().T
        with np.errstate(invalid="ignore", divide="ignore"):
            error = std / np.sqrt(count)
        ci95 = np.where(np.isnan(stated), stdtrit(count - 1, 0.975) * error, stated)
        return (ci95, np.where(np.isnan(error), stated / 1.96, error)) if np.isfinite(ci95).any() else None


def resolve(names: Iterable[str], run: Run) -> list[str]:
    """The competitors or label columns that a user means."""
    return need_names("metric", names, [*run.info.competitors, *run.corpus.clips], run.info.competitors)


def with_namesakes(names: Iterable[str], run: Run) -> set[str]:
    """What is said of `psnr` holds for `psnr@last-week` too."""
    meant, about = set(resolve(names, run)), run.info.competitors
    return meant | {key for key in about if about[key].added_from and key.partition("@")[0] in meant}


def falling(run: Run, options: AnalysisOptions) -> set[str]:
    """The competitors and label columns for which lower is better."""
    declared = {key for key, about in run.info.competitors.items() if about.direction == "lower"}
    return declared | with_namesakes(options.lower_is_better, run)


def targets(run: Run) -> list[str]:
    clips = run.corpus.clips
    return list(dict.fromkeys([*run.info.competitors, *(c for c in clips if clips[c].dtype.kind in "fi")]))


def _target(run: Run, clips: pd.DataFrame, options: AnalysisOptions) -> str:
    if options.target is None:
        if found := default_label(clips) or find_name("vmaf", run.info.competitors):
            return found
        raise InputError(
            "There is no mos and no vmaf to compare with. "
            f"Give --labels, or --target with one of: {few(targets(run), 20)}."
        )
    return need_name("target", options.target, targets(run))


def _scale(run: Run, target: str, truth: pd.Series) -> str | None:
    """Sharing a unit is not enough: PSNR does not predict XPSNR, though both are in dB."""
    about = run.info.competitors
    if target.lower() == "mos" and truth.dropna().between(1, 5).all():
        return "mos 1-5"
    is_vmaf = target.lower() == "vmaf" or (target in about and (about[target].scale or "").lower() == "vmaf")
    return "vmaf" if is_vmaf else None


def _on_scale(run: Run, scales: set[str | None], options: AnalysisOptions) -> frozenset[str]:
    stated = {key for key, about in run.info.competitors.items() if (about.scale or "").lower() in scales}
    return frozenset(stated | with_namesakes(options.same_scale, run))


def _clear_signs(truth: pd.Series, oriented: pd.DataFrame) -> set[int]:
    both = [pd.concat([oriented[name], truth], axis=1).dropna().to_numpy().T for name in oriented]
    return {int(np.sign(r)) for x, y in both if abs(r := spearman(x, y)[0]) > 0.3}


def _dmos_sign(
    truth: pd.Series, oriented: pd.DataFrame, following: list[str], clips: pd.DataFrame, notes: list[str]
) -> int:
    """DMOS is published in both directions, and the wrong one would reverse the ranking.

    Those `following` it rise with it in either direction, so they are asked last.
    """
    witness, signs = "predictors", _clear_signs(truth, oriented.drop(columns=following))
    if following and not signs:
        unitless = rates.unitless_column(clips)
        rate = clips[unitless] if unitless else rates.stated_kbps(clips)
        place_in_ladder = rate.groupby(sources_of(clips)).rank(pct=True)
        witness, signs = "bitrates", _clear_signs(truth, place_in_ladder.to_frame())
    if following and not signs:
        witness, signs = "stand-ins", _clear_signs(truth, oriented)
    if len(signs) != 1:
        raise InputError(
            "Is a higher or a lower dmos better? The data do not tell. Give --dmos higher or --dmos lower."
        )
    (sign,) = signs
    why = "since the data do not tell" if witness == "stand-ins" else f"since the {witness} run that way"
    notes.append(f"A {'higher' if sign > 0 else 'lower'} dmos was taken as better, {why}. State it with --dmos.")
    return sign


def _status(outcomes: pd.Series) -> Status:
    order: tuple[Status, ...] = ("ok", "failed", "unavailable", "not_applicable", "not_measured")
    seen = set(outcomes.unique())
    return next((status for status in order if status in seen), "not_measured")


def ranked(run: Run, options: AnalysisOptions) -> list[str]:
    """Those that were asked for, with any that were added and the baseline."""
    about = run.info.competitors
    asked = resolve(options.metrics or options.competitors, run)
    if missing := [name for name in asked if name not in about]:
        raise InputError(
            f"{missing[0]} was taken as a condition or a label when this run was made, so it cannot be ranked."
        )
    asked = asked or [key for key in about if about[key].ranked and not about[key].added_from]
    added = merging.added_rivals(run, options)
    if not set(added) & set(asked):
        asked += added
    if options.baseline:
        asked.append(need_name("baseline", options.baseline, about))
    return [key for key in about if key in asked]


def _not_predictors(run: Run, scores: pd.DataFrame, truth: pd.Series, options: AnalysisOptions) -> dict[str, str]:
    """The columns of a table that would win by being the target, or other viewers' scores; each with the reason."""
    about, found = run.info.competitors, {}
    told = options.metrics + options.competitors + options.same_scale + options.lower_is_better
    named = named_among([*told, options.baseline or ""], list(about))
    for key in scores:
        if about[key].kind or about[key].scale or key in named:
            continue
        own, true = pd.concat([scores[key], truth], axis=1).dropna().to_numpy(float).T
        rounded = ((a.round(digits) == b).all() for a, b in ((own, true), (true, own)) for digits in range(1, 7))
        if len(own) and ((own == true).all() or any(rounded)):
            found[key] = "it equals the target"
        elif _OPINIONS.fullmatch(key):
            found[key] = "its name is that of viewers' scores"
    if found and options.baseline:
        key, why = next(iter(found.items()))
        raise InputError(
            f"Is {key} a predictor to check? It may not be, since {why}. Name those that are in --metrics."
        )
    return found


def select(run: Run, clips: pd.DataFrame, dataset: str | None, options: AnalysisOptions) -> Sample:
    by, about = keys(clips), run.info.competitors
    outcomes = run.scores.merge(clips[by].assign(row=clips.index), on=by)
    scores = outcomes.pivot(index="row", columns="competitor", values="score")
    scores = scores.reindex(index=clips.index, columns=list(about))
    target = _target(run, clips, options)
    truth = (scores[target] if target in about else clips[target]).astype(float)
    truth = truth.where(np.isfinite(truth))
    if target in ("mos", "dmos") and (code := missing_code(truth.to_numpy())) is not None:
        raise InputError(
            f"The {target} of {few(clips.loc[truth == code, 'clip'])} is {code:g}, far from all the others. If that "
            "stands for a missing rating, leave the cell empty. If not, rename the column and name it in --target."
        )
    lower = falling(run, options)
    competitors = [key for key in ranked(run, options) if key != target]
    unranked = _not_predictors(run, scores[competitors], truth, options)
    competitors = [key for key in competitors if key not in unranked]
    by_key = {key: _status(own) for key, own in outcomes.groupby("competitor")["status"]}
    statuses = {key: by_key.get(key, "not_measured") for key in competitors}
    scores = scores[[key for key in competitors if statuses[key] == "ok"]].astype(float)
    signs = {key: -1 if key in lower else 1 for key in competitors}

    notes = [f"{key} was left out, since {why}. To rank it, name it in --metrics." for key, why in unranked.items()]
    if others := merging.came_with_baseline(run, options):
        notes.append(f"{listing(others, 12)} came only with the baseline's scores, and had to be left out.")
    target_sign = -1 if target in lower else 1
    scale = _scale(run, target, truth)
    on_scale = _on_scale(run, {target.lower(), scale}, options)
    following = [key for key in scores if key in on_scale and key not in lower]
    if target == "dmos" and target not in lower:
        if options.dmos:
            target_sign = 1 if options.dmos == "higher" else -1
        elif truth.notna().any() and len(scores.columns):
            target_sign = _dmos_sign(truth, scores * [signs[key] for key in scores], following, clips, notes)
    signs |= dict.fromkeys(following, target_sign)  # A stand-in has its target's direction.
    kept = truth.index[truth.notna()]
    rated = frozenset(kept)
    group = need_name("column", options.group, clips) if options.group else None
    if group:
        values = clips.loc[kept, group]
        small = ~(values.map(values.value_counts()) >= options.min_group)
        kept = kept[~small]
    elif options.min_group != AnalysisOptions.model_fields["min_group"].default:
        notes.append("--min-group has no effect without --group.")
    return Sample(
        dataset=dataset,
        target=target,
        target_sign=target_sign,
        clips=clips.loc[kept],
        scores=scores.loc[kept],
        truth=truth.loc[kept],
        outcomes=outcomes,
        statuses=statuses,
        signs=signs,
        group=group,
        scale=scale,
        on_scale=on_scale,
        notes=[Note(text, "left out", is_weighty=True) for text in notes],
        unranked=tuple(unranked),
        ungrouped=rated - set(kept),
    )


def without_mere_targets(samples: Sequence[Sample]) -> list[Sample]:
    """One data set's target is no competitor in the others, unless one of them measured it."""
    measured = {key for sample in samples for key, status in sample.statuses.items() if status != "not_measured"}
    idle = {sample.target for sample in samples} - measured
    return [
        replace(sample, statuses={key: status for key, status in sample.statuses.items() if key not in idle})
        for sample in samples
    ]


def pooled(samples: Sequence[Sample]) -> Sample:
    """All the data sets, each a group of its own so that scales never mix. A source that recurs counts once."""
    parts = []
    for number, sample in enumerate(samples):
        within = sample.clips[sample.group].astype(str) if sample.group else ""
        names = sample.clips.reindex(columns=["clip", "source"])
        parts.append(names.assign(dataset=sample.dataset, part=f"{number}/" + within))
    clips = pd.concat(parts)
    scores = pd.concat(sample.scores * [sample.signs[key] for key in sample.scores] for sample in samples)
    statuses = pd.DataFrame([sample.statuses for sample in samples])
    targets = list(dict.fromkeys(sample.target for sample in samples))
    return Sample(
        dataset=OVERALL,
        target=targets[0] if len(targets) == 1 else "each data set's target",
        target_sign=1,
        clips=across_data_sets(clips, {}),
        scores=scores,
        truth=pd.concat(sample.target_sign * sample.truth for sample in samples),
        outcomes=pd.concat(sample.outcomes for sample in samples),
        statuses={key: _status(statuses[key]) for key in statuses},
        signs=dict.fromkeys(statuses, 1),
        group="part",
        unranked=tuple(dict.fromkeys(key for sample in samples for key in sample.unranked)),
        ungrouped=frozenset().union(*(sample.ungrouped for sample in samples)),
    )
