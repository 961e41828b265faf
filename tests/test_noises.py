"""The noises and the smooth model against dense.py."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special

import dense
import trendscan as ts
from trendscan.noise import AR2, ARMA, LongMemory, White
from trendscan.series import refinement
from trendscan.series.batch import Batch

pytestmark = pytest.mark.slow

MODELS = ("linear", "hinge", "step")
RNG = np.random.default_rng(0)
GAPPED = np.delete(np.arange(34.0), [3, 14, 15, 16, 25, 31])
UNEVEN = np.cumsum(RNG.uniform(0.6, 1.4, 28))
VALUES = RNG.normal(size=28) + 0.004 * np.arange(28) ** 2
GIVEN = {
    "white": (White(), lambda time: np.eye(len(time))),
    "ARMA": (ARMA(0.9, 0.6), lambda time: dense.arma(time, 0.9, 0.6)),
    "AR2": (AR2(0.9, -0.5), lambda time: dense.ar2(time, 0.9, -0.5)),
    "long memory": (LongMemory(0.85), lambda time: dense.fractional(time, 0.85)),
}


def factors(time, values=VALUES, models=MODELS, **settings):
    return ts.compare(pd.Series(values, time), models, outliers="keep", **settings).log_bayes_factor


@pytest.mark.parametrize("name", GIVEN)
def test_given_parameters(name):
    noise, covariance = GIVEN[name]
    for time in [GAPPED] + [UNEVEN] * (name != "AR2"):
        expected = dense.log_bayes_factors(time, VALUES, MODELS, [(covariance(time), 1)], 5)
        assert_allclose(factors(time, noise=noise), expected, rtol=0, atol=1e-5)


def test_min_segment_is_a_sweep():
    noises = [(dense.arma(GAPPED, 0.9, 0.6), 1)]
    expected = [dense.log_bayes_factors(GAPPED, VALUES, MODELS, noises, k) for k in (3, 9)]
    assert_allclose(factors(GAPPED, noise=ARMA(0.9, 0.6), min_segment=[3, 9]), expected, atol=1e-5)


@pytest.mark.parametrize("time", [GAPPED, UNEVEN], ids=["gaps", "uneven"])
def test_the_default_noise_and_the_trend(time):
    expected = dense.log_bayes_factors(time, VALUES, MODELS, dense.default_noises(time), 5)
    result = ts.compare(pd.Series(VALUES, time), MODELS, extras="trend")
    assert_allclose(result.log_bayes_factor, expected, rtol=0, atol=0.02)
    ends = dense.trend(time, VALUES)
    found = [result.trend_lower, result.trend, result.trend_upper]
    assert_allclose(found, ends, rtol=0, atol=0.005 * np.ptp(ends))


def test_other_noises_integrate_their_priors():
    points, weights = special.roots_sh_legendre(24)
    hursts = [
        (dense.fractional(GAPPED, (1 + x) / 2), w) for x, w in zip(points, weights, strict=True)
    ]
    partials = [
        (dense.ar2(GAPPED, x * (2 - 2 * z), 2 * z - 1), w * v)
        for x, w in zip(points, weights, strict=True)
        for z, v in zip(points, weights, strict=True)
    ]
    for noise, noises in ((LongMemory(), hursts), (AR2(), partials)):
        expected = dense.log_bayes_factors(GAPPED, VALUES, MODELS, noises, 5)
        assert_allclose(factors(GAPPED, noise=noise), expected, rtol=0, atol=0.02)


def test_the_smooth_model_is_an_integrated_walk():
    """Eight bends stand for the whole walk, and 16 lags for the noise's scatter."""
    for values in (VALUES, VALUES + 3 * np.sin(GAPPED / 6)):
        noises = [(dense.arma(GAPPED, 0.6, 0.2), 1)]
        expected = dense.log_bayes_factors(GAPPED, values, ["smooth"], noises, 5)
        found = factors(GAPPED, values, "smooth", noise=ARMA(0.6, 0.2))
        assert_allclose(found, expected, rtol=0, atol=0.05)


def test_the_direction_of_time_does_not_matter():
    backwards = pd.Series(5 - 3 * VALUES, 2000 - GAPPED)
    expected = ts.compare(pd.Series(VALUES, GAPPED)).log_bayes_factor
    assert_allclose(ts.compare(backwards).log_bayes_factor, expected, atol=1e-6)


def test_ar2_refuses_uneven_times():
    with pytest.raises(ts.InputError, match="no valid correlations"):
        factors(UNEVEN, noise=AR2(0.9, -0.5))
    gaps = pd.Series(VALUES, UNEVEN)
    with pytest.raises(ts.InputError, match="AR2"):
        ts.simulate.Trend(noise=AR2(0.9, -0.5), gaps=gaps).sample(20)
    with pytest.raises(ts.InputError, match="AR2"):
        ts.power(ts.simulate.Trend(gaps=gaps), ts.detectors.BayesFactor(noise=AR2()), 20, 16)


@pytest.mark.parametrize("name", GIVEN)
def test_sources_draw_each_noise(name):
    noise, covariance = GIVEN[name]
    y = ts.simulate.Trend(noise=noise).sample(12, 20_000).values
    assert_allclose(np.cov(y.T), covariance(np.arange(12.0)), atol=0.04)  # four standard errors


@pytest.mark.parametrize(("noise", "n"), [(ARMA(), 170), (ARMA(), 2000), (AR2(), 170)])
@pytest.mark.long
def test_a_fixed_rule_agrees_with_one_that_each_record_refines(noise, n, monkeypatch):
    rng, time = np.random.default_rng(1), np.arange(n) / n
    slow = signal.lfilter([1], [1, -0.95], rng.normal(size=(4, n))) * [[0], [0], [0.3], [1]]
    y = slow + rng.normal(size=(4, n)) + [3 * time, 20 * time, 4 * (time > 0.6), 300 * time**2]
    found = []
    for longest in (10**6, 0):
        monkeypatch.setattr(refinement, "WHOLE_RULE_LENGTH", longest)
        found.append(ts.compare(y, ("constant", "linear"), noise=noise, extras="trend"))
    assert_allclose(*(one.log_bayes_factor for one in found), rtol=0, atol=0.02)
    assert_allclose(*(one.trend_upper - one.trend for one in found), rtol=0.02)


def test_the_work_on_a_long_record_hardly_grows_for_each_value(monkeypatch):
    rounds, log_errors = [], refinement._log_errors
    monkeypatch.setattr(refinement, "_log_errors", lambda a: rounds.append(1) or log_errors(a))
    ts.compare(np.random.default_rng(0).normal(size=30_000), ("constant", "linear"))
    assert 126 * len(rounds) < 3000  # nodes, where a fixed rule has more than one for each value


@pytest.mark.long
def test_months_are_compared_in_the_noise_that_the_docs_state():
    dates = pd.date_range("2000", periods=40, freq="MS").delete([7, 8, 20])
    y = pd.Series(np.random.default_rng(2).normal(size=37) + np.arange(37) / 15, dates)
    batch = Batch(y, "native")
    time, values = batch.time, batch.values()[0]
    time, values = time[values == values], values[values == values]
    lags, rules = (
        dense.lags(time),
        [zip(*special.roots_sh_legendre(k), strict=True) for k in (12, 24)],
    )
    scales = {1.5: 0.45, 4: 0.35, 12: 0.15, 100: 0.05}.items()
    noises = []
    for (rho, a), (quantile, b), (years, c), white in itertools.product(*rules, scales, (0, 0.3)):
        odds = np.exp(-3 + 1.5 * special.logit(quantile))
        both = dense.slow_plus_white(time, rho, white) + odds * np.exp(-lags / 12 / years)
        noises.append((both / (1 + odds), a * b * c / 2))
    expected = dense.log_bayes_factors(time, values, MODELS, noises, 5)
    found = ts.compare(y, MODELS, outliers="keep", frequency="native").log_bayes_factor
    assert_allclose(found, expected, rtol=0, atol=0.02)
