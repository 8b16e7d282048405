"""How often each 95% interval holds the truth, which is the statistic on the whole population."""

from functools import partial

import avt
import pandas as pd

import benchkit

METRICS = ["vmaf", "psnr", "ms_ssim"]
SIZES = (6, 17)


def with_stand_ins(population):
    """Each metric once more, mapped to MOS by its curve on the whole population."""
    predictions = benchkit.analyze(population[["source", "mos", *METRICS]]).predictions
    mapped = {f"mapped_{key}": own["mapped"].to_numpy() for key, own in predictions.groupby("competitor")}
    return population.assign(**mapped)


def figures(clips):
    """`value`, `low` and `high` of everything that has an interval, by statistic and by whose it is."""
    stand_ins = [f"mapped_{key}" for key in METRICS]
    plain = benchkit.analyze(clips[["source", "mos", *METRICS]])
    ladders = clips[["source", "mos", "codec", "height", "fps", "kbps", *stand_ins]]
    standing = benchkit.analyze(ladders, same_scale=stand_ins, goals=[3, 3.5, 4], mapping="none")
    raw = standing.estimates.query("statistic in ['rmse_raw', 'bias']")
    own = pd.concat([plain.estimates.dropna(subset="low"), raw, standing.choice_summary, standing.bd_summary])
    rows = [(row.statistic, row.competitor, row.value, row.low, row.high) for row in own.itertuples()]
    for comparison, keys, statistics in (
        (plain.overall, METRICS, ("srocc", "plcc", "rmse")),
        (standing.overall, stand_ins, ("rmse_raw",)),
    ):
        for statistic in statistics:
            for first, second in zip(keys, [*keys[1:], keys[0]], strict=True):
                gap = comparison.difference(first, second, statistic)
                rows.append((f"difference in {statistic}", first, gap.difference, gap.low, gap.high))
    found = pd.DataFrame(rows, columns=["statistic", "of", "value", "low", "high"])
    return found.assign(of=found["of"].str.removeprefix("mapped_")).set_index(["statistic", "of"])


def trial(population, truth, sources, random):
    found = figures(avt.drawn(population, sources, random)).dropna()
    true = truth.reindex(found.index)
    return (found["low"] <= true) & (true <= found["high"])


def coverage(population, count):
    population = with_stand_ins(population)
    truth = figures(population)["value"]
    columns = {}
    for sources in SIZES:
        held = pd.concat(avt.trials(partial(trial, population, truth, sources), count), axis=1).astype(float)
        by_statistic = (100 * held.mean(axis=1)).groupby("statistic", sort=False)
        columns[sources, "least"], columns[sources, "most"] = by_statistic.min(), by_statistic.max()
        columns[sources, "given"] = (100 * held.count(axis=1) / count).groupby("statistic", sort=False).min()
    print(f"Coverage in % over {count} trials, by the number of sources: the least and the most over three predictors")
    print("or pairs. `given` is the share of trials in which there was an interval.")
    print(pd.DataFrame(columns).round(1).to_string())


if __name__ == "__main__":
    avt.simulation(__doc__, {"coverage": coverage})
