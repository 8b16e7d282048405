"""Several runs as one: side by side as data sets, or as further competitors on the same clips."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from benchkit.errors import InputError
from benchkit.inputs.imported import completed
from benchkit.options import AnalysisOptions
from benchkit.schema import Note
from benchkit.store.corpus import Corpus, CorpusInfo, keys, tidy
from benchkit.store.run import Competitor, Run, RunInfo
from benchkit.system import files
from benchkit.tables import joining
from benchkit.tables.labels import default_label
from benchkit.tables.names import LABEL_COLUMNS, find_name, named_among
from benchkit.wording import counted, printable


def _respelt(rows: pd.DataFrame, competitors: dict[str, str]) -> pd.DataFrame:
    """The rows of these competitors, under their new keys."""
    return rows.assign(competitor=rows["competitor"].astype(str).map(competitors)).dropna(subset="competitor")


def as_datasets(runs: dict[str, Run], options: dict[str, Any]) -> Run:
    """Each run becomes a data set under its name. `options` are those of the new corpus."""
    competitors: dict[str, Competitor] = {}
    directions: dict[str, str] = {}
    parts, notes = [], []
    for name, run in runs.items():
        earlier = competitors.keys() - run.info.competitors
        spelt = {key: find_name(key, earlier) or key for key in run.info.competitors}
        for key, same in spelt.items():
            about = run.info.competitors[key]
            if not run.is_imported and directions.setdefault(same, about.direction) != about.direction:
                raise InputError(f"The runs disagree on whether a higher or a lower {key} is better. Rename one.")
            known = competitors.get(same, about)
            is_ranked = known.ranked or about.ranked
            if about.direction == "lower":  # A wide table does not state it.
                known = about
            competitors[same] = known.model_copy(update={"ranked": is_ranked, "added_from": None})
        tables = run.corpus.clips, _respelt(run.scores, spelt), _respelt(run.frames, spelt)
        has_several = len(set(run.corpus.clips.get("dataset", ()))) > 1
        parts.append([t.assign(dataset=f"{name}/" + t["dataset"].astype(str) if has_several else name) for t in tables])
        for note in run.notes:
            notes.append(replace(note, dataset=f"{name}/{note.dataset}" if has_several and note.dataset else name))
    clips, scores, frames = (pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True))
    infos = [run.info for run in runs.values()]
    info = RunInfo(
        benchkit=infos[0].benchkit,
        options=options,
        competitors=competitors,
        exit_code=max(info.exit_code for info in infos),
        scored_at=max(info.scored_at or "" for info in infos) or None,
        digests={path: sha256 for info in infos for path, sha256 in info.digests.items()},
        stopping=max(filter(None, (info.stopping for info in infos)), key=lambda each: len(each.looks), default=None),
    )
    skipped = {path: why for run in runs.values() for path, why in run.corpus.info.skipped.items()}
    corpus = CorpusInfo(
        options=options,
        notes=notes,
        readings=[reading for run in runs.values() for reading in run.readings],
        skipped=skipped,
        strays=list(skipped),  # `n_absent` has counted the lost files, so as strays they do not count again.
        n_absent=sum(run.n_absent for run in runs.values()),
        demo=all(run.corpus.info.demo for run in runs.values()),
    )
    return Run(Corpus(tidy(clips), corpus), completed(scores, clips, list(competitors), "not_measured"), frames, info)


def without_added(run: Run) -> Run:
    own = {key: about for key, about in run.info.competitors.items() if not about.added_from}
    scores, frames = (rows[rows["competitor"].isin(list(own))] for rows in (run.scores, run.frames))
    info = run.info.model_copy(update={"competitors": own, "added_notes": [], "added_readings": [], "n_added_spare": 0})
    return Run(run.corpus, scores, frames, info)


def _under_our_names(rows: pd.DataFrame, other: pd.DataFrame, ours: pd.DataFrame, at: dict[int, int]) -> pd.DataFrame:
    """Rows about the `other` clips, under the names of the matching ones of `ours`."""
    link = other.loc[list(at.values()), keys(other)].assign(row=list(at))
    rows = rows.astype(dict.fromkeys(keys(other), str)).merge(link, on=keys(other)).drop(columns=keys(other))
    return rows.join(ours[keys(ours)], on="row").drop(columns="row")


def _values(run: Run, rows: Iterable[int], target: str) -> pd.Series:
    clips = run.corpus.clips.loc[list(rows)].reset_index(drop=True)
    if target in run.info.competitors:
        return clips[keys(clips)].merge(run.scores[run.scores["competitor"] == target], how="left")["score"]
    return pd.to_numeric(clips.reindex(columns=[target])[target], "coerce")


def _target_gaps(run: Run, other: Run, at: dict[int, int], target: str) -> pd.Series:
    """Where the two sides disagree on the target, beyond rounding. Then the clips are probably not the same."""
    own, theirs = _values(run, at, target), _values(other, at.values(), target)
    if not other.is_imported and target not in other.info.competitors:
        return own[:0]  # A run folder's labels may just be older.
    gap = (own - theirs).abs()
    rounding = next((0.5 / 10**digits for digits in range(3) if theirs.round(digits).equals(theirs)), 0)
    return gap[gap > max(rounding, 0.01 * own.std()) + 1e-9]


def with_added(run: Run, other: Run, path: Path, target: str | None) -> Run:
    """`run` with the competitors of `other`, which came from `path`. A key that is taken becomes KEY@STEM."""
    ours, theirs, info, stem = run.corpus.clips, other.corpus.clips, run.info, printable(path.stem)
    at, notes = joining.matched(ours, theirs, path, is_part=bool(info.stopping))
    target = find_name(target or default_label(ours) or "vmaf", [*info.competitors, *ours]) or ""
    if len(gaps := _target_gaps(run, other, at, target)):
        text = (
            f"Check that {printable(path.name)} is for these very clips: its {target} differs from this run's on "
            f"{counted(len(gaps), 'clip')}, by up to {gaps.max():.3g}."
        )
        notes.append(Note(text, is_weighty=True))
    scored = set(other.scores.loc[other.scores["status"] == "ok", "competitor"])
    competitors, renamed = dict(info.competitors), {}
    for key, about in other.info.competitors.items():
        if not about.ranked or key not in scored or key in LABEL_COLUMNS or find_name(key, [target]):
            continue
        new = renamed[key] = f"{key}@{stem}" if key in competitors else key
        if new in competitors:
            raise InputError(f"Two of the files in --add-scores are called {stem}, and both have {key}. Rename one.")
        if other.is_imported and key in competitors:  # A table does not say what its namesake's wrapper does.
            about = about.model_copy(update=competitors[key].model_dump(include={"kind", "scale", "direction"}))
        origin = {"added_from": printable(path), "target_differs": about.target_differs or len(gaps) > 0}
        competitors[new] = other.as_declared(key, about).model_copy(update=origin)
    if not renamed:
        raise InputError(f"{path} has no competitor with a score, other than the target.")

    scores = _respelt(_under_our_names(other.scores, theirs, ours, at), renamed)
    frames = _respelt(_under_our_names(other.frames, theirs, ours, at), renamed)
    scores = pd.concat([run.scores, completed(scores, ours, list(renamed.values()), "not_measured")], ignore_index=True)
    frames = pd.concat([run.frames, frames], ignore_index=True) if len(frames) else run.frames
    notes += other.notes if other.is_imported else [Note(f"{stem} is the run of {other.origin}.")]
    file = path / "scores.csv" if (path / "run.json").exists() else path
    update = {
        "competitors": competitors,
        "added_notes": info.added_notes + notes,
        "added_readings": info.added_readings + other.readings,
        "n_added_spare": max(info.n_added_spare, len(theirs) - len(at)),
        "digests": info.digests | ({printable(file): files.sha256(file)} if file.is_file() else {}),
    }
    return Run(run.corpus, scores, frames, info.model_copy(update=update))


def came_with_baseline(run: Run, options: AnalysisOptions) -> list[str]:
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


def added_rivals(run: Run, options: AnalysisOptions) -> list[str]:
    passed_over = came_with_baseline(run, options)
    return [key for key, about in run.info.competitors.items() if about.added_from and key not in passed_over]
