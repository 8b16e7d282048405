"""Replacing several files of a folder at one stroke, so that a kill leaves all the old ones or all the new.

Each name first becomes a link through `now`, which leads to copies of the old files. One rename turns `now` to the new
files. The links then give way to the files that they lead to, so that a folder at rest has none.
"""

import shutil
from collections.abc import Collection
from pathlib import Path

_WORK = ".benchkit.swap"


def draft(folder: Path) -> Path:
    """Where the new files are made."""
    return folder / _WORK / "new"


def names_in(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def commit(folder: Path, names: Collection[str]) -> None:
    """Each of `names` becomes what it is in the draft, or goes if the draft lacks it. `settle` must follow."""
    work = folder / _WORK
    try:
        (work / "now").symlink_to("old")
    except OSError:  # A file system without links, such as exFAT, can only take them one by one.
        for name in names:
            if (draft(folder) / name).exists():
                move(draft(folder) / name, folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
        return
    for name in names:
        if (folder / name).exists():
            (work / "old" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, work / "old" / name)
        (work / "link").symlink_to(Path("../" * name.count("/"), _WORK, "now", name))
        move(work / "link", folder / name)
    (work / "link").symlink_to("new")
    move(work / "link", work / "now")


def settle(folder: Path) -> None:
    """Leave ordinary files and no draft, however far `commit` came."""
    work = folder / _WORK
    for name in names_in(work / "old") | names_in(draft(folder)):
        path = folder / name
        if path.is_symlink() and _WORK in path.readlink().parts:
            if (work / "now" / name).exists():
                move(work / "now" / name, path)
            else:
                path.unlink()
    shutil.rmtree(work, ignore_errors=True)
