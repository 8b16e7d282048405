"""Behaves as DOVER's script was seen to: random sampling, CUDA by default, weights relative to the folder."""

import argparse
import random
from pathlib import Path

flags = argparse.ArgumentParser()
flags.add_argument("-o", "--opt", default="./dover.yml")
flags.add_argument("-v", "--video_path")
flags.add_argument("-d", "--device", default="cuda")
flags.add_argument("-f", "--fusion", action="store_true")
args = flags.parse_args()
if args.device != "cpu":
    raise RuntimeError("Found no NVIDIA driver on your system.")
Path(args.opt).read_text()
weights = Path("pretrained_weights/DOVER-Mobile.pth").read_bytes()
video = Path(args.video_path)
if video.suffix not in (".mp4", ".mkv", ".y4m"):
    raise RuntimeError(f"Error reading {video}...")
print("Setting backbone: technical_backbone")
if args.fusion:
    score = video.stat().st_size / (video.stat().st_size + 1000 * len(weights)) * (0.99 + random.random() / 100)
    print(f"1.59\nNormalized fused overall score (scale in [0,1]): {score}")
