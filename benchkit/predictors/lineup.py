"""Deciding who takes part, and making each one ready."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from benchkit.errors import InputError, UnavailableError, unknown
from benchkit.options import Options, words
from benchkit.predictors import registry
from benchkit.predictors.base import Predictor, Unscored
from benchkit.predictors.encoder import Encoder
from benchkit.predictors.filter import Filter
from benchkit.predictors.function import Function
from benchkit.predictors.gpu import Gpu
from benchkit.predictors.registry import About, Wrapper
from benchkit.predictors.script import Script
from benchkit.predictors.wrapped import Wrapped
from benchkit.scoring import backends, models
from benchkit.system.cache import Cache
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

DEFAULT_TARGET = "vmaf"  # It is also the one wrapper that --backend applies to.


def prepare(wrapper: Wrapper, cache: Cache) -> Wrapped:
    """The wrapper as the kind of predictor that it is. Raises `UnavailableError` if it cannot run here."""
    if wrapper.baseline:
        return Filter.prepare(wrapper, cache)
    if wrapper.kind == "in-encoder":
        return Encoder.prepare(wrapper, cache)
    return Script.prepare(wrapper, cache)


def _keys(names: Iterable[str], known: list[str]) -> list[str]:
    keys = [key for name in names for key in ([name] if name in known else words(name))]
    for key in keys:
        if key not in known:
            raise unknown("competitor", key, known)
    return list(dict.fromkeys(keys))


@dataclass(frozen=True)
class Lineup:
    """`ranked` are the competitors: those `named`, or else the usual ones. Each is prepared when asked for."""

    options: Options
    wrappers: dict[str, Wrapper]
    named: list[str]
    ranked: list[str]
    _pool: Pool
    _prepared: dict[str, Predictor | Unscored]

    @classmethod
    def of(cls, options: Options, pool: Pool) -> "Lineup":
        wrappers = registry.find(options.wrappers_dir)
        if taken := wrappers.keys() & options.functions.keys():
            raise InputError(
                f'{min(taken)} is the key of a wrapper. Rename your function: benchkit.metric(f, name="...").'
            )
        known = [*wrappers, *options.functions]
        named = _keys(options.competitors, known)
        ranked = named or [key for key, wrapper in wrappers.items() if not wrapper.named_only]
        if options.baseline in known and options.baseline not in ranked:
            ranked = [*ranked, options.baseline]
        _keys(options.rescore, known)
        return cls(options, wrappers, named, ranked, pool, {})

    @property
    def known(self) -> list[str]:
        return [*self.wrappers, *self.options.functions]

    def about(self, key: str) -> About:
        found = self._prepared.get(key)
        return found.about if isinstance(found, Predictor) else self.wrappers[key]

    def _prepare(self, key: str, context: Context) -> Predictor | Unscored:
        try:
            return prepare(self.wrappers[key], context.cache)
        except UnavailableError as error:
            return Unscored("unavailable", str(error))

    def prepared(self, keys: Iterable[str]) -> dict[str, Predictor | Unscored]:
        """Each one ready to run, or the reason why it is not. A wrapper is probed once."""
        keys, cache = list(keys), self._pool.context.cache
        new = [key for key in keys if key not in self._prepared]
        folders = [key for key in new if key in self.wrappers]
        found = dict(zip(folders, self._pool.each([partial(self._prepare, key) for key in folders]), strict=True))
        again = _keys(self.options.rescore, self.known)
        for key in new:
            predictor = found.get(key) or Function.prepare(self.options.functions[key], cache)
            if isinstance(predictor, Failure):
                raise InputError(f"{key}: {predictor.message}")
            if isinstance(predictor, Wrapped) and key == DEFAULT_TARGET:
                predictor = self._on_backend(predictor)
            if isinstance(predictor, Predictor) and key in again:
                predictor = replace(predictor, rescore=True)
            self._prepared[key] = predictor
        return {key: self._prepared[key] for key in keys}

    def _on_backend(self, vmaf: Wrapped) -> Predictor:
        requested = self.options.backend
        chosen = backends.choose(requested, models.Model(name=models.DEFAULT))
        if chosen == "cpu":
            return vmaf
        if vmaf.wrapper.folder != vmaf.wrapper.script.parent or not vmaf.wrapper.baseline:
            raise InputError("--backend applies to the shipped vmaf wrapper, which --wrappers-dir replaces.")
        binary = self._pool.context.cache.digest(backends.Binary.find().path)
        return Gpu(**vars(vmaf), requested=requested, chosen=chosen, binary_sha256=binary)

    def encoders(self) -> list[Encoder]:
        """The competitors that make the ladder's clips themselves."""
        wanted = [*self.ranked, self.options.target]
        keys = [key for key, wrapper in self.wrappers.items() if wrapper.kind == "in-encoder" and key in wanted]
        ready = self.prepared(sorted(keys, key=wanted.index))
        return [predictor for predictor in ready.values() if isinstance(predictor, Encoder)]
