"""The wheel works away from the checkout, and the repository names no registry."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from benchkit.system import shipped
from tests.support import ROOT


def test_the_wheel_holds_the_notebooks_the_wrappers_and_the_template(manifest):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=ROOT, check=True)
    zipfile.ZipFile(next(Path().glob("*.whl"))).extractall("site")
    code = f"""import benchkit
print(benchkit.__file__, len(benchkit.init("copies")), len(benchkit.list_wrappers()))
print(benchkit.compare("{manifest}", competitors=["psnr"], limit=1).exit_code)
from benchkit.reporting import blocks
from benchkit.system import shipped
print(bool(blocks.template("report.html.j2")), shipped.commit() == {shipped.commit()!r})"""
    env = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True)
    assert done.stdout.split() == [str(Path("site/benchkit/__init__.py").absolute()), "7", "22", "0", "True", "True"]


def test_the_pins_name_no_host():
    assert "://" not in (ROOT / "constraints.txt").read_text()
