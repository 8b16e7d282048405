"""The shipped wrappers, against fakes and, where they are installed, the real tools."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import benchkit
from benchkit.predictors import protocol, registry
from tests import support
from tests.support import DATA, ROOT, compare, ffmpeg, main, needs_data, pattern, rows_of, use_real

BASELINES = ["vmaf", "vmaf-neg", "vmaf-v1", "psnr", "ssim", "ms-ssim", "xpsnr"]
FORK = ["fork-fr-regressor", "fork-nr-metric"]
NAMED_ONLY = ["psnr-hvs", "ciede2000", "cambi", "vmaf-4k", "cvvdp", "ssimulacra2", "pyiqa", "niqe", "gmsd"]
NAMED_ONLY += ["onnx", "vmaf-every5"]
OUTSIDE = ["x264-pvmaf", "dover-mobile"]


def run_sh(key, *flags):
    command = ["bash", ROOT / "wrappers" / key / "run.sh", *map(str, flags)]
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=os.environ | {"BENCHKIT_PYTHON": sys.executable, "BENCHKIT_FFMPEG": str(support.FFMPEG)},
    )


def payload_of(key):
    return protocol.read_payload(Path("out.json"), registry.find()[key])


@pytest.fixture
def raw_flags():
    pattern("ref_224x176.yuv", "224x176", frames=3)
    pattern("dis_224x176.yuv", "224x176", "-vf", "gblur", frames=3)
    Path("m.csv").write_text("ref,dis\nref_224x176.yuv,dis_224x176.yuv\n")
    geometry = ["--width", 224, "--height", 176, "--fps", "24.0", "--pixfmt", "yuv420p"]
    return ["--ref", "ref_224x176.yuv", "--dis", "dis_224x176.yuv", *geometry, "--out", "out.json"]


@pytest.fixture
def models(monkeypatch):
    folder = shutil.copytree(DATA / "models", Path("models").absolute(), copy_function=shutil.copyfile)
    monkeypatch.setenv("EXTERNAL_BENCH_MODEL_DIR", str(folder))
    return folder


def test_the_registry_keys():
    assert sorted(registry.find()) == sorted([*BASELINES, *FORK, *OUTSIDE, *NAMED_ONLY])
    assert sorted(key for key, wrapper in registry.find().items() if wrapper.named_only) == sorted(NAMED_ONLY)


def test_each_baselines_script_gives_its_key_and_the_shared_passs_score(raw_flags):
    together = compare("m.csv", *BASELINES).scores.set_index("competitor")["score"]
    for key in BASELINES:
        assert run_sh(key, *raw_flags).returncode == 0
        assert payload_of(key).score == together[key]


@pytest.mark.parametrize(("key", "model"), [("vmaf", "vmaf_v0.6.1"), ("vmaf-neg", "vmaf_v0.6.1neg")])
def test_leaving_out_unused_features_changes_no_frames_score(key, model):
    ref = pattern("ref.y4m", source="mandelbrot")
    ffmpeg("-i", ref, "-vf", "unsharp=5:5:1.5", "-crf", 30, "sharp.mp4")  # Sharpening is where NEG differs.
    Path("clips.csv").write_text("ref,dis\nref.y4m,sharp.mp4\n")
    frames = benchkit.run("clips.csv", competitors=[key], target=key).frames
    assert list(frames["score"]) == [f.metrics["vmaf"] for f in benchkit.score(ref, "sharp.mp4", model=model).frames]


def test_a_wrapper_that_reads_features_gets_them_all(footage):
    folder = support.wrapper("reader", "", 'input = "features"')
    (folder / "run.sh").write_text(f'cp "${{@: -1}}" {Path.cwd()}/seen.json; exit 1')
    compare(footage / "clips.csv", "reader", target="vmaf", limit=1)
    whole = benchkit.score(footage / "refs/bars.y4m", footage / "bars20.mp4").frames
    assert [f["metrics"] for f in json.loads(Path("seen.json").read_text())["frames"]] == [f.metrics for f in whole]


def test_psnr_is_the_mean_over_frames_of_lumas(raw_flags):
    ref, dis = (np.fromfile(f"{s}_224x176.yuv", np.uint8).reshape(3, -1)[:, : 224 * 176] / 255 for s in ("ref", "dis"))
    expected = np.mean(-10 * np.log10(((ref - dis) ** 2).mean(1)))
    assert compare("m.csv", "psnr").scores["score"].item() == pytest.approx(expected, abs=1e-4)


def test_identical_clips_have_finite_scores():
    pattern("same.y4m")
    Path("m.csv").write_text("ref,dis\nsame.y4m,same.y4m\n")
    assert list(compare("m.csv", "psnr", "xpsnr", "ssim").scores["score"]) == pytest.approx([60, 60, 1])


def test_metrics_that_need_larger_frames_do_not_apply(manifest):
    analysis = compare(manifest, "ms-ssim", "vmaf-v1", "ssim")
    assert [(row["status"], row["n_clips"]) for row in analysis.rows()] == [*[("not_applicable", 0)] * 2, ("ok", 6)]
    assert analysis.exit_code == 0


@pytest.mark.parametrize("key", [*FORK, *OUTSIDE])
def test_a_missing_tool_gives_exit_3_and_the_remedy(key, raw_flags):
    done = run_sh(key, *raw_flags)
    assert done.returncode == 3
    assert "EXTERNAL_BENCH_" in done.stderr
    assert run_sh(key, "--bogus").returncode == 2
    assert re.search(rf"^{key} is unavailable. Set EXTERNAL_BENCH_", main("wrappers").out, re.M)


@needs_data
def test_the_ensembles_check_value(models, raw_flags):
    done = run_sh("fork-fr-regressor", *raw_flags, "--features", DATA / "recorded/ffmpeg_libvmaf_log.json")
    assert done.returncode == 0, done.stderr
    said = payload_of("fork-fr-regressor")
    assert (said.score, said.params, said.gflops) == (pytest.approx(87.672, abs=0.001), 27845, pytest.approx(54.4e-6))
    assert "h264_nvenc" in " ".join(said.metadata["caveats"])


@needs_data
def test_the_fork_predictors_alone_and_in_a_run(models, raw_flags, monkeypatch):
    log = support.logged_ffmpeg(monkeypatch)
    analysis = compare("m.csv", *FORK, target="vmaf")
    assert len([line for line in log.read_text().splitlines() if "libvmaf" in line and "dis.grid" in line]) == 1
    scores = analysis.scores.set_index("competitor")
    for key in FORK:
        assert run_sh(key, *raw_flags).returncode == 0
        assert payload_of(key).score == pytest.approx(scores.loc[key, "score"])
    assert scores.loc["fork-fr-regressor", "runtime_ms"] > scores.loc["vmaf", "runtime_ms"]
    assert 1 < scores.loc["fork-nr-metric", "score"] < 5
    assert (analysis.rows()[1]["params"], analysis.rows()[1]["gflops"]) == (18561, pytest.approx(0.0304, abs=1e-4))

    weights = models / "fr_regressor_v2_ensemble_v1_seed3.onnx.data"
    weights.write_bytes(bytes(weights.stat().st_size))
    again = compare("m.csv", *FORK, target="vmaf")
    assert again.run.info.cached == 2
    assert rows_of(again, "fork-fr-regressor")["score"].item() != scores.loc["fork-fr-regressor", "score"]


@needs_data
def test_a_model_with_the_wrong_hash_is_not_run(models, raw_flags):
    with (models / "nr_metric_v1.onnx").open("ab") as stream:
        stream.write(b"\0")
    done = run_sh("fork-nr-metric", *raw_flags)
    assert done.returncode == 3
    assert "sha256" in done.stderr


def test_x264_pvmaf_encodes_the_ladder_and_scores_only_that(monkeypatch, footage):
    support.fake_x264(monkeypatch)
    pattern("refs/deep.y4m", "128x72", "-strict", -1, pixfmt="yuv422p10le")
    ladder = compare("refs", "x264-pvmaf", crfs=[20, 30, 40])
    assert list(rows_of(ladder, "x264-pvmaf")["score"]) == [93.5, 78.5, 63.5]
    assert list(ladder.run.frames.query("competitor == 'x264-pvmaf'")["score"][:8]) == list(range(90, 98))
    assert set(ladder.run.corpus.clips["encoded_as"]) == {"yuv420p"}

    own = [shutil.copy(dis, f"copy{n}.264") for n, dis in enumerate(ladder.run.corpus.clips["dis"])]
    Path("m.csv").write_text("ref,dis\n" + "".join(f"refs/deep.y4m,{dis}\n" for dis in (*own, footage / "bars32.mp4")))
    mixed = compare("m.csv", "x264-pvmaf", "ssim")
    assert list(rows_of(mixed, "x264-pvmaf")["status"]) == ["ok", "ok", "ok", "not_applicable"]
    assert ([row["n_clips"] for row in mixed.rows()], mixed.exit_code) == ([3, 4], 0)


def test_x264_pvmaf_refuses_a_wrong_build_and_a_short_log(monkeypatch, footage):
    support.fake_x264(monkeypatch)
    flags = ["compare", footage / "refs", "--competitors", "x264-pvmaf", "--limit", 1, "--target", "psnr"]
    cases = [
        ("stock", 3, "stock x264"),
        ("misconfigured", 3, "./configure --bit-depth=8 --chroma-format=420 --disable-interlaced"),
        ("short", 1, "7 rows"),
    ]
    for mode, code, cause in cases:
        monkeypatch.setenv("FAKE_X264", mode)
        done = main(*flags)
        assert done.code == code
        assert cause in done.err


def test_x264_pvmaf_never_re_encodes_a_distorted_clip(monkeypatch, raw_flags):
    support.fake_x264(monkeypatch)
    done = run_sh("x264-pvmaf", *raw_flags)
    assert done.returncode == 2
    assert "cannot score an existing pair" in done.stderr


def test_real_x264_pvmaf(monkeypatch, footage):
    use_real(monkeypatch, "EXTERNAL_BENCH_X264_PVMAF")
    analysis = compare(footage / "refs", "x264-pvmaf", target="vmaf", crfs=[20, 32, 44])
    (row,) = analysis.rows()
    assert (row["n_clips"], row["srocc_within_source"], support.notes(analysis, "pairs")) == (6, 1, [])


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


def dover_twice(manifest, limit):
    """In one batch, then one clip at a time with an empty cache."""
    before = contents(os.environ["EXTERNAL_BENCH_DOVER_MOBILE"])
    first, second = (
        rows_of(compare(manifest, "dover-mobile", limit=limit, jobs=jobs, cache_dir=f"c{jobs}"), "dover-mobile")
        for jobs in (1, limit)
    )
    assert list(first["status"]) == ["ok"] * limit
    assert list(first["score"]) == list(second["score"])
    assert first["score"].nunique() == limit
    assert "batch" in first["cost_method"].iloc[0]
    assert contents(os.environ["EXTERNAL_BENCH_DOVER_MOBILE"]) == before


def test_dover_repeats_and_leaves_its_checkout_alone(monkeypatch, manifest):
    support.fake_dover(monkeypatch)
    dover_twice(manifest, 3)


def test_real_dover(monkeypatch, manifest):
    use_real(monkeypatch, "EXTERNAL_BENCH_DOVER_MOBILE", "EXTERNAL_BENCH_DOVER_PYTHON")
    dover_twice(manifest, 2)


def test_dover_takes_raw_video_and_names_what_is_missing(monkeypatch, raw_flags):
    checkout = support.fake_dover(monkeypatch)
    assert run_sh("dover-mobile", *raw_flags).returncode == 0
    assert 0 < payload_of("dover-mobile").score < 1
    script = checkout / "evaluate_one_video.py"
    script.write_text("import decord\n" + script.read_text())
    assert "decord" in benchkit.list_wrappers()[0]["remedy"]
    (checkout / "pretrained_weights/DOVER-Mobile.pth").unlink()
    done = run_sh("dover-mobile", *raw_flags)
    assert done.returncode == 3
    assert "DOVER-Mobile.pth" in done.stderr


@pytest.mark.parametrize(("size", "pixfmt"), [("128x72", "yuv420p10le"), ("127x71", "yuv420p")])
def test_a_container_is_handed_over_losslessly(size, pixfmt):
    raw = pattern(f"clip_{size}_{pixfmt}.yuv", "128x72", "-s", size, pixfmt=pixfmt)
    Path("m.csv").write_text(f"dis\n{raw}\n")
    support.wrapper("keeps", f'cp "$dis" {Path.cwd()}/kept; answer 1', 'kind = "no-reference"\ninput = "container"')
    assert compare("m.csv", "keeps", target="keeps").exit_code == 0
    ffmpeg("-i", "kept", "-f", "rawvideo", "decoded")
    assert Path("decoded").read_bytes() == raw.read_bytes()


def test_the_example_in_the_docs_passes_the_check():
    page = (ROOT / "docs/wrappers.md").read_text()
    for name, text in re.findall(r"`(my-wrappers/\S+)`:\n\n```\w+\n(.*?)```", page, re.S):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    done = main(*re.search(r"^benchkit (wrappers --check .*)$", page, re.M)[1].split())
    assert done.code == 0, done.err
    assert done.out.count("\n") == 1
    assert "follows the protocol" in done.out


def test_the_check_names_what_a_wrapper_gets_wrong():
    done = main(
        "wrappers", "--check", support.wrapper("bad", f"echo '{json.dumps({'summary': {'competitor': 'Bad'}})}' > $out")
    )
    assert done.code == 1
    assert "summary.competitor" in done.err
    assert "Seed the tool" in main("wrappers", "--check", support.wrapper("dice", "answer $$")).out


def test_a_mistake_in_wrapper_toml_quotes_no_value():
    support.variant("mine", 'extends = "psnr"\n[envs]\nKEY = "made-up-secret"')
    done = support.main("wrappers", "--wrappers-dir", "wrappers")
    assert (done.code, "envs" in done.err, "made-up" in done.err) == (2, True, False)
