"""What a reader must know before trusting the numbers."""

from collections.abc import Iterator

import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.stats.agreement import FEWEST_CLIPS, KRASULA_CLIPS
from benchkit.stats.mappings import PARAMETERS
from benchkit.stats.uncertainty import FEWEST_SOURCES
from benchkit.wording import counted, few


def about_competitors(comparison: Comparison) -> Iterator[str]:
    sample, table, about = comparison.sample, comparison.table, comparison.run.info.competitors
    target = sample.target
    for key in comparison.compared:
        count, srocc = table.loc[key, "n_clips"], table.loc[key, "srocc"]
        if count >= FEWEST_CLIPS and sample.scores[key].nunique() == 1:
            yield f"{key} is constant: it gives every clip the same score, so it has no correlation."
        elif srocc < 0:
            yield (
                f"{key} runs in the wrong direction (SROCC {srocc:.3f}), which a mapped PLCC hides. "
                "If its direction is declared wrongly, correct it with --lower-is-better or in its wrapper.toml."
            )
        if count < len(sample.clips):
            yield (
                f"{key} applies to {count} of the {len(sample.clips)} clips, so its row cannot be read against "
                "the others. Paired differences use the clips that both scored."
            )
        own = sample.outcomes[sample.outcomes["competitor"] == key]
        if about[key].kind == "in-encoder" and own["conversions"].astype(str).str.contains("scaled from").any():
            yield f"{key} sees only what the encoder was given, so the loss from scaling counts against it here."
    standing = (sample.target_sign * sample.all_truth).rank(pct=True)
    failed = sample.outcomes[sample.outcomes["status"] == "failed"]
    for key in sample.scores:
        places = standing[failed.loc[failed["competitor"] == key, "row"]].dropna()
        lowest = places.max() * standing.count() <= len(places) + 0.5 and 2 * len(places) < standing.count()
        if len(places) and (places.mean() <= 0.35 or lowest):
            yield (
                f"{key}'s failures fall on the worst clips ({len(places)}, on average at percentile "
                f"{100 * places.mean():.0f} of {target}). The statistics say nothing of how it does there."
            )
    if "vmaf" in target.lower() and (blind := [k for k in comparison.compared if about[k].kind == "no-reference"]):
        yield (
            f"VMAF is not what a no-reference predictor ({few(blind, 8)}) predicts. Agreement with {target} "
            "understates its accuracy; judge it against opinion scores."
        )


def about_sample(comparison: Comparison) -> Iterator[str]:
    sample, mapping = comparison.sample, comparison.options.mapping
    clips, count = sample.clips, len(sample.clips)
    if not count or not comparison.compared:
        return
    if not sample.has_sources:
        yield (
            "There is no source column, so clips were assumed independent. If several come from one source, "
            "the intervals are too narrow."
        )
    elif unnamed := clips["source"].isna().sum():
        yield f"{counted(unnamed, 'clip')} had no source, and such clips were assumed independent."
    if (units := sample.sources.nunique()) < FEWEST_SOURCES:
        what = "sources" if sample.has_sources else "clips"
        yield f"Too few {what} for an interval or a test: {units}, and {FEWEST_SOURCES} are needed."
    elif len(bare := comparison.ranking.index[comparison.ranking["srocc_ci"].isna()]):
        yield f"There is no interval for {few(bare)}: its correlation rests on too few sources."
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
    if "is_reference" in clips and (
        own := clips["is_reference"].astype(str).str.lower().isin(["true", "1", "1.0"]).sum()
    ):
        yield f"{own} of the clips are the references themselves, which raises every correlation."
    if count > KRASULA_CLIPS and sample.spread()[1] is not None:
        yield f"Krasula's AUCs use a seeded sample of {KRASULA_CLIPS} clips."


def about_costs(comparison: Comparison) -> Iterator[str]:
    timed = comparison.sample.outcomes.dropna(subset=["machine", "runtime_ms"])
    kinds: pd.Series = timed["machine"].astype(str).str.replace(r" \([^()]*\)$", "", regex=True)
    if kinds.nunique() > 1:
        shares = "; ".join(f"{count} jobs on {kind}" for kind, count in kinds.value_counts().items())
        yield (
            f"The runtimes come from unlike machines ({shares}), so their totals do not compare fairly. "
            "scores.csv names each job's machine."
        )


def callouts(comparison: Comparison) -> list[str]:
    return [*about_sample(comparison), *about_competitors(comparison), *about_costs(comparison)]
