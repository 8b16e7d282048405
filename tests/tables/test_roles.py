"""--columns names any role, and the run records how each table was read."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from benchkit.store.run import Run
from tests.support import ROOT, compare, figures, main
from tests.tables.support import FRAME, read_labels, reading


@pytest.fixture(scope="module")
def clean():
    return figures(FRAME)


def test_several_columns_name_a_clip_and_one_of_them_its_source(clean):
    frame = FRAME.drop(columns="clip").rename(columns={"source": "Picture"}).assign(step=FRAME.index % 8)
    frame.to_csv("t.csv", index=False)
    assert "--columns clip=HEADER" in main("analyze", "t.csv").err
    columns = {"clip": "picture+step", "source": "picture"}
    assert figures("t.csv", columns=columns) == clean
    labels = frame[["Picture", "step", "mos"]][::-1]
    assert figures(frame.drop(columns="mos"), labels=labels, columns=columns) == clean


def test_a_role_holds_in_every_table_that_has_its_header(clean):
    frame = FRAME.rename(columns={"clip": "stim", "mos": "JOD"}).assign(other=list(FRAME["clip"][::-1]))
    frame[["other", "stim", "twin", "poor"]].to_csv("added.csv", index=False)
    scores, labels = frame[["other", "stim", "source", "good"]], frame[["other", "stim", "JOD"]]
    assert figures(scores, labels=labels, add_scores="added.csv", clip_column="stim", columns={"mos": "jod"}) == clean


def test_a_told_column_replaces_the_one_that_is_so_headed(clean):
    analysis = benchkit.analyze(FRAME.assign(jod=FRAME["mos"], mos=FRAME["poor"]), columns={"mos": "jod"})
    assert list(analysis.run.corpus.clips["mos"]) == list(FRAME["mos"])
    assert (reading(analysis)["mos"], reading(analysis)["jod"]) == ("unused", "mos")


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ("sorce=codec", "Unknown role in --columns 'sorce'. Did you mean 'source'"),
        ("mos=jod", "Unknown mos column 'jod'"),
        ("clip=source+step", "Unknown clip column 'source+step'"),
    ],
)
def test_an_unknown_role_or_header_is_an_error(told, message):
    FRAME.to_csv("t.csv", index=False)
    benchkit.analyze("t.csv").run.save("run")
    for command in (["analyze", "t.csv"], ["analyze", "run"], ["labels", "t.csv"]):
        assert message in main(*command, "--columns", told).err


def test_a_manifest_is_told_its_roles_before_anything_is_scored(manifest):
    pd.read_csv(manifest).rename(columns={"dis": "b", "ref": "a", "source": "title"}).to_csv(manifest, index=False)
    columns = {"dis": "b", "ref": "a", "source": "title"}
    with pytest.raises(benchkit.InputError, match="Unknown codec column"):
        compare(manifest, "ssim", columns=columns | {"codec": "coder"})
    analysis = compare(manifest, "ssim", columns=columns, limit=1)
    assert (list(analysis.run.corpus.clips["source"]), reading(analysis)["a"]) == (["bars"], "ref")


def test_a_run_can_be_told_what_its_conditions_are(clean):
    benchkit.analyze(FRAME.rename(columns={"source": "title"})).run.save("run")
    assert figures("run", columns={"source": "title"}) == clean
    last = benchkit.analyze("run", columns={"source": "title"}).run.columns.iloc[-1]
    assert list(last[["header", "role"]]) == ["title", "source"]


def test_frames_are_pooled_by_their_mean_and_a_missing_one_leaves_a_gap(clean):
    shifted = [FRAME.assign(n=n, good=FRAME["good"] + (n - 1) * FRAME["poor"]) for n in range(3)]
    frames = pd.concat(shifted, ignore_index=True)
    with pytest.raises(benchkit.InputError, match="frame=HEADER"):
        figures(frames)
    assert figures(frames, columns={"frame": "n"}) == clean
    frames.loc[30, "good"] = np.nan
    assert figures(frames, columns={"frame": "n"})[0][:2] == ("good", 23)


@pytest.mark.parametrize(("header", "unit"), [("bpp", "unit not stated"), ("measured", "kb/s")])
def test_any_column_can_be_the_rate(header, unit):
    step = FRAME.index % 8 // 2
    rate = 2.0**step * np.where(FRAME["codec"] == "a", 1, 0.7)
    frame = FRAME.assign(mos=1.5 + step, **{header: rate})
    analysis = benchkit.analyze(frame, columns={"kbps": header}, anchor="a", mapping="linear")
    assert list(analysis.bd_rates.query("competitor == 'mos'")["bd_rate"]) == pytest.approx([-30] * 3)
    assert (set(analysis.rate_curves["unit"]), header in analysis.overall.compared) == ({unit}, False)


def test_labels_prints_the_table_and_how_it_was_read():
    Path("l.csv").write_text("Video,JOD,Spread\na,8.2,0.3\nb,6.9,0.4\n")
    assert "--columns mos=HEADER" in main("labels", "l.csv").err
    done = main("labels", "l.csv", "--columns", "mos=jod", "mos_ci95=spread")
    expected = {"clip": ["a", "b"], "mos": [8.2, 6.9], "mos_ci95": [0.3, 0.4]}
    assert pd.read_csv(io.StringIO(done.out)).to_dict("list") == expected
    assert "JOD: mos (--columns names it)" in done.err


def test_the_reading_survives_merges_and_a_run_folder():
    for name in ("one", "two"):
        FRAME[["clip", "source", "good"]].assign(dataset=name, Lpips=np.nan).to_csv(f"{name}.csv", index=False)
    both = pd.concat([FRAME.assign(dataset=name) for name in ("one", "two")])
    both[["dataset", "clip", "mos"]].to_csv("l.csv", index=False)
    both[["dataset", "clip", "twin"]].to_csv("added.csv", index=False)
    run = benchkit.analyze(["one.csv", "two.csv"], labels="l.csv", add_scores="added.csv", mapping="linear").run
    run.save("run")
    pd.testing.assert_frame_equal(Run.load("run").columns, run.columns)
    roles = run.columns.set_index(["table", "header"])["role"]
    assert [roles["two.csv", "good"], roles["l.csv", "mos"], roles["added.csv", "twin"]] == ["metric", "mos", "metric"]
    assert list(run.columns.query("header == 'Lpips'")["why"]) == ["it is empty"] * 2
    assert [(n.dataset, n.is_weighty) for n in Run.load("run").notes if "lpips" in n.text] == [
        ("one", True),
        ("two", True),
    ]


def test_an_old_folder_has_notes_and_no_reading():
    run = Run.load(shutil.copytree(ROOT / "tests/stored/v1/run", "run"))
    assert (list(run.columns), len(run.columns)) == (["table", "header", "role", "why"], 0)
    assert run.notes[0].text.startswith("The ladder is encoded")


@pytest.mark.parametrize("header", ["ref_img", "ref_name", "reference_file", "Reference"])
def test_a_usual_header_for_the_reference_names_the_source(header, clean):
    assert figures(FRAME.rename(columns={"source": header, "clip": "dist_img"})) == clean


def test_a_second_copy_of_the_names_or_a_column_of_times_is_no_rival(clean):
    frame = FRAME.rename(columns={"clip": "FileSpec"})
    times = [f"2026-03-01 10:{minute:02}:07" for minute in FRAME.index]
    frame.assign(copy=FRAME["clip"], when=times).to_csv("t.csv", index=False)
    assert figures("t.csv") == clean
    frame.assign(remark=FRAME["clip"] + " is fine").to_csv("t.csv", index=False)
    assert "each of filespec, remark could name the clips" in main("analyze", "t.csv").err


def test_design_columns_and_raters_are_no_metrics_whatever_a_metrics_name_ends_in():
    design = {"dst_lev": FRAME.index % 4, "w": 512, "95_CI": FRAME["poor"].abs(), "Voter_01": 3, "Voter_02": 4}
    frame = FRAME.rename(columns={"good": "ours_ms", "twin": "model_test", "poor": "MS-SSIM (Y)"}).assign(**design)
    assert list(benchkit.analyze(frame).run.info.competitors) == ["ours_ms", "model_test", "ms-ssim (y)"]


def test_a_column_called_group_is_pointed_out():
    frame = FRAME.assign(group=FRAME.index // 12)
    assert [note.is_weighty for note in benchkit.analyze(frame).run.notes if "--group group" in note.text] == [True]
    assert benchkit.analyze(frame, group="group").run.notes == []


def test_versions_stay_apart_in_a_run_folder_too():
    benchkit.analyze(FRAME.assign(release=["1.1", "1.10", "1.2"] * 8)).run.save("run")
    assert set(Run.load("run").corpus.clips["release"]) == {"1.1", "1.10", "1.2"}


def test_two_panels_that_reuse_their_raters_numbers_must_be_told_apart():
    rows = ["a,S1,pc,5", "a,S2,pc,4", "a,S1,phone,2", "b,S1,pc,3", "b,S1,phone,1"]
    Path("l.csv").write_text("\n".join(["clip,rater,context,vote", *rows]))
    assert "--columns dataset=context" in main("labels", "l.csv").err
    assert list(read_labels("l.csv", dataset="context").frame["mos"]) == [4.5, 2, 3, 1]
    assert list(read_labels("l.csv", rater="rater+context").frame["mos"]) == pytest.approx([11 / 3, 2])
    assert list(read_labels("l.csv", rater="rater").frame["mos"]) == [3.75, 2]


def test_two_columns_may_swap_their_roles(clean):
    swapped = FRAME.rename(columns={"clip": "mos", "mos": "clip"})
    assert figures(swapped, columns={"clip": "mos", "mos": "clip"}) == clean


@pytest.mark.parametrize("columns", [{"mos": "good"}, {"dataset": "codec"}, {"dmos": "mos"}])
def test_what_a_run_can_no_longer_be_told_is_refused(columns):
    with pytest.raises(benchkit.InputError, match="column"):
        benchkit.analyze(benchkit.analyze(FRAME).run, columns=columns)
