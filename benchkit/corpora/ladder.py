"""Encoding references into a cached ladder of distorted clips."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchkit.corpora.manifest import Found
from benchkit.errors import InputError, RefusedError
from benchkit.options import Encoder as EncoderName
from benchkit.options import Options
from benchkit.predictors.base import with_progress
from benchkit.predictors.encoder import Encoder
from benchkit.predictors.recheck import Rechecks
from benchkit.schema import Alignment, Note, Pair, Plan, Scores, Usage, Video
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

    `maker` is the competitor that makes the clip, if ffmpeg does not. Each of its `rivals` encodes too, and its score
    counts if it makes the very same bitstream, as a retrained copy does.
    """

    ref: Video
    ref_sha256: str
    plan: Plan
    encoder: EncoderName
    crf: int
    frames: int | None
    maker: Encoder | None = None
    rivals: Sequence[Encoder] = ()

    @property
    def suffix(self) -> str:
        return ".264" if self.maker else ".mp4"

    @property
    def pixels(self) -> float:
        """Of all the reference's frames. It is an estimate, from the header."""
        return pairing.workload(self.plan.dis, self.frames)

    def disk_bytes(self, context: Context) -> int:
        """Of the y4m file that a competitor reads, unless it gets a pipe."""
        frames = self.pixels / (self.plan.dis.width * self.plan.dis.height)
        size = math.ceil(frames) * export.frame_bytes("y4m", self.plan)
        return size if self.maker and (context.is_small(size) or not self.maker.wrapper.stream) else 0

    def key(self, context: Context) -> str:
        how = self.maker.identity if self.maker else _ENCODERS[self.encoder]
        made_from = (self.ref_sha256, self.ref.raw, self.plan.width, self.plan.height, self.plan.pixfmt, self.frames)
        stream = [self.plan.dis.index] if self.plan.dis.index else []  # The usual one is left out, as keys must last.
        return key_of("rung", made_from, how, self.crf, context.ffmpeg_sha256, pairing.RECIPE_VERSION, *stream)

    def write(self, generation: str | None, draft: Path, context: Context) -> Scores | None:
        """Encode it into `draft`. Returns what its maker said."""
        work, alignment, said = draft.parent, Alignment(frame_limit=self.frames), None
        args = export.frame_args(self.ref, "ref", self.plan, alignment, work=work)

        def run(*output: str) -> Usage:
            sides: Any = {"ref": self.ref}
            return decoding.run([*args, *output], sides, self.plan, alignment, work, timeout_s=context.timeout_s).usage

        if self.maker:
            with contextlib.ExitStack() as stack:
                y4m: export.Exported | export.Pipe
                if self.maker.wrapper.stream and not self.disk_bytes(context):
                    y4m = stack.enter_context(export.piping([*args, *_Y4M], work, context.timeout_s))
                else:
                    y4m = export.Exported(work / _Y4M[-1], run(*_Y4M))
                said = self.maker.encode(self.ref, y4m, self.plan, self.crf, draft, generation, context)
        else:
            run(*f"{_ENCODERS[self.encoder][1]} -crf {self.crf} -map_metadata -1 -map_chapters -1".split(), draft.name)
        if context.cache.digest(self.ref.path) != self.ref_sha256:
            raise RefusedError(f"The reference {self.ref.path} changed during the run.")
        return said

    def make(self, generation: str, context: Context) -> Path:
        write = partial(self.write, generation, context=context)
        return context.cache.media(self.key(context), self.suffix, write, again=bool(self.maker))

    def recheck(self, _generation: str, context: Context) -> Scores | None:
        with context.cache.scratch() as work:
            return self.write(None, work / f"made{self.suffix}", context)


def _opened(path: str, accepts_faults: bool, context: Context) -> tuple[Video, str, Plan]:
    ref, cache = locate(path), context.cache
    check_file(ref, "reference")
    sha256 = cache.digest(ref.path)
    key = key_of("reference", sha256, ref.raw, context.ffmpeg_sha256, pairing.RECIPE_VERSION, pairing.REVISION)
    plan = cache.remembered("pairs", key, Plan, lambda: pairing.plan(Pair(ref=ref, dis=ref)))
    # Its encodes would be misread alike, so no check of a pair could tell.
    if not accepts_faults and (fault := next(headerless.faults(ref, "ref"), None)):
        raise RefusedError(f"{fault} To encode it as it is, give --accept pairs.")
    return ref, sha256, plan


def _format(plan: Plan, encoder: EncoderName, *, eight_bit: bool) -> str:
    own = Sampling.of(plan.pixfmt)
    chroma = "420" if encoder == "svt-av1" else own.chroma
    return "yuv420p" if eight_bit else Sampling(chroma, min(own.depth, 10)).pixfmt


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
                by = [maker for maker in makers if maker.wrapper.encoder == encoder]
                yield reference | {
                    "clip": f"{reference['clip']}_{encoder}{f'_{height}p' if options.heights else ''}_crf{crf}",
                    "frame_limit": options.frames,
                    "codec": encoder,
                    "crf": crf,
                    "height": plan.height,
                    "encoded_as": plan.pixfmt,
                    "encoded_by": by[0].key if by else "ffmpeg",
                    "dis": Rung(ref, sha256, plan, encoder, crf, options.frames, by[0] if by else None, by[1:]),
                }


def encode(wanted: list[Rung], pool: Pool, rechecks: Rechecks) -> list[Path | Failure]:
    """Each rung's file, or the reason why it, or a rival's, could not be made."""
    context = pool.context
    rivals = [(number, replace(rung, maker=rival)) for number, rung in enumerate(wanted) for rival in rung.rivals]
    encodes = wanted + [rung for _, rung in rivals]

    def run(indices: list[int], method: Callable[..., Any]) -> dict[int, Any]:
        indices.sort(key=lambda index: -encodes[index].pixels)
        todo = [encodes[index] for index in indices]
        tasks = [partial(method, rung, rechecks.generation(rung.maker.key if rung.maker else "")) for rung in todo]
        ended = pool.run(tasks, disk_bytes=[rung.disk_bytes(context) for rung in todo])
        return {indices[turn]: outcome for turn, outcome in with_progress(ended, len(todo), "encoding", pool)}

    made: dict[int, Any] = {}
    paths, said = [context.cache.find_media(rung.key(context), rung.suffix) for rung in encodes], []
    for index, (rung, path) in enumerate(zip(encodes, paths, strict=True)):
        if path and not rung.maker:
            made[index] = path
        elif path and rung.maker and (encoded := rung.maker.said_of(rung.ref, path, context.cache)):
            said.append((index, rung.maker, encoded.scores))
    made |= {index: paths[index] for index, _ in rechecks.reusable(said, partial(run, method=Rung.recheck))}
    made |= run([index for index in range(len(encodes)) if index not in made], Rung.make)
    for index, (number, _) in enumerate(rivals, len(wanted)):
        if isinstance(made[index], Failure):
            made[number] = made[index]
    return [made[number] for number in range(len(wanted))]
