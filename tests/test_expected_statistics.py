"""The statistics against the values that come with the public ratings."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import benchkit
from benchkit.stats.votes import p910_recovery
from tests.support import DATA, main, needs_data
from tests.tables.support import read_labels

pytestmark = needs_data
RATINGS = DATA / "ratings"
MAPPINGS = {"linear": ("linear", 2), "cubic": ("cubic_monotone", 4), "logistic4": ("logistic4", 4)}
# Here expected.csv lists a logistic that is steeper than our bound, so the values come from a search with scipy.
STEEPER = {
    ("avt_nvc", "all"): ("fastvqa", "ms_ssim", "qalign"),
    ("avt_uhd1", "test3"): ("niqe",),
}


def best_logistic(clips, metric):
    z, mos = stats.zscore(clips[metric]), clips["mos"].to_numpy()

    def error(parameters):
        bottom, top, centre, slope = parameters
        return bottom + (top - bottom) * special.expit(slope * (z - centre)) - mos

    bounds = ([-np.inf, -np.inf, -np.inf, 0], [np.inf, np.inf, np.inf, 10])
    starts = [(1, 5, centre, slope) for centre in np.linspace(-2, 2, 9) for slope in (2, 9)]
    errors = min((optimize.least_squares(error, start, bounds=bounds) for start in starts), key=lambda f: f.cost).fun
    beyond = np.maximum(0, abs(errors) - clips["mos_ci95"])
    return {
        "plcc_logistic4": stats.pearsonr(mos + errors, mos)[0],
        "rmse_logistic4_n": np.sqrt((errors**2).mean()),
        "rmse_logistic4_n_minus_4": np.sqrt((errors**2).sum() / (len(mos) - 4)),
        "rmse_star_logistic4_n_minus_4": np.sqrt((beyond**2).sum() / (len(mos) - 4)),
        "outlier_ratio_logistic4": (beyond > 0).mean(),
    }


def clips_of(study, subset):
    if study == "avt_nvc":
        return pd.read_csv(RATINGS / "avt_nvc/clips.csv")
    if study == "netflix":
        clips = pd.read_csv(RATINGS / "netflix/nflx_public.csv")
        return clips if subset == "all" else clips[~clips["is_reference"]]
    tests = [subset] if " " not in subset else [f"test{n}" for n in range(1, 5)]
    parts = [pd.read_csv(RATINGS / f"avt_uhd1/{test}.csv") for test in tests]
    return pd.concat(part.assign(clip=test + part["clip"]) for test, part in zip(tests, parts, strict=True))


def our_values(metrics):
    """Under the names of expected.csv, which lists correlations before any direction is applied."""
    lower = [name for name in metrics if name in ("lpips", "niqe")]
    found = {}
    for mapping in ("none", *MAPPINGS):
        for row in benchkit.analyze("table.csv", metrics=metrics, lower_is_better=lower, mapping=mapping).rows():
            sign, n = -1 if row["competitor"] in lower else 1, row["n_clips"]
            if mapping == "none":
                own = {name: sign * row[name] for name in ("srocc", "krocc")}
                own |= {
                    "n": n,
                    "plcc_raw": sign * row["plcc"],
                    "srocc_mean_within_source": sign * row["srocc_within_source"],
                }
                own |= {name: row[name] for name in ("auc_ds", "auc_bw", "c0")}
                own["srocc_ci95_low"], own["srocc_ci95_high"] = sorted(sign * end for end in row["srocc_ci"])
            else:
                name, d = MAPPINGS[mapping]
                own = {
                    f"plcc_{name}": row["plcc"],
                    f"rmse_{name}_n_minus_{d}": row["rmse"],
                    f"rmse_{name}_n": row["rmse"] * np.sqrt((n - d) / n),
                    f"rmse_star_{name}_n_minus_{d}": row["rmse_star"],
                    f"outlier_ratio_{name}": row["outlier_ratio"],
                }
            found.setdefault(row["competitor"], {}).update(own)
    return found


@pytest.mark.parametrize(
    ("study", "subset"),
    [
        ("avt_nvc", "all"),
        ("netflix", "all"),
        ("netflix", "not is_reference"),
        *(("avt_uhd1", subset) for subset in ("test1", "test2", "test3", "test4", "tests1-4 stacked")),
    ],
)
def test_expected_values(study, subset):
    listed = pd.read_csv(RATINGS / study / "expected.csv", dtype={"value": str}).query("subset == @subset")
    clips_of(study, subset).to_csv("table.csv", index=False)
    ours, wrong, checked = our_values(list(listed["metric"].unique())), [], 0
    for metric, rows in listed.groupby("metric"):
        own = ours[metric]
        recomputed = rows[rows["origin"] == "recomputed"].set_index("statistic")["value"].astype(float)
        if metric in STEEPER.get((study, subset), ()):
            best = best_logistic(clips_of(study, subset), metric)
            assert best["rmse_logistic4_n"] > recomputed["rmse_logistic4_n"]
            recomputed.update(best)
        for name, value in recomputed.items():
            fit = next((fit for fit in ("cubic_monotone", "logistic4") if fit in name), None)
            if name not in own or name.startswith("srocc_ci95"):
                continue
            checked += 1
            # One clip may lie on the very edge of its interval.
            one_clip = 1 / own["n"] if name == "outlier_ratio_logistic4" else 0
            if abs(own[name] - value) > one_clip + (1e-3 if fit else 1e-6):
                wrong.append((metric, name, own[name], value))
        if "srocc_ci95_low" in recomputed:
            # The listed interval is a bootstrap by source, which is another method but the same question.
            ours_wide, theirs_wide = (side["srocc_ci95_high"] - side["srocc_ci95_low"] for side in (own, recomputed))
            assert 0.8 < ours_wide / theirs_wide < 6
        for row in rows[
            (rows["origin"] == "published") & rows["statistic"].isin(["srocc", "srocc_mean_within_source"])
        ].itertuples():
            assert round(own[row.statistic], -Decimal(row.value).as_tuple().exponent) == float(row.value)
    assert wrong == []
    assert checked >= 23 * len(ours)


@pytest.mark.parametrize(
    ("method", "column"), [("mean", "mos"), ("bt500", "mos_bt500_screened"), ("p910", "mos_p910_annex_e")]
)
def test_votes_give_sureals_mos(method, column):
    for name, expected in pd.read_csv(RATINGS / "netflix/expected_recovered_mos.csv").groupby("set"):
        ours = read_labels(RATINGS / f"netflix/{name}_ratings.csv", method).frame.set_index("clip")["mos"]
        np.testing.assert_allclose(ours[expected["clip"]], expected[column], atol=1e-6)


def test_p910_gives_the_published_bias_and_inconsistency():
    for test, expected in pd.read_csv(RATINGS / "avt_uhd1/expected_subjects.csv").groupby("test"):
        votes = pd.read_csv(RATINGS / f"avt_uhd1/test{test}_ratings.csv")[expected["subject"]]
        found = p910_recovery(votes.to_numpy(float))
        np.testing.assert_allclose(found.bias, expected["bias_published"], atol=1e-6)
        np.testing.assert_allclose(found.inconsistency, expected["inconsistency_published"], atol=1e-6)


def test_p910_sample_is_read_without_a_header():
    expected = pd.read_csv(RATINGS / "netflix/expected_p910_sample.csv").query("quantity == 'mos_j'")
    ours = read_labels(RATINGS / "as_published/p910_sample_data.csv", "p910").frame["mos"]
    np.testing.assert_allclose(ours, expected["published"], atol=1e-6)


@pytest.mark.parametrize("labels", ["avt_uhd1_test_1_mos_ci.csv", "avt_uhd1_test_1_per_user.csv"])
def test_published_tables_give_the_tidy_result(labels):
    folder = RATINGS / "as_published"
    (ours,) = benchkit.analyze(
        folder / "avt_uhd1_test_1_objective_scores.csv", labels=folder / labels, metrics=["vmaf_score"]
    ).rows()
    (tidy,) = benchkit.analyze(RATINGS / "avt_uhd1/test1.csv", metrics=["vmaf"]).rows()
    assert (ours["n_clips"], ours["srocc"], ours["plcc"]) == pytest.approx((180, tidy["srocc"], tidy["plcc"]))


def test_labels_with_an_index_column():
    scores = RATINGS / "avt_nvc/clips.csv"
    (ours,) = benchkit.analyze(scores, labels=RATINGS / "as_published/avt_nvc_subjective.csv", metrics=["vmaf"]).rows()
    assert (ours["n_clips"], ours["srocc"]) == (216, pytest.approx(0.9069, abs=1e-4))


def test_labels_under_other_names_are_not_matched_by_guess():
    folder = RATINGS / "as_published"
    pd.read_csv(folder / "avt_uhd1_test_4_mos_ci.csv").rename(columns={"MOS": "panel"}).to_csv("t.csv", index=False)
    done = main("analyze", "t.csv", "--labels", folder / "avt_uhd1_test_4_per_user.csv", "--metrics", "panel")
    assert done.code == 2
    assert "_hevc" in done.err
    assert "_h264" in done.err
