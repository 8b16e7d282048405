"""The paper study: its figures against scipy and published values, and the files that an author takes away."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import benchkit
from tests.support import DATA, needs_data, run_cells, table
from tests.test_studies import line, studied

OWN = ["krocc", "rmse_star", "outlier_ratio", "auc_ds", "auc_bw"]


def rated(sources=8):
    return table(sources).assign(mos_std=0.6, n_ratings=20)


def paper(folder="r"):
    return pd.read_csv(f"{folder}/paper.csv").set_index(["competitor", "statistic"])


def p_values():
    found = pd.read_csv("r/tests.csv")
    return found.assign(pair=[" ".join(sorted(keys)) for keys in found[["first", "second"]].to_numpy()])


def cells(name):
    """A predictor's values in the first table of paper.tex."""
    return line(Path("r/paper.tex").read_text().split(r"\end{table*}")[0], f"{name} &").split(" & ")[1:]


@pytest.mark.parametrize("options", [{}, {"group": "codec"}, {"mapping": "none", "same_scale": ["good", "poor"]}])
def test_the_studys_methods_give_the_packages_values(options):
    frame = rated().assign(twin=lambda f: -f["twin"].mask(f.index < 3).round(1))
    analysis = benchkit.analyze(frame, lower_is_better=["twin"], **options, out="r")
    variables = run_cells("studies/paper", out="r")
    figures, _ = variables["evaluate"](variables["sets"][""], list(variables["METHODS"]))
    both = analysis.estimates.merge(figures, on=["competitor", "statistic"])
    assert len(both.query("competitor == 'good'")) == 8
    assert list(both["value_y"]) == pytest.approx(list(both["value_x"]))

    written = paper()
    assert list(written.loc["good", "value"][both["statistic"][:8]]) == pytest.approx(list(both["value_x"][:8]))
    assert (("twin", "rmse") in written.index) == ("mapping" not in options)
    assert written.loc["good"].loc[list(variables["METHODS"])].eval("low <= value <= high and low < high").all()


def test_an_interval_is_the_jackknife_of_the_statistic_itself():
    frame = rated()
    studied("paper", frame)
    expected = benchkit.estimate(frame, lambda f: stats.kendalltau(f["poor"], f["mos"])[0], shape="correlation")
    assert list(paper().loc["poor", "krocc"][["value", "low", "high"]]) == pytest.approx(list(expected))


def test_the_tests_by_clip_agree_with_scipy():
    frame = rated()
    studied("paper", frame)
    found, n = p_values().set_index(["pair", "statistic"])["p_by_clip"], len(frame)
    half_width = stats.t.ppf(0.975, 19) * 0.6 / np.sqrt(20)
    for keys in itertools.combinations(["good", "poor", "twin"], 2):
        fits = [stats.linregress(frame[key], frame["mos"]) for key in keys]
        errors = [frame["mos"] - fit.intercept - fit.slope * frame[key] for key, fit in zip(keys, fits, strict=True)]
        z = (np.arctanh(fits[0].rvalue) - np.arctanh(fits[1].rvalue)) / np.sqrt(2 / (n - 3))
        low, high = sorted((error**2).sum() for error in errors)
        outliers = [[(abs(error) > half_width).sum(), (abs(error) <= half_width).sum()] for error in errors]
        expected = {
            "plcc": 2 * stats.norm.sf(abs(z)),
            "rmse": 2 * stats.f.sf(high / low, n - 2, n - 2),
            "outlier_ratio": stats.chi2_contingency(outliers, correction=False).pvalue,
        }
        assert found[" ".join(keys)].dropna().to_dict() == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_lead_on_every_source_has_the_least_p_that_the_sources_allow():
    studied("paper", rated())
    found = p_values().query("pair == 'good poor'").set_index("statistic")["p_by_source"]
    assert list(found[["srocc", "krocc", "rmse_star", "auc_bw"]]) == pytest.approx([2 / 2**8] * 4)
    assert all(cell.startswith((r"\textbf", r"\underline")) for cell in cells("good"))
    assert all(re.match(r"\d", cell) for cell in cells("poor"))


@pytest.mark.parametrize(
    ("frame", "why"),
    [
        (rated(5), "takes six named sources"),
        (rated().drop(columns="source"), "takes six named sources"),
        (rated().assign(poor=lambda f: f["poor"].mask(f.index == 0)), "No lead is claimed for or over poor"),
    ],
)
def test_nobody_is_marked_as_behind_on_few_sources_or_in_doubt(frame, why):
    studied("paper", frame)
    assert [cell.startswith(r"\underline") for cell in cells("poor")] == [True] * 8
    assert why in Path("r/paper.tex").read_text()


@pytest.mark.parametrize(("n_scored", "mark"), [(61, r"\textbf"), (24, r"\underline")])
def test_one_that_scored_fewer_clips_is_the_best_only_if_shown_to_be_ahead_on_those(n_scored, mark):
    frame = rated().assign(good=lambda f: f["good"].where(f.index < n_scored))
    studied("paper", frame, metrics=["good", "poor"], accept=["gaps"])
    assert [cell.startswith(mark) for cell in cells("good")[:4]] == [True] * 4
    assert "good scored fewer clips, and can be the best only if" in Path("r/paper.tex").read_text()


def test_the_results_open_with_the_verdicts_leader_and_a_stand_ins_bias_shows_in_its_raw_rmse():
    frame = rated().assign(good=lambda f: f["mos"] + 1)
    studied("paper", frame, metrics=["good", "twin"], same_scale=["good", "twin"])
    assert cells("good")[3:5] == [r"\textbf{0.000}", "1.000"]
    error = np.sqrt(np.mean((frame["twin"] - frame["mos"]) ** 2))
    assert (
        f"{{Results.}} twin ranks first by raw RMSE, with {error:.3f}, and is shown to be ahead of 1"
        in Path("r/paper.tex").read_text()
    )


def test_the_two_tests_disagree_where_one_source_makes_the_difference():
    frame = rated().assign(twin=lambda f: f["good"] + 2 * (f["source"] == "s0") * np.resize([1, -1], len(f)))
    frame["twin"] = frame["twin"].where(frame["source"] == "s0", frame["mos"])
    said = studied("paper", frame, metrics=["good", "twin"])
    assert "Only a test by clip finds 2 differences. One is between good and twin in PLCC" in said
    assert "only the test by source speaks for other footage" in Path("r/paper.tex").read_text()


def test_a_source_that_looks_wrong_is_named_and_stays_in_the_tables():
    frame = rated()
    assert "looks wrong" not in studied("paper", frame, metrics=["good"])
    is_wrong = frame["source"] == "s3"
    frame.loc[is_wrong, "good"] = 1 + frame["good"] / 100
    said = studied("paper", frame, metrics=["good"])
    whole, rest = (stats.spearmanr(rows["good"], rows["mos"])[0] for rows in (frame, frame[~is_wrong]))
    assert set(re.findall(r"The source (\w+) looks wrong", said)) == {"s3"}
    assert f"is {whole:.3f} with it, as in the tables, and {rest:.3f} without it" in said
    assert paper().loc["good", "srocc"]["value"] == pytest.approx(whole)


def test_the_gaps_the_ceiling_and_the_top_follow_their_definitions():
    frame = rated()
    said = studied("paper", frame, metrics=["poor"])
    gap, truth = (np.subtract.outer(*[frame[name].to_numpy()] * 2)[np.triu_indices(64, 1)] for name in ("poor", "mos"))
    steps = np.arange(1, 100) * np.ptp(frame["poor"]) / 100
    is_told = abs(gap) >= steps[:, None]
    wrong = (is_told & (abs(truth) > 0.5) & (gap * truth < 0)).mean(axis=1)
    false = (is_told & (abs(truth) <= 0.5)).mean(axis=1)
    expected = [steps[(wrong < 0.01) & (false < 0.1)][0], steps[wrong + false < 0.165][0]]
    assert list(paper().loc["poor", "value"][["ideal_gap", "practical_gap"]]) == pytest.approx(expected)
    assert f"ceiling of {np.sqrt(1 - 0.6**2 / 20 / frame['mos'].var()):.3f} on PLCC" in said
    top = frame.query("mos >= 3.5")
    assert (
        f"({len(top)} clips), poor ranks first by SROCC, with {stats.spearmanr(top['poor'], top['mos'])[0]:.3f}."
        in said
    )


def test_a_table_gets_the_parts_that_it_allows_and_a_method_that_claims_no_other():
    said = studied("paper", table(3).assign(mos=lambda f: 20 * f["mos"]), votes="bt500")
    assert set(paper().loc["good"].index) == {"plcc", "srocc", "krocc", "rmse", "srocc_within_source"}
    assert all(need in said for need in ("mos_std and n_ratings", "five-point scale", "needs five named sources"))
    assert re.findall("screened|Krasula|RMSE{|Pinson|jackknife|In brackets", Path("r/paper.tex").read_text()) == []


def test_overall_figures_pool_the_data_sets_and_never_mix_scales():
    first, second = rated(), rated(6).assign(source=lambda f: f["source"] + "b")
    studied("paper", {"a": first, "b": second})
    figures = paper().loc["good"].pivot(columns="dataset", values="value")
    assert np.arctanh(figures.loc["krocc", "overall"]) == pytest.approx(
        np.average(np.arctanh(figures.loc["krocc", ["a", "b"]]), weights=[64, 48])
    )
    assert figures.loc[["rmse", *OWN], "overall"].notna().all()
    said = studied("paper", {"a": first, "b": second.assign(mos=20 * second["mos"], mos_std=12)})
    assert "rmse" not in paper().loc["good"].query("dataset == 'overall'").index
    assert "There is no overall RMSE" in said
    studied("paper", {"a": first, "b": second.drop(columns="mos_std")})
    assert set(paper().query("dataset == 'overall'").loc["good"].index) == {"plcc", "srocc", "krocc", "rmse"}


def test_figures_are_one_column_wide_with_embedded_fonts():
    studied("paper", rated())
    for name in ("forest", "scatter"):
        pdf = Path(f"r/paper_{name}.pdf").read_bytes()
        assert (b"/MediaBox [ 0 0 244.8 " in pdf, b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, True, False)


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="TeX or pdftotext is absent")
@pytest.mark.parametrize("main", ["paper", "mine"])
def test_the_latex_compiles_alone_and_in_a_paper_with_names_as_text(main):
    names = {"good": r"[ours] 100% \input{x}", "twin": "*a&b #1 $2 <é|>", "poor": "x_1^2~"}
    studied("paper", {"50% {a}": rated().rename(columns=names), "b_2": rated(6)})
    Path("r/mine.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}\input{paper}The end.\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", main], cwd="r", input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    text = subprocess.check_output(["pdftotext", f"r/{main}.pdf", "-"], text=True)
    assert all(words in text for words in (names["good"], "*a&b #1 $2 <", "50% {a}"))
    assert ("The end." in text) == (main == "mine")


@needs_data
def test_the_published_values_on_avt_nvc():
    benchkit.analyze(DATA / "ratings/avt_nvc/clips.csv", metrics=["vmaf", "psnr"], out="r")
    variables = run_cells("studies/paper", out="r")
    gaps = paper()["value"].unstack().loc[["vmaf", "psnr"], ["ideal_gap", "practical_gap"]]
    assert list(gaps.to_numpy().flat) == pytest.approx([12.4797, 6.6558, 6.2034, 3.1957], abs=5e-5)
    assert variables["ceiling"](variables["sets"][""]) == pytest.approx(0.991839, abs=5e-7)
    assert "vmaf ranks first by SROCC, with 0.643" in " ".join(variables["said"])
    found = p_values().set_index("statistic")
    assert (f"{found.loc['rmse', 'p_by_clip']:.0e}", found.loc["plcc", "p_by_source"]) == ("2e-10", 0.0625)


@needs_data
def test_the_published_values_on_avt_uhd1():
    tables = [DATA / f"ratings/avt_uhd1/test{number}.csv" for number in (1, 2)]
    benchkit.analyze(tables, metrics=["vmaf"], mapping="linear", out="r")
    variables = run_cells("studies/paper", out="r")
    gaps = paper().loc["vmaf"].query("dataset == 'test2'")["value"][["ideal_gap", "practical_gap"]]
    assert list(gaps) == pytest.approx([14.7, 9.8])
    assert variables["ceiling"](variables["sets"]["test2"]) == pytest.approx(0.993990, abs=5e-7)
    (odd,) = variables["on_sources"]
    assert re.match(r"The source water_netflix of test1 looks wrong.* 0\.850 with it.* 0\.895 without it", odd)
    assert odd.endswith("39.8 with it, and 15.5 without.")
