"""Which clips share their footage, and what else --columns says of clips that are already read.

Counted twice, a source would narrow every interval.
"""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from benchkit.data.corpus import keys, tidy
from benchkit.data.run import Run
from benchkit.schema import Note
from benchkit.tabular import rates, spellings
from benchkit.tabular.names import LABEL_COLUMNS
from benchkit.tabular.roles import TOLD, Reading, joined, told_columns
from benchkit.wording import few


def _renamed(clips: pd.DataFrame, mark: pd.Series) -> pd.Series:
    """Each source under the first name that shares a mark with it."""
    source, dataset = clips["source"], clips["dataset"]
    # If two sources of one data set share a mark, as a/ref.yuv and b/ref.yuv do, it does not identify footage.
    is_shared = source.groupby([dataset, mark]).transform("nunique") > 1
    mark = mark.mask(mark.isin(mark[is_shared]))
    first = source.groupby(mark).transform("first")
    renamed = first.groupby([dataset, source]).transform("first").fillna(source)
    is_taken = source.groupby([dataset, renamed]).transform("nunique") > 1  # By another source of its data set
    return renamed.mask(is_taken, source)


def across_data_sets(clips: pd.DataFrame, digests: Mapping[str, str]) -> pd.DataFrame:
    """With one name for the sources of different data sets that are spelt alike or have the very same reference."""
    if "source" not in clips or "dataset" not in clips or clips["source"].isna().all():
        return clips
    marks = [clips["source"].map(spellings.bare, na_action="ignore")]
    if "ref" in clips:
        marks.append(clips["ref"].map(digests))
    for mark in marks:
        if mark.notna().any():
            clips = clips.assign(source=_renamed(clips, mark))
    return clips


def _without_copies(clips: pd.DataFrame, digests: Mapping[str, str]) -> pd.DataFrame:
    """With one name for the sources of a data set that share a reference, byte for byte."""
    if "ref" not in clips:
        return clips
    source, digest = clips["source"], clips["ref"].map(digests)
    dataset = clips.get("dataset", pd.Series("", clips.index))
    while True:  # A source may have several references, each a link to others.
        first = source.groupby([dataset, digest]).transform("min").fillna(source)
        merged = first.groupby([dataset, source]).transform("min").fillna(first)
        if merged.equals(source):
            return clips.assign(source=source)
        source = merged


def told(clips: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """With the roles that --columns gives to their conditions. A data set that lacks such a column keeps its own."""
    for role, headers in told_columns(columns, clips).items():
        if role in ("source", "codec"):
            stated = joined(clips[headers].convert_dtypes().astype("str"))
            stated = stated if headers == ["clip"] else spellings.unified(stated)
        elif role in ("kbps", *LABEL_COLUMNS):
            stated = pd.to_numeric(clips[headers[0]], "coerce") * rates.factor(headers[0])
        else:
            continue
        clips = clips.assign(**{role: stated.fillna(clips[role]) if role in clips else stated})
    return clips


def named(run: Run, columns: Mapping[str, str]) -> Run:
    """The run with the roles that it was told. Unless it was told its sources, each footage gets one name."""
    before, digests, notes = run.corpus.clips, run.info.digests, run.info.notes
    clips = told(before, columns)
    if "source" not in columns and "source" in clips:
        clips = across_data_sets(_without_copies(clips, digests), digests)
        if len(alike := (before["source"] + " = " + clips["source"])[before["source"] != clips["source"]].dropna()):
            text = f"These sources are the same footage, and count as one: {few(alike.unique())}."
            notes = [*notes, Note(text, is_weighty=True)]
    readings, known = list(run.corpus.info.readings), {(each.role, each.header.lower()) for each in run.readings}
    for role, headers in told_columns(columns, before).items():
        if role in (*LABEL_COLUMNS, "source", "codec", "kbps") and (role, header := "+".join(headers)) not in known:
            readings.append(Reading(run.corpus.name, header, role, TOLD))
    corpus = replace(run.corpus, clips=tidy(clips), info=run.corpus.info.model_copy(update={"readings": readings}))
    by = keys(clips)
    scores = run.scores.assign(
        source=run.scores[by].merge(clips.reindex(columns=[*by, "source"]), "left")["source"].array
    )
    return Run(corpus, scores, run.frames, run.info.model_copy(update={"notes": notes}))
