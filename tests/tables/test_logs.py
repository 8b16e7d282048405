"""A folder of logs is a table with a row for each."""

import json
from pathlib import Path

import pandas as pd
import pytest

import benchkit
from benchkit.options import Options
from benchkit.tables.logs import read_logs
from tests.support import compare, ffmpeg, main, rows_of


def test_one_log_and_two_logs_of_one_clip_are_refused_by_name():
    Path("logs").mkdir()
    Path("logs/a.csv").write_text("Frame,vmaf,\n0,81.2,\n")
    Path("logs/a.txt").write_text('{"version": "3", "frames": [{"frameNum": 0, "metrics": {"vmaf": 81.2}}]}')
    assert "a.csv and a.txt" in main("analyze", "logs").err
    for name in ("logs/a.csv", "logs/a.txt"):
        assert "Give the folder" in main("analyze", name).err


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
    assert read_logs(Path("logs"), Options()).frame.set_index("clip")["vmaf"].to_dict() == {
        "subsampled": 60,
        "stripped": 75,
    }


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


def test_a_folder_of_ffmpeg_quality_metrics_csv_files():
    Path("logs").mkdir()
    for n, score in enumerate((40, 30, 35)):
        rows = [f"{frame},9.5,{score + frame},enc/c{n}.mp4,park.y4m" for frame in (1, 2)]
        Path(f"logs/{n}.csv").write_text("\n".join(["n,mse_avg,psnr_avg,input_file_dist,input_file_ref", *rows]))
    analysis = benchkit.analyze("logs", labels=pd.DataFrame({"clip": ["c0", "c1", "c2"], "mos": [4, 2, 3]}))
    assert analysis.scores[["source", "competitor", "score"]].to_numpy().tolist() == [
        ["park.y4m", "psnr_avg", score] for score in (41.5, 31.5, 36.5)
    ]


def test_a_log_may_be_larger_than_a_table():
    Path("logs").mkdir()
    Path("logs/a.json").write_text(json_log([80, 90], pooled=85) + " " * 57 * 2**20)
    assert list(read_logs(Path("logs"), Options()).frame["vmaf"]) == [85]
