"""Limits on memory and size, forks, and how work is placed on GPUs, which are pretended here."""

import multiprocessing
import os
import warnings

import numpy as np
import pytest

import trendscan as ts
from trendscan.cli.cluster import gpu_share
from trendscan.runtime import memory, options, placement
from trendscan.runtime.job import Along, Job
from trendscan.runtime.programs import Program
from trendscan.special import autoregressive
from trendscan.workflows.expressions import evaluate

Y = np.random.default_rng(0).normal(size=(2, 20))
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


@on_posix
@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, membership, file):
    (tmp_path / file).parent.mkdir(parents=True)
    for name, text in ((file, "1000000\n"), ("memory.max", "max\n"), ("own", membership)):
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "own")
    assert memory.memory_limit() == 1_000_000


@on_posix
def test_a_slurm_jobs_limit_counts(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    with pytest.raises(ts.InputError, match=r"there are 0\.4"):
        ts.simulate.Trend().sample(100, 10**6)


def test_an_expression_is_limited_as_a_whole():
    with pytest.raises(ts.InputError, match="values in all"):
        evaluate("scale", ",".join(["range(0, 1000000)"] * 4000))


def test_values_that_would_overflow_get_a_status():
    found = ts.least_squares(Y * [[1], [1e307]])
    assert found.status.values.tolist() == ["ok", "too large"]


@on_posix
def test_a_forked_child_is_told_why_it_cannot_run():
    ts.least_squares(Y)
    with warnings.catch_warnings(action="ignore"):  # JAX's and Python's own, about forking
        pool = multiprocessing.get_context("fork").Pool(1)
    with pool, pytest.raises(ts.InputError, match="forked"):
        pool.apply_async(ts.least_squares, [Y]).get(60)


def test_workers_get_their_own_cards_or_a_share():
    def shares(workers, cards):
        return [tuple(gpu_share(n, workers, list(cards)).values()) for n in range(workers)]

    assert shares(2, "0123") == [("0,2", "0.7500"), ("1,3", "0.7500")]
    assert shares(3, "57") == [("5", "0.3750"), ("7", "0.7500"), ("5", "0.3750")]


def scanned(values):
    return {"last": autoregressive(values.T, values[:, 0], values[0, 0])[-1]}


def job(series, length):
    values = np.broadcast_to(0.0, (series, length))
    return Job(scanned, {"series": series}, {"values": Along("series", values)}, {}, length)


@pytest.fixture
def gpu(monkeypatch):
    describe, card = options.describe_hardware, options.Hardware("card", 2**24, False)
    monkeypatch.setattr(options, "describe_hardware", lambda d: describe(d) if d == "cpu" else card)


@pytest.mark.usefixtures("gpu")
def test_small_or_sequential_work_stays_on_the_cpu_unless_a_device_is_named():
    jobs = job(10**6, 100), job(10, 100), job(1000, 100_000)
    for device, on_cpu in ((None, [False, True, True]), ("gpu", [False] * 3)):
        runtime = options.Runtime(device=device)
        assert [placement.placed(one, runtime).hardware.is_cpu for one in jobs] == on_cpu


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("misjudged", [1 / 30, 1, 100])
def test_tiles_follow_the_compilers_report(monkeypatch, misjudged):
    monkeypatch.setattr(Program, "memory", lambda _, given, __: misjudged * given["values"].nbytes)
    tiling = placement.tiled(job(10**6, 100), options.Runtime())
    assert 2**22 <= misjudged * 800 * tiling.shape["series"] <= 2**25
