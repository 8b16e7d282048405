"""The explorer in a real JupyterLab, in Chromium."""

import contextlib
import json
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

import benchkit
from tests.support import compare, table, wait_for

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="no Chromium on PATH")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "runtime"))
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", *offline]
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *flags], stderr=subprocess.DEVNULL)
    try:
        about = json.loads(
            wait_for(lambda: next((p.read_text() for p in tmp_path.glob("runtime/jpserver-*.json")), ""))
        )
        yield f"{about['url']}lab/tree/03_analysis.ipynb?token={about['token']}"
    finally:
        server.terminate()
        server.wait(30)


@contextlib.contextmanager
def explorer(address):
    """Run all of 03_analysis, and yield its explorer."""
    benchkit.init(".")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page = browser.new_page(viewport={"width": 1400, "height": 2200})
        page.goto(address)
        expect(page.get_by_text(re.compile(r"\| Idle"))).to_be_visible()
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        view = page.locator(".widget-vbox").first
        yield view
        cells = page.evaluate("window.jupyterapp.shell.currentWidget.content.model.toJSON()")["cells"]
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        assert outputs
        assert [output["evalue"] for output in outputs if output["output_type"] == "error"] == []


def test_exploring_in_jupyterlab(manifest, lab):
    compare(manifest, "psnr", "ssim", target=None).run.save("benchkit-report")
    with explorer(lab) as view:
        expect(view).to_contain_text("On 6 clips from 2 sources")

        view.get_by_label("Target").select_option(label="psnr")
        expect(view).to_contain_text("against psnr")
        view.get_by_label("Sources").select_option(label="fractal")
        expect(view).to_contain_text("On 3 clips from 1 source,")
        view.get_by_label("Clip", exact=True).select_option(label="fractal44")
        expect(view.get_by_alt_text("Per-frame scores of fractal44")).to_be_visible()
        view.locator(".noUi-handle").press("ArrowRight")
        expect(view.get_by_alt_text("Distorted, frame 1", exact=True)).to_be_visible()


def test_exploring_a_dmos_table_in_jupyterlab(lab):
    frame = table().assign(dmos=lambda f: 6 - f.pop("mos"))
    frame.loc[frame["source"] == "s0", "good"] *= -1  # Alone, this source suggests the other direction.
    benchkit.analyze(frame, metrics=["good"], mapping="linear", out="benchkit-report")
    with explorer(lab) as view:
        expect(view).to_contain_text("On 80 clips from 10 sources")
        view.get_by_label("Sources").select_option(label="s0")
        own = frame[frame["source"] == "s0"]
        expect(view).to_contain_text(f"good's SROCC against dmos is {-own['good'].corr(own['dmos'], 'spearman'):.3f}")
        view.get_by_label("Condition").select_option(label="codec")
        view.get_by_label("Values").select_option(label="a")
        expect(view).to_contain_text("On 4 clips from 1 source,")
