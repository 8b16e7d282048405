"""Where the notebooks and wrappers are: inside the package in a wheel, beside it in a checkout."""

import shutil
import subprocess
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent

NOTEBOOKS = _ROOT / "notebooks"
WRAPPERS = _ROOT / "wrappers"


def notebooks() -> list[Path]:
    """The three steps, and the studies."""
    return sorted([*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("studies/*.ipynb")])


def commit() -> str:
    """The one that this copy was made from, or nothing. hatch_build.py writes it into a wheel."""
    if (_ROOT / ".git").exists() and shutil.which("git"):
        describe = ["describe", "--always", "--abbrev=10", "--exclude=*", "--dirty= with changes"]
        return subprocess.run(["git", "-C", _ROOT, *describe], capture_output=True, text=True).stdout.strip()
    return "".join(path.read_text() for path in _ROOT.glob("commit.txt"))
