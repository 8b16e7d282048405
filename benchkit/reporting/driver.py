"""Running the notebooks with papermill. The report's folder changes only once they have all succeeded."""

import contextlib
import logging
import os
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from benchkit import errors
from benchkit.errors import BenchkitError, InputError, ToolError
from benchkit.options import ANALYSIS_OPTIONS, CORPUS_OPTIONS, RUN_OPTIONS, Options, flag
from benchkit.reporting import page
from benchkit.system import files, scratch, shipped

_NOTEBOOKS = ("01_corpus.ipynb", "02_run.ipynb", "03_analysis.ipynb")
# report.html comes last, so that it is never newer than the files beside it.
_FILES = (
    *("corpus.json", "manifest.csv", "scores.csv", "frames.csv", "run.json", *_NOTEBOOKS),
    *("summary.json", "summary.md", "report.html"),
)


def _steps(options: Options) -> dict[str, dict[str, Any]]:
    """The notebooks to run, each with its parameters."""
    chosen = options.chosen()

    def only(*names: str) -> dict[str, Any]:
        return {name: chosen[name] for name in names if name in chosen}

    if options.scores:
        if clash := list(only("corpus", *CORPUS_OPTIONS, "scheduler", "backend")):
            raise InputError(
                f"--scores reads no video, so {flag(clash[0]).replace('--corpus', 'CORPUS')} cannot go with it."
            )
        return {_NOTEBOOKS[2]: only("scores", "metrics", "competitors", *ANALYSIS_OPTIONS)}
    if options.metrics:
        raise InputError("--metrics goes with --scores; choose wrappers with --competitors.")
    unlabelled = [name for name in ANALYSIS_OPTIONS if name not in ("labels", "votes")]
    # Left unset, `demo` would make the notebook choose the demo, where the command tries the two roots.
    steps = (chosen | {"demo": options.demo}, only(*RUN_OPTIONS, *unlabelled), only("cache_dir", *unlabelled))
    return dict(zip(_NOTEBOOKS, steps, strict=True))


def _check_out(options: Options) -> None:
    out = options.out
    files.check_writable(out, folder=True)
    inputs = [path.resolve() for path in (options.corpus, options.labels, options.scores) if path]
    for path in (out / name for name in _FILES):
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder.")
        edited = path.suffix == ".ipynb" and path.exists() and b'"papermill"' not in path.read_bytes()
        foreign = path.name == "manifest.csv" and path.exists() and not (out / "corpus.json").exists()
        if path.resolve() in inputs or edited or foreign:
            raise InputError(f"The report would overwrite your {path}. Choose another --out.")


class _Kernels:
    """papermill's thread starts the kernels; the main thread must be able to interrupt them."""

    def __init__(self) -> None:
        self.started: list[Any] = []
        self.stopping = threading.Event()
        started = self.started

        class Manager(AsyncKernelManager):
            def __init__(self, **settings: Any) -> None:
                # With no kernel folders, `python3` is this very interpreter, whatever the user has registered.
                super().__init__(**settings, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
                started.append(self)

            async def _async_interrupt_kernel(self) -> None:
                """Only shutting down calls this, on an idle kernel, which now and then logs it as an error."""

        self.manager = Manager

    def check(self, **_cell: object) -> None:
        if self.stopping.is_set():
            raise InterruptedError

    def signal(self, number: int) -> None:
        pid = getattr(self.started[-1].provisioner, "pid", None) if self.started else None
        with contextlib.suppress(ProcessLookupError):
            if pid and self.started[-1].has_kernel:
                os.kill(pid, number)


def _execute(name: str, parameters: dict[str, Any], staging: Path) -> None:
    kernels = _Kernels()
    # In the main thread, nbclient would take over the signals and kill the kernel before it can clean up.
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(
            papermill.execute_notebook,
            str(shipped.NOTEBOOKS / name),
            str(staging / name).replace("{", "{{").replace("}", "}}"),
            parameters | {"out": str(staging)},
            kernel_name="python3",
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr,
            kernel_manager_class=kernels.manager,
            on_cell_execute=kernels.check,
            extra_arguments=["--log-level=ERROR", "--HistoryManager.hist_file=:memory:"],
        )
        try:
            running.result()
        except papermill.PapermillExecutionError as error:
            kind = getattr(errors, error.ename, None)
            if isinstance(kind, type) and issubclass(kind, BenchkitError):
                raise kind(error.evalue) from None
            if code := re.match(r"\[Errno (\d+)\] (.*)", error.evalue, re.S):
                raise OSError(int(code[1]), code[2]) from None
            raise ToolError(f"{name} failed: " + re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))) from None
        except RuntimeError as error:
            raise ToolError(f"The kernel of {name} died, perhaps for lack of memory: {error}") from error
        except KeyboardInterrupt:
            kernels.stopping.set()
            kernels.signal(signal.SIGINT)
            if wait([running], 20).not_done:
                kernels.signal(signal.SIGKILL)
            raise


def _tidied(path: Path, out: Path) -> Any:
    """The executed notebook, pointing at the folder it ends up in, and without its progress bars."""
    notebook = nbformat.read(path, 4)
    about = notebook.metadata.papermill
    about.parameters["out"], about["output_path"] = str(out), str(out / path.name)
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.source = re.sub(r"(?ms)^out = .*", lambda _: f"out = {str(out)!r}\n", cell.source)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if "\r" not in output.get("text", "")]
    files.write_text(path, nbformat.writes(notebook))
    return notebook


def drive(options: Options) -> None:
    steps, out = _steps(options), options.out
    _check_out(options)
    scratch.sweep(out)
    logging.getLogger("papermill").setLevel(logging.ERROR)
    with scratch.folder(out.absolute()) as staging:
        for name, parameters in steps.items():
            _execute(name, parameters, staging)
        *others, analysis = (_tidied(staging / name, out) for name in steps)
        files.write_text(staging / "report.html", page.render(analysis, *others))
        for name in _FILES:
            if (staging / name).exists():
                (staging / name).replace(out / name)
            elif not (options.scores and options.scores.resolve() == out.resolve()):
                (out / name).unlink(missing_ok=True)
