"""The first task for each pair: one decode that checks it and serves every job that can share it."""

import contextlib

from benchkit.errors import BenchkitError, ToolError
from benchkit.predictors import costs, features
from benchkit.predictors.base import CheckedJob, Job, Outcome, Outcomes, Unscored, attempt
from benchkit.schema import CheckedPair, Plan
from benchkit.video import measure, pairing
from benchkit.video.metrics import VMAF
from benchkit.workers.context import Context


def _serve(jobs: list[Job], plan: Plan, threads: int, context: Context) -> Outcomes:
    """One pass for all the metrics; if that fails, one each, so that a crash takes only its own."""
    first = jobs[0]
    metrics = list(dict.fromkeys(job.predictor.shared for job in jobs if job.predictor.shared))
    scores_only = not any(job.predictor.reads_features and job.predictor.is_users for job in jobs)
    outcomes: Outcomes = {}
    with context.cache.scratch() as work:
        try:
            measured = measure.measure(
                first.pair, plan, metrics, work, threads=threads, timeout_s=context.timeout_s, scores_only=scores_only
            )
        except ToolError as error:
            if len(metrics) == 1:
                return {job.key: Unscored.by(error, context) for job in jobs}
            for metric in metrics:
                outcomes |= _serve([job for job in jobs if job.predictor.shared == metric], plan, threads, context)
            return outcomes
        first.check_unchanged(context)
        context.cache.put("pairs", measure.check_key(first.pair_key), measured.pair)
        if VMAF in metrics:
            features.keep(first, measured.logs[VMAF], context.cache, scores_only=scores_only)
        # Tasks split the timings among them instead of queueing. The slow ones go first, so that they end together.
        for metric in sorted(metrics, key=lambda metric: metric.filter != "libvmaf"):
            with contextlib.suppress(BenchkitError):  # It recurs below, where it fails only its own job.
                costs.timing(first.pair, measured.pair, metric, context, wait=False)
        for job in jobs:
            if not job.predictor.reads_features:
                ready = CheckedJob(**vars(job), checked=measured.pair)
                outcomes[job.key] = attempt(context, job.predictor.from_pass, ready, measured)
    return outcomes


def run(jobs: list[Job], threads: int, context: Context) -> dict[str, Outcome | CheckedPair]:
    """For each of one pair's jobs, its outcome if it ends here, or else the checked pair."""
    pair, cache = jobs[0].pair, context.cache
    jobs[0].check_unchanged(context)
    served = [job for job in jobs if job.predictor.shared]
    served = [job for job in served if not (job.predictor.reads_features and features.kept(job, cache))]
    known = None if served else cache.get("pairs", measure.check_key(jobs[0].pair_key), CheckedPair)
    plan = known or pairing.plan(pair)
    answers: dict[str, Outcome | CheckedPair] = {
        job.key: Unscored("not_applicable", reason) for job in jobs if (reason := job.predictor.why_not(pair, plan))
    }
    if served := [job for job in served if job.key not in answers]:
        answers |= _serve(served, plan, threads, context)
    if len(answers) < len(jobs):
        checked = known or measure.checked(pair, cache, timeout_s=context.timeout_s)
        for job in jobs:
            answers.setdefault(job.key, checked)
    return answers
