"""Backends and models."""

import json
import os
import shutil
from pathlib import Path

import pytest

import benchkit
from benchkit.scoring import backends
from benchkit.scoring.models import Model, mismatch
from tests.support import (
    DATA,
    compare,
    fake_vmaf,
    main,
    needs_data,
    pattern,
    rows_of,
    strict_json,
    use_real,
)

GPU_SCORE = 88.235957


@pytest.fixture
def pair(footage):
    return footage / "refs/bars.y4m", footage / "bars32.mp4"


def test_the_cpu_needs_no_set_up(pair):
    result = strict_json(main("score", *pair, "--json").out)
    assert (result["backend_requested"], result["backend_used"], len(result["frames"])) == ("auto", "cpu", 8)
    done = main("score", *pair, "--backend", "metal")
    assert (done.code, done.out) == (3, "")
    assert "VMAF_BIN" in done.err


@pytest.mark.parametrize("build", ["netflix-cpu", "fork-cpu", "cuda-no-gpu", "cuda-lost", "fork-lost"])
def test_a_silent_fallback_is_refused_unless_auto_was_asked(pair, monkeypatch, build):
    on_cpu = benchkit.score(*pair).vmaf
    fake_vmaf(monkeypatch, build)
    done = main("score", *pair, "--backend", "cuda", "--json")
    assert (done.code, done.out) == (3, "")
    assert "Available: cpu." in done.err
    auto = benchkit.score(*pair)
    assert (auto.backend_used, auto.vmaf) == ("cpu", on_cpu)


def test_a_working_gpu_is_used_and_probed_once(pair, monkeypatch):
    calls = fake_vmaf(monkeypatch, "cuda")
    for requested in ("cuda", "auto"):
        result = benchkit.score(*pair, backend=requested)
        assert (result.backend_requested, result.backend_used, result.vmaf) == (requested, "cuda", GPU_SCORE)
    assert calls.read_text().count("vif_cuda") == 1
    assert [name for name, reason in benchkit.list_backends().items() if reason is None] == ["cpu", "cuda"]
    forced = benchkit.score(*pair, backend="cpu")
    assert (forced.backend_used, forced.vmaf != GPU_SCORE) == ("cpu", True)
    assert "Available: cpu, cuda." in main("score", *pair, "--backend", "sycl").err


def test_a_v1_model_runs_on_the_cpu(monkeypatch):
    fake_vmaf(monkeypatch, "cuda")
    clip = pattern("c.y4m", "320x180", frames=2)
    assert benchkit.score(clip, clip, model="vmaf_v1.0.16_3d0h").backend_used == "cpu"
    assert main("score", clip, clip, "--model", "vmaf_v1.0.16_3d0h", "--backend", "cuda").code == 3


@needs_data
def test_the_recorded_gpu_and_cpu_logs_are_told_apart(monkeypatch, tmp_path):
    monkeypatch.setattr(backends.Binary, "run", lambda *_: None)
    shutil.copyfile(DATA / "recorded/vmaf_netflix_cuda_build_forced_cpu_log.json", "cpu.json")
    for log, same in ((DATA / "recorded/vmaf_netflix_cuda_on_h100_log.json", False), (Path("cpu.json"), True)):
        frames = json.loads(log.read_text())["frames"]
        assert backends._same_as_cpu(backends.Binary(Path(), 0), [], frames, tmp_path, None) == same


def test_a_real_vmaf_binary_gives_a_gpu_score_or_a_refusal(pair, monkeypatch):
    use_real(monkeypatch, "VMAF_BIN")
    done = main("score", *pair, "--backend", "cuda", "--json")
    if benchkit.list_backends()["cuda"]:
        assert (done.code, "probe failed" in done.err) == (3, True)
    else:
        assert strict_json(done.out)["vmaf"] == pytest.approx(benchkit.score(*pair, backend="cpu").vmaf, abs=0.01)


def test_a_corpus_runs_backend_is_in_its_key_and_beside_its_runtime(manifest, monkeypatch):
    fake_vmaf(monkeypatch, "cuda")
    assert GPU_SCORE not in set(rows_of(compare(manifest, "vmaf", limit=2), "vmaf")["score"])
    on_gpu = compare(manifest, "vmaf", limit=2, backend="cuda")
    assert (set(rows_of(on_gpu, "vmaf")["score"]), on_gpu.run.info.cached) == ({GPU_SCORE}, 2)
    flags = ["compare", manifest, "--competitors", "vmaf", "--target", "psnr", "--backend"]
    assert main(*flags, "cuda", "--limit", 2).out.endswith("(cuda)\n")
    assert main(*flags, "hip").code == 3

    monkeypatch.setenv("FAKE_VMAF", "cuda-lost")
    lost = rows_of(compare(manifest, "vmaf", limit=3, backend="auto"), "vmaf")
    assert list(lost["backend_used"]) == ["cpu"] * 3
    assert list(rows_of(compare(manifest, "vmaf", limit=3, backend="cuda"), "vmaf")["status"]) == ["ok", "ok", "failed"]


def test_only_models_that_load_are_listed_and_identical_clips_are_not_clamped():
    names = [model["name"] for model in benchkit.list_models()]
    assert "vmaf_b_v0.6.3" not in names
    still = pattern("still.y4m", "480x270", frames=2, source="smptebars")
    for name, expected in (("vmaf_v0.6.1", 97.43), ("vmaf_v0.6.1neg", 97.43), ("vmaf_v1.0.16_5d0h", 100)):
        assert name in names
        assert benchkit.score(still, still, model=f"version={name}").vmaf == pytest.approx(expected, abs=0.03)


def test_bad_models_are_named(pair):
    Path("it's: odd.json").write_text("{}")
    for model, cause in (
        ("vmaf_v0.6.2", "Did you mean 'vmaf_v0.6.1'"),
        ("version=vmaf_v0.6.1:log_path=x", "Bad model"),
        ("path=absent.json", "does not exist"),
        ("it's: odd.json", "cannot load the model file"),
        ("vmaf_v1.0.16_3d0h", "too small"),
    ):
        with pytest.raises(benchkit.InputError, match=cause):
            benchkit.score(*pair, model=model)


def test_a_model_file_by_path(pair, monkeypatch):
    use_real(monkeypatch, "VMAF_MODEL_FILE")
    copy = shutil.copyfile(os.environ["VMAF_MODEL_FILE"], "it's: a, model.json")
    assert benchkit.score(*pair, model=copy).vmaf == benchkit.score(*pair).vmaf


@pytest.mark.parametrize(
    ("name", "suits"),
    [
        ("vmaf_v0.6.1neg", "hd"),
        ("vmaf_4k_v0.6.1", "4k"),
        ("vmaf_v1.0.16_hfr_5d0h", "hd"),
        ("vmaf_v1.0.16_3d0h_2160", "4k"),
        ("mine.json", "sd hd 4k"),
    ],
)
def test_a_model_warns_outside_its_resolution_class(name, suits):
    for size, kind in (((1279, 720), "sd"), ((720, 1280), "hd"), ((3839, 2160), "hd"), ((3840, 1600), "4k")):
        assert (mismatch([Model.named(name)], [size]) is None) == (kind in suits)


def test_the_mismatch_key_is_absent_when_the_model_fits():
    clip = pattern("hd.y4m", "1280x64", frames=1)
    assert "mismatched_model_warning" not in strict_json(main("score", clip, clip, "--json").out)


@pytest.mark.parametrize(("name", "short"), [("3d0h", 160), ("5d0h", 266), ("3d0h_2160", 320)])
def test_v1_models_score_down_to_their_smallest_size_and_refuse_less(name, short):
    fits, small = (pattern(f"{side}.y4m", f"400x{side}", frames=2) for side in (short, short - 2))
    assert benchkit.score(fits, fits, model=f"vmaf_v1.0.16_{name}").vmaf > 99
    with pytest.raises(benchkit.RefusedError, match="too small"):
        benchkit.score(small, small, model=f"vmaf_v1.0.16_{name}")


def test_a_size_that_a_container_contradicts_is_refused(pair):
    done = main("score", *pair, "--width", 1920, "--height", 1080)
    assert (done.code, done.out) == (2, "")
    assert "compared at the reference's, 128x72" in done.err
    assert main("score", *pair, "--width", 128, "--height", 72).out == main("score", *pair).out != ""
