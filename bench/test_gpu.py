"""On a GPU: trendscan there and on the CPU, and the same algorithms in PyTorch.

Skipped without one. BENCH_TORCH_DEVICE=cpu checks the PyTorch code's answers on any machine.
"""

import os
from functools import partial

import numpy as np
import pytest

import baselines
from test_drift import agree
from test_upticks import inputs_of, ours
from trendscan.workflows import workloads

torch = pytest.importorskip("torch")
DEVICE = os.environ.get("BENCH_TORCH_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(
    DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs an NVIDIA GPU"
)
WORKLOADS = {"sweep": partial(workloads.sweep, 8192), "drift": partial(workloads.drift, 4096)}


def on_device(array):
    return torch.as_tensor(array, dtype=torch.float64, device=DEVICE)


def torch_sweep(priors, ups):
    """One row for each distinct count, matrix products over the priors, and rows copied out."""
    counts, which = np.unique(ups.sum(1), return_inverse=True)
    grid, prior, rises = on_device(baselines.GRID), on_device(priors).T, on_device(counts)[:, None]
    log_likelihood = torch.xlogy(rises, grid) + torch.xlogy(ups.shape[1] - rises, 1 - grid)
    peak = log_likelihood.amax(1, keepdim=True)
    likelihood = (log_likelihood - peak).exp()
    total = likelihood @ prior
    above, below, mean, square = (
        (likelihood * weight) @ prior / total for weight in (grid > 0.5, grid < 0.5, grid, grid**2)
    )
    tables = above, below, mean, (square - mean**2).sqrt(), total.log() + peak
    return [table.cpu().numpy()[which] for table in tables]


def torch_drift(widths, rises):
    """Every width and series at once, as one batched matrix product a step."""
    kernels, grid = on_device(baselines.walk_kernels(widths)), on_device(baselines.GRID)
    state = on_device(np.full(101, 1 / 101)).expand(len(widths), len(rises), 101)
    log_evidence = 0
    for marks in on_device(rises.T):
        state = state * torch.where(marks[:, None] > 0, grid, 1 - grid)
        total = state.sum(2, keepdim=True)
        log_evidence, state = log_evidence + total.log(), (state / total) @ kernels
    return log_evidence[..., 0].T.cpu().numpy()


@pytest.mark.parametrize("name", WORKLOADS)
def test_trendscan(timed, name):
    call = partial(WORKLOADS[name]().call, device=DEVICE)
    assert (timed(f"{name} on {DEVICE}", call).status == "ok").all()


@pytest.mark.parametrize("name", WORKLOADS)
def test_all_cpu_cores(timed, name):
    call = partial(WORKLOADS[name]().call, device="cpu")
    assert (timed(f"{name} on {DEVICE}", call, 3).status == "ok").all()


def test_torch_sweep(timed):
    workload = WORKLOADS["sweep"]()
    found = timed(f"sweep on {DEVICE}", partial(torch_sweep, *inputs_of(workload)))
    np.testing.assert_allclose(ours(workload, "log_evidence"), found[4], rtol=1e-9)


def test_torch_drift(timed):
    workload = WORKLOADS["drift"]()
    rises, widths = workload.given.values()
    agree(workload, timed(f"drift on {DEVICE}", partial(torch_drift, widths, rises), 2), 0.01)
