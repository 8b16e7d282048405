"""Several runs as one: side by side as data sets, or as further competitors on the same clips."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchkit.data import joining
from benchkit.data.corpus import Corpus, CorpusInfo, keys, tidy
from benchkit.data.run import Competitor, Run
from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.tabular.labels import default_label
from benchkit.tabular.names import LABEL_COLUMNS, find_name, named_among
from benchkit.wording import counted, printable


def _completed(scores: pd.DataFrame, clips: pd.DataFrame, competitors: list[str]) -> pd.DataFrame:
    """With a row for each clip and competitor. One that was lacking says `not_measured`."""
    by = keys(clips)
    every = clips.reindex(columns=[*by, "source"]).merge(pd.DataFrame({"competitor": competitors}), how="cross")
    rows = every.merge(scores.drop(columns="source"), on=[*by, "competitor"], how="left")
    rows = rows.astype({"status": object, "message": object})
    rows.loc[rows["status"].isna(), ["status", "message"]] = ["not_measured", "There is no score for it."]
    return rows[list(scores.columns)]


def _named(rows: pd.DataFrame, name: str, *, has_several: bool) -> pd.DataFrame:
    return rows.assign(dataset=f"{name}/" + rows["dataset"].astype(str) if has_several else name)


def _same_competitors(runs: dict[str, Run]) -> tuple[dict[str, Competitor], dict[str, dict[str, str]]]:
    """The competitors of all the runs; and for each run, its keys that another spells otherwise."""
    competitors: dict[str, Competitor] = {}
    directions: dict[str, str] = {}
    spellings: dict[str, dict[str, str]] = {name: {} for name in runs}
    for name, run in runs.items():
        earlier = [key for key in competitors if key not in run.info.competitors]
        for key, about in run.info.competitors.items():
            same = spellings[name][key] = find_name(key, earlier) or key
            known = competitors.setdefault(same, about)
            if not run.is_imported and directions.setdefault(same, about.direction) != about.direction:
                raise InputError(f"The runs disagree on whether a higher or a lower {key} is better. Rename one.")
            if about.direction == "lower":  # A wide table does not state it.
                known = about
            competitors[same] = known.model_copy(update={"ranked": known.ranked or about.ranked})
    return competitors, spellings


def as_datasets(runs: dict[str, Run]) -> Run:
    """Each run becomes a data set under its name."""
    competitors, spellings = _same_competitors(runs)
    clips, notes = [], []
    scores: list[pd.DataFrame] = []
    frames: list[pd.DataFrame] = []
    for name, run in runs.items():
        own = run.corpus.clips
        has_several = "dataset" in own and own["dataset"].nunique() > 1
        clips.append(_named(own, name, has_several=has_several))
        for parts, rows in ((scores, run.scores), (frames, run.frames)):
            rows = rows.assign(competitor=rows["competitor"].astype(str).map(spellings[name]))
            parts.append(_named(rows, name, has_several=has_several))
        own_notes = [*run.corpus.info.all_notes, *run.info.notes, *run.info.added_notes]
        notes += [note if note.startswith(name) else f"{name}: {note}" for note in own_notes]
    all_clips, infos = tidy(pd.concat(clips)), [run.info for run in runs.values()]
    stoppings = [info.stopping for info in infos if info.stopping]
    info = infos[0].model_copy(
        update={
            "competitors": {key: about.model_copy(update={"added_from": None}) for key, about in competitors.items()},
            "notes": [],
            "added_notes": [],
            "n_added_spare": 0,
            "cached": 0,
            "exit_code": max(info.exit_code for info in infos),
            "scored_at": max(filter(None, (info.scored_at for info in infos)), default=None),
            "digests": {path: sha256 for info in infos for path, sha256 in info.digests.items()},
            "variables": {},
            "stopping": max(stoppings, key=lambda stopping: len(stopping.looks), default=None),
        }
    )
    skipped = {path: why for run in runs.values() for path, why in run.corpus.info.skipped.items()}
    is_demo = all(run.corpus.info.demo for run in runs.values())
    n_absent = sum(run.n_absent for run in runs.values())
    # `n_absent` has counted the lost files, so as strays they do not count again.
    about = CorpusInfo(notes=notes, skipped=skipped, strays=list(skipped), n_absent=n_absent, demo=is_demo)
    all_scores = _completed(pd.concat(scores), all_clips, list(competitors))
    return Run(Corpus(all_clips, about), all_scores, pd.concat(frames, ignore_index=True), info)


def without_added(run: Run) -> Run:
    own = {key: about for key, about in run.info.competitors.items() if not about.added_from}
    scores, frames = (rows[rows["competitor"].isin(list(own))] for rows in (run.scores, run.frames))
    info = run.info.model_copy(update={"competitors": own, "added_notes": [], "n_added_spare": 0})
    return Run(run.corpus, scores, frames, info)


def _moved(rows: pd.DataFrame, other: pd.DataFrame, ours: pd.DataFrame, at: dict[int, int]) -> pd.DataFrame:
    """Rows about the `other` clips, under the names of the matching ones of `ours`."""
    mine = ours.loc[list(at), keys(ours)].add_prefix("our ").reset_index(drop=True)
    link = other.loc[list(at.values()), keys(other)].reset_index(drop=True).join(mine)
    rows = rows.astype(dict.fromkeys(keys(other), str)).merge(link, on=keys(other)).drop(columns=keys(other))
    return rows.rename(columns={f"our {column}": column for column in keys(ours)})


def _targets(run: Run, other: Run, at: dict[int, int], target: str) -> tuple[pd.Series, pd.Series]:
    """Its values for the matched clips, on each side. A run folder's labels may just be older, so they do not count."""

    def values(side: Run, rows: list[int]) -> pd.Series:
        clips = side.corpus.clips.loc[rows]
        if target in side.info.competitors:
            return clips[keys(clips)].merge(side.scores[side.scores["competitor"] == target], how="left")["score"]
        is_stated = target in clips and other.is_imported
        return pd.to_numeric(clips[target] if is_stated else pd.Series(np.nan, rows), "coerce").reset_index(drop=True)

    return values(run, list(at)), values(other, list(at.values()))


def _target_note(own: pd.Series, theirs: pd.Series, target: str, name: str) -> list[str]:
    """The same target on both sides shows whether the clips really are the same."""
    gap = (own - theirs).abs()
    rounding = next((0.5 / 10**digits for digits in range(3) if theirs.round(digits).equals(theirs)), 0)
    allowed = max(0.01 * np.nan_to_num(own.std()), rounding) + 1e-9
    if not (differing := (gap > allowed).sum()):
        return []
    return [
        f"Check that {name} is for these very clips: its {target} differs from this run's on "
        f"{counted(differing, 'clip')}, by up to {gap.max():.3g}."
    ]


def with_added(run: Run, other: Run, path: Path, target: str | None) -> Run:
    """`run` with the competitors of `other`, which came from `path`. A key that is taken becomes KEY@STEM."""
    ours, stem = run.corpus.clips, printable(path.stem)
    theirs = other.corpus.clips
    at, notes = joining.matched(ours, theirs, path, "score from it", is_part=run.info.stopping is not None)
    target = find_name(target or default_label(ours) or "vmaf", [*run.info.competitors, *ours]) or ""
    scored = set(other.scores.loc[other.scores["status"] == "ok", "competitor"])
    competitors, renamed = dict(run.info.competitors), {}
    for key, about in other.info.competitors.items():
        if not about.ranked or key not in scored or key in LABEL_COLUMNS or find_name(key, [target]):
            continue
        new = f"{key}@{stem}" if key in competitors else key
        if new in competitors:
            raise InputError(f"Two of the files in --add-scores are called {stem}, and both have {key}. Rename one.")
        if other.is_imported and key in competitors:  # A table does not say what its namesake's wrapper does.
            about = about.model_copy(update=competitors[key].model_dump(include={"kind", "scale", "direction"}))
        about = other.as_declared(key, about)
        renamed[key] = new
        competitors[new] = about.model_copy(update={"added_from": printable(path)})
    if not renamed:
        raise InputError(f"{path} has no competitor with a score, other than the target.")

    their_scores, their_frames = (_moved(rows, theirs, ours, at) for rows in (other.scores, other.frames))
    if doubt := _target_note(*_targets(run, other, at, target), target, path.name):
        notes += doubt
        competitors |= {key: competitors[key].model_copy(update={"target_differs": True}) for key in renamed.values()}
    scores, frames = (
        rows.assign(competitor=rows["competitor"].astype(str).map(renamed)).dropna(subset="competitor")
        for rows in (their_scores, their_frames)
    )
    scores = _completed(scores[list(run.scores.columns)], ours, list(renamed.values()))
    if other.is_imported:
        notes = [*other.corpus.info.all_notes, *notes]
    update = {
        "competitors": competitors,
        "added_notes": [*run.info.added_notes, *notes],
        "n_added_spare": max(run.info.n_added_spare, len(theirs) - len(at)),
        "digests": run.info.digests | (other.info.digests if other.is_imported else {}),
    }
    return replace(
        run,
        scores=pd.concat([run.scores, scores], ignore_index=True),
        frames=pd.concat([run.frames, frames], ignore_index=True) if len(frames) else run.frames,
        info=run.info.model_copy(update=update),
    )


def bystanders(run: Run, options: Options) -> list[str]:
    """Where the competitors were named: the added ones that merely came along with the baseline.

    In a check of this run against an earlier one, they could fail it, or turn raw RMSE into SROCC.
    """
    about = run.info.competitors
    baseline = find_name(options.baseline or "", about)
    named = named_among(options.metrics or options.competitors, list(about))
    if baseline is None or not about[baseline].added_from or not named:
        return []
    wanted = {baseline, *named}
    beside = [key for key in about if about[key].added_from == about[baseline].added_from]
    return [key for key in beside if not {key, key.partition("@")[0]} & wanted]


def added_rivals(run: Run, options: Options) -> list[str]:
    passed_over = bystanders(run, options)
    return [key for key, about in run.info.competitors.items() if about.added_from and key not in passed_over]
