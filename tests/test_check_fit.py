"""The check of fit passes series from the models, and flags cycles and outliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import trendscan as ts

pytestmark = pytest.mark.slow


def noise(rho, series, n, seed=0):
    shocks = np.random.default_rng(seed).normal(0, np.sqrt(1 - rho**2), (series, n + 100))
    return signal.lfilter([1], [1, -rho], shocks)[:, 100:]


def curves(n):
    x = np.linspace(0, 1, n)
    return [0 * x, 3 * x, 8 * np.maximum(x - 0.6, 0), 3.0 * (x > 0.3)]


@pytest.mark.parametrize("n", [12, *(pytest.param(n, marks=pytest.mark.long) for n in (30, 100))])
def test_nine_in_ten_series_from_the_models_pass(n):
    for rho in (0, 0.5, 0.9):
        y = np.array(curves(n))[:, None] + noise(rho, 256, n)
        assert (ts.check_fit(y, tile=16).fits.mean("series_1") >= 0.9).all()


@pytest.mark.long
def test_a_cycle_is_flagged_with_its_period():
    periods = np.repeat([3, 7, 11, 25], 4)
    y = 2 * np.sin(2 * np.pi * np.arange(100) / periods[:, None]) + noise(0, 16, 100)
    result = ts.check_fit(y)
    assert not result.fits.any()
    assert_allclose(result.cycle_period, periods, rtol=0.05)


def test_an_outlier_is_flagged_with_its_time():
    places = np.linspace(0, 99, 16).astype(int)
    y = noise(0.5, 16, 100) + curves(100)[1] + 15 * (np.arange(100) == places[:, None])
    y[:, 2] = np.nan
    result = ts.check_fit(y)
    assert not result.fits.any()
    assert_allclose(result.outlier_time, places)


def test_exact_fits_pass():
    x = np.arange(30.0)
    result = ts.check_fit(np.array([x, np.maximum(x - 17, 0), x > 8] * 4))
    assert (result.status == "exact fit").all()
    assert result.fits.all()
