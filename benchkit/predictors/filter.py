"""A baseline: a filter of ffmpeg's, which runs in the pass that checks the pair."""

from dataclasses import dataclass

from benchkit.predictors import costs
from benchkit.predictors.base import Job
from benchkit.predictors.wrapped import Wrapped
from benchkit.schema import Pair, Plan, Result
from benchkit.video.measure import Measured
from benchkit.workers.context import Context


@dataclass(frozen=True, kw_only=True)
class Filter(Wrapped):
    def why_not(self, pair: Pair, plan: Plan) -> str | None:
        return super().why_not(pair, plan) or (self.shared.why_not(plan) if self.shared else None)

    def from_pass(self, job: Job, measured: Measured, context: Context) -> Result:
        metric, checked = self.shared, measured.pair
        assert metric is not None  # A wrapper is a filter because it has one.
        backend = "cpu" if metric.filter == "libvmaf" else None
        return job.keep(
            metric.read(measured.logs[metric], checked, checked.frames),
            checked,
            context,
            measured.usage,
            costs.METHOD,
            steps=metric.steps(checked),
            cost=costs.alone(job.pair, checked, metric, context),
            backend_requested=backend,
            backend_used=backend,
        )
