"""Live exploration of a finished run. It reads stored scores and never runs a predictor."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import ipywidgets as w

from benchkit.analysis.comparison import Comparison
from benchkit.analysis.sample import targets
from benchkit.analysis.study import Analysis
from benchkit.errors import BenchkitError
from benchkit.reporting import closeups, markup, results
from benchkit.schema import Mapping


class Explorer:
    """`view` is the widget to display; the controls are attributes, so a cell can set them too."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        run, first = analysis.run, analysis.comparisons[0]
        self.shown: Comparison | None = None
        self._busy = False
        sources = list(run.corpus.clips["source"].dropna().unique()) if "source" in run.corpus.clips else []
        scored = list(run.scores.loc[run.scores["status"] == "ok", "competitor"].unique())
        self.dataset = w.Dropdown(
            description="Data set", options=[(str(c.sample.dataset), n) for n, c in enumerate(analysis.comparisons)]
        )
        self.target = w.Dropdown(description="Target", options=targets(run), value=first.sample.target)
        self.mapping = w.Dropdown(description="Mapping", options=get_args(Mapping), value=analysis.options.mapping)
        self.competitors = w.SelectMultiple(description="Competitors", options=scored, value=scored)
        self.sources = w.SelectMultiple(description="Sources", options=sources, value=sources)
        self.condition = w.Dropdown(
            description="Condition", options=[("any", ""), *((c, c) for c in run.corpus.conditions)]
        )
        self.values = w.SelectMultiple(description="Values")
        self.clip = w.Dropdown(description="Clip", layout={"width": "40%"})
        self.frame = w.IntSlider(description="Frame", continuous_update=False, layout={"width": "40%"})
        self.worst = w.Button(description="Worst frames")
        self.statistics, self.closeup = w.HTML(), w.HTML()

        self._on(self._choose_dataset, self.dataset)
        self._on(self._list_values, self.condition)
        self._on(self._compare, self.target, self.mapping, self.competitors, self.sources, self.values)
        self._on(self._show_clip, self.clip, self.frame)
        self.worst.on_click(self._show_worst)
        self._guarded(self._compare)
        choices = [
            *([self.dataset] if len(analysis.comparisons) > 1 else []),
            self.target,
            self.mapping,
            self.condition,
        ]
        rows = [w.HBox(row) for row in (choices, [self.competitors, self.sources, self.values])]
        stepping = [w.HBox([self.clip, self.frame, self.worst]), self.closeup] if "dis" in run.corpus.clips else []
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

    def _choose_dataset(self) -> None:
        self.target.value = self.analysis.comparisons[self.dataset.value].sample.target
        self._compare()

    def _list_values(self) -> None:
        clips, column = self.analysis.run.corpus.clips, self.condition.value
        self.values.options = sorted(clips[column].dropna().astype(str).unique()) if column else []
        self.values.value = self.values.options
        self._compare()

    def _filtered(self) -> Analysis:
        run, name = self.analysis.run, self.analysis.comparisons[self.dataset.value].sample.dataset
        clips = run.corpus.clips if name is None else run.corpus.clips[run.corpus.clips["dataset"] == name]
        if len(self.sources.value) < len(self.sources.options):
            clips = clips[clips["source"].isin(self.sources.value)]
        if self.condition.value:
            clips = clips[clips[self.condition.value].astype(str).isin(self.values.value)]
        if clips.empty or not self.competitors.value:
            raise BenchkitError("No clip or no competitor is selected.")
        chosen = {
            "target": self.target.value,
            "mapping": self.mapping.value,
            "metrics": self.competitors.value,
        }
        return Analysis.of(
            replace(run, corpus=replace(run.corpus, clips=clips)), self.analysis.options.model_copy(update=chosen)
        )

    def _compare(self) -> None:
        try:
            analysis = self._filtered()
            self.shown = analysis.comparisons[0]
            view = markup.join(part(analysis) for part in (results.verdict, results.table, results.scatter))
        except BenchkitError as error:
            self.shown, view = None, markup.note(error)
        self.statistics.value = view._repr_html_()
        before, clips = self.clip.value, self.shown.sample.clips["clip"].to_dict() if self.shown else {}
        self.clip.options = [(name, row) for row, name in clips.items()]
        self.clip.value = before if before in clips else next(iter(clips), None)
        self._show_clip()

    def _show_clip(self) -> None:
        row = self.clip.value
        if self.shown is None or row is None or "dis" not in self.shown.sample.clips:
            self.closeup.value = ""
            return
        outcomes = self.shown.sample.outcomes
        self.frame.max = int(outcomes.loc[outcomes["row"] == row, "n_frames"].fillna(1).max()) - 1
        pictures = closeups.side_by_side(self.shown, row, self.frame.value, whole=True, until=self.frame.max)
        self.closeup.value = markup.join(
            [closeups.trace(self.shown, row, self.frame.value), markup.tag("div", pictures)]
        )._repr_html_()

    def _show_worst(self, _button: object) -> None:
        if self.shown and self.clip.value is not None:
            self.closeup.value = closeups.worst(self.shown, self.clip.value)._repr_html_()
