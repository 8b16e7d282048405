"""The Python interface: frames in and out, brief results, figures, and options that are obeyed or refused."""

import inspect
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import benchkit
from benchkit import plots
from tests.support import compare, main, rows_of, table
from tests.test_encodes import ladders


def test_wide_and_long_frames_give_what_their_file_gives():
    frame = table()
    frame.to_csv("t.csv", index=False)
    expected, before = benchkit.analyze("t.csv").rows(), frame.copy()
    long = frame.melt(["clip", "source", "codec", "mos"], var_name="competitor", value_name="score")
    for data in (frame, frame.set_index("clip"), frame.drop(columns="clip"), long):
        assert benchkit.analyze(data).rows() == expected
    assert benchkit.analyze(frame.drop(columns="mos"), labels=frame[["clip", "mos"]]).rows() == expected
    assert frame.equals(before)
    with pytest.raises(benchkit.InputError, match="not int"):
        benchkit.analyze(3)


def test_the_tables_are_tidy_copies():
    analysis = benchkit.analyze(table())
    assert list(analysis.estimates) == ["dataset", "competitor", "statistic", "value", "low", "high"]
    assert list(analysis.differences)[:9] == [
        "dataset",
        "first",
        "second",
        "statistic",
        "difference",
        "low",
        "high",
        "p",
        "p_holm",
    ]
    assert {"dataset", "codec", "mos", "score"} < set(analysis.scores)
    assert analysis.estimates["dataset"].isna().all()
    row = analysis.estimates.set_index(["competitor", "statistic"]).loc["good", "srocc"]
    assert [row["value"], [row["low"], row["high"]]] == [analysis.rows()[0][name] for name in ("srocc", "srocc_ci")]
    changed = analysis.estimates
    changed["value"] = 0
    assert analysis.estimates["value"].any()


def test_each_result_shows_itself_briefly(manifest):
    analysis = compare(manifest, "ssim", title="<b>")
    scored = benchkit.score(manifest.parent / "refs/bars.y4m", manifest.parent / "bars20.mp4")
    kinds = (benchkit.Analysis, benchkit.Run, benchkit.Corpus, benchkit.Verdict, benchkit.PairScore)
    for result, kind in zip(
        (analysis, analysis.run, analysis.run.corpus, analysis.verdict, scored), kinds, strict=True
    ):
        assert isinstance(result, kind)
        assert 20 < len(repr(result)) < 800
        assert 20 < len(result._repr_html_()) < 1000
    assert "<i>" not in benchkit.analyze(table().rename(columns={"good": "<i>", "twin": "<i>2"}))._repr_html_()


def test_public_functions_name_their_keywords_and_give_an_example():
    public = [getattr(module, name) for module in (benchkit, plots) for name in module.__all__]
    for function in filter(inspect.isfunction, public):
        assert ">>>" in function.__doc__, function
    for function in (benchkit.compare, benchkit.analyze, benchkit.report):
        assert "tolerance" in inspect.signature(function).parameters
        assert "raw RMSE" in function.__doc__
    with pytest.raises(benchkit.InputError, match="Did you mean 'width'"):
        benchkit.score("a", "b", widht=3)


@pytest.mark.parametrize(
    "name", ["forest", "leads", "significance", "scatter", "source_biases", "choices", "rate_quality", "frontier"]
)
def test_a_figure_draws_on_your_axes_and_saves(name):
    long = ladders().melt(["clip", "source", "codec", "kbps"], var_name="competitor", value_name="score")
    analysis = benchkit.analyze(
        long.assign(runtime_ms=long["competitor"].str.len()), same_scale=["high"], mapping="linear"
    )
    figure, ax = plt.subplots()
    assert getattr(plots, name)(analysis, ax=ax) is ax
    assert ax.has_data()
    figure.savefig("f.svg")
    getattr(plots, name)(analysis).figure.savefig("f.pdf")
    plt.close("all")
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")


def test_a_figure_shows_the_table_that_it_is_given():
    estimates = benchkit.analyze(table()).estimates.query("competitor != 'twin'")
    ax = plots.forest(estimates, statistic="plcc")
    assert [text.get_text() for text in ax.get_yticklabels()] == ["good", "poor"]
    assert list(ax.collections[1].get_offsets()[:, 0]) == list(estimates.query("statistic == 'plcc'")["value"])
    plt.close("all")
    names = [f"a_long_name_that_differs_only_{n}_in_its_middle" for n in range(30)]
    assert (len(set(map(plots.label, names))), plots.label("a\x01b")) == (30, "a b")


def test_options_given_with_a_built_corpus_are_obeyed_or_refused(manifest):
    corpus = benchkit.build_corpus(manifest, competitors=["ssim"], target="psnr")
    labels = pd.DataFrame({"clip": corpus.clips["clip"], "mos": [5, 3, 1, 4, 2, 1]})
    analysis = benchkit.compare(corpus, labels=labels, frames=4, limit=5, target="mos")
    scores = rows_of(analysis, "ssim")
    assert (list(scores["n_frames"]), list(scores["mos"])) == ([4] * 5, [5, 3, 1, 4, 2])
    assert set(analysis.scores["competitor"]) == {"ssim"}
    with pytest.raises(benchkit.InputError, match="--crfs is for a folder of references"):
        benchkit.run(corpus, crfs=[20])
    with pytest.raises(benchkit.InputError, match="--frames cannot be applied"):
        benchkit.analyze(analysis.run, frames=2)


def test_a_later_stage_inherits_an_option_until_it_is_given_anew(manifest):
    compare(manifest, "ssim", group="source", min_group=3, mapping="linear", seed=4, out="run")
    assert benchkit.analyze("run").overall.sample.group == "source"
    assert benchkit.analyze("run", group=None).overall.sample.group is None
    options = benchkit.analyze("run", mapping="logistic4", seed=0).options
    assert (options.mapping, options.seed, options.min_group) == ("logistic4", 0, 3)


def test_a_limit_and_a_name_with_a_space_are_obeyed_on_a_table():
    frame = table().rename(columns={"good": "MS SSIM"})
    analysis = benchkit.analyze(frame, limit=10, lower_is_better="MS SSIM")
    assert (analysis.rows()[0]["n_clips"], analysis.rows()[0]["srocc"] < 0) == (10, True)
    frame.to_csv("t.csv", index=False)
    assert main("report", "--scores", "t.csv", "--frames", 3).code == 2


def test_an_error_in_a_notebook_is_a_line_and_a_reminder():
    with pytest.raises(benchkit.InputError) as raised:
        benchkit.analyze(table(), margin=1)
    message, reminder = raised.value._render_traceback_()
    assert (message, "written rank_by" in reminder) == ("InputError: --margin goes with --baseline.", True)
