"""Up-ticks against GNU Octave and the sequential update in reference.py."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import reference
import trendscan as ts
from trendscan.priors import Normal, Table, Uniform

GOLDEN = json.loads((Path(__file__).parent / "golden/upticks_octave.json").read_text())["cases"]
GRID = np.arange(101) / 100
NORMALS = {"sceptic": (0.5, 0.05), "believer": (0.6, 0.05), "contrary": (0.1, 0.01)}
PRIORS = {name: Normal(*pair) for name, pair in NORMALS.items()} | {"flat": Uniform()}
LOG_PRIORS = [reference.normal_log_mass(GRID, *pair) for pair in NORMALS.values()]
LOG_PRIORS.append(np.full(101, -np.log(101)))


def walk(rises):
    return np.r_[0, np.cumsum(np.where(rises, 1.0, -1.0))]


def summaries(mass):
    mean = mass @ GRID
    return {
        "prob_above": mass[..., 51:].sum(-1),
        "prob_below": mass[..., :50].sum(-1),
        "posterior_mean": mean,
        "posterior_sd": np.sqrt((mass * (GRID - mean[..., None]) ** 2).sum(-1)),
    }


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: f"{case['ups']} of {case['n']}")
def test_octave(case):
    if case["file"].startswith("HadCRUT.5"):
        y = ts.load("hadcrut5").sel(time=slice(*case["years"]))
    else:
        y = walk(np.arange(case["n"]) < case["ups"])
    result = ts.upticks(y, PRIORS, ties="down").drop_sel(prior="contrary")
    assert (result.n, result.ups) == (case["n"], case["ups"])
    for name in ("proportion", "standard_error"):
        assert_allclose(result[name], case[name], rtol=0, atol=1e-12)
    assert_allclose(1 - result.prob_below, case["prob_at_least_half"], rtol=0, atol=1e-12)


def test_every_output_with_gaps_and_ties():
    rng = np.random.default_rng(0)
    y = np.round(rng.normal([[0], [0.8], [-0.8], [0.3]], 1, (4, 60)).cumsum(1))
    y[rng.random(y.shape) < 0.1] = np.nan
    extras = ("posterior", "interval", "history", "first_detection")
    result = ts.upticks(y, PRIORS, threshold=[0.9, 0.99], direction="up", extras=extras)
    for row, column in np.ndindex(4, 4):
        outcomes, found = reference.upticks(y[row]), result.isel(series=row, prior=column)
        log_likelihood = reference.bernoulli_log_likelihood(outcomes, GRID)
        log_evidence, history = reference.grid_filter(LOG_PRIORS[column], log_likelihood)
        assert_allclose([found.log_evidence, found.log_evidence_history[-1]], log_evidence, 1e-9)
        assert_allclose(found.p_posterior_history, history, atol=1e-9)
        assert_allclose(found.p_posterior, history[-1], atol=1e-9)
        for name, expected in summaries(history).items():
            assert_allclose(found[f"{name}_history"], expected, atol=1e-9)
            assert_allclose(found[name], expected[-1], atol=1e-9)
        ends = GRID[np.searchsorted(history[-1].cumsum(), [0.025, 0.975])]
        assert_array_equal([found.interval_lower, found.interval_upper], ends)
        passed = summaries(history)["prob_above"] > np.c_[[0.9, 0.99]]
        passed &= np.cumsum(~np.isnan(outcomes)) > 0
        first = np.where(passed.any(1), passed.argmax(1) + 1, np.nan)
        assert_array_equal(found.first_detection, first)


def test_extremes_share_a_batch_with_ordinary_series():
    rng, steps = np.random.default_rng(1), np.arange(99_999)
    y = np.array(
        [
            walk(rng.random(len(steps)) < 0.503),
            walk(steps % 10 > 0),
            walk(steps >= 0),
            walk(steps > 30_000),
            np.where(np.arange(100_000) < 164, rng.normal(size=100_000), np.nan),
            np.where(np.arange(100_000) < 500, walk(steps % 10 > 0), np.nan),
        ]
    )
    result = ts.upticks(y, PRIORS, grid=101)
    assert (result.status == "ok").all()
    for row, values in enumerate(y):
        terms = reference.bernoulli_log_likelihood(reference.upticks(values), GRID)
        joint = terms.sum(0, np.longdouble).astype(float) + np.array(LOG_PRIORS)
        log_evidence = logsumexp(joint, 1)
        assert_allclose(result.log_evidence[row], log_evidence, rtol=1e-9)
        for name, expected in summaries(np.exp(joint - log_evidence[:, None])).items():
            # Relative, so that a floor under a tiny probability would show.
            floor = 1e-10 if name == "posterior_sd" else 1e-140
            assert_allclose(result[name][row], expected, rtol=1e-8, atol=floor)


def test_the_default_grid_refines_with_length():
    result = ts.upticks(walk(np.arange(100_000) < 50_300))
    # The continuous answer is Phi(0.003 / 0.00158) = 0.971; the cell at 0.5 takes a little.
    assert result.cells == 1601
    assert 0.95 < result.prob_above < 0.971 < 1 - result.prob_below


def test_a_missing_year_is_a_gap():
    y = pd.Series([1, 2, 3, 4, 4], [2000, 2001, 2005, 2006, 2007])
    assert (ts.upticks(y).n, ts.upticks(y, ties="down").n) == (2, 3)


def test_data_that_a_prior_rules_out():
    result = ts.upticks([[1, 2, 3], [1, 2, 1]], Table(GRID == 1))
    assert list(result.status.values) == ["ok", "impossible under a prior"]
    assert_array_equal(result.log_evidence, [0, -np.inf])
