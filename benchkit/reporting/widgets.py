"""Live exploration of a finished run. It reads stored scores and never runs a predictor."""

from collections.abc import Callable
from typing import Any, get_args

import ipywidgets as w
import pandas as pd

from benchkit.analysis.clips import natural
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.study import Analysis
from benchkit.errors import BenchkitError
from benchkit.options import Options
from benchkit.reporting import closeups, markup, results, tables
from benchkit.reporting.markup import tag
from benchkit.schema import Mapping
from benchkit.wording import few

EMPTY = "(empty)"
# A filter may take away what these name, and they ask nothing that the explorer shows.
_DROPPED: dict[str, Any] = dict.fromkeys(("baseline", "margin", "tolerance", "anchor", "goals", "by", "competitors"))


def _as_text(values: pd.Series) -> pd.Series:
    return values.map(
        lambda value: EMPTY if pd.isna(value) else f"{value:.15g}" if isinstance(value, float) else str(value)
    )


def _choices(values: pd.Series) -> list[str]:
    return sorted(_as_text(values).unique(), key=natural)


class Explorer:
    """`view` is the widget to display; the controls are attributes, so a cell can set them too.

    `condition` chooses the column whose `values` are listed. What is selected for each column stays in `filters`.
    """

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.shown: Comparison | None = None
        self.filters: dict[str, tuple[str, ...]] = {}
        self._filtered: Analysis | None = None
        self._busy = False
        datasets = [(str(each.sample.dataset), number) for number, each in enumerate(analysis.comparisons)]
        self.dataset = w.Dropdown(description="Data set", options=datasets)
        self.target = w.Dropdown(description="Target")
        self.mapping = w.Dropdown(description="Mapping", options=get_args(Mapping), value=analysis.options.mapping)
        self.competitors = w.SelectMultiple(description="Competitors")
        self.sources = w.SelectMultiple(description="Sources")
        self.condition = w.Dropdown(description="Condition")
        self.values = w.SelectMultiple(description="Values")
        self.clip = w.Dropdown(description="Clip", layout={"width": "40%"})
        self.frame = w.IntSlider(description="Frame", continuous_update=False, layout={"width": "40%"})
        self.worst = w.Button(description="Worst frames")
        self.statistics, self.closeup = w.HTML(), w.HTML()

        self._on(self._choose_dataset, self.dataset)
        self._on(self._list_values, self.condition)
        self._on(self._filter, self.values)
        self._on(self._compare, self.target, self.mapping, self.competitors, self.sources)
        self._on(self._show_clip, self.clip, self.frame)
        self.worst.on_click(self._show_worst)
        self._guarded(self._choose_dataset)
        choices = [*[self.dataset] * (len(datasets) > 1), self.target, self.mapping, self.condition]
        rows = [w.HBox(row) for row in (choices, [self.competitors, self.sources, self.values])]
        stepping = [] if analysis.run.is_imported else [w.HBox([self.clip, self.frame, self.worst]), self.closeup]
        self.view = w.VBox([*rows, self.statistics, *stepping])

    def _guarded(self, action: Callable[[], None]) -> None:
        # An action sets other controls, whose own actions it has already done.
        if not self._busy:
            self._busy = True
            try:
                action()
            finally:
                self._busy = False

    def _on(self, action: Callable[[], None], *controls: Any) -> None:
        for control in controls:
            control.observe(lambda _: self._guarded(action), "value")

    @property
    def _whole(self) -> Comparison:
        return self.analysis.comparisons[self.dataset.value]

    @property
    def _clips(self) -> pd.DataFrame:
        clips, name = self.analysis.run.corpus.clips, self._whole.sample.dataset
        return clips if name is None else clips[clips["dataset"] == name]

    def _choose_dataset(self) -> None:
        clips, sample = self._clips, self._whole.sample
        scored = list(sample.outcomes.loc[sample.outcomes["status"] == "ok", "competitor"].unique())
        labels = [name for name in ("mos", "dmos") if name in clips and clips[name].notna().any()]
        self.target.options = list(dict.fromkeys([sample.target, *labels, *scored]))
        self.target.value = sample.target
        self.competitors.options = scored
        self.competitors.value = [key for key in scored if key in (*self._whole.compared, sample.target)]
        self.sources.options = _choices(clips["source"]) if "source" in clips else []
        self.sources.value = self.sources.options
        conditions = [name for name in self.analysis.run.corpus.conditions if clips[name].notna().any()]
        self.condition.options = [("any", ""), *((name, name) for name in conditions)]
        self.condition.value = ""
        self._list_values()

    def _list_values(self) -> None:
        column = self.condition.value
        if not column:
            self.filters = {}
        self.values.options = _choices(self._clips[column]) if column else []
        self.values.value = self.filters.get(column, self.values.options)
        self._compare()

    def _filter(self) -> None:
        self.filters[self.condition.value] = self.values.value
        if len(self.values.value) == len(self.values.options):
            del self.filters[self.condition.value]
        self._compare()

    def _analysed(self) -> Analysis:
        run, clips = self.analysis.run, self._clips
        chosen = _DROPPED | {"target": self.target.value, "mapping": self.mapping.value}
        if self.target.value != self._whole.sample.target:
            chosen |= {"rank_by": None, "same_scale": None}  # These were said of the other target.
        if self.target.value == "dmos":  # Its direction is settled once, on all the clips and competitors.
            whole = self._whole
            if whole.sample.target != "dmos":
                whole = Analysis.of(
                    run.of_clips(clips), Options.of(**chosen).inheriting(self.analysis.options.chosen())
                ).overall
            chosen["dmos"] = "higher" if whole.sample.target_sign > 0 else "lower"
        for column, values in (self.filters | ({"source": self.sources.value} if "source" in clips else {})).items():
            clips = clips[_as_text(clips[column]).isin(values)]
        if clips.empty or not self.competitors.value:
            raise BenchkitError("No clip or no competitor is selected.")
        options = Options.of(**chosen, metrics=self.competitors.value).inheriting(self.analysis.options.chosen())
        return Analysis.of(run.of_clips(clips), options)

    def _compare(self) -> None:
        try:
            self._filtered = analysis = self._analysed()
            self.shown, verdict = analysis.overall, analysis.verdict
            filters = "; ".join(f"{column} is {few(values) or 'none'}" for column, values in self.filters.items())
            parts = [
                markup.note(f"Only clips whose {filters}." if filters else ""),
                tag("div", tag("p", tag("strong", verdict.headline)), markup.bullets(verdict.details), kind="verdict"),
                markup.frame_table(tables.ranking(self.shown, verdict)),
                markup.bullets(note.text for note in analysis.all_notes if note.topic == "verdict"),
                results.scatter(analysis),
            ]
        except BenchkitError as error:
            self._filtered, self.shown, parts = None, None, [markup.note(error)]
        self.statistics.value = markup.join(parts)._repr_html_()
        before, clips = self.clip.value, self.shown.sample.clips["clip"].to_dict() if self.shown else {}
        self.clip.options = [(name, row) for row, name in clips.items()]
        self.clip.value = before if before in clips else next(iter(clips), None)
        self._show_clip()

    def _show_clip(self) -> None:
        row = self.clip.value
        if self.shown is None or self._filtered is None or row is None or self.analysis.run.is_imported:
            self.closeup.value = ""
            return
        outcomes = self.shown.sample.outcomes
        self.frame.max = int(outcomes.loc[outcomes["row"] == row, "n_frames"].fillna(1).max()) - 1
        trace = closeups.trace(self._filtered, self.shown.sample.clips.loc[row, "clip"])
        pictures = closeups.side_by_side(self.shown, row, self.frame.value, whole=True, until=self.frame.max)
        self.closeup.value = markup.join([trace, tag("div", pictures)])._repr_html_()

    def _show_worst(self, _button: object) -> None:
        if self.shown and self.clip.value is not None:
            self.closeup.value = closeups.worst(self.shown, self.clip.value)._repr_html_()
