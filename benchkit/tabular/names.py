"""What columns are called, and finding the one that a user means."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import pandas as pd

from benchkit.errors import unknown
from benchkit.options import words
from benchkit.schema import PICTURE_SUFFIXES, Alignment

# The column for each field. Netflix's keys have a prefix, since a manifest's own `enc_height` is just a condition.
ALIGNMENT_COLUMNS = {
    name: f"netflix_{name}" if name.startswith(("quality_", "resampling_", "enc_")) else name
    for name in Alignment.model_fields
}
# These say which frames are scored.
PAIR_COLUMNS = (
    "dis",
    "ref",
    "pixfmt",
    "ref_width",
    "ref_height",
    "ref_pixfmt",
    *ALIGNMENT_COLUMNS.values(),
    "encoding_error",
)
LABEL_COLUMNS = ("mos", "dmos", "mos_std", "mos_ci95", "n_ratings", "prefer_dmos")
TEXT_COLUMNS = {
    *("clip", "source", "dis", "ref", "dataset", "pixfmt", "ref_pixfmt"),
    *("competitor", "status", "message", "encoding_error"),
}
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".m2ts", ".mts", ".mpg", ".mpeg", ".mxf", ".flv"),
    *(".nut", ".ogv", ".wmv", ".y4m", ".yuv", ".raw", ".264", ".h264", ".265", ".h265", ".hevc", ".266", ".vvc"),
    *(".ivf", ".obu"),
)
MEDIA_SUFFIXES = (*VIDEO_SUFFIXES, *PICTURE_SUFFIXES)

# Our name for a column, then the others it goes by, the likeliest first.
ALIASES = {
    "clip": "clip_id clip_name video_name videoname video name filename file_name file stimulus pvs",
    "source": "src source_name src_name source_id content_name content content_id",
    "dis": "distorted dist dis_path distorted_path",
    "ref": "reference ref_path reference_path",
    "dataset": "data_set",
    "mos": "mean_opinion_score mosfull mos_full",
    "dmos": "",
    "mos_std": "mos_sd mos_std_dev mos_stdev dmos_std std stdev stddev std_dev sd stdfull",
    "mos_ci95": "mos_ci dmos_ci ci95 ci_95 ci",
    "n_ratings": "num_ratings n_votes num_votes n_raters n_subjects",
    "pixfmt": "pix_fmt pixel_format",
    "frame_offset": "",
    "frame_limit": "",
}
NAME_HEADERS = {name for key in ("clip", "dis") for name in (key, *ALIASES[key].split())}

_CONDITION = re.compile(
    r"(.*[_ ])?(width|height|resolution|fps|framerate|rate|crf|qp|cq|[km]?bps|bitrate|k?bytes|size|duration|"
    r"frames|depth|bitdepth|preset|gop|id|ms|var|test|session|hrc|trial|order|time|seconds|[km]b(it|/s|it/s))"
    r"|bpp|(d?mos[_ ])?ci(95)?[_ ](low|high|lower|upper|lo|hi|min|max)|(d?mos[_ ])?\d\d ?%[_ ]?ci"
    r"|d?mos[_ ](z|z[_ -]?score|normali[sz]ed|(re)?scaled|se|sem|variance)|plcc|sro?cc|kro?cc",
    re.I,
)
_WHOLE_CONDITION = re.compile(r"no\.?|nr\.?|(.*[_ ])?res", re.I)  # With decimals, `nr` is a no-reference metric.
_CODEC = re.compile(r"(video_|v|dis_)?(codec|encoder)(_name)?")
# Other ways to head opinion scores, as slugs.
_OF_VIEWERS = r"(mean|avg|subjective|raw|acr|dcr|dsis)"
_OPINION_HEADER = re.compile(rf"{_OF_VIEWERS}_d?mos|d?mos(_{_OF_VIEWERS}|_?\({_OF_VIEWERS}.*\)|/\d+)")
RATE_UNITS = {"bps": 0.001, "kbps": 1.0, "mbps": 1000.0}  # In kb/s.
_UNIT_IN_HEADER = re.compile(
    r"(.+?)\s*[(\[]\s*(?:in )?"
    r"(db|%|jod|px|fps|hz|m?s|[kmg]b|[km]?b(?:ps|it/s|/s)|-?[\d.]+ ?(?:-|–|\.\.|to) ?[\d.]+)\s*[)\]]",
    re.I,
)


def opinion_column(header: str) -> str | None:
    """`mos` for `MOS (ACR)`, and so on."""
    if not _OPINION_HEADER.fullmatch(slug(header)):
        return None
    return "dmos" if "dmos" in slug(header) else "mos"


def is_condition(values: pd.Series) -> bool:
    """Whether a column of numbers describes the clips or their votes, and is neither a metric nor a rater."""
    name = str(values.name)
    has_decimals = values.dtype.kind == "f" and (values.dropna() % 1).any()
    return bool(_CONDITION.fullmatch(name) or (_WHOLE_CONDITION.fullmatch(name) and not has_decimals))


def codec_column(clips: pd.DataFrame) -> str | None:
    """Such as `codec` or `encoder`. Of several, one that tells the clips apart comes first."""
    named = [column for column in clips if _CODEC.fullmatch(slug(str(column)))]
    return min(named, key=lambda column: (clips[column].nunique() < 2, column != "codec"), default=None)


def rate_unit(text: str) -> str | None:
    """`kbps` for `kbit/s`, and so on. `kB/s` is bytes to some and bits to others, so it is none."""
    if re.search("B(ps|/s)", text):
        return None
    found = re.fullmatch(r"([km]?)b(?:ps|it/s|/s)", text.lower())
    return f"{found[1]}bps" if found else None


def without_unit(name: str) -> str:
    """`MOS (1-5)` is `MOS`. A bitrate keeps its unit, as in `bitrate_kbps`."""
    found = _UNIT_IN_HEADER.fullmatch(name)
    if not found:
        return name
    unit = rate_unit(found[2])
    return f"{found[1]}_{unit}" if unit else found[1]


def slug(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", without_unit(name.strip()).lower())


def find_name(name: str, among: Iterable[str]) -> str | None:
    """The column that a user means, whatever its case or alias."""
    among = list(among)
    ours = [key for key, aliases in ALIASES.items() if slug(name) in aliases.split()]
    if opinions := opinion_column(name):
        ours.append(opinions)
    alike = [column for column in among if slug(column) == slug(name)]
    with_unit = [column for column in among if slug(column) in (f"{slug(name)}_{unit}" for unit in RATE_UNITS)]
    # A column of rates whose cells state their units is turned into kb/s, and named so.
    in_kbps = ["kbps" if slug(name) in RATE_UNITS else re.sub(r"_m?bps$", "_kbps", slug(name))]
    matches = [name, *alike, *ours, *with_unit, *in_kbps]
    return next((match for match in matches if match in among), None)


def named_among(names: tuple[str, ...], among: list[str]) -> list[str]:
    """Those of the names that this table has. The analysis reports any that no table has."""
    spellings = [
        word for name in names for word in ([name] if find_name(name, among) else (*name.split(","), *words(name)))
    ]
    return list(dict.fromkeys(filter(None, (find_name(word, among) for word in spellings))))


def need_name(what: str, name: str, among: Collection[str], choices: Iterable[str] | None = None) -> str:
    """`find_name`, or an error that offers `choices`; by default, all of `among`."""
    if (found := find_name(name, among)) is None:
        raise unknown(what, name, among if choices is None else choices)
    return found


def same_text(text: str) -> str:
    """macOS and Windows spell accents differently."""
    return unicodedata.normalize("NFC", text)


def need_names(
    what: str, names: Iterable[str], among: Collection[str], choices: Iterable[str] | None = None
) -> list[str]:
    """`need_name` for each. One string may list several names, unless something has that very name."""
    single = [word for name in names for word in ([name] if find_name(name, among) else _listed(name, among))]
    return list(dict.fromkeys(need_name(what, name, among, choices) for name in single))


def _listed(text: str, among: Collection[str]) -> list[str]:
    by_commas = [part.strip(" '\"") for part in text.strip("[]").split(",")]
    return by_commas if all(find_name(part, among) for part in by_commas) else words(text) or [text]
