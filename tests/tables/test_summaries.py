"""Totals and statistics are no clips, and clips are no totals."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchkit
from tests import support
from tests.support import figures, table
from tests.tables.support import FRAME, SEEDS, in_one_folder, read_table


def test_summary_rows_are_reported_and_clips_with_such_names_are_kept():
    Path("t.csv").write_text("clip,source,mos,psnr\nmean,s,1,2\nmax,,2,3\nc,s,3,5\n")
    assert list(read_table(Path("t.csv")).frame["clip"]) == ["mean", "max", "c"]
    Path("t.csv").write_text("clip,mos,psnr\na,1,2\nb,2,1\nc,3,5\nTOTAL,6,8\n")
    analysis = benchkit.analyze("t.csv")
    assert analysis.table.loc[0, ["n_clips", "srocc"]].tolist() == [3, pytest.approx(0.5)]
    assert "lines 5 were left out as summary rows: TOTAL" in " ".join(support.notes(analysis))


@pytest.mark.parametrize("label", ["Variance", "Std. deviation", "Pearson r", "PCC", "95% CI", "SROCC vs MOS"])
def test_a_row_of_statistics_is_no_clip(label):
    frame = FRAME.drop(columns=["source", "codec"])
    footer = pd.DataFrame([[label, 2.0, 2.1, 2.2, 2.3]], columns=frame.columns)
    assert figures(pd.concat([frame, footer], ignore_index=True)) == figures(frame)


def test_a_sources_mean_is_no_clip():
    parts = []
    for name, rows in FRAME.groupby("source"):
        parts += [rows, rows.mean(numeric_only=True).round(4).to_frame().T.assign(clip=f"{name}_mean", source=name)]
    assert figures(pd.concat(parts, ignore_index=True)) == figures(FRAME)


@pytest.mark.parametrize(("name", "without"), [("hidden", []), ("park_ref", ["source"])])
def test_a_hidden_reference_in_the_last_row_is_a_clip(name, without):
    frame = FRAME.copy()
    frame.loc[24] = [name, "s2", None, 5.0, 9.0, 9.0, 9.0]
    assert set(benchkit.analyze(frame.drop(columns=without)).table["n_clips"]) == {25}


def test_n_beside_y_is_no_count():
    frame = FRAME.drop(columns=["source", "codec"]).assign(clip=FRAME.index.astype(str), hdr=["Y", "Y", "N"] * 8)
    frame.loc[24] = ["Average", *frame[["mos", "good", "twin", "poor"]].mean(), None]
    assert set(benchkit.analyze(frame).table["n_clips"]) == {24}


@in_one_folder
@given(SEEDS, st.sampled_from(["Total", "Mittelwert", "", "whole set"]), st.sampled_from(["sum", "mean"]))
def test_a_footer_never_passes_for_a_clip(seed, label, summary):
    frame = table(3).sample(frac=1, random_state=seed).round(4)
    footer = frame.select_dtypes("number").agg(summary).round(4).to_frame().T.assign(clip=label)
    pd.concat([frame, footer]).to_csv("t.csv", index=False)
    assert figures("t.csv") == figures(frame)


def test_subtotals_counts_and_a_summary_on_top_are_no_clips():
    frame = table(3).round(4)

    def summary(rows, label):
        return rows.mean(numeric_only=True).round(4).to_frame().T.assign(clip=label)

    blocks = [part for name, rows in frame.groupby("source") for part in (rows, summary(rows, f"{name} Average"))]
    counts = frame.count(numeric_only=True).to_frame().T.assign(clip="N")
    greatest = frame.max(numeric_only=True).to_frame().T.assign(clip="Max")
    for parts in (blocks, [summary(frame, "All videos"), frame], [frame, counts], [frame, greatest]):
        assert figures(pd.concat(parts, ignore_index=True)[list(frame)]) == figures(frame)


def test_a_clip_is_not_dropped_for_its_name():
    frame = FRAME.drop(columns=["source", "codec"])
    assert figures(frame.replace({"clip": {"c1": "total", "c20": "mean"}})) == figures(frame)
    with pytest.raises(benchkit.InputError, match="line 24: is 'total' a clip, or a summary"):
        figures(frame.replace({"clip": {"c23": "total"}}))


def test_a_footer_in_any_language_is_known_by_its_numbers_and_its_lack_of_a_source():
    footers = FRAME.select_dtypes("number").agg(["median", "std"]).round(4).assign(clip=["Mediana", "Desviación"])
    assert figures(pd.concat([FRAME, footers], ignore_index=True)) == figures(FRAME)
    with pytest.raises(benchkit.InputError, match="is 'Mediana' a clip"):
        figures(pd.concat([FRAME, footers.assign(good=1.0)], ignore_index=True))
