"""What the tests share: the reference data, the real tools, and ways to start benchkit."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import psutil
import pytest

import benchkit
from benchkit import cli, notebook, plots
from benchkit.reporting import reproduce, summary
from benchkit.reporting import small_print as closing
from benchkit.video.ffmpeg import executable
from tests.fakes import fork_models

ROOT = Path(__file__).resolve().parents[1]
FAKES = ROOT / "tests/fakes"
DATA = ROOT.parent / "shared/data"
FFMPEG = executable()
BENCHKIT = [sys.executable, "-m", "benchkit"]
_INSTALLED = dict(os.environ)

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the reference data in ../shared/data is absent")


def use_real(monkeypatch, *variables):
    """Restore the variables that name a real tool, or skip."""
    for name in variables:
        if not _INSTALLED.get(name):
            pytest.skip(f"the real tool is absent: {name} is not set")
        monkeypatch.setenv(name, _INSTALLED[name])


def ffmpeg(*args):
    subprocess.run([FFMPEG, "-nostdin", "-v", "error", "-y", *map(str, args)], check=True)


def main(*args):
    """The command line, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = cli.main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
    return SimpleNamespace(code=code, out=out.getvalue(), err=err.getvalue())


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def wrapper(key, body, toml=None):
    """A run.sh in ./wrappers. `body` sees the flags as variables; `answer N` writes a payload with that score."""
    folder = Path("wrappers", key).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.sh").write_text(f"""set -eu
while [ $# -gt 0 ]; do
  case $1 in
    --dis|--ref|--width|--height|--fps|--pixfmt|--out|--batch) declare "${{1#--}}=$2"; shift 2;;
    *) exit 2;;
  esac
done
echo {key} >> {Path("calls.txt").absolute()}
answer() {{ echo '{{"summary": {{"competitor": "{key}", "score": '"$1"'}}}}' > "$out"; }}
checksum() {{ cksum < "$dis" | cut -d' ' -f1; }}
{body}
""")
    if toml is not None:
        (folder / "wrapper.toml").write_text(toml)
    return folder


def calls():
    """The keys of the `wrapper` scripts that have run since the last time of asking."""
    path = Path("calls.txt")
    seen = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return sorted(seen)


def logged_ffmpeg(monkeypatch, before=""):
    """Make every ffmpeg call append its arguments to the file returned."""
    script, log = Path("ffmpeg").absolute(), Path("ffmpeg.log").absolute()
    script.write_text(f'#!/bin/bash\necho "$*" >> {log}\n{before}\nexec {FFMPEG} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("BENCHKIT_FFMPEG", str(script))
    return log


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def leftovers():
    return list(Path("cache/tmp").iterdir())


def _executable(name, command):
    path = Path(name).absolute()
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)
    return str(path)


def fake_x264(monkeypatch):
    monkeypatch.setenv("EXTERNAL_BENCH_X264_PVMAF", _executable("x264", f"{sys.executable} -S {FAKES}/x264.py"))


def fake_dover(monkeypatch):
    checkout = shutil.copytree(FAKES / "DOVER", Path("DOVER").absolute())
    monkeypatch.setenv("EXTERNAL_BENCH_DOVER_MOBILE", str(checkout))
    monkeypatch.setenv("EXTERNAL_BENCH_DOVER_PYTHON", _executable("dover-python", f"{sys.executable} -S"))
    return checkout


def fake_vmaf(monkeypatch, build):
    """Returns the file in which the fake lists its calls."""
    monkeypatch.setenv("VMAF_BIN", _executable("vmaf", f"{sys.executable} -S {FAKES}/vmaf.py"))
    monkeypatch.setenv("FAKE_VMAF", build)
    monkeypatch.setenv("FAKE_VMAF_CALLS", str(Path("vmaf.calls").absolute()))
    return Path("vmaf.calls")


def pattern(path, size="128x72", *options, frames=8, source="testsrc2", pixfmt="yuv420p"):
    """A short synthetic video."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    target = f"file:{Path(path).absolute()}"
    ffmpeg("-f", "lavfi", "-i", f"{source}=s={size}:r=24", "-frames:v", frames, "-pix_fmt", pixfmt, *options, target)
    return Path(path)


def compare(corpus, *competitors, **options):
    """Against psnr, which is quick, and with the wrappers that the test has written."""
    extra = {"wrappers_dir": "wrappers"} if Path("wrappers").exists() else {}
    return benchkit.compare(corpus, competitors=competitors, **{"target": "psnr"} | extra | options)


def rows_of(analysis, key):
    return analysis.scores[analysis.scores["competitor"] == key].set_index("clip")


def table(sources=10):
    """Opinion scores, two equally good predictors and a poor one."""
    random = np.random.default_rng(0)
    mos = random.uniform(1, 5, 8 * sources)
    noisy = {name: mos + random.normal(0, sd, len(mos)) for name, sd in (("good", 0.2), ("twin", 0.2), ("poor", 1.5))}
    names = {"clip": [f"c{n}" for n in range(len(mos))], "source": np.repeat([f"s{n}" for n in range(sources)], 8)}
    return pd.DataFrame(names | {"codec": ["a", "b"] * (4 * sources), "mos": mos} | noisy)


def fake_picture_metrics(monkeypatch):
    """ColorVideoVDP, SSIMULACRA 2 and pyiqa. Returns the file in which they list each time that they load a model."""
    Path("niqe.mat").write_text("3.5")
    monkeypatch.setenv("BENCHKIT_CVVDP", _executable("cvvdp", f"{sys.executable} {FAKES}/cvvdp.py"))
    monkeypatch.setenv(
        "BENCHKIT_SSIMULACRA2", _executable("ssimulacra2", f"{sys.executable} -S {FAKES}/ssimulacra2.py")
    )
    monkeypatch.setenv(
        "BENCHKIT_PYIQA_PYTHON", _executable("torch-python", f"env PYTHONPATH={FAKES}/pyiqa {sys.executable}")
    )
    monkeypatch.setenv("BENCHKIT_NIQE_MODEL", str(Path("niqe.mat").absolute()))
    monkeypatch.setenv("FAKE_LOADS", str(Path("loads.txt").absolute()))
    return Path("loads.txt")


def variant(key, toml):
    """A folder in ./wrappers with only a wrapper.toml."""
    folder = Path("wrappers", key).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "wrapper.toml").write_text(toml)
    return folder


def one_pair(ref, dis):
    """A manifest of one row."""
    Path("pair.csv").write_text(f"ref,dis\n{ref},{dis}\n")
    return "pair.csv"


def scores_of(corpus, *competitors, **options):
    """Each competitor's score for the first clip. The first competitor is also the target."""
    scores = compare(corpus, *competitors, **{"target": competitors[0], "limit": 1} | options).scores
    assert set(scores["status"]) == {"ok"}, list(scores["message"])
    return scores.set_index("competitor")["score"].to_dict()


def figures(*data, **options):
    """Enough of an analysis to tell whether two tables were read alike."""
    rows = benchkit.analyze(*data, mapping="linear", **options).rows()
    return [(row["competitor"], row["n_clips"], row["n_sources"], round(row["plcc"], 6)) for row in rows]


def notes(analysis, kind="inputs"):
    return [str(note) for note in analysis.all_notes if note.kind == kind]


def first_screen(analysis):
    """As plain text."""
    return repr(summary.first_screen(analysis))


def small_print(analysis):
    return repr(closing.blocks(analysis))


def command(analysis):
    """The last line under "Reproduce"."""
    return reproduce.blocks(analysis, {"out": "r"})[-1].text.splitlines()[-1]


def fake_fork_models(monkeypatch):
    monkeypatch.setenv("EXTERNAL_BENCH_MODEL_DIR", str(fork_models.write(Path("models").absolute())))


def run_cells(name, after_parameters="", *, live=False, **parameters):
    """A shipped notebook's variables once its cells have run in this process. `said` has the sentences it showed.

    The explorer runs only if it is `live`.
    """
    variables = {"said": []}
    with mock.patch.multiple(notebook, start=plots.use_style, say=variables["said"].append):
        for cell in json.loads((ROOT / f"notebooks/{name}.ipynb").read_text())["cells"]:
            tags = cell["metadata"].get("tags", ())
            if cell["cell_type"] == "code" and (live or "skip-execution" not in tags):
                exec("".join(cell["source"]), variables)
            if "parameters" in tags:
                variables |= parameters
                exec(after_parameters, variables)
    plt.close("all")
    return variables
