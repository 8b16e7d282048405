"""What all the predictors that come from a wrapper's folder have in common."""

import functools
from dataclasses import dataclass, replace
from typing import Self

from benchkit.errors import ToolError, UnavailableError
from benchkit.predictors import identity, registry
from benchkit.predictors.base import Predictor
from benchkit.predictors.identity import Probed
from benchkit.predictors.registry import Wrapper
from benchkit.scoring import models
from benchkit.system.cache import Cache
from benchkit.video import ffmpeg
from benchkit.video.metrics import Metric
from benchkit.workers.context import Context


@dataclass(frozen=True, kw_only=True)
class Wrapped(Predictor):
    wrapper: Wrapper
    probed: Probed

    @classmethod
    def prepare(cls, wrapper: Wrapper, cache: Cache) -> Self:
        """Raises `UnavailableError`, saying what to set, if the wrapper cannot run here."""
        for name in wrapper.needs:
            if not wrapper.variable(name):
                what = f" to {wrapper.needs[name]}" if isinstance(wrapper.needs, dict) else ""
                raise UnavailableError(f"Set {name}{what}.")
        probed = identity.probe(wrapper, cache)
        found = identity.of(wrapper, probed, cache)
        if wrapper.shared and (reason := models.why_not_running(wrapper.shared, cache)):
            raise UnavailableError(reason)
        # A wrapper for a library of metrics learns these from the library.
        learnt = probed.model_dump(include={"kind", "direction"} - wrapper.declared, exclude_none=True)
        versions = {"wrapper": wrapper.version or found["wrapper"][:12], "ffmpeg": ffmpeg.build(cache).version}
        versions |= {"revision": found["revision"]} if "revision" in found else {}
        notes = [
            f"{wrapper.key}: benchkit cannot tell what {name} names in run.sh, so a change to it goes unnoticed. "
            f"Name that file under [env] in wrapper.toml, or give --rescore {wrapper.key} after a change."
            for name in identity.unresolved(wrapper)
        ]
        notes += [
            f"{wrapper.key} sets {name}, which its scripts do not mention. If that should be {meant}, it has no effect."
            for name, meant in identity.misspelt(wrapper).items()
        ]
        return cls(
            key=wrapper.key,
            about=wrapper.model_copy(update=learnt),
            identity=found,
            versions=versions | wrapper.concealed(probed.versions),
            notes=tuple(notes),
            min_side=wrapper.min_side,
            batch=wrapper.batch,
            wrapper=wrapper,
            probed=probed,
        )

    @functools.cached_property
    def shared(self) -> Metric | None:
        return self.wrapper.shared

    @property
    def may_be_stale(self) -> bool:
        return not identity.is_declared(self.wrapper)

    def here(self, context: Context) -> Self:
        """The client's wrapper as this machine has it. It must be the same, since the key is the client's."""
        if not context.on_worker:
            return self
        mine = _on_worker(self.key, context)
        if differing := [name for name, value in mine.identity.items() if self.identity.get(name) != value]:
            raise ToolError(f"Its {self.key} differs from the client's in: {', '.join(differing)}.")
        return replace(self, wrapper=mine.wrapper, probed=mine.probed)

    def is_unchanged(self, context: Context) -> bool:
        here = self.here(context)
        try:
            now = identity.of(here.wrapper, here.probed, context.cache)
        except UnavailableError:
            return False
        return now | {identity.INFERRED: ""} == self.identity | {identity.INFERRED: ""}


@functools.lru_cache(maxsize=64)
def _on_worker(key: str, context: Context) -> Wrapped:
    known = registry.find(context.wrappers_dir)
    if key not in known:
        raise ToolError(f"It has no wrapper {key}.")
    try:
        return Wrapped.prepare(known[key], context.cache)
    except UnavailableError as error:
        raise ToolError(f"It cannot run {key}. {error}") from error
