"""An .onnx file is a competitor, by its sidecar alone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import benchkit
from tests import support
from tests.fakes.fork_models import CODEC_BLOCK, FEATURES, regressor
from tests.support import DATA, compare, main, needs_data, rows_of
from tests.test_wrappers import payload_of, run_sh

CHECK_VALUES = {
    "vmaf_tiny_v2": 87.1729,
    "vmaf_tiny_v3": 87.1834,
    "vmaf_tiny_v3.int8": 86.703,
    "vmaf_tiny_v4": 87.2047,
    "vmaf_tiny_v4.int8": 87.0632,
    "fr_regressor_v1": 87.0192,
    "fr_regressor_v2": 86.0171,
    "fr_regressor_v3": 87.4253,
}
# Those of the int8 twins are from a CPU without VNNI, where onnxruntime's sums saturate. With it, they are exact.
EXACT_INT8 = {"vmaf_tiny_v3.int8": 86.6943, "vmaf_tiny_v4.int8": 87.0648}
LOG = DATA / "recorded/ffmpeg_libvmaf_log.json"


@needs_data
@pytest.mark.parametrize(("name", "expected"), CHECK_VALUES.items())
def test_each_of_the_forks_regressors_gives_its_check_value(name, expected, monkeypatch):
    monkeypatch.setenv("BENCHKIT_ONNX_MODEL", str(DATA / f"models/{name}.onnx"))
    done = run_sh("onnx", "--dis", "unread", "--width", 2, "--height", 2, "--out", "out.json", "--features", LOG)
    assert done.returncode == 0, done.stderr
    payload = payload_of("onnx")
    assert pytest.approx(payload.score, abs=6e-4) in (expected, EXACT_INT8.get(name))
    assert ("depend a little on the CPU" in Path("out.json").read_text()) == (name in EXACT_INT8)


def test_files_are_competitors_targets_and_baselines_and_read_cached_features(manifest, monkeypatch):
    log = support.logged_ffmpeg(monkeypatch)
    compare(manifest, "vmaf", target="vmaf")
    log.write_text("")
    regressor("my models/float.onnx", input_mean=[9] * 6, input_std=[9] * 6)
    regressor("my models/scaled.onnx", feature_mean=[-0.1, 0, 0, 0, 0, 0], feature_std=[1] * 6)
    regressor("my models/old.onnx", offset=-1)
    analysis = benchkit.compare(
        manifest,
        competitors=[Path("my models/scaled.onnx")],
        target="my models/float.onnx",
        baseline="my models/old.onnx",
        require="frame_max_error_raw<=3",
        out="run",
    )
    assert "-i file:" not in log.read_text()
    frames = benchkit.score(manifest.parent / "refs/bars.y4m", manifest.parent / "bars20.mp4").frames
    features = np.array([[frame.metrics[f"integer_{name}"] for name in FEATURES] for frame in frames])
    assert rows_of(analysis, "float")["score"]["bars20"] == pytest.approx((features @ [40, 0, 0, 30, 25, 0]).mean())
    table = analysis.table.set_index("competitor")
    assert table["frame_max_error_raw"].to_dict() == pytest.approx({"scaled": 4, "old": 1}, abs=1e-4)
    assert analysis.exit_code == 5
    assert json.loads(Path("my models/old.json").read_text())["sha256"] in support.small_print(analysis)
    assert "--competitors 'my models/scaled.onnx'" in support.command(analysis)

    regressor("my models/scaled.onnx", offset=0.25)
    again = benchkit.compare(manifest, competitors="my models/scaled.onnx", target="my models/float.onnx")
    assert (again.run.info.cached, again.rows()[0]["bias"]) == (6, pytest.approx(0.25, abs=1e-4))
    assert benchkit.analyze("run", target="my models/float.onnx").exit_code == 5
    with pytest.raises(benchkit.InputError, match="not the model that this run scored as scaled"):
        benchkit.analyze("run", metrics=["my models/scaled.onnx"])
    shutil.rmtree("my models")
    assert benchkit.analyze("run").rows() == analysis.rows()


def test_a_model_is_run_frame_by_frame(manifest):
    regressor("plain.onnx")
    regressor("pooled.onnx", mixes_frames=True)
    frames = benchkit.run(manifest, competitors=["pooled.onnx"], target="plain.onnx", limit=1).frames
    scores = frames.pivot(index="frame", columns="competitor", values="score")
    assert scores["plain"].nunique() > 1
    assert list(scores["pooled"]) == pytest.approx(list(scores["plain"]))


def edit_sidecar(**changes):
    Path("m.json").write_text(json.dumps(json.loads(Path("m.json").read_text()) | changes))


def cut_weights():
    regressor("m.onnx", weights_apart=True)
    Path("m.onnx.data").write_bytes(b"\0")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("m.onnx").unlink(), "m.onnx is missing"),
        (lambda: Path("m.json").unlink(), "m.onnx has no sidecar"),
        (lambda: Path("m.json").write_text("{"), "m.json is damaged"),
        (lambda: Path("m.onnx").write_bytes(b"version https://git-lfs"), "The model is damaged"),
        (cut_weights, "its weights are damaged"),
        (lambda: edit_sidecar(smoke=True), "is a placeholder"),
        (
            lambda: Path("registry.json").write_text('{"models": [{"onnx": "m.onnx", "smoke": true}]}'),
            "is a placeholder",
        ),
        (lambda: edit_sidecar(features=[*FEATURES[:5], "aim"]), "unknown feature 'aim'"),
        (lambda: edit_sidecar(features=FEATURES[:5]), "cannot be run as its sidecar says"),
        (lambda: regressor("m.onnx", more_inputs={"bitrate": [1]}), "unknown input 'bitrate'"),
        (
            lambda: regressor("m.onnx", more_inputs={"codec": [1]}, codec_block_layout=CODEC_BLOCK[:1]),
            "has no encoder_onehot[h264_nvenc]",
        ),
    ],
)
def test_a_bad_model_is_refused_before_any_clip_is_encoded_or_scored(spoil, message, footage):
    regressor("m.onnx")
    spoil()
    done = main("compare", footage / "refs", "--competitors", "psnr", "m.onnx")
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert not Path("cache/media").exists()


def test_two_files_with_one_name_are_refused(manifest):
    with pytest.raises(benchkit.InputError, match="Two competitors would be called m"):
        benchkit.run(manifest, competitors=[regressor("new/m.onnx")], baseline=regressor("old/m.onnx"))


def test_vmaf_of_every_fifth_frame_cannot_pass_a_check_of_every_frame(manifest):
    analysis = benchkit.compare(manifest, competitors=["vmaf-every5"], require=["frame_max_error_raw<=0.5"])
    frames = analysis.run.frames.pivot(index=["clip", "frame"], columns="competitor", values="score").dropna()
    assert set(frames.index.get_level_values("frame")) == {0, 5}
    assert np.array_equal(frames["vmaf-every5"], frames["vmaf"])
    assert analysis.exit_code == 6
    assert "Not every frame has a score" in analysis.verdict.headline
