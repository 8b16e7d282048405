"""An encode's bitrate, from its video packets alone, so that a bare bitstream and an MP4 compare fairly."""

import contextlib
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchkit.data.corpus import pair_of
from benchkit.schema import Pair, Plan, Record
from benchkit.system.cache import key_of
from benchkit.tabular import rates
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
    kbps: float | None


def _packet_sizes(pair: Pair, plan: Plan, filters: str, work: Path, context: Context) -> list[int]:
    first, count = pairing.skipped("dis", pair.alignment), pair.alignment.frame_limit
    limit = ["-frames:v", str(first + count)] if count else []
    output = ["-map", f"0:V:{plan.dis.index}", "-c", "copy", "-bsf:v", filters, *limit, "-f", "framecrc", "packets"]
    ffmpeg.run([*ffmpeg.input_args(pair.dis), *output], cwd=work, timeout_s=context.timeout_s, allow_cut=True)
    lines = [line for line in (work / "packets").read_text().splitlines() if not line.startswith("#")]
    return [int(line.split(",")[4]) for line in lines[first:]]


def _measured(pair: Pair, context: Context) -> float | None:
    plan = pairing.plan(pair)
    has_rate = plan.dis.fps or (plan.ref and plan.ref.fps)
    if not has_rate or plan.dis.codec == "rawvideo":
        return None
    with context.cache.scratch() as work:
        for filters in dict.fromkeys([_WITHOUT_HEADERS.get(plan.dis.codec, "null"), "null"]):
            with contextlib.suppress(ffmpeg.FfmpegError):  # The filters are stricter than a decoder.
                sizes = _packet_sizes(pair, plan, filters, work, context)
                return 8 * sum(sizes) * plan.fps / len(sizes) / 1000 if sizes else None
    return None


def _kbps(row: dict[str, Any], context: Context) -> float | None:
    pair = pair_of(row)
    if pair.dis.path.suffix.lower() in _UNCODED or has_picture_suffix(pair.dis.path):
        return None
    key = key_of("kbps", measure.pair_key(pair, context.cache, context.ffmpeg_sha256))
    return context.cache.remembered("pairs", key, _Rate, lambda: _Rate(kbps=_measured(pair, context))).kbps


def with_kbps(clips: pd.DataFrame, pool: Pool) -> pd.DataFrame:
    """A table's own bitrate stands. A clip that cannot be read gets none here; the run reports it."""
    if "kbps" in clips and clips["kbps"].dtype.kind not in "fi":
        return clips
    kbps = rates.stated_kbps(clips)
    lacking = clips[kbps.isna()]
    found = pool.each([partial(_kbps, row) for row in lacking.to_dict("records")])
    kbps = kbps.fillna(pd.Series([None if isinstance(f, Failure) else f for f in found], lacking.index, dtype=float))
    return clips.assign(kbps=kbps) if kbps.notna().any() else clips
