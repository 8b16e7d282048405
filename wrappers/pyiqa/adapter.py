"""Runs one of pyiqa's metrics on each frame, loading it once for a batch.

This runs under the user's interpreter, which has pyiqa and no benchkit.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import importlib
import importlib.metadata
import importlib.util
import json
import math
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

KEY = "pyiqa"
METRIC = os.environ.get("BENCHKIT_PYIQA_METRIC", "")
DEVICE = os.environ.get("BENCHKIT_PYIQA_DEVICE") or "cpu"
NIQE_MODEL = os.environ.get("BENCHKIT_NIQE_MODEL") if METRIC == "niqe" else None
# pyiqa lists these beside the rest, but they give no one number for a picture.
NOT_PER_PICTURE = {
    **dict.fromkeys(("fid", "sfid", "fid_dinov2", "inception_score"), "scores a whole set of pictures"),
    "clipscore": "scores a picture against a caption",
    "fgresq_pair": "ranks two pictures",
}
UNMARKED_DISTANCES = ("dmm",)  # It is 0 for identical pictures, though its entry lacks lower_better.
WEIGHTS = (".pth", ".pt", ".mat", ".npz", ".npy", ".pkl", ".bin", ".ckpt", ".onnx", ".safetensors")


def unavailable(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(3)


def configuration() -> dict[str, Any]:
    """pyiqa's entry for the metric, read without the seconds that importing PyTorch takes."""
    package = importlib.util.find_spec("pyiqa")
    if not package or not package.origin or not importlib.util.find_spec("torch"):
        unavailable(f"Set BENCHKIT_PYIQA_PYTHON to an interpreter that has pyiqa and torch; {sys.executable} has not.")
    known = runpy.run_path(str(Path(package.origin).with_name("default_model_configs.py")))["DEFAULT_CONFIGS"]
    if METRIC not in known:
        unavailable(f"Set BENCHKIT_PYIQA_METRIC to one of pyiqa.list_models(); it is {METRIC!r}.")
    if METRIC in NOT_PER_PICTURE:
        unavailable(f"Set BENCHKIT_PYIQA_METRIC to a metric of single pictures; {METRIC} {NOT_PER_PICTURE[METRIC]}.")
    if NIQE_MODEL and not Path(NIQE_MODEL).is_file():
        unavailable(f"Set BENCHKIT_NIQE_MODEL to NIQE's modelparameters.mat; {NIQE_MODEL} is not a file.")
    return known[METRIC]


def weight_files() -> list[str]:
    """The weights that the metric reads. Only loading it tells which they are, and that downloads any it lacks."""
    opened: list[Path] = []

    def note(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(args[0], int):
            opened.append(Path(os.fsdecode(args[0])).absolute())

    sys.addaudithook(note)
    load()
    found = {path for path in opened if path.suffix in WEIGHTS}
    # safetensors opens a file unseen by Python. Hugging Face's client first opens its note of the model's revision.
    models = {folder for path in opened for folder in path.parents if folder.name.startswith("models--")}
    for revision in [path for model in models for path in model.glob("refs/*") if path.is_file()]:
        found.update((revision.parents[1] / "snapshots" / revision.read_text().strip()).rglob("*"))
    return [str(path) for path in sorted(found, key=lambda path: (path.name, path)) if path.is_file()]


def probe() -> None:
    entry, settings = configuration(), {"metric": METRIC, "pooling": "mean over the frames that it can score"}
    for name in ("pyiqa", "torch"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            settings[name] = importlib.metadata.version(name)
    if NIQE_MODEL:
        digest = hashlib.sha256(Path(NIQE_MODEL).read_bytes()).hexdigest()
        settings["parameters"] = f"{Path(NIQE_MODEL).name} (SHA-256 {digest[:16]})"
    elif METRIC == "niqe":
        settings["parameters"] = "the file that pyiqa downloads"
    kind = "no-reference" if entry["metric_mode"] == "NR" else "full-reference"
    direction = "lower" if entry.get("lower_better") or METRIC in UNMARKED_DISTANCES else "higher"
    answer = {"versions": settings, "files": weight_files(), "kind": kind, "direction": direction}
    print("\n" + json.dumps(answer))  # The answer is the last line, whatever loading printed.


def load() -> Any:
    try:
        pyiqa = importlib.import_module("pyiqa")
        return pyiqa.create_metric(
            METRIC, device=DEVICE, **({"pretrained_model_path": NIQE_MODEL} if NIQE_MODEL else {})
        )
    except ImportError as error:
        unavailable(f"{sys.executable} cannot import what {METRIC} needs: {error}. Install it there.")
    except OSError as error:
        remedy = " Set BENCHKIT_NIQE_MODEL to modelparameters.mat, from github.com/utlive/niqe." * (METRIC == "niqe")
        unavailable(f"pyiqa could not download or read the parameters of {METRIC}: {error}.{remedy}")


def tensor(data: bytes, job: dict[str, Any]) -> Any:
    """Batch by channel by height by width, from 0 to 1."""
    numpy, torch = importlib.import_module("numpy"), importlib.import_module("torch")
    pixels = numpy.frombuffer(data, numpy.uint8).reshape(1, int(job["height"]), int(job["width"]), 3)
    return torch.from_numpy(pixels.transpose(0, 3, 1, 2).astype(numpy.float32) / 255)


def score(metric: Any, job: dict[str, Any], sides: list[str]) -> None:
    size = 3 * int(job["width"]) * int(job["height"])
    scores: list[float | None] = []
    problem = "it gave no finite score"
    with contextlib.ExitStack() as stack:
        videos = [stack.enter_context(Path(job[side]).open("rb")) for side in sides]
        while (frames := [video.read(size) for video in videos])[0]:
            pictures = [tensor(frame, job) for frame in frames]
            importlib.import_module("torch").manual_seed(0)  # Some metrics sample patches.
            try:
                value = float(metric(*pictures))
            except (RuntimeError, ValueError, AssertionError) as error:  # NIQE raises on a flat frame.
                if "memory" in str(error):
                    raise
                value, problem = math.nan, str(error)
            scores.append(value if math.isfinite(value) else None)
    known = [value for value in scores if value is not None]
    if not known:
        raise RuntimeError(f"{METRIC} could score none of the {len(scores)} frames: {problem}")
    payload = {
        "frames": [{"frame_idx": n, "predicted_vmaf_or_mos": value} for n, value in enumerate(scores)],
        "summary": {"competitor": KEY, "score": math.fsum(known) / len(known)},
    }
    Path(job["out"]).write_text(json.dumps(payload))


def read_jobs() -> list[dict[str, Any]]:
    if sys.argv[1:2] == ["--batch"] and len(sys.argv) == 3:
        return json.loads(Path(sys.argv[2]).read_bytes())
    flags = argparse.ArgumentParser(prog=f"{KEY}/run.sh", allow_abbrev=False)
    for name in ("dis", "out", "width", "height"):
        flags.add_argument(f"--{name}", required=True)
    flags.add_argument("--ref")
    flags.add_argument("--fps")
    flags.add_argument("--pixfmt", choices=["rgb24"], required=True)
    return [vars(flags.parse_args())]


def main() -> int:
    if sys.argv[1:] == ["--probe"]:
        probe()
        return 0
    jobs = read_jobs()
    sides = ["dis"] if configuration()["metric_mode"] == "NR" else ["dis", "ref"]
    metric, failed = load(), False
    for job in jobs:
        try:
            score(metric, job, sides)
        except Exception:
            traceback.print_exc()
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
