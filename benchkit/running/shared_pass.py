"""The first task for each pair: one decode that checks it and serves every job that can share it."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from benchkit.errors import BenchkitError, ToolError
from benchkit.predictors import costs
from benchkit.predictors.base import Job, Outcomes, Unscored, attempt
from benchkit.schema import CheckedPair
from benchkit.video import measure, pairing
from benchkit.video.measure import Measured
from benchkit.video.metrics import Metric
from benchkit.workers.context import Context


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


def _serve(jobs: list[Job], measured: Measured, context: Context) -> Outcomes:
    first = jobs[0]
    first.check_unchanged(context)
    context.cache.put("pairs", measure.check_key(first.pair_key), measured.pair)
    with contextlib.suppress(BenchkitError):  # It recurs below, where it fails only its own job.
        costs.share_out(first.pair, measured.pair, measured.logs, context)
    # Baselines first: they are stored at once, whatever a wrapper then does.
    in_order = sorted(jobs, key=lambda job: job.predictor.reads_features)
    return {job.key: attempt(partial(job.predictor.from_pass, job, measured, context), context) for job in in_order}


def run(jobs: list[Job], threads: int, context: Context) -> tuple[Outcomes, CheckedPair | None]:
    """The outcomes of one pair's jobs that end here, and the checked pair for those that do not."""
    pair, cache = jobs[0].pair, context.cache
    jobs[0].check_unchanged(context)
    plan = pairing.plan(pair)
    outcomes: Outcomes = {}
    for job in jobs:
        if reason := job.predictor.why_not(pair, plan):
            outcomes[job.key] = Unscored("not_applicable", reason)
        elif stored := job.cached(context):  # Another run that shares the cache got here first.
            outcomes[job.key] = stored
    served = [job for job in jobs if job.predictor.shared and job.key not in outcomes]
    if wanted := list(dict.fromkeys(filter(None, (job.predictor.shared for job in served)))):
        scores_only = not any(job.predictor.reads_features for job in served)
        with cache.scratch() as work:
            decode = partial(
                measure.measure,
                pair,
                plan,
                work=work,
                threads=threads,
                timeout_s=context.timeout_s,
                scores_only=scores_only,
            )
            for metrics, measured in _passes(wanted, decode):
                these = [job for job in served if job.predictor.shared in metrics]
                if isinstance(measured, ToolError):
                    outcomes |= {job.key: Unscored.by(measured, context) for job in these}
                else:
                    outcomes |= _serve(these, measured, context)
    if len(outcomes) == len(jobs):
        return outcomes, None
    return outcomes, measure.checked(pair, cache, timeout_s=context.timeout_s)
