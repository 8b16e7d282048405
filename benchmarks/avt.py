"""The population that the simulations draw from: the 17 sources of AVT-VQDB-UHD-1, with its four tests stacked.

The ratings are by Rao, Göring, Robitza, Feiten and Raake (ISM 2019), and are published at
github.com/Telecommunication-Telemedia-Assessment/AVT-VQDB-UHD-1. No video is needed. Run as a script on a clone of
that repository, this writes test1.csv to test4.csv, which `benchkit analyze` and the simulations read.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

TESTS = range(1, 5)
PUBLISHED = {
    "video_name": "clip",
    "src": "source",
    "MOS": "mos",
    "CI": "mos_ci95",
    "video_codec": "codec",
    "video_height": "height",
    "video_frame_rate": "fps",
    "video_bitrate": "kbps",
    "psnr_score": "psnr",
    "ssim_score": "ssim",
    "msssim_score": "ms_ssim",
    "vifp_0_score": "vif_scale0",
    "vifp_3_score": "vif_scale3",
    "adm2_score": "adm2",
    "vmaf_score": "vmaf",
    "niqe_value": "niqe",
}


def tidy(clone, test):
    metadata, scores, opinions = (
        pd.read_csv(clone / f"test_{test}/{name}.csv") for name in ("metadata", "objective_scores", "mos_ci")
    )
    clips = metadata.merge(scores, on=["src", "video_name"]).merge(opinions, on=["src", "video_name"])
    clips = clips[list(PUBLISHED)].rename(columns=PUBLISHED)
    # Later tests cut the first test's footage to eight seconds. It is still the same source.
    return clips.assign(source=clips["source"].str.removesuffix("_8s"))


def stacked(folder):
    paths = [Path(folder, f"test{test}.csv") for test in TESTS]
    if not all(path.is_file() for path in paths):
        raise SystemExit(
            f"{folder} lacks test1.csv to test4.csv. `python benchmarks/avt.py --help` says how to make them."
        )
    return pd.concat(map(pd.read_csv, paths), ignore_index=True).drop(columns="clip")


def drawn(population, sources, random):
    """The clips of so many sources, drawn with replacement. Each draw counts as a source of its own."""
    members = list(population.groupby("source").indices.values())
    chosen = [members[index] for index in random.integers(len(members), size=sources)]
    names = np.repeat([f"s{number:04}" for number in range(sources)], [len(rows) for rows in chosen])
    return population.iloc[np.concatenate(chosen)].assign(source=names).reset_index(drop=True)


def trials(trial, count):
    """What `trial(random)` gives for each of so many seeds."""
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(trial, map(np.random.default_rng, range(count)), chunksize=10))


def simulation(about, parts):
    """The command line of a script with several parts, each a function of the population and the number of trials."""
    flags = argparse.ArgumentParser(description=about)
    flags.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    flags.add_argument("--ratings", type=Path, default=".", help="the folder with test1.csv to test4.csv; see avt.py")
    flags.add_argument("--trials", type=int, default=1000)
    args = flags.parse_args()
    population = stacked(args.ratings)
    for part in args.parts:
        parts[part](population, args.trials)


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("clone", type=Path)
    clone = flags.parse_args().clone
    for test in TESTS:
        tidy(clone, test).to_csv(f"test{test}.csv", index=False, mode="x")
