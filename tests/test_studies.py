"""What the shipped studies find in data whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from tests import support
from tests.support import run_cells, table
from tests.test_encodes import ladders


def stressed(sources=8):
    """VMAF gains 6 from `sharpen`, ignores `grey`, and loses 8 from `block`, which `model` does not see.

    `neg` gains from sharpening only at a low quality. For `distance`, lower is better, and it sees every stress.
    """
    rows = [
        (f"s{n}_{setting}_{crf}", f"s{n}", setting, crf, rate * 2 ** (-crf / 6), cpu, 130 - 2 * crf + 2.9 * n + gain)
        for n in range(sources)
        for setting, gain, rate, cpu in (
            ("plain", 0, 1, 1),
            ("sharpen", 6, 1, 3),
            ("grey", 0, 0.9, 1),
            ("block", -8, 1, 1),
        )
        for crf in (30, 36, 42, 48)
    ]
    frame = pd.DataFrame(rows, columns=["clip", "source", "setting", "crf", "kbps", "encode_cpu_s", "vmaf"])
    plain = frame.groupby(["source", "crf"])["vmaf"].transform("first")
    noise = np.random.default_rng(0).normal(0, 0.05, (3, len(frame)))
    return frame.assign(
        model=np.maximum(frame["vmaf"], plain) + noise[0],
        neg=frame["vmaf"] - 7 * ((frame["setting"] == "sharpen") & (frame["crf"] == 30)) + noise[1],
        distance=100 - plain + 5 * (frame["setting"] != "plain") + noise[2],
    )


def studied(name, scores, **options):
    """The sentences that the study says."""
    benchkit.analyze(scores, mapping="linear", **options, out="r")
    return "\n".join(run_cells(f"studies/{name}", out="r")["said"])


def line(said, start):
    (found,) = [text for text in said.splitlines() if text.startswith(start)]
    return found


def test_stress_names_the_fooled_the_blind_and_the_stand_in_that_leaves():
    said = studied("stress", stressed(), same_scale=["model"], lower_is_better=["distance"])
    changes = pd.read_csv("r/stress.csv").set_index(["competitor", "setting"])
    assert list(changes.loc["vmaf", "change"]) == pytest.approx([6, 0, -8])
    assert list(changes.loc["distance", "change"]) == pytest.approx([-5] * 3, abs=0.1)
    assert list(changes.index[changes["finding"] == "fooled"]) == [("vmaf", "sharpen"), ("model", "sharpen")]
    assert "vmaf +6.0 (+6.0 to +6.0) and model" in line(said, "Fooled by sharpen")
    assert "neg by up to 6" in line(said, "Rising under sharpen at some CRFs only")
    assert ("vmaf" in line(said, "Blind to grey"), "distance" in line(said, "Blind to grey")) == (True, False)
    assert line(said, "model is furthest from the target under block, with a raw RMSE of 8.0").endswith("under block.")


def test_stress_labels_nobody_with_too_few_sources_and_names_what_it_could_not_pair():
    frame = stressed(4)
    frame.loc[frame["setting"] == "block", "crf"] += 1
    said = studied("stress", frame)
    assert ("Fooled by" in said, "Blind to" in said, "needs five named sources" in said) == (False, False, True)
    assert line(said, "Not measured").endswith("block.")


def test_stress_pairs_a_clip_with_the_plain_encode_of_its_own_rung():
    frame = stressed().rename(columns={"crf": "qp"}).assign(codec="x264")
    better = frame.query("setting == 'plain'").assign(clip=lambda f: f["clip"] + "b", codec="av1", vmaf=99)
    studied("stress", pd.concat([frame.query("setting != 'grey' or qp == 30"), better]), metrics=["model"])
    assert list(pd.read_csv("r/stress.csv")["change"][:3]) == pytest.approx([6, 0, -8])
    assert "No stress could be measured" in studied("stress", frame.rename(columns={"qp": "level"}), metrics=["model"])


def test_stress_findings_hold_at_each_qp_and_unpaired_clips_count_in_each_data_set():
    frame = stressed().rename(columns={"crf": "qp"})
    sets = {"whole": frame, "cut": frame.query("setting != 'plain' or qp > 30")}
    said = studied("stress", sets, metrics=["neg"])
    assert "neg by up to 6" in line(said, "Rising under sharpen of whole at some CRFs only")
    assert "24 clips of sharpen, grey and block" in line(said, "Not measured")


def test_a_ladders_setting_without_a_filter_fools_nobody():
    frame = stressed().assign(encoded_by="ffmpeg", filter=lambda f: f["setting"].map({"grey": "hue"}))
    said = studied("stress", frame, metrics=["model"])
    assert ("Fooled by" in said, "Blind to grey" in said) == (False, True)
    assert line(said, "Not taken as a stress").endswith("sharpen and block.")


def test_the_stress_study_brings_its_ladder_and_its_command_names_none():
    support.pattern("refs/a.y4m", frames=4)
    flags = ["--competitors", "ssim", "--target", "psnr", "--crfs", 20, "--out", "r"]
    assert support.main("report", "refs", "--study", "stress", *flags).code == 0
    changes = pd.read_csv("r/stress.csv").query("competitor == 'psnr'").set_index("setting")["change"]
    assert (len(changes), (changes.drop("grey") < 0).all()) == (8, True)
    assert "--ladder" not in Path("r/summary.md").read_text()


def test_savings_have_an_interval_by_source_and_the_encode_time():
    said = studied("encoding", stressed(), metrics=["model"])
    savings = pd.read_csv("r/savings.csv").set_index(["competitor", "setting"]).loc["vmaf"]
    assert list(savings.loc["grey", ["bd_rate", "low", "high", "encode_cpu_ratio"]]) == pytest.approx(
        [-10, -10, -10, 1]
    )
    assert savings.loc["sharpen", "bd_rate"] == pytest.approx(100 * (2**-0.5 - 1))
    assert line(said, "By vmaf, sharpen saves bitrate against plain").endswith("take 3 times the CPU time.")
    assert "costs bitrate" in line(said, "By vmaf, block")


@pytest.mark.parametrize(("sources", "gaps", "is_shown"), [(8, 0, True), (8, 1, False), (5, 0, False)])
def test_beating_a_fixed_crf_takes_six_sources_and_no_doubt(sources, gaps, is_shown):
    frame = stressed(sources).assign(vmaf=lambda f: f["vmaf"] + 12 * (f["source"].str[1].astype(int) % 2) - 12)
    frame["exact"] = frame["vmaf"].mask(frame.index < gaps) + 1e-6
    said = studied("encoding", frame, metrics=["exact"], same_scale=["exact"])
    assert ("Shown to beat it: exact." if is_shown else "No predictor is shown to beat it. That takes six") in said


def test_a_predictor_that_always_picks_one_crf_does_not_beat_a_fixed_crf():
    """The sources split evenly between two CRFs, so the one chosen on the other sources is always wrong."""
    frame = ladders(8).query("codec == 'x264'").assign(crf=[40, 34, 28, 22] * 8, naive=[60, 70, 80, 90] * 8)
    frame["vmaf"] -= 10 * (frame["source"] > "s3")
    said = studied("encoding", frame, metrics=["naive"], same_scale=["naive"], goals=[75])
    assert ("does in 0%" in said, said.endswith("No predictor is shown to beat it.")) == (True, True)


def test_the_encoding_study_writes_its_tables_only_where_the_data_allow():
    analysis = benchkit.analyze(ladders(), out="r")
    said = "\n".join(run_cells("studies/encoding", out="r", goals=[50, 60])["said"])
    assert ("For the goals 50 and 60" in said, "picks the same encode" in said, "fixed-crf" in said) == (
        True,
        True,
        False,
    )
    assert len(pd.read_csv("r/bd_rates.csv")) == len(analysis.bd_rates) > 0
    benchkit.analyze(table(), out="r")
    assert not any(Path("r", name).exists() for name in ("choices.csv", "bd_rates.csv", "savings.csv"))
