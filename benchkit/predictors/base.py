"""The one interface of every way to score, and a job: one predictor on one pair."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from benchkit import __version__
from benchkit.errors import BenchkitError, RefusedError, UnavailableError
from benchkit.predictors.registry import About
from benchkit.schema import CheckedPair, Pair, Plan, Result, Scores, Status, Usage
from benchkit.scoring.models import Model
from benchkit.system import machine
from benchkit.system.cache import key_of
from benchkit.video import measure, pairing
from benchkit.video.measure import Measured
from benchkit.video.metrics import Metric
from benchkit.workers.context import Context

log = logging.getLogger(__name__)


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
Item = tuple["Job", CheckedPair]


def attempt(work: Callable[[], Outcome], context: Context) -> Outcome:
    try:
        return work()
    except (BenchkitError, OSError) as error:
        return Unscored.by(error, context)


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """A competitor that is ready to run. `identity` holds all that could change its scores.

    Each pair is first decoded once, to check it. A predictor with a `shared` metric is served by that pass, through
    `from_pass`. Any other is then given the checked pairs, through `score_all`.
    """

    key: str
    about: About
    identity: dict[str, str]
    versions: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    rescore: bool = False
    min_side: int = 0
    batch: int = 1  # The most clips that `score_all` gains from taking at once.

    @property
    def shared(self) -> Metric | None:
        return None

    @property
    def reads_features(self) -> bool:
        """Whether it needs more of the shared pass's log than the score."""
        return False

    @property
    def metric(self) -> Metric | None:
        """What ffmpeg or libvmaf computes for it, in the shared pass or elsewhere."""
        return self.shared

    @property
    def model(self) -> Model | None:
        return Model.named(self.metric.model) if self.metric and self.metric.model else None

    @property
    def backend(self) -> object:
        """The part of a job's key that says where it runs."""
        return "cpu"

    @property
    def may_be_stale(self) -> bool:
        """Whether it may run tools or read files that its identity does not cover."""
        return False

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
        return None

    def disk_bytes(self, job: "Job", checked: CheckedPair, context: Context) -> int:
        """How much decoded video the job writes."""
        return 0

    def from_pass(self, job: "Job", measured: Measured, context: Context) -> Result:
        raise NotImplementedError

    def score(self, job: "Job", checked: CheckedPair, context: Context) -> Outcome:
        raise NotImplementedError

    def score_all(self, items: list[Item], context: Context) -> Outcomes:
        # Another run that shares the cache may have got here first.
        return {
            job.key: job.cached(context) or attempt(partial(self.score, job, checked, context), context)
            for job, checked in items
        }

    def is_unchanged(self, context: Context) -> bool:
        """Whether it is still what it was when its identity was taken."""
        return True

    def accepts(self, stored: Result, context: Context) -> bool:
        """Whether a result under its key still stands."""
        return True


@dataclass(frozen=True)
class Job:
    """`despite_faults` says that the pair is to be scored whatever its pixels show."""

    pair: Pair
    pair_key: str
    predictor: Predictor
    despite_faults: bool = False

    @cached_property
    def key(self) -> str:
        return key_of("job", self.pair_key, self.predictor.key, self.predictor.identity, self.predictor.backend)

    def stored(self, context: Context) -> Result | None:
        return None if self.predictor.rescore else context.cache.get("results", self.key, Result)

    def cached(self, context: Context) -> Result | None:
        stored = self.stored(context)
        stands = stored and stored.pair.revision == pairing.REVISION and self.predictor.accepts(stored, context)
        return stored if stands else None

    def is_outdated(self, context: Context) -> bool:
        stored = self.stored(context)
        return stored is not None and stored.pair.revision != pairing.REVISION

    def renew(self, checked: CheckedPair, context: Context) -> None:
        """A score outlives a change to the checks, if the pair is still read in the same way."""
        if (stored := self.stored(context)) and checked.reads_like(stored.pair):
            pair = checked.model_copy(update={"conversions": stored.pair.conversions})
            context.cache.put("results", self.key, stored.model_copy(update={"pair": pair}))

    def check_unchanged(self, context: Context) -> None:
        if measure.pair_key(self.pair, context.cache, context.ffmpeg_sha256) != self.pair_key:
            raise RefusedError(f"{self.pair.dis.path.name} or its reference is not the file it was when the run began.")

    def keep(
        self,
        scores: Scores,
        checked: CheckedPair,
        context: Context,
        measured: Usage,
        cost_method: str,
        *,
        steps: list[str] | None = None,
        **more: Any,
    ) -> Result:
        """Store a result. `steps` are conversions made for this predictor alone. `more` has further fields."""
        self.check_unchanged(context)
        predictor = self.predictor
        fields = {
            "competitor": predictor.key,
            "metadata": predictor.about.concealed(scores.metadata),
            "pair": checked.model_copy(update={"conversions": (*checked.conversions, *(steps or ()))}),
            "measured": measured,
            "cost": measured,
            "cost_method": cost_method,
            "machine": machine.this_machine(),
            "versions": {"benchkit": __version__, **predictor.versions},
        }
        result = Result.model_validate(dict(scores) | fields | more)
        if predictor.is_unchanged(context):
            context.cache.put("results", self.key, result)
        else:
            log.warning("The files of %s changed during the run, so this result is not cached.", predictor.key)
        return result
