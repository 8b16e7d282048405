"""Building the corpus that the options ask for."""

import itertools
from pathlib import Path

import pandas as pd

from benchkit.corpora import demo, ladder, layouts
from benchkit.corpora.manifest import Found
from benchkit.data.corpus import Corpus, CorpusInfo, tidy
from benchkit.data.joining import Labels
from benchkit.errors import InputError
from benchkit.options import CORPUS_SOURCES, Options, flag
from benchkit.predictors.registry import Ready
from benchkit.workers.pool import Pool


def _find(options: Options, pool: Pool) -> Found:
    given = [name for name in CORPUS_SOURCES if getattr(options, name)]
    if len(given) > 1 and (options.corpus or options.demo):
        named = " and ".join("CORPUS" if name == "corpus" else flag(name) for name in given)
        raise InputError(f"{named} each name a corpus. Give one of them.")
    found = demo.references(pool) if options.demo else layouts.discover(options)
    if not found.references and (unused := [n for n in ("encoders", "crfs", "heights") if getattr(options, n)]):
        raise InputError(f"{flag(unused[0])} is for a folder of references; this corpus has its own distorted clips.")
    if options.frame_offset and not found.rows:
        raise InputError("--frame-offset is for ready-made pairs; a ladder that benchkit encodes is in step.")
    return found


def _aligned(row: dict[str, object], options: Options) -> dict[str, object]:
    """The row's own cells come before the options, except that the lower frame limit holds."""
    asked = {"frame_offset": options.frame_offset, "trim": options.trim, "frame_limit": options.frames}
    row = row | {name: value for name, value in asked.items() if value and pd.isna(row.get(name))}
    if options.frames and isinstance(own := row["frame_limit"], int | float):
        row["frame_limit"] = min(own, options.frames)
    return row


def build(options: Options, ready: list[Ready], pool: Pool) -> Corpus:
    """Find the clips, join their labels, and encode what is missing. `ready` are the wrappers taking part."""
    labels, joined = Labels.of(options), None
    found = _find(options, pool)
    steps = options.model_copy(update={"crfs": demo.CRFS}) if options.demo and not options.crfs else options
    rungs = ladder.rungs(found, steps, [r for r in ready if r.wrapper.kind == "in-encoder"], pool.context)
    limit = options.limit or None
    rows = [*itertools.islice(rungs, limit), *(_aligned(row, options) for row in found.rows)]
    if not rows:
        raise layouts.no_corpus(
            [" ".join([f"{options.corpus or 'The roots'}: {layouts.nothing_usable(found)}.", *found.notes])]
        )
    clips = pd.DataFrame(rows).dropna(axis=1, how="all")
    wanted = {n: rung for n, rung in clips["dis"][:limit].items() if isinstance(rung, ladder.Rung)}
    clips["dis"] = [dis if isinstance(dis, str) else None for dis in clips["dis"]]
    if labels:
        clips, joined = labels.join(clips)
    clips = clips[:limit].astype({"dis": object})
    for row, outcome in zip(wanted, ladder.encode(list(wanted.values()), pool), strict=True):
        if isinstance(outcome, Path):
            clips.loc[row, "dis"] = str(outcome)
        else:
            clips.loc[row, "encoding_error"] = f"The clip could not be encoded. {outcome}"
    info = CorpusInfo(
        options=options.chosen(), demo=options.demo, skipped=found.skipped, notes=found.notes, labels=joined
    )
    return Corpus(tidy(clips), info)
