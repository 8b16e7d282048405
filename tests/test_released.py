"""What users wrote against the release at 8bdf29b, and what they stored with it, still works."""

import html
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import benchkit
from tests import support
from tests.support import ROOT, compare, strict_json

RELEASED = ROOT / "tests/released"
STORED = ROOT / "tests/stored/v1"


def test_the_released_notebooks_run(manifest):
    given = {"01_corpus": ["-p", "corpus", manifest], "02_run": ["-p", "competitors", "psnr vmaf-neg"]}
    for path in sorted((RELEASED / "notebooks").iterdir()):
        command = [sys.executable, "-m", "papermill", path, path.name, *given.get(path.stem, [])]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    rows = strict_json(Path("benchkit-report/summary.json").read_text())
    assert rows == compare(manifest, "psnr", "vmaf-neg", target=None).rows()
    shown = Path("03_analysis.ipynb").read_text()
    assert shown.count("data:image/png") >= 6
    assert "benchkit report" in shown


def test_the_released_notebooks_make_a_report(manifest):
    shutil.copytree(RELEASED / "notebooks", "mine")
    analysis = benchkit.report(manifest, notebooks="mine", competitors=["psnr", "ssim"], limit=4, out="r")
    assert analysis.verdict.headline in html.unescape(Path("r/report.html").read_text())


def test_a_manifests_own_columns_stay_conditions(manifest):
    before = compare(manifest, "ssim")
    columns = {"enc_height": "180p", "quality_width": 64, "resampling_type": "lanczos"}
    pd.read_csv(manifest).assign(**columns).to_csv(manifest, index=False)
    after = compare(manifest, "ssim")
    assert after.run.info.cached == len(before.scores)
    assert after.scores.loc[0, list(columns)].to_dict() == columns


def test_a_released_run_opens_with_what_is_now_refused():
    folder = shutil.copytree(STORED / "run", Path("run"))
    expected = benchkit.analyze(folder).rows()
    info = json.loads((folder / "run.json").read_text())
    info["options"]["dmos"] = "lower"
    (folder / "run.json").write_text(json.dumps(info))
    assert benchkit.analyze(folder).rows() == expected

    for name in ("manifest.csv", "scores.csv", "frames.csv"):
        rows = pd.read_csv(folder / name)
        is_first = rows["clip"] == rows["clip"].min()
        rows.assign(dataset=np.where(is_first, "overall", "rest")).to_csv(folder / name, index=False)
    assert set(benchkit.analyze(folder).scores["dataset"]) == {"overall (data set)", "rest"}


def test_none_for_labels_and_votes_leaves_a_runs_opinion_scores():
    frame = support.table(3)
    votes = frame[["clip"]].assign(**{f"user{n}": (frame["mos"] + n / 7).round() for n in range(4)})
    run = benchkit.analyze(frame.drop(columns="mos"), labels=votes, votes="p910").run
    assert benchkit.analyze(run, labels=None, votes=None).rows() == benchkit.analyze(run).rows()


def test_results_may_be_written_into_a_run_folder_again_and_again():
    benchkit.analyze(support.table(3), out="run")
    for name in ("linear.json", "linear.json", "summary.json"):
        assert support.main("analyze", "run", "--mapping", "linear", "--out-json", f"run/{name}").code == 0
    assert benchkit.analyze("run", out="run").exit_code == 0
    assert support.main("analyze", "run", "--out-json", "run/run.json").code == 2
