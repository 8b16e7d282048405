"""One decode of a pair, which checks it and computes any number of ffmpeg's metrics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchkit.schema import CheckedPair, Pair, Plan, Usage, Video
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


def _split(labels: Iterable[str]) -> str:
    pads = [f"[{label}]" for label in labels]
    return f"split={len(pads)}{''.join(pads)}"


@dataclass
class _Command:
    """ffmpeg's arguments, in parts. `later_graph` reads from the `decoders`, which read from the `outputs`."""

    inputs: list[str] = field(default_factory=list)
    graph: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    decoders: list[int] = field(default_factory=list)
    later_graph: list[str] = field(default_factory=list)

    def output(self, pad: str, *how: str) -> None:
        self.outputs += ["-map", pad, *ffmpeg.EVERY_FRAME, *how]

    def unpadded(self, pad: str) -> str:
        """The same frames with no padding after each row, as they come from a decoder of raw video."""
        self.decoders.append(self.outputs.count("-map"))
        self.output(pad, "-c:v", "rawvideo", "-f", "null", "-")
        return f"[dec:{len(self.decoders) - 1}]"

    def words(self, ends: list[str]) -> list[str]:
        words = [*self.inputs, "-filter_complex", ";".join(self.graph), *self.outputs]
        for output in self.decoders:
            words += ["-dec", f"{output}:0"]
        if self.later_graph:
            words += ["-filter_complex", ";".join(self.later_graph)]
        for pad in ends:
            words += ["-map", pad, *ffmpeg.EVERY_FRAME, "-f", "null", "-"]
        return words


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
    samplers = pixels.samplers(plan) if sample else {}
    uses = {plan.pixfmt: list(samplers)}  # Each format is made from the video as it is stored, not from another.
    for index, metric in enumerate(logs.values()):
        uses.setdefault(metric.pixfmt(plan), []).append(str(index))
    uses = {pixfmt: names for pixfmt, names in uses.items() if names}
    command = _Command()
    for number, (side, video) in enumerate(pairing.sides(pair).items()):
        command.inputs += decoding.input_args(video, side, plan, work, threads)
        command.graph.append(decoding.pad(number, plan.stream(side)) + _split(f"{side}_{pixfmt}" for pixfmt in uses))
        for pixfmt, names in uses.items():
            convert = pairing.chain(side, plan.model_copy(update={"pixfmt": pixfmt}), pair.alignment, limit)
            pads = [f"{side}_{name}" for name in names]
            if pair.ref is None:  # libvmaf wants two inputs even for a feature that reads only one.
                pads += [f"ref_{name}" for name in names if name not in samplers]
            command.graph.append(f"[{side}_{pixfmt}]{convert},{_split(pads)}")
        for name, sampler in samplers.items():
            command.graph.append(f"[{side}_{name}]{sampler}[{side}_{name}_out]")
            command.output(f"[{side}_{name}_out]", "-threads", "1", "-f", "rawvideo", f"{side}.{name}")
    # Logs have plain names in the working folder: a path inside a filter graph cannot be quoted safely.
    for index, (log, metric) in enumerate(logs.items()):
        pads, graph = [f"[dis_{index}]", f"[ref_{index}]"], command.graph
        if metric.misreads_padding(plan):
            pads, graph = [command.unpadded(pad) for pad in pads], command.later_graph
        graph.append(metric.graph(pads[0], pads[1], log.name, threads, plan, work) + f"[out_{index}]")
    args = command.words([f"[out_{index}]" for index in range(len(logs))])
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

    `scores_only` promises that nothing but `Metric.read` will read the logs.
    """
    videos = pairing.sides(pair)
    faults = [fault for side, video in videos.items() for fault in headerless.faults(video, side)]
    if pair.ref and sum(bool(video.raw and is_grey(video.raw.pixfmt)) for video in videos.values()) == 1:
        faults.append(
            "Raw grey has no range tag, so its range is a guess. Use the YUV frames that the encoder was given."
        )
    logs = {metric: work / f"metric{index}.log" for index, metric in enumerate(dict.fromkeys(metrics))}
    filters = {log: metric.score_only() if scores_only else metric for metric, log in logs.items()}
    ran = _decode(pair, plan, filters, work, sample=True, threads=threads, timeout_s=timeout_s)

    # The metrics' own logs cannot show a difference in length, so each side is counted apart.
    counts = [pixels.frames_sampled(work, side) for side in videos]
    frames = pairing.paired_frames(counts[0], counts[-1], plan, pair.alignment)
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
    key = check_key(pair_key(pair, cache, ffmpeg.build(cache).sha256))
    if known := cache.get("pairs", key, CheckedPair):
        return known
    with cache.scratch() as work:
        outcome = measure(pair, pairing.plan(pair), [], work, timeout_s=timeout_s).pair
    cache.put("pairs", key, outcome)
    return outcome


def alone(pair: Pair, plan: Plan, metric: Metric, frames: int, work: Path, timeout_s: float | None) -> Usage:
    """What one metric costs on the first `frames` frames, with decoding and without the checks."""
    logs = {work / "alone.log": metric}
    return _decode(pair, plan, logs, work, sample=False, threads=1, timeout_s=timeout_s, limit=frames).usage
