"""Netflix and sureal dataset files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchkit
from benchkit.errors import BenchkitError
from tests.support import compare, pattern, table
from tests.tables.support import SEEDS, in_one_folder, read_labels


def write_dataset(frame):
    entries = frame.rename(columns={"clip": "path", "source": "content_id"}).to_dict("records")
    references = [{"content_id": name, "path": f"{name}.yuv"} for name in frame["source"].unique()]
    Path("d.json").write_text(json.dumps({"ref_videos": references, "dis_videos": entries}))


def test_a_dataset_files_dmos_comes_before_its_mos():
    frame = table(3).assign(dmos=lambda f: 20 * f["good"])
    write_dataset(frame[["clip", "source", "mos", "dmos"]])

    def found(*data, **options):
        (row,) = benchkit.analyze(*data, metrics=["good"], **options).rows()
        return row["target"], pytest.approx(row["srocc"])

    by_mos = ("mos", frame["good"].corr(frame["mos"], "spearman"))
    scores = frame[["clip", "source", "good"]]
    assert found(scores, labels="d.json", out="run") == found("run") == ("dmos", 1)
    assert found(scores, labels="d.json", target="mos") == found("run", target="mos") == by_mos
    assert found(frame) == found("run", labels=frame[["clip", "mos", "dmos"]]) == by_mos


def test_sureals_groundtruth_std_is_a_standard_error():
    write_dataset(
        pd.DataFrame({"clip": ["a", "b"], "source": "s", "groundtruth": [2, 4], "groundtruth_std": [0.1, 0.2]})
    )
    labels = read_labels("d.json").frame
    assert "mos_std" not in labels
    assert list(labels["mos_ci95"]) == pytest.approx([0.196, 0.392])


def dataset(votes, **more):
    entries = [{"content_id": 0.0, "path": f"dis/{n}.yuv", "os": row} | more for n, row in enumerate(votes)]
    return {"ref_videos": [{"content_id": 0, "path": "ref/r.yuv"}], "dis_videos": entries, "width": 128, "height": 72}


@in_one_folder
@given(SEEDS, st.sampled_from(["py", "json"]), st.sampled_from(["list", "named", "repeated"]))
def test_a_dataset_file_gives_the_mean_vote(seed, suffix, form):
    votes = np.random.default_rng(seed).integers(1, 6, (4, 6)).astype(float)
    shapes = {
        "list": list,
        "named": lambda row: dict(zip("abcdef", row, strict=True)),
        "repeated": lambda row: [[v, v] for v in row],
    }
    fields = dataset([shapes[form](row) for row in votes.tolist()])
    text = (
        json.dumps(fields) if suffix == "json" else "".join(f"{name} = {value!r}\n" for name, value in fields.items())
    )
    Path(f"d.{suffix}").write_text(text)
    assert list(read_labels(f"d.{suffix}").frame["mos"]) == pytest.approx(votes.mean(1))


@pytest.mark.parametrize(
    "path", ["'%s/a_%d.yuv' % (folder, 7)", "'%s/a_7.yuv' % folder", "'{}/a_{}.yuv'.format(folder, 7)"]
)
def test_a_dataset_file_may_format_its_paths_but_not_pad_them(path):
    source = "folder = 'dis'\nref_videos = [{'content_id': 0, 'path': 'r.yuv'}]\n"
    source += f"dis_videos = [{{'content_id': 0, 'mos': 3, 'path': {path}}}]\n"
    Path("d.py").write_text(source)
    assert list(read_labels("d.py").frame["clip"]) == ["a_7.yuv"]
    Path("d.py").write_text(source.replace("%s", "%999999999s").replace("{}/", "{:999999999}/"))
    with pytest.raises(benchkit.InputError, match="is code"):
        read_labels("d.py")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**400), 10**400) | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["clip", "mos", "os", "path", "data"]), inner)
    ),
    max_leaves=12,
)


@in_one_folder
@given(JSON, st.sampled_from(["os", "path", "content_id", "dmos", "width", "groundtruth_std"]), st.binary(max_size=60))
def test_any_content_gives_a_table_or_a_clear_error(value, key, noise):
    Path("d.json").write_text(json.dumps(dataset([[1, 2], [3, 4]], **{key: value})))
    Path("t.json").write_text(json.dumps([{"clip": "a", "mos": value}, value]))
    Path("t.csv").write_bytes(b"clip,mos\na,1\n" + noise)
    for name in ("d.json", "t.json", "t.csv"):
        try:
            outcome = list(read_labels(name).frame)
        except BenchkitError as error:
            outcome = str(error)
        assert "clip" in outcome or name in outcome


def test_a_dataset_key_that_changes_the_frames_is_obeyed_or_named():
    pattern("ref/r.yuv", frames=4)
    pattern("dis/0.yuv", "128x72", "-vf", "scale=64:36", frames=4)

    def corpus(**keys):
        Path("d.json").write_text(json.dumps(dataset([[1, 2]], width=64, height=36, **keys)))
        return compare("d.json", "psnr").scores.iloc[0]

    obeyed = corpus(quality_width=256, quality_height=144, resampling_type="lanczos", end_frame=1)
    assert ("from 64x36 to 256x144 (lanczos)" in obeyed["conversions"], obeyed["n_frames"]) == (True, 2)
    for key, value in (("crop_cmd", "64:36:0:0"), ("fps_cmd", "12"), ("start_frame", 1), ("pad_cmd", "iw:ih")):
        with pytest.raises(benchkit.NoCorpusError, match=key):
            corpus(**{key: value})
    with pytest.raises(benchkit.NoCorpusError, match="was not found"):
        corpus(path="x" * 5000)
