"""A gate passes only what it has checked, and a declared direction holds wherever the scores go."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from benchkit import wording
from benchkit.store import folder as folders
from tests import support
from tests.support import compare

BOTH = ["old", "new"]


def ladders(seed=0, name="s", codecs=("h264", "hevc")):
    """The stand-in `old` errs by 2, and `new` by 1. The second codec needs 0.6 of the first one's bitrate."""
    random = np.random.default_rng(seed)
    levels = [[f"{name}{n}" for n in range(10)], codecs, [300, 600, 1200, 2400, 4800]]
    frame = pd.MultiIndex.from_product(levels, names=["source", "codec", "kbps"]).to_frame(index=False)
    ease = np.repeat(random.normal(0, 0.4, 10), 10) - np.log(np.where(frame["codec"] == codecs[0], 1, 0.6))
    vmaf = 100 / (1 + np.exp(-(np.log(frame["kbps"] / 900) + ease)))
    noise = random.normal(size=(2, len(frame)))
    clip = name + frame.index.astype(str)
    return frame.assign(clip=clip, vmaf=vmaf, old=vmaf + 2 * noise[0], new=vmaf + noise[1])


def outcomes(analysis):
    return {check["competitor"]: check["outcome"] for check in analysis.verdict.checks}


def sroccs(analysis):
    return analysis.table.set_index("competitor")["srocc"]


@pytest.mark.parametrize("gate", [{"tolerance": 4}, {"baseline": "old", "margin": 0.5}])
def test_a_competitor_that_was_not_measured_is_undecided(gate):
    first, second = ladders(), ladders(1, "t")
    assert benchkit.analyze([first, second], same_scale=BOTH, **gate).exit_code == 0
    for data in (first.assign(new=np.nan), [first, second.assign(new=np.nan)], [first, second.drop(columns="new")]):
        analysis = benchkit.analyze(data, same_scale=BOTH, **gate)
        assert (analysis.exit_code, outcomes(analysis)["new"]) == (6, "undecided")
        assert "new has no score for 100 of" in analysis.verdict.headline


def test_a_set_that_lacks_the_leader_does_not_disagree():
    details = benchkit.analyze([ladders(), ladders(1, "t").drop(columns="new")]).verdict.details
    assert details[-1] == "The leader is new in set 1; old in set 2."


def test_a_margin_keeps_its_unit():
    frame = ladders().assign(psnr=lambda f: f["old"] / 2)
    gate = {"same_scale": BOTH, "baseline": "old"}
    analysis = benchkit.analyze([frame, ladders(1, "t")], margin=1, **gate)
    assert (outcomes(analysis), analysis.exit_code) == ({"new": "pass"}, 0)
    assert "raw RMSE is shown to be no worse than that of old, within a margin of 1" in analysis.verdict.headline
    assert any("the margin is in points of vmaf: psnr" in note.text for note in analysis.all_notes)
    with pytest.raises(benchkit.InputError, match="would be in SROCC"):
        benchkit.analyze(frame, margin=1, metrics=["psnr"], **gate)
    notes = benchkit.analyze(frame.assign(new=frame["new"] + 12), rank_by="srocc", **gate).all_notes
    assert [note.is_weighty for note in notes if "new is shown to be worse than old" in note.text] == [True]


@pytest.mark.parametrize("rank_by", ["srocc", "plcc", "rmse"])
def test_a_reversed_model_does_not_pass_although_a_mapping_turns_it_round(rank_by):
    frame = ladders().assign(new=lambda f: 100 - f["new"])
    analysis = benchkit.analyze(frame, baseline="old", margin=0.01, rank_by=rank_by)
    assert outcomes(analysis) == {"new": "fail" if rank_by == "srocc" else "undecided"}
    assert [(doubt.kind, doubt.competitor) for doubt in analysis.verdict.doubts] == [("direction", "new")]


def test_a_lead_is_quoted_on_the_same_clips():
    frame = ladders()
    is_low = frame["vmaf"] <= 70
    frame = frame.assign(old=frame["old"].mask(is_low), new=frame["new"] + 30 * is_low)
    new, old = (np.sqrt(((frame[key] - frame["vmaf"])[~is_low] ** 2).mean()) for key in ("new", "old"))
    details = benchkit.analyze(frame, same_scale=BOTH, accept="gaps").verdict.details
    assert f"ahead of old by {old - new:.2f}" in " ".join(details)


@pytest.mark.parametrize("stated", [{"dmos": "lower"}, {"lower_is_better": ["dmos"]}, {}])
def test_a_stand_in_has_its_targets_direction(stated):
    frame = ladders()
    falling = frame.assign(dmos=100 - frame["vmaf"], old=100 - frame["old"], new=100 - frame["new"])
    found = benchkit.analyze(falling.drop(columns="vmaf"), same_scale=BOTH, goals=[20], **stated)
    expected = benchkit.analyze(frame, same_scale=BOTH, goals=[80])
    assert list(sroccs(found)) == pytest.approx(list(sroccs(expected)))
    assert found.choices["clip"].equals(expected.choices["clip"])
    assert list(found.bd_rates["bd_rate"]) == pytest.approx(list(expected.bd_rates["bd_rate"]), nan_ok=True)
    assert found.to_rate()["clip_a"].equals(expected.to_rate()["clip_a"])


def test_what_was_declared_goes_with_the_scores():
    frame = ladders()
    theirs = frame.assign(loss=-frame["old"]).drop(columns="old")
    before = benchkit.analyze(theirs, lower_is_better="loss", same_scale="new", out="theirs")
    added = benchkit.analyze(frame.drop(columns="new"), add_scores="theirs")
    assert sroccs(added)["loss"] == sroccs(benchkit.analyze(before.scores))["loss"] == sroccs(before)["loss"] > 0.9
    assert added.overall.stand_ins == ["new"]


def test_runs_that_disagree_on_a_direction_are_refused(manifest):
    metrics = [benchkit.metric(lambda ref, dis: dis.std(), name="mine", direction=end) for end in ("higher", "lower")]
    with pytest.raises(benchkit.InputError, match="disagree on whether a higher or a lower mine"):
        benchkit.analyze([compare(manifest, each).run for each in metrics])


@pytest.mark.parametrize("again", [{"scores": ladders(1)}, {"scores": "r", "mapping": "linear"}])
def test_a_report_does_not_stay_beside_other_results(again):
    benchkit.analyze(ladders(), out="r")
    with folders.replacing(Path("r"), ()) as draft:
        (draft / "report.html").write_text("the first")
    benchkit.analyze("r", out="r")
    assert Path("r/report.html").exists()
    benchkit.analyze(**again, out="r")
    assert (Path("r/report.html").exists(), Path("r/earlier-report.html").read_text()) == (False, "the first")


def test_the_anchor_and_a_repeated_encode():
    frame = ladders(codecs=("H.264/AVC", "HEVC"))[::-1]
    found = benchkit.analyze(pd.concat([frame, frame.head(1).assign(clip="again")])).bd_rates
    assert set(found["anchor"]) == {"H.264/AVC"}
    assert list(found.query("competitor == 'vmaf'")["bd_rate"]) == pytest.approx([-40] * 10, abs=0.5)
    analysis = benchkit.analyze([ladders(), ladders(1, "t", ("vp9", "av1"))], anchor="h264")
    assert [note.dataset for note in analysis.all_notes if "no BD-rates" in note.text] == ["set 2"]


def test_a_table_is_a_copy_and_a_cost_plot_needs_no_costs():
    analysis = benchkit.analyze(ladders())
    table = analysis.table
    table["plcc"] = 0
    assert (analysis.table["plcc"] > 0.9).all()
    assert analysis.table["dataset"].isna().all()
    assert benchkit.plots.frontier(analysis) is None


def test_sources_with_no_score_are_no_evidence():
    frame = ladders()
    frame.loc[frame["source"] > "s5", BOTH] = np.nan
    assert benchkit.analyze(frame).verdict.n_sources == 6


def test_a_check_says_how_many_clips_the_baseline_scored():
    frame = ladders().assign(old=lambda f: f["old"].where(f["source"] < "s7"))
    verdict = benchkit.analyze(frame, baseline="old", margin=0.01, accept="gaps").verdict
    assert verdict.headline.endswith("Gaps were accepted.")
    assert "old has no score for 30 of 100 clips" in verdict.cautions[0]


def test_a_set_in_which_two_are_level_has_no_leader():
    details = benchkit.analyze([ladders(), ladders(1, "t").assign(old=lambda f: f["new"])]).verdict.details
    assert "The leader is new in set 1; none in set 2." in details


def test_the_sources_that_a_check_needs_are_for_its_own_data_set():
    verdict = benchkit.analyze([ladders(), ladders(1, "t")], same_scale=BOTH, tolerance=2.1).verdict
    assert f"About {verdict.sources_needed:,} sources in each data set that leaves a check undecided" in verdict.outlook


@pytest.mark.parametrize(("bias", "outcome"), [(0, "pass"), (12, "fail")])
@pytest.mark.parametrize("chosen", [{"competitors": ["new"]}, {"metrics": ["new"]}])
def test_what_came_along_with_last_weeks_model_does_not_decide_its_check(bias, outcome, chosen):
    frame = ladders().drop(columns="old")
    frame.assign(ssim=np.random.default_rng(0).normal(frame["vmaf"], 30)).to_csv("week.csv", index=False)
    gate = {"same_scale": "new", "add_scores": "week.csv"} | chosen
    analysis = benchkit.analyze(frame.assign(new=frame["new"] + bias), baseline="new@week", margin=0.01, **gate)
    assert (outcomes(analysis), analysis.verdict.statistic) == ({"new": outcome}, "rmse_raw")
    assert "ssim came only with the baseline's scores" in support.first_screen(analysis)
    assert outcomes(benchkit.analyze(frame, baseline="new", margin=0.01, **gate))["ssim"] == "fail"


def test_noise_neither_passes_nor_wins_against_a_baseline_that_runs_backwards():
    frame = ladders().assign(old=lambda f: -f["old"], new=np.random.default_rng(3).normal(size=100))
    analysis = benchkit.analyze(frame, baseline="old")
    assert (analysis.exit_code, analysis.verdict.winner) == (6, None)
    assert "old runs against vmaf. To turn it round, give --lower-is-better old" in analysis.verdict.headline


def test_a_constant_model_fails():
    assert outcomes(benchkit.analyze(ladders().assign(new=50.0), baseline="old", margin=0.01)) == {"new": "fail"}


def test_a_stand_in_that_loses_in_every_set_does_not_win_overall():
    sets = [frame.assign(new=frame["vmaf"] + 12) for frame in (ladders(), ladders(1, "t"))]
    analysis = benchkit.analyze(sets, same_scale=BOTH)
    assert [verdict.winner for verdict in (*analysis.verdicts, analysis.verdict)] == ["old", "old", None]
    assert "new is shown to have a higher raw RMSE than old in set 1 and set 2" in analysis.verdict.headline


def test_an_overall_headline_says_which_sets_it_rests_on():
    sets = [ladders(), ladders(1, "t").drop(columns="new"), ladders(2, "u").drop(columns="vmaf")]
    verdict = benchkit.analyze(sets).verdict
    assert verdict.winner is None
    assert "100 of 300 clips had no vmaf" in verdict.headline
    assert "new has no score for 100 of 200 clips, in set 2" in verdict.cautions[1]
    assert not any("old is not measured" in line for line in verdict.details)


def test_clips_in_small_groups_are_not_forgiven_in_silence():
    frame = ladders().assign(kind=lambda f: np.where(f.index < 20, f.index.astype(str), "usual"))
    analysis = benchkit.analyze(frame, same_scale=BOTH, tolerance=4, group="kind")
    assert (analysis.exit_code, "20 of 100 clips had too small a group" in analysis.verdict.headline) == (6, True)


def test_a_bound_just_below_0_keeps_its_sign():
    assert wording.amount(-0.00024, 3) == "-0.0002"


def test_a_slightly_negative_srocc_is_no_wrong_direction():
    frame = ladders()
    noise = np.repeat(np.random.default_rng(0).normal(size=(20, 10)), 10, axis=1)
    weak = next(each for each in noise if -0.2 < frame["vmaf"].corr(pd.Series(each), "spearman") < -0.1)
    notes = benchkit.analyze(frame.assign(weak=weak, old=np.random.default_rng(0).normal(-frame["old"], 20))).all_notes
    assert [note.text.split()[0] for note in notes if "wrong direction" in note.text] == ["old"]


def test_of_two_that_are_level_the_closer_stand_in_comes_first():
    frame = ladders().assign(old=lambda f: f["new"] + 12, psnr=lambda f: f["kbps"] * 1.0)
    assert benchkit.analyze(frame, same_scale=BOTH).verdict.leader == "new"


@pytest.mark.parametrize("other", ["refs/{}.y4m", "/data/{}.yuv"])
def test_footage_that_recurs_under_another_spelling_counts_once(other):
    first = ladders().query("source < 's4'")
    second = first.assign(source=first["source"].map(other.format))
    verdict = benchkit.analyze([first, second]).verdict
    assert (verdict.n_sources, verdict.winner) == (4, None)


def test_one_file_name_in_several_folders_is_not_one_source():
    first, second = (ladders(n, name).assign(source=lambda f: f["source"] + "/ref.yuv") for n, name in enumerate("st"))
    assert benchkit.analyze([first, second]).verdict.n_sources == 20


def test_the_same_reference_under_another_name_counts_once(manifest):
    first = compare(manifest, "ssim").run
    pd.read_csv(manifest).assign(source=lambda f: "copy of " + f["source"]).to_csv(manifest, index=False)
    analysis = benchkit.analyze([first, compare(manifest, "ssim").run])
    assert analysis.verdict.n_sources == 2
    assert "copy of bars = bars" in " ".join(support.notes(analysis))


def biased(seed=0, name="s"):
    """`new` has the better order, but reads 12 too high."""
    return ladders(seed, name).assign(new=lambda f: f["new"] + 12, old=lambda f: 2 * f["old"] - f["vmaf"])


def test_scores_carry_their_declared_scale_and_direction():
    analysis = benchkit.analyze(biased(), same_scale=BOTH, out="run")
    for scores in (analysis.scores, "run/scores.csv"):
        assert benchkit.analyze(scores).verdict.winner == analysis.verdict.winner == "old"
    benchkit.analyze(ladders().assign(new=lambda f: -f["new"]), lower_is_better="new", out="falling")
    assert benchkit.analyze("falling/scores.csv").verdict.leader == "new"


def test_an_overall_winner_by_srocc_is_said_to_be_a_biased_stand_in():
    sets = {name: biased(seed, name).assign(psnr=lambda f: np.log(f["kbps"])) for seed, name in enumerate("ab")}
    verdict = benchkit.analyze(sets, same_scale=BOTH).verdict
    assert verdict.winner == "new"
    assert "new is shown to have a higher raw RMSE than old in a and b" in verdict.headline


def test_added_scores_with_another_target_cannot_pass_a_gate():
    gate = {"metrics": ["new"], "baseline": "old", "margin": 0.01}
    added = ladders()[["clip", "vmaf", "old"]]
    assert benchkit.analyze(ladders().drop(columns="old"), add_scores=added, **gate).exit_code == 0
    analysis = benchkit.analyze(ladders().drop(columns="old"), add_scores=added.assign(vmaf=added["vmaf"] + 5), **gate)
    assert analysis.exit_code == 6
    assert "may be of other clips" in analysis.verdict.headline


def test_one_sets_target_is_not_checked_in_another():
    sets = [ladders(), ladders(1, "t").rename(columns={"vmaf": "mos"})]
    analysis = benchkit.analyze(sets, baseline="old", margin=0.01)
    assert (outcomes(analysis), analysis.exit_code) == ({"new": "pass"}, 0)


def test_an_overall_check_has_the_figures_of_the_worst_set():
    sets = [ladders(), ladders(1, "t").assign(new=lambda f: f["old"])]
    analysis = benchkit.analyze(sets, metrics=["new"], same_scale=["new"], tolerance=5)
    assert analysis.verdict.checks[0].value == analysis.verdicts[1].checks[0].value > 1.5


def test_added_scores_may_have_the_target_rounded():
    added = ladders()[["clip", "vmaf", "old"]].round({"vmaf": 0})
    assert benchkit.analyze(ladders().drop(columns="old"), add_scores=added, baseline="old").exit_code == 0


def test_another_data_set_never_merges_a_sets_own_sources(manifest):
    first = compare(manifest, "ssim", limit=3).run
    swapped = pd.read_csv(manifest).replace({"source": {"bars": "other", "fractal": "bars"}})
    swapped.to_csv(manifest, index=False)
    assert benchkit.analyze([first, compare(manifest, "ssim").run]).verdicts[1].n_sources == 2


def test_a_dataset_column_is_like_several_files():
    both = [ladders().assign(dataset=name, source=lambda f, name=name: f"{name}/" + f["source"]) for name in "ab"]
    assert benchkit.analyze(pd.concat(both, ignore_index=True)).verdict.n_sources == 10
