"""The MCP server: a thin layer over the public functions, which reads only the allowed folders."""

import asyncio
import contextlib
import csv
import itertools
import json
import os
import pwd
import re
import shlex
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import anyio.from_thread
import anyio.to_thread
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import BaseModel, Field, create_model

from benchkit import __version__, api
from benchkit.errors import BenchkitError, InputError, explain, unknown
from benchkit.options import Options
from benchkit.predictors import registry
from benchkit.reporting import messages
from benchkit.schema import BACKENDS, Backend
from benchkit.scoring import models, worst
from benchkit.system import process
from benchkit.system.cache import Cache
from benchkit.video.formats import Sampling, full_pixfmt, is_raw, pixfmt_in

T = TypeVar("T")

Video = Annotated[str, Field(description="A video file under VMAF_MCP_ALLOW")]
Side = Annotated[int | None, Field(gt=0, description="Of raw video; containers need no geometry")]
Chroma = Annotated[str | int | None, Field(description="Of raw video: 420, 422 or 444")]
Depth = Annotated[Literal[8, 10, 12, 16] | None, Field(description="Of raw video")]
ModelName = Annotated[str, Field(description="NAME or version=NAME from list_models, or path=FILE")]
Precision = Annotated[str | int | None, Field(description="Accepted and not used: libvmaf logs six decimals")]
Offset = Annotated[int, Field(description="Pair distorted frame n with reference frame n + frame_offset")]
Trim = Annotated[bool, Field(description="Score clips of unequal length up to the shorter one")]
Accepted = Annotated[Literal["pairs"] | None, Field(description="Score a pair that the pixel checks refuse")]

_MEANINGS = {
    1: "Some jobs failed: `rows` counts them, and `vmaf_score` says what is wrong with a pair. ",
    2: "The corpus cannot be read. A manifest is a table whose columns `ref` and `dis` name videos. ",
    3: "A competitor is not available: its row says what to set. ",
    4: "The corpus has no usable video. ",
}

_booleans: dict[str, Any] = {name: (bool, ...) for name in BACKENDS if name != "auto"}
Backends = create_model("Backends", **_booleans)


class ListedModel(BaseModel):
    name: str
    resolution: models.Resolution | None
    # The fork's server lists files. These models are built into libvmaf, and have none.
    path: None = None
    format: Literal["built-in"] = "built-in"
    size_bytes: None = None


class Models(BaseModel):
    models: list[ListedModel]


class Benchmark(BaseModel):
    exit_code: int
    stdout: str
    stderr: str
    rows: list[dict[str, Any]]
    scores: list[dict[str, Any]] = Field(default=[], exclude_if=lambda scores: not scores)
    error: str | None = Field(default=None, exclude_if=lambda error: error is None)


class _StrictServer(MCPServer):
    """The SDK ignores unknown arguments, so a misspelt `backend` would get CPU scores."""

    async def list_tools(self) -> Any:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema["additionalProperties"] = False
        return tools

    async def call_tool(self, name: str, arguments: dict[str, Any], *more: Any, **named: Any) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema.get("properties", {})
            if tool.name == name and (extra := [key for key in arguments if key not in known]):
                raise ToolError(str(unknown("argument", extra[0], known)))
        return await super().call_tool(name, arguments, *more, **named)


app = _StrictServer("benchkit", version=__version__, log_level="WARNING")


def _roots() -> list[Path]:
    if listed := [root for root in os.environ.get("VMAF_MCP_ALLOW", "").split(":") if root]:
        return [Path(os.path.realpath(Path(root).expanduser())) for root in listed]
    here = Path.cwd()
    homes = [Path.home().resolve(), *(Path(os.path.realpath(user.pw_dir or "/")) for user in pwd.getpwall())]
    if here.parent in (Path("/home"), Path("/Users")) or any(home.is_relative_to(here) for home in homes):
        raise InputError(
            "The server was started in a home folder or above one, so it reads no file. "
            "Set VMAF_MCP_ALLOW to the folders that it may read."
        )
    return [here]


def _allowed(name: str | Path, called: str = "") -> Path:
    """It is `called` something else if its name came out of a file."""
    path, roots = Path(name).absolute(), _roots()

    def below(whole: str) -> list[bool]:
        """For each root that holds it, whether it is hidden there."""
        inner = [Path(whole).relative_to(root) for root in roots if Path(whole).is_relative_to(root)]
        return [any(part.startswith(".") for part in each.parts) for each in inner]

    if "\0" in str(path) or not (hidden := below(os.path.realpath(path))):
        folders = ", ".join(map(str, roots))
        raise InputError(f"{called or name} is outside the allowed folders ({folders}). VMAF_MCP_ALLOW lists them.")
    if all(hidden) or all(below(os.path.normpath(path)) or [False]):
        raise InputError(f"{called or name} is a hidden file, or is in a hidden folder. The server reads neither.")
    return path


def _unquoted(message: str) -> str:
    """A decoder's own words, which end a message, may quote the file."""
    return re.sub(r"(?s)( ffmpeg| It said|(?<=too large)): .*", "", message)


async def _in_thread(work: Callable[[], T]) -> T:
    """Other calls go on meanwhile, and cancelling this one ends its tools."""
    stop = threading.Event()

    def stoppable() -> T:
        with process.stop_on(stop):
            return work()

    try:
        return await anyio.to_thread.run_sync(stoppable, abandon_on_cancel=True)
    except (BenchkitError, OSError) as error:
        raise ToolError(_unquoted(explain(error))) from error
    finally:
        stop.set()


class _Progress:
    """A client may give up on a call that is silent for a minute, and MCP wants each report above the last."""

    def __init__(self, ctx: Context[Any, Any]) -> None:
        self._ctx = ctx
        self._done = 0.0
        self._total: int | None = None

    async def report(self, done: float, total: int | None, message: str) -> None:
        if done > self._done:
            self._done, self._total = done, total
            await self._ctx.report_progress(done, total, message)

    async def _keep_alive(self, every_s: float) -> None:
        for beat in itertools.count(1):
            await anyio.sleep(every_s)
            # It creeps toward the next whole step, and never gets there.
            done = int(self._done) + beat / (beat + 1)
            await self.report(done, self._total, f"working, {beat * every_s:.0f} s so far")

    async def during(self, work: Callable[[], T], every_s: float) -> T:
        await self._ctx.report_progress(0, None, "starting")
        ticking = asyncio.create_task(self._keep_alive(every_s))
        try:
            return await _in_thread(work)
        finally:
            ticking.cancel()


def _raw_pixfmt(videos: list[Path], pixfmt: str | int | None, bitdepth: int | None) -> str | None:
    """What one argument leaves unsaid may still be stated in the other, or in the file's name."""
    raw = next(filter(is_raw, videos), None)
    if not raw or not (pixfmt or bitdepth):
        return None
    in_name = Sampling.of(pixfmt_in(raw.stem) or "yuv420p")
    stated = Sampling.of(full_pixfmt(str(pixfmt))) if pixfmt else in_name
    if pixfmt and bitdepth and stated.depth not in (8, bitdepth):
        raise InputError(f"pixfmt {pixfmt} is {stated.depth}-bit, but bitdepth is {bitdepth}.")
    if pixfmt and not str(pixfmt).isdigit() and bitdepth in (None, stated.depth):
        return full_pixfmt(str(pixfmt))
    return Sampling(stated.chroma, bitdepth or in_name.depth).pixfmt


def _checked(
    function: Callable[..., T],
    ref: str,
    dis: str,
    model: str,
    pixfmt: str | int | None,
    bitdepth: int | None,
    **rest: Any,
) -> T:
    videos, named = [_allowed(ref), _allowed(dis)], models.Model.named(model)
    if named.path:
        _allowed(named.path)
    return function(*videos, model=model, pixfmt=_raw_pixfmt(videos, pixfmt, bitdepth), **rest)


@app.tool()
async def vmaf_score(
    ctx: Context[Any, Any],
    ref: Video,
    dis: Video,
    width: Side = None,
    height: Side = None,
    pixfmt: Chroma = None,
    bitdepth: Depth = None,
    model: ModelName = f"version={models.DEFAULT}",
    backend: Backend = "auto",
    precision: Precision = None,
    frame_offset: Offset = 0,
    trim: Trim = False,
    accept: Accepted = None,
    summary: Annotated[bool, Field(description="Leave out the frames, and give only the pooled scores")] = False,
) -> Annotated[CallToolResult, messages.Score]:
    """VMAF of a distorted video against its reference. A backend that is not seen to work is refused.

    Scores are never adjusted: under v0.6.1, identical clips get about 97.4 on still frames.
    """
    rest = {"width": width, "height": height, "backend": backend, "frame_offset": frame_offset, "trim": trim}

    def work() -> CallToolResult:
        scored = _checked(api.score, ref, dis, model, pixfmt, bitdepth, accept=accept, **rest)
        return messages.of_score(scored, summary=summary)

    return await _Progress(ctx).during(work, every_s=1)


@app.tool()
async def describe_worst_frames(
    ctx: Context[Any, Any],
    ref: Video,
    dis: Video,
    width: Side = None,
    height: Side = None,
    pixfmt: Chroma = None,
    bitdepth: Depth = None,
    model: ModelName = f"version={models.DEFAULT}",
    backend: Backend = "auto",
    precision: Precision = None,
    frame_offset: Offset = 0,
    trim: Trim = False,
    accept: Accepted = None,
    n: Annotated[int, Field(ge=1, le=worst.MOST)] = 5,
) -> Annotated[CallToolResult, worst.WorstFrames]:
    """The n frames with the lowest VMAF, worst first: each with its score, picture, PNG file and measurements."""
    rest = {"width": width, "height": height, "backend": backend, "frame_offset": frame_offset, "trim": trim}

    def work() -> CallToolResult:
        found = _checked(api.describe_worst_frames, ref, dis, model, pixfmt, bitdepth, n=n, accept=accept, **rest)
        return messages.of_worst_frames(found)

    return await _Progress(ctx).during(work, every_s=1)


@app.tool()
async def list_backends() -> Backends:  # type: ignore[valid-type]
    """Which backends have been seen to work on this machine."""
    return Backends(**{name: reason is None for name, reason in (await _in_thread(api.list_backends)).items()})


@app.tool()
async def list_models() -> Models:
    """The built-in VMAF models that load."""
    return Models.model_validate({"models": await _in_thread(api.list_models)})


def _datasets_in(folder: Path) -> list[Path]:
    from benchkit.tabular.datasets import is_dataset

    return [path for path in folder.glob("*") if is_dataset(path)]


def _allowed_corpus(corpus: str) -> Path:
    from benchkit.corpora.layouts import discover

    path = _allowed(corpus)
    for dataset in _datasets_in(path):
        _allowed(dataset)
    rows = []
    with contextlib.suppress(BenchkitError):  # The command fails in the same way, and gives the exit code.
        found = discover(Options.of(corpus=path))
        rows = [*found.rows, *found.references]
    for video in {row[side] for row in rows for side in ("ref", "dis") if isinstance(row.get(side), str)}:
        _allowed(video, f"A video of {corpus}")
    return path


def _corpus_words(corpus: str | None, pair: dict[str, Any], work: Path) -> list[str]:
    """A pair, which is what the fork's server takes, becomes a manifest of one row."""
    if not any(pair.values()):
        return [str(_allowed_corpus(corpus)) if corpus else "--demo"]
    if corpus or not (pair["ref"] and pair["dis"]):
        raise InputError("Give either a corpus, or both ref and dis. The geometry is for ref and dis.")
    ref, dis = _allowed(pair["ref"]), _allowed(pair["dis"])
    row = {"clip": dis.name, "ref": ref, "dis": dis, "width": pair["width"], "height": pair["height"]}
    row["pixfmt"] = _raw_pixfmt([ref, dis], pair["pixfmt"], pair["bitdepth"])
    with (work / "pair.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([row.keys(), row.values()])
    return [str(work / "pair.csv")]


def _benchmark(
    corpus: str | None, pair: dict[str, Any], competitors: list[str], limit: int | None, tell: Callable[[str], None]
) -> Benchmark:
    known = registry.find()
    for key in competitors:
        if key not in known:  # It would otherwise reach the command line, where it could be a flag.
            raise unknown("competitor", key, known)
    try:
        with Cache.at().scratch() as work:
            words = ["compare", *_corpus_words(corpus, pair, work)]
            words += ["--competitors", *competitors] if competitors else []
            words += ["--limit", str(limit)] if limit else []
            rows_file, scores_file = work / "rows.json", work / "scores.jsonl"
            outputs = ["--out-json", str(rows_file), *(["--out-jsonl", str(scores_file)] if pair["dis"] else [])]
            # -P: a benchkit.py in the working folder, which a client may be able to write, is not imported.
            done = process.run([sys.executable, "-P", "-m", "benchkit", *words, *outputs], on_stderr=tell)
            rows = json.loads(rows_file.read_bytes()) if rows_file.exists() else None
            scores = (
                [json.loads(line) for line in scores_file.read_bytes().splitlines()] if scores_file.exists() else []
            )
    finally:
        Cache.at()  # Clears what a cancelled run left.
    stdout, stderr, error = done.stdout, re.sub(r"(\r[^\r\n]*)+\n?", "", done.stderr), None
    if done.returncode or rows is None:
        stderr, rerun = _unquoted(stderr), f"Rerun: {shlex.join(['benchkit', *words])}"
        why = (stderr.strip() or stdout.strip())[-3000:]
        # Any line of the output may quote a table's cells. Only the remedy for an absent tool is sure not to.
        if why and corpus and (Path(corpus).is_file() or _datasets_in(Path(corpus))):
            stdout = stderr = ""
            why = f"{_MEANINGS.get(done.returncode, '')}Its output is left out, as it may quote the corpus. {rerun}"
        for row in rows or []:
            row["message"] = row["message"] if row["status"] == "unavailable" else None
        error = f"The benchmark {done.ending}. " + (
            why
            or "It printed nothing. Likely causes: it ran out of memory, was killed from outside, or the Python "
            f"environment is broken. {rerun}"
        )
    return Benchmark(
        exit_code=done.returncode, stdout=stdout, stderr=stderr, rows=rows or [], scores=scores, error=error
    )


@app.tool()
async def run_benchmark(
    ctx: Context[Any, Any],
    corpus: Annotated[str | None, Field(description="A manifest or a folder of references; default: the demo")] = None,
    competitors: Annotated[list[str] | None, Field(description="Wrapper keys; default: the usual line-up")] = None,
    limit: Annotated[int | None, Field(ge=0, description="Only the first N clips")] = None,
    ref: Annotated[str | None, Field(description="With dis, one pair in place of a corpus")] = None,
    dis: Annotated[str | None, Field(description="With ref; each predictor's score is then in `scores`")] = None,
    width: Side = None,
    height: Side = None,
    pixfmt: Chroma = None,
    bitdepth: Depth = None,
) -> Annotated[CallToolResult, Benchmark]:
    """Compare video-quality predictors on a corpus, and return a row for each. It can take minutes."""
    totals: dict[str, int] = {}
    progress = _Progress(ctx)

    def tell(line: str) -> None:
        if bar := re.match(r"(\w+): +\d+%\|.*\| *(\d+)/(\d+)", line):
            totals[bar[1]] = int(bar[3])
            total = sum(totals.values())
            done = total - int(bar[3]) + int(bar[2])
            anyio.from_thread.run(progress.report, done, total, f"{bar[1]} {bar[2]}/{bar[3]}")

    pair = {"ref": ref, "dis": dis, "width": width, "height": height, "pixfmt": pixfmt, "bitdepth": bitdepth}
    result = await progress.during(partial(_benchmark, corpus, pair, competitors or [], limit, tell), every_s=15)
    return messages.of(result, failed=result.error is not None)


def serve() -> None:
    app.run()
