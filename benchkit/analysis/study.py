"""The analysis of a whole run: a comparison for each data set, since scales are never pooled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.analysis.sample import select
from benchkit.data.joining import Labels
from benchkit.data.run import Run
from benchkit.errors import InputError
from benchkit.options import ANALYSIS_OPTIONS, Options
from benchkit.tabular.tables import find_name
from benchkit.wording import few

_WHOLE = ("n_clips", "n_sources", "n_failed", "params")
# What is said of some clips, and of all.
_UNSCORED = {
    "unavailable": ("is unavailable for", "is unavailable"),
    "failed": ("failed on", "failed on every clip"),
    "not_applicable": ("does not apply to", "does not apply to any clip"),
}


def _strict(name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, float):
        return None if not math.isfinite(value) else int(value) if name in _WHOLE else value
    return list(value) if isinstance(value, tuple) else value


def revised(run: Run, given: Options) -> tuple[Run, Options]:
    """What the run was made with still holds, unless it is given anew. The run then records the outcome."""
    # A run already marks the competitors that it was asked to rank.
    kept = {name: value for name, value in run.info.options.items() if name not in ("competitors", "metrics")}
    options = Options.of(**kept | given.model_dump(exclude_unset=True))
    other_votes = options.votes != Options.of(**kept).votes
    if (given.labels or other_votes) and (labels := Labels.of(options)):
        run = run.labelled(labels)
    elif other_votes:
        raise InputError("A run keeps opinion scores, not votes. Give --votes together with --labels FILE.")
    made = {name: value for name, value in run.info.options.items() if name not in ANALYSIS_OPTIONS}
    chosen = {name: value for name, value in options.chosen().items() if name in ANALYSIS_OPTIONS}
    return replace(run, info=run.info.model_copy(update={"options": made | chosen})), options


@dataclass(frozen=True)
class Analysis:
    run: Run
    options: Options
    comparisons: list[Comparison]

    @classmethod
    def of(cls, run: Run, options: Options) -> "Analysis":
        clips = run.corpus.clips
        apart = (
            "dataset" in clips and clips["dataset"].nunique() > 1 and find_name(options.group or "", clips) != "dataset"
        )
        parts = clips.groupby("dataset", sort=False) if apart else [(None, clips)]
        return cls(run, options, [Comparison(run, options, select(run, part, name, options)) for name, part in parts])

    @property
    def exit_code(self) -> int:
        return self.run.info.exit_code

    @property
    def scores(self) -> pd.DataFrame:
        return self.run.scores

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows of every data set."""
        return pd.DataFrame(self.rows())

    def rows(self) -> list[dict[str, Any]]:
        """The contents of summary.json."""
        rows = []
        for comparison in self.comparisons:
            named = {} if comparison.sample.dataset is None else {"dataset": comparison.sample.dataset}
            rows += [named | {k: _strict(k, v) for k, v in row.items()} for row in comparison.table.to_dict("records")]
        return rows

    def command(self) -> str:
        """What reproduces this analysis."""
        asked = {name: self.run.info.options.get(name) for name in ("competitors", "metrics")}
        asked |= self.options.chosen()
        if "scores" not in asked and asked["metrics"]:  # Of a run, --metrics chose among its wrappers.
            asked |= {"competitors": asked["metrics"], "metrics": None}
        return Options.of(**asked).command()

    def notes(self) -> list[str]:
        return [*self.run.corpus.info.all_notes, *self.run.info.notes]

    def _messages(self, rows: pd.DataFrame) -> Iterator[tuple[str, str | None, str]]:
        """For each message: the competitors, the clips or None for all of them, and the message."""
        for message, alike in rows.fillna({"message": "No reason is recorded."}).groupby("message", sort=False):
            clips = alike["clip"].unique()
            where = None if len(clips) == len(self.run.corpus.clips) > 1 else few(clips, 3)
            yield few(alike["competitor"].unique(), 12), where, message

    def unscored(self) -> list[str]:
        """A line for each reason why jobs gave no score, and for each file that was passed over."""
        lines = [
            f"{who} {of_all if where is None else f'{of_some} {where}'}: {message}"
            for status, (of_some, of_all) in _UNSCORED.items()
            for who, where, message in self._messages(self.scores[self.scores["status"] == status])
        ]
        return lines + self.run.corpus.info.passed_over

    def suspicions(self) -> list[str]:
        """The warnings of the pair checks, for clips that were scored all the same."""
        warned = self.scores[(self.scores["status"] == "ok") & self.scores["message"].notna()]
        return [f"{where or 'every clip'}: {message}" for _, where, message in self._messages(warned)]
