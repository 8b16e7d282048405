"""Behaves as builds of `vmaf` were seen to. FAKE_VMAF names the build and the machine.

netflix-cpu, fork-cpu   no GPU code; both take a request for one with exit 0
cuda, cuda-no-gpu       Netflix's CUDA build, with and without a GPU
cuda-lost, fork-lost    the probe works, and then the run falls back: with Netflix's message, or silently
"""

import getopt
import json
import os
import sys
from pathlib import Path

BUILD = os.environ["FAKE_VMAF"]
FORK = BUILD.startswith("fork")
KNOWN = ["json", "model=", "feature=", "gpumask=", "frame_cnt=", "no_prediction", *(["backend="] if FORK else [])]
with Path(os.environ["FAKE_VMAF_CALLS"]).open("a") as calls:
    print(*sys.argv[1:], file=calls)


def fail(code, message):
    print(message, file=sys.stderr)
    sys.exit(code)


try:
    flags = dict(getopt.gnu_getopt(sys.argv[1:], "r:d:o:qw:h:p:b:", KNOWN)[0])
except getopt.GetoptError as error:
    backends = " --backend $name: auto|cpu|cuda|sycl|vulkan|hip|metal\n --no_cuda" if FORK else ""
    fail(1, f"vmaf: unrecognized option '--{error.opt}'\nUsage: vmaf [options]\n --gpumask: $bitmask\n{backends}")

feature = flags.get("--feature")
wanted = flags.get("--backend", "cuda") == "cuda" and "--gpumask" not in flags and not BUILD.endswith("-cpu")
on_gpu = wanted and (BUILD == "cuda" or (feature and BUILD.endswith("-lost")))
if wanted and not on_gpu and not FORK:
    print("problem during vmaf_cuda_state_init, using CPU", file=sys.stderr)
if feature and not (on_gpu and feature == "vif_cuda"):
    fail(234 if BUILD == "cuda-no-gpu" else 255, f"problem loading feature extractor: {feature}")
if on_gpu and "v1" in flags.get("--model", ""):
    fail(255, "problem loading feature extractors from model")

samples = int(flags["-w"]) * int(flags["-h"]) * {"420": 1.5, "422": 2, "444": 3}[flags["-p"]]
frame_bytes = int(samples) * (1 if flags["-b"] == "8" else 2)
count = min(Path(flags["-d"]).stat().st_size // frame_bytes, int(flags.get("--frame_cnt", 10**9)))
metrics = {"vmaf": 88.235957} if on_gpu else {"integer_aim": 0.016169, "vmaf": 88.235964}
pooled = {name: dict.fromkeys(("min", "max", "mean", "harmonic_mean"), value) for name, value in metrics.items()}
frames = [{"frameNum": n, "metrics": metrics} for n in range(count)]
Path(flags["-o"]).write_text(json.dumps({"version": "3.2.0", "frames": frames, "pooled_metrics": pooled}))
