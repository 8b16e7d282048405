"""How often the verdict names the true winner, how often it names one in a tie, and how soon it can stop."""

import contextlib
import io
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import avt
import numpy as np
import pandas as pd
from scipy import optimize, stats

import benchkit
from benchkit.options import Options
from benchkit.running import early
from benchkit.workers.pool import open_pool

SIX = ["vmaf", "psnr", "ssim", "ms_ssim", "vif_scale0", "vif_scale3"]
FOUR = SIX[:4]
BVI_DVC_SOURCES = 193
MOST_FOLLOWED_UP = 200


def analysed(clips, metrics):
    """The verdict ranks by SROCC, which no mapping changes, so the quickest one is used."""
    return benchkit.analyze(clips[["source", "mos", *metrics]], mapping="linear")


def of_six(population, sources, random):
    return analysed(avt.drawn(population, sources, random), SIX).verdict.winner == "vmaf"


def wins(population, count):
    for sources in (6, 9, 17):
        share = np.mean(avt.trials(partial(of_six, population, sources), count))
        print(f"VMAF named the winner of six metrics at {sources} sources: {share:.1%}", flush=True)


def shuffled(metrics, population, sources, random):
    """The metrics' ranks, dealt anew among them on each source, so that none is the better."""
    clips = avt.drawn(population.assign(**population[metrics].rank()), sources, random)
    for rows in clips.groupby("source").indices.values():
        clips.loc[rows, metrics] = clips.loc[rows, random.permutation(metrics)].to_numpy()
    return clips, metrics


def noisy(deviation, population, sources, random):
    clips = avt.drawn(population, sources, random)
    return clips.assign(vmaf=clips["vmaf"] + random.normal(0, deviation, len(clips))), ["vmaf", "psnr"]


def kinds_of_tie(population):
    many = pd.concat([population] * 500)
    noise = np.random.default_rng(0).normal(size=len(many))
    of_psnr = stats.spearmanr(population["psnr"], population["mos"])[0]
    deviation = optimize.brentq(lambda d: stats.spearmanr(many["vmaf"] + d * noise, many["mos"])[0] - of_psnr, 0, 80)
    return {
        "two swapped": partial(shuffled, SIX[:2], population),
        "four permuted": partial(shuffled, FOUR, population),
        "noisy VMAF against PSNR": partial(noisy, deviation, population),
    }


def in_tie(make, sources, random):
    return analysed(*make(sources, random)).verdict.winner is not None


def ties(population, count):
    for name, make in kinds_of_tie(population).items():
        shares = {n: np.mean(avt.trials(partial(in_tie, make, n), count)) for n in (6, 9, 17, 40)}
        print(f"A winner in a tie ({name}):", ", ".join(f"{s:.1%} at {n}" for n, s in shares.items()), flush=True)


def with_noise(clips, random):
    analysis = benchkit.analyze(clips.assign(**{"vmaf-neg": clips["vmaf-neg"] + random.normal(0, 0.05, len(clips))}))
    bounds = analysis.estimates.set_index(["competitor", "statistic"]).loc["vmaf-neg", ["low", "high"]]
    return analysis.verdict.winner, bounds.loc[["srocc", "plcc"]].stack()


def demo(_population, count):
    keys = ["vmaf-neg", "vmaf-v1", "psnr", "ssim", "ms-ssim", "xpsnr"]
    scores = benchkit.run(demo=True, competitors=keys).scores
    clips = scores.pivot_table("score", ["clip", "source"], "competitor").reset_index()
    winners, bounds = zip(*avt.trials(partial(with_noise, clips), count), strict=True)
    moved = np.ptp(np.array(bounds), axis=0).max()
    print(f"The demo with noise: vmaf-neg wins {winners.count('vmaf-neg')} of {count}; a bound moves by {moved:.4f}")


def followed_up(population, pair, random):
    """The estimate from nine sources that leave the pair open, and whether as many sources as it says settle it."""
    first = avt.drawn(population, 9, random)
    verdict = analysed(first, pair).verdict
    needed = verdict.sources_needed or np.inf
    if verdict.winner or needed > MOST_FOLLOWED_UP:
        return np.nan if verdict.winner else needed, np.nan
    more = avt.drawn(population, needed - 9, random)
    both = pd.concat([first, more.assign(source="more " + more["source"])], ignore_index=True)
    return needed, analysed(both, pair).verdict.winner is not None


def needed(population, count):
    for pair in (["vmaf", "psnr"], ["vmaf", "vif_scale3"], ["vif_scale3", "vif_scale0"], ["ssim", "psnr"]):
        gap = analysed(population, pair).overall.difference(*pair).difference
        found = pd.DataFrame(avt.trials(partial(followed_up, population, pair), count), columns=["needed", "settled"])
        said, settled = found["needed"].dropna(), found["settled"].dropna()
        print(
            f"{' and '.join(pair)}, {abs(gap):.3f} apart: open in {len(said)} trials, with a median estimate of "
            f"{said.median():.0f}. It was followed up in {len(settled)}, and settled {settled.mean():.0%} of them.",
            flush=True,
        )


def stopped(make, random):
    """`--until-decided` on scores that exist: the share of the jobs that it asks for, and its winner."""
    whole = analysed(*make(BVI_DVC_SOURCES, random)).run
    verdicts = []

    def result(clips, stopping):
        return replace(whole.of_clips(clips), info=whole.info.model_copy(update={"stopping": stopping}))

    def look(so_far):
        verdicts.append(benchkit.analyze(so_far).verdict)
        return verdicts[-1].is_settled, ""

    options = Options.of(seed=int(random.integers(2**31)))
    clips = whole.corpus.clips
    draft = SimpleNamespace(corpus=whole.corpus)
    runner = SimpleNamespace(draft=draft, options=options, score=lambda _pool, rows: clips.loc[rows], result=result)
    with open_pool(options) as pool, contextlib.redirect_stderr(io.StringIO()):
        used = early.run(runner, pool, look).corpus.clips
    return len(used) / len(clips), verdicts[-1].winner


def clear_contest(population, sources, random):
    return avt.drawn(population, sources, random), FOUR


def stopping(population, count):
    shares, winners = zip(*avt.trials(partial(stopped, partial(clear_contest, population)), count), strict=True)
    print(f"VMAF against three: {np.mean(shares):.1%} of the jobs; right in {winners.count('vmaf')} of {count}")
    for name, make in kinds_of_tie(population).items():
        shares, winners = zip(*avt.trials(partial(stopped, make), count), strict=True)
        named = 1 - winners.count(None) / count
        print(
            f"A tie ({name}), with all the looks: a winner in {named:.1%}; {np.mean(shares):.0%} of the jobs",
            flush=True,
        )


if __name__ == "__main__":
    avt.simulation(__doc__, {"wins": wins, "ties": ties, "demo": demo, "needed": needed, "stopping": stopping})
