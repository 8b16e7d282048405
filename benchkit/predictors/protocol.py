"""The boundary with a wrapper: how it is called and what it may answer. See docs/wrappers.md."""

import json
import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError
from pydantic_core import from_json, to_json

from benchkit.errors import ToolError, UnavailableError
from benchkit.predictors.base import pooled
from benchkit.predictors.registry import Wrapper
from benchkit.schema import Plan, Record, Scores, first_problem
from benchkit.system import process
from benchkit.system.cache import Cache
from benchkit.video import ffmpeg
from benchkit.wording import without_colours

MAX_PAYLOAD_BYTES = 32 * 2**20
MAX_PAYLOAD_OBJECTS = 10**6
MAX_METADATA_BYTES = 2**20

Flags = dict[str, Any]


class _Strict(Record):
    model_config = ConfigDict(strict=True)


class _Frame(_Strict):
    frame_idx: int = Field(ge=0, lt=2**31)
    predicted_vmaf_or_mos: float | None = None


class _Summary(_Strict):
    competitor: str
    score: float | None = None
    params: float | None = Field(None, ge=0, lt=2**53)
    gflops: float | None = Field(None, ge=0)


class _Payload(_Strict):
    summary: _Summary
    frames: list[_Frame] | None = Field(None, fail_fast=True)
    metadata: dict[str, Any] | None = None


def problem(error: ValidationError, wrapper: Wrapper) -> str:
    """The value is concealed before it is cut, since a part of a secret would not be recognised."""
    what, value = wrapper.concealed([first_problem(error, quote=False), error.errors()[0]["input"]])
    return f"{what} (got {value!r:.80})"


def _scores(path: Path, wrapper: Wrapper) -> Scores:
    """Raises `ValueError` with what is wrong."""
    if not path.is_file():
        raise ValueError("it is not a regular file")
    if path.stat().st_size > MAX_PAYLOAD_BYTES:
        raise ValueError("its size is over the limit of 32 MB")
    text = path.read_bytes()
    if text.count(b"{") + text.count(b"[") > MAX_PAYLOAD_OBJECTS:
        raise ValueError("it has over a million objects and lists")
    try:
        payload = _Payload.model_validate(json.loads(text))
    except ValidationError as error:
        raise ValueError(problem(error, wrapper)) from None
    except ValueError as error:
        raise ValueError(f"invalid JSON ({error})") from None

    summary, frames = payload.summary, payload.frames or []
    if summary.competitor not in (folder.name for folder in wrapper.folders):
        named = wrapper.concealed(summary.competitor)[:80]
        raise ValueError(f"summary.competitor is {named!r} and must be the registry key {wrapper.key!r}")
    for index, count in Counter(frame.frame_idx for frame in frames).most_common(1):
        if count > 1:
            raise ValueError(f"frames[].frame_idx {index} is repeated")
    known = {frame.frame_idx: value for frame in frames if (value := frame.predicted_vmaf_or_mos) is not None}
    if summary.score is None and not 0 < len(known) == len(frames):
        raise ValueError("no score: give summary.score, or frames[].predicted_vmaf_or_mos for each frame listed")
    metadata = to_json(payload.metadata or {}, inf_nan_mode="null")
    if len(metadata) > MAX_METADATA_BYTES:
        raise ValueError("metadata is over the limit of 1 MB")
    return pooled(
        known,
        len(frames) if known else 0,
        summary.score,
        # external-bench required both numbers, so its wrappers write 0 for unknown.
        params=round(summary.params or 0) or None,
        gflops=summary.gflops or None,
        metadata=wrapper.concealed(from_json(metadata)),
    )


def read_payload(path: Path, wrapper: Wrapper) -> Scores:
    """A wrapper's answer, which a variant may give under its parent's key. Errors name the wrapper and the field."""
    try:
        return _scores(path, wrapper)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{wrapper.key} wrote an invalid payload: {error}.") from None


def flags(plan: Plan, videos: Mapping[Any, Any], work: Path) -> Flags:
    """`videos` has something with a `path` for "dis", and perhaps for "ref"."""
    paths = {side: videos[side].path for side in sorted(videos)}
    geometry = {name: getattr(plan, name) for name in ("width", "height", "fps", "pixfmt")}
    return paths | geometry | {"out": work / "out.json"}


def colour(plan: Plan | None) -> dict[str, str]:
    """What raw frames cannot say of themselves."""
    return {"color_range": plan.range if plan else "tv", "color_transfer": (plan and plan.transfer) or "unknown"}


def environment(cache: Cache, work: Path | None = None, plan: Plan | None = None) -> dict[str, str]:
    """Each job gets one core, so that costs compare and jobs do not crowd each other."""
    pools = ("BENCHKIT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return {
        "BENCHKIT_PYTHON": sys.executable,
        "BENCHKIT_FFMPEG": str(ffmpeg.executable()),
        **{f"BENCHKIT_{name.upper()}": value for name, value in colour(plan).items()},
        "BENCHKIT_MEMO_DIR": str(cache.root / "memos"),
        "ORT_DISABLE_TELEMETRY": "1",
        **dict.fromkeys(pools, "1"),
        **({"TMPDIR": str(work)} if work else {}),
    }


def last_words(done: process.Finished, wrapper: Wrapper) -> str:
    """Colours are removed first, and the text is cut last, so that each variable's value is found whole."""
    plain = without_colours(done.stderr.strip() or done.stdout)
    return replace(done, stderr=wrapper.concealed(plain), stdout="").last_words


def answer(wrapper: Wrapper, words: list[str], done: process.Finished, out: Path, hint: str = "") -> Scores:
    """The scores of a call that has ended, or an error that says what went wrong."""
    said = last_words(done, wrapper)
    if done.returncode == 3:
        raise UnavailableError(said or f"{wrapper.key} exited with 3 (tool not installed) and no message.")
    if done.returncode or not out.exists():
        what = done.ending if done.returncode else "exited with 0 but wrote no output file"
        if said:
            raise ToolError(f"{wrapper.key} {what}. Its last words: {said}")
        raise ToolError(
            f"{wrapper.key} {what} and printed nothing. Likely causes: a command that failed under `set -e` with its "
            "errors discarded, a missing tool or variable, output written elsewhere than --out, or "
            f"running out of memory. {hint}Rerun: bash -x {shlex.join(words[1:])}"
        )
    try:
        return read_payload(out, wrapper)
    except ToolError as error:
        raise ToolError(f"{error} Its last words: {said}" if said else error) from error
