"""`track` against enumeration of every path, bayesloop, SciPy and a Kalman smoother."""

import itertools
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from scipy.ndimage import gaussian_filter1d
from scipy.special import betaln, logsumexp

import trendscan as ts
from trendscan import likelihoods as lk
from trendscan import transitions as tr
from trendscan.analyses.track import passes
from trendscan.runtime.programs import compilations

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.slow]

RATES, MASSES = np.array([1.0, 2, 3, 4]), np.array([0.4, 0.3, 0.2, 0.1])
COUNTS = pd.Series([1, 0, np.nan, 5, 3], [0, 1, 3, 3.5, 6])
TINY, PRIOR, EYE = lk.Poisson(RATES), ts.priors.Table(MASSES), np.eye(4)
FRESH = np.tile(MASSES, (4, 1))
PATHS = ("filtered", "smoothed", "predictive", "posterior")


def mirrored(offsets, weights, size=4):
    """[from, to] for steps that bounce off the outer faces of the end cells."""
    matrix = np.zeros((size, size))
    for cell in range(size):
        landing = (cell + offsets) % (2 * size)
        np.add.at(matrix[cell], np.minimum(landing, 2 * size - 1 - landing), weights)
    return matrix


def gaussian_steps(sd, size=4):
    if sd < 0.7:
        return mirrored(np.arange(-1, 2), [sd**2 / 2, 1 - sd**2, sd**2 / 2], size)
    offsets = np.arange(-int(4 * sd + 0.5), int(4 * sd + 0.5) + 1)
    weights = stats.norm.pdf(offsets, scale=sd)
    return mirrored(offsets, weights / weights.sum(), size)


def walk(width):
    return lambda a, b: gaussian_steps(width * np.sqrt(b - a))


def cauchy(a, b):
    edges = np.arange(-80_000.5, 80_001)
    weights = np.diff(stats.cauchy.cdf(edges, scale=0.3 * (b - a)))
    # The far tails wrap round so often that they land evenly.
    return mirrored(np.arange(-80_000, 80_001), weights) + (1 - weights.sum()) / 4


def drift(a, b):
    return EYE[np.clip(np.arange(4) + round(0.4 * b) - round(0.4 * a), 0, 3)]


def reset(a, b):
    return 0.8 ** (b - a) * EYE + (1 - 0.8 ** (b - a)) * FRESH


def change(at, otherwise=lambda a, b: EYE):
    return lambda a, b: FRESH if a < at <= b else otherwise(a, b)


def enumerated(kernels):
    """Sum over all 4^5 paths, under each of some equally likely kernels."""
    paths = np.array(list(itertools.product(range(4), repeat=5)))
    chance = np.tile(MASSES[paths[:, 0]], (len(kernels), 1))
    for row, kernel in zip(chance, kernels, strict=True):
        for t, wait in enumerate(itertools.pairwise(COUNTS.index)):
            row *= kernel(*wait)[paths[:, t], paths[:, t + 1]]
    seen = np.nan_to_num(stats.poisson.pmf(COUNTS.values, RATES[paths]), nan=1)
    so_far = np.c_[np.ones(len(paths)), seen.cumprod(1)]

    def marginal(t, upto):
        mass = np.bincount(paths[:, t], chance.sum(0) * so_far[:, upto])
        return mass / mass.sum()

    ahead = np.array([marginal(t, t) for t in range(5)])
    evidence = chance @ so_far[:, 5]
    return {
        "log_evidence": np.log(evidence),
        "transition_posterior": evidence / evidence.sum(),
        "filtered_rate_posterior": [marginal(t, t + 1) for t in range(5)],
        "smoothed_rate_posterior": [marginal(t, 5) for t in range(5)],
        "predictive": ahead @ stats.poisson.pmf([0, 2], RATES[:, None]),
        "log_predictive": np.diff(np.log(chance.sum(0) @ so_far)),
    }


WALK, TIMES = tr.RandomWalk("rate", 0.8), COUNTS.index[1:]
CASES = {
    "static": (tr.Static(), [lambda a, b: EYE]),
    "walks": (tr.RandomWalk("rate", [0, 0.3, 2]), [walk(0), walk(0.3), walk(2)]),
    "change": (tr.ChangePoint(3.2), [change(3.2)]),
    "every change": (tr.ChangePoint(), [change(at) for at in TIMES]),
    "some changes": (tr.ChangePoint([-1, 2, 3, 9]), [change(at) for at in (-1, 2, 3, 9)]),
    "walks and every change": (
        tr.Together(tr.ChangePoint(), tr.RandomWalk("rate", [0.3, 0.8])),
        [change(at, walk(width)) for width in (0.3, 0.8) for at in TIMES],
    ),
    "together": (
        tr.Together(tr.Reset(0.2), tr.Drift("rate", 0.4), tr.CauchyWalk("rate", 0.3)),
        [lambda a, b: reset(a, b) @ drift(a, b) @ cauchy(a, b)],
    ),
    "in turn": (
        tr.InTurn(tr.Independent(), WALK, at=3),
        [lambda a, b: FRESH if b < 3 else walk(0.8)(a, b)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_transitions_match_enumeration(case):
    transition, kernels = CASES[case]
    tile = 2 if case == "walks" else None  # averages across tiles, the last one padded
    found = ts.track(COUNTS, TINY, transition, PRIOR, PATHS, outcomes=[0, 2], tile=tile)
    for name, expected in enumerated(kernels).items():
        assert_allclose(found[name].values.ravel(), np.ravel(expected), 1e-9, 1e-12, err_msg=name)


def test_a_width_zipped_with_the_change_time_keeps_its_pairing():
    width, at = (xr.DataArray(values, dims="at") for values in ([0.3, 0.8], [1.0, 6.0]))
    found = ts.track(COUNTS, TINY, tr.Together(tr.RandomWalk("rate", width), tr.ChangePoint(at)))
    for k in range(2):
        alone = tr.Together(tr.RandomWalk("rate", width[k].item()), tr.ChangePoint(at[k].item()))
        assert_allclose(found.log_evidence[k], ts.track(COUNTS, TINY, alone).log_evidence)


GOLDEN = json.loads((Path(__file__).parent / "golden/bayesloop.json").read_text())["cases"]


@pytest.mark.parametrize(
    "case", [c for c in GOLDEN if "RegimeSwitch" not in c["id"]], ids=lambda case: case["id"]
)
def test_bayesloop(case):
    grids, given = [np.array(grid) for grid in case["grid"].values()], case["transition"]
    transition = tr.Static()
    if "sigma" in given:
        transition = tr.RandomWalk(given["target"], given["sigma"])
    elif "t_change" in given:
        transition = tr.ChangePoint(given["t_change"] + 1)
    prior = ts.priors.Uniform()
    if case["prior"] == "Jeffreys":
        masses = np.outer(grids[0] ** 0, grids[1] ** -2) if grids[1:] else grids[0] ** -0.5
        prior = ts.priors.Table(masses)
    likelihood = getattr(lk, case["observation_model"])(*grids)
    found = ts.track(np.array(case["data"], float), likelihood, transition, prior, PATHS[:2])
    expected = case.get("log_evidence_sum_of_two_static_segment_fits", case["log_evidence"])
    assert_allclose(found.log_evidence, expected, 0, 1e-9)
    for kind in PATHS[:2]:
        for name, means in case[f"{kind}_mean"].items():
            if kind == "smoothed" and "ChangePoint-jeffreys" in case["id"]:
                # bayesloop counts the prior twice before the change. Its last filtered mean in
                # that regime has seen the whole regime, and so is the right smoothed one.
                means = case["filtered_mean"][name][5:6] * 6 + means[6:]
            assert_allclose(found[f"{kind}_{name.replace('std', 'sd')}_mean"], means, 0, 1e-9)


Y, KNOWN, R = np.array([1.0, 3, 0, 2]), np.array([3.0, 5, 4, 2]), RATES[:, None]


@pytest.mark.parametrize(
    ("likelihood", "log_density"),
    [
        (lk.Binomial(RATES / 4, KNOWN), stats.binom.logpmf(Y, KNOWN, R / 4)),
        (lk.GaussianErrors(RATES, KNOWN, 2), stats.norm.logpdf(Y, R, np.hypot(KNOWN, 2))),
        (lk.Laplace(RATES, 2), stats.laplace.logpdf(Y, R, 2)),
        (lk.StudentT(1, 2, RATES), stats.t.logpdf(Y, R, 1, 2)),
        (lk.AR1(RATES / 5, 2, 1), stats.norm.logpdf(Y[1:], 1 + R / 5 * (Y[:-1] - 1), 2)),
        (lk.Custom(lambda y, k: jnp.log(k) - k * y, k=RATES), stats.expon.logpdf(Y, scale=1 / R)),
    ],
)
def test_likelihoods_match_scipy(likelihood, log_density):
    found = ts.track(Y, likelihood, prior=PRIOR).log_evidence
    assert_allclose(found, logsumexp(log_density.sum(1), b=MASSES), 1e-12)


def test_gaussian_walk_matches_a_kalman_smoother():
    rng = np.random.default_rng(0)
    time, y = np.cumsum(rng.integers(1, 4, 20)), rng.normal(size=20)
    y[7] = np.nan
    steps, mean, variance, log_evidence, filtered = 0.09 * np.diff(time), 0.0, 1.0, 0.0, []
    for value, step in zip(y, [0, *steps], strict=True):
        variance += step
        if not np.isnan(value):
            log_evidence += stats.norm.logpdf(value, mean, np.sqrt(variance + 1))
            gain = variance / (variance + 1)
            mean, variance = mean + gain * (value - mean), variance * (1 - gain)
        filtered.append((mean, variance))
    smoothed = [filtered[-1]]
    for (mean, variance), step in zip(filtered[-2::-1], steps[::-1], strict=True):
        gain, (later, spread) = variance / (variance + step), smoothed[0]
        smoothed.insert(
            0, (mean + gain * (later - mean), variance + gain**2 * (spread - variance - step))
        )
    model = lk.Gaussian(np.linspace(-6, 6, 241), 1), tr.RandomWalk("mean", 0.3)
    found = ts.track(pd.Series(y, time), *model, ts.priors.Normal(0, 1), PATHS[:2])
    # Cutting steps off at four sd removes 0.1% of their variance.
    assert_allclose(found.log_evidence, log_evidence, 0, 2e-3)
    for kind, moments in (("filtered", filtered), ("smoothed", smoothed)):
        ours = np.c_[found[f"{kind}_mean_mean"], found[f"{kind}_mean_sd"] ** 2]
        assert_allclose(ours, moments, 0, 1e-3)


def in_logarithms(log_density, matrix):
    """The textbook filter under a uniform prior, with nothing that can underflow."""
    with np.errstate(divide="ignore"):
        log_matrix, belief = np.log(matrix), log_density[0] - np.log(len(matrix))
    for row in log_density[1:]:
        belief = np.logaddexp.reduce(belief[:, None] + log_matrix, 0) + row
    return logsumexp(belief)


def test_long_falls_then_longer_rises_beside_an_ordinary_series():
    p, rises = np.linspace(0, 1, 101), np.arange(2048)
    y = np.array([rises >= 800, rises % 2], float)
    found = ts.track(y, lk.Bernoulli(p), tr.RandomWalk("p", 1e-7)).log_evidence
    matrix = gaussian_steps(1e-5, 101)
    expected = [in_logarithms(stats.bernoulli.logpmf(row[:, None], p), matrix) for row in y]
    assert_allclose(found, expected, 1e-10)


def test_a_100_sigma_outlier_and_rescaling():
    y, grid = np.array([0, 1, -1, 0, 1, 100, 0, 1.0]), np.linspace(-10, 110, 241)
    expected = in_logarithms(stats.norm.logpdf(y[:, None], grid), gaussian_steps(1, 241))
    for unit in (1, 1e-9, 1e9):
        model = lk.Gaussian(grid * unit, unit), tr.RandomWalk("mean", unit / 2)
        found = ts.track(y * unit, *model).log_evidence
        assert_allclose(found + len(y) * np.log(unit), expected, 1e-10)


def test_a_count_of_2000():
    y, grid = np.array([3, 2000, 2100, 4.0]), np.linspace(0, 2450, 50)
    expected = in_logarithms(stats.poisson.logpmf(y[:, None], grid), gaussian_steps(6, 50))
    found = ts.track(y, lk.Poisson(grid), tr.RandomWalk("rate", 300), extras=PATHS[:2])
    assert_allclose(found.log_evidence, expected, 1e-10)
    assert_allclose(found.smoothed_rate_posterior.sum("rate_grid"), 1)


def test_jeffreys_on_a_grid_with_0_and_1():
    found = ts.track([1, 0, 1], lk.Bernoulli(), prior=ts.priors.Jeffreys()).log_evidence
    assert_allclose(found, np.log(1 / 2 * 1 / 4 * 3 / 6), 0, 1e-3)  # Polya's urn


@pytest.mark.parametrize("start", [0, 1e-6, 30])
def test_the_climb_reaches_a_fine_sweeps_peak_from_afar(start):
    counts, poisson = [2, 3, 6, 9, 15, 12], lk.Poisson(np.linspace(0, 30, 61))
    swept = ts.track(counts, poisson, tr.RandomWalk("rate", np.linspace(1, 6, 64))).log_evidence
    found = ts.track(counts, poisson, tr.RandomWalk("rate", start), extras="best")
    assert swept.max() - 1e-4 < found.best_log_evidence < swept.max() + 1e-3


def test_a_constant_series_has_no_scale_to_infer():
    found = ts.track([[1, 3, 2, 5], [2, 2, 2, 2]], lk.Gaussian())
    assert found.status.values.tolist() == ["ok", "constant"]


def test_banded_walks_equal_full_matrices(monkeypatch):
    y = np.random.default_rng(1).integers(0, 2, (2, 30))
    walks = tr.RandomWalk("p", [0.002, 0.3, 0, 0.007, 0.1, 0.2, 0.004, 0.15])
    full = ts.track(y, lk.Bernoulli(), walks, extras="filtered")
    monkeypatch.setattr(passes, "WORTH_BANDING", 0)
    before = compilations()
    banded = ts.track(y, lk.Bernoulli(), walks, extras="filtered")
    xr.testing.assert_allclose(banded, full, rtol=1e-12)
    assert compilations() > before


@pytest.mark.parametrize("widths", [[0.6], [0.05, 9]])  # part of the grid, and several times round
def test_walks_on_a_long_grid_match_scipys_filter(widths):
    counts, grid = [2, 0, 7, 3, 9], np.linspace(0.05, 10, 200)
    found = ts.track(counts, lk.Poisson(grid), tr.RandomWalk("rate", widths), extras="state")
    for width, log_state in zip(widths, found.log_state.values, strict=True):
        joint = stats.poisson.pmf(counts[0], grid) / len(grid)
        for count in counts[1:]:
            joint = gaussian_filter1d(joint, width / 0.05) * stats.poisson.pmf(count, grid)
        assert_allclose(log_state, np.log(joint), 0, 1e-9)


def test_swept_priors_equal_single_ones_and_new_values_do_not_compile():
    def evidence(mean, width=0.8):
        prior = ts.priors.Normal(mean, 1)
        return ts.track(COUNTS, TINY, tr.RandomWalk("rate", width), prior).log_evidence

    assert_allclose(evidence([1, 3]), [evidence(1), evidence(3)], 1e-12)
    before = compilations()
    evidence([2, 2.5], 0.1)
    assert compilations() == before


def test_a_state_continues_as_one_pass_would(tmp_path):
    model = TINY, tr.Together(tr.Drift("rate", 0.4), tr.RandomWalk("rate", [0.3, 0.8])), PRIOR
    first = ts.track(COUNTS.iloc[:2], *model, "state")
    ts.save(first, tmp_path / "state.nc")
    expected = enumerated([lambda a, b, w=w: drift(a, b) @ walk(w)(a, b) for w in (0.3, 0.8)])
    for state in (first, ts.open_result(tmp_path / "state.nc")):
        found = ts.track(COUNTS.iloc[2:], *model, PATHS[:2], state=state)
        assert_allclose(found.log_evidence, expected["log_evidence"], 1e-12)
        for name in ("filtered_rate_posterior", "smoothed_rate_posterior"):
            assert_allclose(found[name], expected[name][2:], 1e-10)
    for y, state in ((COUNTS, first), (COUNTS.iloc[2:], first.isel(width=[0])), (COUNTS, found)):
        with pytest.raises(ts.InputError, match="state"):
            ts.track(y, *model, state=state)


@pytest.mark.parametrize("start", [0, 0.9])
def test_best_finds_the_peak_of_a_fine_sweep(start):
    y, hazards = [0, 1, 0, 1, 0, 1, 6, 5, 7, 5, 6], np.linspace(0.01, 0.6, 60)
    swept = ts.track(y, TINY, tr.Reset(hazards)).log_evidence
    found = ts.track(y, TINY, tr.Reset(start), extras="best")
    assert abs(found.best_hazard - swept.idxmax()) < 0.01
    assert 0 <= found.best_log_evidence - swept.max() < 1e-3


@pytest.mark.parametrize("transition", [tr.Static(), tr.ChangePoint(), tr.ChangePoint(15)])
def test_edge_mass_shows_a_grid_that_is_too_narrow(transition):
    y = np.array([[4] * 30, [4] * 15 + [30] * 15])
    inside, outside = ts.track(y, lk.Poisson(np.linspace(0.2, 10, 50)), transition).edge_mass
    assert inside < 0.01 and outside > 0.4


def test_default_grids_resolve_precise_data():
    # A uniform p makes each total equally likely, and splits it hypergeometrically.
    found = ts.track([30_030, 29_870], lk.Binomial(trials=100_000)).log_evidence
    expected = stats.hypergeom.logpmf(30_030, 200_000, 59_900, 100_000) - np.log(200_001)
    assert_allclose(found, expected, 0, 0.02)
    y = np.repeat([0, 100], 16) + np.random.default_rng(2).normal(size=32) / 1000
    with pytest.raises(ts.InputError, match="more finely"):
        ts.track(y, lk.GaussianErrors(errors=0.001))


def test_default_grids_resolve_rare_events_and_a_small_stated_sd():
    found = ts.track(np.arange(2000) < 3, lk.Bernoulli()).log_evidence
    assert_allclose(found, betaln(4, 1998), 0, 0.05)
    # Each value's density integrates to 1 over a uniform mean.
    found = ts.track(Y, lk.Gaussian(sd=0.01), tr.Independent())
    assert_allclose(found.log_evidence, -len(Y) * np.log(np.ptp(Y) + 2 * Y.std()), 0, 0.02)


def test_default_gaussian_grids_find_small_noise_on_a_strong_trend():
    y = np.arange(100) + np.random.default_rng(3).normal(size=100)
    found = ts.track(y, lk.Gaussian(), tr.Static(), extras="filtered")
    grid, noise = found.sd_grid.values, 1.0
    assert np.diff(grid)[np.searchsorted(grid, noise)] < 2 * noise / np.sqrt(2 * len(y))
    assert_allclose(found.filtered_mean_mean[-1], y.mean(), 0, 0.01)


def test_impossible_and_empty_series_do_not_sink_a_batch():
    y = np.array([[0, 0], [0, 1], [np.nan] * 2])
    found = ts.track(y, lk.Bernoulli([0, 1]), tr.Reset([0, 0]), extras=PATHS)
    assert list(found.status.values) == ["ok", "impossible under a prior", "empty"]
    assert_allclose(found.log_evidence[:, 0], [np.log(0.5), -np.inf, np.nan])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"likelihood": lk.Poisson}, "likelihood is"),
        ({"likelihood": lk.Bernoulli()}, "holds 3; give 0 or 1"),
        ({"likelihood": lk.Binomial(trials=2)}, "3 successes in 2"),
        ({"likelihood": lk.Binomial()}, "trials is missing"),
        ({"likelihood": lk.GaussianErrors(errors=0)}, "errors holds 0"),
        ({"likelihood": lk.Custom(lambda y, k: np.log(k), k=RATES)}, "jax.numpy"),
        ({"likelihood": lk.Custom(lambda y: y, k=RATES)}, r"\(value, k\)"),
        ({"likelihood": lk.Custom(lambda y, k: jnp.log(k - 2), k=RATES)}, "NaN"),
        ({"y": [-5, -3], "likelihood": lk.Poisson()}, "whole numbers"),
        ({"y": [2, 2], "likelihood": lk.Gaussian()}, "constant"),
        ({"transition": tr.RandomWalk("rat", 1)}, "rate"),
        ({"transition": tr.Static}, "transition is"),
        ({"likelihood": lk.Poisson([1, 2, 4]), "transition": WALK}, "evenly"),
        ({"prior": ts.priors.Table([1, 2])}, "shape"),
        ({"extras": "best"}, "no width"),
        ({"extras": "predictive", "outcomes": [-1]}, "outcomes is -1"),
        ({"y": [1e200, 0], "likelihood": lk.Gaussian()}, "rescale"),
        ({"state": 3}, "state"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ts.InputError, match=message):
        ts.track(**{"y": Y, "likelihood": TINY} | arguments)


def test_a_transition_zips_with_the_data():
    values = np.random.default_rng(3).poisson(4.0, (2, 3, 12)).astype(float)
    values[0, 1] = np.nan
    y = xr.DataArray(values, {"site": list("abc")}, ("run", "site", "time"))
    counts, widths = lk.Poisson(np.linspace(0, 12, 25)), [0.1, 0.5, 2]

    def tracked(width):
        return ts.track(y, counts, tr.Together(tr.RandomWalk("rate", width), tr.Reset([0.01, 0.2])))

    zipped, crossed = tracked(xr.DataArray(widths, {"site": y.site})), tracked(widths)
    own = crossed.log_evidence.isel(
        width=xr.Variable("site", range(3)), site=xr.Variable("site", range(3))
    )
    xr.testing.assert_allclose(zipped.log_evidence, own.transpose("run", "site", ...))
