"""The report command, and the page that it makes."""

import re
import shlex
import shutil
import subprocess
import sysconfig
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

import benchkit
from benchkit.reporting import page as pages
from benchkit.reporting.blocks import Block, Blocks, escaped
from tests import support
from tests.support import ROOT, compare, main, strict_json, table, wrapper
from tests.test_encodes import ladders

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
    assert all(address.startswith(("data:image/", "#")) for address in page.addresses)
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


def test_markdown_keeps_names_as_text():
    assert escaped("vmaf_neg") == "vmaf_neg"
    assert escaped("# _a_ [b](c) <i> $x$ |\n`") == r"\# \_a\_ \[b\](c) &lt;i&gt; \$x\$ \| \`"


def test_the_reproduce_block_gives_the_same_summary_in_a_clean_shell(footage, monkeypatch):
    support.fake_x264(monkeypatch)
    shutil.copytree(footage / "refs", "-my refs")
    flags = ["--crfs", 20, 30, 40, "--competitors", "x264-pvmaf", "psnr", "--mapping", "linear", "--tolerance", 2]
    flags += ["--frames", 6]
    assert main("report", "./-my refs", *flags, "--title", "It's $HOME", "--out", "r").code == 6
    page, before = Page("r/report.html"), Path("r/summary.json").read_text()
    for words in ("It's $HOME", "-my refs (6 clips from 2 sources), scored on 20", "is itself a predictor", "SHA-256"):
        assert words in page.text
    script = re.findall(r"```sh\n(.*?)\n```", Path("r/summary.md").read_text(), re.S)[-1]
    assert script in page.text
    assert "Frames were limited, to the first 6" in page.text
    environment = {"PATH": f"{sysconfig.get_path('scripts')}:/usr/bin:/bin", "BENCHKIT_CACHE_DIR": "cache"}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True)
    assert (done.returncode, Path("r-reproduced/summary.json").read_text()) == (6, before)


def test_the_reproduce_command_can_ask_for_a_default_that_a_run_overruled():
    benchkit.analyze(table(), mapping="linear", by=["codec"], seed=3, rank_by="plcc", out="r")
    benchkit.analyze("r", **dict.fromkeys(["trim", "mapping", "by", "seed", "rank_by"]), out="r")
    words = shlex.split(Path("r/summary.md").read_text().splitlines()[-2])
    assert (words[-4:], main("analyze", "r", *words[2:-4], "--out-json", "s.json").code) == (
        ["--scores", "r", "--out", "r-reproduced"],
        0,
    )
    assert strict_json(Path("s.json").read_text()) == benchkit.analyze(table()).rows()


def test_a_function_goes_through_a_report(manifest):
    offset = 2

    def mine(ref, dis):
        return offset - abs(ref - dis).mean()

    analysis = benchkit.report(manifest, competitors=[mine, "ssim"], target="psnr", out="r")
    assert analysis.rows() == compare(manifest, mine, "ssim").rows()
    assert "--target psnr --scores r --out r-reproduced" in Path("r/summary.md").read_text()


def test_the_first_screen_gives_the_causes_of_failures_and_refusals_and_the_leaders_caveats(manifest):
    manifest.write_text(manifest.read_text() + "gone,bars,refs/bars.y4m,gone.mp4,50\n")
    wrapper("broken", 'seq -f "  File %g of a traceback" 40 >&2; echo "KeyError: the cause" >&2; exit 1')
    wrapper("bought", "answer $(checksum)", 'licence = "Non-commercial"\ncaveats = ["It was trained on bars."]')
    cautions = "\n".join(compare(manifest, "broken", "bought").verdict.cautions)
    assert re.search(r"(?m)^Refused, and scored by nobody: gone\..*does not exist", cautions)
    assert re.search(r"(?m)^broken: failed on bars20, bars32, bars44 and 3 more\..*KeyError: the cause", cautions)
    assert "Not licensed for commercial use: bought." in cautions
    assert "bought: It was trained on bars." in cautions


def test_the_page_shows_what_cells_show_and_stays_offline():
    Image.new("RGB", (4, 4)).save("logo.png")
    outputs = [
        new_output("stream", name="stdout", text="<printed>"),
        new_output("stream", name="stderr", text="progress"),
        new_output("display_data", data={"text/html": "<table><tr><td>cell</td></tr></table><script>x</script>"}),
        new_output("execute_result", data={"text/plain": "<Axes: >"}),
    ]
    cells = [
        new_markdown_cell("Prose ![a](logo.png) ![b](https://example.org/b.png)"),
        new_code_cell("secret_code()", outputs=outputs),
        new_markdown_cell("For editors", metadata={"tags": ["notebook-only"]}),
        new_markdown_cell("## What does accuracy cost?"),
        new_code_cell("", outputs=[new_output("display_data", data={"text/html": pd.DataFrame()._repr_html_()})]),
        new_markdown_cell("## The answer\n\nWe chose $a*b + c*d$.", metadata={"tags": ["guide"]}),
    ]
    opening = Blocks([Block("title", "Title")])
    Path("p.html").write_text(pages.render(opening, pages.sections(cells, Path.cwd()), Blocks(), Blocks()))
    page = Page("p.html")
    assert [address[:15] for address in page.addresses if address[0] != "#"] == ["data:image/png;"]
    assert all(words in page.text for words in ("Prose", "<printed>", "cell", "We chose $a*b + c*d$."))
    assert not any(words in page.text for words in ("progress", "Axes", "secret_code", "accuracy cost", "For editors"))
    assert "script" not in page.tags


def edited(name, line=""):
    book = nbformat.read(f"mine/{name}.ipynb", 4)
    book.cells[1].source += f"\n{line}"
    return book


def test_the_walkthrough_in_the_docs(manifest):
    docs = (ROOT / "docs/notebooks.md").read_text()
    metric, figure = re.findall(r"```python\n(.*?)```", docs, re.S)[:2]
    (prose,) = re.findall(r"```markdown\n(.*?)```", docs, re.S)
    assert ("benchkit init mine" in docs, main("init", "mine").code) == (True, 0)
    run, analysis = edited("02_run", "limit = 5"), edited("03_analysis")
    run.cells.insert(2, new_code_cell(metric))
    analysis.cells += [new_markdown_cell(prose), new_code_cell(figure)]
    nbformat.write(run, "mine/02_run.ipynb")
    nbformat.write(analysis, "mine/03_analysis.ipynb")

    words = re.search(r"^benchkit (report .*--notebooks.*)", docs, re.M)[1].split()
    assert main(*(manifest if word == "--demo" else word for word in words)).code == 0
    html = Path("report/report.html").read_text()
    rows = strict_json(Path("report/summary.json").read_text())
    assert [row["competitor"] for row in rows] == ["psnr", "ssim", "mae"]
    assert html.index(prose.splitlines()[-1]) < html.index("Licences, versions")
    assert ('alt="Figure: Our own metric"' in html, "02_run changed the corpus" in html) == (True, True)
    assert b"/Type3" not in Path("mine/forest.pdf").read_bytes()


def test_an_edited_03_decides_the_exit_code_and_studies_join_the_report():
    benchkit.init("mine")
    ladders().to_csv("mine/t.csv", index=False)
    lines = "%load_ext autoreload\nscores = 't.csv'\nsame_scale = ['high']\ntolerance = 0.01"
    nbformat.write(edited("03_analysis", lines), "mine/03_analysis.ipynb")
    writes = "import pathlib\npathlib.Path(out, 'figures').mkdir()\npathlib.Path(out, 'figures/f').touch()"
    cells = [
        new_markdown_cell("## Our question"),
        new_code_cell(f"{writes}\nprint('Yes.')", metadata={"tags": ["answer"]}),
    ]
    nbformat.write(new_notebook(cells=cells), "ours.ipynb")
    done = main(
        "report", "--notebooks", "mine", "--study", "ours.ipynb", "--goals", 50, "--mapping", "linear", "--out", "r"
    )
    assert done.code == 5, done.err
    (verdict,) = strict_json(Path("r/verdict.json").read_text())
    assert (verdict["details"][-3], "picks the same encode" in verdict["details"][-1]) == ("Yes.", True)
    text = Page("r/report.html").text
    assert text.index("Yes.") < text.index("Our question") < text.index("What does each setting save")
    assert ("- Yes." in Path("r/summary.md").read_text(), "- Yes." in done.err) == (True, True)
    assert (set(pd.read_csv("r/choices.csv")["goal"]), Path("r/figures/f").exists()) == ({50}, True)


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--study", "encodng"], "Did you mean 'encoding'"), (["--notebooks", "old"], "benchkit init")]
)
def test_notebooks_that_cannot_run_are_refused_before_any_work(flags, cause):
    Path("old").mkdir()
    nbformat.write(
        new_notebook(cells=[new_code_cell("out = 'r'", metadata={"tags": ["parameters"]})]), "old/02_run.ipynb"
    )
    done = main("report", "--demo", *flags)
    assert (done.code, cause in done.err, Path("cache/results").exists()) == (2, True, False)


def test_a_flag_leaves_a_notebooks_own_options_alone(manifest):
    benchkit.init("mine")
    nbformat.write(edited("01_corpus", "more_options = {'tolerance': 0.001}"), "mine/01_corpus.ipynb")
    analysis = benchkit.report(manifest, competitors=["vmaf-neg"], notebooks="mine", title="Mine")
    assert (analysis.options.title, [check["threshold"] for check in analysis.verdict.checks]) == ("Mine", [0.001])


def test_no_cell_may_undo_a_flag():
    benchkit.init("mine")
    book = edited("03_analysis")
    book.cells = [*book.cells[:2], new_code_cell("tolerance = 1000"), *book.cells[2:4]]
    nbformat.write(book, "mine/03_analysis.ipynb")
    with pytest.raises(benchkit.InputError, match="overrules --tolerance"):
        benchkit.report(scores=ladders(), same_scale=["high"], tolerance=0.01, notebooks="mine", out="r")
    assert not Path("r/verdict.json").exists()


def test_a_study_that_would_read_another_run_is_refused():
    nbformat.write(new_notebook(cells=[new_code_cell("out = 'benchkit-report'")]), "ours.ipynb")
    with pytest.raises(benchkit.InputError, match="would read another run"):
        benchkit.report(scores=ladders(), study="ours.ipynb", out="r")


def test_a_leader_that_fails_its_check_is_not_shown_as_winning():
    clips = table()[["clip", "source", "mos", "poor"]]
    analysis = benchkit.analyze(clips.assign(biased=clips["mos"] + 2), same_scale=["biased"], tolerance=1)
    shown = support.first_screen(analysis)
    assert (analysis.verdict.leader, "fails a check" in shown, "wins" in shown) == ("biased", True, False)
