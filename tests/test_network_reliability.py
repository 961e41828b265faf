"""False alarms and coverage of `segments`, `pool` and the check for several changes.

The limits are the project's requirements, which docs/segments.md and docs/networks.md state.
"""

import numpy as np
import pytest
from scipy import signal

import trendscan as ts

pytestmark = [pytest.mark.slow, pytest.mark.long]


def noise(rho, count, length, seed=0):
    shocks = np.random.default_rng(seed).normal(size=(count, 100 + length))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[:, 100:]


def test_memory_is_not_taken_for_changes():
    y = [noise(rho, 200, 120) for rho in (0, 0.5, 0.8)]
    y.append(noise(0.9, 200, 120) + noise(0, 200, 120, 1))
    assert ((ts.segments(y).changes == 0).mean("series_1") >= 0.9).all()


@pytest.mark.parametrize("levels", [[0, 4, 0, 4], [0, 4, 8, 12]])
def test_three_steps_are_found(levels):
    result = ts.segments(noise(0, 200, 120) + np.repeat(levels, [25, 35, 30, 30]))
    near = (abs(result.segment_start.values[:, 1:4] - [25, 60, 90]) <= 2).all(1)
    assert np.mean(near & (result.changes == 3)) >= 0.9


def test_a_rise_and_a_fall_fail_the_check_of_fit_and_one_step_does_not():
    time, white = np.arange(90), noise(0, 200, 90)
    y = [white + 4 * (time >= 30) - 4 * (time >= 60), white + 4 * (time >= 30), noise(0.8, 200, 90)]
    flagged = (ts.check_fit(y).changes_p_value < 0.01).mean("series_1").values
    assert flagged[0] >= 0.9
    assert flagged[1:].max() <= 0.02


def network(seed, stations, slope, spread, shared, rho, years=50):
    """Records of a quarter of the years or more, which start at any time."""
    rng, time = np.random.default_rng(seed), np.arange(years)
    y = (slope + spread * rng.normal(size=(stations, 1))) * time + rng.normal(0, 5, (stations, 1))
    y += shared * noise(rho, 1, years, seed + 1000) + noise(0, stations, years, seed + 2000)
    lengths = rng.integers(years // 4, years + 1, (stations, 1))
    starts = rng.integers(0, years - lengths + 1)
    return np.where((time >= starts) & (time < starts + lengths), y, np.nan)


@pytest.mark.parametrize(
    "design", [(30, 0, 0.01, 1.2, 0.5), (4, 0, 0.03, 0.3, 0.3), (30, 0.05, 0.02, 1, 0.8)]
)
def test_the_regional_interval_covers_and_trendless_networks_are_seldom_flagged(design):
    each, slope = [ts.pool(network(seed, *design)) for seed in range(150)], design[1]
    assert np.mean([one.trend_lower < slope < one.trend_upper for one in each]) >= 0.9
    assert slope or np.mean([one.verdict == "trend" for one in each]) <= 0.05
