"""An encoder that predicts the quality of its own output. Its score counts for that very bitstream only."""

from pathlib import Path

from benchkit.errors import ToolError
from benchkit.predictors import protocol
from benchkit.predictors.base import CheckedJob, Outcome, Unscored, stamped
from benchkit.predictors.wrapped import Wrapped
from benchkit.schema import Machine, Plan, Record, Scores, Usage, Video
from benchkit.system import machine, process
from benchkit.system.cache import Cache, key_of
from benchkit.video.export import Exported, Pipe
from benchkit.workers.context import Context


class Encoded(Record):
    """What it said while it made a bitstream."""

    scores: Scores
    usage: Usage
    machine: Machine


class Encoder(Wrapped):
    @property
    def reuses_results(self) -> bool:
        """The ladder rechecks a user's encoder, and a result only repeats what it said there."""
        return not (self.rescore or self.is_users)

    def _key(self, ref: Video, dis: Path, cache: Cache) -> str:
        """It names both videos by content, so an entry under it proves which bitstream was scored."""
        return key_of("encoded", cache.digest(ref.path), ref.raw, cache.digest(dis), self.key, self.identity)

    def said_of(self, ref: Video, dis: Path, cache: Cache) -> Encoded | None:
        return cache.get("encodes", self._key(ref, dis, cache), Encoded)

    def encode(
        self,
        ref: Video,
        y4m: Exported | Pipe,
        plan: Plan,
        crf: int,
        dis: Path,
        generation: str | None,
        context: Context,
    ) -> Scores:
        """Encode `y4m`, which holds the frames of `ref`, into `dis`. What it says is stored, but not for a recheck."""
        here, cache, out = self.on(context), context.cache, dis.with_name("out.json")
        flags = protocol.flags(plan, dis, y4m.path, out) | {"encode-crf": crf}
        words = protocol.command(here.wrapper, flags)
        environment = protocol.environment(cache, dis.parent) | here.wrapper.env
        done = process.run(words, env=environment, timeout_s=context.timeout_s)
        usage = y4m.finish().then(done.usage)
        scores = stamped(protocol.answer(self.wrapper, words, done, out), generation, usage)
        if not dis.is_file():
            raise ToolError(f"{self.key} gave a score but wrote no bitstream to --dis.")
        if not here.is_unchanged(cache):
            raise ToolError(f"{self.key} or its tool was changed during the encode.")
        if generation is not None:
            said = Encoded(scores=scores, usage=usage, machine=machine.this_machine())
            cache.put("encodes", self._key(ref, dis, cache), said)
        return scores

    def score(self, job: CheckedJob, context: Context) -> Outcome:
        pair = job.pair
        said = pair.ref and self.said_of(pair.ref, pair.dis.path, context.cache)
        if not said:
            return Unscored(
                "not_applicable",
                "It scores only bitstreams that it has encoded itself, and this clip is not one. "
                "Give a folder of references, and it encodes the ladder.",
            )
        if pair.alignment.frame_offset or len(said.scores.frame_idx) not in (0, job.checked.frames):
            return Unscored("not_applicable", "It scored this bitstream whole, and only a part of it is compared here.")
        method = "the encode that made the clip, with decoding"
        return job.keep(said.scores, said.usage, method, context, machine=said.machine)
