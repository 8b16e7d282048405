"""GPU backends, through the user's `vmaf` binary.

Its help names every backend on every build, and it answers a request it cannot meet with CPU scores
and exit 0. So a backend counts only on evidence: before a run, and again for each run.
"""

import functools
import os
import re
import shutil
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchkit.errors import ToolError, UnavailableError
from benchkit.schema import BACKENDS, Backend, CheckedPair, Pair, Usage
from benchkit.scoring.models import DEFAULT, Model
from benchkit.system import process
from benchkit.video import export, pairing
from benchkit.video.formats import Sampling
from benchkit.video.metrics import read_libvmaf

GPUS = BACKENDS[2:]  # After auto and cpu
_CONTROL_FRAMES = 8
_FELL_BACK = re.compile(r".{0,150}(using CPU|fall(ing|s|ed)?[ -]?back|fell back).{0,150}", re.I)
_probing = threading.Lock()


@dataclass(frozen=True)
class Binary:
    path: Path
    changed_ns: int  # A binary that is rebuilt in place is probed again.

    @classmethod
    def find(cls) -> "Binary":
        if not (named := os.environ.get("VMAF_BIN")):
            raise UnavailableError("VMAF_BIN is not set; set it to a vmaf binary built for this backend")
        if not (found := shutil.which(named)):
            raise UnavailableError(f"VMAF_BIN names {named}, which is not an executable")
        path = Path(found).absolute()
        return cls(path, path.stat().st_ctime_ns)

    def run(self, backend: Backend, args: list[str], work: Path, timeout_s: float | None) -> Usage:
        """Run in `work`, writing `backend`.json."""
        if _has_backend_flag(self):
            args = ["--backend", backend, *args]
        elif backend == "cpu":  # Netflix's uses CUDA unless it is masked.
            args = ["--gpumask", "1", *args]
        done = process.run([self.path, "--json", "-q", "-o", f"{backend}.json", *args], cwd=work, timeout_s=timeout_s)
        if backend != "cpu" and (complaint := _FELL_BACK.search(done.stderr)):
            raise UnavailableError(f"{self.path.name} fell back to the CPU ({complaint[0]})")
        if done.returncode:
            raise ToolError(" ".join([f"{self.path.name} {done.ending}.", *done.last_words[-300:].split()]))
        return done.usage


@functools.cache
def _has_backend_flag(binary: Binary) -> bool:
    """Which flags the binary takes, the fork's or Netflix's. This says nothing about what works."""
    done = process.run([binary.path, "--help"], timeout_s=60)
    return "--backend" in done.stderr + done.stdout


def _inputs(ref: Path, dis: Path, width: int, height: int, sampling: Sampling) -> list[str]:
    """As raw video, since it refuses Y4M that is interlaced or has 16 bits."""
    return ["-r", str(ref), "-d", str(dis), *f"-w {width} -h {height} -p {sampling.chroma} -b {sampling.depth}".split()]


def _probe_pair(work: Path) -> list[str]:
    """Two frames of noise, and a noisier copy."""
    random, ref, dis = np.random.default_rng(0), work / "ref.yuv", work / "dis.yuv"
    clean = random.integers(16, 200, 320 * 240 * 3, np.uint8)
    clean.tofile(ref)
    (clean + random.integers(0, 30, clean.shape, np.uint8)).tofile(dis)
    return _inputs(ref, dis, 320, 240, Sampling("420", 8))


@functools.cache
def _probe(binary: Binary, backend: Backend) -> str | None:
    """Make the backend compute one of its own features. Returns why it could not."""
    feature = f"motion_v2_{backend}" if backend in ("hip", "metal") else f"vif_{backend}"
    try:
        if backend != "cuda" and not _has_backend_flag(binary):
            return f"{binary.path.name} has no --backend flag, so it can only offer cuda"
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            args = _probe_pair(work)
            binary.run(backend, [*args, "--feature", feature, "--no_prediction", "--frame_cnt", "2"], work, 120)
            if backend != "cuda":  # The fork has features for some backends that it never selects for a model.
                args += ["--model", f"version={DEFAULT}"]
                binary.run(backend, args, work, 120)
                if _same_as_cpu(binary, args, _frames(work, backend), work, 120):
                    return "it computes single features, but leaves a VMAF model to the CPU"
    except (ToolError, UnavailableError) as error:
        return f"its probe failed: {error}"
    return None


def why_unavailable(backend: Backend) -> str | None:
    """None if the backend works here."""
    try:
        with _probing:
            return _probe(Binary.find(), backend) if backend in GPUS else None
    except UnavailableError as error:
        return str(error)


def refusal(backend: Backend, reason: object) -> UnavailableError:
    working = ["cpu", *(name for name in GPUS if name != backend and why_unavailable(name) is None)]
    return UnavailableError(
        f"The backend {backend} is not available: {str(reason).rstrip('.')}. Available: {', '.join(working)}."
    )


def choose(requested: Backend, model: Model) -> Backend:
    """The backend to try. Only `auto` may get another than it names."""
    if requested == "auto":
        return "cpu" if model.metric.is_v1 else next((name for name in GPUS if not why_unavailable(name)), "cpu")
    if reason := why_unavailable(requested):
        raise refusal(requested, reason)
    if requested != "cpu" and model.metric.is_v1:
        raise refusal(requested, f"it cannot run {model.name}, as v1 models have no GPU extractors")
    return requested


def _frames(work: Path, backend: Backend) -> list[Any]:
    return read_libvmaf(work / f"{backend}.json")["frames"]


def _same_as_cpu(binary: Binary, args: list[str], frames: list[Any], work: Path, timeout_s: float | None) -> bool:
    """A GPU's log has other features or other last digits. A short control settles most runs."""
    for count in sorted({min(_CONTROL_FRAMES, len(frames)), len(frames)}):
        binary.run("cpu", [*args, "--frame_cnt", str(count)], work, timeout_s)
        shared = count - (count < len(frames))  # A frame's motion score depends on the next frame.
        if _frames(work, "cpu")[:shared] != frames[:shared]:
            return False
    return True


def score_on(
    backend: Backend, pair: Pair, checked: CheckedPair, model: Model, work: Path, timeout_s: float | None
) -> tuple[Path, Usage]:
    """libvmaf's log from a GPU backend, and its cost. Raises `UnavailableError` if the CPU did the work."""
    binary = Binary.find()
    dis, ref = (export.aligned(pair, checked, side, "raw", work, timeout_s) for side in pairing.sides(pair))
    args = _inputs(ref.path, dis.path, checked.width, checked.height, Sampling.of(checked.pixfmt))
    args += ["--model", model.metric.model_argument(checked, work)]
    try:
        usage = binary.run(backend, args, work, timeout_s)
    except UnavailableError as error:
        raise refusal(backend, f"during the run, {error}") from error
    frames = _frames(work, backend)
    if len(frames) != checked.frames:
        raise ToolError(f"{binary.path.name} scored {len(frames)} frames of {checked.frames}.")
    if _same_as_cpu(binary, args, frames, work, timeout_s):
        raise refusal(backend, "its log equals a forced CPU run's digit for digit, which points to a fallback")
    return work / f"{backend}.json", ref.usage.then(dis.usage).then(usage)
