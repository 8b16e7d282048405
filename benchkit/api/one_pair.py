"""VMAF of one pair, and the models and backends for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchkit.api.arguments import Place
from benchkit.errors import InputError, unknown
from benchkit.options import Options
from benchkit.schema import BACKENDS, Alignment, Backend, Pair
from benchkit.system.cache import Cache

if TYPE_CHECKING:
    from benchkit.scoring.pair import PairScore
    from benchkit.scoring.worst import WorstFrames


def score(
    ref: Place,
    dis: Place,
    *,
    model: Place = "vmaf_v0.6.1",
    backend: Backend = "auto",
    width: int | None = None,
    height: int | None = None,
    pixfmt: str | None = None,
    fps: float | None = None,
    frame_offset: int = 0,
    trim: bool = False,
    frames: int | None = None,
    accept: str | Sequence[str] = (),
    cache_dir: Place | None = None,
    **misspelt: Any,
) -> PairScore:
    """VMAF of one pair of videos or pictures.

    Parameters
    ----------
    ref, dis
        The reference and the distorted clip.
    model
        A name from `list_models`, or a model file.
    backend
        A name from `list_backends`. Only "auto" may fall back to the CPU.
    width, height, pixfmt, fps
        Of raw video, if its name does not state them.
    frame_offset, trim, frames
        Pair distorted frame n with reference frame n + `frame_offset`; stop at the shorter clip; or after `frames`.
    accept
        "pairs" scores a pair that the pixel checks refuse.
    cache_dir
        By default $BENCHKIT_CACHE_DIR, or ~/.cache/benchkit.

    Examples
    --------
    >>> benchkit.score("ref.y4m", "dis.mp4").vmaf
    """
    from benchkit.scoring.models import Model
    from benchkit.scoring.pair import score_pair
    from benchkit.video import pairing
    from benchkit.video.formats import locate

    for name in misspelt:
        raise unknown("option", name, score.__kwdefaults__ or ())
    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    if (width is None) != (height is None):
        raise InputError("Give both width and height, or neither.")
    if frames is not None and frames < 1:
        raise InputError(f"frames must be 1 or more, not {frames}.")
    accepts_faults = "pairs" in Options.of(accept=accept).accept
    reference, distorted = (locate(path, width=width, height=height, pixfmt=pixfmt, fps=fps) for path in (ref, dis))
    alignment = Alignment(frame_offset=frame_offset, trim=trim, frame_limit=frames)
    pair = Pair(ref=reference, dis=distorted, alignment=alignment)
    if width and not (reference.raw or distorted.raw):
        plan = pairing.plan(pair)
        if (width, height) != (plan.width, plan.height):
            raise InputError(
                f"A width and height of {width}x{height} were given, but they are for raw video. These videos state "
                f"their own size, and are compared at the reference's, {plan.width}x{plan.height}."
            )
    return score_pair(pair, Model.named(model), backend, Cache.at(cache_dir), accepts_faults=accepts_faults)


def describe_worst_frames(ref: Place, dis: Place, *, n: int = 5, **options: Any) -> WorstFrames:
    """The `n` frames of a pair with the lowest VMAF, each with a PNG and a description. It takes `score`'s options.

    Examples
    --------
    >>> benchkit.describe_worst_frames("ref.y4m", "dis.mp4", n=3).frames[0].png
    """
    from benchkit.scoring.worst import worst_frames

    return worst_frames(score(ref, dis, **options), n, Cache.at(options.get("cache_dir")))


def list_backends() -> dict[Backend, str | None]:
    """For each backend, None if it has been seen to work, else the reason why it is not available.

    Examples
    --------
    >>> benchkit.list_backends()["cuda"]
    """
    from benchkit.scoring import backends

    return {name: backends.why_unavailable(name) for name in BACKENDS if name != "auto"}


def list_models(cache_dir: Place | None = None) -> list[dict[str, str | None]]:
    """The built-in VMAF models that load, each with its resolution class.

    Examples
    --------
    >>> [model["name"] for model in benchkit.list_models()]
    """
    from benchkit.scoring import models

    return [{"name": model.name, "resolution": model.resolution} for model in models.built_in(Cache.at(cache_dir))]
