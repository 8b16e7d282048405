"""Joining a file of labels to clips by name."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from benchkit.errors import InputError
from benchkit.options import Options
from benchkit.schema import Record
from benchkit.system.cache import key_of
from benchkit.tabular.labels import LABEL_COLUMNS, VIDEO_SUFFIXES, read_labels
from benchkit.tabular.tables import PAIR_COLUMNS, Table, find_name, same_text
from benchkit.wording import counted, few

# These decide which frames are scored, which is not for a file of labels to say.
_NEVER_JOINED = (*PAIR_COLUMNS, "width", "fps")


class Joined(Record):
    """What a file of labels brought to the clips, so that another can take its place."""

    key: str
    columns: list[str]
    notes: list[str]


def _without_extension(name: str) -> str:
    name = same_text(name).replace("\\", "/").removeprefix("./")
    return name[: name.rindex(".")] if name.lower().endswith(VIDEO_SUFFIXES) else name


def _bare(name: str) -> str:
    return _without_extension(name).rsplit("/", 1)[-1]


_SPELLINGS: tuple[Callable[[str], str], ...] = (same_text, _without_extension, _bare, lambda n: _bare(n).lower())


def _at_odds(*names: str) -> bool:
    """Whether two names state different folders or extensions, rather than one leaving something out."""
    short, long = sorted((f"/{_without_extension(name).lower().lstrip('/')}" for name in names), key=len)
    extensions = {name.lower().rsplit(".", 1)[-1] for name in names if name.lower().endswith(VIDEO_SUFFIXES)}
    return not long.endswith(short) or len(extensions) > 1


def _match(clips: pd.DataFrame, labels: Table) -> tuple[dict[int, int], list[str]]:
    """The label line for each clip, and the doubtful matches. Looser spellings are tried only for what is left."""
    by_dataset = "dataset" in clips and "dataset" in labels.frame

    def grouped(frame: pd.DataFrame, column: str, spell: Callable[[str], str]) -> dict[object, list[int]]:
        groups: dict[object, list[int]] = defaultdict(list)
        datasets = frame["dataset"].fillna("") if by_dataset else [""] * len(frame)
        for row, dataset, name in zip(frame.index, datasets, frame[column], strict=True):
            groups[dataset, spell(name)].append(row)
        return groups

    matched: dict[int, int] = {}
    doubtful: list[str] = []
    for column in (name for name in ("clip", "dis") if name in clips):
        for spell in _SPELLINGS:
            if len(matched) in (len(clips), len(labels.frame)):
                return matched, doubtful
            all_rows = grouped(clips.dropna(subset=column), column, spell)
            all_lines, taken = grouped(labels.frame, "clip", spell), set(matched.values())
            for key, alike in all_rows.items():
                rows = [row for row in alike if row not in matched]
                if not rows or not (lines := [line for line in all_lines[key] if line not in taken]):
                    continue
                if len(rows) > 1 or len(lines) > 1:
                    raise InputError(
                        f"{labels.path}: ambiguous names. {few(labels.frame.loc[lines, 'clip'])} (lines "
                        f"{few(lines)}) could be any of the clips {few(clips.loc[rows, 'clip'])}. "
                        "Spell the names in full, or give both tables a 'dataset' column."
                    )
                if _at_odds(*(names := (clips.at[rows[0], column], labels.frame.at[lines[0], "clip"]))):
                    if len(alike) > 1 or len(all_lines[key]) > 1:
                        continue  # Here folders or extensions tell clips apart, so these two are merely left over.
                    doubtful.append(" with ".join(names))
                matched[rows[0]] = lines[0]
    return matched, doubtful


def _sources(own: pd.Series, stated: pd.Series) -> pd.Series | None:
    """The labels' sources, if they group the clips otherwise. A source's unlabelled clips follow the rest."""
    followed = own.map(stated.groupby(own).first())
    merged = stated.reindex(own.index).fillna(followed).fillna(own)
    return None if (merged.factorize()[0] == own.factorize()[0]).all() else merged


@dataclass(frozen=True)
class Labels:
    table: Table
    target: str | None
    key: str

    @classmethod
    def of(cls, options: Options) -> "Labels | None":
        if options.labels is None:
            return None
        table = read_labels(options.labels, options.votes, options.target)
        target = find_name(options.target or "", table.frame.columns.difference(LABEL_COLUMNS))
        return cls(table, target, key_of(hashlib.sha256(table.path.read_bytes()).hexdigest(), options.votes, target))

    def _matched(self, clips: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """The labels under their clips' index, and notes on what did not match."""
        frame, name = self.table.frame, self.table.path.name
        matched, doubtful = _match(clips, self.table)
        if not matched:
            raise InputError(
                f"No clip name in {self.table.path} matches. It has names like {few(frame['clip'], 2)}; "
                f"the clips are called {few(clips['clip'], 2)}."
            )
        notes = [*self.table.notes]
        if doubtful:
            notes.append(
                f"Check that {name} is for these clips: {counted(len(doubtful), 'name')} matched only by "
                f"ignoring a different folder or extension ({few(doubtful, 3)})."
            )
        if len(bare := clips["clip"].drop(index=list(matched))):
            notes.append(f"{name} leaves {counted(len(bare), 'clip')} unmatched and with no label: {few(bare)}.")
        if len(spare := frame["clip"].drop(index=list(matched.values()))):
            notes.append(f"{name} has {counted(len(spare), 'row')} unmatched by any clip: {few(spare)}.")
        return frame.loc[list(matched.values())].set_axis(list(matched)), notes

    def join(self, clips: pd.DataFrame) -> tuple[pd.DataFrame, Joined]:
        """`clips` with the labels' opinion scores and sources in place of its own, and their further columns."""
        (found, notes), name = self._matched(clips), self.table.path.name
        wanted = [c for c in (*LABEL_COLUMNS, self.target) if c and c in found]
        self.table.need_numbers(wanted)
        if {"mos", "dmos"} & set(wanted):
            if {"mos", "dmos"} & set(clips):
                notes.append(f"The opinion scores are those of {name}, not the ones that came with the clips.")
            clips = clips.drop(columns=list(LABEL_COLUMNS), errors="ignore")
        clips = clips.drop(columns=wanted, errors="ignore")
        if (
            "source" in clips
            and "source" in found
            and (stated := _sources(clips["source"], found["source"])) is not None
        ):
            notes.append(
                f"The sources are the {stated.nunique()} that {name} states, "
                f"not the {clips['source'].nunique()} that came with the clips."
            )
            clips = clips.assign(source=stated)
        added = [c for c in found if c not in clips and c not in _NEVER_JOINED]
        return clips.join(found[added]), Joined(key=self.key, columns=added, notes=notes)
