"""ColorVideoVDP, through its command's interactive mode, so that a batch loads PyTorch once.

Its reader of raw YUV assumes limited range and BT.601, whatever the video is. So only untagged video goes that way,
where it gives the command's own scores. The rest comes as numbered RGB frames: TIFF, since to read a PNG the tool
first downloads a library.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from benchkit import adapter
from benchkit.errors import InputError, ToolError, UnavailableError

KEY = "cvvdp"
VARIABLE = "BENCHKIT_CVVDP"
DISPLAY = os.environ.get("BENCHKIT_CVVDP_DISPLAY") or "standard_fhd"
DEVICE = os.environ.get("BENCHKIT_CVVDP_DEVICE") or "cpu"
# It has no --version, and importing it takes seconds. Its interpreter can tell without that.
WHERE = (
    "import importlib.metadata as m, importlib.util as u; "
    "print(m.version('cvvdp'), u.find_spec('pycvvdp').origin, sep='\\n')"
)


def find() -> str:
    command = shutil.which(os.environ.get(VARIABLE, ""))
    if not command:
        raise UnavailableError(f"Set {VARIABLE} to the cvvdp command; it names no executable.")
    return command


def installation(command: str) -> tuple[str, Path] | None:
    """Its version and package folder. None if the command is not pip's script, but one that calls it."""
    with Path(command).open("rb") as script:
        interpreter = re.search(rb"""(?m)^(?:#!|'''exec' "?)(/[^\s"]*python[\d.]*)""", script.read(1000))
    with contextlib.suppress(OSError, ValueError):
        if interpreter:
            done = subprocess.run([interpreter[1], "-c", WHERE], capture_output=True, text=True)
            version, origin = done.stdout.splitlines()
            return version, Path(origin).parent
    return None


def probe() -> object:
    settings = {"display": DISPLAY, "pooling": "its own, over the whole clip"}
    if (found := installation(find())) is None:
        return {"versions": settings}
    version, package = found
    displays = json.loads((package / "vvdp_data/display_models.json").read_bytes())
    if DISPLAY not in displays:
        raise UnavailableError(f"Set BENCHKIT_CVVDP_DISPLAY to one of {', '.join(displays)}; it is {DISPLAY!r}.")
    return {"versions": {"cvvdp": version} | settings, "files": sorted(package.glob("vvdp_data/*.json"))}


def raw_videos(job: dict[str, Any], folder: Path) -> list[str]:
    """It reads the geometry from a file's name, and silently assumes what the name omits."""
    sampling = re.fullmatch(r"yuv(420|422|444)p(10le)?", job["pixfmt"])
    if not sampling:
        raise InputError(f"{KEY} takes raw video as planar YUV of 8 or 10 bits, not {job['pixfmt']}.")
    geometry = f"{job['width']}x{job['height']}_{10 if sampling[2] else 8}b_{sampling[1]}_709_{job['fps']:g}fps"
    dis, ref = (folder / f"{side}_{geometry}.yuv" for side in ("dis", "ref"))
    dis.symlink_to(job["dis"])
    ref.symlink_to(job["ref"])
    return ["-t", str(dis), "-r", str(ref)]


def pictures(job: dict[str, Any]) -> list[str]:
    dis, ref = str(job["dis"]), str(job["ref"])
    frames = sum(1 for _ in Path(dis).parent.glob(Path(dis).name.replace("%06d", "[0-9]" * 6)))
    if frames == 1:  # A picture has no frame rate, and the model then leaves out time.
        return ["-t", dis.replace("%06d", "000000"), "-r", ref.replace("%06d", "000000")]
    return ["-t", dis, "-r", ref, "--fps", str(job["fps"]), "--frames", f"0:{frames - 1}"]


def arguments(job: dict[str, Any], result: Path) -> list[str]:
    if not job.get("ref"):
        raise InputError(f"{KEY} is a full-reference wrapper: --ref is required.")
    result.parent.mkdir()
    inputs = pictures(job) if job["pixfmt"].startswith("rgb") else raw_videos(job, result.parent)
    return [*inputs, "-d", DISPLAY, "--device", DEVICE, "--result", str(result)]


def payload(result: Path, log: Path) -> object | None:
    """None until the row of the result is complete."""
    rows = result.read_text().split("\n") if result.exists() else []
    if len(rows) < 3:
        return None
    quoted = re.search(r'"(ColorVideoVDP.*)"', log.read_text(errors="replace"))  # Its makers ask that this be quoted.
    return adapter.payload(KEY, [], {"model": quoted[1]} if quoted else {}, score=float(rows[1].rsplit(",", 1)[1]))


def score_all(jobs: list[dict[str, Any]]) -> None:
    """Each payload is written as soon as its clip is done."""
    command = find()
    with tempfile.TemporaryDirectory() as work:
        waiting = {Path(work, str(number), "result.csv"): job for number, job in enumerate(jobs)}
        lines, log = Path(work, "jobs"), Path(work, "log")
        lines.write_text("".join(shlex.join(arguments(job, result)) + "\n" for result, job in waiting.items()))
        with lines.open() as stdin, log.open("w") as output:
            tool = subprocess.Popen([command, "-i"], stdin=stdin, stdout=output, stderr=output, cwd=work)
            has_ended = False
            while waiting and not has_ended:
                time.sleep(0.02)
                has_ended = tool.poll() is not None
                for result in list(waiting):
                    if answer := payload(result, log):
                        Path(waiting.pop(result)["out"]).write_text(json.dumps(answer, allow_nan=False))
            tool.wait()
        if waiting:  # It exits with 0 after most errors.
            said = log.read_text(errors="replace")[-1200:]
            raise (UnavailableError if "ModuleNotFoundError" in said else ToolError)(f"cvvdp gave no score. {said}")


def score(args: argparse.Namespace) -> object:
    score_all([vars(args) | {side: path.absolute() for side in ("dis", "ref") if (path := getattr(args, side))}])
    return json.loads(args.out.read_bytes())


if __name__ == "__main__":
    adapter.main(adapter.parser(KEY), score, probe, score_all)
