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

GPUS: tuple[Backend, ...] = tuple(name for name in BACKENDS if name not in ("auto", "cpu"))
_CONTROL_FRAMES = 8
_Y4M = ["-r", "ref.y4m", "-d", "dis.y4m"]
_FELL_BACK = re.compile(r"using CPU|fall(ing|s|ed)?[ -]?back|fell back", re.I)
_probing = threading.Lock()


@dataclass(frozen=True)
class Binary:
    path: Path
    stamp: tuple[int, int]  # A binary that is rebuilt in place is probed again.

    @classmethod
    def find(cls) -> "Binary":
        if not (named := os.environ.get("VMAF_BIN")):
            raise UnavailableError("VMAF_BIN is not set; set it to a vmaf binary built for this backend")
        if not (found := shutil.which(named)):
            raise UnavailableError(f"VMAF_BIN names {named}, which is not an executable")
        status = Path(found).stat()
        return cls(Path(found).absolute(), (status.st_size, status.st_ctime_ns))

    def flags(self, backend: Backend) -> list[str]:
        if _has_backend_flag(self):
            return ["--backend", backend]
        return ["--gpumask", "1"] if backend == "cpu" else []  # Netflix's uses CUDA unless it is masked.

    def run(self, backend: Backend, args: list[str], work: Path, timeout_s: float | None) -> Usage:
        """Run in `work`, writing `backend`.json."""
        complaints: list[str] = []

        def watch(line: str) -> None:
            if not complaints and _FELL_BACK.search(line):
                complaints.append(line[:300])

        command = [str(self.path), "--json", "-q", "-o", f"{backend}.json", *self.flags(backend), *args]
        done = process.run(command, cwd=work, timeout_s=timeout_s, on_stderr=watch)
        if complaints and backend != "cpu":
            raise UnavailableError(f"{self.path.name} fell back to the CPU ({complaints[0]})")
        if done.returncode:
            said = " ".join(done.last_words[-300:].split())
            raise ToolError(f"{self.path.name} {done.ending}{': ' if said else ''}{said}")
        return done.usage


@functools.cache
def _has_backend_flag(binary: Binary) -> bool:
    """Which flags the binary takes, the fork's or Netflix's. This says nothing about what works."""
    done = process.run([binary.path, "--help"], timeout_s=60)
    return "--backend" in done.stderr + done.stdout


def _write_probe_pair(work: Path) -> None:
    random = np.random.default_rng(0)
    clean = random.integers(16, 200, (2, 320 * 240 * 3 // 2), np.uint8)
    for side, frames in (("ref", clean), ("dis", clean + random.integers(0, 30, clean.shape, np.uint8))):
        body = b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)
        (work / f"{side}.y4m").write_bytes(b"YUV4MPEG2 W320 H240 F25:1 Ip A1:1 C420jpeg\n" + body)


def _model_stays_on_cpu(binary: Binary, backend: Backend, work: Path) -> bool:
    args = [*_Y4M, "--model", f"version={DEFAULT}"]
    binary.run(backend, args, work, 120)
    return _same_as_cpu(binary, args, read_libvmaf(work / f"{backend}.json")["frames"], work, 120)


@functools.cache
def _probe(binary: Binary, backend: Backend) -> str | None:
    """Make the backend compute one of its own features. Returns why it could not."""
    feature = f"motion_v2_{backend}" if backend in ("hip", "metal") else f"vif_{backend}"
    try:
        if backend != "cuda" and not _has_backend_flag(binary):
            return f"{binary.path.name} has no --backend flag, so it can only offer cuda"
        with tempfile.TemporaryDirectory() as work:
            _write_probe_pair(Path(work))
            binary.run(backend, [*_Y4M, "--feature", feature, "--no_prediction", "--frame_cnt", "2"], Path(work), 120)
            # The fork has features for some backends that it never selects for a model.
            if backend != "cuda" and _model_stays_on_cpu(binary, backend, Path(work)):
                return "it computes single features, but leaves a VMAF model to the CPU"
    except (ToolError, UnavailableError) as error:
        return f"its probe failed: {error}"
    return None


def why_unavailable(backend: Backend) -> str | None:
    """None if the backend works here."""
    if backend not in GPUS:
        return None
    try:
        binary = Binary.find()
    except UnavailableError as error:
        return str(error)
    with _probing:
        return _probe(binary, backend)


def refusal(backend: Backend, reason: object) -> UnavailableError:
    working = ["cpu", *(name for name in GPUS if name != backend and why_unavailable(name) is None)]
    return UnavailableError(
        f"The backend {backend} is not available: {str(reason).rstrip('.')}. Available: {', '.join(working)}."
    )


def choose(requested: Backend, model: Model) -> Backend:
    """The backend to try. Only `auto` may get another than it names."""
    if requested == "auto":
        return "cpu" if model.is_v1 else next((name for name in GPUS if not why_unavailable(name)), "cpu")
    if reason := why_unavailable(requested):
        raise refusal(requested, reason)
    if requested != "cpu" and model.is_v1:
        raise refusal(requested, f"it cannot run {model.name}, as v1 models have no GPU extractors")
    return requested


def _same_as_cpu(binary: Binary, args: list[str], frames: list[Any], work: Path, timeout_s: float | None) -> bool:
    """A GPU's log has other features or other last digits. A short control settles most runs."""
    for count in sorted({min(_CONTROL_FRAMES, len(frames)), len(frames)}):
        binary.run("cpu", [*args, "--frame_cnt", str(count)], work, timeout_s)
        shared = count - (count < len(frames))  # A frame's motion score depends on the next frame.
        if read_libvmaf(work / "cpu.json")["frames"][:shared] != frames[:shared]:
            return False
    return True


def score_on(
    backend: Backend, pair: Pair, checked: CheckedPair, model: Model, work: Path, timeout_s: float | None
) -> tuple[Path, Usage]:
    """libvmaf's log from a GPU backend, and its cost. Raises `UnavailableError` if the CPU did the work."""
    binary = Binary.find()
    # It refuses Y4M that is interlaced or has 16 bits.
    sampling = Sampling.of(checked.pixfmt)
    packing: export.Packing = "raw" if sampling.depth > 12 else "y4m"
    dis, ref = (
        export.aligned(pair, checked, side, packing, work, timeout_s, progressive=True) for side in pairing.sides(pair)
    )
    args = ["-r", str(ref.path), "-d", str(dis.path), "--model", model.metric.model_argument(checked, work)]
    if packing == "raw":
        args += ["-w", str(checked.width), "-h", str(checked.height), "-p", sampling.chroma, "-b", str(sampling.depth)]
    try:
        usage = binary.run(backend, args, work, timeout_s)
    except UnavailableError as error:
        raise refusal(backend, f"during the run, {error}") from error
    log = work / f"{backend}.json"
    frames = read_libvmaf(log)["frames"]
    if len(frames) != checked.frames:
        raise ToolError(f"{binary.path.name} scored {len(frames)} frames of {checked.frames}.")
    if _same_as_cpu(binary, args, frames, work, timeout_s):
        raise refusal(backend, "its log equals a forced CPU run's digit for digit, which points to a fallback")
    return log, ref.usage.then(dis.usage).then(usage)
