"""Finding wrappers, and telling which are ready and exactly what they would run."""

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, ValidationError

from benchkit.errors import InputError, UnavailableError, explain
from benchkit.predictors import protocol
from benchkit.schema import Direction, Kind, Record, first_problem
from benchkit.system import process, shipped
from benchkit.system.cache import Cache, key_of
from benchkit.video import ffmpeg
from benchkit.video.metrics import VMAF, Metric

_NAMES_MODEL = re.compile(r"\w*(MODEL|WEIGHTS?|CHECKPOINT|CKPT)S?(_(DIR|FILE|PATH|NAME))?")


class Spec(Record):
    """The contents of wrapper.toml, described in docs/wrappers.md."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    description: str = ""
    kind: Kind = "full-reference"
    scale: str | None = None
    direction: Direction = "higher"
    licence: str | None = None
    version: str | None = None
    caveats: tuple[str, ...] = ()
    needs: dict[str, str] | tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    probe: bool = False
    input: Literal["raw", "y4m", "container", "features"] = "raw"
    min_side: int = 0
    batch: int = Field(default=1, ge=1)
    encoder: str | None = None
    ffmpeg: Metric | None = None


class Wrapper(Spec):
    key: str
    folder: Path

    @property
    def script(self) -> Path:
        return self.folder / "run.sh"

    @property
    def shared(self) -> Metric | None:
        """What this wrapper takes from the pass that decodes the pair."""
        return self.ffmpeg or (VMAF if self.input == "features" else None)


class _Probe(Record):
    versions: dict[str, str] = {}
    files: list[Path] | None = None


class Ready(Record):
    """A wrapper that can run. `identity` holds all that could change its scores."""

    wrapper: Wrapper
    identity: dict[str, str]
    versions: dict[str, str]
    probed: _Probe

    @property
    def key(self) -> str:
        return self.wrapper.key

    def unchanged(self, cache: Cache) -> bool:
        """Whether its files are still the ones it was prepared with."""
        try:
            return _identity(self.wrapper, self.probed, cache).items() <= self.identity.items()
        except UnavailableError:
            return False


def declared(folder: Path) -> Spec:
    toml = folder / "wrapper.toml"
    try:
        fields = tomllib.loads(toml.read_text("utf-8-sig")) if toml.exists() else {}
        if "license" in fields:
            fields["licence"] = fields.pop("license")
        return Spec.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{toml}: {first_problem(error)}.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{toml}: {explain(error)}") from error


def load(folder: Path) -> Wrapper:
    folder = folder.resolve() if folder.name in ("", "..") else folder.absolute()
    if not (folder / "run.sh").is_file():
        raise InputError(f"{folder} is not a wrapper: it has no run.sh.")
    spec = declared(folder)
    # Only our own run.sh is known to do just what [ffmpeg] says, so anyone else's is always run.
    shortcut = spec.ffmpeg if folder.parent.resolve() == shipped.WRAPPERS else None
    return Wrapper.model_validate(dict(spec) | {"ffmpeg": shortcut, "key": folder.name, "folder": folder})


def find(wrappers_dir: Path | None = None) -> dict[str, Wrapper]:
    """The wrappers by key. One in `wrappers_dir` replaces a shipped one of the same name."""
    ours = [load(script.parent) for script in sorted(shipped.WRAPPERS.glob("*/run.sh"))]
    ours.sort(key=lambda wrapper: wrapper.ffmpeg is not None)
    theirs = [load(script.parent) for script in sorted(wrappers_dir.glob("*/run.sh"))] if wrappers_dir else []
    if wrappers_dir and not wrappers_dir.is_dir():
        raise InputError(f"--wrappers-dir {wrappers_dir} is not a folder.")
    if wrappers_dir and not theirs and (wrappers_dir / "run.sh").exists():
        raise InputError(f"--wrappers-dir {wrappers_dir} is one wrapper. Give the folder that holds it.")
    return {wrapper.key: wrapper for wrapper in (*ours, *theirs)}


def _tree(folder: Path) -> Iterator[Path]:
    """The files that make up a wrapper or a tool, without the ones that running it leaves."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__" or path.suffix in (".log", ".pyc"):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from _tree(path)


def _contents(paths: Iterable[Path], cache: Cache) -> str:
    def digest(path: Path) -> str:
        if path.stat().st_size < 1 << 16:
            return hashlib.sha256(path.read_bytes()).hexdigest()
        return cache.digest(path.absolute())

    return key_of([(path.name, digest(path)) for path in paths])


def _variables(wrapper: Wrapper, cache: Cache, *, folders: bool) -> dict[str, str]:
    """What the wrapper's variables stand for: a file's or folder's content, else the value itself."""
    script = wrapper.script.read_text(errors="replace")
    mentioned = re.findall(r"\$\{?([A-Z][A-Z0-9_]+)", script)
    defaults = dict(re.findall(r"""\$\{([A-Z][A-Z0-9_]+):?[-=]["']?([\w./+-]+)["']?\}""", script))
    # Without wrapper.toml nothing is declared, but a program or a model surely matters. Any other file may be a log.
    listed = [*wrapper.needs, *wrapper.reads, *filter(_NAMES_MODEL.fullmatch, mentioned)]
    found = {}
    for name in dict.fromkeys([*listed, *mentioned]):
        if not (value := os.environ.get(name) or defaults.get(name)) or name.startswith("BENCHKIT_"):
            continue
        program = shutil.which(value)
        if program or (name in listed and os.path.isfile(value)):  # noqa: PTH113 (a value may be too long)
            found[name] = cache.digest(Path(program or value).absolute())
        elif name in listed and os.path.isdir(value):  # noqa: PTH112
            if folders:
                found[name] = _contents(_tree(Path(value)), cache)
        elif name in listed:
            found[name] = value
    return found


def _probe(wrapper: Wrapper, cache: Cache) -> _Probe:
    done = process.run(["bash", wrapper.script, "--probe"], env=protocol.environment(cache), timeout_s=120)
    if done.returncode:
        raise UnavailableError(done.last_words or f"`run.sh --probe` {done.ending} with no message.")
    try:
        return _Probe.model_validate_json(done.stdout.strip().rsplit("\n", 1)[-1] or "{}")
    except ValidationError as error:
        raise UnavailableError(f"`run.sh --probe` printed a bad answer: {first_problem(error)}.") from error


def _identity(wrapper: Wrapper, probed: _Probe, cache: Cache) -> dict[str, str]:
    try:
        identity = {"wrapper": _contents(_tree(wrapper.folder), cache), "ffmpeg": cache.digest(ffmpeg.executable())}
        identity |= _variables(wrapper, cache, folders=probed.files is None) | probed.versions
        if probed.files:
            identity["tool files"] = _contents(probed.files, cache)
    except (FileNotFoundError, PermissionError) as error:
        raise UnavailableError(f"A file it needs cannot be read. {explain(error)}") from error
    return identity


def prepare(wrapper: Wrapper, cache: Cache) -> Ready:
    """Raises `UnavailableError`, saying what to set, if the wrapper cannot run here."""
    for name in wrapper.needs:
        if not os.environ.get(name):
            what = f" to {wrapper.needs[name]}" if isinstance(wrapper.needs, dict) else ""
            raise UnavailableError(f"Set {name}{what}.")
    build = ffmpeg.build(cache)
    if wrapper.shared and wrapper.shared.filter not in build.filters:
        raise UnavailableError(ffmpeg.lacks(wrapper.shared.filter))
    probed = _probe(wrapper, cache) if wrapper.probe else _Probe()
    identity = _identity(wrapper, probed, cache)
    versions = {"wrapper": wrapper.version or identity["wrapper"][:12], "ffmpeg": build.version}
    return Ready(wrapper=wrapper, identity=identity, versions=versions | probed.versions, probed=probed)


def survey(wrappers: Iterable[Wrapper], cache: Cache) -> dict[str, Ready | str]:
    """Each wrapper ready to run, or the reason why it is not."""
    found: dict[str, Ready | str] = {}
    for wrapper in wrappers:
        try:
            found[wrapper.key] = prepare(wrapper, cache)
        except UnavailableError as error:
            found[wrapper.key] = str(error)
    return found
