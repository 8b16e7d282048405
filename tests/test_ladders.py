"""Ladders: their settings, their cache, and what is refused before the long work."""

import subprocess
from pathlib import Path

import pytest

import benchkit
from benchkit.video.formats import locate
from benchkit.video.probe import probe
from tests import support
from tests.support import compare, main, pattern


def built(text, **options):
    Path("l.toml").write_text(text, "utf-8-sig")
    return benchkit.build_corpus("refs", ladder="l.toml", **options).clips.set_index("setting")


def frame_hashes(path):
    command = [support.FFMPEG, "-v", "error", "-i", path, "-f", "framemd5", "-"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split()[-1] for line in lines if not line.startswith("#")]


def test_a_ladder_is_cached_and_files_passed_over_are_listed():
    pattern("refs/a.y4m")
    pattern("refs/no_size.yuv")
    Path("refs/notes.txt").write_text("notes")
    Path("refs/broken.mp4").write_text("not video")
    corpus = benchkit.build_corpus("refs")
    assert list(corpus.clips["crf"]) == [18, 24, 30, 36, 42]
    assert sorted(Path(path).name for path in corpus.info.skipped) == ["broken.mp4", "no_size.yuv", "notes.txt"]
    made = [Path(dis).stat().st_mtime_ns for dis in corpus.clips["dis"]]
    Path("refs/a.y4m").rename("refs/b.y4m")
    assert [Path(dis).stat().st_mtime_ns for dis in benchkit.build_corpus("refs").clips["dis"]] == made


def test_encoders_heights_and_a_frame_limit():
    pattern("refs/a.y4m", "256x144")
    analysis = compare(
        "refs", "psnr", encoders=["x264", "x265", "svt-av1", "vp9"], crfs=[30], heights=[72, 720], frames=4
    )
    streams = [probe(locate(dis)) for dis in analysis.run.corpus.clips["dis"]]
    assert [(s.width, s.height) for s in streams] == [(128, 72)] * 4
    assert len({s.codec for s in streams}) == 4
    assert (list(analysis.scores["n_frames"]), support.notes(analysis, "pairs")) == ([4] * 4, [])
    assert "no rung at 720" in " ".join(support.notes(analysis))


def test_only_the_limits_rungs_are_encoded(footage):
    assert len(benchkit.build_corpus(footage / "refs", limit=2).clips) == 2
    assert len(list(Path("cache/media").rglob("*.mp4"))) == 2


def test_settings_reach_the_encoder_and_are_cached_by_content_and_not_by_name():
    pattern("refs/a.y4m")
    text = '[plain]\n[4]\nargs = ["-preset:v", "ultrafast", "-g", 4]\n[none]\nfilter = "scale=64:36"\ncrfs = [35]'
    clips = built(text, crfs=[30], out="r")
    assert list(clips["clip"]) == ["a_plain_crf30", "a_4_crf30", "a_none_crf35"]
    assert [b"cabac=0" in Path(dis).read_bytes() for dis in clips["dis"]] == [False, True, False]
    assert [probe(locate(dis)).width for dis in clips["dis"]] == [128, 128, 64]
    assert (clips["encode_cpu_s"] > 0).all()
    assert list(benchkit.Corpus.load("r").clips["setting"]) == ["plain", "4", "none"]
    kept = ["dis", "encode_cpu_s"]
    assert built(text.replace("[4]", "[fast]"), crfs=[30])[kept].to_numpy().tolist() == clips[kept].to_numpy().tolist()
    assert benchkit.build_corpus("refs", crfs=[30]).clips.loc[0, "dis"] == clips.loc["plain", "dis"]


def test_an_edited_ladder_file_is_pointed_out_and_builds_the_corpus_again():
    pattern("refs/a.y4m")
    Path("l.toml").write_text("crfs = [30]\n[plain]")
    corpus = benchkit.build_corpus("refs", ladder="l.toml", competitors=["ssim"], target="psnr")
    run = benchkit.run(corpus)
    Path("l.toml").write_text("crfs = [40]\n[plain]")
    assert "l.toml has changed since" in support.first_screen(benchkit.analyze(run))
    assert list(benchkit.run(corpus).corpus.clips["crf"]) == [40]


def test_a_settings_parameters_join_those_that_keep_x265_on_one_thread():
    pattern("refs/a.y4m")
    (dis,) = built('[a]\nencoder = "x265"\nargs = ["-x265-params", "bframes=1"]\ncrfs = [30]')["dis"]
    assert [word in Path(dis).read_bytes() for word in (b" bframes=1 ", b" frame-threads=1 ")] == [True, True]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[bad", "not TOML"),
        ("", "a named table"),
        ('filter = "null"', "'filter' is no table"),
        ('[bad]\nfiltr = "null"', "'bad': Unknown key 'filtr'"),
        ('[bad]\nencoder = "h264"', "'bad'.*h264"),
        ("[bad]\ncrfs = [60]", "'bad'.*60"),
        ('[bad]\nargs = ["-preset slow"]', "'bad'.*-preset slow"),
        ('[bad]\nargs = ["-b:v", "1M"]', "'bad'.*-b:v.*`crfs`"),
        ('[bad]\nargs = ["-x264-params", "ref=2:crf=9"]', "'bad'.*`crfs`"),
        ('[ok]\n[bad]\nargs = ["-preset", "slwo"]', "'bad'.*slwo"),
        ('[bad]\nargs = ["-x264-params", "nosuch=1"]', "'bad'.*Error parsing option 'nosuch"),
        ('[bad]\nencoder = "x265"\nargs = ["-x265-params", "nosuch=1"]', "'bad'.*Unknown option: nosuch"),
        ('[bad]\nargs = ["-cpu-used", 3]', "'bad'.*cpu-used.*has not been used"),
        ('[ok]\n[bad]\nfilter = "nosuch"', "'bad'.*No such filter"),
        ('[bad]\nfilter = "framestep=2"', "'bad'.*frame counts differ"),
        ('[bad]\nfilter = "crop=64:64"', "'bad'.*aspect ratios differ"),
    ],
)
def test_a_bad_ladder_is_refused_by_name_before_any_rung_is_encoded(text, named):
    pattern("refs/a.y4m")
    with pytest.raises(benchkit.InputError, match=named):
        built(text)
    assert not Path("cache/media").exists()


def test_options_that_a_ladder_would_ignore_are_refused(manifest):
    pattern("refs/a.y4m")
    for options, named in (({"encoders": ["vp9"]}, "--encoders cannot"), ({"crfs": [20]}, "--crfs has no effect")):
        with pytest.raises(benchkit.InputError, match=named):
            built("[a]\ncrfs = [30]", **options)
    assert "--ladder is for a folder" in main("compare", manifest, "--ladder", "l.toml").err


def test_each_encoder_has_its_own_crfs_and_all_one_chroma_format():
    pattern("refs/a.y4m", frames=2, pixfmt="yuv444p")
    clips = benchkit.build_corpus("refs", encoders=["x264", "svt-av1"]).clips
    assert clips.groupby("setting")["crf"].max().to_dict() == {"x264": 42, "svt-av1": 63}
    assert {probe(locate(dis)).pixfmt for dis in clips["dis"]} == {"yuv420p"}
    assert set(benchkit.build_corpus("refs", crfs=[30]).clips["encoded_as"]) == {"yuv444p"}


def test_a_competitor_that_encodes_takes_a_filter_but_no_arguments(monkeypatch):
    support.fake_x264(monkeypatch)
    pattern("refs/a.y4m")
    statuses = []
    for line in ('filter = "scale=64:36"', 'args = ["-preset", "slow"]'):
        Path("l.toml").write_text(f"[plain]\n[other]\n{line}")
        analysis = compare("refs", "x264-pvmaf", ladder="l.toml", crfs=[30])
        statuses.append(list(support.rows_of(analysis, "x264-pvmaf")["status"]))
    assert statuses == [["ok", "ok"], ["not_applicable"] * 2]
    assert "cannot take a setting's args" in support.first_screen(analysis)


def test_the_frozen_stress_keeps_every_frame_of_a_deep_clip():
    pattern("refs/a.y4m", "128x72", "-strict", "-1", pixfmt="yuv420p10le")
    frozen = "[frozen]" + (support.ROOT / "notebooks/studies/stress.toml").read_text().partition("[frozen]")[2]
    (dis,) = built(f'{frozen}encoder = "vp9"\nargs = ["-lossless", 1]', crfs=[0])["dis"]
    shown = frame_hashes("refs/a.y4m")
    assert frame_hashes(dis) == [shown[number] for number in (0, 0, 0, 3, 3, 3, 6, 6)]
