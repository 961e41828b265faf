"""Sources against their defining moments. Tolerances are about four standard errors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import trendscan as ts
from trendscan.simulate import Bernoulli, Bootstrap, Hinge, Step, Trend

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TIME, MANY = np.arange(32), 16_384


def test_trend_is_stationary_ar1_around_its_line():
    y = Trend(slope=0.1, sd=2, rho=0.6, level=5).sample(32, MANY).values
    assert_allclose(y.mean(0), 5 + 0.1 * TIME, 0, 0.07)
    assert_allclose(np.cov(y.T), 4 * 0.6 ** np.abs(TIME[:, None] - TIME), 0, 0.2)


def test_correlation_follows_uneven_times():
    time = np.cumsum(np.random.default_rng(0).uniform(0.2, 2, 32))
    y = Trend(rho=0.6, gaps=pd.Series(1.0, time)).sample(32, MANY).values
    lags = np.abs(time[:, None] - time) / np.median(np.diff(time))
    assert_allclose(np.cov(y.T), 0.6**lags, 0, 0.05)


def test_heavy_tails_are_student_t_with_the_same_sd():
    y = Trend(sd=2, dof=5).sample(32, MANY).values
    assert stats.kstest(y.ravel(), stats.t(5, scale=2 * np.sqrt(3 / 5)).cdf).pvalue > 1e-3


def test_hinge_and_step_add_their_shapes_to_the_same_noise():
    noise = Trend().sample(32)
    assert_allclose((Hinge(change=2, at=9).sample(32) - noise)[0], 2 * np.maximum(TIME - 9, 0))
    assert_allclose((Step(size=3, at=9).sample(32) - noise)[0], 3 * (TIME >= 9))


def test_bernoulli_changes():
    changes = np.diff(Bernoulli(0.7).sample(32, MANY).values)
    assert set(np.unique(changes)) == {-1, 1}
    assert_allclose((changes > 0).mean(), 0.7, 0, 0.003)


@pytest.mark.parametrize("source", [Trend(rho=0.5), Trend(dof=4), Bernoulli(0.5)])
def test_a_small_sample_is_the_corner_of_a_large_one(source):
    large = source.sample(32, MANY, seed=3).values
    assert_allclose(source.sample(7, 5, seed=3, tile=2), large[:5, :7], 1e-12)
    assert not np.allclose(source.sample(32, MANY, seed=4), large)


def test_rounding_and_a_records_gaps():
    record = pd.Series([1, np.nan, 2, 3], [1990, 1991, 1992, 1994])
    y = Trend(sd=5, rounding=True, gaps=record).sample()
    assert_array_equal(y.time, np.arange(1990, 1995))
    assert_array_equal(y[0], np.where([1, 0, 1, 0, 1], Trend(sd=5).sample(5)[0].round(), np.nan))


@pytest.mark.parametrize("method", ["block", "ar"])
def test_bootstrapped_rises_vary_as_in_white_noise(method):
    # Rises in n independent values have variance (n + 1) / 12; independent rises, (n - 1) / 4.
    records = np.random.default_rng(0).normal(size=(100, 164))
    sources = (Bootstrap(y, method, model="linear") for y in records)
    samples = (source.sample(None, 512, seed) for seed, source in enumerate(sources))
    variance = np.mean([(np.diff(y) > 0).sum(1).var() for y in samples])
    # Blocks of 13 lose a share 13 / 164 of it, and one record's estimate has an sd of about 30%.
    assert_allclose(variance, 165 / 12, 0.15 if method == "block" else 0.04)


@pytest.mark.parametrize("method", ["block", "ar"])
def test_a_short_records_replicates_have_slopes_as_varied_as_the_truth(method):
    # A least-squares slope in unit white noise has variance 1 / sum((t - mean t)**2).
    time, records = TIME[:16] - 7.5, np.random.default_rng(0).normal(size=(200, 16))
    sources = (Bootstrap(y, method, trend="remove", model="linear") for y in records)
    variances = [(source.sample(None, 256).values @ time).var() for source in sources]
    # Plain blocks of residuals give 0.75. One record's estimate has an sd of about 80%.
    assert_allclose(np.mean(variances) / (time @ time), 1, 0.2)


@pytest.mark.parametrize("trend", ["keep", "remove", -0.2])
def test_bootstrap_keeps_removes_or_replaces_the_trend(trend):
    time = np.arange(164)
    y = (0.1 * time + np.random.default_rng(1).normal(size=164)).round()
    y[5] = np.nan
    seen = ~np.isnan(y)
    drawn = Bootstrap(y, trend=trend, model="linear").sample(replicates=512).values
    slope = {"keep": np.polyfit(time[seen], y[seen], 1)[0], "remove": 0}.get(trend, trend)
    assert_allclose(np.polyfit(time[seen], drawn.mean(0)[seen], 1)[0], slope, 0, 1e-3)
    assert np.isnan(drawn[:, 5]).all() and not (drawn[:, seen] % 1).any()


def test_bootstrap_takes_the_niles_step_out_of_its_residuals():
    fit = Bootstrap(ts.load("nile")).fit
    assert fit.knot == 1899  # the first year after the change that Cobb (1978) found
    assert abs(fit.rho) < 0.3  # the raw flows have 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Trend(sd=-1), "sd is -1"),
        (lambda: Trend(slope=[]), "slope is empty"),
        (lambda: Trend(dof=2), "dof is 2"),
        (lambda: Trend(gaps=np.ones((2, 5))), "2 series"),
        (lambda: Trend().sample(), "n is"),
        (lambda: Trend().sample(5, seed=-1), "seed is -1"),
        (lambda: Bootstrap(np.ones(9)), "constant"),
        (lambda: Bootstrap(TIME, block=99), "block is 99"),
        (lambda: Bootstrap(TIME, trend="kept"), "keep"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ts.InputError, match=message):
        call()
