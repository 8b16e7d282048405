"""The notebooks: what each hands on, what they say of any data, and how they run under papermill and nbval."""

import ast
import hashlib
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

import benchkit
from benchkit import notebook
from tests import support
from tests.support import ROOT, run_cells, strict_json, table
from tests.test_studies import stressed

NOTEBOOKS = sorted((ROOT / "notebooks").rglob("*.ipynb"))
QUICK = {"competitors": ["ssim"], "target": "psnr"}


def test_nbval_runs_every_cell_with_the_four_predictors_stubbed(monkeypatch):
    support.fake_x264(monkeypatch)
    support.fake_dover(monkeypatch)
    support.fake_fork_models(monkeypatch)
    for number in range(6):
        support.pattern(
            f"refs/s{number}.y4m", "128x72", "-vf", f"hue=h={50 * number},noise=alls={4 * number}", frames=3
        )
    clips = [f"s{number}_x264_crf{crf}" for number in range(6) for crf in (22, 42)]
    mos = np.tile([4.2, 2.1], 6) + np.linspace(0, 0.6, 12)
    pd.DataFrame({"clip": clips, "mos": mos, "mos_std": 0.5, "n_ratings": 20}).to_csv("mos.csv", index=False)
    benchkit.analyze(stressed(), out="studied")
    competitors = ["x264-pvmaf", "dover-mobile", "fork-fr-regressor", "fork-nr-metric", "psnr"]
    edits = {"corpus": "'refs'", "crfs": "[22, 42]", "labels": "'mos.csv'", "competitors": competitors}
    copies = [copy for copy in benchkit.init(".") if copy.suffix == ".ipynb"]
    for name, value in edits.items():
        copies[0].write_text(copies[0].read_text().replace(f'"{name} = None', f'"{name} = {value}'))
    for study in copies[3:]:
        study.write_text(study.read_text().replace("../benchkit-report", "../studied"))
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q", *copies]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "skipped" in done.stdout) == (0, False), done.stdout
    rows = strict_json(Path("benchkit-report/summary.json").read_text())
    assert [(row["competitor"], row["n_clips"], row["n_sources"]) for row in rows] == [(k, 12, 6) for k in competitors]
    assert rows[-1]["rmse_star"] is not None
    assert pd.read_csv("benchkit-report/differences.csv")["low"].notna().any()
    assert all(pd.read_csv(f"studied/{name}.csv")["low"].notna().any() for name in ("savings", "stress", "paper"))


def test_plain_papermill_takes_a_table_whatever_the_backend(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    table().to_csv("t.csv", index=False)
    parameters = ["-p", "scores", "t.csv", "-p", "metrics", "good", "-p", "out", "r"]
    subprocess.run([sys.executable, "-m", "papermill", NOTEBOOKS[2], "done.ipynb", *parameters], check=True)
    assert [row["competitor"] for row in strict_json(Path("r/summary.json").read_text())] == ["good"]
    assert "image/svg+xml" in Path("done.ipynb").read_text()


@pytest.mark.parametrize(
    ("name", "stray"), [("01_corpus", "corpuss"), ("02_run", "competitor"), ("03_analysis", "frames")]
)
def test_a_parameter_that_a_notebook_would_ignore_is_an_error(name, stray):
    with pytest.raises(benchkit.InputError, match=f"Unknown parameter '{stray}'"):
        run_cells(name, **{stray: 2})


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_committed_clean_and_uses_only_documented_names(path):
    cells = nbformat.read(path, 4).cells
    assert not any(cell.get("outputs") for cell in cells)
    assert sum("parameters" in cell.metadata.get("tags", ()) for cell in cells) == 1
    nodes = list(ast.walk(ast.parse("\n".join(cell.source for cell in cells if cell.cell_type == "code"))))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("benchkit")]
    assert {node.module for node in imports} <= {"benchkit", "benchkit.notebook"}
    ours = ("benchkit", "notebook", "plots", "analysis", "verdict")
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ours}
    used |= {alias.name for node in imports for alias in node.names}
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in used if not re.search(rf"[`.]{name}[`(.]", docs)] == []


def clips_analysed(**parameters):
    return run_cells("03_analysis", **parameters)["analysis"].rows()[0]["n_clips"]


def test_02_inherits_from_01_and_a_line_that_is_gone_no_longer_acts(manifest):
    run_cells("01_corpus", corpus=manifest, frames=3, more_options={"target": "psnr"}, competitors=["ssim"])
    limited = run_cells("02_run", limit=2)["run"]
    assert (list(limited.info.competitors), list(limited.scores["n_frames"])) == (["ssim", "psnr"], [3] * 4)
    other = support.one_pair("footage/refs/bars.y4m", "footage/bars20.mp4")
    assert list(run_cells("02_run", corpus=other)["run"].scores["n_frames"]) == [3, 3]
    run_cells("02_run")
    analysed = run_cells("03_analysis", rank_by="plcc", more_options={"limit": 4})["analysis"]
    assert (analysed.verdict.statistic, analysed.rows()[0]["n_clips"]) == ("plcc", 4)
    assert notebook.last_analysis("benchkit-report").rows() == analysed.rows()
    again = run_cells("03_analysis")["analysis"]
    assert (again.verdict.statistic, again.rows()[0]["n_clips"]) == ("srocc", 6)


def test_a_metric_in_a_cell_of_its_own_counts_and_so_does_editing_it(manifest):
    for factor in (1, 5):
        cell = f"def mae(ref, dis): return {factor}.0\ncompetitors = [mae]"
        scores = run_cells("02_run", cell, corpus=manifest, target="psnr", limit=3)["run"].scores
        assert set(scores.loc[scores["competitor"] == "mae", "score"]) == {factor}


def test_02_scores_the_folder_as_it_is_now(manifest):
    benchkit.build_corpus(manifest.parent / "refs", crfs=[30], **QUICK, out="benchkit-report")
    support.pattern(manifest.parent / "refs/later.y4m", source="smptebars")
    assert set(run_cells("02_run")["run"].scores["source"]) == {"bars", "fractal", "later"}


def test_no_notebook_goes_on_with_other_data_than_was_asked_for(manifest):
    for name, cause in (("02_run", "01_corpus has left nothing"), ("03_analysis", "holds no run")):
        with pytest.raises(benchkit.InputError, match=cause):
            run_cells(name)
    benchkit.build_corpus(manifest, **QUICK, out="benchkit-report")
    run_cells("02_run")
    with pytest.raises(benchkit.InputError, match="Unknown competitor"):
        run_cells("02_run", competitors=["nobody"])
    assert notebook.locate(None, "benchkit-report")[0] == Path("benchkit-report")

    for name, parameters in (("01_corpus", {"corpus": "typo.csv"}), ("02_run", {})):
        with pytest.raises(benchkit.BenchkitError, match=r"typo\.csv"):
            run_cells(name, **parameters)
    benchkit.build_corpus(manifest, limit=2, **QUICK, out="benchkit-report")
    with pytest.raises(benchkit.InputError, match="is an earlier one"):
        run_cells("03_analysis")
    assert benchkit.analyze("benchkit-report").rows()[0]["n_clips"] == 6


def test_a_table_in_03_neither_replaces_a_run_nor_outlives_its_line(manifest):
    support.compare(manifest, "ssim", out="benchkit-report")
    assert [clips_analysed(scores=table(3), metrics=["good"]), clips_analysed()] == [24, 6]
    assert Path("benchkit-report/other scores/summary.md").exists()
    benchkit.analyze(table(3), out="r")
    with pytest.raises(benchkit.InputError, match="set `scores`"):
        run_cells("03_analysis", out="r")


def test_a_ladder_is_encoded_again_from_a_reference_that_was_replaced(manifest):
    corpus = benchkit.build_corpus(manifest.parent / "refs", crfs=[30], **QUICK)
    support.pattern(manifest.parent / "refs/bars.y4m", "128x72", "-vf", "eq=brightness=0.03")
    again = benchkit.run(corpus).corpus.clips
    assert list(again["dis"] == corpus.clips["dis"]) == [False, True]


def test_labels_that_were_edited_after_a_run_keep_their_old_hash_and_are_pointed_out(manifest):
    clips = pd.read_csv(manifest)[["clip"]]
    clips.assign(mos=[1, 2, 3, 4, 5, 6]).to_csv("mos.csv", index=False)
    read = hashlib.sha256(Path("mos.csv").read_bytes()).hexdigest()
    benchkit.run(manifest, labels="mos.csv", competitors=["psnr"], out="r")
    clips.assign(mos=[6, 5, 4, 3, 2, 1]).to_csv("mos.csv", index=False)
    stale, fresh = benchkit.analyze("r"), benchkit.analyze("r", labels="mos.csv")
    assert f"mos.csv: {read}" in support.small_print(stale)
    assert ["has changed since" in support.first_screen(each) for each in (stale, fresh)] == [True, False]


AWKWARD = {
    "one clip": (table().head(1), {}),
    "one source": (table(1), {}),
    "no source": (table().drop(columns="source"), {}),
    "one predictor": (table(6), {"metrics": ["good"], "same_scale": ["good"], "tolerance": 1}),
    "a constant target": (table(6).assign(mos=3), {}),
    "no scores": (table(6).assign(good=np.inf, twin=np.inf, poor=np.inf), {}),
    "an exact tie": (table(6).assign(twin=lambda f: f["good"]), {"mapping": "none"}),
    "gaps": (table(13).assign(twin=lambda f: f["twin"].mask(f.index < 12)), {"rank_by": "rmse"}),
    "groups": (table(60), {"group": "codec", "rank_by": "plcc", "seed": 3}),
    "several data sets": ([table(7), table(5).drop(columns="twin").assign(mos_std=0.4, n_ratings=9)], {}),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_03_and_the_studies_say_nothing_impossible_of_awkward_data(name):
    """03 also asserts that its own test of the lead gives the package's p-value."""
    scores, options = AWKWARD[name]
    variables = run_cells("03_analysis", scores=scores, **{"mapping": "linear"} | options)
    studies = ("encoding", "stress", "paper")
    studied = [run_cells(f"studies/{study}", out="benchkit-report")["said"] for study in studies]
    analysis = variables["analysis"]
    text = " ".join(
        [*variables["said"], *map(" ".join, studied), support.first_screen(analysis), support.small_print(analysis)]
    )
    assert re.findall(r"\b(?:nan|None|inf|1 \w+ces)\b", text) == []
    assert "No encodes could be chosen" in studied[0][-1]
    assert "No stress could be measured" in studied[1][-1]


def test_the_explorer_filters_without_running_a_predictor_and_keeps_a_dmos_direction():
    frame = table().assign(dmos=lambda f: 6 - f.pop("mos"), height=np.resize([2160, 360, np.nan, 1080], 80))
    frame.loc[frame["source"] == "s0", ["good", "twin"]] *= -1  # Alone, this source suggests the other direction.
    variables = run_cells("03_analysis", live=True, scores=frame, metrics=["good", "twin"], mapping="linear")
    controls = variables["controls"]
    assert controls["against"].options == ("dmos", "good", "twin")
    assert controls["height"].options == ("360.0", "1080.0", "2160.0", "(empty)")
    controls["source"].value = ["s0"]
    assert re.search(r"On 8 clips from 1 source, \w+'s SROCC against dmos is -0\.[89]", variables["said"][-2])
