"""Writing into a folder that may hold the user's own files, or be in use by another run."""

import contextlib
import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from benchkit.errors import InputError
from benchkit.system import files, scratch

LEDGER = ".benchkit.json"  # The hash of each file that benchkit wrote there.
_LOCK = ".benchkit.lock"
# A folder from before the ledger is known by these files, each of which vouches for others.
_VOUCHES = {
    "corpus.json": ("corpus.json", "manifest.csv"),
    "run.json": ("run.json", "scores.csv", "frames.csv", "summary.json", "summary.md", "report.html"),
}
ENCODING_TABLES = ("choices", "choice_summary", "bd_rates", "bd_summary")
_TABLES = (*ENCODING_TABLES, "to_rate", "leaderboard")
RESULT_FILES = ("summary.json", "verdict.json", "summary.md", *(f"{name}.csv" for name in _TABLES))
REPORT, EARLIER_REPORT = "report.html", "earlier-report.html"
_held = threading.local()


def _contains(path: Path, mark: bytes) -> bool:
    return path.is_file() and mark in path.read_bytes()


def written(folder: Path) -> dict[str, str]:
    """The files there that benchkit wrote, each with its hash."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / LEDGER).read_bytes()))
    names = [
        name for by, vouched in _VOUCHES.items() if _contains(folder / by, b'"format_version"') for name in vouched
    ]
    if names:
        names += [path.name for path in folder.glob("0[123]_*.ipynb") if _contains(path, b'"papermill"')]
    return {name: files.sha256(folder / name) for name in names if (folder / name).is_file()}


def is_ours(folder: Path, name: str, ledger: dict[str, str]) -> bool:
    return (folder / name).is_file() and name in ledger and ledger[name] == files.sha256(folder / name)


def check_replaceable(folder: Path, names: Iterable[str]) -> None:
    ledger = written(folder)
    for name in names:
        path = folder / name
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder.")
        if (path.exists() or path.is_symlink()) and not is_ours(folder, name, ledger):
            why = "it was changed after benchkit wrote it" if name in ledger else "benchkit did not write it"
            raise InputError(f"This would overwrite your {path}: {why}. Move it, or choose another --out.")


@contextlib.contextmanager
def held(folder: Path) -> Iterator[None]:
    """Be the folder's only writer."""
    mine = vars(_held).setdefault("folders", set())
    if folder.resolve() in mine:
        yield
        return
    files.check_writable(folder, folder=True)
    with scratch.locked(folder / _LOCK, wait=False) as free:
        if not free:
            raise InputError(f"Another benchkit is writing to {folder}. Wait for it, or choose another --out.")
        mine.add(folder.resolve())
        try:
            yield
        finally:
            mine.remove(folder.resolve())


@contextlib.contextmanager
def writing(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """The block may replace or remove these files. None of them is the user's."""
    names = list(names)
    with held(folder):
        check_replaceable(folder, names)
        ledger = {name: sha256 for name, sha256 in written(folder).items() if name not in names}
        try:
            yield
        finally:
            ledger |= {name: files.sha256(folder / name) for name in names if (folder / name).is_file()}
            files.write_json(folder / LEDGER, ledger)


def staying_ours(path: Path) -> AbstractContextManager[None]:
    """For a file that the user named. If it is one of a run folder's, a later run may still replace it."""
    folder = path.parent
    return writing(folder, [path.name]) if is_ours(folder, path.name, written(folder)) else contextlib.nullcontext()


def outdate(folder: Path, names: Iterable[str]) -> None:
    """Remove these results of other data, and rename their report, so that neither passes for today's."""
    ledger = written(folder)
    stale = [name for name in names if is_ours(folder, name, ledger)]
    earlier = folder / EARLIER_REPORT
    moves = is_ours(folder, REPORT, ledger) and (not earlier.exists() or is_ours(folder, EARLIER_REPORT, ledger))
    with writing(folder, [*stale, *([REPORT, EARLIER_REPORT] if moves else [])]):
        for name in stale:
            (folder / name).unlink()
        if moves:
            (folder / REPORT).replace(earlier)
