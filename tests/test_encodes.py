"""Bitrates, the choice of an encode, BD-rates, and which clips to rate."""

from pathlib import Path

import bjontegaard
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import benchkit
from benchkit.stats.bd_rate import UnusableCurveError, bd_rate, convex_hull
from tests.support import compare, ffmpeg, pattern, table

# The two JCT-VC cases in Netflix's vmaf: the anchor's and the test's rates and PSNRs, and the BD-rate.
JCT_VC = [
    (
        ([108048.8736, 61279.976, 33905.6656, 18883.6928], [43.6471, 40.3953, 37.247, 34.2911]),
        ([108061.2784, 61299.9936, 33928.7472, 18910.912], [43.6768, 40.4232, 37.2761, 34.3147]),
        -0.46521542,
    ),
    (
        ([40433.8848, 7622.7456, 2394.488, 1017.6184], [37.5761, 35.3756, 33.8977, 32.0603]),
        ([40370.12, 7587.0024, 2390.0944, 1017.0984], [37.5982, 35.4025, 33.9194, 32.0822]),
        -1.87798235,
    ),
]


def ladders(sources=6):
    """x265 reaches each VMAF at half x264's rate. `high` reads 10 too high; `fooled` sees nothing but the rate."""
    rows = [
        (f"s{n}_{codec}_{vmaf}", f"s{n}", codec, (n + 1) * share * kbps, vmaf + n / 10)
        for n in range(sources)
        for codec, share in (("x265", 0.5), ("x264", 1))
        for kbps, vmaf in ((100, 60), (200, 70), (400, 80), (800, 90))
    ]
    frame = pd.DataFrame(rows, columns=["clip", "source", "codec", "kbps", "vmaf"])
    penalty = np.where(frame["codec"] == "x265", np.log(1.25), 0)
    return frame.assign(high=frame["vmaf"] + 10, low=frame["vmaf"] - 10, fooled=np.log(frame["kbps"]) - penalty)


@pytest.mark.parametrize(("anchor", "test", "expected"), JCT_VC)
def test_netflixs_cases(anchor, test, expected):
    parts = [
        pd.DataFrame({"codec": codec, "kbps": kbps, "psnr": psnr})
        for codec, (kbps, psnr) in (("a", anchor), ("b", test))
    ]
    frame = pd.concat(parts, ignore_index=True).assign(source="s", same=lambda f: f["psnr"] + 1)
    found = benchkit.analyze(frame, target="psnr", anchor="a").bd_rates
    assert list(found["bd_rate"]) == pytest.approx([expected] * 2, abs=1e-6)


@given(st.integers(0, 10**6), st.integers(4, 8))
def test_bd_rate_equals_bjontegaards(seed, points):
    random = np.random.default_rng(seed)
    anchor, test = (
        (np.exp(random.uniform(0.2, 1, points).cumsum()), 30 + random.uniform(1, 3, points).cumsum()) for _ in "ab"
    )
    assume(min(anchor[1][-1], test[1][-1]) - max(anchor[1][0], test[1][0]) > 2.4)  # A tenth of the widest span
    expected = bjontegaard.bd_rate(*anchor, *test, method="pchip", min_overlap=0)
    assert bd_rate(anchor, test) == pytest.approx(expected, abs=1e-8)


def test_the_convex_hull_drops_what_nobody_would_encode():
    rates, qualities = np.array([1.0, 2, 3, 4, 5, 5]), np.array([10.0, 30, 31, 40, 39, 42])
    assert convex_hull(rates, qualities) == [0, 1, 3, 5]
    with pytest.raises(UnusableCurveError, match="not monotonic"):
        bd_rate((rates, qualities), (rates, qualities))
    assert bd_rate((rates, qualities), (rates / 2, qualities), hull=True) == pytest.approx(-50)


def test_bd_rates_by_each_predictor_and_an_unusable_curve_blanks_no_mean():
    frame = ladders()
    frame.loc[frame["clip"] == "s0_x265_80", "fooled"] = 0
    analysis = benchkit.analyze(frame)
    found = analysis.bd_rates
    assert set(found["codec"]) == {"x265"}
    assert found.groupby("competitor")["bd_rate"].mean().to_dict() == pytest.approx(
        {"vmaf": -50, "high": -50, "low": -50, "fooled": 25}
    )
    (reason,) = found["reason"].dropna()
    assert "not monotonic" in reason
    fooled = analysis.bd_summary.query("competitor == 'fooled'").set_index("statistic")
    assert fooled["value"].to_dict() == pytest.approx({"bd_rate_error": 75, "other_codec": 1})
    assert benchkit.analyze(frame, anchor="x265").bd_rates["bd_rate"][0] == pytest.approx(100)


def test_choices_worked_out_by_hand():
    analysis = benchkit.analyze(ladders(), goals=[75, 95], same_scale=["high", "low"])
    choices = analysis.choices.query("source == 's0' and codec == 'x264'").set_index(["competitor", "goal"])
    columns = ["clip", "target_clip", "true_score", "extra_rate"]
    assert list(choices.loc[("high", 75), columns]) == ["s0_x264_70", "s0_x264_80", 70, -50]
    assert list(choices.loc[("low", 75), columns]) == ["s0_x264_90", "s0_x264_80", 90, 100]
    assert choices.loc[("low", 95), columns].isna().all()
    summed = analysis.choice_summary.set_index(["competitor", "statistic"])["value"]
    assert (summed["high", "falls_short"], summed["high", "shortfall"]) == pytest.approx((1, 4.75))
    assert (summed["low", "same_encode"], summed["low", "wasted_rate"]) == (0, 100)


def test_a_mapping_never_sees_the_source_that_it_chooses_for():
    frame = ladders().assign(other=lambda f: f["vmaf"] / 100)[["clip", "source", "codec", "kbps", "vmaf", "other"]]
    frame.loc[frame["source"] == "s0", "other"] += 0.1  # A fit that had seen it would partly forgive that.
    choices = benchkit.analyze(frame, goals=[79.9], mapping="linear").choices
    assert set(choices.query("source == 's0'")["true_score"]) == {70}


def test_a_lower_is_better_target_is_reached_from_above():
    frame = ladders().assign(dmos=lambda f: 100 - f.pop("vmaf"), exact=lambda f: f["dmos"])[
        ["clip", "source", "codec", "kbps", "dmos", "exact"]
    ]
    analysis = benchkit.analyze(frame, dmos="lower", lower_is_better=["exact"], goals=[25])
    assert analysis.choices["target_clip"].str.endswith("_80").all()
    assert list(analysis.bd_rates["bd_rate"]) == pytest.approx([-50] * 12)


def test_units_are_never_taken_in_silence():
    frame = ladders()
    in_bps = benchkit.analyze(frame.assign(bps=1000 * frame["kbps"]).drop(columns="kbps"))
    assert list(in_bps.rate_curves["rate"]) == list(frame["kbps"])
    notes = " ".join(map(str, benchkit.analyze(frame.rename(columns={"kbps": "bitrate"})).all_notes))
    assert "states no unit" in notes
    with pytest.raises(benchkit.InputError, match="need ladders"):
        benchkit.analyze(table(), goals=[3])


def test_pairs_to_rate_are_ordered_oppositely_and_spread_over_the_sources():
    frame = table().assign(poor=lambda f: -f["poor"])
    pairs = benchkit.analyze(frame, lower_is_better=["poor"]).to_rate("good", "poor", 4)
    scores = frame.set_index("clip")
    a, b = (scores.loc[pairs[side]].reset_index() for side in ("clip_a", "clip_b"))
    assert (a["good"] > b["good"]).all()
    assert (a["poor"] > b["poor"]).all()
    assert list(pairs["good_a"]) == list(a["good"])
    assert len({*a["source"], *b["source"]}) >= 7


@pytest.mark.parametrize(("codec", "bare"), [("libx264", "264"), ("libx265", "265")])
def test_a_bitrate_counts_the_video_packets_alone(codec, bare):
    pattern("ref.y4m", frames=24)
    ffmpeg("-i", "ref.y4m", "-f", "lavfi", "-i", "anoisesrc=d=1", "-c:v", codec, "-crf", 40, "sound.mp4")
    for copy in (f"bare.{bare}", "boxed.mkv"):
        ffmpeg("-i", "sound.mp4", "-an", "-c", "copy", copy)
    Path("m.csv").write_text(
        f"ref,dis,kbps\nref.y4m,sound.mp4,\nref.y4m,bare.{bare},\nref.y4m,boxed.mkv,\nref.y4m,./sound.mp4,7\n"
    )
    *measured, stated = benchkit.build_corpus("m.csv").clips["kbps"]
    assert measured == pytest.approx([measured[0]] * 3, rel=0.005)
    # One second of video. The rest of the bare file is parameter sets and the encoder's settings.
    assert 500 < Path(f"bare.{bare}").stat().st_size - measured[0] * 1000 / 8 < 2800
    assert stated == 7


def test_of_two_encodes_at_one_rate_the_better_is_picked_in_any_order():
    better = ladders().assign(clip=lambda f: f["clip"] + "_hd", vmaf=lambda f: f["vmaf"] + 2, video_height=1080)
    frame = pd.concat([ladders().assign(video_height=720), better], ignore_index=True).rename(
        columns={"codec": "video_codec"}
    )
    for rows in (frame, frame.iloc[::-1]):
        analysis = benchkit.analyze(rows, goals=[75], metrics=["high"], anchor="x264")
        assert analysis.choices["target_clip"].str.endswith("_80_hd").all()
        assert list(analysis.bd_rates["bd_rate"]) == pytest.approx([-50] * 12)


def test_clips_with_no_rate_and_goals_off_the_scale_are_named():
    frame = ladders()
    frame.loc[2, "kbps"] = np.nan
    notes = " ".join(map(str, benchkit.analyze(frame, goals=[3.5]).all_notes))
    assert "bitrate: s0_x265_80." in notes
    assert "No choice is at stake for 3.5" in notes


@pytest.mark.parametrize("header", ["codec", "encoder", "video_codec"])
def test_a_codec_in_two_spellings_is_one_under_any_header(header):
    frame = ladders()
    frame.loc[frame.index[frame["codec"] == "x264"][0], "codec"] = "X264"
    found = benchkit.analyze(frame.rename(columns={"codec": header}), metrics=["high"]).bd_rates
    assert list(found["bd_rate"]) == pytest.approx([-50] * 12)


def test_a_manifests_encoder_column_gives_the_anchor_and_the_ladders_colours(manifest):
    pd.read_csv(manifest).assign(encoder=["x264", "x265"] * 3).to_csv(manifest, index=False)
    analysis = compare(manifest, "ssim", anchor="x265")
    assert set(analysis.bd_rates["anchor"]) == {"x265"}
    (legend,) = benchkit.plots.ladder(analysis).figure.legends
    assert [text.get_text() for text in legend.get_texts()] == ["x264", "x265"]


@pytest.mark.parametrize("top", [[100, 100], [100, 99.9], [100, np.inf]])
def test_of_saturated_rungs_the_dearer_is_dropped(top):
    rates, qualities = np.array([1.0, 2, 4, 8, 16]), np.array([60, 80, 92, *top])
    expected = bjontegaard.bd_rate(rates[:4], qualities[:4], rates[:4], qualities[:4] - 5, "pchip", min_overlap=0)
    assert bd_rate((rates, qualities), (rates[:4], qualities[:4] - 5)) == pytest.approx(expected)


def test_curves_that_hardly_overlap_give_no_number_and_a_note():
    frame = ladders()
    frame.loc[(frame["source"] == "s0") & (frame["codec"] == "x265"), "vmaf"] -= 29
    analysis = benchkit.analyze(frame, metrics=["high"])
    assert list(analysis.bd_rates["bd_rate"][:6]) == pytest.approx([np.nan, *[-50] * 5], nan_ok=True)
    assert "for s0 (x265) against x264: the curves hardly overlap" in " ".join(map(str, analysis.all_notes))


@pytest.mark.parametrize("name", ["ssim", "float_ms_ssim", "msssim"])
def test_ssim_is_integrated_in_decibels_once(name):
    frame = ladders(1).assign(db=[9, 13, 17, 24, 8, 11, 15, 20])
    curves = [rows[column] for _, rows in frame.groupby("codec") for column in ("kbps", "db")]
    expected = bjontegaard.bd_rate(*curves, method="pchip", min_overlap=0)
    for values in (1 - 10 ** (-frame["db"] / 10), frame["db"]):
        found = benchkit.analyze(frame.assign(**{name: values}), metrics=[name]).bd_rates
        assert found["bd_rate"].iloc[-1] == pytest.approx(expected)


@pytest.mark.parametrize("header", ["setting", "preset"])
def test_a_setting_or_preset_is_compared_as_a_codec_is(header):
    frame = ladders().assign(**{header: lambda f: f["codec"].map({"x264": "veryfast", "x265": "slow"})}, codec="h264")
    found = benchkit.analyze(frame, anchor="veryfast", metrics=["high"]).bd_rates
    assert (set(found["codec"]), list(found["bd_rate"])) == ({"slow"}, pytest.approx([-50] * 12))


def test_presets_of_several_codecs_are_told_apart():
    fast = ladders().assign(clip=lambda f: f["clip"] + "f", kbps=lambda f: 2 * f["kbps"], preset=8)
    found = benchkit.analyze(pd.concat([ladders().assign(preset=4), fast]), metrics=["high"]).bd_rates
    means = found.groupby("codec")["bd_rate"].mean().to_dict()
    assert means == pytest.approx({"x265 4": -50, "x265 8": 0, "x264 8": 100})


def test_a_fixed_crf_is_chosen_on_the_other_sources():
    frame = ladders(2).assign(crf=[40, 34, 28, 22] * 4)
    frame.loc[frame["source"] == "s1", "vmaf"] -= 10
    picks = benchkit.analyze(frame, goals=[75]).choices.query("competitor == 'fixed-crf' and codec == 'x264'")
    assert list(picks["clip"]) == ["s0_x264_90", "s1_x264_80"]
    assert list(picks["target_clip"]) == ["s0_x264_80", "s1_x264_90"]


def test_automatic_goals_stay_clear_of_the_ceiling():
    frame = ladders().assign(vmaf=lambda f: f["vmaf"].round(-1).map({60: 70, 70: 90, 80: 99.5, 90: 100}))
    assert benchkit.analyze(frame).choices["goal"].max() == 90


def test_a_variable_frame_rate_gives_the_bitrate_over_the_true_duration():
    pattern("all.y4m", frames=96)
    sparse = ["-vf", "select='lt(n,12)+not(mod(n+1,12))'", "-fps_mode", "vfr"]  # 19 frames in 4 s
    Path("refs").mkdir()
    ffmpeg("-i", "all.y4m", *sparse, "-crf", 5, "refs/a.mp4")
    Path("m.csv").write_text("dis\nrefs/a.mp4\n")
    for corpus, options in (("m.csv", {}), ("refs", {"crfs": [5]})):
        (clip,) = benchkit.build_corpus(corpus, **options).clips.itertuples()
        assert clip.kbps == pytest.approx(8 * Path(clip.dis).stat().st_size / 4 / 1000, rel=0.05)
