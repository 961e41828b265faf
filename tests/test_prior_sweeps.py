"""Priors on the noise, the change point and the models, and bounds over classes of priors.

The references are fixed parameters summed by brute force, and each prior run by itself.
"""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import signal, special, stats

import trendscan as ts
from trendscan.priors import Beta, Cauchy, Normal, Uniform
from trendscan.report.summaries import summarise

TIME = np.arange(1950, 1982)
SHOCKS = np.random.default_rng(3).normal(size=len(TIME))
Y = xr.DataArray(signal.lfilter([1], [1, -0.4], SHOCKS) + 2.0 * (TIME > 1968), {"time": TIME})
MODELS, AR1 = ("constant", "linear", "step"), ts.noise.AR1()
RHOS = np.arange(0.00025, 1, 0.0005)


def compare(y=Y, models=MODELS, **settings):
    return ts.compare(y, models, outliers="keep", **settings)


@pytest.mark.slow
def test_priors_on_rho_equal_a_sum_over_fixed_values():
    fixed = compare(noise={"all": ts.noise.AR1(RHOS)})
    joint = (fixed.noise_probability * fixed.probability).values
    shapes = np.array([[1, 1], [0.5, 3], [40, 4], [3000, 7000]])
    a, b = (xr.DataArray(column, dims="prior") for column in shapes.T)
    masses = np.diff(stats.beta.cdf(np.linspace(0, 1, len(RHOS) + 1), *shapes.T[..., None]))
    expected = np.log(masses @ joint)
    found = compare(rho=Beta(a, b)).log_bayes_factor
    assert_allclose(found, expected - expected[:, :1], atol=3e-3)
    assert_allclose(found[0], compare(noise=AR1).log_bayes_factor, atol=1e-4)
    inside = np.log(joint[(RHOS > 0.2) & (RHOS < 0.5)].sum(0))
    assert_allclose(compare(rho=Uniform(0.2, 0.5)).log_bayes_factor, inside - inside[0], atol=1e-4)


def test_a_narrow_prior_fixes_rho():
    narrow = compare(rho=Normal([0.2, 0.7], 1e-4)).log_bayes_factor
    assert_allclose(narrow, compare(rho=[0.2, 0.7]).log_bayes_factor, atol=1e-4)


def test_odds_weigh_the_models_and_their_curves():
    result = compare(models={"constant": [0.99, 0.5], "linear": 0.01}, noise=AR1, extras="rate")
    odds = np.exp(result.log_bayes_factor.sel(model="linear")) * 0.01 / result.constant_odds
    assert_allclose(result.probability.sel(model="linear"), odds / (1 + odds))
    alone = compare(models="linear", noise=AR1, extras="rate").rate[0].item()
    assert_allclose(result.rate.isel(time=0), alone * odds / (1 + odds), atol=alone / 500)
    with pytest.raises(ts.InputError, match="prior odds"):
        ts.analyse(Y, models={"constant": 9, "linear": 1})


@pytest.mark.slow
def test_a_prior_on_the_change_reweighs_its_posterior():
    gappy = Y.where(Y.time != 1966)
    flat = compare(gappy, noise=AR1, extras="change_point").sel(model="step")
    posterior = flat.change_point_posterior.values
    prior = stats.norm.pdf(TIME, np.array([[1960], [1969]]), 2) * (posterior > 0)
    prior /= prior.sum(1, keepdims=True)
    expected = flat.log_bayes_factor.item() + np.log(prior @ posterior * (posterior > 0).sum())
    swept = {"noise": AR1, "change_prior": Normal([1960, 1969], 2)}
    assert_allclose(compare(gappy, **swept).log_bayes_factor.sel(model="step"), expected)
    described = compare(gappy, extras="change_point", **swept).sel(model="step")
    assert_allclose(described.log_bayes_factor, expected)
    weighed = prior * posterior
    assert_allclose(described.change_point_posterior, weighed / weighed.sum(1, keepdims=True))
    for mistaken in (Uniform(0, 1), Normal(20, 5)):
        with pytest.raises(ts.InputError, match="no mass well inside"):
            compare(change_prior=mistaken)
    early = {"models": MODELS, "noise": AR1, "change_prior": Uniform(1950, [1953, 1970])}
    assert compare(gappy, **early).status == "impossible under a prior"
    with pytest.raises(ts.InputError, match="segments long enough"):
        ts.sensitivity(gappy, "compare", replicates=0, scale=1, outliers="keep", **early)


@pytest.mark.slow
@pytest.mark.long
def test_a_sweep_of_everything_equals_its_priors_one_by_one():
    def settings(a, scale, centre, odds):
        given = {"noise": ts.noise.ARMA(Beta(a, 2)), "change_prior": Cauchy(centre, 3)}
        return given | {"scale": scale, "models": {"constant": odds, "linear": 1, "step": 2}}

    lists = [1, 4], [0.2, 1], [1960, 1965, 1970], [1, 50]
    whole = compare(**settings(*lists))
    found = ts.sensitivity(Y, "compare", replicates=8, powers=(), **settings(*lists))
    constant = whole.probability.sel(model="constant", drop=True)
    assert_allclose(found.conclusion, np.log((1 - constant) / constant), rtol=1e-8)
    for index in [(0, 1, 2, 0), (1, 0, 0, 1)]:
        one = settings(*(values[n] for values, n in zip(lists, index, strict=True)))
        assert_allclose(whole.probability[index], compare(**one).probability, rtol=1e-3)
    alone = ts.sensitivity(Y, "compare", replicates=8, powers=(), **one)
    assert_allclose(found.replicate_mean[index], alone.replicate_mean, atol=1e-3)
    assert found.choice[0] == "constant_odds"
    assert_allclose(found.influence[0], np.log(50))
    assert "most is constant odds (50-fold)" in " ".join(summarise(found).findings)


@pytest.mark.slow
def test_the_default_prior_on_memory_is_uniform():
    stated = ts.compare(Y, noise=ts.noise.ARMA(Uniform()))
    assert_allclose(stated.log_bayes_factor, ts.compare(Y).log_bayes_factor, atol=0.03)


def test_a_dict_holds_swept_families():
    families = {"normal": Normal(0.5, [0.05, 0.1]), "beta": Beta([1, 2, 3], 2)}
    result = ts.upticks(Y, families)
    assert result.prior.values[[1, 4]].tolist() == ["normal, sd=0.1", "beta, a=3"]
    each = [ts.upticks(Y, one).log_evidence for one in families.values()]
    assert_allclose(result.log_evidence, np.concatenate(each))


def test_bounds_equal_brute_force():
    found = ts.slope(Y, Normal(0, 0.01), rho=0.4, extras="bounds", epsilon=0.2)
    rates = np.linspace(-0.3, 0.3, 1201)
    # The likelihood of a rate, from generalised least squares with the level and variance out.
    precision = np.linalg.inv(0.4 ** np.abs(np.subtract.outer(TIME, TIME)))
    precision -= np.outer(precision.sum(0), precision.sum(0)) / precision.sum()
    rest = Y.values - np.outer(rates, TIME - TIME.mean())
    squares = np.einsum("rt,tu,ru->r", rest, precision, rest)
    ratio = (squares / squares[600]) ** (-(len(TIME) - 1) / 2)
    assert_allclose(found.log_bayes_factor_bound, np.log(ratio.max()), atol=1e-3)
    flats = ts.slope(Y, {f"{a}": Uniform(-a, a) for a in np.linspace(0.05, 0.2, 31)}, rho=0.4)
    assert_allclose(found.log_bayes_factor_unimodal_bound, flats.log_bayes_factor.max(), atol=2e-3)
    prior = special.softmax(stats.norm.logpdf(rates, 0, 0.01))
    joint = (0.8 * prior + 0.2 * np.eye(len(rates))) * ratio
    each = {
        "log_bayes_factor": np.log(joint.sum(1)),
        "posterior_mean": joint @ rates / joint.sum(1),
        "prob_above": (joint @ (rates > 0) + 0.4 * prior[600]) / joint.sum(1),
    }
    for name, values in each.items():
        ends = [found[f"contaminated_{name}_{end}"] for end in ("min", "max")]
        assert_allclose(ends, [values.min(), values.max()], rtol=3e-3, atol=1e-4)


def test_a_prior_that_is_certain_of_a_decline_is_no_convinced_sceptic():
    priors = Normal([0.2, 0.5, 0.7], 0.03)
    rising = np.random.default_rng(0).normal(1, 1, 120).cumsum()
    result = ts.sensitivity(rising, "upticks", priors, replicates=0, powers=())
    either = ts.sensitivity(rising, "upticks", priors, None, 0, powers=(), direction="either")
    assert either.reached.all()
    assert either.most_sceptical.values.tolist() == [False, True, False]
    assert result.most_sceptical.equals(either.most_sceptical)


@pytest.mark.slow
def test_a_prior_from_other_stations_covers_the_next():
    rng = np.random.default_rng(0)
    rates = rng.normal(0.3, 0.1, (41, 1))
    values = rates * TIME + rng.normal(size=(41, len(TIME)))
    stations = xr.DataArray(values, {"station": np.arange(41), "time": TIME})
    prior = ts.priors.from_stations(stations, without=40)
    assert_allclose([prior.mean, prior.sd], [rates[:40].mean(), rates[:40].std()], atol=0.015)
    with pytest.raises(ts.InputError, match="without is 99"):
        ts.priors.from_stations(stations, without=99)
