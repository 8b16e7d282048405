"""What a metric would cost alone, when it was in fact computed in a shared pass."""

from collections.abc import Iterable

from benchkit.predictors.base import Job
from benchkit.schema import CheckedPair, Pair, Record, Usage
from benchkit.system import machine
from benchkit.system.cache import key_of
from benchkit.video import measure
from benchkit.video.metrics import Metric
from benchkit.workers.context import Context

FRAMES = 24
METHOD = f"its CPU time alone, with decoding, on up to {FRAMES} frames of a like clip; scaled by length"
_BY_THE_CLOCK = "timed alone on one thread, with decoding, on up to 24 frames of a like clip; scaled by length"


class _Timing(Record):
    """Two points, so that start-up is counted once and not for every `frames` frames."""

    frames: int
    first: Usage
    whole: Usage

    def scaled(self, frames: int) -> Usage:
        """With a core to itself it would take its CPU time. The clock also counts the wait for a core."""
        first, whole = self.first.cpu_s or 0, self.whole.cpu_s or 0
        # On a noisy machine the first point can come out above the second.
        cpu_s = whole + max(whole - first, whole / 10) / max(1, self.frames - 1) * (frames - self.frames)
        return Usage(wall_s=cpu_s, cpu_s=cpu_s, peak_mb=self.whole.peak_mb)


def _timing(pair: Pair, checked: CheckedPair, metric: Metric, context: Context, *, wait: bool) -> _Timing | None:
    cache, here, dis = context.cache, machine.this_machine(), checked.dis
    # On large frames, libvmaf is slow enough for half as many to drown the clock's noise.
    slow = metric.filter == "libvmaf" and checked.width * checked.height >= 1280 * 720
    frames = min(FRAMES // 2 if slow else FRAMES, checked.frames)
    alike = (checked.ref, dis.codec, dis.width, dis.height, dis.pixfmt, frames)
    scored = (checked.width, checked.height, metric.pixfmt(checked), pair.alignment)
    key = key_of("timing", here.cpu, here.system, context.ffmpeg_sha256, metric, metric.revision, alike, scored)
    if known := cache.get("timings", key, _Timing):
        return known
    with cache.lock(key, wait=wait) as held:
        if not held or (known := cache.get("timings", key, _Timing)):
            return known
        with cache.scratch() as work:
            first, whole = (measure.alone(pair, checked, metric, n, work, context.timeout_s) for n in (1, frames))
        timing = _Timing(frames=frames, first=first, whole=whole)
        cache.put("timings", key, timing)
        return timing


def share_out(pair: Pair, checked: CheckedPair, metrics: Iterable[Metric], context: Context) -> None:
    """Time the metrics that no other job is timing, so that jobs split the work instead of queueing."""
    # The slow ones first, so that the jobs finish together.
    for metric in sorted(metrics, key=lambda metric: metric.filter != "libvmaf"):
        _timing(pair, checked, metric, context, wait=False)


def alone(pair: Pair, checked: CheckedPair, metric: Metric, context: Context) -> Usage:
    timing = _timing(pair, checked, metric, context, wait=True)
    assert timing is not None  # It is None only for a caller that does not wait.
    return timing.scaled(checked.frames)


def renew(job: Job, checked: CheckedPair, context: Context) -> None:
    """Replace a stored cost that was read from the clock, and keep the score."""
    stored, metric = job.stored(context), job.predictor.metric
    if not (stored and metric and _BY_THE_CLOCK in stored.cost_method):
        return
    update: dict[str, object] = {"cost_method": stored.cost_method.replace(_BY_THE_CLOCK, METHOD)}
    if job.predictor.reads_features:  # The wrapper's own part cannot be timed again without scoring again.
        update["cost"] = stored.cost.model_copy(update={"wall_s": stored.cost.cpu_s})
    else:
        update |= {"cost": alone(job.pair, checked, metric, context), "machine": machine.this_machine()}
    context.cache.put("results", job.key, stored.model_copy(update=update))
