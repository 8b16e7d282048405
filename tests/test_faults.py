"""Wrappers that hang, crash and talk nonsense, as real processes."""

import json
import re
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchkit.errors import ToolError
from benchkit.predictors import protocol, registry
from tests import support
from tests.support import BENCHKIT, alive, calls, compare, leftovers, main, rows_of, wait_for, wrapper


def says(**payload):
    return f"echo '{json.dumps({'summary': {'competitor': 'bad'}} | payload)}' > $out"


def frame(index, score=1.0):
    return {"frame_idx": index, "predicted_vmaf_or_mos": score}


FAULTS = {
    "crash": ("echo last words >&2; kill -SEGV $$", "SIGSEGV.*last words"),
    "exit code": ("echo last words >&2; exit 7", "exited with 7.*last words"),
    "no output": ("echo last words >&2", "wrote no output.*last words"),
    "invalid JSON": ("echo last words >&2; echo '{' > $out", "invalid JSON.*last words"),
    "NaN": ("answer NaN", "summary.score"),
    "text": ("answer '\"81\"'", "summary.score"),
    "no score": (says(), "no score"),
    "NaN frame": (says(frames=[frame(0), frame(1, float("inf"))]), r"frames\[1\].predicted_vmaf_or_mos"),
    "repeated frame": (says(frames=[frame(3), frame(3)]), "frame_idx 3 is repeated"),
    "frames past the end": (says(frames=[frame(15)]), "has 8 frames"),
    "wrong key": (says(summary={"competitor": "Bad v2", "score": 1}), "summary.competitor"),
    "not UTF-8": (r"printf '\xff\xfe\x00 last words' >&2; exit 1", "last words"),
    "huge payload": ("truncate -s 40M $out", "32 MB"),
    "deep metadata": (
        says(summary={"competitor": "bad", "score": 1}, metadata={"a": json.loads("[" * 300 + "]" * 300)}),
        "invalid payload",
    ),
    "a pipe as payload": ("mkfifo $out", "not a regular file"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_one_failed_row_and_is_tried_again(manifest, fault):
    body, message = FAULTS[fault]
    wrapper("bad", body)
    wrapper("good", "answer 1")
    analysis = compare(manifest, "bad", target="good", limit=1)
    assert (list(analysis.scores["status"]), analysis.exit_code) == (["failed", "ok"], 1)
    assert re.search(f"^bad .*{message}", analysis.scores["message"][0], re.S)
    calls()
    compare(manifest, "bad", target="good", limit=1)
    assert (calls(), leftovers()) == (["bad", "good"], [])  # The good one is rechecked.


def test_a_hang_ends_with_its_whole_process_group(manifest):
    wrapper(
        "slow",
        f"trap '' TERM; sleep 600 & echo $! >> {Path.cwd()}/pids; "
        f"setsid sleep 600 & echo $! >> {Path.cwd()}/pids; wait",
    )
    analysis = compare(manifest, "slow", limit=1, timeout=2)
    assert "timed out" in rows_of(analysis, "slow")["message"].item()
    pids = Path("pids").read_text().split()
    assert len(pids) == 2
    wait_for(lambda: not any(map(alive, pids)))


def test_a_flood_on_stderr_leaves_memory_flat(manifest):
    wrapper("loud", "head -c 400000000 /dev/zero | tr '\\0' x >&2; echo the end >&2; exit 1")
    flags = ["--wrappers-dir", "wrappers", "--competitors", "loud", "--target", "psnr", "--limit", "1"]
    child, peak = (
        psutil.Popen([*BENCHKIT, "compare", manifest, *flags], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL),
        0,
    )
    while child.poll() is None:
        peak = max(peak, child.memory_info().rss)
        time.sleep(0.02)
    assert (child.returncode, peak < 300e6) == (1, True)
    assert b"the end" in child.communicate()[1]


def test_a_silent_failure_gives_causes_and_a_command_that_works(manifest):
    wrapper("mute", '[ "$(wc -c < "$dis")" -gt 0 ]; exit 9')
    message = rows_of(compare(manifest, "mute", limit=1), "mute")["message"].item()
    assert "Likely causes" in message
    assert re.search(r"Rerun: bash -x \S+/mute/run.sh --dis", message)
    again = subprocess.run(re.search("`(bash [^`]+)`", message)[1], shell=True, capture_output=True, text=True)
    assert again.returncode == 9
    assert "+ exit 9" in again.stderr


def test_failing_everywhere_spares_the_others_and_so_does_failing_once(manifest):
    wrapper("never", "exit 1")
    assert [(r["status"], r["n_clips"]) for r in compare(manifest, "never", "ssim").rows()] == [
        ("failed", 0),
        ("ok", 6),
    ]
    wrapper("once", f"mkdir {Path.cwd()}/first && exit 1; answer $(checksum)")
    analysis = compare(manifest, "once", "ssim")
    assert ([row["n_clips"] for row in analysis.rows()], analysis.exit_code) == ([5, 6], 1)


def test_a_crash_in_the_shared_pass_takes_only_its_own_metric(manifest, monkeypatch):
    support.logged_ffmpeg(monkeypatch, 'case "$*" in *xpsnr=*) kill -SEGV $$;; esac')
    assert list(compare(manifest, "xpsnr", "ssim", limit=1).scores["status"]) == ["failed", "ok", "ok"]


@pytest.mark.parametrize(("code", "status"), [(1, "failed"), (3, "unavailable")])
def test_one_bad_clip_fails_only_itself_in_a_batch(manifest, code, status):
    script = Path("many.py").absolute()
    script.write_text("""import json, os, sys, zlib
jobs = json.load(open(sys.argv[1])) if sys.argv[1] else [{"dis": sys.argv[2], "out": sys.argv[3]}]
for job in jobs:
    data = open(job["dis"], "rb").read()
    if len(data) < 110592:
        sys.exit("cannot read this one")
    json.dump({"summary": {"competitor": "many", "score": zlib.crc32(data)}}, open(job["out"], "w"))
""")
    wrapper(
        "many", f'"$BENCHKIT_PYTHON" -S {script} "${{batch:-}}" "${{dis:-}}" "${{out:-}}" || exit {code}', "batch = 8"
    )
    manifest.write_text(
        manifest.read_text().replace("crf\n", "crf,frame_limit\n").replace("bars32.mp4,32", "bars32.mp4,32,4")
    )
    rows = rows_of(compare(manifest, "many", jobs=1), "many")
    assert list(rows["status"]) == ["ok", status, "ok", "ok", "ok", "ok"]
    assert "cannot read this one" in rows.loc["bars32", "message"]
    assert calls() == ["many", "many"]


def test_a_score_from_only_some_frames_is_pointed_out(manifest):
    payload = {"summary": {"competitor": "few"}, "frames": [{"frame_idx": 0, "predicted_vmaf_or_mos": 5}]}
    wrapper("few", f"echo '{json.dumps(payload)}' > $out")
    assert support.notes(compare(manifest, "few", limit=1), "predictors") == [
        "few gave scores for only some of the frames, such as 1 of 8."
    ]


def test_a_clip_that_changes_during_its_job_is_not_scored(manifest):
    wrapper("meddler", f"cp {manifest.parent}/bars44.mp4 {manifest.parent}/bars20.mp4; answer 1")
    assert "not the file it was" in rows_of(compare(manifest, "meddler", limit=1), "meddler")["message"].item()


def test_a_bad_wrapper_toml_is_named(manifest):
    wrapper("odd", "answer 1", 'direction = "up"')
    done = main("compare", manifest, "--wrappers-dir", "wrappers")
    assert done.code == 2
    assert "odd/wrapper.toml: direction" in done.err


PSNR = registry.find()["psnr"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.just("psnr"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["frame_idx", "predicted_vmaf_or_mos"]), inner)
    ),
)


@given(score=JSON, frames=JSON, params=JSON, metadata=JSON)
def test_any_payload_gives_a_finite_score_or_an_error_that_names_the_wrapper(
    tmp_path_factory, score, frames, params, metadata
):
    path = tmp_path_factory.getbasetemp() / "payload.json"
    path.write_text(
        json.dumps(
            {
                "summary": {"competitor": "psnr", "score": score, "params": params},
                "frames": frames,
                "metadata": metadata,
            }
        )
    )
    try:
        said = protocol.read_payload(path, PSNR)
    except ToolError as error:
        assert str(error).startswith("psnr wrote an invalid payload: ")
    else:
        assert support.strict_json(said.model_dump_json())["score"] is not None
