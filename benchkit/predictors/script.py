"""A wrapper's run.sh, called on one clip or on a batch."""

import contextlib
import json
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from benchkit.errors import BenchkitError, ToolError
from benchkit.predictors import costs, protocol
from benchkit.predictors.base import Item, Job, Outcome, Outcomes, Unscored, attempt
from benchkit.predictors.wrapped import Wrapped
from benchkit.schema import CheckedPair, Plan, Result, Scores, Usage
from benchkit.system import files, process
from benchkit.video import colour, export, pairing
from benchkit.video.export import Exported, Packing, Pipe
from benchkit.video.measure import Measured
from benchkit.video.metrics import VMAF
from benchkit.video.pairing import Side
from benchkit.workers.context import Context

_ALONE = "the wrapper's whole call, with start-up and decoding"
_IN_BATCH = "its turn in a batch, with decoding; the first clip of each batch also bears loading the model"
_PIPEABLE = ("raw", "y4m", "rgb")
# It runs bash with a wrapper's [env], whose values must not be written into the cache.
_WITH_ENV = (
    "import os, pathlib, sys; from benchkit.predictors.registry import load; "
    'os.execvpe("bash", ["bash", *sys.argv[2:]], os.environ | load(pathlib.Path(sys.argv[1])).env)'
)


@dataclass(frozen=True)
class Call:
    """One clip as a wrapper is given it, in the folder `work`."""

    job: Job
    checked: CheckedPair
    work: Path
    flags: protocol.Flags
    videos: Sequence[Exported | Pipe] = ()
    steps: Sequence[str] = ()

    @property
    def out(self) -> Path:
        return self.work / "out.json"

    def keep(self, scores: Scores, usage: Usage, method: str, context: Context) -> Result:
        decoding = [video.finish() for video in self.videos]
        usage = reduce(Usage.then, decoding, usage)
        return self.job.keep(self.within(scores), self.checked, context, usage, method, steps=list(self.steps))

    def within(self, scores: Scores) -> Scores:
        # Counting from 1 is tolerated. Anything further means that the video was misread.
        if scores.frame_idx and scores.frame_idx[-1] > self.checked.frames:
            raise ToolError(
                f"{self.job.predictor.key} wrote an invalid payload: frames[].frame_idx reaches "
                f"{scores.frame_idx[-1]}, but the clip has {self.checked.frames} frames. "
                f"Did it read the video as other than {self.flags['pixfmt']}?"
            )
        return scores


@dataclass(frozen=True, kw_only=True)
class Script(Wrapped):
    @property
    def reads_features(self) -> bool:
        return self.wrapper.input == "features"

    def _packing(self, checked: CheckedPair) -> Packing:
        if self.wrapper.input == "features" or (self.wrapper.untagged_as_yuv and colour.is_plain_untagged(checked)):
            return "raw"
        return self.wrapper.input

    @property
    def _sides(self) -> list[Side]:
        return ["dis"] if self.about.kind == "no-reference" else ["dis", "ref"]

    def environment(self, context: Context, work: Path, plan: Plan | None = None) -> dict[str, str]:
        return protocol.environment(context.cache, work, plan) | self.here(context).wrapper.env

    def command(self, flags: protocol.Flags, context: Context) -> list[str]:
        return protocol.command(self.here(context).wrapper.script, flags)

    def _file_bytes(self, job: Job, checked: CheckedPair) -> int:
        packing = self._packing(checked)
        written = [side for side in self._sides if not export.fits_in_place(job.pair, checked, side, packing)]
        return len(written) * checked.frames * export.frame_bytes(packing, checked)

    def _streams(self, job: Job, checked: CheckedPair, context: Context) -> bool:
        can = self.wrapper.stream and self._packing(checked) in _PIPEABLE
        return can and not context.is_small(self._file_bytes(job, checked))

    def disk_bytes(self, job: Job, checked: CheckedPair, context: Context) -> int:
        return 0 if self._streams(job, checked, context) else self._file_bytes(job, checked)

    def _hand_over(
        self, job: Job, checked: CheckedPair, work: Path, stack: contextlib.ExitStack, context: Context
    ) -> Call:
        videos: dict[Side, Exported | Pipe] = {}
        packing = self._packing(checked)
        for side in self._sides:
            how = (job.pair, checked, side, packing, work, context.timeout_s)
            if self._streams(job, checked, context):
                videos[side] = stack.enter_context(export.piped(*how))
            else:
                videos[side] = export.aligned(*how)
        rgb, steps = export.rgb_format(packing, checked), []
        if rgb:
            depth = 8 if rgb == "rgb24" else 16
            steps = [f"{pairing.ROLES[side]}: {colour.rgb_steps(side, checked, depth)}" for side in videos]
        elif packing != self.wrapper.input:
            steps = ["given as YUV for the tool to convert to RGB in its own way, since it has no colour matrix tag"]
        ref = videos["ref"].path if "ref" in videos else None
        flags = protocol.flags(checked, dis=videos["dis"].path, ref=ref, out=work / "out.json", pixfmt=rgb)
        return Call(job, checked, work, flags, list(videos.values()), steps)

    def _run(self, call: Call, context: Context) -> tuple[Scores, Usage]:
        words = self.command(call.flags, context)
        done = process.run(words, env=self.environment(context, call.work, call.checked), timeout_s=context.timeout_s)
        hint = ""
        if call.videos and not done.last_words and (done.returncode or not call.out.exists()):
            script = shlex.quote(str(_replay_script(call, words, self.wrapper.folder, context)))
            hint = f"`bash {script}` decodes the clip again and runs the command that follows. "
        return protocol.answer(self.wrapper, words, done, call.out, hint=hint), done.usage

    def from_pass(self, job: Job, measured: Measured, context: Context) -> Result:
        """For a wrapper that reads libvmaf's log in place of video."""
        checked, ref = measured.pair, job.pair.ref.path if job.pair.ref else None
        with context.cache.scratch() as work:
            flags = protocol.flags(checked, dis=job.pair.dis.path, ref=ref, out=work / "out.json")
            call = Call(job, checked, work, {**flags, "features": measured.logs[VMAF]})
            scores, usage = self._run(call, context)
        cost = costs.alone(job.pair, checked, VMAF, context).then(usage)
        method = f"the wrapper's whole call, plus the libvmaf pass ({costs.METHOD})"
        return job.keep(call.within(scores), checked, context, measured.usage.then(usage), method, cost=cost)

    def score(self, job: Job, checked: CheckedPair, context: Context) -> Outcome:
        with context.cache.scratch() as work, contextlib.ExitStack() as stack:
            call = self._hand_over(job, checked, work, stack, context)
            return call.keep(*self._run(call, context), _ALONE, context)

    def score_all(self, items: list[Item], context: Context) -> Outcomes:
        """Whatever a batch leaves undone is run alone, so a bad clip fails only itself."""
        fresh = [(job, checked) for job, checked in items if not job.cached(context)]
        outcomes = self._batch(fresh, context) if len(fresh) > 1 else {}
        return outcomes | super().score_all([item for item in items if item[0].key not in outcomes], context)

    def _batch(self, items: list[Item], context: Context) -> Outcomes:
        batch = _Batch(self, context)
        with context.cache.scratch() as work, contextlib.ExitStack() as stack:
            for index, (job, checked) in enumerate(items):
                own = work / str(index)
                own.mkdir()
                try:
                    batch.waiting.append(self._hand_over(job, checked, own, stack, context))
                except BenchkitError as error:
                    batch.outcomes[job.key] = Unscored.by(error, context)
            listed = [{**call.flags, **protocol.colour(call.checked)} for call in batch.waiting]
            (work / "batch.json").write_text(json.dumps(listed, default=str))
            words = self.command({"batch": work / "batch.json"}, context)
            environment = self.environment(context, work)
            done = process.run(words, env=environment, timeout_s=context.timeout_s, on_tick=batch.harvest)
            if not done.timed_out:  # What was written during the killing may rest on part of a clip.
                batch.harvest(lambda: done.usage)
        return batch.outcomes


class _Batch:
    """Stores each clip of a running batch as soon as its payload appears."""

    def __init__(self, script: Script, context: Context) -> None:
        self.script, self.context = script, context
        self.waiting: list[Call] = []
        self.outcomes: Outcomes = {}
        self._so_far = Usage(wall_s=0, cpu_s=0)

    def harvest(self, meter: Callable[[], Usage]) -> bool:
        written = []
        for call in self.waiting:
            # It may be half written. If it stays bad, the clip is run alone for its message.
            with contextlib.suppress(ToolError):
                written.append((call, protocol.read_payload(self.script.key, call.out, self.script.wrapper)))
        if not written:
            return False
        now, before = meter(), self._so_far
        self._so_far = now
        cpu_s = max(0.0, (now.cpu_s or 0) - (before.cpu_s or 0))
        turn = Usage(
            wall_s=(now.wall_s - before.wall_s) / len(written), cpu_s=cpu_s / len(written), peak_mb=now.peak_mb
        )
        for call, scores in written:
            self.waiting.remove(call)
            keep = partial(call.keep, scores, turn, _IN_BATCH, self.context)
            self.outcomes[call.job.key] = attempt(keep, self.context)
        return True


def _replay_script(call: Call, words: list[str], folder: Path, context: Context) -> Path:
    """The command of a failed call names temporary videos. This script makes them again and runs it."""
    decoding = [video.command for video in call.videos if video.command]
    steps = [("mkdir", "-p", str(call.work)), ("pushd", str(call.work)), *decoding, ("popd",)]
    ours = protocol.environment(context.cache, call.work, call.checked)
    steps.append(("export", *(f"{name}={value}" for name, value in ours.items())))
    steps.append((sys.executable, "-P", "-c", _WITH_ENV, str(folder), "-x", *words[1:]))
    path = context.cache.path("reruns", call.job.key, ".sh")
    files.write_text(path, "\n".join(["set -e", *map(shlex.join, steps), ""]))
    return path
