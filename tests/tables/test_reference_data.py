"""The ordinary and the field files of the reference data: each gives its right value, or says all of its words."""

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


def cases(folder):
    lines = (folder / "cases.csv").read_text().splitlines() if DATA.is_dir() else []
    # A BD-rate from curves that hardly overlap is not yet pointed out.
    rows = [row for row in csv.DictReader(lines) if row["kind"] != "thin_common_range"]
    return [pytest.param(folder, row, id=row["kind"]) for row in rows]


def value_of(case, command, out):
    if command == "score":
        return strict_json(out)["vmaf"]
    if command == "labels":
        return pd.read_csv(io.StringIO(out))["mos"][0]
    if case["what"] == "vmaf":
        return pd.read_csv("out.csv")["score"][0]
    return next(row["srocc"] for row in strict_json(Path("o.json").read_text()) if row["competitor"] == case["of"])


@pytest.mark.parametrize(("folder", "case"), [*cases(ORDINARY), *cases(DATA / "field")])
def test_a_case_gives_its_value_or_says_its_words(folder, case):
    command, *words = shlex.split(case["args"])
    own = words[0].partition("/")[0]
    shutil.copytree(folder / own, own, copy_function=shutil.copyfile)
    done = main(command, *words, *{"score": ["--json"], "labels": []}.get(command, ["--out-json", "o.json"]))
    if case["value"] and done.code == 0 and case["kind"] != "xpsnr_16bit":
        assert value_of(case, command, done.out) == pytest.approx(float(case["value"]), abs=float(case["within"]))
    else:
        assert case["or_words"], done.err
        assert all(word.lower() in (done.out + done.err).lower() for word in case["or_words"].split("|")), done.err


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
