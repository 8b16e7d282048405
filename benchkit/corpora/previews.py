"""A look at each source: a thumbnail, and its spatial and temporal information (ITU-T P.910)."""

import re
from functools import partial
from pathlib import Path

import pandas as pd

from benchkit.errors import ToolError
from benchkit.schema import Alignment, Pair, Record
from benchkit.store.corpus import Corpus, pair_of, sources_of
from benchkit.system.cache import key_of
from benchkit.video import decoding, ffmpeg, pairing, stills
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

FRAMES = 24
MOST_SOURCES = 48


class _Information(Record):
    si: float
    ti: float


def _measured(pair: Pair, context: Context) -> _Information:
    plan = pairing.plan(pair)
    graph = f"{decoding.pad(0, plan.dis)}{pairing.chain('dis', plan, pair.alignment)},siti,metadata=print:file=log"
    with context.cache.scratch() as work:
        inputs = decoding.input_args(pair.dis, "dis", plan, work)
        args = [*inputs, "-filter_complex", graph, *ffmpeg.EVERY_FRAME, *ffmpeg.DISCARD]
        ffmpeg.run(args, cwd=work, timeout_s=context.timeout_s, allow_cut=True)
        log = (work / "log").read_text()
    series = {name: re.findall(rf"lavfi.siti.{name}=([\d.]+)", log) for name in ("si", "ti")}
    if not all(series.values()):
        raise ToolError("ffmpeg's siti filter gave no values.")
    return _Information(**{name: max(map(float, values)) for name, values in series.items()})


def _preview(row: dict[str, object], context: Context) -> tuple[Path, _Information]:
    cache = context.cache
    given = pair_of(row | {"dis": row["ref"]} if pd.isna(row["dis"]) else row)
    pair = Pair(dis=given.ref or given.dis, alignment=Alignment(frame_limit=FRAMES))
    key = key_of("siti", stills.pair_key(pair, cache))
    information = cache.remembered("pairs", key, _Information, lambda: _measured(pair, context))
    return stills.files(pair, "dis", [0], cache)[0], information


def previews(corpus: Corpus, pool: Pool) -> pd.DataFrame:
    """`source`, `png`, `si` and `ti` for the first sources that can be read; the run reports the others."""
    clips = corpus.clips.assign(source=sources_of(corpus.clips))
    rows = clips.drop_duplicates("source").head(MOST_SOURCES).to_dict("records")
    made = zip(rows, pool.each([partial(_preview, row) for row in rows]), strict=True)
    found = [(row["source"], got[0], got[1].si, got[1].ti) for row, got in made if not isinstance(got, Failure)]
    return pd.DataFrame(found, columns=["source", "png", "si", "ti"])
