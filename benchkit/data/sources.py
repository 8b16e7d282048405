"""Which clips share their footage. Counted twice, a source would narrow every interval."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from benchkit.data.corpus import keys, tidy
from benchkit.data.run import Run
from benchkit.tabular import spellings
from benchkit.tabular.names import need_name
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
    marks = [clips["source"].map(spellings.bare_source, na_action="ignore")]
    if "ref" in clips:
        marks.append(clips["ref"].map(digests))
    for mark in marks:
        if mark.notna().any():
            clips = clips.assign(source=_renamed(clips, mark))
    return clips


def _without_copies(clips: pd.DataFrame, digests: Mapping[str, str]) -> pd.DataFrame:
    """With one name for the sources of a data set that share a reference, byte for byte."""
    if "ref" not in clips or "source" not in clips:
        return clips
    source, digest = clips["source"], clips["ref"].map(digests)
    dataset = clips.get("dataset", pd.Series("", clips.index))
    while True:  # A source may have several references, each a link to others.
        first = source.groupby([dataset, digest]).transform("min").fillna(source)
        merged = first.groupby([dataset, source]).transform("min").fillna(first)
        if merged.equals(source):
            return clips.assign(source=source)
        source = merged


def told(clips: pd.DataFrame, header: str | None) -> pd.DataFrame:
    """With the sources that --columns names. A data set that lacks that column keeps its own."""
    if header is None:
        return clips
    stated = clips[need_name("source column", header, clips)].convert_dtypes().astype("str")
    spelt = stated if header == "clip" else stated.groupby(spellings.of_sources(stated)).transform("first")
    return tidy(clips.assign(source=spelt.fillna(clips["source"]) if "source" in clips else spelt))


def named(run: Run, header: str | None) -> Run:
    """The run with the sources that it was told, or else with one name for each footage."""
    before, digests, notes = run.corpus.clips, run.info.digests, run.info.notes
    clips = told(before, header) if header else across_data_sets(_without_copies(before, digests), digests)
    if "source" not in clips or clips["source"].equals(before.get("source")):
        return run
    if not header:
        alike = (before["source"] + " = " + clips["source"])[before["source"] != clips["source"]].dropna()
        notes = [*notes, f"These sources are the same footage, and count as one: {few(alike.unique())}."]
    by = keys(clips)
    scores = run.scores.drop(columns="source").merge(clips[[*by, "source"]], on=by)[run.scores.columns]
    return Run(replace(run.corpus, clips=clips), scores, run.frames, run.info.model_copy(update={"notes": notes}))
