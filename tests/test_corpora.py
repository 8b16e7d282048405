"""Every kind of CORPUS."""

import json
from pathlib import Path

import pandas as pd
import pytest

import benchkit
from benchkit.video.formats import locate
from benchkit.video.probe import probe
from tests import support
from tests.support import compare, main, pattern, rows_of, strict_json

DATASET = """
import os
dataset_name = 'small'
yuv_fmt = 'yuv420p'
width = 128
height = 72
ref_dir = '[path to dataset videos]/ref'
dis_dir = '[path to dataset videos]/dis'
ref_videos = [{'content_id': 0, 'content_name': 'Bars', 'path': ref_dir + '/Bars_25fps.yuv'}]
dis_videos = [
 {'asset_id': 0, 'content_id': 0, 'dmos': 100.0, 'path': ref_dir + '/Bars_25fps.yuv'},
 {'asset_id': 1, 'content_id': 0, 'dmos': 70.0, 'path': dis_dir + '/Bars_1.yuv'},
 {'asset_id': 2, 'content_id': 0, 'dmos': 40.0, 'path': os.path.join(dis_dir, 'Bars_2.yuv')},
 {'asset_id': 3, 'content_id': 0, 'dmos': 10.0, 'path': dis_dir + '/Bars_absent.yuv'},
]
"""


def blurred(path, sigma, **how):
    return pattern(path, "128x72", "-vf", f"gblur=sigma={sigma}", **how)


@pytest.fixture
def netflix():
    pattern("nflx/ref/Bars_25fps.yuv")
    for sigma in (1, 2):
        blurred(f"nflx/dis/Bars_{sigma}.yuv", sigma)
    Path("nflx/NFLX_dataset_public.py").write_text(DATASET)
    return Path("nflx")


def test_bvi_dvc_as_distributed():
    for name, size in (("CBars", "128x72"), ("DBars", "64x36"), ("DOther", "64x36")):
        pattern(f"bvi/Videos/{name}_{size}_120fps_10bit_420.mp4", size, "-qp", len(name), pixfmt="yuv420p10le")
    analysis = compare(None, "ssim", bvi_dvc_root="bvi", crfs=[30])
    clips = analysis.run.corpus.clips
    assert list(clips["source"]) == ["Bars", "Bars", "Other"]
    assert {probe(locate(dis)).pixfmt for dis in clips["dis"]} == {"yuv420p10le"}
    assert set(analysis.scores["status"]) == {"ok"}


def test_netflix_public_as_distributed(netflix):
    analysis = compare(None, "psnr", netflix_public_root=netflix, target=None)
    (row,) = analysis.rows()
    assert (row["target"], row["n_clips"], row["srocc"]) == ("mos", 3, 1)
    assert "Bars_absent.yuv was not found" in support.notes(analysis, "left out")[0]
    (netflix / "NFLX_dataset_public.py").unlink()
    done = main("compare", "--netflix-public-root", netflix)
    assert done.code == 4
    assert "NFLX_dataset_public.py" in done.err


def test_external_benchs_layouts_give_a_table_for_each_data_set():
    stem, ten_bit = "bvi/test/Bars_128x72_120fps_10bit_420", {"pixfmt": "yuv420p10le"}
    pattern(f"{stem}__ref.yuv", **ten_bit)
    pattern("nflx/Bars_128x72/ref/r.yuv")
    pattern("bvi/test/Lone_128x72__dis.yuv")
    for sigma in (1, 2, 3):
        blurred(f"{stem}__dis{sigma}.yuv", sigma, **ten_bit)
        blurred(f"nflx/Bars_128x72/dis/{sigma}.yuv", sigma)
    roots = ["--bvi-dvc-root", "bvi", "--netflix-public-root", "nflx"]
    done = main(
        "compare", *roots, "--competitors", "psnr", "--limit", 0, "--out-json", "o.json", "--out-scores", "s.csv"
    )
    assert done.code == 0
    assert [(row["dataset"], row["n_clips"]) for row in strict_json(Path("o.json").read_text())] == [
        ("bvi-dvc", 3),
        ("netflix-public", 3),
    ]
    assert done.out.count("competitor") == 2
    assert "no Lone_128x72__ref" in done.err
    psnr = pd.read_csv("s.csv").query("competitor == 'psnr'")
    assert list(psnr["n_frames"]) == [8] * 6
    assert list(psnr["score"][:3]) == pytest.approx(list(psnr["score"][3:]), abs=0.3)


def test_each_data_set_has_its_own_target(netflix):
    pattern("bvi/DBars_128x72_24fps_8bit_420.mp4")
    analysis = compare(None, "psnr", bvi_dvc_root="bvi", netflix_public_root=netflix, target=None, crfs=[30])
    assert [row["target"] for row in analysis.rows()] == ["vmaf", "mos"]


def test_a_dataset_file_is_never_executed(netflix):
    path = netflix / "NFLX_dataset_public.py"
    path.write_text(DATASET + "x = open('ran', 'w')\n")
    with pytest.raises(benchkit.InputError, match=r"line 16.*never executed"):
        benchkit.build_corpus(path)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("keys", "frames"),
    [
        ("duration_sec = 0.19\nfps = 25", 5),
        ("duration_sec = 0.19\nfps = 25\nstart_frame = 0\nend_frame = 2", 3),
        ("duration_sec = 0.19", 8),  # The rate in a file's name does not count.
        ("duration_sec = 10\nfps = 25", 8),
    ],
)
def test_a_dataset_files_duration_limits_the_frames(netflix, keys, frames):
    (netflix / "d.py").write_text(DATASET + keys)
    assert list(compare(netflix / "d.py", "psnr", limit=1).scores["n_frames"]) == [frames]


def test_a_json_dataset_with_votes(netflix):
    entries = [
        {"content_id": 0, "path": f"Bars_{n}.yuv", "os": votes} for n, votes in ((1, [4, 5, None]), (2, [1, 2, 3]))
    ]
    dataset = {
        "width": 128,
        "height": 72,
        "ref_videos": [{"content_id": 0, "path": "Bars_25fps.yuv"}],
        "dis_videos": entries,
    }
    (netflix / "d.json").write_text(json.dumps(dataset))
    assert benchkit.build_corpus(netflix / "d.json").clips[["mos", "n_ratings"]].to_numpy().tolist() == [
        [4.5, 2],
        [2, 3],
    ]


def test_no_corpus_names_the_paths_tried():
    done = main("compare")
    assert done.code == 4
    assert all(word in done.err for word in (".workingdir2/bvi-dvc", ".workingdir2/netflix", "--demo"))
    assert main("compare", "absent").code == 4


def test_manifest_defaults_and_bad_rows(manifest):
    manifest.write_text(
        "DIS;Ref;width;height\nbars20.mp4;./refs/bars.y4m;;\ngone.mp4;refs/bars.y4m;;\nbars32.mp4;;;\nx.yuv;refs/bars.y4m;0;9\n"
    )
    analysis = compare(manifest, "psnr")
    rows = rows_of(analysis, "psnr")
    assert rows["status"].to_dict() == {
        "bars20.mp4": "ok",
        "gone.mp4": "failed",
        "bars32.mp4": "not_applicable",
        "x.yuv": "failed",
    }
    assert list(rows["source"].dropna().unique()) == ["refs/bars.y4m"]
    assert analysis.exit_code == 1


def test_the_demo_spreads_over_the_scale():
    analysis = compare(None, "vmaf", demo=True, crfs=[28, 46], target="vmaf")
    scores = analysis.scores.groupby(analysis.run.corpus.clips["crf"])["score"].median()
    assert analysis.scores["source"].nunique() >= 6
    assert scores[46] < 42 < 90 < scores[28]
    assert support.notes(analysis, "pairs") == []
