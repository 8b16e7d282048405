"""The metrics that ffmpeg computes: the filter for each, and how to read what it writes."""

import errno
import hashlib
import json
import math
import os
import re
import shutil
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from benchkit.errors import ToolError
from benchkit.schema import Plan, Record, Scores, optional
from benchkit.video import ffmpeg
from benchkit.video.formats import Sampling

# Each is raised when that metric's scores change, so that the cache serves none of the old ones.
_REVISIONS = {"xpsnr": 1, "v1": 1, "cambi": 1, "ciede": 1, "psnr_hvs": 1}
_FRAME_KEYS = {"psnr": "lavfi.psnr.psnr.y", "ssim": "lavfi.ssim.Y", "xpsnr": "lavfi.xpsnr.xpsnr.y"}


class Metric(Record):
    """A filter. For libvmaf, also a `model` (`version=NAME` or `path=FILE`) or a `feature`.

    `log_key` is the feature's name in the log, where that differs. `ceiling` is the highest value that a frame
    counts for, which identical frames need.
    """

    model_config = ConfigDict(extra="forbid")

    filter: Literal["libvmaf", "psnr", "ssim", "xpsnr"]
    model: str | None = None
    feature: str | None = Field(default=None, pattern=r"^\w+$")
    log_key: str | None = optional()
    ceiling: float | None = optional()

    def score_only(self) -> "Metric":
        """The same scores a little sooner, in a log whose other features must not be read."""
        # libvmaf 3.2 and later also compute AIM, which v0.6.1 does not use. Earlier ones ignore the option.
        if self.model in ("version=vmaf_v0.6.1", "version=vmaf_v0.6.1neg"):
            return self.model_copy(update={"model": f"{self.model}:adm.adm_skip_aim=true"})
        return self

    @property
    def model_file(self) -> Path | None:
        model = self.model or ""
        return Path(model.removeprefix("path=")) if model.startswith("path=") else None

    @property
    def is_v1(self) -> bool:
        """VMAF v1 models are those that use CAMBI."""
        if self.model_file and self.model_file.is_file():
            with self.model_file.open(errors="replace") as stream:
                return "cambi" in stream.read(1 << 22).lower()
        return (self.model or "").startswith("version=vmaf_v1")

    @property
    def revision(self) -> int:
        return _REVISIONS.get("v1" if self.is_v1 else self.feature or self.filter, 0)

    def model_argument(self, plan: Plan | None, work: Path) -> str:
        """The model as libvmaf takes it. A file is copied into `work`, under a name that needs no quoting."""
        model = self.model or ""
        if self.model_file:
            model = f"path=model-{hashlib.sha256(os.fsencode(self.model_file)).hexdigest()[:12]}.json"
            shutil.copyfile(self.model_file, work / model.removeprefix("path="))
        if plan and self.is_v1:
            model += "".join(f":cambi.{option}" for option in _encode_options(plan))
        return model

    def why_not(self, plan: Plan) -> str | None:
        """Why it does not take such frames, if it does not."""
        if self.feature == "cambi" and max(plan.width, plan.height) < 216:
            return f"The frames are too small: {plan.width}x{plan.height}, and CAMBI needs 216 pixels on one side."
        depth = Sampling.of(plan.pixfmt).depth
        if (name := self.feature or self.filter) in ("psnr_hvs", "xpsnr") and depth > 12:
            return f"{name} takes at most 12 bits, and this pair is compared at {depth} bits."
        return None

    def pixfmt(self, plan: Plan) -> str:
        """The format that it is given. Its score must not depend on how the same picture was stored."""
        sampling = Sampling.of(plan.pixfmt)
        if self.is_v1 or self.feature == "psnr_hvs":  # They work at the chroma planes' own size.
            return Sampling("420", sampling.depth).pixfmt
        if self.feature == "ciede" and sampling.chroma == "422":  # libvmaf takes it for 4:4:0.
            return Sampling("444", sampling.depth).pixfmt
        return plan.pixfmt

    def misreads_padding(self, plan: Plan) -> bool:
        """Above 8 bits, xpsnr takes a frame's width for its stride."""
        return self.filter == "xpsnr" and Sampling.of(plan.pixfmt).depth > 8

    def steps(self, plan: Plan) -> list[str]:
        """What is done for this metric alone, in words."""
        steps = []
        if self.pixfmt(plan) != plan.pixfmt:
            steps.append(f"measured in {':'.join(Sampling.of(self.pixfmt(plan)).chroma)}")
        if self._raises_depth(plan):
            steps.append("depth raised to 10 bits, as VMAF v1 asks")
        if self.is_v1 or self.feature == "cambi":
            options = _encode_options(plan) if self.is_v1 else _cambi_options(plan)
            steps.append(f"CAMBI told of the encode: {', '.join(options)}")
        return steps

    def _raises_depth(self, plan: Plan) -> bool:
        return self.is_v1 and Sampling.of(plan.pixfmt).depth < 10

    def _preparation(self, plan: Plan | None) -> str:
        if plan and self.filter == "xpsnr":  # Its formula changes at 32 fps.
            return ffmpeg.at_rate(plan.fps)
        if plan and self._raises_depth(plan):
            return f"scale=in_range={plan.range}:out_range={plan.range},format=yuv420p10le"
        return ""

    def graph(self, dis: str, ref: str, log: str, threads: int, plan: Plan | None = None, work: Path = Path()) -> str:
        """The filter, from two labelled pads to a log in the working folder `work`."""
        before = ""
        if preparation := self._preparation(plan):
            before = f"{dis}{preparation}[dis_{log}];{ref}{preparation}[ref_{log}];"
            dis, ref = f"[dis_{log}]", f"[ref_{log}]"
        stop = "shortest=1:repeatlast=0"
        if self.filter != "libvmaf":
            # xpsnr takes its perceptual weights from its first input, so the reference goes first.
            pads = f"{ref}{dis}" if self.filter == "xpsnr" else f"{dis}{ref}"
            return f"{before}{pads}{self.filter}={stop},metadata=print:key={_FRAME_KEYS[self.filter]}:file={log}"
        options = {"model": self.model_argument(plan, work)}
        if self.feature:
            settings = _cambi_options(plan) if self.feature == "cambi" else []
            options["feature"] = ":".join([f"name={self.feature}", *settings])
        what = ":".join(f"{name}='{value}'".replace(":", r"\:") for name, value in options.items())
        pool = threads if threads > 1 else 0
        return f"{before}{dis}{ref}libvmaf={what}:n_threads={pool}:log_fmt=json:log_path={log}:{stop}"

    def _logged(self, log: Path) -> list[Any]:
        if self.filter != "libvmaf":
            return [float(value) for value in re.findall(r"^lavfi\S+=(\S+)$", _text(log), re.M)]
        frames = [frame["metrics"] for frame in read_libvmaf(log)["frames"]]
        name = self.log_key or self.feature or "vmaf"
        # libvmaf appends a feature's options to its name.
        keys = [key for key in (name, *frames[0]) if key in frames[0] and key.startswith(name)] if frames else [name]
        if not keys:
            raise ToolError(f"libvmaf's log has no {name}. It has: {', '.join(frames[0])}.")
        return [frame.get(keys[0]) for frame in frames]

    def read(self, log: Path, plan: Plan, frames: int) -> Scores:
        values = self._logged(log)
        if len(values) != frames:
            _blame_disk(log)
            raise ToolError(f"{self.filter} scored {len(values)} frames of {frames}.")
        ceiling = self.ceiling
        if ceiling is None and self.filter in ("psnr", "xpsnr"):
            ceiling = 6.0 * Sampling.of(plan.pixfmt).depth + 12  # libvmaf's: 60 dB at 8 bits.
        if ceiling is not None:
            values = [ceiling if value is None else min(value, ceiling) for value in values]
        for index, value in enumerate(values):
            if value is None or not math.isfinite(value):
                raise ToolError(f"{self.feature or self.filter} gave no finite score for frame {index}.")
        if self.filter == "xpsnr":  # Its definition averages the root of the error, not the decibels.
            score = -20 * math.log10(math.fsum(10 ** (-value / 20) for value in values) / frames)
        else:
            score = math.fsum(values) / frames
        metadata = {"model": self.model.removeprefix("version=")} if self.model else {}
        return Scores(score=score, frame_idx=list(range(frames)), frame_scores=values, metadata=metadata)


def _encode_options(plan: Plan) -> list[str]:
    """CAMBI looks for banding at the encode's own size and depth. It takes no size under 216x150."""
    width, height, depth = plan.encoded_as or (plan.width, plan.height, Sampling.of(plan.pixfmt).depth)
    options = [f"enc_bitdepth={depth}"]
    enlarged = max(1, 216 / max(width, height), 180 / width, 150 / height)
    width, height = math.ceil(width * enlarged), math.ceil(height * enlarged)
    if width <= plan.width and height <= plan.height and (width, height) != (plan.width, plan.height):
        options += [f"enc_width={width}", f"enc_height={height}"]
    return options


def _cambi_options(plan: Plan | None) -> list[str]:
    if plan is None:
        return ["enc_bitdepth=8"]
    return [*_encode_options(plan), *(["eotf=pq"] if plan.transfer == "smpte2084" else [])]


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
