"""Single frames beside their reference. A video is shown only if it is still the one that was scored."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import pandas as pd

from benchkit import plots
from benchkit.analysis import clips
from benchkit.analysis.comparison import Comparison
from benchkit.analysis.study import Analysis
from benchkit.data.corpus import pair_of
from benchkit.errors import BenchkitError, RefusedError, explain
from benchkit.reporting import markup
from benchkit.reporting.figures import drawn
from benchkit.reporting.markup import Html, note, nothing, tag
from benchkit.schema import Pair
from benchkit.scoring.worst import differences
from benchkit.system.cache import Cache, default_folder
from benchkit.video import pairing, stills
from benchkit.wording import printable

_CLIPS = 4
_CROP = (224, 126)
_AHEAD = 12  # Reaching a frame means decoding all before it, so its neighbours are fetched with it.


@contextlib.contextmanager
def _cache(comparison: Comparison) -> Iterator[Cache]:
    """Looking at a run must not make its old cache folder anew."""
    folder = comparison.options.cache_dir or default_folder()
    if folder.is_dir():
        yield Cache.at(folder)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            yield Cache.at(temporary)


def _scored_pair(comparison: Comparison, row: int, cache: Cache) -> Pair:
    pair, info = pair_of(comparison.sample.clips.loc[row].to_dict()), comparison.run.info
    for video in pairing.sides(pair).values():
        path = video.path
        if digest := info.digests.get(printable(path)):
            is_same = cache.digest(path) == digest
        else:  # A run from before hashes were kept
            changed = datetime.fromtimestamp(path.stat().st_ctime, UTC)
            is_same = f"{changed:%Y-%m-%d %H:%M}" <= (info.scored_at or "")[:16]
        if not is_same:
            raise RefusedError(f"{path.name} has changed since it was scored, so it is not what these scores are of.")
    return pair


def side_by_side(comparison: Comparison, row: int, frame: int, *, whole: bool, until: int = 0) -> Html:
    """The reference and the distorted frame, cropped where they differ most. `until` is the clip's last frame."""
    first = frame - frame % _AHEAD
    wanted: Sequence[int] = range(first, min(until + 1, first + _AHEAD)) if until else [frame]
    try:
        with _cache(comparison) as cache:
            pair = _scored_pair(comparison, row, cache)
            found = {side: stills.files(pair, side, wanted, cache)[wanted.index(frame)] for side in pairing.sides(pair)}
            pixels = {side: stills.read(path) for side, path in reversed(found.items())}
    except (BenchkitError, OSError) as error:
        return note(f"No picture can be shown. {explain(error)}")
    window = stills.most_changed(pixels.get("ref", pixels["dis"]), pixels["dis"], *_CROP)
    named = {
        f"{'Reference' if side == 'ref' else 'Distorted'}, frame {frame}": picture for side, picture in pixels.items()
    }
    shown = [markup.captioned(markup.picture(picture, text, 448), text) for text, picture in named.items() if whole]
    for text, picture in named.items():
        shown.append(
            markup.captioned(markup.picture(picture[window], f"{text}, crop", 448, exact=True), f"{text}, crop")
        )
    if whole and "ref" in pixels:
        shown.append(note(" ".join(differences(pixels["ref"], pixels["dis"]))))
    return markup.join(shown)


def worst_frames(comparison: Comparison, row: int, n: int) -> pd.DataFrame:
    """By the target if it scores frames, else by the best competitor that does."""
    sample, own = comparison.sample, comparison.frames[comparison.frames["row"] == row]
    scored = set(own["competitor"])
    key = next((key for key in (sample.target, *comparison.in_order) if key in scored), None)
    own = own[own["competitor"] == key]
    return own.sort_values("score", ascending=sample.signs.get(key or "", sample.target_sign) > 0, kind="stable").head(
        n
    )


def worst(comparison: Comparison, row: int, n: int = 3) -> Html:
    found = worst_frames(comparison, row, n)
    if found.empty:
        return note("No predictor gave scores for this clip's frames.")
    return markup.join(
        tag(
            "div",
            tag("h4", f"Frame {r.frame}: {r.competitor} {r.score:.4g}"),
            side_by_side(comparison, row, r.frame, whole=True),
        )
        for r in found.itertuples()
    )


def crops(analysis: Analysis, n: int = _CLIPS) -> Html:
    """For the clips of `Analysis.disagreements`: where the worst frame differs most from the reference."""
    parts = []
    for comparison in analysis.comparisons:
        for row, clip in clips.disagreements(comparison, n)["clip"].items() if not analysis.run.is_imported else ():
            frame = int(next(iter(worst_frames(comparison, row, 1)["frame"]), 0))
            parts.append(tag("div", tag("h4", clip), side_by_side(comparison, row, frame, whole=False), kind="crops"))
    return markup.join(parts) if parts else nothing("There are no pictures to show.")


def trace(analysis: Analysis, clip: str, dataset: str | None = None) -> Html:
    if not (analysis.run.frames["clip"] == clip).any():
        return note("This clip has no per-frame scores.")
    return drawn(lambda: plots.traces(analysis, clip=clip, dataset=dataset), f"Per-frame scores of {clip}")


def traces(analysis: Analysis) -> Html:
    """For the first release's notebooks: `plots.traces` of the clips on which the predictors disagree most."""
    if analysis.run.frames.empty:
        return nothing("There are no per-frame scores.")
    disputed = analysis.disagreements(2)
    shown = disputed if len(disputed) else analysis.scores.head(1)
    return markup.join(
        trace(analysis, row.clip, row.dataset if len(analysis.comparisons) > 1 else None) for row in shown.itertuples()
    )


def disagreements(analysis: Analysis) -> Html:
    """For the first release's notebooks: `Analysis.disagreements` and their `crops`."""
    found = analysis.disagreements(_CLIPS)
    if found.empty:
        return nothing("There is nothing to show: too few scores can be compared.")
    rows = [
        (r.clip, f"{r.truth:.4g}", f"{r.low:.4g} ({r.low_by})", f"{r.high:.4g} ({r.high_by})")
        for r in found.itertuples()
    ]
    table = markup.table(["Clip", "Target", "Lowest prediction", "Highest prediction"], rows)
    return table if analysis.run.is_imported else markup.join([table, crops(analysis)])
