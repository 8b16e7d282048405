"""Everything about a wrapper that could change its scores. It is part of each job's cache key."""

import difflib
import os
import re
import shutil
from pathlib import Path

from pydantic import ValidationError

from benchkit.errors import UnavailableError, explain
from benchkit.predictors import corrections, protocol, weights
from benchkit.predictors.registry import Wrapper
from benchkit.schema import Direction, Kind, Record, first_problem
from benchkit.system import files, process
from benchkit.system.cache import Cache, key_of
from benchkit.video import colour, ffmpeg

_NAMES_MODEL = re.compile(r"\w*(MODEL|WEIGHTS?|CHECKPOINT|CKPT)S?(_(DIR|FILE|PATH|NAME))?")
# The usual spellings of "the folder that this script is in".
_OWN_FOLDER = re.compile(
    r"""\$\(dirname (?:-- )?"?(?:\$0|\$\{0\}|\$\{?BASH_SOURCE(?:\[0\])?\}?)"?\)|\$\{(?:0|BASH_SOURCE(?:\[0\])?)%/\*\}"""
)
_RESOLVED = re.compile(r"""\$\((?:readlink -f|realpath) "?(\$0|\$\{BASH_SOURCE\[0\]\})"?\)""")
_OWN = "__WRAPPER__"
_DEFAULT = re.compile(r"""\$\{([A-Za-z_]\w*):?[-=]((?:[^{}\n]|\{\w+\})*)\}""")
_ASSIGNMENT = re.compile(
    r"""(?:^|[;\s])([A-Za-z_]\w*)=("(?:\$\([^()\n]*\)|[^"\n])*"|'[^'\n]*'|\$\([^()\n]*\)\S*|[^\s;]*)"""
)
# benchkit sets these for every wrapper, or reads them itself.
_OURS = re.compile(r"BENCHKIT_(PYTHON|FFMPEG|THREADS|COLOR_RANGE|MEMO_DIR|CACHE_DIR|WRAPPER)")

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z)?sh|matlab|octave|Rscript|julia|node|java|perl|uv|conda|docker")

INFERRED = "weights that its files name"  # One of them may really be its output.


class Probed(Record):
    """The answer to `run.sh --probe`."""

    versions: dict[str, str] = {}
    files: list[Path] | None = None
    kind: Kind | None = None
    direction: Direction | None = None


def probe(wrapper: Wrapper, cache: Cache) -> Probed:
    if not wrapper.probe:
        return Probed()
    done = process.run(
        ["bash", wrapper.script, "--probe"], env=protocol.environment(cache) | wrapper.env, timeout_s=120
    )
    if done.returncode:
        raise UnavailableError(done.last_words or f"`run.sh --probe` {done.ending} with no message.")
    try:
        return Probed.model_validate_json(done.stdout.strip().rsplit("\n", 1)[-1] or "{}")
    except ValidationError as error:
        raise UnavailableError(f"`run.sh --probe` printed a bad answer: {first_problem(error)}.") from error


class _Script:
    """What the variables of a run.sh stand for, as far as that can be told without running it."""

    def __init__(self, wrapper: Wrapper) -> None:
        self.wrapper = wrapper
        text = wrapper.script.read_text(errors="replace")
        self.mentioned = re.findall(r"\$\{?([A-Z][A-Z0-9_]+)", text)
        text = _RESOLVED.sub(r"\1", re.sub(r"(?m)^\s*#.*", "", text))
        text = _OWN_FOLDER.sub(_OWN, text)
        self.text = re.sub(rf"""\$\(cd "?{_OWN}([\w./-]*)"?[^()\n]*&& *pwd[^()\n]*\)""", rf"{_OWN}\1", text)
        self.defaults = dict(_DEFAULT.findall(self.text))
        self.assigned = dict(_ASSIGNMENT.findall(self.text))

    def value(self, name: str, seen: tuple[str, ...] = ()) -> str | None:
        """None if it is unset. What cannot be worked out is left as it is written, with its `$`."""
        written = self.assigned.get(name)
        if written is not None and name not in seen:
            return self.expanded(written, (*seen, name))
        if stated := self.wrapper.variable(name):
            return stated
        if name in self.defaults and seen.count(name) < 2:
            return self.expanded(self.defaults[name], (*seen, name, name))
        return None

    def paths(self) -> dict[str, str]:
        """The models and programs whose place the script itself works out, by how it names them."""
        found = {written: self.expanded(written.lstrip("-")) for written in weights.FILE.findall(self.text)}
        for name in (*self.defaults, *self.assigned):
            value = "" if _OURS.fullmatch(name) else self.value(name) or ""
            is_program = name in self.defaults and "/" in value and shutil.which(value)
            if is_program or (value and _NAMES_MODEL.fullmatch(name.upper())):
                found[name] = value
        return found

    def expanded(self, written: str, seen: tuple[str, ...] = ()) -> str:
        def variable(found: re.Match[str]) -> str:
            return self.value(found[1] or found[2], seen) or found[0]

        text = re.sub(r"\$\{(\w+)(?::?[-=?](?:[^{}]|\{\w+\})*)?\}|\$(\w+)", variable, written)
        text = text.replace('"', "").replace("'", "").replace(_OWN, str(self.wrapper.script.parent))
        return os.path.expanduser(text)  # noqa: PTH111 (`~name` may be no user)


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


def _variables(script: _Script, cache: Cache, *, folders: bool) -> dict[str, str | None]:
    """Without wrapper.toml nothing is declared, but a program or a model surely matters. Other files may be logs."""
    wrapper = script.wrapper
    listed = [*wrapper.needs, *wrapper.reads, *filter(_NAMES_MODEL.fullmatch, script.mentioned)]
    found: dict[str, str | None] = {}
    for name in dict.fromkeys([*listed, *script.mentioned]):
        default = script.defaults.get(name, "").strip("\"'")
        value = wrapper.variable(name) or (
            default if re.fullmatch(r"[\w./+-]+", default) and _OWN not in default else ""
        )
        if value and not _OURS.fullmatch(name) and (name in listed or shutil.which(value)):
            found[name] = _named(value, cache, folders=folders)
    for name, path in script.paths().items():
        if (os.path.exists(path) or weights.several(path)) and not _is_own(path, wrapper):  # noqa: PTH110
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


def of(wrapper: Wrapper, probed: Probed, cache: Cache) -> dict[str, str]:
    try:
        folders = [corrections.as_released(cache.contents(files.tree(folder))) for folder in wrapper.folders]
        found: dict[str, str | None] = {"wrapper": folders[0], "ffmpeg": cache.digest(ffmpeg.executable())}
        if not _declares_nothing(wrapper) and (named := weights.named_in_folders(wrapper.folders)):
            found[INFERRED] = key_of([weights.digest(path, cache) for path in named])
        if wrapper.extends:
            found["extends"] = key_of(folders[1:])
        found |= _variables(_Script(wrapper), cache, folders=probed.files is None)
        found |= {name: _named(value, cache) for name, value in wrapper.env.items()}
        found |= probed.versions
        if probed.files:
            found["tool files"] = cache.contents(probed.files)
        if wrapper.ffmpeg and wrapper.ffmpeg.model_file:
            found["model file"] = cache.digest(wrapper.ffmpeg.model_file)
        if wrapper.input in ("rgb", "tiff"):
            found["RGB conversion"] = colour.RGB_RECIPE
    except (FileNotFoundError, PermissionError) as error:
        raise UnavailableError(f"A file it needs cannot be read. {explain(error)}") from error
    return {name: value for name, value in found.items() if value is not None}


def unresolved(wrapper: Wrapper) -> list[str]:
    """The variables and paths that seem to name a model, but that only the shell can work out."""
    if wrapper.probe:
        return []
    script = _Script(wrapper)
    names = [name for name in (*script.defaults, *script.assigned) if _NAMES_MODEL.fullmatch(name.upper())]
    unknown = [name for name in dict.fromkeys(names) if re.search(r"[$`]", script.value(name) or "")]
    for written in dict.fromkeys(weights.FILE.findall(script.text)):
        path = script.expanded(written.lstrip("-"))
        in_own_folder = any((folder / Path(path).name).exists() for folder in wrapper.folders)
        if weights.is_surely_weights(written) and not os.path.exists(path) and not in_own_folder:  # noqa: PTH110
            unknown.append(written.replace(_OWN, ".").rstrip("}"))
    return unknown


def is_declared(wrapper: Wrapper) -> bool:
    """Whether wrapper.toml says which tool or weights it uses. A setting or an interpreter alone does not."""
    if wrapper.is_shipped or wrapper.probe or _declares_nothing(wrapper):
        return True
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
