"""Encoding references into a cached ladder of distorted clips."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchkit.corpora import settings
from benchkit.corpora.manifest import Found
from benchkit.corpora.settings import ENCODERS, Setting
from benchkit.errors import BenchkitError, InputError, RefusedError
from benchkit.options import Options
from benchkit.predictors.base import with_progress
from benchkit.predictors.encoder import Encoder
from benchkit.predictors.recheck import Rechecks
from benchkit.schema import Alignment, Note, Pair, Plan, Scores, Usage, Video
from benchkit.system.cache import key_of
from benchkit.video import decoding, export, headerless, measure, pairing
from benchkit.video.formats import Sampling, locate
from benchkit.video.probe import check_file, probe
from benchkit.wording import printable
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

_TRIAL_FRAMES = 12
_Y4M = ["-f", "yuv4mpegpipe", "ref.y4m"]


@dataclass(frozen=True)
class Rung:
    """`plan` holds the size and format that the setting is given.

    `maker` is the competitor that makes the clip, if ffmpeg does not. Each of its `rivals` encodes too, and its score
    counts if it makes the very same bitstream, as a retrained copy does.
    """

    ref: Video
    ref_sha256: str
    plan: Plan
    name: str  # Of the setting
    setting: Setting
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
        needs_file = self.maker and (context.is_small(size) or not self.maker.wrapper.stream or self.setting.filter)
        return size if needs_file else 0

    def key(self, context: Context) -> str:
        setting, defaults = self.setting, ENCODERS[self.setting.encoder]
        how = self.maker.identity if self.maker else (defaults.highest_crf, defaults.args)
        made_from = (self.ref_sha256, self.ref.raw, self.plan.width, self.plan.height, self.plan.pixfmt, self.frames)
        # What is usual is left out, as keys must last.
        unusual = filter(None, [self.plan.dis.index, setting.args, setting.filter])
        return key_of("rung", made_from, how, self.crf, context.ffmpeg_sha256, pairing.RECIPE_VERSION, *unusual)

    def write(self, generation: str | None, draft: Path, context: Context) -> Scores | None:
        """Encode it into `draft`. Returns what its maker said."""
        work, alignment, said = draft.parent, Alignment(frame_limit=self.frames), None
        then = f"{self.setting.filter or 'null'},format={self.plan.pixfmt}"
        args = export.frame_args(self.ref, "ref", self.plan, alignment, work=work, then=then)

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
                size = probe(Video(path=y4m.path)) if self.setting.filter else self.plan  # A filter may scale.
                plan = self.plan.model_copy(update={"width": size.width, "height": size.height})
                said = self.maker.encode(self.ref, y4m, plan, self.crf, draft, generation, context)
        else:
            options = self.setting.options | {"-crf": str(self.crf), "-map_metadata": "-1", "-map_chapters": "-1"}
            usage = run(*itertools.chain(*options.items()), draft.name)
            if generation is not None:
                context.cache.put("encodes", self.key(context), usage)
        if context.cache.digest(self.ref.path) != self.ref_sha256:
            raise RefusedError(f"The reference {self.ref.path} changed during the run.")
        return said

    def make(self, generation: str, context: Context) -> Path:
        write = partial(self.write, generation, context=context)
        return context.cache.media(self.key(context), self.suffix, write, again=bool(self.maker))

    def recheck(self, _generation: str, context: Context) -> Scores | None:
        with context.cache.scratch() as work:
            return self.write(None, work / f"made{self.suffix}", context)

    def cpu_s(self, made: Path, context: Context) -> float:
        """What it took when it was made, with reading and filtering the reference. NaN if that was not kept."""
        said = self.maker and self.maker.said_of(self.ref, made, context.cache)
        usage = said.usage if said else context.cache.get("encodes", self.key(context), Usage)
        return usage.cpu_s if usage and usage.cpu_s else math.nan

    def try_setting(self, context: Context) -> None:
        """Encode a few frames without its arguments and filter, and then with them. The two must pair."""
        short = replace(self, frames=min(self.frames or _TRIAL_FRAMES, _TRIAL_FRAMES), maker=None)
        with context.cache.scratch() as work:
            pair = Pair(ref=Video(path=work / "plain.mp4"), dis=Video(path=work / "setting.mp4"))
            try:
                replace(short, setting=Setting()).write(None, work / "plain.mp4", context)
            except BenchkitError:
                return  # The reference is at fault, and its rungs will say so.
            short.write(None, pair.dis.path, context)
            try:
                measure.measure(pair, pairing.plan(pair), [], work, timeout_s=context.timeout_s)
            except RefusedError as error:
                fact = str(error).partition(". ")[0]
                raise RefusedError(f"It must keep every frame, and the picture's shape. {fact}.") from error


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


def _makers(named: dict[str, Setting], candidates: list[Encoder], found: Found) -> list[Encoder]:
    """The competitors that encode. One takes no arguments, and settings compare fairly only in one build."""
    makers = []
    for maker in candidates:
        own = [setting for setting in named.values() if setting.encoder == maker.wrapper.encoder]
        if any(setting.args for setting in own):
            text = f"{maker.key} scores only its own encodes, and cannot take a setting's args. It scores no clip here."
            found.notes.append(Note(text, is_weighty=True))
        elif own:
            makers.append(maker)
    if first := {maker.wrapper.encoder: maker.key for maker in reversed(makers)}:
        whose = f"its {' and '.join(map(str, first))} rungs by {' and '.join(first.values())}"
        text = f"The ladder is encoded at 8-bit 4:2:0, {whose}, so that all score the same bitstreams."
        found.notes.append(Note(text))
    return makers


def _format(plan: Plan, named: dict[str, Setting]) -> str:
    """One for all the settings, or their bitrates would not compare. SVT-AV1 has only 4:2:0."""
    own = Sampling.of(plan.pixfmt)
    chroma = "420" if any(setting.encoder == "svt-av1" for setting in named.values()) else own.chroma
    return Sampling(chroma, min(own.depth, 10)).pixfmt


def rungs(found: Found, options: Options, candidates: list[Encoder], pool: Pool) -> Iterator[dict[str, Any]]:
    """A manifest row for each rung. References are opened, a few at a time, only as their rows are asked for."""
    named = settings.of(options)
    makers = _makers(named, candidates, found)
    if options.ladder:
        described = "; ".join(f"{name} is {setting}" for name, setting in named.items())
        found.notes.append(Note(f"The ladder's settings: {described}."))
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
            pixfmt = "yuv420p" if makers else _format(own, named)
            steps = [(name, height, crf) for name in named for height in heights for crf in named[name].crfs]
            for name, height, crf in steps:
                setting = named[name]
                size = {"width": 2 * round(own.width * height / own.height / 2), "height": height + height % 2}
                plan = own.model_copy(update=size | {"pixfmt": pixfmt})
                by = [maker for maker in makers if maker.wrapper.encoder == setting.encoder]
                yield reference | {
                    "clip": f"{reference['clip']}_{name}{f'_{height}p' if options.heights else ''}_crf{crf}",
                    "frame_limit": options.frames,
                    "codec": setting.encoder,
                    "setting": name,
                    "filter": setting.filter or None,
                    "crf": crf,
                    "height": plan.height,
                    "encoded_as": setting.options.get("-pix_fmt", pixfmt),
                    "encoded_by": by[0].key if by else "ffmpeg",
                    "dis": Rung(ref, sha256, plan, name, setting, crf, options.frames, by[0] if by else None, by[1:]),
                }


def _try_settings(todo: list[Rung], pool: Pool) -> None:
    """A bad argument or filter should fail now, and once."""
    first = {rung.name: rung for rung in reversed(todo) if not rung.setting.is_plain}
    for rung, outcome in zip(first.values(), pool.each([rung.try_setting for rung in first.values()]), strict=True):
        if isinstance(outcome, Failure):
            raise InputError(f"Setting {rung.name!r}, {rung.setting}, fails on {rung.ref.path.name}. {outcome.message}")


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
    _try_settings([rung for rung, path in zip(encodes, paths, strict=True) if not path], pool)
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
