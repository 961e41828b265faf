"""The rate's posterior against quadrature of the constant model's marginal likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special, stats

import reference
import released
from trendscan.analyses.slope.analysis import Slope
from trendscan.noise import AR1
from trendscan.priors import Cauchy, Normal, Uniform
from trendscan.runtime.options import Runtime
from trendscan.series.time_axis import TimeAxis

TIME = np.delete(np.arange(26.0), [4, 11])
Y = 0.1 * TIME + np.random.default_rng(0).normal(size=24)
SERIES = pd.Series(Y, TIME)
RATES = 0.02 * np.sinh((np.arange(-20_000, 20_000) + 0.5) / 2000)


def log_ratio(rates, power=1, rho=None):
    """Of y - b t against y, from dense matrices."""
    nodes = reference.decay_nodes(24, 60) if rho is None else ([-np.log(rho)], [0])
    rates, terms = np.r_[0, rates], []
    for decay, log_weight in zip(*nodes, strict=True):
        root = np.linalg.cholesky(reference.correlation(TIME, np.exp(-1), 1 / decay))
        r = np.linalg.qr(np.linalg.solve(root, np.c_[np.ones(24), TIME, Y]), "r")
        rss = r[2, 2] ** 2 + (r[1, 2] - rates * r[1, 1]) ** 2
        constant = log_weight - power * np.log(np.diag(root)).sum() - np.log(abs(r[0, 0]))
        terms.append(constant - (power * 24 - 1) / 2 * np.log(rss))
    total = special.logsumexp(terms, 0)
    return total[1:] - total[0]


def assert_agrees(found, log_density, **arguments):
    joint = log_ratio(RATES, **arguments) + log_density + np.log(np.gradient(RATES))
    mass = special.softmax(joint)
    mean = mass @ RATES
    sd = np.sqrt(mass @ (RATES - mean) ** 2)
    assert_allclose(found["log_bayes_factor"], special.logsumexp(joint), rtol=0, atol=1e-3)
    assert_allclose(found["prob_above"], mass[RATES > 0].sum(), atol=1e-4)
    assert_allclose(found["posterior_mean"], mean, atol=1e-3 * sd)
    assert_allclose(found["posterior_sd"], sd, rtol=2e-3)
    ends = np.interp([0.025, 0.975], mass.cumsum(), RATES)
    assert_allclose(np.ravel([found["interval_lower"], found["interval_upper"]]), ends, 0, sd / 30)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (Normal(0, 0.05), stats.norm(0, 0.05)),
        (Normal(0, 1e-3), stats.norm(0, 1e-3)),
        (Normal(0, 100), stats.norm(0, 100)),
        (Normal(-1, 0.02), stats.norm(-1, 0.02)),
        (Cauchy(0, 0.01), stats.cauchy(0, 0.01)),
        (None, stats.cauchy(0, reference.JZS_SCALE * Y.std() / TIME.std())),
    ],
)
def test_against_quadrature(prior, density):
    assert_agrees(released.slope(SERIES, prior, extras="interval"), density.logpdf(RATES))


def test_sweeps_of_prior_and_rho_cross():
    result = released.slope(SERIES, Normal(0, [0.05, 1]), rho=[0.2, 0.7], extras="interval")
    for sd, rho in ((0.05, 0.7), (1, 0.2)):
        assert_agrees(result.sel(prior_sd=sd, rho=rho), stats.norm.logpdf(RATES, 0, sd), rho=rho)


def test_powers():
    analysis = Slope(
        TimeAxis(TIME),
        Runtime(),
        Normal(0, 0.05),
        extras="interval",
        noise=AR1(),
        powers=(0.64, 1.3),
    )
    # A Normal density to the power 0.64 is a Normal with its sd divided by 0.8.
    assert_agrees(analysis.plan().compute(Y[None]), stats.norm.logpdf(RATES, 0, 0.0625), power=1.3)


def test_posterior_on_a_given_and_a_chosen_grid():
    grid = np.linspace(-0.5, 0.5, 101)
    given = released.slope(SERIES, Uniform(), grid, extras="posterior")
    assert_allclose(given.slope_posterior, special.softmax(log_ratio(grid)), atol=1e-5)
    chosen = released.slope(SERIES, Normal(0, 0.05), extras="posterior")
    grid = chosen.slope_grid.values
    mass = special.softmax(log_ratio(grid) + stats.norm.logpdf(grid, 0, 0.05))
    assert_allclose(chosen.slope_posterior, mass, atol=0.01 * mass.max())


def test_an_exact_line():
    time = [0, 1, 10, 11, 30, 31]
    result = released.slope(pd.Series(time, time), extras="interval")
    assert result.status == "exact fit"
    assert_allclose([result.interval_lower, result.posterior_mean, result.interval_upper], 1, 1e-4)


def test_intervals_cover_when_the_prior_is_true():
    rng, series, time = np.random.default_rng(1), 1000, np.arange(24)
    rates, rhos = rng.normal(0, 0.05, series), rng.random(series)
    shocks = rng.normal(size=(series, 24)) * np.where(time, np.sqrt(1 - rhos[:, None] ** 2), 1)
    noise = [signal.lfilter([1], [1, -rho], row) for rho, row in zip(rhos, shocks, strict=True)]
    y = np.outer(rates, time) + np.exp(rng.uniform(-3, 3, (series, 1))) * noise
    result = released.slope(y, Normal(0, 0.05), extras="interval", level=0.9, tile=1)
    inside = (result.interval_lower < rates) & (rates < result.interval_upper)
    assert abs(inside.mean() - 0.9) < 3 * np.sqrt(0.09 / series)
