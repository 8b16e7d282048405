"""The analysis of a whole run, as tidy tables. Each data set has its own comparison, since scales are never pooled."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchkit.analysis import checks, clips, conditions, estimates, notes, overall, sentences
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.encodes import Encodes
from benchkit.analysis.sample import OVERALL, falling, select, without_mere_targets
from benchkit.analysis.verdict import Verdict, decide
from benchkit.errors import InputError, NoCorpusError, ToolError, unknown
from benchkit.options import CHECK_OPTIONS, Options
from benchkit.schema import Note
from benchkit.store.corpus import keys, sources_of
from benchkit.store.run import Run
from benchkit.tables.names import find_name, need_name
from benchkit.wording import Brief

_WHOLE = ("n_clips", "n_sources", "n_failed", "n_refused", "params")


def _strict(name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, float):
        return None if not math.isfinite(value) else int(value) if name in _WHOLE else value
    return list(value) if isinstance(value, tuple) else value


@dataclass(frozen=True, repr=False)
class Analysis(Brief):
    """What `analyze`, `compare` and `report` return.

    Every table is a tidy DataFrame with a `dataset` column, which is null for a single data set. Each use gives a
    copy, so changing one changes nothing else.

    Examples
    --------
    >>> analysis.verdict.winner
    >>> analysis.estimates.query("statistic == 'srocc'")
    >>> benchkit.plots.forest(analysis).figure.savefig("forest.pdf")
    """

    run: Run
    options: Options
    comparisons: list[Comparison]
    answers: tuple[str, ...] = ()  # Of a report's studies

    @classmethod
    def of(cls, run: Run, options: Options) -> "Analysis":
        """Options that cannot be obeyed are refused here. The statistics wait until they are asked for."""
        all_clips = run.corpus.clips
        has_several = "dataset" in all_clips and all_clips["dataset"].nunique() > 1
        apart = has_several and find_name(options.group or "", all_clips) != "dataset"
        if apart and (all_clips["dataset"] == OVERALL).any():
            raise InputError(f"A data set cannot be called {OVERALL!r}, which is the name of all of them together.")
        parts = all_clips.groupby("dataset", sort=False) if apart else [(None, all_clips)]
        samples = without_mere_targets([select(run, part, name, options) for name, part in parts])
        analysis = cls(run, options, [Comparison(run, options, sample) for sample in samples])
        analysis._refuse_idle_options()
        return analysis

    def _refuse_idle_options(self) -> None:
        options, comparisons = self.options, self.comparisons
        for comparison in comparisons:
            conditions.named(comparison.sample, options.by)
            for condition in conditions.named(comparison.sample, options.check_by):
                if condition.column in ("source", "clip"):
                    raise InputError(
                        f"No check can pass within one {condition.column}, since a pass needs several sources. Give "
                        f"--by {condition.column} to look, or bound the worst clip with --require 'max_error_raw<=X'."
                    )
        if options.dmos and "dmos" not in self.run.corpus.clips:
            target = comparisons[0].sample.target
            raise InputError(
                f"--dmos is for a column named dmos, and there is none. "
                f"If a lower {target} is better, give --lower-is-better {target}."
            )
        for comparison in comparisons:
            has_other_scales = len(comparison.stand_ins) < len(comparison.compared)
            if comparison.statistic == "rmse" and options.mapping == "none" and has_other_scales:
                raise InputError("--rank-by rmse with --mapping none would compare errors on different scales.")
        checks.refuse_if_idle(comparisons)
        if (options.goals or options.anchor) and not any(each.can_choose for each in self._encodes.values()):
            raise InputError(
                "--goals and --anchor need ladders: several clips of one source, each with a bitrate. "
                "That is a column named kbps, bps or bitrate, which holds only numbers."
            )
        if options.anchor and not any(each.anchor for each in self._encodes.values()):
            codecs = list(dict.fromkeys(codec for each in self._encodes.values() for codec in each.codecs))
            if len(codecs) < 2:
                raise InputError("--anchor needs a `setting`, `codec` or `preset` column with two values or more.")
            raise unknown("anchor", options.anchor, codecs)

    def _lines(self) -> list[str]:
        answer = self.verdict
        return [
            answer.headline,
            *answer.details[:1],
            f"Data: {self.run.origin}.",
            "See .verdict, .estimates, .differences and .scores, and benchkit.plots for figures.",
        ]

    def _each(self, table: Callable[[Comparison], pd.DataFrame], *, with_overall: bool = False) -> pd.DataFrame:
        """A table of each data set, as one."""
        comparisons = dict.fromkeys([self.overall, *self.comparisons]) if with_overall else self.comparisons
        named = [table(each).assign(dataset=each.sample.dataset) for each in comparisons]
        stacked = pd.concat([frame for frame in named if len(frame)] or named[:1], ignore_index=True)
        return stacked[["dataset", *stacked.columns.drop("dataset")]]

    @cached_property
    def _encodes(self) -> dict[Comparison, Encodes]:
        return {comparison: Encodes(comparison) for comparison in self.comparisons}

    @cached_property
    def overall(self) -> Comparison:
        """The comparison that `verdict` rests on: of all the data sets pooled, or of the only one."""
        return overall.pooled(self.comparisons) if len(self.comparisons) > 1 else self.comparisons[0]

    def within(self, scores: pd.DataFrame, **options: Any) -> "Analysis":
        """The analysis of the clips in some rows of `scores`, with no checks. The target keeps its direction.

        Examples
        --------
        >>> analysis.within(analysis.scores.query("codec == 'av1'"), mapping="linear").estimates
        """
        of_whole: dict[str, Any] = dict.fromkeys((*CHECK_OPTIONS, "margin", "anchor", "goals", "by"))
        sample = self.comparisons[0].sample
        if options.get("target", sample.target) != sample.target:
            of_whole |= {"rank_by": None, "same_scale": None}  # These were said of the other target.
        elif sample.target == "dmos":
            of_whole["dmos"] = "higher" if sample.target_sign > 0 else "lower"
        all_clips, by = self.run.corpus.clips, keys(self.run.corpus.clips)
        chosen = all_clips[all_clips.set_index(by).index.isin(scores.set_index(by).index)]
        if chosen.empty:
            raise InputError("No clip is selected.")
        narrowed = Options.of(**of_whole | options).inheriting(self.options.chosen())
        return Analysis.of(self.run.of_clips(chosen), narrowed)

    # The answer

    @cached_property
    def _decided(self) -> dict[Comparison, Verdict]:
        """Not yet worded. With several data sets, the overall one comes last."""
        decided = {comparison: decide(comparison) for comparison in self.comparisons}
        if self.overall not in decided:
            decided[self.overall] = decide(self.overall, list(decided.items()))
        return decided

    @cached_property
    def all_notes(self) -> list[Note]:
        """Every warning, caveat and omission. One that holds for every data set names none."""
        verdict = self._decided[self.overall]
        found = [*notes.on_doubts(self.overall, verdict), *notes.on_run(self.run, verdict)]
        if self.overall.is_overall:
            found += [Note(text, "statistics", True) for text in overall.cautions(self.comparisons, self.overall)]
        own = {each: list(notes.on_data_set(each, self._decided[each])) for each in self.comparisons}
        is_asked = bool(self.options.goals or self.options.anchor)
        for comparison, encodes in self._encodes.items():
            own[comparison] += [Note(text, is_weighty=is_asked) for text in encodes.notes()]
        counts = Counter(note for each in own.values() for note in each)
        for comparison, each in own.items():
            found += [n if counts[n] == len(own) else replace(n, dataset=comparison.sample.dataset) for n in each]
        return list(dict.fromkeys(found))

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """One for each data set."""
        weighty, found = [note for note in self.all_notes if note.is_weighty], []
        for comparison in self.comparisons:
            cautions = [str(note) for note in weighty if note.dataset in (None, comparison.sample.dataset)]
            found.append(replace(sentences.worded(self._decided[comparison], comparison), cautions=cautions))
        return found

    @cached_property
    def verdict(self) -> Verdict:
        """The overall verdict, with the keys of verdict.json as attributes."""
        found = self.verdicts[0]
        if self.overall.is_overall:
            found = sentences.worded(self._decided[self.overall], self.overall, self.comparisons)
        cautions = [str(note) for note in self.all_notes if note.is_weighty]
        return replace(found, details=[*found.details, *self.answers], cautions=cautions)

    def verdict_rows(self) -> list[dict[str, Any]]:
        """The contents of verdict.json."""
        of_sets = self.verdicts if self.overall.is_overall else []
        return [each.to_dict() for each in (*of_sets, self.verdict)]

    @property
    def exit_code(self) -> int:
        """What `compare` and `report` exit with. A check's code says more than that a job failed."""
        of_run, of_verdict = self.run.info.exit_code, self.verdict_exit_code
        if of_run == ToolError.exit_code and self.options.has_checks and of_verdict != NoCorpusError.exit_code:
            return of_verdict or (0 if "gaps" in self.options.accept else of_run)
        return of_run or of_verdict

    @property
    def verdict_exit_code(self) -> int:
        """4 if there is nothing to compare, else that of the checks. It is what `analyze` exits with."""
        comparisons = self.comparisons
        # A run may score just a clip or two, or just the target, and that is no failure.
        has_run = not self.run.is_imported and any(each.compared or not each.sample.statuses for each in comparisons)
        if not has_run and not any(each.order for each in comparisons):
            return NoCorpusError.exit_code
        return checks.exit_code(self.verdict.checks) if self.options.has_checks else 0

    # Accuracy

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each clip and competitor, with the clip's conditions and labels beside its score."""
        scores = self.run.long_table()
        return scores if "dataset" in scores else scores.assign(dataset=None)

    @property
    def columns(self) -> pd.DataFrame:
        """How each table was read: `table`, `header`, `role` and `why`."""
        return self.run.columns

    @property
    def estimates(self) -> pd.DataFrame:
        """`competitor`, `statistic`, `value`, `low` and `high`, the leader first. Not every statistic has bounds."""
        return self._each(estimates.estimates, with_overall=True)

    @property
    def differences(self) -> pd.DataFrame:
        """`first` minus `second` in each `statistic`, on the clips that both scored, with bounds and `p` values."""
        return self._each(estimates.differences, with_overall=True)

    @property
    def source_leads(self) -> pd.DataFrame:
        """What each `source` adds to the `lead` of the leader, `first`, over each rival, `second`."""
        return self._each(estimates.source_leads, with_overall=True)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """Competitors by data sets, with an `overall` column. `.to_latex()` gives a paper's table."""
        return overall.leaderboard(self.comparisons, self.overall, Path(self.run.corpus.name).stem)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each competitor, with the columns of summary.json."""
        table = pd.DataFrame(self.rows())
        return table if "dataset" in table else table.assign(dataset=None)

    def rows(self) -> list[dict[str, Any]]:
        """The contents of summary.json."""
        rows = []
        for comparison in self.comparisons:
            named = {} if comparison.sample.dataset is None else {"dataset": comparison.sample.dataset}
            rows += [named | {k: _strict(k, v) for k, v in row.items()} for row in comparison.table.to_dict("records")]
        return rows

    @property
    def costs(self) -> pd.DataFrame:
        """Each timed competitor's `ms_per_clip` beside its ranking statistic. The target has a row too."""
        return self._each(estimates.costs)

    # Where the errors lie

    @property
    def predictions(self) -> pd.DataFrame:
        """Each `score`, `mapped` to the target's scale, beside the `truth`. Stand-ins have a `raw_error`.

        `sign` and `target_sign` are -1 where lower is better.
        """
        return self._each(clips.predictions)

    @property
    def curves(self) -> pd.DataFrame:
        """Points on each competitor's fitted mapping."""
        return self._each(clips.curves)

    @property
    def source_biases(self) -> pd.DataFrame:
        """Each stand-in's mean raw error on each source."""
        return self._each(clips.source_biases)

    @property
    def breakdown(self) -> pd.DataFrame:
        """`srocc`, `mean_error` and a stand-in's raw errors within each `value`, or range, of each `column`."""
        return self._each(clips.breakdown)

    @property
    def by_quality(self) -> pd.DataFrame:
        """The same within ranges of the target."""
        return self._each(clips.by_quality)

    def disagreements(self, n: int = 4) -> pd.DataFrame:
        """The `n` clips of each data set on which the mapped predictions lie furthest apart, spread over the sources.

        Examples
        --------
        >>> analysis.disagreements(n=10)
        """
        return self._each(lambda each: clips.disagreements(each, n))

    def to_rate(self, first: str | None = None, second: str | None = None, n: int = 10) -> pd.DataFrame:
        """The `n` pairs of clips that two predictors order most oppositely, for a viewing test that would settle it.

        `first` prefers `clip_a`, and `second` prefers `clip_b`. By default they are the two best. With several data
        sets, each gives `n` pairs.

        Examples
        --------
        >>> analysis.to_rate("vmaf", "psnr", n=8)
        """
        run, about = self.run, self.run.info.competitors
        named = [need_name("competitor", name, about) for name in (first, second) if name]
        if len(set(named)) < len(named) or n < 1:
            raise InputError("to_rate takes two different predictors, and an n of 1 or more.")
        best = [key for key in (*self.overall.order, self.overall.sample.target) if key in about and key not in named]
        pair = [*named, *best][:2] if first or not second else [*best[:1], *named]
        lower = falling(run, self.options)

        def of(comparison: Comparison) -> pd.DataFrame:
            # Clips that nobody has rated count too.
            outcomes = comparison.sample.outcomes
            of_pair = outcomes[outcomes["competitor"].isin(pair)]
            scores = of_pair.pivot(index="row", columns="competitor", values="score")
            own = run.corpus.clips.assign(source=sources_of(run.corpus.clips))
            known = comparison.sample.signs | {comparison.sample.target: comparison.sample.target_sign}
            signs = [known.get(key, -1 if key in lower else 1) for key in pair]
            return clips.to_rate(own, scores.reindex(columns=pair).astype(float), signs, n)

        return self._each(of)

    # Encoding decisions

    @property
    def choices(self) -> pd.DataFrame:
        """For each source, codec and goal: the cheapest encode that reaches it, by each competitor and the target."""
        return self._each(lambda each: self._encodes[each].choices)

    @property
    def choice_summary(self) -> pd.DataFrame:
        """Each competitor's `same_encode`, `falls_short`, `shortfall` and `wasted_rate`, with intervals by source."""
        return self._each(lambda each: self._encodes[each].choice_summary())

    @property
    def bd_rates(self) -> pd.DataFrame:
        """Each codec's `bd_rate` against the anchor, in percent, by the target and by each competitor."""
        return self._each(lambda each: self._encodes[each].bd_rates)

    @property
    def bd_summary(self) -> pd.DataFrame:
        """Each competitor's `bd_rate_error` against the target, and how often it picks the `other_codec`."""
        return self._each(lambda each: self._encodes[each].bd_summary())

    @property
    def rate_curves(self) -> pd.DataFrame:
        """Each encode's `rate` and true quality. `on_curve` is off for one under its ladder's convex hull."""
        return self._each(lambda each: self._encodes[each].curves())
