"""Opening a video in ffmpeg as its plan says, and telling damage from a cut between key frames."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchkit.errors import RefusedError
from benchkit.schema import ROLES, Alignment, Plan, Side, Stream, Video
from benchkit.system import privacy
from benchkit.video import ffmpeg, pairing

_OPENING_FRAMES = 8


def input_args(video: Video, side: Side, plan: Plan, work: Path, threads: int = 1) -> list[str]:
    """ffmpeg's arguments for one side. A picture is decoded into `work` first."""
    stream = plan.stream(side)
    if stream.is_picture:
        from benchkit.video import pictures

        decoded = work / f"{side}.picture"
        pictures.shown(video.path, ROLES[side])[0].save(decoded, "ppm")
        return ["-f", "ppm_pipe", *ffmpeg.input_args(Video(path=decoded))]
    cropping = ["-apply_cropping", "codec"] if stream.crop_ignored else []
    return [*cropping, *ffmpeg.input_args(video, threads)]


def pad(number: int, stream: Stream) -> str:
    """The label of an input's video in a filter graph. `V` is video that is not cover art."""
    return f"[{number}:V:{stream.index}]"


@functools.lru_cache(maxsize=256)
def _is_cut(video: Video, index: int, name: str, frames: int | None, timeout_s: float | None, _version: int) -> bool:
    """Decode one video alone. Refuses damage, which a missing reference is anywhere but at the very start."""

    def complaints(count: int | None) -> int:
        limit = ["-frames:v", str(count)] if count else []
        args = [*ffmpeg.input_args(video), "-map", f"0:V:{index}", *limit, *ffmpeg.EVERY_FRAME, *ffmpeg.DISCARD]
        try:
            return ffmpeg.run(args, cwd=Path(), timeout_s=timeout_s, allow_cut=True).cut_away
        except ffmpeg.FfmpegError as error:
            if error.done.killed:
                raise
            said = privacy.quoted(error.said)
            raise RefusedError(f"Decoder error in {name}: it is damaged or truncated. ffmpeg: {said}") from error

    in_all = complaints(frames)
    if in_all and in_all > complaints(_OPENING_FRAMES):
        raise RefusedError(f"Decoder error in {name}: it is damaged. Frames that others depend on are missing.")
    return in_all > 0


def run(
    args: Sequence[str],
    videos: Mapping[Side, Video],
    plan: Plan,
    alignment: Alignment,
    work: Path,
    *,
    threads: int = 1,
    timeout_s: float | None = None,
) -> ffmpeg.Ran:
    """Run ffmpeg on videos that have not been checked yet.

    Its messages do not say which input they are about, so after an error each video is decoded alone.
    """
    attempt = functools.partial(ffmpeg.run, args, cwd=work, threads=threads, timeout_s=timeout_s)
    try:
        return attempt()
    except ffmpeg.FfmpegError as error:
        if error.done.timed_out:
            raise
        any_cut, with_gap = False, None
        for number, (side, video) in enumerate(videos.items()):
            stream, name = plan.stream(side), f"{ROLES[side]} {video.path.name}"
            if video.raw or stream.is_picture:
                continue
            frames = alignment.frame_limit and alignment.frame_limit + pairing.skipped(side, alignment)
            any_cut |= _is_cut(video, stream.index, f"the {name}", frames, timeout_s, video.path.stat().st_ctime_ns)
            if re.search(f"in#{number}/mpegts[^|]*corrupt input packet", error.said):
                with_gap = name
        if any_cut:
            return attempt(allow_cut=True)
        if with_gap:  # A transport stream cannot tell packets that were lost from segments that were joined.
            raise RefusedError(
                f"The {with_gap} has a gap in its packets: it is damaged, or was joined from segments. "
                "If it was only joined, copy it with `ffmpeg -i IN.ts -c copy OUT.mp4`, and score that."
            ) from error
        raise
