"""The tools, with the names and arguments of the fork's server."""

import asyncio
import contextlib
import itertools
import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import Field

from benchkit import __version__, api
from benchkit.errors import BenchkitError, InputError, explain, unknown
from benchkit.mcp import allowed, benchmark, messages
from benchkit.schema import Backend
from benchkit.scoring import models, worst
from benchkit.system import machine, privacy, process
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

_free_cores, _queue = asyncio.Semaphore(machine.cores()), asyncio.Lock()


class _StrictServer(MCPServer):
    """The SDK ignores unknown arguments, so a misspelt `backend` would get CPU scores."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (extra := arguments.keys() - known):
                raise ToolError(unknown("argument", min(extra), known))
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:  # The SDK would hide the text of any other exception.
            if isinstance(error.__cause__, BenchkitError | OSError):
                raise ToolError(explain(error.__cause__)) from error
            raise


app = _StrictServer("benchkit", version=__version__, log_level="WARNING")


async def _in_turn(
    ctx: Context, work: Callable[[], T], cores: int = 1, jobs: Callable[[], tuple[int, int | None]] = lambda: (0, None)
) -> T:
    """Do the work on a thread, once so many cores are free. Cancelling the call ends its tools.

    A client may give up on a call that is silent for a minute, so it hears each second of the `jobs` so far.
    """

    async def when_free() -> T:
        async with contextlib.AsyncExitStack() as stack:
            async with _queue:
                for _ in range(cores):
                    await stack.enter_async_context(_free_cores)
            return await asyncio.to_thread(work)

    with process.stop_on(stop := threading.Event()):
        task = asyncio.create_task(when_free())
    try:
        for seconds in itertools.count(1):
            await asyncio.wait([task], timeout=1)
            done, total = jobs()
            # MCP wants each report above the last, so it creeps toward the next whole job.
            await ctx.report_progress(done + seconds / (seconds + 1), total)
            if task.done():
                break
        return task.result()
    finally:
        stop.set()
        task.cancel()


def _pair(ref: str, dis: str, pixfmt: str | int | None, bitdepth: int | None, **rest: Any) -> dict[str, Any]:
    """As benchkit takes it. What `pixfmt` or `bitdepth` leaves unsaid may be in the other, or in the file's name."""
    videos, whole = [allowed.path(ref), allowed.path(dis)], None
    if (raw := next(filter(is_raw, videos), None)) and (pixfmt or bitdepth):
        in_name = Sampling.of(pixfmt_in(raw.stem) or "yuv420p")
        whole = full_pixfmt(str(pixfmt or in_name.chroma))
        stated = Sampling.of(whole)
        if bitdepth and stated.depth not in (8, bitdepth):
            raise InputError(f"pixfmt {pixfmt} is {stated.depth}-bit, but bitdepth is {bitdepth}.")
        if str(pixfmt).isdigit() or bitdepth not in (None, stated.depth):
            whole = Sampling(stated.chroma, bitdepth or in_name.depth).pixfmt
    return {"ref": videos[0], "dis": videos[1], "pixfmt": whole, **rest}


async def _score(function: Callable[..., T], ctx: Context, **arguments: Any) -> T:
    """Call a public function with a tool's arguments."""
    if file := models.Model.named(arguments["model"]).path:
        allowed.path(file)
    wanted = {name: value for name, value in arguments.items() if name not in ("precision", "summary")}
    return await _in_turn(ctx, partial(function, **_pair(**wanted)))


@app.tool()
async def vmaf_score(
    ctx: Context,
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
    summary: Annotated[bool, Field(description="False adds every frame's scores, about 500 characters each")] = True,
) -> Annotated[CallToolResult, messages.Score]:
    """VMAF of a distorted video against its reference. A backend that is not seen to work is refused.

    Scores are never adjusted: under v0.6.1, identical clips get about 97.4 on still frames.
    """
    return messages.of_score(await _score(api.score, **locals()), summary=summary)


@app.tool()
async def describe_worst_frames(
    ctx: Context,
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
    found = await _score(api.describe_worst_frames, **locals())
    return await asyncio.to_thread(messages.of_worst_frames, found)


@app.tool()
def list_backends() -> messages.Backends:  # type: ignore[valid-type]
    """Which backends have been seen to work on this machine."""
    return messages.Backends(**{name: reason is None for name, reason in api.list_backends().items()})


@app.tool()
async def list_models(ctx: Context) -> messages.Models:
    """The built-in VMAF models that load."""
    return messages.Models.model_validate({"models": await _in_turn(ctx, api.list_models)})


@app.tool()
async def run_benchmark(
    ctx: Context,
    corpus: Annotated[str | None, Field(description="A manifest or a folder of references; default: the demo")] = None,
    competitors: Annotated[list[str] | None, Field(description="Wrapper keys; default: the usual line-up")] = None,
    limit: Annotated[int | None, Field(ge=0, description="Only the first N clips")] = None,
    ref: Annotated[str | None, Field(description="With dis, one pair in place of a corpus")] = None,
    dis: Annotated[str | None, Field(description="With ref; each predictor's score is then in `scores`")] = None,
    width: Side = None,
    height: Side = None,
    pixfmt: Chroma = None,
    bitdepth: Depth = None,
) -> Annotated[CallToolResult, benchmark.Benchmark]:
    """Compare video-quality predictors on a corpus, and return a row for each. It can take minutes."""
    pair = {}
    if ref and dis and not corpus:
        pair = _pair(ref, dis, pixfmt, bitdepth, width=width, height=height, clip=Path(dis).name)
    elif ref or dis or width or height or pixfmt or bitdepth:
        raise InputError("Give either a corpus, or both ref and dis. The geometry is for ref and dis.")
    with Cache.at().scratch() as work:
        run = partial(benchmark.run, corpus, pair, competitors or [], limit, work)
        result = await _in_turn(ctx, run, machine.cores(), partial(benchmark.jobs_in, work))
    return messages.of(result, failed=bool(result.error))


def serve() -> None:
    os.environ[privacy.QUOTE_NOTHING] = "1"
    app.run()
