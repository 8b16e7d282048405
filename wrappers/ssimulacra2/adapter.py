"""SSIMULACRA 2 scores one pair of pictures a call. They are PPM, since a PNG's colour tags would move the score."""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchkit import adapter
from benchkit.errors import InputError, ToolError, UnavailableError

KEY = "ssimulacra2"
VARIABLE = "BENCHKIT_SSIMULACRA2"


def find() -> str:
    command = shutil.which(os.environ.get(VARIABLE, ""))
    if not command:
        raise UnavailableError(f"Set {VARIABLE} to the ssimulacra2 command; it names no executable.")
    return command


def compare(command: str, ref: bytes, dis: bytes, width: int, height: int) -> float:
    with tempfile.TemporaryDirectory() as work:
        pictures = [Path(work, "ref.ppm"), Path(work, "dis.ppm")]
        for path, pixels in zip(pictures, (ref, dis), strict=True):
            path.write_bytes(f"P6\n{width} {height}\n255\n".encode() + pixels)
        done = subprocess.run([command, *pictures], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ToolError(f"{command} exited with {done.returncode}. {done.stderr}")
    try:
        return float(done.stdout)
    except ValueError:
        raise ToolError(f"{command} printed no score, but {done.stdout[:200]!r}.") from None


def probe() -> object:
    """It has no --version. The first SSIMULACRA takes the same arguments, but gives 0 for identical pictures."""
    command, pixels = find(), bytes(range(256)) * 12
    try:
        score = compare(command, pixels, pixels, 32, 32)
    except ToolError as error:
        raise UnavailableError(f"Set {VARIABLE} to the ssimulacra2 command. {error}") from error
    if abs(score - 100) > 0.01:
        raise UnavailableError(
            f"Set {VARIABLE} to SSIMULACRA 2: {command} gives {score:g} for identical pictures, not 100."
        )
    return {"versions": {"pooling": "mean over frames"}}


def score(args: argparse.Namespace) -> object:
    command, size = find(), 3 * args.width * args.height
    if args.ref is None or args.pixfmt != "rgb24":
        raise InputError(f"{KEY} takes --ref and --dis as raw RGB, with --pixfmt rgb24.")
    scores = []
    with args.ref.open("rb") as ref, args.dis.open("rb") as dis:
        while frame := dis.read(size):
            scores.append(compare(command, ref.read(size), frame, args.width, args.height))
    return adapter.payload(KEY, scores, {})


if __name__ == "__main__":
    adapter.main(adapter.parser(KEY), score, probe)
