"""Running the jobs that the cache lacks, longest first, over a pool."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from benchkit.predictors.jobs import Job, Miss, Outcome
from benchkit.running import calls, shared_pass
from benchkit.schema import Pair
from benchkit.system import progress
from benchkit.video import pairing
from benchkit.video.probe import probe
from benchkit.workers.pool import Context, Pool

_BATCH_PIXELS = 2**31  # About 3 GB of 8-bit video, which is what one batch may have on disk at once.


def _size(pair: Pair, _context: Context) -> float:
    stream = probe(pair.ref, "reference") if pair.ref else probe(pair.dis, "distorted clip")
    return pairing.workload(stream, pair.alignment.frame_limit)


def _sizes(pairs: list[Pair], pool: Pool) -> list[float]:
    """Clips of one reference are equally long, so one of them is probed."""
    leads = [(pair.ref or pair.dis, pair.alignment.frame_limit) for pair in pairs]
    samples = dict(zip(leads, pairs, strict=True))
    found = dict(pool.run([partial(_size, pair) for pair in samples.values()], local=True))
    sizes = {lead: 0.0 if isinstance(size := found[n], str) else size for n, lead in enumerate(samples)}
    return [sizes[lead] for lead in leads]


def _pixels(items: list[calls.Item]) -> int:
    return sum(checked.width * checked.height * checked.frames for _, checked in items)


def _batches(items: list[calls.Item], slots: int) -> Iterator[list[calls.Item]]:
    """One wrapper's jobs in batches of even size, few enough to load its model rarely and still fill the pool."""
    most = items[0][0].ready.wrapper.batch
    count = max(math.ceil(len(items) / most), math.ceil(_pixels(items) / _BATCH_PIXELS))
    count = min(len(items), slots * math.ceil(count / slots))
    items = sorted(items, key=lambda item: -_pixels([item]))
    return (items[start::count] for start in range(count))


def run(jobs: list[Job], pool: Pool) -> Iterator[tuple[str, Outcome]]:
    """Yields each job's key and outcome as it ends."""
    if not jobs:
        return
    by_pair = defaultdict(list)
    for job in jobs:
        by_pair[job.pair_key].append(job)
    groups = list(by_pair.values())
    sized = sorted(zip(_sizes([group[0].pair for group in groups], pool), groups, strict=True), key=lambda s: -s[0])
    threads = pool.spare_threads([size for size, _ in sized])
    groups = [group for _, group in sized]

    later: dict[str, list[calls.Item]] = defaultdict(list)
    with progress.bar("scoring", len(jobs)) as bar:
        passes = [partial(shared_pass.run, group, count) for group, count in zip(groups, threads, strict=True)]
        for index, answer in pool.run(passes):
            for job in groups[index]:
                outcome = Miss("failed", answer) if isinstance(answer, str) else answer[0].get(job.key)
                if outcome:
                    bar.update()
                    yield job.key, outcome
                elif not isinstance(answer, str) and answer[1]:
                    later[job.ready.key].append((job, answer[1]))

        batches = [batch for items in later.values() for batch in _batches(items, pool.slots)]
        batches.sort(key=lambda batch: (-len(batch), -_pixels(batch)))
        for index, outcomes in pool.run([partial(calls.run, batch) for batch in batches]):
            for job, _ in batches[index]:
                bar.update()
                yield job.key, Miss("failed", outcomes) if isinstance(outcomes, str) else outcomes[job.key]
