"""An encoder that predicts the quality of its own output. Its score counts for that very bitstream only."""

from pathlib import Path

from benchkit.errors import ToolError
from benchkit.predictors import protocol
from benchkit.predictors.base import CheckedJob, Outcome, Unscored, stamped
from benchkit.predictors.wrapped import Wrapped
from benchkit.schema import Machine, Plan, Record, Scores, Usage, Video
from benchkit.system import machine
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
    def sought(self) -> list[dict[str, str]]:
        """The ladder rechecks a user's encoder, and a result only repeats what it said there."""
        return [] if self.is_users else super().sought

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
        cache = context.cache
        flags: protocol.Flags = {"dis": dis} | protocol.flags(plan, {"ref": y4m}, dis.parent) | {"encode-crf": crf}
        words, done = self.call(flags, dis.parent, context)
        usage = y4m.finish().then(done.usage)
        scores = stamped(protocol.answer(self.wrapper, words, done, flags["out"]), generation, usage)
        if not dis.is_file():
            raise ToolError(f"{self.key} gave a score but wrote no bitstream to --dis.")
        if not self.is_unchanged(context):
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
