"""What only opens or mends the cache entries of earlier releases."""

import functools
import re
import shutil
import tomllib
from collections.abc import Iterable, Iterator

from benchkit.predictors import costs
from benchkit.predictors.base import Job, Predictor, with_progress
from benchkit.predictors.registry import Wrapper
from benchkit.schema import Result
from benchkit.system import machine, shipped
from benchkit.video import measure, pairing
from benchkit.workers.context import Context
from benchkit.workers.pool import Pool

_VARIABLE = re.compile(r"\$\{?(?!BENCHKIT_(?:PYTHON|FFMPEG))([A-Z]\w+)(?::?[-=]([\w./+-]+)\})?")
_NAMES_MODEL = re.compile(r"\w*(MODEL|WEIGHTS?|CHECKPOINT|CKPT)S?(_(DIR|FILE|PATH|NAME))?")
_FIRST_WITH_CPU_COSTS = 2  # The revision of the pair checks from which a baseline's cost is its CPU time


@functools.cache
def as_released(folder_hash: str) -> str:
    """A shipped wrapper that was edited in a way that changes no score keeps the hash that it had."""
    return tomllib.loads((shipped.WRAPPERS / "unchanged.toml").read_text()).get(folder_hash, folder_hash)


def undeclared_variables(wrapper: Wrapper) -> Iterator[tuple[str, str]]:
    """The releases also put into a key each variable of run.sh, or its default, that names a program or a model."""
    for name, default in _VARIABLE.findall(wrapper.script_text):
        value = wrapper.variable(name) or default
        if value and (name in wrapper.reads or _NAMES_MODEL.fullmatch(name) or shutil.which(value)):
            yield name, value


def _mended(job: Job, key: str, stored: Result, context: Context) -> Result | None:
    """A score outlives a change to the checks, if the pair is still read in the same way."""
    cache, predictor = context.cache, job.predictor
    checked = measure.checked(job.pair, cache, timeout_s=context.timeout_s)
    if not checked.reads_like(stored.pair):
        return None
    update = {
        "pair": checked.model_copy(update={"conversions": stored.pair.conversions}),
        "began_at": stored.began_at or cache.path("results", key).stat().st_mtime,
    }
    if predictor.shared and stored.pair.revision < _FIRST_WITH_CPU_COSTS:
        if predictor.reads_features:  # The wrapper's own part cannot be timed again without scoring again.
            cost = stored.cost.model_copy(update={"wall_s": stored.cost.cpu_s})
            update |= {"cost": cost, "cost_method": costs.WITH_WRAPPER}
        else:
            cost = costs.alone(job.pair, checked, predictor.shared, context)
            update |= {"cost": cost, "cost_method": costs.METHOD, "machine": machine.this_machine()}
    mended = stored.model_copy(update=update)
    cache.put("results", job.key, mended)
    return mended


def results(jobs: Iterable[Job], pool: Pool) -> Iterator[tuple[str, Predictor, Result]]:
    """What the cache holds for these jobs, by their keys. An old entry's pair first goes through today's checks."""
    old, tasks = [], []
    for job in sorted(jobs, key=lambda job: job.predictor.key):  # So that tasks that run together check different pairs
        predictor = job.predictor
        for key in map(job.key_under, predictor.sought):
            if stored := pool.context.cache.get("results", key, Result):
                if stored.pair.revision == pairing.REVISION:
                    yield job.key, predictor, stored
                else:
                    old.append(job)
                    tasks.append(functools.partial(_mended, job, key, stored))
                break
    for index, mended in with_progress(pool.run(tasks), len(tasks), "checking", pool):
        if isinstance(mended, Result):  # A failure recurs when the job is run.
            yield old[index].key, old[index].predictor, mended
