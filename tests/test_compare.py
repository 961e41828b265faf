"""The model comparison against reference.py, R's BayesFactor and plain enumeration."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, signal, special, stats

import reference
import released
import trendscan as ts
from trendscan.analyses.compare.comparison import Comparison
from trendscan.runtime import tuning
from trendscan.runtime.options import Runtime
from trendscan.series.time_axis import TimeAxis

GOLDEN = json.loads((Path(__file__).parent / "golden/bayesfactor_jzs.json").read_text())["cases"]
CHANGING = ("linear", "hinge", "step")


def factors(y, **arguments):
    return released.compare(y, **arguments).log_bayes_factor.values[..., 1:]


def expected(time, values, models=CHANGING, **arguments):
    return [reference.log_bayes_factor(time, values, model, **arguments) for model in models]


def two_change_designs(time, model):
    """Each admissible pair of indices, with its columns."""
    pairs, n = itertools.combinations(range(len(time)), 2), len(time)
    if model == "step2":
        kept = [(i, j) for i, j in pairs if min(i, j - i, n - j) >= 3]
        return {(i, j): np.c_[time >= time[i], time >= time[j]] * 1.0 for i, j in kept}
    kept = [(i, j) for i, j in pairs if min(i + 1, j - i + 1, n - j) >= 3]
    return {k: np.c_[time, np.maximum(time[:, None] - time[list(k)], 0)] for k in kept}


def unexplained(time, values, columns, rho):
    root = np.linalg.cholesky(reference.correlation(time, rho, np.median(np.diff(time))))
    white = np.linalg.solve(root, np.c_[np.ones(len(time)), columns, values])
    rss = [np.linalg.lstsq(white[:, :k], white[:, -1])[1][0] for k in (-1, 1)]
    return rss[0] / rss[1]


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["id"])
def test_bayesfactor_in_r(case):
    sweep = [case, *case["rscale_sweep"]]
    y = pd.Series(case["y"], case["x"])
    found = factors(y, models=("constant", "linear"), rho=0, scale=[s["rscale"] for s in sweep])
    assert_allclose(found[:, 0], [s["log_bf10_lmBF"] for s in sweep], rtol=0, atol=1e-5)


@pytest.mark.parametrize("spacing", ["even", "jittered", "clustered"])
def test_integrated_factors(spacing):
    rng = np.random.default_rng(0)
    gaps = {"even": np.ones(14), "jittered": rng.uniform(0.6, 1.4, 14)}
    time = np.cumsum(gaps.get(spacing, rng.exponential(1, 14) ** 2))
    for trend in (0, 1e3):
        y = rng.normal(size=14) + trend * time
        assert_allclose(factors(pd.Series(y, time)), expected(time, y), rtol=0, atol=1e-4)


@pytest.mark.parametrize("gaps", [[1e-4, 1, 1], [363, 1, 1], [1] * 149 + [4500] + [1] * 150])
def test_gaps_of_very_different_sizes(gaps):
    time = np.cumsum(np.resize(gaps, 300))
    y = np.random.default_rng(0).normal(size=300) + 1e3 * time / time[-1]
    found = factors(pd.Series(y, time), models=("constant", "linear"))
    assert_allclose(found, expected(time, y, ["linear"], nodes=600), rtol=0, atol=1e-4)


def test_each_series_has_its_own_gaps():
    rng = np.random.default_rng(1)
    y = rng.normal(size=(4, 16)) + np.arange(16) / 5
    for row, kept in zip(y[:3], (6, 9, 13), strict=True):
        row[rng.permutation(16)[kept:]] = np.nan
    found = factors(y, rho=0.6)
    assert_allclose(found, [expected(np.arange(16), row, rho=0.6) for row in y], rtol=0, atol=1e-5)


def test_a_long_strong_trend():
    time = np.arange(2000.0)
    y = time + np.random.default_rng(2).normal(size=2000)
    found = factors(y, models=("constant", "linear"))
    assert_allclose(found, expected(time, y, ["linear"]), rtol=0, atol=1e-4)


def test_the_nile_steps_in_1899():
    result = released.compare(ts.load("nile"), extras="change_point")
    assert result.change_point.sel(model="step") == 1899  # Cobb (1978): 1898 ends the old level
    # reference.log_bayes_factor on the whole record, which is too slow to repeat here.
    assert_allclose(result.log_bayes_factor, [0, 2.78, 4.05, 7.46], atol=0.005)


def test_change_points_by_enumeration():
    rng = np.random.default_rng(3)
    time = np.cumsum(rng.uniform(0.3, 2, 16))
    y = np.sin(time / 3) + rng.normal(0, 0.3, 16)
    y[[0, 6]], models = np.nan, ("hinge", "step", "hinge2", "step2")
    result = released.compare(pd.Series(y, time), models, rho=0.4, extras="change_point")
    seen = ~np.isnan(y)
    time, y = time[seen], y[seen]
    for model in models:
        if model.endswith("2"):
            designs = two_change_designs(time, model)
        else:
            listed = enumerate(reference.designs(time, model), 2 + (model == "step"))
            designs = {(index,): columns for index, columns in listed}
        terms = [
            reference.jzs_log_bayes_factor(unexplained(time, y, x, 0.4), len(y), x.shape[1])
            for x in designs.values()
        ]
        found = result.sel(model=model)
        total = special.logsumexp(terms) - np.log(len(terms))
        assert_allclose(found.log_bayes_factor, total, rtol=0, atol=1e-5)
        names = ("change_point", "second_change_point")
        for name, indices in zip(names, zip(*designs, strict=True), strict=False):
            mass = np.bincount(indices, special.softmax(terms), len(y))
            assert_allclose(found[f"{name}_posterior"][seen], mass, atol=1e-5)
            assert found[name] == time[mass.argmax()]
            assert found[f"{name}_upper"] == time[np.searchsorted(mass.cumsum(), 0.975)]


@pytest.mark.parametrize("n", [12, 400])
def test_rho_posterior_against_a_fine_grid(n):
    time = np.arange(n * 1.0)
    y = signal.lfilter([1], [1, -0.5], np.random.default_rng(4).normal(size=n))
    result = released.compare(y, "linear", extras="rho")
    rho = (np.arange(500) + 0.5) / 500
    mass = special.softmax([reference.log_marginal_at(time, y, "linear", r) for r in rho])
    ends = np.interp([0.025, 0.975], mass.cumsum(), rho + 0.001)
    assert_allclose(result.rho_mean, mass @ rho, atol=1e-4)
    assert_allclose([result.rho_lower, result.rho_upper], ends, atol=2e-3)
    assert_allclose(result.rho_posterior, mass.reshape(100, -1).sum(1), atol=0.05 * 5 * mass.max())


@pytest.mark.slow
def test_nodes_in_turns_give_the_same_answer(monkeypatch):
    y, arguments = np.random.default_rng(5).normal(size=20), {"extras": ("change_point", "rate")}
    whole = released.compare(y, ("linear", "step"), **arguments)
    monkeypatch.setattr(tuning, "NODE_FLOATS", 16 * 32)
    chunked = released.compare(y, ("linear", "step"), **arguments)
    for name in ("log_bayes_factor", "change_point_posterior", "rate", "rate_upper"):
        assert_allclose(chunked[name], whole[name], atol=1e-8)


@pytest.mark.slow
def test_series_that_break_other_tools():
    with pytest.raises(ts.InputError, match="constant"):
        released.compare([42] * 10)
    with pytest.raises(ts.InputError, match="too short"):
        released.compare([np.nan, 1, np.nan])
    time = [0, 1, 10, 11, 30, 31]
    exact = released.compare(pd.Series(time, time))
    assert exact.status == "exact fit"
    assert np.isfinite(exact.log_bayes_factor).all()
    time = np.delete(np.arange(26), [3, 14])
    exact = released.compare(pd.Series(time, time), extras=("change_point", "fit", "rate", "rho"))
    assert exact.status == "exact fit"
    assert_allclose([exact.rate_lower, exact.rate, exact.rate_upper], 1, atol=1e-4)
    assert_allclose(exact.fit, time, atol=1e-4)
    assert np.isfinite([*exact.log_bayes_factor, exact.rho_mean, exact.rho_lower]).all()
    flat = np.array([1, 0, 0, 1, 1, 0, 0, 1.0])
    assert_allclose(factors(flat), expected(np.arange(8), flat), rtol=0, atol=1e-4)
    long = np.arange(10_000) + np.random.default_rng(6).normal(0, 290, 10_000)  # r = 0.995
    assert np.isfinite(factors(long)).all()


def test_false_alarms_stay_under_five_per_cent():
    rng = np.random.default_rng(7)
    for rho in (0, 0.5, 0.8):
        y = signal.lfilter([1], [1, -rho], rng.normal(size=(8000, 100)))[:, 50:]
        found = factors(y, models=("constant", "linear"))
        assert np.mean(found > np.log(3)) < 0.05


@pytest.mark.parametrize("extras", [(), "change_point"])
def test_powers_against_quadrature_over_the_effect(extras):
    time, (on_prior, on_data) = np.arange(12.0), (0.8, 1.25)
    y = time / 4 + np.random.default_rng(8).normal(size=12)
    analysis = Comparison(
        TimeAxis(time),
        Runtime(),
        "step",
        0.0,
        0.5,
        extras,
        min_segment=3,
        powers=(on_prior, on_data),
    )
    sd = np.geomspace(0.02, 200, 300)[:, None]
    effect = np.sinh(np.linspace(-7, 7, 1401))
    prior = stats.cauchy.pdf(effect, 0, 0.5) ** on_prior
    prior /= integrate.quad(lambda x: stats.cauchy.pdf(x, 0, 0.5) ** on_prior, -np.inf, np.inf)[0]

    def marginal(x, effect):
        """The level is integrated out; an effect is in noise sd per sd of the column."""
        x, z = (x - x.mean()) / x.std(), y - y.mean()
        misfit = z @ z / sd**2 - 2 * effect * (x @ z) / sd + effect**2 * 12
        return (sd ** (1 - 12 * on_data) * np.exp(-on_data * misfit / 2)).sum(0)

    steps = [marginal(x[:, 0], effect) for x in reference.designs(time, "step")]
    factor = np.trapezoid(np.mean(steps, 0) * prior, effect) / marginal(time, 0)[0]
    assert_allclose(analysis.compute(y[None])["log_bayes_factor"], np.log(factor), atol=1e-4)


def test_powers_leave_rho_nodes_alike_with_and_without_extras():
    y = np.random.default_rng(9).normal(size=(1, 12))
    plain, described = (
        Comparison(
            TimeAxis(np.arange(12)), Runtime(), "step", extras=extras, powers=(1, 1.25)
        ).compute(y)
        for extras in ((), "change_point")
    )
    assert_allclose(described["log_bayes_factor"], plain["log_bayes_factor"], atol=1e-10)
    with pytest.raises(ts.InputError, match="improper"):
        Comparison(TimeAxis(np.arange(12)), Runtime(), powers=(0.5, 1))


@pytest.mark.slow
def test_rho_in_a_batch_of_unlike_lengths_is_each_series_own():
    y = np.random.default_rng(0).normal(size=(3, 90))
    y[1, 12:] = y[2, 40:] = np.nan
    settings = {"models": ("constant", "linear"), "noise": ts.noise.AR1(), "extras": "rho"}
    batch = ts.compare(y, **settings)
    for name in ("rho_mean", "rho_upper", "rho_posterior"):
        alone = [ts.compare(one, **settings)[name] for one in y]
        np.testing.assert_allclose(batch[name], alone, atol=1e-9)


@pytest.mark.slow
def test_a_skewed_record_keeps_its_large_values_but_not_a_typo():
    """Without the allowance for skewness, half of these series lose a value."""
    y = np.random.default_rng(0).exponential(size=(64, 60)) * np.linspace(1, 2, 60)
    y[0, 9] = 500
    aside = ts.compare(y, "linear", 0.0).set_aside
    assert aside[0] == 1 and (aside > 0).mean() < 0.15
