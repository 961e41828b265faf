"""The classical tests against statsmodels, pymannkendall and SciPy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import trendscan as ts


def golden(name):
    cases = json.loads((Path(__file__).parent / "golden" / name).read_text())["cases"]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["id"])


@golden("statsmodels_ols.json")
def test_statsmodels(case):
    result = ts.least_squares(pd.Series(case["y"], case["x"]))
    names = {"standard_error": "slope_se", "p_value": "p", "r_squared": "r2"}
    for name in ("slope", "intercept", "t", *names):
        assert_allclose(result[name], case[names.get(name, name)], rtol=1e-9)
    assert_allclose([result.slope_lower, result.slope_upper], case["slope_ci95"], rtol=1e-9)


@golden("pymannkendall.json")
def test_pymannkendall(case):
    result = ts.mann_kendall(pd.Series(case["y"], case["x"]), "sen")
    names = {"variance": "var_s", "p_value": "p", "tau": "Tau", "sen_slope": "slope"}
    for name in ("s", "z", *names):
        assert_allclose(result[name], case["original_test"][names.get(name, name)], rtol=1e-9)


def test_gaps_ties_and_uneven_times():
    rng = np.random.default_rng(0)
    time = np.cumsum(rng.uniform(0.1, 3, 21))
    y = np.round(rng.normal(size=(21, 4)) + time[:, None] / 10)
    y[rng.random(y.shape) < 0.2] = np.nan
    frame = pd.DataFrame(y, time)
    ranks, lines = ts.mann_kendall(frame, "sen"), ts.least_squares(frame)
    for column in frame:
        series = frame[column].dropna()
        t, values = series.index.values, series.values
        assert ranks.s[column] == np.triu(np.sign(values - values[:, None])).sum()
        assert_allclose(ranks.sen_slope[column], stats.theilslopes(values, t).slope)
        assert_allclose(lines.p_value[column], stats.linregress(t, values).pvalue)


@pytest.mark.parametrize("rounded", [False, True])
def test_sen_by_search(monkeypatch, rounded):
    rng, time = np.random.default_rng(1), np.arange(31)
    y = rng.normal(size=31) + time / 10
    y = np.round(y) if rounded else y
    y[3] = np.nan  # 435 pairs: an odd number, so the median is one of the slopes
    monkeypatch.setattr("trendscan.analyses.sen.LONGEST", 0)
    expected = stats.theilslopes(np.delete(y, 3), np.delete(time, 3)).slope
    assert_allclose(ts.mann_kendall(y, "sen").sen_slope, expected, rtol=1e-8)


def test_an_exact_line():
    time = [0, 1, 10, 11, 30, 31]
    line = ts.least_squares(pd.Series(time, time))
    assert line.status == "exact fit"
    assert_allclose([line.slope, line.r_squared, line.p_value], [1, 1, 0], atol=1e-12)
    assert ts.mann_kendall(pd.Series(time, time), "sen").sen_slope == 1
