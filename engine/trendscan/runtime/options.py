"""Where and how an analysis runs."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypedDict

import jax
import numpy as np

from trendscan.errors import InputError
from trendscan.runtime.checkpoint import Checkpoint
from trendscan.runtime.memory import memory_limit
from trendscan.runtime.tuning import CPU_TILE_BYTES, GPU_TILE_SHARE
from trendscan.spec import choice, whole

if TYPE_CHECKING:
    from distributed import Client

MAX_THREADS = 4096
MEMORY_SHARE = 0.7  # of the host's, for any one thing
_first_user: list[int] = []  # the process that started JAX's threads, which a fork does not copy


class RunOptions(TypedDict, total=False):
    """The options that every analysis takes. Only `precision` changes the numbers.

    Attributes:
        precision: "float64" (the default) or "float32".
        device: "cpu", "gpu", or one device such as "gpu:1". By default, all the devices of
            JAX's default back end, and the CPU for work that would not gain from a GPU.
        threads: Tiles in flight. By default two for each core or GPU.
        tile: An upper limit on a tile's length along every axis.
        executor: A `dask.distributed.Client` that runs the tiles.
        lazy: Whether the result for a Dask-backed batch stays on the executor's workers, as Dask
            arrays, which `ts.save` can write to Zarr from there.
        checkpoint: A folder that keeps finished work, so that a killed study resumes.
        progress: Whether long work shows a bar when standard error is a terminal.
        one_off: Whether this call is the only one of its kind, as on the command line. Small
            jobs are then compiled in about half the time, and run more slowly.
    """

    precision: str
    device: str | None
    threads: int | None
    tile: int | None
    executor: "Client | None"
    lazy: bool
    checkpoint: str | os.PathLike | None
    progress: bool
    one_off: bool


@dataclass(frozen=True)
class Runtime:
    """Checked `RunOptions`, for one call.

    Attributes:
        turns: Counts the call's tiles, so that its jobs together go round the devices.
        used: The names of the hardware that has had work.
    """

    precision: str = "float64"
    device: str | None = None
    threads: int | None = None
    tile: int | None = None
    executor: "Client | None" = None
    lazy: bool = False
    checkpoint: Checkpoint | None = None
    progress: bool = True
    one_off: bool = False
    turns: Iterator[int] = field(default_factory=itertools.count, compare=False, repr=False)
    used: set[str] = field(default_factory=set, compare=False, repr=False)

    def __post_init__(self) -> None:
        if _first_user and _first_user[0] != os.getpid():
            raise InputError(
                "this process was forked after an analysis had run, and JAX would hang in it; use "
                "multiprocessing.get_context('spawn'), or give the whole batch to one call."
            )
        choice("precision", self.precision, ("float64", "float32"))
        for name, most in (("threads", MAX_THREADS), ("tile", 2**40)):
            if getattr(self, name) is not None:
                vars(self)[name] = whole(name, getattr(self, name), 1, most)
        _check_executor(self.executor)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.precision)

    @cached_property
    def hardware(self) -> "Hardware":
        """The devices that run the tiles: the workers', when there is an executor."""
        if self.executor is None:
            return describe_hardware(self.device)
        return self.executor.submit(describe_hardware, self.device, pure=False).result()

    @cached_property
    def on_cpu(self) -> "Runtime":
        return replace(self, device="cpu")

    @property
    def fits_this_cpu(self) -> bool:
        """Whether work may be cut to suit this machine's cores. A checkpoint must suit any."""
        free = self.executor is None and self.checkpoint is None and self.tile is None
        return free and self.hardware.is_cpu

    @property
    def workers(self) -> int:
        """Two for each core or GPU, so that one tile is handed over while another runs."""
        # With an executor, `device` names the workers' hardware, which this machine may lack.
        devices = find_devices(self.device if self.executor is None else "cpu")
        units = max(cores(), len(devices)) if devices[0].platform == "cpu" else len(devices)
        return self.threads or 2 * units

    @property
    def host_workers(self) -> int:
        """For work outside the kernels."""
        return self.threads or 2 * cores()


@dataclass(frozen=True)
class Hardware:
    name: str
    tile_bytes: int
    is_cpu: bool
    devices: int = 1
    has_cpu: bool = True  # which JAX_PLATFORMS can rule out


def _check_executor(executor: Any) -> None:
    if executor is not None and not hasattr(executor, "scheduler_info"):
        raise InputError(f"executor is {executor!r}; give a dask.distributed.Client.")


def client_for_chunks(options: RunOptions) -> "Client | None":
    """The executor, unless there is a checkpoint, which keeps tiles on this machine."""
    _check_executor(options.get("executor"))
    return options.get("executor") if options.get("checkpoint") is None else None


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def find_devices(device: str | None) -> tuple[Any, ...]:
    """The local devices that `device` names. One that is absent is an error."""
    return _find_devices(None if device is None else str(device).lower())


@cache
def _find_devices(device: str | None) -> tuple[Any, ...]:
    _first_user.append(os.getpid())
    if device is None:
        return tuple(jax.local_devices())
    platform, _, index = device.partition(":")
    choice("device", platform, ("cpu", "gpu", "cuda"))
    try:
        found = jax.local_devices(backend=platform)
    except RuntimeError as error:
        raise InputError(
            f"device is {device!r}, but JAX cannot start one ({error}); install trendscan's "
            "'cuda' or 'cuda12' extra on a machine with an NVIDIA GPU, or choose 'cpu'."
        ) from None
    if not index:
        return tuple(found)
    return (found[int(choice("device's number", index, [str(n) for n in range(len(found))]))],)


def describe_hardware(device: str | None) -> Hardware:
    devices = find_devices(device)
    first = devices[0]
    name = first.device_kind if len(devices) == 1 else f"{len(devices)} x {first.device_kind}"
    if first.platform == "cpu":
        return Hardware(name, CPU_TILE_BYTES, True)
    memory = (first.memory_stats() or {}).get("bytes_limit", 2**33)
    has_cpu = "cpu" in (jax.config.values["jax_platforms"] or "cpu")
    return Hardware(name, memory // GPU_TILE_SHARE, False, len(devices), has_cpu)


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse at once something that would not fit."""
    if size >= 2**28 and size > MEMORY_SHARE * (memory := memory_limit()):
        raise InputError(
            f"{what} would take {size / 1e9:,.1f} GB, and there are {memory / 1e9:,.1f}; {remedy}"
        )
