"""--require, --check-by, and where in the range of quality a stand-in breaks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchkit
from benchkit.requirement import Requirement
from tests import support
from tests.support import main
from tests.test_gates import ladders

RANGES = ["below 40", "40 to 70", "70 to 90", "90 or more"]


def bad_when_low():
    """`new` is off by 4 below VMAF 40, and by about 0.3 elsewhere."""
    frame = ladders().drop(columns="old")
    frame["vmaf"] = frame["vmaf"] * 1.1
    return frame.assign(new=frame["vmaf"] + 4 * (frame["vmaf"] < 40) + 0.3 * np.sin(frame.index))


def checked(frame, **options):
    analysis = benchkit.analyze(frame, same_scale=["new"], **options)
    return {(check.check, check.get("within")): check.outcome for check in analysis.verdict.checks}, analysis


@given(st.sampled_from(["<", "<=", ">", ">="]), st.floats(-1e6, 1e6), st.floats(-1e6, 1e6))
def test_a_requirement_means_what_it_says(sign, threshold, value):
    threshold = round(threshold, 6)
    requirement = Requirement.parse(f"Bias {sign} {threshold!r}")
    assert requirement.is_met_by(value) == eval(f"{value!r} {sign} {threshold!r}")
    assert requirement.excess(value) <= 0 or not requirement.is_met_by(value)


def test_every_number_of_the_summary_can_be_required():
    (row,) = benchkit.analyze(support.table(), metrics=["good"]).rows()
    texts = {"competitor", "status", "target", "mapping", "backend", "message"}
    names = {name for name in row if name not in texts and not name.endswith("_ci")}
    outcomes, _ = checked(bad_when_low(), require=[f"{name}>=-9" for name in names])
    assert {text[:-4] for text, _ in outcomes} == names
    assert outcomes["krocc>=-9", None] == outcomes["n_clips>=-9", None] == "pass"
    assert outcomes["rmse_star>=-9", None] == outcomes["frame_max_error_raw>=-9", None] == "undecided"


def test_a_check_goes_by_the_interval_if_there_is_one_and_else_by_the_value():
    (row,) = benchkit.analyze(bad_when_low(), same_scale=["new"]).rows()
    (low, high), worst = row["bias_ci"], row["max_error_raw"]
    expected = {
        f"bias<={high + 1e-6}": "pass",
        f"bias<={row['bias'] + 1e-6}": "undecided",
        f"bias<={low - 1e-6}": "fail",
        f"bias>={low - 1e-6}": "pass",
        f"max_error_raw<={worst}": "pass",
        f"max_error_raw<{worst}": "fail",
    }
    outcomes, analysis = checked(bad_when_low(), require=list(expected))
    assert ({text: outcome for (text, _), outcome in outcomes.items()}, analysis.exit_code) == (expected, 5)


def test_a_model_that_is_bad_only_at_low_quality_fails_only_there():
    assert checked(bad_when_low(), tolerance=3)[1].exit_code == 0
    outcomes, analysis = checked(bad_when_low(), tolerance=3, check_by=["vmaf:40,70,90"])
    assert [place for (_, place), outcome in outcomes.items() if outcome != "pass"] == ["vmaf is below 40"]
    assert analysis.verdict.headline == "new fails: its raw RMSE is shown to be above 3 where vmaf is below 40."
    assert "It passes on all the clips together and in 3 other conditions." in support.first_screen(analysis)
    assert benchkit.analyze(analysis.run).exit_code == 5
    outcomes, analysis = checked(bad_when_low(), tolerance=2.2, check_by=["vmaf:40"])
    assert outcomes["tolerance", None] == "undecided"
    assert analysis.verdict.outlook.startswith("A better predictor")
    assert checked([ladders().drop(columns="old"), bad_when_low()], tolerance=3, check_by="vmaf:40")[1].exit_code == 5


@pytest.mark.parametrize("gate", [{"tolerance": 9}, {"require": "max_error_raw<=9"}, {"baseline": "old", "margin": 9}])
@pytest.mark.parametrize("cut", ["vmaf:0", "codec"])
def test_an_empty_or_thin_condition_is_undecided(gate, cut):
    frame = ladders().assign(codec=lambda f: f["codec"].mask(f["source"] == "s0"))
    analysis = benchkit.analyze(frame, same_scale=["old", "new"], check_by=[cut], **gate)
    assert analysis.exit_code == 6
    assert {check.within for check in analysis.verdict.checks if check.outcome != "pass"} == {
        {"vmaf:0": "vmaf is below 0", "codec": "codec is (empty)"}[cut]
    }
    assert "more sources with clips where" in analysis.verdict.outlook


def test_accepting_gaps_does_not_pass_a_range_that_one_data_set_lacks():
    sets = [bad_when_low(), bad_when_low().query("vmaf >= 40")]
    assert checked(sets, tolerance=9, check_by="vmaf:40", accept="gaps")[1].exit_code == 6


@pytest.mark.parametrize("text", ["codec vmaf:40, 70", "codec,vmaf:40,70", "vmaf:70,40 codec", "vmaf:40,70,codec"])
def test_one_string_may_list_several_columns_and_checks(text):
    outcomes, _ = checked(bad_when_low(), require="PLCC>=0.1, SROCC>=0.1", check_by=text)
    places = {None, "codec is h264", "codec is hevc", "vmaf is below 40", "vmaf is 40 to 70", "vmaf is 70 or more"}
    assert set(outcomes) == {(check, place) for check in ("PLCC>=0.1", "SROCC>=0.1") for place in places}


def test_a_check_says_what_it_does_not_show():
    _, analysis = checked(bad_when_low(), require=["plcc>=0.9", "bias>=-1", "n_sources>=99"])
    assert "its PLCC after a logistic4 fit must be" in support.first_screen(analysis)
    assert any("bias is checked on one side only" in caution for caution in analysis.verdict.cautions)
    assert "has no interval" in analysis.verdict.outlook


def test_a_mapping_does_not_get_a_reversed_model_through_a_requirement():
    frame = ladders().drop(columns="old").assign(new=lambda f: 100 - f["new"])
    analysis = benchkit.analyze(frame, require=["plcc>=0.9"])
    assert (analysis.exit_code, [doubt.kind for doubt in analysis.verdict.doubts]) == (6, ["direction"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--require", "plc>=0.9"], "Did you mean 'plcc'?"),
        (["--require", "plcc"], "put it in quotes"),
        (["--require", "plcc>=nan"], "a sign and a number"),
        (["--require", ""], "nothing would be checked"),
        (["--require", "bias<=1"], "--same-scale"),
        (["--check-by", "codec"], "--check-by goes with"),
        (["--require", "plcc>=0.9", "--check-by", "codek"], "Did you mean 'codec'?"),
        (["--require", "plcc>=0.9", "--check-by", "source"], "Give --by source"),
        (["--by", "codec:1,2"], "codec is not a number"),
        (["--by", "vmaf:low"], "need numbers"),
    ],
)
def test_a_check_that_cannot_be_made_is_an_error(flags, message):
    ladders().to_csv("t.csv", index=False)
    done = main("analyze", "t.csv", *flags)
    assert done.code == 2
    assert message in done.err


def test_each_range_of_quality_has_its_lower_edge():
    frame = bad_when_low()
    frame.loc[:2, "vmaf"] = [40, 70, 90]
    analysis = benchkit.analyze(frame, same_scale=["new"])
    ranges = pd.cut(frame["vmaf"], [0, 40, 70, 90, np.inf], right=False, labels=RANGES)
    errors = (frame["new"] - frame["vmaf"]).groupby(ranges)
    found = analysis.by_quality.set_index("value")
    assert found["bias"].to_dict() == pytest.approx(errors.mean().to_dict())
    assert found["n_clips"].to_dict() == errors.size().to_dict()
    assert any("Its raw RMSE runs from" in line for line in analysis.verdict.details)


def test_a_score_is_cut_into_quartiles_and_a_setting_keeps_every_value():
    ladders().assign(crf=np.arange(100) % 20).to_csv("t.csv", index=False)
    found = benchkit.analyze("t.csv", metrics=["new"], by=["vmaf", "crf"]).breakdown.groupby("column")["n_clips"]
    assert found.agg(list).to_dict() == {"vmaf": [25] * 4, "crf": [5] * 20}
    assert "70 or more" in main("analyze", "t.csv", "--by", "vmaf:40,70").err


def test_the_first_screen_tells_of_scores_beyond_the_scale():
    frame = ladders().drop(columns="old").assign(new=lambda f: f["vmaf"])
    frame.loc[:3, ["vmaf", "new"]] = [100, 120]
    screen = support.first_screen(benchkit.analyze(frame, same_scale=["new"]))
    assert "new on 4 of 100 clips (raw RMSE 4.00; once clipped, 0.00)" in screen
