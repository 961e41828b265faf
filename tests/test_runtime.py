"""Options, refusals and checkpoints, in this process. The reference is always a plain run."""

import errno
import sys
import threading
from concurrent.futures import CancelledError

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import trendscan as ts
from trendscan.atomic import replacing
from trendscan.runtime import program_cache, programs
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Job, Reduction, add
from trendscan.runtime.options import Runtime
from trendscan.runtime.programs import Program
from trendscan.runtime.threads import concurrently

Y = np.random.default_rng(0).poisson(2, (8, 10)).astype(float)
RATES = np.array([1.0, 2, 3, 4])


def study(y=Y, likelihood=None, **options):
    return ts.track(y, likelihood or ts.likelihoods.Poisson(RATES), tile=1, **options)


@pytest.fixture
def tiles(monkeypatch):
    """A list that gains an entry for each tile computed."""
    computed, call = [], Program.__call__
    monkeypatch.setattr(Program, "__call__", lambda *given: computed.append(1) or call(*given))
    return computed


def products(a, b):
    return {"product": a[:, None] * b, "nothing": jnp.zeros((len(a), len(b), 0))}


def sums(a, b):
    return {"sum": a * jnp.where(b < 7, b, 0).sum()}


def test_tiles_gather_and_reduce():
    inputs, axes = {"a": Along("a", np.arange(5)), "b": Along("b", range(7))}, {"a": 5, "b": 7}
    runtime = Runtime(tile=3, threads=3)
    found = run(Job(products, axes, inputs), runtime)["product"]
    assert np.array_equal(found, np.outer(range(5), range(7)))
    found = run(Job(sums, axes, inputs, reduction=Reduction("b", add)), runtime)["sum"]
    assert np.array_equal(found, 21 * np.arange(5))


def test_joined_tiles_need_fewer_calls_and_give_the_same(tiles):
    a, b = np.arange(75.0), np.arange(6.0)
    inputs = {"a": Along("a", a), "b": Along("b", b)}
    job = Job(products, {"a": 75, "b": 6}, inputs, widest={"a": 4, "b": 4})
    assert np.array_equal(run(job, Runtime(threads=2))["product"], np.outer(a, b))
    assert len(tiles) == 3 * 2  # 19 x 2 tiles, eight to a call along the first axis


def test_an_error_stops_concurrent_jobs():
    started, stopped = threading.Event(), []
    job = Job(products, {"a": 1, "b": 1}, {"a": np.ones(1), "b": np.ones(1)})

    def fail():
        started.wait(60)
        raise ts.InputError("first")

    def endless():
        started.set()
        with pytest.raises(CancelledError):
            for _ in range(10**6):
                run(job, Runtime())
        stopped.append(True)

    with pytest.raises(ts.InputError, match="first"):
        list(concurrently([fail, endless]))
    assert stopped


def test_a_truncated_file_costs_only_its_own_work(tmp_path, tiles):
    expected = study(checkpoint=tmp_path)
    files = sorted(tmp_path.glob("*.npz"))
    assert len(files) == len(tiles) == 8
    for file, size in zip([*files, tmp_path / "study.json"][-4:], (0, 3, 300, 9), strict=True):
        file.write_bytes(file.read_bytes()[:size])
    xr.testing.assert_identical(study(checkpoint=tmp_path), expected)
    assert len(tiles) == 8 + 3


def test_a_full_disk_loses_no_finished_work(tmp_path, tiles, monkeypatch):
    save, room = np.savez, iter(range(5))

    def filling(file, **arrays):
        if next(room, None) is None:
            file.write(b"PK")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(file, **arrays)

    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="No space"):
        patch.setattr(np, "savez", filling)
        first = study(checkpoint=tmp_path)
    assert len(list(tmp_path.iterdir())) == 1 + 5
    xr.testing.assert_identical(study(checkpoint=tmp_path), first)
    assert len(tiles) == 8 + 3


def exponential(factor):
    return ts.likelihoods.Custom(lambda y, k: jnp.log(k * factor) - k * factor * y, k=RATES)


@pytest.mark.parametrize(
    "variant",
    [
        lambda k: {"y": Y + k},
        lambda k: {"likelihood": ts.likelihoods.Poisson(RATES + k)},
        lambda k: {"likelihood": exponential(1 + k * 1e-9)},
        lambda k: {"likelihood": exponential(np.array([1, 1, 1, 1 + k]))},
        lambda k: {"state": study(Y + k, extras="state")},
    ],
    ids=["data", "grid", "closure", "closure array", "state"],
)
def test_another_studys_checkpoint_is_refused(tmp_path, variant):
    first = study(**variant(0), checkpoint=tmp_path)
    xr.testing.assert_identical(study(**variant(0), checkpoint=tmp_path), first)
    with pytest.raises(ts.InputError, match="another study"):
        study(**variant(1), checkpoint=tmp_path)


def test_jobs_with_equal_numbers_keep_their_own_files(tmp_path):
    detectors = {"t": ts.detectors.LeastSquares(), "kendall": ts.detectors.MannKendall()}
    arguments = (ts.simulate.Trend(0.2), detectors, 10, 500, 0, 0.2)
    xr.testing.assert_identical(ts.power(*arguments, checkpoint=tmp_path), ts.power(*arguments))


def test_a_refused_call_does_not_claim_the_folder(tmp_path):
    with pytest.raises(ts.InputError, match="smoothed"):
        study(extras="smooth", checkpoint=tmp_path)
    xr.testing.assert_identical(study(checkpoint=tmp_path), study())
    (tmp_path / "study.json").write_text("someone else's")
    with pytest.raises(ts.InputError, match="another study"):
        study(checkpoint=tmp_path)


def test_too_large_a_result_is_refused_before_any_work(tiles):
    with pytest.raises(ts.InputError, match=r"GB.*in parts"):
        ts.simulate.Trend().sample(10**5, 10**9)
    with pytest.raises(ts.InputError, match=r"GB.*fewer extras"):
        rates = ts.likelihoods.Poisson(np.arange(10**6))
        ts.track(np.ones((1000, 2000)), rates, extras="smoothed")
    assert not tiles


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU is present")
def test_an_absent_gpu_is_an_error():
    with pytest.raises(ts.InputError, match="cannot start one"):
        study(device="gpu")


@pytest.mark.parametrize(
    "options",
    [
        {"device": "cpu:99"},
        {"device": "abacus"},
        {"precision": "float16"},
        {"threads": 0},
        {"executor": "dask"},
        {"checkpoint": 3},
        {"checkpoint": __file__},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ts.InputError, match=next(iter(options))):
        study(**options)


def test_the_callers_jax_settings_neither_matter_nor_change():
    expected, before = study(threads=1), dict(jax.config.values)
    with jax.numpy_rank_promotion("raise"), jax.debug_nans(True), jax.debug_infs(True):
        single = study(precision="float32", threads=1)
        assert jax.config.jax_debug_nans
    assert dict(jax.config.values) == before and jnp.ones(1).dtype == np.float32
    assert (expected.log_evidence.dtype, single.log_evidence.dtype) == (np.float64, np.float32)
    np.testing.assert_allclose(single.log_evidence, expected.log_evidence, 1e-5)


def test_threads_may_write_one_file_at_once(tmp_path):
    both_open = threading.Barrier(2, timeout=10)

    def write():
        with replacing(tmp_path / "kept") as draft:
            both_open.wait()
            draft.write_bytes(b"work")

    list(concurrently([write, write]))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"work"]


def test_a_full_program_cache_drops_only_programs(tmp_path, monkeypatch):
    monkeypatch.setattr(program_cache, "MAX_BYTES", 0)
    (tmp_path / "notes.txt").write_text("mine")
    program_cache._store(tmp_path / ("a" * 64), b"program")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_checkpoint_of_another_version_is_refused(tmp_path, monkeypatch):
    study(checkpoint=tmp_path)
    monkeypatch.setattr("trendscan.study.study.__version__", "9.9")
    with pytest.raises(ts.InputError, match="version"):
        study(checkpoint=tmp_path)


def test_analyses_survive_a_removed_xla_option_and_a_removed_jax_module(tmp_path, monkeypatch):
    expected = study()
    monkeypatch.setattr(programs, "_compiled", {})
    monkeypatch.setitem(programs.CPU_COMPILER_OPTIONS, "xla_removed_long_ago", True)
    monkeypatch.setitem(sys.modules, "jax.experimental.serialize_executable", None)
    monkeypatch.setenv("TRENDSCAN_CACHE", str(tmp_path))
    xr.testing.assert_allclose(study(), expected)
    assert programs.compilations() and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_python_calls_keep_programs_but_none_with_a_users_part(tmp_path, monkeypatch):
    class LongMemory(ts.noise.LongMemory):
        pass

    monkeypatch.setenv("TRENDSCAN_CACHE", str(tmp_path))
    monkeypatch.setattr(programs, "_compiled", {})
    y, settings = np.sin(np.arange(20.0)), {"models": ("constant", "linear"), "outliers": "keep"}
    ts.compare(y, noise=LongMemory(0.7), **settings)
    assert not list(tmp_path.iterdir())
    ts.compare(y, noise=ts.noise.LongMemory(0.7), **settings)
    assert list(tmp_path.iterdir())
