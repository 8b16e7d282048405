"""Opinion scores from votes, and numbers that only look like votes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from tests.support import compare, figures, main, table, wrapper
from tests.tables.support import FRAME, read_labels

VOTES = np.clip(FRAME[["mos"]].to_numpy() + np.random.default_rng(0).normal(0, 0.6, (24, 14)), 1, 5).round().astype(int)


def votes(values, raters=None):
    raters = raters or [f"user{n}" for n in range(values.shape[1])]
    return pd.concat([FRAME[["clip"]], pd.DataFrame(values, columns=raters)], axis=1)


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
    votes(np.array(counts), [f"vote{grade}" for grade in range(1, 6)]).to_csv("graded.csv", index=False)
    assert "counts of votes" in main("labels", "counts.csv").err
    assert "look like counts of votes" in main("labels", "graded.csv").err
    assert "Transpose it" in main("labels", "turned.csv").err


def test_raters_are_numbered_or_told():
    votes(VOTES, [1, 2, 3, *range(5, 16)]).rename(columns={"clip": "Sequence"}).to_csv("l.csv", index=False)
    assert list(read_labels("l.csv").frame["mos"]) == pytest.approx(VOTES.mean(1))
    Path("l.csv").write_text("clip,Anna,Ben,Max,crf\na,80,90,70,40\nb,20,30,40,50\n")
    assert "--columns 'vote=anna+ben+max'" in main("labels", "l.csv").err
    assert list(read_labels("l.csv", vote="anna+ben+max").frame["mos"]) == [80, 30]


@pytest.mark.parametrize("more", [{"fps": 30, "seconds": FRAME["poor"].abs() + 8}, FRAME[["good", "twin", "poor"]]])
def test_a_list_with_no_header_and_two_readings_needs_one(more):
    FRAME[["clip", "mos"]].assign(**more).to_csv("l.txt", header=False, index=False)
    assert "Add a header" in main("labels", "l.txt").err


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


@pytest.mark.parametrize("method", ["mean", "bt500", "p910"])
def test_wide_and_long_votes_agree(method):
    random = np.random.default_rng(0)
    wide = pd.DataFrame(random.integers(1, 6, (12, 9)).astype(float), columns=[f"user{n}" for n in range(9)])
    wide = wide.mask(random.random(wide.shape) < 0.1).assign(clip=[f"c{n}" for n in range(12)])
    wide.to_csv("wide.csv")
    wide.melt("clip", var_name="Subject", value_name="Rating").to_csv("long.csv")
    one, other = (read_labels(name, method).frame.set_index("clip")["mos"] for name in ("wide.csv", "long.csv"))
    assert one.to_dict() == pytest.approx(other.to_dict())
    assert method != "mean" or list(one) == list(wide.iloc[:, :9].mean(axis=1))


def test_only_raters_are_taken_for_raters():
    Path("l.csv").write_text("clip,user1,user2,expert\na,1,2,5\nb,4,5,1\n")
    assert "user2: vote (a rater's column)\nexpert: condition" in main("labels", "l.csv").err
    Path("t.csv").write_text("clip,mos,s1,s2\na,1,0.5,0.1\nb,2,0.7,0.3\n")
    assert list(benchkit.analyze("t.csv").table["competitor"]) == ["s1", "s2"]


@pytest.mark.parametrize(
    "line", ["{clip}, 8.008, 29.97, {mos}", "{clip}, -1, -1, {mos}", "{mos} {clip}", "{clip}\t{mos}"]
)
def test_a_list_with_no_header_and_one_reading(line):
    frame = table(3)
    Path("l.txt").write_text("".join(line.format(**row) + "\n" for row in frame.to_dict("records")))
    assert figures(frame.drop(columns="mos"), labels="l.txt") == figures(frame)


def test_a_mean_beside_its_spread_is_not_taken_for_votes():
    Path("l.txt").write_text("73.56\t8.1\n40.2\t11.9\n55.01\t9.7\n62.4\t10.3\n")
    Path("l.mat").write_bytes(b"MATLAB 5.0 MAT-file")
    assert ["Add a header" in main("labels", "l.txt").err, "as CSV" in main("labels", "l.mat").err] == [True, True]


def test_a_rater_named_clip_and_deep_metadata_end_nothing(manifest):
    Path("l.csv").write_text("video,rater,vote\na,clip,1\na,mos,2\nb,clip,4\nb,mos,5\n")
    assert list(read_labels("l.csv").frame["mos"]) == [1.5, 4.5]
    deep = '{"a":' * 300 + "1" + "}" * 300
    wrapper("deep", f"""echo '{{"summary": {{"competitor": "deep", "score": 1}}, "metadata": {deep}}}' > "$out" """)
    assert list(compare(manifest, "deep", limit=1).scores["status"]) == ["failed", "ok"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,73.5,24,8.1\nb,40.2,24,11.9\nc,55.1,24,9.7\n", "Add a header"),
        ("clip,bad,fair,good\na,20,4,0\nb,2,20,2\nc,0,3,21\nd,9,12,3\n", "counts of votes"),
        ("clip,user1,user2\na,-1,2\nb,4,5\n", "missing vote"),
        ("clip,rater,vote\n" + "".join(f"c{n},r{n},3\n" for n in range(5000)), "too large"),
    ],
    ids=["mean, count and spread", "a histogram", "a code for missing", "sparse votes"],
)
def test_numbers_that_are_not_opinions_are_refused(text, cause):
    Path("l.csv").write_text(text)
    with pytest.raises(benchkit.InputError, match=cause):
        read_labels("l.csv")


def test_minus_one_is_refused_on_a_scale_from_0_and_is_a_vote_in_a_comparison():
    Path("l.csv").write_text("clip,user1,user2\na,-1,0\nb,40,55\n")
    assert "missing vote" in main("labels", "l.csv").err
    Path("l.csv").write_text("clip,user1,user2\na,-1,0\nb,2,3\n")
    assert list(read_labels("l.csv").frame["mos"]) == [-0.5, 2.5]


def test_a_column_for_each_clip_is_to_be_transposed():
    Path("l.csv").write_text("Sequence,a,b,c\nMOS,3.1,1.8,3.7\nstd,0.2,0.6,0.5\n")
    assert "Transpose" in main("labels", "l.csv").err
