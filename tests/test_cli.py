"""The commands' outputs and exit codes."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from benchkit import cli
from benchkit.options import Options, flag
from tests.support import ROOT, calls, main, strict_json, wrapper

CONTRACT_KEYS = (
    "competitor status n_clips plcc rmse srocc krocc plcc_ci srocc_ci rmse_raw bias runtime_total_ms params gflops"
)


def test_compare_writes_the_table_and_every_file(manifest):
    outputs = ["--out-json", "o.json", "--out-scores", "s.csv", "--out-jsonl", "s.jsonl"]
    done = main("compare", manifest, "--competitors", "psnr", "vmaf-neg", *outputs)
    assert done.code == 0
    header, _, *lines = (line.split() for line in done.out.splitlines())
    assert header == ["competitor", "n", "PLCC", "SROCC", "RMSE", "runtime_ms", "params", "GFLOPs"]
    assert [line[:2] for line in lines] == [["psnr", "6"], ["vmaf-neg", "6"]]

    psnr, neg = strict_json(Path("o.json").read_text())
    assert set(CONTRACT_KEYS.split()) <= set(psnr)
    assert [psnr[f"{name}_mean"] for name in ("plcc", "srocc", "rmse")] == [psnr["plcc"], psnr["srocc"], psnr["rmse"]]
    assert [psnr[name] for name in ("rmse_raw", "bias", "params", "plcc_ci")] == [None] * 4
    scores = pd.read_csv("s.csv")
    assert list(scores.columns[:7]) == ["clip", "source", "competitor", "score", "status", "message", "runtime_ms"]
    wide = scores.pivot(index="clip", columns="competitor", values="score")
    assert [neg["bias"], neg["frame_bias"]] == pytest.approx([(wide["vmaf-neg"] - wide["vmaf"]).mean()] * 2)
    assert psnr["srocc"] == pytest.approx(wide.corr("spearman").loc["psnr", "vmaf"])
    assert (scores[["runtime_ms", "cpu_ms"]] > 0).all().all()
    exported = [json.loads(line) for line in Path("s.jsonl").read_text().splitlines()]
    assert (len(exported), list(exported[0])) == (18, ["clip_id", "competitor", "score", "runtime_ms"])
    assert main("analyze", "s.csv").out == done.out


def test_an_unavailable_competitor_is_an_error_only_if_it_was_named(manifest):
    named = main("compare", manifest, "--competitors", "dover-mobile", "psnr", "--limit", 1, "--out-json", "o.json")
    assert named.code == 3
    assert "EXTERNAL_BENCH_DOVER_MOBILE" in named.err
    row = strict_json(Path("o.json").read_text())[0]
    assert (row["status"], row["n_clips"], row["plcc"], row["runtime_total_ms"]) == ("unavailable", 0, None, None)
    assert main("compare", manifest, "--limit", 1).code == 0
    assert main("compare", manifest, "--target", "dover-mobile").code == 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--competitors", "pnsr"], "Did you mean 'psnr'"),
        (["--target", "moss"], "Unknown target"),
        (["--group", "codec"], "Unknown column"),
        (["--jobs", "0"], "jobs"),
        (["--demo"], "Give one of them"),
        (["--crfs", "20"], "folder of references"),
        (["--labels", "absent.csv"], "absent.csv"),
        (["--out-json", "footage/clips.csv/o.json"], "Cannot write"),
        (["--out-scores", "footage/clips.csv"], "also an input"),
        (["--cache-dir", "footage/clips.csv"], "--cache-dir"),
    ],
)
def test_bad_usage_is_reported_before_any_job(manifest, flags, cause):
    wrapper("mine", "answer 1")
    done = main("compare", manifest, "--wrappers-dir", "wrappers", *flags)
    assert (done.code, calls()) == (2, [])
    assert cause in done.err


def test_a_wrapper_written_for_external_bench_works_unchanged(manifest):
    summary = {
        "competitor": "old",
        "plcc": 0.0,
        "srocc": 0.0,
        "rmse": 0.0,
        "runtime_total_ms": 0,
        "params": 0,
        "gflops": 0.0,
    }
    frames = [{"frame_idx": n, "predicted_vmaf_or_mos": 10 * n, "runtime_ms": 0} for n in (2, 0, 1)]
    expected = f"128 72 24.0 yuv420p {2 * 8 * 128 * 108}"
    body = f"""[ "$width $height $fps $pixfmt $(cat "$ref" "$dis" | wc -c)" = "{expected}" ]
echo '{json.dumps({"frames": frames, "summary": summary})}' > "$out" """
    wrapper("old", body)
    done = main(
        "compare",
        manifest,
        "--wrappers-dir",
        "wrappers",
        "--competitors",
        "old",
        "--target",
        "psnr",
        "--out-scores",
        "s.csv",
    )
    assert done.code == 0, done.err
    rows = pd.read_csv("s.csv").query("competitor == 'old'")
    assert (set(rows["score"]), rows["params"].count(), (rows["runtime_ms"] > 0).all()) == ({10}, 0, True)
    assert "old is constant" in done.err


def test_init_copies_the_notebooks_and_keeps_edited_ones():
    assert main("init", "mine").code == main("init", "mine").code == 0
    assert {"01_corpus", "02_run", "03_analysis", "encoding"} <= {path.stem for path in Path("mine").rglob("*")}
    Path("mine/02_run.ipynb").write_text("edited")
    assert main("init", "mine").code == 2
    assert Path("mine/02_run.ipynb").read_text() == "edited"


def test_labels_prints_mos_from_votes():
    Path("v.csv").write_text("clip,rater,vote\na,x,1\na,y,3\n")
    assert main("labels", "v.csv").out.startswith("clip,mos,mos_std,n_ratings\na,2.0,1.41")


def test_a_ladder_takes_no_frame_offset(footage):
    done = main("compare", footage / "refs", "--frame-offset", 3)
    assert (done.code, "ready-made pairs" in done.err) == (2, True)


def test_every_option_is_a_flag_and_in_the_reference():
    flags, page = vars(cli.parser().parse_args(["report"])), (ROOT / "docs/reference.md").read_text()
    for name in Options.model_fields:
        assert name in flags
        assert name == "corpus" or f"`{flag(name)}" in page


def test_the_command_starts_without_the_heavy_libraries():
    code = (
        "import sys, benchkit.cli; print(*{'numpy', 'pandas', 'scipy', 'matplotlib', 'papermill'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
