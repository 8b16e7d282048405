"""A ladder's settings. Each is an encoder with its arguments and its CRFs, and a filter before it."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import ConfigDict, ValidationError, field_validator

from benchkit.errors import InputError, unknown
from benchkit.options import Crfs, Encoder, Options
from benchkit.schema import Record, first_problem


class Defaults(NamedTuple):
    highest_crf: int
    args: str  # One thread, because the bitstreams change with the number of threads.
    crfs: tuple[int, ...]  # Of about the same quality for every encoder; see docs/corpora.md.


ENCODERS: dict[Encoder, Defaults] = {
    "x264": Defaults(51, "-c:v libx264 -preset medium", (18, 24, 30, 36, 42)),
    "x265": Defaults(
        51, "-c:v libx265 -preset medium -x265-params pools=none:frame-threads=1:log-level=error", (18, 25, 31, 38, 44)
    ),
    "svt-av1": Defaults(63, "-c:v libsvtav1 -preset 8 -svtav1-params lp=1", (21, 38, 54, 61, 63)),
    "vp9": Defaults(63, "-c:v libvpx-vp9 -b:v 0 -deadline good -cpu-used 2", (23, 35, 47, 57, 63)),
}
_DEMO_CRFS = (28, 34, 40, 46)  # Of x264. Below 26, VMAF saturates on the demo.
# Arguments that would overrule a key, or be ignored in silence, and the key to use instead
_KEYS = {
    r"-(crf|qp|q|qscale) .*|-v?b (?!0$).*|\S+(-params|opts) (.*:)?(crf|qp|bitrate|tbr|rc)=.*": "crfs",
    r"-(c|codec|vcodec|f) .*": "encoder",
    r"-(vf|filter|filter_complex|lavfi|i|map) .*": "filter",
}


def _pairs(args: tuple[str, ...] | list[str]) -> list[tuple[str, str]]:
    return list(zip(args[::2], args[1::2], strict=True))


class Setting(Record):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    encoder: Encoder = "x264"
    args: tuple[str, ...] = ()
    crfs: Crfs = ()
    filter: str = ""

    @field_validator("args")
    @classmethod
    def _checked(cls, args: tuple[str, ...]) -> tuple[str, ...]:
        if len(args) % 2 or not all(re.fullmatch(r"-\S+", name) for name in args[::2]):
            raise ValueError('each option and each value is one item, as in ["-preset", "slow"]')
        for name, value in _pairs(args):
            for pattern, key in _KEYS.items():
                if re.fullmatch(pattern, f"{name.partition(':')[0]} {value}"):
                    raise ValueError(f"{name} {value} is not for args; the key `{key}` decides that")
        return args

    @property
    def options(self) -> dict[str, str]:
        """For ffmpeg. Its own replace the encoder's defaults, except that lists of parameters are joined."""
        options = dict(_pairs(ENCODERS[self.encoder].args.split()))
        for written, value in _pairs(self.args):
            name = written.removesuffix(":v")
            options[name] = f"{options[name]}:{value}" if name.endswith("-params") and name in options else value
        return options

    @property
    def is_plain(self) -> bool:
        return not (self.args or self.filter)

    def __str__(self) -> str:
        return " ".join([self.encoder, *self.args]) + (f" after the filter {self.filter}" if self.filter else "")

    def at(self, crfs: tuple[int, ...]) -> Self:
        """With these CRFs, unless it has its own."""
        return self.model_copy(update={"crfs": self.crfs or crfs})


def _setting(table: object, where: str) -> Setting:
    if not isinstance(table, dict):
        raise InputError(f"{where} is no table. Put it under a setting's name, such as [slow].")
    if odd := [key for key in table if key not in Setting.model_fields]:
        raise InputError(f"{where}: {unknown('key', odd[0], Setting.model_fields)}")
    try:
        return Setting.model_validate(table)
    except ValidationError as error:
        raise InputError(f"{where}: bad {first_problem(error)}.") from error


def _read(path: Path, crfs: tuple[int, ...]) -> dict[str, Setting]:
    """`crfs` replace those at the file's top, which are for the settings that have none."""
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"--ladder {path} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"--ladder {path} is not TOML in UTF-8: {error}") from error
    at_top = _setting({"crfs": tables.pop("crfs", ())}, str(path)).crfs
    settings = {name: _setting(table, f"{path}, {name!r}") for name, table in tables.items()}
    if not settings or "" in settings:
        raise InputError(f"{path} needs a named table for each setting, such as [plain].")
    if crfs and all(setting.crfs for setting in settings.values()):
        raise InputError(f"--crfs has no effect, since every setting in {path} has its own.")
    return {name: setting.at(crfs or at_top) for name, setting in settings.items()}


def _default_crfs(encoder: Encoder, *, demo: bool) -> tuple[int, ...]:
    own = ENCODERS[encoder].crfs
    if not demo:
        return own
    like_x264s = _DEMO_CRFS if encoder == "x264" else np.interp(_DEMO_CRFS, ENCODERS["x264"].crfs, own)
    return tuple(round(float(crf)) for crf in like_x264s)


def of(options: Options) -> dict[str, Setting]:
    """The settings by name, each with its CRFs. Without a file, each encoder is one."""
    if options.ladder and options.encoders:
        raise InputError(f"--encoders cannot go with the ladder {options.ladder}. A ladder file names each `encoder`.")
    settings: dict[str, Setting] = {name: Setting(encoder=name) for name in options.encoders or ("x264",)}
    if options.ladder:
        settings = _read(options.ladder, options.crfs)
    for name, stated in settings.items():
        encoder, highest = stated.encoder, ENCODERS[stated.encoder].highest_crf
        settings[name] = setting = stated.at(options.crfs or _default_crfs(encoder, demo=options.demo))
        if max(setting.crfs) > highest:
            raise InputError(
                f"Setting {name!r}: CRF {max(setting.crfs)} is above {encoder}'s highest, {highest}. "
                "In a --ladder file, each setting can have its own CRFs."
            )
        if encoder == "svt-av1" and 0 in setting.crfs:
            raise InputError(f"Setting {name!r}: svt-av1 takes CRF 0 as unset, and would encode at 35. Use 1.")
    return settings
