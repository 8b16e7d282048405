"""Joining a file of labels to clips by name."""

import copy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import Record
from benchkit.system import files
from benchkit.system.cache import key_of
from benchkit.tabular import labels, matching
from benchkit.tabular.names import LABEL_COLUMNS, PAIR_COLUMNS, find_name
from benchkit.tabular.tables import Table
from benchkit.wording import counted, few

# These decide which frames are scored, which is not for a file of labels to say.
_NEVER_JOINED = (*PAIR_COLUMNS, "width", "fps")


class Joined(Record):
    """What a file of labels brought to the clips, so that another can take its place. `n_spare` rows had no clip."""

    key: str
    columns: list[str]
    notes: list[str]
    sha256: str | None = None
    n_spare: int = 0


def _sources(own: pd.Series, stated: pd.Series) -> pd.Series | None:
    """The labels' sources, if they group the clips otherwise. A source's unlabelled clips follow the rest."""
    followed = own.map(stated.groupby(own).first())
    merged = stated.reindex(own.index).fillna(followed).fillna(own)
    return None if (merged.factorize()[0] == own.factorize()[0]).all() else merged


def names_of(clips: pd.DataFrame) -> set[str]:
    """What another table may call these clips."""
    return matching.loose_names(name for column in ("clip", "dis") if column in clips for name in clips[column])


def matched(
    clips: pd.DataFrame, other: pd.DataFrame, path: Path, brings: str, *, is_part: bool = False
) -> tuple[dict[int, int], list[str]]:
    """The row of `other` for each clip that has one, and notes on what did not match. `other` came from `path`.

    If `clips` is only a part of its corpus, spare rows in `other` are to be expected.
    """
    found, doubtful = matching.match(clips, other, path)
    if not found:
        raise InputError(
            f"No clip name in {path} matches. It has names like {few(other['clip'], 2)}; "
            f"the clips are called {few(clips['clip'], 2)}. If another column holds the names, give --clip-column."
        )
    notes = []
    if doubtful:
        notes.append(
            f"Check that {path.name} is for these clips: {counted(len(doubtful), 'name')} matched only by "
            f"ignoring a different folder or extension ({few(doubtful, 3)})."
        )
    if len(bare := clips["clip"].drop(index=list(found))):
        notes.append(f"{path.name} leaves {counted(len(bare), 'clip')} unmatched and with no {brings}: {few(bare)}.")
    if not is_part and len(spare := other["clip"].drop(index=list(found.values()))):
        notes.append(f"{path.name} has {counted(len(spare), 'row')} unmatched by any clip: {few(spare)}.")
    return found, notes


def dmos_falls(options: Options) -> bool:
    return options.dmos == "lower" or any(find_name(name, ["dmos"]) for name in options.lower_is_better)


@dataclass(frozen=True)
class Labels:
    """A file of labels, opened. Which column names its clips is settled when it meets them."""

    table: Table
    options: Options
    key: str
    sha256: str

    @classmethod
    def of(cls, options: Options) -> "Labels | None":
        if options.labels is None:
            return None
        table = labels.open_labels(options.labels, options.votes, dmos_falls=dmos_falls(options))
        target = find_name(options.target or "", table.frame.columns.difference(LABEL_COLUMNS))
        more = [options.clip_column] if options.clip_column else []
        if not table.headers:  # A dataset file
            more.append(f"revision 1, dmos falls: {dmos_falls(options)}")
        sha256 = files.sha256(table.path)
        return cls(table, options, key_of(sha256, options.votes, target, *more), sha256)

    def has_column(self, name: str) -> bool:
        return self.table.column_headed(name) is not None

    def join(self, clips: pd.DataFrame) -> tuple[pd.DataFrame, Joined]:
        """`clips` with the labels' opinion scores and sources in place of its own, and their further columns."""
        table, options = copy.deepcopy(self.table), self.options
        matching.name_clips(table, options.clip_column, names_of(clips))
        labels.as_labels(table, options.votes, options.target)
        rows, unmatched = matched(clips, table.frame, table.path, "label")
        found = table.frame.loc[list(rows.values())].set_axis(list(rows))
        name, notes = table.path.name, [*table.notes, *unmatched]

        target = find_name(options.target or "", found.columns.difference(LABEL_COLUMNS))
        wanted = [column for column in (*LABEL_COLUMNS, target) if column and column in found]
        table.need_numbers(wanted)
        if {"mos", "dmos"} & set(wanted):
            if {"mos", "dmos"} & set(clips):
                notes.append(f"The opinion scores are those of {name}, not the ones that came with the clips.")
            clips = clips.drop(columns=list(LABEL_COLUMNS), errors="ignore")
        clips = clips.drop(columns=wanted, errors="ignore")
        stated = _sources(clips["source"], found["source"]) if "source" in clips and "source" in found else None
        if stated is not None:
            notes.append(
                f"The sources are the {stated.nunique()} that {name} states, "
                f"not the {clips['source'].nunique()} that came with the clips."
            )
            clips = clips.assign(source=stated)
        added = [column for column in found if column not in clips and column not in _NEVER_JOINED]
        if unused := [column for column in found if column not in (*added, "clip", "source", "dataset")]:
            notes.append(f"{name}: these columns were not used, since the clips have their own: {few(unused, 12)}.")
        joined = Joined(
            key=self.key, columns=added, notes=notes, sha256=self.sha256, n_spare=len(table.frame) - len(rows)
        )
        return clips.join(found[added]), joined


def need_clip_column(name: str, labels: Labels | None) -> None:
    """For a --clip-column that none of the other tables has."""
    if not (labels and labels.has_column(name)):
        raise InputError(f"--clip-column is {name!r}, but none of the tables has such a column.")
