"""One decode of a pair, which checks it and computes any number of ffmpeg's metrics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import PIL

from benchkit.schema import ROLES, CheckedPair, Pair, Plan, Usage
from benchkit.system.cache import Cache, key_of
from benchkit.video import decoding, ffmpeg, headerless, pairing, pixels
from benchkit.video.formats import has_picture_suffix, is_grey
from benchkit.video.metrics import Metric
from benchkit.video.probe import check_file


@dataclass(frozen=True)
class Measured:
    pair: CheckedPair
    logs: dict[Metric, Path]
    usage: Usage


def pair_key(pair: Pair, cache: Cache, ffmpeg_sha256: str) -> str:
    """Everything that decides which frames a predictor sees. File names are no part of it."""
    content = []
    for side, video in pairing.sides(pair).items():
        check_file(video, ROLES[side])
        decoder = f"Pillow {PIL.__version__}" if has_picture_suffix(video.path) else None
        content.append((cache.digest(video.path), video.raw or decoder))
    return key_of(content, pair.alignment, ffmpeg_sha256, pairing.RECIPE_VERSION)


def _split(labels: Iterable[str]) -> str:
    pads = [f"[{label}]" for label in labels]
    return f"split={len(pads)}{''.join(pads)}"


def _output(pad: str, how: str) -> list[str]:
    return ["-map", pad, *ffmpeg.EVERY_FRAME, *how.split()]


def _decode(
    pair: Pair,
    plan: Plan,
    logs: dict[Path, Metric],
    work: Path,
    threads: int,
    timeout_s: float | None,
    limit: int | None = None,
) -> ffmpeg.Ran:
    """With a `limit` of frames it only times the metrics, and takes no samples for the checks."""
    samplers = {} if limit else pixels.samplers(plan)
    # Each format is made from the video as it is stored, not from another.
    uses = {plan.pixfmt: list(samplers)} if samplers else {}
    for log, metric in logs.items():
        uses.setdefault(metric.pixfmt(plan), []).append(log.stem)
    inputs, graph, outputs = [], [], []
    for number, (side, video) in enumerate(pairing.sides(pair).items()):
        inputs += decoding.input_args(video, side, plan, work, threads)
        graph.append(decoding.pad(number, plan.stream(side)) + _split(f"{side}_{pixfmt}" for pixfmt in uses))
        for pixfmt, names in uses.items():
            convert = pairing.chain(side, plan.model_copy(update={"pixfmt": pixfmt}), pair.alignment, limit)
            pads = [f"{side}_{name}" for name in names]
            if pair.ref is None:  # libvmaf wants two inputs even for a feature that reads only one.
                pads += [f"ref_{name}" for name in names if name not in samplers]
            graph.append(f"[{side}_{pixfmt}]{convert},{_split(pads)}")
        for name, sampler in samplers.items():
            graph.append(f"[{side}_{name}]{sampler}[{side}_{name}_out]")
            outputs += _output(f"[{side}_{name}_out]", f"-threads 1 -f rawvideo {side}.{name}")
    # Logs have plain names in the working folder: a path inside a filter graph cannot be quoted safely.
    decoders: list[str] = []
    later_graphs, ends = [], []
    for log, metric in logs.items():
        pads, end = [f"[dis_{log.stem}]", f"[ref_{log.stem}]"], f"[{log.stem}_out]"
        if metric.misreads_padding(plan):  # A loopback decoder of raw video gives frames with none after each row.
            for index, pad in enumerate(pads):
                pads[index] = f"[dec:{decoders.count('-dec')}]"
                decoders += ["-dec", f"{outputs.count('-map')}:0"]
                outputs += _output(pad, "-c:v rawvideo -f null -")
        filters = metric.graph(pads[0], pads[1], log.name, threads, plan, work) + end
        if metric.misreads_padding(plan):
            later_graphs += ["-filter_complex", filters]
        else:
            graph.append(filters)
        ends += _output(end, "-f null -")
    args = [*inputs, "-filter_complex", ";".join(graph), *outputs, *decoders, *later_graphs, *ends]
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
    """Decode the pair in the folder `work`. Raises `RefusedError` if its frames cannot be paired at all.

    `scores_only` runs each metric as `Metric.score_only`.
    """
    videos = pairing.sides(pair)
    faults = [fault for side, video in videos.items() for fault in headerless.faults(video, side)]
    if pair.ref and sum(bool(video.raw and is_grey(video.raw.pixfmt)) for video in videos.values()) == 1:
        faults.append(
            "Raw grey has no range tag, so its range is a guess. Use the YUV frames that the encoder was given."
        )
    logs = {metric: work / f"metric{index}.log" for index, metric in enumerate(dict.fromkeys(metrics))}
    filters = {log: metric.score_only() if scores_only else metric for metric, log in logs.items()}
    ran = _decode(pair, plan, filters, work, threads, timeout_s)

    # The metrics' own logs cannot show a difference in length, so each side is counted apart.
    of_dis, of_ref = (pixels.frames_sampled(work, side) for side in ("dis", "ref" if pair.ref else "dis"))
    frames = pairing.paired_frames(of_dis, of_ref, plan, pair.alignment)
    conversions = [*plan.conversions]
    if of_dis != of_ref:
        conversions.append(
            f"trimmed to the shorter clip: {frames} frames, of {of_dis} in the distorted clip "
            f"and {of_ref} in the reference"
        )
    if ran.cut_away:
        conversions.append("a video was cut between key frames: it is read from the first frame that can be decoded")
    if ran.changes:
        conversions.append(f"size or format changes midway: every frame scaled to {plan.width}x{plan.height} (bicubic)")
    midway = pairing.changed_midway(ran.changes)
    seen = list(pixels.find(pair, plan, work, frames))
    found = {
        "frames": frames,
        "conversions": conversions,
        "warnings": [*plan.warnings, *filter(None, [midway.pop("colour matrix", None)])],
        "suspicions": [finding.text for finding in seen if not finding.is_fault],
        "faults": [*faults, *midway.values(), *(finding.text for finding in seen if finding.is_fault)],
    }
    return Measured(CheckedPair.model_validate(plan.model_dump() | found), logs, ran.usage)


def check_key(pair_key: str) -> str:
    return key_of(pair_key, pairing.REVISION)


def checked(pair: Pair, cache: Cache, *, timeout_s: float | None = None) -> CheckedPair:
    """The outcome of the pair's checks, from the cache if they have been run."""

    def check() -> CheckedPair:
        with cache.scratch() as work:
            return measure(pair, pairing.plan(pair), [], work, timeout_s=timeout_s).pair

    key = check_key(pair_key(pair, cache, ffmpeg.build(cache).sha256))
    return cache.remembered("pairs", key, CheckedPair, check)


def alone(pair: Pair, plan: Plan, metric: Metric, frames: int, work: Path, timeout_s: float | None) -> Usage:
    """What one metric costs on the first `frames` frames, with decoding and without the checks."""
    return _decode(pair, plan, {work / "alone.log": metric}, work, 1, timeout_s, frames).usage
