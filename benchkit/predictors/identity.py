"""What a wrapper declares to decide its scores. It is part of each job's cache key."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from benchkit.errors import InputError, UnavailableError, explain
from benchkit.predictors import format1, protocol
from benchkit.predictors.registry import Wrapper
from benchkit.schema import Direction, Kind, Record
from benchkit.system import files, process
from benchkit.system.cache import Cache, key_of
from benchkit.video import colour, ffmpeg

_PROBE_S = 900  # A probe may have to download a model.


class Probed(Record):
    """The answer to `run.sh --probe`."""

    versions: dict[str, str] = {}
    files: list[Path] | None = None
    kind: Kind | None = None
    direction: Direction | None = None


def probe(wrapper: Wrapper, cache: Cache) -> Probed:
    if not wrapper.probe:
        return Probed()
    environment = protocol.environment(cache) | wrapper.env
    done = process.run(["bash", wrapper.script, "--probe"], env=environment, timeout_s=_PROBE_S)
    if done.returncode:
        raise UnavailableError(protocol.last_words(done, wrapper) or f"`run.sh --probe` {done.ending} with no message.")
    try:
        return Probed.model_validate_json(done.stdout.strip().rsplit("\n", 1)[-1] or "{}")
    except ValidationError as error:
        raise UnavailableError(f"`run.sh --probe` printed a bad answer: {protocol.problem(error, wrapper)}.") from None


def contents(variables: Iterable[tuple[str, str]], cache: Cache, *, folders: bool) -> dict[str, str]:
    """For each variable, the content of the program, file or folder that it names, or else its value.

    os.path is used because a value may be too long for a path.
    """
    found = {}
    for name, value in variables:
        path = Path(shutil.which(value) or value).absolute()
        if os.path.isfile(path):  # noqa: PTH113
            found[name] = cache.digest(path)
        elif not os.path.isdir(value):  # noqa: PTH112
            found[name] = value
        elif folders:
            found[name] = cache.contents(files.tree(path))
    return found


def of(wrapper: Wrapper, probed: Probed, cache: Cache) -> dict[str, str]:
    metric = wrapper.ffmpeg
    declared = [(name, value) for name in (*wrapper.needs, *wrapper.reads) if (value := wrapper.variable(name))]
    try:
        own, *parents = (format1.as_released(cache.contents(files.tree(folder))) for folder in wrapper.folders)
        parts = {
            "wrapper": own,
            "ffmpeg": cache.digest(ffmpeg.executable()),
            "extends": parents and key_of(parents),
            "tool files": probed.files and cache.contents(probed.files),
            "model file": metric and metric.model_file and cache.digest(metric.model_file),
            "revision": metric and metric.revision,
            "RGB conversion": wrapper.input in ("rgb", "tiff") and colour.RGB_RECIPE,
        }
        variables = contents(declared, cache, folders=probed.files is None)
        variables |= contents(wrapper.env.items(), cache, folders=True)
    except (FileNotFoundError, PermissionError, IsADirectoryError, InputError) as error:
        raise UnavailableError(f"A file it needs cannot be read. {wrapper.concealed(explain(error))}") from None
    return {name: str(part) for name, part in parts.items() if part} | variables | probed.versions
