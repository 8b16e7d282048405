"""What the shipped Python adapters share: the protocol's flags, its exit codes and its payload.

Only the standard library is imported here, because an adapter's start-up counts as its cost.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchkit.errors import BenchkitError, explain


def parser(key: str) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(prog=f"{key}/run.sh", allow_abbrev=False)
    for name, kind in {"dis": Path, "width": int, "height": int, "out": Path}.items():
        flags.add_argument(f"--{name}", type=kind, required=True)
    flags.add_argument("--ref", type=Path)
    flags.add_argument("--fps", type=float, default=24.0)
    flags.add_argument("--pixfmt", default="yuv420p")
    return flags


def payload(
    key: str, frames: Iterable[float], metadata: dict[str, object], step: int = 1, **summary: float | None
) -> dict[str, object]:
    """`frames` are the scores of every `step`-th frame."""
    rows = [{"frame_idx": n * step, "predicted_vmaf_or_mos": float(value)} for n, value in enumerate(frames)]
    return {"frames": rows, "summary": {"competitor": key, **summary}, "metadata": metadata}


def main(
    flags: argparse.ArgumentParser,
    score: Callable[[argparse.Namespace], object],
    probe: Callable[[], object] | None = None,
    batch: Callable[[list[dict[str, Any]]], None] | None = None,
) -> None:
    try:
        if probe and sys.argv[1:] == ["--probe"]:
            print(json.dumps(probe(), default=str))
        elif batch and len(sys.argv) == 3 and sys.argv[1] == "--batch":
            batch(json.loads(Path(sys.argv[2]).read_bytes()))
        else:
            args = flags.parse_args()
            args.out.write_text(json.dumps(score(args), allow_nan=False))
    except (BenchkitError, OSError) as error:
        print(explain(error), file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
