"""Encoding references into a cached ladder of distorted clips."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchkit.corpora.manifest import Found
from benchkit.errors import InputError, RefusedError
from benchkit.options import Encoder as EncoderName
from benchkit.options import Options
from benchkit.predictors.encoder import Encoder
from benchkit.schema import Alignment, Note, Pair, Plan, Usage, Video
from benchkit.system import progress
from benchkit.system.cache import key_of
from benchkit.video import decoding, export, headerless, pairing
from benchkit.video.formats import Sampling, locate
from benchkit.video.probe import check_file
from benchkit.wording import printable
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

CRFS = (18, 24, 30, 36, 42)

# One thread each, because the bitstreams change with the number of threads.
_ENCODERS: dict[EncoderName, tuple[int, str]] = {
    "x264": (51, "-c:v libx264 -preset medium"),
    "x265": (51, "-c:v libx265 -preset medium -x265-params pools=none:frame-threads=1:log-level=error"),
    "svt-av1": (63, "-c:v libsvtav1 -preset 8 -svtav1-params lp=1"),
    "vp9": (63, "-c:v libvpx-vp9 -b:v 0 -deadline good -cpu-used 2"),
}
_Y4M = ["-f", "yuv4mpegpipe", "ref.y4m"]


@dataclass(frozen=True)
class Rung:
    """`plan` holds the size and format that the encoder is given.

    `by` are the competitors that encode. The first makes the clip. Each other one's score counts if it makes the
    very same bitstream, as a retrained copy does.
    """

    ref: Video
    ref_sha256: str
    plan: Plan
    encoder: EncoderName
    crf: int
    frames: int | None
    by: tuple[Encoder, ...]

    @property
    def suffix(self) -> str:
        return ".264" if self.by else ".mp4"

    @property
    def y4m_bytes(self) -> int:
        """An estimate, from the header."""
        stream = self.plan.stream("ref")
        frames = pairing.workload(stream, self.frames) / (stream.width * stream.height)
        return int(frames * export.frame_bytes("y4m", self.plan))

    def streams_to(self, maker: Encoder, context: Context) -> bool:
        return maker.wrapper.stream and not context.is_small(self.y4m_bytes)

    def disk_bytes(self, context: Context) -> int:
        return 0 if all(self.streams_to(maker, context) for maker in self.by) else self.y4m_bytes

    def key(self, context: Context, maker: Encoder | None) -> str:
        how = maker.identity if maker else _ENCODERS[self.encoder]
        made_from = (self.ref_sha256, self.ref.raw, self.plan.width, self.plan.height, self.plan.pixfmt, self.frames)
        # A reference whose first stream is a cover picture was once encoded from that.
        stream = [self.plan.dis.index] if self.plan.dis.index else []
        return key_of("rung", made_from, how, self.crf, context.ffmpeg_sha256, pairing.RECIPE_VERSION, *stream)

    def made_by(self, maker: Encoder | None, context: Context) -> Path | None:
        path = context.cache.find_media(self.key(context, maker), self.suffix)
        if path and maker and (maker.rescore or not maker.said_of(self.ref, path, context.cache)):
            return None
        return path

    def cached(self, context: Context) -> Path | None:
        paths = [self.made_by(maker, context) for maker in self.by or (None,)]
        return paths[0] if all(paths) else None

    def arguments(self, output: list[str], work: Path) -> list[str]:
        return [*export.frame_args(self.ref, "ref", self.plan, Alignment(frame_limit=self.frames), work=work), *output]

    def write(self, output: list[str], work: Path, context: Context) -> Usage:
        args, alignment = self.arguments(output, work), Alignment(frame_limit=self.frames)
        return decoding.run(args, {"ref": self.ref}, self.plan, alignment, work, timeout_s=context.timeout_s).usage


def _by_competitor(rung: Rung, maker: Encoder, draft: Path, context: Context) -> None:
    work = draft.parent
    with contextlib.ExitStack() as stack:
        y4m: export.Exported | export.Pipe
        if rung.streams_to(maker, context):
            y4m = stack.enter_context(export.piping(rung.arguments(_Y4M, work), work, context.timeout_s))
        else:
            y4m = export.Exported(work / _Y4M[-1], rung.write(_Y4M, work, context))
        maker.encode(rung.ref, y4m, rung.plan, rung.crf, draft, context)


def _encode_by(rung: Rung, maker: Encoder | None, context: Context) -> Path:
    cache, key = context.cache, rung.key(context, maker)
    with cache.lock(key):
        if path := rung.made_by(maker, context):
            return path
        with cache.scratch() as work:
            draft = work / f"rung{rung.suffix}"
            if maker:
                _by_competitor(rung, maker, draft, context)
            else:
                settings = [*_ENCODERS[rung.encoder][1].split(), "-crf", str(rung.crf)]
                rung.write([*settings, "-map_metadata", "-1", "-map_chapters", "-1", draft.name], work, context)
            if cache.digest(rung.ref.path) != rung.ref_sha256:
                raise RefusedError(f"The reference {rung.ref.path} changed during the run.")
            return cache.keep_media(key, draft)


def _encode(rung: Rung, context: Context) -> Path:
    paths = [_encode_by(rung, maker, context) for maker in rung.by or (None,)]
    return paths[0]


def _opened(path: str, accepts_faults: bool, context: Context) -> tuple[Video, str, Plan]:
    ref, cache = locate(path), context.cache
    check_file(ref, "reference")
    key = key_of("reference", cache.digest(ref.path), ref.raw, context.ffmpeg_sha256, pairing.RECIPE_VERSION)
    plan = cache.get("pairs", key, Plan)
    if plan is None or plan.revision != pairing.REVISION:
        plan = pairing.plan(Pair(ref=ref, dis=ref))
        cache.put("pairs", key, plan)
    # Its encodes would be misread alike, so no check of a pair could tell.
    if not accepts_faults and (fault := next(headerless.faults(ref, "ref"), None)):
        raise RefusedError(f"{fault} To encode it as it is, give --accept pairs.")
    return ref, cache.digest(ref.path), plan


def _format(plan: Plan, encoder: EncoderName, *, eight_bit: bool) -> str:
    own = Sampling.of(plan.pixfmt)
    return (
        "yuv420p" if eight_bit else Sampling("420" if encoder == "svt-av1" else own.chroma, min(own.depth, 10)).pixfmt
    )


def _check_crfs(encoders: tuple[EncoderName, ...], crfs: tuple[int, ...]) -> None:
    for encoder in encoders:
        if max(crfs) > _ENCODERS[encoder][0]:
            raise InputError(f"CRF {max(crfs)} is above {encoder}'s highest, {_ENCODERS[encoder][0]}.")
    if "svt-av1" in encoders and 0 in crfs:
        raise InputError("svt-av1 takes CRF 0 as unset, and would encode at 35. Its lowest is 1.")


def rungs(found: Found, options: Options, makers: list[Encoder], pool: Pool) -> Iterator[dict[str, Any]]:
    """A manifest row for each rung. References are opened, a few at a time, only as their rows are asked for."""
    encoders, crfs = options.encoders or ("x264",), options.crfs or CRFS
    _check_crfs(encoders, crfs)
    makers = [maker for maker in makers if maker.wrapper.encoder in encoders]
    first = {maker.wrapper.encoder: maker.key for maker in reversed(makers)}
    if makers and found.references:
        found.notes.append(
            Note(
                f"The ladder is encoded at 8-bit 4:2:0, its {' and '.join(map(str, first))} rungs by "
                f"{' and '.join(first.values())}, so that all score the same bitstreams."
            )
        )
    at_once = pool.local_slots if options.limit else max(1, len(found.references))
    for start in range(0, len(found.references), at_once):
        references = found.references[start : start + at_once]
        opened = pool.each([partial(_opened, reference["ref"], "pairs" in options.accept) for reference in references])
        for reference, outcome in zip(references, opened, strict=True):
            if isinstance(outcome, Failure):
                found.skipped[reference["ref"]] = outcome.message
                continue
            ref, sha256, own = outcome
            if above := [str(height) for height in options.heights if height > own.height]:
                text = f"{ref.path.name} is {own.height} pixels high, so it has no rung at {', '.join(above)}."
                found.notes.append(Note(printable(text)))
            heights = [height for height in options.heights or (own.height,) if height <= own.height]
            for encoder, height, crf in itertools.product(encoders, heights, crfs):
                size = {"width": 2 * round(own.width * height / own.height / 2), "height": height + height % 2}
                plan = own.model_copy(update=size | {"pixfmt": _format(own, encoder, eight_bit=bool(makers))})
                by = tuple(maker for maker in makers if maker.wrapper.encoder == encoder)
                yield reference | {
                    "clip": f"{reference['clip']}_{encoder}{f'_{height}p' if options.heights else ''}_crf{crf}",
                    "frame_limit": options.frames,
                    "codec": encoder,
                    "crf": crf,
                    "height": plan.height,
                    "encoded_as": plan.pixfmt,
                    "encoded_by": by[0].key if by else "ffmpeg",
                    "dis": Rung(ref, sha256, plan, encoder, crf, options.frames, by),
                }


def encode(wanted: list[Rung], pool: Pool) -> list[Path | Failure]:
    """Each rung's file, or the reason why it could not be made."""
    cached = {index: rung.cached(pool.context) for index, rung in enumerate(wanted)}
    made: dict[int, Path | Failure] = {index: path for index, path in cached.items() if path}
    missing = [index for index in cached if index not in made]
    missing.sort(key=lambda index: -pairing.workload(wanted[index].plan.dis, wanted[index].frames))
    if missing:
        tasks = [partial(_encode, wanted[index]) for index in missing]
        disk_bytes = [wanted[index].disk_bytes(pool.context) for index in missing]
        with progress.bar("encoding", len(missing), shown=not pool.is_cluster or pool.priority == 0) as bar:
            for index, outcome in pool.run(tasks, disk_bytes=disk_bytes):
                made[missing[index]] = outcome
                bar.update()
    return [made[index] for index in cached]
