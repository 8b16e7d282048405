"""A pass or a win is a claim about every clip that was asked for, so a doubt withholds it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from tests import support
from tests.support import compare, ffmpeg, main, pattern, strict_json, table, wrapper
from tests.test_gates import BOTH, ladders, outcomes

GATE = {"same_scale": BOTH, "tolerance": 4}


def doubts(analysis):
    return [(doubt.kind, doubt.competitor) for doubt in analysis.verdict.doubts]


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    """Twelve sources that differ in their hue."""
    folder = tmp_path_factory.mktemp("references")
    for number in range(12):
        pattern(folder / f"s{number:02}.y4m", "64x64", "-vf", f"hue=h={30 * number}:b={number / 10}", frames=3)
    return folder


def luma_error(ref, dis):
    return float(abs(ref - dis).mean())


def stand_in(function, name):
    """`luma_error` is the target, so that a test decides exactly how a stand-in errs."""
    return benchkit.metric(function, name=name, scale="luma_error", direction="lower")


def gated(corpus, *competitors, **options):
    target = benchkit.metric(luma_error, direction="lower")
    return benchkit.compare(corpus, competitors=competitors, target=target, tolerance=0.5, **options)


@pytest.mark.parametrize("missing", [1, 10])
def test_a_model_that_lacks_its_worst_clips_neither_passes_nor_wins(missing):
    frame = ladders()
    frame.loc[frame["vmaf"].nsmallest(missing).index, "new"] = np.nan
    analysis = benchkit.analyze(frame, **GATE)
    assert (outcomes(analysis), analysis.exit_code) == ({"new": "undecided", "old": "pass"}, 6)
    assert (analysis.verdict.leader, analysis.verdict.winner, doubts(analysis)) == ("new", None, [("gaps", "new")])
    assert f"new has no score for {missing} of 100 clips" in analysis.verdict.headline
    assert "--accept gaps" in analysis.verdict.headline
    assert analysis.verdict.sources_needed is None
    assert analysis.rows()[1]["rmse_raw"] < 2


def test_accepted_gaps_are_told_on_the_first_screen():
    frame = ladders().assign(new=lambda f: f["new"][5:])
    frame.to_csv("t.csv", index=False)
    flags = ["analyze", "t.csv", "--same-scale", *BOTH, "--tolerance", 4, "--out-verdict", "v.json"]
    assert main(*flags).code == 6
    (doubt,) = strict_json(Path("v.json").read_text())[0]["doubts"]
    assert list(doubt) == ["kind", "competitor", "message"]
    assert main(*flags, "--accept", "gaps").code == 0
    analysis = benchkit.analyze(frame, accept=["gaps"], **GATE)
    assert (analysis.verdict.winner, doubts(analysis)) == ("new", [])
    assert "--accept gaps: new has no score for 5 of 100 clips" in support.first_screen(analysis)


def test_clips_to_which_a_model_does_not_apply_are_gaps():
    long = ladders().melt(["clip", "source"], ["vmaf", "new"], "competitor", "score")
    is_skipped = (long["competitor"] == "new") & (long["source"] < "s4")
    long["status"] = np.where(is_skipped, "not_applicable", "ok")
    analysis = benchkit.analyze(long, same_scale="new", tolerance=4)
    assert (analysis.exit_code, doubts(analysis)) == (6, [("gaps", "new")])


def test_a_blank_target_is_everybodys_gap():
    analysis = benchkit.analyze(ladders().assign(vmaf=lambda f: f["vmaf"][30:]), **GATE)
    assert (analysis.exit_code, analysis.verdict.winner, doubts(analysis)) == (6, None, [("gaps", None)])
    assert "30 of 100 clips had no vmaf" in analysis.verdict.headline


def test_a_baselines_gaps_leave_its_check_undecided():
    analysis = benchkit.analyze(ladders().assign(old=lambda f: f["old"][3:]), same_scale=BOTH, baseline="old")
    assert (outcomes(analysis), doubts(analysis)) == ({"new": "undecided"}, [("gaps", "old")])


def test_a_rivals_gaps_withhold_the_win_only_if_they_could_overturn_it():
    frame = table().drop(columns="twin")
    few = benchkit.analyze(frame.assign(poor=frame["poor"][2:]))
    assert (few.verdict.winner, doubts(few)) == ("good", [("gaps", "poor")])
    most = benchkit.analyze(frame.assign(poor=frame["poor"].where(frame.index % 8 == 0)))
    assert most.overall.lead("good", "poor").low > 0
    assert (most.verdict.winner, most.verdict.undecided) == (None, ["poor"])


def test_a_rival_that_always_crashes_withholds_the_win_but_one_that_is_not_installed_does_not():
    def winner(key, status, **options):
        wide = table().rename(columns={"twin": key})
        long = wide.melt(["clip", "source", "mos"], ["good", key, "poor"], "competitor", "score")
        stated = long.assign(status=np.where(long["competitor"] == key, status, "ok"))
        return benchkit.analyze(stated, **options).verdict.winner

    assert (winner("niqe", "failed"), winner("niqe", "unavailable")) == (None, "good")
    assert winner("niqe", "unavailable", metrics=["good", "niqe", "poor"]) is None
    assert winner("my-own", "unavailable") is None


def test_a_crash_makes_a_gate_undecided_and_not_merely_incomplete(references):
    def crashing(ref, dis):
        if luma_error(ref, dis) > 5:
            raise ValueError("too poor")
        return luma_error(ref, dis)

    corpus = benchkit.build_corpus(references, crfs=[10, 51])
    analysis = gated(corpus, stand_in(crashing, "mine"))
    assert (analysis.exit_code, doubts(analysis)) == (6, [("gaps", "mine")])
    assert gated(corpus, stand_in(crashing, "mine"), accept="gaps").exit_code == 0


def test_frames_that_a_function_leaves_out_are_gaps(references):
    def choosy(ref, dis):
        each = [luma_error(*frames) for frames in zip(ref, dis, strict=True)]
        return [None if error == max(each) else np.mean(each) for error in each]

    mine = benchkit.metric(choosy, per="clip", scale="luma_error", direction="lower")
    analysis = gated(references, mine, crfs=[30])
    assert analysis.verdict.checks[0].high < 0.5
    assert (analysis.exit_code, doubts(analysis)) == (6, [("gaps", "choosy")])
    assert "unscored frames in 12 of 12 clips" in analysis.verdict.headline


def test_references_that_cannot_be_decoded_are_gaps(references):
    Path("refs").mkdir()
    for path in sorted(references.iterdir())[:6]:
        Path("refs", path.name).symlink_to(path)
    Path("refs/notes.txt").write_text("Not a video, and so no gap.")
    assert gated("refs", stand_in(luma_error, "mine"), crfs=[30]).exit_code == 0
    Path("refs/broken.mp4").write_bytes(b"no video")
    analysis = gated("refs", stand_in(luma_error, "mine"), crfs=[30], out="run")
    assert (analysis.exit_code, doubts(analysis)) == (6, [("gaps", None)])
    assert "broken.mp4" in analysis.verdict.headline
    assert benchkit.analyze("run").exit_code == 6
    assert benchkit.analyze("run/scores.csv", target="luma_error", tolerance=0.5).exit_code == 6


def test_a_refused_pair_is_everybodys_gap_and_nobodys_failure(manifest):
    pattern(manifest.parent / "bars44.mp4", frames=5)
    analysis = compare(manifest, "ssim", "xpsnr", baseline="xpsnr")
    assert [(row["n_failed"], row["n_refused"]) for row in analysis.rows()] == [(0, 1)] * 2
    assert (analysis.exit_code, doubts(analysis)) == (6, [("gaps", None)])
    with pytest.raises(benchkit.InputError, match="cannot --accept pairs"):
        benchkit.analyze(analysis, accept="pairs")


def test_accepted_pairs_are_told_on_the_first_screen(manifest):
    ffmpeg("-i", manifest.parent / "bars20.mp4", "-vf", "vflip,negate", manifest.parent / "bars44.mp4")
    assert compare(manifest, "ssim").rows()[0]["n_refused"] == 1
    analysis = compare(manifest, "ssim", accept="pairs")
    assert "Pairs that look wrong were accepted" in analysis.verdict.headline
    assert "Accepted with --accept pairs: 1 pair" in support.first_screen(analysis)


@pytest.mark.parametrize("rank_by", ["srocc", "plcc"])
@pytest.mark.parametrize("part", ["group", "dataset"])
def test_a_part_on_which_a_model_is_constant_counts_against_it(part, rank_by):
    first, second = ladders().assign(kind="a"), ladders(1, "t").assign(kind="b", new=50.0)
    data, options = ([first, second], {}) if part == "dataset" else (pd.concat([first, second]), {"group": "kind"})
    analysis = benchkit.analyze(data, rank_by=rank_by, mapping="linear", **options)
    own = benchkit.analyze(first, mapping="linear").rows()[1][rank_by]
    assert analysis.overall.estimate("new", rank_by).value == pytest.approx(np.tanh(np.arctanh(own) / 2))
    assert analysis.verdict.winner == "old"
    assert any("new is constant" in note.text for note in analysis.all_notes)


def test_a_source_on_which_a_model_is_constant_counts_as_0_within_sources():
    frame = ladders().assign(new=lambda f: (f["vmaf"] + 1).mask(f["source"] == "s0", 50))
    assert benchkit.analyze(frame).rows()[1]["srocc_within_source"] == pytest.approx(0.9)


def test_two_stand_ins_are_checked_by_raw_rmse_whatever_else_is_there():
    frame = ladders().assign(new=lambda f: f["new"] - 15, psnr=lambda f: np.log(f["kbps"]))
    alone, beside = (
        benchkit.analyze(frame, metrics=metrics, same_scale=BOTH, baseline="old").verdict.checks
        for metrics in (BOTH, [*BOTH, "psnr"])
    )
    assert alone[0] in beside
    assert alone[0].outcome == "fail"


def test_last_weeks_model_does_not_fail_this_weeks_gate():
    frame = ladders().drop(columns="old")
    gate = {"same_scale": "new", "tolerance": 2, "margin": 0.5}
    frame.assign(new=frame["new"] + 9).to_csv("week1.csv", index=False)
    second = benchkit.analyze(frame.assign(new=frame["new"] + 6), add_scores="week1.csv", same_scale="new")
    second.run.write_scores("week2.csv")
    for named in ({}, {"metrics": ["new"]}):
        third = benchkit.analyze(frame, add_scores="week2.csv", baseline="new@week2", **gate, **named)
        assert (outcomes(third), third.exit_code) == ({"new": "pass"}, 0)
    named = benchkit.analyze(frame, add_scores="week2.csv", baseline="new@week2", metrics=["new", "new@week1"], **gate)
    assert outcomes(named)["new@week1"] == "fail"


@pytest.mark.parametrize("seed", [4, 7])  # With these, the bad source comes after the first look.
def test_until_decided_never_passes_a_model_before_it_has_seen_every_source(references, seed):
    def bad_on_one(ref, dis):
        return luma_error(ref, dis) + 20 * (ref.mean() > brightest - 1)

    corpus = benchkit.build_corpus(references, crfs=[30])
    means = benchkit.run(corpus, competitors=[benchkit.metric(lambda ref, dis: ref.mean(), name="mean")], target="mean")
    brightest = float(means.scores["score"].max())
    analysis = gated(references, stand_in(bad_on_one, "mine"), crfs=[30], until_decided=True, seed=seed)
    assert (analysis.verdict.n_sources, outcomes(analysis)) == (12, {"mine": "undecided"})


def test_until_decided_may_stop_on_a_failure_and_what_it_saw_passes_nothing(references):
    high = stand_in(lambda ref, dis: luma_error(ref, dis) + 3, "high")
    analysis = gated(references, high, crfs=[30], until_decided=True)
    assert (analysis.verdict.n_sources, analysis.exit_code) == (8, 5)
    lenient = benchkit.analyze(analysis, tolerance=9, accept="gaps")
    assert (lenient.exit_code, doubts(lenient)) == (6, [("gaps", None)])


def test_without_sources_there_is_no_interval_winner_or_pass():
    frame = ladders().rename(columns={"source": "title"})
    for unnamed in (frame, ladders().assign(source=lambda f: f["source"].where(f.index != 55))):
        analysis = benchkit.analyze(unnamed, **GATE)
        assert (analysis.exit_code, analysis.verdict.winner, doubts(analysis)) == (6, None, [("sources", None)])
        assert analysis.estimates["low"].isna().all()
        assert analysis.differences["low"].isna().all()
        assert "--columns source=" in analysis.verdict.headline
    assert benchkit.analyze([frame, ladders(1, "t")]).verdict.winner is None
    assert (
        benchkit.analyze(frame, columns={"source": "Title"}, **GATE).rows()
        == benchkit.analyze(ladders(), **GATE).rows()
    )
    assert benchkit.analyze(frame, columns={"source": "clip"}).verdict.n_sources == 100


def test_a_numbered_source_column_is_no_metric_and_a_misspelt_one_is_an_error():
    ladders().assign(title=lambda f: f.pop("source").str[1:].astype(int)).to_csv("t.csv", index=False)
    done = main("analyze", "t.csv", "--columns", "source=title")
    assert ("from 10 sources" in done.err, "title" in done.out) == (True, False)
    assert "Unknown source column 'titel'" in main("analyze", "t.csv", "--columns", "source=titel").err
    assert "--columns source=title" in support.command(benchkit.analyze("t.csv", columns={"source": "title"}))
    assert "is not ROLE=HEADER" in main("analyze", "t.csv", "--columns", "title").err


def test_copies_of_a_reference_are_one_source(references):
    Path("refs").mkdir()
    for number, path in enumerate([*sorted(references.iterdir())[:3], *[references / "s05.y4m"] * 3]):
        Path(f"refs/r{number}.y4m").write_bytes(path.read_bytes())
    analysis = gated("refs", stand_in(luma_error, "mine"), crfs=[30], out="run")
    assert (analysis.verdict.n_sources, analysis.exit_code) == (4, 6)
    assert benchkit.analyze("run/scores.csv", target="luma_error").verdict.n_sources == 4


def test_a_column_that_runs_backwards_is_a_doubt_where_turning_it_would_matter():
    frame = table().drop(columns="twin").assign(lpips=lambda f: np.random.default_rng(1).normal(-f["mos"], 0.05))
    analysis = benchkit.analyze(frame)
    assert (analysis.verdict.winner, doubts(analysis)) == (None, [("direction", "lpips")])
    assert "give --lower-is-better lpips" in analysis.verdict.headline
    assert benchkit.analyze(frame, lower_is_better="lpips").verdict.winner == "lpips"
    harmless = benchkit.analyze(table().drop(columns="twin").assign(poor=lambda f: -f["poor"]))
    assert (harmless.verdict.winner, doubts(harmless)) == ("good", [])


def test_a_dmos_headed_mos_does_not_let_noise_win():
    frame = table().assign(mos=lambda f: 6 - f["mos"], noise=np.random.default_rng(2).normal(size=80))
    verdict = benchkit.analyze(frame).verdict
    assert (verdict.winner, {doubt.kind for doubt in verdict.doubts}) == (None, {"direction"})
    assert "--lower-is-better mos" in verdict.headline


def test_a_column_that_runs_backwards_in_one_data_set_is_a_doubt_overall():
    sets = [ladders(n, name) for n, name in enumerate("stu")]
    analysis = benchkit.analyze([*sets[:2], sets[2].assign(new=-sets[2]["new"])])
    assert (analysis.verdict.winner, doubts(analysis)) == (None, [("direction", "new")])


def test_the_target_under_another_name_and_other_viewers_scores_are_not_ranked():
    frame = table().assign(
        copy=lambda f: f["mos"].round(2), mos_lab=lambda f: f["mos"] + 0.01, mos_pred=lambda f: f["poor"]
    )
    analysis = benchkit.analyze(frame.drop(columns=["twin", "poor"]))
    assert (analysis.verdict.winner, analysis.overall.compared) == ("good", ["good", "mos_pred"])
    told = support.first_screen(analysis)
    assert all(f"{column} was left out" in told for column in ("copy", "mos_lab"))
    assert "Left out as no predictor: copy and mos_lab" in analysis.verdict.headline
    with pytest.raises(benchkit.InputError, match="Is copy a predictor to check"):
        benchkit.analyze(frame, baseline="poor")
    assert benchkit.analyze(frame, metrics=["good", "mos_lab"]).verdict.winner == "mos_lab"


def test_a_wrapper_that_is_not_installed_outranks_a_check(manifest):
    wrapper("absent", "answer 1", '[needs]\nNOT_SET_ANYWHERE = "a tool"')
    assert compare(manifest, "ssim", "absent", baseline="ssim").exit_code == 3


def test_nearly_perfect_parts_do_not_hide_a_constant_one():
    frame = pd.concat(ladders(n, name).assign(kind=name) for n, name in enumerate("stuv"))
    frame = frame.assign(new=frame["new"].mask(frame["kind"] == "v", 50), old=6 * frame["old"] - 5 * frame["vmaf"])
    analysis = benchkit.analyze(frame, group="kind", baseline="old", mapping="linear")
    assert analysis.overall.lead("new", "old").low > 0
    assert (analysis.exit_code, analysis.verdict.winner) == (6, None)
    assert "new is constant where the kind is v" in analysis.verdict.headline
    overall = benchkit.analyze(frame.rename(columns={"kind": "dataset"}), mapping="linear").verdict
    assert (overall.leader, overall.winner) == ("new", None)


def test_rows_that_were_dropped_from_a_table_are_gaps():
    frame = ladders()
    kept = frame[frame["vmaf"] > 25]
    for lacking, other in (
        (kept.drop(columns="vmaf"), {"labels": frame[["clip", "vmaf"]]}),
        (kept, {"add_scores": frame}),
    ):
        analysis = benchkit.analyze(lacking, target="vmaf", **GATE, **other)
        assert (analysis.exit_code, doubts(analysis)) == (6, [("gaps", None)])
        assert f"no row for {len(frame) - len(kept)} videos" in analysis.verdict.headline
        assert benchkit.analyze(analysis.scores, target="vmaf", tolerance=4).exit_code == 6


@pytest.mark.parametrize("target", ["vmaf", "mos"])
def test_added_scores_with_another_target_stay_in_doubt(target):
    frame = ladders().rename(columns={"vmaf": target})
    added = frame[["clip", "new"]].assign(**{target: frame[target][::-1].to_numpy()})
    analysis = benchkit.analyze(frame.drop(columns="new"), add_scores=added, out="run")
    for each in (analysis, benchkit.analyze("run/scores.csv")):
        assert (each.verdict.winner, doubts(each)) == (None, [("gaps", "new")])
    assert benchkit.analyze(
        frame.drop(columns="new"), add_scores=frame[["clip", target, "new"]].round(1)
    ).verdict.winner


def test_an_empty_column_of_a_known_stand_in_does_not_pass():
    frame = ladders().rename(columns={"old": "vmaf-neg"}).assign(**{"fork-fr-regressor": np.nan})
    assert outcomes(benchkit.analyze(frame, tolerance=4)) == {"vmaf-neg": "pass", "fork-fr-regressor": "undecided"}


def test_a_large_margin_does_not_pass_over_a_model_whose_scale_is_unknown():
    with pytest.raises(benchkit.InputError, match="For noise, --margin 1 would be in SROCC"):
        benchkit.analyze(ladders().assign(noise=np.arange(100) % 7), same_scale=BOTH, baseline="old", margin=1)


def test_accepted_gaps_judge_a_model_on_the_data_sets_that_have_it():
    sets = [ladders(), ladders(1, "t").drop(columns="new")]
    assert benchkit.analyze(sets, accept="gaps", **GATE).exit_code == 0
    assert benchkit.analyze([sets[0].assign(new=np.nan), sets[1]], accept="gaps", **GATE).exit_code == 6


def test_frames_that_a_wrapper_omits_from_some_clips_are_gaps(manifest):
    def listing(key, indices):
        frame = '{"frame_idx": %d, "predicted_vmaf_or_mos": 1},'
        payload = f'{{"summary": {{"competitor": "{key}", "score": %s}}, "frames": [%s]}}'
        wrapper(key, f"""each=$(printf '{frame}' {indices}); printf '{payload}' $(checksum) "${{each%,}}" > $out""")

    listing("choosy", f"$(mkdir {Path.cwd()}/once 2>/dev/null && seq 0 2 || seq 0 7)")
    listing("sparse", "0 3 6")
    assert doubts(compare(manifest, "choosy", "sparse")) == [("gaps", "choosy")]
