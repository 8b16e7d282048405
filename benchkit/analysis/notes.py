"""What a reader should know besides the numbers. Every warning, caveat and omission is a `Note`."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from benchkit.analysis import checks, doubts
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.entrants import baseline_of, checked_by, entered, judged
from benchkit.analysis.sentences import machine_kinds, without_hosts
from benchkit.analysis.verdict import Verdict
from benchkit.data.corpus import keys
from benchkit.data.run import Run
from benchkit.stats import krasula
from benchkit.stats.agreement import FEWEST_CLIPS
from benchkit.stats.mappings import PARAMETERS
from benchkit.stats.uncertainty import FEWEST_SOURCES
from benchkit.system import files
from benchkit.wording import confidence, counted, few, listing, printable

# Those on the "verdict" stand beside it. The rest close the report.
Topic = Literal["verdict", "inputs", "left out", "pairs", "predictors", "conversions", "cost"]

# What is said of some clips, and of all.
_UNSCORED = {
    "unavailable": ("is unavailable for", "is unavailable"),
    "failed": ("failed on", "failed on every clip"),
    "not_applicable": ("does not apply to", "does not apply to any clip"),
    "not_measured": ("was not measured on", "was not measured"),
}
# A run folder does not record how its videos were stored, so only its reader can tell.
_ONCE_WRONG = {
    "xpsnr": "above 8 bits",
    "vmaf-v1": "on 4:2:2 and 4:4:4",
    "ciede2000": "on 4:2:2",
    "cambi": "on PQ",
}
_MOST_NAMED = 200  # Clips in one note. scores.csv has them all.


@dataclass(frozen=True)
class Note:
    topic: Topic
    text: str
    dataset: str | None = None

    def __str__(self) -> str:
        return self.text if self.dataset is None else f"{self.dataset}: {self.text}"


def _directions(comparison: Comparison, verdict: Verdict) -> Iterator[str]:
    sample = comparison.sample
    doubted = [doubt.competitor for doubt in verdict.doubts if doubt.kind == "direction"]
    for key in comparison.compared:
        if len(flat := sample.constant_in(key)):
            where = f" where the {sample.group} is {few(flat)}" if sample.group else ""
            yield f"{key} is constant{where}. That counts as a correlation of 0."
        if comparison.runs_backwards(key) and key not in doubted:
            yield (
                f"{key} runs in the wrong direction (SROCC {comparison.estimate(key, 'srocc').value:.3f}), which a "
                f"mapped PLCC hides. If a lower {key} is better, give --lower-is-better {key}. The verdict is the same."
            )


def _accepted(comparison: Comparison) -> Iterator[str]:
    if "gaps" in comparison.options.accept:
        yield from (f"Accepted with --accept gaps: {finding}" for finding in doubts.gaps(comparison))
    if count := comparison.sample.n_accepted:
        yield f"Accepted with --accept pairs: {counted(count, 'pair')} that the checks would refuse. They count."


def _gaps(comparison: Comparison) -> Iterator[str]:
    sample = comparison.sample
    lacking = sample.scores[comparison.compared].isna()
    nobody = lacking.all(axis=1)
    counts = lacking[~nobody].sum()
    if len(counts := counts[counts > 0]):
        total = (~nobody).sum()
        who = listing(f"{key} has scores for {total - count} of the {total} clips" for key, count in counts.items())
        yield (
            f"{who}. Such a row cannot be read against the others. Each pair is compared on the clips that both "
            "scored, and no other figure is affected."
        )
    standing = (sample.target_sign * sample.truth).rank(pct=True)
    failed = sample.outcomes[sample.outcomes["status"] == "failed"]
    for key in counts.index:
        places = standing[~nobody].reindex(failed.loc[failed["competitor"] == key, "row"]).dropna()
        are_lowest = places.max() * len(standing) <= len(places) + 0.5 and 2 * len(places) < len(standing)
        if len(places) and (places.mean() <= 0.35 or are_lowest):
            yield (
                f"{key}'s failures fall on the worst clips ({len(places)}, on average at percentile "
                f"{100 * places.mean():.0f} of {sample.target}). The statistics say nothing of how it does there."
            )
    absent = {key: status for key, status in sample.statuses.items() if status != "ok"}
    reasons = {"unavailable": "not installed", "not_applicable": "does not apply", "not_measured": "not measured"}
    if absent:
        each = [f"{key} ({reasons.get(status, status)})" for key, status in absent.items()]
        yield f"Not compared: {listing(each, 12)}."


def _about_kinds(comparison: Comparison) -> Iterator[str]:
    sample, about = comparison.sample, comparison.run.info.competitors
    for key in comparison.compared:
        if about[key].kind == "in-encoder":
            conversions = sample.outcomes.loc[sample.outcomes["competitor"] == key, "conversions"]
            if conversions.astype(str).str.contains("scaled from").any():
                yield f"{key} sees only what the encoder was given, so the loss from scaling counts against it here."
    blind = [key for key in comparison.compared if about[key].kind == "no-reference"]
    if "vmaf" in sample.target.lower() and blind:
        yield (
            f"VMAF is not what a no-reference predictor ({few(blind, 8)}) predicts. Agreement with {sample.target} "
            "understates its accuracy; judge it against opinion scores."
        )


def _about_sample(comparison: Comparison) -> Iterator[str]:
    sample, mapping = comparison.sample, comparison.options.mapping
    clips, count = sample.clips, len(sample.clips)
    if not count or not comparison.compared:
        return
    bare = [key for key in comparison.order if not comparison.estimate(key, comparison.statistic).interval]
    if not sample.n_unnamed and comparison.n_sources() < FEWEST_SOURCES:
        yield f"Too few sources for an interval: {comparison.n_sources()}, and {FEWEST_SOURCES} are needed."
    elif not sample.n_unnamed and bare:
        yield f"There is no interval for {few(bare)}: its figure rests on too few sources."
    if count >= FEWEST_CLIPS and sample.truth.nunique() == 1:
        yield f"The target {sample.target} is constant, so nothing can correlate with it."
    smallest = clips[sample.group].value_counts().min() if sample.group else count
    if smallest <= PARAMETERS[mapping]:
        yield f"{smallest} clips are too few to fit {mapping}, so they give no PLCC or RMSE. Try --mapping none."
    elif smallest < 3 * PARAMETERS[mapping]:
        yield f"{mapping} is fitted to only {smallest} clips, which flatters PLCC and RMSE."
    if sample.group == "dataset" and clips["dataset"].nunique() > 1:
        yield "RMSE pools the errors of all the data sets, so it means nothing unless they share a scale."
    if mapping == "none" and (other := [k for k in comparison.compared if not comparison.on_target_scale(k)]):
        yield f"Unmapped RMSE is meaningful only on the scale of {sample.target}, which {few(other)} may not be on."
    if own := sample.is_reference.sum():
        yield f"{own} of the clips are the references themselves, which raises every correlation."
    if count > krasula.MOST_CLIPS and sample.spread()[1] is not None:
        yield f"Krasula's AUCs use a seeded sample of {krasula.MOST_CLIPS} clips."


def _about_checks(comparison: Comparison) -> Iterator[str]:
    if not comparison.options.has_checks:
        return
    about, target = comparison.run.info.competitors, comparison.sample.target
    baseline, checked = baseline_of(comparison), judged(comparison)
    if earlier := [key for key in entered(comparison) if key not in (*checked, baseline)]:
        yield f"Not judged, as earlier versions: {listing(earlier)}. To judge one, name it in --competitors."
    for key in checked:
        if added_from := about[key].added_from:
            yield f"The scores of {key} that are checked are those in {Path(added_from).name}."
    if others := checks.beyond_margin(comparison):
        yield f"Not checked against {baseline}, since the margin is in points of {target}: {listing(others)}."
    for key in comparison.stand_ins if baseline and baseline in comparison.stand_ins else ():
        if checked_by(comparison, key) != "rmse_raw" and comparison.lead(str(baseline), key, "rmse_raw").low > 0:
            yield f"By raw RMSE, {key} is shown to be worse than {baseline}. Its check, by --rank-by, sees no bias."


def on_verdict(comparison: Comparison, verdict: Verdict) -> list[Note]:
    telling = [doubt for doubt in verdict.doubts if doubt.blocks_win or verdict.checks]
    texts = list(dict.fromkeys(doubt.message for doubt in telling if doubt.message not in verdict.headline))
    texts += [*_accepted(comparison), *comparison.sample.notes, *_directions(comparison, verdict)]
    texts += [*_about_sample(comparison), *_gaps(comparison), *_about_checks(comparison), *_about_kinds(comparison)]
    kinds = pd.Series(machine_kinds(comparison)).value_counts()
    if len(kinds) > 1:
        shares = "; ".join(f"{count} jobs on {kind}" for kind, count in kinds.items())
        texts.append(f"The runtimes come from unlike machines ({shares}), so they do not compare fairly.")
    return [Note("verdict", text, comparison.sample.dataset) for text in texts]


def _stopping(run: Run) -> Iterator[str]:
    stopping = run.info.stopping
    if stopping is None or len(stopping.looks) == 1:
        return
    level = confidence(stopping.alpha)
    allowance = f"To allow for {len(stopping.looks)} planned looks, every interval here is {level}, not 95%."
    if stopping.used < stopping.looks[-1]:
        yield (
            f"The run stopped early, after {stopping.used} of {stopping.looks[-1]} sources taken in random order, "
            "because the answer was settled. That need not hold for a target that was chosen afterwards. "
            f"{allowance} Estimates at an early stop lean toward the winner, so its lead is probably a little smaller "
            "than shown. A full run reuses all this work."
        )
    else:
        yield f"No early look settled the answer, so the run went through all {stopping.used} sources. {allowance}"


def _grouped(rows: pd.DataFrame, run: Run) -> Iterator[tuple[str, str | None, str]]:
    """For each message and set of clips: the competitors, the clips or None for all of them, and the message."""
    clips = run.corpus.clips
    sizes = clips["dataset"].value_counts() if "dataset" in clips else pd.Series()
    for message, alike in rows.fillna({"message": "No reason is recorded."}).groupby("message", sort=False):
        by_clips: dict[str | None, list[str]] = {}
        for key, own in alike.groupby("competitor", sort=False):
            sets = own["dataset"].unique() if len(sizes) > 1 else []
            if len(own) == len(clips) > 1:
                where = None
            elif len(sets) and len(own) == sizes[sets].sum():
                where = f"the data set{'s' * (len(sets) > 1)} {listing(sets)}"
            else:
                where = few(own["clip"].unique(), _MOST_NAMED)
            by_clips.setdefault(where, []).append(key)
        yield from ((few(who, 30), where, message) for where, who in by_clips.items())


def left_out(run: Run) -> list[str]:
    """A line for each reason why jobs gave no score, and for each file that was passed over."""
    scores = run.scores
    refused = scores[scores["pair_check"] == "refused"]
    lines = [
        f"Not scored by any competitor: {where or 'every clip'}. {message}"
        for _, where, message in _grouped(refused.drop_duplicates(keys(scores)).assign(competitor=""), run)
    ]
    rest = scores[scores["status"] != "ok"].drop(index=refused.index)
    for status, (of_some, of_every) in _UNSCORED.items():
        for who, where, message in _grouped(rest[rest["status"] == status], run):
            lines.append(f"{who} {of_every if where is None else f'{of_some} {where}'}: {message}")
    return lines + run.corpus.info.passed_over


def on_pairs(run: Run) -> list[str]:
    """The warnings of the pair checks, for clips that were scored all the same."""
    warned = run.scores[(run.scores["status"] == "ok") & run.scores["message"].notna()]
    warned = warned.drop_duplicates([*keys(warned), "message"]).assign(competitor="")
    return [f"{where or 'every clip'}: {message}" for _, where, message in _grouped(warned, run)]


def _changed_tables(run: Run) -> Iterator[str]:
    for path, sha256 in run.tables_read.items():
        if path.is_file() and files.sha256(path) != sha256:
            is_labels = printable(path) == run.info.options.get("labels")
            remedy = "give --labels again" if is_labels else "build and score the corpus again"
            yield f"{printable(path.name)} has changed since it was read. To use what it holds now, {remedy}."


def _failures(run: Run) -> Iterator[str]:
    failed = run.scores["status"] == "failed"
    if failed.any() and not run.is_imported:
        message = run.scores.loc[failed, "message"].fillna("No reason is recorded.").value_counts().index[0]
        reason = textwrap.shorten(message, 200, placeholder=" ...")
        yield f"The run is incomplete: {counted(failed.sum(), 'job')} failed. The commonest reason: {reason}"


def _superseded(run: Run) -> Iterator[str]:
    for key, about in run.info.competitors.items():
        if (when := _ONCE_WRONG.get(key.partition("@")[0])) and about.versions and "revision" not in about.versions:
            yield f"An earlier release scored {key} here, and got it wrong {when}. Score such video again."


def on_run(run: Run) -> Iterator[Note]:
    scores, about = run.scores, run.info.competitors
    scored = scores[scores["status"] == "ok"]
    beside = (*_failures(run), *_superseded(run), *_changed_tables(run), *_stopping(run), *map(str, run.info.notes))
    yield from (Note("verdict", text) for text in beside)
    if warned := len(scored.dropna(subset="message").drop_duplicates(keys(scores))):
        yield Note("verdict", f"The pair checks warn about {counted(warned, 'clip')}. Such clips still count.")
    yield from (Note("inputs", n.text, n.dataset) for n in (*run.corpus.info.all_notes, *run.info.added_notes))
    yield from (Note("left out", text) for text in left_out(run))
    yield from (Note("pairs", text) for text in on_pairs(run))
    for key in scored["competitor"].unique():
        yield from (Note("predictors", f"{key}: {caveat}") for caveat in about[key].caveats)
    steps = scored.dropna(subset="conversions")
    steps = steps.assign(step=steps["conversions"].astype(str).str.split("; ")).explode("step")
    for step, own in steps.groupby("step", sort=False):
        who = own["competitor"].unique()
        only = "" if len(who) == scored["competitor"].nunique() else f", for {listing(who)}"
        clips = own["clip"].unique()
        yield Note("conversions", f"{counted(len(clips), 'clip')} ({few(clips, 2)}){only}: {step}.")
    for method, own in scored.groupby("cost_method", sort=False):
        yield Note("cost", f"{few(own['competitor'].unique(), 30)}: {method}.")
    if len(machines := without_hosts(scored["machine"]).unique()):
        yield Note("cost", f"Measured on {few(machines)}. A cached result keeps the runtime measured when it ran.")
