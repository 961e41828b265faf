"""The default on records that break simple models. `bench/false_alarms.py` prints the full table.

The limits are the project's requirements for 60 values, which leave room for Monte Carlo error.
"""

from functools import partial

import numpy as np
import pytest

import dense
import trendscan as ts

pytestmark = [pytest.mark.slow, pytest.mark.long]
N, SERIES = 60, 2000
TIME = np.arange(N * 1.0)
NOISES = {  # each with the most false alarms, and the least coverage of the trend
    "white": (partial(dense.slow_plus_white, rho=0.5, white_share=1), 0.015, 0.92),
    "AR(1) 0.5": (partial(dense.arma, phi=0.5, theta=0), 0.03, 0.92),
    "AR(1) 0.8": (partial(dense.arma, phi=0.8, theta=0), 0.05, 0.92),
    "AR(1) 0.9": (partial(dense.arma, phi=0.9, theta=0), 0.075, 0.79),
    "AR(1) 0.9, half white": (
        partial(dense.slow_plus_white, rho=0.9, white_share=0.5),
        0.215,
        0.79,
    ),
    "AR(1) 0.8, 70% white": (partial(dense.slow_plus_white, rho=0.8, white_share=0.7), 0.08, 0.79),
    "Hurst 0.7": (partial(dense.fractional, hurst=0.7), 0.07, 0.79),
    "Hurst 0.85": (partial(dense.fractional, hurst=0.85), 0.125, 0.79),
    "AR(2) 0.3, 0.4": (partial(dense.ar2, phi1=0.3, phi2=0.4), 0.12, 0.79),
}


def noise(name, n=N, series=SERIES):
    covariance = NOISES[name][0](np.arange(n * 1.0))
    return np.random.default_rng(n).multivariate_normal(
        np.zeros(n), covariance, series, method="cholesky"
    )


def weak_line(n=N):
    """It is about as hard to see at any length."""
    return 0.1 * (24 / n) ** 1.5 * np.arange(n)


def found(y):
    return (ts.analyse(y).verdict == "trend").mean()


def test_false_alarms_and_the_trends_interval():
    for name, (_, most, least) in NOISES.items():
        result = ts.analyse(noise(name))
        alarms = result.verdict == "trend"
        assert alarms.mean() < most, name
        assert (alarms & result.verdict_holds).mean() < 0.07, name
        assert ((result.trend_lower < 0) & (result.trend_upper > 0)).mean() > least, name


def test_outliers_neither_make_a_trend_nor_hide_one():
    y = noise("white")
    for size, place in ((4, N - 1), (6, 0), (14, N - 1)):
        assert found(y + size * (place == TIME)) < 0.05
    assert found(y + 3 * TIME / N + 14 * (TIME == 20)) > 0.95
    assert (ts.compare(y + 8 * (TIME > 42)).set_aside > 0).mean() < 0.02


def test_power():
    assert found(noise("white") + weak_line()) > 0.51
    assert found(noise("AR(1) 0.5") + 2 * weak_line()) > 0.70
    assert found(noise("white") + 2 * (TIME > 30)) > 0.94


def test_the_rate_now_covers_curves():
    x = TIME / (N - 1)
    for curve, last_slope in ((10 * x**2, 20), (8 * np.maximum(x - 0.6, 0), 8)):
        result = ts.analyse(noise("white") + curve)
        rate = last_slope / (N - 1)
        assert (
            (result.current_rate_lower < rate) & (result.current_rate_upper > rate)
        ).mean() > 0.89
