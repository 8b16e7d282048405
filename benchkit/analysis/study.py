"""The analysis of a whole run, as tidy tables. Each data set has its own comparison, since scales are never pooled."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchkit.analysis import checks, clips, notes, overall, reproduce
from benchkit.analysis.comparison import ERRORS, Comparison
from benchkit.analysis.encodes import Encodes
from benchkit.analysis.notes import Note
from benchkit.analysis.sample import OVERALL, falling, select, without_mere_targets
from benchkit.analysis.verdict import Verdict, verdict
from benchkit.data.corpus import sources_of
from benchkit.data.run import Run
from benchkit.errors import InputError, NoCorpusError, ToolError, unknown
from benchkit.options import Options
from benchkit.tabular.names import find_name, need_name, need_names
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
        need_names("column", options.by, self.run.corpus.clips)
        if options.dmos and "dmos" not in self.run.corpus.clips:
            target = comparisons[0].sample.target
            raise InputError(
                f"--dmos is for a column named dmos, and there is none. "
                f"If a lower {target} is better, give --lower-is-better {target}."
            )
        for comparison in comparisons:
            if (
                comparison.statistic == "rmse"
                and options.mapping == "none"
                and len(comparison.stand_ins) < len(comparison.compared)
            ):
                raise InputError("--rank-by rmse with --mapping none would compare errors on different scales.")
        checks.refuse_if_idle(comparisons)
        if (options.goals or options.anchor) and not any(each.can_choose for each in self._encodes):
            raise InputError(
                "--goals and --anchor need ladders: several clips of one source, each with a bitrate. "
                "That is a column named kbps, bps or bitrate, which holds only numbers."
            )
        if options.anchor and not any(each.anchor for each in self._encodes):
            codecs = list(dict.fromkeys(codec for each in self._encodes for codec in each.codecs))
            if len(codecs) < 2:
                raise InputError("--anchor needs a `codec` column with two codecs or more.")
            raise unknown("anchor", options.anchor, codecs)

    def _lines(self) -> list[str]:
        answer = self.verdict
        return [
            answer.headline,
            *answer.details[:1],
            f"Data: {self.run.origin}.",
            "See .verdict, .estimates, .differences and .scores, and benchkit.plots for figures.",
        ]

    def _stacked(self, frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
        """A frame for each data set, as one."""
        named = [
            frame.assign(dataset=each.sample.dataset) for frame, each in zip(frames, self.comparisons, strict=True)
        ]
        stacked = pd.concat([frame for frame in named if len(frame)] or named[:1], ignore_index=True)
        return stacked[["dataset", *stacked.columns.drop("dataset")]]

    def _each(self, table: Callable[[Comparison], pd.DataFrame]) -> pd.DataFrame:
        return self._stacked(map(table, self.comparisons))

    @cached_property
    def _encodes(self) -> list[Encodes]:
        return [Encodes(comparison) for comparison in self.comparisons]

    @cached_property
    def overall(self) -> Comparison:
        """The comparison that `verdict` rests on: of all the data sets pooled, or of the only one."""
        return overall.pooled(self.comparisons) if len(self.comparisons) > 1 else self.comparisons[0]

    @property
    def title(self) -> str:
        """`--title`, or else the data's name."""
        return self.options.title or self.run.corpus.name

    # The answer

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """One for each data set."""
        return [verdict(*each) for each in zip(self.comparisons, self._encodes, strict=True)]

    @cached_property
    def verdict(self) -> Verdict:
        """The overall verdict, with the keys of verdict.json as attributes."""
        if len(self.comparisons) == 1:
            return self.verdicts[0]
        pooled = verdict(self.overall, parts=self.verdicts)
        return replace(
            pooled,
            headline=" ".join([pooled.headline, *overall.on_bias(self.comparisons, pooled)]),
            details=[*pooled.details, *overall.disagreements(self.comparisons, self.overall)],
        )

    def verdict_rows(self) -> list[dict[str, Any]]:
        """The contents of verdict.json."""
        return [each.to_dict() for each in (*self.verdicts, *[self.verdict] * (len(self.verdicts) > 1))]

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
    def estimates(self) -> pd.DataFrame:
        """`competitor`, `statistic`, `value`, `low` and `high`, the leader first. Not every statistic has bounds."""
        return self._each(lambda each: each.estimates)

    @property
    def differences(self) -> pd.DataFrame:
        """`first` minus `second` in each `statistic`, on the clips that both scored, with bounds and `p` values."""
        return self._each(lambda each: each.pairs)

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

        def with_accuracy(comparison: Comparison) -> pd.DataFrame:
            costs = comparison.costs[["ms_per_clip", "peak_mb"]].rename_axis("competitor").reset_index()
            costs = costs[costs["ms_per_clip"] > 0].assign(statistic=comparison.statistic)
            costs = costs.merge(comparison.estimates, how="left", on=["competitor", "statistic"])
            costs["is_target"] = costs["competitor"] == comparison.sample.target
            costs.loc[costs["is_target"], "value"] = 0.0 if comparison.statistic in ERRORS else 1.0
            return costs.dropna(subset="value")

        return self._each(with_accuracy)

    # Where the errors lie

    @property
    def predictions(self) -> pd.DataFrame:
        """Each `score`, `mapped` to the target's scale, beside the `truth`. Stand-ins have a `raw_error`."""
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
        """`srocc` and `mean_error` within each `value` of each condition `column`."""
        return self._each(clips.breakdown)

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
        about, run = self.run.info.competitors, self.run
        named = [need_name("competitor", name, about) for name in (first, second) if name]
        if len(set(named)) < len(named) or n < 1:
            raise InputError("to_rate takes two different predictors, and an n of 1 or more.")
        best = [key for key in (*self.overall.order, self.overall.sample.target) if key in about and key not in named]
        pair = [*named, *best][:2] if first or not second else [*best[:1], *named]
        lower = falling(run, self.options)

        def of(comparison: Comparison) -> pd.DataFrame:
            # Clips that nobody has rated count too.
            outcomes = comparison.sample.outcomes
            scores = outcomes[outcomes["competitor"].isin(pair)].pivot(
                index="row", columns="competitor", values="score"
            )
            own = run.corpus.clips.assign(source=sources_of(run.corpus.clips))
            known = comparison.sample.signs | {comparison.sample.target: comparison.sample.target_sign}
            signs = [known.get(key, -1 if key in lower else 1) for key in pair]
            return clips.to_rate(own, scores.reindex(columns=pair).astype(float), signs, n)

        return self._each(of)

    # Encoding decisions

    @property
    def choices(self) -> pd.DataFrame:
        """For each source, codec and goal: the cheapest encode that reaches it, by each competitor and the target."""
        return self._stacked(each.choices() for each in self._encodes)

    @property
    def choice_summary(self) -> pd.DataFrame:
        """Each competitor's `same_encode`, `falls_short`, `shortfall` and `wasted_rate`, with intervals by source."""
        return self._stacked(each.choice_summary() for each in self._encodes)

    @property
    def bd_rates(self) -> pd.DataFrame:
        """Each codec's `bd_rate` against the anchor, in percent, by the target and by each competitor."""
        return self._stacked(each.bd_rates() for each in self._encodes)

    @property
    def bd_summary(self) -> pd.DataFrame:
        """Each competitor's `bd_rate_error` against the target, and how often it picks the `other_codec`."""
        return self._stacked(each.bd_summary() for each in self._encodes)

    @property
    def rate_curves(self) -> pd.DataFrame:
        """Each encode's `rate` and true quality. `on_curve` is off for one under its ladder's convex hull."""
        return self._stacked(each.curves() for each in self._encodes)

    # What else should be known

    @cached_property
    def all_notes(self) -> list[Note]:
        """Every warning, caveat and omission, each under its topic."""
        found = [note for each in zip(self.comparisons, self.verdicts, strict=True) for note in notes.on_verdict(*each)]
        found += notes.on_run(self.run)
        return found + [Note("inputs", text, each.sample.dataset) for each in self._encodes for text in each.notes()]

    def notes(self) -> list[str]:
        """What was noticed while the inputs were read and scored."""
        return list(map(str, self.run.notes))

    def unscored(self) -> list[str]:
        """A line for each reason why jobs gave no score, and for each file that was passed over."""
        return notes.left_out(self.run)

    def suspicions(self) -> list[str]:
        """The warnings of the pair checks, for clips that were scored all the same."""
        return notes.on_pairs(self.run)

    def command(self) -> str:
        """The `benchkit report` command that reproduces this analysis, from the working folder."""
        return reproduce.command(self.options.chosen())
