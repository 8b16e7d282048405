"""The sections that show single clips: traces, crops and worst frames."""

from collections.abc import Iterator

import pandas as pd

from benchkit.analysis.comparison import Comparison
from benchkit.data.corpus import pair_of
from benchkit.errors import BenchkitError, explain
from benchkit.reporting import markup, plots
from benchkit.reporting.figures import INK, canvas, embed, short
from benchkit.reporting.markup import Html, note, nothing, tag
from benchkit.reporting.results import colours, section
from benchkit.scoring.pair import Frame
from benchkit.scoring.worst import worst_frames
from benchkit.system.cache import Cache
from benchkit.video import stills

_CLIPS = 4
_CROP = (224, 126)
_AHEAD = 12  # Reaching a frame means decoding all before it, so its neighbours are fetched with it.


def frames_of(comparison: Comparison, row: int) -> pd.DataFrame:
    """The per-frame scores of one clip: the target's first, then the competitors' that are compared."""
    own = comparison.frames[comparison.frames["row"] == row]
    return pd.concat(own[own["competitor"] == key] for key in (comparison.sample.target, *comparison.compared))


def trace(comparison: Comparison, row: int, at: int | None = None) -> Html:
    """A panel for each scale, since scores on different scales cannot share an axis."""
    own, about = frames_of(comparison, row), comparison.run.info.competitors
    if own.empty:
        return note("This clip has no per-frame scores.")
    panels = own.groupby([about[key].scale or key for key in own["competitor"]], sort=False)
    clip = comparison.sample.clips.loc[row, "clip"]
    with canvas(0.6 + 1.05 * panels.ngroups) as figure:
        axes = figure.subplots(panels.ngroups, sharex=True, squeeze=False).ravel()
        for ax, (scale, frame) in zip(axes, panels, strict=True):
            plots.traces(frame, colours(comparison), ax).set_ylabel(short(scale, 12))
            if at is not None:
                ax.axvline(at, color=INK, linewidth=0.8)
        axes[0].set_title(short(clip, 90))
        axes[-1].set_xlabel("Frame")
        return embed(figure, f"Per-frame scores of {clip}")


@section
def traces(comparison: Comparison) -> Iterator[Html]:
    if comparison.frames.empty:
        yield nothing("There are no per-frame scores.")
        return
    disputed = comparison.disagreements(_CLIPS).index
    for row in disputed[:2] if len(disputed) else comparison.frames["row"].unique()[:1]:
        yield trace(comparison, row)


def side_by_side(comparison: Comparison, row: int, frame: int, *, whole: bool, until: int = 0) -> Html:
    """The reference and the distorted frame, cropped where they differ most. `until` is the clip's last frame."""
    cache = Cache.at(comparison.options.cache_dir)
    wanted = range(frame - frame % _AHEAD, min(until + 1, frame - frame % _AHEAD + _AHEAD)) if until else [frame]
    try:
        pair = pair_of(comparison.sample.clips.loc[row].to_dict())
        dis = stills.read(stills.files(pair, "dis", wanted, cache)[wanted.index(frame)])
        ref = stills.read(stills.files(pair, "ref", wanted, cache)[wanted.index(frame)]) if pair.ref else None
    except (BenchkitError, OSError) as error:
        return note(f"No picture can be shown. {explain(error)}")
    sides = {"Distorted": dis} if ref is None else {"Reference": ref, "Distorted": dis}
    window = stills.most_changed(dis if ref is None else ref, dis, *_CROP)
    shown = [(f"{role}, frame {frame}", pixels, False) for role, pixels in sides.items() if whole]
    shown += [(f"{role}, frame {frame}, crop", pixels[window], True) for role, pixels in sides.items()]
    return markup.join(
        markup.captioned(markup.picture(pixels, text, 448, exact=exact), text) for text, pixels, exact in shown
    )


def _lowest_frame(comparison: Comparison, row: int) -> int:
    own = frames_of(comparison, row)
    if own.empty:
        return 0
    key = own["competitor"].iloc[0]
    own = own[own["competitor"] == key]
    return int(
        own["frame"].iloc[(own["score"] * comparison.sample.signs.get(key, comparison.sample.target_sign)).argmin()]
    )


@section
def disagreements(comparison: Comparison) -> Iterator[Html]:
    found, target = comparison.disagreements(_CLIPS), comparison.sample.target
    if found.empty:
        return
    rows = [
        (r.clip, f"{r.truth:.4g}", f"{r.low:.4g} ({r.low_by})", f"{r.high:.4g} ({r.high_by})")
        for r in found.itertuples()
    ]
    header = ["Clip", target, "Lowest prediction", "Highest prediction"]
    yield markup.table(header, rows)
    if "dis" in comparison.sample.clips:
        yield note("The crops show the part of each clip's worst frame that differs most from the reference.")
        for row, clip in found["clip"].items():
            crops = side_by_side(comparison, row, _lowest_frame(comparison, row), whole=False)
            yield tag("div", tag("h4", clip), crops, kind="crops")


def worst(comparison: Comparison, row: int, n: int = 3) -> Html:
    """From the stored scores of the `vmaf` wrapper."""
    own = comparison.frames[(comparison.frames["row"] == row) & (comparison.frames["competitor"] == "vmaf")]
    frames = [Frame(frameNum=r.frame, metrics={"vmaf": r.score}) for r in own.itertuples()]
    if not frames:
        return note("The worst frames are found by VMAF, which this run did not compute for the clip.")
    try:
        pair = pair_of(comparison.sample.clips.loc[row].to_dict())
        found = worst_frames(pair, frames, n, Cache.at(comparison.options.cache_dir))
    except (BenchkitError, OSError) as error:
        return note(f"No picture can be shown. {explain(error)}")
    rows = [
        (markup.picture(stills.read(f.png), f"Frame {f.frame_index}", 320), f"Frame {f.frame_index}. {f.description}")
        for f in found
    ]
    return markup.table(["Worst frames", ""], rows, prose=True)
