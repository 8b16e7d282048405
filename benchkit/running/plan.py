"""Deciding who takes part, planning the jobs, and running those that the cache lacks."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchkit import __version__
from benchkit.data.corpus import Corpus, pair_of
from benchkit.data.run import Run, RunInfo
from benchkit.errors import BenchkitError, InputError, UnavailableError, explain, unknown
from benchkit.options import RUN_OPTIONS, Options
from benchkit.predictors import registry
from benchkit.predictors.jobs import Gpu, Job, Miss, model_of
from benchkit.predictors.registry import Ready, Wrapper
from benchkit.running import schedule
from benchkit.running.collect import Collector
from benchkit.schema import Result
from benchkit.scoring import backends, models
from benchkit.system.cache import Cache
from benchkit.tabular.labels import default_label
from benchkit.tabular.tables import need_name
from benchkit.video import measure
from benchkit.workers.pool import Context, Pool

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lineup:
    """All known wrappers; and for those asked for, each one ready or the reason why it is not."""

    known: dict[str, Wrapper]
    asked: dict[str, Ready | str]
    gpu: Gpu | None

    @classmethod
    def of(cls, options: Options, cache: Cache) -> "Lineup":
        known = registry.find(options.wrappers_dir)
        for key in options.competitors:
            if key not in known:
                raise unknown("competitor", key, known)
        keys = [*(options.competitors or known), *([options.target] if options.target in known else [])]
        backend = backends.choose(options.backend, models.Model(name=models.DEFAULT))
        gpu = None if backend == "cpu" else Gpu(options.backend, backend, cache.digest(backends.Binary.find().path))
        if gpu and not known["vmaf"].ffmpeg:
            raise InputError("--backend applies to the shipped vmaf wrapper, which --wrappers-dir replaces.")
        return cls(known, registry.survey((known[key] for key in dict.fromkeys(keys)), cache), gpu)

    @property
    def ready(self) -> list[Ready]:
        return [found for found in self.asked.values() if isinstance(found, Ready)]


def _target_wrapper(corpus: Corpus, options: Options, lineup: Lineup) -> str | None:
    """The wrapper that must run because it is the target, of one data set at least."""
    clips = corpus.clips
    if options.target is None:
        parts = [part for _, part in clips.groupby("dataset")] if "dataset" in clips else [clips]
        return None if all(map(default_label, parts)) else "vmaf"
    if options.target in lineup.known:
        return options.target
    numeric = [column for column in clips if clips[column].dtype.kind in "fi"]
    need_name("target", options.target, numeric, [*lineup.known, *numeric])
    return None


def _check_columns(corpus: Corpus, options: Options, lineup: Lineup) -> None:
    """A misspelt name should fail now, not after the hours that the run may take."""
    for name in (*([options.group] if options.group else []), *options.by):
        need_name("column", name, corpus.clips)
    for name in (*options.lower_is_better, *options.same_scale):
        need_name("metric", name, [*lineup.known, *corpus.clips], lineup.known)


def _digest(path: Path, context: Context) -> str:
    return context.cache.digest(path)


def _plan(
    corpus: Corpus, taking_part: dict[str, Ready | str], gpu: Gpu | None, pool: Pool, collector: Collector
) -> tuple[dict[str, Job], dict[str, list[tuple[int, str]]], int]:
    """Collects what needs no work. Returns the other jobs, the cells each fills, and the number of cache hits."""
    context, rows = pool.context, corpus.clips.to_dict("records")
    videos = dict.fromkeys(row[side] for row in rows for side in ("dis", "ref") if isinstance(row.get(side), str))
    # Hashing is spread over the cores here; its errors recur below, where they belong to a row.
    for _ in pool.run([partial(_digest, Path(video).absolute()) for video in videos], local=True):
        pass
    jobs: dict[str, Job] = {}
    cells, cached = defaultdict(list), 0
    for number, row in enumerate(rows):
        refused = None
        try:
            pair = pair_of(row)
            pair_key = measure.pair_key(pair, context.cache, context.ffmpeg_sha256)
        except (BenchkitError, OSError) as error:
            refused = Miss("failed", explain(error))
        for key, ready in taking_part.items():
            if isinstance(ready, str):
                collector.add(number, key, Miss("unavailable", ready))
            elif refused:
                collector.add(number, key, refused)
            else:
                job = Job(pair, pair_key, ready, gpu if key == "vmaf" else None)
                if known := context.cache.get("results", job.key, Result):
                    collector.add(number, key, known)
                    cached += 1
                else:
                    jobs.setdefault(job.key, job)
                    cells[job.key].append((number, key))
    return jobs, cells, cached


def _exit_code(scores: Any, named: set[str | None]) -> int:
    if scores.loc[scores["status"] == "unavailable", "competitor"].isin(named).any():
        return UnavailableError.exit_code
    # A tool that scored some clips is installed, whatever it said about the others.
    ran = scores["competitor"].isin(scores.loc[scores["status"] == "ok", "competitor"])
    return int(((scores["status"] == "failed") | (ran & (scores["status"] == "unavailable"))).any())


def run(corpus: Corpus, options: Options, lineup: Lineup, pool: Pool) -> Run:
    target = _target_wrapper(corpus, options, lineup)
    _check_columns(corpus, options, lineup)
    taking_part = dict(lineup.asked)
    if target and target not in taking_part:
        taking_part |= registry.survey([lineup.known[target]], pool.context.cache)
    if target and isinstance(reason := taking_part[target], str):
        raise UnavailableError(f"The target {target} is not available. {reason}")
    for key in options.competitors:
        if isinstance(reason := taking_part[key], str):
            log.warning("%s is not available, so the run goes on without it. %s", key, reason)

    collector = Collector(corpus, {key: lineup.known[key] for key in taking_part}, options.backend)
    jobs, cells, cached = _plan(corpus, taking_part, lineup.gpu, pool, collector)
    for job_key, outcome in schedule.run(list(jobs.values()), pool):
        for number, key in cells[job_key]:
            collector.add(number, key, outcome)

    scores = collector.scores()
    scored = (ready for key, ready in taking_part.items() if isinstance(ready, Ready) and key in collector.said)
    mismatch = models.mismatch(filter(None, map(model_of, scored)), collector.sizes)
    ranked = options.competitors or lineup.known
    info = RunInfo(
        benchkit=__version__,
        options={n: v for n, v in corpus.info.options.items() if n not in RUN_OPTIONS} | options.chosen(),
        competitors={key: collector.competitor(key, ranked=key in ranked) for key in taking_part},
        notes=[*filter(None, [mismatch]), *collector.partial.values()],
        cached=cached,
        exit_code=_exit_code(scores, {*options.competitors, target}),
    )
    return Run(corpus, scores, collector.frames(), info)
