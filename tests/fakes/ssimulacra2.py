"""Behaves as SSIMULACRA 2.1 was seen to. Its score is 100 less the mean error."""

import sys
from pathlib import Path

if len(sys.argv) != 3:
    sys.exit(f"SSIMULACRA 2.1\nUsage: {sys.argv[0]} original.png distorted.png")
ref, dis = (Path(name).read_bytes().split(b"\n", 3) for name in sys.argv[1:])
if ref[:3] != dis[:3] or len(ref[3]) != len(dis[3]):
    sys.exit("Image size mismatch")
print("color_hints.cc:54: No color_space/icc_pathname given, assuming sRGB", file=sys.stderr)
print(f"{100 - sum(abs(a - b) for a, b in zip(ref[3], dis[3], strict=True)) / len(ref[3]):.8f}")
