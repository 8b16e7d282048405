"""Netflix and sureal dataset files. The Python ones are parsed and never executed."""

import ast
import itertools
import json
import math
import re
import warnings
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from benchkit.errors import InputError, explain
from benchkit.schema import Record, VoteMethod, first_problem
from benchkit.tabular import cells, panels
from benchkit.tabular.cells import MAX_BYTES, MAX_CELLS

# Python's parser takes some 400 bytes for each.
MAX_TOKENS = 2_000_000
_LONGEST_SUM = 10**4  # Sums are for paths. Repeated, they could double a value without end.

# pandas and JSON writers turn the id 3 into 3.0.
_Id = Annotated[str, BeforeValidator(lambda value: str(cells.to_cell(value)))]
_Vote = (
    float | Annotated[list[float | None], Field(fail_fast=True)] | None
)  # A rater may have seen a clip more than once.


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
    os: Annotated[list[_Vote], Field(fail_fast=True)] | dict[str, _Vote] | None = None


class Dataset(Entry):
    ref_videos: Annotated[list[Reference], Field(fail_fast=True)]
    dis_videos: Annotated[list[Distorted], Field(fail_fast=True)]


class _CodeError(ValueError):
    """Its argument is the expression that is no plain value."""


def _filled(template: Any, slot: str, values: Any) -> str:
    """`%` and `format`, for plain slots only. A width could ask for any amount of memory."""
    first, *rest = re.split(slot, template)
    if re.search(r"[%{}]", "".join([first, *rest])) or not all(isinstance(value, str | int) for value in values):
        raise ValueError
    pieces = [f"{value}{text}" for value, text in zip(values, rest, strict=True)]
    if sum(map(len, pieces)) >= _LONGEST_SUM:
        raise ValueError
    return "".join([first, *pieces])


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, names) for item in items]
        case ast.Dict(keys=keys, values=values) if None not in keys:
            return {_value(k, names): _value(v, names) for k, v in zip(keys, values, strict=True) if k}
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            if len(joined := _value(left, names) + _value(right, names)) < _LONGEST_SUM:
                return joined
        case ast.BinOp(
            op=ast.Div(),
            left=ast.Constant(value=int() | float() as top),
            right=ast.Constant(value=int() | float() as bottom),
        ) if bottom:
            return top / bottom
        case ast.BinOp(op=ast.Mod(), left=template, right=right):
            parts = right.elts if isinstance(right, ast.Tuple) else [right]
            return _filled(_value(template, names), "%[sd]", [_value(part, names) for part in parts])
        case ast.Call(func=ast.Attribute(value=template, attr="format"), args=parts, keywords=[]):
            return _filled(_value(template, names), r"\{\}", [_value(part, names) for part in parts])
        case ast.FormattedValue(value=inner, conversion=-1, format_spec=None):
            if isinstance(part := _value(inner, names), str | int):
                return str(part)
        case ast.JoinedStr(values=parts):
            if len(joined := "".join(_value(part, names) for part in parts)) < _LONGEST_SUM:
                return joined
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str() as text)]):
            return float(text)
        case ast.Attribute(attr="nan"):
            return math.nan
        # os.path.join, and VmafConfig's test_resource_path and its kin
        case ast.Call(func=ast.Attribute(attr=name), args=parts) if name == "join" or name.endswith("_path"):
            if len(joined := "/".join(_value(part, names) for part in parts)) < _LONGEST_SUM:
                return joined
    raise _CodeError(node)


def _assignments(path: Path, source: bytes) -> dict[str, Any]:
    tokens = itertools.islice(re.finditer(rb"[\w.]+|\S", source), MAX_TOKENS + 1)
    if sum(1 for _ in tokens) > MAX_TOKENS or source.count(b"+") > MAX_TOKENS // 20:
        raise InputError(
            f"{path} is too large: a Python dataset file may have at most {MAX_TOKENS:,} names, numbers and signs. "
            "Save it as JSON, with the same keys."
        )
    names: dict[str, Any] = {}
    with warnings.catch_warnings(action="ignore"):
        statements = ast.parse(source).body
    for statement in statements:
        code = statement
        match statement:
            case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
                continue
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    names[name] = _value(value, names)
                    continue
                except _CodeError as error:
                    code = error.args[0]
                except (ValueError, TypeError, OverflowError):
                    pass
        raise InputError(
            f"{path}, line {code.lineno}: `{ast.unparse(code)[:60]}` is code. A dataset file is "
            "parsed, never executed, so it may only assign plain values."
        )
    return names


def is_dataset(path: Path) -> bool:
    if path.suffix.lower() not in (".py", ".json") or not path.is_file():
        return False
    with path.open("rb") as stream:
        return b"dis_videos" in stream.read(MAX_BYTES)


def _count_votes(fields: Any) -> int:
    """A list that is named once and used often takes no room in the file, but would in the table."""
    entries = fields.get("dis_videos") if isinstance(fields, dict) else None
    if not isinstance(entries, list):
        return 0
    votes = [entry.get("os") for entry in entries if isinstance(entry, dict)]
    return len(entries) * max((len(each) for each in votes if isinstance(each, list | dict)), default=1)


def parse(path: Path) -> Dataset:
    source = cells.read_bytes(path)
    try:
        if path.suffix.lower() == ".json":
            cells.check_json_size(path, source.decode(errors="replace"))
            fields = json.loads(source)
        else:
            fields = _assignments(path, source)
        if _count_votes(fields) > MAX_CELLS:
            raise cells.too_large(path, f"{MAX_CELLS:,} cells")
        dataset = Dataset.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{path} is not a Netflix dataset file: {first_problem(error)}.") from error
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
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


def opinions(dataset: Dataset, votes: VoteMethod, *, dmos_falls: bool) -> tuple[pd.DataFrame, list[str]]:
    """A row of opinion scores for each distorted video, and notes on how they came about."""
    entries, columns = dataset.dis_videos, {"mos", "dmos", "groundtruth", "groundtruth_std"}
    stated = pd.DataFrame([entry.model_dump(include=columns) for entry in entries], dtype=float)
    stated["mos"] = stated["mos"].fillna(stated.pop("groundtruth"))
    stated["mos_ci95"] = 1.96 * stated.pop("groundtruth_std")  # Despite its name, it is a standard error.
    stated = stated.dropna(axis=1, how="all")
    if any(entry.os for entry in entries) and (not {"mos", "dmos"} & set(stated) or votes != "mean"):
        cast = [_votes(entry) for entry in entries]
        if len(cast) * len(set().union(*cast)) > panels.MOST_VOTE_CELLS:
            raise InputError(
                f"The dataset file is too large: its clips by its raters are over {panels.MOST_VOTE_CELLS:,} cells."
            )
        return panels.from_votes(pd.DataFrame(cast, dtype=float), votes, "the dataset file")
    notes = panels.no_votes("the dataset file", votes)
    if "dmos" in stated and "mos" in stated:
        note = "The dataset file has both mos and dmos. As in Netflix's tools, dmos is the default target."
        return stated.assign(prefer_dmos=1), [*notes, note]
    if "dmos" in stated and not dmos_falls:
        note = "The dataset file's dmos is used as mos: in this format, higher is better."
        return stated.assign(mos=stated["dmos"]), [*notes, note]
    return stated, notes
