"""Behaves as cvvdp 0.5.7 was seen to. Its score falls with the mean error, by less on a 4K display."""

import argparse
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
from PIL import Image

DISPLAYS = {"standard_fhd": 1.0, "standard_4k": 0.5}
flags = argparse.ArgumentParser(prog="cvvdp")
for name in (["-t", "--test"], ["-r", "--ref"], ["--device"], ["--result"], ["--fps"], ["--frames"]):
    flags.add_argument(*name)
flags.add_argument("-d", "--display", default="standard_4k")
flags.add_argument("-i", "--interactive", action="store_true")


def samples(name, args):
    if name.endswith(".png"):
        sys.exit("OSError: Unable to download 'libfreeimage-3.16.0-linux64.so'.")
    if name.endswith(".yuv"):
        stated = re.search(r"_(\d+)x(\d+)", Path(name).name)
        width, height = map(int, stated.groups()) if stated else (1920, 1080)
        return np.fromfile(name, "<u2" if "_10b" in name else "u1").reshape(-1, height * 3 // 2, width).astype(float)
    if ("%" in name) != bool(args.fps):
        print("[ERROR] Incorrect fps", file=sys.stderr)
        sys.exit(0)
    names = [name % n for n in range(int(args.frames.split(":")[1]) + 1)] if args.fps else [name]
    return np.array([Image.open(each) for each in names], float)


def run(args):
    if args.display not in DISPLAYS:
        print(f"[ERROR] Display model: '{args.display}' not found", file=sys.stderr)
        sys.exit(0)
    print(f'[INFO] "ColorVideoVDP v0.5.7, 37.84 [pix/deg], ({args.display})"', file=sys.stderr, flush=True)
    with Path(args.result).open("w") as result:
        result.write(f"test, reference, cvvdp\n{args.test}, {args.ref}")
        result.flush()
        error = abs(samples(args.test, args) - samples(args.ref, args)).mean()
        result.write(f", {10 - DISPLAYS[args.display] * error / 10}\n")


given = flags.parse_args()
with Path(os.environ["FAKE_LOADS"]).open("a") as loads:
    loads.write("cvvdp\n")
for job in [flags.parse_args(shlex.split(line)) for line in sys.stdin] if given.interactive else [given]:
    run(job)
