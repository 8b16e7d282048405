"""The metrics that ffmpeg computes: the filter for each, and how to read what it writes."""

import errno
import functools
import json
import math
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from benchkit.errors import ToolError
from benchkit.schema import Plan, Record, Scores, optional
from benchkit.system import shipped
from benchkit.system.cache import key_of
from benchkit.video import ffmpeg
from benchkit.video.formats import Sampling


def _is_v1(model: str) -> bool:
    """VMAF v1 models are those that use CAMBI."""
    file = Path(model.removeprefix("path="))
    if model.startswith("path=") and file.is_file():
        with file.open("rb") as stream:
            return b"cambi" in stream.read(1 << 22).lower()
    return model.startswith("version=vmaf_v1")


def _family(table: dict[str, Any]) -> str:
    return "v1" if _is_v1(str(table.get("model"))) else str(table.get("feature") or table.get("filter"))


@functools.cache
def _shipped_tables() -> dict[str, Any]:
    """By family. Other VMAF models than v1's have no rules to share."""
    tables = [tomllib.loads(path.read_text()).get("ffmpeg") for path in shipped.WRAPPERS.glob("*/wrapper.toml")]
    return {_family(table): table for table in tables if table} | {"libvmaf": {}}


class Metric(Record):
    """The [ffmpeg] table of a wrapper.toml, described in docs/wrappers.md."""

    model_config = ConfigDict(extra="forbid")

    filter: str = Field(pattern=r"^\w+$")
    model: str | None = None
    feature: str | None = Field(default=None, pattern=r"^\w+$")
    log_key: str = Field(default="", pattern=r"^[\w.]*$")
    revision: int = 0
    subsample: int = optional(1, ge=1)
    ceiling: float | None = None
    ceiling_per_bit: float = 0
    pooling: Literal["mean", "amplitude"] = "mean"
    chroma: tuple[Literal["420", "422", "444"], ...] = ()
    min_depth: int = 8
    max_depth: int = 16
    min_long_side: int = 0
    told_of_encode: bool = False
    pq_option: str = Field(default="", pattern=r"^[\w=.]*$")
    reference_first: bool = False
    needs_rate: bool = False
    unpadded: bool = False

    @model_validator(mode="before")
    @classmethod
    def _with_shipped_rules(cls, table: Any) -> Any:
        """A metric needs its rules whoever names it: a variant, a copy, or `benchkit score --model`."""
        return _shipped_tables().get(_family(table), {}) | table if isinstance(table, dict) else table

    def score_only(self) -> "Metric":
        """The same scores a little sooner, in a log whose `aim` and `adm3` must not be read."""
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
        return _is_v1(self.model or "")

    def _options(self, plan: Plan | None) -> list[str]:
        """For its feature, or for its model's CAMBI, which looks for banding at the encode's own size and depth."""
        if not self.told_of_encode:
            return []
        if plan is None:  # A trial of the filter
            return ["enc_bitdepth=8"]
        width, height, depth = plan.encoded_as or (plan.width, plan.height, Sampling.of(plan.pixfmt).depth)
        options = [f"enc_bitdepth={depth}"]
        enlarged = max(1, 216 / max(width, height), 180 / width, 150 / height)  # libvmaf takes no smaller size.
        width, height = math.ceil(width * enlarged), math.ceil(height * enlarged)
        if width <= plan.width and height <= plan.height and (width, height) != (plan.width, plan.height):
            options += [f"enc_width={width}", f"enc_height={height}"]
        if self.pq_option and plan.transfer == "smpte2084":
            options.append(self.pq_option)
        return options

    def model_argument(self, plan: Plan | None, work: Path) -> str:
        """The model as libvmaf takes it. A file is copied into `work`, under a name that needs no quoting."""
        if not self.model:
            return ""
        model = self.model
        if self.model_file:
            name = f"model-{key_of(model)}.json"
            shutil.copyfile(self.model_file, work / name)
            model = f"path={name}"
        return ":cambi.".join([model, *self._options(plan)])

    def why_not(self, plan: Plan) -> str | None:
        """Why it does not take such frames, if it does not."""
        name, depth = self.feature or self.filter, Sampling.of(plan.pixfmt).depth
        if max(plan.width, plan.height) < self.min_long_side:
            size = f"{plan.width}x{plan.height}"
            return f"The frames are too small: {size}, and {name} needs {self.min_long_side} pixels on one side."
        if depth > self.max_depth:
            return f"{name} takes at most {self.max_depth} bits, and this pair is compared at {depth} bits."
        return None

    def _sampling(self, plan: Plan) -> Sampling:
        own = Sampling.of(plan.pixfmt)
        return Sampling(self.chroma[-1], own.depth) if self.chroma and own.chroma not in self.chroma else own

    def pixfmt(self, plan: Plan) -> str:
        """The format that it is given. Its score must not depend on how the same picture was stored."""
        return self._sampling(plan).pixfmt

    def misreads_padding(self, plan: Plan) -> bool:
        return self.unpadded and self._sampling(plan).depth > 8

    def steps(self, plan: Plan) -> Iterator[str]:
        """What is done for this metric alone, in words."""
        sampling = self._sampling(plan)
        if sampling.pixfmt != plan.pixfmt:
            yield f"measured in {':'.join(sampling.chroma)}"
        if sampling.depth < self.min_depth:
            yield f"depth raised to {self.min_depth} bits, as the metric asks"
        if options := self._options(plan):
            yield f"CAMBI told of the encode: {', '.join(options)}"

    def graph(self, dis: str, ref: str, log: str, threads: int, plan: Plan | None, work: Path) -> str:
        """The filter, from two labelled pads to a log in the working folder `work`."""
        before, steps = "", []
        if plan and self.needs_rate:
            steps.append(ffmpeg.at_rate(plan.fps))
        if plan and (sampling := self._sampling(plan)).depth < self.min_depth:
            deeper = Sampling(sampling.chroma, self.min_depth).pixfmt
            steps.append(f"scale=in_range={plan.range}:out_range={plan.range},format={deeper}")
        if chain := ",".join(steps):
            before = f"{dis}{chain}[dis_{log}];{ref}{chain}[ref_{log}];"
            dis, ref = f"[dis_{log}]", f"[ref_{log}]"
        pads = ref + dis if self.reference_first else dis + ref
        start = f"{before}{pads}{self.filter}=shortest=1:repeatlast=0"
        if self.filter != "libvmaf":
            return f"{start},metadata=print:key={self.log_key}:file={log}"
        options = {"model": self.model_argument(plan, work)}
        if self.feature:
            options["feature"] = ":".join([f"name={self.feature}", *self._options(plan)])
        if self.subsample > 1:
            start += f":n_subsample={self.subsample}"
        what = ":".join(f"{name}='{value}'".replace(":", r"\:") for name, value in options.items())
        return f"{start}:{what}:n_threads={threads if threads > 1 else 0}:log_fmt=json:log_path={log}"

    def _logged(self, log: Path) -> list[Any]:
        if self.filter != "libvmaf":
            return [float(value) for value in re.findall(r"^lavfi\S+=(\S+)$", _text(log), re.M)]
        frames = [frame["metrics"] for frame in read_libvmaf(log)["frames"]]
        name = self.log_key or self.feature or "vmaf"
        logged = frames[0] if frames else [name]
        # libvmaf appends a feature's options to its name.
        for key in (name, *logged):
            if key in logged and key.startswith(name):
                return [frame.get(key) for frame in frames]
        raise ToolError(f"libvmaf's log has no {name}. It has: {', '.join(logged)}.")

    def read(self, log: Path, plan: Plan, frames: int) -> Scores:
        values, indices = self._logged(log), list(range(0, frames, self.subsample))
        if len(values) != len(indices):
            _blame_disk(log)
            raise ToolError(f"{self.filter} scored {len(values)} frames of {len(indices)}.")
        if self.ceiling is not None:
            ceiling = self.ceiling + self.ceiling_per_bit * (self._sampling(plan).depth - 8)
            values = [ceiling if value is None else min(value, ceiling) for value in values]
        for index, value in zip(indices, values, strict=True):
            if value is None or not math.isfinite(value):
                raise ToolError(f"{self.feature or self.filter} gave no finite score for frame {index}.")
        score = math.fsum(values) / len(values)
        if self.pooling == "amplitude":
            score = -20 * math.log10(math.fsum(10 ** (-value / 20) for value in values) / len(values))
        metadata = {"model": self.model.removeprefix("version=")} if self.model else {}
        return Scores(score=score, frame_idx=indices, frame_scores=values, metadata=metadata)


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
