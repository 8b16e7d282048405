"""VMAF models: naming one, telling whether it loads, and whether it suits the frame size."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from benchkit.errors import InputError, RefusedError, UnavailableError
from benchkit.schema import Record
from benchkit.system import privacy
from benchkit.system.cache import Cache, key_of
from benchkit.video import ffmpeg
from benchkit.video.metrics import Metric

DEFAULT = "vmaf_v0.6.1"
_PHONE = ":enable_transform=true"
Resolution = Literal["sd", "hd", "4k"]

# libvmaf cannot list what it has built in, so each name it has ever had is tried.
_CANDIDATES = """
    vmaf_v0.6.1 vmaf_v0.6.1neg vmaf_4k_v0.6.1 vmaf_4k_v0.6.1neg vmaf_b_v0.6.3
    vmaf_float_v0.6.1 vmaf_float_v0.6.1neg vmaf_float_4k_v0.6.1 vmaf_float_4k_v0.6.1neg vmaf_float_b_v0.6.3
    vmaf_v1.0.16_3d0h vmaf_v1.0.16_5d0h vmaf_v1.0.16_1d5h_2160 vmaf_v1.0.16_3d0h_2160
    vmaf_v1.0.16_hfr_3d0h vmaf_v1.0.16_hfr_5d0h vmaf_v1.0.16_hfr_1d5h_2160 vmaf_v1.0.16_hfr_3d0h_2160
"""
# Below these sides, v1's extractors fail or crash. Two of its models first shrink the picture, and need more.
_V1_LONG_SIDE, _V1_SHORT_SIDE = 216, 160
_V1_PRESCALE = {"5d0h": 0.6, "3d0h_2160": 0.5}


class Model(Record):
    """A built-in model, or the one in the file at `path`. `phone` applies its transform for phone screens."""

    name: str
    path: Path | None = None
    phone: bool = False

    @classmethod
    def named(cls, text: str | Path) -> "Model":
        """From `NAME`, `version=NAME`, `FILE` or `path=FILE`. No file is opened."""
        text = str(text)
        if text.startswith("path=") or (not text.startswith("version=") and ("/" in text or text.endswith(".json"))):
            path = Path(text.removeprefix("path=")).expanduser().absolute()
            return cls(name=path.name.removesuffix(".json"), path=path)
        name = text.removeprefix("version=").removesuffix(_PHONE)
        # The name goes into a filter graph, where other characters would start further options.
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise InputError(f"Bad model {text!r}. Give a built-in name, such as {DEFAULT}, or a JSON file.")
        return cls(name=name, phone=text.endswith(_PHONE))

    @property
    def label(self) -> str:
        return str(self.path or self.name) + (_PHONE if self.phone else "")

    @property
    def metric(self) -> Metric:
        return Metric(filter="libvmaf", model=f"{'path' if self.path else 'version'}={self.label}")

    @property
    def resolution(self) -> Resolution | None:
        if re.match(r"vmaf_(float_)?4k|vmaf_v1\.\S*_2160$", self.name):
            return "4k"
        if re.fullmatch(r"vmaf_(float_)?(v0\.6\.1(neg)?|b_v0\.6\.3)|vmaf_v1\.\S*_[35]d0h", self.name):
            return "hd"
        return None

    def check_size(self, width: int, height: int) -> None:
        if not self.metric.is_v1:
            return
        prescale = next((scale for end, scale in _V1_PRESCALE.items() if self.name.endswith(end)), 1.0)
        if self.path and (stated := re.search(rb'"speed_prescale": *(0\.\d*[1-9])', self.path.read_bytes())):
            prescale = float(stated[1])
        short = int(_V1_SHORT_SIDE / prescale)
        if max(width, height) < _V1_LONG_SIDE or min(width, height) < short:
            raise RefusedError(
                f"The frames are too small for {self.name}: {width}x{height}, and it needs at least "
                f"{max(short, _V1_LONG_SIDE)}x{short}."
            )


def resolution_of(width: int, height: int) -> Resolution:
    longer = max(width, height)
    return "4k" if longer >= 3840 else "hd" if longer >= 1280 else "sd"


def mismatch(models: Iterable[Model], sizes: Iterable[tuple[int, int]]) -> str | None:
    """One warning for all the models that were made for another class of frame size."""
    classes = {f"{width}x{height}": resolution_of(width, height) for width, height in sorted(sizes)}
    clashes = [(model, size) for model in models for size in classes if model.resolution not in (None, classes[size])]
    if not clashes:
        return None
    named = dict.fromkeys(f"{model.name} is for {model.resolution}" for model, _ in clashes)
    found = {f"{size} ({classes[size]})": classes[size] for _, size in clashes}
    warning = (
        f"The VMAF model does not match the frame size: {', '.join(named)}, but the frames are "
        f"{', '.join(found)}. The scores assume other viewing conditions; they are not adjusted."
    )
    if "4k" in found.values():
        warning += " For 4K there is the competitor vmaf-4k, or the model vmaf_4k_v0.6.1."
    return warning


def rate_mismatch(models: Iterable[Model], rates: Iterable[float]) -> str | None:
    """VMAF v1 has models of its own for 50 and 60 fps."""
    fastest = max(rates, default=0)
    usual = [model.name for model in models if re.match(r"vmaf_v1[\d.]*_\d", model.name)]
    if fastest < 49.5 or not usual:
        return None
    high_rate = re.sub(r"_(?=\dd)", "_hfr_", usual[0])
    return f"{usual[0]} is made for 24 to 30 fps, but the video runs at {fastest:.4g}. {high_rate} suits that rate."


def need_libvmaf(cache: Cache) -> None:
    if "libvmaf" not in ffmpeg.build(cache).filters:
        raise UnavailableError(ffmpeg.lacks("libvmaf"))


def built_in(cache: Cache) -> list[Model]:
    """The built-in models that this ffmpeg has been seen to load."""
    need_libvmaf(cache)
    candidates = [Model(name=name) for name in _CANDIDATES.split()]
    return [model for model in candidates if not why_not_running(model.metric, cache)]


class _Trial(Record):
    problem: str | None


def why_not_running(metric: Metric, cache: Cache) -> str | None:
    """Having a filter is not enough: builds of libvmaf differ in their models and features."""
    build = ffmpeg.build(cache)
    if metric.filter not in build.filters:
        return ffmpeg.lacks(metric.filter)
    if metric.filter != "libvmaf":
        return None
    key = key_of("trial", build.sha256, metric, metric.revision, metric.model_file and cache.digest(metric.model_file))
    if not (trial := cache.get("tools", key, _Trial)):
        with cache.scratch() as work:
            graph = metric.graph("[a]", "[b]", "log.json", threads=1, plan=None, work=work)
            pictures = "testsrc2=s=384x324:r=1:d=1,format=yuv420p,split[a][b]"
            try:
                ffmpeg.run(["-filter_complex", f"{pictures};{graph}", *ffmpeg.DISCARD], cwd=work, timeout_s=60)
                # libvmaf adds the options that it knows to a feature's name.
                is_early = metric.feature == "cambi" and "cambi_encbd" not in (work / "log.json").read_text()
                trial = _Trial(problem="Its CAMBI is an early one, which gives other scores." if is_early else None)
            except ffmpeg.FfmpegError as error:
                if error.done.killed:  # A crash or a hang says nothing of what the build has.
                    return None
                trial = _Trial(problem=f"It said: {error.said}")
        cache.put("tools", key, trial)
    return trial.problem and (
        f"This ffmpeg ({build.version}) cannot run {metric.model or metric.feature}. "
        f"Set BENCHKIT_FFMPEG to a build with a newer libvmaf. {privacy.quoted(trial.problem)}"
    )
