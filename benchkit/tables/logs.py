"""A folder of logs by libvmaf or ffmpeg-quality-metrics, as a table with a row for each log."""

import contextlib
import io
import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.tables.table import Table, from_frame
from benchkit.tables.text import decode, read_bytes
from benchkit.wording import counted, few, printable

# The features that a model is made from. They are listed, and compared only when they are named.
FEATURE = re.compile(
    r"integer_.*|(float_)?(adm|aim|vif|motion|speed|mse)(\d.*|_.*)?|cambi_.*|vmaf_(bagging|stddev|ci|\d{4}|\w*feature).*"
)
MAX_LOG_BYTES = 500 * 2**20  # Over four hours at 60 fps

_SUFFIXES = (".json", ".xml", ".csv", ".log", ".txt")
_LOG = re.compile(r'\s*(Frame,[\w,]+,\r?\n|<VMAF|\{.*"(frames":\s*\[\s*\{\s*"frameNum|pooled_metrics)")', re.S)
_PER_FRAME_CSV = re.compile(r"Frame,|n,.*input_file_dist")
_ENDING = re.compile(r"[-_./](?:(?:lib)?vmaf|log|scores|metrics)$", re.I)  # As in park_vmaf.json or park/vmaf.json


def _pooled(frames: Any) -> dict[str, Any]:
    """These come before a log's own pooled means, which libvmaf 2.1 to 2.3 get wrong when they subsample."""
    table = pd.DataFrame(frames)
    files = table.filter(like="input_file_").head(1)
    scores = table.drop(columns=["frameNum", "Frame", "n", *files], errors="ignore").filter(regex="^(?!Unnamed)")
    means = scores.apply(pd.to_numeric, errors="coerce").mean(skipna=False).to_dict() if len(scores) else {}
    return means | {name: values.item() for name, values in files.items()}


def _scores(text: str) -> dict[str, Any] | None:
    """None if it is no log. ffmpeg writes XML whatever the name, so the content decides."""
    if _PER_FRAME_CSV.match(text):
        header, *_, last = text.splitlines()
        if last.count(",") < header.count(","):
            raise ValueError("its last line is cut off")
        return _pooled(pd.read_csv(io.StringIO(text)))
    if text.startswith("<VMAF") and "<!DOCTYPE" not in text:
        root = ElementTree.fromstring(text)
        stated = {metric.attrib["name"]: metric.attrib["mean"] for metric in root.iterfind("pooled_metrics/metric")}
        return _pooled([frame.attrib for frame in root.iter("frame")]) or stated
    log = json.loads(re.sub(r"(?<=[:,]) ?-?(nan|inf)\b", "null", text)) if text.startswith("{") else {}
    if not {"frames", "pooled_metrics"} & log.keys():
        return None
    stated = {name: values["mean"] for name, values in log.get("pooled_metrics", {}).items()}
    scores = _pooled([frame.get("metrics", frame) for frame in log.get("frames", [])]) or stated
    return {"vmaf" if name == "VMAF_score" else name: value for name, value in scores.items()}  # run_vmaf's name


def _read_log(path: Path) -> dict[str, Any] | None:
    text = re.sub(r"^\s*(<\?xml.*?>\s*)?", "", decode(path, read_bytes(path, MAX_LOG_BYTES)))
    try:
        scores = _scores(text)
        if scores == {} or (not text and path.suffix not in (".log", ".txt")):
            raise ValueError("it has no frames")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, SyntaxError) as error:
        raise InputError(f"{path} is not a whole log ({error}). Score that clip again, or remove it.") from error
    return scores


def refuse_single_log(path: Path) -> None:
    """Read as a table, its frames would pass for clips."""
    with contextlib.suppress(OSError), path.open(errors="replace") as stream:
        if stream.seekable() and _LOG.match(stream.read(2000)):
            raise InputError(f"{path} is libvmaf's log of one clip. Give the folder that holds the logs.")


def read_logs(folder: Path, options: Options) -> Table:
    """Each clip is named by its log, and each metric is the mean over its frames."""
    rows, others = [], []
    logs: dict[str, Path] = {}  # By their clips
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if not path.is_file() or any(part.startswith(".") for part in name.parts):
            continue
        scores = _read_log(path) if path.suffix.lower() in _SUFFIXES else None
        if scores is None:
            others.append(name)
            continue
        clip = printable(name.with_suffix(""))
        if logs.setdefault(clip, name) != name:
            raise InputError(f"{folder} has two logs of one clip, {logs[clip]} and {name}. Keep one.")
        rows.append({"clip": clip} | scores)
    if not rows:
        raise InputError(f"{folder} holds no run (it has no run.json), and no libvmaf log in JSON, XML or CSV.")
    frame = pd.DataFrame(rows)
    short = frame["clip"].str.replace(_ENDING, "", regex=True)
    if (short != frame["clip"]).mean() > 0.5 and short.is_unique:
        frame["clip"] = short
    table = from_frame(frame, options, folder)
    table.note(f"it was read as {counted(len(rows), 'log')}, each pooled by its mean.")
    if others:
        table.note(f"these files are not logs, and were passed over: {few(others)}.")
    return table
