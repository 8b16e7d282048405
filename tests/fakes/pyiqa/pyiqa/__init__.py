"""Behaves as pyiqa 0.1.16 was seen to, on a machine with no network."""

import os
from pathlib import Path


def create_metric(name, device, pretrained_model_path=None):
    if name == "niqe":
        downloaded = Path.home() / ".cache/torch/hub/pyiqa/niqe_modelparameters.mat"
        if not pretrained_model_path and not downloaded.exists():
            raise OSError("<urlopen error [Errno -2] Name or service not known>")
        parameter = float(Path(pretrained_model_path or downloaded).read_text())
    with Path(os.environ["FAKE_LOADS"]).open("a") as loads:
        loads.write(f"{name}\n")

    def metric(dis, ref=None):
        assert dis.shape[:2] == (1, 3)
        assert 0 <= dis.min() <= dis.max() <= 1
        if name in ("gmsd", "dmm"):
            return abs(dis - ref).mean()
        if name == "niqe" and dis.min() == dis.max():
            raise RuntimeError("linalg.svd: The algorithm failed to converge")
        return parameter if name == "niqe" else dis.mean()

    return metric
