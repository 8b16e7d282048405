"""Finding wrappers, and reading what their wrapper.toml declares."""

import functools
import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from benchkit.errors import InputError, explain, unknown
from benchkit.options import model_key
from benchkit.schema import Direction, Kind, Record, first_problem
from benchkit.scoring.models import Model
from benchkit.system import privacy, shipped
from benchkit.video.metrics import Metric
from benchkit.wording import original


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
    ffmpeg: dict[str, Any] = {}  # A variant's may be only a part of a `Metric`.


class Wrapper(Spec):
    """`folders` has its own, then those of the wrappers that it extends.

    `declared` are the fields that its probe may not overrule. `model_file` is the file that was named in its place.
    """

    ffmpeg: Metric | None = None  # type: ignore[assignment]
    key: str
    folders: tuple[Path, ...]
    declared: frozenset[str]
    model_file: str | None = None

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
    def variables(self) -> list[str]:
        """Those that it declares."""
        return [*self.needs, *self.reads]

    def variable(self, name: str) -> str | None:
        return self.env.get(name, os.getenv(name))

    @functools.cached_property
    def script_text(self) -> str:
        return self.script.read_text(errors="replace")

    def concealed(self, said: Any) -> Any:
        names = (*re.findall(r"\$\{?(\w+)", self.script_text), *self.variables, *self.env)
        return privacy.concealed(said, {name: self.variable(name) for name in names})


def _beside(folder: Path, value: str) -> str:
    """A value that names a file or a folder is relative to the wrapper's."""
    path = folder / os.path.expanduser(value)  # noqa: PTH111 (`~name` may be no user)
    is_path = value.startswith(("./", "../", "~/")) or (value and os.path.exists(path))  # noqa: PTH110
    return str(path) if is_path else value


def _is_wrapper(folder: Path) -> bool:
    """A wrapper.toml alone that extends nothing is unfinished, and is passed over."""
    toml = folder / "wrapper.toml"
    return (folder / "run.sh").is_file() or (toml.is_file() and b"extends" in toml.read_bytes())


def _folders_in(home: Path) -> dict[str, Path]:
    return {folder.name: folder for folder in sorted(home.iterdir()) if _is_wrapper(folder)}


def _stated(folder: Path) -> dict[str, Any]:
    """The fields that the folder's own wrapper.toml sets, with its paths made absolute."""
    toml = folder / "wrapper.toml"
    fields = tomllib.loads(toml.read_text("utf-8-sig")) if toml.exists() else {}
    if "license" in fields:
        fields["licence"] = fields.pop("license")
    spec = Spec.model_validate(fields)
    fields["env"] = {name: _beside(folder, value) for name, value in spec.env.items()}
    if model := spec.ffmpeg.get("model"):
        named = Model.named(re.sub(r"^path=(.*)", lambda path: f"path={folder / path[1]}", str(model)))
        fields["ffmpeg"]["model"] = named.metric.model
    return fields


def _extending(parent: Wrapper, own: dict[str, Any]) -> dict[str, Any]:
    """A variant's fields over its parent's."""
    fields: dict[str, Any] = dict(parent) | {"named_only": False, "description": f"A variant of {parent.key}"} | own
    fields["env"] = parent.env | own["env"]
    fields["folders"] += parent.folders
    # With another value for a variable it may be another metric, of which its parent's fields say nothing.
    if not parent.env.keys() & own["env"]:
        fields["declared"] |= parent.declared
    if parent.ffmpeg and "ffmpeg" in own:
        is_another_metric = own["ffmpeg"].keys() & {"filter", "model", "feature"}
        fields["ffmpeg"] = parent.ffmpeg.model_dump(include={"filter"} if is_another_metric else None) | own["ffmpeg"]
    return fields


def load(folder: Path, children: tuple[Path, ...] = ()) -> Wrapper:
    """`children` are the wrappers that extend it, and wait for it."""
    folder = folder.resolve() if folder.name in ("", "..") else folder.absolute()
    if folder in children:
        raise InputError(f"These wrappers extend each other: {', '.join(path.name for path in children)}.")
    try:
        fields = _stated(folder)
        fields |= {"key": folder.name, "folders": (folder,), "declared": set(fields)}
        if key := fields.get("extends"):
            siblings = {name: path for name, path in _folders_in(folder.parent).items() if name != folder.name}
            known = _folders_in(shipped.WRAPPERS) | siblings
            if key not in known:
                raise ValueError(f"extends: {unknown('wrapper', key, known)}")
            fields = _extending(load(known[key], (*children, folder)), fields)
        elif not (folder / "run.sh").is_file():
            raise InputError(f"{folder} is not a wrapper: it has no run.sh, and no wrapper.toml that extends another.")
        return Wrapper(**fields)
    except ValidationError as error:
        # The value is not quoted, since it may be that of a variable under a misspelt heading.
        problem = first_problem(error, quote=False)
    except (OSError, ValueError) as error:
        problem = explain(error)
    raise InputError(f"{folder / 'wrapper.toml'}: {problem}")


def _all_in(home: Path) -> list[Wrapper]:
    return list(map(load, _folders_in(home).values()))


def find(wrappers_dir: Path | None = None) -> dict[str, Wrapper]:
    """The wrappers by key. One in `wrappers_dir` replaces a shipped one of the same name."""
    found = sorted(_all_in(shipped.WRAPPERS), key=lambda wrapper: (wrapper.named_only, wrapper.ffmpeg is not None))
    if wrappers_dir:
        if not wrappers_dir.is_dir():
            raise InputError(f"--wrappers-dir {wrappers_dir} is not a folder.")
        if _is_wrapper(wrappers_dir) and not _folders_in(wrappers_dir):
            raise InputError(f"--wrappers-dir {wrappers_dir} is one wrapper. Give the folder that holds it.")
        found += _all_in(wrappers_dir)
    return {wrapper.key: wrapper for wrapper in found}


def of_model_file(name: str) -> Wrapper:
    """`--competitors MODEL.onnx` is short for a variant of the wrapper `onnx`."""
    own = {"key": model_key(name), "model_file": name, "env": {"BENCHKIT_ONNX_MODEL": original(name)}}
    return load(shipped.WRAPPERS / "onnx").model_copy(update=own)
