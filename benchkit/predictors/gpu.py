"""VMAF on a GPU, through the user's `vmaf` binary."""

from dataclasses import replace
from typing import NamedTuple

from benchkit.errors import InputError, ToolError, UnavailableError
from benchkit.predictors import costs
from benchkit.predictors.base import CheckedJob, Outcome
from benchkit.predictors.wrapped import Wrapped
from benchkit.schema import Backend
from benchkit.scoring import backends, models
from benchkit.scoring.pair import vmaf_log
from benchkit.system.cache import Cache
from benchkit.video import export
from benchkit.video.metrics import VMAF
from benchkit.workers.context import Context

_MODEL = models.Model(name=models.DEFAULT)


class _Choice(NamedTuple):
    """`chosen` is the backend that `requested` came to, and `binary_sha256` the binary that offers it."""

    requested: Backend
    chosen: Backend
    binary_sha256: str


class Gpu(Wrapped):
    backend: _Choice

    def disk_bytes(self, job: CheckedJob, context: Context) -> int:
        """The binary reads both videos twice, the second time as a control on the CPU."""
        return 2 * job.checked.frames * export.frame_bytes("y4m", job.checked)

    def score(self, job: CheckedJob, context: Context) -> Outcome:
        cache, (requested, chosen, binary_sha256) = context.cache, self.backend
        try:
            backends.choose(chosen, _MODEL)
            if cache.digest(backends.Binary.find().path) != binary_sha256:
                raise ToolError("VMAF_BIN is not the binary that the run began with.")
            with cache.scratch() as work:
                logged = vmaf_log(job.pair, _MODEL, requested, cache, work, timeout_s=context.timeout_s)
                scores = VMAF.read(logged.log, job.checked, job.checked.frames)
        except UnavailableError as error:  # It worked when the run began, so this is a failure.
            raise ToolError(error) from error
        cost, method = logged.usage, f"VMAF_BIN's whole call on {logged.backend}, with decoding"
        if logged.backend == "cpu":
            cost, method = costs.alone(job.pair, job.checked, VMAF, context), costs.METHOD
        return job.keep(
            scores, logged.usage, method, context, cost=cost, backend_requested=requested, backend_used=logged.backend
        )


def on_backend(vmaf: Wrapped, requested: Backend, cache: Cache) -> Wrapped:
    chosen = backends.choose(requested, _MODEL)
    if chosen == "cpu":
        return vmaf
    if vmaf.is_users or vmaf.wrapper.extends:
        raise InputError("--backend applies to the shipped vmaf wrapper, which --wrappers-dir replaces.")
    choice = _Choice(requested, chosen, cache.digest(backends.Binary.find().path))
    return replace(Gpu(**vars(vmaf)), shared=None, backend=choice)
