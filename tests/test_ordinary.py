"""The ordinary files of the reference data: each gives its right value, or says all of its words."""

import csv
import io
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import benchkit
from tests.support import DATA, main, needs_data, strict_json

pytestmark = needs_data
ORDINARY = DATA / "ordinary"
CASES = list(csv.DictReader((ORDINARY / "cases.csv").read_text().splitlines())) if DATA.is_dir() else []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_the_20_cases(case):
    shutil.copytree(ORDINARY / case["kind"], case["kind"], copy_function=shutil.copyfile)
    words = shlex.split(case["args"])
    done = main(*words, *{"score": ["--json"], "labels": []}.get(words[0], ["--out-json", "o.json"]))
    if case["kind"] in ("mean_std_as_votes", "dmos_headed_mos", "mat_labels"):
        assert all(word in done.err for word in case["or_words"].split("|"))
        return
    if words[0] == "score":
        value = strict_json(done.out)["vmaf"]
    elif case["what"] == "vmaf":
        value = pd.read_csv("out.csv")["score"].item()
    else:
        value = pd.read_json(io.StringIO(Path("o.json").read_text())).set_index("competitor")["srocc"][case["of"]]
    assert (done.code, value) == (0, pytest.approx(float(case["value"]), abs=float(case["within"])))


@pytest.mark.parametrize(
    "name", ["footer_correlations", "footer_german", "footer_total", "mos_header", "percent", "source_case", "units"]
)
def test_an_untidy_table_equals_the_clean_one(name):
    untidy, clean = (benchkit.analyze(ORDINARY / f"tables/{stem}.csv").table for stem in (name, "clean"))
    columns = ["competitor", "n_clips", "n_sources", "srocc", "plcc"]
    pd.testing.assert_frame_equal(untidy[columns], clean[columns], atol=1e-4)


def test_merged_cells_and_formulas():
    merged, unmerged = (benchkit.analyze(ORDINARY / f"tables/{name}.xlsx").rows() for name in ("merged", "unmerged"))
    assert merged == unmerged
    with pytest.raises(benchkit.InputError, match="formula whose value was never saved"):
        benchkit.analyze(ORDINARY / "tables/formula_without_values.xlsx")
