"""The notebooks, under the report command, papermill and nbval."""

import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import benchkit
from benchkit.reporting.figures import palette
from benchkit.reporting.markup import markdown
from benchkit.reporting.widgets import Explorer
from tests import support
from tests.support import ROOT, calls, compare, main, strict_json, wrapper
from tests.test_analysis import table

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
HOSTILE = "=<script>alert(1)</script> $a_{$ | x"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_report_from_video(manifest):
    manifest.write_text(
        manifest.read_text().replace("bars32,bars", f"{HOSTILE},{HOSTILE}") + "gone,bars,refs/bars.y4m,gone.mp4,50\n"
    )
    done = main("report", manifest, "--out", "a {b}", "--competitors", "psnr", "vmaf-neg")
    assert done.code == 1
    out = Path("a {b}")
    assert {"report.html", "summary.md", "summary.json", "scores.csv", *(n.name for n in NOTEBOOKS)} < {
        path.name for path in out.iterdir()
    }
    page = Page(out / "report.html")
    assert not page.tags & {"script", "link", "iframe"}
    assert len(page.addresses) > 8
    assert all(address.startswith("data:image/") for address in page.addresses)
    assert not re.search(r"import |\d%\||Explore|url\(|\.benchkit-", page.text)
    assert all(
        words in page.text
        for words in (HOSTILE, "gone.mp4 does not exist", "--competitors psnr vmaf-neg", "Reference, frame")
    )
    assert page.text.count("does not match the frame size") == 1
    assert ".benchkit-" not in (out / "03_analysis.ipynb").read_text()
    assert f"'{HOSTILE}" in set(pd.read_csv(out / "scores.csv")["clip"])
    assert strict_json((out / "summary.json").read_text()) == compare(manifest, "psnr", "vmaf-neg", target=None).rows()


def test_a_report_from_a_table_and_a_failed_one_after_it():
    frame = table().rename(columns={"good": HOSTILE, "poor": "_影片"})
    frame.assign(**{f"m{n}": frame["twin"] + n / 10 * frame["_影片"] for n in range(27)}).to_csv("t.csv", index=False)
    assert len(benchkit.report(scores="t.csv", out="r", mapping="linear").rows()) == 30
    assert "script" not in Page("r/report.html").tags
    summary = Path("r/summary.md").read_text()
    assert "<script>" not in summary
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in summary.splitlines() if line.startswith("|")}) == 1

    before = {path: path.read_bytes() for path in Path("r").iterdir()}
    done = main("report", "--scores", "t.csv", "--target", "moss", "--out", "r")
    assert (done.code, "Unknown target" in done.err, "Traceback" in done.err) == (2, True, False)
    assert {path: path.read_bytes() for path in Path("r").iterdir()} == before


def test_a_run_folder_is_reported_again_in_place_with_other_options(manifest):
    compare(manifest, "ssim", "xpsnr").run.save("r")
    Path("r/02_run.ipynb").write_text('{"metadata": {"papermill": {}}}')
    rows = benchkit.report(scores="r", out="r", mapping="linear", metrics=["ssim"]).rows()
    assert [(row["competitor"], row["mapping"]) for row in rows] == [("ssim", "linear")]
    assert rows == support.strict_json(Path("r/summary.json").read_text())
    assert Path("r/02_run.ipynb").exists()


def test_an_out_folder_that_cannot_or_must_not_be_written(manifest):
    benchkit.init("mine")
    shutil.copy(manifest, "footage/manifest.csv")
    for out, cause in ((manifest / "r", "Cannot write"), ("mine", "overwrite"), ("footage", "overwrite")):
        done = main("report", manifest, "--out", out)
        assert (done.code, cause in done.err) == (2, True)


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


def test_the_explorer_filters_and_steps_without_running_a_predictor(manifest):
    wrapper("mine", "answer $(checksum)")
    explorer = Explorer(compare(manifest, "mine", "psnr", target="vmaf"))
    calls()
    explorer.target.value = "psnr"
    assert list(explorer.shown.table.index) == ["mine", "vmaf"]
    explorer.competitors.value = ["vmaf"]
    explorer.condition.value = "crf"
    explorer.values.value = ["20", "44"]
    explorer.sources.value = ["fractal"]
    assert (list(explorer.shown.table.index), [name for name, _ in explorer.clip.options]) == (
        ["vmaf"],
        ["fractal20", "fractal44"],
    )
    explorer.frame.value = 7
    assert "Distorted, frame 7" in explorer.closeup.value
    explorer.worst.click()
    assert "edge strength" in explorer.closeup.value
    explorer.sources.value = []
    assert ("No clip" in explorer.statistics.value, calls()) == (True, [])


def test_thirty_competitors_have_thirty_colours():
    assert len(set(palette(map(str, range(30))).values())) == 30


def test_markdown_keeps_names_as_text():
    assert markdown("vmaf_neg") == "vmaf_neg"
    assert markdown("# _a_ [b](c) <i> $x$ |\n`") == r"\# \_a\_ \[b\](c) &lt;i&gt; \$x\$ \| \`"
