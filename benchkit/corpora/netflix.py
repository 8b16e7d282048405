"""Netflix and sureal dataset files. The Python ones are parsed and never executed."""

import ast
import json
import math
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ConfigDict, ValidationError

from benchkit.corpora.manifest import Found
from benchkit.errors import InputError, explain
from benchkit.options import Options
from benchkit.schema import Record, first_problem
from benchkit.tabular.cells import MAX_BYTES
from benchkit.tabular.labels import from_votes, no_votes
from benchkit.video.formats import fps_in, is_raw


class _Geometry(Record):
    model_config = ConfigDict(allow_inf_nan=True, coerce_numbers_to_str=True)

    width: int | None = None
    height: int | None = None
    yuv_fmt: str | None = None
    fps: float | None = None


class _Reference(_Geometry):
    content_id: str
    content_name: str | None = None
    path: str


class _Distorted(_Geometry):
    content_id: str
    path: str
    mos: float | None = None
    dmos: float | None = None
    groundtruth: float | None = None
    os: list[float | None] | dict[str, float | list[float] | None] | None = None


class _Dataset(_Geometry):
    ref_videos: list[_Reference]
    dis_videos: list[_Distorted]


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
            if len(joined := _value(left, names) + _value(right, names)) < 10**6:
                return joined
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str() as text)]):
            return float(text)
        case ast.Attribute(attr="nan"):
            return math.nan
        # os.path.join, and VmafConfig's test_resource_path and its kin
        case ast.Call(func=ast.Attribute(attr=name), args=parts) if name == "join" or name.endswith("_path"):
            return "/".join(_value(part, names) for part in parts)
    raise ValueError


def _assignments(path: Path, source: bytes) -> dict[str, Any]:
    names: dict[str, Any] = {}
    with warnings.catch_warnings(action="ignore"):
        statements = ast.parse(source).body
    for statement in statements:
        match statement:
            case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
                continue
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    names[name] = _value(value, names)
                    continue
                except (ValueError, TypeError):
                    pass
        raise InputError(
            f"{path}, line {statement.lineno}: `{ast.unparse(statement)[:60]}` is code. A dataset file is "
            "parsed, never executed, so it may only assign plain values."
        )
    return names


def is_dataset(path: Path) -> bool:
    if path.suffix.lower() not in (".py", ".json") or not path.is_file():
        return False
    with path.open("rb") as stream:
        return b"dis_videos" in stream.read(MAX_BYTES)


def _parse(path: Path) -> _Dataset:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is too large: a dataset file may have at most {MAX_BYTES >> 20} MB.")
        source = path.read_bytes()
        fields = json.loads(source) if path.suffix.lower() == ".json" else _assignments(path, source)
        return _Dataset.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{path} is not a Netflix dataset file: {first_problem(error)}.") from error
    except (OSError, ValueError, SyntaxError, RecursionError) as error:
        raise InputError(f"Cannot read the dataset file {path}: {explain(error)}") from error


def _video(dataset: Path, written: str, *folders: str) -> Path:
    """As written if it exists; the published files hold placeholders for the two folders."""
    places = [dataset.parent / written, *(dataset.parent / name / Path(written).name for name in folders)]
    return next((place for place in places if place.is_file()), places[1]).absolute()


def _opinions(dataset: _Dataset, options: Options) -> tuple[pd.DataFrame, list[str]]:
    entries = dataset.dis_videos
    stated = pd.DataFrame([e.model_dump(include={"mos", "dmos", "groundtruth"}) for e in entries], dtype=float)
    stated = stated.assign(mos=stated["mos"].fillna(stated.pop("groundtruth"))).dropna(axis=1, how="all")
    if any(entry.os for entry in entries) and (stated.empty or options.votes != "mean"):
        by_rater = (dict(enumerate(e.os, 1)) if isinstance(e.os, list) else e.os or {} for e in entries)
        votes = [{r: pd.Series(v).mean() if isinstance(v, list) else v for r, v in row.items()} for row in by_rater]
        return from_votes(pd.DataFrame(votes, dtype=float), options.votes)
    notes = no_votes("the dataset file", options.votes)
    if list(stated) == ["dmos"] and options.dmos != "lower" and "dmos" not in options.lower_is_better:
        note = "The dataset file's dmos is used as mos: in this format, higher is better."
        return stated.assign(mos=stated["dmos"]), [*notes, note]
    return stated, notes


def read_dataset(path: Path, options: Options) -> Found:
    dataset = _parse(path)
    references = {entry.content_id: entry for entry in dataset.ref_videos}
    if len(references) < len(dataset.ref_videos) or not dataset.dis_videos:
        raise InputError(f"{path} must list each content_id once in ref_videos, and some dis_videos.")
    opinions, notes = _opinions(dataset, options)
    found = Found(notes=notes)
    stems = Counter(Path(entry.path).stem for entry in dataset.dis_videos)
    for index, entry in enumerate(dataset.dis_videos):
        if (reference := references.get(entry.content_id)) is None:
            raise InputError(f"{path}: {entry.path} has the content_id {entry.content_id}, which no reference has.")
        own = entry.path == reference.path
        ref = _video(path, reference.path, "ref")
        dis = ref if own else _video(path, entry.path, "dis", "ref")
        stated = [
            part.model_dump(include=set(_Geometry.model_fields), exclude_none=True)
            for part in (dataset, reference, entry)
        ]
        ref_geometry = stated[0] | stated[1]
        geometry = ref_geometry | stated[2]
        if missing := [video for video in (dis, ref) if not video.is_file()]:
            found.skipped[str(dis)] = f"it is in {path.name}, but {missing[0].name} was not found"
        elif is_raw(dis) and is_raw(ref) and any(geometry[name] != ref_geometry[name] for name in ref_geometry):
            found.skipped[str(dis)] = (
                f"it and its reference are raw, in different formats: {geometry} and {ref_geometry}"
            )
        else:
            geometry = ref_geometry if is_raw(ref) and not is_raw(dis) else geometry
            pixfmt = geometry.pop("yuv_fmt", None)
            found.rows.append(
                {
                    "clip": dis.stem if stems[dis.stem] == 1 else f"{dis.stem}#{index}",
                    "source": reference.content_name or ref.stem,
                    "ref": str(ref),
                    "dis": str(dis),
                    **{"fps": fps_in(ref.stem), "pixfmt": None if pixfmt == "notyuv" else pixfmt} | geometry,
                    **opinions.iloc[index].to_dict(),
                    "is_reference": own,
                }
            )
    known = {row[side] for row in found.rows for side in ("ref", "dis")}
    for video in sorted(video for name in ("ref", "dis") for video in (path.parent / name).absolute().glob("*")):
        if str(video) not in known:
            found.skipped.setdefault(str(video), f"no usable entry of {path.name} names it")
    return found
