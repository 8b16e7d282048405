"""Looking whether the cached scores of a user's predictor still hold.

A key holds only what is declared, so scores from before and after an undeclared change may share one. They are told
apart by generation: the scores of one run, and of each later run that rechecked them and found them unchanged. A run
that can recheck none, as on a new corpus or with --rescore, starts a generation.

A score that repeats vouches for those of its generation that were begun after it. So the oldest is rechecked, which
also shows a model that was saved in the middle of a run. The second job goes to another generation, or else to the
newest score. Whatever is not vouched for is scored again.
"""

import logging
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from benchkit.predictors.base import Predictor
from benchkit.schema import Scores

log = logging.getLogger(__name__)

MOST_JOBS = 2  # For each predictor in a run
_TOLERANCE = 1e-6  # Relative. A GPU's sums in float32 differ by about this much from call to call.

K = TypeVar("K", bound=Hashable)
S = TypeVar("S", bound=Scores)


def _repeats(stored: Scores, fresh: object) -> bool:
    if not isinstance(fresh, Scores) or fresh.frame_idx != stored.frame_idx:
        return False
    return np.allclose([fresh.score, *fresh.frame_scores], [stored.score, *stored.frame_scores], _TOLERANCE, 0)


class Rechecks:
    """What one run has found. It may come to the cache several times, as with --until-decided, and from threads."""

    def __init__(self) -> None:
        self.notes: dict[str, str] = {}
        self._new_generation = uuid.uuid4().hex
        self._jobs: Counter[str] = Counter()
        self._vouched: dict[str, dict[str, float]] = defaultdict(dict)  # By predictor and generation: since when
        self._lock = threading.Lock()

    def generation(self, key: str) -> str:
        """The one that this predictor's new scores join."""
        return next(iter(self._vouched[key]), self._new_generation)

    def _is_vouched(self, key: str, stored: Scores) -> bool:
        since = self._vouched[key].get(stored.generation, np.inf)
        return stored.began_at >= since or stored.generation == self._new_generation

    def _picks(self, key: str, stored: dict[K, S]) -> list[K]:
        """Those to score again, oldest first."""
        generations = defaultdict(list)
        for name in sorted(stored, key=lambda name: stored[name].began_at):
            if not self._is_vouched(key, stored[name]):
                generations[stored[name].generation].append(name)
        by_size = sorted(generations.values(), key=len, reverse=True)
        wanted = dict.fromkeys(names[end] for end in (0, -1) for names in by_size)
        picks = list(wanted)[: MOST_JOBS - self._jobs[key]]
        self._jobs[key] += len(picks)
        return sorted(picks, key=lambda name: stored[name].began_at)

    def _weigh(self, key: str, pairs: Iterable[tuple[Scores, Any]]) -> None:
        """A score that does not repeat ends the trust in its generation, and in any that was rechecked before it."""
        refuted = set()
        for stored, fresh in pairs:
            if not _repeats(stored, fresh):
                refuted.add(stored.generation)
                self._vouched[key].clear()
                self.notes[key] = _why(key, fresh)
            elif stored.generation not in refuted:
                self._vouched[key].setdefault(stored.generation, stored.began_at)
        if refuted:
            log.warning("%s", self.notes[key])

    def reusable(
        self, found: Iterable[tuple[K, Predictor, S]], score_again: Callable[[list[K]], dict[K, Any]]
    ) -> Iterator[tuple[K, S]]:
        """Those of the cached scores that hold. `score_again` gives each name its fresh scores, or why it has none."""
        waiting: dict[str, dict[K, S]] = defaultdict(dict)
        for name, predictor, scores in found:
            if predictor.rescore:
                continue
            if predictor.is_users:
                waiting[predictor.key][name] = scores
            else:
                yield name, scores
        with self._lock:
            picks = {key: self._picks(key, stored) for key, stored in waiting.items()}
            fresh = score_again([name for names in picks.values() for name in names])
            for key, names in picks.items():
                self._weigh(key, [(waiting[key][name], fresh[name]) for name in names])
        for key, stored in waiting.items():
            yield from ((name, scores) for name, scores in stored.items() if self._is_vouched(key, scores))


def _why(key: str, fresh: Any) -> str:
    if isinstance(fresh, Scores):
        return (
            f"{key} no longer gives the score that was cached for a clip, so its clips are scored again. "
            "Either something that it uses has changed, or it is random and needs a seed."
        )
    return f"{key} failed on a clip that it had scored before, so its clips are scored again. {fresh.message}"
