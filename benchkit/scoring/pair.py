"""Scoring one pair. The command line, Python and the MCP server all come here."""

import html
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from benchkit.errors import InputError, RefusedError, ToolError, UnavailableError, unknown
from benchkit.schema import Backend, CheckedPair, Pair, Record, Usage, optional
from benchkit.scoring import backends, models
from benchkit.scoring.models import Model
from benchkit.system import machine
from benchkit.system.cache import Cache
from benchkit.video import measure, pairing
from benchkit.video.metrics import read_libvmaf
from benchkit.wording import counted

log = logging.getLogger(__name__)


class Frame(Record):
    frameNum: int
    metrics: dict[str, float | None]


class Provenance(Record):
    """How a pair was scored, and what to doubt about it."""

    model: str
    backend_requested: Backend
    backend_used: Backend
    warnings: list[str]
    conversions: list[str]
    mismatched_model_warning: str | None = optional()


class PairScore(Provenance):
    """libvmaf's `frames` and `pooled_metrics`, unadjusted. `vmaf` is the mean over frames."""

    vmaf: float
    version: str | None = None
    pooled_metrics: dict[str, dict[str, float | None]]
    frames: list[Frame]
    pair: CheckedPair
    videos: SkipJsonSchema[Any] = Field(default=None, exclude=True)  # The `Pair`, for looking at its frames
    model_id: str = ""
    fps: float | None = None  # How fast libvmaf ran, not the video's rate.
    aggregate_metrics: dict[str, float | None] = {}

    @property
    def headline(self) -> str:
        return f"VMAF {self.vmaf:.4f} ({self.model}, {counted(len(self.frames), 'frame')}, {self.backend_used})"

    def __repr__(self) -> str:
        warnings = filter(None, [*self.warnings, self.mismatched_model_warning])
        return "\n".join([self.headline, *(f"Warning: {line}" for line in warnings)])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    __str__ = __repr__


@dataclass(frozen=True)
class Logged:
    """libvmaf's log of a pair, and the backend that really wrote it."""

    log: Path
    pair: CheckedPair
    backend: Backend
    usage: Usage


def vmaf_log(
    pair: Pair,
    model: Model,
    requested: Backend,
    cache: Cache,
    work: Path,
    *,
    threads: int = 1,
    timeout_s: float | None = None,
) -> Logged:
    """On the backend that was asked for. Only `auto` lets the CPU take over from a GPU that fails."""
    backend = backends.choose(requested, model)
    if backend != "cpu":
        checked = measure.checked(pair, cache, timeout_s=timeout_s)
        try:
            path, usage = backends.score_on(backend, pair, checked, model, work, timeout_s)
            return Logged(path, checked, backend, usage)
        except (ToolError, UnavailableError) as error:
            if requested != "auto":
                raise
            log.warning("%s Using the CPU, as the backend auto allows.", error)
    measured = measure.measure(pair, pairing.plan(pair), [model.metric], work, threads=threads, timeout_s=timeout_s)
    return Logged(measured.logs[model.metric], measured.pair, "cpu", measured.usage)


def score_pair(pair: Pair, model: Model, backend: Backend, cache: Cache, *, accepts_faults: bool) -> PairScore:
    backends.choose(backend, model)
    if model.path and not model.path.is_file():
        raise InputError(f"The model file {model.path} does not exist.")
    cache.check_writable()
    models.need_libvmaf(cache)
    plan = pairing.plan(pair)
    model.check_size(plan.width, plan.height)
    with cache.scratch() as work:
        try:
            logged = vmaf_log(pair, model, backend, cache, work, threads=machine.cores())
        except ToolError:
            _blame_model(model, cache)
            raise
        checked = logged.pair
        if checked.faults and not accepts_faults:
            raise RefusedError(checked.refusal)
        mismatches = models.mismatch([model], [(plan.width, plan.height)]), models.rate_mismatch([model], [plan.fps])
        ours = {
            "model": model.label,
            "model_id": model.name,
            "backend_requested": backend,
            "backend_used": logged.backend,
            "warnings": checked.findings,
            "conversions": [*checked.conversions, *model.metric.steps(checked)],
            "mismatched_model_warning": " ".join(filter(None, mismatches)) or None,
            "vmaf": model.metric.read(logged.log, checked, checked.frames).score,
            "pair": checked,
            "videos": pair,
        }
        return PairScore.model_validate(read_libvmaf(logged.log) | ours)


def _blame_model(model: Model, cache: Cache) -> None:
    if reason := models.why_not_running(model.metric, cache):
        if model.path:
            raise InputError(f"libvmaf cannot load the model file {model.path}. {reason}")
        raise unknown("model", model.name, (known.name for known in models.built_in(cache)))
