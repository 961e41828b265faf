"""Dask-backed cubes on a cluster. The reference is the same cube in memory."""

import uuid
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import trendscan as ts
from trendscan.series import chunks

distributed = pytest.importorskip("distributed")
pytest.importorskip("zarr")
QUICK = {"noise": ts.noise.AR1(), "models": ("constant", "linear")}


def cube(time, lat=5, lon=7):
    shape = (len(time), lat, lon)
    values = np.random.default_rng(0).normal(size=shape).cumsum(0)
    values[:, 0, 0] = values[: len(time) // 3, 1] = np.nan
    coords = {"time": time, "lat": np.linspace(-60, 60, lat), "lon": np.arange(lon)}
    return xr.DataArray(values, coords, ("time", "lat", "lon"), attrs={"units": "K"})


def months(count):
    return pd.date_range("1950", periods=count, freq="MS")


def counted(lazy, folder):
    """Leaves a file in `folder` for each reading of a chunk, in whichever process."""

    def read(chunk):
        (folder / uuid.uuid4().hex).touch()
        return chunk

    return lazy.copy(data=lazy.data.map_blocks(read, meta=np.empty((0, 0, 0))))


def assert_same(found, expected):
    found = found.compute()
    xr.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    assert (found.attrs, dict(found.dtypes)) == (expected.attrs, dict(expected.dtypes))


@pytest.fixture(scope="module")
def client():
    with distributed.Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        yield client


def test_a_cube_chunked_in_time_is_read_once_without_a_cluster(tmp_path):
    import dask

    y = cube(np.arange(30))
    with dask.config.set({"array.chunk-size": "2kB"}):
        lazy = counted(y.chunk(time=5), tmp_path)
        assert chunks.whole_in_time(lazy.transpose(..., "time").data).npartitions > 1
        assert_same(ts.least_squares(lazy), ts.least_squares(y))
    assert len(list(tmp_path.iterdir())) == 6


def test_zarr_replaces_only_a_result(tmp_path):
    y, path = cube(np.arange(30)), tmp_path / "result.zarr"
    for result in (ts.least_squares(y[:, 2, 2]), ts.least_squares(y.stack(cell=("lat", "lon")))):
        ts.save(result, path)
        xr.testing.assert_identical(ts.open_result(path), result)
    (path / "data.csv").touch()
    with pytest.raises(ts.InputError, match="replace the input"):
        ts.save(result, path, inputs=[path / "data.csv"])
    y.rename("t").to_zarr(tmp_path / "data.zarr", zarr_format=2)
    with pytest.raises(ts.InputError, match="did not write"):
        ts.save(result, tmp_path / "data.zarr")


@pytest.mark.slow
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("time", [np.arange(1950, 1980), months(360)], ids=["years", "months"])
def test_workers_read_each_chunk_once(client, tmp_path, time, lazy):
    y = cube(time)
    given = counted(y.chunk(time=len(time) // 3, lat=3), tmp_path)
    found = ts.least_squares(given, executor=client, lazy=lazy)
    assert bool(found.chunks) == lazy
    assert_same(found, ts.least_squares(y))
    assert len(list(tmp_path.iterdir())) == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        pytest.param(partial(ts.analyse, **QUICK), marks=pytest.mark.long),
        partial(ts.upticks, prior=ts.priors.Normal([0.4, 0.6], [0.1, 0.2]), extras="posterior"),
    ],
    ids=["analyse", "upticks"],
)
def test_a_lazy_result_is_saved_as_the_same(client, tmp_path, call):
    y = cube(np.arange(1950, 1980))
    found = call(y.chunk(lon=2), executor=client, lazy=True)
    assert all(one.chunks for one in found.values() if "lat" in one.dims)
    ts.save(found, tmp_path / "result.zarr")
    assert_same(ts.open_result(tmp_path / "result.zarr"), call(y))


@pytest.mark.slow
def test_a_workers_error_names_the_cause(client):
    y = cube(np.arange(30))
    y[3, 3, 3] = np.inf
    with pytest.raises(ts.InputError, match="infinite value"):
        ts.least_squares(y.chunk(lon=2), executor=client, lazy=True)


@pytest.mark.slow
def test_a_cube_goes_to_zarr_without_passing_through_the_client(client, tmp_path, monkeypatch):
    from distributed.comm import tcp

    y, moved = cube(months(480), 60, 60), []
    y.rename("t").to_zarr(
        tmp_path / "cube.zarr", zarr_format=2, encoding={"t": {"chunks": (480, 20, 30)}}
    )

    # A local scheduler shares this process, so its own traffic is counted too.
    async def received(frames, **options):
        moved.extend(memoryview(frame).nbytes for frame in frames)
        return await from_frames(frames, **options)

    from_frames = tcp.from_frames
    monkeypatch.setattr(tcp, "from_frames", received)
    given = ts.load(tmp_path / "cube.zarr", chunks={})
    ts.save(ts.least_squares(given, executor=client, lazy=True), tmp_path / "result.zarr")
    assert 0 < sum(moved) < 0.05 * y.nbytes
    expected = ts.least_squares(ts.load(tmp_path / "cube.zarr")).slope
    np.testing.assert_allclose(ts.open_result(tmp_path / "result.zarr").slope, expected, 1e-9)
