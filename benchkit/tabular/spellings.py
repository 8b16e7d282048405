"""One name in several spellings."""

import re

import pandas as pd

from benchkit.tabular.names import MEDIA_SUFFIXES, same_text


def plain(name: str) -> str:
    """Whatever its case and stray spaces."""
    return " ".join(same_text(name).casefold().split())


def _source(name: str) -> str:
    """`Park Joy`, `park_joy` and `ParkJoy.yuv` are one, and so are `01`, `1` and `1.0`."""
    name = plain(name)
    if name.endswith(MEDIA_SUFFIXES) and not re.search(r"\bh\.26\d$", name.replace("_", " ")):
        name = name[: name.rindex(".")]
    name = re.sub(r"^0*(\d+)(\.0)?$", r"\1", name)
    name = re.sub(r"[ _-]+", "_", name)
    return re.sub(r"(?<!\d)_|_(?!\d)", "", name)  # 1_11 is not 11_1.


def bare_source(name: str) -> str:
    """The same, without its folder."""
    return _source(re.sub(r".*[/\\]", "", name))


def of_sources(written: pd.Series) -> pd.Series:
    """One spelling for each. The file `refs/park.yuv` is `park`, if that is written too and no other folder has one."""
    folded = written.map(_source, na_action="ignore").astype("str")
    bare = written.map(bare_source, na_action="ignore").astype("str")
    is_file = written.str.lower().str.endswith(MEDIA_SUFFIXES)
    has_one_folder = folded.groupby(bare).transform("nunique") == 2
    return folded.mask(is_file & has_one_folder & bare.isin(folded), bare)
