"""A metric that is a Python function, and what is known of it."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from benchkit.errors import InputError, unknown
from benchkit.schema import Direction

Planes = Literal["luma", "rgb", "yuv"]
Per = Literal["frame", "clip"]
_SETTINGS = ("direction", "scale", "planes", "reference", "per", "description", "version")


@dataclass(frozen=True)
class FunctionMetric:
    """What `metric` returns. Calling it calls the function.

    `source` is taken at once, since the kernel or worker to which the function is sent may not have it.
    """

    function: Callable[..., Any]
    name: str
    description: str
    source: str
    direction: Direction = "higher"
    scale: str | None = None
    planes: Planes = "luma"
    reference: bool = True
    per: Per = "frame"
    version: str | None = None
    files: tuple[Path, ...] = ()

    def __call__(self, *frames: Any) -> Any:
        return self.function(*frames)

    def __repr__(self) -> str:
        return f"<metric {self.name}: on {self.planes}, per {self.per}, {self.direction} is better>"


def _name_of(function: Callable[..., Any]) -> str:
    name = function.name if isinstance(function, FunctionMetric) else getattr(function, "__name__", "")
    if name == "<lambda>":  # It may have been assigned to a variable.
        variables = getattr(function, "__globals__", {}).items()
        name = next((key for key, value in variables if value is function and not key.startswith("_")), "")
    if not name:
        raise InputError(f'{function!r} has no name to be its key. Give one: benchkit.metric(f, name="mine").')
    return name


def _source_of(function: Any) -> str:
    """Of the function in a partial, and of the `__call__` of an object. It is empty where Python has none."""
    if isinstance(function, functools.partial):
        return _source_of(function.func)
    for code in (function, type(function).__call__):
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(code)
    return ""


def metric(
    function: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    direction: Direction | None = None,
    scale: str | None = None,
    planes: Planes | None = None,
    reference: bool | None = None,
    per: Per | None = None,
    description: str | None = None,
    version: str | None = None,
    files: Iterable[str | Path] = (),
) -> Any:
    """Describe a function, to put it in `competitors`. It also works as a decorator.

    A function that has been described keeps whatever is not given anew.

    Parameters
    ----------
    function
        `f(ref, dis)` returns a number, or None for a frame that it cannot score. The clip's score is the mean.
    name
        Its key; by default the function's name.
    direction
        Whether a "higher" score is better, which is the default, or a "lower" one.
    scale
        "vmaf" or "mos 1-5" makes it a stand-in for such a target, which is judged by its raw error.
    planes
        "luma", the default, gives a 2-D array of stored code values, and "yuv" a tuple of three. "rgb" gives an
        array of height by width by 3, from 0 to 1.
    reference
        False for a no-reference metric, `f(dis)`.
    per
        With "clip", each argument is an iterator of frames, and the function returns the clip's score, or a list with
        exactly one for each frame.
    description
        For the report; by default the first line of its docstring.
    version
        Shown in the report. When it changes, its clips are scored again.
    files
        Files or folders that it reads. When their content changes, its clips are scored again.

    Examples
    --------
    >>> mae = benchkit.metric(lambda ref, dis: abs(ref - dis).mean(), name="mae", direction="lower")
    >>> benchkit.compare(demo=True, competitors=["psnr", mae])
    """
    given = locals()
    stated = {setting: given[setting] for setting in _SETTINGS if given[setting] is not None}
    for setting, kind in (("direction", Direction), ("planes", Planes), ("per", Per)):
        if given[setting] not in (None, *get_args(kind)):
            raise unknown(setting, str(given[setting]), get_args(kind))
    if files:
        listed = [files] if isinstance(files, str | Path) else files
        stated["files"] = tuple(Path(file).expanduser().absolute() for file in listed)

    def describe(function: Callable[..., Any]) -> FunctionMetric:
        if not callable(function):
            raise InputError(f"A metric is a function, and {function!r} is not.")
        key = name or _name_of(function)
        if re.search(r"[\x00-\x1f]|^\s|\s$", key):
            raise InputError(f"The name {key!r} has control characters, or spaces at an end.")
        if not isinstance(function, FunctionMetric):
            docstring = (function.__doc__ or "") if hasattr(function, "__name__") else ""
            about = docstring.strip().split("\n")[0] or "A Python function"
            function = FunctionMetric(function, key, about, _source_of(function))
        return replace(function, name=key, **stated)

    return describe if function is None else describe(function)
