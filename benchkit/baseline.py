"""What a baseline's run.sh runs. In a corpus run the same metric joins the pair's shared pass instead."""

import argparse
import os
import tempfile
from pathlib import Path

from benchkit import adapter
from benchkit.errors import InputError
from benchkit.predictors import registry
from benchkit.schema import Pair
from benchkit.video import pairing
from benchkit.video.formats import locate
from benchkit.video.measure import Measured, measure
from benchkit.video.metrics import Metric


def measure_flags(args: argparse.Namespace, metric: Metric, work: Path, *, reference: bool = True) -> Measured:
    """Check and measure the pair that a wrapper's flags name."""
    if reference and args.ref is None:
        raise InputError("This is a full-reference wrapper: --ref is required.")
    geometry = {"width": args.width, "height": args.height, "pixfmt": args.pixfmt, "fps": args.fps}
    pair = Pair(dis=locate(args.dis, **geometry), ref=locate(args.ref, **geometry) if reference else None)
    plan = pairing.plan(pair)
    if reason := metric.why_not(plan):
        raise InputError(reason)
    return measure(pair, plan, [metric], work)


def _score(args: argparse.Namespace) -> object:
    wrapper = registry.load(Path(os.environ["BENCHKIT_WRAPPER"]).resolve())
    metric = wrapper.ffmpeg
    if metric is None:
        raise InputError(f"The wrapper.toml of {wrapper.key} has no [ffmpeg] table.")
    with tempfile.TemporaryDirectory() as work:
        measured = measure_flags(args, metric, Path(work), reference=wrapper.kind != "no-reference")
        scores = metric.read(measured.logs[metric], measured.pair, measured.pair.frames)
    metadata = scores.metadata | {"warnings": measured.pair.findings}
    return adapter.payload(wrapper.key, scores.frame_scores, metadata, metric.subsample, score=scores.score)


if __name__ == "__main__":
    adapter.main(adapter.parser(os.environ["BENCHKIT_WRAPPER"]), _score)
