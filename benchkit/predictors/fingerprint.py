"""A hash of a Python function and of every value and helper that it uses.

It is taken from the loaded objects, not from source files, because a file can be edited without being reloaded.
An installed library counts by its version. When in doubt the hash changes, which costs only a rerun.
"""

import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.metadata
import itertools
import logging
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from io import IOBase
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, bytes, range, type(...))
# These cannot be read, and do not decide a score.
_INERT = (logging.Logger, type(threading.Lock()), type(threading.RLock()))
# With these, a function can reach values that its code does not name.
_DYNAMIC = {"globals", "eval", "exec", "__import__"}
_MOST_FOLDERS = 20
_BOOKKEEPING = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "__annotations__"),
    *("__dataclass_fields__", "__dataclass_params__", "_abc_impl"),
}


@functools.cache
def _library_version(package: str) -> str | None:
    """None for the user's own code: a notebook, a script, a module beside them, or an editable install."""
    if package in sys.stdlib_module_names or package == "benchkit":
        return ""
    module = sys.modules.get(package)
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    is_installed = {"site-packages", "dist-packages"} & set(Path(place).parts)
    if package == "__main__" or not (is_installed or place.startswith(sysconfig.get_path("stdlib"))):
        return None
    if isinstance(stated := getattr(module, "__version__", None), str):
        return stated
    return " ".join(importlib.metadata.version(name) for name in _distributions().get(package, ()))


@functools.cache
def _distributions() -> Any:
    return importlib.metadata.packages_distributions()


def _library_of(module_name: str | None) -> str | None:
    return _library_version(module_name.partition(".")[0]) if module_name else None


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _only_wraps(value: object) -> bool:
    """Whether it is a library's faster form of a function, such as lru_cache's, with no values of its own."""
    is_from_library = _library_of(type(value).__module__) is not None
    return is_from_library and "__wrapped__" in dir(value) and not isinstance(value, np.vectorize | functools.partial)


def _imports(code: CodeType) -> Iterator[str]:
    """The modules that it may import when it runs, each before the package that holds it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for before, step in itertools.pairwise(steps):
        if step.opname == "IMPORT_NAME":
            yield from (f"{step.argval}.{name}".lstrip(".") for name in before.argval or ())
            yield from dict.fromkeys([step.argval, step.argval.partition(".")[0]])


def _files_named(texts: set[str]) -> set[Path]:
    """By one text, or by a folder and a name. os.path is used because it accepts text that is no path at all."""
    short = sorted(text for text in texts if len(text) < 1000)
    folders = list(filter(os.path.isdir, short))[:_MOST_FOLDERS]
    joined = (f"{folder}/{name}" for folder in folders for name in short)
    return {Path(text).absolute() for text in filter(os.path.isfile, itertools.chain(short, joined))}


def _variables_named(texts: set[str]) -> list[str]:
    """Any text may be an environment variable's name, or its start, as in f"MY_{what}"."""
    starts = tuple(text for text in texts if len(text) > 1 and text.endswith("_"))
    return sorted(name for name in os.environ if name in texts or name.startswith(starts))


class Fingerprint:
    """`unreadable` names the types whose content could not be hashed. `files` are those that its values name.

    `memoized` are the user's helpers that remember their answers, as with `functools.cache`.
    """

    def __init__(self, value: object) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}
        self._texts: set[str] = set()
        self._reads_environment = False
        self.unreadable: set[str] = set()
        self.memoized: list[Any] = []
        try:
            self._add(value)
        except RecursionError:
            self.unreadable.add("a deeply nested value")
        self.variables = _variables_named(self._texts) if self._reads_environment else []
        if self._reads_environment:
            self._add(tuple((name, os.environ[name]) for name in self.variables))
        self.sha256 = self._hash.hexdigest()
        self.files = _files_named(self._texts)

    def _note(self, *parts: object) -> None:
        self._hash.update(ascii(parts).encode())

    def _add(self, value: Any) -> None:
        if type(value) in _PLAIN:
            self._note(value)
        elif type(value) is str or isinstance(value, Path):
            self._note(str(value))
            self._texts.add(str(value))
        elif type(value) is tuple:
            self._note("tuple", len(value))
            for item in value:
                self._add(item)
        elif id(value) in self._seen:
            self._note("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = (len(self._seen), value)  # Held, so that no other object gets its id.
            self._add_object(value)

    def _add_object(self, value: Any) -> None:
        if type(value) is list:
            self._add(("list", *value))
        elif type(value) in (dict, MappingProxyType):
            self._add(("dict", *value.items()))
        elif type(value) in (set, frozenset):
            self._add(("set", *sorted(value, key=repr)))
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            self._note(value.dtype.str, value.shape)
            self._hash.update(value.tobytes())
        elif isinstance(value, CodeType):
            self._note(value.co_code, value.co_names, value.co_argcount, value.co_exceptiontable)
            self._add(value.co_consts)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, ModuleType):
            self._add_namespace(value, value.__name__, value.__name__)
        elif isinstance(value, type):
            self._add_namespace(value, value.__qualname__, value.__module__)
        elif isinstance(value, property):
            self._add((value.fget, value.fset))
        elif isinstance(value, functools.cached_property):
            self._add(value.func)
        elif isinstance(value, _INERT) or (isinstance(value, IOBase) and value in (sys.stdout, sys.stderr)):
            self._note(type(value).__name__)
        elif value is os.environ:
            self._reads_environment = True
        elif isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)"):
            self.unreadable.add("np.frompyfunc")
        elif _only_wraps(value):
            self._add((type(value).__name__, value.__wrapped__))
            if hasattr(value, "cache_clear") and _library_of(getattr(value, "__module__", None)) is None:
                self.memoized.append(value)
        else:
            self._add_state(value)

    def _add_function(self, function: FunctionType) -> None:
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # An empty cell
                cells.append(cell.cell_contents)
        # functools.wraps copies `__module__`, so the globals tell better where the code is from.
        version = _library_of(function.__globals__.get("__name__"))
        if version is not None:
            self._note(function.__module__, function.__qualname__, version)
            if "<locals>" in function.__code__.co_qualname:  # The library made it, perhaps from the user's values.
                self._add(tuple(cells))
            return
        self._add((function.__code__, function.__defaults__, function.__kwdefaults__, tuple(cells), vars(function)))
        for code in _codes(function.__code__):
            for step in dis.get_instructions(code):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                    self._add((step.argval, function.__globals__[step.argval]))
                elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in _DYNAMIC:
                    self.unreadable.add(f"{step.argval}()")
            for name in _imports(code):
                self._add_import(name, function.__globals__.get("__package__"))
            if "import_module" in code.co_names:
                self.unreadable.add("import_module()")
            if {"environ", "getenv"} & set(code.co_names):
                self._reads_environment = True

    def _add_import(self, name: str, package: str | None) -> None:
        """Of a module that the function imports when it runs."""
        for spelling in (name, f"{package}.{name}".rstrip(".")):
            with contextlib.suppress(Exception):  # The function will meet the same error, and report it.
                self._add(importlib.import_module(spelling))
                return

    def _add_namespace(self, value: ModuleType | type, name: str, module_name: str) -> None:
        version = _library_of(module_name)
        self._note(name, version)
        if version is not None:
            return
        if isinstance(value, type):
            self._add(value.__bases__)
        for key, item in sorted(vars(value).items()):
            is_module_detail = isinstance(value, ModuleType) and key.startswith("__")
            if key not in _BOOKKEEPING and not is_module_detail:
                self._add((key, item))

    def _add_state(self, value: Any) -> None:
        """Any other object counts by what pickle would store of it."""
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # Each library raises what it likes.
            if isinstance(value, np.ufunc | BuiltinFunctionType):
                self._note(value.__name__)
            else:
                self.unreadable.add(type(value).__name__)
            return
        if isinstance(reduced, str):
            self._note(reduced, _library_of(getattr(value, "__module__", None)))
        else:
            self._add(tuple(list(part) if isinstance(part, Iterator) else part for part in reduced))
