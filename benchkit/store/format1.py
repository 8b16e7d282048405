"""What only opens the run folders of format 1, which the releases up to efafd13 wrote.

Format 2 stores each note with its kind and weight, and no value of a user's variable.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchkit.system import privacy
from benchkit.wording import moment

if TYPE_CHECKING:
    import pandas as pd

# The folder does not record how its videos were stored, so only its reader can tell.
_ONCE_WRONG = {"xpsnr": "above 8 bits", "vmaf-v1": "on 4:2:2 and 4:4:4", "ciede2000": "on 4:2:2", "cambi": "on PQ"}
_WEIGHTY = re.compile("unmatched|Check that|was taken as the .d?mos")
_OUR_VERSIONS = ("benchkit", "wrapper", "revision", "ffmpeg")
# Each of these vouches for other files.
_VOUCHES = {
    "corpus.json": ("manifest.csv",),
    "run.json": ("scores.csv", "frames.csv", "summary.json", "summary.md", "report.html"),
}

Json = dict[str, Any]


def _notes(texts: list[str], *, all_weighty: bool = False) -> list[Json]:
    return [{"text": text, "is_weighty": all_weighty or bool(_WEIGHTY.search(text))} for text in texts]


def without_secrets(versions: Mapping[str, str], conceal: Callable[[Any], Any]) -> dict[str, str]:
    return {name: value if name in _OUR_VERSIONS else conceal(value) for name, value in versions.items()}


def record(stored: Json, path: Path) -> Json:
    """Of run.json, corpus.json or scored.json."""
    stored = stored | {"format_version": 2, "notes": _notes(stored["notes"], all_weighty="competitors" in stored)}
    if stored.get("labels"):
        stored["labels"]["notes"] = _notes(stored["labels"]["notes"])
    if "competitors" not in stored:
        if header := stored["options"].get("clip_column"):  # All that it recorded of how its tables were read
            stored["readings"] = [{"table": "a table", "header": header, "role": "clip", "why": "an option names it"}]
        return stored
    variables = stored.get("variables", {})
    conceal = partial(privacy.concealed, read=variables)
    stored |= {"variables": privacy.shown(variables), "added_notes": _notes(stored.get("added_notes", []))}
    for key, about in stored["competitors"].items():
        about |= {"caveats": conceal(about["caveats"]), "versions": without_secrets(about["versions"], conceal)}
        if about["versions"] and "revision" not in about["versions"]:
            about["wrong_when"] = _ONCE_WRONG.get(key.partition("@")[0])
    if b"dmos" not in path.with_name("scores.csv").read_bytes().partition(b"\n")[0]:
        stored["options"].pop("dmos", None)  # It could be given where it had no effect.
    if not stored.get("scored_at") and "scores" not in stored["options"]:
        stored["scored_at"] = f"{moment(path.stat().st_mtime)} or before"
    return stored


def messages_concealed(scores: pd.DataFrame, variables: Mapping[str, str]) -> pd.DataFrame:
    """What a predictor said of a failure was stored as it was."""
    said = list(scores.loc[scores["status"] != "ok", "message"].dropna().unique())
    concealed = dict(zip(said, privacy.concealed(said, variables), strict=True))
    return scores.assign(message=scores["message"].replace(concealed))


def tables(folder: Path, clips: pd.DataFrame, scores: pd.DataFrame, frames: pd.DataFrame) -> list[pd.DataFrame]:
    """Those of a run folder, of any format. A data set could be called `overall`."""
    stored = json.loads((folder / "run.json").read_bytes())
    if stored["format_version"] > 1:
        return [clips, scores, frames]
    scores = messages_concealed(scores, stored.get("variables", {}))
    return [rows.replace({"dataset": {"overall": "overall (data set)"}}) for rows in (clips, scores, frames)]


def written(folder: Path) -> list[Path]:
    """benchkit's files in a folder from before the ledger."""
    marked = [name for name in _VOUCHES if _contains(folder / name, b'"format_version"')]
    paths = [folder / name for mark in marked for name in (mark, *_VOUCHES[mark])]
    notebooks = [path for path in folder.glob("0[123]_*.ipynb") if marked and _contains(path, b'"papermill"')]
    return [path for path in (*paths, *notebooks) if path.is_file()]


def _contains(path: Path, mark: bytes) -> bool:
    return path.is_file() and mark in path.read_bytes()
