"""VMAF on a GPU, through the user's `vmaf` binary."""

from dataclasses import dataclass

from benchkit.errors import ToolError, UnavailableError
from benchkit.predictors import costs
from benchkit.predictors.base import Job, Outcome
from benchkit.predictors.wrapped import Wrapped
from benchkit.schema import Backend, CheckedPair
from benchkit.scoring import backends, models
from benchkit.scoring.pair import vmaf_log
from benchkit.video import export
from benchkit.video.metrics import VMAF, Metric
from benchkit.workers.context import Context


@dataclass(frozen=True, kw_only=True)
class Gpu(Wrapped):
    """`chosen` is the backend that `requested` came to, and `binary_sha256` the binary that offers it."""

    requested: Backend
    chosen: Backend
    binary_sha256: str

    @property
    def shared(self) -> None:
        return None

    @property
    def metric(self) -> Metric:
        return VMAF

    @property
    def backend(self) -> object:
        return [self.requested, self.chosen, self.binary_sha256]

    def disk_bytes(self, job: Job, checked: CheckedPair, context: Context) -> int:
        """The binary reads both videos twice, the second time as a control on the CPU."""
        return 2 * checked.frames * export.frame_bytes("y4m", checked)

    def score(self, job: Job, checked: CheckedPair, context: Context) -> Outcome:
        model, cache = models.Model(name=models.DEFAULT), context.cache
        try:
            backends.choose(self.chosen, model)
            if cache.digest(backends.Binary.find().path) != self.binary_sha256:
                raise ToolError("VMAF_BIN is not the binary that the run began with.")
            with cache.scratch() as work:
                logged = vmaf_log(job.pair, model, self.requested, cache, work, timeout_s=context.timeout_s)
                scores = VMAF.read(logged.log, checked, checked.frames)
        except UnavailableError as error:  # It worked when the run began, so this is a failure.
            raise ToolError(error) from error
        cost, method = logged.usage, f"VMAF_BIN's whole call on {logged.backend}, with decoding"
        if logged.backend == "cpu":
            cost, method = costs.alone(job.pair, checked, VMAF, context), costs.METHOD
        used = {"backend_requested": self.requested, "backend_used": logged.backend}
        return job.keep(scores, checked, context, logged.usage, method, steps=[], cost=cost, **used)
