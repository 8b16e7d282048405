"""What is unknown, and could change the answer. A competitor that a doubt touches neither wins nor passes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from benchkit.analysis.comparison import Comparison, is_raw
from benchkit.analysis.entrants import baseline_of, checked_by, entered, judged
from benchkit.wording import counted, few, listing


class Entry(dict[str, Any]):
    """An object of verdict.json, whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Doubt(Entry):
    """With no `competitor`, it touches them all. `blocks_win` says that the leader's win depends on it."""

    blocks_win: bool

    def touches(self, *keys: str) -> bool:
        return self.competitor is None or self.competitor in keys

    def within(self, dataset: str | None) -> "Doubt":
        """As the overall verdict has it."""
        return _doubt(self.kind, self.competitor, f"In {dataset}: {self.message}", blocks_win=self.blocks_win)


def _doubt(
    kind: Literal["gaps", "sources", "direction"], key: str | None, message: str, *, blocks_win: bool = True
) -> Doubt:
    doubt = Doubt(kind=kind, competitor=key, message=message)
    doubt.blocks_win = blocks_win
    return doubt


def blocking(doubts: Sequence[Doubt]) -> set[str | None]:
    """Whose doubts withhold the win. None stands for a doubt about them all."""
    return {doubt.competitor for doubt in doubts if doubt.blocks_win}


def _could_overturn(comparison: Comparison, rival: str, scores: pd.Series, sign: int) -> bool:
    """Whether the leader would lose its place, or its shown lead, if the rival had these scores."""
    leader, sample = comparison.order[0], comparison.sample
    both = pd.DataFrame({leader: sample.scores[leader], rival: scores})
    supposed = replace(sample, scores=both, signs=sample.signs | {rival: sign})
    then = Comparison(comparison.run, comparison.options, supposed, comparison.statistic).lead(leader, rival)
    now = comparison.lead(leader, rival)
    return then.difference < 0 or (now.low > 0 and not then.low > 0)


def _gaps_could_overturn(comparison: Comparison, key: str) -> bool:
    """At its best, a rival would be exactly right wherever its score is unknown."""
    sample = comparison.sample
    if key not in comparison.compared:
        return sample.statuses[key] != "not_measured"
    if not comparison.order or key == comparison.order[0]:
        return True
    scores = sample.scores[key].copy()
    if comparison.statistic != "rmse_raw":
        scores[comparison.scored(key)] = sample.target_sign * comparison.fit(key, "logistic4").mapped
    is_unknown = sample.is_measured(key) & (scores.isna() | sample.is_partial(key))
    return _could_overturn(comparison, key, scores.mask(is_unknown, sample.truth), sample.target_sign)


def _own_gaps(comparison: Comparison) -> Iterator[tuple[list[str], str]]:
    """Competitors that lack some scores, and what they lack. A refused pair is nobody's own gap."""
    sample = comparison.sample
    due, alike = ~sample.is_refused, dict[str, list[str]]()
    for key in entered(comparison):
        is_missing = due & sample.scores[key].isna().to_numpy() if key in sample.scores else due
        lacks = [f"no score for {is_missing.sum():,}"] if is_missing.any() else []
        if partial := sample.is_partial(key).sum():
            lacks.append(f"unscored frames in {partial:,}")
        sets = sample.clips.loc[is_missing, "dataset"].unique() if comparison.is_overall else []
        where = f", in {listing(sets, 4)}" if len(sets) else ""
        if lacks:
            alike.setdefault(f"{' and '.join(lacks)} of {counted(len(due), 'clip')}{where}", []).append(key)
    for lack, keys in alike.items():
        yield keys, f"{listing(keys, 4)} {'has' if len(keys) == 1 else 'have'} {lack}."


def _flat_parts(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Pooled on Fisher's z, a few nearly perfect parts would hide one in which a competitor orders no clip."""
    sample = comparison.sample
    for key in comparison.order if sample.group else ():
        if len(flat := sample.constant_in(key)):
            is_overall = comparison.is_overall
            names = sample.clips.loc[sample.clips[sample.group].isin(flat), "dataset"].unique() if is_overall else flat
            yield key, f"{key} is constant {'in' if is_overall else f'where the {sample.group} is'} {few(names, 3)}."


def _unseen_frames(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """A check of frames is a claim about every frame, which one that scores only some cannot support."""
    if any(each.statistic.startswith("frame_") for each in comparison.options.requirements):
        for key in filter(judged(comparison).__contains__, comparison.stand_ins):
            errors = comparison.frame_errors(key)
            n_without = len(comparison.sample.clips) - errors.index.nunique()
            if errors.count() and (errors.isna().any() or n_without):
                yield key, f"Not every frame has a score by both {key} and {comparison.sample.target}."


def _common_gaps(comparison: Comparison) -> Iterator[str]:
    """What was asked for, and counts for nobody."""
    sample, rows = comparison.sample, comparison.sample.outcomes
    names = comparison.run.corpus.clips["clip"]
    refused = set(rows.loc[rows["pair_check"] == "refused", "row"])
    lacking = {
        "had a refused pair": refused,
        f"had no {sample.target}": set(rows["row"]) - refused - set(sample.clips.index) - sample.ungrouped,
        f"had unscored frames in {sample.target}": set(sample.clips.index[sample.is_partial(sample.target)]),
        "had too small a group (see --min-group)": sample.ungrouped,
    }
    for what, own in lacking.items():
        if own:
            yield f"{len(own):,} of {counted(rows['row'].nunique(), 'clip')} {what}: {few(names[sorted(own)], 2)}."
    if absent := comparison.run.n_absent:
        lost = few((Path(path).name for path in comparison.run.corpus.info.lost), 2)
        cause = f"that could not be used: {lost}" if lost else "that the labels, the added scores or the corpus had"
        yield f"There is no row for {counted(absent, 'video')} {cause}."


def gaps(comparison: Comparison) -> list[str]:
    """All that `--accept gaps` would accept, in words."""
    own = (*_own_gaps(comparison), *_unseen_frames(comparison), *_flat_parts(comparison))
    return [*_common_gaps(comparison), *(finding for _, finding in own)]


def _gaps(comparison: Comparison) -> Iterator[Doubt]:
    remedy = "Fill the gap, or give --accept gaps to judge on the rest."
    for finding in _common_gaps(comparison):
        yield _doubt("gaps", None, f"{finding} {remedy}")
    for keys, finding in _own_gaps(comparison):
        for key in keys:
            yield _doubt("gaps", key, f"{finding} {remedy}", blocks_win=_gaps_could_overturn(comparison, key))
    for key, finding in _unseen_frames(comparison):
        yield _doubt("gaps", key, f"{finding} {remedy}", blocks_win=False)
    for key, finding in _flat_parts(comparison):
        message = f"{finding} Mend it, or give --accept gaps to count that as a correlation of 0 and no more."
        yield _doubt("gaps", key, message, blocks_win=key == comparison.order[0])


def _other_clips(comparison: Comparison) -> Iterator[Doubt]:
    """Scores that are not known to be of the clips asked for. No option accepts these."""
    about, stopping = comparison.run.info.competitors, comparison.run.info.stopping
    if comparison.options.has_checks and stopping and stopping.used < stopping.looks[-1]:
        seen = f"The run stopped after {stopping.used} of {stopping.looks[-1]} sources"
        yield _doubt("gaps", None, f"{seen}, and a pass needs them all. Run it without --until-decided.")
    added = [key for key in comparison.compared if about[key].target_differs]
    message = (
        f"The added scores of {listing(added, 4)} may be of other clips, since their file has another "
        f"{comparison.sample.target}. If they are of these, leave that column out of it."
    )
    yield from (_doubt("gaps", key, message) for key in added)


def _sources(comparison: Comparison) -> Iterator[Doubt]:
    if unnamed := comparison.sample.n_unnamed:
        message = (
            f"No source is named for {unnamed:,} of {counted(len(comparison.sample.clips), 'clip')}, so there is no "
            "interval. Give --columns source=HEADER, or --columns source=clip if no two clips share their footage."
        )
        yield _doubt("sources", None, message)


def _direction(comparison: Comparison) -> Iterator[Doubt]:
    """Those that run against the target, where turning them round would change a place or a check."""
    sample, baseline = comparison.sample, baseline_of(comparison)
    overturns = {}
    for key in filter(comparison.runs_backwards, comparison.order):
        overturns[key] = comparison.statistic != "rmse_raw" and (
            key == comparison.order[0] or _could_overturn(comparison, key, sample.scores[key], -sample.signs[key])
        )
    # A mapping turns a reversed predictor round, so any check but one of raw errors could pass it.
    is_mapped = any(not is_raw(each.statistic) for each in comparison.options.requirements)
    checked = [
        key for key in judged(comparison) if is_mapped or (baseline and checked_by(comparison, key) != "rmse_raw")
    ]
    keys = [key for key in overturns if overturns[key] or key in checked or (checked and key == baseline)]
    if not keys:
        return
    strongest_first = sorted(keys, key=lambda key: comparison.estimate(key, "srocc").value)
    remedies = [_turning(strongest_first, [sample.signs[key] for key in keys])]
    if len(overturns) >= len(comparison.order) / 2:
        if sample.target == "dmos":
            of_target = f"give --dmos {'lower' if sample.target_sign > 0 else 'higher'}"
        else:
            of_target = _turning([sample.target], [sample.target_sign])
        remedies.append(f"if it is {sample.target} that is reversed, {of_target}")
    runs = f"{listing(strongest_first, 4)} {'runs' if len(keys) == 1 else 'run'} against {sample.target}"
    message = f"{runs}. To turn {'it' if len(keys) == 1 else 'them'} round, {'; or, '.join(remedies)}."
    yield from (_doubt("direction", key, message, blocks_win=overturns[key]) for key in keys)


def _turning(names: Sequence[str], signs: Sequence[int]) -> str:
    if all(sign > 0 for sign in signs):
        return f"give --lower-is-better {' '.join(names)}"
    return "correct --lower-is-better, or the direction that the predictor declares"


def of(comparison: Comparison) -> list[Doubt]:
    """The widest first."""
    found = [*_sources(comparison), *_direction(comparison), *_other_clips(comparison)]
    return found if "gaps" in comparison.options.accept else [*found, *_gaps(comparison)]


def overall(pooled: Comparison, parts: Sequence[tuple[str | None, list[Doubt]]]) -> list[Doubt]:
    """Pooling would hide a column that runs backwards in only one data set."""
    found = of(pooled)
    known = {doubt.competitor for doubt in found if doubt.kind == "direction"}
    for dataset, own in parts:
        found += [d.within(dataset) for d in own if d.kind == "direction" and d.competitor not in known]
    return found
