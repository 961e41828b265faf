"""One study on several devices, on a cluster and across a kill. The reference is a plain run."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import trendscan as ts
from trendscan.runtime import execute

Y = np.random.default_rng(0).poisson(2, (24, 10)).astype(float)
COUNTS = ts.likelihoods.Poisson([1, 2, 3, 4])


def surface(**options):
    source, detector = ts.simulate.Trend([0.1, 0.2]), ts.detectors.MannKendall()
    return ts.power(source, detector, [8, 12], 4000, tile=64, **options)


def evidence(y=Y, **options):
    return ts.track(y, COUNTS, ts.transitions.RandomWalk("rate", [0.5, 1]), tile=2, **options)


def in_subprocess(code, **environment):
    preamble = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    command = [sys.executable, "-c", f"{preamble}from test_scale import *\n{code}"]
    return subprocess.run(command, env=os.environ | environment, timeout=300).returncode


@pytest.mark.slow
def test_four_devices(tmp_path):
    code = f"""
from trendscan.runtime import programs
np.savez({str(tmp_path / "found")!r}, surface().power, evidence().log_evidence)
assert len({{key[-1] for key in programs._compiled}}) == 4
assert evidence(device="cpu:2").device == "cpu" and evidence().device == "4 x cpu"
"""
    assert in_subprocess(code, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu") == 0
    with np.load(tmp_path / "found.npz") as found:
        assert np.array_equal(found["arr_0"], surface().power)
        np.testing.assert_allclose(found["arr_1"], evidence().log_evidence, 1e-12)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_kill_then_resume(tmp_path, monkeypatch):
    code = f"""
from trendscan.runtime.checkpoint import Checkpoint
save = Checkpoint.save
def save_then_die(self, *given):
    save(self, *given)
    if len(list(self.folder.glob("*.npz"))) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
Checkpoint.save = save_then_die
surface(checkpoint={str(tmp_path)!r}, threads=1)
"""
    assert in_subprocess(code) == -signal.SIGKILL
    tasks, run_task = [], execute._run_task
    monkeypatch.setattr(execute, "_run_task", lambda *given: tasks.append(1) or run_task(*given))
    xr.testing.assert_identical(surface(checkpoint=tmp_path), surface())
    assert 0 < len(tasks) == len(list(tmp_path.glob("*.npz"))) - 5


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker(tmp_path, monkeypatch, request):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path / "scratch",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        watchdog = threading.Timer(180, client.close)  # a stuck cluster then fails the test
        request.addfinalizer(watchdog.cancel)
        watchdog.start()
        victims, take = [*client.run(os.getpid).values()][:1], execute._Merger.take

        def kill_a_worker_first(*given):
            if victims:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))
            take(*given)

        monkeypatch.setattr(execute._Merger, "take", kill_a_worker_first)
        xr.testing.assert_equal(surface(executor=client), surface())
        assert not victims
        found = evidence(executor=client, checkpoint=tmp_path / "kept")
        xr.testing.assert_allclose(found, evidence(), rtol=1e-12)
        own = (ts.simulate.Trend(), lambda time, values: values[-1] > values[0], 5, 100)
        xr.testing.assert_equal(ts.power(*own, executor=client), ts.power(*own))
        with pytest.raises(ts.InputError, match="device"):
            surface(executor=client, device="cpu:99")


def test_a_dask_cube_is_read_a_chunk_at_a_time():
    pytest.importorskip("dask.array")
    cube, sizes = xr.DataArray(Y.reshape(4, 6, 10), dims=("lat", "lon", "time")), []
    lazy = cube.chunk(lat=2, lon=3)
    read = lazy.data.map_blocks(lambda a: sizes.append(a.size) or a, meta=np.empty((0, 0, 0)))
    xr.testing.assert_allclose(evidence(lazy.copy(data=read)), evidence(cube), rtol=1e-12)
    assert sizes == [60] * 4
    by_time = cube.transpose("time", ...).chunk(time=3)
    xr.testing.assert_allclose(evidence(by_time), evidence(cube), rtol=1e-12)
