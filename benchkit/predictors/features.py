"""libvmaf's log of a pair, kept in the cache so that a new model on its features decodes no video."""

import base64
import zlib
from pathlib import Path

from benchkit.predictors.base import Job
from benchkit.schema import Record
from benchkit.system.cache import Cache, key_of
from benchkit.video import measure


class _Log(Record):
    zipped: str


def _key(job: Job, scores_only: bool) -> str:
    return key_of(measure.check_key(job.pair_key), scores_only)


def keep(job: Job, log: Path, cache: Cache, *, scores_only: bool) -> None:
    zipped = base64.b64encode(zlib.compress(log.read_bytes())).decode()
    cache.put("features", _key(job, scores_only), _Log(zipped=zipped))


def kept(job: Job, cache: Cache) -> bytes | None:
    """A shipped wrapper reads no feature that `Metric.score_only` leaves out. A user's may."""
    for scores_only in [False] if job.predictor.is_users else [False, True]:
        if log := cache.get("features", _key(job, scores_only), _Log):
            return zlib.decompress(base64.b64decode(log.zipped))
    return None
