"""Writing into a folder that may hold the user's own files, or be in use by another run."""

import contextlib
import hashlib
import json
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from benchkit.errors import InputError
from benchkit.store import format1
from benchkit.system import files, scratch, swap

LEDGER = ".benchkit.json"  # The hash of each file that benchkit wrote there.
_LOCK = ".benchkit.lock"
DEFAULT = Path("benchkit-report")
MANIFEST_FILES = ("manifest.csv", "corpus.json")
SCORED_FILES = ("scored.csv", "scored.json")  # The clips of a run, once the manifest beside it is a later one
UNFINISHED = "unfinished.txt"  # It is there from when a later run is begun until that is saved.
RUN_FILES = ("scores.csv", "frames.csv", "run.json", UNFINISHED, *SCORED_FILES)
# What `build_corpus` and `analyze` were last asked for, which is how the notebooks hand that on
CORPUS_OPTIONS, ANALYSIS_OPTIONS = "corpus_options.json", "analysis_options.json"
STORED_FILES = (*MANIFEST_FILES, *RUN_FILES, CORPUS_OPTIONS)
RESULT_FILES = ("summary.json", "verdict.json", "summary.md", "estimates.csv", "differences.csv", ANALYSIS_OPTIONS)
REPORT, EARLIER_REPORT = "report.html", "earlier-report.html"
# Other scores, or another verdict, outdate the results and the report that were made before them.
_DECIDING = ({"scores.csv"}, {"summary.json", "verdict.json"})
_held = threading.local()


def written(folder: Path) -> dict[str, str]:
    """The files there that benchkit wrote, each with its hash."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / LEDGER).read_bytes()))
    return {path.name: files.sha256(path) for path in format1.written(folder)}


def is_ours(folder: Path, name: str, ledger: dict[str, str]) -> bool:
    """git may have changed its line endings."""
    path = folder / name
    if not path.is_file() or name not in ledger:
        return False
    if ledger[name] == files.sha256(path):
        return True
    return ledger[name] == hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def check_whole(path: Path) -> None:
    """A table that is cut short may still be read, and would give another verdict."""
    ledger = written(path.parent) if (path.parent / LEDGER).exists() else {}
    if path.is_file() and path.name in ledger and not is_ours(path.parent, path.name, ledger):
        raise InputError(
            f"{path} is not as benchkit wrote it: it was cut short or changed. Restore it, or make the run again. "
            f"If you changed it on purpose, give a copy under another name, or delete {path.parent / LEDGER}."
        )


def check_apart(out: Path, added: Iterable[Path]) -> None:
    """A gate that replaced its own baseline would pass the next time."""
    for path in added:
        if path.resolve() in (out.resolve(), out.resolve() / "scores.csv"):
            raise InputError(
                f"Writing to {out} would overwrite {path}, which --add-scores reads. "
                "Choose another --out, or copy the earlier scores elsewhere."
            )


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
    """Be the folder's only writer, and clear up after one that was killed."""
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
            swap.settle(folder)
            yield
        finally:
            mine.remove(folder.resolve())


@contextlib.contextmanager
def replacing(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """Yields a draft folder, whose files all move into `folder` at once. Those of `names` that it lacks are removed.

    A block within another adds to that one's draft. No file of the user's is touched.
    """
    drafts, key, names = vars(_held).setdefault("drafts", {}), folder.resolve(), set(names)
    with held(folder):
        check_replaceable(folder, sorted(names))
        if key in drafts:
            drafts[key] |= names
            yield swap.draft(folder)
            return
        try:
            drafts[key] = names
            swap.draft(folder).mkdir(parents=True)
            yield swap.draft(folder)
            _commit(folder, swap.draft(folder), drafts[key])
        finally:
            del drafts[key]
            swap.settle(folder)


def _commit(folder: Path, draft: Path, names: set[str]) -> None:
    ledger = written(folder)
    made = {name: files.sha256(draft / name) for name in sorted(swap.names_in(draft))}
    known = made.keys() & ledger.keys()
    if any(made[name] != ledger[name] for group in _DECIDING if group <= known for name in group):
        results = [name for name in ledger if name not in STORED_FILES and not name.endswith((".html", ".ipynb"))]
        names |= {name for name in results if is_ours(folder, name, ledger)}
        has_room = not (folder / EARLIER_REPORT).exists() or is_ours(folder, EARLIER_REPORT, ledger)
        if has_room and REPORT not in made and is_ours(folder, REPORT, ledger):
            made[EARLIER_REPORT] = files.sha256(Path(shutil.copy2(folder / REPORT, draft / EARLIER_REPORT)))
            names.add(REPORT)
    changed = sorted({name for name in names if (folder / name).exists()} | made.keys())
    check_replaceable(folder, changed)
    files.write_json(draft / LEDGER, {name: sha256 for name, sha256 in ledger.items() if name not in names} | made)
    swap.commit(folder, [*changed, LEDGER])


def begin(folder: Path, records: Mapping[str, object]) -> None:
    """Say that any run there is an earlier one, and write these JSON files."""
    with replacing(folder, ()) as draft:
        files.write_text(draft / UNFINISHED, "A run was begun in this folder, and has not finished.\n")
        for name, record in records.items():
            files.write_json(draft / name, record)


@contextlib.contextmanager
def staying_ours(path: Path) -> Iterator[Path]:
    """Where to write a file that the user named. If it is one of a run folder's, a later run may still replace it."""
    if is_ours(path.parent, path.name, written(path.parent)):
        with replacing(path.parent, ()) as draft:
            yield draft / path.name
    else:
        yield path
