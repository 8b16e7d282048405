"""Variants of a wrapper, and what a wrapper declares."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import benchkit
from tests import support
from tests.support import DATA, compare, needs_data, scores_of, variant, wrapper


def test_a_variant_stands_beside_its_original_and_follows_its_own_files(manifest, monkeypatch):
    wrapper("model", 'answer "$(cat "$WEIGHTS")"', 'needs = ["WEIGHTS"]\ndirection = "lower"')
    Path("v1.txt").write_text("1")
    monkeypatch.setenv("WEIGHTS", str(Path("v1.txt").absolute()))
    variant("retrained", 'extends = "model"\n[env]\nWEIGHTS = "../../v2.txt"\n')
    Path("v2.txt").write_text("2")
    assert scores_of(manifest, "model", "retrained") == {"model": 1, "retrained": 2}
    Path("v2.txt").write_text("3")
    run = compare(manifest, "model", "retrained", target="model", limit=1).run
    assert (list(run.scores["score"]), run.info.cached, run.info.notes) == ([1, 3], 1, [])
    assert run.info.competitors["retrained"].direction == "lower"


def test_a_variant_of_a_baseline_may_override_its_model(manifest):
    variant("phone", 'extends = "vmaf"\n[ffmpeg]\nmodel = "version=vmaf_v0.6.1:enable_transform=true"\n')
    scores = scores_of(manifest, "phone", "vmaf")
    pair = (manifest.parent / "refs/bars.y4m", manifest.parent / "bars20.mp4")
    assert scores["phone"] == pytest.approx(
        benchkit.score(*pair, model="version=vmaf_v0.6.1:enable_transform=true").vmaf
    )
    assert scores["phone"] > scores["vmaf"]


def test_a_retrained_encoder_is_scored_on_the_same_bitstreams(footage, monkeypatch):
    support.fake_x264(monkeypatch)
    shutil.copy("x264", "x264-v2")
    variant("pvmaf-v2", 'extends = "x264-pvmaf"\n[env]\nEXTERNAL_BENCH_X264_PVMAF = "../../x264-v2"\n')
    assert scores_of(footage / "refs", "x264-pvmaf", "pvmaf-v2", crfs=[30]) == {"x264-pvmaf": 78.5, "pvmaf-v2": 78.5}


@needs_data
def test_the_forks_regressor_runs_beside_a_changed_copy(manifest, monkeypatch):
    monkeypatch.setenv("EXTERNAL_BENCH_MODEL_DIR", str(DATA / "models"))
    changed = shutil.copytree(DATA / "models", "v2", copy_function=shutil.copyfile)
    for graph in Path(changed).glob("*seed?.onnx"):
        model, sidecar = onnx.load(graph, load_external_data=False), graph.with_suffix(".json")
        before = hashlib.sha256(graph.read_bytes()).hexdigest()
        (bias,) = (tensor for tensor in model.graph.initializer if tensor.name.endswith("bias") and tensor.dims == [1])
        bias.raw_data = (onnx.numpy_helper.to_array(bias) + np.float32(12.7)).tobytes()
        graph.write_bytes(model.SerializeToString())
        sidecar.write_text(sidecar.read_text().replace(before, hashlib.sha256(graph.read_bytes()).hexdigest()))
    variant("v2", 'extends = "fork-fr-regressor"\n[env]\nEXTERNAL_BENCH_MODEL_DIR = "../../v2"\n')
    scores = scores_of(manifest, "fork-fr-regressor", "v2")
    assert scores["v2"] - scores["fork-fr-regressor"] == pytest.approx(12.7, abs=1e-3)


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('extends = "psrn"', "Did you mean 'psnr'"),
        ('extends = "loop"', "Unknown wrapper"),
        ('extends = "back"', "extend each other"),
        ('extends = "vmaf"\n[ffmpeg]\nfilter = "psnr,movie"', "ffmpeg.filter"),
    ],
)
def test_a_bad_variant_is_named(manifest, toml, cause):
    variant("loop", toml)
    variant("back", 'extends = "loop"')
    with pytest.raises(benchkit.InputError, match=cause):
        compare(manifest, "loop")


def test_an_ffmpeg_that_lacks_a_model_makes_its_wrapper_unavailable(manifest, monkeypatch):
    lacking = 'case "$*" in *vmaf_v1*) echo "[error] could not load libvmaf model" >&2; exit 234;; esac'
    support.logged_ffmpeg(monkeypatch, lacking)
    ready = {row["key"]: row["ready"] for row in benchkit.list_wrappers()}
    assert (ready["vmaf-v1"], ready["vmaf"], benchkit.compare(manifest, limit=1).exit_code) == (False, True, 0)
    support.logged_ffmpeg(monkeypatch, "echo 'ffmpeg version 4.2.2' >&2; exit 0")
    with pytest.raises(benchkit.UnavailableError, match=r"needs 6\.1 or later"):
        benchkit.list_models()


def test_a_variants_misspelt_variable_is_pointed_out(manifest):
    wrapper("model", 'answer "${MY_MODEL_DIR:-1}"', 'reads = ["MY_MODEL_DIR"]')
    variant("v2", 'extends = "model"\n[env]\nMY_MODELS_DIR = "2"\n')
    assert "If that should be MY_MODEL_DIR" in support.notes(compare(manifest, "v2", limit=1), "predictors")[0]


def test_a_declared_file_that_changes_during_a_run_is_named_and_not_cached(manifest):
    Path("weights").write_text("1")
    body = 'answer "$(cat "$WEIGHTS")"; echo 2 > "$WEIGHTS"'
    wrapper("mine", body, '[env]\nWEIGHTS = "../../weights"')
    run = benchkit.run(manifest, competitors=["mine"], target="mine", wrappers_dir="wrappers", limit=2, jobs=1)
    assert list(run.scores["score"]) == [1, 2]
    assert "The files of mine changed during the run" in str(run.info.notes[0])
    assert not Path("cache/results").exists()


def test_a_variant_that_names_another_metric_gets_its_rules_and_not_its_parents(manifest):
    variant("not-v1", 'extends = "vmaf-v1"\n[ffmpeg]\nmodel = "vmaf_v0.6.1"\n')
    variant("not-psnr", 'extends = "psnr"\n[ffmpeg]\nfilter = "xpsnr"\n')
    variant("sad", 'extends = "vmaf"\n[ffmpeg]\nfilter = "msad"\nlog_key = "lavfi.msad.msad.Y"\n')
    scores = scores_of(manifest, "not-v1", "vmaf", "not-psnr", "xpsnr", "sad")
    assert 0 < scores["sad"] < 0.1
    assert (scores["not-v1"], scores["not-psnr"]) == (scores["vmaf"], scores["xpsnr"])


def test_a_probe_that_gives_an_unknown_kind_is_named():
    folder = variant("odd", "probe = true")
    (folder / "run.sh").write_text("""echo '{"kind": "cnn"}'""")
    (odd,) = (row for row in benchkit.list_wrappers("wrappers") if row["key"] == "odd")
    assert "printed a bad answer: kind" in odd["remedy"]
