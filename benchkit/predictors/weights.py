"""The files that make up a model, beyond the one that a wrapper names."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from benchkit.system import files
from benchkit.system.cache import Cache, key_of

_SURELY = r"onnx|pth\.tar|pth?|ckpt|safetensors|keras"
FILE = re.compile(rf"""[^\s"'=:;()<>|]+\.(?:{_SURELY}|h5|pb|tflite|pkl|joblib|mat|npz|bin|weights)\b""")
_ABSOLUTE = re.compile(rf"""(?<![\w.}}/])~?/[^\s"'=:;,()<>|]+\.(?:{_SURELY})\b""")
_WRITES = re.compile(r"""(save|write|dump|export)\w*\(|["'][wa]b?["']|^\W*out""", re.I)
_NOT_RUN = (".md", ".rst", ".html")
# These hold a graph, and may keep its weights in a file of the same stem.
_GRAPHS = (".onnx", ".xml", ".param", ".prototxt", ".cfg")
_LARGEST_TEXT_BYTES = 1 << 16


def is_surely_weights(name: str) -> bool:
    """Other files, such as a `.npz`, could as well be something that the wrapper writes."""
    return bool(re.search(rf"\.({_SURELY})$", name)) and name != "tensorflow.keras"


def _named_in(path: Path) -> list[Path]:
    """The weights whose full paths stand in a script or a file of settings."""
    if path.stat().st_size > _LARGEST_TEXT_BYTES:
        return []
    text = path.read_text(errors="replace")
    outputs = {name for line in text.splitlines() if _WRITES.search(line) for name in _ABSOLUTE.findall(line)}
    written = [name for name in _ABSOLUTE.findall(text) if name not in outputs]
    return [Path(name) for name in map(os.path.expanduser, dict.fromkeys(written)) if os.path.isfile(name)]  # noqa: PTH113


def named_in_folders(folders: Iterable[Path]) -> list[Path]:
    """Of a wrapper's own code and settings. run.sh and wrapper.toml are read more closely elsewhere."""
    own = [path for folder in folders for path in (*files.tree(folder), *folder.glob(".env")) if path.is_file()]
    code = [path for path in own if path.name not in ("run.sh", "wrapper.toml") and path.suffix not in _NOT_RUN]
    return [named for path in code for named in _named_in(path)]


def several(value: str) -> list[Path]:
    """The files of a list such as `a.pt:b.pt`, or of a TensorFlow checkpoint, which is named by their prefix."""
    if os.path.isfile(f"{value}.index"):  # noqa: PTH113 (a value may be too long for a path)
        prefix = Path(value)
        return [Path(f"{value}.index"), *sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}.data-*"))]
    listed = re.split(r"[:;,\s]+", value.strip())
    return [Path(name) for name in listed] if len(listed) > 1 and all(map(os.path.isfile, listed)) else []


def digest(path: Path, cache: Cache) -> str:
    """Of a file, with the weights that lie beside it or that it names."""
    beside = [path.with_name(path.name + end) for end in (".data", "_data", ".model")]
    if path.suffix in _GRAPHS:
        beside += [path.with_suffix(end) for end in (".data", ".weights", ".bin", ".caffemodel")]
    parts = [path, *filter(os.path.isfile, beside), *_named_in(path)]
    digests = [cache.digest(part.absolute()) for part in parts]
    return digests[0] if len(digests) == 1 else key_of(digests)
