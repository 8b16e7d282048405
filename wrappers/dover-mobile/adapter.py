"""Runs the checkout's own evaluate_one_video.py for each clip, seeded, with the model loaded once.

This runs under the user's interpreter, which may be old and has no benchkit.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import functools
import importlib
import importlib.metadata
import importlib.util
import io
import json
import os
import random
import re
import runpy
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any, NoReturn

KEY = "dover-mobile"
SCRIPT, CONFIG = "evaluate_one_video.py", "dover-mobile.yml"
DEVICE = os.environ.get("EXTERNAL_BENCH_DOVER_DEVICE") or "cpu"
SEED = 0


def unavailable(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(3)


def missing_packages(names: str) -> NoReturn:
    unavailable(
        f"{sys.executable} cannot import {names}. Install DOVER's requirements.txt, and set "
        "EXTERNAL_BENCH_DOVER_PYTHON to that interpreter."
    )


def find_checkout() -> tuple[Path, Path]:
    named = os.environ.get("EXTERNAL_BENCH_DOVER_MOBILE")
    checkout = Path(named or ".").resolve()
    if not named or not all((checkout / name).is_file() for name in (SCRIPT, CONFIG)):
        unavailable(f"Set EXTERNAL_BENCH_DOVER_MOBILE to a DOVER checkout, which has {SCRIPT} and {CONFIG}.")
    stated = re.search(r"""^test_load_path: *["']?([^"'#\n]+)""", (checkout / CONFIG).read_text(), re.M)
    weights = checkout / (stated[1].strip() if stated else "pretrained_weights/DOVER-Mobile.pth")
    if not weights.is_file():
        unavailable(f"The weights are missing: download DOVER-Mobile.pth to {weights}, as DOVER's README says.")
    return checkout, weights


def follow_imports(file: Path, checkout: Path, sources: set[Path], packages: set[str]) -> None:
    """Collect what `file` imports at its top level, without the seconds that importing torch takes."""
    sources.add(file)
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import):
            wanted = [(checkout, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            wanted = [(file.parents[node.level - 1] if node.level else checkout, node.module or "")]
        else:
            continue
        for base, name in wanted:
            parts = name.split(".")
            steps = [base.joinpath(*parts[: n + 1]) for n in range(len(parts))]
            local = [f for s in steps for f in (s / "__init__.py", s.with_suffix(".py")) if f.is_file()]
            if not local and not steps[0].is_dir():
                packages.add(parts[0])
            for source in local:
                if source not in sources:
                    follow_imports(source, checkout, sources, packages)


def probe(checkout: Path, weights: Path) -> None:
    sources: set[Path] = set()
    packages: set[str] = set()
    follow_imports(checkout / SCRIPT, checkout, sources, packages)
    if absent := sorted(name for name in packages if not importlib.util.find_spec(name)):
        missing_packages(", ".join(absent))
    versions = {}
    for name in ("torch", "torchvision", "decord", "timm", "numpy"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    files = [checkout / CONFIG, weights, *sorted(sources)]
    print(json.dumps({"versions": versions, "files": [str(file) for file in files]}))


def seed() -> None:
    random.seed(SEED)
    with contextlib.suppress(ImportError):
        importlib.import_module("numpy").random.seed(SEED)
        importlib.import_module("torch").manual_seed(SEED)


def keep_model(kept: list[Any]) -> None:
    """Make the script's model and weights outlive one run of it. The model ends up in `kept`."""
    try:
        torch: Any = importlib.import_module("torch")
        models: Any = importlib.import_module("dover.models")
    except ImportError:
        return  # The script will say what it lacks.
    if DEVICE.startswith("cuda") and not torch.cuda.is_available():
        unavailable(f"EXTERNAL_BENCH_DOVER_DEVICE is {DEVICE}, but torch finds no CUDA device.")
    build = models.DOVER

    def build_once(*args: Any, **kwargs: Any) -> Any:
        if not kept:
            kept.append(build(*args, **kwargs))
        seed()  # Building draws random numbers; without this the first clip would differ from the rest.
        return kept[0]

    models.DOVER = build_once
    torch.load = functools.lru_cache(maxsize=1)(torch.load)


def in_container(job: dict[str, Any], work: str) -> str:
    """benchkit hands over a container. This is for a caller that gives raw YUV or a bare bitstream."""
    source = job["dis"]
    if Path(source).suffix.lower() in (".mp4", ".mkv", ".mov", ".y4m"):
        return source
    size = f"{job['width']}x{job['height']}"
    raw = ["-f", "rawvideo", "-s", size, "-pix_fmt", job["pixfmt"], "-r", str(job["fps"])]
    out = str(Path(work, "clip.mkv"))
    ffmpeg = [os.environ.get("BENCHKIT_FFMPEG", "ffmpeg"), "-nostdin", "-v", "error"]
    flags = raw if source.lower().endswith(".yuv") else []
    subprocess.run([*ffmpeg, *flags, "-i", f"file:{source}", "-an", "-c:v", "ffv1", out], check=True)
    return out


def score(job: dict[str, Any], kept: list[Any]) -> None:
    printed = io.StringIO()
    with tempfile.TemporaryDirectory() as work, contextlib.redirect_stdout(printed):
        sys.argv = [SCRIPT, "-o", CONFIG, "-d", DEVICE, "-v", in_container(job, work), "-f"]
        seed()
        runpy.run_path(SCRIPT, run_name="__main__")
    fused = re.search(r"Normalized fused overall score.*: *(\S+)", printed.getvalue())
    if not fused:
        raise RuntimeError(f"{SCRIPT} printed no fused score: {printed.getvalue()[-500:]}")
    params = sum(tensor.numel() for tensor in kept[0].parameters()) if kept else None
    payload = {
        "summary": {"competitor": KEY, "score": float(fused[1]), "params": params, "gflops": None},
        "metadata": {"model": "DOVER-Mobile", "device": DEVICE, "seed": SEED},
    }
    draft = Path(job["out"] + ".part")
    draft.write_text(json.dumps(payload))
    draft.replace(job["out"])


def read_jobs() -> list[dict[str, Any]]:
    if sys.argv[1:2] == ["--batch"] and len(sys.argv) == 3:
        return json.loads(Path(sys.argv[2]).read_bytes())
    flags = argparse.ArgumentParser(prog=f"{KEY}/run.sh", allow_abbrev=False)
    for name in ("dis", "out"):
        flags.add_argument(f"--{name}", required=True, type=os.path.abspath)
    for name, default in (("ref", None), ("width", None), ("height", None), ("fps", 24), ("pixfmt", "yuv420p")):
        flags.add_argument(f"--{name}", default=default)
    return [vars(flags.parse_args())]


def main() -> int:
    if sys.argv[1:] == ["--probe"]:
        probe(*find_checkout())
        return 0
    jobs = read_jobs()
    checkout, _ = find_checkout()
    os.chdir(checkout)  # The script reads its weights relative to here, and writes nothing.
    sys.path.insert(0, str(checkout))
    kept: list[Any] = []
    keep_model(kept)
    failed = False
    for job in jobs:
        try:
            score(job, kept)
        except ImportError as error:
            missing_packages(error.name or str(error))
        except Exception:
            traceback.print_exc()
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
