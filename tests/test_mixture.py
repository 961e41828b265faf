"""Model-averaged curves against the whole mixture, built with dense matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special, stats

import reference
import released

pytestmark = pytest.mark.slow

MODELS = ("constant", "linear", "hinge", "step")
LOG_G = np.arange(-4, 24, 0.5)


def candidates(time, model):
    """Each candidate's columns, as a function of time."""
    n = len(time)
    return {
        "constant": [lambda t: np.empty((len(t), 0))],
        "linear": [lambda t: t[:, None]],
        "hinge": [lambda t, k=k: np.c_[t, np.maximum(t - k, 0)] for k in time[2 : n - 2]],
        "step": [lambda t, k=k: (t >= k)[:, None] * 1.0 for k in time[3 : n - 2]],
    }[model]


def whole_mixture(time, y, at, ahead, models=MODELS, nodes=40):
    """Log weights, centres and widths: the fit and the rate `at`, then forecasts `ahead`."""
    n, step, g = len(y), np.median(np.diff(time)), np.exp(LOG_G)
    log_prior_g = stats.invgamma.logpdf(g, 0.5, scale=n * reference.JZS_SCALE**2 / 2) + LOG_G
    log_prior_g -= special.logsumexp(log_prior_g)
    kept, parts = (g / (1 + g))[:, None], []
    for decay, log_weight in zip(*reference.decay_nodes(n, nodes), strict=True):
        correlation = reference.correlation(time, np.exp(-1), step / decay)
        inverse = np.linalg.inv(correlation)
        weight = inverse.sum()
        mean = inverse.sum(0) / weight
        memory = np.exp(-decay * (ahead - time[-1]) / step)
        level = np.r_[np.ones(len(at)), np.zeros(len(at)), 1 - memory]
        known, noise = (np.r_[np.zeros(2 * len(at)), a] for a in (memory * y[-1], 1 - memory**2))
        z = y - mean @ y
        null = log_weight - (np.linalg.slogdet(correlation)[1] + np.log(weight)) / 2
        for model in models:
            for columns in (listed := candidates(time, model)):
                raw, rate = columns(time), (columns(at + 1e-5) - columns(at)) / 1e-5
                rows = np.r_[columns(at), rate, columns(ahead) - np.outer(memory, raw[-1])]
                rows, x = rows - np.outer(level, mean @ raw), raw - mean @ raw
                covariance = np.linalg.inv(x.T @ inverse @ x)
                beta = covariance @ x.T @ inverse @ z
                rss = z @ inverse @ z - kept * (beta @ x.T @ inverse @ z)
                term = -(x.shape[1] * np.log1p(g) + (n - 1) * np.log(rss[:, 0])) / 2
                spread = level**2 / weight + kept * ((rows @ covariance) * rows).sum(1) + noise
                centre = known + level * (mean @ y) + kept * (rows @ beta)
                log_mass = null + term + log_prior_g - np.log(len(listed))
                parts.append((log_mass, centre, np.sqrt(spread * rss / (n - 1))))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def errors(time, y, nodes=40):
    """Errors of the means in band widths, and of the bands' ends in probability."""
    places, series = [0, len(y) // 2, -1], pd.Series(y, time)
    result = released.compare(series, extras=("fit", "rate")).isel(time=places)
    future = released.forecast(series, time[-1] + 5).isel(time=[0, -1])
    mean, lower, upper = (
        np.r_[result["fit" + end], result["rate" + end], future["forecast" + end]]
        for end in ("", "_lower", "_upper")
    )
    log_mass, centre, width = whole_mixture(time, y, time[places], future.time.values, nodes=nodes)
    mass = special.softmax(log_mass)
    mass, centre, width = (a[mass > 1e-9] for a in (mass, centre, np.maximum(width, 1e-300)))

    def cdf(x):
        return mass @ special.stdtr(len(y) - 1, np.clip((x - centre) / width, -1e6, 1e6))

    # A rate has an atom at 0, where any level within the jump is right.
    ends = [
        level - np.clip(level, cdf(end - 1e-12), cdf(end + 1e-12))
        for level, end in ((0.025, lower), (0.975, upper))
    ]
    return np.abs(mean - mass @ centre) / (upper - lower), np.abs(ends)


@pytest.mark.parametrize("shape", ["flat", "hinge", "step"])
def test_means_and_bands(shape):
    time = np.delete(np.arange(26.0), [3, 14])
    curve = {"flat": 0, "hinge": np.maximum(time - 12, 0) / 2, "step": 3 * (time > 8)}[shape]
    of_means, of_ends = errors(time, curve + np.random.default_rng(0).normal(size=24))
    assert of_means.max() < 0.003
    assert of_ends.max() < 0.002


def test_a_single_student_t():
    """The constant model in white noise has the textbook prediction interval."""
    y = np.random.default_rng(1).normal(size=10)
    result = released.forecast(y, 10, "constant", rho=0, level=0.9)
    ends = stats.t.interval(0.9, 9, y.mean(), y.std(ddof=1) * np.sqrt(1.1))
    assert_allclose(np.r_[result.forecast_lower, result.forecast_upper], ends, atol=1e-5)


@pytest.mark.long
def test_bands_and_forecasts_cover_when_the_prior_is_true():
    """Level and variance need no draws: their priors are invariant, so coverage is exact."""
    rng, n, series = np.random.default_rng(2), 24, 1000
    time, curves, draws = np.arange(n + 5.0), [], []
    for rho in rng.random(series):
        listed = candidates(time[:n], rng.choice(MODELS))
        x = listed[rng.integers(len(listed))](time)
        inverse = np.linalg.inv(reference.correlation(time[:n], rho))
        centred = x[:n] - inverse.sum(0) @ x[:n] / inverse.sum()
        g = n * reference.JZS_SCALE**2 / rng.chisquare(1)
        root = np.linalg.cholesky(g * np.linalg.inv(centred.T @ inverse @ centred))
        shocks = rng.normal(size=len(time)) * np.where(time, np.sqrt(1 - rho**2), 1)
        curves.append(x @ root @ rng.normal(size=x.shape[1]))
        draws.append(curves[-1] + signal.lfilter([1], [1, -rho], shocks))
    curves, draws = np.array(curves), np.array(draws)
    fit = released.compare(draws[:, :n], extras="fit", level=0.9, tile=1)
    future = released.forecast(draws[:, :n], n + 4, level=0.9, tile=1)
    for truth, result, name in ((curves[:, :n], fit, "fit"), (draws[:, n:], future, "forecast")):
        inside = (result[f"{name}_lower"] < truth) & (truth < result[f"{name}_upper"])
        assert_allclose(inside.mean("series"), 0.9, atol=3.5 * np.sqrt(0.09 / series))
