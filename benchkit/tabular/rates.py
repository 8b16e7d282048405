"""A table's own bitrates. A unit is taken from the column's name, and never guessed."""

import re

import numpy as np
import pandas as pd

from benchkit.tabular.names import RATE_UNITS, slug

_NAME = re.compile(
    r"(?:(?:video|actual|real|measured|avg|average|mean)_)?(?:bit_?rate|rate|br)?_?(?:(?P<unit>[km]?)b(?:ps|/s|it(?:/s)?))?"
)
_SHORT = r"(?i)^(?P<number>\d+(?:\.\d+)?) ?(?P<prefix>[km])$"  # As ffmpeg takes it: 500k, 2M


def is_named(column: str) -> bool:
    """Whether it is headed as bitrates. A target bitrate is not one."""
    found = _NAME.fullmatch(slug(column))
    return bool(found and (found["unit"] is not None or "bit" in column.lower()))


def _columns(clips: pd.DataFrame) -> dict[str, str | None]:
    """The columns of bitrates with their units, the plainest name first."""
    names = [column for column in clips if clips[column].dtype.kind in "fi" and is_named(column)]
    names.sort(key=lambda column: (column != "kbps", len(column)))
    units = {column: found["unit"] for column in names if (found := _NAME.fullmatch(slug(column)))}
    return {column: None if unit is None else f"{unit}bps" for column, unit in units.items()}


def stated_kbps(clips: pd.DataFrame) -> pd.Series:
    kbps = pd.Series(np.nan, clips.index)
    for column, unit in _columns(clips).items():
        if unit:
            kbps = kbps.fillna(clips[column] * RATE_UNITS[unit])
    for column in clips:
        if slug(column) in ("bitrate", "bit_rate") and clips[column].dtype.kind not in "fi":
            found = clips[column].astype("str").str.extract(_SHORT)
            kbps = kbps.fillna(found["number"].astype(float) * (found["prefix"].str.lower() + "bps").map(RATE_UNITS))
    return kbps


def unitless_column(clips: pd.DataFrame) -> str | None:
    """A column of bitrates that states no unit. Ratios of them need none."""
    return next((column for column, unit in _columns(clips).items() if not unit and clips[column].notna().any()), None)
