"""Tables that would give a believable wrong number if they were read as they stand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from benchkit.tabular.labels import read_labels
from tests.support import figures, main, table

FRAME = table(3).round(4)
VOTES = np.clip(FRAME[["mos"]].to_numpy() + np.random.default_rng(0).normal(0, 0.6, (24, 14)), 1, 5).round().astype(int)


def votes(values, raters=None):
    raters = raters or [f"user{n}" for n in range(values.shape[1])]
    return pd.concat([FRAME[["clip"]], pd.DataFrame(values, columns=raters)], axis=1)


@pytest.mark.parametrize("header", ["clip", "path"])
def test_row_numbers_do_not_join_tables_whose_names_differ(header):
    scores = FRAME.drop(columns="mos").assign(clip=FRAME["clip"] + "_x264", id=range(1, 25))
    labels = FRAME[["clip", "mos"]][::-1].assign(id=range(1, 25))
    with pytest.raises(benchkit.InputError, match="No clip name"):
        figures(scores.rename(columns={"clip": header}), labels=labels.rename(columns={"clip": header}))
    assert figures(scores, labels=labels.sort_index().assign(id=range(1, 25)), clip_column="id") == figures(FRAME)


@pytest.mark.parametrize(("ours", "theirs"), [("{:04}.mp4", "{}"), ("1.{}", "1.{}")])
def test_ids_that_look_like_numbers_stay_ids(ours, theirs):
    for name, form, columns in (("s.csv", ours, FRAME.drop(columns="mos")), ("l.csv", theirs, FRAME[["clip", "mos"]])):
        ids = [form.format(number) for number in range(1, 25)]
        columns.assign(clip=ids).rename(columns={"clip": "stim"}).to_csv(name, index=False)
    assert figures("s.csv", labels="l.csv", clip_column="stim") == figures(FRAME)


@pytest.mark.parametrize("label", ["Variance", "Std. deviation", "Pearson r", "PCC", "95% CI", "SROCC vs MOS"])
def test_a_row_of_statistics_is_no_clip(label):
    frame = FRAME.drop(columns=["source", "codec"])
    footer = pd.DataFrame([[label, 2.0, 2.1, 2.2, 2.3]], columns=frame.columns)
    assert figures(pd.concat([frame, footer], ignore_index=True)) == figures(frame)


def test_a_sources_mean_is_no_clip():
    parts = []
    for name, rows in FRAME.groupby("source"):
        parts += [rows, rows.mean(numeric_only=True).round(4).to_frame().T.assign(clip=f"{name}_mean", source=name)]
    assert figures(pd.concat(parts, ignore_index=True)) == figures(FRAME)


@pytest.mark.parametrize("code", [-1, 9, 99, -999])
def test_a_code_for_a_missing_vote_is_refused_in_a_table_and_in_a_dataset_file(code):
    coded = np.where(np.eye(24, 14), code, VOTES)
    votes(coded).to_csv("l.csv", index=False)
    entries = [{"content_id": 0, "path": f"{n}.yuv", "os": row} for n, row in enumerate(coded.tolist())]
    Path("l.py").write_text(f"ref_videos = [{{'content_id': 0, 'path': 'r.yuv'}}]\ndis_videos = {entries}")
    for name in ("l.csv", "l.py"):
        with pytest.raises(benchkit.InputError, match=f"some votes are {code},"):
            read_labels(name)


def test_a_vote_of_0_among_1_to_5_is_pointed_out_and_99_on_a_slider_is_a_vote():
    votes(np.where(np.eye(24, 14), 0, VOTES)).to_csv("l.csv", index=False)
    assert "Check that 0 is a vote" in main("labels", "l.csv").err
    slider = np.where(VOTES == 5, 99, 10 * VOTES)
    votes(slider).to_csv("l.csv", index=False)
    assert list(read_labels("l.csv").frame["mos"]) == pytest.approx(slider.mean(1))


def test_counts_of_votes_and_a_row_for_each_rater_are_refused():
    counts = [np.bincount(row[: 8 + n % 7], minlength=6)[1:] for n, row in enumerate(VOTES)]
    votes(np.array(counts), [1, 2, 3, 4, 5]).to_csv("counts.csv", index=False)
    votes(VOTES).set_index("clip").T.rename_axis("subject").to_csv("turned.csv")
    assert "counts of votes" in main("labels", "counts.csv").err
    assert "a row for each subject" in main("labels", "turned.csv").err


def test_a_rater_called_max_counts_and_the_highest_vote_does_not():
    people = votes(VOTES, [*"ABCDEFGHIJKL", "N", "Max"])
    numbered = votes(VOTES, [1, 2, 3, *range(5, 16)]).rename(columns={"clip": "Sequence"})
    for frame in (people, votes(VOTES, [*"ABCDEFGHIJKLMO"]).assign(Max=VOTES.max(1)), numbered):
        frame.to_csv("l.csv", index=False)
        assert list(read_labels("l.csv").frame["mos"]) == pytest.approx(VOTES.mean(1))


@pytest.mark.parametrize("more", [{"fps": 30, "seconds": FRAME["poor"].abs() + 8}, FRAME[["good", "twin", "poor"]]])
def test_a_list_with_no_header_and_two_readings_needs_one(more):
    FRAME[["clip", "mos"]].assign(**more).to_csv("l.txt", header=False, index=False)
    assert "Add a header" in main("labels", "l.txt").err


@pytest.mark.parametrize(("plain", "other"), [("s{}", "refs/s{}.yuv"), ("{}", "{}.0")])
def test_a_source_in_two_spellings_is_one(plain, other):
    spelt = [(other if n % 2 else plain).format(n // 8) for n in FRAME.index]
    assert figures(FRAME.assign(source=spelt)) == figures(FRAME)
    assert figures(FRAME.assign(source=[f"{n // 8}/clip" for n in FRAME.index])) == figures(FRAME)


@pytest.mark.parametrize("mark", ['"', "-", "〃"])
def test_a_ditto_mark_is_no_source(mark):
    with pytest.raises(benchkit.InputError, match="Fill in the source"):
        figures(FRAME.assign(source=FRAME["source"].where(FRAME.index % 8 == 0, mark)))


def test_what_describes_the_votes_or_the_encode_does_not_compete():
    more = {"MOS_zscore": FRAME["mos"] - 3, "MOS std dev": 0.5, "95% CI": FRAME["poor"].abs(), "bpp": FRAME["mos"]}
    assert figures(FRAME.assign(**more)) == figures(FRAME)


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_pandas_json_that_is_indexed_by_clip(orient):
    FRAME.set_index("clip").to_json("t.json", orient=orient)
    assert figures("t.json") == figures(FRAME)


def test_a_row_of_units_a_header_of_two_levels_and_a_series():
    header, rows = FRAME.to_csv(index=False).split("\n", 1)
    Path("units.csv").write_text(f"{header}\n,,,1-5,dB,(dB),\n{rows}")
    levels = FRAME.set_index(["source", "clip", "codec"])
    pd.concat({"scores": levels}, axis=1).to_excel("levels.xlsx")
    FRAME.set_index("clip")["mos"].rename_axis(None).to_csv("series.csv")
    assert figures("units.csv") == figures("levels.xlsx") == figures(FRAME)
    assert figures(FRAME.drop(columns="mos"), labels="series.csv") == figures(FRAME)


def test_one_log_and_two_logs_of_one_clip_are_refused_by_name():
    Path("logs").mkdir()
    Path("logs/a.csv").write_text("Frame,vmaf,\n0,81.2,\n")
    Path("logs/a.txt").write_text('{"version": "3", "frames": [{"frameNum": 0, "metrics": {"vmaf": 81.2}}]}')
    assert "a.csv and a.txt" in main("analyze", "logs").err
    for name in ("logs/a.csv", "logs/a.txt"):
        assert "Give the folder" in main("analyze", name).err


@pytest.mark.parametrize(
    "text",
    [
        "Study,Lab A,,,,,,\n" + FRAME.to_csv(),
        FRAME.set_index("clip").rename_axis(None).to_csv().replace("\n", "\nunscored,s0,a,,,,\n", 1),
        FRAME.replace({"clip": {"c0": "standard", "c1": "CI"}}).to_csv(index=False),
        FRAME.assign(clip="a|" + FRAME["clip"]).rename(columns={"codec": "codec|x"}).to_csv(index=False),
        FRAME.replace({"source": {"s1": "night/s0"}}).to_csv(index=False),
        FRAME.assign(Frame=60)[["Frame", *FRAME]].to_csv(index=False),
        '{"version": 1, "clips": ' + FRAME.assign(frames=60).to_json(orient="records") + "}",
    ],
    ids=["title", "unscored clip", "names", "pipes", "folders", "Frame", "frames"],
)
def test_an_honest_table_that_resembles_an_untidy_one(text):
    Path("t.txt").write_text(text)
    assert figures("t.txt", metrics=["good", "twin", "poor"]) == figures(FRAME)
    assert "study" not in benchkit.analyze("t.txt").run.info.competitors


def test_running_ids_join_where_they_are_the_clips_names():
    labels = FRAME[["mos"]].assign(id=range(1, 25), url="site/" + FRAME["clip"])
    scores = FRAME.drop(columns=["clip", "mos"])
    for names in ({"clip": [f"{n:04}.mp4" for n in labels["id"]]}, {"id": labels["id"]}):
        assert figures(scores.assign(**names), labels=labels) == figures(FRAME)


def test_a_stated_mos_stands_beside_an_uploaders_id_and_rating():
    labels = FRAME[["clip", "mos"]].assign(UserID=FRAME.index, rating=VOTES[:, 0] % 2)
    assert figures(FRAME.drop(columns="mos"), labels=labels) == figures(FRAME)


def test_sparse_yes_or_no_votes_are_votes():
    random = np.random.default_rng(0)
    rows = [(clip, f"r{n}", random.integers(2)) for clip in FRAME["clip"] for n in random.choice(12, 3, replace=False)]
    cast = pd.DataFrame(rows, columns=["clip", "rater", "vote"])
    cast.to_csv("l.csv", index=False)
    assert list(read_labels("l.csv").frame["mos"]) == pytest.approx(
        list(cast.groupby("clip", sort=False)["vote"].mean())
    )


@pytest.mark.parametrize("column", ["codec", "dataset", "source"])
def test_h264_and_h265_are_not_one_name_with_two_extensions(column):
    frame = FRAME.assign(**{column: ["H.264", "H.265", "h.265"] * 8})
    assert benchkit.analyze(frame).scores[column].nunique() == 2


@pytest.mark.parametrize(
    ("one", "other"), [("park joy {}", "Park_Joy-{}"), ("ParkJoy{}", "park_joy_{}"), ("0{}", "{}")]
)
def test_sources_are_not_split_by_separators_or_leading_zeros(one, other):
    spelt = [(one, other)[row % 2].format(row // 8) for row in FRAME.index]
    assert figures(FRAME.assign(source=spelt)) == figures(FRAME)


def test_sources_that_differ_in_their_numbers_stay_apart():
    assert figures(FRAME.assign(source=np.repeat(["1_11", "11_1", "111"], 8))) == figures(FRAME)


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1%", "2%"],
        [f"{n}%" for n in range(12)],
        [f"{n}00ms" for n in range(24)],
        ["375kbps", "2 Mbps", "original"],
    ],
)
def test_a_setting_with_a_unit_is_a_condition(values):
    analysis = benchkit.analyze(FRAME.assign(loss=np.resize(values, 24)))
    assert set(analysis.scores["competitor"]) == {"good", "twin", "poor"}
    assert set(analysis.scores["loss"]) == set(values)


def test_nr_is_a_metric_unless_it_numbers_the_rows():
    assert "nr" in benchkit.analyze(FRAME.assign(nr=FRAME["good"])).overall.compared
    assert "nr" not in benchkit.analyze(FRAME.assign(nr=range(1, 25))).overall.compared


@pytest.mark.parametrize(
    "column",
    [
        {"reference": ["yes", None, None, None] * 6},
        {"codec": ["x264", "x265", None, None] * 6},
        {"codec": ["a", "b"] * 9 + ["a", None, None, "b", None, None]},
    ],
)
def test_blanks_in_a_flag_or_among_codecs_are_no_merged_cells(column):
    assert figures(FRAME.assign(**column)) == figures(FRAME)


@pytest.mark.parametrize(("name", "without"), [("hidden", []), ("park_ref", ["source"])])
def test_a_hidden_reference_in_the_last_row_is_a_clip(name, without):
    frame = FRAME.copy()
    frame.loc[24] = [name, "s2", None, 5.0, 9.0, 9.0, 9.0]
    assert set(benchkit.analyze(frame.drop(columns=without)).table["n_clips"]) == {25}


def test_n_beside_y_is_no_count():
    frame = FRAME.drop(columns=["source", "codec"]).assign(clip=FRAME.index.astype(str), hdr=["Y", "Y", "N"] * 8)
    frame.loc[24] = ["Average", *frame[["mos", "good", "twin", "poor"]].mean(), None]
    assert set(benchkit.analyze(frame).table["n_clips"]) == {24}


def test_a_bitrate_that_cannot_be_read_is_named():
    Path("t.csv").write_text(FRAME.assign(kbps=["325", "1,403"] * 12).round(0).to_csv(index=False, float_format="%d"))
    assert "its bitrates could not be used" in main("analyze", "t.csv").err
    assert "line 3: '1,403'" in main("analyze", "t.csv").err


@pytest.mark.parametrize("code", [999, -1])
def test_a_code_for_no_mos_is_refused(code):
    frame = FRAME.assign(mos=FRAME["mos"].mask(FRAME.index == 3, code))
    with pytest.raises(benchkit.InputError, match=f"The mos of c3 is {code}, far from"):
        benchkit.analyze(frame)
