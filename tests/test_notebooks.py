"""The notebooks under papermill and nbval, their parameters, and the page that teaches how to edit them."""

import hashlib
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import benchkit
from benchkit import notebook
from benchkit.options import Options
from benchkit.reporting import driver, summary
from tests import support
from tests.support import ROOT, main, strict_json, table

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def test_nbval_runs_the_notebooks_with_stubbed_competitors(footage, monkeypatch):
    support.fake_x264(monkeypatch)
    support.fake_dover(monkeypatch)
    for path in benchkit.init("."):
        # Only the corpus is set, to one that is smaller than the demo.
        if path.name.startswith("01"):
            path.write_text(
                path.read_text()
                .replace("corpus = None", f"corpus = '{footage}/refs'")
                .replace("crfs = None", "crfs = [24, 32, 40]")
            )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q", *(n.name for n in NOTEBOOKS)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    rows = {row["competitor"]: row for row in strict_json(Path("benchkit-report/summary.json").read_text())}
    assert [rows[key]["n_clips"] for key in ("x264-pvmaf", "dover-mobile", "psnr", "fork-nr-metric")] == [6, 6, 6, 0]


def papermill(notebook, *parameters):
    return subprocess.run(
        [sys.executable, "-m", "papermill", notebook, "done.ipynb", *parameters], capture_output=True, text=True
    )


def test_plain_papermill_runs_the_demo_by_default_and_rejects_a_misspelt_parameter():
    assert (
        papermill(
            NOTEBOOKS[2], "-p", "limit", "3", "-p", "frames", "4", "-p", "competitors", "psnr", "-p", "out", "r"
        ).returncode
        == 0
    )
    assert "This is a demo" in Path("r/summary.md").read_text()
    done = papermill(NOTEBOOKS[1], "-p", "competitor", "psnr")
    assert done.returncode != 0
    assert "Unknown parameter 'competitor'" in done.stderr


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_committed_clean_with_one_parameters_cell(path):
    cells = nbformat.read(path, 4).cells
    assert not any(cell.get("outputs") for cell in cells)
    assert sum("parameters" in cell.metadata.get("tags", ()) for cell in cells) == 1


def after(*cells):
    """The options in a kernel that has run these cells."""
    namespace = {"In": ["", *cells, "options = notebook.parameters(globals())"]}
    for cell in cells:
        exec(cell, namespace)
    options = notebook.parameters(namespace)
    del options["out"]
    return options


def test_only_the_present_text_of_the_parameters_cell_counts():
    first = "# Parameters. Edit me.\nlimit = 5\nseed = 1"
    assert after(first, "# Parameters. Edit me.\nseed = 2") == {"seed": 2}
    assert after(first, "frames = [1, 2]\nlimit = 'scratch'") == {"limit": 5, "seed": 1}
    assert after("# Parameters.\nstep = 6\ncrfs = [18 + step * n for n in range(2)]") == {"crfs": [18, 24]}
    assert after(first, "# Parameters\nlimit = 3\n") == {"limit": 3, "seed": 1}
    with pytest.raises(benchkit.InputError, match="Did you mean 'limit'"):
        after("# Parameters.\nlimt = 5")
    with pytest.raises(benchkit.InputError, match="Did you mean 'limit'"):
        after(first, "# Parameters\nlimt = 3\n")


@pytest.mark.parametrize("own", ["# Parameters for my figures\nwidth = 7", "# Parameters of my noise\nseed = 7"])
@pytest.mark.parametrize(("injected", "limit"), [([], 5), (["# Parameters\nlimit = 3\n"], 3)])
def test_a_users_own_cell_of_parameters_is_not_the_parameters_cell(own, injected, limit):
    assert after("# Parameters. Edit me.\nlimit = 5\nseed = 1", *injected, own) == {"limit": limit, "seed": 1}


def test_02_inherits_from_01_and_leaves_its_manifest_alone(manifest):
    benchkit.build_corpus(manifest, competitors=["ssim"], target="psnr", frames=3, out="r")
    before = Path("r/manifest.csv").read_bytes()
    limited = notebook.run_for({"out": "r", "limit": 2})
    assert (list(limited.info.competitors), len(limited.corpus.clips)) == (["ssim", "psnr"], 2)
    assert (Path("r/manifest.csv").read_bytes(), notebook.analysis_for({"out": "r"}).rows()[0]["n_clips"]) == (
        before,
        2,
    )
    assert len(notebook.run_for({"out": "r"}).corpus.clips) == 6
    other = support.one_pair("footage/refs/bars.y4m", "footage/bars20.mp4")
    assert list(notebook.run_for({"out": "r", "corpus": other}).scores["n_frames"]) == [3, 3]


def test_03_never_overwrites_or_answers_from_the_wrong_run(manifest):
    benchkit.build_corpus(manifest, competitors=["ssim"], target="psnr", out="r")
    notebook.run_for({"out": "r"})
    scores, given = Path("r/scores.csv").read_bytes(), {"out": "r", "scores": table()}
    assert notebook.analysis_for(given).overall.compared == ["good", "twin", "poor"]
    assert (Path("r/scores.csv").read_bytes(), Path(given["out"]).parent) == (scores, Path("r"))

    with pytest.raises(benchkit.InputError, match="Unknown competitor"):
        notebook.run_for({"out": "r", "competitors": ["nobody"]})
    with pytest.raises(benchkit.InputError, match="did not finish"):
        notebook.analysis_for({"out": "r"})
    with pytest.raises(benchkit.InputError, match="holds no run"):
        notebook.analysis_for({"out": "TYPO"})


def test_03_scores_with_what_02_set_and_only_while_it_is_asked_to(manifest):
    benchkit.build_corpus(manifest, out="r")
    notebook.run_for({"out": "r", "competitors": ["ssim"], "target": "psnr", "mapping": "linear"})
    for given, frames, mapping in (({"frames": 2, "mapping": "none"}, {2}, "none"), ({"frames": 3}, {3}, "linear")):
        analysis = notebook.analysis_for({"out": "r", **given})
        assert [(row["competitor"], row["mapping"]) for row in analysis.rows()] == [("ssim", mapping)]
        assert set(analysis.scores["n_frames"]) == frames
    assert notebook.analysis_for({"out": "r"}).rows() == support.compare(manifest, "ssim", mapping="linear").rows()

    notebook.run_for({"out": "r", "competitors": [benchkit.metric(lambda ref, dis: 1, name="one")], "target": "psnr"})
    with pytest.raises(benchkit.InputError, match="Set frames in 02_run"):
        notebook.analysis_for({"out": "r", "frames": 2})


def test_a_changed_corpus_is_scored_before_it_is_analysed(manifest):
    for limit in (2, 3):
        benchkit.build_corpus(manifest, competitors=["ssim"], target="psnr", limit=limit, out="r")
        assert notebook.analysis_for({"out": "r"}).rows()[0]["n_clips"] == limit


def test_the_walkthrough_in_the_docs(manifest):
    page = (ROOT / "docs/notebooks.md").read_text()
    metric, figure = re.findall(r"```python\n(.*?)```", page, re.S)[:2]
    (prose,) = re.findall(r"```markdown\n(.*?)```", page, re.S)
    assert "benchkit init mine" in page
    assert main("init", "mine").code == 0
    run, analysis = (nbformat.read(f"mine/{path.name}", 4) for path in NOTEBOOKS[1:])
    next(cell for cell in run.cells if "parameters" in cell.metadata.get("tags", ())).source += f"\n{metric}"
    analysis.cells[3:3] = [nbformat.v4.new_markdown_cell(prose), nbformat.v4.new_code_cell(figure)]
    for edited, path in zip((run, analysis), NOTEBOOKS[1:], strict=True):
        nbformat.write(edited, f"mine/{path.name}")

    words = re.search(r"^benchkit (report .*--notebooks.*)", page, re.M)[1].split()
    assert main(*(manifest if word == "--demo" else word for word in words)).code == 0
    html = Path("report/report.html").read_text()
    assert [row["competitor"] for row in strict_json(Path("report/summary.json").read_text())] == [
        "psnr",
        "ssim",
        "mae",
    ]
    assert prose.splitlines()[-1] in html
    assert "not about the data of the verdict" not in html
    assert 'alt="Figure: Our own metric"' in html
    assert Path("mine/forest.pdf").read_bytes().startswith(b"%PDF")


def test_a_ladder_is_not_scored_against_a_reference_that_was_replaced(manifest):
    benchkit.build_corpus(manifest.parent / "refs", crfs=[30], competitors=["ssim"], target="psnr", out="r")
    support.pattern(manifest.parent / "refs/bars.y4m", "128x72", "-vf", "eq=brightness=0.03")
    with pytest.raises(benchkit.InputError, match=r"bars\.y4m has changed since its ladder was encoded"):
        notebook.run_for({"out": "r"})


def test_labels_that_were_edited_after_a_run_keep_their_old_hash_and_are_pointed_out(manifest):
    clips = pd.read_csv(manifest)[["clip"]]
    clips.assign(mos=[1, 2, 3, 4, 5, 6]).to_csv("mos.csv", index=False)
    read = hashlib.sha256(Path("mos.csv").read_bytes()).hexdigest()
    benchkit.run(manifest, labels="mos.csv", competitors=["psnr"], out="r")
    clips.assign(mos=[6, 5, 4, 3, 2, 1]).to_csv("mos.csv", index=False)
    stale, fresh = benchkit.analyze("r"), benchkit.analyze("r", labels="mos.csv")
    assert f"mos.csv: {read}" in summary.checksums(stale)
    assert ["has changed since" in summary.first_screen(each).markup for each in (stale, fresh)] == [True, False]


def with_parameter(name, line):
    book = nbformat.read(f"mine/{name}.ipynb", 4)
    book.cells[1].source += f"\n{line}"
    return book


def test_a_report_marks_the_parts_that_are_about_other_data_and_keeps_a_sections_heading(manifest):
    benchkit.init("mine")
    book = with_parameter("03_analysis", "frames = 2")
    book.cells.insert(4, nbformat.v4.new_markdown_cell("Our own paragraph."))
    nbformat.write(book, "mine/03_analysis.ipynb")
    benchkit.report(manifest, notebooks="mine", competitors=["ssim"], target="psnr", out="r")
    html = Path("r/report.html").read_text()
    assert re.findall("It comes from (\\w+), and a later", html) == ["01_corpus", "02_run"]
    assert html.index("How accurate is each") < html.index("Our own paragraph")


def test_scores_in_a_parameters_cell_with_a_magic_score_no_video():
    benchkit.init("mine")
    table().to_csv("mine/t.csv", index=False)
    nbformat.write(with_parameter("03_analysis", "%load_ext autoreload\nscores = 't.csv'"), "mine/03_analysis.ipynb")
    steps = driver._steps(Options.of(notebooks="mine"), driver._sources(Path("mine")))
    assert list(steps) == ["03_analysis.ipynb"]


def test_what_a_notebook_writes_into_a_subfolder_is_replaced_unless_the_user_changed_it():
    def publish(**texts):
        Path("staging/figures").mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            Path("staging/figures", name).write_text(text)
        driver._publish(Path("staging"), Path("out"), keeps_run=False)
        return {path.name: path.read_text() for path in Path("out/figures").iterdir()}

    publish(forest="first", dropped="first")
    Path("out/figures/mine").write_text("mine")
    assert publish(forest="second") == {"forest": "second", "mine": "mine"}
    with pytest.raises(benchkit.InputError, match="benchkit did not write it"):
        publish(mine="theirs")
