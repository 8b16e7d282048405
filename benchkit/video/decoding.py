"""Opening a video in ffmpeg as its plan says, and telling damage from a cut between key frames."""

import functools
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchkit.errors import RefusedError
from benchkit.schema import Alignment, Plan, Stream, Video
from benchkit.video import ffmpeg, pairing
from benchkit.video.pairing import Side

_OPENING_FRAMES = 8


def input_args(video: Video, side: Side, plan: Plan, work: Path, threads: int = 1) -> list[str]:
    """ffmpeg's arguments for one side. A picture is decoded into `work` first."""
    stream = plan.stream(side)
    if stream.is_picture:
        from benchkit.video import pictures

        decoded = work / f"{side}.picture"
        pictures.shown(video.path, pairing.ROLES[side])[0].save(decoded, "ppm")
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
        args = [*ffmpeg.input_args(video), "-map", f"0:V:{index}", *limit, *ffmpeg.EVERY_FRAME, "-f", "null", "-"]
        try:
            with tempfile.TemporaryDirectory() as work:
                return ffmpeg.run(args, cwd=Path(work), timeout_s=timeout_s, allow_cut=True).cut_away
        except ffmpeg.FfmpegError as error:
            if not error.exited:
                raise
            raise RefusedError(f"Decoder error in {name}: it is damaged or truncated. ffmpeg: {error.said}") from error

    in_all = complaints(frames)
    if in_all and in_all > complaints(_OPENING_FRAMES):
        raise RefusedError(f"Decoder error in {name}: it is damaged. Frames that others depend on are missing.")
    return in_all > 0


def _refuse_gap(error: ffmpeg.FfmpegError, videos: Mapping[Side, Video]) -> None:
    """A transport stream cannot tell packets that were lost from segments that were joined."""
    if found := re.search(r"in#(\d)/mpegts.*corrupt input packet", error.said):
        side, video = list(videos.items())[int(found[1])]
        raise RefusedError(
            f"The {pairing.ROLES[side]} {video.path.name} has a gap in its packets: it is damaged, or was joined from "
            "segments. If it was only joined, copy it with `ffmpeg -i IN.ts -c copy OUT.mp4`, and score that."
        ) from error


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
    try:
        return ffmpeg.run(args, cwd=work, threads=threads, timeout_s=timeout_s)
    except ffmpeg.FfmpegError as error:
        if error.timed_out:
            raise
        any_cut = False
        for side, video in videos.items():
            stream = plan.stream(side)
            if video.raw or stream.is_picture:
                continue
            name = f"the {pairing.ROLES[side]} {video.path.name}"
            frames = alignment.frame_limit and alignment.frame_limit + pairing.skipped(side, alignment)
            any_cut |= _is_cut(video, stream.index, name, frames, timeout_s, video.path.stat().st_ctime_ns)
        if not any_cut:
            _refuse_gap(error, videos)
            raise
    return ffmpeg.run(args, cwd=work, threads=threads, timeout_s=timeout_s, allow_cut=True)
