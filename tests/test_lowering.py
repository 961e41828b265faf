"""Every kernel lowers for CUDA, without a GPU.

Each public call runs with its programs exported instead of compiled, and gets halves and ones back.
"""

import ast
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import trendscan as ts
from made_up import made_up
from trendscan import detectors as dt
from trendscan import transitions as tr
from trendscan.analyses.track import passes
from trendscan.runtime import options, programs
from trendscan.runtime.programs import Program, jax_settings

pytestmark = pytest.mark.slow

Y = pd.Series([1.0, 3, 2, 2, 5, 4, 7, 6, 9, 8, 9, 12], [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12])
GRID, WALK = ts.likelihoods.Gaussian(np.arange(12), [1, 2, 3]), tr.RandomWalk("mean", [0.1, 0.2])
MOVES = tr.Together(tr.Reset(0.1), tr.Drift("mean", 1), tr.CauchyWalk("sd", 1))
DETECTORS = [
    dt.BayesFactor(),
    dt.BayesFactor(model="any", outliers="aside"),
    dt.Upticks(),
    dt.MannKendall(),
]
DETECTORS += [dt.LeastSquares(), dt.KnownNoise(), dt.HamedRao(), dt.Prewhitened(), dt.Pettitt()]
DETECTORS += [dt.GLS(), dt.SeasonalMannKendall(period=2)]


def every_analysis(**run):
    ts.track(Y, GRID, WALK, {"mean": ts.priors.Normal([1, 2], 3)}, **run)
    ts.track(Y, GRID, tr.ChangePoint(), extras="smoothed", **run)
    ts.track(Y, GRID, MOVES, extras=["predictive", "best", "state"], **run)
    source = ts.simulate.Trend([0, 1], dof=4, rounding=1)
    ts.power(source, dict(enumerate(DETECTORS)), [10, 12], 16, extras="stopping", **run)
    ts.power(ts.simulate.Bernoulli(0.6), dt.Surge(), 12, 16, **run)
    for method in ("block", "ar"):
        ts.simulate.Bootstrap(Y, method, model="linear").sample(**run)
    ts.upticks(Y, ts.priors.Beta(2, 2), extras=["posterior", "interval", "history"], **run)
    ts.upticks(Y, extras="first_detection", **run)
    ts.compare(Y, **run)
    ts.check_fit(Y, **run)
    ts.forecast(Y, 14, threshold=10, noise=ts.noise.LongMemory(), **run)
    ts.compare(np.sin(np.arange(2500.0)), "linear", noise=ts.noise.AR2(), **run)
    months = pd.Series(np.sin(np.arange(30.0)), pd.date_range("2000", periods=30, freq="MS"))
    ts.compare(months, "linear", frequency="native", **run)
    ts.evidence(Y, "hinge", ts.priors.Conjugate(), **run)
    ts.compare(Y, extras=["change_point", "fit", "rate", "rho", "trend", "change_size"], **run)
    ts.slope(Y, ts.priors.Normal(0, 1), **run)
    ts.evidence(Y, "constant", ts.priors.Box(5, 5, 2, 1), **run)
    ts.least_squares(Y, **run)
    for analysis in ("upticks", "slope", "compare", "evidence"):
        ts.sensitivity(Y, analysis, None, ts.simulate.Trend(), 4, powers=(), **run)
    ts.sensitivity(Y, "evidence", ts.priors.Box(), ts.simulate.Trend(), 4, powers=(), **run)
    ts.mann_kendall(Y, "interval", **run)
    ts.gls(Y, **run)
    ts.seasonal_mann_kendall(Y, 2, **run)
    ts.slope(Y, extras="bounds", **run)
    ts.compare(Y, "step", ts.priors.Beta([1, 2], 1), **run)
    ts.simulate.Bootstrap(Y, model="linear", noise=ts.noise.AR1()).sample(**run)
    ts.simulate.Counts(3).sample(8, **run)
    ts.compare(Y, "linear", covariates=np.cos(np.arange(12)), **run)
    if run["precision"] == "float64":
        ts.segments(Y, **run)
        ts.pool(np.random.default_rng(0).normal(size=(4, 12)), **run)


def declared_kernels():
    return {
        node.name
        for path in Path(ts.__file__).parent.rglob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef) and (ast.get_docstring(node) or "")[:7] == "Kernel:"
    }


@pytest.mark.parametrize("precision", ["float64", pytest.param("float32", marks=pytest.mark.long)])
def test_kernels_lower_for_cuda(precision, monkeypatch):
    lowered, run = {}, Program.__call__

    def export(program, inputs, device):
        leaves, structure = jax.tree.flatten(inputs)
        leaves = [np.asarray(leaf) for leaf in leaves]
        key = (program, structure, tuple(leaf.shape for leaf in leaves))
        if key not in lowered:
            with jax_settings(program.precision):
                jitted = jax.jit(program.flat(structure, True))
                lowered[key] = jax.export.export(jitted, platforms=["cuda"])(*leaves)
        if program.kernel.__module__.endswith("network"):  # whose outputs the host factorises
            return run(program, inputs, device)
        return made_up(program, lowered[key].out_tree.unflatten(lowered[key].out_avals))

    monkeypatch.setattr(Program, "__call__", export)
    monkeypatch.setattr(Program, "memory", lambda *_: 2**27)
    monkeypatch.setattr(passes, "WORTH_BANDING", 0)
    monkeypatch.setattr(options, "describe_hardware", lambda _: options.Hardware("", 2**27, False))
    with np.errstate(all="ignore"):
        every_analysis(precision=precision, device="cpu")  # named, so that no job is moved
    for (program, *_), exported in lowered.items():
        name, text = program.kernel.__name__, exported.mlir_module()
        assert "callback" not in text, name
        floats = {a.dtype.name for a in exported.out_avals if a.dtype.kind == "f"}
        assert floats <= {program.precision}, name
        for product in re.findall(r"stablehlo\.(?:dot_general|convolution).*", text):
            assert "f32" not in product or "HIGHEST" in product, name
    missed = declared_kernels() - {program.kernel.__name__ for program, *_ in lowered}
    assert precision == "float32" or not missed, f"add calls that reach {missed} to every_analysis"


def test_the_forms_that_a_gpu_takes_give_the_cpus_numbers(monkeypatch):
    """Their loops are unrolled or mapped at once. Here they run on the CPU."""
    y = np.random.default_rng(0).normal(size=(3, 13))

    def answers():
        source = ts.simulate.Trend([0, 0.3], rho=0.4)
        return [
            ts.compare(y, ["hinge", "smooth"], outliers="keep").log_bayes_factor,
            ts.compare(y, "step", noise=ts.noise.AR1(), outliers="keep").log_bayes_factor,
            ts.mann_kendall(y, "interval")[["z", "sen_slope", "sen_slope_lower"]].to_dataarray(),
            ts.power(source, dt.HamedRao(), [10, 13], 100).power,
            ts.upticks(y, threshold=0.7, extras="first_detection").first_detection,
        ]

    expected, flat = answers(), Program.flat
    monkeypatch.setattr(programs, "_compiled", {})
    monkeypatch.setattr(Program, "flat", lambda self, structure, _: flat(self, structure, True))
    monkeypatch.setattr(options, "describe_hardware", lambda _: options.Hardware("", 2**27, False))
    for found, on_cpu in zip(answers(), expected, strict=True):
        np.testing.assert_allclose(found, on_cpu, 1e-10)
