"""`power` against exact results, the public analyses and published values."""

import os

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import released
import trendscan as ts
from trendscan import detectors as dt
from trendscan.montecarlo.detectors.surge import SURGE_RHOS
from trendscan.montecarlo.power import simulation as power_module
from trendscan.montecarlo.power.planning import with_answers
from trendscan.runtime import options
from trendscan.runtime.job import Tiling
from trendscan.runtime.programs import Program
from trendscan.simulate import Bernoulli, Bootstrap, Hinge, Trend

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.slow]
LENGTHS, MANY = np.arange(10, 46), 20_000
WARMING = Trend(slope=0.02, sd=0.1, rho=0.5)


def assert_near(found, expected):
    error = np.sqrt(expected * (1 - expected) / MANY)
    assert (np.abs(found - expected) <= 4 * error + 2 / MANY).all()


@pytest.mark.parametrize("rho", [0.5, 0, -0.4])
def test_known_noise_has_its_analytic_power(rho):
    found = ts.power(Trend(0.02, 0.1, rho), dt.KnownNoise(), LENGTHS, MANY)
    shifts = []
    for time in map(np.arange, LENGTHS):
        design, covariance = np.c_[time**0, time], 0.01 * rho ** np.abs(time[:, None] - time)
        shifts.append(
            0.02 / np.linalg.inv(design.T @ np.linalg.solve(covariance, design))[1, 1] ** 0.5
        )
    assert_near(found.power, stats.foldnorm.sf(stats.norm.isf(0.025), shifts))
    assert_near(found.false_alarm_rate, 0.05)


def test_least_squares_in_white_noise_has_its_analytic_power():
    found = ts.power(Trend(0.005, 0.1), dt.LeastSquares(), LENGTHS, MANY)
    shift, dof = 0.05**2 * LENGTHS * (LENGTHS**2 - 1) / 12, LENGTHS - 2
    assert_near(found.power, stats.ncf.sf(stats.f.isf(0.05, 1, dof), 1, dof, shift))
    assert_near(found.false_alarm_rate, 0.05)


def test_upticks_on_bernoulli_sequences_is_a_binomial_sum():
    found, p = ts.power(Bernoulli(0.7), dt.Upticks(), [20, 45], MANY), np.arange(101) / 100
    for n in (20, 45):
        ups = np.arange(n)
        mass = stats.binom.pmf(ups[:, None], n - 1, p)
        passes = np.maximum(mass[:, :50].sum(1), mass[:, 51:].sum(1)) > 0.95 * mass.sum(1)
        assert_near(found.power.sel(n=n), stats.binom.pmf(ups, n - 1, 0.7) @ passes)
        assert_near(found.false_alarm_rate.sel(n=n), stats.binom.pmf(ups, n - 1, 0.5) @ passes)


@pytest.mark.parametrize(
    ("detector", "false_alarm", "years"),
    [
        (dt.KnownNoise(), None, 20),
        (dt.LeastSquares(), 0.05, 21),
        (released.bayes_factor(), 0.05, 24),
        (released.bayes_factor(), None, 40),
    ],
)
def test_years_needed(detector, false_alarm, years):
    # From a separate NumPy simulation; the rule of Weatherhead et al. (1998) gives 21.
    found = ts.power(WARMING, detector, LENGTHS, MANY, false_alarm=false_alarm)
    assert abs(found.years_needed - years) <= 1
    if false_alarm:
        assert (abs(found.false_alarm_rate - 0.05) < 4 * found.false_alarm_error).all()


def log_factor(y, models):
    found = released.compare(y).log_bayes_factor.sel(model=models)
    return np.log(np.exp(found).mean("model"))


def conviction(y):
    found = ts.upticks(y)
    return np.maximum(found.prob_above, found.prob_below)


@pytest.mark.parametrize(
    ("detector", "analysis"),
    [
        (dt.LeastSquares(), lambda y: abs(ts.least_squares(y).t)),
        (dt.MannKendall(), lambda y: abs(ts.mann_kendall(y).z)),
        (dt.Upticks(), conviction),
        (released.bayes_factor(), lambda y: log_factor(y, ["linear"])),
        (
            released.bayes_factor(model=["linear", "hinge", "step"]),
            lambda y: log_factor(y, ["linear", "hinge", "step"]),
        ),
        (dt.Custom(lambda t, y: t @ y), lambda y: (y * y.time).sum("time")),
    ],
    ids=["t", "kendall", "upticks", "linear", "any", "custom"],
)
def test_statistics_equal_the_analyses_with_gaps_and_rounding(detector, analysis, monkeypatch):
    record = pd.Series(1.0, np.setdiff1d(np.arange(30), [4, 11, 12, 19]))
    source, kept = Trend(0.1, 2, 0.3, rounding=1, gaps=record), {}

    def keep_statistics(simulation, test, rates):
        kernel = power_module.trials.statistics
        job = simulation._job(kernel, test, simulation.settings, 0, 16, None, {})
        job.axes.pop("setting")
        job.inputs["settings"] = {k: v[simulation.real] for k, v in simulation.settings.items()}
        tiling = Tiling(job, simulation.runtime)
        program = Program(kernel, tuple(job.static.items()), "float64")
        kept.update(program(tiling.inputs(0), options.find_devices(None)[0]))
        raise InterruptedError

    monkeypatch.setattr("trendscan.runtime.tuning.WORTH_A_SPAN", 1)  # one for each length
    monkeypatch.setattr(power_module.Simulation, "measure", keep_statistics)
    with pytest.raises(InterruptedError):
        ts.power(source, detector, [20, 30], 16)
    y = source.sample(30, 16)
    for n, found in zip((20, 30), kept["statistic"][0], strict=True):
        assert_allclose(found, analysis(y.where(y.time < n)), 1e-9, 2e-4)


def test_stopping_counts_each_series_first_detection():
    found = ts.power(WARMING, dt.LeastSquares(), LENGTHS, 200, extras="stopping")
    for source, name in ((WARMING, "stopped_by"), (Trend(0, 0.1, 0.5), "misleading_rate")):
        y = source.sample(45, 200).values
        passed = [stats.pearsonr(np.arange(n), y[:, :n], axis=1).pvalue < 0.05 for n in LENGTHS]
        assert_allclose(found[name], np.logical_or.accumulate(passed).mean(1))
    assert_allclose(found.stopping_probability.cumsum(), found.stopped_by)


@pytest.mark.parametrize(
    "replicates",
    [
        20_000,
        pytest.param(
            100_000,
            marks=pytest.mark.skipif(
                not os.environ.get("TRENDSCAN_FULL_SIZE"), reason="set TRENDSCAN_FULL_SIZE=1"
            ),
        ),
    ],
)
def test_surge_quantiles_match_beaulieu_et_al(replicates):
    n = range(54, 72) if replicates == 100_000 else [54, 71]
    found = ts.power(Trend(rho=0.0865), dt.Surge(), n, replicates)
    assert_allclose(found.threshold.sel(n=[54, 71]), [3.108, 2.988], 0, 0.06)


def test_counts_are_identical_however_the_work_is_cut(monkeypatch):
    def study(**run_options):
        detectors = {"kendall": dt.MannKendall(), "upticks": dt.Upticks()}
        found = ts.power(Trend([0.1, 0.2, 0.3]), detectors, [8, 12], 999, 5, 0.2, **run_options)
        return found[["power", "false_alarm_rate"]]

    expected = study()
    xr.testing.assert_equal(study(threads=1), expected)
    xr.testing.assert_equal(study(tile=37, threads=3), expected)
    # The form that a GPU gets: all of a tile's settings at once.
    monkeypatch.setattr(options, "describe_hardware", lambda _: options.Hardware("", 2**24, False))
    xr.testing.assert_equal(study(), expected)


def test_a_function_is_traced_afresh_when_its_closure_changes():
    cut = [0.0]

    def detector(time, values):
        return values[-1] > cut[0]

    y = Trend().sample(5, 100)[:, -1]
    for cut[0] in (0.0, 1.0):
        assert ts.power(Trend(), detector, 5, 100).power == (y > cut[0]).mean()


def test_a_null_that_rounding_makes_constant_raises_no_alarm():
    found = ts.power(
        Trend(1, 0.01, rounding=1), dt.LeastSquares(), 9, 100, false_alarm=0.2, tile=64
    )
    assert found.false_alarm_rate == 0


def test_bootstrap_source_and_swept_detector():
    y = np.arange(30) / 10 + np.random.default_rng(0).normal(size=30)
    source = Bootstrap(y, trend=[0.02, 0.05], model="linear")
    found = ts.power(source, dt.LeastSquares([0.01, 0.2]), replicates=64)
    p = stats.pearsonr(np.arange(30), source.sample(replicates=64).values, axis=-1).pvalue
    assert found.power.dims == ("trend", "detector_level")
    assert_array_equal(found.power, (p[..., None] < [0.01, 0.2]).mean(1))


def test_answers_treat_each_sign_apart_and_mark_bounds():
    power = [[1, 0.8, 0, 1, 1], [0, 0, 0, 0.8, 1], [1, 1, 1, 1, 1]]
    surface = xr.Dataset({"power": (("case", "slope"), power)}, {"slope": [-2, -1, 0, 1, 2]})
    found = with_answers(surface.assign(standard_error=0 * surface.power), 0.9)
    # On the probit scale, where 0 and 1 stand for 0.0001 and 0.9999.
    never, mostly, target, always = stats.norm.ppf([1e-4, 0.8, 0.9, 1 - 1e-4])
    near, far = (
        np.interp(target, [never, always], [0, 1]),
        np.interp(target, [mostly, always], [1, 2]),
    )
    assert_allclose(found.detectable_slope_rising, [near, far, 0])
    assert_allclose(found.detectable_slope_falling, [far, np.nan, 0])
    assert_allclose(found.detectable_slope, [far, np.nan, 0])
    assert_allclose(found.detectable_slope_error, [(1.5 - far) / 2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": 1}, "source is 1"),
        ({"detector": dt.KnownNoise}, "brackets"),
        ({"detector": {"a": dt.KnownNoise(xr.DataArray([0.1, 0.2]))}}, "DataArrays"),
        ({"detector": lambda t, y: y}, "shape"),
        ({"detector": lambda t, y: np.sum(np.asarray(y))}, "jax.numpy"),
        ({"detector": lambda t, y: y @ jnp.ones(9), "n": [8, 9]}, "Custom"),
        ({"source": Bernoulli(0.6)}, "AR"),
        ({"source": Hinge(change=1, at=2), "detector": dt.Surge()}, "needs 10"),
        ({"n": None}, "n is missing"),
        ({"n": range(10**30)}, "n is"),
        ({"false_alarm": 0.9}, "false_alarm is 0.9"),
        ({"replicates": 0}, "replicates is 0"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ts.InputError, match=message):
        ts.power(**{"source": WARMING, "detector": dt.KnownNoise(), "n": 9} | arguments)


def test_a_source_and_a_detector_zip_along_a_shared_dimension():
    slopes, levels = [0.1, 0.2, 0.3], [0.01, 0.05, 0.1]
    source = Trend(xr.DataArray(slopes, dims="site"))
    zipped = ts.power(source, dt.LeastSquares(xr.DataArray(levels, dims="site")), 10, 500)
    crossed = ts.power(Trend(slopes), dt.LeastSquares(levels), 10, 500)
    assert zipped.power.dims == ("site",)
    assert_array_equal(zipped.power, crossed.power.values.diagonal())


def test_a_surface_too_large_for_memory_is_refused():
    source = Trend(np.linspace(0, 1, 1000), sd=np.linspace(1, 2, 1000))
    with pytest.raises(ts.InputError, match="sweep fewer"):
        ts.power(source, dt.LeastSquares(np.linspace(0.01, 0.1, 100)), range(10, 10_000))


def test_the_surge_statistic_equals_dense_fits_at_every_hinge():
    source, time = Hinge(rho=0.3, change=0.3, at=12), np.arange(24.0)

    def statistic(y):
        largest = 0
        for knot in time[2:-2]:  # a tenth of 24 is trimmed from each end
            fits = []
            for rho in SURGE_RHOS:
                root = np.linalg.cholesky(rho ** np.abs(time[:, None] - time))
                white = np.linalg.solve(root, np.c_[time**0, time, np.maximum(time - knot, 0), y])
                r = np.linalg.qr(white, "r")
                deviance = 24 * np.log(r[3, 3] ** 2) + 2 * np.log(np.diag(root)).sum()
                fits.append((deviance, abs(r[2, 3] / r[3, 3]) * np.sqrt(24)))
            largest = max(largest, min(fits)[1])
        return largest

    expected = np.sort([statistic(y) for y in source.sample(24, 5).values])
    thresholds = np.outer(expected, [1 - 1e-8, 1 + 1e-8]).ravel()
    found = ts.power(source, dt.Surge(threshold=thresholds), 24, 5)
    assert_allclose(5 * found.power, [5, 4, 4, 3, 3, 2, 2, 1, 1, 0])


def test_a_coarse_sweep_still_finds_the_detectable_slope():
    """The power of a one-sided z test is ndtr(slope - 1.645), which is 0.9 at 2.927."""
    slopes = np.array([0.5, 2, 4.5])
    power = xr.DataArray(stats.norm.cdf(slopes - 1.645), {"slope": slopes})
    found = with_answers(xr.Dataset({"power": power, "standard_error": 0 * power}), 0.9)
    assert_allclose(found.detectable_slope, 2.927, atol=1e-3)
    assert found.detectable_slope_error > 0.1
