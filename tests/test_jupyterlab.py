"""The explorer in a real JupyterLab, in Chromium."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import benchkit
from tests.support import compare, wait_for

VIEW = "application/vnd.jupyter.widget-view+json"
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


def test_exploring_in_jupyterlab_and_saving_the_widgets_with_the_notebook(manifest, lab):
    compare(manifest, "psnr", "ssim", target=None, out="benchkit-report")
    benchkit.init(".")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(viewport={"width": 1400, "height": 2200})
        page.goto(lab)
        expect(page.get_by_text(re.compile(r"\| Idle"))).to_be_visible()
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        shown = page.locator(".widget-output").first
        expect(shown).to_contain_text("On 6 clips from 2 sources")
        expect(shown).to_contain_text("PLCC")
        expect(shown.get_by_alt_text(re.compile("Reference, frame [1-7]"))).to_be_visible()

        page.get_by_label("Target", exact=True).select_option(label="psnr")
        expect(shown).to_contain_text("against psnr")
        page.get_by_label("source", exact=True).select_option(label="fractal")
        expect(shown).to_contain_text("On 3 clips from 1 source,")
        page.get_by_label("clip", exact=True).select_option(label="fractal44")
        expect(page.get_by_alt_text("fractal44, frame 0").last).to_be_visible()

        page.evaluate("window.jupyterapp.commands.execute('docmanager:save')")
        saved = json.loads(wait_for(lambda: "widget-state" in (text := Path("03_analysis.ipynb").read_text()) and text))
    outputs = [output for cell in saved["cells"] for output in cell.get("outputs", [])]
    assert [output["evalue"] for output in outputs if output["output_type"] == "error"] == []
    views = [output["data"][VIEW]["model_id"] for output in outputs if VIEW in output.get("data", {})]
    assert set() < set(views) <= saved["metadata"]["widgets"][VIEW.replace("view", "state")]["state"].keys()
