"""An encode's bitrate, from its video packets alone, so that a bare bitstream and an MP4 compare fairly."""

import contextlib
import re
from functools import partial
from typing import Any

import pandas as pd

from benchkit.schema import Pair, Record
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


class _Rate(Record):
    kbps: float | None = None


def _measured(pair: Pair, context: Context) -> _Rate:
    plan, sizes = pairing.plan(pair), []
    has_rate = plan.dis.fps or (plan.ref and plan.ref.fps)
    if not has_rate or plan.dis.codec == "rawvideo":
        return _Rate()
    first, count = pairing.skipped("dis", pair.alignment), pair.alignment.frame_limit
    limit = f"-frames:v {first + count}" if count else ""
    # The filters that drop headers are stricter than a decoder, so the packets may have to be taken whole.
    for filters in (_WITHOUT_HEADERS.get(plan.dis.codec, "null"), "null"):
        with context.cache.scratch() as work, contextlib.suppress(ffmpeg.FfmpegError):
            output = f"-map 0:V:{plan.dis.index} -c copy -bsf:v {filters} {limit} -f framecrc packets".split()
            ffmpeg.run(ffmpeg.input_args(pair.dis) + output, cwd=work, timeout_s=context.timeout_s, allow_cut=True)
            sizes = re.findall(r"(?m)^\d(?:[^,]*,){4} *(\d+)", (work / "packets").read_text())[first:]
            break
    return _Rate(kbps=8 * sum(map(int, sizes)) * plan.fps / len(sizes) / 1000 if sizes else None)


def _kbps(row: dict[str, Any], context: Context) -> float | None:
    pair = pair_of(row)
    if pair.dis.path.suffix.lower() in _UNCODED or has_picture_suffix(pair.dis.path):
        return None
    key = key_of("kbps", measure.pair_key(pair, context.cache, context.ffmpeg_sha256))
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
