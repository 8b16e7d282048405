"""How often the 95% intervals hold the truth, and what they cost. Needs ../shared/data/ratings.

The population is the 17 sources of AVT-VQDB-UHD-1, its four tests stacked. Each trial draws sources from it
with replacement, and the truth is the statistic on the whole population.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit
from scipy.stats import pearsonr, spearmanr

import benchkit

RATINGS = Path(__file__).resolve().parents[2] / "shared/data/ratings"
METRICS = ("vmaf", "psnr", "ms_ssim")


def compare(clips):
    with tempfile.NamedTemporaryFile(suffix=".csv") as table:
        clips[["source", "mos", *METRICS]].assign(clip=range(len(clips))).to_csv(table.name, index=False)
        return benchkit.analyze(table.name).comparisons[0]


def trial(population, truth, sources, seed):
    drawn = np.random.default_rng([sources, seed]).integers(len(population), size=sources)
    found = compare(pd.concat(population[index].assign(source=n) for n, index in enumerate(drawn)))
    rows = []
    for statistic in ("plcc", "srocc"):
        for metric in METRICS:
            low, high = found.table.loc[metric, f"{statistic}_ci"]
            rows.append((statistic, metric, sources, low <= truth.loc[metric, statistic] <= high))
        for a, b in itertools.combinations(METRICS, 2):
            gap, true = found.against(a, statistic).loc[b], truth.loc[a, statistic] - truth.loc[b, statistic]
            rows.append((statistic, f"{a} - {b}", sources, gap["low"] <= true <= gap["high"]))
    return rows


def coverage(trials):
    stacked = pd.concat(pd.read_csv(RATINGS / f"avt_uhd1/test{n}.csv") for n in range(1, 5))
    population, truth = [part for _, part in stacked.groupby("source")], compare(stacked).table
    with ProcessPoolExecutor() as pool:
        each = [pool.map(partial(trial, population, truth, n), range(trials), chunksize=25) for n in (6, 17)]
        rows = [row for results in each for rows in results for row in rows]
    held = pd.DataFrame(rows, columns=["statistic", "of", "sources", "held"])
    print(f"Coverage in % over {trials} trials")
    print((100 * held.pivot_table("held", "of", ["statistic", "sources"], sort=False)).round(1))


def logistic(x, top, bottom, centre, width):
    return bottom + (top - bottom) / (1 + np.exp(-(x - centre) / abs(width)))


def scipy_loop(clips, metric, resamples):
    random, members = np.random.default_rng(0), list(clips.groupby("source").indices.values())
    scores, mos, values = clips[metric].to_numpy(), clips["mos"].to_numpy(), []
    for _ in range(resamples):
        rows = np.concatenate([members[n] for n in random.integers(len(members), size=len(members))])
        x, y = scores[rows], mos[rows]
        try:
            fitted, _ = curve_fit(logistic, x, y, [y.max(), y.min(), x.mean(), x.std()])
        except RuntimeError:
            continue
        values.append((pearsonr(logistic(x, *fitted), y)[0], spearmanr(x, y)[0]))
    return values


def speed():
    table = RATINGS / "avt_nvc/clips.csv"
    start = time.perf_counter()
    (comparison,) = benchkit.analyze(table, lower_is_better=["lpips"]).comparisons
    metrics, pairs = list(comparison.table.index), len(comparison.pairs)
    ours, start = time.perf_counter() - start, time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        for metric in metrics:
            scipy_loop(pd.read_csv(table), metric, 2000)
    theirs = time.perf_counter() - start
    print(f"avt_nvc, {len(metrics)} metrics and {pairs} differences: {ours:.2f} s")
    print(f"A scipy loop of 2,000 source resamples for each metric: {theirs:.0f} s ({theirs / ours:.0f} times as long)")


def scale():
    random = np.random.default_rng(0)
    source, quality = np.arange(10_000) // 20, random.uniform(0, 1, 10_000)
    table = {"clip": range(10_000), "source": source, "mos": 1 + 4 * quality, "mos_std": 0.7, "n_ratings": 24}
    for n in range(20):
        noise = random.normal(0, 0.02 + n / 60, 10_000) + random.normal(0, 0.05, 500)[source]
        table[f"metric{n}"] = np.tanh((1 + n % 3) * (quality + noise - 0.4))
    with tempfile.TemporaryDirectory() as work:
        pd.DataFrame(table).to_csv(Path(work, "large.csv"), index=False)
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "benchkit", "analyze", f"{work}/large.csv"], check=True, capture_output=True
        )
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"10,000 clips with 20 metrics: {time.perf_counter() - start:.0f} s, peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("parts", nargs="*", default=["scale", "speed", "coverage"], help="scale, speed or coverage")
    flags.add_argument("--trials", type=int, default=1000)
    args = flags.parse_args()
    for part in args.parts:
        {"scale": scale, "speed": speed, "coverage": partial(coverage, args.trials)}[part]()
