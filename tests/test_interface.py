"""The rules that every analysis shares: series, sweeps, results, precision and errors."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import trendscan as ts
from trendscan.priors import Box, Normal, Uniform
from trendscan.series.batch import Batch
from trendscan.study import zipped

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
YEARS = np.arange(1990, 2010)
Y = np.random.default_rng(0).normal(size=20) + np.arange(20) / 10
DATES = pd.date_range("1990", periods=20, freq="YS")


@pytest.mark.parametrize(
    "index",
    [
        YEARS,
        YEARS.astype(str),
        pd.CategoricalIndex(YEARS),
        pd.array(YEARS, "Int64"),
        pd.Index([1990.0, *range(1991, 2010)], object),
        DATES,
        DATES.date,
        DATES.to_period("Y"),
        DATES.tz_localize("Asia/Tokyo"),
        DATES.strftime("%Y-07-%d"),
        pd.date_range("1990", periods=20, freq="YE"),
    ],
)
def test_times_become_whole_years_in_any_order(index):
    series = pd.Series(Y, index).iloc[::-1]
    for y in (series, series.to_frame(), xr.DataArray(Y, {"time": np.asarray(index)})):
        batch = Batch(y)
        assert_array_equal(batch.time, YEARS)
        assert_array_equal(batch.values(), [Y])


def test_model_calendars():
    time = xr.date_range("1990", periods=240, freq="MS", calendar="360_day", use_cftime=True)
    batch = Batch(xr.DataArray(np.repeat(Y, 12), {"time": time}))
    assert_array_equal(batch.time, YEARS)
    assert_allclose(batch.values(), [Y])


def test_dimensions_keep_their_labels():
    cube = xr.DataArray(np.tile(Y[:, None], (2, 1, 2)), dims=("x", "time", "model"))
    result = ts.compare(cube.assign_coords(x=["a", "b"]), tile=1)
    assert result.probability.dims == ("x", "series_model", "model")
    assert list(result.x.values) == ["a", "b"]
    assert ts.upticks([Y, Y]).n.dims == ("series",)
    assert list(ts.upticks(pd.DataFrame({"a": Y, "b": Y})).series.values) == ["a", "b"]
    assert ts.upticks(np.ma.masked_array(Y, np.arange(20) == 5)).n == 17


@pytest.mark.parametrize("step", ["D", "W", "MS", "QS"])
def test_finer_dates_are_averaged_into_complete_years(step):
    dates = pd.date_range("1999-06-01", "2010-03-31", freq=step)
    y = pd.Series(np.random.default_rng(1).normal(size=len(dates)), dates)
    y["2004-03":"2004-05"] = np.nan
    expected = y.groupby(dates.year).mean().loc[2000:2009]
    expected[2004] = np.nan
    batch = Batch(y)
    assert_array_equal(batch.time, expected.index)
    assert_allclose(batch.values()[0], expected, atol=1e-12)
    assert "averaged" in ts.upticks(y).attrs["frequency"]
    with pytest.raises(ts.InputError, match="constant"):
        ts.upticks(pd.Series(0.1, dates))


def test_native_frequency_removes_the_seasons_and_keeps_the_trend():
    line = 0.3 * np.arange(30) / 12
    y = pd.Series(line + np.resize(Y[:12], 30), pd.date_range("2000-04", periods=30, freq="MS"))
    assert_allclose(np.diff(Batch(y, "native").values()[0]), np.diff(line))
    assert_allclose(ts.least_squares(y, frequency="native").slope, 0.3)


def test_lists_cross_and_shared_dimensions_zip():
    crossed = ts.upticks(Y, Normal([0.5, 0.6], [0.05, 0.1])).prob_above
    assert crossed.dims == ("prior_mean", "prior_sd")
    mean, sd = (xr.DataArray(values, dims="series") for values in ([0.5, 0.6], [0.05, 0.1]))
    assert_allclose(ts.upticks(Y, Normal(mean, sd)).prob_above, np.diag(crossed))
    assert_allclose(ts.upticks([Y, Y], Normal(mean, sd)).prob_above, np.diag(crossed))
    named = ts.upticks(Y, {(0.6, 0.05): Normal(0.6, 0.05), np.int64(1): Uniform()}).prob_above
    assert_allclose(named.sel(prior="(0.6, 0.05)"), crossed[1, 0])
    assert ts.upticks(Y, Normal(0.5, 0.1)).prob_above.dims == ()


def test_a_large_zip_with_the_data_is_not_crossed(monkeypatch):
    monkeypatch.setattr(zipped, "MAX_CROSSED", 4)
    values = np.random.default_rng(1).normal(size=(3, 2, 5, 20))
    y = xr.DataArray(values, {"lat": [7, 8, 9]}, ("lat", "run", "lon", "time"))
    rho = xr.DataArray(np.linspace(0, 0.9, 15).reshape(3, 5), {"lat": y.lat}, ("lat", "lon"))
    rho = rho.assign_coords(lon=range(5))
    found = ts.compare(y.assign_coords(lon=range(5)), "linear", rho, [0.3, 1]).log_bayes_factor
    assert found.sizes == {"lat": 3, "run": 2, "lon": 5, "scale": 2, "model": 1}
    for lat, lon in ((0, 0), (1, 4), (2, 2)):
        alone = ts.compare(y[lat, :, lon], "linear", rho[lat, lon].item(), [0.3, 1])
        assert_allclose(found.isel(lat=lat, lon=lon), alone.log_bayes_factor, atol=1e-10)


@pytest.mark.slow
def test_each_station_keeps_its_own_scale_among_gaps_and_outliers():
    values = np.random.default_rng(2).normal(size=(6, 30)) + np.arange(30) / 20
    values[0], values[2, 4], values[3, 9], values[4, :12] = np.nan, np.nan, 50, np.nan
    scale = xr.DataArray(np.geomspace(0.2, 2, 6), dims="series")
    settings = {"models": ("constant", "linear"), "rho": [0, 0.5], "extras": "rate"}
    zipped = ts.compare(values, scale=scale, **settings)
    crossed = ts.compare(values, scale=scale.values, **settings)
    own = crossed.isel(
        scale=xr.Variable("series", range(6)), series=xr.Variable("series", range(6))
    )
    for name in ("log_bayes_factor", "rate_upper"):
        assert_allclose(zipped[name], own[name].transpose(*zipped[name].dims), atol=1e-9)


def test_results_record_their_making_and_leave_jax_alone():
    before = jax.config.jax_enable_x64
    result = ts.upticks(Y, Normal([0.5, 0.6], 0.05), device="cpu")
    assert jax.config.jax_enable_x64 == before
    assert json.loads(result.attrs["settings"])["prior"]["mean"] == [0.5, 0.6]
    assert {"seed", "precision", "device", "version"} <= result.attrs.keys()
    assert all(type(variable.data) is np.ndarray for variable in result.values())
    assert result.prob_above.dtype == np.float64


@pytest.mark.parametrize("analysis", [ts.upticks, ts.compare, ts.slope, ts.evidence])
def test_float32_is_close(analysis):
    single = analysis(Y + 300, precision="float32")
    numbers = single.drop_vars("set_aside_time", errors="ignore")  # times keep their digits
    assert np.float64 not in [variable.dtype for variable in numbers.values()]
    xr.testing.assert_allclose(single, analysis(Y + 300), rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.upticks([]), "y is empty"),
        (lambda: ts.upticks([np.nan] * 3), "y is empty"),
        (lambda: ts.upticks([1, np.nan, 2]), "too short"),
        (lambda: ts.upticks(3), "one number"),
        (lambda: ts.upticks("nile"), "ts.load"),
        (lambda: ts.upticks([1, "a"]), "other than numbers"),
        (lambda: ts.upticks([1, 10**400]), "other than numbers"),
        (lambda: ts.upticks([[1, 2], [3]]), "other than numbers"),
        (lambda: ts.upticks([1, np.inf]), "infinite"),
        (lambda: ts.upticks(pd.Series([1, 2], [2000, 2000])), "repeats the time 2000"),
        (lambda: ts.upticks(pd.Series([1, 2], pd.array([1, None], "Int64"))), "missing"),
        (lambda: ts.upticks(pd.Series([1, 2], ["a", "b"])), "not numbers or ISO dates"),
        (lambda: ts.upticks(pd.DataFrame({"year": YEARS, "y": Y})), "set_index"),
        (lambda: ts.upticks(xr.DataArray(Y)), "rename"),
        (lambda: ts.upticks(Y, Normal), "with its brackets"),
        (lambda: ts.upticks(Y, {}), "empty dict"),
        (lambda: ts.upticks(Y, grid=2), "grid is 2"),
        (lambda: ts.upticks(Y, grid=[[0], [0, 1]]), "grid is"),
        (lambda: ts.upticks(Y, grid=[1, 0]), "increasing"),
        (lambda: ts.upticks(Y, extras="histroy"), "did you mean 'history'"),
        (lambda: ts.upticks(Y, treshold=0.9), "did you mean 'threshold'"),
        (lambda: ts.upticks(Y, tile=np.array("a")), "tile is"),
        (lambda: ts.upticks(Y, precision="half"), "precision is 'half'"),
        (lambda: ts.compare(Y, rho=1), "rho is 1"),
        (lambda: ts.compare(Y, scale=[]), "scale is empty"),
        (lambda: ts.compare(Y, models=()), "models is empty"),
        (lambda: ts.compare(Y, rho=0, extras="rho"), "leave rho out"),
        (lambda: ts.compare(np.arange(1001), "step2"), "up to 1,000"),
        (lambda: ts.forecast(Y, 3), "until is 3"),
        (lambda: ts.forecast(Y, "2050"), "until is '2050'"),
        (lambda: ts.forecast(Y, np.datetime64("2050")), "in years"),
        (lambda: ts.slope(Y, Uniform()), "no bounds"),
        (lambda: ts.evidence(Y, "linear", Box()), "give a Conjugate"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ts.InputError, match=message):
        call()
