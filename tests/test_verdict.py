"""Who wins, is it good enough, is the new one worse, and what holds over several data sets."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import benchkit
from tests import support
from tests.support import compare, main, strict_json, table


def stand_ins(sources=8):
    """`close` errs by about 0.5, and `far` by about 4. `high` ranks just as `close` does, and reads 12.7 too high."""
    random, count = np.random.default_rng(1), 4 * sources
    vmaf = random.uniform(40, 99, count)
    close = vmaf + random.normal(0, 0.5, count)
    far = vmaf + np.repeat(np.resize([-4, 4], sources), 4) + random.normal(0, 1, count)
    names = {"clip": [f"c{n}" for n in range(count)], "source": np.repeat([f"s{n}" for n in range(sources)], 4)}
    return pd.DataFrame(names | {"vmaf": vmaf, "close": close, "far": far, "high": close + 12.7})


def checked(frame, *flags):
    """The exit code, and each competitor's outcome."""
    frame.to_csv("t.csv", index=False)
    done = main("analyze", "t.csv", "--out-verdict", "v.json", *flags)
    (verdict,) = strict_json(Path("v.json").read_text())
    return done.code, {check["competitor"]: check["outcome"] for check in verdict["checks"]}


def test_a_clear_lead_wins_and_an_open_rival_is_said_to_be_so_far_behind():
    won = benchkit.analyze(table(), metrics=["poor", "good"]).verdict
    assert (won.winner, won.ahead_of, won.undecided, won.sources_needed) == ("good", ["poor"], [], None)
    assert won.headline.startswith("good wins")
    analysis = benchkit.analyze(table())
    verdict, (rival,) = analysis.verdict, analysis.verdict.undecided
    gap = analysis.overall.difference(verdict.leader, rival).difference
    assert (verdict.winner, verdict.ahead_of, {verdict.leader, rival}) == (None, ["poor"], {"good", "twin"})
    assert f"{rival} ({gap:.3f} behind)" in verdict.headline
    assert verdict.sources_needed > verdict.n_sources == 10


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rank_by", ["srocc", "plcc", "rmse"])
def test_one_rule_decides_the_verdict_and_the_differences(seed, rank_by):
    frame, random = table(7 + 2 * seed), np.random.default_rng(seed)
    for name, deviation in (("near", 0.25), ("further", 0.35)):
        frame[name] = frame["mos"] + random.normal(0, deviation, len(frame))
    analysis = benchkit.analyze(frame, rank_by=rank_by, mapping="linear")
    verdict = analysis.verdict
    leads = analysis.differences.query("statistic == @rank_by and first == @verdict.leader")
    is_ahead = leads["high"] < 0 if rank_by == "rmse" else leads["low"] > 0
    assert list(leads["second"][is_ahead]) == list(leads["second"][leads["p"] <= 0.05]) == verdict.ahead_of
    assert list(leads["second"][~is_ahead]) == verdict.undecided


def test_a_tie_is_not_a_lead_and_five_sources_name_no_winner():
    assert benchkit.analyze(table().assign(twin=lambda f: 2 * f["good"])).verdict.winner is None
    verdict = benchkit.analyze(table(5), metrics=["good", "poor"]).verdict
    assert (verdict.winner, verdict.sources_needed) == (None, 6)
    assert "at least 6" in verdict.outlook


def test_predictors_that_all_run_the_wrong_way_name_no_winner_and_blame_the_target():
    analysis = benchkit.analyze(table().assign(mos=lambda f: -f["mos"]))
    assert analysis.verdict.winner is None
    assert "--lower-is-better mos" in analysis.verdict.headline


def test_stand_ins_are_ranked_by_raw_error_so_a_bias_loses():
    frame = stand_ins()
    analysis = benchkit.analyze(frame, same_scale=["close", "far", "high"])
    assert (analysis.verdict.statistic, analysis.verdict.winner) == ("rmse_raw", "close")
    rows = {row["competitor"]: row for row in analysis.rows()}
    assert rows["high"]["bias_ci"][0] < 12.7 < rows["high"]["bias_ci"][1]
    assert rows["far"]["max_error_raw"] == pytest.approx((frame["far"] - frame["vmaf"]).abs().max())
    biases = analysis.source_biases.query("competitor == 'far'")["bias"]
    assert list(biases) == pytest.approx(list((frame["far"] - frame["vmaf"]).groupby(frame["source"]).mean()))
    gap = analysis.differences.query("statistic == 'rmse_raw' and first == 'close' and second == 'far'")
    assert gap["difference"].item() == pytest.approx(rows["close"]["rmse_raw"] - rows["far"]["rmse_raw"])


def test_where_a_correlation_ranks_the_headline_still_tells_the_stand_ins_apart():
    verdict = benchkit.analyze(stand_ins(), same_scale=["close", "high"]).verdict
    assert verdict.statistic == "srocc"
    assert "close has a raw RMSE of 0.40, the closest of 2" in verdict.headline


def test_a_tolerance_is_decided_by_the_interval():
    frame, flags = stand_ins(), ["--same-scale", "close", "far", "--tolerance"]
    assert checked(frame, *flags, 2) == (5, {"close": "pass", "far": "fail"})
    assert checked(frame, *flags, 9) == (0, {"close": "pass", "far": "pass"})
    just_above = 1.01 * np.sqrt(((frame["far"] - frame["vmaf"]) ** 2).mean())
    assert checked(frame, *flags, just_above) == (6, {"close": "pass", "far": "undecided"})
    assert checked(stand_ins(3), *flags, 50) == (6, {"close": "undecided", "far": "undecided"})


def test_a_baseline_and_a_margin_gate_by_the_exit_code():
    assert checked(table(), "--baseline", "good") == (5, {"twin": "undecided", "poor": "fail"})
    assert checked(table(), "--baseline", "poor") == (0, {"good": "pass", "twin": "pass"})
    twins = table().drop(columns="poor")
    assert checked(twins, "--baseline", "good") == (6, {"twin": "undecided"})
    assert checked(twins, "--baseline", "good", "--margin", 0.03) == (0, {"twin": "pass"})
    errors = ["--same-scale", "close", "far", "high", "--baseline", "far"]
    assert checked(stand_ins(), *errors) == (5, {"close": "pass", "high": "fail"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tolerance": 1}, "there is none"),
        ({"margin": 0.1}, "goes with --baseline"),
        ({"baseline": "god"}, "Did you mean 'good'"),
        ({"baseline": "good", "metrics": ["good"]}, "no other competitor"),
        ({"rank_by": "rmse_raw"}, "needs every competitor on the scale"),
    ],
)
def test_a_gate_that_would_check_nothing_is_refused(options, cause):
    with pytest.raises(benchkit.InputError, match=cause):
        benchkit.analyze(table(), **options)


def test_one_rivals_gaps_change_nobody_elses_figures_and_are_told_at_the_top():
    frame = table()
    whole = benchkit.analyze(frame)
    gappy = benchkit.analyze(frame.assign(poor=frame["poor"].mask(frame["source"].isin(["s0", "s1"]))))
    assert gappy.rows()[:2] == whole.rows()[:2]
    shared = frame[~frame["source"].isin(["s0", "s1"])]
    expected = stats.spearmanr(shared["good"], shared["mos"])[0] - stats.spearmanr(shared["poor"], shared["mos"])[0]
    assert gappy.overall.difference("good", "poor").difference == pytest.approx(expected)
    assert "poor has no score for 16 of 80 clips" in support.first_screen(gappy)


def test_a_rival_that_skips_the_hard_clips_does_not_lead():
    frame = table()
    frame["easy"] = frame["twin"].where((frame["twin"] - frame["mos"]).abs() < 0.05)
    assert benchkit.analyze(frame).verdict.leader != "easy"


def test_added_scores_are_matched_by_clip_and_unmatched_rows_are_reported():
    frame = table()
    frame[["clip", "source", "mos", "good"]].to_csv("now.csv", index=False)
    earlier = frame[["clip", "poor", "twin"]].rename(columns={"poor": "good"}).iloc[::-1]
    earlier.replace({"c3": "stranger"}).to_csv("last week.csv", index=False)
    analysis = benchkit.analyze("now.csv", add_scores=["last week.csv"], baseline="good@last week")
    rows = {row["competitor"]: row for row in analysis.rows()}
    assert list(rows) == ["good", "good@last week", "twin"]
    kept = frame.drop(index=3)
    assert rows["good@last week"]["srocc"] == pytest.approx(stats.spearmanr(kept["poor"], kept["mos"])[0])
    assert all(name in support.first_screen(analysis) for name in ("stranger", "c3"))
    assert analysis.exit_code == 6


def test_last_weeks_run_joins_todays_and_stays_in_its_folder(manifest):
    compare(manifest, "ssim", out="old")
    analysis = compare(manifest, "ssim", add_scores=["old"], out="new")
    now, before = analysis.rows()
    assert (before["competitor"], before["srocc"]) == ("ssim@old", now["srocc"])
    assert benchkit.analyze("new").rows() == analysis.rows()


def test_several_data_sets_pool_correlations_and_count_a_source_once():
    first, second = table(8), table(6).drop(columns="twin").assign(mos=lambda f: 20 * f["mos"])
    first.to_csv("a_1.csv", index=False)
    second.assign(good=second["poor"], poor=second["good"]).to_csv("b.csv", index=False)
    analysis = benchkit.analyze(["a_1.csv", "b.csv"])
    board = analysis.leaderboard
    assert list(board) == ["a_1", "b", "overall"]
    z = np.arctanh(board.loc["good", ["a_1", "b"]].to_numpy(float))
    assert board.loc["good", "overall"] == pytest.approx(np.tanh(np.average(z, weights=[64, 48])))
    assert r"a\_1" in board.to_latex()
    assert "not measured" in board.to_latex()
    assert [(row["status"], row["n_failed"]) for row in analysis.rows() if row["competitor"] == "twin"][1] == (
        "not_measured",
        0,
    )
    assert [(row["dataset"], row["n_sources"]) for row in analysis.verdict_rows()] == [
        ("a_1", 8),
        ("b", 6),
        ("overall", 8),
    ]
    details = " ".join(analysis.verdict.details)
    assert "The leader is good in a_1; poor in b." in details
    assert "but behind it in" in details


def test_grouping_by_data_sets_with_different_metrics_still_compares():
    both = pd.concat(
        [table().assign(dataset="a").drop(columns="twin"), table().assign(dataset="b").drop(columns="poor")]
    )
    counts = {row["competitor"]: row["n_clips"] for row in benchkit.analyze(both, group="dataset").rows()}
    assert counts == {"good": 160, "poor": 80, "twin": 80}


def test_a_stand_in_that_costs_more_than_its_target_is_not_called_cheap():
    long = stand_ins().melt(["clip", "source"], ["vmaf", "close", "far"], "competitor", "score")

    def details(**milliseconds):
        analysis = benchkit.analyze(
            long.assign(runtime_ms=long["competitor"].map(milliseconds)), same_scale=["close", "far"]
        )
        assert dict(analysis.costs[["competitor", "ms_per_clip"]].to_numpy()) == milliseconds
        return " ".join(analysis.verdict.details)

    assert "saves no time over vmaf" in details(vmaf=100, close=90, far=5)
    assert "Cheaper" not in details(vmaf=100, close=90, far=5)
    assert "is cheaper than vmaf" in details(vmaf=100, close=20, far=5)


def test_a_competitor_that_skipped_the_hard_clips_passes_no_check():
    frame = stand_ins(12).drop(columns="high")
    frame["close"] = frame["close"].where(frame["vmaf"] > 60)
    assert checked(frame, "--same-scale", "close", "--tolerance", 2) == (6, {"close": "undecided"})
    assert checked(frame, "--same-scale", "close", "far", "--baseline", "far") == (6, {"close": "undecided"})


def test_options_about_a_metric_reach_its_added_namesake():
    frame = table().assign(good=lambda f: -f["good"])
    frame[["clip", "good"]].to_csv("old.csv", index=False)
    now, before = benchkit.analyze(frame, add_scores=["old.csv"], metrics=["good"], lower_is_better=["good"]).rows()
    assert now["srocc"] == before["srocc"] > 0.9


def test_a_weak_metric_does_not_lead_overall_just_because_every_set_has_it():
    sets = {"a": table(), "b": table().drop(columns=["good", "twin"])}
    assert benchkit.analyze(sets).verdict.leader in ("good", "twin")


def test_a_check_opens_with_its_outcome_and_the_worst_comes_first():
    frame = stand_ins()
    options = {"same_scale": ["close", "far", "high"]}
    headline = benchkit.analyze(frame, tolerance=2, **options).verdict.headline
    assert headline == (
        "high and far fail: their raw RMSE is shown to be above 2. close passes: its raw RMSE is shown to be at most 2."
    )
    headline = benchkit.analyze(frame, baseline="far", margin=0.5, **options).verdict.headline
    assert headline.startswith(
        "high fails: its raw RMSE is shown to be worse than that of far, beyond a margin of 0.5."
    )
    headline = benchkit.analyze(frame, metrics=["close"], same_scale=["close"], tolerance=0.5).verdict.headline
    assert headline == "close is undecided: its raw RMSE is not shown to be at most 0.5."


@pytest.mark.parametrize("gate", [{"tolerance": 1}, {"baseline": "close", "margin": 0.5}])
def test_a_failed_check_is_about_that_model_and_names_its_threshold_and_the_sources_that_broke_it(gate):
    frame = stand_ins(12)[["clip", "source", "vmaf", "close"]]
    frame["new"] = frame["close"] + frame["source"].map({f"s{n}": 4 + n / 3 for n in range(10)}).fillna(0)
    analysis = benchkit.analyze(frame, same_scale=["close", "new"], **gate, out="r")
    (verdict,) = strict_json(Path("r/verdict.json").read_text())
    (check,) = (check for check in verdict["checks"] if check["competitor"] == "new")
    assert (check["outcome"], check["threshold"]) == ("fail", gate.get("tolerance", 0.5))
    assert set(check["sources_beyond"]) == {f"s{n}" for n in range(10)}
    assert ("worst on s9" in check["message"], "new's raw RMSE" in verdict["details"][0]) == (True, True)
    for text in (support.first_screen(analysis), Path("r/summary.md").read_text(), main("analyze", "r").err):
        assert all(line in text for line in (verdict["headline"], "✗ FAIL", check["message"], *verdict["cautions"]))


@pytest.mark.parametrize("seed", range(6))
def test_a_headline_has_at_most_240_characters(seed):
    frame, random = stand_ins(), np.random.default_rng(seed)
    names = [f"{'a_long_name_' * random.integers(1, 9)}{number}" for number in range(2 + 2 * seed)]
    frame = frame[["clip", "source", "vmaf"]].assign(
        **{name: frame["vmaf"] + random.normal(0, random.uniform(0.5, 4), len(frame)) for name in names}
    )
    frame.loc[0, names[-1]] = np.nan
    for options in ({}, {"accept": "gaps"}, {"tolerance": 2, "baseline": names[0], "accept": "gaps"}):
        headline = benchkit.analyze(frame, same_scale=names, mapping="linear", **options).verdict.headline
        assert len(headline) <= 240
        assert ("Gaps were accepted" in headline) == ("accept" in options)


def test_the_overall_result_comes_first_and_hides_no_collapse():
    sets = {"a": table(), "b": table(), "c": table().assign(twin=lambda f: f["twin"].to_numpy()[::-1] + f["twin"] / 3)}
    analysis = benchkit.analyze(sets, mapping="linear", out="r")
    assert [pd.read_csv(f"r/{name}.csv")["dataset"][0] for name in ("estimates", "differences")] == ["overall"] * 2
    assert re.search(r"hides that twin has 0\.\d\d in c", " ".join(analysis.verdict.cautions))


def test_latex_keeps_names_as_text():
    frame = table().rename(columns={"good": "[ours]", "twin": "*star<|", "poor": "a_b%"})
    latex = benchkit.analyze(frame, mapping="linear").leaderboard.to_latex()
    assert all(name in latex for name in ("{[}ours]", r"{*}star\textless{}\textbar{}", r"a\_b\%"))


def test_an_unchanged_model_passes_and_does_not_lead():
    frame = stand_ins().assign(again=lambda frame: frame["close"])
    analysis = benchkit.analyze(frame, metrics=["close", "again"], baseline="again")
    assert analysis.verdict.headline.startswith("close passes")
    assert (analysis.exit_code, analysis.verdict.leader, analysis.verdict.winner) == (0, None, None)
    assert analysis.disagreements().empty


@pytest.mark.parametrize("gate", ["--tolerance", "--baseline"])
def test_a_gate_with_an_empty_value_does_not_pass(gate):
    stand_ins().to_csv("t.csv", index=False)
    assert main("analyze", "t.csv", gate, "").code == 2


def test_the_spread_between_sources_is_blamed_only_where_there_are_enough():
    details = [" ".join(benchkit.analyze(table(count), mapping="linear").verdict.details) for count in (3, 10)]
    assert [("Still open" in text, "varies too much" in text) for text in details] == [(True, False), (True, True)]
