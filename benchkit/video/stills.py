"""Single frames of a pair as pictures, kept in the cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchkit.errors import ToolError
from benchkit.schema import ROLES, Pair, Side
from benchkit.system import swap
from benchkit.system.cache import Cache, key_of
from benchkit.video import colour, export, ffmpeg, measure, pairing
from benchkit.video.formats import has_picture_suffix
from benchkit.video.probe import probe

Picture = NDArray[np.uint8]


def pair_key(pair: Pair, cache: Cache) -> str:
    """For what is made from a pair's frames without its checks, which would notice a picture being read otherwise."""
    key = measure.pair_key(pair, cache, ffmpeg.build(cache).sha256)
    steps = [probe(video).picture_steps for video in pairing.sides(pair).values() if has_picture_suffix(video.path)]
    return key_of(key, steps) if any(steps) else key


def files(pair: Pair, side: Side, frames: Sequence[int], cache: Cache) -> list[Path]:
    """PNG files of the given paired frames, in the order given, at the size at which they are scored."""
    key = pair_key(pair, cache)
    paths = {n: cache.path("stills", key_of(key, side, n, colour.RGB_RECIPE), ".png") for n in sorted(frames)}
    if wanted := [frame for frame, path in paths.items() if not path.is_file()]:
        video, plan = pairing.sides(pair)[side], pairing.plan(pair)
        select = "select='" + "+".join(f"eq(n,{frame})" for frame in wanted) + "'"
        with cache.scratch() as work:
            limit = wanted[-1] + 1
            args = export.frame_args(video, side, plan, pair.alignment, limit, work=work, rgb="rgb24", then=select)
            ffmpeg.run([*args, "-compression_level", "3", "%d.png"], cwd=work, allow_cut=True)
            for number, frame in enumerate(wanted, 1):
                if not (made := work / f"{number}.png").exists():
                    raise ToolError(f"The {ROLES[side]} has no frame {frame}.")
                swap.move(made, paths[frame])
    return [paths[frame] for frame in frames]


def read(path: Path) -> Picture:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def luma(picture: Picture) -> NDArray[np.float32]:
    return picture.astype(np.float32) @ np.array([0.2126, 0.7152, 0.0722], np.float32)


def most_changed(ref: Picture, dis: Picture, width: int, height: int) -> tuple[slice, slice]:
    """The window of at most that size in which the two pictures differ most."""
    error = (luma(ref) - luma(dis)).astype(float) ** 2
    height, width = min(height, error.shape[0]), min(width, error.shape[1])
    sums = np.pad(error.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    windows = sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
    top, left = map(int, np.unravel_index(windows.argmax(), windows.shape))
    return slice(top, top + height), slice(left, left + width)
