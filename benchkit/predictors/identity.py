"""Everything about a wrapper that could change its scores. It is part of each job's cache key."""

import difflib
import logging
import os
import re
import shutil
import tomllib
from pathlib import Path

from pydantic import ValidationError, ValidatorFunctionWrapHandler, field_validator

from benchkit.errors import InputError, UnavailableError, explain
from benchkit.predictors import protocol, weights
from benchkit.predictors.registry import Wrapper
from benchkit.predictors.run_sh import NAMES_MODEL, OURS, OWN, RunSh
from benchkit.schema import Direction, Kind, Record
from benchkit.system import files, privacy, process, shipped
from benchkit.system.cache import Cache, key_of
from benchkit.video import colour, ffmpeg

log = logging.getLogger(__name__)
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z)?sh|matlab|octave|Rscript|julia|node|java|perl|uv|conda|docker")

INFERRED = "weights that its files name"  # One of them may really be its output.
_PROBE_S = 900  # A probe may have to download a model.


class Probed(Record):
    """The answer to `run.sh --probe`."""

    versions: dict[str, str] = {}
    files: list[Path] | None = None
    kind: Kind | None = None
    direction: Direction | None = None

    @field_validator("kind", "direction", mode="wrap")
    @classmethod
    def _if_ours(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """A released probe may use these keys for something else."""
        try:
            return validate(value)
        except ValidationError:
            said = privacy.concealed(value)
            log.warning("A probe answered %r, which is no kind or direction that benchkit knows. It is not used.", said)
            return None


def probe(wrapper: Wrapper, cache: Cache) -> Probed:
    if not wrapper.probe:
        return Probed()
    done = process.run(
        ["bash", wrapper.script, "--probe"], env=protocol.environment(cache) | wrapper.env, timeout_s=_PROBE_S
    )
    if done.returncode:
        raise UnavailableError(protocol.last_words(done, wrapper) or f"`run.sh --probe` {done.ending} with no message.")
    try:
        return Probed.model_validate_json(done.stdout.strip().rsplit("\n", 1)[-1] or "{}")
    except ValidationError as error:
        problem = protocol.problem_in(error, wrapper)
        raise UnavailableError(f"`run.sh --probe` printed a bad answer: {problem}.") from None


def _named(value: str, cache: Cache, *, folders: bool = True) -> str | None:
    """The content of the program, files or folder that a value names, or else the value itself."""
    path = shutil.which(value) or value
    if os.path.isfile(path):  # noqa: PTH113 (a value may be too long for a path)
        return weights.digest(Path(path), cache)
    if os.path.isdir(path):  # noqa: PTH112
        return cache.contents(files.tree(Path(path))) if folders else None
    if several := weights.several(value):
        return key_of([weights.digest(file, cache) for file in several])
    return value


def _declared_files(wrapper: Wrapper, probed: Probed) -> set[Path]:
    values = filter(None, map(wrapper.variable, (*wrapper.needs, *wrapper.reads, *wrapper.env)))
    return {*map(Path, values), *(probed.files or ())}


def _variables(script: RunSh, probed: Probed, cache: Cache) -> dict[str, str | None]:
    """Without wrapper.toml nothing is declared, but a program or a model surely matters. Other files may be logs."""
    wrapper, folders = script.wrapper, probed.files is None
    listed = [*wrapper.needs, *wrapper.reads, *filter(NAMES_MODEL.fullmatch, script.mentioned)]
    found: dict[str, str | None] = {}
    for name in dict.fromkeys([*listed, *script.mentioned]):
        default = script.defaults.get(name, "").strip("\"'")
        value = wrapper.variable(name) or (
            default if re.fullmatch(r"[\w./+-]+", default) and OWN not in default else ""
        )
        if value and not OURS.fullmatch(name) and (name in listed or shutil.which(value)):
            found[name] = _named(value, cache, folders=folders)
    for name, path in script.paths().items():
        is_covered = _is_own(path, wrapper) or Path(path) in (probed.files or ())
        if (os.path.exists(path) or weights.several(path)) and not is_covered:  # noqa: PTH110
            content = _named(path, cache, folders=folders)
            if content not in found.values():
                found[f"{name} in run.sh"] = content
    return found


def _is_own(value: str, wrapper: Wrapper) -> bool:
    """Whether the hash of the wrapper's folder covers it already."""
    path = Path(os.path.normpath(value))
    folder = wrapper.script.parent
    return path.is_relative_to(folder) and "/." not in f"/{path.relative_to(folder)}".removesuffix("/.")


def _declares_nothing(wrapper: Wrapper) -> bool:
    """`reads = []` vouches that there is nothing to find."""
    return "reads" in wrapper.model_fields_set and not wrapper.reads


def folder_hash(folder: Path, cache: Cache) -> str:
    found = cache.contents(files.tree(folder))
    return tomllib.loads((shipped.WRAPPERS / "unchanged.toml").read_text()).get(found, found)


def of(wrapper: Wrapper, probed: Probed, cache: Cache) -> dict[str, str]:
    try:
        folders = [folder_hash(folder, cache) for folder in wrapper.folders]
        found: dict[str, str | None] = {"wrapper": folders[0], "ffmpeg": cache.digest(ffmpeg.executable())}
        declared = _declared_files(wrapper, probed)
        named = [path for path in weights.named_in_folders(wrapper.folders) if path not in declared]
        if named and not _declares_nothing(wrapper):
            found[INFERRED] = key_of([weights.digest(path, cache) for path in named])
        if wrapper.extends:
            found["extends"] = key_of(folders[1:])
        found |= _variables(RunSh(wrapper), probed, cache)
        found |= {name: _named(value, cache) for name, value in wrapper.env.items()}
        found |= probed.versions
        if probed.files:
            found["tool files"] = cache.contents(probed.files)
        if wrapper.ffmpeg and wrapper.ffmpeg.model_file:
            found["model file"] = cache.digest(wrapper.ffmpeg.model_file)
        if wrapper.ffmpeg and wrapper.ffmpeg.revision:
            found["revision"] = str(wrapper.ffmpeg.revision)
        if wrapper.input in ("rgb", "tiff"):
            found["RGB conversion"] = colour.RGB_RECIPE
    except (FileNotFoundError, PermissionError, IsADirectoryError, InputError) as error:
        raise UnavailableError(f"A file it needs cannot be read. {wrapper.concealed(explain(error))}") from None
    return {name: value for name, value in found.items() if value is not None}


def unresolved(wrapper: Wrapper) -> list[str]:
    """The models that run.sh names in a way that only the shell can work out, unless a probe lists its files."""
    return [] if wrapper.probe else RunSh(wrapper).unresolved()


def _names_other_files(wrapper: Wrapper) -> bool:
    """Whether run.sh gives the full path of a file that it may read, and that is no part of its identity."""
    script = RunSh(wrapper)
    known = {*script.paths().values(), *script.outputs, *map(str, _declared_files(wrapper, Probed()))}
    others = [path for path in script.full_paths() - known if not _INTERPRETER.fullmatch(Path(path).name)]
    return any(os.path.isfile(path) and not _is_own(path, wrapper) for path in others)  # noqa: PTH113


def is_declared(wrapper: Wrapper) -> bool:
    """Whether wrapper.toml says which tools and weights it uses. A setting or an interpreter alone does not."""
    if wrapper.is_shipped or wrapper.probe or _declares_nothing(wrapper):
        return True
    if _names_other_files(wrapper):
        return False
    values = filter(None, map(wrapper.variable, (*wrapper.needs, *wrapper.reads, *wrapper.env)))
    return any(
        (os.path.exists(value) or shutil.which(value) or weights.several(value))  # noqa: PTH110
        and not _INTERPRETER.fullmatch(Path(value).name)
        for value in values
    )


def misspelt(wrapper: Wrapper) -> dict[str, str]:
    """The variables in [env] that no script mentions, each with a declared one of nearly that name."""
    declared = [name for name in (*wrapper.needs, *wrapper.reads) if name not in wrapper.env]
    scripts = [path for folder in wrapper.folders for pattern in ("*.sh", "*.py") for path in folder.glob(pattern)]
    mentioned = {word for path in scripts for word in re.findall(r"\w+", path.read_text(errors="replace"))}
    unread = wrapper.env.keys() - {*mentioned, *wrapper.needs, *wrapper.reads}
    return {name: near for name in sorted(unread) for near in difflib.get_close_matches(name, declared, 1, 0.9)}
