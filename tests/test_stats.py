"""Properties of the statistics, against scipy where it has them."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from benchkit.stats import agreement, differences, mappings, replicates, uncertainty

SEEDS = st.integers(0, 10**6)


def clips(seed, n=48):
    random = np.random.default_rng(seed)
    y = random.uniform(1, 5, n).round(1)
    x = np.exp(random.uniform(-1, 1) * y) + random.normal(0, random.uniform(0.01, 1), n)
    return x.round(2), y, np.arange(n) % 6


def error(mapping, x, y):
    return ((mappings.fit(mapping, x, y)(x)[0] - y) ** 2).sum()


@given(SEEDS)
def test_correlations_equal_scipys_on_every_sample(seed):
    x, y, sources = clips(seed)
    keep, whole = replicates.samples(sources), [np.arange(len(x))]
    assert replicates.srocc(x, y, keep, whole) == pytest.approx([stats.spearmanr(x[m], y[m])[0] for m in keep])
    fit = replicates.fit(x, y, keep, "linear", whole)
    assert fit.plcc == pytest.approx([abs(stats.pearsonr(x[mask], y[mask])[0]) for mask in keep])
    assert agreement.kendall(x, y) == pytest.approx(stats.kendalltau(x, y)[0])
    others = sources != 0
    assert fit.held_out[~others] == pytest.approx(np.polyval(np.polyfit(x[others], y[others], 1), x[~others]))


@given(SEEDS)
def test_the_logistic_fits_at_least_as_well_as_a_line_or_curve_fit(seed):
    x, y, _ = clips(seed)
    ours = error("logistic4", x, y)
    assert ours <= error("linear", x, y) * (1 + 1e-5)

    def curve(x, top, bottom, centre, width):
        return bottom + (top - bottom) / (1 + np.exp(-(x - centre) / max(abs(width), x.std() / 10)))

    with contextlib.suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
        theirs, _ = optimize.curve_fit(curve, x, y, [5, 1, x.mean(), x.std()])
        assert ours <= ((curve(x, *theirs) - y) ** 2).sum() * (1 + 1e-5)


@given(SEEDS, st.sampled_from(["linear", "cubic", "logistic4"]), st.sampled_from([1e-6, -1, 1e6]))
def test_mappings_are_monotone_and_ignore_the_predictors_unit(seed, mapping, scale):
    x, y, _ = clips(seed)
    steps = np.diff(mappings.fit(mapping, x, y)(np.linspace(x.min(), x.max(), 50))[0])
    assert (steps > -1e-6).all() or (steps < 1e-6).all()
    assert error(mapping, scale * (x + 3), y) == pytest.approx(error(mapping, x, y), rel=1e-4)


def test_the_logistic_does_not_collapse_into_a_step():
    x = np.linspace(20, 50, 200)
    mapped = mappings.fit("logistic4", x, np.where(x > 35, 4.0, 2.0))(x)[0]
    # A logistic is steepest at its centre, with a quarter of its height times its slope.
    assert np.gradient(mapped, x / x.std()).max() == pytest.approx(np.ptp(mapped) / 4 * 10, rel=0.01)


def test_samples_that_start_from_the_whole_fit_reach_their_own_optimum():
    x, y, _ = clips(1, 300)
    keep = replicates.samples(replicates.units(np.arange(300), 0))
    for mask, curve in zip(keep[:8], mappings.fit("logistic4", x, y, keep)(x), strict=False):
        (own,) = mappings.fit("logistic4", x, y, mask[None])(x)  # A single sample has a search of its own.
        assert ((curve - y)[mask] ** 2).sum() == pytest.approx(((own - y)[mask] ** 2).sum(), rel=1e-4)


def srocc_difference(first, second, y, sources):
    whole = [np.arange(len(y))]
    losses = [differences.correlation_losses(stats.rankdata(x), stats.rankdata(y), whole) for x in (first, second)]
    return differences.of_parts(differences.correlation_parts(*losses, whole), sources, is_error=False)


@given(SEEDS, st.sampled_from([6, 9, 24]))
def test_a_differences_interval_leaves_out_zero_just_when_its_test_passes(seed, count):
    x, y, _ = clips(seed)
    other, sources = x + np.random.default_rng(seed).normal(0, 0.5, len(x)), np.arange(len(x)) % count
    gap, back = srocc_difference(x, other, y, sources), srocc_difference(other, x, y, sources)
    assert gap.difference == pytest.approx(stats.spearmanr(x, y)[0] - stats.spearmanr(other, y)[0])
    assert gap.low <= gap.difference <= gap.high
    assert (gap.low > 0 or gap.high < 0) == (gap.p <= 0.05)
    assert (back.p, back.low) == pytest.approx((gap.p, -gap.high))


@given(SEEDS, st.integers(2, 9))
def test_sign_flips_equal_scipys_exact_permutation_test(seed, count):
    contributions = np.random.default_rng(seed).normal(0.5, 1, count)
    expected = stats.permutation_test([contributions], np.sum, permutation_type="samples").pvalue
    assert differences.sign_flips(contributions, np.full(count, 1 / count)).p == pytest.approx(expected)


def test_six_sources_that_all_agree_are_the_least_that_decide():
    five, six = (differences.sign_flips(np.arange(1.0, n + 1), np.full(n, 1 / n)) for n in (5, 6))
    assert (five.p, np.isnan(five.low)) == (2 / 32, True)
    # The interval runs from the least source's own difference to the greatest's.
    assert (six.p, six.difference, six.low, six.high) == pytest.approx((2 / 64, 21, 6, 36))


def test_the_interval_of_a_mean_is_students_widened_for_few_sources():
    values = np.array([1.0, 2, 4, 4, 5, 8])  # Mean 4, and standard error 1
    found = uncertainty.of_mean(replicates.means(values, replicates.samples(np.arange(6))))
    reach = 2.570582 * (6 / 4) ** 0.5  # From a table of t with five degrees of freedom
    assert (found.value, found.standard_error, found.low, found.high) == pytest.approx((4, 1, 4 - reach, 4 + reach))


def test_a_share_of_none_still_has_room_above_it():
    found = uncertainty.of_share(np.zeros(9), cases=24)
    assert (found.value, found.low) == (0, 0)
    assert 0.3 < found.high < 0.6


def test_four_times_the_sources_show_half_the_gap():
    near, far = (differences.sources_needed(gap, 0.05, 10) for gap in (0.05, 0.1))
    assert (far, near) == (22, 81)  # 10 (2.8 * 0.05 / gap)² + 2, rounded up
    assert differences.sources_needed(0, 0.05, 10) is None


def test_every_planned_look_could_name_a_winner():
    assert differences.planned_looks(193) == [8, 16, 32, 64, 128, 193]
    for sources in range(6, 700):
        looks = differences.planned_looks(sources)
        assert looks[-1] == sources
        assert all(earlier < later for earlier, later in itertools.pairwise(looks))
        assert 2 / 2 ** looks[0] <= 0.05 / len(looks)


def test_repeating_the_clips_of_each_source_does_not_narrow_the_interval():
    x, y, sources = clips(3)
    once, tenfold = (
        uncertainty.of_correlation(agreement.spearman(x.repeat(n), y.repeat(n), replicates.samples(sources.repeat(n))))
        for n in (1, 10)
    )
    assert tenfold.interval == pytest.approx(once.interval)


def test_one_perfect_sample_does_not_blow_up_the_interval():
    low, high = uncertainty.of_correlation(np.array([0.9989, 1.0, 0.9984, 0.9989, 0.9984, 0.9995, 0.9989])).interval
    assert 0.99 < low < high <= 1


@pytest.mark.parametrize("sign", [1, -1])
def test_one_awkward_source_does_not_stretch_the_interval_across_zero(sign):
    awkward = sign * np.array([0.9699, 0.9661, 0.9672, 0.9715, 0.9655, 0.9633, 0.9644, 0.9639, 0.9984])
    near, far = sorted(sign * np.array(uncertainty.of_correlation(awkward).interval))
    assert 0.5 < near < 0.9699 < far <= 1


def test_holm():
    adjusted = differences.holm(np.array([0.01, np.nan, 0.04, 0.03, 0.005]))
    assert adjusted == pytest.approx([0.03, np.nan, 0.06, 0.06, 0.02], nan_ok=True)
