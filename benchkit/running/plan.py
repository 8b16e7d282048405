"""Turning clips into jobs, taking what the cache has, and recording the run."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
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
from benchkit.predictors.base import Job, Predictor, Unscored
from benchkit.predictors.lineup import DEFAULT_TARGET, Lineup
from benchkit.running import collect, schedule
from benchkit.running.collect import Cell, Collector
from benchkit.schema import Note
from benchkit.scoring import models
from benchkit.system import privacy
from benchkit.system.files import anchored
from benchkit.tabular.labels import default_labels
from benchkit.tabular.names import codec_column, need_name, need_names
from benchkit.tabular.roles import need_told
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
    need_names("column", filter(None, (options.group, *options.by)), [*clips, "kbps"])
    if options.anchor:
        codec = codec_column(clips)
        need_name("codec", options.anchor, list(clips[codec].dropna().astype(str).unique()) if codec else [])
    for path in options.add_scores:
        if not path.exists():
            raise InputError(f"--add-scores {path} does not exist.")
    if not options.add_scores:  # They bring names of their own.
        need_names("metric", (*options.lower_is_better, *options.same_scale), [*lineup.known, *clips], lineup.known)
        need_names("baseline", filter(None, [options.baseline]), lineup.known)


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
        if not options.add_scores:  # They bring columns of their own.
            need_told(options.columns, draft.corpus.info.all_readings, draft.corpus.clips)
        self.predictors = lineup.prepared(dict.fromkeys(filter(None, [*lineup.ranked, self.target])))
        if options.backend not in ("cpu", "auto") and DEFAULT_TARGET not in self.predictors:
            raise InputError(f"--backend applies to the {DEFAULT_TARGET} wrapper, which takes no part in this run.")
        for key, predictor in self.predictors.items():
            if isinstance(predictor, Unscored) and key == self.target:
                raise UnavailableError(f"The target {key} is not available. {predictor.message}")
            if isinstance(predictor, Unscored) and key in lineup.named:
                log.warning("%s is not available, so the run goes on without it. %s", key, predictor.message)
        self.collector = Collector(list(self.predictors), accepts_faults="pairs" in options.accept)
        self.digests: dict[str, str] = {}

    def _jobs(self, row: dict[str, object], context: Context, *, is_rung: bool) -> dict[str, Job | Unscored]:
        try:
            pair = pair_of(row)
            pair_key = measure.pair_key(pair, context.cache, context.ffmpeg_sha256)
        except (BenchkitError, OSError) as error:
            refused = Unscored("failed", explain(error), refused=True)
            return {key: p if isinstance(p, Unscored) else refused for key, p in self.predictors.items()}
        despite_faults = is_rung or self.collector.accepts_faults
        return {
            key: p if isinstance(p, Unscored) else Job(pair, pair_key, p, despite_faults)
            for key, p in self.predictors.items()
        }

    def score(self, pool: Pool, rows: pd.Index | None = None) -> pd.DataFrame:
        """Encode and score these rows, by default all. Returns them, with their encodes."""
        clips, context, collector = self.draft.finished(pool, rows), pool.context, self.collector
        videos = list(clips.reindex(columns=["dis", "ref"]).stack().dropna().unique())
        # Hashing is spread over the cores here. Its errors recur below, where they belong to a row.
        digests = zip(videos, pool.each([partial(_digest, video) for video in videos]), strict=True)
        self.digests |= {video: digest for video, digest in digests if isinstance(digest, str)}
        rungs = set(clips["encoded_by"].dropna().index) if "encoded_by" in clips else set()
        jobs = {
            (number, key): job
            for number, row in clips.to_dict("index").items()
            for key, job in self._jobs(row, context, is_rung=number in rungs).items()
        }

        def take_known(wanted: Mapping[Cell, Job | Unscored]) -> dict[Cell, Job]:
            """Returns the rest."""
            rest = {}
            for cell, job in wanted.items():
                if isinstance(job, Unscored):
                    collector.add(cell, job)
                elif stored := job.cached(context):
                    collector.add(cell, stored, is_rung=cell[0] in rungs)
                    collector.cached.add(cell)
                else:
                    rest[cell] = job
            return rest

        missing = take_known(jobs)
        if outdated := [job for job in missing.values() if job.is_outdated(context)]:
            schedule.check_again(outdated, pool)
            missing = take_known(missing)
        cells = defaultdict(list)
        for cell, job in missing.items():
            cells[job.key].append(cell)
        for job, outcome in schedule.run([missing[alike[0]] for alike in cells.values()], pool):
            for cell in cells[job.key]:
                collector.add(cell, outcome, is_rung=cell[0] in rungs)
        return clips

    def _notes(self, scores: pd.DataFrame) -> Iterator[str | None]:
        ready = [predictor for predictor in self.predictors.values() if isinstance(predictor, Predictor)]
        reported = [self.collector.reported[predictor.key] for predictor in ready]
        used = [
            predictor.model for predictor, said in zip(ready, reported, strict=True) if predictor.model and said.sizes
        ]
        yield models.mismatch(used, set().union(*(said.sizes for said in reported)))
        yield models.rate_mismatch(used, set().union(*(said.rates for said in reported)))
        yield from (f"{p.key} {said.partial}" for p, said in zip(ready, reported, strict=True) if said.partial)
        yield from collect.frames_left_out(scores)
        reused = {key for _, key in set(self.collector.cached)}
        for predictor in ready:
            yield from predictor.notes
            if predictor.may_be_stale and predictor.key in reused:
                yield (
                    f"{predictor.key}'s scores came from the cache, and its wrapper.toml does not declare all the "
                    f"tools and weights that it may use. If one has changed, give --rescore {predictor.key}."
                )

    def _variables(self) -> dict[str, str]:
        wrappers = [self.lineup.wrappers[key] for key in self.predictors if key in self.lineup.wrappers]
        read = {name for wrapper in wrappers for name in (*wrapper.needs, *wrapper.reads)}
        read |= {name for p in self.predictors.values() if isinstance(p, Predictor) for name in p.identity}
        names = sorted(name for name in os.environ if name in read or _DECIDING.fullmatch(name))
        return privacy.shown({name: printable(anchored(os.environ[name])) for name in names if os.environ[name]})

    def result(self, clips: pd.DataFrame, stopping: Stopping | None = None) -> Run:
        """The run of these rows, which `score` has returned."""
        collector, lineup = self.collector, self.lineup
        scores = collector.scores(clips)
        on_backend = (scores["competitor"] == DEFAULT_TARGET) & scores["backend_used"].notna()
        if on_backend.any():
            scores.loc[on_backend, "backend_requested"] = self.options.backend
        videos = set(clips.reindex(columns=["dis", "ref"]).stack().dropna())
        info = RunInfo(
            benchkit=__version__,
            options=self.options.chosen(),
            competitors={
                key: collector.competitor(
                    key, lineup.about(key), ranked=key in lineup.ranked, is_function=key not in lineup.wrappers
                )
                for key in self.predictors
            },
            notes=[Note(text, "predictors", is_weighty=True) for text in self._notes(scores) if text],
            cached=sum(row in clips.index for row, _ in set(collector.cached)),
            exit_code=_exit_code(scores, {*lineup.named, self.target}),
            scored_at=now(),
            digests={video: digest for video, digest in dict(self.digests).items() if video in videos},
            variables=self._variables(),
            stopping=stopping,
        )
        run = Run(self.draft.with_clips(clips), scores, collector.frames(clips), info)
        return sources.named(run, self.options.columns)
