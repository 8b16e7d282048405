"""The report command, and the page that it makes."""

import re
import shlex
import shutil
import subprocess
import sysconfig
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

import benchkit
from benchkit.analysis import reproduce
from benchkit.reporting.markup import markdown
from benchkit.reporting.page import render
from tests import support
from tests.support import ROOT, compare, main, strict_json, table, wrapper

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


def test_markdown_keeps_names_as_text():
    assert markdown("vmaf_neg") == "vmaf_neg"
    assert markdown("# _a_ [b](c) <i> $x$ |\n`") == r"\# \_a\_ \[b\](c) &lt;i&gt; \$x\$ \| \`"


def test_the_reproduce_block_gives_the_same_summary_in_a_clean_shell(footage, monkeypatch):
    support.fake_x264(monkeypatch)
    shutil.copytree(footage / "refs", "-my refs")
    flags = ["--crfs", 20, 30, 40, "--competitors", "x264-pvmaf", "psnr", "--mapping", "linear", "--tolerance", 2]
    assert main("report", "./-my refs", *flags, "--title", "It's $HOME", "--out", "r").code == 6
    page, before = Page("r/report.html"), Path("r/summary.json").read_text()
    for words in ("It's $HOME", "-my refs (6 clips from 2 sources), scored on 20", "is itself a predictor", "SHA-256"):
        assert words in page.text
    script = re.search(r"```sh\n(.*)\n```", Path("r/summary.md").read_text(), re.S)[1]
    assert script in page.text
    Path("r/summary.json").unlink()
    environment = {"PATH": f"{sysconfig.get_path('scripts')}:/usr/bin:/bin", "HOME": str(Path.cwd())}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True)
    assert (done.returncode, Path("r/summary.json").read_text()) == (6, before)


def test_the_reproduce_command_can_ask_for_a_default_that_a_run_overruled():
    benchkit.analyze(table(), mapping="linear", by=["codec"], seed=3, rank_by="plcc", out="r")
    defaults = dict.fromkeys(["corpus", "trim", "mapping", "by", "seed", "rank_by"])
    words = shlex.split(reproduce.command(defaults | {"scores": "r"}))
    assert main("analyze", "r", *words[2:-2], "--out-json", "s.json").code == 0
    assert strict_json(Path("s.json").read_text()) == benchkit.analyze(table()).rows()
    assert reproduce.command({"corpus": None, "demo": True}) == "benchkit report --demo"


def test_a_function_goes_through_a_report(manifest):
    offset = 2

    def mine(ref, dis):
        return offset - abs(ref - dis).mean()

    analysis = benchkit.report(manifest, competitors=[mine, "ssim"], target="psnr", out="r")
    assert analysis.rows() == compare(manifest, mine, "ssim").rows()
    assert "benchkit report --target psnr --scores r" in Path("r/summary.md").read_text()


def test_a_refused_pair_is_blamed_on_no_competitor_and_failures_are_grouped(manifest):
    manifest.write_text(manifest.read_text() + "gone,bars,refs/bars.y4m,gone.mp4,50\n")
    wrapper("broken", 'echo "cannot read $dis" >&2; exit 1')
    refused, failed = compare(manifest, "broken", "ssim").unscored()
    assert refused.startswith("Not scored by any competitor: gone.")
    assert failed.startswith("broken failed on bars20, bars32, bars44, fractal20, fractal32, fractal44: ")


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
        new_markdown_cell("Empty section", metadata={"tags": ["if-output"]}),
        new_code_cell(""),
        new_markdown_cell("For editors", metadata={"tags": ["notebook-only"]}),
    ]
    Path("p.html").write_text(render(new_notebook(cells=cells), [], "Title", Path.cwd()))
    page = Page("p.html")
    assert [address[:15] for address in page.addresses] == ["data:image/png;"]
    assert all(words in page.text for words in ("Prose", "<printed>", "cell"))
    assert not any(words in page.text for words in ("progress", "Axes", "secret_code", "Empty section", "For editors"))
    assert "script" not in page.tags
