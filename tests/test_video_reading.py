"""Which stream of which file is read, and what counts as damage."""

import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import benchkit
from tests.support import (
    ffmpeg,
    main,
    pattern,
)
from tests.videos import by_ffmpeg


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    ref, dis = pattern(folder / "ref.y4m", frames=24), pattern(folder / "dis.mp4", "128x72", "-crf", 36, frames=24)
    return ref, dis, by_ffmpeg(ref, dis)


def test_cover_art_is_not_the_video(footage):
    ref, art = footage / "refs/bars.y4m", pattern("art.png", frames=1, pixfmt="rgb24")
    ffmpeg(
        "-i",
        art,
        "-i",
        footage / "bars32.mp4",
        "-map",
        0,
        "-map",
        1,
        "-c",
        "copy",
        "-disposition:0",
        "attached_pic",
        "both.mp4",
    )
    assert benchkit.score(ref, "both.mp4").vmaf == benchkit.score(ref, footage / "bars32.mp4").vmaf
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "sine=d=0.2",
        "-i",
        art,
        "-map",
        0,
        "-map",
        1,
        "-c:v",
        "copy",
        "-disposition:v",
        "attached_pic",
        "song.mp4",
    )
    with pytest.raises(benchkit.RefusedError, match="no video stream"):
        benchkit.score(ref, "song.mp4")


def test_empty_and_missing_files_are_refused(footage):
    Path("empty.mp4").touch()
    for name, cause in (("empty.mp4", "empty"), ("absent.mp4", "does not exist"), (".", "not a regular file")):
        with pytest.raises(benchkit.RefusedError, match=cause):
            benchkit.score(footage / "refs/bars.y4m", name)


@pytest.mark.parametrize("name", ["take:1.mp4", "-dash.mp4", "видео 影片 فيديو.mp4", "concat:a|b.mp4", "%d.mp4"])
def test_any_file_name_works(footage, name):
    ref = footage / "refs/bars.y4m"
    shutil.copy(footage / "bars32.mp4", name)
    assert main("score", "--", ref, name).out == main("score", ref, footage / "bars32.mp4").out != ""


def test_neither_an_address_nor_a_playlist_reaches_a_network(footage):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        Path("list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n")
        Path("list.mp4").write_text(f"ffconcat version 1.0\nfile {address}\n")
        for name in (address, "list.m3u8", "list.mp4"):
            with pytest.raises(benchkit.RefusedError):
                benchkit.score(footage / "refs/bars.y4m", name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_default_stream_is_the_one_that_is_scored(footage):
    ref, poor, good = footage / "refs/bars.y4m", footage / "bars44.mp4", footage / "bars20.mp4"
    flags = ["-disposition:0", 0, "-disposition:1", "default"]
    ffmpeg("-i", poor, "-i", good, "-map", 0, "-map", 1, "-c", "copy", *flags, "two.mkv")
    assert benchkit.score(ref, "two.mkv").vmaf == benchkit.score(ref, good).vmaf


def test_a_bare_bitstreams_default_rate_is_not_a_mismatch():
    ffmpeg("-r", 12.5, "-i", pattern("any.y4m"), "ref.y4m")
    ffmpeg("-i", "ref.y4m", "dis.264")
    assert benchkit.score("ref.y4m", "dis.264").warnings == []


def test_a_cut_between_key_frames_is_scored_and_real_damage_is_named():
    pattern("whole.ts", "128x72", "-c:v", "libx264", "-g", 12, "-bf", 0, "-crf", 10, frames=48)
    data = Path("whole.ts").read_bytes()
    Path("cut.ts").write_bytes(data[len(data) // 188 // 3 * 188 :])
    ffmpeg("-v", "quiet", "-i", "cut.ts", "-fps_mode", "passthrough", "seen.y4m")
    ffmpeg("-i", "seen.y4m", "-crf", 36, "dis.mp4")
    assert benchkit.score("cut.ts", "dis.mp4").vmaf == pytest.approx(by_ffmpeg("seen.y4m", "dis.mp4"), abs=1e-4)

    data = bytearray(Path("dis.mp4").read_bytes())
    middle = data.index(b"moov") * 3 // 4
    data[middle : middle + 300] = np.random.default_rng(0).bytes(300)
    Path("broken.mp4").write_bytes(data)
    with pytest.raises(benchkit.RefusedError, match=r"broken\.mp4.*damaged"):
        benchkit.score("cut.ts", "broken.mp4")


def test_an_animation_is_scored_and_not_its_cover_picture(plain):
    for name, quality in (("ref.avif", 95), ("dis.avif", 30)):
        ffmpeg("-i", plain[0], "-frames:v", 4, "%d.png")
        first, *rest = (Image.open(f"{number}.png") for number in range(1, 5))
        first.save(name, save_all=True, append_images=rest, quality=quality, speed=10)
    assert len(benchkit.score("ref.avif", "dis.avif").frames) == 4


def test_a_second_video_stream_and_a_gap_between_segments_are_named(plain):
    ffmpeg("-i", plain[1], "-i", plain[1], "-map", 0, "-map", 1, "-c", "copy", "two.mkv")
    assert "has 2 video streams" in " ".join(benchkit.score(plain[0], "two.mkv").warnings)
    ffmpeg("-i", plain[0], "-g", 12, "-c:v", "libx264", "-f", "segment", "-segment_frames", 12, "%d.ts")
    Path("joined.ts").write_bytes(Path("0.ts").read_bytes() + Path("1.ts").read_bytes())
    with pytest.raises(benchkit.RefusedError, match=r"joined\.ts has a gap"):
        benchkit.score(plain[0], "joined.ts")
    ffmpeg("-i", "joined.ts", "-c", "copy", "joined.mp4")
    assert len(benchkit.score(plain[0], "joined.mp4").frames) == 24


def test_vp9_that_was_cut_before_a_key_frame_is_scored():
    pattern("whole.webm", "128x72", "-g", 12, "-deadline", "realtime", frames=30)
    ffmpeg("-i", "whole.webm", "-ss", 0.2, "-c", "copy", "-copyinkf", "cut.webm")
    ffmpeg("-i", "whole.webm", "-vf", "trim=start_frame=12", "-fps_mode", "passthrough", "-crf", 30, "dis.mp4")
    assert len(benchkit.score("cut.webm", "dis.mp4").frames) == 18
