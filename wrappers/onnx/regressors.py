"""The fork's regressors, which map libvmaf's features of one frame to its VMAF. See docs/competitors.md."""

import argparse
import contextlib
import functools
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx_models
from onnx_models import Model

from benchkit import adapter
from benchkit.errors import ToolError, UnavailableError

FEATURES = ("adm2", "motion2", *(f"{name}_scale{scale}" for name in ("vif", "adm") for scale in range(4)))
CODEC_INPUTS = ("codec", "codec_onehot", "codec_block")
# The fork trained on NVENC's encodes. With the slot of libx264, its models read 14 to 18 points too low.
CODEC_BLOCK = {"encoder_onehot[h264_nvenc]": 1.0, "preset_norm": 0.5, "crf_norm": 0.5}
CODEC_CAVEAT = "Every clip gets the h264_nvenc codec slot, on which the fork trains, with preset and CRF at 0.5."
INT8_CAVEAT = "An int8 model's scores depend a little on the CPU. Check it on the kind that it will run on."

Frame = dict[str, float]  # The `metrics` of a frame in libvmaf's log


class Regressor:
    """A loaded model. Raises `UnavailableError` unless its sidecar says how to fill each input of its graph."""

    def __init__(self, model: Model) -> None:
        import numpy as np

        self.name, self.session, about = model.path.name, model.session(), model.sidecar
        self.features = about.get("feature_order") or about.get("features") or []
        self.fixed = {}
        main_input = about.get("input_name", "features")
        for name in (each.name for each in self.session.get_inputs()):
            if name in CODEC_INPUTS:
                self.fixed[name] = np.array([self._codec_block(about.get("codec_block_layout", []))], np.float32)
            elif name != main_input or not self.features:
                raise UnavailableError(
                    f"{self.name} has the unknown input {name!r}. A regressor takes the features that its sidecar "
                    "lists in `feature_order` or `features`, and perhaps a codec block."
                )
        if unknown := [name for name in self.features if name not in FEATURES]:
            raise UnavailableError(
                f"{self.name} needs the unknown feature {unknown[0]!r}. Known: {', '.join(FEATURES)}."
            )
        self.main_input = main_input
        # `input_mean` and `input_std` are not applied: they describe a scaler that is inside the graph.
        self.mean, self.std = about.get("feature_mean", 0), about.get("feature_std", 1)
        if ("feature_mean" in about) != ("feature_std" in about):
            raise UnavailableError(f"The sidecar of {self.name} has only one of `feature_mean` and `feature_std`.")

    def _codec_block(self, layout: Sequence[str]) -> list[float]:
        if missing := [slot for slot in CODEC_BLOCK if slot not in layout]:
            raise UnavailableError(
                f"{self.name} takes a codec block, but its `codec_block_layout` has no {missing[0]}."
            )
        return [CODEC_BLOCK.get(slot, 0.0) for slot in layout]

    def predict(self, frames: Sequence[Frame]) -> Any:
        """One frame at a time, as the fork runs it. A dynamic int8 model's output depends on the rest of its batch."""
        import numpy as np

        features = np.array([[frame[f"integer_{name}"] for name in self.features] for frame in frames], float)
        scaled = ((features - self.mean) / self.std).astype(np.float32)
        outputs = [self.session.run(None, {self.main_input: row[None], **self.fixed}) for row in scaled]
        scores = np.array(outputs, float).ravel()
        if len(scores) != len(frames) or not np.isfinite(scores).all():
            raise ToolError(f"{self.name} does not give one finite score for each frame.")
        return scores


def _try_out(model: Model) -> bool:
    regressor = Regressor(model)
    try:
        regressor.predict([{f"integer_{name}": 0.9 for name in FEATURES}])
    except Exception as error:  # onnxruntime's errors share no other base.
        raise UnavailableError(f"{model.path.name} cannot be run as its sidecar says. {error}") from error
    return True


def _frames(args: argparse.Namespace) -> list[Frame]:
    if args.features:
        log = json.loads(Path(args.features).read_bytes())
    else:
        from benchkit.baseline import measure_flags
        from benchkit.video.metrics import VMAF, read_libvmaf

        with tempfile.TemporaryDirectory() as work:
            log = read_libvmaf(measure_flags(args, VMAF, Path(work)).logs[VMAF])
    return [frame["metrics"] for frame in log["frames"]]


def main(key: str, members: Callable[[], list[Model]], caveats: Sequence[str] = (), **metadata: object) -> None:
    """Be the wrapper whose score is the mean of these models'."""

    @functools.cache
    def loaded() -> tuple[list[Regressor], int, int]:
        models = members()
        params, flops = map(sum, zip(*(model.cost() for model in models), strict=True))
        return list(map(Regressor, models)), params, flops

    def score(args: argparse.Namespace) -> object:
        regressors, params, flops = loaded()
        frames = _frames(args)
        mean: Any = sum(regressor.predict(frames) for regressor in regressors) / len(regressors)
        applies = {CODEC_CAVEAT: regressors[0].fixed, INT8_CAVEAT: "int8" in regressors[0].name}
        said = [*filter(applies.get, applies), *caveats]
        return adapter.payload(key, mean, metadata | {"caveats": said}, params=params, gflops=flops / 1e9)

    def batch(calls: list[dict[str, Any]]) -> None:
        for call in calls:
            with contextlib.suppress(ToolError):  # The clip is then scored alone, which tells why.
                Path(call["out"]).write_text(json.dumps(score(argparse.Namespace(**call))))

    def probe() -> object:
        models = members()
        for model in models:
            onnx_models.remembered([*model.files, Path(__file__)], functools.partial(_try_out, model))
        return onnx_models.probe(*models, with_hashes=len(models) == 1)

    flags = adapter.parser(key)
    flags.add_argument("--features", type=Path, help="libvmaf's JSON log of the pair, if there is one")
    adapter.main(flags, score, probe, batch)
