"""A Python function as a predictor. It runs in this process, on frames that ffmpeg streams to it."""

import contextlib
import ctypes
import inspect
import math
import os
import re
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchkit.errors import InputError, ToolError
from benchkit.functions import FunctionMetric
from benchkit.predictors.base import CheckedJob, Outcome, Predictor, pooled
from benchkit.predictors.registry import About
from benchkit.schema import CheckedPair, Scores, Usage
from benchkit.system import files, privacy, process
from benchkit.system.cache import Cache, key_of
from benchkit.video import colour, export
from benchkit.video.formats import Sampling
from benchkit.wording import counted
from benchkit.workers.context import Context

# A function may keep state, such as a buffer or the last frame, so it sees one clip at a time.
_TURNS: dict[str, threading.Lock] = defaultdict(threading.Lock)
_MODULE_TIMES: dict[str, float] = {}  # On a worker: when each module's file had been written, as first seen


@dataclass(frozen=True, kw_only=True)
class Function(Predictor):
    described: FunctionMetric

    @classmethod
    def prepare(cls, described: FunctionMetric, cache: Cache) -> "Function":
        names = ["ref", "dis"] if described.reference else ["dis"]
        try:
            with contextlib.suppress(ValueError):  # Some built-in functions do not tell.
                inspect.signature(described.function, follow_wrapped=False).bind(*names)
        except TypeError as error:
            raise InputError(
                f"It cannot be called as {described.name}({', '.join(names)}): {error}. "
                "A metric with no reference is benchkit.metric(f, reference=False)."
            ) from error
        about = About(
            description=described.description,
            kind="full-reference" if described.reference else "no-reference",
            scale=described.scale,
            direction=described.direction,
        )
        identity = _identity(described, cache)
        versions = {
            "function": described.version or key_of(identity)[:12],
            "given": f"{described.planes} per {described.per}",
        }
        return cls(key=described.name, about=about, identity=identity, versions=versions, described=described)

    def is_unchanged(self, context: Context) -> bool:
        try:
            return _identity(self.described, context.cache) == self.identity
        except OSError:
            return False

    def score(self, job: CheckedJob, context: Context) -> Outcome:
        checked = job.checked
        packing: export.Packing = "raw"
        if self.described.planes == "rgb":
            packing = "rgb48" if Sampling.of(checked.pixfmt).depth > 8 else "rgb"
        with _TURNS[self.key], context.cache.scratch() as work, contextlib.ExitStack() as stack:
            process.raise_if_stopped()
            pipes = [
                stack.enter_context(export.piped(job.pair, checked, side, packing, work, context.timeout_s))
                for side in job.sides
            ]
            clips = [self._frames(pipe, packing, checked) for pipe in pipes]
            scores, usage = _supervised(partial(self._call, clips, checked.frames), self.key, context.timeout_s)
            for pipe in pipes:
                usage = usage.then(pipe.finish())
        if context.on_worker:
            _refuse_edited_modules()
        return job.keep(scores, usage, "the function's calls, with decoding", context, job.rgb_steps(packing))

    def _frames(self, pipe: export.Pipe, packing: export.Packing, checked: CheckedPair) -> Iterator[Any]:
        width, height, sampling = checked.width, checked.height, Sampling.of(checked.pixfmt)
        chroma_width = width if sampling.chroma == "444" else math.ceil(width / 2)
        size = export.frame_bytes(packing, checked)
        with pipe.path.open("rb") as stream:
            for _ in range(checked.frames):
                data = stream.read(size)
                if len(data) < size:
                    pipe.finish()  # It raises ffmpeg's own error, if there is one.
                    raise ToolError("The decoded video ended early.")
                samples = np.frombuffer(data, "<u2" if sampling.depth > 8 else "u1")
                if packing != "raw":
                    yield samples.reshape(height, width, 3).astype(np.float32) / np.iinfo(samples.dtype).max
                    continue
                luma, chroma = np.split(samples, [width * height])
                luma = luma.reshape(height, width).astype(float)
                if self.described.planes == "luma":
                    yield luma
                else:
                    yield luma, *chroma.reshape(2, -1, chroma_width).astype(float)

    def _call(self, clips: list[Any], n_frames: int) -> Scores:
        try:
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
            line = f" (in {place.name}: {place.line})" if place.line and place.filename != __file__ else ""
            said = self._concealed(f"{error}{line}")
            raise ToolError(f"{self.key} raised {type(error).__name__} on {where}: {said}") from error

    def _concealed(self, said: str) -> str:
        return privacy.concealed(said, {name: os.getenv(name) for name in re.findall(r"\w+", self.described.source)})

    def _number(self, answer: Any) -> float | None:
        if answer is None:
            return None
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            number = np.asarray(answer, float).item()
            if math.isfinite(number) and not isinstance(answer, str | bytes):
                return number
        shown = self._concealed(repr(answer))[:80]
        if getattr(answer, "ndim", 0):
            shown = f"an array of shape {np.shape(answer)}"
        raise ToolError(f"{self.key} returned {shown}. It must return one finite number, or None for no score.")

    def _pooled(self, answer: Any, n_frames: int) -> Scores:
        """From a clip's score, or from a list with one for each frame."""
        if not (isinstance(answer, list | tuple) or getattr(answer, "ndim", 0) == 1):
            if (score := self._number(answer)) is not None:
                return Scores(score=score)
        elif len(answer) != n_frames:
            raise ToolError(
                f"{self.key} returned {counted(len(answer), 'value')} for a clip of {counted(n_frames, 'frame')}. "
                "It must return one number for the clip, or one for each frame, with None where it has no score."
            )
        elif known := {index: self._number(value) for index, value in enumerate(answer) if value is not None}:
            return pooled(known, n_frames)
        raise ToolError(f"{self.key} returned no score, only None. Does it lack a `return`?")


def _identity(described: FunctionMetric, cache: Cache) -> dict[str, str]:
    given = (described.planes, described.per, described.reference, described.planes == "rgb" and colour.RGB_RECIPE)
    declared = [cache.contents(files.tree(path) if path.is_dir() else [path]) for path in described.files]
    return {"function": key_of(described.source, described.version, given, declared)}


def _refuse_edited_modules() -> None:
    """The modules that a function imports are not sent to a worker, which keeps those that it has loaded."""
    for module in list(sys.modules.values()):
        with contextlib.suppress(AttributeError, KeyError, OSError, TypeError):
            path = vars(module)["__file__"]
            written_at = os.path.getmtime(path)  # noqa: PTH204
            if _MODULE_TIMES.setdefault(path, written_at) != written_at:
                raise ToolError(f"{path} has changed since it was loaded, so restart the workers.")


def _supervised(work: Callable[[], Scores], key: str, timeout_s: float) -> tuple[Scores, Usage]:
    """Run it on a thread of its own, so that a timeout or an interrupt need not wait for the user's code."""
    ended: list[Any] = []

    def run() -> None:
        try:
            ended.append((work(), time.thread_time()))
        except BaseException as error:
            ended.append(error)

    thread, clock = threading.Thread(target=run, daemon=True), process.Stopwatch()
    thread.start()
    try:
        while not ended:
            if clock.read() > timeout_s:
                raise ToolError(f"{key} timed out after {timeout_s:.0f} s (see --timeout).")
            thread.join(0.05)
            process.raise_if_stopped()
    finally:
        if not ended:  # This ends it at its next line of Python.
            ident = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(process.Cancelled))
    if isinstance(ended[0], BaseException):
        raise ended[0]
    scores, cpu_s = ended[0]
    return scores, Usage(wall_s=clock.read(), cpu_s=cpu_s)
