"""Tables as people save them give the clean file's result, or a message that names the cause."""

import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchkit
from benchkit.tabular.own_csv import read_own_csv, write_csv
from benchkit.tabular.tables import read_table

CLEAN = pd.DataFrame(
    {
        "clip": ["café_1", "café_2", "café_3", "007", "NA", "b; c"],
        "source": ["café"] * 3 + ["b"] * 3,
        "mos": [1.25, 2.5, 4.125, 1.75, 3.5, 4.75],
        "psnr": [25.125, 31.5, 1038.25, 29.5, 30.75, 41.5],
    }
)


def text(content, encoding="utf-8"):
    return lambda path: path.write_bytes(content.encode(encoding))


SAVED = {
    "tabs.tsv": text(CLEAN.to_csv(index=False, sep="\t")),
    "semicolons.csv": text(CLEAN.to_csv(index=False, sep=";", decimal=",")),
    "quoted_commas.csv": text(CLEAN.to_csv(index=False, decimal=",")),
    "sep.csv": text("sep=;\r\n" + CLEAN.to_csv(index=False, sep=";", lineterminator="\r\n")),
    "index.csv": text(CLEAN.to_csv()),
    "bom.csv": text(CLEAN.to_csv(index=False), "utf-8-sig"),
    "utf16.txt": text(CLEAN.to_csv(index=False, sep="\t"), "utf-16"),
    "windows.csv": text(CLEAN.to_csv(index=False), "cp1252"),
    "title.csv": text("Study 4, final\n\n" + CLEAN.to_csv(index=False).replace("\n", "\n,,,\n\n")),
    "headers.csv": text(CLEAN.set_axis([" Video_Name", "SRC ", "MOS", " Psnr"], axis=1).to_csv(index=False)),
    "two_rows.csv": text("clip,source,Scores,\n,,MOS,PSNR\n" + CLEAN.to_csv(index=False, header=False)),
    "total.csv": text(CLEAN.to_csv(index=False) + "Total,,17.875,1196.625\nAverage:,,2.98,199.44\nMax,,4.75,1038.25\n"),
    "book.xlsx": lambda path: CLEAN.to_excel(path, startrow=2),
    **{f"{o}.json": text(CLEAN.to_json(orient=o)) for o in ("records", "columns", "split", "index", "table")},
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_clean_table(name):
    SAVED[name](Path(name))
    assert read_table(Path(name)).frame.to_dict("list") == CLEAN.to_dict("list")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("clip,mos,psnr\na,1,2\na,2,3\n", "duplicate clip 'a'.*lines 2, 3"),
        ("clip,mos,psnr\na,1,2\nb,2,x3\nc,3,4\n", "line 3: 'x3' in column 'psnr'"),
        ("clip,mos,psnr\na,1,5,30\n", "line 2: 4 cells"),
        ('clip,mos,psnr\na,1.5,"1,234"\nb,2.5,"2,345"\nc,3.5,1\n', "ambiguous"),
        ("clip,mos,MOS\na,1,2\n", "two columns"),
        ("mos,psnr\n1,2\n", "no 'clip' column"),
        ("clip,psnr\na,2\n", "--labels"),
        ("", "empty"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(content, cause):
    Path("t.csv").write_text(content)
    with pytest.raises(benchkit.InputError, match=cause):
        benchkit.analyze("t.csv")


def test_summary_rows_are_reported_and_clips_with_such_names_are_kept():
    Path("t.csv").write_text("clip,source,mos,psnr\nmean,s,1,2\nmax,,2,3\nc,s,3,5\n")
    assert list(read_table(Path("t.csv")).frame["clip"]) == ["mean", "max", "c"]
    Path("t.csv").write_text("clip,mos,psnr\na,1,2\nb,2,1\nc,3,5\nTOTAL,6,8\n")
    analysis = benchkit.analyze("t.csv")
    assert analysis.table.loc[0, ["n_clips", "srocc"]].tolist() == [3, pytest.approx(0.5)]
    assert "lines 5 were left out as summary rows: TOTAL" in " ".join(analysis.notes())


def test_a_table_past_the_limit_is_refused():
    with Path("t.csv").open("wb") as stream:
        stream.truncate(2**32)
    with pytest.raises(benchkit.InputError, match="50 MB"):
        benchkit.analyze("t.csv")


NAMES = st.text(st.sampled_from("ab é影=+@-'\",;|$<>1.\t"), min_size=1, max_size=8).map(str.strip).filter(bool)
NUMBERS = st.floats(-1e9, 1e9)


@given(st.lists(st.tuples(NAMES, NUMBERS), min_size=1, max_size=6))
def test_what_is_written_is_read_back_and_holds_no_formula(tmp_path_factory, rows):
    frame, path = pd.DataFrame(rows, columns=["clip", "score"]), tmp_path_factory.getbasetemp() / "own.csv"
    write_csv(frame, path)
    assert not pd.read_csv(path, dtype=str, keep_default_na=False)["clip"].str.match("[=+@]").any()
    assert read_own_csv(path).to_dict("list") == frame.to_dict("list")
    assert read_table(path).frame.to_dict("list") == frame.to_dict("list")


@given(
    st.binary(max_size=60)
    | st.text('clip,;\t"\n\r1.{}[]:', max_size=60).map(str.encode)
    | st.builds(json.dumps, st.lists(st.lists(st.integers()))).map(str.encode)
)
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(data)
    try:
        assert isinstance(read_table(path).frame, pd.DataFrame)
    except benchkit.InputError as error:
        assert "any.csv" in str(error)
