"""The room that decoded video may take, shared by all the tasks of a run."""

import shutil
import threading
from pathlib import Path

from benchkit import wording


def budget_bytes(stated_gb: float | None, folder: Path) -> int:
    free = shutil.disk_usage(folder).free
    return min(free, int(stated_gb * 1e9)) if stated_gb else int(0.8 * free)


class Room:
    def __init__(self, total: int) -> None:
        self.total = total
        self._taken = 0
        self._lock = threading.Lock()

    def take(self, count: int) -> bool:
        with self._lock:
            fits = self._taken + count <= self.total
            if fits:
                self._taken += count
            return fits

    def give_back(self, count: int) -> None:
        with self._lock:
            self._taken -= count

    def refusal(self, count: int) -> str:
        return (
            f"Its decoded video needs {wording.size(count)} of disk, and the budget is {wording.size(self.total)}. "
            "Score fewer --frames, choose a --cache-dir on a larger disk, or raise --disk-budget. "
            "A wrapper that reads its input once, in order, needs no room if its wrapper.toml says `stream = true`."
        )
