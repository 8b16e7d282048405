"""The wrappers that take part only when named, against fakes and, where they are installed, the real tools."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image

import benchkit
from benchkit.scoring import models
from tests import support
from tests.support import DATA, compare, ffmpeg, needs_data, one_pair, pattern, rows_of, scores_of, use_real, variant


def golden(frames=3):
    ref, dis = (DATA / f"golden/src01_hrc0{n}_576x324.yuv420p10le.yuv" for n in (0, 1))
    Path("golden.csv").write_text(f"ref,dis,frame_limit\n{ref},{dis},{frames}\n")
    return "golden.csv"


@needs_data
def test_libvmafs_features_give_their_check_values():
    expected = {"psnr-hvs": 33.937515, "ciede2000": 34.398339, "cambi": 0.958548}
    assert scores_of(golden(), *expected) == pytest.approx(expected, abs=1e-6)


def test_identical_frames_are_capped_and_cambi_needs_no_reference(manifest):
    pattern("a.y4m", "224x176", frames=2)
    same = scores_of(one_pair("a.y4m", "a.y4m"), "psnr-hvs", "ciede2000", "cambi", "vmaf-4k")
    assert min(same["psnr-hvs"], same["ciede2000"]) >= 60
    assert scores_of(one_pair("", "a.y4m"), "cambi") == {"cambi": same["cambi"]}
    assert rows_of(compare(manifest, "cambi", limit=1), "cambi")["status"].item() == "not_applicable"


def test_the_model_warnings_point_to_the_model_that_fits():
    assert "vmaf-4k" in models.mismatch([models.Model.named("vmaf_v0.6.1")], [(3840, 2160)])
    assert "_hfr" in models.rate_mismatch([models.Model.named("vmaf_v1.0.16_3d0h")], [50.0])


def test_they_stay_out_of_the_usual_line_up_and_say_what_to_set(manifest):
    assert len(benchkit.run(manifest, limit=1).scores) == 11
    analysis = compare(manifest, "cvvdp", "ssimulacra2", "niqe", "gmsd", limit=1)
    variables = analysis.scores["message"].str.extract(r"^Set (\w+)")[0].dropna()
    assert list(variables) == ["BENCHKIT_CVVDP", "BENCHKIT_SSIMULACRA2", *["BENCHKIT_PYIQA_PYTHON"] * 2]
    assert analysis.exit_code == 3


def test_pictures_reach_the_tools_as_the_rgb_that_viewers_see(monkeypatch):
    support.fake_picture_metrics(monkeypatch)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(97, 99, 3), dtype=np.uint8)).save("ref.png")
    Image.open("ref.png").save("dis.jpg", quality=30)
    error = abs(np.array(Image.open("ref.png"), float) - np.array(Image.open("dis.jpg"))).mean()
    expected = {"ssimulacra2": 100 - error, "cvvdp": 10 - error / 10, "gmsd": error / 255}
    assert scores_of(one_pair("ref.png", "dis.jpg"), *expected) == pytest.approx(expected)


def test_a_batch_loads_each_model_once(monkeypatch, manifest):
    loads = support.fake_picture_metrics(monkeypatch)
    analysis = compare(manifest, "cvvdp", "gmsd", jobs=1)
    assert sorted(loads.read_text().split()) == ["cvvdp", "gmsd", "gmsd"]  # pyiqa's probe loads it too.
    assert [(row["n_clips"], row["srocc_within_source"]) for row in analysis.rows()] == [(6, pytest.approx(1))] * 2


@pytest.fixture(params=["fake", "real"])
def cvvdp(request, monkeypatch):
    support.fake_picture_metrics(monkeypatch)
    if request.param == "real":
        use_real(monkeypatch, "BENCHKIT_CVVDP")


def pairs_tagged(**tags):
    """A manifest of clips that have the same samples, and differ in what `setparams` is told."""
    pattern("ref.y4m", frames=3)
    pattern("dis.mp4", "128x72", "-crf", 40, frames=3)
    for name, tag in tags.items():
        for source, side in (("ref.y4m", "ref"), ("dis.mp4", "dis")):
            ffmpeg("-i", source, "-vf", f"setparams={tag}", "-qp", 0, f"{name}_{side}.mp4")
    Path("m.csv").write_text("clip,ref,dis\n" + "".join(f"{name},{name}_ref.mp4,{name}_dis.mp4\n" for name in tags))
    return "m.csv"


def each_transfer():
    transfers = {"plain": "unknown", "sdr": "bt709", "pq": "smpte2084", "hlg": "arib-std-b67"}
    return pairs_tagged(**{name: f"color_trc={transfer}" for name, transfer in transfers.items()})


def cvvdp_rows(corpus):
    return rows_of(compare(corpus, "cvvdp", jobs=1), "cvvdp")


def test_cvvdp_scores_the_same_pixels_alike_with_and_without_a_tag(cvvdp):
    scores = cvvdp_rows(pairs_tagged(plain="colorspace=unknown", tagged="colorspace=bt709"))["score"]
    assert scores["plain"] == scores["tagged"] < 10


def test_cvvdps_display_is_in_its_identity_and_the_report(cvvdp, monkeypatch):
    corpus = pairs_tagged(tagged="colorspace=bt709")
    near = cvvdp_rows(corpus)["score"].item()
    monkeypatch.setenv("BENCHKIT_CVVDP_DISPLAY", "standard_4k")
    analysis = compare(corpus, "cvvdp")
    assert rows_of(analysis, "cvvdp")["score"].item() > near
    told = support.small_print(analysis)
    assert all(words in told for words in ("(standard_4k)", "8-bit RGB by bt709"))
    monkeypatch.setenv("BENCHKIT_CVVDP_DISPLAY", "cinema")
    assert "cvvdp has no 'cinema'" in cvvdp_rows(corpus)["message"].item()


def test_cvvdps_default_display_follows_the_transfer_function(cvvdp):
    analysis = compare(each_transfer(), "cvvdp", jobs=1)
    results = [json.loads(path.read_text())["value"] for path in Path("cache/results").rglob("*.json")]
    ours = [result for result in results if result["competitor"] == "cvvdp"]
    used = {result["pair"]["ref"]["transfer"]: result["metadata"]["display"] for result in ours}
    hdr = {"smpte2084": "standard_hdr_pq", "arib-std-b67": "standard_hdr_hlg"}
    assert used == {None: "standard_fhd", "bt709": "standard_fhd"} | hdr
    assert all(f"({display})" in support.small_print(analysis) for display in used.values())


@pytest.mark.parametrize(("display", "suits"), [("standard_4k", "sdr"), ("standard_hdr_pq", "pq")])
def test_cvvdp_fails_only_the_clips_that_its_display_contradicts(cvvdp, monkeypatch, display, suits):
    monkeypatch.setenv("BENCHKIT_CVVDP_DISPLAY", display)
    rows = cvvdp_rows(each_transfer())
    assert list(rows.index[rows["status"] == "ok"]) == ["plain", suits]
    assert f"is HLG (tagged arib-std-b67), but the display {display} would" in rows["message"]["hlg"]


def test_cvvdp_does_not_fall_back_to_the_cpu(cvvdp, monkeypatch, manifest):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("BENCHKIT_CVVDP_DEVICE", "cuda")
    rows = rows_of(compare(manifest, "cvvdp", limit=2, jobs=1), "cvvdp")
    assert set(rows["status"]) == {"unavailable"}
    assert rows["message"].str.contains("is cuda, but cvvdp finds no such device").all()


def define_display(width):
    size = {"resolution": [width, width * 9 // 16], "diagonal_size_inches": 24, "viewing_distance_meters": 0.6}
    Path("settings").mkdir(exist_ok=True)
    Path("settings/display_models.json").write_text(json.dumps({"my tv": {"name": "TV", "max_luminance": 200} | size}))


def test_cvvdp_follows_the_settings_in_cvvdp_path(cvvdp, monkeypatch):
    corpus = pairs_tagged(tagged="colorspace=bt709")
    monkeypatch.setenv("BENCHKIT_CVVDP_DISPLAY", "my tv")
    monkeypatch.setenv("CVVDP_PATH", str(Path("settings").absolute()))
    assert "is not a folder" in cvvdp_rows(corpus)["message"].item()
    define_display(1920)
    coarse = scores_of(corpus, "cvvdp")["cvvdp"]
    define_display(3840)
    fine = scores_of(corpus, "cvvdp")["cvvdp"]
    assert fine > coarse
    monkeypatch.setenv("CVVDP_PATH", "settings")
    assert scores_of(corpus, "cvvdp", rescore=["cvvdp"])["cvvdp"] == fine


def test_cvvdps_probe_knows_the_displays_in_cvvdp_path(monkeypatch):
    """The probe looks for displays only where the command is pip's script."""
    support.fake_picture_metrics(monkeypatch)
    for name, text in {
        "pycvvdp/__init__.py": "",
        "pycvvdp/vvdp_data/display_models.json": '{"standard_fhd": {}}',
        "cvvdp-0.5.7.dist-info/METADATA": "Name: cvvdp\nVersion: 0.5.7\n",
    }.items():
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    Path("cvvdp").write_text(f"#!{sys.executable}\n" + (support.FAKES / "cvvdp.py").read_text())
    monkeypatch.setenv("BENCHKIT_CVVDP_DISPLAY", "my tv")
    corpus = pairs_tagged(tagged="colorspace=bt709")
    assert "one of standard_fhd;" in cvvdp_rows(corpus)["message"].item()
    define_display(1920)
    monkeypatch.setenv("CVVDP_PATH", "settings")
    assert scores_of(corpus, "cvvdp")["cvvdp"] < 10


def test_niqe_counts_a_flat_frame_and_follows_its_parameter_file(monkeypatch):
    support.fake_picture_metrics(monkeypatch)
    pattern("fade.y4m", "128x96", "-vf", "fade=in:0:3", frames=4)
    pair = one_pair("fade.y4m", "fade.y4m")
    analysis = compare(pair, "niqe")
    assert rows_of(analysis, "niqe")[["score", "n_frames_unscored"]].to_numpy().tolist() == [[3.5, 1]]
    assert "niqe could not score 1 frame" in " ".join(support.notes(analysis, "predictors"))
    Path("niqe.mat").write_text("4.25")
    assert scores_of(pair, "niqe") == {"niqe": 4.25}
    monkeypatch.delenv("BENCHKIT_NIQE_MODEL")
    assert "Set BENCHKIT_NIQE_MODEL" in rows_of(compare(pair, "niqe"), "niqe")["message"].item()


def test_any_other_pyiqa_metric_is_three_lines(monkeypatch, manifest):
    support.fake_picture_metrics(monkeypatch)
    variant("piqe", 'extends = "pyiqa"\n[env]\nBENCHKIT_PYIQA_METRIC = "piqe"\n')
    analysis = compare(manifest, "piqe", limit=1)
    about = analysis.run.info.competitors["piqe"]
    assert (analysis.exit_code, about.kind, about.direction) == (0, "no-reference", "lower")
    assert "non-commercial" in about.licence


def test_a_variant_with_another_metric_does_not_keep_its_parents_kind(monkeypatch, manifest):
    support.fake_picture_metrics(monkeypatch)
    variant("other", 'extends = "niqe"\nmin_side = 0\n[env]\nBENCHKIT_PYIQA_METRIC = "gmsd"\n')
    analysis = compare(manifest, "other", limit=1)
    assert (analysis.exit_code, analysis.run.info.competitors["other"].kind) == (0, "full-reference")


@pytest.fixture(params=["fake", "real"])
def pyiqa(request, monkeypatch):
    support.fake_picture_metrics(monkeypatch)
    for name in ("BENCHKIT_NIQE_MODEL", "TORCH_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    if request.param == "real":
        use_real(monkeypatch, "BENCHKIT_PYIQA_PYTHON")
    return request.param


def test_the_weights_that_pyiqa_downloaded_are_in_its_key_and_no_others(pyiqa):
    folder = Path(".cache/torch/hub/pyiqa")
    folder.mkdir(parents=True)
    pair = one_pair("", pattern("a.y4m", "192x192", frames=1, source="mandelbrot"))

    def run_with(mean):
        path = folder / "niqe_modelparameters.mat"
        if pyiqa == "real":
            scipy.io.savemat(path, {"mu_prisparam": np.full(36, mean), "cov_prisparam": np.eye(36)})
        else:
            path.write_text(str(mean))
        return scores_of(pair, "niqe")["niqe"]

    assert run_with(2.0) < run_with(9.0)
    (folder / "another_metrics.pth").write_text("weights")
    assert compare(pair, "niqe", target="niqe").run.info.cached == 1


@pytest.mark.parametrize("metric", ["fid", "inception_score", "clipscore", "fgresq_pair"])
def test_a_pyiqa_metric_that_scores_no_single_picture_is_unavailable(pyiqa, manifest, metric):
    variant("other", f'extends = "pyiqa"\n[env]\nBENCHKIT_PYIQA_METRIC = "{metric}"\n')
    row = rows_of(compare(manifest, "other", limit=1), "other").iloc[0]
    assert row["status"] == "unavailable"
    assert f"a metric of single pictures; {metric} " in row["message"]


def test_lower_is_better_for_dmm(monkeypatch, manifest):
    support.fake_picture_metrics(monkeypatch)
    variant("dmm", 'extends = "pyiqa"\n[env]\nBENCHKIT_PYIQA_METRIC = "dmm"\n')
    analysis = compare(manifest, "dmm")
    assert analysis.run.info.competitors["dmm"].direction == "lower"
    assert analysis.rows()[0]["srocc_within_source"] == pytest.approx(1)


@needs_data
def test_real_cvvdp(monkeypatch):
    use_real(monkeypatch, "BENCHKIT_CVVDP")
    # The command's own score of the pair as lossless MP4s. It upsamples chroma in another way.
    assert scores_of(golden(), "cvvdp")["cvvdp"] == pytest.approx(8.3949, abs=0.005)
    assert_lives_first_picture("cvvdp")


@needs_data
def test_real_ssimulacra2(monkeypatch):
    use_real(monkeypatch, "BENCHKIT_SSIMULACRA2")
    assert scores_of(golden(1), "ssimulacra2")["ssimulacra2"] == pytest.approx(50.18286477, abs=1e-5)
    assert_lives_first_picture("ssimulacra2")


@needs_data
def test_real_niqe(monkeypatch):
    use_real(monkeypatch, "BENCHKIT_PYIQA_PYTHON", "BENCHKIT_NIQE_MODEL")
    assert scores_of(golden(1), "niqe")["niqe"] == pytest.approx(3.551609, abs=1e-5)
    ffmpeg("-f", "lavfi", "-i", "mandelbrot=s=320x200,fade=in:0:2", "-frames:v", 3, "fade.mp4")
    assert rows_of(compare(one_pair("fade.mp4", "fade.mp4"), "niqe"), "niqe")["n_frames_unscored"].item() == 1


def test_real_gmsd(monkeypatch):
    use_real(monkeypatch, "BENCHKIT_PYIQA_PYTHON")
    environment = Path(os.environ["BENCHKIT_PYIQA_PYTHON"]).parents[1]
    calibration = next(environment.glob("lib/*/site-packages/ResultsCalibra"))
    pair = one_pair(calibration / "ref_dir/I03.bmp", calibration / "dist_dir/I03.bmp")
    assert scores_of(pair, "gmsd")["gmsd"] == pytest.approx(0.22035, abs=1e-5)


def assert_lives_first_picture(key):
    expected = pd.read_csv(DATA / "live_jpeg/expected.csv")[key][0]
    assert scores_of(DATA / "live_jpeg/clips.csv", key)[key] == pytest.approx(expected, abs=1e-4)
