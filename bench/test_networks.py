"""`segments` beside Rbeast, and `pool` beside statsmodels' mixed model."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import trendscan as ts
from trendscan.workflows import workloads

CUTTINGS = {"standard": {}, "other": {"count": 333, "length": 171}}
NETWORKS = {"30 x 50": (30, 50), "80 x 60": (80, 60), "150 x 70": (150, 70)}


@pytest.mark.parametrize("size", CUTTINGS)
class TestSegments:
    def test_trendscan(self, timed, size):
        result = timed(f"segments, {size}", workloads.segments(**CUTTINGS[size]).call, 3)
        assert (result.status == "ok").all()

    def test_rbeast(self, timed, size):
        rbeast = pytest.importorskip("Rbeast")
        values = workloads.segments(**CUTTINGS[size]).given["values"]

        def work():
            return [rbeast.beast(row, season="none", quiet=True) for row in values[:8]]

        # Another model, fitted by MCMC: only the time is comparable.
        assert len(timed(f"segments, {size}", work, 3, len(values) / 8)) == 8


def network(stations, years):
    """Records of half the years or more, with a shared year effect."""
    rng, time = np.random.default_rng(0), np.arange(years)
    y = rng.normal(-0.2, 0.05, (stations, 1)) * time + rng.normal(0, 8, (stations, 1))
    y += rng.normal(0, 5, years) + rng.normal(0, 4, (stations, years))
    lengths = rng.integers(years // 2, years + 1, (stations, 1))
    starts = rng.integers(0, years - lengths + 1)
    return np.where((time >= starts) & (time < starts + lengths), y, np.nan)


@pytest.mark.parametrize("size", NETWORKS)
class TestPool:
    def test_trendscan(self, timed, size):
        assert timed(f"pool, {size}", partial(ts.pool, network(*NETWORKS[size]))).trend < 0

    @pytest.mark.filterwarnings("ignore")
    def test_statsmodels(self, timed, size):
        formula = pytest.importorskip("statsmodels.formula.api")
        y = network(*NETWORKS[size])
        station, year = np.nonzero(~np.isnan(y))
        table = pd.DataFrame({"y": y[station, year], "station": station, "year": year, "all": 0})
        table["decades"] = (year - year.mean()) / 10
        effects = {
            "level": "0 + C(station)",
            "slope": "0 + C(station):decades",
            "shared": "0 + C(year)",
        }

        def work():
            return formula.mixedlm("y ~ decades", table, groups="all", vc_formula=effects).fit()

        theirs = timed(f"pool, {size}", work, 1)
        assert abs(10 * ts.pool(y).trend - theirs.params["decades"]) < theirs.bse["decades"] / 2


def test_a_large_network_in_trendscan(timed):
    assert timed("pool, 1000 x 100", partial(ts.pool, network(1000, 100)), 3).trend < 0
