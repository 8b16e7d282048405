"""What a metric would cost alone, when it was in fact computed in a shared pass."""

from collections.abc import Iterable

from benchkit.schema import CheckedPair, Pair, Record, Usage
from benchkit.system import machine
from benchkit.system.cache import key_of
from benchkit.video import measure
from benchkit.video.metrics import Metric
from benchkit.workers.context import Context

FRAMES = 24
METHOD = f"timed alone on one thread, with decoding, on up to {FRAMES} frames of a like clip; scaled by length"


class _Timing(Record):
    """Two points, so that start-up is counted once and not for every `frames` frames."""

    frames: int
    first: Usage
    whole: Usage

    def scaled(self, frames: int) -> Usage:
        def line(first: float, whole: float) -> float:
            # On a noisy machine the first point can come out above the second.
            return whole + max(whole - first, whole / 10) / max(1, self.frames - 1) * (frames - self.frames)

        return Usage(
            wall_s=line(self.first.wall_s, self.whole.wall_s),
            cpu_s=line(self.first.cpu_s or 0, self.whole.cpu_s or 0),
            peak_mb=self.whole.peak_mb,
        )


def _timing(pair: Pair, checked: CheckedPair, metric: Metric, context: Context, *, wait: bool) -> _Timing | None:
    cache, here, dis = context.cache, machine.this_machine(), checked.dis
    # On large frames, libvmaf is slow enough for half as many to drown the clock's noise.
    slow = metric.filter == "libvmaf" and checked.width * checked.height >= 1280 * 720
    frames = min(FRAMES // 2 if slow else FRAMES, checked.frames)
    alike = (checked.ref, dis.codec, dis.width, dis.height, dis.pixfmt, frames)
    key = key_of("timing", here.cpu, here.system, context.ffmpeg_sha256, metric, alike)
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
