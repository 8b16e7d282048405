"""Properties of the statistics, against scipy where it has them."""

import contextlib
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from benchkit.stats import agreement, mappings, uncertainty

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
    keep = uncertainty.samples(sources, 0)
    found = agreement.agreement(x, y, keep, "linear", [np.arange(len(x))])
    assert found.srocc == pytest.approx([stats.spearmanr(x[mask], y[mask])[0] for mask in keep])
    assert found.plcc == pytest.approx([abs(stats.pearsonr(x[mask], y[mask])[0]) for mask in keep])
    assert agreement.kendall(x, y) == pytest.approx(stats.kendalltau(x, y)[0])
    counts = uncertainty.resamples(keep, seed)[:1]
    assert agreement.spearman(x, y, counts) == pytest.approx(
        stats.spearmanr(x.repeat(counts[0]), y.repeat(counts[0]))[0]
    )


@given(SEEDS)
def test_the_logistic_fits_at_least_as_well_as_a_line_or_curve_fit(seed):
    x, y, _ = clips(seed)
    ours = error("logistic4", x, y)
    assert ours <= error("linear", x, y) * (1 + 1e-5)

    def curve(x, top, bottom, centre, width):
        return bottom + (top - bottom) / (1 + np.exp(-(x - centre) / max(abs(width), x.std() / 50)))

    with contextlib.suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
        theirs, _ = optimize.curve_fit(curve, x, y, [5, 1, x.mean(), x.std()])
        assert ours <= ((curve(x, *theirs) - y) ** 2).sum() * (1 + 1e-5)


@given(SEEDS, st.sampled_from(["linear", "cubic", "logistic4"]), st.sampled_from([1e-6, -1, 1e6]))
def test_mappings_are_monotone_and_ignore_the_predictors_unit(seed, mapping, scale):
    x, y, _ = clips(seed)
    steps = np.diff(mappings.fit(mapping, x, y)(np.linspace(x.min(), x.max(), 50))[0])
    assert (steps > -1e-6).all() or (steps < 1e-6).all()
    assert error(mapping, scale * (x + 3), y) == pytest.approx(error(mapping, x, y), rel=1e-4)


def test_samples_that_start_from_the_whole_fit_reach_their_own_optimum():
    x, y, _ = clips(1, 300)
    keep = uncertainty.samples(np.arange(300), 0)
    for mask, curve in zip(keep[:8], mappings.fit("logistic4", x, y, keep)(x), strict=False):
        assert ((curve - y)[mask] ** 2).sum() == pytest.approx(error("logistic4", x[mask], y[mask]), rel=1e-4)


@given(SEEDS)
def test_a_differences_interval_leaves_out_zero_just_when_its_test_passes(seed):
    x, y, sources = clips(seed)
    keep = uncertainty.samples(sources, 0)
    one, other = (
        agreement.spearman(side, y, keep) for side in (x, x + np.random.default_rng(seed).normal(0, 0.5, len(x)))
    )
    gap, back = uncertainty.difference(one, other, len(x)), uncertainty.difference(other, one, len(x))
    assert gap.low <= gap.difference <= gap.high
    assert (gap.low > 0 or gap.high < 0) == (gap.p < 0.05)
    assert (back.p, back.low) == pytest.approx((gap.p, -gap.high), abs=1e-4)


def test_repeating_the_clips_of_each_source_does_not_narrow_the_interval():
    x, y, sources = clips(3)
    once, tenfold = (
        uncertainty.interval(
            agreement.spearman(x.repeat(n), y.repeat(n), uncertainty.samples(sources.repeat(n), 0)), 48 * n
        )
        for n in (1, 10)
    )
    assert tenfold == pytest.approx(once)


def test_one_perfect_sample_does_not_blow_up_the_interval():
    low, high = uncertainty.interval(np.array([0.9989, 1.0, 0.9984, 0.9989, 0.9984, 0.9995, 0.9989]), 32)
    assert 0.9 < low < high <= 1


@pytest.mark.parametrize("sign", [1, -1])
def test_one_awkward_source_does_not_stretch_the_interval_across_zero(sign):
    awkward = sign * np.array([0.9699, 0.9661, 0.9672, 0.9715, 0.9655, 0.9633, 0.9644, 0.9639, 0.9984])
    near, far = sorted(sign * np.array(uncertainty.interval(awkward, 32)))
    assert (near, far) == pytest.approx((0.56, 1), abs=0.01)
    steady = sign * np.array([0.9993, 0.9995, 0.9995, 0.9989, 0.9989, 0.9995, 0.9989, 0.9995, 0.9989])
    gap = uncertainty.difference(steady, awkward, 32)
    assert -0.5 < gap.low < 0 < gap.high < 0.5


def test_holm():
    adjusted = uncertainty.holm(np.array([0.01, np.nan, 0.04, 0.03, 0.005]))
    assert adjusted == pytest.approx([0.03, np.nan, 0.06, 0.06, 0.02], nan_ok=True)
