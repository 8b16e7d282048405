"""An encoder that predicts the quality of its own output. Its score counts for that very bitstream only."""

from dataclasses import dataclass
from pathlib import Path

from benchkit.errors import ToolError
from benchkit.predictors import protocol
from benchkit.predictors.base import Item, Job, Outcome, Outcomes, Predictor, Unscored
from benchkit.predictors.script import Script
from benchkit.schema import CheckedPair, Machine, Plan, Record, Scores, Usage, Video
from benchkit.system import machine, process
from benchkit.system.cache import Cache, key_of
from benchkit.video.export import Exported, Pipe
from benchkit.workers.context import Context


class Encoded(Record):
    """What it said while it made a bitstream."""

    scores: Scores
    usage: Usage
    machine: Machine


@dataclass(frozen=True, kw_only=True)
class Encoder(Script):
    def _key(self, ref: Video, dis: Path, cache: Cache) -> str:
        """It names both videos by content, so an entry under it proves which bitstream was scored."""
        return key_of("encoded", cache.digest(ref.path), ref.raw, cache.digest(dis), self.key, self.identity)

    def said_of(self, ref: Video, dis: Path, cache: Cache) -> Encoded | None:
        return cache.get("encodes", self._key(ref, dis, cache), Encoded)

    def encode(self, ref: Video, y4m: Exported | Pipe, plan: Plan, crf: int, dis: Path, context: Context) -> None:
        """Encode `y4m`, which holds the frames of `ref`, into `dis`, and store what it says."""
        work = dis.parent
        flags = protocol.flags(plan, dis=dis, ref=y4m.path, out=work / "out.json")
        words = self.command({**flags, "encode-crf": crf}, context)
        done = process.run(words, env=self.environment(context, work), timeout_s=context.timeout_s)
        decoding = y4m.finish()
        scores = protocol.answer(self.wrapper, words, done, work / "out.json")
        if not dis.is_file():
            raise ToolError(f"{self.key} gave a score but wrote no bitstream to --dis.")
        if not self.is_unchanged(context):
            raise ToolError(f"{self.key} or its tool was changed during the encode.")
        said = Encoded(scores=scores, usage=decoding.then(done.usage), machine=machine.this_machine())
        context.cache.put("encodes", self._key(ref, dis, context.cache), said)

    def disk_bytes(self, job: Job, checked: CheckedPair, context: Context) -> int:
        return 0

    def score_all(self, items: list[Item], context: Context) -> Outcomes:
        return Predictor.score_all(self, items, context)  # There is nothing to batch: the work is done.

    def score(self, job: Job, checked: CheckedPair, context: Context) -> Outcome:
        pair = job.pair
        said = pair.ref and self.said_of(pair.ref, pair.dis.path, context.cache)
        if not said:
            return Unscored(
                "not_applicable",
                "It scores only bitstreams that it has encoded itself, and this clip is not one. "
                "Give a folder of references, and it encodes the ladder.",
            )
        if pair.alignment.frame_offset or len(said.scores.frame_idx) not in (0, checked.frames):
            return Unscored("not_applicable", "It scored this bitstream whole, and only a part of it is compared here.")
        method = "the encode that made the clip, with decoding"
        return job.keep(said.scores, checked, context, said.usage, method, machine=said.machine)
