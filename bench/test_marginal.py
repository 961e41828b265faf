"""The box, compare, power and Mann-Kendall workloads. Slow peers are timed on a few series."""

import numpy as np
import pytest

import baselines
from trendscan.workflows import workloads

BOXES = {"standard": {}, "other": {"count": 700, "side": 21, "length": 75}}
COMPARISONS = {"standard": {"count": 4096}, "other": {"count": 5003, "length": 97}}
POWERS = {"standard": {}, "other": {"count": 23_000, "slopes": 5, "longest": 80}}
KENDALLS = {"standard": {}, "other": {"count": 7001, "length": 211}}


@pytest.mark.parametrize("size", BOXES)
class TestBox:
    def test_trendscan(self, timed, size):
        assert (timed(f"box, {size}", workloads.box(**BOXES[size]).call).status == "ok").all()

    def test_scipy(self, timed, size):
        workload = workloads.box(**BOXES[size])
        values, prior = workload.given.values()
        arguments = (values, prior.centre, prior.gamma, prior.alpha, prior.lam)
        theirs = timed(f"box, {size}", lambda: baselines.box(*arguments), 3)
        np.testing.assert_allclose(workload.call().log_evidence, theirs, rtol=1e-8)


@pytest.mark.parametrize("size", COMPARISONS)
class TestCompare:
    def test_trendscan(self, timed, size):
        result = timed(f"compare, {size}", workloads.compare(**COMPARISONS[size]).call)
        assert (result.status == "ok").all()

    def test_with_gaps(self, timed, size):
        call = workloads.compare(**COMPARISONS[size], missing=0.1).call
        assert (timed(f"compare, {size}", call).status == "ok").all()

    def test_numba(self, timed, size):
        workload = workloads.compare(**COMPARISONS[size])
        values = workload.given["values"]
        compare = baselines.make_compare(values.shape[1])
        theirs = timed(f"compare, {size}", lambda: compare(values), 3)
        # The baseline interpolates its Bayes factors linearly in a table.
        np.testing.assert_allclose(workload.call().log_bayes_factor[:, 1:], theirs.T, atol=1e-3)

    @pytest.mark.parametrize("missing", [0, 0.1])
    def test_default(self, timed, size, missing):
        call = workloads.compare_default(**COMPARISONS[size], missing=missing).call
        group = f"compare, {size}{', with gaps' * bool(missing)}"
        assert (timed(group, call, 3).status == "ok").all()

    def test_sarimax(self, timed, size):
        sarimax = pytest.importorskip("statsmodels.tsa.statespace.sarimax")
        values = workloads.compare(**COMPARISONS[size]).given["values"]

        def work():
            time = np.arange(values.shape[1])
            models = (sarimax.SARIMAX(row, time, (1, 0, 1), trend="c") for row in values[:8])
            return [model.fit(disp=False) for model in models]

        # One model, by maximum likelihood: only the time is comparable.
        assert len(timed(f"compare, {size}", work, 3, len(values) / 8)) == 8

    def test_rbeast(self, timed, size):
        rbeast = pytest.importorskip("Rbeast")
        values = workloads.compare(**COMPARISONS[size]).given["values"]

        def work():
            return [rbeast.beast(row, season="none", quiet=True) for row in values[:8]]

        # Another model, fitted by MCMC: only the time is comparable.
        assert len(timed(f"compare, {size}", work, 3, len(values) / 8)) == 8


@pytest.mark.parametrize("size", POWERS)
class TestPower:
    def test_trendscan(self, timed, size):
        assert timed(f"power, {size}", workloads.power(**POWERS[size]).call).power.max() > 0.9

    def test_numba(self, timed, size):
        workload = workloads.power(**POWERS[size])
        source, lengths, replicates = workload.given.values()
        power = baselines.make_power(lengths)
        theirs = timed(f"power, {size}", lambda: power(source.slope, source.rho, replicates, 0), 3)
        ours = workload.call().power.transpose("rho", "slope", "n")
        np.testing.assert_allclose(ours, theirs, atol=4 * np.sqrt(0.5 / replicates))  # other draws


@pytest.mark.parametrize("size", KENDALLS)
class TestMannKendall:
    def test_trendscan(self, timed, size):
        result = timed(f"Mann-Kendall, {size}", workloads.mann_kendall(**KENDALLS[size]).call)
        assert (result.status == "ok").all()

    def test_with_sen(self, timed, size):
        call = workloads.mann_kendall(**KENDALLS[size]).call
        assert "sen_slope" in timed(f"Mann-Kendall, {size}", lambda: call(extras="sen"))

    def test_pymannkendall(self, timed, size):
        test = pytest.importorskip("pymannkendall").original_test
        workload = workloads.mann_kendall(**KENDALLS[size])
        values = workload.given["values"]

        def work():
            return [test(row) for row in values[:100]]

        theirs = timed(f"Mann-Kendall, {size}", work, 3, len(values) / 100)
        ours = workload.call(extras="sen").isel(series=slice(100))
        np.testing.assert_allclose(
            [ours.z, ours.sen_slope], np.array([(t.z, t.slope) for t in theirs]).T
        )
