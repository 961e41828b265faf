"""`segments` against the enumeration of every cutting, with dense covariances."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special

import dense
import trendscan as ts
from trendscan.analyses.segments import integral

TIME = np.delete(np.arange(2000, 2016), [4, 11])
VALUES = np.random.default_rng(1).normal(size=14) + 4 * (TIME > 2007) + 0.5 * (TIME - 2000) % 3


def cuttings(count, shortest):
    yield (0, count)
    for last in range(shortest, count - shortest + 1):
        yield from ((*earlier, count) for earlier in cuttings(last, shortest))


def enumerated(time, values, shortest, expected, own):
    """The docs' model: each cutting and its log posterior mass."""
    count, values = len(values), values - values.mean()
    squares = np.sort((np.diff(values) - np.median(np.diff(values))) ** 2)
    rough = squares[: int(0.9 * (count - 1))].mean() / 1.246
    angles, weights = special.roots_sh_legendre(40)
    rhos, weights = np.sin(np.pi / 2 * angles), weights * np.cos(np.pi / 2 * angles)
    weights *= np.pi / 2

    # The common variance has the prior 1 / variance, on a fine even grid of its logarithm.
    precisions = np.exp(np.arange(-18, 8, 0.1))[:, None, None]

    def segment(start, stop, noises):
        """ln evidence [precision, noise]. The record's first two times are a step apart."""
        t, y, size = time[start:stop], values[start:stop], stop - start
        variances = rough / (1 - noises[:, 0, 1])
        g, rise = (4 * values.var() / variances)[:, None, None], np.interp(t, t[[0, -1]], [-1, 1])
        level = noises[:, start:stop, start:stop] + g
        both = np.stack([level, level + g * np.outer(rise, rise)])
        form = np.linalg.inv(both) @ y @ y
        fit = (size * np.log(precisions) - precisions * form) / 2
        if own:
            fit = special.gammaln(1 + size / 2) + np.log(variances)
            fit = (fit - (1 + size / 2) * np.log(variances + form / 2))[None]
        return special.logsumexp(fit - np.linalg.slogdet(both)[1] / 2, 1, 0.5)

    ar1 = rhos[:, None, None] ** dense.lags(time)
    ends = [(a, b) for a in range(count) for b in range(a + shortest, count + 1)]
    table = {pair: segment(*pair, ar1) for pair in ends}
    arma, chances = map(np.array, zip(*dense.default_noises(time, 60, 30), strict=True))
    listed, log_odds = (
        list(cuttings(count, shortest)),
        np.log(expected / (count - 2 * shortest + 1)),
    )
    log_masses = [
        special.logsumexp(sum(table[ends] for ends in itertools.pairwise(one)), b=weights)
        + (len(one) - 2) * log_odds
        for one in listed
    ]
    log_masses[0] = np.log(10) + special.logsumexp(segment(0, count, arma), b=chances)
    return listed, special.softmax(log_masses)


@pytest.mark.parametrize("variance", ["common", pytest.param("segment", marks=pytest.mark.slow)])
def test_the_posterior_is_that_of_every_cutting(variance):
    y, priors = pd.Series(VALUES, TIME), [0.3, 5]
    result = ts.segments(y, priors, variance=variance, min_segment=2, outliers="keep")
    for expected in priors:
        found = result.sel(expected_changes=expected)
        listed, chances = enumerated(TIME, VALUES, 2, expected, variance == "segment")
        changes = np.array([len(one) - 2 for one in listed])
        at = [
            sum(p for p, one in zip(chances, listed, strict=True) if k in one[1:])
            for k in range(14)
        ]
        assert_allclose(found.changes_posterior, np.bincount(changes, chances), atol=1e-4)
        assert_allclose(found.change_probability, at, atol=1e-4)
        odds = np.bincount(changes, (expected / 11) ** changes * np.where(changes, 1, 10))
        assert_allclose(found.changes_prior, odds / odds.sum())
        best = listed[np.where(changes == found.changes.item(), chances, 0).argmax()]
        assert found.segment_start.dropna("segment_number").values.tolist() == [*TIME[[*best[:-1]]]]


def test_units_origins_and_the_batch_change_nothing():
    settings = {"min_segment": 2, "outliers": "keep"}
    plain = ts.segments(pd.Series(VALUES, TIME), **settings)
    moved = ts.segments(pd.Series(1e3 - 1e-4 * VALUES, 7 * TIME - 1), **settings)
    assert_allclose(moved.change_probability, plain.change_probability, atol=1e-7)
    assert_allclose(moved.segment_rate, -1e-4 / 7 * plain.segment_rate, rtol=1e-6)
    batch = pd.DataFrame({"a": VALUES, "b": np.r_[VALUES[:0:-1], np.nan], "c": 1.0}, TIME)
    together = ts.segments(batch, **settings)
    assert_allclose(together.fit.sel(series="a"), plain.fit)
    assert together.status.values.tolist() == ["ok", "ok", "constant"]
    assert together.segment.sel(series="b")[-1] == -1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape": "levels"}, "did you mean 'level'"),
        ({"min_segment": 8}, "too short"),
        ({"expected_changes": 0}, "expected_changes is 0"),
        ({"precision": "float32"}, "float32"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ts.InputError, match=message):
        ts.segments(VALUES, **settings)


@pytest.mark.slow
def test_the_quick_integral_finds_a_second_peak(monkeypatch):
    """Against the fine rule of short records, which equals the enumeration above."""
    rng, time = np.random.default_rng(2), np.arange(45)
    noise = signal.lfilter([0.44], [1, -0.9], rng.normal(size=(40, 45)))
    y = noise + rng.uniform(0, 3, (40, 1)) * (time // 5 % 2)
    quick = ts.segments(y, outliers="keep")
    monkeypatch.setattr(integral, "SHORT", 46)
    fine = ts.segments(y, outliers="keep")
    assert {0, 8} <= set(fine.changes.values)
    assert_allclose(quick.changes_posterior, fine.changes_posterior, atol=0.01)
    assert_allclose(quick.rho, fine.rho, atol=0.02)


@pytest.mark.slow
def test_a_line_in_slow_noise_gets_the_interval_that_compare_gives():
    """Their priors differ a little. In AR(1) noise the interval is a tenth narrower."""
    rng = np.random.default_rng(3)
    slow = signal.lfilter([0.44], [1, -0.9], rng.normal(size=(40, 145)))[:, 100:]
    y = slow + rng.normal(size=slow.shape) + 0.1 * np.arange(45)
    found = ts.segments(y, outliers="keep").isel(segment_number=0)
    line = ts.compare(y, "linear", extras="trend", outliers="keep")
    width = found.segment_rate_upper - found.segment_rate_lower
    assert_allclose((width / (line.trend_upper - line.trend_lower)).median(), 1, atol=0.05)
