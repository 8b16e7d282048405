"""VMAF models: naming one, telling whether it loads, and whether it suits the frame size."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from benchkit.errors import InputError, RefusedError, ToolError, UnavailableError
from benchkit.schema import Record
from benchkit.system.cache import Cache, key_of
from benchkit.video import ffmpeg
from benchkit.video.metrics import Metric

DEFAULT = "vmaf_v0.6.1"
Resolution = Literal["sd", "hd", "4k"]

# libvmaf cannot list what it has built in, so each name it has ever had is tried.
_CANDIDATES = (
    *(
        f"vmaf_{kind}{name}"
        for kind in ("", "float_")
        for name in ("v0.6.1", "v0.6.1neg", "4k_v0.6.1", "4k_v0.6.1neg", "b_v0.6.3")
    ),
    *(
        f"vmaf_v1.0.16_{rate}{viewing}"
        for rate in ("", "hfr_")
        for viewing in ("3d0h", "5d0h", "1d5h_2160", "3d0h_2160")
    ),
)
# Below these sides, v1's extractors fail or crash. Two of its models first shrink the picture, and need more.
_V1_LONG_SIDE, _V1_SHORT_SIDE = 216, 160
_V1_PRESCALE = {"5d0h": 0.6, "3d0h_2160": 0.5}


class Model(Record):
    """A built-in model, or the one in the file at `path`."""

    name: str
    path: Path | None = None

    @classmethod
    def named(cls, text: str | Path) -> "Model":
        """From `NAME`, `version=NAME`, `FILE` or `path=FILE`. No file is opened."""
        text = str(text)
        if text.startswith("path=") or (not text.startswith("version=") and ("/" in text or text.endswith(".json"))):
            path = Path(text.removeprefix("path=")).expanduser().absolute()
            return cls(name=path.name.removesuffix(".json"), path=path)
        # The name goes into a filter graph, where other characters would start further options.
        if not re.fullmatch(r"[\w.-]+", name := text.removeprefix("version="), re.ASCII):
            raise InputError(f"Bad model {text!r}. Give a built-in name, such as {DEFAULT}, or a JSON file.")
        return cls(name=name)

    def staged(self, work: Path) -> Metric:
        """The metric for a tool that runs in `work`. A file is copied there under a plain name."""
        if self.path is None:
            return Metric(filter="libvmaf", model=f"version={self.name}")
        if not self.path.is_file():
            raise InputError(f"The model file {self.path} does not exist.")
        shutil.copyfile(self.path, work / "model.json")
        return Metric(filter="libvmaf", model="path=model.json")

    def _text(self) -> str:
        if not (self.path and self.path.is_file()):
            return ""
        with self.path.open(errors="replace") as stream:
            return stream.read(1 << 22).lower()

    @property
    def is_v1(self) -> bool:
        """v1 models use CAMBI, which has no GPU extractor."""
        return "cambi" in self._text() if self.path else self.name.startswith("vmaf_v1")

    @property
    def resolution(self) -> Resolution | None:
        if re.match(r"vmaf_(float_)?4k|vmaf_v1\.\S*_2160$", self.name):
            return "4k"
        if re.fullmatch(r"vmaf_(float_)?(v0\.6\.1(neg)?|b_v0\.6\.3)|vmaf_v1\.\S*_[35]d0h", self.name):
            return "hd"
        return None

    def check_size(self, width: int, height: int) -> None:
        if not self.is_v1:
            return
        stated = re.search(r'"speed_prescale": *(0\.\d*[1-9])', self._text())
        by_name = next((scale for end, scale in _V1_PRESCALE.items() if self.name.endswith(end)), 1.0)
        short = int(_V1_SHORT_SIDE / (float(stated[1]) if stated else by_name))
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
    frames = sorted(set(sizes))
    clashes = [(m, s) for m in models for s in frames if m.resolution not in (None, resolution_of(*s))]
    if not clashes:
        return None
    named = dict.fromkeys(f"{model.name} is for {model.resolution}" for model, _ in clashes)
    found = dict.fromkeys(f"{w}x{h} ({resolution_of(w, h)})" for _, (w, h) in clashes)
    return (
        f"The VMAF model does not match the frame size: {', '.join(named)}, but the frames are "
        f"{', '.join(found)}. The scores assume other viewing conditions; they are not adjusted."
    )


def why_not_loading(model: Model, cache: Cache) -> str | None:
    with cache.scratch() as work:
        graph = model.staged(work).graph("[a]", "[b]", "log.json", 1)
        pictures = "testsrc2=s=640x360:r=2:d=1,format=yuv420p,split[a][b]"
        try:
            ffmpeg.run(["-filter_complex", f"{pictures};{graph}", "-f", "null", "-"], cwd=work, timeout_s=60)
        except ToolError as error:
            return str(error)
    return None


def need_libvmaf(cache: Cache) -> None:
    if "libvmaf" not in ffmpeg.build(cache).filters:
        raise UnavailableError(ffmpeg.lacks("libvmaf"))


class _Loading(Record):
    names: list[str]


def built_in(cache: Cache) -> list[Model]:
    """The built-in models that this ffmpeg has been seen to load."""
    need_libvmaf(cache)
    key = key_of("models", ffmpeg.build(cache).sha256, _CANDIDATES)
    if (known := cache.get("tools", key, _Loading)) is None:
        known = _Loading(names=[n for n in _CANDIDATES if why_not_loading(Model(name=n), cache) is None])
        cache.put("tools", key, known)
    return [Model(name=name) for name in known.names]
