"""Reading a wrapper's run.sh for the files that it uses, without running it."""

import functools
import os
import re
import shutil
from pathlib import Path

from benchkit.predictors import weights
from benchkit.predictors.registry import Wrapper

NAMES_MODEL = re.compile(r"\w*(MODEL|WEIGHTS?|CHECKPOINT|CKPT)S?(_(DIR|FILE|PATH|NAME))?")
# The usual spellings of "the folder that this script is in".
_OWN_FOLDER = re.compile(
    r"""\$\(dirname (?:-- )?"?(?:\$0|\$\{0\}|\$\{?BASH_SOURCE(?:\[0\])?\}?)"?\)|\$\{(?:0|BASH_SOURCE(?:\[0\])?)%/\*\}"""
)
_RESOLVED = re.compile(r"""\$\((?:readlink -f|realpath) "?(\$0|\$\{BASH_SOURCE\[0\]\})"?\)""")
OWN = "__WRAPPER__"
_DEFAULT = re.compile(r"""\$\{([A-Za-z_]\w*):?[-=]((?:[^{}\n]|\{\w+\})*)\}""")
_ASSIGNMENT = re.compile(
    r"""(?:^|[;\s])([A-Za-z_]\w*)=("(?:\$\([^()\n]*\)|[^"\n])*"|'[^'\n]*'|\$\([^()\n]*\)\S*|[^\s;]*)"""
)
_WORD = r"""("[^"\n]*"|[^\s;|&)]+)"""
_MODEL_FLAG = re.compile(rf"(?<![\w-])--?(?:model|weights?|checkpoint|ckpt)s?(?:[-_](?:dir|file|path))?[= ]+{_WORD}")
# After a redirection, tee, or a flag such as --out
_WRITTEN = re.compile(rf"(?:>+|(?<![\w-])(?:tee(?: -a)?|-o|--(?:out|save|dump|log)[\w-]*)[= ]) *{_WORD}")
_ABSOLUTE = re.compile(r"""(?<![\w.}/)$~])(?:~|\$HOME|\$\{HOME\})?/[^\s"'=:;,(){}<>|]+""")
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/", "/bin/", "/lib")
# benchkit sets these for every wrapper, or reads them itself.
OURS = re.compile(r"BENCHKIT_(PYTHON|FFMPEG|THREADS|COLOR_\w+|MEMO_DIR|CACHE_DIR|WRAPPER)")


class RunSh:
    """What the variables of a run.sh stand for, as far as that can be told without running it."""

    def __init__(self, wrapper: Wrapper) -> None:
        self.wrapper = wrapper
        text = wrapper.script.read_text(errors="replace")
        self.mentioned = re.findall(r"\$\{?([A-Z][A-Z0-9_]+)", text)
        text = _RESOLVED.sub(r"\1", re.sub(r"(?m)^\s*#.*", "", text))
        text = _OWN_FOLDER.sub(OWN, text)
        self.text = re.sub(rf"""\$\(cd "?{OWN}([\w./-]*)"?[^()\n]*&& *pwd[^()\n]*\)""", rf"{OWN}\1", text)
        self.defaults = dict(_DEFAULT.findall(self.text))
        self.assigned = dict(_ASSIGNMENT.findall(self.text))

    def value(self, name: str, seen: tuple[str, ...] = ()) -> str | None:
        """None if it is unset. What cannot be worked out is left as it is written, with its `$`."""
        written = self.assigned.get(name)
        if written is not None and name not in seen:
            return self.expanded(written, (*seen, name))
        if stated := self.wrapper.variable(name):
            return stated
        if name in self.defaults and seen.count(name) < 2:
            return self.expanded(self.defaults[name], (*seen, name, name))
        return None

    def paths(self) -> dict[str, str]:
        """The models and programs whose place the script itself works out, by how it names them."""
        by_suffix = {written: self.expanded(written.lstrip("-")) for written in weights.FILE.findall(self.text)}
        found = {written: path for written, path in by_suffix.items() if path not in self.outputs}
        found |= {written: self.expanded(written) for written in _MODEL_FLAG.findall(self.text)}
        for name in (*self.defaults, *self.assigned):
            value = "" if OURS.fullmatch(name) else self.value(name) or ""
            is_program = name in self.defaults and "/" in value and shutil.which(value)
            if is_program or (value and NAMES_MODEL.fullmatch(name.upper())):
                found[name] = value
        return found

    def full_paths(self) -> set[str]:
        """Those that it spells out, but for the system's own."""
        paths = {self.expanded(written) for written in _ABSOLUTE.findall(self.text)}
        return {path for path in paths if not path.startswith(_SYSTEM)}

    def unresolved(self) -> list[str]:
        """The variables and paths that seem to name a model, but that only the shell can work out."""
        names = [name for name in (*self.defaults, *self.assigned) if NAMES_MODEL.fullmatch(name.upper())]
        unknown = [name for name in dict.fromkeys(names) if re.search(r"[$`]", self.value(name) or "")]
        for written in dict.fromkeys(weights.FILE.findall(self.text)):
            path = self.expanded(written.lstrip("-"))
            in_own_folder = any((folder / Path(path).name).exists() for folder in self.wrapper.folders)
            is_known = in_own_folder or os.path.exists(path) or path in self.outputs  # noqa: PTH110
            if weights.is_surely_weights(written) and not is_known:
                unknown.append(written.replace(OWN, ".").rstrip("}"))
        return unknown

    @functools.cached_property
    def outputs(self) -> set[str]:
        """The files that it plainly writes."""
        return {self.expanded(written) for written in _WRITTEN.findall(self.text)}

    def expanded(self, written: str, seen: tuple[str, ...] = ()) -> str:
        def variable(found: re.Match[str]) -> str:
            return self.value(found[1] or found[2], seen) or found[0]

        text = re.sub(r"\$\{(\w+)(?::?[-=?](?:[^{}]|\{\w+\})*)?\}|\$(\w+)", variable, written)
        text = text.replace('"', "").replace("'", "").replace(OWN, str(self.wrapper.script.parent))
        return os.path.expanduser(text)  # noqa: PTH111 (`~name` may be no user)
