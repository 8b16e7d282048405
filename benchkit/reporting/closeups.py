"""Pictures of the footage. A scored video is shown only if it is still the one that was scored."""

import base64
import io

import pandas as pd
from PIL import Image

from benchkit.analysis.analysis import Analysis
from benchkit.corpora import previews
from benchkit.errors import BenchkitError, RefusedError, explain
from benchkit.options import Options
from benchkit.reporting.blocks import Block, Blocks
from benchkit.store.corpus import Corpus, pair_of
from benchkit.system.cache import Cache
from benchkit.video import pairing, stills
from benchkit.wording import printable
from benchkit.workers.pool import open_pool

_CROP = (224, 126)
_THUMBNAIL = (240, 240)


def _address(image: Image.Image, kind: str) -> str:
    data = io.BytesIO()
    image.save(data, kind)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"


def sources(corpus: Corpus) -> pd.DataFrame:
    """`source`, `png`, `si` and `ti` of up to 48 sources: a first frame, and the most detail and motion.

    Examples
    --------
    >>> plots.information(notebook.sources(corpus))
    """
    with open_pool(Options.of(cache_dir=corpus.info.options.get("cache_dir"))) as pool:
        return previews.previews(corpus, pool)


def thumbnails(sources: pd.DataFrame) -> Blocks:
    """Of the rows of `sources`.

    Examples
    --------
    >>> notebook.thumbnails(notebook.sources(corpus))
    """
    pictures = {}
    for row in sources.itertuples():
        image = Image.fromarray(stills.read(row.png))
        image.thumbnail(_THUMBNAIL)
        pictures[row.source] = _address(image, "jpeg")
    return Blocks([Block("thumbnails", pictures=pictures)])


def closeup(analysis: Analysis, clip: str, frame: int, dataset: str | None = None) -> Blocks:
    """A frame beside its reference, cropped where they differ most. Nothing, for scores that came with no video.

    Examples
    --------
    >>> notebook.closeup(analysis, "park_crf40", frame=12)
    """
    run, folder = analysis.run, analysis.options.cache_dir
    if run.is_imported:
        return Blocks()
    named = run.corpus.clips[run.corpus.clips["clip"] == clip].to_dict("records")
    row = next(row for row in named if dataset in (None, row.get("dataset")))
    cache = Cache.at(folder if folder and folder.is_dir() else None)  # A look must not make an old cache folder anew.
    try:
        pair, pixels = pair_of(row), {}
        for side, video in pairing.sides(pair).items():
            if cache.digest(video.path) != run.info.digests.get(printable(video.path)):
                raise RefusedError(f"{video.path.name} may have changed since it was scored.")
            pixels[side] = stills.read(stills.files(pair, side, [frame], cache)[0])
    except (BenchkitError, OSError) as error:
        return Blocks([Block("note", f"No picture can be shown. {explain(error)}")])
    window = stills.most_changed(pixels.get("ref", pixels["dis"]), pixels["dis"], *_CROP)
    captions = {"ref": f"Reference, frame {frame}", "dis": f"{clip}, frame {frame}"}
    crops = {captions[side]: _address(Image.fromarray(pixels[side][window]), "png") for side in reversed(pixels)}
    return Blocks([Block("closeups", pictures=crops)])
