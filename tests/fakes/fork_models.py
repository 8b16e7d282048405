"""Stand-ins for the fork's ONNX files, with the inputs, outputs and sidecars that the real ones have."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FEATURES = ["adm2", "vif_scale0", "vif_scale1", "vif_scale2", "vif_scale3", "motion2"]
CODEC_BLOCK = ["encoder_onehot[libx264]", "encoder_onehot[h264_nvenc]", "preset_norm", "crf_norm"]


def save(path, nodes, inputs, output, weights, sidecar, *, weights_apart=False):
    def tensor(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])

    constants = [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in weights.items()]
    graph = helper.make_graph(
        nodes, "stub", [tensor(*each) for each in inputs.items()], [tensor(output, [1])], constants
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, save_as_external_data=weights_apart, location=f"{path.name}.data", size_threshold=0)
    path.with_suffix(".json").write_text(
        json.dumps(sidecar | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()})
    )


def regressor(path, *, offset=0, mixes_frames=False, weights_apart=False, more_inputs=None, **sidecar):
    """One that `mixes_frames` depends on the rest of its batch, as a dynamic int8 model does."""
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    nodes = [helper.make_node("Gemm", ["features", "weights", "offset"], ["each" if mixes_frames else "vmaf"])]
    if mixes_frames:
        nodes.append(helper.make_node("ReduceMax", ["each"], ["vmaf"], axes=[0]))
    weights = {"weights": [[40], [0], [0], [30], [25], [0]], "offset": [offset]}
    inputs = {"features": [len(FEATURES)]} | (more_inputs or {})
    save(path, nodes, inputs, "vmaf", weights, {"features": FEATURES} | sidecar, weights_apart=weights_apart)
    return path


def write(folder):
    """The regressor's five seeds, which weigh the features, and the no-reference model, which takes the mean luma."""
    folder.mkdir()
    inputs = {"features": [len(FEATURES)], "codec_onehot": [len(CODEC_BLOCK)]}
    sidecar = {"feature_order": FEATURES, "feature_mean": [0] * 6, "feature_std": [1] * 6}
    for seed in range(5):
        nodes = [helper.make_node("MatMul", ["features", "weights"], ["score"])]
        weights = {"weights": [[40 + seed], [0], [0], [30], [25], [0]]}
        path = folder / f"fr_regressor_v2_ensemble_v1_seed{seed}.onnx"
        save(path, nodes, inputs, "score", weights, sidecar | {"codec_block_layout": CODEC_BLOCK}, weights_apart=True)
    nodes = [helper.make_node("GlobalAveragePool", ["frame"], ["mean"]), helper.make_node("Flatten", ["mean"], ["mos"])]
    save(folder / "nr_metric_v1.onnx", nodes, {"frame": [1, 224, 224]}, "mos", {}, {})
    return folder
