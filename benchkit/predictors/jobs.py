"""A job, its cache key, and how its outcome is recorded."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from benchkit import __version__
from benchkit.errors import BenchkitError, RefusedError, UnavailableError
from benchkit.predictors.registry import Ready
from benchkit.schema import Backend, CheckedPair, Pair, Plan, Result, Scores, Status, Usage
from benchkit.scoring.models import Model
from benchkit.system import machine
from benchkit.system.cache import key_of
from benchkit.video import measure
from benchkit.workers.pool import Context

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gpu:
    """The backend that the `vmaf` wrapper is to try, and the binary that offers it."""

    requested: Backend
    backend: Backend
    sha256: str


@dataclass(frozen=True)
class Job:
    pair: Pair
    pair_key: str
    ready: Ready
    gpu: Gpu | None = None

    @property
    def key(self) -> str:
        backend = [self.gpu.requested, self.gpu.backend, self.gpu.sha256] if self.gpu else "cpu"
        return key_of("job", self.pair_key, self.ready.key, self.ready.identity, backend)

    @property
    def in_shared_pass(self) -> bool:
        return self.ready.wrapper.shared is not None and self.gpu is None


@dataclass(frozen=True)
class Miss:
    """Why a job has no result. It is never cached."""

    status: Status
    message: str


Outcome = Result | Miss
Outcomes = dict[str, Outcome]


def miss(error: Exception, context: Context) -> Miss:
    # On a cluster the client has the tool, so a worker that lacks it is a fault.
    absent = isinstance(error, UnavailableError) and context.beacon is None
    return Miss("unavailable" if absent else "failed", context.describe(error))


def attempt(work: Callable[[], Outcome], context: Context) -> Outcome:
    try:
        return work()
    except (BenchkitError, OSError) as error:
        return miss(error, context)


def model_of(ready: Ready) -> Model | None:
    metric = ready.wrapper.shared
    return Model.named(metric.model) if metric and metric.model else None


def inapplicable(job: Job, plan: Plan) -> Miss | None:
    wrapper = job.ready.wrapper
    if job.pair.ref is None and wrapper.kind != "no-reference":
        return Miss("not_applicable", "It needs a reference, and this clip has none.")
    if min(plan.width, plan.height) < wrapper.min_side:
        return Miss(
            "not_applicable",
            f"The frames are too small: {plan.width}x{plan.height}, and it needs {wrapper.min_side} pixels a side.",
        )
    try:
        if model := model_of(job.ready):
            model.check_size(plan.width, plan.height)
    except RefusedError as error:
        return Miss("not_applicable", str(error))
    return None


def check_unchanged(job: Job, context: Context) -> None:
    if measure.pair_key(job.pair, context.cache, context.ffmpeg_sha256) != job.pair_key:
        raise RefusedError(f"{job.pair.dis.path.name} or its reference is not the file it was when the run began.")


def keep(
    job: Job, scores: Scores, checked: CheckedPair, context: Context, measured: Usage, method: str, **more: object
) -> Result:
    """Store a result. Its `cost` is what was `measured` unless `more` says otherwise."""
    check_unchanged(job, context)
    fields = {
        "competitor": job.ready.key,
        "identity": job.ready.identity,
        "pair": checked,
        "measured": measured,
        "cost": measured,
        "cost_method": method,
        "machine": machine.this_machine(),
        "versions": {"benchkit": __version__, **job.ready.versions},
    }
    result = Result.model_validate(dict(scores) | fields | more)
    if context.here(job.ready).unchanged(context.cache):
        context.cache.put("results", job.key, result)
    else:
        log.warning("The files of %s changed during the run, so this result is not cached.", job.ready.key)
    return result
