"""benchkit replaces only what it wrote, and its own files hold any name."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import benchkit
from benchkit import notebook
from benchkit.store import folder
from tests.support import BENCHKIT, ROOT, compare, main, table


@pytest.mark.parametrize("name", ["scores.csv", "summary.md", "frames.csv", "verdict.json", "report.html"])
def test_a_users_own_file_is_never_replaced(name):
    table().to_csv("t.csv", index=False)
    Path(name).write_text("mine")
    done = main("report", "--scores", "t.csv", "--out", ".")
    assert (done.code, f"overwrite your {Path(name).absolute()}" in done.err) == (2, True)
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
    assert "bars20, frame 0" in notebook.closeup(analysis, "bars20", 0).html()
    shutil.copy(manifest.parent / "bars44.mp4", manifest.parent / "bars20.mp4")
    assert "changed since it was scored" in notebook.closeup(analysis, "bars20", 0).html()
    assert not Path("elsewhere").exists()


def contents(path):
    """What a reader finds there."""
    found = {file.name: file.read_bytes() for file in Path(path).iterdir() if file.is_file()}
    return {name: data for name, data in found.items() if not name.endswith(".lock")}


def after_each_step(monkeypatch, out):
    """Copies of `out` as a kill would leave it, before each file in it is moved or removed."""
    copies, is_copying = [], False

    def watched(step):
        def first_copy(*paths, **more):
            nonlocal is_copying
            if not is_copying and Path(out).exists():
                is_copying = True
                copies.append(shutil.copytree(out, Path(f"killed{len(copies)}"), symlinks=True))
                is_copying = False
            return step(*paths, **more)

        return first_copy

    for name in ("replace", "rename", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    return copies


@pytest.mark.parametrize("how", ["analyze", "report", "compare"])
def test_a_kill_at_any_step_leaves_the_old_run_or_the_new(how, monkeypatch, manifest):
    table(3).to_csv("new.csv", index=False)
    benchkit.analyze([table(4), table(5)], mapping="linear", out="r")
    Path("r/mine.txt").write_text("my own")
    old = contents("r")
    with monkeypatch.context() as patched:
        copies = after_each_step(patched, "r")
        if how == "compare":
            compare(manifest, "ssim", limit=2, jobs=1, out="r")
        else:
            getattr(benchkit, how)(scores="new.csv", mapping="linear", out="r")
    new = contents("r")
    assert (new["mine.txt"], "leaderboard.csv" in old, "leaderboard.csv" in new) == (b"my own", True, False)
    found = [contents(copy) for copy in copies]
    assert ([each for each in found if each not in (old, new)], old in found, new in found) == ([], True, True)
    for copy, before in zip(copies, found, strict=True):
        with folder.held(copy):
            folder.check_replaceable(copy, before.keys() - {"mine.txt", folder.LEDGER})
        assert (contents(copy), [path for path in copy.iterdir() if path.is_symlink()]) == (before, [])


def test_a_file_system_without_links(monkeypatch):
    def refuse(*_paths, **_more):
        raise PermissionError

    monkeypatch.setattr(os, "symlink", refuse)
    benchkit.analyze([table(4), table(5)], out="r")
    assert benchkit.analyze(table(3), out="r").rows() == benchkit.analyze("r").rows()
    assert not Path("r/leaderboard.csv").exists()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("scores.csv", ["r"]),
        ("manifest.csv", ["r"]),
        ("scores.csv", ["r/scores.csv"]),
        ("scores.csv", ["t.csv", "--add-scores", "r"]),
        ("scores.csv", ["t.csv", "--add-scores", "r/scores.csv"]),
    ],
)
def test_a_table_that_is_cut_short_gives_no_verdict(name, words):
    table().to_csv("t.csv", index=False)
    benchkit.analyze("t.csv", out="r")
    path = Path("r", name)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-8]))
    done = main("analyze", *words)
    assert (done.code, done.out, "cut short" in done.err) == (2, "", True)


def test_windows_line_endings_and_a_deliberate_edit():
    rows = benchkit.analyze(table(), out="r").rows()
    for path in Path("r").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert benchkit.analyze("r", out="r").rows() == rows
    Path("r/scores.csv").write_text(Path("r/scores.csv").read_text().replace("poor", "weak"))
    assert "weak" in main("analyze", shutil.copy("r/scores.csv", "r/edited.csv")).out


@pytest.mark.parametrize("added", ["benchkit-report", "benchkit-report/scores.csv", "link"])
def test_a_gate_never_writes_over_its_baseline(added, manifest):
    table().to_csv("t.csv", index=False)
    benchkit.analyze("t.csv", out="benchkit-report")
    Path("link").symlink_to("benchkit-report")
    before, gate = contents("benchkit-report"), {"add_scores": added, "out": "benchkit-report"}
    done = main("report", "--scores", "t.csv", "--add-scores", added)
    assert (done.code, "which --add-scores reads" in done.err) == (2, True)
    benchkit.analyze("t.csv", add_scores=added, out="this-week")
    for write in (
        lambda: benchkit.analyze("t.csv", **gate),
        lambda: benchkit.analyze("this-week", out="benchkit-report"),
        lambda: benchkit.compare(manifest, **gate),
        lambda: benchkit.run(benchkit.build_corpus(manifest, add_scores=added), out="benchkit-report"),
        lambda: benchkit.compare(
            benchkit.build_corpus(manifest, add_scores=added), limit=1, competitors=["psnr"], out="benchkit-report"
        ),
    ):
        with pytest.raises(benchkit.InputError, match="which --add-scores reads"):
            write()
    benchkit.analyze("t.csv", **gate | {"out": "."})
    assert contents("benchkit-report") == before


def test_no_other_output_touches_the_baseline():
    table().to_csv("t.csv", index=False)
    benchkit.analyze("t.csv", out="benchkit-report")
    before, flags = contents("benchkit-report"), ["--add-scores", "benchkit-report"]
    assert main("analyze", "t.csv", *flags, "--out-verdict", "benchkit-report/verdict.json").code == 2
    assert main("report", "--scores", "benchkit-report", "t.csv").code == 2
    assert contents("benchkit-report") == before
