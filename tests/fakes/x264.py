"""Behaves as x264-pVMAF was seen to.

FAKE_X264 is `stock` for a plain x264, `misconfigured` for a build from a bare ./configure, or `short` to lose a row.
"""

import getopt
import os
import resource
import subprocess
import sys
from pathlib import Path

MODE = os.environ.get("FAKE_X264")
KNOWN = ["preset=", "crf=", "threads=", "no-progress", "version", "demuxer=", *([] if MODE == "stock" else ["pvmaf"])]

try:
    listed, inputs = getopt.gnu_getopt(sys.argv[1:], "l:o:", KNOWN)
except getopt.GetoptError as error:
    print(f"x264: unrecognized option '--{error.opt}'", file=sys.stderr)
    sys.exit(255)
flags = dict(listed)
if MODE == "misconfigured" and "--pvmaf" in flags:
    failed = "x264_param_parse: Assertion `X264_CHROMA_FORMAT == X264_CSP_I420' failed."
    print(f"x264: common/base.c:1400: {failed}", file=sys.stderr)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()
if "--version" in flags:
    print("x264 0.164.x\nx264 configuration: --chroma-format=i420")
    sys.exit(0)

rows = ["frame_number,frame_qp,frame_type,pvmaf"]
Path(flags["-l"]).write_text(rows[0] + "\n")
video = sys.stdin.buffer.read() if inputs == ["-"] and flags["--demuxer"] == "y4m" else Path(inputs[0]).read_bytes()
if flags["-o"].endswith(".mp4") or b" C420" not in video[:200] or b"C420p1" in video[:200]:
    sys.exit(255)
encode = ["-v", "error", "-i", "-", "-c:v", "libx264", "-crf", flags["--crf"], "-threads", "1", flags["-o"]]
subprocess.run([os.environ["BENCHKIT_FFMPEG"], *encode], input=video, check=True)
if "--pvmaf" in flags:
    coding_order = sorted(range(video.count(b"FRAME\n") - (MODE == "short")), key=lambda n: n + 2 * (n % 2) - n / 1e6)
    rows += [f"{n},27.000000,{'B' if n % 2 else 'P'},{120 - 1.5 * float(flags['--crf']) + n:.6f}" for n in coding_order]
Path(flags["-l"]).write_text("\n".join(rows) + "\n")
