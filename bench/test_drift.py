"""The drift workloads. bayesloop is timed on a few series, and scaled to the whole."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import baselines
import trendscan as ts
from trendscan.workflows import workloads

LINES = {"standard": {}, "other": {"count": 380, "settings": 19, "length": 121}}
PLANES = {"standard": {}, "other": {"count": 11, "settings": 21, "length": 230}}


def agree(workload, theirs, spacing):
    """Below 0.7 cells the baselines' walks spread too slowly, so those widths are left out."""
    resolved = workload.given["widths"] > 0.7 * spacing
    ours = workload.call().log_evidence.values[: len(theirs)]
    np.testing.assert_allclose(ours[:, resolved], np.asarray(theirs)[:, resolved], rtol=1e-9)


def bayesloop_evidence(series, model, target, widths):
    bl = pytest.importorskip("bayesloop")
    found = []
    for values in series:
        study = bl.HyperStudy(silent=True)
        study.load_data(values, silent=True)
        study.set(model(bl), bl.tm.GaussianRandomWalk("width", widths, target=target), silent=True)
        study.fit(evidence_only=True, silent=True)
        found.append(study.log_evidence_list)
    return found


def bernoulli(bl):
    return bl.om.Bernoulli("p", baselines.GRID, prior=None)


@pytest.mark.parametrize("size", LINES)
class TestDrift:
    def test_trendscan(self, timed, size):
        result = timed(f"drift, {size}", workloads.drift(**LINES[size]).call, 40)
        assert (result.status == "ok").all()

    def test_with_1024_priors(self, timed, size):
        call = workloads.drift(**LINES[size]).call
        prior = workloads.sweep(1).given["prior"]
        assert (timed(f"drift, {size}", lambda: call(prior=prior)).status == "ok").all()

    def test_numpy(self, timed, size):
        workload = workloads.drift(**LINES[size])
        rises, widths = workload.given.values()
        agree(workload, timed(f"drift, {size}", lambda: baselines.drift(widths, rises), 3).T, 0.01)

    def test_dynamax(self, timed, size):
        hmm_filter = pytest.importorskip("dynamax.hidden_markov_model").hmm_filter
        workload = workloads.drift(**LINES[size])
        rises, widths = workload.given.values()
        kernels, grid = baselines.walk_kernels(widths), baselines.GRID

        @jax.jit
        def evidence(kernels, rises):
            def one(kernel, marks):
                log_likelihood = jnp.log(jnp.where(marks[:, None] > 0, grid, 1 - grid))
                return hmm_filter(jnp.full(101, 1 / 101), kernel, log_likelihood).marginal_loglik

            # Its quickest arrangement: one width at a time, and every series at once.
            return jax.lax.map(lambda kernel: jax.vmap(one, (None, 0))(kernel, rises), kernels)

        @jax.jit
        def all_at_once(kernels, rises):
            return jax.vmap(lambda kernel: evidence(kernel[None], rises)[0])(kernels)

        with jax.enable_x64():
            forms = [lambda f=f: np.asarray(f(kernels, rises)) for f in (evidence, all_at_once)]
            quickest = min(forms, key=lambda form: baselines.best_time(form)[0])
            theirs = timed(f"drift, {size}", quickest, 15)
        agree(workload, theirs.T, 0.01)

    def test_bayesloop(self, timed, size):
        workload = workloads.drift(**LINES[size])
        rises, widths = workload.given.values()

        def work():
            return bayesloop_evidence(rises[:8], bernoulli, "p", widths)

        agree(workload, timed(f"drift, {size}", work, 3, len(rises) / 8), 0.01)


@pytest.mark.parametrize("size", PLANES)
class TestDrift2D:
    def test_trendscan(self, timed, size):
        result = timed(f"drift 64 x 64, {size}", workloads.drift_2d(**PLANES[size]).call, 20)
        assert (result.status == "ok").all()

    def test_bayesloop(self, timed, size):
        workload = workloads.drift_2d(**PLANES[size])
        values, mean, sd, widths = workload.given.values()

        def work():
            def model(bl):
                return bl.om.Gaussian("mean", mean, "std", sd, prior=None)

            return bayesloop_evidence(values[:3], model, "mean", widths)

        theirs = timed(f"drift 64 x 64, {size}", work, 3, len(values) / 3)
        agree(workload, theirs, mean[1] - mean[0])


class TestOneSeries:
    values = workloads.series(1)[0]

    def test_upticks_trendscan(self, timed):
        assert timed("one series, upticks", lambda: ts.upticks(self.values), 500).n == 163

    def test_bayesloop(self, timed):
        bl = pytest.importorskip("bayesloop")
        study = bl.Study(silent=True)
        study.load_data((np.diff(self.values) > 0) * 1, silent=True)
        study.set(bernoulli(bl), bl.tm.Static(), silent=True)
        timed("one series, upticks", lambda: study.fit(evidence_only=True, silent=True), 500)
        np.testing.assert_allclose(ts.upticks(self.values).log_evidence, study.log_evidence)

    def test_compare_trendscan(self, timed):
        assert timed("one series, compare", lambda: ts.compare(self.values), 500).status == "ok"
