"""The lowest-scoring frames of a clip, each with its picture and what was measured in it."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchkit.errors import InputError
from benchkit.schema import Pair, Record
from benchkit.scoring.pair import Frame, PairScore, Provenance
from benchkit.system.cache import Cache
from benchkit.video import stills

MOST = 32
_FEATURES = {"adm2": "detail kept (ADM)", "vif_scale0": "fine texture kept (VIF)", "motion2": "motion"}
_PLACES = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))


class WorstFrame(Record):
    frame_index: int
    vmaf: float
    png: Path
    description: str


class WorstFrames(Provenance):
    frames: list[WorstFrame]

    @classmethod
    def of(cls, pair: Pair, scored: PairScore, n: int, cache: Cache) -> "WorstFrames":
        about = {name: getattr(scored, name) for name in Provenance.model_fields}
        return cls(**about, frames=worst_frames(pair, scored.frames, n, cache))


def worst_frames(pair: Pair, frames: Sequence[Frame], n: int, cache: Cache) -> list[WorstFrame]:
    """The `n` frames with the lowest VMAF, worst first. The PNGs stay in the cache until it is pruned."""
    if not 1 <= n <= MOST:
        raise InputError(f"n must be from 1 to {MOST}, not {n}.")
    scored = [(vmaf, frame) for frame in frames if (vmaf := frame.metrics.get("vmaf")) is not None]
    worst = sorted(scored, key=lambda entry: entry[0])[:n]
    numbers = [frame.frameNum for _, frame in worst]
    pictures = zip(stills.files(pair, "ref", numbers, cache), stills.files(pair, "dis", numbers, cache), strict=True)
    median = np.median([vmaf for vmaf, _ in scored])
    described = []
    for (vmaf, frame), (ref, dis) in zip(worst, pictures, strict=True):
        sentences = [f"VMAF {vmaf:.1f}, against a median of {median:.1f} in this clip."]
        sentences += [*differences(stills.read(ref), stills.read(dis)), *_features(frame, frames)]
        described.append(WorstFrame(frame_index=frame.frameNum, vmaf=vmaf, png=dis, description=" ".join(sentences)))
    return described


def differences(ref: stills.Picture, dis: stills.Picture) -> Iterator[str]:
    """What can be measured in the two pictures, in sentences."""
    before, after = stills.luma(ref), stills.luma(dis)
    error = float(np.mean((before - after) ** 2))
    if error == 0:
        yield "The picture is identical to the reference."
        return
    height, width = before.shape
    rows, columns = stills.most_changed(ref, dis, width // 4, height // 4)
    place = _PLACES[3 * (rows.start + rows.stop) // (2 * height)][3 * (columns.start + columns.stop) // (2 * width)]
    yield f"Luma differs from the reference by {math.sqrt(error):.1f} of 255 levels (RMS), most at the {place}."
    edges_before, edges_after = (float(np.abs(np.diff(plane)).mean()) for plane in (before, after))
    if edges_before > 0.1:
        ratio = edges_after / edges_before
        look = ": it is blurrier" if ratio < 0.9 else ": it has added noise or edges" if ratio > 1.1 else ""
        yield f"Its edge strength is {ratio:.0%} of the reference's{look}."


def _features(frame: Frame, frames: Sequence[Frame]) -> Iterator[str]:
    for name, value in frame.metrics.items():
        label = _FEATURES.get(name.removeprefix("integer_").partition("_egl")[0])
        if label and value is not None:
            values = [known for other in frames if (known := other.metrics.get(name)) is not None]
            yield f"{label[0].upper()}{label[1:]} is {value:.2f} (clip median {np.median(values):.2f})."
