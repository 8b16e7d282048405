"""Splitting the clips for `--by` and `--check-by`: by the values of a column, or by ranges of a number."""

import itertools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchkit.analysis.sample import Sample
from benchkit.errors import InputError
from benchkit.stats.mappings import Masks
from benchkit.tables.names import need_cuts

FEW_VALUES = 8
_VMAF_EDGES = (40.0, 70.0, 90.0)


@dataclass(frozen=True)
class Condition:
    """The clips, `among` those of a sample, whose `column` has this `value` or is in this range."""

    column: str
    value: str
    among: Masks

    def __str__(self) -> str:
        return f"{self.column} is {self.value}"


def _natural(value: object) -> tuple[tuple[float, str], ...]:
    """A sort key by which 360p comes before 2160p."""
    parts = re.findall(r"(-?\d+(?:\.\d+)?)|(\D+)", str(value))
    return tuple((float(number), "") if number else (np.inf, text.lower()) for number, text in parts)


def _ranges(values: pd.Series, edges: Collection[float]) -> dict[str, Masks]:
    """Each holds its lower edge. One with no clips is kept, so that a check in it is undecided."""
    names = [f"{edge:.15g}" for edge in edges]
    labels = [f"below {names[0]}", *map(" to ".join, itertools.pairwise(names)), f"{names[-1]} or more"]
    number = np.searchsorted(list(edges), values, side="right")
    return {label: (number == index) & values.notna().to_numpy() for index, label in enumerate(labels)}


def split(sample: Sample, column: str, edges: Collection[float] = ()) -> list[Condition]:
    """With no edges, a score or another number that rarely repeats is cut into quartiles."""
    own = sample.outcomes[sample.outcomes["competitor"] == column].set_index("row")["score"]
    values = own.reindex(sample.clips.index).astype(float) if len(own) else sample.clips[column]
    is_number = values.dtype.kind in "fi"
    if edges and not is_number:
        raise InputError(f"{column} is not a number, so it cannot be cut into ranges.")
    is_measure = len(own) or column == sample.target or values.nunique() > max(FEW_VALUES, len(values) / 2)
    if edges:
        parts = _ranges(values, edges)
    elif is_number and is_measure and values.nunique() > 1:
        decimals = 3 - int(np.floor(np.log10(values.max() - values.min())))
        quartiles = values.quantile([0.25, 0.5, 0.75]).round(decimals).unique()
        parts = {label: among for label, among in _ranges(values, quartiles).items() if among.any()}
    else:
        each = sorted(values.dropna().unique(), key=_natural)
        parts = {f"{value:.15g}" if is_number else str(value): values.isin([value]).to_numpy() for value in each}
    if values.isna().any():
        parts["(empty)"] = values.isna().to_numpy()
    return [Condition(column, value, among) for value, among in parts.items()]


def named(sample: Sample, texts: Iterable[str]) -> list[Condition]:
    columns = [*sample.clips, *sample.outcomes["competitor"].unique()]
    found = [each for column, edges in need_cuts(texts, columns) for each in split(sample, column, edges)]
    return list({str(each): each for each in found}.values())


def of_target(sample: Sample) -> list[Condition]:
    """The ranges of quality that have clips."""
    edges = _VMAF_EDGES if sample.scale == "vmaf" else ()
    return [each for each in split(sample, sample.target, edges) if each.among.any()]
