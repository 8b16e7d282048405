"""fr_regressor_v2_ensemble_v1: the mean of five networks that map libvmaf's features to VMAF."""

import sys

from benchkit.system import shipped

sys.path.insert(0, str(shipped.WRAPPERS / "onnx"))
import regressors
from onnx_models import Model

NAME = "fr_regressor_v2_ensemble_v1"
CAVEAT = "It was trained on nine Netflix sources, Big Buck Bunny among them, and is less accurate below VMAF 40."


def members() -> list[Model]:
    """The ensemble's own manifest is stale, so each seed goes by its sidecar. Its scaler would cost over 20 points."""
    return [Model.named(f"{NAME}_seed{seed}") for seed in range(5)]


if __name__ == "__main__":
    regressors.main("fork-fr-regressor", members, [CAVEAT], model=NAME)
