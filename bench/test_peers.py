"""The classical tests beside pymannkendall, SciPy and statsmodels, and sweeps of priors."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import trendscan as ts
from trendscan.priors import Beta, Normal
from trendscan.workflows.workloads import series

mk, sm = pytest.importorskip("pymannkendall"), pytest.importorskip("statsmodels.api")
SIZES = {"standard": (10_000, 164), "other": (7001, 211)}
TIMED = 40  # series for the slow peers


def glsar(row):
    model = sm.GLSAR(row, sm.add_constant(np.arange(len(row))), 1)
    return model.iterative_fit(200, 1e-12).tvalues[1]


TESTS = {
    "Hamed-Rao": (ts.hamed_rao, "z", lambda row: mk.hamed_rao_modification_test(row).z),
    "pre-whitened": (ts.prewhitened, "z", lambda row: mk.pre_whitening_modification_test(row).z),
    "seasonal": (
        partial(ts.seasonal_mann_kendall, period=12),
        "z",
        lambda y: mk.seasonal_test(y).z,
    ),
    "GLS": (ts.gls, "t", glsar),
    "Sen's interval": (
        partial(ts.mann_kendall, extras="interval"),
        "sen_slope_lower",
        lambda row: stats.theilslopes(row).low_slope,
    ),
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", TESTS)
class TestClassical:
    def test_trendscan(self, timed, name, size):
        ours, answer, _ = TESTS[name]
        assert timed(f"{name}, {size}", partial(ours, series(*SIZES[size])), 3)[answer].count()

    def test_peer(self, timed, name, size):
        (ours, answer, theirs), values = TESTS[name], series(*SIZES[size])[:TIMED]
        scale = SIZES[size][0] / TIMED
        found = timed(f"{name}, {size}", lambda: [*map(theirs, values)], 3, scale)
        np.testing.assert_allclose(ours(values)[answer], found, 1e-8)


PRIORS = {
    "rho": lambda x: {"rho": Beta(1 + 9 * x, 2)},
    "phi": lambda x: {"noise": ts.noise.ARMA(Beta(1 + 9 * x, 2))},
    "change": lambda x: {"change_prior": Normal(20 + 120 * x, 10)},
    "odds": lambda x: {"models": {"constant": 1 + x, "linear": 1, "hinge": 1, "step": 1}},
}


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("name", PRIORS)
class TestSweeps:
    def test_one_prior_in_trendscan(self, timed, name, count):
        call = partial(ts.compare, series(count), **PRIORS[name](0.5))
        assert (timed(f"{name} priors, {count} series", call).status == "ok").all()

    def test_a_thousand(self, timed, name, count):
        call = partial(ts.compare, series(count), **PRIORS[name](np.linspace(0, 1, 1000)))
        assert (timed(f"{name} priors, {count} series", call).status == "ok").all()
