"""The records that cross a file or process boundary."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Backend = Literal["auto", "cpu", "cuda", "sycl", "vulkan", "hip", "metal"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)
Mapping = Literal["none", "linear", "cubic", "logistic4"]
VoteMethod = Literal["mean", "bt500", "p910"]
Accept = Literal["gaps", "pairs"]
Direction = Literal["higher", "lower"]
Kind = Literal["full-reference", "no-reference", "in-encoder"]
Status = Literal["ok", "unavailable", "not_applicable", "failed", "not_measured"]
Statistic = Literal["srocc", "plcc", "rmse", "rmse_raw"]
Side = Literal["dis", "ref"]
ROLES: dict[Side, str] = {"dis": "distorted clip", "ref": "reference"}
STATUSES: tuple[Status, ...] = get_args(Status)
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".ppm", ".pgm")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


def optional(default: Any = None, **checks: Any) -> Any:
    """A field that is written only when it is set, so that cache keys made without it stay as they are."""
    return Field(default=default, exclude_if=lambda value: value == default, **checks)


@dataclass(frozen=True)
class Note:
    """A fact that a reader should know. A weighty one could change the decision, and stands on the first screen."""

    text: str
    kind: Literal["inputs", "left out", "pairs", "predictors", "conversions", "cost", "statistics"] = "inputs"
    is_weighty: bool = False
    dataset: str | None = None

    def __str__(self) -> str:
        return self.text if self.dataset is None else f"{self.dataset}: {self.text}"


class RawFormat(Record):
    """What a headerless file holds. `assumed` names the fields that nobody stated."""

    width: int = Field(gt=0)
    height: int = Field(gt=0)
    pixfmt: str = "yuv420p"
    fps: float = Field(default=24.0, gt=0)
    assumed: tuple[str, ...] = ()


class Video(Record):
    path: Path
    raw: RawFormat | None = None


class Alignment(Record):
    """How two videos are lined up. Each field has a column in a manifest.

    Frame n of the distorted clip is paired with frame n + `frame_offset` of the reference. Both are brought to
    the `quality_` size, by default the reference's. The `enc_` fields describe the encode that a clip was
    decoded and scaled from, by default the clip itself.
    """

    frame_offset: int = 0
    trim: bool = False
    frame_limit: int | None = Field(default=None, gt=0)
    quality_width: int | None = optional(gt=0, le=16384)
    quality_height: int | None = optional(gt=0, le=16384)
    resampling_type: Literal["bicubic", "bilinear", "lanczos"] = optional("bicubic")
    enc_width: int | None = optional(gt=0)
    enc_height: int | None = optional(gt=0)
    enc_bitdepth: int | None = optional(ge=6, le=16)


class Pair(Record):
    """A distorted video and, unless only no-reference predictors are to see it, its reference."""

    dis: Video
    ref: Video | None = None
    alignment: Alignment = Alignment()


class Stream(Record):
    """A video as its first decoded frame shows it. The size is after rotation."""

    width: int
    height: int
    pixfmt: str
    fps: float | None
    codec: str
    sar: float = 1.0
    range: Literal["tv", "pc"] = "tv"
    matrix: str | None = None
    transfer: str | None = None
    scan: str = "progressive"
    rotation: int = 0
    claimed_frames: int | None = None  # From the header; good enough to order jobs and no more.
    index: int = optional(0)  # Among the file's video streams; a cover picture may come first.
    other_streams: int = optional(0)  # Further video streams that move, and are not read.
    stored_size: tuple[int, int] | None = optional()  # Before the container's crop, if it has one.
    crop_ignored: bool = optional(False)
    untagged_range: bool = optional(False)  # Of grey video, which has no usual range.
    picture_steps: tuple[str, ...] | None = optional()  # Of a picture: what was done to show it as a viewer does.

    @property
    def is_picture(self) -> bool:
        return self.picture_steps is not None


class Plan(Record):
    """The common format to which both sides of a pair are brought."""

    dis: Stream
    ref: Stream | None
    width: int
    height: int
    pixfmt: str
    fps: float
    range: Literal["tv", "pc"]
    conversions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    rgb_matrix: str | None = optional()  # By which an RGB side becomes YUV.
    encoded_as: tuple[int, int, int] | None = optional()  # The encode's width, height and depth.
    revision: int = optional(0)  # Of the checks that made it

    @property
    def matrix(self) -> str | None:
        return self.rgb_matrix or (self.ref.matrix if self.ref else None) or self.dis.matrix

    @property
    def transfer(self) -> str | None:
        return (self.ref.transfer if self.ref else None) or self.dis.transfer

    def stream(self, side: Side) -> Stream:
        return self.ref if side == "ref" and self.ref else self.dis


class CheckedPair(Plan):
    """A plan whose videos decoded whole into `frames` paired frames.

    Its `warnings` come from the headers. `suspicions` come from the pixels, and may be intended. `faults` are so
    plainly wrong that the pair is refused, unless it is accepted.
    """

    frames: int
    suspicions: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()

    @property
    def findings(self) -> list[str]:
        return [*self.faults, *self.warnings, *self.suspicions]

    @property
    def refusal(self) -> str:
        return " ".join([*self.faults, *self.warnings, "To score the pair as it is, give --accept pairs."])

    def reads_like(self, other: "CheckedPair") -> bool:
        """Whether both give a predictor the same frames."""
        reading = {"index", "crop_ignored", "picture_steps"}
        parts: Any = {"dis": reading, "ref": reading} | dict.fromkeys(("width", "height", "pixfmt", "frames"), True)
        return self.model_dump(include=parts) == other.model_dump(include=parts)


class Machine(Record):
    host: str
    cpu: str
    cores: int
    system: str


class Usage(Record):
    wall_s: float
    cpu_s: float | None = None
    peak_mb: float | None = None

    def then(self, other: "Usage") -> "Usage":
        """The cost of this step followed by another."""
        cpu_s = None if self.cpu_s is None or other.cpu_s is None else self.cpu_s + other.cpu_s
        peak_mb = max(self.peak_mb or 0, other.peak_mb or 0) or None
        return Usage(wall_s=self.wall_s + other.wall_s, cpu_s=cpu_s, peak_mb=peak_mb)


class Scores(Record):
    """What a predictor said about one clip. `frames_unscored` counts the frames that it said it cannot score.

    `generation` and `began_at`, a Unix time, tell which cached scores a recheck vouches for.
    """

    score: float
    frame_idx: list[int] = []
    frame_scores: list[float] = []
    frames_unscored: int = optional(0)
    params: int | None = None
    gflops: float | None = None
    metadata: dict[str, Any] = {}
    generation: str = ""
    began_at: float = 0


class Result(Scores):
    """One job: a predictor on a pair. `measured` is the job as it ran; `cost` is the competitor alone."""

    competitor: str
    pair: CheckedPair
    measured: Usage
    cost: Usage
    cost_method: str
    machine: Machine
    versions: dict[str, str]
    backend_requested: Backend | None = None
    backend_used: Backend | None = None


def first_problem(error: ValidationError, *, quote: bool = True) -> str:
    """`frames[3].frame_idx: Input should be a valid integer (got 'x')`, for the first bad field."""
    problem = error.errors()[0]
    # Where a field may have several types, pydantic puts the one that it tried into the path.
    path = [part for part in problem["loc"] if part not in ("float", "int", "str") and "[" not in str(part)]
    field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")
    got = "" if problem["type"] == "missing" or not quote else f" (got {repr(problem['input'])[:80]})"
    return f"{field or 'top level'}: {problem['msg'].removeprefix('Value error, ')}{got}"
