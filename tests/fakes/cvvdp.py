"""Behaves as cvvdp 0.5.7 was seen to with no GPU. Its score falls with the mean error, by less on a finer display."""

import argparse
import json
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
from PIL import Image

DEFAULTS = {
    "display_models.json": {
        "standard_fhd": {"resolution": [1920, 1080]},
        "standard_4k": {"resolution": [3840, 2160]},
        "standard_hdr_pq": {"resolution": [3840, 2160], "colorspace": "BT.2020-PQ"},
        "standard_hdr_hlg": {"resolution": [3840, 2160], "colorspace": "BT.2020-HLG"},
    },
    "color_spaces.json": {"sRGB": {"EOTF": "sRGB"}, "BT.2020-PQ": {"EOTF": "PQ"}, "BT.2020-HLG": {"EOTF": "HLG"}},
}
flags = argparse.ArgumentParser(prog="cvvdp")
for name in (["-t", "--test"], ["-r", "--ref"], ["--result"], ["--fps"], ["--frames"]):
    flags.add_argument(*name)
flags.add_argument("--device", default="auto")
flags.add_argument("-d", "--display", default="standard_4k")
flags.add_argument("-i", "--interactive", action="store_true")


def log(level, message):
    print(f"[{level}] {message}", file=sys.stderr)


def settings(name):
    if "CVVDP_PATH" in os.environ and (path := Path(os.environ["CVVDP_PATH"], name)).is_file():
        return json.loads(path.read_text())
    return DEFAULTS[name]


def samples(name, args):
    if name.endswith(".png"):
        sys.exit("OSError: Unable to download 'libfreeimage-3.16.0-linux64.so'.")
    if name.endswith(".yuv"):
        stated = re.search(r"_(\d+)x(\d+)", Path(name).name)
        width, height = map(int, stated.groups()) if stated else (1920, 1080)
        return np.fromfile(name, "<u2" if "_10b" in name else "u1").reshape(-1, height * 3 // 2, width).astype(float)
    if ("%" in name) != bool(args.fps):
        log("ERROR", "Incorrect fps")
        sys.exit(0)
    names = [name % n for n in range(int(args.frames.split(":")[1]) + 1)] if args.fps else [name]
    return np.array([Image.open(each) for each in names], float)


def run(args):
    displays = settings("display_models.json")
    if args.display == "?":
        for name, display in displays.items():
            log("INFO", f"Photometric display model: {name}")
            log("INFO", "  Peak luminance: 200 cd/m^2")
            log("INFO", f"  EOTF: {settings('color_spaces.json')[display.get('colorspace', 'sRGB')]['EOTF']}")
        return
    if not (args.test and args.ref):
        log("ERROR", "Paths to both test and reference content needs to be specified.")
        return
    if args.device not in ("cpu", "auto"):
        log("WARNING", f"The requested device ({args.device}) is not found, reverting to CPU.")
    log("INFO", "Running on device: cpu")
    if args.display not in displays:
        log("ERROR", f"Display model: '{args.display}' not found")
        sys.exit(0)
    log("INFO", f'"ColorVideoVDP v0.5.7, 37.84 [pix/deg], ({args.display})"')
    with Path(args.result).open("w") as result:
        result.write(f"test, reference, cvvdp\n{args.test}, {args.ref}")
        error = abs(samples(args.test, args) - samples(args.ref, args)).mean()
        result.write(f", {10 - 1920 / displays[args.display]['resolution'][0] * error / 10}\n")


given = flags.parse_args()
with Path(os.environ["FAKE_LOADS"]).open("a") as loads:
    loads.write("cvvdp\n")
for job in (flags.parse_args(shlex.split(line)) for line in sys.stdin) if given.interactive else [given]:
    run(job)
