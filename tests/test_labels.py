"""Each clip gets its own opinion score, from the file as it is now."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from benchkit.tabular.labels import read_labels
from tests.support import compare, main, table

NAMES = [f"{source}{crf}" for source in ("bars", "fractal") for crf in (20, 32, 44)]


def labelled(clips, labels, **options):
    Path("t.csv").write_text(clips)
    Path("l.csv").write_text(labels)
    analysis = benchkit.analyze("t.csv", labels="l.csv", **options)
    return analysis.run.corpus.clips, " ".join(analysis.notes())


def write_labels(names=NAMES, **columns):
    pd.DataFrame({"clip": names} | columns).to_csv("l.csv", index=False)


def test_labels_match_with_or_without_folder_and_extension_and_the_rest_is_reported():
    Path("t.csv").write_text("clip,psnr\nenc/a.mp4,1\nb.mkv,2\nc_59.94fps,3\nlonely,4\n")
    Path("l.csv").write_text("name,MOS\na,1\nD:\\x\\b.mkv,2\nc_59.94fps.mp4,3\nc_59.94fps.mp4,3\nspare,5\n")
    analysis = benchkit.analyze("t.csv", labels="l.csv")
    assert list(analysis.run.corpus.clips["mos"].fillna(0)) == [1, 2, 3, 0]
    assert all(word in " ".join(analysis.notes()) for word in ("duplicate", "lonely", "spare"))


def test_a_label_that_fits_two_clips_is_refused():
    Path("t.csv").write_text("clip,psnr\nx/a.mp4,1\ny/a.mp4,2\n")
    Path("l.csv").write_text("clip,mos\na,1\n")
    with pytest.raises(benchkit.InputError, match="ambiguous"):
        benchkit.analyze("t.csv", labels="l.csv")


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
    assert "The sources are the 2" in notes
    assert ("session" in clips, "trim" in clips) == (True, False)


def test_a_run_is_relabelled_from_an_edited_file_and_only_when_asked(manifest):
    write_labels(NAMES[:5], mos=[5, 3, 1, 5, 3], panel="first")
    first = compare(manifest, "psnr", labels="l.csv", target="mos")
    assert " ".join(first.notes()).count("unmatched") == 1
    first.run.save("run")
    write_labels(mos=[1, 3, 5, 1, 3, 5], panel="second", dataset=["x"] * 3 + ["y"] * 3)
    assert benchkit.analyze("run").rows() == first.rows()
    again = benchkit.analyze("run", labels="l.csv")
    assert again.table[["dataset", "srocc"]].to_numpy().tolist() == [["x", -1], ["y", -1]]
    assert (set(again.run.corpus.clips["panel"]), again.notes()) == ({"second"}, [])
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


def test_only_raters_are_taken_for_raters():
    Path("l.csv").write_text("clip,anna,ben,carl,crf\na,80,90,70,40\nb,20,30,40,50\n")
    assert list(read_labels("l.csv").frame["mos"]) == [80, 30]
    Path("l.csv").write_text("clip,user1,user2,expert\na,1,2,5\nb,4,5,1\n")
    assert "not read as raters: expert" in " ".join(read_labels("l.csv").notes)
    Path("t.csv").write_text("clip,mos,s1,s2\na,1,0.5,0.1\nb,2,0.7,0.3\n")
    assert list(benchkit.analyze("t.csv").table["competitor"]) == ["s1", "s2"]


def test_a_reanalysed_run_keeps_its_new_options_and_a_command_that_works(manifest):
    run = compare(manifest, "ssim", "xpsnr").run
    analysis = benchkit.analyze(run, metrics=["ssim"], mapping="linear")
    analysis.run.save("run")
    assert benchkit.analyze("run").options.mapping == "linear"
    done = main("compare", *shlex.split(analysis.command())[2:])
    assert (done.code, "ssim" in done.out, "xpsnr" in done.out) == (0, True, False)


def test_a_condition_may_have_any_name(manifest):
    pd.read_csv(manifest).assign(problem="banding", scale=[1, 2] * 3).to_csv(manifest, index=False)
    analysis = compare(manifest, "ssim")
    analysis.run.write_scores("s.csv")
    assert analysis.exit_code == 0
    assert list(benchkit.analyze("s.csv", target="psnr").run.corpus.clips["condition_scale"]) == [1, 2] * 3


def write_dataset(frame):
    entries = frame.rename(columns={"clip": "path", "source": "content_id"}).to_dict("records")
    references = [{"content_id": name, "path": f"{name}.yuv"} for name in frame["source"].unique()]
    Path("d.json").write_text(json.dumps({"ref_videos": references, "dis_videos": entries}))


def test_a_dataset_files_dmos_comes_before_its_mos():
    frame = table(3).assign(dmos=lambda f: 20 * f["good"])
    write_dataset(frame[["clip", "source", "mos", "dmos"]])

    def found(*data, **options):
        (row,) = benchkit.analyze(*data, metrics=["good"], **options).rows()
        return row["target"], pytest.approx(row["srocc"])

    by_mos = ("mos", frame["good"].corr(frame["mos"], "spearman"))
    scores = frame[["clip", "source", "good"]]
    assert found(scores, labels="d.json", out="run") == found("run") == ("dmos", 1)
    assert found(scores, labels="d.json", target="mos") == found("run", target="mos") == by_mos
    assert found(frame) == found("run", labels=frame[["clip", "mos", "dmos"]]) == by_mos


def test_sureals_groundtruth_std_is_a_standard_error():
    write_dataset(
        pd.DataFrame({"clip": ["a", "b"], "source": "s", "groundtruth": [2, 4], "groundtruth_std": [0.1, 0.2]})
    )
    labels = read_labels("d.json").frame
    assert "mos_std" not in labels
    assert list(labels["mos_ci95"]) == pytest.approx([0.196, 0.392])
