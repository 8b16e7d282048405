"""Telling what CORPUS or the two roots hold, from names alone."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchkit.corpora import netflix
from benchkit.corpora.manifest import Found, read_manifest
from benchkit.errors import InputError, NoCorpusError, RefusedError
from benchkit.options import Options
from benchkit.tables.datasets import is_dataset
from benchkit.tables.names import VIDEO_SUFFIXES
from benchkit.video.formats import fps_in, is_raw, locate, pixfmt_in, size_in
from benchkit.wording import few

_BVI_NAME = re.compile(r"[A-D](?P<sequence>.+?)_\d+x\d+_[\d.]+fps_\d+bit_\d{3}")
_BVI_TIER = re.compile(r"A[A-Z].*_3840x|B[A-Z].*_1920x|C[A-Z].*_960x|D[A-Z].*_480x")


def _videos(folder: Path, found: Found) -> list[Path]:
    videos = []
    for path in sorted(folder.absolute().iterdir()):
        if path.is_dir():
            found.skipped[str(path)] = "it is a folder; only the top level is read"
        elif path.name.startswith("."):
            found.skipped[str(path)] = "it is a hidden file"
        elif path.suffix.lower() not in VIDEO_SUFFIXES:
            found.skipped[str(path)] = "its extension is not that of a video"
        else:
            videos.append(path)
    return videos


def _source(stem: str, *, bvi: bool) -> str:
    """BVI-DVC has each sequence in four sizes, under the letters A to D. They are one source."""
    tiered = _BVI_NAME.match(stem)
    return tiered["sequence"] if tiered and (bvi or _BVI_TIER.match(stem)) else stem


def _add_pair(found: Found, row: dict[str, object], ref: Path, dis: Path, *names: str) -> None:
    """Raw geometry comes from the files' names or from `names`, which must all agree."""
    try:
        if is_raw(ref) or is_raw(dis):
            stated = "_".join([*names, *(video.stem for video in (ref, dis) if is_raw(video))])
            if (size := size_in(stated)) is None:
                raise RefusedError("It is raw video with no _WxH in its name, and a size is never guessed.")
            row |= {"width": size[0], "height": size[1], "pixfmt": pixfmt_in(stated), "fps": fps_in(stated)}
        found.rows.append(row | {"ref": str(ref), "dis": str(dis)})
    except RefusedError as error:
        found.skipped[str(dis)] = str(error)


def _flat_folder(folder: Path, *, bvi: bool = False) -> Found:
    """References to encode, or external-bench's `<stem>__ref` and `<stem>__dis*` pairs."""
    found = Found()
    videos = _videos(folder, found)
    references = {video.stem.removesuffix("__ref"): video for video in videos if video.stem.endswith("__ref")}
    distorted = {video: video.stem.rpartition("__dis")[0] for video in videos if "__dis" in video.stem}
    for dis, stem in distorted.items():
        if stem in references:
            row: dict[str, object] = {"clip": f"bvi-dvc/{dis.name}" if bvi else dis.name}
            _add_pair(found, row | {"source": _source(stem, bvi=bvi)}, references[stem], dis)
        else:
            found.skipped[str(dis)] = f"there is no {stem}__ref beside it"
    stems = Counter(video.stem for video in videos)
    for video in videos:
        stem = video.stem.removesuffix("__ref")
        if video in distorted or (stem != video.stem and stem in distorted.values()):
            continue
        if distorted:
            found.skipped[str(video)] = "this folder holds __ref and __dis pairs, and it is in none"
            found.strays.append(str(video))
            continue
        try:
            locate(video)
        except RefusedError as error:
            found.skipped[str(video)] = str(error)
        else:
            name = stem if stems[video.stem] == 1 else video.name
            found.references.append({"clip": name, "source": _source(stem, bvi=bvi), "ref": str(video)})
    return found


def _bvi_dvc(root: Path, _options: Options) -> Found:
    folder = next((root / name for name in ("test", "Videos") if (root / name).is_dir()), root)
    found = _flat_folder(folder, bvi=True)
    if folder != root:
        found.skipped |= {str(path): f"{folder.name}/ is used" for path in sorted(root.iterdir()) if path != folder}
    return found


def _folder_per_source(root: Path) -> Found:
    """external-bench's `<source with _WxH>/{ref,dis}/*.yuv`."""
    found = Found()
    for folder in sorted(root.absolute().iterdir()):
        if not all((folder / side).is_dir() for side in ("ref", "dis")):
            found.skipped[str(folder)] = "it is not a folder with ref/ and dis/ in it"
            continue
        references = _videos(folder / "ref", found)
        for dis in _videos(folder / "dis", found):
            if len(references) == 1:
                row: dict[str, object] = {"clip": f"netflix-public/{folder.name}/{dis.name}", "source": folder.name}
                _add_pair(found, row, references[0], dis, folder.name)
            else:
                found.skipped[str(dis)] = f"{folder / 'ref'} must hold one video and holds {len(references)}"
    return found


def _netflix_public(root: Path, options: Options) -> Found:
    datasets = [path for path in sorted(root.iterdir()) if is_dataset(path)]
    datasets = [path for path in datasets if path.stem == "NFLX_dataset_public"][:1] or datasets
    if len(datasets) > 1:
        raise InputError(f"{root} has several dataset files ({few(p.name for p in datasets)}). Give one as CORPUS.")
    if datasets:
        return netflix.read_dataset(datasets[0], options)
    if (root / "dis").is_dir():
        raise NoCorpusError(
            "its dataset file is missing. The videos' names state neither their size nor their references "
            "nor their opinion scores. Copy NFLX_dataset_public.py, from resource/dataset in "
            "github.com/Netflix/vmaf, beside ref/ and dis/"
        )
    return _folder_per_source(root)


def _named(path: Path, options: Options) -> Found:
    if path.is_dir():
        if any((folder / "dis").is_dir() and (folder / "ref").is_dir() for folder in (path, *path.iterdir())):
            return _netflix_public(path, options)
        if (path / "Videos").is_dir() or any(path.glob("test/*__ref.*")):
            return _bvi_dvc(path, options)
        return _flat_folder(path)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        raise InputError(f"{path} is a video. CORPUS is a manifest, a dataset file or a folder of references.")
    if path.suffix.lower() == ".py" or is_dataset(path):
        return netflix.read_dataset(path, options)
    return read_manifest(path, options)


def nothing_usable(found: Found) -> str:
    reasons = [f"{Path(path).name}: {reason.rstrip('.')}" for path, reason in found.skipped.items()]
    return "it holds no usable video" + (f" ({'; '.join(reasons[:5])})" if reasons else "")


def no_corpus(tried: list[str]) -> NoCorpusError:
    return NoCorpusError(
        "No corpus. Tried:\n" + "".join(f"  {line}\n" for line in tried) + "Give a manifest or a folder of "
        "references as CORPUS, or --bvi-dvc-root or --netflix-public-root; or try --demo, which needs no download."
    )


def _read(reader: Callable[[Path, Options], Found], path: Path, options: Options, *, folder: bool) -> Found:
    if not path.exists():
        raise NoCorpusError("it does not exist")
    if folder and not path.is_dir():
        raise NoCorpusError("it is not a folder")
    found = reader(path, options)
    if not (found.rows or found.references):
        raise NoCorpusError(nothing_usable(found))
    return found


def discover(options: Options) -> Found:
    """The clips and references that the options name. No video is opened."""
    if options.corpus:
        try:
            return _read(_named, options.corpus, options, folder=False)
        except NoCorpusError as error:
            raise no_corpus([f"{options.corpus}: {error}"]) from None
    roots = (
        ("bvi-dvc", _bvi_dvc, options.bvi_dvc_root, "~/.workingdir2/bvi-dvc", "Videos/*.mp4, or test/*_WxH__ref.yuv"),
        ("netflix-public", _netflix_public, options.netflix_public_root, ".workingdir2/netflix",
         "ref/, dis/ and the dataset file, or <source>_WxH/{ref,dis}/*.yuv"),
    )  # fmt: skip
    found, tried = Found(), []
    for dataset, reader, given, default, expected in roots:
        root = given or Path(default).expanduser()
        try:
            found.add(_read(reader, root, options, folder=True), dataset=dataset)
        except NoCorpusError as error:
            tried.append(f"{root}: {error} (expected {expected})")
            if given or root.exists():
                found.skipped[str(root)] = str(error)
    if not (found.rows or found.references):
        raise no_corpus(tried)
    return found
