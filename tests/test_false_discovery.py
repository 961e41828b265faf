"""The share of false discoveries in networks whose stations share their weather."""

import numpy as np
import pytest
from scipy import signal, special

import trendscan as ts
from trendscan.analyses.false_discovery import SharedNoise, false_discovery_share

YEARS = np.arange(60)


def networks(count, shared, rho=0.5, stations=100):
    rng = np.random.default_rng(0)
    shocks = rng.normal(size=(count, 1, 160))
    weather = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[..., 100:]
    return np.sqrt(shared) * weather + np.sqrt(1 - shared) * rng.normal(size=(count, stations, 60))


def worth(network):
    return SharedNoise(YEARS, network, np.ones(len(network))).worth(len(network))


@pytest.mark.parametrize("shared", [0, 0.6, 1])
def test_what_a_series_is_worth(shared):
    # Stations' correlation is the shared variance, whose square is that of their evidence.
    found = [worth(network + YEARS) for network in networks(20, shared)]
    assert np.median(found) == pytest.approx(1 / (1 + 99 * shared**2), rel=0.25)


@pytest.mark.slow
@pytest.mark.long
def test_shared_weather_is_seldom_taken_for_many_true_trends():
    y = networks(200, 0.6)
    changing = ts.compare(y, outliers="keep").log_bayes_factor.values[..., 1:]
    factors = special.logsumexp(changing, -1, 1 / 4)
    claimed = np.array(
        [false_discovery_share(f, worth(n)) for f, n in zip(factors, y, strict=True)]
    )
    assert np.mean(((factors > np.log(3)).sum(1) >= 10) & (claimed < 0.1)) <= 0.05


def test_the_fields_p_value_is_that_of_correlated_normal_scores():
    network = networks(1, 0.4, stations=30)[0]
    shared = SharedNoise(YEARS, network, np.ones(30))
    # By simulation, with the correlations of the stations' residuals.
    rng, correlations = np.random.default_rng(1), np.corrcoef(signal.detrend(network))
    squares = (rng.multivariate_normal(np.zeros(30), correlations, 40_000) ** 2).mean(1)
    for size in (0.5, 1, 2, 4):
        assert shared.field_p_value(size) == pytest.approx((squares > size).mean(), rel=0.12)
