"""Scoring source by source, and stopping at a planned look if the verdict is settled."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from benchkit.errors import InputError
from benchkit.inputs.sources import told
from benchkit.running.plan import Runner
from benchkit.stats.differences import planned_looks
from benchkit.store.corpus import sources_of
from benchkit.store.run import Run, Stopping
from benchkit.system import process, progress
from benchkit.tables.labels import default_labels
from benchkit.workers.pool import Pool

# Whether a run so far settles everything that was asked, and its standing in a sentence.
Look = Callable[[Run], tuple[bool, str]]


def _stages(clips: pd.DataFrame, seed: int) -> tuple[list[int], list[pd.Index]]:
    """The planned looks, and the rows that each adds."""
    sources = sources_of(clips)
    order = np.random.default_rng(seed).permutation(np.array(sorted(sources.unique()), object))
    if "dataset" in clips:  # Each data set gives one source at the start, and then its share.
        datasets = clips["dataset"].groupby(sources).first()[order]
        members = datasets.groupby(datasets, dropna=False)
        order = order[np.argsort((members.cumcount() / members.transform("size")).to_numpy(), kind="stable")]
    looks = planned_looks(len(order))
    return looks, [clips.index[sources.isin(part)] for part in np.split(order, looks[:-1])]


def _looked_at(so_far: Run, whole: pd.DataFrame, look: Look) -> tuple[bool, str]:
    """A part of the corpus must not answer another question than the whole."""
    if default_labels(so_far.corpus.clips) != default_labels(whole):
        return False, "A data set, or its opinion scores, has not been reached yet."
    try:
        return look(so_far)
    except InputError as error:  # Later sources may bring what is lacking. If not, the analysis will say so.
        return False, f"There is no standing yet. {error}"


def run(runner: Runner, pool: Pool, look: Look) -> Run:
    whole = runner.draft.corpus.clips
    looks, stages = _stages(told(whole, runner.options.columns), runner.options.seed)
    stop = threading.Event()
    started: list[Future[pd.DataFrame]] = []
    with ThreadPoolExecutor(2) as threads, process.stop_on(stop):

        def start_up_to(count: int) -> None:
            for number in range(len(started), min(count, len(stages))):
                behind = replace(pool, priority=-number)
                started.append(threads.submit(contextvars.copy_context().run, runner.score, behind, stages[number]))

        try:
            for number, used in enumerate(looks):
                # On a cluster, the next stage takes the cores that the tail of this one would leave idle.
                start_up_to(number + (2 if pool.is_cluster else 1))
                clips = pd.concat(stage.result() for stage in started[: number + 1]).sort_index()
                so_far = runner.result(clips, Stopping(looks=looks, used=used))
                is_settled, standing = _looked_at(so_far, whole, look)
                progress.say(f"After {used} of {looks[-1]} sources: {standing}")
                if is_settled:
                    break
        finally:
            stop.set()
    return so_far
