"""Seeded properties that hold for every analysis."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import trendscan as ts
from trendscan.priors import Box, Normal
from trendscan.runtime.programs import compilations

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.slow]
ANALYSES = {
    "upticks": ts.upticks,
    "compare": ts.compare,
    "slope": ts.slope,
    "evidence": ts.evidence,
    "least_squares": ts.least_squares,
    "mann_kendall": partial(ts.mann_kendall, extras="sen"),
}
UNITLESS = {
    "upticks": "prob_above",
    "compare": "log_bayes_factor",
    "slope": "log_bayes_factor",
    "least_squares": "t",
    "mann_kendall": "z",
}
SEEDS = st.integers(0, 2**32 - 1)


def batch(seed, series=4):
    """Trends from none to overwhelming, each series with a gap of its own."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=(series, 20)) + np.arange(20) * 10 ** rng.uniform(-3, 2, (series, 1))
    y[np.arange(series), rng.permutation(20)[:series]] = np.nan
    return y


@pytest.mark.parametrize("name", ANALYSES)
@settings(max_examples=4)
@given(seed=SEEDS)
def test_a_batch_equals_its_series_in_any_order_and_tiling(name, seed):
    analysis, y = ANALYSES[name], batch(seed)
    whole, same = analysis(y), partial(xr.testing.assert_allclose, rtol=1e-8, atol=1e-10)
    same(analysis(y[::-1], tile=1, threads=2), whole.isel(series=slice(None, None, -1)))
    for row, values in enumerate(y):
        same(analysis(values), whole.isel(series=row))


@pytest.mark.parametrize("name", UNITLESS)
@given(seed=SEEDS)
def test_units_and_dates_do_not_matter(name, seed):
    y = batch(seed)[0]
    dated = pd.Series(1e9 + 1000 * y, pd.date_range("1950", periods=20, freq="YS"))
    tiny = pd.Series(1e-30 * y, 1e6 + 365 * np.arange(20))
    expected = ANALYSES[name](y)[UNITLESS[name]]
    for other in (dated, tiny):
        assert_allclose(ANALYSES[name](other)[UNITLESS[name]], expected, rtol=1e-7, atol=1e-6)


@pytest.mark.parametrize("name", ANALYSES)
@given(values=st.lists(st.sampled_from([np.nan, 0, 1, 1, 2.5, -1e6]), min_size=20, max_size=20))
def test_no_nan_without_a_status(name, values):
    y = np.array([batch(0)[0], [np.nan] * 20, [42] * 20, [1] + [np.nan] * 19, values])
    result = ANALYSES[name](y, tile=1)
    assert list(result.status.values[:4]) == ["ok", "empty", "constant", "too short"]
    xr.testing.assert_allclose(result.isel(series=0), ANALYSES[name](y[0]))
    answered = result.isel(series=result.status.isin(["ok", "exact fit"]))
    answered = answered.drop_dims("outlier", errors="ignore")  # its unused places are NaN
    assert not any(variable.isnull().any() for variable in answered.values())


@given(seed=SEEDS)
def test_probabilities_sum_to_one(seed):
    y = batch(seed)[0]
    result = ts.compare(y, extras=("change_point", "rho"))
    assert_allclose([result.probability.sum(), result.rho_posterior.sum()], 1)
    assert_allclose(result.change_point_posterior.sum("change_point_grid"), [0, 0, 1, 1, 0])
    assert_allclose(ts.upticks(y, extras="posterior").p_posterior.sum(), 1)
    rate = ts.slope(y)
    assert_allclose(rate.prob_above + rate.prob_below, 1)


def test_new_values_lengths_and_batch_sizes_do_not_recompile():
    def analyse(y, value):
        ts.upticks(y[0], Normal(value, 0.1))
        ts.compare(y, scale=value)
        ts.evidence(y, prior=Box(value, 1, 2, value))
        ts.slope(y[0], Normal(0, value))

    analyse(batch(0), 0.35)
    before = compilations()
    analyse(batch(1, 3), 0.4)
    analyse(np.c_[batch(2, 2), [1, 2]], 0.3)
    assert compilations() == before
