"""A progress bar with an ETA: a widget in JupyterLab, text on stderr everywhere else."""

import sys
from typing import Any


def live_notebook() -> bool:
    """Whether a person is at this kernel. Front ends allow input; papermill and nbval do not."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", False))


def bar(label: str, total: int) -> Any:
    if live_notebook():
        from tqdm.notebook import tqdm as widget

        return widget(total=total, desc=label, unit="job", leave=False, smoothing=0)
    from tqdm import tqdm

    interval_s = 0.2 if sys.stderr.isatty() else 1.0
    return tqdm(total=total, desc=label, unit="job", mininterval=interval_s, miniters=1, smoothing=0)
