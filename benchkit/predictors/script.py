"""A wrapper's run.sh, called on one clip or on a batch."""

import contextlib
import json
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchkit.errors import BenchkitError, ToolError
from benchkit.predictors import costs, features, protocol
from benchkit.predictors.base import CheckedJob, Outcome, Outcomes, attempt
from benchkit.predictors.wrapped import Wrapped
from benchkit.schema import Result, Scores, Usage
from benchkit.system import files
from benchkit.video import colour, export, pairing
from benchkit.video.export import Exported, Pipe
from benchkit.video.metrics import VMAF
from benchkit.workers.context import Context

_ALONE = "the wrapper's whole call, with start-up and decoding"
_IN_BATCH = "its turn in a batch, with decoding; the first clip of each batch also bears loading the model"
# It runs bash with a wrapper's [env], whose values must not be written into the cache.
_WITH_ENV = (
    "import os, pathlib, sys; from benchkit.predictors.registry import load; "
    'os.execvpe("bash", ["bash", *sys.argv[2:]], os.environ | load(pathlib.Path(sys.argv[1])).env)'
)


@dataclass(frozen=True, eq=False)
class _Call:
    """One clip as a wrapper is given it."""

    job: CheckedJob
    flags: protocol.Flags
    videos: Collection[Exported | Pipe] = ()
    steps: Sequence[str] = ()

    def keep(self, scores: Scores, usage: Usage, method: str, context: Context) -> Result:
        for video in self.videos:
            usage = usage.then(video.finish())
        # Counting from 1 is tolerated. Anything further means that the video was misread.
        last, frames = max(scores.frame_idx, default=0), self.job.checked.frames
        if last > frames:
            raise ToolError(
                f"{self.job.predictor.key} wrote an invalid payload: frames[].frame_idx reaches {last}, but the clip "
                f"has {frames} frames. Did it read the video as other than {self.flags['pixfmt']}?"
            )
        if self.job.predictor.reads_features:
            cost = costs.alone(self.job.pair, self.job.checked, VMAF, context).then(usage)
            return self.job.keep(scores, usage, costs.WITH_WRAPPER, context, cost=cost)
        return self.job.keep(scores, usage, method, context, self.steps)


class Script(Wrapped):
    def _packing(self, job: CheckedJob) -> Any:
        return "raw" if self.wrapper.untagged_as_yuv and colour.is_plain_untagged(job.checked) else self.wrapper.input

    def _file_bytes(self, job: CheckedJob, context: Context) -> int | None:
        """What its videos take on disk, or None if they come through pipes."""
        packing, checked = self._packing(job), job.checked
        written = sum(not export.fits_in_place(job.pair, checked, side, packing) for side in job.sides)
        size = written * checked.frames * export.frame_bytes(packing, checked)
        streams = self.wrapper.stream and packing in ("raw", "y4m", "rgb") and not context.is_small(size)
        return None if streams else size

    def disk_bytes(self, job: CheckedJob, context: Context) -> int:
        return 0 if self.reads_features else self._file_bytes(job, context) or 0

    def _hand_over(self, job: CheckedJob, work: Path, stack: contextlib.ExitStack, context: Context) -> _Call:
        """In the folder `work`. Pipes last as long as `stack`."""
        if self.reads_features:
            if not (log := features.kept(job, context.cache)):
                raise ToolError("libvmaf's log of the pair has gone from the cache. Run it again.")
            (work / "features.json").write_bytes(log)
            flags = protocol.flags(job.checked, pairing.sides(job.pair), work)
            return _Call(job, flags | {"features": work / "features.json"})
        packing, streams = self._packing(job), self._file_bytes(job, context) is None
        videos: dict[str, Exported | Pipe] = {}
        for side in job.sides:
            how = (job.pair, job.checked, side, packing, work, context.timeout_s)
            videos[side] = stack.enter_context(export.piped(*how)) if streams else export.aligned(*how)
        flags = protocol.flags(job.checked, videos, work)
        flags["pixfmt"] = export.rgb_format(packing, job.checked) or flags["pixfmt"]
        steps = job.rgb_steps(packing)
        if packing != self.wrapper.input:
            steps = ["given as YUV for the tool to convert to RGB in its own way, since it has no colour matrix tag"]
        return _Call(job, flags, videos.values(), steps)

    def _run(self, call: _Call, context: Context) -> tuple[Scores, Usage]:
        wrapper, out = self.wrapper, call.flags["out"]
        words, done = self.call(call.flags, out.parent, context, call.job.checked)
        hint = ""
        if call.videos and not done.last_words and (done.returncode or not out.exists()):
            # The command names temporary videos, so a script makes them again before it runs the command.
            ours = protocol.environment(context.cache, out.parent, call.job.checked)
            steps = [
                ("mkdir", "-p", str(out.parent)),
                ("pushd", str(out.parent)),
                *(video.command for video in call.videos),
                ("popd",),
                ("export", *map("=".join, ours.items())),
                (sys.executable, "-P", "-c", _WITH_ENV, str(wrapper.folder), "-x", *words[1:]),
            ]
            script = context.cache.path("reruns", call.job.key, ".sh")
            files.write_text(script, "\n".join(["set -e", *map(shlex.join, steps), ""]))
            hint = f"`bash {shlex.quote(str(script))}` decodes the clip again and runs the command that follows. "
        return protocol.answer(wrapper, words, done, out, hint), done.usage

    def score(self, job: CheckedJob, context: Context) -> Outcome:
        with context.cache.scratch() as work, contextlib.ExitStack() as stack:
            call = self._hand_over(job, work, stack, context)
            return call.keep(*self._run(call, context), _ALONE, context)

    def score_all(self, jobs: list[CheckedJob], context: Context) -> Outcomes:
        """Whatever a batch leaves undone is run alone, so a bad clip fails only itself."""
        outcomes = self._batch(jobs, context) if len(jobs) > 1 else {}
        return outcomes | super().score_all([job for job in jobs if job.key not in outcomes], context)

    def _batch(self, jobs: list[CheckedJob], context: Context) -> Outcomes:
        before = Usage(wall_s=0)
        waiting: list[_Call] = []
        outcomes: Outcomes = {}

        def harvest(meter: Callable[[], Usage]) -> bool:
            """Store each clip as soon as its payload appears. Those that appear together share the time."""
            nonlocal before
            written = {}
            for call in waiting:
                with contextlib.suppress(ToolError):  # It may be half written.
                    written[call] = protocol.read_payload(call.flags["out"], self.wrapper)
            if written:
                now, count = meter(), len(written)
                cpu_s = max(0, (now.cpu_s or 0) - (before.cpu_s or 0))
                turn = Usage(wall_s=(now.wall_s - before.wall_s) / count, cpu_s=cpu_s / count, peak_mb=now.peak_mb)
                before = now
                for call, scores in written.items():
                    waiting.remove(call)
                    outcomes[call.job.key] = attempt(context, call.keep, scores, turn, _IN_BATCH)
            return bool(written)

        with context.cache.scratch() as work, contextlib.ExitStack() as stack:
            for index, job in enumerate(jobs):
                own = work / str(index)
                own.mkdir()
                with contextlib.suppress(BenchkitError):
                    waiting.append(self._hand_over(job, own, stack, context))
            listed = work / "batch.json"
            listed.write_text(json.dumps([c.flags | protocol.colour(c.job.checked) for c in waiting], default=str))
            _, done = self.call({"batch": listed}, work, context, on_tick=harvest)
            if not done.timed_out:  # What was written during the killing may rest on part of a clip.
                harvest(lambda: done.usage)
        return outcomes
