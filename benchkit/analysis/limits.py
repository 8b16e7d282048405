"""What closes a headline, because the answer would mislead without it."""

from collections.abc import Iterator

from benchkit.analysis.comparison import Comparison
from benchkit.analysis.sample import OVERALL
from benchkit.wording import counted, listing


def _stronger_backwards(comparison: Comparison) -> Iterator[str]:
    own = comparison.estimate(comparison.order[0], "srocc").value
    backwards = filter(comparison.runs_backwards, comparison.order)
    stronger = [key for key in backwards if 0 < own < -comparison.estimate(key, "srocc").value]
    if stronger and comparison.statistic == "srocc":
        yield f"{stronger[-1]} would lead if its direction were reversed (see --lower-is-better)."


def _on_data_sets(comparison: Comparison) -> Iterator[str]:
    sample, leader = comparison.sample, comparison.order[0]
    datasets = sample.clips["dataset"]
    counting, own = list(datasets.unique()), list(datasets[comparison.scored(leader)].unique())
    if len(own) < len(counting):
        yield f"{leader} was measured only in {listing(own, 4)}."
    if bare := [name for name in sample.outcomes["dataset"].unique() if name not in counting]:
        yield f"Nothing is known from {listing(bare, 4)}, where every clip had to be left out."


def _on_added_scores(comparison: Comparison) -> Iterator[str]:
    about = comparison.run.info.competitors
    if doubtful := [key for key in comparison.compared if about[key].target_differs]:
        yield f"The comparison with {listing(doubtful, 4)} may be unfair: the added file has other target scores."


def of(comparison: Comparison) -> Iterator[str]:
    sample = comparison.sample
    yield from _stronger_backwards(comparison)
    yield from _on_added_scores(comparison)
    if sample.dataset == OVERALL:
        yield from _on_data_sets(comparison)
    if sample.n_ungrouped:
        yield f"This leaves out {counted(sample.n_ungrouped, 'clip')} whose group is too small (see --min-group)."
