"""What a metric would cost alone, when it was in fact computed in a shared pass."""

from benchkit.schema import CheckedPair, Pair, Record, Usage
from benchkit.system import machine
from benchkit.system.cache import key_of
from benchkit.video import measure
from benchkit.video.metrics import Metric
from benchkit.workers.context import Context

FRAMES = 24
METHOD = f"its CPU time alone, with decoding, on up to {FRAMES} frames of a like clip; scaled by length"
WITH_WRAPPER = f"the wrapper's call, or its turn in a batch, plus the libvmaf pass ({METHOD})"


class _Timing(Record):
    """Two points, so that start-up is counted once and not for every `frames` frames."""

    frames: int
    first: Usage
    whole: Usage

    def scaled(self, frames: int) -> Usage:
        """With a core to itself it would take its CPU time. The clock also counts the wait for a core."""
        first, whole = self.first.cpu_s or 0, self.whole.cpu_s or 0
        # On a noisy machine the first point can come out above the second.
        per_frame_s = max(whole - first, whole / 10) / max(1, self.frames - 1)
        cpu_s = whole + per_frame_s * (frames - self.frames)
        return Usage(wall_s=cpu_s, cpu_s=cpu_s, peak_mb=self.whole.peak_mb)


def timing(pair: Pair, checked: CheckedPair, metric: Metric, context: Context, *, wait: bool) -> _Timing | None:
    """Clips that are alike share one. It is None only if another job is taking it, and `wait` is not set."""
    cache, here, dis = context.cache, machine.this_machine(), checked.dis
    # On large frames, libvmaf is slow enough for half as many to drown the clock's noise.
    slow = metric.filter == "libvmaf" and checked.width * checked.height >= 1280 * 720
    frames = min(FRAMES // 2 if slow else FRAMES, checked.frames)
    alike = (checked.ref, dis.codec, dis.width, dis.height, dis.pixfmt, frames)
    scored = (checked.width, checked.height, metric.pixfmt(checked), pair.alignment)
    key = key_of("timing", here.cpu, here.system, context.ffmpeg_sha256, metric, alike, scored)
    with cache.lock(key, wait=wait) as held:
        known = cache.get("timings", key, _Timing)
        if held and not known:
            with cache.scratch() as work:
                first, whole = (measure.alone(pair, checked, metric, n, work, context.timeout_s) for n in (1, frames))
            known = _Timing(frames=frames, first=first, whole=whole)
            cache.put("timings", key, known)
        return known


def alone(pair: Pair, checked: CheckedPair, metric: Metric, context: Context) -> Usage:
    known = timing(pair, checked, metric, context, wait=True)
    assert known
    return known.scaled(checked.frames)
