"""`analyse`'s numbers and sentences, its outliers, and a forecast's crossings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import dense
import trendscan as ts
from trendscan.report.summaries import summarise

TIME = np.arange(1981.0, 2021)
NOISE = np.random.default_rng(3).normal(size=40)


def series(curve):
    return pd.Series(NOISE + curve, TIME)


def trend_factor(result):
    return special.logsumexp(result.log_bayes_factor[..., 1:], -1, 1 / 4)


@pytest.mark.slow
def test_its_numbers_are_those_of_their_definitions():
    y = series(0.08 * np.arange(40))
    result = ts.analyse(y)
    models, noises = ("linear", "hinge", "step"), dense.default_noises(TIME)
    expected = dense.log_bayes_factors(TIME, y.values, models, noises, 5)
    assert_allclose(result.log_bayes_factor[1:4], expected, rtol=0, atol=0.02)
    assert_allclose(result.log_trend_factor, trend_factor(result))
    ends = [result.trend_lower, result.trend, result.trend_upper]
    assert_allclose(ends, dense.trend(TIME, y.values), atol=3e-4)
    assert_allclose(result.least_squares_slope, stats.linregress(TIME, y).slope)
    assert_allclose(result.sen_slope, stats.theilslopes(y, TIME).slope)
    swept = trend_factor(ts.compare(y, scale=result.scale.values))
    assert_allclose(result.swept_log_trend_factor, swept, atol=1e-5)
    white = trend_factor(ts.compare(y, noise=ts.noise.White()))
    assert_allclose(result.white_noise_log_trend_factor, white, atol=1e-5)


@pytest.mark.slow
@pytest.mark.long
def test_the_bundled_records():
    warming, nile = ts.analyse(ts.load("hadcrut5")), ts.analyse(ts.load("nile"))
    assert (warming.verdict, warming.verdict_holds, warming.set_aside) == ("trend", True, 0)
    assert (nile.best_model, nile.change_point) == ("step", 1899)  # Cobb (1978)
    assert nile.step_size_lower < 849.97 - 1097.75 < nile.step_size_upper  # the two means


@pytest.mark.slow
def test_a_hinges_rates_hold_the_truth():
    result = ts.analyse(series(np.where(TIME < 2000, -0.3, 0.5) * (TIME - 2000)))
    assert result.rate_before_lower < -0.3 < result.rate_before_upper < 0
    assert 0 < result.rate_after_lower < 0.5 < result.rate_after_upper


@pytest.mark.slow
def test_outliers_become_gaps_and_are_named():
    y = series(14 * (TIME == 2020) - 9 * (TIME == 1990))
    result, kept = ts.analyse(y, "fit"), ts.analyse(y, "fit", outliers="keep")
    assert list(result.set_aside_time[: int(result.set_aside)]) == [1990, 2020]
    gapped = ts.analyse(y.mask(y.index.isin([1990, 2020])), "fit")
    assert_allclose(result.log_bayes_factor, gapped.log_bayes_factor)
    assert kept.set_aside == 0
    assert_allclose(result.kept_log_trend_factor, kept.log_trend_factor, atol=1e-6)
    assert f"{y[2020]:.5g} in 2020" in summarise(result).findings[0]
    (marks,) = (
        line for line in ts.plot(result, y).axes[0].lines if line.get_label() == "set aside"
    )
    assert list(marks.get_xdata()[:2]) == [1990, 2020]


@pytest.mark.slow
def test_the_detector_sets_aside_what_compare_does():
    source = ts.simulate.Trend(0.06, dof=2.5)
    draws, shares = source.sample(30, 256), {}
    for rule in ("keep", "aside"):
        found = ts.compare(draws, "linear", rho=0.2, outliers=rule).log_bayes_factor
        shares[rule] = ts.power(
            source, ts.detectors.BayesFactor(3, rho=0.2, outliers=rule), 30, 256
        ).power
        assert_allclose(shares[rule], (found > np.log(3)).mean())
    assert shares["aside"] > shares["keep"]


@pytest.mark.parametrize(
    ("changes", "first", "later"),
    [
        ({"verdict": "trend", "log_trend_factor": 2, "verdict_holds": False}, "does not hold", ""),
        ({"verdict": "no trend", "log_trend_factor": -2}, "of no trend", "below -1 or above 3"),
        (
            {"verdict": "inconclusive", "log_trend_factor": 1, "trend_lower": 0.05},
            "inconclusive",
            "excludes 0",
        ),
        ({"verdict": "trend", "log_trend_factor": 5}, "very strong", "includes 0"),
    ],
)
def test_the_first_sentences(changes, first, later):
    plain = {"trend": 0.1, "trend_lower": -0.1, "trend_upper": 0.3, "verdict_holds": True}
    result = ts.analyse(series(0)).assign(plain | changes).assign_attrs(units="mm")
    opening, _, rest = summarise(result).verdict.partition(". ")
    assert opening.startswith("The trend is 1 mm a decade (95% interval")
    assert first in opening
    assert later in rest


def test_crossing_a_threshold():
    """A clear line in white noise is the textbook Student-t, whose chance of crossing is known."""
    y = series(10 * np.arange(40.0))
    result = ts.forecast(y, 2040, "linear", rho=0, threshold=499.5)
    fit, centred = stats.linregress(TIME, y), result.time - TIME.mean()
    sd = fit.stderr * np.sqrt(TIME.var() + centred**2)
    chance = stats.t.sf(499.5, 38, fit.intercept + fit.slope * result.time, sd)
    assert 0.1 < chance[10] < 0.99
    assert_allclose(result.crossing_probability, chance, atol=0.02)
    assert result.crossing_time == result.time[np.argmax(chance >= 0.5)]
    assert np.isnan(ts.forecast(y, 2040, "linear", rho=0, threshold=900).crossing_time)
    passed = ts.forecast(-y, 2040, "linear", rho=0, threshold=-300)
    assert "below -300 already" in summarise(passed).findings[0]


def test_a_long_records_isolated_values_are_drawn():
    from trendscan.report.drawing import canvas, draw_data

    y = np.where(np.isin(np.arange(600), [5, 20, 21]), 1, np.nan)
    axes = canvas([["a"]], 2)[1]["a"]
    draw_data(axes, pd.Series(y).rename_axis("time").to_xarray())
    (dots,) = (line for line in axes.lines if line.get_markersize())
    assert list(np.flatnonzero(~np.isnan(dots.get_ydata()))) == [5]
