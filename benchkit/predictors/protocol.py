"""The boundary with a wrapper: how it is called and what it may answer. See docs/wrappers.md."""

import json
import math
import shlex
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from benchkit.errors import ToolError, UnavailableError
from benchkit.predictors.registry import About, Wrapper
from benchkit.schema import Plan, Record, Scores, first_problem
from benchkit.system import process
from benchkit.system.cache import Cache
from benchkit.video import ffmpeg
from benchkit.wording import without_colours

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


def problem_in(error: ValidationError, about: About) -> str:
    """A variable's value is concealed first, since a part of it would not be recognised."""
    problem, got, _ = first_problem(error).partition(" (got ")
    return about.concealed(problem) + (f"{got}{about.concealed(error.errors()[0]['input'])!r:.80})" if got else "")


def read_payload(key: str, path: Path, wrapper: Wrapper | None = None) -> Scores:
    """A wrapper's answer, which a variant may give under its parent's key. Errors name the wrapper and the field."""
    about, extended = wrapper or About(), [folder.name for folder in wrapper.folders] if wrapper else []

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
        raise invalid(problem_in(error, about)) from None
    except (ValueError, RecursionError) as error:
        raise invalid(f"invalid JSON ({error})") from error

    summary, frames = payload.summary, sorted(payload.frames or [], key=lambda frame: frame.frame_idx)
    if summary.competitor not in (key, *extended):
        named = about.concealed(summary.competitor)[:80]
        raise invalid(f"summary.competitor is {named!r} and must be the registry key {key!r}")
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
        metadata=about.concealed(json.loads(metadata, parse_constant=lambda _: None)),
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


def last_words(done: process.Finished, wrapper: Wrapper) -> str:
    """Colours are removed first, and the text is cut last, so that each variable's value is found whole."""
    plain = without_colours(done.stderr.strip() or done.stdout)
    return replace(done, stderr=wrapper.concealed(plain), stdout="").last_words


def answer(wrapper: Wrapper, words: Sequence[str], done: process.Finished, out: Path, *, hint: str = "") -> Scores:
    key = wrapper.key
    if not done.returncode and out.exists():
        try:
            return read_payload(key, out, wrapper)
        except ToolError as error:
            said = last_words(done, wrapper)
            raise ToolError(f"{error} Its last words: {said}" if said else error) from error
    said = last_words(done, wrapper)
    if done.returncode == 3:
        raise UnavailableError(said or f"{key} exited with 3 (tool not installed) and no message.")
    what = done.ending if done.returncode else "exited with 0 but wrote no output file"
    if said:
        raise ToolError(f"{key} {what}. Its last words: {said}")
    raise ToolError(
        f"{key} {what} and printed nothing. Likely causes: a command that failed under `set -e` with its "
        "errors discarded, a missing tool or variable, output written elsewhere than --out, or "
        f"running out of memory. {hint}Rerun: {traced(words)}"
    )
