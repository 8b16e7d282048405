"""The one interface of every way to score, and a job: one predictor on one pair."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from benchkit import __version__
from benchkit.errors import BenchkitError, RefusedError, UnavailableError
from benchkit.predictors.registry import About
from benchkit.schema import ROLES, CheckedPair, Pair, Plan, Result, Scores, Side, Status, Usage
from benchkit.scoring.models import Model
from benchkit.system import machine, progress
from benchkit.system.cache import key_of
from benchkit.video import colour, export, measure
from benchkit.video.measure import Measured
from benchkit.video.metrics import Metric
from benchkit.workers.context import Context, T
from benchkit.workers.pool import Pool


@dataclass(frozen=True)
class Unscored:
    """Why a job has no result. It is never cached. If the pair is `refused`, the predictor is not at fault."""

    status: Status
    message: str
    refused: bool = False

    @classmethod
    def by(cls, error: Exception, context: Context) -> "Unscored":
        # On a cluster the client has the tool, so a worker that lacks it is a fault.
        absent = isinstance(error, UnavailableError) and not context.on_worker
        return cls("unavailable" if absent else "failed", context.describe(error))


Outcome = Result | Unscored
Outcomes = dict[str, Outcome]


def attempt(context: Context, work: Callable[..., Outcome], *arguments: object) -> Outcome:
    try:
        return work(*arguments, context)
    except (BenchkitError, OSError) as error:
        return Unscored.by(error, context)


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """A competitor that is ready to run. `identity` holds all that is declared to decide its scores.

    Each pair is first decoded once, to check it. A predictor with a `shared` metric is served by that pass, through
    `from_pass`, unless it `reads_features`. Any other is then given the checked pairs, through `score_all`.
    """

    key: str
    about: About
    identity: dict[str, str]
    versions: dict[str, str]
    former_identities: Sequence[dict[str, str]] = ()  # Those that releases gave it, where they differ
    notes: Sequence[str] = ()
    is_users: bool = True  # It runs the user's code, so its cached scores are rechecked.
    rescore: bool = False
    min_side: int = 0
    batch: int = 1  # The most clips that `score_all` gains from taking at once
    metric: Metric | None = None  # What ffmpeg or libvmaf computes for it
    shared: Metric | None = None  # The same, if the shared pass computes it
    reads_features: bool = False  # It is given that pass's log in place of video.
    backend: object = "cpu"  # The part of a job's key that says where it runs

    @property
    def model(self) -> Model | None:
        return Model.named(self.metric.model) if self.metric and self.metric.model else None

    @property
    def sought(self) -> list[dict[str, str]]:
        """The identities under which its results are looked for in the cache."""
        return [self.identity, *self.former_identities]

    def why_not(self, pair: Pair, plan: Plan) -> str | None:
        """Why it does not apply to this pair, if it does not."""
        if pair.ref is None and self.about.kind != "no-reference":
            return "It needs a reference, and this clip has none."
        if min(plan.width, plan.height) < self.min_side:
            return f"The frames are too small: {plan.width}x{plan.height}, and it needs {self.min_side} pixels a side."
        try:
            if self.model:
                self.model.check_size(plan.width, plan.height)
        except RefusedError as error:
            return str(error)
        return self.metric.why_not(plan) if self.metric else None

    def disk_bytes(self, job: "CheckedJob", context: Context) -> int:
        """How much decoded video the job writes."""
        return 0

    def from_pass(self, job: "CheckedJob", measured: Measured, context: Context) -> Result:
        raise NotImplementedError

    def score(self, job: "CheckedJob", context: Context) -> Outcome:
        raise NotImplementedError

    def score_all(self, jobs: "list[CheckedJob]", context: Context) -> Outcomes:
        return {job.key: attempt(context, self.score, job) for job in jobs}

    def is_unchanged(self, context: Context) -> bool:
        """Whether its files are still what they were when its identity was taken."""
        raise NotImplementedError


@dataclass(frozen=True)
class Job:
    """`despite_faults` says that the pair is to be scored whatever its pixels show.

    Its result is stored as one of `generation`. A recheck has none, and is not stored.
    """

    pair: Pair
    pair_key: str
    predictor: Predictor
    despite_faults: bool = False
    generation: str | None = None

    def key_under(self, identity: dict[str, str]) -> str:
        return key_of("job", self.pair_key, self.predictor.key, identity, self.predictor.backend)

    @property
    def key(self) -> str:
        return self.key_under(self.predictor.identity)

    def check_unchanged(self, context: Context) -> None:
        if measure.pair_key(self.pair, context.cache, context.ffmpeg_sha256) != self.pair_key:
            raise RefusedError(f"{self.pair.dis.path.name} or its reference is not the file it was when the run began.")


def with_progress(ended: Iterator[T], total: int, label: str, pool: Pool) -> Iterator[T]:
    """On a cluster, the stages that run behind the first show no bar."""
    if total:
        with progress.bar(label, total, shown=not (pool.is_cluster and pool.priority)) as bar:
            for each in ended:
                bar.update()
                yield each


def pooled(frames: dict[int, Any], listed: int, score: float | None = None, **more: Any) -> Scores:
    """From the frames that have a score, of those `listed`. The clip's score is by default their mean."""
    if score is None:
        score = math.fsum(value / len(frames) for value in frames.values())
    order = sorted(frames)
    values = [frames[index] for index in order]
    return Scores(score=score, frame_idx=order, frame_scores=values, frames_unscored=listed - len(frames), **more)


def stamped(scores: Scores, generation: str | None, usage: Usage) -> Scores:
    """With the time at which its work began, which is when a tool loads its model."""
    return scores.model_copy(update={"generation": generation or "", "began_at": time.time() - usage.wall_s})


@dataclass(frozen=True, kw_only=True)
class CheckedJob(Job):
    checked: CheckedPair

    @property
    def sides(self) -> list[Side]:
        """The videos that its predictor is given."""
        return ["dis"] if self.predictor.about.kind == "no-reference" else ["ref", "dis"]

    def rgb_steps(self, packing: export.Packing) -> list[str]:
        """How they become RGB in that packing, in words, if they do."""
        depth = {"rgb24": 8, "rgb48le": 16}.get(export.rgb_format(packing, self.checked) or "")
        return [f"{ROLES[side]}: {colour.rgb_steps(side, self.checked, depth)}" for side in self.sides if depth]

    def keep(
        self,
        scores: Scores,
        measured: Usage,
        cost_method: str,
        context: Context,
        steps: Iterable[str] = (),
        **more: Any,
    ) -> Result:
        """Store a result. `steps` are conversions made for this predictor alone. `more` has further fields."""
        self.check_unchanged(context)
        fields = {
            "competitor": self.predictor.key,
            "pair": self.checked.model_copy(update={"conversions": (*self.checked.conversions, *steps)}),
            "measured": measured,
            "cost": measured,
            "cost_method": cost_method,
            "machine": machine.this_machine(),
            "versions": {"benchkit": __version__, **self.predictor.versions},
        }
        result = Result.model_validate(dict(stamped(scores, self.generation, measured)) | fields | more)
        if self.generation is not None and self.predictor.is_unchanged(context):
            context.cache.put("results", self.key, result)
        return result
