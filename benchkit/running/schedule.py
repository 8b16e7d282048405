"""Running the jobs that the cache lacks, longest first, over a pool."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from benchkit.predictors import costs
from benchkit.predictors.base import Item, Job, Outcome, Unscored
from benchkit.running import shared_pass
from benchkit.schema import Pair
from benchkit.system import progress
from benchkit.video import measure, pairing
from benchkit.video.probe import probe
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

_BATCH_BYTES = 3 * 10**9  # The most decoded video that one batch may have on disk.


def _size(pair: Pair, _context: Context) -> float:
    stream = probe(pair.ref, "reference") if pair.ref else probe(pair.dis, "distorted clip")
    return pairing.workload(stream, pair.alignment.frame_limit)


def _sizes(pairs: list[Pair], pool: Pool) -> list[float]:
    """Clips of one reference are equally long, so one of them is probed."""
    leads = [(pair.ref or pair.dis, pair.alignment.frame_limit) for pair in pairs]
    samples = dict(zip(leads, pairs, strict=True))
    found = pool.each([partial(_size, pair) for pair in samples.values()])
    sizes = {lead: 0.0 if isinstance(size, Failure) else size for lead, size in zip(samples, found, strict=True)}
    return [sizes[lead] for lead in leads]


def _pixels(items: list[Item]) -> int:
    return sum(checked.width * checked.height * checked.frames for _, checked in items)


def _disk_bytes(items: list[Item], context: Context) -> int:
    return sum(job.predictor.disk_bytes(job, checked, context) for job, checked in items)


def _batches(items: list[Item], pool: Pool) -> Iterator[list[Item]]:
    """One predictor's jobs in batches of even size, few enough to load its model rarely and still fill the pool."""
    count = math.ceil(len(items) / items[0][0].predictor.batch)
    count = min(len(items), pool.slots * math.ceil(count / pool.slots))
    most_bytes = min(_BATCH_BYTES, pool.context.disk_bytes / pool.slots)
    items = sorted(items, key=lambda item: -_pixels([item]))
    for start in range(count):
        batch: list[Item] = []
        for item in items[start::count]:
            if batch and _disk_bytes([*batch, item], pool.context) > most_bytes:
                yield batch
                batch = []
            batch.append(item)
        yield batch


def _after(failure: Failure, job: Job, context: Context) -> Outcome:
    """A task that failed may have stored some of its results first."""
    return job.cached(context) or Unscored("failed", failure.message, failure.refused)


def _passes(groups: list[list[Job]], later: dict[str, list[Item]], pool: Pool) -> Iterator[tuple[Job, Outcome]]:
    """Each group holds one pair's jobs. Those that the shared pass does not serve are put in `later`."""
    sized = sorted(zip(_sizes([group[0].pair for group in groups], pool), groups, strict=True), key=lambda s: -s[0])
    threads = pool.spare_threads([size for size, _ in sized])
    groups = [group for _, group in sized]
    apart = []
    for index, answer in pool.run([partial(shared_pass.run, *each) for each in zip(groups, threads, strict=True)]):
        for job in groups[index]:
            if not isinstance(answer, Failure):
                outcomes, checked = answer
                if job.key in outcomes:
                    yield job, outcomes[job.key]
                elif checked and checked.faults and not job.despite_faults:
                    yield job, Unscored("failed", checked.refusal, refused=True)
                elif checked:
                    later[job.predictor.key].append((job, checked))
            elif answer.divisible and len(groups[index]) > 1:
                apart.append([job])
            else:
                yield job, _after(answer, job, pool.context)
    if apart:
        yield from _passes(apart, later, pool)


def _calls(batches: list[list[Item]], pool: Pool) -> Iterator[tuple[Job, Outcome]]:
    batches = sorted(batches, key=lambda batch: (-len(batch), -_pixels(batch)))
    tasks = [partial(batch[0][0].predictor.score_all, batch) for batch in batches]
    apart = []
    for index, answer in pool.run(tasks, disk_bytes=[_disk_bytes(batch, pool.context) for batch in batches]):
        for job, checked in batches[index]:
            if not isinstance(answer, Failure):
                yield job, answer[job.key]
            elif answer.divisible and len(batches[index]) > 1:
                apart.append([(job, checked)])
            else:
                yield job, _after(answer, job, pool.context)
    if apart:
        yield from _calls(apart, pool)


def _by_pair(jobs: list[Job]) -> list[list[Job]]:
    by_pair = defaultdict(list)
    for job in jobs:
        by_pair[job.pair_key].append(job)
    return list(by_pair.values())


def _all(jobs: list[Job], pool: Pool) -> Iterator[tuple[Job, Outcome]]:
    later: dict[str, list[Item]] = defaultdict(list)
    yield from _passes(_by_pair(jobs), later, pool)
    yield from _calls([batch for items in later.values() for batch in _batches(items, pool)], pool)


def _renew(jobs: list[Job], context: Context) -> None:
    checked = measure.checked(jobs[0].pair, context.cache, timeout_s=context.timeout_s)
    for job in jobs:
        costs.renew(job, checked, context)
        job.renew(checked, context)


def check_again(jobs: list[Job], pool: Pool) -> None:
    """Put the pairs of results from before today's checks through them. A refusal recurs when the job is run."""
    groups = _by_pair(jobs)
    with progress.bar("checking", len(groups)) as bar:
        for _ in pool.run([partial(_renew, group) for group in groups]):
            bar.update()


def run(jobs: list[Job], pool: Pool) -> Iterator[tuple[Job, Outcome]]:
    """Yields each job and its outcome as it ends."""
    if jobs:
        with progress.bar("scoring", len(jobs), shown=not pool.is_cluster or pool.priority == 0) as bar:
            for ended in _all(jobs, pool):
                bar.update()
                yield ended
