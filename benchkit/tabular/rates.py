"""A table's own bitrates. A unit is taken from the column's name, and never guessed."""

import re

import numpy as np
import pandas as pd

from benchkit.tabular.names import RATE_UNITS, slug

_NAME = re.compile(
    r"(?:(?:video|actual|real|measured|avg|average|mean)_)?(?:bit_?rate|rate|br)?_?(?:(?P<unit>[km]?)b(?:ps|/s|it(?:/s)?))?"
)
_SHORT = r"(?i)^(?P<number>\d+(?:\.\d+)?) ?(?P<prefix>[km])$"  # As ffmpeg takes it: 500k, 2M


def _columns(clips: pd.DataFrame) -> dict[str, str | None]:
    """The columns of bitrates with their units, the plainest name first. A target bitrate is not one."""
    names = sorted(
        (column for column in clips if clips[column].dtype.kind in "fi"), key=lambda c: (c != "kbps", len(c))
    )
    found = {column: _NAME.fullmatch(slug(column)) for column in names}
    units = {column: match["unit"] for column, match in found.items() if match}
    return {
        c: None if unit is None else f"{unit}bps" for c, unit in units.items() if unit is not None or "bit" in c.lower()
    }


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
