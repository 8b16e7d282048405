"""Where the notebooks and wrappers are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent

NOTEBOOKS = _ROOT / "notebooks"
WRAPPERS = _ROOT / "wrappers"
