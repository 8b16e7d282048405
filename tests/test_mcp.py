"""The MCP server, driven over stdio by the SDK's own client."""

import base64
import contextlib
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import anyio
import numpy as np
import psutil
import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

import benchkit
from benchkit.mcp import messages
from benchkit.schema import BACKENDS
from benchkit.system import machine
from tests import support
from tests.support import BENCHKIT, leftovers, pattern

pytestmark = pytest.mark.anyio
PAIR = {"ref": "footage/refs/bars.y4m", "dis": "footage/bars44.mp4"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@contextlib.asynccontextmanager
async def server(folder=None, home="home"):
    environment = {**os.environ, "HOME": str(Path("..", home).absolute())}
    async with Client(
        StdioServerParameters(command=BENCHKIT[0], args=[*BENCHKIT[1:], "mcp"], env=environment, cwd=folder)
    ) as client:
        yield client


async def good(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def bad(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def until(condition):
    with anyio.fail_after(60):
        while not (value := condition()):
            await anyio.sleep(0.02)
    return value


async def test_schemas_lists_and_a_silent_fallback(manifest, monkeypatch):
    support.fake_vmaf(monkeypatch, "fork-cpu")
    async with server() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {"vmaf_score", "describe_worst_frames", "run_benchmark", "list_models", "list_backends"}
        assert all(tool.output_schema["properties"] for tool in tools.values())
        for name in ("vmaf_score", "describe_worst_frames"):
            assert tuple(tools[name].input_schema["properties"]["backend"]["enum"]) == BACKENDS
            assert "Available: cpu." in await bad(client, name, **PAIR, backend="cuda")
            assert "Did you mean 'backend'" in await bad(client, name, **PAIR, bakend="cuda")
        assert await good(client, "list_backends") == {name: name == "cpu" for name in BACKENDS[1:]}
        listed = {"name": "vmaf_4k_v0.6.1", "resolution": "4k", "path": None, "format": "built-in", "size_bytes": None}
        assert listed in (await good(client, "list_models"))["models"]


async def test_scores_and_worst_frames(manifest):
    still = str(pattern("still.yuv", "1280x64", frames=2, source="smptebars", pixfmt="yuv422p10le"))
    async with server() as client:
        geometry = {"width": 1280, "height": 64, "pixfmt": "422", "bitdepth": 10}
        same = await good(client, "vmaf_score", ref=still, dis=still, **geometry, precision="17", summary=False)
        assert [frame["metrics"]["vmaf"] for frame in same["frames"]] == pytest.approx([97.43] * 2, abs=0.03)
        assert "mismatched_model_warning" not in same
        clash = await bad(client, "vmaf_score", ref=still, dis=still, pixfmt="yuv422p10le", bitdepth=8)
        assert "is 10-bit, but bitdepth is 8" in clash

        model = {"model": "version=vmaf_4k_v0.6.1"}
        scored = await good(client, "vmaf_score", **PAIR, **model, summary=False)
        assert "vmaf_4k_v0.6.1" in scored["mismatched_model_warning"]
        result = await client.call_tool("describe_worst_frames", {**PAIR, **model, "n": 2})
    worst = result.structured_content
    assert [f["vmaf"] for f in worst["frames"]] == sorted(f["metrics"]["vmaf"] for f in scored["frames"])[:2]
    assert all(
        worst[key] == scored[key]
        for key in ("backend_requested", "backend_used", "warnings", "mismatched_model_warning")
    )
    for frame, image in zip(worst["frames"], result.content[1:], strict=True):
        assert Path(frame["png"]).read_bytes()[:4] == base64.b64decode(image.data)[:4] == b"\x89PNG"
        assert "edge strength" in frame["description"]


async def test_only_allowed_folders_are_read(manifest, monkeypatch):
    allowed = manifest.parent
    monkeypatch.setenv("VMAF_MCP_ALLOW", f"{allowed}:{Path.cwd()}/other")
    Path("footage2").mkdir()
    secret = shutil.copy(allowed / "bars20.mp4", Path("footage2/secret.mp4").absolute())
    (allowed / "refs/link.mp4").symlink_to(secret)
    (allowed / "out.csv").write_text("ref,dis\nrefs/bars.y4m,../footage2/secret.mp4\n")
    async with server() as client:
        for change in (
            {"dis": str(secret)},
            {"dis": "footage/refs/link.mp4"},
            {"model": "path=m.json"},
            {"model": "footage/../m.json"},
        ):
            assert "outside the allowed folders" in await bad(client, "vmaf_score", **PAIR | change)
        for corpus in ("footage2", "footage/out.csv", "footage/refs"):
            assert "outside the allowed folders" in await bad(client, "run_benchmark", corpus=corpus)
        assert "Unknown competitor" in await bad(client, "run_benchmark", competitors=["--wrappers-dir", "footage"])
        assert "Unknown argument" in await bad(client, "run_benchmark", wrappers_dir="footage")


@pytest.mark.parametrize("folder", ["/", "users", "users/me"])
async def test_a_home_folder_is_no_default_root(manifest, folder):
    home = shutil.copytree(manifest.parent, Path("users/me").absolute())
    async with server(folder, home) as client:
        pair = {"ref": str(home / "refs/bars.y4m"), "dis": str(home / "bars44.mp4")}
        assert "Set VMAF_MCP_ALLOW" in await bad(client, "vmaf_score", **pair)


async def test_hidden_files_are_refused_unless_their_folder_is_a_root(manifest, monkeypatch):
    monkeypatch.setenv("VMAF_MCP_ALLOW", f"{Path.cwd()}:{Path.cwd()}/.listed")
    for name in (".private", ".listed"):
        shutil.copytree(manifest.parent, name)
    Path(".env").write_text("KEY=made-up-secret\n")
    Path("link.mp4").symlink_to(".private/bars44.mp4")
    Path(".link.mp4").symlink_to(PAIR["dis"])
    Path("m.csv").write_text("ref,dis\nfootage/refs/bars.y4m,.private/bars44.mp4\n")
    async with server() as client:
        for dis in (".private/bars44.mp4", "link.mp4", ".link.mp4"):
            assert "hidden" in await bad(client, "vmaf_score", **PAIR | {"dis": dis})
        for corpus in (".env", ".private/refs", "m.csv"):
            assert "hidden" in await bad(client, "run_benchmark", corpus=corpus)
        assert (await good(client, "vmaf_score", **PAIR | {"dis": ".listed/bars44.mp4"}))["vmaf"] > 0


async def test_no_error_quotes_a_file(manifest):
    texts = {
        "settings.txt": "KEY=hunter2\nOTHER=hunter2\n",
        "missing.csv": "ref,dis\nfootage/refs/bars.y4m,hunter2.mp4\n",
        "outside.csv": "ref,dis\n/hunter2.mp4,/hunter2.mp4\n",
        "dataset/d.py": "dis_videos = hunter2()\n",
        "pictures/p.ppm": "P6 hunter2hunter2",
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("dataset/ref").mkdir(), Path("dataset/dis").mkdir()
    pair = dict.fromkeys(PAIR, "pictures/p.ppm")
    calls = [("run_benchmark", {"corpus": name, "competitors": ["psnr"]}) for name in (*list(texts)[:3], "dataset")]
    async with server() as client:
        for tool, arguments in (*calls, ("vmaf_score", pair), ("run_benchmark", pair | {"competitors": ["psnr"]})):
            result = await client.call_tool(tool, arguments)
            assert (result.is_error, "hunter2" in result.model_dump_json()) == (True, False), result


async def test_a_benchmark_reports_progress_rows_and_failures(manifest):
    steps = []

    async def progress(done, total, message):
        steps.append(done)

    async with server() as client:
        arguments = {"corpus": str(manifest), "competitors": ["psnr"], "limit": 3}
        result = (await client.call_tool("run_benchmark", arguments, progress_callback=progress)).structured_content
        assert (result["exit_code"], result["rows"][0]["n_clips"], "error" in result) == (0, 3, False)
        assert (result["stdout"].startswith("competitor"), "\r" in result["stderr"]) == (True, False)
        assert (steps == sorted(set(steps)), int(steps[-1])) == (True, 6)
        failed = (await client.call_tool("run_benchmark", {"corpus": "absent.csv"})).structured_content
        assert (failed["exit_code"], "No corpus" in failed["error"]) == (4, True)


async def test_a_silent_benchmark_failure_and_a_cancelled_call(manifest, monkeypatch):
    support.logged_ffmpeg(monkeypatch, f"echo $$ $PPID > {Path.cwd()}/pids; sleep 600")
    Path("pids").touch()
    answers = []
    async with server() as client:

        async def call(tool, arguments):
            answers.append(await client.call_tool(tool, arguments))

        async with anyio.create_task_group() as group:
            group.start_soon(call, "run_benchmark", {})
            _, command = await until(lambda: Path("pids").read_text().split())
            assert "--demo" in psutil.Process(int(command)).cmdline()
            os.kill(int(command), signal.SIGKILL)
        silent = answers[0].structured_content
        assert (answers[0].is_error, silent["stdout"], silent["stderr"]) == (True, "", "")
        assert "Likely causes" in silent["error"]
        assert "Rerun: benchkit compare --demo" in silent["error"]

        Path("pids").write_text("")
        async with anyio.create_task_group() as group:
            group.start_soon(call, "vmaf_score", PAIR)
            tool, _ = await until(lambda: Path("pids").read_text().split())
            assert (await good(client, "list_backends"))["cpu"]
            group.cancel_scope.cancel()
        await until(lambda: not support.alive(tool) and not leftovers())


async def test_the_default_summary_with_progress_and_the_forks_benchmark_arguments(manifest, monkeypatch):
    support.logged_ffmpeg(monkeypatch, 'case "$*" in *bars44*libvmaf*) sleep 2.5;; esac')
    for name, options in (("ref.yuv", []), ("dis.yuv", ["-vf", "gblur"])):
        pattern(name, "128x72", *options, frames=2)
    raw, steps = {"ref": "ref.yuv", "dis": "dis.yuv", "width": 128, "height": 72}, []

    async def progress(done, total, message):
        steps.append(done)

    async with server() as client:
        brief = (await client.call_tool("vmaf_score", PAIR, progress_callback=progress)).structured_content
        scored, benchmark = (
            await good(client, "vmaf_score", **raw),
            await good(client, "run_benchmark", **raw, competitors=["psnr"]),
        )
        assert "outside the allowed" in await bad(client, "run_benchmark", **raw | {"ref": "/elsewhere/ref.yuv"})
        assert "both ref and dis" in await bad(client, "run_benchmark", ref="ref.yuv")
    assert ("frames" in brief, brief["n_frames"], brief["model_id"]) == (False, 8, "vmaf_v0.6.1")
    assert brief["pooled_metrics"]["vmaf"]["mean"] == pytest.approx(brief["vmaf"], abs=1e-5)
    assert {"fps", "aggregate_metrics"} < brief.keys()
    assert len(str(brief)) < 10_000
    assert len(steps) > 2
    assert steps == sorted(set(steps))
    assert {row["competitor"]: row["score"] for row in benchmark["scores"]}["vmaf"] == pytest.approx(scored["vmaf"])


async def test_calls_at_once_run_no_more_ffmpegs_than_there_are_cores(manifest, monkeypatch):
    busy = Path("busy").absolute()
    busy.mkdir()
    count = f"touch {busy}/$$; sleep 0.1; ls {busy} | wc -l >> {busy}.txt; rm {busy}/$$"
    support.logged_ffmpeg(monkeypatch, count)
    async with server() as client, anyio.create_task_group() as group:
        for _ in range(machine.cores() + 3):
            group.start_soon(partial(good, client, "vmaf_score", **PAIR))
        group.start_soon(partial(good, client, "run_benchmark", corpus=str(manifest), competitors=["psnr"], limit=2))
    assert 1 <= max(map(int, Path("busy.txt").read_text().split())) <= machine.cores()


def test_results_fit_in_a_message_that_clients_accept(manifest):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)).save("noise.png")
    worst = benchkit.describe_worst_frames(**PAIR, n=3)
    noisy = [frame.model_copy(update={"png": Path("noise.png")}) for frame in worst.frames]
    answer = messages.of_worst_frames(worst.model_copy(update={"frames": noisy}))
    assert (answer.content[1].mime_type, len(answer.model_dump_json()) < 9_000_000) == ("image/jpeg", True)
    assert "made JPEGs" in answer.structured_content["warnings"][-1]

    scored = benchkit.score(**PAIR)
    answer = messages.of_score(scored.model_copy(update={"frames": scored.frames * 2000}), summary=False)
    assert (len(answer.model_dump_json()) < 20_000, answer.structured_content["n_frames"]) == (True, 16_000)
    assert "frames are left out" in answer.structured_content["warnings"][-1]
