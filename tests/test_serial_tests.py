"""The tests that allow for memory, seasons or a shift, against their published definitions.

`bench/test_peers.py` checks them against pymannkendall and statsmodels themselves.
"""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import trendscan as ts
from trendscan import detectors as dt
from trendscan.analyses.sen import sen_slopes
from trendscan.marginal.pair_slopes import middle_ranks, ranked_slopes
from trendscan.runtime.options import Runtime
from trendscan.runtime.programs import jax_settings

GOLDEN = json.loads((Path(__file__).parent / "golden" / "pymannkendall.json").read_text())
SHOCKS = np.random.default_rng(0).normal(size=(4, 31))
Y = (signal.lfilter([1], [1, -0.5], SHOCKS) + 0.05 * np.arange(31)).round(1)  # with ties
GAPPY = np.where(np.random.default_rng(1).random(Y.shape) < 0.15, np.nan, Y)


@pytest.mark.parametrize("case", GOLDEN["cases"], ids=lambda case: case["id"])
def test_hamed_rao_equals_pymannkendall(case):
    expected, found = case["hamed_rao_modification_test"], ts.hamed_rao(case["y"])
    assert_allclose([found.z, found.variance], [expected["z"], expected["var_s"]], 1e-8)


def test_hamed_rao_does_not_rank_the_rounding_errors_of_a_line():
    lines = np.outer([1, 0.1, 0.3], np.arange(31)) + 7.3
    assert_allclose(ts.hamed_rao(lines).z, ts.mann_kendall(lines).z)


def test_prewhitening_is_mann_kendall_on_the_innovations():
    found = ts.prewhitened(GAPPY)
    for row, z in zip(GAPPY, found.z, strict=True):
        row = row[~np.isnan(row)]
        centred = row - row.mean()
        rho = centred[1:] @ centred[:-1] / (centred @ centred)
        assert_allclose(z, ts.mann_kendall(row[1:] - rho * row[:-1]).z)


def test_seasons_add_up():
    months = pd.Series(GAPPY.ravel(), pd.date_range("2000-04", periods=Y.size, freq="MS"))
    each = ts.mann_kendall(np.append(GAPPY, [np.nan] * 8).reshape(-1, 12).T)
    for found in (ts.seasonal_mann_kendall(months), ts.seasonal_mann_kendall(months.values, 12)):
        assert_allclose([found.s, found.variance], [each.s.sum(), each.variance.sum()])
    with pytest.raises(ts.InputError, match="period is missing"):
        ts.seasonal_mann_kendall(Y)


def test_pettitt_is_the_greatest_mann_whitney_statistic():
    found = ts.pettitt(GAPPY)
    for number, row in enumerate(GAPPY):
        (time,), n = np.nonzero(row == row), (row == row).sum()
        u = [
            stats.mannwhitneyu(row[time[:k]], row[time[k:]])[0] * 2 - k * (n - k)
            for k in range(1, n)
        ]
        k = np.abs(u).max()
        expected = k, time[np.abs(u).argmax() + 1], min(2 * np.exp(-6 * k**2 / (n**3 + n**2)), 1)
        assert_allclose(
            [found[name][number] for name in ("k", "change_point", "p_value")], expected
        )


def test_gls_is_a_fixed_point_of_cochrane_and_orcutt():
    found = ts.gls(GAPPY + 1e6)
    for number, row in enumerate(GAPPY):
        time, row = np.flatnonzero(row == row), row[row == row]
        one = found.isel(series=number)
        rho, residuals = one.rho.item(), row - one.slope.item() * time
        residuals -= residuals.mean()
        assert_allclose(rho, np.mean(residuals[1:] * residuals[:-1]) / residuals.var())
        line = stats.linregress(time[1:] - rho * time[:-1], row[1:] - rho * row[:-1])
        expected = line.slope, line.stderr, line.pvalue
        assert_allclose([one.slope, one.standard_error, one.p_value], expected)


@pytest.mark.parametrize("length", [3, 43, 130, 400])
def test_selected_slopes_are_scipys_to_the_last_digit(length):
    rng = np.random.default_rng(length)
    time, noise = np.cumsum(rng.integers(1, 4, length)) + 1900.0, rng.normal(size=(12, length))
    kinds = noise, noise.cumsum(1), (8 * noise).round(), 1.0 * (noise > 1), noise**9, 0 * noise
    values = np.concatenate([*kinds, noise + 1e9 * time, 1e-200 * noise, 0.1 * time + 0 * noise])
    for gaps in (False, (rng.random(values.shape) < rng.random((108, 1))) & (time > time[2])):
        rows = np.where(gaps, np.nan, values)
        expected = np.array([stats.theilslopes(y[y == y], time[y == y]) for y in rows])
        margin = stats.norm.ppf(0.975) * np.sqrt([*map(kendall_variance, rows)])
        found = sen_slopes(time[None], rows, Runtime(device="cpu"), margin)
        assert_allclose(found, expected[:, [0, 2, 3]], 1e-15)


def kendall_variance(row):
    sizes = np.r_[np.unique(row[row == row], return_counts=True)[1], (row == row).sum()]
    terms = sizes * (sizes - 1) * (2 * sizes + 5)
    return (terms[-1] - terms[:-1].sum()) / 18


def test_sens_interval_equals_scipys_however_it_is_found(monkeypatch):
    found, names = ts.mann_kendall(GAPPY, "interval", level=0.9), ("", "_lower", "_upper")
    found = np.transpose([found[f"sen_slope{end}"] for end in names])
    for row, ends in zip(GAPPY, found, strict=True):
        slope, _, *interval = stats.theilslopes(row[row == row], np.flatnonzero(row == row), 0.9)
        assert_allclose(ends, [slope, *interval], 1e-12)
    with jax_settings("float64"):
        ranks = middle_ranks((GAPPY == GAPPY).sum(1))[:, None]
        searched = ranked_slopes(*map(jnp.asarray, (GAPPY, np.arange(31.0)[None], ranks)))
    assert_allclose(searched["slopes"][:, 0], found[:, 0], 1e-12)
    monkeypatch.setattr("trendscan.analyses.sen.LONGEST", 0)
    by_tau = ts.mann_kendall(GAPPY, "interval", level=0.9)
    assert_allclose(np.transpose([by_tau[f"sen_slope{end}"] for end in names]), found, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("detector", "test"),
    [
        (dt.HamedRao(), ts.hamed_rao),
        (dt.Prewhitened(), ts.prewhitened),
        (dt.Pettitt(), ts.pettitt),
        (dt.GLS(), ts.gls),
        (dt.SeasonalMannKendall(period=4), lambda y: ts.seasonal_mann_kendall(y, 4)),
    ],
)
def test_a_detector_counts_what_its_public_test_does(detector, test):
    source = ts.simulate.Trend(0.06, rho=0.4, gaps=np.where(np.arange(31) % 11 == 4, np.nan, 0))
    sample, found = source.sample(29, 500), ts.power(source, detector, [22, 29], 500)
    expected = [(test(sample[:, :n]).p_value < 0.05).mean() for n in (22, 29)]
    assert_allclose(found.power, expected, atol=1e-12)
