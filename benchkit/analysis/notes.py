"""What a reader should know besides the numbers. Every warning, caveat and omission is a `Note`."""

import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchkit.analysis import checks, doubts
from benchkit.analysis.comparison import OF_RAW_ERRORS, Comparison
from benchkit.analysis.entrants import baseline_of, checked_by, entered, judged
from benchkit.analysis.verdict import Verdict
from benchkit.schema import Note
from benchkit.stats import krasula
from benchkit.stats.agreement import FEWEST_CLIPS
from benchkit.stats.mappings import PARAMETERS
from benchkit.stats.uncertainty import FEWEST_SOURCES
from benchkit.store.corpus import keys
from benchkit.store.run import Run
from benchkit.system import files
from benchkit.wording import STATISTICS, amount, confidence, counted, few, is_non_commercial, listing, printable

_UNSCORED = {
    "unavailable": "unavailable for",
    "failed": "failed on",
    "not_applicable": "does not apply to",
    "not_measured": "not measured on",
}
_LONGEST_CAUSE = 320
_MOST_CAUSES = 3  # On the first screen


def _weighty(kind: Any, texts: Iterable[str]) -> list[Note]:
    return [Note(text, kind, is_weighty=True) for text in texts]


def _beyond_scale(comparison: Comparison) -> Iterator[str]:
    """A stand-in is judged as it is, although clipping its scores could change the ranking or a check."""
    sample, findings = comparison.sample, []
    low, high = sample.ends
    for key in comparison.stand_ins if sample.truth.between(low, high).all() else ():
        scores = sample.scores[key].dropna()
        if count := (~scores.between(low, high)).sum():
            errors = (scores - sample.truth, scores.clip(low, high) - sample.truth)
            raw, clipped = (amount(OF_RAW_ERRORS["rmse_raw"](own), comparison.decimals("rmse_raw")) for own in errors)
            findings.append(
                f"{key} on {count:,} of {counted(len(scores), 'clip')} (raw RMSE {raw}; once clipped, {clipped})"
            )
    if findings:
        yield f"Scores outside the scale of {low} to {high} are judged as they are: {listing(findings, 12)}."


def _about_scores(comparison: Comparison, verdict: Verdict) -> Iterator[str]:
    sample = comparison.sample
    doubted = [doubt.competitor for doubt in verdict.doubts if doubt.kind == "direction"]
    standing = (sample.target_sign * sample.truth).rank(pct=True)
    is_scored = sample.scores.notna().any(axis=1)
    for key in comparison.compared:
        if len(flat := sample.constant_in(key)):
            where = f" where the {sample.group} is {few(flat)}" if sample.group else ""
            yield f"{key} is constant{where}. That counts as a correlation of 0."
        if comparison.runs_backwards(key) and key not in doubted:
            yield (
                f"{key} runs in the wrong direction (SROCC {comparison.estimate(key, 'srocc').value:.3f}), which a "
                f"mapped PLCC hides. If a lower {key} is better, give --lower-is-better {key}. The verdict is the same."
            )
        places = standing[is_scored & sample.scores[key].isna()]
        are_lowest = places.max() * len(standing) <= len(places) + 0.5 and 2 * len(places) < len(standing)
        if are_lowest or places.mean() <= 0.35:
            yield f"{key}'s failures fall on the worst clips. Its figures say nothing of how it does there."
    yield from _beyond_scale(comparison)
    by_source = sample.scores.groupby(sample.sources)
    is_flat = (by_source.nunique() == 1).all(axis=1) & (by_source.size() >= FEWEST_CLIPS)
    if comparison.compared and is_flat.any():
        yield f"No predictor tells the clips of {few(is_flat.index[is_flat], 3)} apart. Check that footage."


def _about_sample(comparison: Comparison) -> Iterator[str]:
    sample, mapping = comparison.sample, comparison.options.mapping
    clips, about = sample.clips, comparison.run.info.competitors
    if sample.target in about:
        yield f"The target, {sample.target}, is itself a predictor: agreeing with it is not agreeing with viewers."
        if blind := [key for key in comparison.compared if about[key].kind == "no-reference"]:
            yield f"{sample.target} is not what a no-reference predictor predicts. Judge {few(blind)} against viewers."
    bare = [key for key in comparison.order if not comparison.estimate(key, comparison.statistic).interval]
    if bare and not sample.n_unnamed:
        yield f"Too few sources for an interval of {few(bare)}: {FEWEST_SOURCES} are needed."
    if len(clips) >= FEWEST_CLIPS and sample.truth.nunique() == 1:
        yield f"The target {sample.target} is constant, so nothing can correlate with it."
    smallest = clips[sample.group].value_counts().min() if sample.group else len(clips)
    if smallest <= PARAMETERS[mapping]:
        yield f"With {counted(smallest, 'clip')}, {mapping} gives no PLCC or RMSE. Try --mapping none."
    elif smallest < 3 * PARAMETERS[mapping]:
        yield f"{mapping} is fitted to only {smallest} clips, which flatters PLCC and RMSE."
    if sample.group == "dataset" and clips["dataset"].nunique() > 1:
        yield "RMSE pools the errors of all the data sets, so it means nothing unless they share a scale."
    if mapping == "none" and (other := [key for key in comparison.compared if key not in comparison.stand_ins]):
        yield f"Unmapped RMSE is meaningful only on the scale of {sample.target}, which {few(other)} may not be on."
    if own := sample.is_reference.sum():
        yield f"{own} of the clips are the references themselves, which raises every correlation."
    if len(kinds := sample.machines.unique()) > 1:
        yield f"The runtimes come from unlike machines ({listing(kinds)}), so they do not compare fairly."


def _about_checks(comparison: Comparison) -> Iterator[str]:
    about, target = comparison.run.info.competitors, comparison.sample.target
    baseline, checked = baseline_of(comparison), judged(comparison)
    if earlier := [key for key in entered(comparison) if key not in (*checked, baseline)]:
        yield f"Not judged, as earlier versions: {listing(earlier)}. To judge one, name it in --competitors."
    for key in checked:
        if added_from := about[key].added_from:
            yield f"The scores of {key} that are checked are those in {Path(added_from).name}."
    for requirement in comparison.options.requirements:
        held = checks.held_to(comparison, requirement)
        if others := [key for key in checked if key not in held]:
            name = STATISTICS[requirement.statistic]
            yield f"Not checked by {name}, since it is not known to be on the scale of {target}: {listing(others)}."
    for name in ("bias", "frame_bias"):
        if len({each.sign[0] for each in comparison.options.requirements if each.statistic == name}) == 1:
            yield f"{name} is checked on one side only, so any error the other way passes. Require both >= and <=."
    if comparison.options.check_by and any(each.statistic.endswith("cc") for each in comparison.options.requirements):
        yield "Within a condition the clips differ less, which lowers a correlation even if the errors are no larger."
    if others := checks.beyond_margin(comparison):
        yield f"Not checked against {baseline}, since the margin is in points of {target}: {listing(others)}."
    for key in comparison.stand_ins if baseline in comparison.stand_ins else ():
        if checked_by(comparison, key) != "rmse_raw" and comparison.lead(str(baseline), key, "rmse_raw").low > 0:
            yield f"By raw RMSE, {key} is shown to be worse than {baseline}. Its check, by --rank-by, sees no bias."


def on_data_set(comparison: Comparison, verdict: Verdict) -> Iterator[Note]:
    sample = comparison.sample
    yield from sample.notes
    if comparison.compared:
        yield from _weighty("statistics", [*_about_scores(comparison, verdict), *_about_sample(comparison)])
    if comparison.options.has_checks:
        yield from _weighty("statistics", _about_checks(comparison))
    if len(sample.clips) > krasula.MOST_CLIPS and sample.spread():
        yield Note(f"Krasula's AUCs use a seeded sample of {krasula.MOST_CLIPS} clips.", "statistics")
    for kind in sample.machines.unique():
        yield Note(f"Measured on {kind}. A cached result keeps the runtime measured when it ran.", "cost")


def on_doubts(comparison: Comparison, verdict: Verdict) -> list[Note]:
    """What is in doubt, and what was accepted."""
    texts = list(dict.fromkeys(doubt.message for doubt in (*verdict.deciding_doubts, *verdict.doubts)))
    if "gaps" in comparison.options.accept:
        texts += [f"Accepted with --accept gaps: {finding}" for finding in doubts.gaps(comparison)]
    if count := comparison.sample.n_accepted:
        texts.append(f"Accepted with --accept pairs: {counted(count, 'pair')} that the checks would refuse.")
    return _weighty("statistics", texts)


def _by_message(rows: pd.DataFrame, run: Run) -> Iterator[tuple[str, str, str]]:
    """For each message, the commonest first: its competitors, its clips and the message."""
    messages = rows["message"].fillna("No reason is recorded.")
    for message, own in sorted(rows.groupby(messages, sort=False), key=lambda group: -len(group[1])):
        clips = own.drop_duplicates(keys(own))["clip"]
        where = "every clip" if len(clips) == len(run.corpus.clips) > 1 else few(clips, 3)
        yield few(own["competitor"].unique(), 8), where, message


def _left_out(run: Run) -> Iterator[Note]:
    """Why jobs gave no score. The causes of failures and refusals stand on the first screen too, in brief."""
    unscored = run.scores[run.scores["status"] != "ok"]
    is_refused = unscored["pair_check"] == "refused"
    causes = {"Refused, and scored by nobody:": unscored[is_refused]}
    causes |= {f"{{}}: {_UNSCORED[name]}": own for name, own in unscored[~is_refused].groupby("status")}
    for heading, rows in causes.items():
        is_failure = not run.is_imported and (rows["status"] == "failed").any()
        for number, (who, where, message) in enumerate(_by_message(rows, run)):
            is_weighty = is_failure and number < _MOST_CAUSES
            cause = textwrap.shorten(message.rstrip().rpartition("\n")[2], _LONGEST_CAUSE)  # A traceback ends with it.
            if is_weighty:
                yield Note(f"{heading.format(who)} {where}. {cause}", "left out", is_weighty=True)
            if not is_weighty or cause != message:
                yield Note(f"{heading.format(who)} {where}. {message}", "left out")
    scored = set(run.scores.loc[run.scores["status"] == "ok", "competitor"])
    if absent := [key for key in run.info.competitors if key not in scored]:
        yield Note(f"Not compared, for want of any score: {listing(absent)}.", "left out", is_weighty=True)
    yield from (Note(text, "left out") for text in run.corpus.info.passed_over)


def _limits(run: Run) -> Iterator[str]:
    """Where the run did less than the whole, or its inputs have moved on."""
    clips, stopping = run.corpus.clips, run.info.stopping
    frames = run.info.options.get("frames") or clips.get("frame_limit", pd.Series()).min()
    if pd.notna(frames):
        yield f"Frames were limited, to the first {frames:g} of a clip. Scores of whole clips may differ."
    if run.info.options.get("limit"):
        yield f"Only the first {counted(len(clips), 'clip')} took part (--limit)."
    if stopping and stopping.looks[1:]:
        yield f"To allow for {len(stopping.looks)} planned looks, each interval is {confidence(stopping.alpha)}."
    if stopping and stopping.used < stopping.looks[-1]:
        yield (
            f"The run stopped early, after {stopping.used} of {stopping.looks[-1]} sources taken in random order, "
            "because the answer was settled. That need not hold for a target that was chosen afterwards. "
            "Estimates at an early stop lean toward the winner."
        )
    for key, about in run.info.competitors.items():
        if about.wrong_when:
            yield f"An earlier release scored {key} here, and got it wrong {about.wrong_when}. Score such video again."
    for path, sha256 in run.tables_read.items():
        if path.is_file() and files.sha256(path) != sha256:
            is_labels = printable(path) == run.info.options.get("labels")
            remedy = "give --labels again" if is_labels else "build and score the corpus again"
            yield f"{printable(path.name)} has changed since it was read. To use what it holds now, {remedy}."


def on_run(run: Run, verdict: Verdict) -> Iterator[Note]:
    """The caveats of the leader, and of those that are checked, are weighty."""
    scored = run.scores[run.scores["status"] == "ok"]
    about = {key: run.info.competitors[key] for key in scored["competitor"].unique()}
    if run.corpus.info.demo:
        yield Note("This is a demo, on photographs set in motion. Base no decision on it.", is_weighty=True)
    yield from _left_out(run)
    if restricted := [key for key in about if is_non_commercial(about[key].licence)]:
        yield Note(f"Not licensed for commercial use: {listing(restricted)}.", "predictors", is_weighty=True)
    yield from _weighty("inputs", _limits(run))
    yield from run.notes
    warned = scored.dropna(subset="message")
    if count := len(warned.drop_duplicates(keys(warned))):
        yield Note(f"The pair checks warn about {counted(count, 'clip')}, which still count.", "pairs", is_weighty=True)
    yield from (Note(f"Warning for {where}: {message}", "pairs") for _, where, message in _by_message(warned, run))
    chosen = {check.competitor for check in verdict.checks} or {verdict.leader}
    for caveat in dict.fromkeys(caveat for each in about.values() for caveat in each.caveats):
        whose = [key for key in about if caveat in about[key].caveats]
        yield Note(f"{few(whose)}: {caveat}", "predictors", is_weighty=bool(chosen.intersection(whose)))
    steps = scored.assign(step=scored["conversions"].dropna().astype(str).str.split("; ")).explode("step")
    for step, own in steps.groupby("step", sort=False):
        who, clips = own["competitor"].unique(), own["clip"].unique()
        only = f", for {listing(who)}" if len(who) < len(about) else ""
        yield Note(f"{counted(len(clips), 'clip')} ({few(clips, 2)}){only}: {step}.", "conversions")
    for method, own in scored.groupby("cost_method", sort=False):
        yield Note(f"{few(own['competitor'].unique(), 30)}: {method}.", "cost")
