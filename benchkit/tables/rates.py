"""A table's own bitrates. A unit is taken from the column's name, and never guessed."""

import re

import numpy as np
import pandas as pd

from benchkit.tables.names import slug

_IN_KBPS = {"bps": 0.001, "kbps": 1.0, "mbps": 1000.0}
_UNIT = r"([km]?)b(?:ps|/s|it(?:/s)?)"
_NAME = rf"((video|actual|real|measured|avg|average|mean)_)?(bit_?rate|(bit_?rate|rate|br)?_?{_UNIT})|bpp"
# 2.5 Mbps, or as ffmpeg takes it, 500k. Three decimals of kb/s could be thousands.
_CELL = r"(?i)^(\d+(?:[.,]\d\d?|\.\d+(?= ?m))?) ?([km]|(?=b))(?:(?-i:b)(?:ps|/s|it/s))?$"


def is_named(column: str) -> bool:
    """Whether it is headed as bitrates. A target bitrate is not one."""
    return bool(re.fullmatch(_NAME, slug(column)))


def factor(column: str, default: float = 1.0) -> float:
    """What turns the unit in its name into kb/s."""
    found = re.search(f"{_UNIT}$", slug(column))
    return _IN_KBPS[f"{found[1]}bps"] if found else default


def _columns(clips: pd.DataFrame) -> list[str]:
    """The columns of bitrates, the plainest name first. With --columns kbps=bpp, the rates are still not in kb/s."""
    if "bpp" in clips and clips["bpp"].equals(clips.get("kbps")):
        return ["bpp"]
    return sorted(filter(is_named, clips), key=lambda column: (column != "kbps", len(column)))


def stated_kbps(clips: pd.DataFrame) -> pd.Series:
    kbps = pd.Series(np.nan, clips.index)
    for column in _columns(clips):
        if clips[column].dtype.kind in "fi":
            kbps = kbps.fillna(clips[column] * factor(column, np.nan))
        else:
            found = clips[column].astype("str").str.extract(_CELL)
            numbers = found[0].str.replace(",", ".").astype(float)
            units = found[1].str.lower() + "bps"
            kbps = kbps.fillna(numbers * units.map(_IN_KBPS))
    return kbps


def unitless_column(clips: pd.DataFrame) -> str | None:
    """A column of bitrates that states no unit. Ratios of them need none."""
    numeric = clips[_columns(clips)].select_dtypes("number").dropna(axis=1, how="all")
    return next((column for column in numeric if not factor(column, 0)), None)
