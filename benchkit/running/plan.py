"""Turning clips into jobs, taking what the cache has, and recording the run."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from benchkit import __version__
from benchkit.corpora.build import Draft
from benchkit.data import sources
from benchkit.data.corpus import pair_of
from benchkit.data.run import Run, RunInfo, Stopping, now
from benchkit.errors import BenchkitError, InputError, UnavailableError, explain
from benchkit.options import Options
from benchkit.predictors import format1
from benchkit.predictors.base import Job, Outcome, Predictor, Unscored
from benchkit.predictors.lineup import DEFAULT_TARGET, Lineup
from benchkit.running import collect, schedule
from benchkit.running.collect import Cell, Collector
from benchkit.scoring import models
from benchkit.system import privacy
from benchkit.system.files import anchored
from benchkit.tabular.labels import default_labels
from benchkit.tabular.names import codec_column, need_name, need_names
from benchkit.video import measure
from benchkit.wording import original, printable
from benchkit.workers.context import Context
from benchkit.workers.pool import Pool

log = logging.getLogger(__name__)
_DECIDING = re.compile(r"EXTERNAL_BENCH_\w+|BENCHKIT_\w+|VMAF_BIN")


def _scored_target(clips: pd.DataFrame, options: Options, lineup: Lineup) -> str | None:
    """The predictor that must run because it is the target, of one data set at least."""
    if options.target is None:
        return None if all(default_labels(clips).values()) else DEFAULT_TARGET
    if options.target in lineup.known:
        return options.target
    numeric = [column for column in clips if clips[column].dtype.kind in "fi"]
    need_name("target", options.target, numeric, [*lineup.known, *numeric])
    return None


def _check_names(clips: pd.DataFrame, options: Options, lineup: Lineup) -> None:
    """A misspelt name should fail now, not after the hours that the run may take."""
    need_names("column", filter(None, (options.group, *options.by, *options.columns.values())), [*clips, "kbps"])
    if options.anchor:
        codec = codec_column(clips)
        need_name("codec", options.anchor, list(clips[codec].dropna().astype(str).unique()) if codec else [])
    for path in options.add_scores:
        if not path.exists():
            raise InputError(f"--add-scores {path} does not exist.")
    if not options.add_scores:  # They bring names of their own.
        need_names("metric", (*options.lower_is_better, *options.same_scale), [*lineup.known, *clips], lineup.known)
        need_names("baseline", filter(None, [options.baseline]), lineup.known)


def _videos(clips: pd.DataFrame) -> list[str]:
    return list(clips.reindex(columns=["dis", "ref"]).stack().dropna().unique())


def _digest(path: str, context: Context) -> str:
    return context.cache.digest(Path(original(path)).absolute())


def _exit_code(scores: pd.DataFrame, named: set[str | None]) -> int:
    if scores.loc[scores["status"] == "unavailable", "competitor"].isin(named).any():
        return UnavailableError.exit_code
    # A tool that scored some clips is installed, whatever it said about the others.
    ran = scores["competitor"].isin(scores.loc[scores["status"] == "ok", "competitor"])
    return int(((scores["status"] == "failed") | (ran & (scores["status"] == "unavailable"))).any())


class Runner:
    """Scores a draft's clips, all at once or a part at a time."""

    def __init__(self, draft: Draft, options: Options, lineup: Lineup) -> None:
        self.draft, self.options, self.lineup = draft, options, lineup
        self.target = _scored_target(draft.corpus.clips, options, lineup)
        _check_names(draft.corpus.clips, options, lineup)
        self.predictors = lineup.prepared(filter(None, [*lineup.ranked, self.target]))
        if options.backend not in ("cpu", "auto") and DEFAULT_TARGET not in self.predictors:
            raise InputError(f"--backend applies to the {DEFAULT_TARGET} wrapper, which takes no part in this run.")
        for key, predictor in self.predictors.items():
            if isinstance(predictor, Unscored) and key == self.target:
                raise UnavailableError(f"The target {key} is not available. {predictor.message}")
            if isinstance(predictor, Unscored) and key in lineup.named:
                log.warning("%s is not available, so the run goes on without it. %s", key, predictor.message)
        self.collector = Collector(list(self.predictors), accepts_faults="pairs" in options.accept)
        self.digests: dict[str, str] = {}
        self.cached: list[Cell] = []

    def _jobs(self, clips: pd.DataFrame, context: Context) -> Iterator[tuple[Cell, Job | Unscored]]:
        for number, row in clips.to_dict("index").items():
            # A rung of our own ladder is in step with its reference, whatever its pixels suggest.
            if pd.notna(row.get("encoded_by")):
                self.collector.rungs.add(number)
            refused = None
            try:
                pair = pair_of(row)
                pair_key = measure.pair_key(pair, context.cache, context.ffmpeg_sha256)
            except (BenchkitError, OSError) as error:
                refused = Unscored("failed", explain(error), refused=True)
            for key, predictor in self.predictors.items():
                if isinstance(predictor, Unscored):
                    yield (number, key), predictor
                else:
                    yield (number, key), refused or Job(pair, pair_key, predictor, self.collector.accepts(number))

    def score(self, pool: Pool, rows: pd.Index | None = None) -> pd.DataFrame:
        """Encode and score these rows, by default all. Returns them, with their encodes."""
        clips, collector, rechecks = self.draft.finished(pool, rows), self.collector, self.lineup.rechecks
        # Hashing is spread over the cores here. Its errors recur below, where they belong to a row.
        videos = _videos(clips)
        digests = zip(videos, pool.each([partial(_digest, video) for video in videos]), strict=True)
        self.digests |= {video: digest for video, digest in digests if isinstance(digest, str)}
        jobs: dict[str, Job] = {}
        cells = defaultdict(list)  # Rows with the same content share a job.
        for cell, job in self._jobs(clips, pool.context):
            if isinstance(job, Unscored):
                collector.add([cell], job)
            else:
                jobs.setdefault(job.key, job)
                cells[job.key].append(cell)

        def recheck(keys: list[str]) -> dict[str, Outcome]:
            return dict(schedule.run([replace(jobs[key], despite_faults=True) for key in keys], pool, "rechecking"))

        stored = format1.results([job for job in jobs.values() if job.predictor.reuses_results], pool)
        for key, result in rechecks.reusable(((job.key, job.predictor, each) for job, each in stored), recheck):
            collector.add(cells[key], result)
            self.cached += cells.pop(key)
        missing = [replace(jobs[key], generation=rechecks.generation(jobs[key].predictor.key)) for key in cells]
        for key, outcome in schedule.run(missing, pool, "scoring"):
            collector.add(cells[key], outcome)
        return clips

    def _notes(self, scores: pd.DataFrame) -> Iterator[str | None]:
        ready = [predictor for predictor in self.predictors.values() if isinstance(predictor, Predictor)]
        reported = self.collector.reported
        used = [predictor.model for predictor in ready if predictor.model and reported[predictor.key].versions]
        yield models.mismatch(used, self.collector.sizes)
        yield models.rate_mismatch(used, self.collector.rates)
        yield from collect.frames_left_out(scores)
        for predictor in ready:
            yield from reported[predictor.key].notes(predictor)
            yield from predictor.notes
            yield self.lineup.rechecks.notes.get(predictor.key)
            if not predictor.is_unchanged(self.lineup.pool.context.cache):
                yield (
                    f"The files of {predictor.key} changed during the run, so its scores may be those of two models. "
                    "Those made after the change were not cached."
                )

    def _variables(self) -> dict[str, str]:
        wrappers = [self.lineup.wrappers[key] for key in self.predictors if key in self.lineup.wrappers]
        read = {name for wrapper in wrappers for name in (*wrapper.needs, *wrapper.reads)}
        names = sorted(name for name in os.environ if name in read or _DECIDING.fullmatch(name))
        return privacy.shown({name: printable(anchored(os.environ[name])) for name in names if os.environ[name]})

    def result(self, clips: pd.DataFrame, stopping: Stopping | None = None) -> Run:
        """The run of these rows, which `score` has returned."""
        collector, lineup = self.collector, self.lineup
        scores = collector.scores(clips)
        on_backend = (scores["competitor"] == DEFAULT_TARGET) & scores["backend_used"].notna()
        if on_backend.any():
            scores.loc[on_backend, "backend_requested"] = self.options.backend
        info = RunInfo(
            benchkit=__version__,
            options=self.options.chosen(),
            competitors={
                key: collector.competitor(
                    key, lineup.about(key), ranked=key in lineup.ranked, is_function=key not in lineup.wrappers
                )
                for key in self.predictors
            },
            notes=list(filter(None, self._notes(scores))),
            cached=sum(row in clips.index for row, _ in self.cached),
            exit_code=_exit_code(scores, {*lineup.named, self.target}),
            scored_at=now(),
            digests={video: self.digests[video] for video in _videos(clips) if video in self.digests},
            variables=self._variables(),
            stopping=stopping,
        )
        run = Run(self.draft.with_clips(clips), scores, collector.frames(clips), info)
        return sources.named(run, self.options.columns.get("source"))
