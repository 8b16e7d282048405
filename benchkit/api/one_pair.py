"""VMAF of one pair, and the models and backends for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from benchkit.api.arguments import Place
from benchkit.errors import unknown
from benchkit.schema import BACKENDS, Backend
from benchkit.system.cache import Cache

if TYPE_CHECKING:
    from benchkit.scoring.pair import PairScore
    from benchkit.scoring.worst import WorstFrames


def _refuse_unknown(options: Mapping[str, Any], function: Callable[..., Any]) -> None:
    for name in options:
        raise unknown("option", name, list(inspect.signature(function).parameters)[:-1])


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
    from benchkit.scoring.pair import named_pair, score_pair

    _refuse_unknown(misspelt, score)
    pair = named_pair(
        ref,
        dis,
        width=width,
        height=height,
        pixfmt=pixfmt,
        fps=fps,
        frame_offset=frame_offset,
        trim=trim,
        frames=frames,
    )
    return score_pair(pair, Model.named(model), backend, Cache.at(cache_dir), size=(width, height), accept=accept)


def describe_worst_frames(
    ref: Place,
    dis: Place,
    *,
    n: int = 5,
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
) -> WorstFrames:
    """The `n` frames of a pair with the lowest VMAF, each with a PNG and a description. The rest is as for `score`.

    Examples
    --------
    >>> benchkit.describe_worst_frames("ref.y4m", "dis.mp4", n=3).frames[0].png
    """
    from benchkit.scoring.models import Model
    from benchkit.scoring.pair import named_pair, score_pair
    from benchkit.scoring.worst import WorstFrames

    _refuse_unknown(misspelt, describe_worst_frames)
    pair = named_pair(
        ref,
        dis,
        width=width,
        height=height,
        pixfmt=pixfmt,
        fps=fps,
        frame_offset=frame_offset,
        trim=trim,
        frames=frames,
    )
    cache = Cache.at(cache_dir)
    scored = score_pair(pair, Model.named(model), backend, cache, size=(width, height), accept=accept)
    return WorstFrames.of(pair, scored, n, cache)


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
