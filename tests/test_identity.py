"""Variants of a wrapper, and weights that must never leave old scores behind."""

import hashlib
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import benchkit
from benchkit.predictors import identity, registry
from benchkit.system.cache import Cache
from tests import support
from tests.support import DATA, calls, compare, needs_data, rows_of, scores_of, variant, wrapper


def test_a_variant_stands_beside_its_original_and_follows_its_own_files(manifest, monkeypatch):
    wrapper("model", 'answer "$(cat "$WEIGHTS")"', 'needs = ["WEIGHTS"]\ndirection = "lower"')
    Path("v1.txt").write_text("1")
    monkeypatch.setenv("WEIGHTS", str(Path("v1.txt").absolute()))
    variant("retrained", 'extends = "model"\n[env]\nWEIGHTS = "../../v2.txt"\n')
    Path("v2.txt").write_text("2")
    assert scores_of(manifest, "model", "retrained") == {"model": 1, "retrained": 2}
    calls()
    Path("v2.txt").write_text("3")
    assert (scores_of(manifest, "model", "retrained"), len(calls())) == ({"model": 1, "retrained": 3}, 1)
    assert compare(manifest, "retrained", limit=1).run.info.competitors["retrained"].direction == "lower"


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
    ],
)
def test_a_bad_variant_is_named(manifest, toml, cause):
    variant("loop", toml)
    with pytest.raises(benchkit.InputError, match=cause):
        compare(manifest, "loop")


@pytest.mark.parametrize(
    "line",
    [
        'weights="${MY_MODEL:-$HOME/w.txt}"',
        'weights="${MY_MODEL:-$(dirname "$0")/../../w.txt}"',
        'here="$(cd "$(dirname "$0")" && pwd)"\n: "${MY_MODEL:=$here/../../w.txt}"; weights=$MY_MODEL',
        'HERE=$(dirname "$(readlink -f "$0")"); MY_MODEL=$HERE/../../w.txt; weights=$MY_MODEL',
        "MY_MODEL={folder}/w.txt; weights=$MY_MODEL",
        "set -- --model {folder}/w.txt; weights=$2",
        'set -- --weights="$HOME/w.txt"; weights=${1#*=}',
    ],
)
def test_weights_that_run_sh_finds_for_itself_count(manifest, line):
    wrapper("mine", line.replace("{folder}", str(Path.cwd())) + '\nanswer "$(cat "$weights")"')
    for value in (1, 22):
        Path("w.txt").write_text(str(value))
        assert scores_of(manifest, "mine") == {"mine": value}


def test_the_data_beside_an_onnx_file_count(manifest, monkeypatch):
    wrapper("mine", 'answer "$(cat "$MY_MODEL.data")"')
    Path("m.onnx").write_text("graph")
    monkeypatch.setenv("MY_MODEL", str(Path("m.onnx").absolute()))
    for value in (1, 22):
        Path("m.onnx.data").write_text(str(value))
        assert scores_of(manifest, "mine") == {"mine": value}


def test_what_cannot_be_known_is_said_on_each_run_and_can_be_scored_again(manifest):
    wrapper("mine", 'MY_MODEL=$(ls "$HOME"/w*.txt); answer "$(cat "$MY_MODEL")"')
    for value in (1, 2):
        Path("w.txt").write_text(str(value))
        assert "--rescore mine" in compare(manifest, "mine", limit=1).notes()[0]
    assert rows_of(compare(manifest, "mine", limit=1, rescore=["mine"]), "mine")["score"].item() == 2
    assert scores_of(manifest, "mine") == {"mine": 2}


def test_an_ffmpeg_that_lacks_a_model_makes_its_wrapper_unavailable(manifest, monkeypatch):
    lacking = 'case "$*" in *vmaf_v1*) echo "[error] could not load libvmaf model" >&2; exit 234;; esac'
    support.logged_ffmpeg(monkeypatch, lacking)
    ready = {row["key"]: row["ready"] for row in benchkit.list_wrappers()}
    assert (ready["vmaf-v1"], ready["vmaf"], benchkit.compare(manifest, limit=1).exit_code) == (False, True, 0)
    support.logged_ffmpeg(monkeypatch, "echo 'ffmpeg version 4.2.2' >&2; exit 0")
    with pytest.raises(benchkit.UnavailableError, match=r"needs 6\.1 or later"):
        benchkit.list_models()


def test_weights_that_cannot_be_found_are_named_although_other_things_are_declared(manifest):
    Path("repo").mkdir()
    Path("repo/net.pth").write_text("1")
    wrapper("mine", 'cd "$HOME/repo"; answer "$(cat ./net.pth)"', 'reads = ["DEVICE"]')
    assert "cannot tell what ./net.pth names" in compare(manifest, "mine", limit=1).notes()[0]


@pytest.mark.parametrize(
    ("value", "others", "weights"),
    [
        ("{0}/m.ckpt", {"m.ckpt.index": ""}, "m.ckpt.data-00000-of-00001"),
        ("{0}/m.xml", {"m.xml": ""}, "m.bin"),
        ("{0}/m.pkl", {"m.pkl": ""}, "m.pkl.model"),
        ("{0}/a.pt:{0}/b.pt", {"a.pt": ""}, "b.pt"),
        ("{0}/m.yml", {"m.yml": "load: {0}/best.pth"}, "best.pth"),
        ("cpu", {"wrappers/mine/m.py": "load('{0}/best.pth')"}, "best.pth"),
        ("cpu", {"wrappers/mine/.env": "W={0}/best.keras"}, "best.keras"),
    ],
)
def test_the_rest_of_a_model_counts(manifest, monkeypatch, value, others, weights):
    wrapper("mine", 'answer "$(cat "$HOME/$WHICH")"', 'needs = ["MY_NET"]')
    monkeypatch.setenv("WHICH", weights)
    monkeypatch.setenv("MY_NET", value.format(Path.cwd()))
    for name, text in others.items():
        Path(name).write_text(text.format(Path.cwd()))
    for score in (1, 22):
        Path(weights).write_text(str(score))
        assert scores_of(manifest, "mine") == {"mine": score}


@pytest.mark.parametrize(("toml", "is_told"), [('needs = ["MY_PYTHON"]', True), ("reads = []", False)])
def test_an_interpreter_alone_does_not_declare_a_model(manifest, monkeypatch, toml, is_told):
    wrapper("mine", "answer 1", toml)
    monkeypatch.setenv("MY_PYTHON", sys.executable)
    compare(manifest, "mine", limit=1)
    assert ("--rescore mine" in " ".join(compare(manifest, "mine", limit=1).notes())) == is_told


def test_a_variants_misspelt_variable_is_pointed_out(manifest):
    wrapper("model", 'answer "${MY_MODEL_DIR:-1}"', 'reads = ["MY_MODEL_DIR"]')
    variant("v2", 'extends = "model"\n[env]\nMY_MODELS_DIR = "2"\n')
    assert "If that should be MY_MODEL_DIR" in compare(manifest, "v2", limit=1).notes()[0]


@pytest.mark.parametrize(("line", "reruns"), [('torch.save(features, "{}")', 0), ('PLACE = "{}"', 2)])
def test_a_file_that_a_wrapper_writes_fails_no_job(manifest, line, reruns):
    Path("last.pt").touch()
    folder = wrapper("mine", 'echo $RANDOM >> "$HOME/last.$(echo pt)"; answer 1')
    (folder / "m.py").write_text(line.format(Path("last.pt").absolute()))
    assert compare(manifest, "mine", limit=2).exit_code == 0
    calls()
    assert (compare(manifest, "mine", limit=2).exit_code, len(calls())) == (0, reruns)


@pytest.mark.parametrize(("line", "is_told"), [('cat "$HOME/notes.txt"', True), ('echo >> "$HOME/notes.txt"', False)])
def test_a_declared_tool_does_not_vouch_for_the_other_files_that_run_sh_reads(manifest, monkeypatch, line, is_told):
    Path("notes.txt").touch()
    monkeypatch.setenv("MY_TOOL", "cksum")
    wrapper("mine", f"{line}; answer 1", 'needs = ["MY_TOOL"]')
    compare(manifest, "mine", limit=1)
    assert ("--rescore mine" in " ".join(compare(manifest, "mine", limit=1).notes())) == is_told


@pytest.mark.parametrize("line", ['echo $RANDOM > "$HOME/last.pt"', "LOG=$HOME/stats.bin; echo $RANDOM >> $LOG"])
def test_what_run_sh_writes_is_no_model(manifest, line):
    wrapper("mine", f"{line}; answer 1", "reads = []")
    assert [compare(manifest, "mine", limit=1).run.info.cached for _ in range(2)] == [0, 2]


@pytest.mark.parametrize("name", ["README.md", "m.py"])
def test_weights_that_are_declared_keep_their_released_identity_wherever_else_they_are_named(monkeypatch, name):
    weights = Path("best.pt").absolute()
    weights.touch()
    monkeypatch.setenv("MY_NET", str(weights))
    (wrapper("mine", "answer 1", 'needs = ["MY_NET"]') / name).write_text(f"# For example, {weights}")
    found = identity.of(registry.find(Path("wrappers"))["mine"], identity.Probed(), Cache.at())
    assert set(found) == {"wrapper", "ffmpeg", "MY_NET"}


def test_a_probe_may_mean_something_else_by_kind(caplog):
    assert identity.Probed.model_validate_json('{"kind": "cnn", "direction": "lower"}').model_dump(
        include={"kind", "direction"}
    ) == {"kind": None, "direction": "lower"}
    assert "'cnn'" in caplog.text
