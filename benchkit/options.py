"""Every option, once. The command line, the notebooks and the Python functions all use these names."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from benchkit.errors import InputError, unknown
from benchkit.schema import Backend, Direction, Mapping, Record, VoteMethod, first_problem

Encoder = Literal["x264", "x265", "svt-av1", "vp9"]


def _listed(value: object) -> object:
    """papermill's -p gives one string or number where a list is meant."""
    if isinstance(value, str):
        return [word for word in re.split(r"""[\s,\[\]"']+""", value) if word]
    return [value] if isinstance(value, int | float) else value


def _unique(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


Many = BeforeValidator(_listed)
Once = AfterValidator(_unique)
Names = Annotated[tuple[str, ...], Many, Once]
Place = Annotated[Path, AfterValidator(Path.expanduser)]


class Options(Record):
    """See docs/reference.md. Each description is also the option's line in `--help`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    corpus: Place | None = Field(None, description="manifest, folder of references or Netflix dataset file")
    demo: bool = Field(False, description="use the demo corpus, which needs no download")
    bvi_dvc_root: Place | None = Field(None, description="BVI-DVC (default ~/.workingdir2/bvi-dvc)")
    netflix_public_root: Place | None = Field(None, description="Netflix Public (default .workingdir2/netflix)")
    limit: int | None = Field(None, ge=0, description="only the first N clips; 0 for all")
    frames: int | None = Field(None, gt=0, description="only the first N frames of each clip")
    frame_offset: int = Field(0, description="pair distorted frame n with reference frame n + N")
    trim: bool = Field(False, description="score pairs of unequal length up to the shorter one")
    encoders: Annotated[tuple[Encoder, ...], Many, Once] = Field((), description="ladder encoders (default x264)")
    crfs: Annotated[tuple[Annotated[int, Field(ge=0, le=63)], ...], Many, Once] = Field(
        (), description="ladder CRFs (default 18 24 30 36 42)"
    )
    heights: Annotated[tuple[Annotated[int, Field(ge=16)], ...], Many, Once] = Field(
        (), description="ladder heights (default: each reference's own)"
    )

    competitors: Names = Field((), description="wrapper keys (default: all)")
    wrappers_dir: Place | None = Field(None, description="folder of further wrappers")
    cache_dir: Place | None = Field(None, description="default $BENCHKIT_CACHE_DIR or ~/.cache/benchkit")
    jobs: int | None = Field(None, gt=0, description="jobs at a time (default: one per core)")
    timeout: float = Field(3600, gt=0, description="seconds allowed per job (default 3600)")
    scheduler: str | None = Field(None, description="address of a Dask scheduler to send the jobs to")
    backend: Backend = Field("cpu", description="backend for the vmaf wrapper (default cpu)")

    target: str | None = Field(None, description="wrapper key or label column (default mos, else vmaf)")
    labels: Place | None = Field(None, description="table of opinion scores or raw votes")
    votes: VoteMethod = Field("mean", description="how raw votes become MOS (default mean)")
    dmos: Direction | None = Field(None, description="which end of a dmos column is better")
    mapping: Mapping = Field("logistic4", description="fitted before PLCC and RMSE (default logistic4)")
    group: str | None = Field(None, description="correlate within each value of this column, then pool")
    min_group: int = Field(5, ge=2, description="leave out groups with fewer clips (default 5)")
    by: Names = Field((), description="condition columns to break the results down by")
    seed: int = Field(0, ge=0, description="for resampling (default 0)")
    lower_is_better: Names = Field((), description="metrics or targets for which lower is better")

    scores: Place | None = Field(None, description="table of existing scores; no video is read")
    metrics: Names = Field((), description="columns to compare (default: numeric ones that are not conditions)")
    same_scale: Names = Field((), description="metrics on the target's own scale, for raw error and bias")

    out: Place = Field(Path("benchkit-report"), description="folder to write to (default benchkit-report)")

    @classmethod
    def of(cls, **values: object) -> "Options":
        """Checked options. None means the default; an unknown name is an error."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("option", name, cls.model_fields)
        try:
            return cls.model_validate({name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise InputError(f"Bad option {first_problem(error)}.") from error

    def chosen(self) -> dict[str, Any]:
        """The options that differ from their defaults, as plain values. `out` changes no result, so it is not one."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"out"})

    def command(self) -> str:
        """The `benchkit report` command line that these options amount to."""
        chosen = self.chosen()
        words = ["benchkit", "report", *([chosen.pop("corpus")] if "corpus" in chosen else [])]
        for name, value in chosen.items():
            values = [] if value is True else value if isinstance(value, list) else [value]
            words += [flag(name), *map(str, values)]
        return shlex.join(words)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


CORPUS_SOURCES = ("corpus", "demo", "bvi_dvc_root", "netflix_public_root")
CORPUS_OPTIONS = (
    *("demo", "bvi_dvc_root", "netflix_public_root", "limit", "frames", "frame_offset", "trim"),
    *("encoders", "crfs", "heights"),
)
RUN_OPTIONS = ("competitors", "wrappers_dir", "cache_dir", "jobs", "timeout", "scheduler", "backend")
ANALYSIS_OPTIONS = (
    *("target", "labels", "votes", "dmos", "mapping", "group", "min_group", "by", "seed"),
    *("lower_is_better", "same_scale"),
)
