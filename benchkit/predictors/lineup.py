"""Deciding who takes part, and making each one ready."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from benchkit.errors import InputError, UnavailableError, unknown
from benchkit.options import Options, model_key, words
from benchkit.predictors import gpu, registry
from benchkit.predictors.base import Predictor, Unscored
from benchkit.predictors.encoder import Encoder
from benchkit.predictors.filter import Filter
from benchkit.predictors.function import Function
from benchkit.predictors.recheck import Rechecks
from benchkit.predictors.script import Script
from benchkit.predictors.wrapped import Wrapped
from benchkit.system.cache import Cache
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

DEFAULT_TARGET = "vmaf"  # It is also the one wrapper that --backend applies to.


def prepare(wrapper: registry.Wrapper, cache: Cache) -> Wrapped:
    """The wrapper as the kind of predictor that it is. Raises `UnavailableError` if it cannot run here."""
    if wrapper.baseline:
        return Filter.prepare(wrapper, cache)
    if wrapper.kind == "in-encoder":
        return Encoder.prepare(wrapper, cache)
    return Script.prepare(wrapper, cache)


class Lineup:
    """`ranked` are the competitors: those `named`, or else the usual ones. Each is prepared when asked for.

    A model's file is tried at once, so that a bad one is refused before any long work.
    """

    def __init__(self, options: Options, pool: Pool) -> None:
        self.options, self.pool, self.rechecks = options, pool, Rechecks()
        self.wrappers = registry.find(options.wrappers_dir)
        if taken := self.wrappers.keys() & options.functions.keys():
            raise InputError(
                f'{min(taken)} is the key of a wrapper. Rename your function: benchkit.metric(f, name="...").'
            )
        self.target, baseline = (name and model_key(name) for name in (options.target, options.baseline))
        models = self._add_model_files(filter(None, (*options.competitors, options.target, options.baseline)))
        self.known = [*self.wrappers, *options.functions]
        self.named, self._rescored = self._keys(options.competitors), self._keys(options.rescore)
        self.ranked = self.named or [key for key, wrapper in self.wrappers.items() if not wrapper.named_only]
        if baseline in self.known and baseline not in self.ranked:
            self.ranked = [*self.ranked, baseline]
        self._prepared: dict[str, Predictor | Unscored] = {}
        if problems := [found.message for found in self.prepared(models).values() if isinstance(found, Unscored)]:
            raise InputError("\n".join(problems))

    def _add_model_files(self, names: Iterable[str]) -> list[str]:
        """Returns their keys."""
        models = [registry.of_model_file(name) for name in dict.fromkeys(names) if model_key(name) != name]
        for model in models:
            if model.key in (*self.wrappers, *self.options.functions):
                raise InputError(
                    f"Two competitors would be called {model.key}. Rename {model.model_file} and its sidecar."
                )
            self.wrappers[model.key] = model
        return [model.key for model in models]

    def _keys(self, names: Iterable[str]) -> list[str]:
        keys = [key for name in map(model_key, names) for key in ([name] if name in self.known else words(name))]
        for key in keys:
            if key not in self.known:
                raise unknown("competitor", key, self.known)
        return list(dict.fromkeys(keys))

    def about(self, key: str) -> registry.About:
        found = self._prepared.get(key)
        return found.about if isinstance(found, Predictor) else self.wrappers[key]

    def _prepare(self, key: str, context: Context) -> Predictor | Unscored:
        try:
            if key in self.wrappers:
                return prepare(self.wrappers[key], context.cache)
            return Function.prepare(self.options.functions[key], context.cache)
        except UnavailableError as error:
            return Unscored("unavailable", str(error))

    def prepared(self, keys: Iterable[str]) -> dict[str, Predictor | Unscored]:
        """Each one ready to run, or the reason why it is not. A wrapper is probed once."""
        keys = list(dict.fromkeys(keys))
        new = [key for key in keys if key not in self._prepared]
        for key, found in zip(new, self.pool.each([partial(self._prepare, key) for key in new]), strict=True):
            if isinstance(found, Failure):
                raise InputError(f"{key}: {found.message}")
            if isinstance(found, Wrapped) and key == DEFAULT_TARGET:
                found = gpu.on_backend(found, self.options.backend, self.pool.context.cache)
            if isinstance(found, Predictor) and key in self._rescored:
                found = replace(found, rescore=True)
            self._prepared[key] = found
        return {key: self._prepared[key] for key in keys}

    def encoders(self) -> list[Encoder]:
        """The competitors that make the ladder's clips themselves."""
        wanted = [key for key in (*self.ranked, self.target) if key in self.wrappers]
        ready = self.prepared(key for key in wanted if self.wrappers[key].kind == "in-encoder")
        return [predictor for predictor in ready.values() if isinstance(predictor, Encoder)]
