"""What the tests of video/ share."""

import re
import subprocess

import pytest

import benchkit
from tests.support import (
    FFMPEG,
    ffmpeg,
)

LOSSLESS = ("-c:v", "ffv1")


def assert_refused_unless_accepted(cause, ref, dis, **options):
    with pytest.raises(benchkit.RefusedError, match=f"{cause}.*--accept pairs"):
        benchkit.score(ref, dis, **options)
    assert re.search(cause, " ".join(benchkit.score(ref, dis, accept=["pairs"], **options).warnings))


def encode(ref, change, *options, name="dis.mp4"):
    ffmpeg("-i", ref, "-vf", change, "-threads", 1, *options, name)
    return name


def by_ffmpeg(ref, dis, model="version=vmaf_v0.6.1", convert="null"):
    """VMAF by a plain ffmpeg command, of videos that need no care."""
    graph = f"[0]settb=1/25,setpts=N,{convert}[d];[1]settb=1/25,setpts=N,{convert}[r];[d][r]libvmaf=model='{model}'"
    done = subprocess.run(
        [FFMPEG, "-i", dis, "-i", ref, "-lavfi", graph, "-f", "null", "-"], capture_output=True, text=True
    )
    return float(re.search(r"VMAF score: (\S+)", done.stderr)[1])
