"""What each column is taken for, and what its cells mean."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from tests.support import compare, figures, main, table
from tests.tables.support import FRAME, reading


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


def test_a_bitrate_that_cannot_be_read_is_named():
    Path("t.csv").write_text(FRAME.assign(kbps=["325", "1,403"] * 12).round(0).to_csv(index=False, float_format="%d"))
    assert "its bitrates could not be used" in main("analyze", "t.csv").err
    assert "line 3: '1,403'" in main("analyze", "t.csv").err


@pytest.mark.parametrize("code", [999, -1])
def test_a_code_for_no_mos_is_refused(code):
    frame = FRAME.assign(mos=FRAME["mos"].mask(FRAME.index == 3, code))
    with pytest.raises(benchkit.InputError, match=f"The mos of c3 is {code}, far from"):
        benchkit.analyze(frame)


def test_a_condition_may_have_any_name(manifest):
    pd.read_csv(manifest).assign(problem="banding", scale=[1, 2] * 3).to_csv(manifest, index=False)
    analysis = compare(manifest, "ssim")
    analysis.run.write_scores("s.csv")
    assert analysis.exit_code == 0
    assert list(benchkit.analyze("s.csv", target="psnr").run.corpus.clips["condition_scale"]) == [1, 2] * 3


@pytest.mark.parametrize(("header", "cell"), [("bitrate", "{} kbps"), ("bitrate (kbps)", "{}"), ("bitrate", "{}k")])
def test_a_column_of_rates_answers_to_its_own_header(header, cell):
    frame = table(3).assign(**{header: [cell.format(500 * (1 + n % 4)) for n in range(24)]})
    analysis = benchkit.analyze(frame, by=["bitrate"], mapping="linear")
    assert sorted(set(analysis.rate_curves["rate"])) == [500, 1000, 1500, 2000]


def test_units_and_sources_in_two_cases_give_the_clean_result():
    frame = table(3).round(4)
    untidy = frame.assign(good=frame["good"].map("{} dB".format), twin=(100 * frame["twin"]).map("{:.2f}%".format))
    untidy.loc[::2, "source"] = untidy["source"].str.upper()
    untidy.rename(columns={"mos": "MOS (1-5)", "poor": "poor [dB]"}).to_csv("t.csv", index=False)
    assert figures("t.csv") == figures(frame)
    assert reading(benchkit.analyze("t.csv"))["poor [dB]"] == "metric"


def test_sources_taken_from_references_or_spelt_with_an_extension_are_not_split():
    frame = table(3)
    spelt = frame["source"].where(frame.index % 2 == 0, frame["source"].str.upper() + ".yuv")
    assert (
        figures(frame.assign(source=spelt)) == figures(frame.drop(columns="source").assign(ref=spelt)) == figures(frame)
    )


@pytest.mark.parametrize("column", ["source", "ref", "codec"])
def test_merged_cells_that_were_saved_as_blanks_are_refused_wherever_they_are(column):
    frame = table(3).assign(**{column: np.repeat(["a", "b", "a", "b"], 6)})
    frame.loc[(frame.index % 6 > 0) & (frame.index > 5), column] = None
    with pytest.raises(benchkit.InputError, match="merged cells"):
        figures(frame)


@pytest.mark.parametrize("header", ["MOS (ACR)", "mos_mean", "MOS/5"])
def test_opinion_scores_under_another_header_are_the_target(header):
    frame = table(3).rename(columns={"mos": header}).assign(ci_low=table(3)["mos"] - 0.1)
    assert figures(frame) == figures(frame, target=header) == figures(table(3))


def test_a_trailing_underscore_makes_another_source():
    assert figures(FRAME.assign(source=np.repeat(["IMG_5971", "IMG_5971_", "tram"], 8))) == figures(FRAME)
