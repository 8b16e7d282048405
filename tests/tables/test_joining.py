"""Each clip gets its own opinion score, from the file as it is now."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchkit
from tests import support
from tests.support import compare, figures, main, table
from tests.tables.support import FRAME, in_one_folder, read_labels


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


def test_running_ids_join_where_they_are_the_clips_names_or_are_told_to():
    labels = FRAME[["mos"]].assign(id=range(1, 25), url="site/" + FRAME["clip"])
    scores = FRAME.drop(columns=["clip", "mos"])
    assert figures(scores.assign(clip=[f"{n:04}.mp4" for n in labels["id"]]), labels=labels) == figures(FRAME)
    with pytest.raises(benchkit.InputError, match="--columns clip="):
        figures(scores.assign(id=labels["id"]), labels=labels)
    assert figures(scores.assign(id=labels["id"]), labels=labels, clip_column="id") == figures(FRAME)


NAMES = [f"{source}{crf}" for source in ("bars", "fractal") for crf in (20, 32, 44)]


def labelled(clips, labels, **options):
    Path("t.csv").write_text(clips)
    Path("l.csv").write_text(labels)
    analysis = benchkit.analyze("t.csv", labels="l.csv", **options)
    return analysis.run.corpus.clips, " ".join(support.notes(analysis))


def write_labels(names=NAMES, **columns):
    pd.DataFrame({"clip": names} | columns).to_csv("l.csv", index=False)


def test_labels_match_with_or_without_folder_and_extension_and_the_rest_is_reported():
    Path("t.csv").write_text("clip,psnr\nenc/a.mp4,1\nb.mkv,2\nc_59.94fps,3\nlonely,4\n")
    Path("l.csv").write_text("name,MOS\na,1\nD:\\x\\b.mkv,2\nc_59.94fps.mp4,3\nc_59.94fps.mp4,3\nspare,5\n")
    analysis = benchkit.analyze("t.csv", labels="l.csv")
    assert list(analysis.run.corpus.clips["mos"].fillna(0)) == [1, 2, 3, 0]
    assert all(word in " ".join(support.notes(analysis)) for word in ("duplicate", "lonely", "spare"))


def test_a_label_that_fits_two_clips_is_refused():
    Path("t.csv").write_text("clip,psnr\nx/a.mp4,1\ny/a.mp4,2\n")
    Path("l.csv").write_text("clip,mos\na,1\n")
    with pytest.raises(benchkit.InputError, match="ambiguous"):
        benchkit.analyze("t.csv", labels="l.csv")


def test_a_leftover_clip_does_not_take_a_leftover_label():
    clips, notes = labelled("clip,psnr\nh264/a.mp4,1\nav1/a.webm,2\n", "clip,mos\nh264/a.mp4,2\nhevc/a.mkv,1\n")
    assert list(clips["mos"].fillna(0)) == [2, 0]
    assert "unmatched by any clip: hevc/a.mkv" in notes


@pytest.mark.parametrize(
    ("label", "doubted"), [("a", False), ("enc/a", False), ("/x/enc/A.mp4", False), ("a.yuv", True), ("c/a.mp4", True)]
)
def test_a_match_across_folders_or_extensions_is_pointed_out(label, doubted):
    clips, notes = labelled("clip,psnr\nenc/a.mp4,1\n", f"clip,mos\n{label},2\n")
    assert (list(clips["mos"]), "Check that" in notes) == ([2], doubted)


def test_the_labels_sources_and_conditions_are_used_but_not_their_alignment():
    clips, notes = labelled(
        "clip,ref,psnr\na,x_4k,1\nb,x_hd,2\nc,x_hd,3\nd,y,4\n", "clip,src,mos,session,trim\na,x,1,1,1\nb,x,2,2,1\n"
    )
    assert list(clips["source"]) == ["x", "x", "x", "y"]
    assert "its 2 sources replace" in notes
    assert ("session" in clips, "trim" in clips) == (True, False)


def test_a_run_is_relabelled_from_an_edited_file_and_only_when_asked(manifest):
    write_labels(NAMES[:5], mos=[5, 3, 1, 5, 3], panel="first")
    first = compare(manifest, "psnr", labels="l.csv", target="mos")
    assert " ".join(support.notes(first)).count("unmatched") == 1
    first.run.save("run")
    write_labels(mos=[1, 3, 5, 1, 3, 5], panel="second", dataset=["x"] * 3 + ["y"] * 3)
    assert benchkit.analyze("run").rows() == first.rows()
    again = benchkit.analyze("run", labels="l.csv")
    assert again.table[["dataset", "srocc"]].to_numpy().tolist() == [["x", -1], ["y", -1]]
    assert (set(again.run.corpus.clips["panel"]), support.notes(again)) == ({"second"}, [])
    again.run.save("again")
    Path("l.csv").unlink()
    assert benchkit.analyze("again").rows() == benchkit.analyze("again/scores.csv").rows() == again.rows()
    with pytest.raises(benchkit.InputError, match=r"l\.csv"):
        benchkit.analyze("run", labels="l.csv")


def test_a_votes_method_is_applied_or_said_not_to_be(manifest):
    votes = {f"user{n}": column for n, column in enumerate(np.random.default_rng(0).integers(1, 6, (5, 6)))}
    write_labels(**votes)
    run = compare(manifest, "psnr", labels="l.csv", target="mos").run
    recovered = benchkit.analyze(run, votes="p910").run.corpus.clips["mos"]
    assert list(recovered) == list(read_labels("l.csv", "p910").frame["mos"]) != list(run.corpus.clips["mos"])
    pd.read_csv(manifest).assign(**votes).to_csv(manifest, index=False)
    with pytest.raises(benchkit.InputError, match="together with --labels"):
        benchkit.analyze(compare(manifest, "psnr", target="mos").run, votes="p910")
    assert "p910 does not apply to l.csv" in labelled("clip,psnr\na,1\n", "clip,mos\na,2\n", votes="p910")[1]


def test_a_reanalysed_run_keeps_its_new_options_and_a_command_that_works(manifest):
    run = compare(manifest, "ssim", "xpsnr").run
    analysis = benchkit.analyze(run, metrics=["ssim"], mapping="linear")
    analysis.run.save("run")
    assert benchkit.analyze("run").options.mapping == "linear"
    done = main("compare", *shlex.split(support.command(analysis))[2:-2])
    assert (done.code, "ssim" in done.out, "xpsnr" in done.out) == (0, True, False)


@in_one_folder
@given(
    st.permutations(range(5)), st.sampled_from(",;\t|"), st.sampled_from(["vid", "flickr id", "Pfad"]), st.booleans()
)
def test_the_name_column_is_found_wherever_it_is_and_whatever_it_is_called(order, delimiter, header, numbered):
    frame = table(3).round(4)
    frame["clip"] = [str(7000 + 3 * n) if numbered else f"v{n}" for n in frame.index]
    labels = frame[["clip", "mos", "source"]].assign(row=frame.index, remark="fine").rename(columns={"clip": header})
    labels.iloc[::-1, order].to_csv("l.csv", sep=delimiter, index=False)
    scores = frame.drop(columns=["mos", "source"]).assign(clip="videos/" + frame["clip"] + ".mp4")
    assert figures(scores, labels="l.csv") == figures(frame)


def test_two_columns_that_could_name_the_clips_need_clip_column():
    frame = table(3)
    pd.DataFrame({"a": frame["clip"], "b": list(frame["clip"][::-1]), "mos": frame["mos"]}).to_csv("l.csv", index=False)
    with pytest.raises(benchkit.InputError, match=r"each of a, b .* --columns clip=a"):
        figures(frame, labels="l.csv")
    assert figures(frame, labels="l.csv", clip_column="a") == figures(frame)
    with pytest.raises(benchkit.InputError, match="Unknown clip column 'z'"):
        figures(frame, clip_column="z")


def test_paths_that_differ_only_in_their_leading_folders_match():
    scores = "clip,psnr\n../out/sharp/a.png,1\n../out/plain/a.png,2\n"
    clips, _ = labelled(scores, "clip,mos\n./shown/plain/a.png,4\n./shown/sharp/a.png,3\n")
    assert list(clips["mos"]) == [3, 4]


def test_a_column_whose_names_repeat_does_not_name_the_clips():
    scores = "out_file,out_path,psnr\na.png,data/x/a.png,1\na.png,data/y/a.png,2\n"
    assert list(labelled(scores, "scene,picture,mos\na,y/a.png,4\na,x/a.png,3\n")[0]["mos"]) == [3, 4]


def test_labels_in_another_codecs_folder_are_not_these_clips():
    scores = "clip,psnr\nh264/a.mp4,1\nh264/b.mp4,2\n"
    with pytest.raises(benchkit.InputError, match="No clip name"):
        labelled(scores, "clip,mos\nvp9/a.mp4,3\nvp9/b.mp4,4\n")
    clips, _ = labelled(scores, "clip,mos\nh264/a.mp4,3\nnew/b.mp4,4\n")
    assert list(clips["mos"].fillna(0)) == [3, 0]


def test_a_no_break_space_loses_no_label_and_unmatched_rows_are_weighty():
    labelled("clip,psnr\npark\u00a0joy,1\n", "clip,mos\npark joy,3\nspare,4\n")
    run = benchkit.analyze("t.csv", labels="l.csv").run
    assert (list(run.corpus.clips["mos"]), [note.is_weighty for note in run.notes], run.n_absent) == ([3], [True], 1)
