"""The explorer's controls, without a browser."""

import numpy as np
import pytest

import benchkit
from benchkit.reporting.widgets import Explorer
from tests.support import calls, compare, table, wrapper


def test_the_explorer_filters_and_steps_without_running_a_predictor(manifest):
    wrapper("mine", "answer $(checksum)")
    explorer = Explorer(compare(manifest, "mine", "psnr", target="vmaf"))
    calls()
    explorer.target.value = "psnr"
    assert list(explorer.shown.table.index) == ["mine", "vmaf"]
    explorer.competitors.value = ["vmaf"]
    explorer.condition.value = "crf"
    explorer.values.value = ["20", "44"]
    explorer.sources.value = ["fractal"]
    assert (list(explorer.shown.table.index), [name for name, _ in explorer.clip.options]) == (
        ["vmaf"],
        ["fractal20", "fractal44"],
    )
    explorer.frame.value = 7
    assert "Distorted, frame 7" in explorer.closeup.value
    explorer.worst.click()
    assert "edge strength" in explorer.closeup.value
    explorer.sources.value = []
    assert ("No clip" in explorer.statistics.value, calls()) == (True, [])


def test_a_dmos_keeps_its_direction_and_the_chosen_metrics():
    frame = table().assign(dmos=lambda f: 6 - f.pop("mos"), n_ratings=20)
    frame.loc[frame["source"] == "s0", ["good", "twin"]] *= -1  # Alone, this source suggests the other direction.
    explorer = Explorer(benchkit.analyze(frame, metrics=["good", "twin"], dmos="lower"))
    assert explorer.target.options == ("dmos", "good", "twin")
    explorer.sources.value = ["s0"]
    assert list(explorer.shown.table.index) == ["good", "twin"]
    assert (explorer.shown.table["srocc"] < -0.8).all()


def test_conditions_combine_sort_as_numbers_and_keep_empty_cells():
    frame = table().assign(height=np.resize([2160, 360, np.nan, 1080], 80))
    explorer = Explorer(benchkit.analyze(frame, mapping="linear"))
    explorer.condition.value = "height"
    assert (explorer.values.options, len(explorer.shown.sample.clips)) == (("360", "1080", "2160", "(empty)"), 80)
    explorer.values.value = ["360", "2160"]
    explorer.condition.value = "codec"
    explorer.values.value = ["a"]
    assert list(explorer.shown.sample.clips["height"]) == pytest.approx([2160] * 20)


def test_each_data_set_offers_its_own_values():
    sets = {"one": table(5), "two": table(6).drop(columns="twin").assign(codec="c")}
    explorer = Explorer(benchkit.analyze(sets, mapping="linear"))
    explorer.dataset.value = 1
    explorer.condition.value = "codec"
    assert (explorer.values.options, explorer.competitors.options) == (("c",), ("good", "poor"))


def test_another_target_has_no_stand_ins_and_close_values_stay_apart():
    frame = table().assign(bitrate=np.resize([1000001.0, 1000002.0], 80))
    explorer = Explorer(benchkit.analyze(frame, same_scale=["good"]))
    explorer.target.value = "poor"
    assert explorer.shown.stand_ins == []
    explorer.condition.value = "bitrate"
    assert explorer.values.options == ("1000001", "1000002")
