"""fr_regressor_v2_ensemble_v1: the mean of five networks that map libvmaf's features to VMAF."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchkit import adapter
from benchkit.system import shipped

sys.path.insert(0, str(shipped.WRAPPERS / "onnx"))
import onnx_models
from onnx_models import Model

KEY = "fork-fr-regressor"
NAME = "fr_regressor_v2_ensemble_v1"
# Either mistake that the first two guard against costs over 20 VMAF points, with no error.
CAVEATS = [
    "The ensemble manifest is stale (none of its hashes match), so it is ignored: hashes and feature "
    "scaling come from the per-seed sidecars. Those hashes cover the graphs, not the weights files.",
    "Only the h264_nvenc codec slot was trained, so it is set for every clip, with preset and CRF at 0.5.",
    "It needs the libvmaf pass that already gives true VMAF, so it saves no time. Its runtime includes "
    "that pass; its parameters and GFLOPs are the networks' alone.",
    "It was trained on nine Netflix sources, Big Buck Bunny among them, and is less accurate below VMAF 40.",
]
CODEC_BLOCK = {"encoder_onehot[h264_nvenc]": 1.0, "preset_norm": 0.5, "crf_norm": 0.5}


def members() -> list[Model]:
    return [Model.named(f"{NAME}_seed{seed}", weights_apart=True) for seed in range(5)]


def libvmaf_frames(args: argparse.Namespace) -> list[dict[str, Any]]:
    if args.features:
        return json.loads(args.features.read_bytes())["frames"]
    from benchkit.baseline import measure_flags
    from benchkit.video.metrics import VMAF, read_libvmaf

    with tempfile.TemporaryDirectory() as work:
        return read_libvmaf(measure_flags(args, VMAF, Path(work)).logs[VMAF])["frames"]


def predict(model: Model, frames: list[dict[str, Any]]) -> Any:
    import numpy as np

    about = model.sidecar
    features = np.array([[f["metrics"][f"integer_{name}"] for name in about["feature_order"]] for f in frames])
    codec = np.zeros((len(frames), len(about["codec_block_layout"])), np.float32)
    for slot, value in CODEC_BLOCK.items():
        codec[:, about["codec_block_layout"].index(slot)] = value
    scaled = ((features - about["feature_mean"]) / about["feature_std"]).astype(np.float32)
    return model.session().run(["score"], {"features": scaled, "codec_onehot": codec})[0].ravel()


def score(args: argparse.Namespace) -> object:
    models = members()
    frames = libvmaf_frames(args)
    mean: Any = sum(predict(model, frames).astype(float) for model in models) / len(models)
    params, flops = map(sum, zip(*(model.cost() for model in models), strict=True))
    return adapter.payload(KEY, mean, {"model": NAME, "caveats": CAVEATS}, params=params, gflops=flops / 1e9)


if __name__ == "__main__":
    flags = adapter.parser(KEY)
    flags.add_argument("--features", type=Path, help="libvmaf's JSON log of the pair, if there is one")
    adapter.main(flags, score, lambda: onnx_models.probe(*members()))
