"""The demo's references: scikit-image's CC0 and public-domain photographs, given motion and grain."""

import importlib.util
from functools import partial
from pathlib import Path

from benchkit.corpora.manifest import Found
from benchkit.errors import ToolError, UnavailableError
from benchkit.system.cache import key_of
from benchkit.video import ffmpeg
from benchkit.workers.context import Context, Failure
from benchkit.workers.pool import Pool

# The camera's speed across and down in pixels per frame, its roll in degrees per frame, and the grain.
_SHOTS = {
    "astronaut.png": (1.5, 0.5, 0.0, 3),
    "coffee.png": (-2.5, 0.0, 0.1, 4),
    "chelsea.png": (0.5, 1.0, -0.1, 2),
    "rocket.jpg": (0.0, -2.0, 0.0, 3),
    "hubble_deep_field.jpg": (1.0, 1.0, 0.2, 2),
    "ihc.png": (-1.0, 1.5, 0.0, 5),
    "gravel.png": (3.5, -1.0, 0.0, 2),
    "camera.png": (-0.5, -0.5, 0.15, 4),
}


def _film(photo: Path, context: Context) -> Path:
    across, down, roll, grain = _SHOTS[photo.name]
    # The camera moves over a picture of twice the size, which gives motion by half pixels.
    graph = (
        "scale=1200:-2,format=yuv444p,loop=23:1,settb=1/24,setpts=N,"
        f"rotate={roll}*(n-12)*PI/180,crop=960:540:(iw-ow)/2+{2 * across}*(n-12):(ih-oh)/2+{2 * down}*(n-12),"
        f"scale=480:270:out_range=tv,format=yuv420p,noise=c0s={grain}:c0f=t:all_seed=1,setsar=1"
    )

    def make(out: Path) -> None:
        source = ["-f", "image2", "-pattern_type", "none", "-framerate", "24", "-i", f"file:{photo}"]
        ffmpeg.run([*source, "-vf", graph, *ffmpeg.EVERY_FRAME, out.name], cwd=out.parent)

    key = key_of("demo", context.cache.digest(photo), graph, context.ffmpeg_sha256)
    return context.cache.media(key, ".y4m", make)


def references(pool: Pool) -> Found:
    # Importing scikit-image would take longer than the rest of a cached run.
    spec = importlib.util.find_spec("skimage")
    photos = [Path(spec.origin).parent / "data" / name for name in _SHOTS] if spec and spec.origin else []
    if not photos or not all(photo.is_file() for photo in photos):
        raise UnavailableError("The demo needs the photographs that come with scikit-image: pip install scikit-image.")
    films = pool.each([partial(_film, photo) for photo in photos])
    found = Found()
    for photo, film in zip(photos, films, strict=True):
        if isinstance(film, Failure):
            raise ToolError(f"Cannot make the demo clip from {photo.name}. {film.message}")
        found.references.append({"clip": photo.stem, "source": photo.stem, "ref": str(film)})
    return found
