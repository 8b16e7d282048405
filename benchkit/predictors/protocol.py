"""The boundary with a wrapper: how it is called and what it may answer. See docs/wrappers.md."""

import json
import math
import shlex
import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from benchkit.errors import BenchkitError, ToolError, UnavailableError
from benchkit.schema import Plan, Record, Scores, first_problem
from benchkit.system import process
from benchkit.system.cache import Cache
from benchkit.video import ffmpeg

MAX_PAYLOAD_BYTES = 32 * 2**20
MAX_PAYLOAD_OBJECTS = 10**6
MAX_METADATA_BYTES = 2**20
MAX_METADATA_DEPTH = 64

Flags = Mapping[str, str | int | float | Path]


class _Strict(Record):
    model_config = ConfigDict(strict=True)


class _Frame(_Strict):
    frame_idx: int = Field(ge=0, lt=2**31)
    predicted_vmaf_or_mos: float | None = None


class _Summary(_Strict):
    competitor: str
    score: float | None = None
    params: float | None = Field(default=None, ge=0, lt=2**53)
    gflops: float | None = Field(default=None, ge=0)


class _Payload(_Strict):
    summary: _Summary
    frames: Annotated[list[_Frame], Field(fail_fast=True)] | None = None
    metadata: dict[str, Any] | None = None


def _nesting(value: Any) -> int:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
        depth += 1
    return depth


def read_payload(key: str, path: Path, extended: Collection[str] = ()) -> Scores:
    """A wrapper's answer, which a variant gives under a key in `extended`. Errors name the wrapper and the field."""

    def invalid(problem: str) -> ToolError:
        return ToolError(f"{key} wrote an invalid payload: {problem}.")

    if not path.is_file():
        raise invalid("it is not a regular file")
    if (size := path.stat().st_size) > MAX_PAYLOAD_BYTES:
        raise invalid(f"its size, {size} bytes, is over the limit of {MAX_PAYLOAD_BYTES >> 20} MB")
    text = path.read_bytes()
    if text.count(b"{") + text.count(b"[") > MAX_PAYLOAD_OBJECTS:
        raise invalid(f"it has over {MAX_PAYLOAD_OBJECTS:,} objects and lists")
    try:
        payload = _Payload.model_validate(json.loads(text))
    except ValidationError as error:
        raise invalid(first_problem(error)) from error
    except (ValueError, RecursionError) as error:
        raise invalid(f"invalid JSON ({error})") from error

    summary, frames = payload.summary, sorted(payload.frames or [], key=lambda frame: frame.frame_idx)
    if summary.competitor not in (key, *extended):
        raise invalid(f"summary.competitor is {summary.competitor[:80]!r} and must be the registry key {key!r}")
    if repeated := [idx for idx, count in Counter(f.frame_idx for f in frames).items() if count > 1]:
        raise invalid(f"frames[].frame_idx {repeated[0]} is repeated")
    known = {f.frame_idx: f.predicted_vmaf_or_mos for f in frames if f.predicted_vmaf_or_mos is not None}
    score = summary.score
    if score is None:
        if not frames or len(known) < len(frames):
            raise invalid("no score: give summary.score, or frames[].predicted_vmaf_or_mos for each frame listed")
        score = math.fsum(value / len(known) for value in known.values())
    if _nesting(payload.metadata) > MAX_METADATA_DEPTH:
        raise invalid(f"metadata is nested more than {MAX_METADATA_DEPTH} deep")
    metadata = json.dumps(payload.metadata or {})
    if len(metadata) > MAX_METADATA_BYTES:
        raise invalid(f"metadata is over the limit of {MAX_METADATA_BYTES >> 20} MB")
    return Scores(
        score=score,
        frame_idx=list(known),
        frame_scores=list(known.values()),
        frames_unscored=len(frames) - len(known) if known else 0,
        # external-bench required both numbers, so its wrappers write 0 for unknown.
        params=round(summary.params) if summary.params else None,
        gflops=summary.gflops or None,
        metadata=json.loads(metadata, parse_constant=lambda _: None),
    )


def flags(plan: Plan, *, dis: Path, ref: Path | None, out: Path, pixfmt: str | None = None) -> Flags:
    videos = {"dis": dis, "ref": ref} if ref else {"dis": dis}
    geometry: Flags = {
        "width": plan.width,
        "height": plan.height,
        "fps": float(plan.fps),
        "pixfmt": pixfmt or plan.pixfmt,
    }
    return {**videos, **geometry, "out": out}


def command(script: Path, flags: Flags) -> list[str]:
    return ["bash", str(script), *(word for name, value in flags.items() for word in (f"--{name}", str(value)))]


def traced(words: Sequence[str]) -> str:
    return shlex.join(["bash", "-x", *words[1:]])


def colour(plan: Plan | None) -> dict[str, str]:
    """What raw frames cannot say of themselves."""
    if plan is None:
        return {"color_range": "tv", "color_transfer": "unknown"}
    return {"color_range": plan.range, "color_transfer": plan.transfer or "unknown"}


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


def failure(key: str, words: Sequence[str], done: process.Finished, *, hint: str = "") -> BenchkitError:
    """Why a wrapper gave no answer."""
    if done.returncode == 3:
        return UnavailableError(done.last_words or f"{key} exited with 3 (tool not installed) and no message.")
    what = done.ending if done.returncode else "exited with 0 but wrote no output file"
    if done.last_words:
        return ToolError(f"{key} {what}. Its last words: {done.last_words}")
    return ToolError(
        f"{key} {what} and printed nothing. Likely causes: a command that failed under `set -e` with its "
        "errors sent to /dev/null, a missing tool or variable, output written elsewhere than --out, or "
        f"running out of memory. {hint}Rerun: {traced(words)}"
    )


def answer(
    key: str, words: Sequence[str], done: process.Finished, out: Path, *, extended: Collection[str] = (), hint: str = ""
) -> Scores:
    if done.returncode or not out.exists():
        raise failure(key, words, done, hint=hint)
    try:
        return read_payload(key, out, extended)
    except ToolError as error:
        raise ToolError(f"{error} Its last words: {done.last_words}" if done.last_words else error) from error
