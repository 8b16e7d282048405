"""The metrics that ffmpeg computes: the filter for each, and how to read what it writes."""

import errno
import json
import math
import os
import re
import shutil
from pathlib import Path
from typing import Any, Literal

from benchkit.errors import ToolError
from benchkit.schema import Plan, Record, Scores
from benchkit.video.formats import Sampling

_FRAME_KEYS = {"psnr": "lavfi.psnr.psnr.y", "ssim": "lavfi.ssim.Y", "xpsnr": "lavfi.xpsnr.xpsnr.y"}


class Metric(Record):
    """A filter. For libvmaf, also a `model` (`version=NAME` or `path=FILE`) or a `feature`."""

    filter: Literal["libvmaf", "psnr", "ssim", "xpsnr"]
    model: str | None = None
    feature: str | None = None

    def score_only(self) -> "Metric":
        """The same scores a little sooner, in a log whose other features must not be read."""
        # libvmaf 3.2 and later also compute AIM, which v0.6.1 does not use. Earlier ones ignore the option.
        if self.model in ("version=vmaf_v0.6.1", "version=vmaf_v0.6.1neg"):
            return self.model_copy(update={"model": rf"{self.model}\:adm.adm_skip_aim=true"})
        return self

    def graph(self, dis: str, ref: str, log: str, threads: int) -> str:
        """The filter, from two labelled pads to a log in the working folder."""
        stop = "shortest=1:repeatlast=0"
        if self.filter == "libvmaf":
            what = f"model='{self.model or ''}'" + (f":feature=name={self.feature}" if self.feature else "")
            pool = threads if threads > 1 else 0
            return f"{dis}{ref}libvmaf={what}:n_threads={pool}:log_fmt=json:log_path={log}:{stop}"
        # xpsnr takes its perceptual weights from its first input, so the reference goes first.
        pads = f"{ref}{dis}" if self.filter == "xpsnr" else f"{dis}{ref}"
        return f"{pads}{self.filter}={stop},metadata=print:key={_FRAME_KEYS[self.filter]}:file={log}"

    def read(self, log: Path, plan: Plan, frames: int) -> Scores:
        if self.filter == "libvmaf":
            name = self.feature or "vmaf"
            values = [frame["metrics"].get(name) for frame in read_libvmaf(log)["frames"]]
        else:
            values = [float(value) for value in re.findall(r"^lavfi\S+=(\S+)$", _text(log), re.M)]
        if len(values) != frames:
            _blame_disk(log)
            raise ToolError(f"{self.filter} scored {len(values)} frames of {frames}.")
        if self.filter in ("psnr", "xpsnr"):
            # Identical frames have no finite value. This is libvmaf's ceiling: 60 dB at 8 bits.
            values = [min(value, 6.0 * Sampling.of(plan.pixfmt).depth + 12) for value in values]
        for index, value in enumerate(values):
            if value is None or not math.isfinite(value):
                raise ToolError(f"{self.feature or self.filter} gave no finite score for frame {index}.")
        if self.filter == "xpsnr":  # Its definition averages the root of the error, not the decibels.
            score = -20 * math.log10(math.fsum(10 ** (-value / 20) for value in values) / frames)
        else:
            score = math.fsum(values) / frames
        metadata = {"model": self.model.removeprefix("version=")} if self.model else {}
        return Scores(score=score, frame_idx=list(range(frames)), frame_scores=values, metadata=metadata)


VMAF = Metric(filter="libvmaf", model="version=vmaf_v0.6.1")


def _blame_disk(log: Path) -> None:
    # The filters ignore write errors, so a full disk shows only as a short log.
    if shutil.disk_usage(log.parent).free < 1 << 20:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(log.parent))


def _text(log: Path) -> str:
    return log.read_text(errors="replace") if log.exists() else ""


def read_libvmaf(log: Path) -> dict[str, Any]:
    """libvmaf's JSON log, with null for any number that is not finite."""
    text = re.sub(r"(?<=: )-?(nan|inf)\b", "null", _text(log))
    try:
        parsed = json.loads(text)
        if all(isinstance(frame["metrics"], dict) for frame in parsed["frames"]):
            return parsed
    except (ValueError, KeyError, TypeError):
        _blame_disk(log)
    raise ToolError("libvmaf wrote no readable log.")
