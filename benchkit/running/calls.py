"""Tasks that hand a checked pair to a wrapper or a GPU, one clip or one batch at a time."""

import json
import shlex
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path

from benchkit.corpora.ladder import Encoded, encoded_key
from benchkit.errors import BenchkitError, ToolError, UnavailableError
from benchkit.predictors import costs, protocol
from benchkit.predictors.jobs import Gpu, Job, Miss, Outcome, Outcomes, attempt, keep, miss
from benchkit.schema import CheckedPair, Result, Scores, Usage
from benchkit.scoring import backends, models
from benchkit.scoring.pair import vmaf_log
from benchkit.system import files, process
from benchkit.video import export
from benchkit.video.export import Exported
from benchkit.video.metrics import VMAF
from benchkit.video.pairing import Side
from benchkit.workers.pool import Context

Item = tuple[Job, CheckedPair]


def _hand_over(job: Job, checked: CheckedPair, work: Path, context: Context) -> tuple[protocol.Flags, list[Exported]]:
    wrapper = job.ready.wrapper
    packing = "raw" if wrapper.input == "features" else wrapper.input
    sides: list[Side] = ["dis"] if wrapper.kind == "no-reference" else ["dis", "ref"]
    dis, *ref = videos = [export.aligned(job.pair, checked, side, packing, work, context.timeout_s) for side in sides]
    return protocol.flags(checked, dis=dis.path, ref=ref[0].path if ref else None, out=work / "out.json"), videos


def _decoding(videos: list[Exported]) -> Usage:
    return reduce(Usage.then, (video.usage for video in videos))


def _rerun_script(
    job: Job, words: list[str], videos: list[Exported], work: Path, environment: dict[str, str], context: Context
) -> Path:
    """The command of a failed call names temporary videos. This script makes them again and runs it."""
    steps = [("mkdir", "-p", str(work)), ("pushd", str(work)), *(v.command for v in videos if v.command), ("popd",)]
    steps.append(("export", *(f"{name}={value}" for name, value in environment.items())))
    path = context.cache.path("reruns", job.key, ".sh")
    files.write_text(path, "\n".join(["set -e", *map(shlex.join, steps), protocol.traced(words), ""]))
    return path


def _call(
    job: Job, flags: protocol.Flags, videos: list[Exported], checked: CheckedPair, work: Path, context: Context
) -> tuple[Scores, Usage]:
    words = protocol.command(context.here(job.ready).wrapper.script, flags)
    environment = protocol.environment(context.cache, work, color_range=checked.range)
    done = process.run(words, env=environment, timeout_s=context.timeout_s)
    out, hint = work / "out.json", ""
    if videos and not done.last_words and (done.returncode or not out.exists()):
        script = shlex.quote(str(_rerun_script(job, words, videos, work, environment, context)))
        hint = f"`bash {script}` decodes the clip again and runs the command that follows. "
    return _within(protocol.answer(job.ready.key, words, done, out, hint=hint), checked, job), done.usage


def _within(scores: Scores, checked: CheckedPair, job: Job) -> Scores:
    # Counting from 1 is tolerated. Anything further means that the video was misread.
    if scores.frame_idx and scores.frame_idx[-1] > checked.frames:
        raise ToolError(
            f"{job.ready.key} wrote an invalid payload: frames[].frame_idx reaches {scores.frame_idx[-1]}, but the "
            f"clip has {checked.frames} frames. Did it read the video as other than {checked.pixfmt}?"
        )
    return scores


def with_features(job: Job, checked: CheckedPair, log: Path, context: Context) -> tuple[Scores, Usage]:
    """Call a wrapper that reads libvmaf's log in place of video."""
    with context.cache.scratch() as work:
        ref = job.pair.ref.path if job.pair.ref else None
        flags = protocol.flags(checked, dis=job.pair.dis.path, ref=ref, out=work / "out.json")
        return _call(job, {**flags, "features": log}, [], checked, work, context)


def _plain(job: Job, checked: CheckedPair, context: Context) -> Result:
    with context.cache.scratch() as work:
        flags, videos = _hand_over(job, checked, work, context)
        scores, usage = _call(job, flags, videos, checked, work, context)
    return keep(
        job,
        scores,
        checked,
        context,
        _decoding(videos).then(usage),
        "the wrapper's whole call, with start-up and decoding",
    )


def _from_encode(job: Job, checked: CheckedPair, context: Context) -> Outcome:
    pair, cache = job.pair, context.cache
    said = cache.get("encodes", encoded_key(pair.ref, pair.dis.path, job.ready, cache), Encoded) if pair.ref else None
    if said is None:
        return Miss(
            "not_applicable",
            "It scores only bitstreams that it has encoded itself, and this clip is not one. "
            "Give a folder of references, and it encodes the ladder.",
        )
    if pair.alignment.frame_offset or len(said.scores.frame_idx) not in (0, checked.frames):
        return Miss("not_applicable", "It scored this bitstream whole, and only a part of it is compared here.")
    method = "the encode that made the clip, with decoding"
    return keep(job, said.scores, checked, context, said.usage, method, machine=said.machine)


def _on_gpu(job: Job, gpu: Gpu, checked: CheckedPair, context: Context) -> Result:
    model, timeout_s = models.Model(name=models.DEFAULT), context.timeout_s
    try:
        backends.choose(gpu.backend, model)
        if context.cache.digest(backends.Binary.find().path) != gpu.sha256:
            raise ToolError("VMAF_BIN is not the binary that the run began with.")
        with context.cache.scratch() as work:
            logged = vmaf_log(job.pair, model, gpu.requested, context.cache, work, timeout_s=timeout_s)
            log, usage, method = logged.log, logged.usage, costs.METHOD
            more: dict[str, object] = {"backend_used": logged.backend}
            scores = VMAF.read(log, checked, checked.frames)
    except UnavailableError as error:  # It worked when the run began, so this is a failure.
        raise ToolError(error) from error
    return keep(job, scores, checked, context, usage, method, backend_requested=gpu.requested, **more)


def _single(job: Job, checked: CheckedPair, context: Context) -> Outcome:
    if known := context.cache.get("results", job.key, Result):
        return known
    if job.gpu:
        return _on_gpu(job, job.gpu, checked, context)
    if job.ready.wrapper.kind == "in-encoder":
        return _from_encode(job, checked, context)
    return _plain(job, checked, context)


def _batch(items: list[Item], context: Context) -> Outcomes:
    """The outcomes that one `run.sh --batch` gives. Each is stored as soon as its file appears."""
    outcomes: Outcomes = {}
    waiting: dict[Path, tuple[Job, CheckedPair, Usage]] = {}
    ready, so_far = context.here(items[0][0].ready), Usage(wall_s=0, cpu_s=0)
    method = "its turn in a batch, with decoding; the first clip of each batch also bears loading the model"

    def harvest(meter: Callable[[], Usage]) -> bool:
        nonlocal so_far
        written = {}
        for out in filter(Path.exists, waiting):
            try:
                written[out] = protocol.read_payload(ready.key, out)
            except ToolError:
                continue  # Perhaps half written. If it stays bad, the clip is run alone for its message.
        if written:
            now = meter()
            wall_s, cpu_s = now.wall_s - so_far.wall_s, max(0.0, (now.cpu_s or 0) - (so_far.cpu_s or 0))
            turn = Usage(wall_s=wall_s / len(written), cpu_s=cpu_s / len(written), peak_mb=now.peak_mb)
            so_far = now
        for out, scores in written.items():
            job, checked, decoding = waiting.pop(out)
            try:
                outcomes[job.key] = keep(
                    job, _within(scores, checked, job), checked, context, decoding.then(turn), method
                )
            except (BenchkitError, OSError) as error:
                outcomes[job.key] = miss(error, context)
        return bool(written)

    with context.cache.scratch() as work:
        listed = []
        for index, (job, checked) in enumerate(items):
            (own := work / str(index)).mkdir()
            try:
                flags, videos = _hand_over(job, checked, own, context)
            except BenchkitError as error:
                outcomes[job.key] = miss(error, context)
                continue
            waiting[own / "out.json"] = (job, checked, _decoding(videos))
            listed.append({**flags, "color_range": checked.range})
        (work / "batch.json").write_text(json.dumps(listed, default=str))
        words = protocol.command(ready.wrapper.script, {"batch": work / "batch.json"})
        done = process.run(
            words, env=protocol.environment(context.cache, work), timeout_s=context.timeout_s, on_tick=harvest
        )
        harvest(lambda: done.usage)
    return outcomes


def run(items: list[Item], context: Context) -> Outcomes:
    """Jobs of one wrapper. Whatever a batch leaves undone is run alone, so a bad clip fails only itself."""
    fresh = [item for item in items if not context.cache.get("results", item[0].key, Result)]
    outcomes = _batch(fresh, context) if len(fresh) > 1 else {}
    for job, checked in items:
        if job.key not in outcomes:
            outcomes[job.key] = attempt(partial(_single, job, checked, context), context)
    return outcomes
