"""The clips that a Netflix or sureal dataset file lists."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from benchkit.corpora.manifest import Found
from benchkit.options import Options
from benchkit.tables import datasets
from benchkit.tables.datasets import Entry
from benchkit.tables.names import ALIGNMENT_COLUMNS
from benchkit.video.formats import fps_in, is_raw

# Keys that change the measurement. Those of the first kind have a column in the manifest.
_OBEYED = {key: column for key, column in ALIGNMENT_COLUMNS.items() if column != key}
_REFUSED = ("crop_cmd", "pad_cmd", "fps_cmd", "workfile_yuv_type")
_SCALERS = ("bicubic", "bilinear", "lanczos")


def _video(dataset: Path, written: str, *folders: str) -> Path:
    """As written if it exists; the published files hold placeholders for the two folders."""
    places = [dataset.parent / written, *(dataset.parent / name / Path(written).name for name in folders)]
    return next(filter(os.path.isfile, places), places[1]).absolute()  # A path may be too long to look up.


def _stated(*entries: Entry) -> dict[str, Any]:
    """What the entries say, each overruling those before it."""
    stated: dict[str, Any] = {}
    for entry in entries:
        stated |= {name: value for name, value in entry if value is not None}
    if stated.get("yuv_fmt") == "notyuv":
        del stated["yuv_fmt"]
    return stated


def _cannot_obey(stated: dict[str, Any]) -> str | None:
    """The first key whose effect on the frames benchkit does not reproduce."""
    for key, value in stated.items():
        if key.removeprefix("ref_").removeprefix("dis_") in _REFUSED:
            return key
        if key.endswith("resampling_type") and (key != "resampling_type" or value not in _SCALERS):
            return key
        if key.endswith("start_frame") and value != 0:
            return key
        if key.endswith("end_frame") and (key != "end_frame" or not isinstance(value, int)):
            return key
        if key in ("quality_width", "quality_height") and not {"quality_width", "quality_height"} <= stated.keys():
            return key
    return None


def _columns(ref: dict[str, Any], dis: dict[str, Any], ref_path: Path, dis_path: Path) -> dict[str, Any]:
    """The manifest's cells for a pair."""
    geometry = ref if is_raw(ref_path) and not is_raw(dis_path) else dis
    columns = {name: geometry.get(name) for name in ("width", "height")}
    columns |= {"pixfmt": geometry.get("yuv_fmt"), "fps": geometry.get("fps") or fps_in(ref_path.stem)}
    if is_raw(ref_path):
        own = {"width": ref.get("width"), "height": ref.get("height"), "pixfmt": ref.get("yuv_fmt") or "yuv420p"}
        if any(columns[name] and value and value != columns[name] for name, value in own.items()):
            columns |= {f"ref_{name}": value for name, value in own.items()}
    if dis.get("end_frame") is not None:
        columns["frame_limit"] = dis["end_frame"] + 1
    elif "duration_sec" in dis and "fps" in dis:
        columns["frame_limit"] = round(dis["duration_sec"] * dis["fps"], 0)  # A float, since it may not be finite
    return columns | {column: dis[key] for key, column in _OBEYED.items() if key in dis}


def read_dataset(path: Path, options: Options) -> Found:
    dataset = datasets.parse(path)
    references = {entry.content_id: entry for entry in dataset.ref_videos}
    opinions, notes = datasets.opinions(dataset, path, options)
    found = Found(notes=notes)
    stems = Counter(Path(entry.path).stem for entry in dataset.dis_videos)
    labels = opinions.to_dict("index")
    for index, entry in enumerate(dataset.dis_videos):
        reference = references[entry.content_id]
        is_reference = entry.path == reference.path
        ref = _video(path, reference.path, "ref")
        dis = ref if is_reference else _video(path, entry.path, "dis", "ref")
        of_ref, of_dis = _stated(dataset, reference), _stated(dataset, reference, entry)
        if missing := [video for video in (dis, ref) if not os.path.isfile(video)]:  # noqa: PTH113
            found.skipped[str(dis)[:1000]] = f"it is in {path.name}, but {missing[0].name[:200]} was not found"
        elif key := _cannot_obey(of_dis):
            found.skipped[str(dis)] = f"{path.name} sets {key} for it, which changes the frames and is not supported"
        else:
            names = {
                "clip": dis.stem if stems[dis.stem] == 1 else f"{dis.stem}#{index}",
                "source": reference.content_name or ref.stem,
                "ref": str(ref),
                "dis": str(dis),
            }
            columns = _columns(of_ref, of_dis, ref, dis)
            found.rows.append(names | columns | labels[index] | {"is_reference": is_reference})
    known = {row[side] for row in found.rows for side in ("ref", "dis")}
    for video in sorted(video for name in ("ref", "dis") for video in (path.parent / name).absolute().glob("*")):
        if str(video) not in known and str(video) not in found.skipped:
            found.skipped[str(video)] = f"no usable entry of {path.name} names it"
            found.strays.append(str(video))
    return found
