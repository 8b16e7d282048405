"""Bringing two videos to one format, frame by frame, and what their headers say against doing so."""

import re
from collections.abc import Iterator

from benchkit.errors import RefusedError
from benchkit.schema import ROLES, Alignment, Pair, Plan, Side, Stream, Video
from benchkit.video import colour
from benchkit.video.formats import Sampling, depth_of, is_grey, is_rgb
from benchkit.video.probe import probe

# Part of every cache key, so raising it reruns every job. For a change to one metric, raise `Metric.revision`.
RECIPE_VERSION = 1
# Of the checks. Raising it checks every pair again, and reruns the jobs of those that are then read otherwise.
REVISION = 2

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
    warnings = list(_settle_crop(streams))
    dis, ref, alignment = streams["dis"], streams.get("ref"), pair.alignment
    lead = ref or dis
    sampling, colour_range, rgb_matrix = colour.common_format(streams)
    width, height = alignment.quality_width or lead.width, alignment.quality_height or lead.height
    if min(width, height) < _SMALLEST_SIDE:
        raise RefusedError(
            f"The frames are too small: {width}x{height}, and each side must be over "
            f"{_SMALLEST_SIDE - 1} pixels. libvmaf crashes or is unreliable at this size."
        )
    if ref:
        warnings += [*_shape_warnings(dis, ref), *_tag_warnings(dis, ref)]
    if hdr := HDR.get(lead.transfer or "") or HDR.get(dis.transfer or ""):
        if dis.transfer and lead.transfer and dis.transfer != lead.transfer:
            raise RefusedError(
                f"HDR ({hdr}) against another transfer function: the distorted clip is {dis.transfer} and "
                f"the reference {lead.transfer}. Their sample values cannot be compared."
            )
        warnings.append(f"The video is HDR ({hdr}). Its samples were scored as they are, by metrics made for SDR.")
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
        pixfmt=sampling.pixfmt,
        fps=lead.fps or dis.fps or 24.0,
        range=colour_range,
        warnings=tuple(warnings),
        rgb_matrix=rgb_matrix,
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
        for step in _steps(video, streams[side], planned, alignment.resampling_type)
    ]
    if offset := alignment.frame_offset:
        role = ROLES["ref" if offset > 0 else "dis"]
        conversions.append(f"{role}: first {abs(offset)} skipped (frame offset {offset})")
    if alignment.frame_limit:
        conversions.append(f"at most {alignment.frame_limit} frames scored (frame limit)")
    return planned.model_copy(update={"conversions": tuple(conversions)})


def _settle_crop(streams: dict[Side, Stream]) -> Iterator[str]:
    """A container may crop its video, and encoders differ in whether they heed that. The other side shows which.

    Where the crop is to be ignored, this puts the uncropped stream into `streams`.
    """
    sizes = {_size(stream) for stream in streams.values()}
    for side, stream in streams.items():
        if stream.stored_size and len(sizes) > 1:
            width, height = stream.stored_size
            fact = f"The container of the {ROLES[side]} asks for a crop from {width}x{height} to {_size(stream)}"
            if f"{width}x{height}" in sizes:
                streams[side] = stream.model_copy(update={"width": width, "height": height, "crop_ignored": True})
                yield f"{fact}, but the other video has the uncropped size. The stored pixels were compared."
            else:
                yield f"{fact}, which was applied. If the other video shows the uncropped picture, the score is wrong."
            return


def _shape_warnings(dis: Stream, ref: Stream) -> Iterator[str]:
    """One must be a scaled copy of the other, allowing for rounding to even sizes, even one side up and one down."""
    pixels_apart = max(abs(dis.width - ref.width), abs(dis.height - ref.height))
    leeway = 2 / min(max(dis.width, dis.height), max(ref.width, ref.height))
    aspect_ratios = dis.width / dis.height / (ref.width / ref.height)
    is_stored_alike = pixels_apart <= 1 or abs(aspect_ratios - 1) < leeway
    is_shown_alike = (pixels_apart <= 1 and dis.sar == ref.sar) or abs(aspect_ratios * dis.sar / ref.sar - 1) < leeway
    if not is_shown_alike:
        of_dis, of_ref = (f"{_size(side)} (aspect {side.width / side.height * side.sar:.3f})" for side in (dis, ref))
        shapes = f"the distorted clip is {of_dis} and the reference {of_ref}"
        if not is_stored_alike:
            raise RefusedError(
                f"The aspect ratios differ: {shapes}. "
                "One was cropped, padded or rotated, and stretching it would be wrong."
            )
        yield f"The pixel aspect tags differ: {shapes}. The stored pixels were compared."
    elif 0 < pixels_apart <= 2:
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


def _steps(video: Video, stream: Stream, plan: Plan, scaler: str) -> Iterator[str]:
    """How one side is read and converted, in words."""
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
    common = Sampling.of(plan.pixfmt)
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
