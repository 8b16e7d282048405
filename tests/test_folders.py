"""benchkit replaces only what it wrote, and its own files hold any name."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import benchkit
from benchkit.data import folder
from benchkit.reporting import background, closeups
from tests.support import BENCHKIT, ROOT, compare, main, table


@pytest.mark.parametrize("name", ["scores.csv", "summary.md", "frames.csv", "verdict.json", "report.html"])
def test_a_users_own_file_is_never_replaced(name):
    table().to_csv("t.csv", index=False)
    Path(name).write_text("mine")
    done = main("report", "--scores", "t.csv", "--out", ".")
    assert (done.code, f"overwrite your {name}" in done.err) == (2, True)
    assert Path(name).read_text() == "mine"


def test_its_own_files_are_replaced_until_someone_edits_one():
    for _ in range(2):
        benchkit.analyze(table(), out="r")
    Path("r/summary.md").write_text("With my remarks")
    with pytest.raises(benchkit.InputError, match="changed after benchkit wrote it"):
        benchkit.analyze(table(), out="r")
    assert Path("r/summary.md").read_text() == "With my remarks"


def test_a_released_run_folder_can_be_written_again():
    shutil.copytree(ROOT / "tests/stored/v1/run", "r")
    assert benchkit.analyze(table(), out="r").rows() == benchkit.analyze("r").rows()


def test_two_writers_cannot_share_a_folder():
    table().to_csv("t.csv", index=False)
    with folder.held(Path("r")):
        done = subprocess.run([*BENCHKIT, "report", "--scores", "t.csv", "--out", "r"], capture_output=True, text=True)
    assert (done.returncode, "Another benchkit is writing" in done.stderr) == (2, True)


def test_a_carriage_return_in_a_name_survives_the_run_folder():
    frame = table().replace({"c3": "one\rtwo"})
    benchkit.analyze(frame, out="r")
    assert list(benchkit.Run.load("r").corpus.clips["clip"]) == list(frame["clip"])


def test_a_file_name_that_is_not_utf_8(footage):
    Path("refs").mkdir()
    try:
        shutil.copy(footage / "refs/bars.y4m", os.fsdecode(b"refs/caf\xe9.y4m"))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    analysis = benchkit.report("refs", crfs=[20, 30, 40], mapping="linear", competitors=["psnr", "ssim"], out="r")
    assert (analysis.exit_code, analysis.rows()[0]["n_clips"]) == (0, 3)
    assert "Reference, frame" in Path("r/report.html").read_text()


def test_opening_a_run_makes_no_old_cache_and_shows_no_replaced_video(manifest):
    compare(manifest, "ssim", "xpsnr", cache_dir="elsewhere", out="r")
    shutil.rmtree("elsewhere")
    analysis = benchkit.analyze("r")
    assert "Distorted, frame" in closeups.side_by_side(analysis.overall, 0, 0, whole=True).markup
    shutil.copy(manifest.parent / "bars44.mp4", manifest.parent / "bars20.mp4")
    assert "changed since it was scored" in closeups.side_by_side(analysis.overall, 0, 0, whole=True).markup
    assert "Reproduce" in background.small_print(analysis).markup
    assert not Path("elsewhere").exists()
