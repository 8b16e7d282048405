"""Labels, logs, workbooks and dataset files as people have them, and the limits on their size."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import benchkit
from benchkit.errors import BenchkitError
from benchkit.tabular import cells
from benchkit.tabular.labels import read_labels
from benchkit.tabular.logs import read_logs
from benchkit.tabular.tables import read_table
from tests.support import compare, ffmpeg, figures, main, pattern, rows_of, table, wrapper

SEEDS = st.integers(0, 10**6)
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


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
    with pytest.raises(benchkit.InputError, match="--clip-column"):
        figures(frame, labels="l.csv")
    assert figures(frame, labels="l.csv", clip_column="a") == figures(frame)
    with pytest.raises(benchkit.InputError, match="none of the tables"):
        figures(frame, clip_column="z")


@pytest.mark.parametrize(
    "line", ["{clip}, 8.008, 29.97, {mos}", "{clip}, -1, -1, {mos}", "{mos} {clip}", "{clip}\t{mos}"]
)
def test_a_list_with_no_header_and_one_reading(line):
    frame = table(3)
    Path("l.txt").write_text("".join(line.format(**row) + "\n" for row in frame.to_dict("records")))
    assert figures(frame.drop(columns="mos"), labels="l.txt") == figures(frame)


def test_a_list_with_pipes_and_decimal_commas():
    Path("l.txt").write_text("a.mp4|1,5\nb.mp4|3,25\nc.mp4|4,0\n")
    assert read_labels("l.txt").frame.to_dict("list") == {"clip": ["a.mp4", "b.mp4", "c.mp4"], "mos": [1.5, 3.25, 4]}


@pytest.mark.parametrize(("header", "cell"), [("bitrate", "{} kbps"), ("bitrate (kbps)", "{}"), ("bitrate", "{}k")])
def test_a_column_of_rates_answers_to_its_own_header(header, cell):
    frame = table(3).assign(**{header: [cell.format(500 * (1 + n % 4)) for n in range(24)]})
    analysis = benchkit.analyze(frame, by=["bitrate"], mapping="linear")
    assert sorted(set(analysis.rate_curves["rate"])) == [500, 1000, 1500, 2000]


def test_a_mean_beside_its_spread_is_not_taken_for_votes():
    Path("l.txt").write_text("73.56\t8.1\n40.2\t11.9\n55.01\t9.7\n62.4\t10.3\n")
    Path("l.mat").write_bytes(b"MATLAB 5.0 MAT-file")
    assert ["Add a header" in main("labels", "l.txt").err, "as CSV" in main("labels", "l.mat").err] == [True, True]


@in_one_folder
@given(SEEDS, st.sampled_from(["Total", "Mittelwert", "", "whole set"]), st.sampled_from(["sum", "mean"]))
def test_a_footer_never_passes_for_a_clip(seed, label, summary):
    frame = table(3).sample(frac=1, random_state=seed).round(4)
    footer = frame.select_dtypes("number").agg(summary).round(4).to_frame().T.assign(clip=label)
    pd.concat([frame, footer]).to_csv("t.csv", index=False)
    assert figures("t.csv") == figures(frame)


def test_units_and_sources_in_two_cases_give_the_clean_result():
    frame = table(3).round(4)
    untidy = frame.assign(good=frame["good"].map("{} dB".format), twin=(100 * frame["twin"]).map("{:.2f}%".format))
    untidy.loc[::2, "source"] = untidy["source"].str.upper()
    untidy.rename(columns={"mos": "MOS (1-5)", "poor": "poor [dB]"}).to_csv("t.csv", index=False)
    assert figures("t.csv") == figures(frame)
    assert "codec" in " ".join(benchkit.analyze("t.csv").notes())


def test_merged_source_cells_are_filled_in_or_refused():
    frame = table(3)
    frame.set_index(["source", "clip"]).to_excel("merged.xlsx")
    assert figures("merged.xlsx") == figures(frame)
    pd.read_excel("merged.xlsx").to_csv("exported.csv", index=False)
    with pytest.raises(benchkit.InputError, match="merged cells"):
        figures("exported.csv")


@pytest.mark.parametrize("kind", ["json", "xml", "csv"])
def test_a_folder_of_libvmafs_logs_is_a_table(manifest, kind):
    Path("logs").mkdir()
    for clip in pd.read_csv(manifest).head(3).itertuples():
        graph = f"libvmaf=log_fmt={kind}:log_path=logs/{clip.clip}.{kind}"
        ffmpeg("-i", manifest.parent / clip.dis, "-i", manifest.parent / clip.ref, "-lavfi", graph, "-f", "null", "-")
    expected = rows_of(compare(manifest, "vmaf", limit=3), "vmaf")["score"]
    found = benchkit.analyze("logs", labels=pd.DataFrame({"clip": expected.index, "mos": [3, 2, 1]}))
    assert found.scores.set_index("clip")["score"].to_dict() == pytest.approx(expected.to_dict(), abs=1e-4)


def json_log(frames, pooled):
    listed = [{"frameNum": 10 * n, "metrics": {"vmaf": value}} for n, value in enumerate(frames)]
    return json.dumps({"pooled_metrics": {"vmaf": {"mean": pooled}}} | ({"frames": listed} if frames else {}))


def xml_log(frames, pooled):
    listed = "".join(f'<frame frameNum="{10 * n}" vmaf="{value}"/>' for n, value in enumerate(frames))
    return (
        f'<VMAF><frames>{listed}</frames><pooled_metrics><metric name="vmaf" mean="{pooled}"/></pooled_metrics></VMAF>'
    )


@pytest.mark.parametrize("log", [json_log, xml_log])
def test_a_logs_pooled_mean_counts_only_if_it_has_no_frames(log):
    Path("logs").mkdir()
    Path("logs/subsampled.log").write_text(log([90, 60, 30], pooled=90))
    Path("logs/stripped.log").write_text(log([], pooled=75))
    assert read_logs(Path("logs")).frame.set_index("clip")["vmaf"].to_dict() == {"subsampled": 60, "stripped": 75}


def dataset(votes, **more):
    entries = [{"content_id": 0.0, "path": f"dis/{n}.yuv", "os": row} | more for n, row in enumerate(votes)]
    return {"ref_videos": [{"content_id": 0, "path": "ref/r.yuv"}], "dis_videos": entries, "width": 128, "height": 72}


@in_one_folder
@given(SEEDS, st.sampled_from(["py", "json"]), st.sampled_from(["list", "named", "repeated"]))
def test_a_dataset_file_gives_the_mean_vote(seed, suffix, form):
    votes = np.random.default_rng(seed).integers(1, 6, (4, 6)).astype(float)
    shapes = {
        "list": list,
        "named": lambda row: dict(zip("abcdef", row, strict=True)),
        "repeated": lambda row: [[v, v] for v in row],
    }
    fields = dataset([shapes[form](row) for row in votes.tolist()])
    text = (
        json.dumps(fields) if suffix == "json" else "".join(f"{name} = {value!r}\n" for name, value in fields.items())
    )
    Path(f"d.{suffix}").write_text(text)
    assert list(read_labels(f"d.{suffix}").frame["mos"]) == pytest.approx(votes.mean(1))


@pytest.mark.parametrize(
    "path", ["'%s/a_%d.yuv' % (folder, 7)", "'%s/a_7.yuv' % folder", "'{}/a_{}.yuv'.format(folder, 7)"]
)
def test_a_dataset_file_may_format_its_paths_but_not_pad_them(path):
    source = "folder = 'dis'\nref_videos = [{'content_id': 0, 'path': 'r.yuv'}]\n"
    source += f"dis_videos = [{{'content_id': 0, 'mos': 3, 'path': {path}}}]\n"
    Path("d.py").write_text(source)
    assert list(read_labels("d.py").frame["clip"]) == ["a_7.yuv"]
    Path("d.py").write_text(source.replace("%s", "%999999999s").replace("{}/", "{:999999999}/"))
    with pytest.raises(benchkit.InputError, match="is code"):
        read_labels("d.py")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**400), 10**400) | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["clip", "mos", "os", "path", "data"]), inner)
    ),
    max_leaves=12,
)


@in_one_folder
@given(JSON, st.sampled_from(["os", "path", "content_id", "dmos", "width", "groundtruth_std"]), st.binary(max_size=60))
def test_any_content_gives_a_table_or_a_clear_error(value, key, noise):
    Path("d.json").write_text(json.dumps(dataset([[1, 2], [3, 4]], **{key: value})))
    Path("t.json").write_text(json.dumps([{"clip": "a", "mos": value}, value]))
    Path("t.csv").write_bytes(b"clip,mos\na,1\n" + noise)
    for name in ("d.json", "t.json", "t.csv"):
        try:
            outcome = list(read_labels(name).frame)
        except BenchkitError as error:
            outcome = str(error)
        assert "clip" in outcome or name in outcome


def test_a_dataset_key_that_changes_the_frames_is_obeyed_or_named():
    pattern("ref/r.yuv", frames=4)
    pattern("dis/0.yuv", "128x72", "-vf", "scale=64:36", frames=4)

    def corpus(**keys):
        Path("d.json").write_text(json.dumps(dataset([[1, 2]], width=64, height=36, **keys)))
        return compare("d.json", "psnr").scores.iloc[0]

    obeyed = corpus(quality_width=256, quality_height=144, resampling_type="lanczos", end_frame=1)
    assert ("from 64x36 to 256x144 (lanczos)" in obeyed["conversions"], obeyed["n_frames"]) == (True, 2)
    for key, value in (("crop_cmd", "64:36:0:0"), ("fps_cmd", "12"), ("start_frame", 1), ("pad_cmd", "iw:ih")):
        with pytest.raises(benchkit.NoCorpusError, match=key):
            corpus(**{key: value})
    with pytest.raises(benchkit.NoCorpusError, match="was not found"):
        corpus(path="x" * 5000)


def test_the_cell_limit_holds_for_every_format():
    book = openpyxl.Workbook()
    for row in range(1, 400):
        book.active.cell(row, 1, "a")
        book.active.cell(row, 16384).number_format = "0.00"
    book.save("wide.xlsx")
    Path("t.csv").write_text("a,b\n" + "1,2\n" * (cells.MAX_CELLS // 2))
    Path("t.json").write_text(json.dumps([{f"c{n}": 1} for n in range(3000)]))
    Path("d.py").write_text("dis_videos = [" + "1," * 1_100_000 + "]")
    for name in ("wide.xlsx", "t.csv", "t.json", "d.py"):
        with pytest.raises(benchkit.InputError, match="too large"):
            (read_labels if name == "d.py" else read_table)(Path(name))


def test_a_rater_named_clip_and_deep_metadata_end_nothing(manifest):
    Path("l.csv").write_text("video,rater,vote\na,clip,1\na,mos,2\nb,clip,4\nb,mos,5\n")
    assert list(read_labels("l.csv").frame["mos"]) == [1.5, 4.5]
    deep = '{"a":' * 300 + "1" + "}" * 300
    wrapper("deep", f"""echo '{{"summary": {{"competitor": "deep", "score": 1}}, "metadata": {deep}}}' > "$out" """)
    assert list(compare(manifest, "deep", limit=1).scores["status"]) == ["failed", "ok"]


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


def test_subtotals_counts_and_a_summary_on_top_are_no_clips():
    frame = table(3).round(4)

    def summary(rows, label):
        return rows.mean(numeric_only=True).round(4).to_frame().T.assign(clip=label)

    blocks = [part for name, rows in frame.groupby("source") for part in (rows, summary(rows, f"{name} Average"))]
    counts = frame.count(numeric_only=True).to_frame().T.assign(clip="N")
    greatest = frame.max(numeric_only=True).to_frame().T.assign(clip="Max")
    for parts in (blocks, [summary(frame, "All videos"), frame], [frame, counts], [frame, greatest]):
        assert figures(pd.concat(parts, ignore_index=True)[list(frame)]) == figures(frame)


@pytest.mark.parametrize("header", ["MOS (ACR)", "mos_mean", "MOS/5"])
def test_opinion_scores_under_another_header_are_the_target(header):
    frame = table(3).rename(columns={"mos": header}).assign(ci_low=table(3)["mos"] - 0.1)
    assert figures(frame) == figures(frame, target=header) == figures(table(3))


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


@pytest.mark.parametrize("form", [lambda mos: mos, lambda mos: {"mos": mos}])
def test_json_labels_that_are_keyed_by_name(form):
    frame = table(3)
    Path("l.json").write_text(json.dumps({f"{row.clip}.mp4": form(row.mos) for row in frame.itertuples()}))
    assert figures(frame.drop(columns="mos"), labels="l.json") == figures(frame)


def test_logs_may_share_an_ending_and_one_that_is_cut_off_is_refused():
    Path("logs").mkdir()
    for name, score in (("a", 81.2), ("b", 60.5), ("c", 44.1)):
        Path(f"logs/{name}_vmaf.csv").write_text(f"Frame,integer_motion,vmaf,\n0,0.0,{score},\n1,2.5,{score},\n")
    labels = pd.DataFrame({"clip": ["a.mp4", "b.mp4", "c.mp4"], "mos": [4, 3, 2]})
    assert [(row["competitor"], row["srocc"]) for row in benchkit.analyze("logs", labels=labels).rows()] == [
        ("vmaf", 1)
    ]
    Path("logs/a_vmaf.csv").write_text("Frame,integer_motion,vmaf,\n0,0.0,81.2,\n1,2.5,8")
    with pytest.raises(benchkit.InputError, match="cut off"):
        benchkit.analyze("logs", labels=labels)
