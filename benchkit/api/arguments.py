"""From the keywords that a public function is given to checked options."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from benchkit.errors import InputError
from benchkit.options import Options, flag
from benchkit.store import folder
from benchkit.system.cache import Cache, key_of

Place = str | Path
F = TypeVar("F", bound=Callable[..., Any])


def takes(*names: str) -> Callable[[F], F]:
    """Put these options in a function's signature and docstring, where tab completion and `help()` find them."""

    def describe(function: F) -> F:
        own = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=Options.model_fields[name].default)
            for name in names
        ]
        lines = "".join(f"{name}\n    {Options.model_fields[name].description}\n" for name in names)
        options = f"Other Parameters\n----------------\n{lines}\nExamples"
        function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("Examples", options, 1)
        function.__signature__ = inspect.signature(function).replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
        return function

    return describe


def _is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _with_frames_saved(options: Mapping[str, Any]) -> dict[str, Any]:
    """Each DataFrame that stands for a file is written to one in the cache, where later stages can find it."""

    def saved(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple) and any(map(_is_frame, value)):
            return [saved(f"{name}{number}", item) for number, item in enumerate(value, 1)]
        if not _is_frame(value):
            return value
        from benchkit.tables.cells import with_index
        from benchkit.tables.own_csv import write_csv

        frame = with_index(value)
        for side in {"ref", "dis"} & set(frame) if name == "corpus" else ():
            frame = frame.assign(**{side: frame[side].map(os.path.abspath, na_action="ignore")})
        path = Cache.at(options.get("cache_dir")).path("tables", key_of(frame.to_csv()), "") / f"{name}.csv"
        write_csv(frame, path)
        return path

    takes_files = {"corpus", "labels", "scores", "add_scores"}
    return {name: saved(name, value) if name in takes_files else value for name, value in options.items()}


def checked_options(options: Mapping[str, Any], *, refused: Mapping[str, str]) -> Options:
    """`refused` has the options that this function cannot obey, each with what to do instead."""
    checked = Options.of(**_with_frames_saved(options))
    for name, remedy in refused.items():
        if getattr(checked, name):
            raise InputError(f"{flag(name)} {remedy}")
    return checked


@contextlib.contextmanager
def writing_to(out: Path | None, options: Options) -> Iterator[None]:
    """Be the only writer of `out`, if there is one. It is checked before the work starts."""
    with folder.held(out) if out else contextlib.nullcontext():
        if out:
            folder.check_apart(out, options.add_scores)
            folder.check_replaceable(out, folder.STORED_FILES)
        yield
