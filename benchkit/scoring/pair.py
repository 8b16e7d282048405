"""Scoring one pair. The command line, Python and the MCP server all come here."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import Field

from benchkit.errors import InputError, ToolError, UnavailableError, unknown
from benchkit.schema import BACKENDS, Alignment, Backend, CheckedPair, Pair, Record
from benchkit.scoring import backends, models
from benchkit.scoring.models import Model
from benchkit.system import machine
from benchkit.system.cache import Cache
from benchkit.video import measure, pairing
from benchkit.video.formats import locate
from benchkit.video.metrics import read_libvmaf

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


def pair_of(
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
    """The geometry applies to raw files; containers state their own."""
    if (width is None) != (height is None):
        raise InputError("Give both width and height, or neither.")
    if frames is not None and frames < 1:
        raise InputError(f"frames must be 1 or more, not {frames}.")
    ref_video, dis_video = (locate(p, width=width, height=height, pixfmt=pixfmt, fps=fps) for p in (ref, dis))
    alignment = Alignment(frame_offset=frame_offset, trim=trim, frame_limit=frames)
    return Pair(ref=ref_video, dis=dis_video, alignment=alignment)


def with_fallback(requested: Backend, on_gpu: Callable[[], Any]) -> Any:
    """What `on_gpu` returns; or None, if it failed and `auto` allows the CPU to take over."""
    try:
        return on_gpu()
    except (ToolError, UnavailableError) as error:
        if requested != "auto":
            raise
        log.warning("%s Using the CPU, as the backend auto allows.", error)
        return None


def score_pair(pair: Pair, model: Model, backend: Backend, cache: Cache) -> PairScore:
    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    used = backends.choose(backend, model)
    cache.check_writable()
    models.need_libvmaf(cache)
    plan = pairing.plan(pair)
    model.check_size(plan.width, plan.height)
    with cache.scratch() as work:
        metric, outcome = model.staged(work), None
        if used != "cpu":
            checked = measure.checked(pair, cache)
            outcome = with_fallback(backend, lambda: backends.score_on(used, pair, checked, model, work, None))
        if outcome:
            path = outcome[0]
        else:
            try:
                measured = measure.measure(pair, plan, [metric], work, threads=machine.cores())
            except ToolError:
                _blame_model(model, cache)
                raise
            used, checked, path = "cpu", measured.pair, measured.logs[metric]
        mean = metric.read(path, checked, checked.frames).score
        written = read_libvmaf(path)
    return PairScore(
        model=str(model.path or model.name),
        backend_requested=backend,
        backend_used=used,
        warnings=list(checked.warnings),
        conversions=list(checked.conversions),
        mismatched_model_warning=models.mismatch([model], [(checked.width, checked.height)]),
        vmaf=mean,
        version=written.get("version"),
        pooled_metrics=written["pooled_metrics"],
        frames=written["frames"],
        pair=checked,
    )


def _blame_model(model: Model, cache: Cache) -> None:
    if reason := models.why_not_loading(model, cache):
        if model.path:
            raise InputError(f"libvmaf cannot load the model file {model.path}. {reason}")
        raise unknown("model", model.name, (known.name for known in models.built_in(cache)))
