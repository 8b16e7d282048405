"""A user's predictor is asked again before its cached scores are reused, whatever it has left undeclared."""

import importlib
import itertools
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest

import benchkit
from tests import support
from tests.support import calls, compare, rows_of, variant, wrapper

CHANGED = "no longer gives the score that was cached"


def run(corpus, *competitors, **options):
    extra = {"wrappers_dir": "wrappers"} if Path("wrappers").exists() else {}
    return benchkit.run(corpus, competitors=competitors, target=competitors[0], **extra, **options)


def notes(done):
    return " ".join(map(str, done.info.notes))


@pytest.fixture
def scored(manifest):
    """A function that saves undeclared weights, and runs a wrapper on some rows. It gives the scores and the calls."""
    wrapper("mine", 'answer "$(cat "$HOME/weights")"')
    clips = pd.read_csv(manifest)

    def score(weights, rows=range(6), **options):
        Path("weights").write_text(str(weights))
        clips.iloc[list(rows)].to_csv(manifest, index=False)
        return set(run(manifest, "mine", **options).scores["score"]), len(calls())

    return score


def test_two_jobs_show_that_nothing_has_changed_and_replace_nothing(manifest):
    wrapper("mine", "answer $(checksum)")
    first, _, second = run(manifest, "mine"), calls(), run(manifest, "mine")
    assert (len(calls()), second.info.cached, notes(second)) == (2, 6, "")
    assert second.scores.equals(first.scores)


def test_shipped_wrappers_and_their_variants_are_not_rechecked(manifest, monkeypatch):
    loads = support.fake_picture_metrics(monkeypatch)
    variant("near", 'extends = "cvvdp"\n[env]\nBENCHKIT_CVVDP_DISPLAY = "standard_4k"')
    run(manifest, "cvvdp", "near", limit=1)
    loads.unlink()
    assert (run(manifest, "cvvdp", "near", limit=1).info.cached, loads.exists()) == (2, False)


def test_a_declared_file_does_not_hide_a_change_to_another(manifest):
    Path("weights").touch()
    body = '. "$(dirname "$0")/.env"; answer "$GAIN$(cat "$HOME/config")$("$BENCHKIT_PYTHON" -SB "$HOME/code.py")"'
    folder = wrapper("mine", body, '[env]\nWEIGHTS = "../../weights"')
    texts = {folder / ".env": "GAIN={}", Path("config"): "{}", Path("code.py"): "print({})"}
    for path, text in texts.items():
        path.write_text(text.format(1))
    run(manifest, "mine", limit=3)
    for (path, text), expected in zip(texts.items(), (211, 221, 222), strict=True):
        path.write_text(text.format(2))
        done = run(manifest, "mine", limit=3)
        assert (set(done.scores["score"]), CHANGED in notes(done)) == ({expected}, True)


def test_a_gate_does_not_pass_on_stale_scores(manifest):
    true = rows_of(compare(manifest, "vmaf", target="vmaf"), "vmaf")["score"]
    wrapper("sums", "answer $(checksum)")
    sums = run(manifest, "sums").scores["score"]
    Path("table").write_text("".join(f"{int(key)} {score}\n" for key, score in zip(sums, true, strict=True)))
    lookup = """awk -v k=$(checksum) -v b=$(cat "$HOME/bias") '$1 == k {print $2 + b}' "$HOME/table" """
    wrapper("mine", f"answer $({lookup})", 'scale = "vmaf"')
    for bias, error in ((0, 0), (15, 15)):
        Path("bias").write_text(str(bias))
        analysis = compare(manifest, "mine", target="vmaf", tolerance=2)
        assert analysis.rows()[0]["rmse_raw"] == pytest.approx(error, abs=1e-3)
    assert analysis.exit_code in (5, 6)


def test_more_clips_join_the_generation_that_was_rechecked(scored):
    assert [scored(1, range(count)) for count in (2, 4, 6, 6)] == [({1}, 2), ({1}, 4), ({1}, 4), ({1}, 2)]


def test_a_partial_rerun_vouches_for_no_other_clip_and_is_not_lost(scored):
    """An interrupted rescore leaves the same."""
    scored(1)
    assert scored(2, range(2)) == ({2}, 2 + 2)
    assert scored(2) == ({2}, 2 + 4)
    assert scored(2) == ({2}, 2)


def test_weights_that_are_changed_back_leave_no_score_between(scored):
    for weights, rows in ((1, range(6)), (2, range(4)), (1, range(2))):
        scored(weights, rows)
    assert scored(1)[0] == {1}


@pytest.mark.parametrize(("weights", "jobs"), [((1, 1, 1), 2), ((1, 2, 2), 2 + 3), ((1, 2, 1), 2 + 6)])
def test_corpora_that_were_scored_apart(scored, weights, jobs):
    scored(weights[0], range(3))
    scored(weights[1], range(3, 6))
    assert scored(weights[2]) == ({weights[2]}, jobs)


def test_rescore_needs_no_recheck(scored):
    scored(1, range(3))
    assert scored(1, range(3), rescore=["mine"]) == ({1}, 3)


@pytest.mark.parametrize("then", [1, 2])
def test_weights_that_are_saved_during_a_run_leave_one_models_scores(manifest, then):
    wrapper("mine", 'answer "$(cat "$HOME/weights")"; [ ! -e "$HOME/next" ] || mv "$HOME/next" "$HOME/weights"')
    Path("weights").write_text("1")
    Path("next").write_text("2")
    assert set(run(manifest, "mine", limit=4, jobs=1).scores["score"]) == {1, 2}
    Path("weights").write_text(str(then))
    assert set(run(manifest, "mine", limit=4).scores["score"]) == {then}


def test_a_recheck_that_fails_vouches_for_nothing_and_loses_nothing(manifest):
    wrapper("mine", '[ ! -e "$HOME/broken" ] || { echo no licence >&2; exit 1; }; answer 1')
    run(manifest, "mine", limit=3)
    Path("broken").touch()
    done = run(manifest, "mine", limit=3)
    assert set(done.scores["status"]) == {"failed"}
    assert re.search("failed on a clip that it had scored before.*no licence", notes(done))
    Path("broken").unlink()
    assert run(manifest, "mine", limit=3).info.cached == 3


@pytest.mark.parametrize(("noise", "cached"), [(1e-9, 2), (1e-3, 0)])
def test_a_noisy_predictor_is_scored_again_but_rounding_is_let_pass(manifest, noise, cached):
    counter = itertools.count()
    noisy = benchkit.metric(lambda ref, dis: 1 + noise * next(counter), name="noisy", per="clip")
    _, second = (run(manifest, noisy, limit=2) for _ in range(2))
    assert (second.info.cached, "needs a seed" in notes(second)) == (cached, not cached)


def test_frames_count_where_the_mean_is_the_same(manifest):
    frames = list(range(8))
    mine = benchkit.metric(lambda ref, dis: frames, name="mine", per="clip")
    run(manifest, mine, limit=1)
    frames.reverse()
    assert list(run(manifest, mine, limit=1).frames["score"]) == frames


def test_a_batch_is_rechecked(manifest):
    Path("many.py").write_text("""import json, sys
for job in json.load(open(sys.argv[1])):
    json.dump({"summary": {"competitor": "many", "score": int(open("weights").read())}}, open(job["out"], "w"))
""")
    wrapper("many", '"$BENCHKIT_PYTHON" -S many.py "$batch"', "batch = 8")
    for weights, batches in ((1, 1), (1, 1), (2, 2)):
        Path("weights").write_text(str(weights))
        assert (set(run(manifest, "many", jobs=1).scores["score"]), len(calls())) == ({weights}, batches)


def test_stopping_early_rechecks_once_for_all_its_stages():
    for number in range(10):
        support.pattern(f"refs/{number}.y4m", "64x48", "-vf", f"hue=h={29 * number},noise=alls={number}", frames=2)
    wrapper("mine", 'answer "$(cat "$HOME/weights")"')
    for weights, jobs in ((1, 10), (1, 2), (2, 2 + 10)):
        Path("weights").write_text(str(weights))
        done = run("refs", "mine", crfs=[30], until_decided=True)
        assert (done.info.stopping.looks, set(done.scores["score"]), len(calls())) == ([8, 10], {weights}, jobs)


def test_a_users_encoder_is_rechecked_by_encoding(footage):
    encode = '"$BENCHKIT_FFMPEG" -v error -i "$ref" -c:v libx264 -threads 1 -crf "$crf" "$dis"'
    script = wrapper("enc", f'{encode}; answer "$(cat "$HOME/weights")"', 'kind = "in-encoder"\nencoder = "x264"')
    text = (script / "run.sh").read_text().replace("    *) exit", "    --encode-crf) crf=$2; shift 2;;\n    *) exit")
    (script / "run.sh").write_text(text)
    for weights, jobs in ((1, 4), (1, 2), (2, 2 + 4)):
        Path("weights").write_text(str(weights))
        done = run(footage / "refs", "enc", crfs=[30, 40], heights=[48])
        assert (set(done.scores["score"]), len(calls()), CHANGED in notes(done)) == ({weights}, jobs, weights == 2)
    assert "enc sees only what the encoder was given" in notes(done)


def save(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(str(text))


# Each is a notebook's cell with no source file, and the file that changes, if it is not the cell itself.
CELLS = {
    "an edited cell": ("mine = lambda ref, dis: {value}", None),
    "a helper": ("def helper(): return {value}\ndef mine(ref, dis): return helper()", None),
    "a partial": ("import functools\nmine = functools.partial(lambda ref, dis, k: k, k={value})", None),
    "a name that is worked out": (
        "NAME = 'a'\ndef mine(ref, dis): return float(open(f'models/{{NAME}}.onnx').read())",
        "models/a.onnx",
    ),
    "a path from JSON": (
        "import json\ndef mine(ref, dis): return float(open(json.load(open('paths.json'))[0]).read())",
        "models/a.onnx",
    ),
    "weights beside a graph": (
        "GRAPH = 'models/a.onnx'\ndef mine(ref, dis): return float(open(GRAPH + '.data').read())",
        "models/a.onnx.data",
    ),
    "the newest checkpoint": (
        "import glob\ndef mine(ref, dis): return float(open(max(glob.glob('ckpt/*'))).read())",
        "ckpt/{value}",
    ),
    "a thread": (
        "from concurrent.futures import ThreadPoolExecutor\ndef mine(ref, dis):\n"
        "  with ThreadPoolExecutor() as pool: return float(pool.submit(lambda: open('models/w').read()).result())",
        "models/w",
    ),
}


@pytest.mark.parametrize("case", CELLS)
def test_a_changed_function_gives_fresh_scores(manifest, case):
    cell, file = CELLS[case]
    save("paths.json", '["models/a.onnx"]')
    for value in (1, 2):
        if file:
            save(file.format(value=value), value)
        namespace = {}
        exec(cell.format(value=value), namespace)
        done = run(manifest, benchkit.metric(namespace["mine"], name="mine", per="clip"), limit=1)
        assert (done.scores["score"].item(), CHANGED in notes(done)) == (value, value == 2)


def test_a_package_that_is_imported_in_the_body_and_reinstalled_at_the_same_version(manifest, monkeypatch):
    def mine(ref, dis):
        import own_package

        return own_package.VALUE

    Path("site-packages").mkdir()
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    for value in (1, 22):
        save("site-packages/own_package.py", f"__version__ = '1'\nVALUE = {value}")
        importlib.invalidate_caches()
        assert run(manifest, mine, limit=1).scores["score"].item() == value
        del sys.modules["own_package"]


def test_values_that_differ_in_each_process_or_cannot_be_hashed_cost_no_rescoring(manifest):
    np.savez("w.npz", gain=2)

    def session():
        config = pydantic.create_model("Config", gain=(int, 1))()
        pattern, start, weights = re.compile("a+"), time.time(), np.load("w.npz")

        def mine(ref, dis):
            return config.gain * weights["gain"] * bool(pattern and start)

        with weights:
            return run(manifest, mine, limit=3)

    assert [session().info.cached for _ in range(2)] == [0, 3]
