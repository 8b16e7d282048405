"""A Python function as a predictor. It runs in this process, on frames that ffmpeg streams to it."""

import contextlib
import ctypes
import inspect
import math
import os
import platform
import threading
import time
import traceback
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from benchkit.errors import InputError, ToolError
from benchkit.functions import FunctionMetric
from benchkit.predictors import reading
from benchkit.predictors.base import Job, Outcome, Predictor
from benchkit.predictors.fingerprint import Fingerprint
from benchkit.predictors.registry import About
from benchkit.schema import CheckedPair, Result, Scores, Usage
from benchkit.system import files, privacy, process
from benchkit.system.cache import Cache, key_of
from benchkit.video import colour, export, pairing
from benchkit.video.formats import Sampling
from benchkit.video.pairing import Side
from benchkit.wording import counted
from benchkit.workers.context import Context

_METHOD = "the function's calls, with decoding"
# A function may keep state, such as a buffer or the last frame, so it sees one clip at a time.
_TURNS: dict[str, threading.Lock] = defaultdict(threading.Lock)

# A function may load a file on its first call only. So what it was seen to read is remembered, by its identity.
_SEEN: dict[str, dict[str, str]] = {}

_CHECKED: set[str] = set()  # On a worker, once for each function, since its calls may change its modules' state


@dataclass(frozen=True, kw_only=True)
class Function(Predictor):
    """`named_files` are the files that its values name. Those that it does not write to count as its inputs."""

    described: FunctionMetric
    named_files: tuple[Path, ...]
    is_hashed: bool
    variables: tuple[str, ...]
    _contents: dict[str, str] = field(default_factory=dict, compare=False)  # So that a run reads each file once

    @classmethod
    def prepare(cls, described: FunctionMetric, cache: Cache) -> "Function":
        _check_arguments(described)
        found, notes = Fingerprint(described.function), []
        for helper in found.memoized:
            helper.cache_clear()  # Its answer may be of an older file, which would not be seen to be opened.
        identity = {
            "function": found.sha256,
            "python": platform.python_version(),
            "given": f"{described.planes} per {described.per}, reference {described.reference}",
            "version": described.version or "",
        }
        if described.planes == "rgb":
            identity["RGB conversion"] = colour.RGB_RECIPE
        for path in described.files:
            if not path.exists():
                raise InputError(f"{described.name} is said to read {path}, which does not exist.")
            identity[str(path)] = cache.contents(files.tree(path) if path.is_dir() else [path])
        if found.unreadable and not described.version:
            identity["run"] = uuid.uuid4().hex
            notes.append(
                f"{described.name} is scored afresh on each run, because it uses objects whose content cannot be "
                f"read ({', '.join(sorted(found.unreadable))}). To cache it, give benchkit.metric a `version`."
            )
        about = About(
            description=described.description,
            kind="full-reference" if described.reference else "no-reference",
            scale=described.scale,
            direction=described.direction,
        )
        return cls(
            key=described.name,
            about=about,
            identity=identity,
            versions={"function": described.version or found.sha256[:12], "given": identity["given"].split(",")[0]},
            notes=tuple(notes),
            described=described,
            named_files=tuple(sorted(found.files)),
            is_hashed=not found.unreadable,
            variables=tuple(found.variables),
        )

    def accepts(self, stored: Result, context: Context) -> bool:
        metadata = privacy.revealed(stored.metadata)
        read, named = metadata.get("files read", {}), metadata.get("files named", [])
        has_new_file = any(str(path) not in named for path in self.named_files)
        unknown = read.keys() - self._contents.keys()
        self._contents.update(_digests(map(Path, unknown), context.cache))
        is_whole = not stored.frame_idx or len(stored.frame_idx) + stored.frames_unscored == stored.pair.frames
        return is_whole and not has_new_file and read.items() <= self._contents.items()

    def _check_same_as_clients(self) -> None:
        """A module of the user's own is not sent to a worker, which may have loaded it before it was edited."""
        expected = self.identity["function"]
        if expected not in _CHECKED and Fingerprint(self.described.function).sha256 != expected:
            raise ToolError(
                f"Its {self.key} differs from the client's, in a module, a library's version or an environment "
                "variable. If you edited a module, restart the workers."
            )
        _CHECKED.add(expected)

    def score(self, job: Job, checked: CheckedPair, context: Context) -> Outcome:
        sides: list[Side] = ["ref", "dis"] if self.described.reference else ["dis"]
        packing: export.Packing = "raw"
        steps = []
        if self.described.planes == "rgb":
            depth = 16 if Sampling.of(checked.pixfmt).depth > 8 else 8
            packing = "rgb48" if depth == 16 else "rgb"
            steps = [f"{pairing.ROLES[side]}: {colour.rgb_steps(side, checked, depth)}" for side in sides]
        with _TURNS[self.key], context.cache.scratch() as work, contextlib.ExitStack() as stack:
            process.raise_if_stopped()
            if context.on_worker and self.is_hashed:
                self._check_same_as_clients()
            before, opened = _digests(self.named_files, context.cache), set[Path]()
            pipes = [
                stack.enter_context(export.piped(job.pair, checked, side, packing, work, context.timeout_s))
                for side in sides
            ]
            clips = [self._frames(pipe, packing, checked) for pipe in pipes]
            call = partial(self._call, clips, checked.frames, opened, context)
            scores, usage = _supervised(call, self.key, context.timeout_s)
            for pipe in pipes:
                usage = usage.then(pipe.finish())
            earlier = _SEEN.get(key_of(self.identity), {})
            seen = {path: digest for path, digest in earlier.items() if Path(path).exists()}
            seen = _SEEN[key_of(self.identity)] = seen | _digests(opened, context.cache)
            read = seen | dict(before.items() & _digests(self.named_files, context.cache).items())
        scores = scores.model_copy(
            update={"metadata": {"files read": read, "files named": list(map(str, self.named_files))}}
        )
        return job.keep(scores, checked, context, usage, _METHOD, steps=steps)

    def _frames(self, pipe: export.Pipe, packing: export.Packing, checked: CheckedPair) -> Iterator[Any]:
        with pipe.path.open("rb") as stream:
            for _ in range(checked.frames):
                data = _exactly(stream, export.frame_bytes(packing, checked), pipe)
                yield _unpacked(data, packing, checked, luma_only=self.described.planes == "luma")

    def _call(self, clips: list[Any], n_frames: int, opened: set[Path], context: Context) -> Scores:
        try:
            with reading.watched(opened, but=context.cache.root):
                if self.described.per == "clip":
                    return self._pooled(self._answer("the clip", *clips), n_frames)
                frames = enumerate(zip(*clips, strict=True))
                return self._pooled([self._number(self._answer(f"frame {n}", *each)) for n, each in frames], n_frames)
        finally:
            for clip in clips:
                clip.close()

    def _answer(self, where: str, *frames: Any) -> Any:
        try:
            answer = self.described.function(*frames)
            return list(answer) if isinstance(answer, Iterator) else answer
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            line = f" (in {place.name}: {place.line})" if place.line and place.name != "_answer" else ""
            said = self._concealed(f"{error}{line}")
            raise ToolError(f"{self.key} raised {type(error).__name__} on {where}: {said}") from error

    def _concealed(self, said: str) -> str:
        return privacy.concealed(said, {name: os.getenv(name) for name in self.variables})

    def _number(self, answer: Any) -> float | None:
        if answer is None:
            return None
        try:
            number = math.nan if isinstance(answer, str | bytes) else float(np.asarray(answer, float).item())
        except (TypeError, ValueError, RuntimeError):
            number = math.nan
        if not math.isfinite(number):
            said = self._concealed(repr(answer))[:80]
            shown = f"an array of shape {np.shape(answer)}" if getattr(answer, "ndim", 0) else said
            raise ToolError(f"{self.key} returned {shown}. It must return one finite number, or None for no score.")
        return number

    def _pooled(self, answer: Any, n_frames: int) -> Scores:
        """From a clip's score, or from a list with one for each frame."""
        per_frame = isinstance(answer, list | tuple) or getattr(answer, "ndim", 0) == 1
        if per_frame and len(answer) != n_frames:
            raise ToolError(
                f"{self.key} returned {counted(len(answer), 'value')} for a clip of {counted(n_frames, 'frame')}. "
                "It must return one number for the clip, or one for each frame, with None where it has no score."
            )
        numbers = [self._number(value) for value in (answer if per_frame else [answer])]
        known = {index: number for index, number in enumerate(numbers) if number is not None}
        if not known:
            raise ToolError(f"{self.key} returned no score, only None. Does it lack a `return`?")
        mean = math.fsum(number / len(known) for number in known.values())
        if not per_frame:
            return Scores(score=mean)
        unscored = len(numbers) - len(known)
        return Scores(score=mean, frame_idx=list(known), frame_scores=list(known.values()), frames_unscored=unscored)


def _digests(paths: Iterable[Path], cache: Cache) -> dict[str, str]:
    return {str(path): cache.contents([path]) for path in paths if path.is_file()}


def _check_arguments(described: FunctionMetric) -> None:
    names = ["ref", "dis"] if described.reference else ["dis"]
    try:
        inspect.signature(described.function, follow_wrapped=False).bind(*names)
    except ValueError:
        return  # Some built-in functions do not tell.
    except TypeError as error:
        raise InputError(
            f"{described.name} cannot be called as {described.name}({', '.join(names)}): {error}. "
            "A metric with no reference is benchkit.metric(f, reference=False)."
        ) from error


def _exactly(stream: BinaryIO, count: int, pipe: export.Pipe) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        pipe.finish()  # It raises ffmpeg's own error, if there is one.
        raise ToolError("The decoded video ended early.")
    return data


def _unpacked(data: bytes, packing: export.Packing, checked: CheckedPair, *, luma_only: bool) -> Any:
    width, height, sampling = checked.width, checked.height, Sampling.of(checked.pixfmt)
    samples = np.frombuffer(data, "<u2" if sampling.depth > 8 else "u1")
    if packing != "raw":
        return samples.reshape(height, width, 3).astype(np.float32) / np.iinfo(samples.dtype).max
    luma = samples[: width * height].reshape(height, width).astype(float)
    if luma_only:
        return luma
    chroma_width = width if sampling.chroma == "444" else -(-width // 2)
    u, v = samples[width * height :].reshape(2, -1, chroma_width).astype(float)
    return luma, u, v


def _supervised(work: Callable[[], Scores], key: str, timeout_s: float) -> tuple[Scores, Usage]:
    """Run it on a thread of its own, so that a timeout or an interrupt need not wait for the user's code."""
    outcome: dict[str, Any] = {}

    def run() -> None:
        try:
            outcome["scores"] = work()
        except BaseException as error:
            outcome["error"] = error
        outcome["cpu_s"] = time.thread_time()

    thread, clock = threading.Thread(target=run, daemon=True), process.Stopwatch()
    thread.start()
    try:
        while thread.is_alive():
            thread.join(0.05)
            process.raise_if_stopped()
            if thread.is_alive() and clock.read() > timeout_s:
                raise ToolError(f"{key} timed out after {timeout_s:.0f} s (see --timeout).")
    finally:
        if thread.is_alive():  # This ends it at its next line of Python.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(process.Cancelled)
            )
    if "error" in outcome:
        raise outcome["error"]
    return outcome["scores"], Usage(wall_s=clock.read(), cpu_s=outcome["cpu_s"])
