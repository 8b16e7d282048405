"""What all the predictors that come from a wrapper's folder have in common."""

import contextlib
import difflib
import functools
from dataclasses import dataclass
from typing import Self

from benchkit.errors import ToolError, UnavailableError
from benchkit.predictors import format1, identity, registry
from benchkit.predictors.base import Predictor
from benchkit.predictors.registry import Wrapper
from benchkit.scoring import models
from benchkit.system.cache import Cache
from benchkit.video import ffmpeg
from benchkit.video.metrics import VMAF
from benchkit.workers.context import Context


@dataclass(frozen=True, kw_only=True)
class Wrapped(Predictor):
    wrapper: Wrapper
    probed: identity.Probed

    @classmethod
    def prepare(cls, wrapper: Wrapper, cache: Cache) -> Self:
        """Raises `UnavailableError`, saying what to set, if the wrapper cannot run here."""
        for name in wrapper.needs:
            if not wrapper.variable(name):
                what = f" to {wrapper.needs[name]}" if isinstance(wrapper.needs, dict) else ""
                raise UnavailableError(f"Set {name}{what}.")
        probed = identity.probe(wrapper, cache)
        found, former = identity.of(wrapper, probed, cache), {}
        with contextlib.suppress(OSError):
            former = identity.contents(format1.undeclared_variables(wrapper), cache, folders=probed.files is None)
        reads_features = wrapper.input == "features"
        metric = wrapper.baseline or (VMAF if reads_features else None)
        if metric and (reason := models.why_not_running(metric, cache)):
            raise UnavailableError(reason)
        # A wrapper for a library of metrics learns these from the library.
        learnt = probed.model_dump(include={"kind", "direction"} - wrapper.declared, exclude_none=True)
        versions = {"wrapper": wrapper.version or found["wrapper"][:12], "ffmpeg": ffmpeg.build(cache).version}
        if "revision" in found:
            versions["revision"] = found["revision"]
        return cls(
            key=wrapper.key,
            about=wrapper.model_copy(update=learnt),
            identity=found,
            former_identity=former | found if former.keys() - found.keys() else None,
            versions=versions | wrapper.concealed(probed.versions),
            notes=_misspellings(wrapper),
            is_users=not wrapper.is_shipped,
            min_side=wrapper.min_side,
            batch=wrapper.batch,
            metric=metric,
            shared=metric,
            reads_features=reads_features,
            wrapper=wrapper,
            probed=probed,
        )

    def on(self, context: Context) -> "Wrapped":
        """A worker's own must be the same as the client's, since the key is the client's."""
        if not context.on_worker:
            return self
        mine = _on_worker(self.key, context)
        if differing := sorted(dict(mine.identity.items() ^ self.identity.items())):
            raise ToolError(f"Its {self.key} differs from the client's in: {', '.join(differing)}.")
        return mine

    def is_unchanged(self, cache: Cache) -> bool:
        try:
            return identity.of(self.wrapper, self.probed, cache) == self.identity
        except UnavailableError:
            return False


def _misspellings(wrapper: Wrapper) -> list[str]:
    """A variant whose variable is misspelt would score just as its parent does."""
    declared = {*wrapper.needs, *wrapper.reads}
    return [
        f"{wrapper.key} sets {name}, which is not in `needs` or `reads`. If that should be {meant}, it has no effect."
        for name in sorted(wrapper.env.keys() - declared)
        for meant in difflib.get_close_matches(name, declared - wrapper.env.keys(), 1, 0.9)
    ]


@functools.lru_cache(maxsize=64)
def _on_worker(key: str, context: Context) -> Wrapped:
    known = registry.find(context.wrappers_dir)
    if key not in known:
        raise ToolError(f"It has no wrapper {key}.")
    try:
        return Wrapped.prepare(known[key], context.cache)
    except UnavailableError as error:
        raise ToolError(f"It cannot run {key}. {error}") from error
