"""Dates finer than a year. Expected series come from pandas, on the same values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import trendscan as ts
from trendscan.series.batch import Batch

CASES = Path(__file__).parent / "cases"
DAYS = pd.date_range("1990-01-01", "2004-12-31")
DAILY = pd.Series(
    10 - 8 * np.cos(DAYS.day_of_year / 58.1) + np.random.default_rng(0).normal(size=len(DAYS)), DAYS
)
SAMPLINGS = {
    "daily": DAYS.year > 0,
    "weekly": DAYS.day_of_week == 0,
    "weekdays": DAYS.day_of_week < 5,
    "firsts": DAYS.day == 1,
    "fifteenths": DAYS.day == 15,
    "monthly, then daily": (DAYS.day == 15) | (DAYS >= "1997-06-01"),
    "summers": DAYS.month.isin([6, 7, 8]),
    "winters": DAYS.month.isin([12, 1, 2]),
    "each April": DAYS.day_of_year == 100,
    "every other year": (DAYS.day_of_year == 200) & (DAYS.year % 2 == 0),
    "random": np.random.default_rng(1).random(len(DAYS)) < 0.008,
}
SERIES = {name: DAILY[seen] for name, seen in SAMPLINGS.items()}


def prepared(y, frequency="annual"):
    batch = Batch(y, frequency)
    return pd.Series(batch.values()[0], batch.time).dropna()


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("annual_then_monthly.csv", [116]),
        ("annual_apr_oct.csv", [30, 30]),
        ("monthly_1st_15th.csv", [30, 30]),
        ("alternate_days.csv", [10]),
        ("two_decimal_months.txt", [8]),
        ("annual_peaks.csv", [10]),
        ("summer_daily.csv", [30]),
    ],
)
def test_each_record_keeps_its_years(name, counts):
    assert np.isfinite(Batch(ts.load(CASES / name)).values()).sum(1).tolist() == counts


@pytest.mark.parametrize("name", ["daily", "weekly", "weekdays", "fifteenths", "summers"])
def test_regular_dates_are_averaged(name):
    y = SERIES[name]
    assert_allclose(prepared(y), y.groupby(y.index.year).mean())


def test_winters_cross_new_year_and_what_is_left_out_is_counted():
    y = SERIES["winters"]
    expected = y.groupby(y.index.year + (y.index.month == 12)).mean().loc[1991:2004]
    assert_allclose(prepared(y), expected)
    assert_array_equal(prepared(y).index, expected.index)
    assert Batch(y).attrs["frequency"].endswith(f": {31 + 28 + 31}")


def test_a_change_of_sampling_within_a_year_does_not_tilt_its_mean():
    means = prepared(SERIES["monthly, then daily"])
    assert len(means) == 15
    assert abs(means[1997] - 10) < 0.6  # two standard errors of twelve values


def test_scattered_gaps_do_not_cost_most_years():
    y = SERIES["fifteenths"].where(np.arange(180) % 11 > 0)
    assert_allclose(prepared(y), np.full(15, 10), atol=1.2)  # four standard errors


def test_summer_visits_are_not_taken_for_annual_means():
    y = DAILY[(DAYS.day == 15) & ((DAYS.month == 7) | (DAYS.year >= 1998))]
    assert prepared(y).index.tolist() == list(range(1998, 2005))


@pytest.mark.parametrize("frequency", ["annual", "native"])
@given(st.lists(st.sampled_from([*SERIES]), min_size=2, max_size=4, unique=True))
def test_no_series_depends_on_its_batch(frequency, names):
    batch = Batch(pd.DataFrame({name: SERIES[name] for name in names}), frequency)
    for name, row in zip(names, batch.values(), strict=True):
        alone = prepared(SERIES[name], frequency)
        assert_allclose(row[~np.isnan(row)], alone)
        assert_allclose(batch.time[~np.isnan(row)], alone.index)


@pytest.mark.parametrize(
    "analysis",
    [
        ts.upticks,
        pytest.param(ts.mann_kendall, marks=pytest.mark.slow),
        pytest.param(lambda y: ts.compare(y, ("constant", "linear")), marks=pytest.mark.slow),
    ],
)
def test_no_answer_depends_on_the_batch(analysis):
    names = ["summers", "every other year", "random"]
    together = analysis(pd.DataFrame({name: SERIES[name] for name in names}))
    for name in names:
        xr.testing.assert_allclose(together.sel(series=name, drop=True), analysis(SERIES[name]))


def test_the_slope_is_that_of_the_joint_fit_with_the_cycle():
    y = SERIES["random"][:20]
    time = prepared(y).index.to_numpy()
    design = np.c_[time - 1995, time**0, np.cos(2 * np.pi * time), np.sin(2 * np.pi * time)]
    assert_allclose(ts.least_squares(y).slope, np.linalg.lstsq(design, y)[0][0])


@pytest.mark.slow
@pytest.mark.long
def test_classical_tests_hold_their_level_on_random_dates():
    rng, values = np.random.default_rng(0), np.full((2000, 8 * 365), np.nan)
    for row in values:
        days = rng.choice(len(row), 20, replace=False)
        row[days] = 5 * np.sin(2 * np.pi * days / 365.25) + rng.normal(size=20)
    for test in (ts.least_squares, ts.mann_kendall):
        p_values = test(pd.DataFrame(values.T, DAYS[: 8 * 365]), frequency="native").p_value
        assert 0.03 < (p_values < 0.05).mean() < 0.065  # 5%, within three standard errors


@pytest.mark.slow
@pytest.mark.long
def test_months_with_a_slow_part_are_not_taken_for_a_trend():
    rng, months = np.random.default_rng(0), np.arange(360)

    def ar1(rho):
        shocks = rng.normal(size=(128, 760))
        return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[:, 400:]

    noise = 8 * np.cos(np.pi * months / 6) + ar1(0.6) + 0.7 * ar1(np.exp(-1 / 36))
    y = pd.DataFrame(
        np.r_[noise, noise + months / 60].T, pd.date_range("1990", periods=360, freq="MS")
    )
    found = ts.compare(y, ("constant", "linear"), frequency="native", outliers="keep")
    trendless, trending = (found.log_bayes_factor.values[:, 1] > np.log(3)).reshape(2, -1).mean(1)
    assert trendless < 0.1
    assert trending > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("frequency", ["annual", "native"])
def test_summer_days_forecast_a_summer(frequency):
    y = ts.load(CASES / "summer_daily.csv", start=2014)
    found = ts.forecast(y, 2021, ("constant", "linear"), frequency=frequency)
    assert abs(found.forecast[-1] - y.mean()) < 0.5


@pytest.mark.parametrize(
    ("arguments", "months", "start", "reduce"),
    [
        ({"season": "DJF"}, [12, 1, 2], 12, "mean"),
        ({"season": "nov-Mar", "statistic": "min"}, [11, 12, 1, 2, 3], 11, "min"),
        ({"months": [4, 7]}, [4, 7], 13, "mean"),
        ({"statistic": "max"}, range(1, 13), 13, "max"),
        ({"year_start": 10, "statistic": "sum"}, range(1, 13), 10, "sum"),
        ({"statistic": "above 17"}, range(1, 13), 13, lambda days: (days > 17).sum()),
    ],
)
def test_aggregate_agrees_with_pandas(arguments, months, start, reduce):
    y = DAILY[DAYS.month.isin(months)]
    expected = y.groupby(y.index.year + (y.index.month >= start)).agg(reduce)
    expected = expected if start == 13 else expected[1:-1]
    found = ts.aggregate(DAILY, **arguments)
    assert_array_equal(found.time, expected.index)
    assert_allclose(found, expected)


def test_incomplete_periods_are_gaps_and_are_counted():
    y = DAILY.drop(
        [*pd.date_range("1992-07-01", periods=2), *pd.date_range("1995-07-01", periods=9)]
    )
    for statistic, gaps in (("mean", [1995]), ("sum", [1992, 1995]), (">5", [1992, 1995])):
        found = ts.aggregate(y, "JJA", statistic)
        assert found.time[found.isnull()].values.tolist() == gaps
        assert f"{len(gaps)} left out as incomplete" in found.reading
    assert ts.aggregate(y, "JJA", "sum", coverage=0.5).notnull().all()


def test_a_lazy_cube_in_a_model_calendar_stays_lazy():
    time = xr.date_range("2000", periods=1440, calendar="360_day", use_cftime=True)
    cube = xr.DataArray(
        np.random.default_rng(0).random((1440, 2, 3)), {"time": time}, ("time", *"yx")
    )
    found = ts.aggregate(cube.chunk(time=500, x=2), "Feb", "sum", base=(2000, 2001))
    expected = cube[cube.time.dt.month == 2].groupby("time.year").sum()
    assert found.chunks
    assert_allclose(found, (expected - expected[:2].mean("year")).transpose(..., "year"))


def test_load_aggregates_before_it_cuts_the_period(tmp_path):
    DAILY.rename_axis("date").rename("x").to_csv(tmp_path / "a.csv")
    found = ts.load(tmp_path / "a.csv", season="DJF", start=2000, base="1991-1995")
    assert_allclose(
        found, ts.aggregate(DAILY, "DJF", base=(1991, 1995)).sel(time=slice(2000, None))
    )


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        (DAILY, {"season": "winter"}, "DJF"),
        (DAILY, {"season": [1, 13]}, "1 to 12"),
        (DAILY, {"statistic": "median"}, "statistic"),
        (DAILY, {"statistic": "above"}, "threshold"),
        (DAILY, {"base": (1961, 1990)}, "under half"),
        (SERIES["firsts"], {"statistic": "above 3"}, "one value a day"),
        (SERIES["summers"], {"season": "DJF"}, "choose another season"),
        (np.arange(9.0), {"season": "DJF"}, "not dates"),
    ],
)
def test_aggregate_refuses(y, arguments, message):
    with pytest.raises(ts.InputError, match=message):
        ts.aggregate(y, **arguments)


@pytest.mark.parametrize("step", ["D", "6h", "h"])
def test_a_twelfth_of_a_year_is_january_in_daily_data(step):
    ones = pd.Series(1.0, pd.date_range("2003-01-01 12:00", "2005-12-31", freq=step))
    february = ones[ones.index.month == 2]
    assert_array_equal(
        ts.aggregate(ones, "Feb", "sum"), february.groupby(february.index.year).sum()
    )


def test_thinned_years_have_no_total():
    thinned = DAILY[~DAYS.year.isin([1993, 1994]) | (DAYS.day % 2 == 0)]
    assert ts.aggregate(thinned, statistic="sum").count() == 13
    assert ts.aggregate(thinned).count() == 15


def test_counts_ignore_rounding_and_other_stations_clocks():
    tenths = pd.Series(np.float32(0.1), DAYS)
    both = pd.DataFrame({"a": tenths, "b": tenths.shift(9, "h")})
    assert_array_equal(ts.aggregate(both, statistic="above 0.1"), np.zeros((2, 15)))


def test_quarters_then_months_keep_every_year():
    y = DAILY[(DAYS.day == 15) & ((DAYS.month % 3 == 1) | (DAYS.year >= 1995))]
    assert_allclose(prepared(y), np.full(15, 10), atol=2)  # four standard errors of four values


def test_adding_a_winter_visit_makes_no_trend():
    y = DAILY[(DAYS.day == 15) & ((DAYS.month == 7) | ((DAYS.month == 1) & (DAYS.year >= 2000)))]
    assert ts.least_squares(y).p_value > 0.05


def test_the_quick_route_for_months_agrees_with_the_general_one():
    rng, months = np.random.default_rng(0), SERIES["fifteenths"]
    missing = rng.random((180, 40)) < np.linspace(0, 0.12, 40)
    missing[:40, ::3] |= np.arange(40)[:, None] % 3 > 0
    y = pd.DataFrame(np.where(missing, np.nan, months.to_numpy()[:, None]), months.index)
    quick, general = Batch(y), Batch(pd.concat([y, DAILY.rename(40)], axis=1, sort=True))
    assert_allclose(quick.values(), general.values()[:40])
