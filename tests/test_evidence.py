"""Closed-form evidence against reference.py, and moments against direct integration."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import reference
import trendscan as ts
from trendscan.analyses.evidence.analysis import Evidence
from trendscan.priors import Box, Conjugate
from trendscan.runtime.options import Runtime
from trendscan.series.time_axis import TimeAxis

RNG = np.random.default_rng(0)
TIME = 1990 + np.cumsum(RNG.uniform(0.2, 2, 12))
Y = RNG.normal(25.4, 0.7, 12)
ARGUMENTS = {"level": 25, "level_spread": 2, "slope": 0.1, "slope_spread": 0.3}
ARGUMENTS |= {"change": -0.2, "change_spread": 1.5, "alpha": 3, "lam": 0.8}


def test_box_at_every_gamma():
    sweep = ([25.3, 27, 500], [1e-7, 0.01, 0.5, 3, 1e5], [0.01, 2, 50], [1e-3, 1.5])
    y = np.array([Y, np.where(np.arange(12) % 3, np.nan, Y)])
    found = ts.evidence(y, prior=Box(*sweep)).log_evidence
    assert found.dims == ("series", "prior_centre", "prior_gamma", "prior_alpha", "prior_lam")
    for row, values in zip(found.values, y, strict=True):
        exact = np.vectorize(reference.box_log_evidence, excluded=[0])
        assert_allclose(row, exact(values[~np.isnan(values)], *np.ix_(*sweep)), rtol=0, atol=1e-8)


def test_box_defaults_on_a_long_record():
    y = np.random.default_rng(1).normal(3, 2, 2000)
    centre, gamma = (y.max() + y.min()) / 2, np.ptp(y) / 2
    expected = reference.box_log_evidence(y, centre, gamma, 2, y.var(ddof=1))
    assert_allclose(ts.evidence(y).log_evidence, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("powers", [(1, 1), (0.8, 1.3)])
@pytest.mark.parametrize(("centre", "gamma"), [(25.3, 0.2), (28, 1), (25, 30)])
def test_box_moments_and_powers(centre, gamma, powers):
    nodes, weights = np.polynomial.legendre.leggauss(800)
    level, variance = centre + gamma * nodes[:, None], np.exp(np.arange(-8, 40, 0.1))
    prior = powers[0] * stats.invgamma.logpdf(variance, 2, scale=1.5) + np.log(variance)
    rss = ((Y - level) ** 2).sum(1, keepdims=True)
    joint = -powers[1] * (12 * np.log(2 * np.pi * variance) + rss / variance) / 2
    joint += special.log_softmax(prior) + np.log(weights[:, None] / 2)
    prior = Box(centre, gamma, 2, 1.5)
    found = Evidence(
        TimeAxis(TIME), Runtime(), prior=prior, extras="moments", powers=powers
    ).compute(Y[None])
    assert_allclose(found["log_evidence"], special.logsumexp(joint), rtol=1e-7)
    mass = special.softmax(joint)
    for name, values in (("level", level), ("variance", variance)):
        mean = (mass * values).sum()
        assert_allclose(found[f"{name}_mean"], mean, rtol=1e-7)
        assert_allclose(found[f"{name}_variance"], (mass * (values - mean) ** 2).sum(), rtol=1e-6)


def conjugate_candidates(time, model):
    """Each candidate's design, with its columns 0 at the mean time, and its change point."""
    knots = {"hinge": time[2:-2], "step": time[3:-2]}.get(model, [0])
    for knot in knots:
        t = np.r_[time, time.mean()]
        change = {"hinge": [t, np.maximum(t - knot, 0)], "step": [1.0 * (t >= knot)]}
        columns = {"constant": [], "linear": [t], **change}[model]
        yield np.column_stack([np.ones(len(time)), *(c[:-1] - c[-1] for c in columns)]), knot


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("constant", ["level"]),
        ("linear", ["level", "slope"]),
        ("hinge", ["level", "slope", "change"]),
        ("step", ["level", "change"]),
    ],
)
def test_conjugate_evidence_and_moments(model, names):
    y = xr.DataArray([Y, Y + 40 * (TIME - 1990)], {"time": TIME}, ("series", "time"))
    y[0, 2] = y[1, -1] = np.nan
    result = ts.evidence(y, model, Conjugate(**ARGUMENTS), [0, 0.9], "moments")
    mean, spread = (np.array([ARGUMENTS[n + end] for n in names]) for end in ("", "_spread"))
    for row, rho in ((0, 0), (0, 0.9), (1, 0), (1, 0.9)):
        series = y[row].dropna("time")
        time, values = series.time.values, series.values
        step, terms, moments = np.median(np.diff(time)), [], []
        inverse = np.linalg.inv(reference.correlation(time, rho, step))
        for x, knot in conjugate_candidates(time, model):
            terms.append(
                reference.conjugate_log_evidence(time, values, x, mean, spread, 3, 0.8, rho, step)
            )
            covariance = np.linalg.inv(x.T @ inverse @ x + np.diag(spread**-2.0))
            beta = covariance @ (x.T @ inverse @ values + mean / spread**2)
            left = values - x @ beta
            rate = 0.8 + (left @ inverse @ left + (((beta - mean) / spread) ** 2).sum()) / 2
            noise = stats.invgamma.stats(3 + len(time) / 2, scale=rate)
            moments.append(
                [[*beta, noise[0], knot], [*np.diag(covariance) * noise[0], noise[1], 0]]
            )
        found, mass = result.isel(series=row).sel(rho=rho), special.softmax(terms)
        expected = special.logsumexp(terms) - np.log(len(terms))
        assert_allclose(found.log_evidence, expected, rtol=0, atol=1e-8)
        means, variances = np.swapaxes(moments, 0, 1)
        listed = [*names, "variance"] + ["change_point"] * (len(terms) > 1)
        for name, m, v in zip(listed, means.T, variances.T, strict=False):
            assert_allclose(found[f"{name}_mean"], mass @ m, rtol=1e-7)
            assert_allclose(found[f"{name}_variance"], mass @ (v + (m - mass @ m) ** 2), rtol=1e-6)


def test_conjugate_powers_against_quadrature():
    level, variance = np.arange(-300, 300, 0.01)[:, None], np.exp(np.arange(-5, 7, 0.25))
    prior = stats.invgamma.logpdf(variance, 3, scale=0.8)
    prior = 0.9 * (prior + stats.norm.logpdf(level, 0, 2 * variance**0.5)) + np.log(variance)
    rss = 12 * (Y.var() + (Y.mean() - 25 - level) ** 2)
    likelihood = -1.3 * (12 * np.log(2 * np.pi * variance) + rss / variance) / 2
    expected = special.logsumexp(prior + likelihood) - special.logsumexp(prior)
    analysis = Evidence(TimeAxis(TIME), Runtime(), prior=Conjugate(**ARGUMENTS), powers=(0.9, 1.3))
    assert_allclose(analysis.compute(Y[None])["log_evidence"], expected, atol=1e-6)
    with pytest.raises(ts.InputError, match="improper"):
        Evidence(TimeAxis(TIME), Runtime(), powers=(0.3, 1))


def test_conjugate_defaults_in_a_dict_beside_a_box():
    result = ts.evidence(pd.Series(Y, TIME), prior={"box": Box(), "normal": Conjugate()})
    expected = reference.conjugate_log_evidence(
        TIME, Y, np.ones((12, 1)), [Y.mean()], [1], 2, Y.var(ddof=1)
    )
    assert_allclose(result.log_evidence, [ts.evidence(Y).log_evidence, expected], atol=1e-8)


def test_pandey_published_form():
    arguments = {"gamma": 3, "alpha": [1, 50], "lam": 0.1}
    expected = reference.pandey_log_evidence(12, 12 * Y.var(), 3, np.array([1, 50]), 0.1)
    assert_allclose(ts.pandey_published_log_evidence(Y, **arguments), expected)
    assert_allclose(ts.pandey_published_log_evidence(n=12, rss=12 * Y.var(), **arguments), expected)
    with pytest.raises(ts.InputError, match="either y"):
        ts.pandey_published_log_evidence(n=12, **arguments)


@pytest.mark.parametrize("prior", [Box(), Conjugate()])
def test_units_whose_squares_leave_the_floats(prior):
    """Under the default priors, a change of unit only divides the density by unit**n."""
    units = np.array([1, 1e-170, 1e153, 1e200])
    result = ts.evidence(units[:, None] * Y, prior=prior, extras="moments")
    assert_allclose(result.log_evidence + len(Y) * np.log(units), result.log_evidence[0].item())
    assert_allclose(result.level_mean / units, result.level_mean[0].item())
    assert_allclose(result.variance_mean[2] / 1e306, result.variance_mean[0])
