"""A wrapper made ready: probed, identified by what it declares, and found again on a worker."""

import contextlib
import difflib
import functools
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from benchkit.errors import InputError, ToolError, UnavailableError, explain
from benchkit.predictors import format1, protocol
from benchkit.predictors.base import Predictor
from benchkit.predictors.registry import Wrapper, find, of_model_file
from benchkit.schema import Direction, Kind, Plan, Record
from benchkit.scoring import models
from benchkit.system import files, process
from benchkit.system.cache import Cache, key_of
from benchkit.video import colour, ffmpeg, metrics
from benchkit.workers.context import Context

_OF_EVERY_WRAPPER = ("wrapper", "ffmpeg", "extends")  # Parts of an identity
_PROBE_S = 900  # A probe may have to download a model.


class Probed(Record):
    """The answer to `run.sh --probe`."""

    versions: dict[str, str] = {}
    files: list[Path] | None = None
    kind: Kind | None = None
    direction: Direction | None = None


def _probe(wrapper: Wrapper, cache: Cache) -> Probed:
    if not wrapper.probe:
        return Probed()
    environment = protocol.environment(cache) | wrapper.env
    done = process.run(["bash", wrapper.script, "--probe"], env=environment, timeout_s=_PROBE_S)
    if done.returncode:
        raise UnavailableError(protocol.last_words(done, wrapper) or f"`run.sh --probe` {done.ending} with no message.")
    try:
        return Probed.model_validate_json(done.stdout.strip().rsplit("\n", 1)[-1] or "{}")
    except ValidationError as error:
        raise UnavailableError(f"`run.sh --probe` printed a bad answer: {protocol.problem(error, wrapper)}.") from None


def _contents(variables: Iterable[tuple[str, str]], cache: Cache, *, folders: bool) -> dict[str, str]:
    """For each variable, the content of the program, file or folder that it names, or else its value.

    os.path is used because a value may be too long for a path.
    """
    found = {}
    for name, value in variables:
        path = Path(shutil.which(value) or value).absolute()
        if os.path.isfile(path):  # noqa: PTH113
            found[name] = cache.digest(path)
        elif not os.path.isdir(value):  # noqa: PTH112
            found[name] = value
        elif folders:
            found[name] = cache.contents(files.tree(path))
    return found


def _identity(wrapper: Wrapper, probed: Probed, cache: Cache) -> dict[str, str]:
    """What it declares to decide its scores. The names are in users' cache keys, and must not change."""
    metric = wrapper.ffmpeg
    declared = [(name, value) for name in wrapper.variables if (value := wrapper.variable(name))]
    try:
        own, *parents = (format1.as_released(cache.contents(files.tree(folder))) for folder in wrapper.folders)
        parts = {
            "wrapper": own,
            "ffmpeg": cache.digest(ffmpeg.executable()),
            "extends": parents and key_of(parents),
            "tool files": probed.files and cache.contents(probed.files),
            "model file": metric and metric.model_file and cache.digest(metric.model_file),
            "revision": metric and metric.revision,
            "RGB conversion": wrapper.input in ("rgb", "tiff") and colour.RGB_RECIPE,
        }
        variables = _contents(declared, cache, folders=probed.files is None)
        variables |= _contents(wrapper.env.items(), cache, folders=True)
    except (FileNotFoundError, PermissionError, IsADirectoryError, InputError) as error:
        raise UnavailableError(f"A file it needs cannot be read. {wrapper.concealed(explain(error))}") from None
    return {name: str(part) for name, part in parts.items() if part} | variables | probed.versions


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
        probed = _probe(wrapper, cache)
        found, former = _identity(wrapper, probed, cache), {}
        with contextlib.suppress(OSError):
            former = _contents(format1.undeclared_variables(wrapper), cache, folders=probed.files is None)
        reads_features = wrapper.input == "features"
        metric = wrapper.baseline or (metrics.VMAF if reads_features else None)
        if metric and (reason := models.why_not_running(metric, cache)):
            raise UnavailableError(reason)
        # A wrapper for a library of metrics learns these from the library.
        learnt = probed.model_dump(include={"kind", "direction"} - wrapper.declared, exclude_none=True)
        versions = {"wrapper": wrapper.version or found["wrapper"][:12], "ffmpeg": ffmpeg.build(cache).version}
        if "revision" in found:
            versions["revision"] = found["revision"]
        # Only hashes of files count here: the hash of a variable's short value would give it away.
        if hashes := [part for name, part in found.items() if len(part) == 64 and name not in _OF_EVERY_WRAPPER]:
            versions["files"] = key_of(hashes)[:16]
        return cls(
            key=wrapper.key,
            about=wrapper.model_copy(update=learnt),
            identity=found,
            former_identities=[former | found] if former.keys() - found.keys() else [],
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
        mine = _on_worker(self.key, self.wrapper.model_file, context)
        if differing := sorted(dict(mine.identity.items() ^ self.identity.items())):
            raise ToolError(f"Its {self.key} differs from the client's in: {', '.join(differing)}.")
        return mine

    def is_unchanged(self, context: Context) -> bool:
        here = self.on(context)
        try:
            return _identity(here.wrapper, here.probed, context.cache) == self.identity
        except UnavailableError:
            return False

    def call(
        self, flags: protocol.Flags, work: Path, context: Context, plan: Plan | None = None, on_tick: Any = None
    ) -> tuple[list[str], process.Finished]:
        """Run its run.sh, with `work` as its temporary folder. Returns the command too."""
        wrapper = self.on(context).wrapper
        words = ["bash", str(wrapper.script)]
        for name, value in flags.items():
            words += [f"--{name}", str(value)]
        environment = protocol.environment(context.cache, work, plan) | wrapper.env
        return words, process.run(words, env=environment, timeout_s=context.timeout_s, on_tick=on_tick)


def _misspellings(wrapper: Wrapper) -> list[str]:
    """A variant whose variable is misspelt would score just as its parent does."""
    declared = set(wrapper.variables)
    return [
        f"{wrapper.key} sets {name}, which is not in `needs` or `reads`. If that should be {meant}, it has no effect."
        for name in sorted(wrapper.env.keys() - declared)
        for meant in difflib.get_close_matches(name, declared - wrapper.env.keys(), 1, 0.9)
    ]


@functools.lru_cache(maxsize=64)
def _on_worker(key: str, model_file: str | None, context: Context) -> Wrapped:
    known = {key: of_model_file(model_file)} if model_file else find(context.wrappers_dir)
    if key not in known:
        raise ToolError(f"It has no wrapper {key}.")
    try:
        return Wrapped.prepare(known[key], context.cache)
    except UnavailableError as error:
        raise ToolError(f"It cannot run {key}. {error}") from error
