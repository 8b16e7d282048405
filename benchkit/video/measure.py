"""One decode of a pair, which checks it and computes any number of ffmpeg's metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchkit.schema import CheckedPair, Pair, Plan, Usage, Video
from benchkit.system.cache import Cache, key_of
from benchkit.video import decoding, ffmpeg, headerless, pairing, suspicions
from benchkit.video.formats import has_picture_suffix
from benchkit.video.metrics import Metric
from benchkit.video.probe import check_file


@dataclass(frozen=True)
class Measured:
    pair: CheckedPair
    logs: dict[Metric, Path]
    usage: Usage


def _picture_decoder(video: Video) -> str | None:
    if not has_picture_suffix(video.path):
        return None
    import PIL

    return f"Pillow {PIL.__version__}"


def pair_key(pair: Pair, cache: Cache, ffmpeg_sha256: str) -> str:
    """Everything that decides which frames a predictor sees. File names are no part of it."""
    content = []
    for side, video in pairing.sides(pair).items():
        check_file(video, pairing.ROLES[side])
        content.append((cache.digest(video.path), video.raw or _picture_decoder(video)))
    return key_of(content, pair.alignment, ffmpeg_sha256, pairing.RECIPE_VERSION)


def _decode(
    pair: Pair,
    plan: Plan,
    logs: dict[Path, Metric],
    work: Path,
    *,
    sample: bool,
    threads: int,
    timeout_s: float | None,
    limit: int | None = None,
) -> ffmpeg.Ran:
    samplers = suspicions.SAMPLERS if sample else {}
    inputs, graph, outputs = [], [], []
    for number, (side, video) in enumerate(pairing.sides(pair).items()):
        inputs += decoding.input_args(video, side, plan, work, threads)
        pads = [f"[{side}_{use}]" for use in (*samplers, *range(len(logs)))]
        if pair.ref is None:  # libvmaf wants two inputs even for a feature that reads only one.
            pads += [f"[ref_{index}]" for index in range(len(logs))]
        convert = pairing.chain(side, plan, pair.alignment, limit)
        graph.append(f"{decoding.pad(number, plan.stream(side))}{convert},split={len(pads)}{''.join(pads)}")
        for name, sampler in samplers.items():
            graph.append(f"[{side}_{name}]{sampler}[{side}_{name}_out]")
            outputs += ["-map", f"[{side}_{name}_out]", *ffmpeg.EVERY_FRAME]
            outputs += ["-threads", "1", "-f", "rawvideo", f"{side}.{name}"]
    # Logs have plain names in the working folder: a path inside a filter graph cannot be quoted safely.
    for index, (log, metric) in enumerate(logs.items()):
        graph.append(metric.graph(f"[dis_{index}]", f"[ref_{index}]", log.name, threads, plan, work) + f"[out_{index}]")
        outputs += ["-map", f"[out_{index}]", *ffmpeg.EVERY_FRAME, "-f", "null", "-"]
    args = [*inputs, "-filter_complex", ";".join(graph), *outputs]
    return decoding.run(args, pairing.sides(pair), plan, pair.alignment, work, threads=threads, timeout_s=timeout_s)


def measure(
    pair: Pair,
    plan: Plan,
    metrics: Sequence[Metric],
    work: Path,
    *,
    threads: int = 1,
    timeout_s: float | None = None,
    scores_only: bool = False,
) -> Measured:
    """Decode the pair in the folder `work`. Raises `RefusedError` rather than give a misleading score.

    `scores_only` promises that nothing but `Metric.read` will read the logs.
    """
    videos = pairing.sides(pair)
    warnings = [*plan.warnings]
    warnings += [doubt for side, video in videos.items() for doubt in headerless.doubts(video, side)]
    logs = {metric: work / f"metric{index}.log" for index, metric in enumerate(dict.fromkeys(metrics))}
    filters = {log: metric.score_only() if scores_only else metric for metric, log in logs.items()}
    ran = _decode(pair, plan, filters, work, sample=True, threads=threads, timeout_s=timeout_s)

    # The metrics' own logs cannot show a difference in length, so each side is counted apart.
    counts = [suspicions.frames_sampled(work, side) for side in videos]
    frames = pairing.paired_frames(counts[0], counts[-1], pair.alignment)
    conversions = [*plan.conversions]
    if counts[0] != counts[-1]:
        conversions.append(
            f"trimmed to the shorter clip: {frames} frames, of {counts[0]} in the distorted clip "
            f"and {counts[-1]} in the reference"
        )
    if ran.cut_away:
        conversions.append("a video was cut between key frames: it is read from the first frame that can be decoded")
    if ran.changes:
        conversions.append(f"size or format changes midway: every frame scaled to {plan.width}x{plan.height} (bicubic)")
    warnings += filter(None, map(pairing.midway_warning, ran.changes))
    warnings += suspicions.find(pair, plan, work, frames)
    found = {"frames": frames, "conversions": conversions, "warnings": warnings}
    return Measured(CheckedPair.model_validate(plan.model_dump() | found), logs, ran.usage)


def checked(pair: Pair, cache: Cache, *, timeout_s: float | None = None) -> CheckedPair:
    """The outcome of the pair's checks, from the cache if they have been run."""
    key = pair_key(pair, cache, ffmpeg.build(cache).sha256)
    known = cache.get("pairs", key, CheckedPair)
    if known and known.revision == pairing.REVISION:
        return known
    with cache.scratch() as work:
        outcome = measure(pair, pairing.plan(pair), [], work, timeout_s=timeout_s).pair
    cache.put("pairs", key, outcome)
    return outcome


def alone(pair: Pair, plan: Plan, metric: Metric, frames: int, work: Path, timeout_s: float | None) -> Usage:
    """What one metric costs on the first `frames` frames, with decoding and without the checks."""
    logs = {work / "alone.log": metric}
    return _decode(pair, plan, logs, work, sample=False, threads=1, timeout_s=timeout_s, limit=frames).usage
