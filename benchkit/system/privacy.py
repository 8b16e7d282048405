"""What must not be stored or published: the values of a user's variables, absolute paths and host names."""

import functools
import json
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from benchkit.system import files, shipped

QUOTE_NOTHING = "_BENCHKIT_QUOTE_NOTHING"  # A variable that the MCP server sets, for itself and its commands

_LONG = 8  # A shorter value is too like other text to be sought, unless its variable is known to be read.
_PLAINLY_PUBLIC = re.compile(r"PATH|HOME|(OLD)?PWD|TMPDIR|SHELL|TERM|LANG|LC_\w+|_")
_PASSWORD = re.compile(r"(://[^\s:/@]*:)([^\s/]+)(?=@)")
_PLACEHOLDER = r"\$\{(\w+)\}"

_HOST = re.compile(
    r"(?<=://)[^\s/'\"<>(),]*[^\s/'\"<>(),.:]|(?<=On worker )\S+(?=: )|(?<=host=')[^']+|(?:[\w-]+\.){2,}[a-z]+(?=:\d)"
)
# A slash that begins a path, and is not in a word, a URL, a relative path, +/- or a closing tag.
_ROOT = re.compile(r"(?:file:/*|(?<![\w.:/)\]}*%~])/*|(?<=:))/(?=[^\s/>-])(?!\w+>)")
_FOLDERS = re.compile(r"(?:[^\s'\"`:,;()]*/(?=\S))?")
_WINDOWS_FOLDERS = re.compile(r"(?<![\w\\])(?:[A-Z]:[\\/]|[a-z]:\\|\\\\)(?:[\w .$-]*[\w$][\\/])+")


@functools.cache
def _shipped_variables() -> set[str]:
    texts = [path.read_text(errors="replace") for path in files.tree(shipped.WRAPPERS)]
    named = re.findall(r"\b(?:BENCHKIT|EXTERNAL_BENCH)_\w+", " ".join(texts))
    return {*named, "BENCHKIT_CACHE_DIR", "BENCHKIT_FFMPEG", "VMAF_BIN"}


def quoted(words: object) -> object:
    """A decoder's own words for a message. They may hold part of a file, which an MCP client must not be shown."""
    return "(left out, as it may quote the file)" if os.getenv(QUOTE_NOTHING) else words


def shown(variables: Mapping[str, str]) -> dict[str, str]:
    """Only the variables of benchkit and its own wrappers keep their values."""
    return {
        name: _PASSWORD.sub(r"\1***", value) if name in _shipped_variables() else ""
        for name, value in variables.items()
    }


def _spellings(value: str) -> set[str]:
    """The whole, and the parts that a program may print alone: a line, or a URL's password."""
    parts = {value, value.strip(), *(line.strip() for line in value.splitlines() if len(line.strip()) >= _LONG)}
    parts |= {form for _, password in _PASSWORD.findall(value) for form in (password, unquote(password))}
    return {spelling for part in parts if part.strip() for spelling in _escaped(part)}


def _escaped(text: str) -> set[str]:
    """Also as Python, JSON, a shell and a URL write it."""
    return {text, repr(text)[1:-1], json.dumps(text)[1:-1], text.replace("'", r"'\''"), quote(os.fsencode(text), "")}


@functools.lru_cache(maxsize=32)
def _sought(variables: tuple[tuple[str, str], ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    names = {spelling: name for name, value in variables for spelling in _spellings(value)}
    patterns = [
        re.escape(text) if len(text) >= _LONG else rf"(?<!\w)(?<!\d\.){re.escape(text)}(?!\w|\.\d)"
        for text in sorted(names, key=len, reverse=True)
    ]
    return re.compile("|".join([_PLACEHOLDER, *patterns])), names


def _host() -> dict[str, str]:
    return {"HOSTNAME": platform.node()}


def _is_in_use(value: str) -> bool:
    """Whether it is a folder that benchkit itself is in."""
    return any(f"{path}/".startswith(f"{value.rstrip('/')}/") for path in (Path.cwd(), sys.prefix))


def concealed(outside: Any, read: Mapping[str, str | None] | None = None) -> Any:
    """Text or JSON from someone else's code, with `${NAME}` for each value of the user's variables.

    `read` are the variables that this code is known to read, whose values are sought however short they are.
    """
    others = {name: value for name, value in os.environ.items() if len(value) >= _LONG and not _is_in_use(value)}
    variables = others | {name: value for name, value in (read or {}).items() if value} | _host()
    private = [name for name in variables if name not in _shipped_variables() and not _PLAINLY_PUBLIC.fullmatch(name)]
    pattern, names = _sought(tuple((name, variables[name]) for name in private))

    def without(text: str) -> str:
        text = pattern.sub(lambda found: found[0] if found[1] else f"${{{names[found[0]]}}}", text)
        return _PASSWORD.sub(r"\1***", text)

    return _each_text(outside, without)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_each_text(key, change): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_each_text(item, change) for item in value)
    changed = change(str(value))
    return value if changed == str(value) else changed


def _without_folders(text: str) -> str:
    kept, start = "", 0
    while root := _ROOT.search(text, start):
        kept, start = kept + text[start : root.start()], root.end()
        # A folder's name may hold a space, so quotes and then the disk are asked first.
        if kept.endswith("'") and (quoted := re.match(r"[^'\n]*/(?=[^'\n]*')", text[start:])):
            start += quoted.end()
        while (slash := text.find("/", start)) > 0 and os.path.isdir(text[root.end() - 1 : slash]):  # noqa: PTH112
            start = slash + 1
        start = next(_FOLDERS.finditer(text, start)).end()
    return kept + text[start:]


def publishable(text: str) -> str:
    """With only the last name of each absolute path, and no host."""
    text = _HOST.sub("[host]", _without_folders(_WINDOWS_FOLDERS.sub("", text)))
    host = platform.node()  # One that is a plain word cannot be told from the report's own.
    return text if host.isalpha() or not host else re.sub(rf"(?<![\w-]){re.escape(host)}(?![\w-])", "[host]", text)
