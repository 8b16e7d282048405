"""Encoding references into a cached ladder of distorted clips."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchkit.corpora.manifest import Found
from benchkit.errors import InputError, RefusedError, ToolError, explain
from benchkit.options import Encoder, Options
from benchkit.predictors import protocol
from benchkit.predictors.registry import Ready
from benchkit.schema import Alignment, Machine, Pair, Plan, Record, Scores, Usage, Video
from benchkit.system import machine, process, progress
from benchkit.system.cache import Cache, key_of
from benchkit.video import decoding, export, pairing
from benchkit.video.formats import Sampling, locate
from benchkit.video.probe import check_file
from benchkit.workers.pool import Context, Pool

CRFS = (18, 24, 30, 36, 42)

# One thread each, because the bitstreams change with the number of threads.
_ENCODERS: dict[Encoder, tuple[int, str]] = {
    "x264": (51, "-c:v libx264 -preset medium"),
    "x265": (51, "-c:v libx265 -preset medium -x265-params pools=none:frame-threads=1:log-level=error"),
    "svt-av1": (63, "-c:v libsvtav1 -preset 8 -svtav1-params lp=1"),
    "vp9": (63, "-c:v libvpx-vp9 -b:v 0 -deadline good -cpu-used 2"),
}


class Encoded(Record):
    """What an in-encoder predictor said while it made a bitstream."""

    scores: Scores
    usage: Usage
    machine: Machine


def encoded_key(ref: Video, dis: Path, ready: Ready, cache: Cache) -> str:
    """It names both videos by content, so an entry under it proves which bitstream was scored."""
    return key_of("encoded", cache.digest(ref.path), ref.raw, cache.digest(dis), ready.key, ready.identity)


@dataclass(frozen=True)
class Rung:
    """`plan` holds the size and format that the encoder is given. `by` is a wrapper that encodes."""

    ref: Video
    ref_sha256: str
    plan: Plan
    encoder: Encoder
    crf: int
    frames: int | None
    by: Ready | None

    @property
    def suffix(self) -> str:
        return ".264" if self.by else ".mp4"

    def key(self, context: Context) -> str:
        how = self.by.identity if self.by else _ENCODERS[self.encoder]
        made_from = (self.ref_sha256, self.ref.raw, self.plan.width, self.plan.height, self.plan.pixfmt, self.frames)
        return key_of("rung", made_from, how, self.crf, context.ffmpeg_sha256, pairing.RECIPE_VERSION)

    def cached(self, context: Context) -> Path | None:
        cache = context.cache
        path = cache.find_media(self.key(context), self.suffix)
        if path and self.by and not cache.get("encodes", encoded_key(self.ref, path, self.by, cache), Encoded):
            return None
        return path

    def write(self, output: list[str], work: Path, context: Context) -> Usage:
        alignment = Alignment(frame_limit=self.frames)
        args = [*export.frame_args(self.ref, "ref", self.plan, alignment, work=work), *output]
        return decoding.run(args, {"ref": self.ref}, self.plan, alignment, work, timeout_s=context.timeout_s).usage


def _by_wrapper(rung: Rung, ready: Ready, draft: Path, context: Context) -> None:
    work, plan, cache = draft.parent, rung.plan, context.cache
    decoding = rung.write(["-f", "yuv4mpegpipe", "ref.y4m"], work, context)
    flags = protocol.flags(plan, dis=draft, ref=work / "ref.y4m", out=work / "out.json")
    words = protocol.command(ready.wrapper.script, {**flags, "encode-crf": rung.crf})
    done = process.run(words, env=protocol.environment(cache, work), timeout_s=context.timeout_s)
    scores = protocol.answer(ready.key, words, done, work / "out.json")
    if not draft.is_file():
        raise ToolError(f"{ready.key} gave a score but wrote no bitstream to --dis.")
    if not ready.unchanged(cache):
        raise ToolError(f"{ready.key} or its tool was changed during the encode.")
    said = Encoded(scores=scores, usage=decoding.then(done.usage), machine=machine.this_machine())
    cache.put("encodes", encoded_key(rung.ref, draft, ready, cache), said)


def _encode(rung: Rung, context: Context) -> Path:
    cache, key = context.cache, rung.key(context)
    with cache.lock(key):
        if path := rung.cached(context):
            return path
        with cache.scratch() as work:
            draft = work / f"rung{rung.suffix}"
            if rung.by:
                _by_wrapper(rung, context.here(rung.by), draft, context)
            else:
                settings = [*_ENCODERS[rung.encoder][1].split(), "-crf", str(rung.crf)]
                rung.write([*settings, "-map_metadata", "-1", "-map_chapters", "-1", draft.name], work, context)
            if cache.digest(rung.ref.path) != rung.ref_sha256:
                raise RefusedError(f"The reference {rung.ref.path} changed during the run.")
            return cache.keep_media(key, draft)


def _reference_plan(ref: Video, context: Context) -> Plan:
    cache = context.cache
    key = key_of("reference", cache.digest(ref.path), ref.raw, context.ffmpeg_sha256, pairing.RECIPE_VERSION)
    if (plan := cache.get("pairs", key, Plan)) is None:
        plan = pairing.plan(Pair(ref=ref, dis=ref))
        cache.put("pairs", key, plan)
    return plan


def _format(plan: Plan, encoder: Encoder, *, eight_bit: bool) -> str:
    own = Sampling.of(plan.pixfmt)
    return (
        "yuv420p" if eight_bit else Sampling("420" if encoder == "svt-av1" else own.chroma, min(own.depth, 10)).pixfmt
    )


def rungs(found: Found, options: Options, in_encoders: list[Ready], context: Context) -> Iterator[dict[str, Any]]:
    """A manifest row for each rung. References are opened only as their rows are asked for."""
    encoders, crfs = options.encoders or ("x264",), options.crfs or CRFS
    for encoder in encoders:
        if max(crfs) > _ENCODERS[encoder][0]:
            raise InputError(f"CRF {max(crfs)} is above {encoder}'s highest, {_ENCODERS[encoder][0]}.")
    makers = {ready.wrapper.encoder: ready for ready in reversed(in_encoders) if ready.wrapper.encoder in encoders}
    if makers and found.references:
        found.notes.append(
            f"The ladder is encoded at 8-bit 4:2:0, its {' and '.join(map(str, makers))} rungs by "
            f"{' and '.join(ready.key for ready in makers.values())}, so that all score the same bitstreams."
        )
    for reference in found.references:
        ref = locate(reference["ref"])
        try:
            check_file(ref, "reference")
            own = _reference_plan(ref, context)
        except (InputError, OSError) as error:
            found.skipped[str(ref.path)] = explain(error)
            continue
        if above := [str(height) for height in options.heights if height > own.height]:
            found.notes.append(f"{ref.path.name} is {own.height} pixels high, so it has no rung at {', '.join(above)}.")
        heights = [height for height in options.heights or (own.height,) if height <= own.height]
        for encoder, height, crf in itertools.product(encoders, heights, crfs):
            size = {"width": 2 * round(own.width * height / own.height / 2), "height": height + height % 2}
            plan = own.model_copy(update=size | {"pixfmt": _format(own, encoder, eight_bit=bool(makers))})
            by = makers.get(encoder)
            yield reference | {
                "clip": f"{reference['clip']}_{encoder}{f'_{height}p' if options.heights else ''}_crf{crf}",
                "frame_limit": options.frames,
                "codec": encoder,
                "crf": crf,
                "height": plan.height,
                "encoded_as": plan.pixfmt,
                "encoded_by": by.key if by else "ffmpeg",
                "dis": Rung(ref, context.cache.digest(ref.path), plan, encoder, crf, options.frames, by),
            }


def encode(wanted: list[Rung], pool: Pool) -> list[Path | str]:
    """Each rung's file, or the reason why it could not be made."""
    made: list[Path | str] = [rung.cached(pool.context) or "" for rung in wanted]
    missing = [index for index, path in enumerate(made) if not path]
    missing.sort(key=lambda index: -pairing.workload(wanted[index].plan.dis, wanted[index].frames))
    if missing:
        with progress.bar("encoding", len(missing)) as bar:
            for index, outcome in pool.run([partial(_encode, wanted[index]) for index in missing]):
                made[missing[index]] = outcome
                bar.update()
    return made
