"""Every option, once, and the rule for what a later stage inherits.

The command line, the notebooks and the Python functions all use these names.
"""

import re
from collections.abc import Iterable
from collections.abc import Mapping as Table
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PrivateAttr,
    ValidationError,
    field_serializer,
)

from benchkit.errors import InputError, unknown
from benchkit.functions import FunctionMetric, metric
from benchkit.requirement import Requirement
from benchkit.schema import Accept, Backend, Direction, Mapping, Record, Statistic, VoteMethod, first_problem
from benchkit.wording import original, printable

Encoder = Literal["x264", "x265", "svt-av1", "vp9"]


def words(text: str) -> list[str]:
    """papermill's -p gives one string where a list is meant."""
    return [word for word in re.split(r"""[\s,\[\]"']+""", text) if word]


def _split(value: object) -> object:
    if isinstance(value, str):
        return words(value)
    return [value] if isinstance(value, int | float) else value


def _whole(value: object) -> object:
    """A name may hold spaces, so it is split only later, if nothing has that name."""
    return [value] if isinstance(value, str | Path | int | float) else value


def _unique(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


def _roles(value: object) -> object:
    """`source=title` on the command line is a dict in Python."""
    pairs = _whole(value)
    if not isinstance(pairs, list | tuple):
        return value
    if odd := [pair for pair in pairs if "=" not in str(pair)]:
        raise ValueError(f"{odd[0]!r} is not ROLE=HEADER")
    return dict(str(pair).split("=", 1) for pair in pairs)


def _absolute(path: Path) -> Path:
    """A later stage may run in another folder."""
    return Path(original(str(path))).expanduser().absolute()


def model_key(name: str) -> str:
    """The key of a competitor that is named by its model's file. Any other name is its own key."""
    return Path(name).stem if name.endswith(".onnx") else name


def _anchored(name: str) -> str:
    return printable(_absolute(Path(name))) if model_key(name) != name else name


def _competitors(value: object) -> object:
    """Files are told apart at once, since each must be made absolute."""
    lists_files = isinstance(value, str) and ".onnx" in value and not Path(_anchored(value)).exists()
    return words(str(value)) if lists_files else _whole(value)


def _checks(value: object) -> object:
    return re.split(r"(?<=\d)[\s,]+(?=[a-zA-Z])", value) if isinstance(value, str) else value


def _required(text: str) -> str:
    return Requirement.parse(text).name


Many = BeforeValidator(_split)
Once = AfterValidator(_unique)
Names = Annotated[tuple[str, ...], BeforeValidator(_whole), Once]
Crfs = Annotated[tuple[Annotated[int, Field(ge=0, le=63)], ...], Many, Once]
Key = Annotated[str, AfterValidator(_anchored)]
Keys = Annotated[tuple[Key, ...], BeforeValidator(_competitors), Once]
_Printable = PlainSerializer(printable, return_type=str, when_used="json")
Place = Annotated[Path, AfterValidator(_absolute), _Printable]
Places = Annotated[tuple[Place, ...], BeforeValidator(_whole), Once]


class CorpusOptions(Record):
    """Which clips there are. Each description is also the option's line in `--help` and in `help()`."""

    corpus: Place | None = Field(None, description="manifest, folder of references or Netflix dataset file")
    demo: bool = Field(False, description="use the demo corpus, which needs no download")
    bvi_dvc_root: Place | None = Field(None, description="BVI-DVC (default ~/.workingdir2/bvi-dvc)")
    netflix_public_root: Place | None = Field(None, description="Netflix Public (default .workingdir2/netflix)")
    limit: int | None = Field(None, ge=0, description="only the first N clips; 0 for all")
    frames: int | None = Field(None, gt=0, description="only the first N frames of each clip")
    frame_offset: int = Field(0, description="pair distorted frame n with reference frame n + N")
    trim: bool = Field(False, description="score pairs of unequal length up to the shorter one")
    ladder: Place | None = Field(None, description="TOML file of settings: encoders, arguments, CRFs and filters")
    encoders: Annotated[tuple[Encoder, ...], Many, Once] = Field(
        (), description="x264 (the default), x265, svt-av1 or vp9"
    )
    crfs: Crfs = Field((), description="ladder CRFs (default: each encoder's own, for x264 18 24 30 36 42)")
    heights: Annotated[tuple[Annotated[int, Field(ge=16)], ...], Many, Once] = Field(
        (), description="ladder heights (default: each reference's own)"
    )


class Resources(Record):
    """These bound the work and change no result, so every stage takes them."""

    cache_dir: Place | None = Field(None, description="default $BENCHKIT_CACHE_DIR or ~/.cache/benchkit")
    jobs: int | None = Field(None, gt=0, description="jobs at a time (default: one per core)")
    timeout: float = Field(3600, gt=0, description="seconds allowed per job (default 3600)")
    disk_budget: float | None = Field(
        None, gt=0, description="GB that decoded video may take at once (default: four fifths of the free space)"
    )
    scheduler: str | None = Field(None, description="address of a Dask scheduler to send the jobs to")


class Entrants(Record):
    competitors: Keys = Field(
        (), description="wrapper keys or .onnx files; in Python also functions (default: the usual line-up)"
    )


class RunOptions(Resources, Entrants):
    """Who scores the clips."""

    wrappers_dir: Place | None = Field(None, description="folder of further wrappers")
    backend: Backend = Field("cpu", description="for the vmaf wrapper, such as cuda (default cpu)")
    rescore: Keys = Field((), description="competitors to score again, whatever the cache holds")
    until_decided: bool = Field(False, description="score source by source, and stop once the verdict is settled")


class LabelOptions(Record):
    """How tables are read, and what is compared with."""

    target: Key | None = Field(None, description="wrapper key, .onnx file or label column (default mos, else vmaf)")
    labels: Place | None = Field(None, description="table of opinion scores or raw votes")
    votes: VoteMethod = Field("mean", description="how raw votes become MOS: mean (the default), bt500 or p910")
    dmos: Direction | None = Field(None, description="whether a higher or a lower dmos is better")
    lower_is_better: Names = Field((), description="metrics or targets for which lower is better")
    clip_column: str | None = Field(None, description="short for --columns clip=COLUMN")
    columns: Annotated[dict[str, str], BeforeValidator(_roles)] = Field(
        {}, description="which column plays which role, such as source=title, mos=jod or clip=a+b"
    )


class AnalysisOptions(LabelOptions, Entrants):
    """What is asked of the scores."""

    add_scores: Places = Field((), description="tables or run folders with further competitors on the same clips")
    same_scale: Names = Field((), description="metrics on the target's own scale, for raw error and bias")
    mapping: Mapping = Field("logistic4", description="fitted for PLCC and RMSE: logistic4, cubic, linear or none")
    group: str | None = Field(None, description="correlate within each value of this column, then pool")
    min_group: int = Field(5, ge=2, description="leave out groups with fewer clips (default 5)")
    by: Names = Field((), description="columns to break the results down by, such as codec or vmaf:40,70,90")
    seed: int = Field(0, ge=0, description="for resampling (default 0)")
    rank_by: Statistic | None = Field(
        None, description="srocc, plcc, rmse or rmse_raw (default: rmse_raw if all are stand-ins, else srocc)"
    )
    tolerance: float | None = Field(None, ge=0, description="check that each stand-in's raw RMSE is at most this")
    require: Annotated[tuple[Annotated[str, AfterValidator(_required)], ...], BeforeValidator(_checks), Once] = Field(
        (), description="checks of any statistic, such as 'plcc>=0.99' 'frame_max_error_raw<=0.5'"
    )
    check_by: Names = Field((), description="every check must also hold within each value or range of these columns")
    baseline: Key | None = Field(None, description="check that no competitor is worse than this one")
    margin: float | None = Field(None, ge=0, description="by how much it may be worse than the baseline (default 0)")
    accept: Annotated[tuple[Accept, ...], Many, Once] = Field(
        (), description="gaps: judge a competitor on what it scored; pairs: score what the pixel checks refuse"
    )
    anchor: str | None = Field(None, description="the setting or codec that BD-rates are against")
    goals: Annotated[tuple[float, ...], Many, Once] = Field((), description="quality goals, on the target's scale")
    metrics: Names = Field((), description="columns to compare (default: numeric ones that are not conditions)")

    @property
    def requirements(self) -> list[Requirement]:
        tolerance = [] if self.tolerance is None else [Requirement("tolerance", "rmse_raw", "<=", self.tolerance)]
        return [*tolerance, *map(Requirement.parse, self.require)]

    @property
    def has_checks(self) -> bool:
        return bool(self.requirements or self.baseline)

    def refuse_lone_options(self) -> None:
        if self.margin is not None and not self.baseline:
            raise InputError("--margin goes with --baseline.")
        if self.check_by and not self.has_checks:
            raise InputError("--check-by goes with --require, --tolerance or --baseline. To only look, give --by.")


class Options(AnalysisOptions, RunOptions, CorpusOptions):
    """Those of every stage, as an entry point takes them, and those of a report. See docs/reference.md."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    scores: Place | Places | None = Field(None, description="tables of existing scores, or run folders")
    notebooks: Place | None = Field(None, description="folder of edited notebooks, to run in place of the shipped ones")
    title: str | None = Field(None, description="of the report (default: the data's name)")
    study: Names = Field((), description="further notebooks to run: encoding, stress, paper, or a file of your own")
    out: Place | None = Field(None, description="folder to write to (for a report, by default benchkit-report)")

    _functions: dict[str, FunctionMetric] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, **values: Any) -> "Options":
        """Checked options. None and "" mean the default, and count as given. An unknown name is an error."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("option", name, cls.model_fields)
        if clip := values.pop("clip_column", None):
            values["columns"] = {"clip": clip} | Options.of(columns=values.get("columns")).columns
        defaults = {name for name, value in values.items() if value is None or (isinstance(value, str) and not value)}
        stated = {name: value for name, value in values.items() if name not in defaults}
        functions: dict[str, FunctionMetric] = {}
        for name in {"competitors", "target", "baseline", "rescore"} & set(stated):
            stated[name] = _keyed(stated[name], functions)
        try:
            options = cls.model_validate(stated)
        except ValidationError as error:
            raise InputError(f"Bad option {first_problem(error)}.") from error
        options.model_fields_set.update(defaults)
        options._functions = functions
        return options

    @property
    def functions(self) -> dict[str, FunctionMetric]:
        """The competitors that are Python functions, by key."""
        return self._functions

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The tables or run folders in `scores`."""
        return (self.scores,) if isinstance(self.scores, Path) else self.scores or ()

    @field_serializer("scores", when_used="json")
    def _one_or_several(self, _scores: object) -> str | list[str] | None:
        names = [printable(path) for path in self.inputs]
        return names[0] if len(names) == 1 else names or None

    def given(self) -> dict[str, Any]:
        """The options that were given, as plain values, even where they equal the default."""
        return self.model_dump(mode="json", exclude_unset=True)

    def chosen(self) -> dict[str, Any]:
        """What a corpus or a run records: the options that differ from their defaults, as plain values."""
        values = self.model_dump(mode="json", exclude_defaults=True, exclude=set(_NEVER_INHERITED))
        return {name: value for name, value in values.items() if value is not None}

    def inheriting(self, earlier: Table[str, Any], *, settled: Iterable[str] = (), by: str = "") -> "Options":
        """The one rule: a later stage has every option of the earlier ones, unless it is given anew.

        `settled` names the options whose work is done, and `by` says by what. Another value for one is refused.
        """
        given, before = self.given(), Options.of(**earlier).model_dump(mode="json")
        default = Options.of().model_dump(mode="json")
        for name in set(settled) & set(given):
            value = given.pop(name)
            if value not in (before[name], default[name]):
                made = "without it" if name not in earlier else f"with {before[name]!r}"
                raise InputError(f"{flag(name)} cannot be applied to {by}, which was made {made}.")
        kept = {name: value for name, value in earlier.items() if name not in _NEVER_INHERITED}
        for rivals in _RIVALS:
            if any(given.get(name) for name in rivals):
                kept = {name: value for name, value in kept.items() if name not in rivals}
        options = Options.of(**kept | given)
        options._functions = dict(self._functions)
        return options


def _keyed(value: Any, functions: dict[str, FunctionMetric]) -> Any:
    """`value` with each function's key in its place. The functions are added to `functions`."""
    if isinstance(value, list | tuple):
        return [_keyed(item, functions) for item in value]
    if not callable(value):
        return str(value) if isinstance(value, Path) else value
    described = value if isinstance(value, FunctionMetric) else metric(value)
    if functions.setdefault(described.name, described) != described:
        raise InputError(f"Two functions are called {described.name}. Rename one with benchkit.metric(f, name=...).")
    return described.name


def flag(name: str) -> str:
    return "CORPUS" if name == "corpus" else "--" + name.replace("_", "-")


CORPUS_SOURCES = ("corpus", "demo", "bvi_dvc_root", "netflix_public_root")
LADDER_OPTIONS = ("ladder", "encoders", "crfs", "heights")
CORPUS_OPTIONS = tuple(CorpusOptions.model_fields)
RUN_OPTIONS = tuple(RunOptions.model_fields)
LABEL_OPTIONS = ("labels", "votes", "columns")
CHECK_OPTIONS = ("tolerance", "require", "check_by", "baseline")
ANALYSIS_OPTIONS = tuple(name for name in AnalysisOptions.model_fields if name not in ("metrics", "competitors"))

_NEVER_INHERITED = ("out", "notebooks", "study", "rescore")
# Giving one of these replaces whichever was inherited.
_RIVALS = (CORPUS_SOURCES, ("competitors", "metrics"), ("ladder", "encoders"))
