"""However a pair is stored, each built-in metric gives it the same score, or declines it."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.support import compare, ffmpeg

HEIGHT = 176
WIDTHS = (232, 288, 360)  # Decoders pad their rows.
LOSSLESS = {
    "y4m": "-strict -1",
    "yuv": "",
    "mkv": "-c:v ffv1",
    "mp4": "-c:v libx264 -qp 0 -preset ultrafast",
    "ts": "-c:v libx265 -preset ultrafast -x265-params lossless=1:log-level=error:pools=none",
    "webm": "-c:v libvpx-vp9 -lossless 1 -deadline realtime",
}
# How far a deeper or finer copy of the reference may move each metric. A peak of 1023 is 0.026 dB above four times
# 255, and chroma is rounded when it is resampled.
LEEWAY = {
    **dict.fromkeys(("vmaf", "vmaf-neg", "vmaf-4k", "ms-ssim", "cambi"), 1e-6),
    **dict.fromkeys(("psnr", "xpsnr"), 0.04),
    **dict.fromkeys(("psnr-hvs", "ciede2000", "vmaf-v1"), 0.1),
    "ssim": 0.001,
}


def pixfmt(chroma, depth):
    return f"yuv{chroma}p" + (f"{depth}le" if depth > 8 else "")


@dataclass
class Clip:
    """Two frames of texture above a dark ramp, in colours so smooth that 4:2:0 holds them."""

    seed: int
    is_distorted: bool

    @property
    def width(self):
        return WIDTHS[self.seed % len(WIDTHS)]

    def planes(self, frame, chroma):
        noise = np.random.default_rng(self.seed)
        y, x = np.mgrid[:HEIGHT, : self.width]
        texture = 90 + 40 * np.sin((x + 3 * frame) / 50) + noise.normal(0, 8, x.shape)
        luma = np.where(y < HEIGHT / 2, texture, 20 + x / 16)
        across, down = {"420": (2, 2), "422": (2, 1), "444": (1, 1)}[chroma]
        y, x = np.mgrid[(down - 1) / 2 : HEIGHT : down, (across - 1) / 2 : self.width : across]
        cb, cr = 30 * np.sin(x / 9) * np.cos(y / 11), 30 * np.cos(x / 13 + y / 8)
        if self.is_distorted:  # The colour fades toward the bottom.
            luma = np.where(luma > 45, luma // 6 * 6, luma)
            cb, cr = (plane * (1 - y / HEIGHT) + noise.normal(0, 2, x.shape) for plane in (cb, cr))
        return luma, 128 + cb, 128 + cr

    def store(self, suffix, chroma="420", depth=8):
        name = f"{'dis' if self.is_distorted else 'ref'}_{self.width}x{HEIGHT}_24fps_{pixfmt(chroma, depth)}"
        samples = np.concatenate([plane.round().ravel() for frame in (0, 1) for plane in self.planes(frame, chroma)])
        (samples * 2 ** (depth - 8)).astype("<u2" if depth > 8 else "u1").tofile(f"{name}.yuv")
        if suffix != "yuv":
            raw = f"-f rawvideo -s {self.width}x{HEIGHT} -r 24 -pix_fmt {pixfmt(chroma, depth)}"
            ffmpeg(*raw.split(), "-i", f"{name}.yuv", *LOSSLESS[suffix].split(), f"{name}.{suffix}")
        return f"{name}.{suffix}"


def scores(pairs):
    """A row of scores for each named pair, with NaN where a metric declines."""
    Path("m.csv").write_text("clip,ref,dis\n" + "".join(f"{name},{ref},{dis}\n" for name, (ref, dis) in pairs.items()))
    rows = compare("m.csv", *LEEWAY).scores
    assert set(rows["status"]) <= {"ok", "not_applicable"}, set(rows["message"])
    return rows.pivot(index="clip", columns="competitor", values="score")


@pytest.mark.parametrize(("seed", "ref_depth", "dis_depth"), [(0, 8, 8), (1, 10, 10), (2, 8, 10)])
def test_the_container_changes_no_score(seed, ref_depth, dis_depth):
    ref, dis = Clip(seed, is_distorted=False), Clip(seed, is_distorted=True)
    ways = zip(random.Random(seed).sample(list(LOSSLESS), len(LOSSLESS)), LOSSLESS, strict=True)
    found = scores({f"{a} {b}": (ref.store(a, depth=ref_depth), dis.store(b, depth=dis_depth)) for a, b in ways})
    assert found.nunique(dropna=False).to_dict() == dict.fromkeys(LEEWAY, 1)
    assert (found > 0).all(axis=None)


@pytest.mark.parametrize("seed", [3, 4])
def test_the_references_depth_and_sampling_change_no_score(seed):
    ref, encode = Clip(seed, is_distorted=False), Clip(seed, is_distorted=True).store("mp4")
    choose, chromas = random.Random(seed).choice, ["420", "422", "444"]
    ways = [*((chroma, 8) for chroma in chromas), *((choose(chromas), depth) for depth in (10, 12, 16))]
    found = scores({pixfmt(*way): (ref.store(choose(["y4m", "yuv", "mkv"]), *way), encode) for way in ways})
    spread = found.max() - found.min()
    assert {key: spread[key] for key, leeway in LEEWAY.items() if not spread[key] <= leeway} == {}
    declined = found.isna().stack().loc[lambda is_nan: is_nan].index
    assert list(declined) == [(pixfmt(*ways[-1]), "psnr-hvs"), (pixfmt(*ways[-1]), "xpsnr")]
