"""A table gives the same cells however it was saved, or a message that names the cause."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchkit
from benchkit.tables.own_csv import read_own_csv, write_csv
from benchkit.tables.text import MAX_CELLS
from tests.support import figures, table
from tests.tables.support import FRAME, read_labels, read_table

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
    "padded.csv": text(CLEAN.to_csv(index=False).replace("007", "007\0")),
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


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_pandas_json_that_is_indexed_by_clip(orient):
    FRAME.set_index("clip").to_json("t.json", orient=orient)
    assert figures("t.json") == figures(FRAME)


def test_a_row_of_units_a_header_of_two_levels_and_a_series():
    header, rows = FRAME.to_csv(index=False).split("\n", 1)
    Path("units.csv").write_text(f"{header}\n,,,1-5,dB,(dB),\n{rows}")
    levels = FRAME.set_index(["source", "clip", "codec"])
    pd.concat({"scores": levels}, axis=1).to_excel("levels.xlsx")
    FRAME.set_index("clip")["mos"].rename_axis(None).to_csv("series.csv")
    assert figures("units.csv") == figures("levels.xlsx") == figures(FRAME)
    assert figures(FRAME.drop(columns="mos"), labels="series.csv") == figures(FRAME)


@pytest.mark.parametrize(
    "text",
    [
        "Study,Lab A,,,,,,\n" + FRAME.to_csv(),
        FRAME.set_index("clip").rename_axis(None).to_csv().replace("\n", "\nunscored,s0,a,,,,\n", 1),
        FRAME.replace({"clip": {"c0": "standard", "c1": "CI"}}).to_csv(index=False),
        FRAME.assign(clip="a|" + FRAME["clip"]).rename(columns={"codec": "codec|x"}).to_csv(index=False),
        FRAME.replace({"source": {"s1": "night/s0"}}).to_csv(index=False),
        FRAME.assign(Frame=60)[["Frame", *FRAME]].to_csv(index=False),
        '{"version": 1, "clips": ' + FRAME.assign(frames=60).to_json(orient="records") + "}",
    ],
    ids=["title", "unscored clip", "names", "pipes", "folders", "Frame", "frames"],
)
def test_an_honest_table_that_resembles_an_untidy_one(text):
    Path("t.txt").write_text(text)
    assert figures("t.txt", metrics=["good", "twin", "poor"]) == figures(FRAME)
    assert "study" not in benchkit.analyze("t.txt").run.info.competitors


def test_a_list_with_pipes_and_decimal_commas():
    Path("l.txt").write_text("a.mp4|1,5\nb.mp4|3,25\nc.mp4|4,0\n")
    assert read_labels("l.txt").frame.to_dict("list") == {"clip": ["a.mp4", "b.mp4", "c.mp4"], "mos": [1.5, 3.25, 4]}


def test_merged_source_cells_are_filled_in_or_refused():
    frame = table(3)
    frame.set_index(["source", "clip"]).to_excel("merged.xlsx")
    assert figures("merged.xlsx") == figures(frame)
    pd.read_excel("merged.xlsx").to_csv("exported.csv", index=False)
    with pytest.raises(benchkit.InputError, match="merged cells"):
        figures("exported.csv")


def test_the_cell_limit_holds_for_every_format():
    book = openpyxl.Workbook()
    for row in range(1, 400):
        book.active.cell(row, 1, "a")
        book.active.cell(row, 16384).number_format = "0.00"
    book.save("wide.xlsx")
    Path("t.csv").write_text("a,b\n" + "1,2\n" * (MAX_CELLS // 2))
    Path("t.json").write_text(json.dumps([{f"c{n}": 1} for n in range(3000)]))
    Path("d.py").write_text("dis_videos = [" + "1," * 1_100_000 + "]")
    for name in ("wide.xlsx", "t.csv", "t.json", "d.py"):
        with pytest.raises(benchkit.InputError, match="too large"):
            (read_labels if name == "d.py" else read_table)(Path(name))


@pytest.mark.parametrize("form", [lambda mos: mos, lambda mos: {"mos": mos}])
def test_json_labels_that_are_keyed_by_name(form):
    frame = table(3)
    Path("l.json").write_text(json.dumps({f"{row.clip}.mp4": form(row.mos) for row in frame.itertuples()}))
    assert figures(frame.drop(columns="mos"), labels="l.json") == figures(frame)


def test_three_decimals_after_a_comma_throughout_and_headings_above_an_unusual_header():
    Path("l.csv").write_text("About;;Values\nvid;genre;MOS\na;x;1,663\nb;x;2,997\n")
    assert list(read_labels("l.csv").frame["mos"]) == [1.663, 2.997]
