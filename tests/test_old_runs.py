"""The run folders that 8bdf29b and efafd13 wrote open whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchkit
from tests import support
from tests.support import ROOT, compare

STORED = ROOT / "tests/stored/v1"


@pytest.mark.parametrize("name", ["run-efafd13", "tables-efafd13"])
def test_a_folder_of_the_last_release_gives_its_own_figures_and_notes_and_can_be_written_again(name):
    folder = shutil.copytree(STORED / name, Path("old"))
    stored = [json.loads((folder / file).read_text()) for file in ("summary.json", "run.json", "corpus.json")]
    analysis = benchkit.analyze(folder, out="new")
    for row, before in zip(analysis.rows(), stored[0], strict=True):
        same = ("competitor", "status", "n_clips", "srocc", "plcc", "rmse_raw", "runtime_total_ms")
        assert [row[key] for key in same] == pytest.approx([before[key] for key in same])
    texts = [*stored[1]["notes"], *stored[1]["added_notes"], *stored[2]["notes"]]
    assert set() < set(texts) <= {note.text for note in analysis.all_notes}
    assert benchkit.analyze("new").verdict.cautions == analysis.verdict.cautions
    assert json.loads(Path("new/run.json").read_text())["format_version"] == 2
    assert benchkit.analyze(support.table(3), out=folder).rows() == benchkit.analyze(folder).rows()


def test_what_the_last_release_may_have_got_wrong_is_called_out_wherever_its_scores_go():
    old = benchkit.analyze(STORED / "run-efafd13")
    clips = old.scores.query("competitor == 'psnr'")[["clip", "source", "mos", "score"]].rename(columns={"score": "x"})
    added = benchkit.analyze(clips, add_scores=STORED / "run-efafd13")
    for analysis in (old, added):
        assert "scored xpsnr here, and got it wrong above 8 bits" in support.first_screen(analysis)
    assert "unmatched" in support.first_screen(old)
    assert all(words in support.small_print(added) for words in ("run-efafd13/scores.csv: ", "scored on 2026-12-29"))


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


def test_a_runs_opinion_scores_cannot_be_taken_out():
    frame = support.table(3)
    run = benchkit.analyze(frame.drop(columns="mos"), labels=frame[["clip", "mos"]]).run
    with pytest.raises(benchkit.InputError, match="keeps the opinion scores"):
        benchkit.analyze(run, labels=None)


def test_results_may_be_written_into_a_run_folder_again_and_again():
    benchkit.analyze(support.table(3), out="run")
    for name in ("linear.json", "linear.json", "summary.json"):
        assert support.main("analyze", "run", "--mapping", "linear", "--out-json", f"run/{name}").code == 0
    assert benchkit.analyze("run", out="run").exit_code == 0
    assert support.main("analyze", "run", "--out-json", "run/run.json").code == 2
