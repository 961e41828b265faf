"""Cell masses against differences of distribution functions."""

import mpmath as mp
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import reference
import trendscan as ts
from trendscan.grid.cells import cells_around
from trendscan.grid.priors import Prior
from trendscan.priors import Beta, Cauchy, Mixture, Normal, PowerLaw, Table, Uniform
from trendscan.runtime.options import Runtime
from trendscan.study.masses import log_masses
from trendscan.sweeps import Family

GRID = np.arange(101) / 100
EDGES = cells_around(GRID).edges


def masses(prior, edges=EDGES):
    return log_masses(Family.of("prior", prior, Prior), edges, Runtime())


def between(cdf, edges=EDGES):
    return np.diff(cdf(edges)) / (cdf(edges[-1]) - cdf(edges[0]))


@pytest.mark.parametrize(("mean", "sd"), [(0.5, 0.05), (0.1, 0.01), (0.503, 1e-4), (-3, 1e4)])
def test_normal_is_exact_in_both_tails(mean, sd):
    expected = reference.normal_log_mass(GRID, mean, sd)
    assert_allclose(masses(Normal(mean, sd))[0], expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (1, 1), (0.01, 3), (300, 700)])
def test_beta_is_exact_in_both_tails(a, b):
    with mp.workdps(1700):  # the last cell of Beta(300, 700) holds about 1e-1347
        cdf = [mp.betainc(a, b, 0, x, regularized=True) for x in np.clip(EDGES, 0, 1)[::25]]
        expected = [float(mp.log(cell / cdf[-1])) for cell in np.diff(cdf)]
    cells = masses(Beta(a, b))[0][:100].reshape(4, 25)
    found = np.logaddexp.reduce(cells, 1) - np.logaddexp.reduce(cells.ravel())
    assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def test_other_priors():
    cauchy, box = stats.cauchy(0.4, 0.02).cdf, stats.uniform(0.2, 0.333).cdf
    parts = [Cauchy(0.4, 0.02), Uniform(0.2, 0.533), Table(GRID)]
    expected = (between(cauchy) + 2 * between(box) + 5 * GRID / GRID.sum()) / 8
    assert_allclose(np.exp(masses(Mixture(parts, [1, 2, 5]))[0]), expected, rtol=1e-10)
    found = np.exp(masses(PowerLaw([-1, 2]), EDGES + 1))
    assert_allclose(found, [between(np.log, EDGES + 1), between(lambda x: x**3, EDGES + 1)])


def test_a_labelled_sweep_may_hold_integers():
    assert_allclose(masses(Beta(xr.DataArray([2], dims="k"), 3)), masses(Beta(2.0, 3)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal(0.5, -1), "sd is -1"),
        (lambda: Normal([], 1), "mean is empty"),
        (lambda: Normal("0.5", 1), "mean is '0.5'"),
        (lambda: Normal(None, 1), "mean is None"),
        (lambda: Normal(10**400, 1), "mean is 1000"),
        (lambda: Normal(np.array([1j]), 1), "mean is array"),
        (lambda: Normal(np.ones((2, 2)), 1), "2 axes"),
        (lambda: Table([0, 0]), "some above 0"),
        (lambda: Mixture([Normal([0, 1], 1)]), "cannot be swept"),
        (lambda: Mixture([Uniform()], [1, 2]), "one per part"),
        (lambda: masses(Table([1, 2])), "2 masses"),
        (lambda: masses(Uniform(2, 3)), "no mass"),
    ],
)
def test_bad_priors(make, message):
    with pytest.raises(ts.InputError, match=message):
        make()
