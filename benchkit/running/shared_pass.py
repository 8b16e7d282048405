"""The first task for each pair: one decode that checks it and serves every job that can share it."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchkit.errors import BenchkitError, ToolError
from benchkit.predictors import costs
from benchkit.predictors.jobs import Job, Outcomes, attempt, check_unchanged, inapplicable, keep, miss
from benchkit.running import calls
from benchkit.schema import CheckedPair, Result
from benchkit.video import measure, pairing
from benchkit.video.measure import Measured
from benchkit.video.metrics import Metric
from benchkit.workers.pool import Context


def _finish(job: Job, metric: Metric, measured: Measured, context: Context) -> Result:
    checked, log = measured.pair, measured.logs[metric]
    scores = metric.read(log, checked, checked.frames)
    cost = costs.alone(job.pair, checked, metric, context)
    if job.ready.wrapper.ffmpeg:
        backend = "cpu" if metric.filter == "libvmaf" else None
        used = {"backend_requested": backend, "backend_used": backend}
        return keep(job, scores, checked, context, measured.usage, costs.METHOD, cost=cost, **used)
    scores, usage = calls.with_features(job, checked, log, context)
    method = f"the wrapper's whole call, plus the libvmaf pass ({costs.METHOD})"
    return keep(job, scores, checked, context, measured.usage.then(usage), method, cost=cost.then(usage))


def _passes(
    metrics: list[Metric], decode: Callable[[list[Metric]], Measured]
) -> Iterator[tuple[list[Metric], Measured | ToolError]]:
    """One pass for all the metrics; if that fails, one each, so that a crash takes only its own."""
    try:
        yield metrics, decode(metrics)
    except ToolError as error:
        if len(metrics) < 2:
            yield metrics, error
            return
        for metric in metrics:
            yield from _passes([metric], decode)


def run(jobs: list[Job], threads: int, context: Context) -> tuple[Outcomes, CheckedPair | None]:
    """The outcomes of one pair's jobs that end here, and the checked pair for those that do not."""
    cache, first = context.cache, jobs[0]
    check_unchanged(first, context)
    checked = cache.get("pairs", first.pair_key, CheckedPair)
    plan = checked or pairing.plan(first.pair)
    # Another run that shares the cache may have got here first.
    outcomes: Outcomes = {
        job.key: outcome
        for job in jobs
        if (outcome := inapplicable(job, plan) or cache.get("results", job.key, Result))
    }
    served = [
        (job, metric)
        for job in jobs
        if job.in_shared_pass and job.key not in outcomes and (metric := job.ready.wrapper.shared)
    ]
    if checked and not served:
        return outcomes, checked
    plan, failure = pairing.plan(first.pair), None
    with cache.scratch() as work:
        wanted = list(dict.fromkeys(metric for _, metric in served))
        how: dict[str, Any] = {"work": work, "threads": threads, "timeout_s": context.timeout_s}
        how["scores_only"] = all(job.ready.wrapper.ffmpeg for job, _ in served)
        for metrics, measured in _passes(wanted, partial(measure.measure, first.pair, plan, **how)):
            if isinstance(measured, ToolError):
                failure = measured
                outcomes |= {job.key: miss(failure, context) for job, metric in served if metric in metrics}
                continue
            check_unchanged(first, context)
            cache.put("pairs", first.pair_key, checked := measured.pair)
            with contextlib.suppress(BenchkitError):  # It recurs below, where it fails only its own job.
                costs.share_out(first.pair, checked, metrics, context)
            # Baselines first: they are stored at once, whatever a wrapper then does.
            for job, metric in sorted(served, key=lambda entry: not entry[0].ready.wrapper.ffmpeg):
                if metric in metrics:
                    outcomes[job.key] = attempt(partial(_finish, job, metric, measured, context), context)
    if checked is None and failure and not wanted:
        raise failure
    if checked is None and len(outcomes) < len(jobs):
        checked = measure.checked(first.pair, cache, timeout_s=context.timeout_s)
    return outcomes, checked
