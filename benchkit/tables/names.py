"""What columns are called, and finding the one that a user means."""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError, unknown
from benchkit.options import model_key, words
from benchkit.schema import PICTURE_SUFFIXES, Alignment

_EDGE = r"-?(?:\d+\.?\d*|\.\d+)"
# The column for each field. Netflix's keys have a prefix, since a manifest's own `enc_height` is just a condition.
ALIGNMENT_COLUMNS = {
    name: f"netflix_{name}" if name.startswith(("quality_", "resampling_", "enc_")) else name
    for name in Alignment.model_fields
}
# These say which frames are scored.
PAIR_COLUMNS = (
    *("dis", "ref", "pixfmt", "ref_width", "ref_height", "ref_pixfmt"),
    *ALIGNMENT_COLUMNS.values(),
    "encoding_error",
)
LABEL_COLUMNS = ("mos", "dmos", "mos_std", "mos_ci95", "n_ratings", "prefer_dmos")
TEXT_COLUMNS = {
    *("clip", "source", "dis", "ref", "dataset", "setting", "pixfmt", "ref_pixfmt"),
    *("competitor", "status", "message", "encoding_error", "rater"),
}
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".m2ts", ".mts", ".mpg", ".mpeg", ".mxf", ".flv"),
    *(".nut", ".ogv", ".wmv", ".y4m", ".yuv", ".raw", ".264", ".h264", ".265", ".h265", ".hevc", ".266", ".vvc"),
    *(".ivf", ".obu"),
)
MEDIA_SUFFIXES = (*VIDEO_SUFFIXES, *PICTURE_SUFFIXES)

# What --columns may name.
ROLES = (
    *("clip", "source", "dataset", "codec", "setting", "kbps", "width", "height", "fps"),
    *("frame", "rater", "vote", "competitor", "score", *LABEL_COLUMNS, *PAIR_COLUMNS),
)
RATER = "rater|subject|subj|user|observer|viewer|voter|assessor|participant|worker"
_PANEL = "(mean|avg|subjective|raw|acr|dcr|dsis)"
_FILE = "(_?(path|file|filename|name|img|image|video))?"
# The usual headers of each role, as patterns for their slugs, the likeliest first.
USUAL_HEADERS = {
    "clip": "clip clip_id clip_name video_?name video name file_?name file stimulus pvs",
    "source": "source src (source|src)_name source_id content_name content content_id",
    "dis": f"dis dis(t|torted)?{_FILE} input_file_dist",
    "ref": f"ref ref(erence)?{_FILE} input_file_ref",
    "dataset": "dataset data_set",
    "mos": rf"mos mean_opinion_score mos_?full {_PANEL}_mos|mos(_{_PANEL}|_?\({_PANEL}.*\)|/\d+)",
    "dmos": rf"dmos {_PANEL}_dmos|dmos(_{_PANEL}|_?\({_PANEL}.*\)|/\d+)",
    "mos_std": "mos_std d?mos_(sd|std(_?dev)?|stdev) std(_?dev)?|stdev|sd|stdfull",
    "mos_ci95": "mos_ci95 d?mos_ci ci_?95|95_?%?_?ci|ci",
    "n_ratings": "n_ratings (n|num)_(ratings|votes|raters|subjects)",
    "pixfmt": "pixfmt pix_fmt pixel_format",
    "frame_offset": "frame_offset",
    "frame_limit": "frame_limit",
}

_CONDITION = re.compile(
    r"(.*_)?(width|height|resolution|fps|framerate|rate|crf|qp|cq|[km]?bps|bitrate|k?bytes|size|duration|"
    r"frames|depth|bitdepth|preset|gop|id|hrc|time|seconds|cpu_s|version|[km]b(it|/s|it/s))"
    r"|(.*(time|duration|latency|delay|stall|cpu|wall|cod(e|ing))_)?ms|bpp|(d?mos_)?(var|ci(95)?_(low|high|lower|"
    r"upper|lo|hi|min|max)|\d\d_?%?_?ci)|d?mos_(z|z_?score|normali[sz]ed|(re)?scaled|se|sem|variance)|plcc|sro?cc|kro?cc"
)
# With decimals, `nr` is a no-reference metric, and `model_test` a model.
_WHOLE_CONDITION = re.compile(r"no\.?|nr\.?|w|h|group|(.*_)?(res|ms|test|session|trial|order|num|idx|lev|level|type)")
_CODEC = re.compile(r"(video_|v|dis_)?(codec|encoder)(_name)?")
_RATE_IN_HEADER = re.compile(r"(?i)(?<=\S)\s*[(\[]\s*(?:in )?([km]?)(?-i:b)(?:ps|it/s|/s)\s*[)\]]$")
_UNIT_IN_HEADER = re.compile(
    r"(?i)(?<=\S)\s*[(\[]\s*(in )?"
    r"(db|%|jod|px|fps|hz|m?s|[kmg]b|[km]?b(ps|/s)|-?[\d.]+ ?(-|–|\.\.|to) ?[\d.]+)\s*[)\]]$"
)


def without_unit(name: str) -> str:
    """`MOS (1-5)` is `MOS`. A bitrate keeps its unit, as in `bitrate_kbps`."""
    return _UNIT_IN_HEADER.sub("", _RATE_IN_HEADER.sub(r"_\1bps", name))


def slug(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", without_unit(name.strip()).lower())


def usual_headers(role: str, headers: Collection[str]) -> list[str]:
    """Those of the headers that are usual for this role, the likeliest first."""
    patterns = USUAL_HEADERS[role].split()
    return list(dict.fromkeys(header for usual in patterns for header in headers if re.fullmatch(usual, slug(header))))


@functools.lru_cache(4096)
def usual_role(header: str) -> str | None:
    return next((role for role in USUAL_HEADERS if usual_headers(role, [header])), None)


def is_whole(values: pd.Series) -> bool:
    return values.dtype.kind not in "fi" or not (values.dropna() % 1).any()


def is_condition(values: pd.Series) -> bool:
    """Whether a column of numbers describes the clips or their votes, and is neither a metric nor a rater."""
    name = slug(str(values.name))
    return bool(_CONDITION.fullmatch(name) or (_WHOLE_CONDITION.fullmatch(name) and is_whole(values)))


def codec_column(clips: pd.DataFrame) -> str | None:
    """Such as `codec` or `encoder`. Of several, one that tells the clips apart comes first."""
    named = [column for column in clips if _CODEC.fullmatch(slug(str(column)))]
    return min(named, key=lambda column: (clips[column].nunique() < 2, column != "codec"), default=None)


def settings_of(clips: pd.DataFrame) -> pd.Series:
    """What tells one ladder of a source from another: its `setting`, codec or `preset`, or as many as it takes."""
    columns = [column for column in ("setting", codec_column(clips), "preset") if column in clips]
    texts = clips[columns].astype("str").replace(r"^(\d+)\.0$", r"\1", regex=True)
    names = pd.Series("", clips.index)
    for column in columns:
        joined = (names + " " + texts[column].fillna("")).str.strip()
        if joined[joined != ""].nunique() > max(1, names[names != ""].nunique()):
            names = joined
    if (names != "").any():
        return names.mask(names == "")
    return next((texts[column] for column in columns if texts[column].notna().any()), names)


def find_name(name: str, among: Iterable[str]) -> str | None:
    """The column that a user means, whatever its case or alias."""
    name = name if model_key(name) == name else Path(name).name
    among, wanted = list(among), slug(name)
    # `bitrate (kbps)` is named `bitrate_kbps`.
    alike = [c for end in ("", "_[km]?bps") for c in among if re.fullmatch(re.escape(wanted) + end, slug(c))]
    return next((match for match in [name, model_key(name), *alike, usual_role(name)] if match in among), None)


def _listed(names: Iterable[str], among: Collection[str]) -> Iterator[str]:
    """One string may list several names, unless something has that very name."""
    for name in names:
        for part in [name] if find_name(name, among) else re.split(r"""['"]?\s*,\s*['"]?""", name.strip("[]'\"")):
            yield from [part] if find_name(part, among) else words(part) or [part]


def named_among(names: Iterable[str], among: Collection[str]) -> list[str]:
    """Those of the names that this table has. The analysis reports any that no table has."""
    return list(dict.fromkeys(filter(None, (find_name(word, among) for word in _listed(names, among)))))


def need_name(what: str, name: str, among: Collection[str], choices: Iterable[str] | None = None) -> str:
    """`find_name`, or an error that offers `choices`; by default, all of `among`."""
    if (found := find_name(name, among)) is None:
        raise unknown(what, name, among if choices is None else choices)
    return found


def need_names(
    what: str, names: Iterable[str], among: Collection[str], choices: Iterable[str] | None = None
) -> list[str]:
    return list(dict.fromkeys(need_name(what, name, among, choices) for name in _listed(names, among)))


def need_cuts(texts: Iterable[str], columns: Collection[str]) -> list[tuple[str, list[float]]]:
    """The column and the edges of each `codec` or `vmaf:40,70,90`. One string may list several."""
    found: list[tuple[str, list[float]]] = []
    for text in texts:
        pieces = [text] if find_name(text, columns) else re.split(rf":({_EDGE}(?:, ?{_EDGE})*)[\s,]*", text)
        for names, edges in itertools.zip_longest(pieces[::2], pieces[1::2]):
            if ":" in names and not find_name(names, columns):
                raise InputError(f"The ranges in {text!r} need numbers as their edges, such as vmaf:40,70,90.")
            named = need_names("column", filter(None, [names]), columns)
            found += [(column, []) for column in named]
            if edges and named:
                found[-1] = named[-1], sorted(set(map(float, edges.split(","))))
    return found
