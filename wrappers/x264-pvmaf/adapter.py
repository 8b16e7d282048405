"""x264-pVMAF encodes a rung of the ladder and predicts the VMAF of that very bitstream."""

import argparse
import contextlib
import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchkit import adapter
from benchkit.errors import InputError, ToolError, UnavailableError

KEY = "x264-pvmaf"
VARIABLE = "EXTERNAL_BENCH_X264_PVMAF"
CONFIGURE = "./configure --bit-depth=8 --chroma-format=420 --disable-interlaced"
LAYERS = ((24, 16), (16, 16), (16, 1))  # Upstream's network, which the binary does not report.


def find() -> tuple[str, str]:
    """The binary and its version. Its --version and --fullhelp do not mention pVMAF; the flag must be tried."""
    binary = shutil.which(os.environ.get(VARIABLE, ""))
    if not binary:
        raise UnavailableError(f"Set {VARIABLE} to the x264-pVMAF binary; it names no executable.")
    done = subprocess.run([binary, "--pvmaf", "--version"], capture_output=True, text=True, errors="replace")
    if "unrecognized option" in done.stderr:
        raise UnavailableError(
            f"{binary} is a stock x264: it does not know --pvmaf. Set {VARIABLE} to a build of x264-pVMAF."
        )
    # --pvmaf asserts the build's settings, such as X264_CHROMA_FORMAT.
    if "Assertion" in done.stderr and "X264_" in done.stderr:
        raise UnavailableError(f"{binary} was built with settings that pVMAF refuses. Rebuild it after {CONFIGURE}")
    if done.returncode or not done.stdout.startswith("x264"):
        raise UnavailableError(f"{VARIABLE} names {binary}, which does not answer like x264. {done.stderr}")
    return binary, done.stdout.splitlines()[0].removeprefix("x264 ")


def check_header(header: bytes, y4m: Path) -> None:
    chroma = [word for word in header.split() if word.startswith(b"C")]
    if not header.startswith(b"YUV4MPEG2") or not set(chroma) <= {b"C420", b"C420jpeg", b"C420mpeg2", b"C420paldv"}:
        raise InputError(f"{y4m} must be 8-bit 4:2:0 Y4M; x264-pVMAF takes nothing else.")


def encode(command: list[str], y4m: Path) -> int:
    """Returns the bytes of frames that it was given. A pipe can be read only once, so it is counted on its way."""
    with y4m.open("rb") as stream:
        header = stream.readline(1000)
        check_header(header, y4m)
        if y4m.is_file():
            code, size = (
                subprocess.run([*command, str(y4m)], stdout=sys.stderr).returncode,
                y4m.stat().st_size - len(header),
            )
        else:
            x264 = subprocess.Popen([*command, "--demuxer", "y4m", "-"], stdin=subprocess.PIPE, stdout=sys.stderr)
            size = 0
            assert x264.stdin is not None
            with contextlib.suppress(BrokenPipeError), x264.stdin as pipe:
                pipe.write(header)
                while block := stream.read(1 << 20):
                    size += pipe.write(block)
            code = x264.wait()
    if code:
        raise ToolError(f"x264-pVMAF exited with {code}.")
    return size


def score(args: argparse.Namespace) -> object:
    binary, version = find()
    if args.encode_crf is None or args.ref is None:
        raise InputError(
            f"{KEY} cannot score an existing pair. With --encode-crf N it encodes --ref into --dis and scores that."
        )
    if args.dis.exists():
        raise InputError(f"{args.dis} exists and would be overwritten by the encode.")
    with tempfile.TemporaryDirectory() as work:
        log = Path(work, "pvmaf.csv")
        # The bitstream and the scores both change with the number of threads.
        settings = ["--preset", "medium", "--crf", f"{args.encode_crf:g}", "--threads", "1", "--no-progress"]
        size = encode([binary, *settings, "--pvmaf", "-l", str(log), "-o", str(args.dis)], args.ref)
        expected = size // (len(b"FRAME\n") + args.width * args.height * 3 // 2)
        with log.open(newline="") as stream:
            # Rows come in coding order.
            rows = sorted((int(row["frame_number"]), float(row["pvmaf"])) for row in csv.DictReader(stream))
    if [number for number, _ in rows] != list(range(expected)):
        raise ToolError(f"x264-pVMAF logged {len(rows)} rows, not one for each of the {expected} frames.")
    weights = sum(inputs * outputs for inputs, outputs in LAYERS)
    return adapter.payload(
        KEY,
        [value for _, value in rows],
        {"model": "pVMAF", "x264": version, "settings": " ".join(settings)},
        params=weights + sum(outputs for _, outputs in LAYERS),
        gflops=2 * weights / 1e9,
    )


if __name__ == "__main__":
    flags = adapter.parser(KEY)
    flags.add_argument("--encode-crf", type=float)
    adapter.main(flags, score, lambda: {"versions": {"x264": find()[1]}})
