"""Writing files so that a reader sees the old version or the new one, never a part."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from benchkit.errors import InputError, explain


def check_writable(path: Path, *, folder: bool = False) -> None:
    """Fail now, rather than after the work, if `path` cannot be written. Makes missing folders."""
    try:
        if not folder and path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder.")
        if not folder and path.exists() and not path.is_file():
            return
        home = path if folder else path.parent
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=home, buffering=0) as trial:
            trial.write(b"x")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {explain(error)}") from error


@contextlib.contextmanager
def replacing(path: Path, *, via: Path | None = None) -> Iterator[TextIO]:
    """Open a text file that takes the place of `path` once it is complete. It is built in `via`."""
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe, which must not be renamed over
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = (via or path.parent) / f".{uuid.uuid4().hex}.part"
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def tree(folder: Path) -> Iterator[Path]:
    """The files that make up a wrapper or a tool, without the ones that running it leaves."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__" or path.suffix in (".log", ".pyc"):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from tree(path)


def anchored(value: str) -> str:
    """A variable's value that means the same in another working folder."""
    is_on_path = "/" not in value and shutil.which(value)
    return os.path.abspath(value) if os.path.exists(value) and not is_on_path else value  # noqa: PTH100, PTH110


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
