"""Which clips share their footage, and what else --columns says of clips that are already read.

Counted twice, a source would narrow every interval.
"""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from benchkit.schema import Note
from benchkit.store.corpus import keys, tidy
from benchkit.store.run import Run
from benchkit.tables import rates, spellings
from benchkit.tables.roles import TOLD, Reading, joined, told_later


def _linked(codes: pd.Series, *marks: pd.Series | list[pd.Series]) -> pd.Series:
    """For each clip, the least code of those that it shares a mark with, directly or through others."""
    before = None
    while not codes.equals(before):
        before = codes
        for mark in marks:
            codes = codes.groupby(mark).transform("min").fillna(codes).astype(int)
    return codes


def across_data_sets(clips: pd.DataFrame, digests: Mapping[str, str]) -> pd.DataFrame:
    """With one name for sources that share a reference, byte for byte, or are spelt alike in different data sets."""
    known = clips.reindex(columns=["source", "dataset", "ref"]).dropna(subset="source").astype("str")
    source, dataset, digest = known["source"], known["dataset"].fillna(""), known["ref"].map(digests)
    codes, names = source.factorize()
    within = _linked(pd.Series(codes, source.index), [dataset, digest], [dataset, source])
    # If two sources of one data set share a name, as a/ref.yuv and b/ref.yuv do, it does not identify footage.
    name = source.map(spellings.bare)
    is_shared = within.groupby([dataset, name]).transform("nunique") > 1
    across = _linked(within, name.mask(name.isin(name[is_shared])), digest, within)
    # Another data set never merges a set's own sources.
    across = across.mask(within.groupby([dataset, across]).transform("nunique") > 1, within)
    return clips.assign(source=across.map(pd.Series(names))) if len(source) else clips


def told(clips: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """With the roles that --columns gives to their conditions. A data set that lacks such a column keeps its own."""
    for role, headers in told_later(columns, clips).items():
        if role in ("source", "codec"):
            stated = joined(clips[headers].convert_dtypes().astype("str"))
            stated = stated if headers == ["clip"] else spellings.unified(stated)
        else:
            stated = pd.to_numeric(clips[headers[0]], "coerce") * rates.factor(headers[0])
        clips = clips.assign(**{role: stated.fillna(clips[role]) if role in clips else stated})
    return clips


def named(run: Run, columns: Mapping[str, str]) -> Run:
    """The run with the roles that it was told. Unless it was told its sources, each footage gets one name."""
    before, about, notes = run.corpus.clips, run.corpus.info, run.info.notes
    clips = told(before, columns)
    changed = [role for role in columns if role in clips and not clips[role].equals(before.get(role))]
    readings = about.readings + [Reading(run.corpus.name, columns[role], role, TOLD) for role in changed]
    if "source" not in columns and "source" in clips:
        clips = across_data_sets(clips, run.info.digests)
        if alike := spellings.changes(before["source"], clips["source"]):
            notes = [*notes, Note(f"These sources are the same footage, and count as one: {alike}.", is_weighty=True)]
    corpus = replace(run.corpus, clips=tidy(clips), info=about.model_copy(update={"readings": readings}))
    sources = run.scores[keys(clips)].merge(clips.reindex(columns=[*keys(clips), "source"]), "left")["source"]
    info = run.info.model_copy(update={"notes": notes})
    return Run(corpus, run.scores.assign(source=sources.array), run.frames, info)
