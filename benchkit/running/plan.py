"""Turning clips into jobs, taking what the cache has, and recording the run."""

import logging
import os
import re
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from benchkit import __version__
from benchkit.corpora.build import Draft
from benchkit.errors import BenchkitError, InputError, UnavailableError, explain
from benchkit.inputs import sources
from benchkit.options import Options
from benchkit.predictors import format1
from benchkit.predictors.base import Job, Outcome, Predictor, Unscored
from benchkit.predictors.lineup import DEFAULT_TARGET, Lineup
from benchkit.running import collect, schedule
from benchkit.schema import Note, Pair
from benchkit.scoring import models
from benchkit.store.corpus import keys, pair_of
from benchkit.store.run import SCORE_COLUMNS, Run, RunInfo, Stopping
from benchkit.system import privacy
from benchkit.system.files import anchored
from benchkit.tables.labels import default_labels
from benchkit.tables.names import need_cuts, need_name, need_names, settings_of
from benchkit.tables.roles import need_told
from benchkit.video import measure
from benchkit.wording import moment, original, printable
from benchkit.workers.context import Context
from benchkit.workers.pool import Pool

log = logging.getLogger(__name__)
_DECIDING = re.compile(r"EXTERNAL_BENCH_\w+|BENCHKIT_\w+|VMAF_BIN")


def _scored_target(clips: pd.DataFrame, options: Options, lineup: Lineup) -> str | None:
    """The predictor that must run because it is the target, of one data set at least."""
    if options.target is None:
        return None if all(default_labels(clips).values()) else DEFAULT_TARGET
    if lineup.target in lineup.known:
        return lineup.target
    numeric = [column for column in clips if clips[column].dtype.kind in "fi"]
    need_name("target", options.target, numeric, [*lineup.known, *numeric])
    return None


def _check_names(clips: pd.DataFrame, options: Options, lineup: Lineup, target: str | None) -> None:
    """A misspelt name should fail now, not after the hours that the run may take."""
    need_names("column", filter(None, [options.group]), [*clips, "kbps"])
    if options.anchor:
        need_name("anchor", options.anchor, list(filter(None, settings_of(clips).dropna().unique())))
    for path in options.add_scores:
        if not path.exists():
            raise InputError(f"--add-scores {path} does not exist.")
    if not options.add_scores:  # They bring names of their own.
        need_cuts((*options.by, *options.check_by), [*clips, "kbps", *lineup.ranked, *filter(None, [target])])
        need_names("metric", (*options.lower_is_better, *options.same_scale), [*lineup.known, *clips], lineup.known)
        need_names("baseline", filter(None, [options.baseline]), lineup.known)


def _videos(clips: pd.DataFrame) -> list[str]:
    return list(clips.reindex(columns=["dis", "ref"]).stack().dropna().unique())


def _digest(path: str, context: Context) -> str:
    return context.cache.digest(Path(original(path)).absolute())


def _pair(row: dict[str, object], context: Context) -> tuple[Pair, str] | Unscored:
    """A row's pair and that pair's key."""
    try:
        pair = pair_of(row)
        return pair, measure.pair_key(pair, context.cache, context.ffmpeg_sha256)
    except (BenchkitError, OSError) as error:
        return Unscored("failed", explain(error), refused=True)


def _exit_code(cells: pd.DataFrame, named: set[str | None]) -> int:
    who, status = cells["competitor"], cells["status"]
    absent, scored, failed = (set(who[status == each]) for each in ("unavailable", "ok", "failed"))
    if absent & named:
        return UnavailableError.exit_code
    # A tool that scored some clips is installed, whatever it said about the others.
    return int(bool(failed or absent & scored))


class Runner:
    """Scores a draft's clips, all at once or a part at a time."""

    def __init__(self, draft: Draft, options: Options, lineup: Lineup) -> None:
        self.draft, self.options, self.lineup = draft, options, lineup
        self.target = _scored_target(draft.corpus.clips, options, lineup)
        _check_names(draft.corpus.clips, options, lineup, self.target)
        if not options.add_scores:  # They bring columns of their own.
            need_told(options.columns, draft.corpus.info.all_readings, draft.corpus.clips)
        self.predictors = lineup.prepared(filter(None, [*lineup.ranked, self.target]))
        if options.backend not in ("cpu", "auto") and DEFAULT_TARGET not in self.predictors:
            raise InputError(f"--backend applies to the {DEFAULT_TARGET} wrapper, which takes no part in this run.")
        for key, predictor in self.predictors.items():
            if isinstance(predictor, Unscored) and key == self.target:
                raise UnavailableError(f"The target {key} is not available. {predictor.message}")
            if isinstance(predictor, Unscored) and key in lineup.named:
                log.warning("%s is not available, so the run goes on without it. %s", key, predictor.message)
        self.collector = collect.Collector()
        self.digests: dict[str, str] = {}
        self.cached: list[int] = []  # The row of each result that was reused

    def score(self, pool: Pool, rows: pd.Index | None = None) -> pd.DataFrame:
        """Encode and score these rows, by default all. Returns them, with their encodes."""
        clips, rechecks = self.draft.finished(pool, rows), self.lineup.rechecks
        accepts_faults = "pairs" in self.options.accept
        # Hashing is spread over the cores here. Its errors recur below, where they belong to a row.
        videos = _videos(clips)
        digests = zip(videos, pool.each([partial(_digest, video) for video in videos]), strict=True)
        self.digests |= {video: digest for video, digest in digests if isinstance(digest, str)}

        jobs: dict[str, Job] = {}
        takers = defaultdict(list)  # Rows with the same content share a job.
        for number, row in clips.to_dict("index").items():
            is_rung, found = pd.notna(row.get("encoded_by")), _pair(row, pool.context)
            for key, predictor in self.predictors.items():
                take = partial(self.collector.add, (number, key), is_rung=is_rung, accepts_faults=accepts_faults)
                if isinstance(predictor, Unscored):
                    take(predictor)
                elif isinstance(found, Unscored):
                    take(found)
                else:
                    job = Job(*found, predictor, is_rung or accepts_faults)
                    jobs.setdefault(job.key, job)
                    takers[job.key].append((number, take))

        def recheck(picks: list[str]) -> dict[str, Outcome]:
            again = [replace(jobs[key], despite_faults=True) for key in picks]
            return {job.key: outcome for job, outcome in schedule.run(again, pool, "rechecking")}

        for key, result in rechecks.reusable(format1.results(jobs.values(), pool), recheck):
            del jobs[key]
            for number, take in takers[key]:
                take(result)
                self.cached.append(number)
        missing = [replace(job, generation=rechecks.generation(job.predictor.key)) for job in jobs.values()]
        for job, outcome in schedule.run(missing, pool, "scoring"):
            for _, take in takers[job.key]:
                take(outcome)
        return clips

    def _variables(self) -> dict[str, str]:
        wrappers = filter(None, map(self.lineup.wrappers.get, self.predictors))
        read = {name for wrapper in wrappers for name in wrapper.variables}
        deciding = [name for name in sorted(os.environ) if name in read or _DECIDING.fullmatch(name)]
        return privacy.shown({name: printable(anchored(value)) for name in deciding if (value := os.environ[name])})

    def result(self, clips: pd.DataFrame, stopping: Stopping | None = None) -> Run:
        """The run of these rows, which `score` has returned."""
        collector, lineup = self.collector, self.lineup
        cells = collector.cells(clips, list(self.predictors))
        on_backend = (cells["competitor"] == DEFAULT_TARGET) & cells["backend_used"].notna()
        if on_backend.any():
            cells.loc[on_backend, "backend_requested"] = self.options.backend
        competitors, notes = {}, []
        used: list[models.Model] = []
        for key, predictor in self.predictors.items():
            own, about = cells.xs(key, level=1), lineup.about(key)
            if isinstance(predictor, Predictor):
                collector.versions[key] |= predictor.versions
            competitors[key] = collector.competitor(
                key, about, own, ranked=key in lineup.ranked, is_function=key not in lineup.wrappers
            )
            notes += [*collect.notes(key, about, own), lineup.rechecks.notes.get(key)]
            if isinstance(predictor, Predictor) and own["score"].count():
                used += filter(None, [predictor.model])
                notes += predictor.notes
                if not predictor.is_unchanged(lineup.pool.context):
                    notes.append(
                        f"The files of {key} changed during the run, so its scores may be those of two models. "
                        "Those made after the change were not cached."
                    )
        mismatches = [models.mismatch(used, cells["size"].dropna()), models.rate_mismatch(used, cells["fps"].dropna())]
        info = RunInfo(
            benchkit=__version__,
            options=self.options.chosen(),
            competitors=competitors,
            notes=[Note(text, "predictors", is_weighty=True) for text in mismatches + notes if text],
            cached=sum(row in clips.index for row in self.cached),
            exit_code=_exit_code(cells, {*lineup.named, self.target}),
            scored_at=moment(time.time()),
            digests={video: self.digests[video] for video in _videos(clips) if video in self.digests},
            variables=self._variables(),
            stopping=stopping,
        )
        scores = cells[[*SCORE_COLUMNS, *keys(clips)[:-1]]].reset_index(drop=True)
        run = Run(self.draft.with_clips(clips), scores, collector.frames(cells), info)
        return sources.named(run, self.options.columns)
