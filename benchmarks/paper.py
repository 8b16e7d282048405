"""The paper study's own intervals and tests: how often they hold the truth, and how often they show a lead in a tie."""

import json
from functools import partial
from pathlib import Path
from unittest import mock

import avt
import pandas as pd
from intervals import METRICS, SIZES
from verdicts import shuffled

import benchkit
from benchkit import notebook

STUDY = Path(__file__).parents[1] / "notebooks/studies/paper.ipynb"
STATISTICS = ["krocc", "rmse_star", "outlier_ratio", "auc_ds", "auc_bw"]


def evaluate(clips, metrics):
    """The study's figures and tests. Its cells run only as far as its methods."""
    analysis = benchkit.analyze(clips[["source", "mos", "mos_ci95", *metrics]])
    variables = {}
    with mock.patch.multiple(notebook, start=mock.DEFAULT, last_analysis=lambda _: analysis):
        for cell in json.loads(STUDY.read_bytes())["cells"]:
            if cell["cell_type"] == "code" and "evaluate" not in variables:
                exec("".join(cell["source"]), variables)
    figures, pairs = variables["evaluate"](variables["sets"][""], STATISTICS)
    return figures.set_index(["statistic", "competitor"]), pairs.set_index("statistic")


def holds(population, truth, sources, random):
    found, _ = evaluate(avt.drawn(population, sources, random), METRICS)
    true = truth.reindex(found.index)
    return (found["low"] <= true) & (true <= found["high"])


def coverage(population, count):
    truth = evaluate(population, METRICS)[0]["value"]
    print(f"Coverage in % over {count} trials: the least and the most over three predictors")
    for sources in SIZES:
        held = pd.concat(avt.trials(partial(holds, population, truth, sources), count), axis=1)
        shares = (100 * held.mean(axis=1)).groupby("statistic", sort=False)
        print(f"{sources} sources", shares.agg(["min", "max"]).round(1).to_string(), sep="\n")


def shows_lead(population, sources, random):
    _, pairs = evaluate(*shuffled(METRICS[:2], population, sources, random))
    return pairs["p"] <= 0.05


def ties(population, count):
    print(f"A lead is shown in a tie of two, in % of {count} trials")
    for sources in SIZES:
        shown = pd.concat(avt.trials(partial(shows_lead, population, sources), count), axis=1)
        print(f"{sources} sources", (100 * shown.mean(axis=1)).round(1).to_string(), sep="\n")


if __name__ == "__main__":
    avt.simulation(__doc__, {"coverage": coverage, "ties": ties})
