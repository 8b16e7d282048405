"""The regressor in the file that BENCHKIT_ONNX_MODEL names."""

import os
from pathlib import Path

import regressors
from onnx_models import Model

from benchkit.errors import UnavailableError


def members() -> list[Model]:
    if not (path := os.environ.get("BENCHKIT_ONNX_MODEL")):
        raise UnavailableError("Set BENCHKIT_ONNX_MODEL to an .onnx file with its sidecar.")
    return [Model.at(Path(path))]


if __name__ == "__main__":
    regressors.main("onnx", members)
