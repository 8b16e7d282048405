"""Record the commit in a wheel, so that a report can say which version to install."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommitHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        path = Path(self.folder.name, "commit.txt")
        path.write_text(runpy.run_path(f"{self.root}/benchkit/system/shipped.py")["commit"]())
        build_data["force_include"][str(path)] = "benchkit/_shipped/commit.txt"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
