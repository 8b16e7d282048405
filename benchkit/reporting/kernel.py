"""Running notebooks with papermill, in a kernel that the main thread can interrupt."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from benchkit import errors
from benchkit.errors import BenchkitError, ToolError
from benchkit.system import privacy, progress
from benchkit.wording import without_colours

_START_TIMEOUT_S = 900  # On a busy machine or a network file system, loading the libraries can take minutes.
_ARGUMENTS = [
    "--HistoryManager.hist_file=:memory:",
    "--InteractiveShell.cache_size=0",
    # The kernel loads these while this process loads papermill.
    "--IPKernelApp.exec_lines=__import__('gc').disable()",
    "--IPKernelApp.exec_lines=__import__('benchkit.notebook') and None",
    # Loaded modules are never garbage, and going through them again and again takes a tenth of a report's time.
    "--IPKernelApp.exec_lines=__import__('gc').freeze() or __import__('gc').enable()",
]


class _Manager(AsyncKernelManager):
    last_client: Any = None  # papermill leaves its client connected when it is lent a kernel.

    def client(self, **settings: Any) -> Any:
        self.last_client = super().client(**settings)
        return self.last_client


class Kernel:
    """It starts at once, and serves any number of notebooks. Each begins with no variables."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        # With no kernel folders, `python3` is this very interpreter, whatever the user has registered.
        self._manager = _Manager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        # In the main thread, nbclient would take over the signals and kill the kernel before it can clean up.
        self._thread = ThreadPoolExecutor(1)
        self._stopping = threading.Event()
        self._started = self._thread.submit(self._start, folder, environment)

    def _start(self, folder: Path, environment: dict[str, str]) -> None:
        environment = environment | {progress.TO_TERMINAL: "1" if progress.is_watched() else ""}
        settings = {"cwd": str(folder), "env": os.environ | environment}
        # What the cells print comes by message. The rest, such as the traceback of an interrupted start, is noise.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        run_sync(self._manager.start_kernel)(extra_arguments=_ARGUMENTS, **settings, **quiet)

    def _signal(self, number: int) -> None:
        pid = getattr(self._manager.provisioner, "pid", None)
        with contextlib.suppress(ProcessLookupError):
            if pid and self._manager.has_kernel:
                os.kill(pid, number)

    def _check(self, **_cell: object) -> None:
        if self._stopping.is_set():
            raise InterruptedError

    async def _forget_variables(self) -> None:
        await self._manager.last_client.execute("get_ipython().reset()", silent=True, store_history=False, reply=True)

    def _run(self, source: Path, target: Path, parameters: dict[str, Any]) -> None:
        import papermill

        logging.getLogger("papermill").setLevel(logging.ERROR)
        self._started.result()
        try:
            papermill.execute_notebook(
                *(str(path).replace("{", "{{").replace("}", "}}") for path in (source, target)),
                parameters,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                start_timeout=_START_TIMEOUT_S,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,
                km=self._manager,
                on_cell_execute=self._check,
            )
            run_sync(self._forget_variables)()
        finally:
            if self._manager.last_client:
                self._manager.last_client.stop_channels()

    def run(self, source: Path, target: Path, parameters: dict[str, Any]) -> None:
        running = self._thread.submit(self._run, source, target, parameters)
        try:
            running.result()
        except KeyboardInterrupt:
            self._stopping.set()
            self._signal(signal.SIGINT)
            if wait([running], 20).not_done:
                self._signal(signal.SIGKILL)
            raise
        except RuntimeError as error:
            raise ToolError(f"The kernel of {source.name} did not start, or died: {error}") from error
        except Exception as error:
            if type(error).__name__ != "PapermillExecutionError":
                raise
            raise _as_ours(error, source.name) from None

    def close(self) -> None:
        self._thread.submit(run_sync(self._manager.shutdown_kernel), now=True)
        self._thread.shutdown()


def _as_ours(error: Any, name: str) -> Exception:
    kind = getattr(errors, error.ename, None)
    if isinstance(kind, type) and issubclass(kind, BenchkitError):
        return kind(error.evalue)
    if code := re.match(r"\[Errno (\d+)\] (.*)", error.evalue, re.S):
        return OSError(int(code[1]), f"{privacy.concealed(code[2])} (in {name})")
    return ToolError(f"{name} failed: " + privacy.concealed(without_colours("\n".join(error.traceback))))
