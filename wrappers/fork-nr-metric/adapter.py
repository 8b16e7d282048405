"""nr_metric_v1, run on every frame as it was prepared for training."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchkit import adapter
from benchkit.system import shipped

sys.path.insert(0, str(shipped.WRAPPERS / "onnx"))
import onnx_models
from onnx_models import Model

KEY = "fork-nr-metric"
NAME = "nr_metric_v1"
SIDE = 224
CAVEATS = [
    "It sees each frame in grey at 224x224 and was trained on single frames of KoNViD-1k, so it responds "
    "to content far more than to compression."
]


def score(args: argparse.Namespace) -> object:
    import numpy as np

    from benchkit.video import ffmpeg
    from benchkit.video.formats import locate
    from benchkit.video.probe import probe

    model = Model.named(NAME)
    session = model.session()
    video = locate(args.dis, width=args.width, height=args.height, pixfmt=args.pixfmt, fps=args.fps)
    color_range = os.environ.get("BENCHKIT_COLOR_RANGE") or probe(video).range
    # Training expanded luma to full range; the plain Y plane would move scores by up to 0.1.
    shrink = f"[0:V:0]scale={SIDE}:{SIDE}:flags=area:in_range={color_range},format=gray"
    scores = []
    with tempfile.TemporaryDirectory() as work:
        output = [*ffmpeg.EVERY_FRAME, "-f", "rawvideo", "grey"]
        ffmpeg.run([*ffmpeg.input_args(video), "-filter_complex", shrink, *output], cwd=Path(work))
        with Path(work, "grey").open("rb") as stream:
            while data := stream.read(SIDE * SIDE):
                frame = np.frombuffer(data, np.uint8).reshape(1, 1, SIDE, SIDE).astype(np.float32) / 255
                scores.append(session.run(["mos"], {"frame": frame})[0].item())
    params, flops = model.cost()
    return adapter.payload(KEY, scores, {"model": NAME, "caveats": CAVEATS}, params=params, gflops=flops / 1e9)


if __name__ == "__main__":
    adapter.main(adapter.parser(KEY), score, lambda: onnx_models.probe(Model.named(NAME)))
