"""The lowest-scoring frames of a clip, each with its picture and what was measured in it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchkit.errors import InputError
from benchkit.schema import Record
from benchkit.scoring.pair import PairScore, Provenance
from benchkit.system.cache import Cache
from benchkit.video import stills

MOST = 32
_FEATURES = {"adm2": "Detail kept (ADM)", "vif_scale0": "Fine texture kept (VIF)", "motion2": "Motion"}
_PLACES = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))


class WorstFrame(Record):
    frame_index: int
    vmaf: float
    png: Path
    description: str


class WorstFrames(Provenance):
    frames: list[WorstFrame]


def worst_frames(scored: PairScore, n: int, cache: Cache) -> WorstFrames:
    """The `n` frames with the lowest VMAF, worst first. The PNGs stay in the cache until it is pruned."""
    if not 1 <= n <= MOST:
        raise InputError(f"n must be from 1 to {MOST}, not {n}.")
    series = {
        name: np.array([frame.metrics.get(name) for frame in scored.frames], float) for name in scored.frames[0].metrics
    }
    vmaf = series["vmaf"]
    worst = vmaf.argsort(kind="stable")[:n].tolist()
    refs, pictures = (stills.files(scored.videos, side, worst, cache) for side in ("ref", "dis"))
    frames = []
    for index, ref, dis in zip(worst, refs, pictures, strict=True):
        sentences = [f"VMAF {vmaf[index]:.1f}, against a median of {np.median(vmaf):.1f} in this clip."]
        sentences += differences(stills.read(ref), stills.read(dis))
        for name, values in series.items():
            label = _FEATURES.get(name.removeprefix("integer_").partition("_egl")[0])
            if label and np.isfinite(values[index]):
                sentences.append(f"{label} is {values[index]:.2f} (clip median {np.nanmedian(values):.2f}).")
        frames.append(WorstFrame(frame_index=index, vmaf=vmaf[index], png=dis, description=" ".join(sentences)))
    return WorstFrames.model_validate(dict(scored) | {"frames": frames})


def differences(ref: stills.Picture, dis: stills.Picture) -> Iterator[str]:
    """What can be measured in the two pictures, in sentences."""
    before, after = stills.luma(ref), stills.luma(dis)
    error = np.mean((before - after) ** 2)
    if error == 0:
        yield "The picture is identical to the reference."
        return
    height, width = before.shape
    rows, columns = stills.most_changed(ref, dis, width // 4, height // 4)
    place = _PLACES[3 * (rows.start + rows.stop) // (2 * height)][3 * (columns.start + columns.stop) // (2 * width)]
    yield f"Luma differs from the reference by {np.sqrt(error):.1f} of 255 levels (RMS), most at the {place}."
    edges_before, edges_after = (abs(np.diff(plane)).mean() for plane in (before, after))
    if edges_before > 0.1:
        ratio = edges_after / edges_before
        look = ": it is blurrier" if ratio < 0.9 else ": it has added noise or edges" if ratio > 1.1 else ""
        yield f"Its edge strength is {ratio:.0%} of the reference's{look}."
