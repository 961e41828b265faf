"""Counts, drawn effects, users' own noise, and a record's uncertain noise, against theory."""

import jax
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import dense
import trendscan as ts
from trendscan import simulate as sm
from trendscan.montecarlo.sources.counts import poisson_quantile
from trendscan.report.summaries import summarise
from trendscan.runtime.programs import jax_settings

LINE, TIME = ts.detectors.LeastSquares(), np.arange(21.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "correlation"),
    [
        (ts.noise.AR1(-0.6), (-0.6) ** dense.lags(TIME)),
        (ts.noise.ARMA(0.9, 0.6), dense.arma(TIME, 0.9, 0.6)),
        (ts.noise.AR2(0.3, 0.4), dense.ar2(TIME, 0.3, 0.4)),
        (ts.noise.LongMemory(0.85), dense.fractional(TIME, 0.85)),
    ],
)
def test_noise_has_its_stated_correlation_at_every_lag(noise, correlation):
    sample = sm.Trend(noise=noise).sample(21, 40_000)
    assert_allclose(np.cov(sample.T), correlation, atol=0.03)  # 4 standard errors


def test_counts_are_poisson_quantiles():
    z, mean = np.linspace(-5, 5, 1001)[:, None], np.geomspace(1e-3, 999, 40)
    with jax_settings("float64"):
        found = jax.jit(poisson_quantile)(*np.broadcast_arrays(z, mean))
    assert np.array_equal(found, stats.poisson.ppf(stats.norm.cdf(z), mean))


@pytest.mark.slow
def test_counts_have_their_moments_and_their_ties_are_allowed_for():
    source = sm.Counts(4, 0.03, sd=0.3, rho=0.5)
    sample, mean = source.sample(21, 20_000), 4 * np.exp(0.03 * TIME)
    assert_allclose(sample.mean("replicate"), mean, 0.02)
    assert_allclose(sample.var("replicate"), mean + mean**2 * np.expm1(0.09), 0.06)
    found = ts.power(source, ts.detectors.Upticks(threshold=0.7, direction="up"), 21, 500)
    assert found.power == (ts.upticks(sample[:500]).prob_above > 0.7).mean()


@pytest.mark.slow
def test_rises_can_have_memory():
    rises = sm.Bernoulli(0.5, rho=0.8).sample(21, 20_000).diff("time").values
    assert_allclose((rises[:, 1:] * rises[:, :-1]).mean(), 2 / np.pi * np.arcsin(0.8), atol=0.01)


def test_assurance_is_power_averaged_over_the_prior():
    source = sm.Trend(ts.priors.Normal(0.05, [0.001, 0.1]))
    found = ts.power(source, ts.detectors.KnownNoise(), 21, 20_000)
    size = np.linalg.norm(TIME - 10)
    z = stats.norm(0.05 * size, np.hypot(1, found.slope_sd * size))
    assert_allclose(found.power, z.sf(1.96) + z.cdf(-1.96), atol=0.012)
    assert_allclose(found.false_alarm_rate, 0.05, atol=0.006)


def test_a_users_own_series_are_each_used_and_their_number_limits_the_error():
    runs = np.random.default_rng(0).normal(size=(50, 21))
    found = ts.power(sm.Control(runs, 0.05), LINE, replicates=500)
    share = (ts.least_squares(runs + 0.05 * TIME).p_value < 0.05).mean()
    assert_allclose(found.power, share)
    assert_allclose(found.standard_error, (share * (1 - share) / 50) ** 0.5, 0.05)
    with pytest.raises(ts.InputError, match="only up to 25"):
        ts.power(sm.Control(np.arange(100.0)), LINE, [20, 90])
    stretches = sm.Control(np.arange(30.0)).sample(21, 200)
    assert (stretches.diff("time") == 1).all()
    assert set(stretches.values[:, 0]) == set(range(10))
    with pytest.raises(ts.InputError, match="n is 22"):
        ts.power(sm.Control(runs), LINE, 22)


def test_a_users_generator():
    own = sm.Custom(lambda key, time: jax.random.normal(key, time.shape), slope=0.05)
    assert_allclose(own.sample(21, 3), sm.Trend(0.05).sample(21, 3))
    with pytest.raises(ts.InputError, match="returns shape"):
        sm.Custom(lambda key, time: 1.0)
    with pytest.raises(ts.InputError, match="same series"):
        sm.Custom(lambda key, time: np.random.default_rng().normal(size=len(time)))


def test_a_plan_is_for_a_complete_record_unless_gaps_are_asked_for():
    y = np.random.default_rng(0).normal(size=30)
    y[1:9] = np.nan
    plain, gappy = (sm.Bootstrap(y, model="linear", gaps=gaps) for gaps in (None, True))
    assert plain.sample(30).notnull().all()
    assert gappy.sample(30).isnull().sum() == plain.sample().isnull().sum() == 8


@pytest.mark.slow
@pytest.mark.long
def test_a_short_record_leaves_the_years_needed_uncertain():
    ranges = []
    for length in (30, 600):
        y = sm.Trend(0.02, rho=0.4).sample(length, seed=1)[0]
        source = sm.Bootstrap(y, trend=0.08, model="linear", noise=ts.noise.AR1())
        found = ts.power(source, LINE, range(10, 151, 2), 2000, false_alarm=0.05)
        ranges.append([found.years_needed_lower.item(), found.years_needed_upper.item()])
    truth = ts.power(sm.Trend(0.08, rho=0.4), LINE, range(10, 151, 2), false_alarm=0.05)
    assert all(low <= truth.years_needed <= high for low, high in ranges)
    assert np.ptp(ranges[0]) > 3 * np.ptp(ranges[1])
    assert "90% range" in summarise(found).verdict
    swept = sm.Bootstrap(y, trend=[0.05, 0.3], model="linear", noise=ts.noise.AR1())
    assert "90% range over noises" in summarise(ts.power(swept, LINE, 30, 100)).tables[0].header


def test_a_zip_gives_the_diagonal_of_the_cross():
    slopes, levels = [0.02, 0.05, 0.1], [0.2, 0.05, 0.01]
    crossed = ts.power(sm.Trend(slopes, [1, 2]), ts.detectors.LeastSquares(levels), 21, 500)
    slopes, levels = (xr.DataArray(values, dims="case") for values in (slopes, levels))
    zipped = ts.power(sm.Trend(slopes, [1, 2]), ts.detectors.LeastSquares(levels), 21, 500)
    assert_allclose(zipped.power, np.einsum("isi->is", crossed.power))


@pytest.mark.slow
def test_every_curve_is_drawn_and_each_detector_keeps_its_colour():
    sources = {name: sm.Trend([0.02, 0.05, 0.1], rho=rho) for name, rho in (("a", 0), ("b", 0.5))}
    result = ts.power(
        sources, {"t": ts.detectors.LeastSquares(np.arange(1, 6) / 50)}, [15, 21], 500
    )
    alone = ts.power(sources["b"], ts.detectors.LeastSquares(0.04), [15, 21], 500)
    assert_allclose(result.power.sel(source="b", detector="t, level=0.04"), alone.power)
    panels = [axes for axes in ts.plot(result).axes if axes.get_title("left")[:5] == "Power"]
    lines = [line for axes in panels for line in axes.lines if line.get_label()[:2] == "t,"]
    assert len(lines) == 30
    assert len({(line.get_label(), line.get_color()) for line in lines}) == 5
