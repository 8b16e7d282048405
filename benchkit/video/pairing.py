"""Bringing two videos to one format, frame by frame, and what their headers say against doing so."""

import re
from collections.abc import Iterator

from benchkit.errors import RefusedError
from benchkit.schema import Alignment, Pair, Plan, Stream, Video
from benchkit.video import colour
from benchkit.video.colour import Side
from benchkit.video.formats import Sampling, depth_of, is_grey, is_rgb
from benchkit.video.probe import probe

__all__ = ["Side"]

# Part of every cache key, so raising it reruns every job. For a change to one metric, raise `Metric.revision`.
RECIPE_VERSION = 1
# Of the checks. Raising it checks every pair again, and reruns the jobs of those that are then read otherwise.
REVISION = 2

ROLES: dict[Side, str] = {"dis": "distorted clip", "ref": "reference"}

SAME_RATE = "Bring the reference to the distorted clip's rate first, in the way that the encoder did."

_SMALLEST_SIDE = 33
HDR = {"smpte2084": "PQ", "arib-std-b67": "HLG"}
_RANGES = {"tv": "limited", "pc": "full"}
_SAME_MATRIX = {"bt470bg": "smpte170m"}  # Two names for BT.601.


def sides(pair: Pair) -> dict[Side, Video]:
    """The pair's videos in ffmpeg's input order."""
    return {"dis": pair.dis, "ref": pair.ref} if pair.ref else {"dis": pair.dis}


def _size(stream: Stream) -> str:
    return f"{stream.width}x{stream.height}"


def plan(pair: Pair) -> Plan:
    """Decide the conversions, or refuse the pair. Reads only the first frame of each video."""
    streams = {side: probe(video, ROLES[side]) for side, video in sides(pair).items()}
    streams, warnings = _with_crops_settled(streams)
    dis, ref, alignment = streams["dis"], streams.get("ref"), pair.alignment
    lead = ref or dis
    common = colour.common_format({ROLES[side]: stream for side, stream in streams.items()})
    width, height = alignment.quality_width or lead.width, alignment.quality_height or lead.height
    if min(width, height) < _SMALLEST_SIDE:
        raise RefusedError(
            f"The frames are too small: {width}x{height}, and each side must be over "
            f"{_SMALLEST_SIDE - 1} pixels. libvmaf crashes or is unreliable at this size."
        )
    if ref:
        warnings += [*_shape_warnings(dis, ref), *_tag_warnings(dis, ref)]
    warnings += _hdr_warnings(dis, lead)
    warnings += [
        f"The {ROLES[side]} has {stream.other_streams + 1} video streams. The default, of {_size(stream)}, was read."
        for side, stream in streams.items()
        if stream.other_streams
    ]
    planned = Plan(
        dis=dis,
        ref=ref,
        width=width,
        height=height,
        pixfmt=common.sampling.pixfmt,
        fps=lead.fps or dis.fps or 24.0,
        range=common.range,
        warnings=tuple(warnings),
        rgb_matrix=common.rgb_matrix,
        encoded_as=(
            alignment.enc_width or dis.width,
            alignment.enc_height or dis.height,
            alignment.enc_bitdepth or depth_of(dis.pixfmt),
        ),
        revision=REVISION,
    )
    conversions = [
        f"{ROLES[side]}: {step}"
        for side, video in sides(pair).items()
        for step in (*_reading_steps(video, streams[side]), *_conversions(streams[side], planned, alignment))
    ]
    return planned.model_copy(update={"conversions": (*conversions, *_alignment_steps(alignment))})


def _with_crops_settled(streams: dict[Side, Stream]) -> tuple[dict[Side, Stream], list[str]]:
    """A container may crop its video, and encoders differ in whether they heed that. The other side shows which."""
    cropped = [side for side, stream in streams.items() if stream.stored_size]
    if len(streams) == 1 or not cropped:
        return streams, []
    if len(cropped) == 2:
        dis, ref = streams["dis"], streams["ref"]
        if (_size(dis), dis.stored_size) == (_size(ref), ref.stored_size):
            return streams, []
    side = cropped[0]
    own, other = streams[side], streams["ref" if side == "dis" else "dis"]
    if _size(own) == _size(other):
        return streams, []
    width, height = own.stored_size or (own.width, own.height)
    stored = own.model_copy(update={"width": width, "height": height, "crop_ignored": True})
    fact = f"The container of the {ROLES[side]} asks for a crop from {_size(stored)} to {_size(own)}"
    if _size(stored) == _size(other):
        warning = f"{fact}, but the other video has the uncropped size. The stored pixels were compared."
        return streams | {side: stored}, [warning]
    return streams, [f"{fact}, which was applied. If the other video shows the uncropped picture, the score is wrong."]


def _same_shape(dis: Stream, ref: Stream, *, displayed: bool) -> bool:
    """Whether one is a scaled copy of the other, allowing for rounding to even sizes."""
    is_evened = max(abs(dis.width - ref.width), abs(dis.height - ref.height)) <= 1  # One side up, and one down
    if is_evened and (dis.sar == ref.sar or not displayed):
        return True
    dis_aspect, ref_aspect = (s.width / s.height * (s.sar if displayed else 1) for s in (dis, ref))
    return abs(dis_aspect / ref_aspect - 1) < 2 / min(max(s.width, s.height) for s in (dis, ref))


def _shape_warnings(dis: Stream, ref: Stream) -> Iterator[str]:
    if not _same_shape(dis, ref, displayed=True):
        shapes = [f"{_size(s)} (aspect {s.width / s.height * s.sar:.3f})" for s in (dis, ref)]
        if not _same_shape(dis, ref, displayed=False):
            raise RefusedError(
                f"The aspect ratios differ: the distorted clip is {shapes[0]} and the reference "
                f"{shapes[1]}. One was cropped, padded or rotated, and stretching it would be wrong."
            )
        yield (
            f"The pixel aspect tags differ: the distorted clip is {shapes[0]} and the reference "
            f"{shapes[1]}. The stored pixels were compared."
        )
    elif 0 < max(abs(dis.width - ref.width), abs(dis.height - ref.height)) <= 2:
        yield (
            f"The sizes nearly match ({_size(dis)} against the reference's {_size(ref)}). The distorted "
            "clip was scaled; if it was really cropped or padded, the score is too low."
        )


def rate_ratio(dis: Stream, ref: Stream) -> float | None:
    """The reference's frames for each of the distorted clip's, if their rates differ."""
    return ref.fps / dis.fps if dis.fps and ref.fps and abs(dis.fps / ref.fps - 1) > 0.005 else None


def rates_in_words(dis: Stream, ref: Stream) -> str:
    return f"The frame rates differ: {dis.fps:.5g} fps against the reference's {ref.fps:.5g} fps."


def matrices_differ(dis: Stream, ref: Stream) -> bool:
    """A missing tag counts as another matrix."""
    return len({_SAME_MATRIX.get(stream.matrix or "", stream.matrix) for stream in (dis, ref)}) > 1


def _tag_warnings(dis: Stream, ref: Stream) -> Iterator[str]:
    if rate_ratio(dis, ref):
        yield f"{rates_in_words(dis, ref)} Frames were paired by position."
    if dis.matrix and ref.matrix and matrices_differ(dis, ref):
        yield (
            f"The colour matrix tags differ: {dis.matrix} against the reference's {ref.matrix}. "
            "The samples were compared unconverted."
        )
    # A quarter turn that was lost changes the shape and is refused; a half turn is invisible in headers.
    if (dis.rotation - ref.rotation) % 360 == 180 or (dis.rotation != ref.rotation and ref.width == ref.height):
        yield (
            f"The rotation flags differ: {dis.rotation} degrees against the reference's {ref.rotation}. "
            "Both were applied; if the encoder dropped the flag without turning the pixels, "
            "the score is wrong."
        )
    if dis.scan != ref.scan:
        yield (
            f"The field orders differ: the distorted clip is {dis.scan} and the reference {ref.scan}. "
            "The score includes the effect of any deinterlacer."
        )


def _hdr_warnings(dis: Stream, ref: Stream) -> Iterator[str]:
    hdr = HDR.get(ref.transfer or "") or HDR.get(dis.transfer or "")
    if not hdr:
        return
    if dis.transfer and ref.transfer and dis.transfer != ref.transfer:
        raise RefusedError(
            f"HDR ({hdr}) against another transfer function: the distorted clip is {dis.transfer} and "
            f"the reference {ref.transfer}. Their sample values cannot be compared."
        )
    yield f"The video is HDR ({hdr}). Its samples were scored as they are, by metrics made for SDR."


def changed_midway(changes: list[tuple[str, str]]) -> dict[str, str]:
    """What changes, in words. A new size, as in adaptive streaming, is scaled rightly, and is not among them."""
    found = {}
    for change in changes:
        first, later = (dict(re.findall(r"(\w+): (\S+)", frame)) for frame in change)
        (w, h), (new_w, new_h) = ((int(frame["w"]), int(frame["h"])) for frame in (first, later))
        if abs(w * new_h / (h * new_w) - 1) > 0.02:
            found["shape"] = f"from {w}x{h} to {new_w}x{new_h}"
        for name, label in (("range", "range"), ("csp", "colour matrix")):
            if len({frame.get(name, "").replace("unknown", "tv") for frame in (first, later)}) > 1:
                found[label] = f"from {first[name]} to {later[name]}"
    return {
        what: f"A video changes its {what}, {how}, midway. All its frames are read like the first one."
        for what, how in found.items()
    }


def _reading_steps(video: Video, stream: Stream) -> Iterator[str]:
    if video.raw and video.raw.assumed:
        values = {"pixfmt": "8-bit yuv420p", "fps": "24 fps"}
        yield f"raw, assumed {' and '.join(values[field] for field in video.raw.assumed)} (not stated)"
    if stream.is_picture:
        yield ", ".join(["a picture, read as 8-bit RGB", *(stream.picture_steps or ())])
    if stream.index:
        yield f"video stream {stream.index + 1} read"
    if stream.stored_size:
        yield f"its container's crop {'ignored' if stream.crop_ignored else 'applied'}"
    if stream.rotation:
        yield f"rotated by its flag of {stream.rotation} degrees"


def _conversions(stream: Stream, plan: Plan, alignment: Alignment) -> Iterator[str]:
    common, scaler = Sampling.of(plan.pixfmt), alignment.resampling_type
    if (stream.width, stream.height) != (plan.width, plan.height):
        yield f"scaled from {_size(stream)} to {plan.width}x{plan.height} ({scaler})"
    if is_rgb(stream.pixfmt):
        yield f"RGB converted to {plan.pixfmt} by {plan.rgb_matrix}, {_RANGES[plan.range]} range"
        return
    if stream.range != plan.range:
        yield f"range converted from {_RANGES[stream.range]} to {_RANGES[plan.range]}"
    if depth_of(stream.pixfmt) != common.depth:
        yield f"depth raised from {depth_of(stream.pixfmt)} to {common.depth} bits"
    if is_grey(stream.pixfmt):
        yield "grey taken as luma, with neutral chroma"
    elif (chroma := Sampling.of(stream.pixfmt).chroma) != common.chroma:
        yield f"chroma upsampled from {':'.join(chroma)} to {':'.join(common.chroma)} ({scaler})"


def _alignment_steps(alignment: Alignment) -> Iterator[str]:
    if offset := alignment.frame_offset:
        yield f"{ROLES['ref' if offset > 0 else 'dis']}: first {abs(offset)} skipped (frame offset {offset})"
    if alignment.frame_limit:
        yield f"at most {alignment.frame_limit} frames scored (frame limit)"


def skipped(side: Side, alignment: Alignment) -> int:
    return max(0, alignment.frame_offset if side == "ref" else -alignment.frame_offset)


def chain(side: Side, plan: Plan, alignment: Alignment, limit: int | None = None, *, rgb: str | None = None) -> str:
    """The filters that number one side's frames and convert them to the plan's format, or to the format `rgb`.

    Frames are numbered because ffmpeg otherwise pairs them by timestamp.
    """
    start, count = skipped(side, alignment), limit or alignment.frame_limit
    end = f":end_frame={start + count}" if count else ""
    trim = f"trim=start_frame={start}{end}," if start or count else ""
    if rgb:
        convert = colour.to_rgb(side, plan, alignment.resampling_type, rgb)
    else:
        convert = colour.to_common(plan.stream(side), plan, alignment.resampling_type)
    return f"{trim}settb=1/25,setpts=N,{convert}"


def paired_frames(dis: int, ref: int, plan: Plan, alignment: Alignment) -> int:
    """How many frames are scored, given how many each side decoded after its skipped ones."""
    if min(dis, ref) == 0:
        raise RefusedError(
            f"No frames to pair: the distorted clip has {dis} and the reference {ref} "
            f"at frame offset {alignment.frame_offset}."
        )
    # An offset between equally long clips leaves that many frames over at the other one's end.
    left_by_offset = dis - ref == alignment.frame_offset
    if dis != ref and not alignment.trim and not left_by_offset:
        where = f" at frame offset {alignment.frame_offset}" if alignment.frame_offset else ""
        where += f" within the limit of {alignment.frame_limit}" if alignment.frame_limit else ""
        fact = f"The frame counts differ: the distorted clip has {dis} frames and the reference {ref}{where}."
        if plan.ref and rate_ratio(plan.dis, plan.ref):
            raise RefusedError(f"{fact} {rates_in_words(plan.dis, plan.ref)} {SAME_RATE}")
        raise RefusedError(
            f"{fact} Frames were dropped or added, or a file is truncated. If you know how they line up, "
            "give --frame-offset or --trim."
        )
    return min(dis, ref)


def workload(stream: Stream, frame_limit: int | None) -> float:
    """Roughly how many pixels a video holds, for starting the long jobs first."""
    frames = stream.claimed_frames or 250
    return stream.width * stream.height * min(frames, frame_limit or frames)
