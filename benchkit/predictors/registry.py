"""Finding wrappers, and reading what their wrapper.toml declares."""

import functools
import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from benchkit.errors import InputError, explain, unknown
from benchkit.schema import Direction, Kind, Record, first_problem
from benchkit.scoring.models import Model
from benchkit.system import privacy, shipped
from benchkit.video.metrics import VMAF, Metric


class About(Record):
    """What the report says of a predictor, however it scores."""

    description: str = ""
    kind: Kind = "full-reference"
    scale: str | None = None
    direction: Direction = "higher"
    licence: str | None = None
    caveats: tuple[str, ...] = ()

    def concealed(self, said: Any) -> Any:
        """What the predictor said, without the values of the user's variables."""
        return privacy.concealed(said)


class Spec(About):
    """The contents of wrapper.toml, described in docs/wrappers.md."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    version: str | None = None
    extends: str | None = None
    env: dict[str, str] = {}
    needs: dict[str, str] | tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    probe: bool = False
    input: Literal["raw", "y4m", "container", "rgb", "tiff", "features"] = "raw"
    untagged_as_yuv: bool = False
    stream: bool = False
    min_side: int = 0
    batch: int = Field(default=1, ge=1)
    encoder: str | None = None
    named_only: bool = False
    ffmpeg: Metric | None = None


class Wrapper(Spec):
    """`folders` has its own, then those of the wrappers that it extends.

    `declared` are the fields that its probe may not overrule.
    """

    key: str
    folders: tuple[Path, ...]
    declared: frozenset[str] = frozenset()

    @property
    def folder(self) -> Path:
        return self.folders[0]

    @property
    def script(self) -> Path:
        return next(folder / "run.sh" for folder in self.folders if (folder / "run.sh").is_file())

    @property
    def is_shipped(self) -> bool:
        return self.script.parent.parent.resolve() == shipped.WRAPPERS

    @property
    def baseline(self) -> Metric | None:
        """Only our own run.sh is known to do just what [ffmpeg] says, so anyone else's is always run."""
        return self.ffmpeg if self.is_shipped else None

    @property
    def shared(self) -> Metric | None:
        """What this wrapper takes from the pass that decodes the pair."""
        return self.baseline or (VMAF if self.input == "features" else None)

    def variable(self, name: str) -> str | None:
        return self.env.get(name, os.environ.get(name))

    @functools.cached_property
    def _mentioned(self) -> list[str]:
        return re.findall(r"\$\{?(\w+)", self.script.read_text(errors="replace"))

    def concealed(self, said: Any) -> Any:
        names = (*self._mentioned, *self.needs, *self.reads, *self.env)
        return privacy.concealed(said, {name: self.variable(name) for name in names})


def _beside(folder: Path, value: str) -> str:
    """A value that names a file or a folder is relative to the wrapper's."""
    path = folder / os.path.expanduser(value)  # noqa: PTH111 (`~name` may be no user)
    is_path = value.startswith(("./", "../", "~/")) or (value and os.path.exists(path))  # noqa: PTH110
    return str(path) if is_path else value


def _stated(folder: Path) -> dict[str, Any]:
    """The fields that the folder's own wrapper.toml sets."""
    toml = folder / "wrapper.toml"
    try:
        fields = tomllib.loads(toml.read_text("utf-8-sig")) if toml.exists() else {}
        if "license" in fields:
            fields["licence"] = fields.pop("license")
        if isinstance(env := fields.get("env"), dict):
            fields["env"] = {name: _beside(folder, v) if isinstance(v, str) else v for name, v in env.items()}
    except (OSError, ValueError) as error:
        raise InputError(f"{toml}: {explain(error)}") from error
    return fields


def _with_model_checked(metric: Any, folder: Path) -> Any:
    if not isinstance(metric, dict) or not isinstance(model := metric.get("model"), str):
        return metric
    named = Model.named(re.sub(r"^path=(.*)", lambda path: f"path={folder / path[1]}", model))
    return metric | {"model": named.metric.model}


def _parent(folder: Path, key: str, among: Path) -> Path:
    """A wrapper among the user's comes first, unless it is the one that extends."""
    candidates = [home / key for home in (among, shipped.WRAPPERS)]
    for candidate in candidates:
        if _is_wrapper(candidate) and candidate.resolve() != folder.resolve():
            return candidate
    keys = {path.name for home in (among, shipped.WRAPPERS) for path in home.iterdir() if _is_wrapper(path)}
    raise InputError(f"{folder / 'wrapper.toml'}: extends: {unknown('wrapper', key, sorted(keys - {folder.name}))}")


def _inherited(folder: Path, seen: tuple[Path, ...] = ()) -> tuple[dict[str, Any], tuple[Path, ...]]:
    """The fields, with those of the wrappers that it extends beneath them; and all their folders."""
    if folder in seen:
        raise InputError(f"These wrappers extend each other: {', '.join(path.name for path in seen)}.")
    own = _stated(folder)
    if "ffmpeg" in own:
        own["ffmpeg"] = _with_model_checked(own["ffmpeg"], folder)
    if not isinstance(own.get("extends"), str):
        return own, (folder,)
    base, folders = _inherited(_parent(folder, own["extends"], folder.parent), (*seen, folder))
    base.pop("named_only", None)
    base["description"] = f"A variant of {own['extends']}"
    for table in ("env", "ffmpeg"):
        if isinstance(base.get(table), dict) and isinstance(own.get(table), dict):
            own[table] = base[table] | own[table]
    return base | own, (folder, *folders)


def _declared(folders: tuple[Path, ...]) -> frozenset[str]:
    """A variant that changes a parent's [env] may be another metric, of which that parent's fields say nothing."""
    declared: set[str] = set()
    variables: set[str] = set()
    for fields in map(_stated, folders):
        own_variables = set(fields.get("env", ()))
        if variables & own_variables:
            break
        declared |= set(fields)
        variables |= own_variables
    return frozenset(declared)


def _is_wrapper(folder: Path) -> bool:
    return (folder / "run.sh").is_file() or (folder / "wrapper.toml").is_file()


def load(folder: Path) -> Wrapper:
    folder = folder.resolve() if folder.name in ("", "..") else folder.absolute()
    fields, folders = _inherited(folder)
    try:
        Spec.model_validate(fields)
    except ValidationError as error:
        # The value is not quoted, since it may be that of a variable under a misspelt heading.
        raise InputError(f"{folder / 'wrapper.toml'}: {first_problem(error).partition(' (got ')[0]}.") from None
    if not any((path / "run.sh").is_file() for path in folders):
        raise InputError(f"{folder} is not a wrapper: it has no run.sh, and no wrapper.toml that extends another.")
    return Wrapper.model_validate(fields | {"key": folder.name, "folders": folders, "declared": _declared(folders)})


def _all_in(home: Path) -> list[Wrapper]:
    folders = [folder for folder in sorted(home.iterdir()) if _is_wrapper(folder)]
    # A wrapper.toml alone that extends nothing is unfinished, and was never a wrapper.
    return [load(folder) for folder in folders if (folder / "run.sh").is_file() or "extends" in _stated(folder)]


def find(wrappers_dir: Path | None = None) -> dict[str, Wrapper]:
    """The wrappers by key. One in `wrappers_dir` replaces a shipped one of the same name."""
    if wrappers_dir and not wrappers_dir.is_dir():
        raise InputError(f"--wrappers-dir {wrappers_dir} is not a folder.")
    ours = sorted(_all_in(shipped.WRAPPERS), key=lambda wrapper: (wrapper.named_only, wrapper.ffmpeg is not None))
    theirs = _all_in(wrappers_dir) if wrappers_dir else []
    if wrappers_dir and not theirs and _is_wrapper(wrappers_dir):
        raise InputError(f"--wrappers-dir {wrappers_dir} is one wrapper. Give the folder that holds it.")
    return {wrapper.key: wrapper for wrapper in (*ours, *theirs)}
