"""The roles that --columns names, and the record of how each column was read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from benchkit.errors import unknown
from benchkit.tables.names import LABEL_COLUMNS, ROLES, find_name

TOLD = "--columns names it"


@dataclass(frozen=True)
class Reading:
    """What one column was taken for. `role` is one of `ROLES`, or `metric`, `condition` or `unused`."""

    table: str
    header: str
    role: str
    why: str


def told_columns(columns: Mapping[str, str], headers: Collection[str]) -> dict[str, list[str]]:
    """The headers that play each role, for the roles that this table has them for. `a+b` names several."""
    told = {}
    for role, header in columns.items():
        if role not in ROLES:
            raise unknown("role in --columns", role, ROLES)
        for parts in ([header], header.split("+")):
            if len(found := list(filter(None, (find_name(part, headers) for part in parts)))) == len(parts):
                told[role] = found
                break
    return told


def joined(parts: pd.DataFrame) -> pd.Series:
    """One name from several columns. A row in which they are all empty has none."""
    first, *rest = (values.fillna("").astype("str") for _, values in parts.items())
    return (first.str.cat(rest, sep="+") if rest else first).where(parts.notna().any(axis=1))


def told_later(columns: Mapping[str, str], clips: pd.DataFrame) -> dict[str, list[str]]:
    """`told_columns` for clips that are already read. Only their conditions can still take a role, and only some."""
    told = told_columns(columns, clips.columns.difference(LABEL_COLUMNS))
    return {role: told[role] for role in ("source", "codec", "kbps", *LABEL_COLUMNS) if role in told}


def need_told(columns: Mapping[str, str], readings: Collection[Reading], clips: pd.DataFrame) -> None:
    """Each role must have found its header, in a table or among the clips' conditions."""
    for role in columns.keys() - told_later(columns, clips):
        headers = [each.header for each in readings if each.role in (role, "unused")]
        if not told_columns({role: columns[role]}, [*headers, *"+".join(headers).split("+")]):
            others = [each.header for each in readings if not find_name(columns[role], [each.header])]
            raise unknown(f"{role} column", columns[role], dict.fromkeys(others or clips))
