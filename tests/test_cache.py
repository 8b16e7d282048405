"""What is cached, under which key, and what happens when the cache is shared, damaged or full."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import benchkit
from benchkit import notebook
from benchkit.schema import Result
from benchkit.system.cache import Cache
from tests import support
from tests.support import BENCHKIT, ROOT, calls, compare, leftovers, main, rows_of, wrapper

STORED = ROOT / "tests/stored"


def results():
    return sorted(Path("cache/results").rglob("*.json"))


def test_a_second_run_of_shipped_wrappers_reads_no_video(footage, monkeypatch):
    log = support.logged_ffmpeg(monkeypatch)
    support.fake_x264(monkeypatch)
    first = compare(footage / "refs", "x264-pvmaf", "ssim", crfs=[20, 40])
    assert log.read_text().count("dis.grid") == 4
    log.unlink()
    opened, real_open = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *a, **k: opened.append(path.suffix) or real_open(path, *a, **k))
    second = compare(footage / "refs", "x264-pvmaf", "ssim", crfs=[20, 40])
    assert (log.exists(), {".264", ".y4m"} & set(opened)) == (False, set())
    assert second.scores.equals(first.scores)  # Runtimes too: a hit is not shown as speed.


def test_only_the_affected_jobs_rerun(manifest, monkeypatch):
    Path("weights").write_text("1")
    monkeypatch.setenv("WEIGHTS", str(Path("weights").absolute()))
    wrapper("a", "answer $(checksum)", 'needs = ["WEIGHTS"]')
    wrapper("b", "answer $(checksum)")

    def reruns(**options):
        run = compare(manifest, "a", target="b", limit=2, **options).run
        assert (run.info.exit_code, run.info.notes) == (0, [])
        return 4 - run.info.cached

    assert reruns() == 4
    (manifest.parent / "bars20.mp4").rename(manifest.parent / "new.mp4")
    manifest.write_text(manifest.read_text().replace("bars20", "new"))
    assert reruns() == 0
    before = (manifest.parent / "new.mp4").stat()
    shutil.copyfile(manifest.parent / "bars44.mp4", manifest.parent / "new.mp4")
    os.utime(manifest.parent / "new.mp4", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reruns() == 2
    Path("weights").write_text("2")
    assert reruns() == 2
    wrapper("b", "answer 2")
    assert reruns() == 2
    assert reruns(frames=4) == 4
    assert reruns(mapping="linear", jobs=1) == 0


def test_raw_geometry_is_part_of_the_key():
    support.pattern("a.yuv")
    wrapper("wide", "answer $width")
    Path("m.csv").write_text("clip,ref,dis,width,height\nx,a.yuv,a.yuv,128,72\ny,a.yuv,a.yuv,64,72\n")
    assert list(compare("m.csv", "wide", target="wide", accept="pairs").scores["score"]) == [128, 64]


@pytest.mark.parametrize(
    "damage", [lambda text: text[:100], lambda text: "[]", lambda text: text.replace('"score": 5', '"score": 6')]
)
def test_a_damaged_entry_is_recomputed(manifest, damage, caplog):
    wrapper("mine", "answer 5")
    compare(manifest, "mine", target="mine", limit=1)
    (entry,) = results()
    entry.write_text(damage(entry.read_text()))
    assert compare(manifest, "mine", target="mine", limit=1).scores["score"].item() == 5
    assert calls() == ["mine", "mine"]
    assert caplog.text.count("is damaged") == 1


def test_a_newer_entry_is_left_intact(manifest, caplog):
    compare(manifest, "psnr", limit=1)
    (entry,) = results()
    entry.write_text('{"format_version": 99}')
    assert compare(manifest, "psnr", limit=1).exit_code == 0
    assert caplog.text.count("newer format") == 1
    os.utime(entry, (0, 0))
    main("cache", "prune", "--older-than", 30)
    assert entry.read_text() == '{"format_version": 99}'


def test_two_runs_share_a_cache(footage):
    flags = ["compare", footage / "refs", "--competitors", "ssim", "--target", "psnr", "--crfs", "20", "30", "40"]
    runs = [subprocess.Popen([*BENCHKIT, *flags], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(2)]
    one, other = (run.communicate()[0].split()[-8:-3] for run in runs)
    assert ([run.returncode for run in runs], one, len(results()), leftovers()) == ([0, 0], other, 12, [])


def test_raw_video_is_bounded_by_the_jobs_running(manifest):
    wrapper("counts", f"answer $(find {Path.cwd()}/cache -name '*.yuv' 2> /dev/null | wc -l)")
    assert rows_of(compare(manifest, "counts", jobs=2), "counts")["score"].max() in (2, 3, 4)


def test_a_full_disk_is_named_and_harms_no_earlier_result(manifest):
    Path("small").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, "mount -t tmpfs none small"], capture_output=True).returncode
    ):
        pytest.skip("a small file system cannot be mounted here")
    run = f"{' '.join(BENCHKIT)} compare {manifest} --cache-dir small --competitors ssim --target psnr"
    script = f"""mount -t tmpfs -o size=2m none small
        {run} --limit 2 > /dev/null 2>&1
        head -c $(( ($(df -k --output=avail small | tail -1) - 40) * 1024 )) /dev/zero > small/filler
        {run} > /dev/null 2> full.txt; echo $?
        rm small/filler
        {run} > /dev/null 2> after.txt; echo $?"""
    assert subprocess.run([*private, script], capture_output=True, text=True).stdout.split() == ["1", "0"]
    assert "The disk is full" in Path("full.txt").read_text()
    assert "4 results came from the cache" in Path("after.txt").read_text()


def test_size_and_prune(manifest):
    compare(manifest, "psnr", limit=2)
    Path("cache/results/mine.txt").write_text("not benchkit's")
    assert ["results", "2"] in [line.split()[:2] for line in main("cache").out.splitlines()]
    assert main("cache", "prune").code == 2
    os.utime(results()[0], (0, 0))
    main("cache", "prune", "--older-than", 30)
    assert len(results()) == 1
    main("cache", "prune", "--all")
    assert [path.name for path in Path("cache").rglob("*") if path.is_file()] == ["mine.txt"]


def test_pruning_all_leaves_nothing(manifest):
    labels = pd.read_csv(manifest)[["clip"]].assign(mos=range(6))
    compare(manifest, "psnr", limit=2, labels=labels, target=None)
    assert len(list(Path("cache/tables").rglob("labels.csv"))) == 1
    newer, from_the_future = results()
    newer.write_text('{"format_version": 99}')
    os.utime(from_the_future, (2**32, 2**32))
    assert main("cache", "prune", "--all").code == 0
    assert list(Path("cache").rglob("*")) == [Path("cache/tmp")]


@pytest.mark.parametrize("command", ["compare", "report"])
def test_pruning_is_refused_during_a_run(footage, command):
    wrapper("prunes", f"{' '.join(BENCHKIT)} cache prune --all 2>> {Path.cwd()}/said || answer $(checksum)")
    flags = ["--wrappers-dir", "wrappers", "--competitors", "prunes", "--target", "psnr", "--crfs", 30, "--jobs", 1]
    assert main(command, footage / "refs", *flags).code == 0
    assert Path("said").read_text().count("A run is using the cache") == 2
    assert (main("cache", "prune", "--all").code, results()) == (0, [])


def test_a_ladder_that_was_pruned_between_the_notebooks_is_made_again(footage):
    benchkit.build_corpus(footage / "refs", crfs=[30], competitors=["ssim"], target="psnr", out="r")
    main("cache", "prune", "--all")
    assert set(benchkit.run(**notebook.after_corpus("r", {})).scores["status"]) == {"ok"}


def test_a_version_1_cache_entry_opens():
    (entry,) = STORED.glob("v1/cache/results/*/*.json")
    result = Cache(STORED / "v1/cache").get("results", entry.stem, Result)
    stored = json.loads(entry.read_text())["value"]
    del stored["identity"]  # It is in the key, and may hold a variable's value.
    opened = result.model_dump(mode="json")
    assert opened["pair"].items() >= stored.pop("pair").items()
    assert opened.items() >= stored.items()


def test_a_version_1_run_folder_opens():
    stored = json.loads((STORED / "v1/run/summary.json").read_text())
    for rows in (
        benchkit.analyze(STORED / "v1/run").rows(),
        benchkit.analyze(STORED / "v1/run/scores.csv", target="vmaf").rows(),
    ):
        for name in ("competitor", "n_clips", "srocc", "krocc", "rmse_raw", "runtime_total_ms"):
            assert [row[name] for row in rows] == pytest.approx([row[name] for row in stored])


def test_a_newer_run_folder_is_named():
    folder = shutil.copytree(STORED / "v1/run", "run")
    Path(folder, "run.json").write_text('{"format_version": 99}')
    with pytest.raises(benchkit.InputError, match="newer format"):
        benchkit.analyze(folder)
