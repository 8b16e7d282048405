"""One name in several spellings."""

import functools
import re
import unicodedata

import pandas as pd

from benchkit.tables.names import MEDIA_SUFFIXES
from benchkit.wording import few


def same_text(text: str) -> str:
    """macOS and Windows spell accents differently, and a web page has no-break spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def without_extension(name: str) -> str:
    """`H.264` is a codec, and has none."""
    is_file = name.lower().endswith(MEDIA_SUFFIXES) and not re.search(r"(?i)(?<![^\W_])h\.26\d$", name)
    return name.rpartition(".")[0] if is_file else name


@functools.lru_cache(4096)
def plain(name: str) -> str:
    """`Park Joy`, `park_joy` and `ParkJoy.yuv` are one, and so are `01`, `1` and `1.0`.

    `1_11` is not `11_1`, and `IMG_7_` is not `IMG_7`.
    """
    name = without_extension(same_text(name)).casefold().rstrip(".")
    name = re.sub(r"^0*(\d+)(\.0)?$", r"\1", name)
    name = re.sub(r"[ _-]+", "_", name)
    return re.sub(r"(?<=\D)_(?=.)|(?<=.)_(?=\D)", "", name)


def bare(name: str) -> str:
    """The same, without its folder."""
    return plain(re.sub(r".*[/\\]", "", name))


def changes(before: pd.Series, after: pd.Series) -> str:
    """`Park = park`, for the first few names that differ."""
    return few((before + " = " + after)[before != after].dropna().unique())


def unified(written: pd.Series) -> pd.Series:
    """Each name in its commonest spelling.

    The file `refs/park.yuv` is `park`, if that is written too and no other folder has one.
    """
    folded, short = (written.map(spell, na_action="ignore").astype("str") for spell in (plain, bare))
    is_file = written.str.lower().str.endswith(MEDIA_SUFFIXES)
    has_one_folder = folded.groupby(short).transform("nunique") == 2
    folded = folded.mask(is_file & has_one_folder & short.isin(folded), short)
    commonest_first = written.map(written.value_counts()).sort_values(ascending=False, kind="stable").index
    return folded.map(written[commonest_first].groupby(folded).first()).astype("str")
