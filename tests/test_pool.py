"""`pool` against a dense mixed model, and the planning of networks."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import linalg

import trendscan as ts
from trendscan.analyses.pool.stations import Network
from trendscan.runtime.options import Runtime
from trendscan.series.places import area_weights
from trendscan.series.time_axis import TimeAxis
from trendscan.sweeps import Axis

RNG, TIME = np.random.default_rng(0), np.arange(24)
HEIGHTS = np.linspace(-1, 1, 8)
SLOPES = 0.3 + 0.1 * HEIGHTS + 0.02 * RNG.normal(size=8)
VALUES = np.outer(SLOPES, TIME) + RNG.normal(size=24) + RNG.normal(0, 0.3, (8, 24))
STAGGERED = np.where(abs(TIME - 3 * np.arange(8)[:, None]) < 11, VALUES, np.nan)
STAGGERED[3, 8] = np.nan


def test_the_stations_add_up_as_in_the_dense_model():
    network = Network(TimeAxis(TIME), STAGGERED, np.ones(8), HEIGHTS[:, None], 0.4, Runtime())
    station, year = np.nonzero(~np.isnan(STAGGERED))
    time, same = year - 11.5, station[:, None] == station
    design = np.c_[HEIGHTS[station] * time, np.eye(8)[station], np.eye(24)[year, 1:]]

    def restricted(spread):
        """The restricted log likelihood with the variance integrated out, and the coefficients."""
        root = np.linalg.cholesky(
            same * (0.4 ** abs(year[:, None] - year) + spread**2 * np.outer(time, time))
        )
        white = linalg.solve_triangular(root, np.c_[design, STAGGERED[station, year]], lower=True)
        best, (rss,), *_ = np.linalg.lstsq(white[:, :-1], white[:, -1])
        log_det = (
            2 * np.log(np.diag(root)).sum() + np.linalg.slogdet(white[:, :-1].T @ white[:, :-1])[1]
        )
        return -(log_det + (len(year) - design.shape[1]) * np.log(rss)) / 2, best

    (low, _), (high, best) = restricted(0.01), restricted(0.2)
    found = network.solved(0.2)
    assert found.log_likelihood - network.solved(0.01).log_likelihood == pytest.approx(
        high - low, abs=1e-4
    )
    assert_allclose(found.unknowns[24], best[0], rtol=1e-5)
    assert_allclose(found.unknowns[1:24] - found.unknowns[0], best[9:], atol=1e-4)


def test_complete_records_give_the_slope_of_their_weighted_mean():
    weights, white = np.arange(1.0, 9), ts.noise.White()
    result = ts.pool(VALUES, weights=weights, noise=white, outliers="keep")
    mean = np.average(VALUES, 0, weights)
    assert_allclose(result.regional_anomaly, mean - mean.mean(), atol=1e-4)
    assert result.trend.item() == pytest.approx(np.polyfit(TIME, mean, 1)[0], rel=0.01)


def test_a_propertys_effect_and_the_shrunk_slopes():
    y = xr.DataArray(STAGGERED, {"station": [*"abcdefgh"], "time": TIME})
    y = y.assign_coords(height=("station", 1000 + 500 * HEIGHTS))
    result = ts.pool(y, "height", noise=ts.noise.White(), outliers="keep")
    assert result.effect_lower.item() < 0.1 / 500 < result.effect_upper.item()
    assert ((result.station_trend_lower < SLOPES) & (result.station_trend_upper > SLOPES)).all()
    assert result.verdict == "trend"
    moved = ts.pool(1e3 * y + 7, y.height[::-1] / 1e3, noise=ts.noise.White(), outliers="keep")
    assert_allclose(moved.effect, 1e6 * result.effect, rtol=1e-4)
    assert_allclose(moved.log_trend_factor, result.log_trend_factor, rtol=1e-3)


def test_cells_are_weighted_by_the_areas_of_their_zones():
    axis = Axis(("lon", "lat"), (2, 3), {"lat": ("lat", np.array([75, 45, 15]))})
    zones = np.diff(np.sin(np.radians([0, 30, 60, 90])))[::-1]
    assert_allclose(area_weights(axis), np.tile(zones, 2))


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (VALUES[0], {}, "1 usable series"),
        (VALUES, {"by": np.ones(8)}, "the same at every station"),
        (VALUES, {"by": [*"abcdefgh"]}, "no coordinates"),
        (VALUES, {"weights": -np.ones(8)}, "weights is -1"),
        (VALUES, {"weights": [1, 2]}, "one finite number for each series"),
        (np.where(np.arange(8)[:, None] == TIME // 3, VALUES, np.nan), {}, "hardly share a time"),
    ],
)
def test_refusals(y, settings, message):
    with pytest.raises(ts.InputError, match=message):
        ts.pool(y, outliers="keep", **settings)


def test_a_planned_networks_mean_has_the_variance_of_its_parts():
    source = ts.simulate.Network([1, 16], shared_sd=1, station_sd=4, station_rho=0.5, slope_sd=0.2)
    variances = source.sample(21, 4000).var("replicate")[:, [0, 20]]
    assert_allclose(variances, [[1 + 16, 1 + 16 + 16], [1 + 1, 1 + 1 + 1]], rtol=0.08)


@pytest.mark.slow
def test_the_pooled_detector_allows_for_the_stations_spread():
    source = ts.simulate.Network([3, 100], 0.1, shared_sd=0.3, slope_sd=0.1)
    detectors = {"pooled": ts.detectors.Pooled(3), "alone": ts.detectors.BayesFactor(3)}
    result = ts.power(source, detectors, 40, 400)
    assert result.false_alarm_rate.sel(detector="pooled").max() < 0.05
    assert result.false_alarm_rate.sel(detector="alone", stations=3) > 0.3
    assert result.power.sel(stations=100).min() > 0.9


@pytest.mark.slow
def test_an_effect_allows_for_weather_that_follows_the_property():
    """A 95% interval misses over 8 of 40 with chance 1e-4. Independent errors miss half."""
    rng, misses = np.random.default_rng(4), 0
    for _ in range(40):
        height = rng.normal(size=20)
        y = 0.5 * rng.normal(size=(20, 30)) + rng.normal(size=30) * (1 + 0.5 * height[:, None])
        found = ts.pool(y, by={"height": height}, noise=ts.noise.White(), outliers="keep")
        misses += not found.effect_lower.item() < 0 < found.effect_upper.item()
    assert misses <= 8
