"""A folder of libvmaf's logs, as a table with a row for each log."""

import contextlib
import csv
import io
import json
import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from benchkit.errors import InputError
from benchkit.tabular import cells
from benchkit.tabular.tables import Table
from benchkit.wording import counted, few, printable

# The features that a model is made from. They are listed, and compared only when they are named.
FEATURE = re.compile(
    r"integer_.*|(float_)?(adm|aim|vif|motion|speed)(\d.*|_.*)?|cambi_.*|vmaf_(bagging|stddev|ci|\d{4}).*|VMAF_\w*feature.*"
)

_START = re.compile(rb'\s*(Frame,[\w,]+,\r?\n|<VMAF|\{.*"(frames":\s*\[\s*\{\s*"frameNum|pooled_metrics)")', re.S)
_ENDING = re.compile(r"[-_./](?:(?:lib)?vmaf|log|scores|metrics)$", re.I)  # As in park_vmaf.json or park/vmaf.json


def _means(frames: list[dict[str, Any]]) -> dict[str, Any]:
    """These come before a log's pooled means, which libvmaf 2.1 to 2.3 get wrong when they subsample."""
    table = pd.DataFrame(frames).apply(pd.to_numeric, errors="coerce")
    return table.drop(columns=["frameNum", "Frame", "", None], errors="ignore").mean(skipna=False).to_dict()


def _from_json(text: str) -> dict[str, Any] | None:
    log = json.loads(re.sub(r"(?<=[:,]) ?-?(nan|inf)\b", "null", text))
    if not isinstance(log, dict) or not {"frames", "pooled_metrics"} & log.keys():
        return None
    pooled = {name: values["mean"] for name, values in log.get("pooled_metrics", {}).items()}
    scores = _means([frame.get("metrics", frame) for frame in log.get("frames", [])]) or pooled
    return {"vmaf" if name == "VMAF_score" else name: value for name, value in scores.items()}  # run_vmaf's name


def _from_xml(text: str) -> dict[str, Any] | None:
    if "<VMAF" not in text[:500] or "<!DOCTYPE" in text:
        return None
    root = ElementTree.fromstring(text)
    pooled = {metric.attrib["name"]: metric.attrib["mean"] for metric in root.iterfind("pooled_metrics/metric")}
    return _means([frame.attrib for frame in root.iter("frame")]) or pooled


def _from_csv(text: str) -> dict[str, Any] | None:
    if not text.startswith("Frame,"):
        return None
    lines = text.splitlines()
    if lines[0].endswith(",") and not lines[-1].endswith(","):
        raise ValueError("its last line is cut off")
    return _means(list(csv.DictReader(io.StringIO(text))))


def _read_log(path: Path) -> dict[str, float] | None:
    """None if it is no log of libvmaf's. ffmpeg writes XML whatever the name, so the content decides."""
    if path.stat().st_size > cells.MAX_BYTES:
        raise InputError(f"{path} is over {cells.MAX_BYTES >> 20} MB. Put its pooled scores in a table instead.")
    text = cells.decode(path, cells.read_bytes(path)).lstrip()
    cells.check_json_size(path, text)
    reader = {"{": _from_json, "<": _from_xml}.get(text[:1], _from_csv)
    try:
        if not text and path.suffix != ".log":
            raise ValueError("it is empty")
        scores = reader(text)
        if scores == {}:
            raise ValueError("it has no frames")
        return scores and {name: math.nan if value is None else float(value) for name, value in scores.items()}
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError, SyntaxError) as error:
        raise InputError(
            f"{path} is not a whole libvmaf log ({error}). Score that clip again, or remove it."
        ) from error


def _starts_like_log(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as stream:
        return bool(_START.match(stream.read(2000)))
    return False


def refuse_single_log(path: Path) -> None:
    """Read as a table, its frames would pass for clips."""
    if path.is_file() and _starts_like_log(path):
        raise InputError(f"{path} is libvmaf's log of one clip. Give the folder that holds the logs.")


def read_logs(folder: Path) -> Table:
    """Each clip is named by its log, and each metric is the mean over its frames."""
    rows, others = [], []
    logs: dict[str, str] = {}  # By their clips
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if not path.is_file() or any(part.startswith(".") for part in name.parts):
            continue
        could_be_log = path.suffix.lower() in (".json", ".xml", ".csv", ".log") or _starts_like_log(path)
        scores = _read_log(path) if could_be_log else None
        if scores is None:
            others.append(printable(name))
            continue
        clip = printable(name.with_suffix(""))
        if clip in logs:
            raise InputError(f"{folder} has two logs of one clip, {logs[clip]} and {printable(name)}. Keep one.")
        logs[clip] = printable(name)
        rows.append({"clip": clip} | scores)
    if not rows:
        raise InputError(f"{folder} holds no run (it has no run.json), and no libvmaf log in JSON, XML or CSV.")
    table = Table(folder, pd.DataFrame(rows, index=range(1, len(rows) + 1)))
    short = table.frame["clip"].str.replace(_ENDING, "", regex=True)
    if (short != table.frame["clip"]).mean() > 0.5 and short.is_unique:
        table.frame["clip"] = short
    table.notes.append(f"{folder.name} was read as {counted(len(rows), 'libvmaf log')}, each pooled by its mean.")
    if others:
        table.notes.append(f"{folder.name}: these files are not libvmaf logs, and were passed over: {few(others)}.")
    return table
