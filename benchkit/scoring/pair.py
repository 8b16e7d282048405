"""Scoring one pair. The command line, Python and the MCP server all come here."""

import html
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from benchkit.errors import InputError, RefusedError, ToolError, UnavailableError, unknown
from benchkit.options import Options
from benchkit.schema import BACKENDS, Alignment, Backend, CheckedPair, Pair, Plan, Record, Usage
from benchkit.scoring import backends, models
from benchkit.scoring.models import Model
from benchkit.system import machine
from benchkit.system.cache import Cache
from benchkit.video import measure, pairing
from benchkit.video.formats import locate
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
    mismatched_model_warning: str | None = Field(default=None, exclude_if=lambda warning: warning is None)


class PairScore(Provenance):
    """libvmaf's `frames` and `pooled_metrics`, unadjusted. `vmaf` is the mean over frames."""

    vmaf: float
    version: str | None
    pooled_metrics: dict[str, dict[str, float | None]]
    frames: list[Frame]
    pair: CheckedPair
    model_id: str = ""
    fps: float | None = None  # How fast libvmaf ran, not the video's rate.
    aggregate_metrics: dict[str, float | None] = {}

    def __repr__(self) -> str:
        headline = f"VMAF {self.vmaf:.4f} ({self.model}, {counted(len(self.frames), 'frame')}, {self.backend_used})"
        warnings = filter(None, [*self.warnings, self.mismatched_model_warning])
        return "\n".join([headline, *(f"Warning: {line}" for line in warnings)])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    __str__ = __repr__


def named_pair(
    ref: str | Path,
    dis: str | Path,
    *,
    width: int | None = None,
    height: int | None = None,
    pixfmt: str | None = None,
    fps: float | None = None,
    frame_offset: int = 0,
    trim: bool = False,
    frames: int | None = None,
) -> Pair:
    """The pair that `score` is given. The geometry applies to raw files; containers state their own."""
    if (width is None) != (height is None):
        raise InputError("Give both width and height, or neither.")
    if frames is not None and frames < 1:
        raise InputError(f"frames must be 1 or more, not {frames}.")
    ref_video, dis_video = (locate(p, width=width, height=height, pixfmt=pixfmt, fps=fps) for p in (ref, dis))
    alignment = Alignment(frame_offset=frame_offset, trim=trim, frame_limit=frames)
    return Pair(ref=ref_video, dis=dis_video, alignment=alignment)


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


def _check_size(pair: Pair, plan: Plan, size: tuple[int | None, int | None]) -> None:
    """A size is for raw video. Where there is none, it must be the reference's own, since nothing is scaled to it."""
    if size[0] and not (pair.dis.raw or (pair.ref and pair.ref.raw)) and size != (plan.width, plan.height):
        raise InputError(
            f"A width and height of {size[0]}x{size[1]} were given, but they are for raw video. These videos state "
            f"their own size, and are compared at the reference's, {plan.width}x{plan.height}."
        )


def score_pair(
    pair: Pair,
    model: Model,
    backend: Backend,
    cache: Cache,
    *,
    size: tuple[int | None, int | None] = (None, None),
    accept: str | Sequence[str] = (),
) -> PairScore:
    accepts_faults = "pairs" in Options.of(accept=accept).accept
    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    backends.choose(backend, model)
    model.check_exists()
    cache.check_writable()
    models.need_libvmaf(cache)
    plan = pairing.plan(pair)
    _check_size(pair, plan, size)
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
        mean = model.metric.read(logged.log, checked, checked.frames).score
        written = read_libvmaf(logged.log)
    mismatches = [
        models.mismatch([model], [(checked.width, checked.height)]),
        models.rate_mismatch([model], [plan.fps]),
    ]
    return PairScore(
        model=model.label,
        model_id=model.name,
        backend_requested=backend,
        backend_used=logged.backend,
        warnings=checked.findings,
        conversions=[*checked.conversions, *model.metric.steps(checked)],
        mismatched_model_warning=" ".join(filter(None, mismatches)) or None,
        vmaf=mean,
        version=written.get("version"),
        fps=written.get("fps"),
        pooled_metrics=written["pooled_metrics"],
        aggregate_metrics=written.get("aggregate_metrics", {}),
        frames=written["frames"],
        pair=checked,
    )


def _blame_model(model: Model, cache: Cache) -> None:
    if reason := models.why_not_running(model.metric, cache):
        if model.path:
            raise InputError(f"libvmaf cannot load the model file {model.path}. {reason}")
        raise unknown("model", model.name, (known.name for known in models.built_in(cache)))
