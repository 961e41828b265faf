"""The noise and the trend model of docs/extending.md, and the quick routes beside the general one.

Expected numbers come from dense matrices written here, or from the same call unswept.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import reference
import trendscan as ts
from test_docs import ROOT, examples
from trendscan.marginal.noise import Noise
from trendscan.marginal.regression import Regression
from trendscan.marginal.trend import TrendModel
from trendscan.models.trends import MODELS
from trendscan.runtime.programs import jax_settings
from trendscan.series.records import records_of
from trendscan.series.time_axis import TimeAxis

pytestmark = pytest.mark.slow

PARTS = {"__name__": "outside"}
for example in examples(ROOT / "docs/extending.md"):
    if "\nclass " in example:
        exec(example, PARTS)
Matern, Saturating = PARTS["Matern"], PARTS["Saturating"]
TIME = np.arange(20.0)
Y = np.random.default_rng(0).normal(size=(3, 20)) - 4 * np.exp(-TIME / 6)
Y[1, [3, 11]] = np.nan


def matern(time, length):
    distance = np.sqrt(3) * np.abs(time[:, None] - time) / length
    return (1 + distance) * np.exp(-distance)


def dense(y, length, years):
    """The constant model's ln marginal likelihood, and the saturating one's ln Bayes factor."""
    time, y = TIME[~np.isnan(y)], y[~np.isnan(y)]
    root = np.linalg.cholesky(matern(time, length))
    white = np.linalg.solve(root, np.c_[np.ones(len(y)), np.exp(-time / years), y])
    r = np.linalg.qr(white, "r")
    total = r[1, 2] ** 2 + r[2, 2] ** 2
    null = -np.log(np.diag(root)).sum() - np.log(abs(r[0, 0])) - (len(y) - 1) / 2 * np.log(total)
    return null, reference.jzs_log_bayes_factor(r[2, 2] ** 2 / total, len(y), 1)


def test_compare_sweeps_and_batches_new_parts():
    result = ts.compare(Y, Saturating([4, 9]), noise=Matern([0.5, 2]))
    expected = [[[dense(y, a, b)[1] for b in (4, 9)] for a in (0.5, 2)] for y in Y]
    assert result.log_bayes_factor.dims == ("series", "length", "saturating_years", "model")
    assert_allclose(result.log_bayes_factor[..., 0], expected, atol=1e-5)


def test_a_new_noises_parameter_is_integrated_over_its_prior():
    null, factor = np.array([dense(Y[0], a, 6) for a in 0.1 + 9.9 * (np.arange(999) + 0.5) / 999]).T
    expected = special.logsumexp(null + factor) - special.logsumexp(null)
    assert_allclose(
        ts.compare(Y[0], Saturating(6), noise=Matern()).log_bayes_factor, expected, atol=1e-3
    )


def test_forecast_in_a_new_noise_is_the_kriging_interval():
    result = ts.forecast(Y[[0, 2]], 21, "constant", noise=Matern([1, 3])).sel(length=3)
    whole = matern(np.arange(22.0), 3)
    inverse, cross = np.linalg.inv(whole[:20, :20]), whole[20:, :20]
    for y, upper in zip(Y[[0, 2]], result.forecast_upper, strict=True):
        level = inverse.sum(0) @ y / inverse.sum()
        spread = (
            1 - (cross @ inverse * cross).sum(1) + (1 - cross @ inverse.sum(1)) ** 2 / inverse.sum()
        )
        sd = np.sqrt(spread * ((y - level) @ inverse @ (y - level)) / 19)
        assert_allclose(
            upper, stats.t.ppf(0.975, 19, level + cross @ inverse @ (y - level), sd), atol=1e-4
        )


def test_forecast_continues_a_new_model():
    y = 5 - 4 * np.exp(-TIME / 6) + 1e-4 * Y[[0, 2]]
    result = ts.forecast(y, 23, Saturating([3, 6]), rho=0).sel(saturating_years=6)
    assert_allclose(result.forecast, [5 - 4 * np.exp(-np.arange(20, 24) / 6)] * 2, atol=1e-3)


def test_sensitivity_and_power_count_what_compare_finds_with_new_parts():
    source = ts.simulate.Trend(0.2, noise=Matern(1))
    parts = {"models": Saturating([9, 30]), "noise": Matern([0.5, 2]), "outliers": "keep"}
    draws = source.sample(20, 64)
    expected = (ts.compare(draws, **parts).log_bayes_factor[..., 0] > np.log(3)).mean("replicate")
    assert 0 < expected.min() < expected.max()
    swept = ts.sensitivity(Y[0], "compare", None, source, 64, powers=(), scale=0.125**0.5, **parts)
    assert_allclose(swept.share, expected)
    detector = ts.detectors.BayesFactor(3, parts["models"], noise=parts["noise"])
    assert_allclose(ts.power(source, detector, 20, 64).power, expected)


def test_a_source_draws_a_new_noise():
    y = ts.simulate.Trend(sd=2, noise=Matern([1, 4])).sample(20, 20_000).sel(length=4).values
    assert_allclose(np.cov(y.T), 4 * matern(TIME, 4), atol=0.16)  # four standard errors


def test_a_correlation_that_is_not_one_gets_a_status():
    class Impossible(Noise):
        def correlation(self, lag):
            return -0.9 + 0 * lag

    assert (ts.compare(Y, "linear", noise=Impossible()).status == "noise undefined").all()
    with pytest.raises(ts.InputError, match="no valid correlations"):
        ts.compare(Y[0], "linear", noise=Impossible())


def test_the_order_of_the_models_does_not_matter():
    names = ["constant", "linear", "hinge", "step"]
    y = pd.Series(Y[0], TIME)
    forwards, backwards = (
        ts.compare(y, m, rho=0.3, extras=("rate", "change_point")) for m in (names, names[::-1])
    )
    assert list(backwards.model) == names[::-1]
    assert backwards.sel(model=names).equals(forwards)


QUICK = {"AR1": ts.noise.AR1(0.7), "negative": ts.noise.AR1(-0.4)}
QUICK |= {"ARMA": ts.noise.ARMA(0.9, 0.5), "AR2": ts.noise.AR2(0.9, -0.5)}


@pytest.mark.parametrize("name", QUICK)
def test_quick_routes_equal_the_general_one(name):
    class General(Noise):
        def correlation(self, lag):
            return noise.correlation(lag)

    def answers(record, noise, route):
        regression, found = Regression(record, noise), {}
        for model in map(MODELS.get, ("hinge", "step")):
            candidates = route(model)(model, regression, 3)
            (place,), fit = candidates.changes, candidates.fit
            chosen = jnp.argsort(jnp.where(candidates.admissible, place, 99))[:12]
            found[model.name] = jax.tree.map(
                lambda a, c=chosen, f=fit: jnp.broadcast_to(a, f.rss.shape)[c], fit
            )
        _, weights, loadings, variance = prediction = regression.whitening.predict(
            jnp.arange(1.0, 4)
        )
        mean = jnp.einsum(
            "p,psn,lsn->ln",
            record.values[prediction.places],
            weights,
            loadings + 0 * variance[:, None],
        )
        shocks = regression.detrended[:, None, None]
        return found, mean, variance, regression.log_det, regression.whitening.colour(shocks)[:18]

    ((_, records),) = records_of(TimeAxis(TIME), Y[1:2])
    with jax_settings("float64"):
        record = jax.tree.map(lambda a: jnp.asarray(a[0]), records.record)
        noise = jax.tree.map(jnp.asarray, QUICK[name]).as_node()
        quick = jax.jit(lambda r: answers(r, noise, lambda model: type(model).candidates))(record)
        general = jax.jit(lambda r: answers(r, General(), lambda _: TrendModel.candidates))(record)
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-9, atol=1e-10), quick, general)
