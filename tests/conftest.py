import os
import shutil

import pytest
from hypothesis import settings

from tests import support

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test starts with no tool installed, an empty cache and an empty working folder."""
    for name in list(os.environ):
        if name.startswith(("EXTERNAL_BENCH_", "VMAF_", "BENCHKIT_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BENCHKIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    """Two short references, and a manifest of three encodes of each."""
    folder = tmp_path_factory.mktemp("footage")
    (folder / "refs").mkdir()
    lines = ["clip,source,ref,dis,crf"]
    for name, pattern in (("bars", "testsrc2"), ("fractal", "mandelbrot")):
        support.pattern(folder / f"refs/{name}.y4m", source=pattern)
        for crf in (20, 32, 44):
            support.ffmpeg("-i", folder / f"refs/{name}.y4m", "-crf", crf, "-threads", 1, folder / f"{name}{crf}.mp4")
            lines.append(f"{name}{crf},{name},refs/{name}.y4m,{name}{crf}.mp4,{crf}")
    (folder / "clips.csv").write_text("\n".join(lines) + "\n")
    return folder


@pytest.fixture
def manifest(footage, tmp_path):
    """A copy of that footage which the test may change."""
    return shutil.copytree(footage, tmp_path / "footage") / "clips.csv"
