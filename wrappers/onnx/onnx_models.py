"""The fork's ONNX files: checking them against their sidecars, loading them and counting their cost.

The fork's two wrappers share this folder's code, but it is no part of their cache keys. So an edit that changes
their scores must also raise `version` in their wrapper.toml.
"""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchkit.errors import UnavailableError
from benchkit.system import files

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It must be set before onnxruntime is imported.


def remembered(inputs: Sequence[Path], compute: Callable[[], Any]) -> Any:
    """What `compute` gave when these files, and this one, last had the same content."""
    if not (folder := os.environ.get("BENCHKIT_MEMO_DIR")):
        return compute()
    key = hashlib.sha256(" ".join(map(files.sha256, [*inputs, Path(__file__)])).encode()).hexdigest()
    memo = Path(folder, key[:2], f"{key}.json")
    try:
        return json.loads(memo.read_bytes())
    except (OSError, ValueError):
        value = compute()
        files.write_json(memo, value)
        return value


@functools.cache
def _protocol() -> Any:
    """The classes of ONNX's file format. Importing the whole package would take a second more for each model."""
    package: Any = importlib.util.find_spec("onnx")
    spec: Any = importlib.util.spec_from_file_location("onnx_ml_pb2", Path(package.origin).with_name("onnx_ml_pb2.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _object_in(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UnavailableError(f"{path} is damaged: it holds no JSON object ({error}).") from error


def _sidecar_of(path: Path) -> tuple[Path, str]:
    """Its file, and the key of the model's hash in it. An int8 twin may share the sidecar of its float model."""
    own, shared = path.with_suffix(".json"), path.with_name(path.name.replace(".int8.onnx", ".json"))
    if own.is_file():
        return own, "sha256"
    if shared != path and shared.is_file():
        return shared, "int8_sha256"
    raise UnavailableError(f"{path.name} has no sidecar: {own} is missing. It says what the model's inputs are.")


def _refuse_placeholder(path: Path, sha256: str, sidecar_path: Path, sidecar: dict[str, Any]) -> None:
    registry = path.with_name("registry.json")
    entries = [(sidecar_path, sidecar), (sidecar_path, sidecar.get("training"))]
    for entry in _object_in(registry).get("models", []) if registry.is_file() else ():
        if entry.get("onnx") == sidecar_path.with_suffix(".onnx").name or entry.get("sha256") == sha256:
            entries.append((registry, entry))
    for file, entry in entries:
        if isinstance(entry, dict) and entry.get("smoke"):
            raise UnavailableError(f"{path.name} is a placeholder, not a trained model: {file} marks it as `smoke`.")


@dataclass(frozen=True)
class Model:
    path: Path
    sidecar_path: Path
    sidecar: dict[str, Any]

    @classmethod
    def at(cls, path: Path) -> "Model":
        """Raises `UnavailableError` unless it is whole, is the file that its sidecar describes, and is trained."""
        if not path.is_file():
            raise UnavailableError(f"{path} is missing.")
        about, hash_key = _sidecar_of(path)
        sidecar, sha256 = _object_in(about), files.sha256(path)
        _refuse_placeholder(path, sha256, about, sidecar)
        if sidecar.get(hash_key) != sha256:
            stated = f"says {sidecar[hash_key]}" if hash_key in sidecar else f"has no `{hash_key}`"
            raise UnavailableError(
                f"{path} has the sha256 hash {sha256}, but {about.name} {stated}. The model is damaged, or the "
                "sidecar is that of another version."
            )
        model = cls(path, about, sidecar)
        for file in model.weights:
            if not file.is_file():
                raise UnavailableError(f"{file} is missing. It holds the weights of {path.name}.")
        return model

    @classmethod
    def named(cls, name: str) -> "Model":
        """`name`.onnx in EXTERNAL_BENCH_MODEL_DIR."""
        remedy = "Set EXTERNAL_BENCH_MODEL_DIR to the fork's model/tiny folder."
        if not (folder := os.environ.get("EXTERNAL_BENCH_MODEL_DIR")):
            raise UnavailableError(remedy)
        if not (path := Path(folder, f"{name}.onnx")).is_file():
            raise UnavailableError(f"{path} is missing. {remedy}")
        return cls.at(path)

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        """The probe finds them ahead, so that they are no part of a clip's runtime."""
        return remembered([self.path], self._read_graph)

    @property
    def weights(self) -> list[Path]:
        """The files that the graph takes its weights from. The sidecar's hash does not cover them."""
        return [self.path.parent / name for name in self._facts["weights"]]

    @property
    def files(self) -> list[Path]:
        return [self.path, self.sidecar_path, *self.weights]

    def cost(self) -> tuple[int, int]:
        """Parameters, and FLOPs for one frame."""
        return self._facts["params"], self._facts["flops"]

    def session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("BENCHKIT_THREADS", "1"))
        options.log_severity_level = 4  # Its errors are raised too.
        try:
            return onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base.
            raise UnavailableError(f"{self.path.name} or its weights are damaged. onnxruntime: {error}") from error

    def _read_graph(self) -> dict[str, Any]:
        """Parameters are the numbers in weight tensors. Each multiply-add of a layer is two FLOPs."""
        from google.protobuf.message import DecodeError

        try:
            graph = _protocol().ModelProto.FromString(self.path.read_bytes()).graph
        except DecodeError as error:
            raise UnavailableError(f"{self.path} is damaged: it is not an ONNX file.") from error
        types = _protocol().TensorProto
        shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
        learnt = [t for t in graph.initializer if t.data_type in (types.FLOAT, types.INT8, types.UINT8) and t.dims]
        dense = [node for node in graph.node if node.op_type in ("Gemm", "MatMul", "MatMulInteger")]
        transposed = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Transpose"}
        # For one frame, a dense layer has one multiply-add for each weight.
        matrices = [transposed.get(node.input[1], node.input[1]) for node in dense]
        multiply_adds = sum(math.prod(shapes.get(name, [0])) for name in matrices)
        if any(node.op_type == "Conv" for node in graph.node):
            multiply_adds += self._multiply_adds_of_convolutions()
        places = {part.value for t in graph.initializer for part in t.external_data if part.key == "location"}
        return {"weights": sorted(places), "params": sum(math.prod(t.dims) for t in learnt), "flops": 2 * multiply_adds}

    def _multiply_adds_of_convolutions(self) -> int:
        import onnx

        model = onnx.load(self.path, load_external_data=False)
        shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
        del model.graph.value_info[:]
        for tensor in (*model.graph.input, *model.graph.output):
            if tensor.name not in shapes:
                tensor.type.tensor_type.shape.dim[0].dim_value = 1
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        for value in (*graph.input, *graph.value_info, *graph.output):
            shapes.setdefault(value.name, [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim])
        layers = [node for node in graph.node if node.op_type == "Conv"]
        return sum(math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:]) for node in layers)


def probe(*models: Model, with_hashes: bool = False) -> dict[str, object]:
    """The answer to `run.sh --probe`."""
    versions = {"onnxruntime": importlib.metadata.version("onnxruntime")}
    for model in models if with_hashes else ():
        versions |= {f"SHA-256 of {file.name}": files.sha256(file) for file in (model.path, *model.weights)}
    return {"versions": versions, "files": [file for model in models for file in model.files]}
