"""Netflix and sureal dataset files. The Python ones are parsed and never executed."""

import ast
import json
import math
import operator
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pandas as pd
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from benchkit.errors import InputError, explain
from benchkit.options import Options
from benchkit.schema import Note, Record, first_problem
from benchkit.tables import panels
from benchkit.tables.names import find_name
from benchkit.tables.text import MAX_BYTES, check_size, read_bytes, to_cell

# Python's parser takes some 400 bytes for each.
MAX_TOKENS = 2_000_000
_LONGEST_PATH = 10**4  # Repeated, sums could double a text without end.

_Id = Annotated[str, BeforeValidator(to_cell)]
_T = TypeVar("_T")
_List = Annotated[list[_T], Field(fail_fast=True)]
_Vote = float | _List[float | None] | None  # A rater may have seen a clip more than once.


class Entry(Record):
    """Keys that are not named here are kept in `model_extra`."""

    model_config = ConfigDict(allow_inf_nan=True, coerce_numbers_to_str=True, extra="allow")

    width: int | None = None
    height: int | None = None
    yuv_fmt: str | None = None
    fps: float | None = None
    duration_sec: float | None = None


class Reference(Entry):
    content_id: _Id
    content_name: str | None = None
    path: str


class Distorted(Entry):
    content_id: _Id
    path: str
    mos: float | None = None
    dmos: float | None = None
    groundtruth: float | None = None
    groundtruth_std: float | None = None
    os: _List[_Vote] | dict[str, _Vote] | None = None


class Dataset(Entry):
    ref_videos: _List[Reference]
    dis_videos: _List[Distorted]


def _filled(template: str, values: Any, slot: str = "%[sd]") -> str | None:
    """`%` and `format`, for plain slots only. A width could ask for any amount of memory."""
    if re.search(r"[%{}]", re.sub(slot, "", template)):
        return None
    return re.sub(slot, "{}", template).format(*(values if isinstance(values, list) else [values]))


_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {ast.Add: operator.add, ast.Div: operator.truediv, ast.Mod: _filled}


def _value(node: Any, names: dict[str, Any]) -> Any:
    """Of a plain value, or of one of the ways in which such files put a path together."""
    made: Any = None
    match node:
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
        case ast.Name(name) if name in names:
            # A list is moved and not copied, so that a small file cannot stand for a huge table.
            return names.pop(name) if isinstance(names[name], list | dict) else names[name]
        case list(items) | ast.List(items) | ast.Tuple(items):
            return [_value(item, names) for item in items]
        case ast.Dict(keys, values) if all(keys):
            return dict(zip(_value(keys, names), _value(values, names), strict=True))
        case ast.Attribute(attr="nan") | ast.Call(ast.Name("float"), [ast.Constant("nan" | "NaN")]):
            return math.nan
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            made = _OPERATORS[type(sign)](*_value([left, right], names))
        case ast.Call(ast.Attribute(template, "format"), parts, []):
            made = _filled(_value(template, names), _value(parts, names), r"\{\}")
        case ast.FormattedValue(inner, -1, None):
            made = str(_value(inner, names))
        case ast.JoinedStr(parts):
            made = "".join(_value(parts, names))
        # os.path.join, and VmafConfig's test_resource_path and its kin
        case ast.Call(ast.Attribute(attr=name), parts) if name.endswith(("join", "_path")):
            made = "/".join(_value(parts, names))
    if made is None or (isinstance(made, str) and len(made) > _LONGEST_PATH):
        raise ValueError(
            f"line {node.lineno}: `{ast.unparse(node)[:60]}` is code. A dataset file is parsed, never executed, so it "
            "may only assign plain values."
        )
    return made


def _assignments(path: Path, source: bytes) -> dict[str, Any]:
    n_tokens = sum(1 for _ in re.finditer(rb"[\w.]+|\S", source))
    check_size(path, max(n_tokens, 20 * source.count(b"+")), MAX_TOKENS, "names, numbers and signs, unless it is JSON")
    names: dict[str, Any] = {}
    with warnings.catch_warnings(action="ignore"):
        statements = ast.parse(source).body
    for statement in statements:
        match statement:
            case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
                pass
            case ast.Assign([ast.Name(name)], value):
                names[name] = _value(value, names)
            case _:
                _value(statement, names)  # It is none, and is refused as code.
    return names


def is_dataset(path: Path) -> bool:
    if path.suffix.lower() not in (".py", ".json") or not path.is_file():
        return False
    with path.open("rb") as stream:
        return b"dis_videos" in stream.read(MAX_BYTES)


def parse(path: Path) -> Dataset:
    source = read_bytes(path)
    try:
        check_size(path, source.count(b",") + source.count(b"["))
        fields = _assignments(path, source) if path.suffix.lower() == ".py" else json.loads(source)
        dataset = Dataset.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{path} is not a Netflix dataset file: {first_problem(error)}.") from error
    except (ValueError, TypeError, LookupError, ArithmeticError, SyntaxError, RecursionError, MemoryError) as error:
        raise InputError(f"Cannot read the dataset file {path}: {explain(error)}") from error
    references = {entry.content_id for entry in dataset.ref_videos}
    if len(references) < len(dataset.ref_videos) or not dataset.dis_videos:
        raise InputError(f"{path} must list each content_id once in ref_videos, and some dis_videos.")
    for entry in dataset.dis_videos:
        if entry.content_id not in references:
            raise InputError(f"{path}: {entry.path} has the content_id {entry.content_id}, which no reference has.")
    return dataset


def _votes(entry: Distorted) -> dict[object, float | None]:
    by_rater = enumerate(entry.os, 1) if isinstance(entry.os, list) else (entry.os or {}).items()
    return {rater: pd.Series(vote, dtype=float).mean() if isinstance(vote, list) else vote for rater, vote in by_rater}


def dmos_falls(options: Options) -> bool:
    return options.dmos == "lower" or any(find_name(name, ["dmos"]) for name in options.lower_is_better)


def opinions(dataset: Dataset, path: Path, options: Options) -> tuple[pd.DataFrame, list[Note]]:
    """A row of opinion scores for each distorted video, and notes on how they came about."""
    entries, columns = dataset.dis_videos, {"mos", "dmos", "groundtruth", "groundtruth_std"}
    stated = pd.DataFrame([entry.model_dump(include=columns) for entry in entries], dtype=float)
    stated["mos"] = stated["mos"].fillna(stated.pop("groundtruth"))
    stated["mos_ci95"] = 1.96 * stated.pop("groundtruth_std")  # Despite its name, it is a standard error.
    stated = stated.dropna(axis=1, how="all")
    if any(entry.os for entry in entries) and (not {"mos", "dmos"} & set(stated) or options.votes != "mean"):
        cast = [_votes(entry) for entry in entries]
        check_size(path, len(cast) * len(set().union(*cast)), panels.MOST_VOTE_CELLS, "clips times raters")
        return panels.from_votes(pd.DataFrame(cast, dtype=float), options.votes, path.name)
    notes = panels.no_votes(path.name, options.votes)
    if "dmos" in stated and "mos" in stated:
        stated["prefer_dmos"] = 1
        notes.append(Note("The dataset file has both mos and dmos. As in Netflix's tools, dmos is the default target."))
    elif "dmos" in stated and not dmos_falls(options):
        stated["mos"] = stated["dmos"]
        notes.append(Note("The dataset file's dmos is used as mos: in this format, higher is better."))
    return stated, notes
