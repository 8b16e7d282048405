"""Joining a file of labels to clips by name."""

import copy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import Note, Record
from benchkit.system import files
from benchkit.system.cache import key_of
from benchkit.tables import datasets, labels, matching
from benchkit.tables.names import LABEL_COLUMNS, PAIR_COLUMNS, named_among
from benchkit.tables.roles import Reading
from benchkit.tables.table import Table
from benchkit.wording import counted, few, printable

# These decide which frames are scored, which is not for a file of labels to say.
_NEVER_JOINED = (*PAIR_COLUMNS, "width", "fps")


class Joined(Record):
    """What a file of labels brought to the clips, so that another can take its place. `n_spare` rows had no clip."""

    key: str
    columns: list[str]
    notes: list[Note]
    readings: list[Reading] = []
    sha256: str | None = None
    n_spare: int = 0


def names_of(clips: pd.DataFrame) -> set[str]:
    """What another table may call these clips."""
    return matching.loose_names(clips.filter(["clip", "dis"]).stack())


def matched(
    clips: pd.DataFrame, other: pd.DataFrame, path: Path, *, is_part: bool = False
) -> tuple[dict[int, int], list[Note]]:
    """The row of `other` for each clip that has one, and notes on what did not match. `other` came from `path`.

    If `clips` is only a part of its corpus, spare rows in `other` are to be expected.
    """
    found, doubtful = matching.match(clips, other, path)
    if not found:
        raise InputError(
            f"No clip name in {path} matches. It has names like {few(other['clip'], 2)}; the clips are called "
            f"{few(clips['clip'], 2)}. If another column holds the names, give --columns clip=HEADER."
        )
    findings = {
        "Check that {} is for these clips: {} matched only by ignoring a different folder or extension: {}.": doubtful,
        "{} leaves {} of the clips unmatched: {}.": clips["clip"].drop(index=found),
        "{} has {} unmatched by any clip: {}.": [] if is_part else other["clip"].drop(index=found.values()),
    }
    return found, [
        Note(text.format(printable(path.name), counted(len(names), "name"), few(names)), is_weighty=True)
        for text, names in findings.items()
        if len(names)
    ]


@dataclass(frozen=True)
class Labels:
    """A file of labels, opened. Which column names its clips is settled when it meets them."""

    table: Table
    key: str
    sha256: str

    @classmethod
    def of(cls, options: Options) -> "Labels | None":
        if options.labels is None:
            return None
        table = labels.open_labels(options.labels, options)
        sha256 = files.sha256(table.path)
        key = key_of(sha256, options.votes, options.target, table.told, datasets.dmos_falls(options))
        return cls(table, key, sha256)

    def join(self, clips: pd.DataFrame) -> tuple[pd.DataFrame, Joined]:
        """`clips` with the labels' opinion scores and sources in place of its own, and their further columns."""
        table = labels.as_labels(copy.deepcopy(self.table), names_of(clips))
        replaced = named_among([table.options.target or ""], table.frame)
        table.need_numbers(replaced)
        rows, unmatched = matched(clips, table.frame, table.path)
        found = table.frame.loc[list(rows.values())].set_axis(rows)
        if labels.has_opinions(found):
            replaced += LABEL_COLUMNS
            if labels.has_opinions(clips):
                table.note("its opinion scores replace those that came with the clips.")
        clips = clips.drop(columns=replaced, errors="ignore")
        if "source" in clips and "source" in found:
            # A source's unlabelled clips follow the rest.
            own, stated = clips["source"], found["source"].reindex(clips.index)
            stated = stated.fillna(stated.groupby(own).transform("first")).fillna(own)
            if (stated.factorize()[0] != own.factorize()[0]).any():
                table.note(f"its {stated.nunique()} sources replace the {own.nunique()} that came with the clips.")
                clips["source"] = stated
        added = [column for column in found if column not in clips and column not in _NEVER_JOINED]
        table.mark(set(found) - {*added, "clip", "source", "dataset"}, "unused", "the clips have their own")
        joined = Joined(
            key=self.key,
            columns=added,
            notes=table.notes + unmatched,
            readings=list(table.readings.values()),
            sha256=self.sha256,
            n_spare=len(table.frame) - len(rows),
        )
        return clips.join(found[added]), joined
