"""Stored results and media, keyed by content. Several runs may share one cache."""

import contextlib
import hashlib
import json
import logging
import os
import re
import stat
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel

from benchkit.errors import InputError
from benchkit.schema import Record
from benchkit.system import files, process, scratch

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # Raising it needs a migration, tested on the entries in tests/stored.
Shelf = Literal[
    "results",
    "features",
    "pairs",
    "timings",
    "encodes",
    "media",
    "digests",
    "tools",
    "stills",
    "reruns",
    "memos",
    "tables",
]
_PRUNING = "pruning"
# An entry, the table in an entry's folder, or what a killed write left of either.
_ENTRY = re.compile(r"\w+/../([0-9a-f]{64}(\.\w+|/[^/]+)|\.[0-9a-f]{32}\.part)")
R = TypeVar("R", bound=BaseModel)


def key_of(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda record: record.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()


def default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "benchkit"
    return Path(os.environ.get("BENCHKIT_CACHE_DIR") or home).expanduser().absolute()


class _Digest(Record):
    sha256: str


def _read_digest(path: Path, status: os.stat_result) -> _Digest:
    # A write within the same tick of the file system's clock would leave its status unchanged.
    tick_s = 0.02 if status.st_ctime_ns % 10**9 else 2
    time.sleep(min(tick_s, max(0, status.st_ctime + tick_s - time.time())))
    sha256 = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            process.raise_if_stopped()
            sha256.update(block)
    return _Digest(sha256=sha256.hexdigest())


@dataclass(frozen=True)
class Cache:
    root: Path
    _warned: set[Path] = field(default_factory=set, compare=False)
    _digests: dict[str, str] = field(default_factory=dict, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self.root,)  # Each task on a cluster would otherwise carry all that is remembered.

    @classmethod
    def at(cls, folder: str | Path | None = None) -> "Cache":
        """Open the cache and clear what killed runs left."""
        cache = cls(Path(folder).expanduser().absolute() if folder else default_folder())
        cache.sweep()
        return cache

    def sweep(self) -> None:
        scratch.sweep(self.root / "tmp")

    def check_writable(self) -> None:
        try:
            files.check_writable(self.root / "tmp", folder=True)
        except InputError as error:
            raise InputError(f"The cache cannot be used (see --cache-dir). {error}") from error

    def scratch(self) -> AbstractContextManager[Path]:
        return scratch.folder(self.root / "tmp")

    def without_scratch(self, message: str) -> str:
        """Each job's temporary folder has a name of its own, which would make equal failures look different."""
        parent = re.escape(str(self.root / "tmp")) + r"|\$\{\w+\}/[^\s$]*?"  # A variable may stand for its start.
        return re.sub(rf"({parent})/\.benchkit-[0-9a-f]{{32}}(/\d+(?=/))?", "$TMPDIR", message)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing is pruned meanwhile. If pruning is under way, this waits for it."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError), self.lock(_PRUNING):  # Whoever must write there says if it cannot.
                stack.enter_context(self.lock(uuid.uuid4().hex))
            yield

    def lock(self, key: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        return scratch.locked(scratch.lock_path(self.root / "tmp", key), wait=wait)

    def path(self, shelf: Shelf, key: str, suffix: str = ".json") -> Path:
        return self.root / shelf / key[:2] / f"{key}{suffix}"

    def _warn(self, path: Path, what: str) -> None:
        """Of the first few only."""
        if path not in self._warned and len(self._warned) < 5:
            self._warned.add(path)
            log.warning("The cache entry %s %s", path, what)

    def get(self, shelf: Shelf, key: str, kind: type[R]) -> R | None:
        """The entry, or None if it is missing, damaged or from a newer benchkit."""
        path = self.path(shelf, key)
        try:
            entry = json.loads(path.read_bytes())
            if entry["format_version"] > FORMAT_VERSION:
                self._warn(path, "is in a newer format. It is left intact and its job is run again. Upgrade benchkit.")
                return None
            if entry["checksum"] == key_of(key, entry["value"]):
                return kind.model_validate(entry["value"])
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, TypeError):
            pass
        self._warn(path, "is damaged and will be recomputed.")
        return None

    def put(self, shelf: Shelf, key: str, record: BaseModel) -> None:
        path = self.path(shelf, key)
        if _holds_newer(path):
            return
        value = record.model_dump(mode="json")
        entry = {"format_version": FORMAT_VERSION, "checksum": key_of(key, value), "value": value}
        with self.scratch() as work, files.replacing(path, via=work) as stream:
            stream.write(json.dumps(entry, allow_nan=False))

    def remembered(self, shelf: Shelf, key: str, kind: type[R], make: Callable[[], R]) -> R:
        """The entry, which is made and stored if need be."""
        record = self.get(shelf, key, kind)
        if record is None:
            record = make()
            self.put(shelf, key, record)
        return record

    def digest(self, path: Path) -> str:
        """SHA-256 of a file's content. The file is read only when it has changed since last time."""
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a regular file.")
        # ctime, unlike mtime, cannot be set back by a copy that preserves dates.
        key = key_of(str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if key not in self._digests:
            self._digests[key] = self.remembered("digests", key, _Digest, lambda: _read_digest(path, status)).sha256
        return self._digests[key]

    def contents(self, paths: Iterable[Path]) -> str:
        """One hash of several files' names and content."""

        def digest(path: Path) -> str:
            is_small = path.is_file() and path.stat().st_size < 1 << 16
            return files.sha256(path) if is_small else self.digest(path.absolute())

        return key_of([(path.name, digest(path)) for path in paths])

    def find_media(self, key: str, suffix: str) -> Path | None:
        """A video made earlier, if it is still the one that was made."""
        path = self.path("media", key, suffix)
        made = self.get("media", key, _Digest)
        return path if made and path.is_file() and self.digest(path) == made.sha256 else None

    def media(self, key: str, suffix: str, make: Callable[[Path], object], *, again: bool = False) -> Path:
        """The video for `key`. If there is none, or `again` is set, `make` writes it to the path that it is given."""
        path = self.path("media", key, suffix)
        with self.lock(key):
            if again or not self.find_media(key, suffix):
                with self.scratch() as work:
                    draft = work / f"made{suffix}"
                    make(draft)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    draft.replace(path)
                self.put("media", key, _Digest(sha256=self.digest(path)))
        return path

    def _files(self) -> Iterator[tuple[str, Path, os.stat_result]]:
        """With their shelves. Only names of our own making count, so that pruning a wrong --cache-dir harms nothing."""
        for shelf in get_args(Shelf):
            for path in sorted(self.root.glob(f"{shelf}/??/**/*")):
                if _ENTRY.fullmatch(str(path.relative_to(self.root))):
                    with contextlib.suppress(FileNotFoundError):
                        yield shelf, path, path.stat()

    def sizes(self) -> dict[str, tuple[int, int]]:
        """The number of files and of bytes on each shelf."""
        found = dict.fromkeys(get_args(Shelf), (0, 0))
        for shelf, _, status in self._files():
            count, size = found[shelf]
            found[shelf] = count + 1, size + status.st_size
        return found

    def prune(self, *, older_than_days: float) -> tuple[int, int]:
        """Remove what was written longer ago than that; with 0, everything. Returns the files and bytes removed."""
        if not self.root.is_dir():
            return 0, 0
        cutoff = time.time() - older_than_days * 86400
        removed = []
        with self.lock(_PRUNING):
            if scratch.held_in(self.root / "tmp") - {scratch.lock_path(self.root / "tmp", _PRUNING)}:
                raise InputError(f"A run is using the cache {self.root}, so nothing was removed. Prune once it ends.")
            for _, path, status in self._files():
                if not older_than_days or (status.st_mtime <= cutoff and not _holds_newer(path.with_suffix(".json"))):
                    path.unlink(missing_ok=True)
                    removed.append(status.st_size)
                    for emptied in path.relative_to(self.root).parents[:-1]:
                        with contextlib.suppress(OSError):
                            (self.root / emptied).rmdir()
        return len(removed), sum(removed)


def _holds_newer(path: Path) -> bool:
    try:
        return json.loads(path.read_bytes())["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        return False
