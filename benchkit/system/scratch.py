"""Temporary folders that a later run can tell from abandoned ones.

A folder is in use while its lock file is locked. The kernel drops the lock however the owner dies, but not
always at once: a child holds its parent's locks between fork and exec.
"""

import contextlib
import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from benchkit.system import process

_PREFIX = ".benchkit-"


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold a lock file, across threads and processes. Yields False if it is taken and `wait` is not set."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a") as stream:
            # The previous holder removes the file, so the one we locked may no longer be the one named.
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = os.path.samestat(os.fstat(stream.fileno()), path.stat())
            except (BlockingIOError, FileNotFoundError):
                held = False
            if held:
                try:
                    yield True
                finally:
                    path.unlink(missing_ok=True)
                return
        if not wait:
            yield False
            return
        process.raise_if_stopped()
        time.sleep(0.02)


def lock_path(parent: Path, name: str) -> Path:
    return parent / f"{_PREFIX}{name}.lock"


@contextlib.contextmanager
def folder(parent: Path) -> Iterator[Path]:
    """A fresh empty folder in `parent`, removed afterwards."""
    lock = lock_path(parent, uuid.uuid4().hex)
    path = lock.with_suffix("")
    with locked(lock):
        try:
            path.mkdir()
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def held_in(parent: Path) -> set[Path]:
    """The locks there whose owners are alive. They are only read, since they may be another user's."""
    held = set()
    for path in parent.glob(f"{_PREFIX}*.lock"):
        with contextlib.suppress(FileNotFoundError), path.open() as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                held.add(path)
    return held


def sweep(parent: Path) -> None:
    """Remove the folders in `parent` whose owners have died."""
    for name in {path.name.removesuffix(".lock") for path in parent.glob(f"{_PREFIX}*")}:
        # Another user's leftovers in a shared cache may not be ours to remove.
        with contextlib.suppress(OSError), locked(parent / f"{name}.lock", wait=False) as abandoned:
            if abandoned:
                shutil.rmtree(parent / name, ignore_errors=True)
