"""Between YUV, RGB and grey. Every predictor that wants RGB gets it by `to_rgb`."""

from collections.abc import Mapping
from typing import Literal

from benchkit.errors import RefusedError
from benchkit.schema import ROLES, Plan, Side, Stream
from benchkit.video.formats import Sampling, depth_of, is_grey, is_rgb

# ffmpeg's quicker defaults move SSIMULACRA 2 by three points.
ACCURATE = "accurate_rnd+full_chroma_int"
UNTAGGED_MATRIX = "bt709"
# Part of the identity of every predictor that is given RGB.
RGB_RECIPE = f"bicubic+{ACCURATE}; untagged video as {UNTAGGED_MATRIX}; white at full scale"
_MATRICES = ("bt709", "smpte170m", "bt470bg", "bt2020nc", "fcc", "smpte240m")


def common_format(streams: Mapping[Side, Stream]) -> tuple[Sampling, Literal["tv", "pc"], str | None]:
    """The YUV sampling and range in which a pair is compared, and the matrix for a side that is RGB.

    `streams` has the distorted clip, then any reference. Refuses what would be a guess.
    """
    samplings = []
    for side, stream in streams.items():
        if is_rgb(stream.pixfmt) or is_grey(stream.pixfmt):
            samplings.append(Sampling("420", depth_of(stream.pixfmt)))
        else:
            samplings.append(Sampling.of(stream.pixfmt, ROLES[side]))
        if stream.untagged_range and not all(other.untagged_range for other in streams.values()):
            raise RefusedError(
                f"The {ROLES[side]} is grey ({stream.pixfmt}) with no range tag, so a score would depend on a guess. "
                "Tag it, or use the YUV frames that the encoder was given."
            )
    not_rgb = [stream for stream in streams.values() if not is_rgb(stream.pixfmt)]
    if not not_rgb:  # What picture studies use. Both sides get the same, so neither is favoured.
        return Sampling.holding(Sampling("444", 8), *samplings), "tv", "smpte170m"
    lead, matrix = not_rgb[-1], None
    for side, stream in streams.items():
        if is_rgb(stream.pixfmt) and (matrix := lead.matrix) not in _MATRICES:
            raise RefusedError(
                f"The {ROLES[side]} is RGB ({stream.pixfmt}), and the other video's tags name no colour matrix to "
                "convert it by. Tag that video, or use the YUV frames that the encoder was given."
            )
    return Sampling.holding(*samplings), lead.range, matrix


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
    return not plan.matrix and plan.range == "tv" and has_even_sides and depth_of(plan.pixfmt) in (8, 10)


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
    if pixfmt == "rgb48le":  # The scaler makes it by shifting bits, which leaves white up to 0.4% short of 65535.
        depth = 8 if plan.range == "tv" else depth_of(plan.pixfmt)
        stretched = f"val*65535/{(2**depth - 1) << (16 - depth)}+0.5"
        finish += f",lutrgb=r={stretched}:g={stretched}:b={stretched}"
    return f"{to_common(stream, plan, scaler)},{convert},{finish}"


def rgb_steps(side: Side, plan: Plan, depth: int) -> str:
    """What `to_rgb` does, in words."""
    if is_rgb(plan.stream(side).pixfmt):
        return f"given as its own RGB at {depth} bits, not through YUV"
    matrix = _matrix(side, plan) + ("" if plan.matrix else " (assumed: it has no tag)")
    return f"converted to {depth}-bit RGB by {matrix}, from {'full' if plan.range == 'pc' else 'limited'} range"
