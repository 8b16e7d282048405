"""What a report costs, beside another commit of this repository. It needs no data."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from usage import watched

ROOT = Path(__file__).resolve().parents[1]


def cost(checkout, words):
    """Seconds on the clock and on the processors, and the peak of resident memory, over all of its processes."""
    environment = os.environ | {
        "PYTHONPATH": str(checkout),
        "BENCHKIT_CACHE_DIR": str(Path("cache").absolute() / checkout.name),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    cpu_s, peak_mb = watched([sys.executable, "-m", "benchkit", *words], 0.1, environment)
    return time.perf_counter() - start, cpu_s, peak_mb


def side_by_side(title, words, other, rounds):
    costs = {other: [], ROOT: []}
    for _ in range(rounds + 1):
        for checkout, found in costs.items():
            found.append(cost(checkout, [word.format(out=f"out/{checkout.name}") for word in words]))
    medians = [[statistics.median(each) for each in zip(*found[1:], strict=True)] for found in costs.values()]
    table = pd.DataFrame(medians, [other.name, "this checkout"], ["seconds", "CPU seconds", "peak MB"])
    table.loc["ratio"] = table.iloc[1] / table.iloc[0]
    print(title, table.round(2).to_string(), sep="\n", flush=True)


def made_up(clips, sources, metrics):
    random = np.random.default_rng(0)
    source, quality = np.arange(clips) % sources, random.uniform(0, 1, clips)
    table = {"clip": range(clips), "source": source, "mos": 1 + 4 * quality, "mos_std": 0.7, "n_ratings": 24}
    for number in range(metrics):
        noise = random.normal(0, 0.02 + number / (3 * metrics), clips) + random.normal(0, 0.05, sources)[source]
        table[f"metric{number}"] = np.tanh((1 + number % 3) * (quality + noise - 0.4))
    pd.DataFrame(table).to_csv("table.csv", index=False)
    return "table.csv"


def demo(other, rounds):
    side_by_side("The demo's report, with every score cached", ["report", "--demo", "--out", "{out}"], other, rounds)


def wide(other, rounds):
    words = ["report", "--scores", made_up(1000, 36, 67), "--out", "{out}"]
    side_by_side("A report on 1,000 clips and 67 metrics", words, other, rounds)


def long(other, rounds):
    side_by_side("`analyze` on 10,000 clips and 20 metrics", ["analyze", made_up(10_000, 500, 20)], other, rounds)


if __name__ == "__main__":
    parts = {"demo": demo, "wide": wide, "long": long}
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    flags.add_argument("--against", default="8bdf29b", help="a commit; by default the first release")
    flags.add_argument("--rounds", type=int, default=3, help="after one that fills the caches")
    args = flags.parse_args()
    with tempfile.TemporaryDirectory() as work:
        other = Path(work, args.against)
        other.mkdir()
        archive = subprocess.run(["git", "archive", args.against], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "x"], cwd=other, input=archive, check=True)
        os.chdir(work)
        for part in args.parts:
            parts[part](other, args.rounds)
