"""Keeping users' cached hours valid when benchkit changes, except for the scores that a correction alters.

A stored result says which `pairing.REVISION` made it. It stands unless a later revision changed that very score.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from benchkit.errors import RefusedError
from benchkit.schema import CheckedPair, Pair, Record
from benchkit.system.cache import Cache, key_of
from benchkit.video import pairing
from benchkit.video.formats import Sampling
from benchkit.video.metrics import Metric

# A wrapper's folder is hashed into its cache keys. These shipped folders were edited in ways that change no score,
# so each keeps the hash that it was released with. tests/test_released.py fails when one is edited again.
_RELEASED_HASHES: dict[str, str] = {
    # fork-nr-metric
    "eb938acdd40fd7ea5f75a4f84e4001966923d5c24b503aa745dac469592bb6aa": (
        "24712c930721d51ea4e6fea8aa5281b2fbf13aab7e3025f90eb3139199a482ca"
    ),
    # vmaf-v1
    "c97715ca12dc23d0e258a5986a2410a90c934ff3155446669fa2afb3549d6363": (
        "dce3e038bb7098d78f1974b14b5623ecc14fa6c5e93a8f95d64cfae63ae3725a"
    ),
    # x264-pvmaf
    "d3163c479494a94b1a5c37164c2f0d35f8bb70c61116fb929f49aad185a91a77": (
        "37e55906c8f38edbb9e30f241a64e2c8b88eed64a6d4933441c8bc3b7537f1af"
    ),
}

_HEADER_BYTES = 1 << 16
_MATROSKA_CROP = re.compile(rb"\x54[\xaa\xbb\xcc\xdd][\x81\x82]")


def as_released(folder_hash: str) -> str:
    return _RELEASED_HASHES.get(folder_hash, folder_hash)


class _Header(Record):
    is_plain: bool


def _boxes(stream: BinaryIO, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each box of an MP4 file."""
    while start + 8 <= end:
        stream.seek(start)
        head = stream.read(16)
        size = int.from_bytes(head[:4])
        size = int.from_bytes(head[8:]) if size == 1 else size or end - start
        if size < 8:
            return
        yield head[4:8], start, start + size
        start += size


def _is_plain(path: Path) -> bool:
    """Whether the header rules out a crop and a second video stream. Reading it is far quicker than a probe."""
    with path.open("rb") as stream:
        head = stream.read(_HEADER_BYTES)
        if head.startswith(b"\x1a\x45\xdf\xa3"):
            tracks = head.split(b"\x1f\x43\xb6\x75")[0]
            return not _MATROSKA_CROP.search(tracks) and len(re.findall(rb"\x86[\x80-\xbf]V_", tracks)) < 2
        for name, start, end in _boxes(stream, 0, path.stat().st_size):
            if name in (b"moov", b"meta"):
                stream.seek(start)
                box = stream.read(min(end - start, 1 << 26))
                if b"clap" in box or b"pict" in box or len(re.findall(rb"hdlr.{8}vide", box, re.S)) > 1:
                    return False
    return True


def _is_read_otherwise(pair: Pair, stored: CheckedPair, cache: Cache) -> bool:
    """Revision 1 may ignore a container's crop, warns of one, and passes over a cover picture."""
    plain = []
    for video in pairing.sides(pair).values():
        key = key_of("header", cache.digest(video.path))
        header = cache.get("pairs", key, _Header)
        if header is None:
            header = _Header(is_plain=video.raw is not None or _is_plain(video.path))
            cache.put("pairs", key, header)
        plain.append(header.is_plain)
    if all(plain):
        return False
    try:
        now = pairing.plan(pair)
    except RefusedError:
        return True
    moved = any(stream and (stream.index or stream.crop_ignored) for stream in (now.dis, now.ref))
    return moved or not set(now.warnings) <= set(stored.warnings)


def _is_measured_otherwise(metric: Metric, stored: CheckedPair) -> bool:
    if metric.filter == "xpsnr":  # It took the distorted clip's rate, and its formula changes at 32 fps.
        return ((stored.dis.fps or 25) >= 32) != (stored.fps >= 32)
    if metric.is_v1:  # It lacked 10 bits, and the encode's size and depth.
        depth = Sampling.of(stored.pixfmt).depth
        encode = (stored.dis.width, stored.dis.height, Sampling.of(stored.dis.pixfmt).depth)
        return depth < 10 or encode != (stored.width, stored.height, depth)
    return False


def is_outdated(stored: CheckedPair, pair: Pair, metric: Metric | None, cache: Cache) -> bool:
    """Whether a result that was made on `stored` would come out otherwise today."""
    if stored.revision >= pairing.REVISION:
        return False
    return (metric is not None and _is_measured_otherwise(metric, stored)) or _is_read_otherwise(pair, stored, cache)
