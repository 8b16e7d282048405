"""An encode's bitrate, from its video packets alone, so that a bare bitstream and an MP4 compare fairly."""

import contextlib
import re
from fractions import Fraction
from functools import partial
from typing import Any

import pandas as pd

from benchkit.schema import Pair, Record, Stream, Video
from benchkit.store.corpus import pair_of
from benchkit.system.cache import key_of
from benchkit.tables import rates
from benchkit.video import ffmpeg, measure, pairing
from benchkit.video.formats import has_picture_suffix
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

# An MP4 keeps parameter sets outside its packets, and x264 and x265 write a long string of settings into the stream.
_WITHOUT_HEADERS = {
    "h264": "h264_mp4toannexb,filter_units=remove_types=6-9",
    "hevc": "hevc_mp4toannexb,filter_units=remove_types=32-35|39|40",
}
_UNCODED = (".yuv", ".raw", ".y4m")
_REORDERED = 16  # The most by which a frame is stored later than it is shown
_NO_TIME = -(2**63)  # Of a packet in a bare bitstream


class _Rate(Record):
    kbps: float | None = None


class _Packets(Record):
    """`seconds` is how long they last, if that is not what the video's stated frame rate gives."""

    count: int
    total_bytes: int
    seconds: float | None


def _packets(video: Video, stream: Stream, first: int, limit: int | None, context: Context) -> _Packets:
    last, log = limit and first + limit, ""
    # The filters that drop headers are stricter than a decoder, so the packets may have to be taken whole.
    for filters in (_WITHOUT_HEADERS.get(stream.codec, "null"), "null"):
        with context.cache.scratch() as work, contextlib.suppress(ffmpeg.FfmpegError):
            enough = f"-frames:v {last + _REORDERED}" if last else ""
            output = f"-map 0:V:{stream.index} -c copy -bsf:v {filters} {enough} -f framecrc packets".split()
            ffmpeg.run(ffmpeg.input_args(video) + output, cwd=work, timeout_s=context.timeout_s, allow_cut=True)
            log = (work / "packets").read_text()
            break
    rows = [tuple(map(int, row)) for row in re.findall(r"(?m)^\d,[^,]*, *(-?\d+), *(\d+), *(\d+)", log)]
    sizes, shown, seconds = [size for *_, size in rows[first:last]], sorted(rows)[first:last], None
    tick = re.search(r"#tb 0: (\S+)", log)
    if shown and tick and stream.fps and min(rows)[0] > _NO_TIME:
        taken = float(Fraction(tick[1])) * (shown[-1][0] + shown[-1][1] - shown[0][0])
        seconds = taken if abs(taken * stream.fps - len(sizes)) > max(1, 0.02 * len(sizes)) else None
    return _Packets(count=len(sizes), total_bytes=sum(sizes), seconds=seconds)


def _is_coded(video: Video) -> bool:
    return video.path.suffix.lower() not in _UNCODED and not has_picture_suffix(video.path)


def _measured(pair: Pair, context: Context) -> _Rate:
    plan = pairing.plan(pair)
    has_rate = plan.dis.fps or (plan.ref and plan.ref.fps)
    if not has_rate or plan.dis.codec == "rawvideo":
        return _Rate()
    limit = pair.alignment.frame_limit
    timed = own = _packets(pair.dis, plan.dis, pairing.skipped("dis", pair.alignment), limit, context)
    if not own.count:
        return _Rate()
    # An encode may have lost the timing of a reference whose frame rate varies. All its encodes share one reading.
    if not own.seconds and pair.ref and _is_coded(pair.ref):
        part = (plan.stream("ref"), pairing.skipped("ref", pair.alignment), limit)
        key = key_of("packets", context.cache.digest(pair.ref.path), part, context.ffmpeg_sha256)
        timed = context.cache.remembered("pairs", key, _Packets, partial(_packets, pair.ref, *part, context))
    fps = timed.count / timed.seconds if timed.seconds else plan.fps
    return _Rate(kbps=8 * own.total_bytes * fps / own.count / 1000)


def _kbps(row: dict[str, Any], context: Context) -> float | None:
    pair = pair_of(row)
    if not _is_coded(pair.dis):
        return None
    key = key_of("kbps by duration", measure.pair_key(pair, context.cache, context.ffmpeg_sha256))
    return context.cache.remembered("pairs", key, _Rate, lambda: _measured(pair, context)).kbps


def with_kbps(clips: pd.DataFrame, pool: Pool) -> pd.DataFrame:
    """A table's own bitrate stands. A clip that cannot be read gets none here; the run reports it."""
    if "kbps" in clips and clips["kbps"].dtype.kind not in "fi":
        return clips
    kbps = rates.stated_kbps(clips)
    lacking = clips[kbps.isna()]
    found = pool.each([partial(_kbps, row) for row in lacking.to_dict("records")])
    kbps = kbps.fillna(pd.Series([None if isinstance(f, Failure) else f for f in found], lacking.index, dtype=float))
    return clips.assign(kbps=kbps) if kbps.notna().any() else clips
