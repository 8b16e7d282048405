"""Running jobs over a pool, longest first."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchkit.predictors.base import CheckedJob, Job, Outcome, Unscored, with_progress
from benchkit.running import shared_pass
from benchkit.schema import CheckedPair, Pair
from benchkit.video import pairing
from benchkit.video.probe import probe
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

_BATCH_BYTES = 3 * 10**9  # The most decoded video that one batch may have on disk.

Groups = list[list[Any]]  # Of jobs. Each group is one task.
Answers = Iterator[tuple[int, Any]]  # A group's index, with a failure or with an answer for each job's key


def _size(pair: Pair, _context: Context) -> float:
    stream = probe(pair.ref, "reference") if pair.ref else probe(pair.dis, "distorted clip")
    return pairing.workload(stream, pair.alignment.frame_limit)


def _passes(groups: Groups, pool: Pool) -> Answers:
    """Each group holds one pair's jobs. This sorts them, longest first."""
    found = pool.each([partial(_size, group[0].pair) for group in groups])
    sizes = [0 if isinstance(size, Failure) else size for size in found]
    groups[:] = [groups[index] for index in sorted(range(len(groups)), key=lambda index: -sizes[index])]
    threads = pool.spare_threads(sorted(sizes, reverse=True))
    return pool.run([partial(shared_pass.run, *each) for each in zip(groups, threads, strict=True)])


def _pixels(job: CheckedJob) -> int:
    return job.checked.width * job.checked.height * job.checked.frames


def _disk_bytes(jobs: list[CheckedJob], pool: Pool) -> int:
    return sum(job.predictor.disk_bytes(job, pool.context) for job in jobs)


def _batches(jobs: list[CheckedJob], pool: Pool) -> Iterator[list[CheckedJob]]:
    """One predictor's jobs in batches of even size, few enough to load its model rarely and still fill the pool."""
    count = math.ceil(len(jobs) / jobs[0].predictor.batch)
    if not jobs[0].predictor.reads_features:  # For those that do, loading the model is nearly all the work.
        count = min(len(jobs), math.ceil(count / pool.slots) * pool.slots)
    most_bytes = min(_BATCH_BYTES, pool.context.disk_bytes / pool.slots)
    jobs.sort(key=_pixels, reverse=True)
    for start in range(count):
        batch: list[CheckedJob] = []
        for job in jobs[start::count]:
            if batch and _disk_bytes([*batch, job], pool) > most_bytes:
                yield batch
                batch = []
            batch.append(job)
        yield batch


def _calls(batches: Groups, pool: Pool) -> Answers:
    tasks = [partial(batch[0].predictor.score_all, batch) for batch in batches]
    return pool.run(tasks, disk_bytes=[_disk_bytes(batch, pool) for batch in batches])


def _ended(start: Callable[[Groups, Pool], Answers], groups: Groups, pool: Pool) -> Iterator[tuple[Job, Any]]:
    """Each job with its answer. The jobs of a task that one of them may have killed are run again apart."""
    while groups:
        apart = []
        for index, answer in start(groups, pool):
            for job in groups[index]:
                if not isinstance(answer, Failure):
                    yield job, answer[job.key]
                elif answer.divisible and len(groups[index]) > 1:
                    apart.append([job])
                else:
                    yield job, Unscored("failed", answer.message, answer.refused)
        groups = apart


def _outcomes(jobs: list[Job], pool: Pool) -> Iterator[tuple[Job, Outcome]]:
    by_pair, later = defaultdict(list), defaultdict(list)
    for job in jobs:
        by_pair[job.pair_key].append(job)
    for job, answer in _ended(_passes, list(by_pair.values()), pool):
        if not isinstance(answer, CheckedPair):
            yield job, answer
        elif answer.faults and not job.despite_faults:
            yield job, Unscored("failed", answer.refusal, refused=True)
        else:
            later[job.predictor.key].append(CheckedJob(**vars(job), checked=answer))
    batches = [batch for own in later.values() for batch in _batches(own, pool)]
    batches.sort(key=lambda batch: (len(batch), sum(map(_pixels, batch))), reverse=True)
    yield from _ended(_calls, batches, pool)


def run(jobs: list[Job], pool: Pool, label: str) -> Iterator[tuple[Job, Outcome]]:
    """Yields each job and its outcome as it ends."""
    return with_progress(_outcomes(jobs, pool), len(jobs), label, pool)
