"""Between YUV, RGB and grey. Every predictor that wants RGB gets it by `to_rgb`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from benchkit.errors import RefusedError
from benchkit.schema import Plan, Stream
from benchkit.video.formats import Sampling, depth_of, is_grey, is_rgb

Side = Literal["dis", "ref"]

# ffmpeg's quicker defaults move SSIMULACRA 2 by three points.
ACCURATE = "accurate_rnd+full_chroma_int"
UNTAGGED_MATRIX = "bt709"
# Part of the identity of every predictor that is given RGB.
RGB_RECIPE = f"bicubic+{ACCURATE}; untagged video as {UNTAGGED_MATRIX}; white at full scale"
_MATRICES = ("bt709", "smpte170m", "bt470bg", "bt2020nc", "fcc", "smpte240m")


@dataclass(frozen=True)
class Common:
    """The YUV format in which a pair is compared. `rgb_matrix` converts a side that is RGB."""

    sampling: Sampling
    range: Literal["tv", "pc"]
    rgb_matrix: str | None = None


def common_format(streams: Mapping[str, Stream]) -> Common:
    """`streams` has the distorted clip, then any reference, under their roles. Refuses what would be a guess."""
    yuv = {role: s for role, s in streams.items() if not is_rgb(s.pixfmt) and not is_grey(s.pixfmt)}
    samplings = [Sampling.of(stream.pixfmt, role) for role, stream in yuv.items()]
    depths = [Sampling("420", depth_of(stream.pixfmt)) for stream in streams.values()]
    rgb = [role for role, stream in streams.items() if is_rgb(stream.pixfmt)]
    for role, stream in streams.items():
        if stream.untagged_range and not all(other.untagged_range for other in streams.values()):
            raise RefusedError(
                f"The {role} is grey ({stream.pixfmt}) with no range tag, so a score would depend on a guess. "
                "Tag it, or use the YUV frames that the encoder was given."
            )
    if len(rgb) == len(streams):
        # What picture studies use. Both sides get the same, so neither is favoured.
        return Common(Sampling.holding(Sampling("444", 8), *depths), "tv", "smpte170m")
    if not rgb:
        return Common(Sampling.holding(*samplings, *depths), list(streams.values())[-1].range)
    other = next(stream for role, stream in streams.items() if role not in rgb)
    if other.matrix not in _MATRICES:
        raise RefusedError(
            f"The {rgb[0]} is RGB ({streams[rgb[0]].pixfmt}), and the other video's tags name no colour matrix to "
            "convert it by. Tag that video, or use the YUV frames that the encoder was given."
        )
    return Common(Sampling.holding(*samplings, *depths), other.range, other.matrix)


def to_common(stream: Stream, plan: Plan, scaler: str) -> str:
    """The filters that bring one side to the plan's size and format.

    The matrix tag is dropped because ffmpeg otherwise converts samples when only one side has it.
    """
    untag = "setparams=colorspace=unknown"
    if (stream.transfer or "").startswith("log"):
        untag += ":color_trc=unknown"  # The scaler refuses these, although it has no use for them.
    scale = f"scale={plan.width}:{plan.height}:flags={scaler}"
    if is_rgb(stream.pixfmt):
        convert = f"{scale}+{ACCURATE}:out_color_matrix={plan.rgb_matrix}:out_range={plan.range}"
        return f"{convert},format={plan.pixfmt},{untag}"
    # The scaler takes all grey for full range, so its samples are first copied into YUV as they are.
    as_yuv = f"scale=in_range=pc:out_range=pc,format={plan.pixfmt}," if is_grey(stream.pixfmt) else ""
    return f"{untag},{as_yuv}{scale}:in_range={stream.range}:out_range={plan.range},format={plan.pixfmt}"


def is_plain_untagged(plan: Plan) -> bool:
    """Whether it is ordinary YUV video whose tags say nothing of how to convert it to RGB."""
    has_even_sides = plan.width % 2 == plan.height % 2 == 0
    return not plan.matrix and plan.range == "tv" and has_even_sides and Sampling.of(plan.pixfmt).depth in (8, 10)


def _matrix(side: Side, plan: Plan) -> str:
    matrix = plan.stream(side).matrix or plan.matrix or UNTAGGED_MATRIX
    if matrix not in _MATRICES:
        raise RefusedError(f"The colour matrix {matrix} cannot be converted to RGB.")
    return matrix


def to_rgb(side: Side, plan: Plan, scaler: str, pixfmt: str) -> str:
    """The filters that bring one side to RGB at the plan's size. A side that is RGB takes no trip through YUV."""
    stream = plan.stream(side)
    # A PNG would carry the tags on, and some tools then convert once more.
    finish = f"format={pixfmt},setparams=color_primaries=unknown:color_trc=unknown"
    if is_rgb(stream.pixfmt):
        return f"scale={plan.width}:{plan.height}:flags={scaler}+{ACCURATE},{finish}"
    convert = f"scale=in_color_matrix={_matrix(side, plan)}:in_range={plan.range}:flags=bicubic+{ACCURATE}"
    stretch = f",{_white_to_full_scale(plan)}" if pixfmt == "rgb48le" else ""
    return f"{to_common(stream, plan, scaler)},{convert},{finish}{stretch}"


def _white_to_full_scale(plan: Plan) -> str:
    """The scaler makes 16-bit RGB by shifting bits, which leaves white up to 0.4% short of 65535."""
    depth = 8 if plan.range == "tv" else Sampling.of(plan.pixfmt).depth
    white = (2**depth - 1) << (16 - depth)
    return "lutrgb=" + ":".join(f"{channel}=val*65535/{white}+0.5" for channel in "rgb")


def rgb_steps(side: Side, plan: Plan, depth: int) -> str:
    """What `to_rgb` does, in words."""
    if is_rgb(plan.stream(side).pixfmt):
        return f"given as its own RGB at {depth} bits, not through YUV"
    matrix = _matrix(side, plan) + ("" if plan.matrix else " (assumed: it has no tag)")
    return f"converted to {depth}-bit RGB by {matrix}, from {'full' if plan.range == 'pc' else 'limited'} range"
