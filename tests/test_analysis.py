"""Statistics and notes, on tables whose answer is known."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import benchkit
from benchkit.analysis import clips
from tests import support
from tests.support import compare, main, rows_of, strict_json, table, wrapper


def analysed(frame, **options):
    frame.to_csv("t.csv", index=False)
    return benchkit.analyze("t.csv", **options)


def verdict(comparison):
    return benchkit.Analysis(comparison.run, comparison.options, [comparison]).verdict


def callouts(comparison):
    return verdict(comparison).cautions


def one(frame, **options):
    (comparison,) = analysed(frame, **options).comparisons
    return comparison


@pytest.mark.parametrize("falling", [[], ["good"], ["mos"], ["good", "mos"]])
def test_the_drawn_curve_is_the_fitted_one(falling):
    frame = table()
    frame[falling] = 6 - frame[falling]
    analysis = analysed(frame, metrics=["good"], lower_is_better=falling)
    curve = analysis.curves.sort_values("score")
    on_curve = np.interp(frame["good"], curve["score"], curve["mapped"])
    assert on_curve == pytest.approx(analysis.predictions["mapped"], abs=1e-4)


def test_too_few_sources_give_no_interval():
    comparison = one(table(4))
    assert comparison.table[["plcc_ci", "srocc_ci"]].isna().all().all()
    assert "Too few sources" in callouts(comparison)[0]
    assert "too little data" in verdict(comparison).headline


def test_the_seed_deals_many_sources_into_blocks():
    frame = table().assign(source=lambda f: f["clip"])
    assert analysed(frame).rows() == analysed(frame).rows() != analysed(frame, seed=1).rows()


def test_a_constant_and_a_wrong_direction_are_called_out():
    frame = table().assign(flat=3.0, good=lambda f: -f["good"])
    comparison = one(frame)
    assert comparison.table.loc["flat", ["plcc", "srocc", "krocc"]].isna().all()
    assert comparison.table.loc["good", "srocc"] < -0.9 < 0.9 < comparison.table.loc["good", "plcc"]
    assert callouts(comparison)[1:] == ["flat is constant. That counts as a correlation of 0."]
    assert "good runs against mos" in verdict(comparison).headline
    assert one(frame, lower_is_better=["GOOD"]).table.loc["good", "srocc"] == -comparison.table.loc["good", "srocc"]


def test_failures_on_the_worst_clips_are_called_out():
    comparison = one(table().assign(poor=lambda f: f["poor"].where(f["mos"] > 1.5)))
    assert any("poor's failures fall on the worst clips" in line for line in callouts(comparison))
    assert list(comparison.table["n_clips"]) == [80, 80, (table()["mos"] > 1.5).sum()]


def test_a_no_reference_predictor_judged_against_vmaf_carries_a_caveat(manifest):
    wrapper("blind", 'answer "-$(checksum)"; [ -z "${ref:-}" ]', 'kind = "no-reference"\ndirection = "lower"')
    analysis = compare(manifest, "blind", target="vmaf")
    assert any("not what a no-reference predictor" in line for line in callouts(analysis.comparisons[0]))
    expected = stats.spearmanr(-rows_of(analysis, "blind")["score"], rows_of(analysis, "vmaf")["score"])[0]
    assert analysis.rows()[0]["srocc"] == pytest.approx(expected)


def test_dmos_in_either_direction():
    expected = one(table()).table["srocc"]
    falling = table().assign(dmos=lambda f: 6 - f.pop("mos"))
    for options in ({}, {"dmos": "lower"}, {"lower_is_better": ["dmos"]}):
        assert list(one(falling, **options).table["srocc"]) == pytest.approx(list(expected))
    assert list(one(table().rename(columns={"mos": "DMOS"})).table["srocc"]) == pytest.approx(list(expected))
    with pytest.raises(benchkit.InputError, match="--dmos"):
        one(falling.assign(twin=-falling["twin"]))


def test_groups_are_pooled_by_size_weighted_fisher_z_and_keep_their_sign():
    frame = table().assign(panel=np.repeat(["x", "y", "tiny"], [50, 27, 3]))
    frame["mos"] += 10 * (frame["panel"] == "y")
    frame["poor"] *= -1
    parts = [part for name, part in frame.groupby("panel") if name != "tiny"]
    comparison = one(frame, group="Panel", min_group=4, mapping="none")
    for name, correlate in (("srocc", stats.spearmanr), ("krocc", stats.kendalltau), ("plcc", stats.pearsonr)):
        z = [np.arctanh(correlate(part["poor"], part["mos"])[0]) for part in parts]
        assert comparison.table.loc["poor", name] == pytest.approx(np.tanh(np.average(z, weights=[50, 27])))
    assert set(comparison.table["n_clips"]) == {77}
    assert "3 of 80 clips had too small a group" in callouts(comparison)[0]


def test_a_smallest_group_with_no_groups_is_said_to_be_idle():
    assert callouts(one(table(), min_group=8)) == ["--min-group has no effect without --group."]
    assert one(table(), min_group=5).sample.notes == []


@pytest.mark.parametrize("size", [6, 12, 40])
def test_in_groups_a_perfect_ranking_beats_one_swap(size):
    ranks = np.arange(size, dtype=float)
    swapped = np.array([1, 0, *ranks[2:]])
    frame = pd.DataFrame({"source": np.repeat(list("abcdef"), size), "mos": np.tile(ranks, 6)})
    frame = frame.assign(clip=frame.index, perfect=frame["mos"] + 1, swaps=np.tile(swapped, 6))
    frame["once"] = frame["swaps"].where(frame["source"] == "a", frame["mos"])
    comparison = one(frame, group="source", mapping="linear")
    ranking = comparison.table.loc[comparison.order]
    assert list(ranking.index) == ["perfect", "once", "swaps"]
    assert ranking.loc["perfect", ["plcc", "srocc", "krocc"]].tolist() == [1, 1, 1]


def test_data_sets_are_never_pooled():
    both = pd.concat([table().assign(dataset="five"), table().assign(dataset="hundred", mos=lambda f: 20 * f["mos"])])
    five, hundred = analysed(both, metrics=["good"]).rows()
    assert (hundred["dataset"], hundred["plcc"], hundred["rmse"]) == (
        "hundred",
        pytest.approx(five["plcc"]),
        pytest.approx(20 * five["rmse"]),
    )


def test_the_breakdown_and_raw_errors():
    frame = table().assign(good=lambda f: f["good"] + (f["codec"] == "a"))
    comparison = one(frame, by=["codec"], same_scale=["good"], mapping="none")
    found = clips.breakdown(comparison).set_index(["competitor", "value"]).loc["good", "a"]
    part = frame[frame["codec"] == "a"]
    assert (found["srocc"], found["mean_error"]) == pytest.approx(
        (stats.spearmanr(part["good"], part["mos"])[0], (part["good"] - part["mos"]).mean())
    )
    assert comparison.table["bias"].dropna().to_dict() == pytest.approx({"good": (frame["good"] - frame["mos"]).mean()})


def test_a_metric_can_be_the_target_and_is_not_ranked_against_itself():
    assert list(one(table(), target="good").table.index) == ["twin", "poor"]
    assert list(one(table(), target="good", metrics=["mos"]).table.index) == ["mos"]


def test_runtimes_from_unlike_machines_are_called_out():
    long = table().melt(["clip", "source", "mos"], ["good", "poor"], "competitor", "score").assign(runtime_ms=5)
    assert callouts(one(long.assign(machine=["Xeon (a)", "Xeon (b)"] * 80))) == []
    assert "unlike machines" in callouts(one(long.assign(machine=["Xeon (a)", "EPYC (b)"] * 80)))[0]


def test_a_small_table_gives_the_values_worked_out_by_hand():
    frame = pd.DataFrame({"clip": list("abcde"), "mos": [1, 2, 3, 4, 5], "x": [1, 3, 2, 4, 7]})
    (row,) = benchkit.analyze(frame, mapping="linear", same_scale=["x"]).rows()
    expected = {
        "srocc": 1 - 6 * 2 / (5 * 24),  # Two clips are one place off.
        "krocc": (9 - 1) / 10,
        "plcc": 13 / (10 * 21.2) ** 0.5,
        "rmse": ((10 - 13**2 / 21.2) / 3) ** 0.5,
        "rmse_raw": (6 / 5) ** 0.5,
        "bias": 2 / 5,
        "max_error_raw": 2,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)


# How to spoil the table; then what `good` must have for its SROCC, the start of the headline, and the exit code.
DEGENERATE = {
    "one clip": (lambda f: f.head(1), None, "There is no verdict", 4),
    "four clips": (lambda f: f.head(4).assign(good=f["mos"] ** 2), 1, "No winner", 0),
    "constant target": (lambda f: f.assign(mos=3), None, "There is no verdict", 4),
    "no scores": (lambda f: f.assign(good=np.inf, twin=np.inf, poor=np.inf), None, "There is no verdict", 4),
    "no labels": (lambda f: f.assign(mos=f["mos"].head(1), good=f["good"][1:]), None, "There is no verdict", 4),
    "perfect": (
        lambda f: f.assign(good=2 * f["mos"], twin=2 * f["mos"]),
        1,
        "No winner: good and twin are level",
        0,
    ),
    "two values": (
        lambda f: f.assign(mos=f["mos"] // 3, good=f["mos"] // 3 + 1, twin=(f["source"] == "s0") * 1),
        1,
        "good wins",
        0,
    ),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_tables_give_honest_answers_in_every_section(name, tmp_path):
    spoil, srocc, headline, code = DEGENERATE[name]
    analysis = analysed(spoil(table(6)))
    for flags in (["--mapping", "cubic"], ["--mapping", "none"], []):
        assert main("analyze", "t.csv", "--out-json", "o.json", *flags).code == code
        good, _, _ = strict_json((tmp_path / "o.json").read_text())
        assert good["srocc"] == (srocc and pytest.approx(srocc))
    assert analysis.verdict.headline.startswith(headline)
    assert not re.search(r"\b(nan|None|inf)\b", support.first_screen(analysis) + support.small_print(analysis))


def test_a_statistic_of_ones_own_gets_the_interval_by_source():
    analysis = benchkit.analyze(table(), same_scale=["good"])
    rows, ours = analysis.predictions.query("competitor == 'good'"), analysis.estimates.query("competitor == 'good'")
    statistics = {
        "bias": (lambda rows: rows["raw_error"].mean(), "symmetric"),
        "srocc": (lambda rows: stats.spearmanr(rows["score"], rows["truth"])[0], "correlation"),
        "rmse_raw": (lambda rows: np.sqrt((rows["raw_error"] ** 2).mean()), "error"),
    }
    for name, (statistic, shape) in statistics.items():
        expected = ours.set_index("statistic").loc[name, ["value", "low", "high"]].to_dict()
        assert benchkit.estimate(rows, statistic, shape=shape).to_dict() == pytest.approx(expected)
    with pytest.raises(benchkit.InputError, match="source"):
        benchkit.estimate(rows.drop(columns="source"), len)


@pytest.mark.parametrize("seed", range(8))
def test_no_interval_is_impossible(seed):
    frame, random = table(6), np.random.default_rng(seed)
    turned = np.repeat(random.choice([-1, 1], 6, p=[0.7, 0.3]), 8)
    frame = frame.assign(poor=turned * frame["mos"], twin=frame["twin"].mask(frame["source"] == "s0", 40))
    analysis = benchkit.analyze(frame, group="source" if seed % 2 else None, mapping="linear")
    assert analysis.differences.query("statistic == 'srocc'")[["low", "high"]].abs().max(axis=None) <= 2
    assert analysis.estimates.query("statistic == 'rmse'")["high"].max() < 1.5 * frame["mos"].std()
    parts = analysis.source_leads.groupby("second")["lead"].sum()
    leads = analysis.differences.query("statistic == 'srocc' and first == 'good'").set_index("second")["difference"]
    assert parts.to_dict() == pytest.approx(leads.to_dict())


def test_a_breakdown_shows_where_a_stand_in_breaks_even_if_the_target_is_constant_there():
    frame = table().assign(mos=lambda f: f["mos"].mask(f["codec"] == "b", 5))
    frame["good"] = frame["mos"] + np.where(frame["codec"] == "b", 3, 0)
    frame.to_csv("t.csv", index=False)
    found = benchkit.analyze("t.csv", same_scale=["good"]).breakdown.query("competitor == 'good'")
    assert found[["value", "rmse_raw", "bias", "max_error_raw"]].to_numpy().tolist() == [["a", 0, 0, 0], ["b", 3, 3, 3]]
    assert re.search(
        r"good +codec +b +40 .* 3\.0", main("analyze", "t.csv", "--same-scale", "good", "--by", "codec").err
    )


def test_a_source_on_which_every_score_is_flat_is_named():
    frame = table()
    frame.loc[frame["source"] == "s3", ["good", "twin", "poor"]] = 2.0
    assert "No predictor tells the clips of s3 apart" in support.first_screen(benchkit.analyze(frame))
