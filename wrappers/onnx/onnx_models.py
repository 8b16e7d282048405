"""The fork's ONNX files: checking them against their sidecars, running them and counting their cost.

The wrappers that run such files share this. It is in none of their folders, so an edit that changes their scores
must also raise `version` in their wrapper.toml.
"""

import hashlib
import importlib.metadata
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchkit.errors import UnavailableError
from benchkit.system import files

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It must be set before onnxruntime is imported.


@dataclass(frozen=True)
class Model:
    path: Path
    sidecar: dict[str, Any]
    files: list[Path]

    @classmethod
    def named(cls, name: str, *, weights_apart: bool = False) -> "Model":
        """`name`.onnx in EXTERNAL_BENCH_MODEL_DIR, once its hash matches the one in `name`.json."""
        remedy = "Set EXTERNAL_BENCH_MODEL_DIR to the fork's model/tiny folder."
        if not (folder := os.environ.get("EXTERNAL_BENCH_MODEL_DIR")):
            raise UnavailableError(remedy)
        path, about, weights = (Path(folder, name + suffix) for suffix in (".onnx", ".json", ".onnx.data"))
        parts = [path, about, *([weights] if weights_apart or weights.exists() else [])]
        for file in parts:
            if not file.is_file():
                raise UnavailableError(f"{file} is missing. {remedy}")
        try:
            sidecar = json.loads(about.read_bytes())
            published = sidecar["sha256"]
        except (ValueError, KeyError, TypeError) as error:
            raise UnavailableError(f"{about} is not a sidecar with a sha256. {remedy}") from error
        if (actual := hashlib.sha256(path.read_bytes()).hexdigest()) != published:
            raise UnavailableError(
                f"{path} has the sha256 hash {actual}, but {about.name} says {published}. "
                "Take both files from one version of the fork."
            )
        return cls(path, sidecar, parts)

    def session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("BENCHKIT_THREADS", "1"))
        return onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])

    def cost(self) -> tuple[int, int]:
        """Parameters and FLOPs. The probe counts them ahead, as importing onnx would swamp a clip's runtime."""
        if not (folder := os.environ.get("BENCHKIT_MEMO_DIR")):
            return self._count()
        key = hashlib.sha256(self.path.read_bytes() + Path(__file__).read_bytes()).hexdigest()
        memo = Path(folder, key[:2], f"{key}.json")
        try:
            params, flops = json.loads(memo.read_bytes())
        except (OSError, ValueError, TypeError):
            params, flops = self._count()
            files.write_json(memo, [params, flops])
        return params, flops

    def _count(self) -> tuple[int, int]:
        """Floats in weight tensors, and FLOPs for one frame: two for each multiply-add of Conv, Gemm and MatMul."""
        import onnx

        model = onnx.load(self.path)
        weights = {tensor.name: tensor for tensor in model.graph.initializer}
        del model.graph.value_info[:]
        for tensor in (*model.graph.input, *model.graph.output):
            if tensor.name not in weights:
                tensor.type.tensor_type.shape.dim[0].dim_value = 1
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        shapes = {name: list(tensor.dims) for name, tensor in weights.items()}
        for value in (*graph.input, *graph.value_info, *graph.output):
            shapes.setdefault(value.name, [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim])
        multiply_adds = 0
        for node in graph.node:
            if node.op_type == "Conv":
                multiply_adds += math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:])
            elif node.op_type in ("Gemm", "MatMul"):  # At batch size 1, one for each weight.
                multiply_adds += math.prod(shapes[node.input[1]])
        floats = [t for t in weights.values() if t.data_type == onnx.TensorProto.FLOAT and t.dims]
        return sum(math.prod(tensor.dims) for tensor in floats), 2 * multiply_adds


def probe(*models: Model) -> dict[str, object]:
    """The answer to `run.sh --probe`."""
    try:
        versions = {"onnxruntime": importlib.metadata.version("onnxruntime")}
        for model in models:
            model.cost()
    except ImportError as error:
        raise UnavailableError(f"{error}: pip install onnxruntime onnx.") from error
    return {"versions": versions, "files": [file for model in models for file in model.files]}
