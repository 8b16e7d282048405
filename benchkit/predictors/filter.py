"""A baseline: a filter of ffmpeg's, which runs in the pass that checks the pair."""

from benchkit.predictors import costs
from benchkit.predictors.base import CheckedJob
from benchkit.predictors.wrapped import Wrapped
from benchkit.schema import Result
from benchkit.video.measure import Measured
from benchkit.workers.context import Context


class Filter(Wrapped):
    def from_pass(self, job: CheckedJob, measured: Measured, context: Context) -> Result:
        metric, checked = self.shared, job.checked
        assert metric  # A wrapper is a filter because it has one.
        backend = "cpu" if metric.filter == "libvmaf" else None
        return job.keep(
            metric.read(measured.logs[metric], checked, checked.frames),
            measured.usage,
            costs.METHOD,
            context,
            metric.steps(checked),
            cost=costs.alone(job.pair, checked, metric, context),
            backend_requested=backend,
            backend_used=backend,
        )
