"""The sweep and emergence workloads."""

import numpy as np
import pytest
from scipy import stats

import baselines
from trendscan.workflows import workloads

SWEEPS = {"standard": {}, "other": {"count": 3001, "side": 23, "length": 117}}
EMERGENCES = {"standard": {}, "other": {"count": 700, "side": 21, "length": 230}}


def inputs_of(workload):
    prior = workload.given["prior"]
    edges = np.arange(102) / 100 - 0.005
    z = -np.abs((edges[:-1] + 0.005 - prior.mean[:, None, None]) / prior.sd[:, None])
    half = 0.005 / prior.sd[:, None]
    masses = (stats.norm.cdf(z + half) - stats.norm.cdf(z - half)).reshape(-1, 101)
    return masses / masses.sum(1, keepdims=True), np.diff(workload.given["values"]) > 0


def ours(workload, name):
    return workload.call()[name].values.reshape(len(workload.given["values"]), -1)


@pytest.mark.parametrize("size", SWEEPS)
class TestSweep:
    def test_trendscan(self, timed, size):
        result = timed(f"sweep, {size}", workloads.sweep(**SWEEPS[size]).call, 15)
        assert (result.status == "ok").all()

    def test_numba_recursion(self, timed, size):
        workload = workloads.sweep(**SWEEPS[size])
        priors, ups = inputs_of(workload)
        final, _ = timed(f"sweep, {size}", lambda: baselines.recursion(priors, ups, 0.95), 2)
        np.testing.assert_allclose(1 - ours(workload, "prob_below"), final, atol=1e-9)

    def test_counts_and_blas(self, timed, size):
        workload = workloads.sweep(**SWEEPS[size])
        priors, ups = inputs_of(workload)
        found = timed(f"sweep, {size}", lambda: baselines.counts_and_blas(priors, ups), 15)
        np.testing.assert_allclose(ours(workload, "log_evidence"), found[3], rtol=1e-9)


@pytest.mark.parametrize("size", EMERGENCES)
class TestEmergence:
    def test_trendscan(self, timed, size):
        result = timed(f"emergence, {size}", workloads.emergence(**EMERGENCES[size]).call, 15)
        assert (result.status == "ok").all()

    def test_numba_recursion(self, timed, size):
        workload = workloads.emergence(**EMERGENCES[size])
        priors, ups = inputs_of(workload)
        _, first = timed(f"emergence, {size}", lambda: baselines.recursion(priors, ups, 0.95), 3)
        expected = np.where(first < 0, np.nan, first + 1)
        np.testing.assert_array_equal(ours(workload, "first_detection"), expected)
