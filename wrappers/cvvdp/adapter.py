"""ColorVideoVDP, through its command's interactive mode, so that a batch loads PyTorch once.

Its reader of raw YUV assumes limited range and BT.601, whatever the video is. So video comes as numbered RGB frames:
TIFF, since to read a PNG the tool first downloads a library.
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
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from benchkit import adapter
from benchkit.errors import InputError, ToolError, UnavailableError

KEY = "cvvdp"
VARIABLE = "BENCHKIT_CVVDP"
DISPLAY = os.environ.get("BENCHKIT_CVVDP_DISPLAY")
DEVICE = (os.environ.get("BENCHKIT_CVVDP_DEVICE") or "cpu").lower()
# ffmpeg's names of transfer functions, with the tool's. It shows any other on a display with an sRGB or gamma curve.
EOTFS = {"smpte2084": "PQ", "arib-std-b67": "HLG", "linear": "linear"}
SDR_DISPLAY = "standard_fhd"
HDR_DISPLAYS = {"smpte2084": "standard_hdr_pq", "arib-std-b67": "standard_hdr_hlg"}
SETTINGS = ("display_models.json", "color_spaces.json", "cvvdp_parameters.json", "csf_lut_*.json")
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


def settings_in(folder: Path) -> dict[str, Path]:
    return {path.name: path.absolute() for pattern in SETTINGS for path in sorted(folder.glob(pattern))}


def users_settings() -> dict[str, Path]:
    """Each of these replaces the tool's own file of that name."""
    folder = os.environ.get("CVVDP_PATH")
    if folder is None:
        return {}
    if not Path(folder).is_dir():  # The tool would pass over it in silence.
        raise UnavailableError(f"Set CVVDP_PATH to a folder of cvvdp's settings; {folder} is not a folder.")
    return settings_in(Path(folder))


def check_known(display: str, known: Collection[str]) -> None:
    if display not in known:
        raise UnavailableError(f"Set BENCHKIT_CVVDP_DISPLAY to one of {', '.join(known)}; cvvdp has no {display!r}.")


def probe() -> object:
    versions = {"display": DISPLAY or "by the video's transfer function", "pooling": "its own, over the whole clip"}
    files = users_settings()
    if found := installation(find()):
        version, package = found
        versions = {"cvvdp": version} | versions
        files = settings_in(package / "vvdp_data") | files
        if DISPLAY:
            check_known(DISPLAY, json.loads(files["display_models.json"].read_bytes()))
    return {"versions": versions, "files": list(files.values())}


def display_for(transfer: str, eotfs: dict[str, str]) -> str:
    """The tool reads the samples by the display's EOTF. Untagged video may be anything, so it suits any display."""
    display = DISPLAY or HDR_DISPLAYS.get(transfer, SDR_DISPLAY)
    check_known(display, eotfs)
    has = eotfs[display] if eotfs[display] in EOTFS.values() else "SDR"
    needs = EOTFS.get(transfer, "SDR")
    if transfer != "unknown" and has != needs:
        raise InputError(
            f"The video is {needs} (tagged {transfer}), but the display {display} would show it as {has}. "
            f"Set BENCHKIT_CVVDP_DISPLAY to a display for {needs}."
        )
    return display


def pictures(job: dict[str, Any]) -> list[str]:
    if not job.get("ref"):
        raise InputError(f"{KEY} is a full-reference wrapper: --ref is required.")
    if not job["pixfmt"].startswith("rgb"):
        raise InputError(f"{KEY} takes numbered TIFF frames in RGB, not {job['pixfmt']}.")
    dis, ref = str(job["dis"]), str(job["ref"])
    frames = sum(1 for _ in Path(dis).parent.glob(Path(dis).name.replace("%06d", "[0-9]" * 6)))
    if frames == 1:  # A picture has no frame rate, and the model then leaves out time.
        return ["-t", dis.replace("%06d", "000000"), "-r", ref.replace("%06d", "000000")]
    return ["-t", dis, "-r", ref, "--fps", str(job["fps"]), "--frames", f"0:{frames - 1}"]


def ask(tool: subprocess.Popen[str], words: list[str]) -> str:
    """What the tool says to one request. It has no prompt, so its complaint about an empty request marks the end."""
    assert tool.stdin
    assert tool.stdout
    with contextlib.suppress(BrokenPipeError):  # Its last words say why.
        os.write(tool.stdin.fileno(), os.fsencode(shlex.join(words) + "\n\n"))
    said = ""
    for line in tool.stdout:
        if "Paths to both test and reference" in line:
            return said
        if line.endswith("Running on device: cpu\n") and DEVICE not in ("cpu", "auto"):
            raise UnavailableError(f"BENCHKIT_CVVDP_DEVICE is {DEVICE}, but cvvdp finds no such device.")
        said += line
    # It exits with 0 after most errors.
    raise (UnavailableError if "ModuleNotFoundError" in said else ToolError)(f"cvvdp gave no score. {said[-1200:]}")


@contextlib.contextmanager
def started() -> Iterator[tuple[subprocess.Popen[str], dict[str, str]]]:
    """The running tool, and the EOTF of each display that it knows."""
    pipe = subprocess.PIPE
    with subprocess.Popen([find(), "-i"], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, errors="replace") as tool:
        try:
            listing = ask(tool, ["-d", "?"])
            yield tool, dict(re.findall(r"display model: (.+)\n(?:.*\n)*?.*EOTF: (.+)", listing))
        except BaseException:
            tool.kill()  # It may be at work on a long clip.
            raise


def payload(job: dict[str, Any], tool: subprocess.Popen[str], eotfs: dict[str, str]) -> object:
    display = display_for(job["color_transfer"], eotfs)
    with tempfile.TemporaryDirectory() as work:
        result = Path(work, "result.csv")
        said = ask(tool, [*pictures(job), "-d", display, "--device", DEVICE, "--result", str(result)])
        jod = float(result.read_bytes().rsplit(b",", 1)[1])
    # Its makers ask that this line be quoted. As a caveat, the report shows it for each display that a run used.
    quotes = re.findall(r'"ColorVideoVDP.*"', said)
    caveats = [f"Its score depends on the display that it models. Quote this with it: {quote}." for quote in quotes]
    return adapter.payload(KEY, [], {"display": display, "caveats": caveats}, score=jod)


def score_all(jobs: list[dict[str, Any]]) -> None:
    with started() as (tool, eotfs):
        for job in jobs:
            with contextlib.suppress(InputError):  # benchkit then runs that clip alone, for the message.
                Path(job["out"]).write_text(json.dumps(payload(job, tool, eotfs), allow_nan=False))


def score(args: argparse.Namespace) -> object:
    job = vars(args) | {"color_transfer": os.environ.get("BENCHKIT_COLOR_TRANSFER", "unknown")}
    with started() as (tool, eotfs):
        return payload(job, tool, eotfs)


if __name__ == "__main__":
    adapter.main(adapter.parser(KEY), score, probe, score_all)
