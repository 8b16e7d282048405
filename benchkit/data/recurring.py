"""Footage that recurs in several data sets. Counted twice, it would narrow the overall intervals."""

from collections.abc import Mapping

import pandas as pd

from benchkit.tabular import spellings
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


def with_shared_sources(clips: pd.DataFrame, digests: Mapping[str, str]) -> tuple[pd.DataFrame, list[str]]:
    """One name for sources that are spelt alike or have the very same reference, and a note if any was changed."""
    if "source" not in clips or clips["source"].isna().all():
        return clips, []
    written = clips["source"]
    marks = [written.map(spellings.bare_source, na_action="ignore")]
    if "ref" in clips:
        marks.append(clips["ref"].map(digests))
    for mark in marks:
        if mark.notna().any():
            clips = clips.assign(source=_renamed(clips, mark))
    changed = written.notna() & (written != clips["source"])
    if not changed.any():
        return clips, []
    alike = (written[changed] + " = " + clips.loc[changed, "source"]).unique()
    return clips, [f"These sources of different data sets were taken as the same footage: {few(alike)}."]


def pooled_sources(clips: pd.DataFrame) -> pd.Series:
    """A clip with no source has that of its namesake in another data set, or else is a source of its own."""
    source = with_shared_sources(clips, {})[0]["source"].astype("str")
    name = clips["clip"].map(spellings.bare_source)
    name = name.mask(name.str.fullmatch(r"(row|clip|video)?\d+"))  # Any two numbered sets would match.
    of_namesake = source.groupby(name).transform("first")
    return source.fillna(of_namesake).fillna(clips["clip"]).str.casefold()
