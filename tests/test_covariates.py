"""Covariates, stated errors and ensembles, against dense covariances."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import dense
import reference
import trendscan as ts
from trendscan.noise import AR1, ARMA, LongMemory
from trendscan.report.summaries import summarise
from trendscan.series.batch import Batch
from trendscan.study.adjustments import Adjustments
from trendscan.study.ensemble import ensemble_dim

RNG = np.random.default_rng(0)
TIME = np.delete(np.arange(1970, 2000), [5, 6, 20])
X = RNG.normal(size=(27, 2)) + np.outer(TIME - 1970, [0, 0.05])
Y = pd.Series(RNG.normal(size=27) + X @ [2, -1] + (TIME - 1970) / 12, TIME)
COVARIATES = pd.DataFrame(X, TIME, ["a", "b"])
MODELS = ("linear", "hinge", "step")
PLAIN = {"models": MODELS, "min_segment": 4, "outliers": "keep"}


def whitened(covariance, flat):
    """Whitening that also projects these columns out, and the log of what that costs."""
    inverse_root = np.linalg.inv(np.linalg.cholesky(covariance))
    basis, triangle = np.linalg.qr(inverse_root @ flat)
    log_det = np.log(np.diag(inverse_root)).sum() - np.log(abs(np.diag(triangle))).sum()
    return inverse_root - basis @ basis.T @ inverse_root, log_det


def log_factors(covariance, flat, extra_count=0, extra_rss=0):
    """The constant model's log marginal likelihood, and each model's ln BF."""
    white, log_det = whitened(covariance, flat)
    data, count = white @ Y.values, len(Y) - flat.shape[1] + 1 + extra_count
    total, found = data @ data + extra_rss, []
    for model in MODELS:
        bases = np.linalg.qr(white @ dense.designs(TIME, model, 4))[0]
        unexplained, scale = 1 - ((data @ bases) ** 2).sum(1) / total, np.sqrt(27 / count / 8)
        each = reference.jzs_log_bayes_factor(unexplained, count, bases.shape[2], scale)
        found.append(special.logsumexp(each, b=1 / len(bases)))
    return log_det - (count - 1) / 2 * np.log(total), np.array(found)


@pytest.mark.parametrize(
    ("noise", "covariance"),
    [
        (AR1(0.5), dense.arma(TIME, 0.5, 0)),
        pytest.param(ARMA(0.8, 0.4), dense.arma(TIME, 0.8, 0.4), marks=pytest.mark.slow),
        pytest.param(LongMemory(0.8), dense.fractional(TIME, 0.8), marks=pytest.mark.slow),
    ],
)
def test_bayes_factors_and_coefficients(noise, covariance):
    result = ts.compare(Y, noise=noise, covariates=COVARIATES, **PLAIN)
    assert_allclose(
        result.log_bayes_factor, log_factors(covariance, np.c_[X, TIME**0])[1], atol=1e-5
    )
    # Generalised least squares beside a line, with its t interval.
    root = np.linalg.cholesky(covariance)
    design, data = np.linalg.solve(root, np.c_[X, TIME**0, TIME - 1985]), np.linalg.solve(root, Y)
    best, (rss,), *_ = np.linalg.lstsq(design, data)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * rss / 23)
    assert_allclose(result.coefficient, best[:2], rtol=1e-4)
    assert_allclose(
        result.coefficient_upper, (best + stats.t.ppf(0.975, 23) * errors)[:2], rtol=1e-4
    )
    assert_allclose(result.adjusted, Y - (X - X.mean(0)) @ best[:2], atol=1e-3)


@pytest.mark.slow
def test_a_forecast_takes_later_covariates_and_then_their_mean():
    later = pd.concat([COVARIATES, pd.DataFrame({"a": [3, np.nan], "b": [-1, 2]}, [2000, 2001])])
    result = ts.forecast(Y, 2001, "constant", 0.6, covariates=later, outliers="keep")
    # Universal kriging, with a t interval.
    whole = dense.arma(np.r_[TIME, 2000, 2001], 0.6, 0)
    inverse, beside = np.linalg.inv(whole[:27, :27]), whole[:27, 27:]
    design, rows = np.c_[X, TIME**0], np.array([[3, -1, 1], [X[:, 0].mean(), 2, 1]])
    spread = np.linalg.inv(design.T @ inverse @ design)
    best = spread @ design.T @ inverse @ Y.values
    residuals, unforeseen = Y.values - design @ best, rows - beside.T @ inverse @ design
    mean = rows @ best + beside.T @ inverse @ residuals
    variance = np.diag(1 - beside.T @ inverse @ beside + unforeseen @ spread @ unforeseen.T)
    margin = stats.t.ppf(0.975, 24) * np.sqrt(variance * (residuals @ inverse @ residuals) / 24)
    assert_allclose([result.forecast, result.forecast_upper], [mean, mean + margin], rtol=1e-4)
    assert "held at the mean from 2001" in summarise(result).verdict


@pytest.mark.slow
def test_stated_errors_follow_the_docs_model():
    errors = np.linspace(3, 0.2, 27)
    result = ts.compare(Y, rho=0.5, errors=errors, **PLAIN)
    typical, terms = np.median(errors), []
    for ratio in np.exp(np.arange(-8, 5.1, 0.1)):
        covariance = dense.arma(TIME, 0.5, 0) + ratio * np.diag(errors / typical) ** 2
        null, factors = log_factors(covariance, np.c_[TIME**0], 100, 100 * typical**2 / ratio)
        terms.append(null - 50 * np.log(ratio) - np.log1p(ratio) + np.append(0, factors))
    expected = special.logsumexp(terms, 0)
    assert_allclose(result.log_bayes_factor, expected[1:] - expected[0], atol=0.01)
    negligible, none = (ts.compare(Y, rho=0.5, errors=size, **PLAIN) for size in (1e-4, None))
    assert_allclose(negligible.log_bayes_factor, none.log_bayes_factor, atol=0.01)


def test_a_lag_counts_the_covariates_own_steps():
    months = pd.Series(RNG.normal(size=360), pd.date_range("1971", periods=360, freq="MS"))
    adjustments = Adjustments(Batch(Y), months, [0, 4])
    tables = adjustments.tables * adjustments.scales + adjustments.centres
    kept = TIME[TIME >= 1972]  # at a lag of four months, 1971 is incomplete
    assert adjustments.batch.time.tolist() == kept.tolist()
    for table, lag in zip(tables, (0, 4), strict=True):
        assert_allclose(table[:, 0], months.shift(lag).groupby(months.index.year).mean()[kept])


def test_a_sweep_finds_the_lag_and_each_answer_is_that_of_its_own():
    given = pd.DataFrame(RNG.normal(size=(40, 2)), np.arange(1965, 2005), ["a", "b"])
    y, settings = Y + 5 * given.a.shift(2)[TIME], PLAIN | {"rho": 0.5, "covariates": given}
    swept, alone = (ts.compare(y, lag={"a": lag}, **settings) for lag in ([0, 1, 2], 2))
    assert swept.lag_probability.sel(a_lag=2) > 0.99
    assert_allclose(swept.log_bayes_factor.sel(a_lag=2), alone.log_bayes_factor)


def test_an_ensemble_gets_one_answer_that_includes_its_spread():
    slopes = np.linspace(-0.1, 0.1, 21)
    labels = {"series": [f"Realization {k}" for k in range(21)], "time": TIME}
    y = xr.DataArray(Y.values + np.outer(slopes, TIME - 1985), labels)
    settings = {"models": "linear", "rho": 0.5, "extras": "trend", "outliers": "keep"}
    whole, each = (ts.compare(y, ensemble=choice, **settings) for choice in (None, False))
    # The members' own intervals are alike, and Rubin's rule adds the variance between them.
    within = (each.trend_upper - each.trend).mean()
    assert_allclose(whole.trend_upper - whole.trend, np.hypot(within, 1.96 * slopes.std()), 1e-4)
    chance = special.expit(each.log_bayes_factor).mean()
    assert_allclose(special.expit(whole.log_bayes_factor), chance)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariates": TIME * 2.0}, "a straight line or a sum of the others"),
        ({"covariates": X[:20]}, "20 values without times"),
        ({"covariates": pd.Series([1.0, 2.0], [1800, 1801])}, "has no value at y's times"),
        ({"covariates": X, "lag": 0.5}, "whole number of steps"),
        ({"lag": 2}, "without covariates"),
        ({"errors": -1}, "errors is -1"),
        ({"errors": Y.abs()[1:]}, "no value at 1970"),
        ({"ensemble": "member"}, "name their dimension"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ts.InputError, match=message):
        ts.compare(Y, **settings)


@pytest.mark.slow
def test_sensitivity_draws_replicates_without_the_covariates_part():
    settings = {"rho": 0.5, "covariates": COVARIATES, "scale": [0.35], **PLAIN}
    plain, louder = (
        ts.sensitivity(y, "compare", replicates=20, powers=(), **settings)
        for y in (Y, Y + X @ [50, 0])
    )
    expected = special.logsumexp(ts.compare(Y, **settings).log_bayes_factor, b=1 / 3)
    assert_allclose(plain.conclusion, expected)
    assert_allclose(louder.replicate_mean, plain.replicate_mean, atol=1e-3)


def test_a_trending_covariate_is_not_held_at_its_mean():
    time = np.arange(30.0)
    y = time + np.random.default_rng(0).normal(size=30)
    with pytest.raises(ts.InputError, match="'co2' has a trend and no value at 30"):
        ts.forecast(y, 35, covariates={"co2": time**2})


def test_runs_with_their_own_weather_are_no_ensemble():
    own = np.random.default_rng(0).normal(size=(5, 40))
    runs, versions = (
        Batch(xr.DataArray(values, dims=("realization", "time")))
        for values in (own, own[0] + 0.3 * own)
    )
    assert not ensemble_dim(runs, None) and ensemble_dim(versions, None) == "realization"
