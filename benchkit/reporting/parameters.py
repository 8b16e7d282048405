"""Reading a notebook's parameters from the present text of its parameters cell."""

import ast
import contextlib
import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from benchkit.errors import unknown
from benchkit.options import Options
from benchkit.system import progress
from benchkit.wording import listing

_OPTIONS = list(Options.model_fields)
_SCOPES = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Lambda,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)


def _parsed(cell: str) -> ast.Module:
    with contextlib.suppress(SyntaxError):
        return ast.parse(cell)
    return ast.Module([], [])


def _assigned(node: ast.AST) -> Iterator[str]:
    """The notebook's variables that it sets, without those of its functions and comprehensions."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _SCOPES):
            yield from _assigned(child)


def _options_in(cell: str) -> set[str]:
    return set(_assigned(_parsed(cell))) & set(_OPTIONS)


def _is_parameters(cell: str) -> bool:
    """By its first line; or, if that was edited, by setting `out`. A user's `# Parameters of my plot` is not it."""
    names = _options_in(cell)
    if cell.lstrip().startswith("# Parameters.") or (names and _is_injected(cell)):
        return True
    return "out" in names and (len(names) > 2 or cell.lstrip().startswith("# Parameters"))


def _is_injected(cell: str) -> bool:
    """papermill adds a cell of plain assignments, under this very line."""
    first, *rest = cell.splitlines() or [""]
    return (
        first == "# Parameters"
        and not any("  #" in line for line in rest)
        and all(isinstance(step, ast.Assign) for step in _parsed(cell).body)
    )


def _cells(history: list[str]) -> list[int]:
    """Where in the history the parameters cell was last run, and papermill's cell after it, if there is one."""
    found = [number for number, cell in enumerate(history) if _is_parameters(cell)]
    if not found:
        found = [number for number, cell in enumerate(history) if _options_in(cell)]
    if found and not _is_injected(history[found[-1]]):
        following = found[-1] + 1
        if following < len(history) and _is_injected(history[following]):  # It sets no option, so it may be misspelt.
            found.append(following)
    if not found or not _is_injected(history[found[-1]]):
        return found[-1:]
    last = found[-1]
    before = history[last - 1] if last else ""
    is_own_cell = last - 1 in found or (len(found) == 1 and _options_in(before))
    return [last - 1, last] if is_own_cell and before != history[last] else [last]


def _check_spelling(own: ast.Module, injected: list[ast.Module]) -> None:
    """papermill only warns of a misspelt parameter. A variable that the cell itself uses is a helper."""
    own_names = set(_assigned(own))
    for name in (name for cell in injected for name in _assigned(cell)):
        if name not in _OPTIONS and name not in own_names:
            raise unknown("parameter", name, _OPTIONS)
    used = {node.id for node in ast.walk(own) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    idle = sorted(name for name in own_names - used - set(_OPTIONS) if not name.startswith("_"))
    for name in idle:
        if difflib.get_close_matches(name.lower(), _OPTIONS, cutoff=0.75):
            raise unknown("parameter", name, _OPTIONS)
    if idle:
        progress.say(f"Not options, so only your own cells can use them: {listing(idle)}.")


def read(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set to anything but None."""
    history = list(namespace.get("In", ()))
    numbers = _cells(history)
    if not numbers:  # A script, or a kernel that keeps no history.
        return {name: namespace[name] for name in _OPTIONS if namespace.get(name) is not None}
    cells = [_parsed(history[number]) for number in numbers]
    _check_spelling(cells[0], cells[1:])
    names = [name for name in _OPTIONS if any(name in set(_assigned(cell)) for cell in cells)]
    later = {name for cell in history[numbers[-1] + 1 : -1] for name in _options_in(cell)}
    values = dict(namespace)
    if later & set(names):  # A later cell has taken a parameter's name, so the cell's own values are made again.
        for cell in cells:
            exec(compile(cell, "<parameters>", "exec"), values)
    if later:
        progress.say(f"Set outside the parameters cell, and so not taken as options: {listing(sorted(later))}.")
    chosen = {name: (values if name in later else namespace).get(name) for name in names}
    return {name: value for name, value in chosen.items() if value is not None}
