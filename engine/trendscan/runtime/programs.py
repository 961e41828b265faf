"""Compiles kernels and calls them, leaving the caller's JAX settings as they were."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from trendscan.runtime import program_cache
from trendscan.runtime.job import Loop
from trendscan.runtime.tuning import GPU_TILES_IN_FLIGHT
from trendscan.special import FOR_GPU

CPU_COMPILER_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Tiles already fill the cores; splitting each operation further only adds hand-offs.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,small-while-loop-hoisting",
}

_compiled: dict[tuple, Any] = {}
_memories: dict[tuple, int] = {}
_steps: dict[tuple, int] = {}
_locks: dict[tuple, Any] = {}
_laps: list[list["Lap"]] = []
_places: dict[Any, threading.Semaphore] = {}


@contextmanager
def jax_settings(precision: str) -> Iterator[None]:
    """The settings that kernels assume. They hold for this thread only."""
    with (
        jax.enable_x64(precision == "float64"),
        jax.default_matmul_precision("highest"),  # GPUs would round float32 products to TF32
        jax.threefry_partitionable(True),  # a short draw is then the start of a longer one
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),  # NaN marks a gap
        jax.debug_infs(False),
    ):
        yield


@dataclass(frozen=True)
class Program:
    """A kernel with its static arguments. It can be sent to another process."""

    kernel: Callable[..., dict[str, Any]]
    static: tuple[tuple[str, Any], ...]
    precision: str
    optimised: bool = True
    loop: Loop | None = None

    def __call__(self, inputs: dict[str, Any], device: Any) -> dict[str, np.ndarray]:
        leaves, structure = _flattened(inputs)
        compiled = self.compiled(structure, leaves, device)
        with jax_settings(self.precision), _place_on(device):
            if _laps:
                return _timed_call(compiled, leaves, device, self.kernel.__name__)
            outputs = compiled(*leaves)
            return {name: np.asarray(value) for name, value in outputs.items()}

    def compiled(self, structure: Any, leaves: list[np.ndarray], device: Any) -> Any:
        key = self._key(structure, leaves, device)

        def build() -> Any:
            with jax_settings(self.precision):
                return program_cache.fetch(
                    key, device, partial(self._compile, structure, leaves, device)
                )

        return _once(_compiled, key, build)

    def memory(self, inputs: dict[str, Any], device: Any) -> int:
        """The bytes of its temporaries and outputs, as the compiler reports them."""
        leaves, structure = _flattened(inputs)

        def reported() -> int:
            sizes = self.compiled(structure, leaves, device).memory_analysis()
            return sizes.temp_size_in_bytes + sizes.output_size_in_bytes

        return _once(_memories, self._key(structure, leaves, device), reported)

    def steps(self, inputs: dict[str, Any]) -> int:
        """The turns of loops that it would take in sequence on a GPU."""
        leaves, structure = _flattened(inputs)

        def counted() -> int:
            with jax_settings(self.precision):
                return _turns(jax.make_jaxpr(self.flat(structure, True))(*leaves).jaxpr)

        return _once(_steps, self._key(structure, leaves, None), counted)

    def _key(self, structure: Any, leaves: list[np.ndarray], device: Any) -> tuple:
        return self, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves), device

    def flat(self, structure: Any, for_gpu: bool) -> Callable[..., dict[str, Any]]:
        """The kernel as a function of its input leaves."""
        kernel = partial(self.kernel, **dict(self.static))
        kernel = partial(_in_tiles, kernel, self.loop) if self.loop else kernel

        def traced(*leaves: Any) -> dict[str, Any]:
            token = FOR_GPU.set(for_gpu)
            try:
                return kernel(**structure.unflatten(leaves))
            finally:
                FOR_GPU.reset(token)

        return traced

    def _compile(self, structure: Any, leaves: list[np.ndarray], device: Any) -> Any:
        placement = jax.sharding.make_single_device_sharding(device)
        kernel = self.flat(structure, device.platform != "cpu")
        lowered = jax.jit(kernel, in_shardings=placement, out_shardings=placement).lower(*leaves)
        if device.platform == "cpu":
            effort: dict[str, Any] = {} if self.optimised else {"xla_backend_optimization_level": 0}
            # The options only add speed, and XLA may drop any of them.
            with suppress(jax.errors.JaxRuntimeError):
                return lowered.compile({**CPU_COMPILER_OPTIONS, **effort})
        return lowered.compile()


class Lap(NamedTuple):
    """One call of a program. `shape` is its largest input's."""

    kernel: str
    shape: tuple[int, ...]
    transfer_seconds: float
    kernel_seconds: float


@contextmanager
def timed_programs() -> Iterator[list[Lap]]:
    """Record every call within the block, waiting for the device between its parts."""
    _laps.append([])
    try:
        yield _laps[-1]
    finally:
        _laps.pop()


def _timed_call(compiled: Any, leaves: list, device: Any, name: str) -> dict[str, np.ndarray]:
    start = time.perf_counter()
    given = jax.block_until_ready(jax.device_put(leaves, device))
    arrived = time.perf_counter()
    outputs = jax.block_until_ready(compiled(*given))
    working = time.perf_counter() - arrived
    found = {name: np.asarray(value) for name, value in outputs.items()}
    shape = max(leaves, key=np.size).shape
    _laps[-1].append(Lap(name, shape, time.perf_counter() - start - working, working))
    return found


def _flattened(inputs: dict[str, Any]) -> tuple[list[np.ndarray], Any]:
    leaves, structure = jax.tree.flatten(inputs)
    return [np.asarray(leaf) for leaf in leaves], structure


def _once(known: dict[tuple, Any], key: tuple, find: Callable[[], Any]) -> Any:
    if key not in known:
        with _locks.setdefault(key, threading.RLock()):
            if key not in known:
                known[key] = find()
    return known[key]


def _place_on(device: Any) -> AbstractContextManager:
    """However many threads have tiles for a GPU, only a few hold its memory."""
    if device.platform == "cpu":
        return nullcontext()
    return _places.setdefault(device, threading.Semaphore(GPU_TILES_IN_FLIGHT))


def _turns(jaxpr: Any) -> int:
    total = 0
    for equation in jaxpr.eqns:
        given = equation.params
        inner = sum(map(_turns, jaxprs_in_params(given)))
        if equation.primitive.name == "scan":
            inner = given["length"] * inner + given["length"] // max(given["unroll"], 1)
        total += inner
    return total


def _in_tiles(
    kernel: Callable[..., dict[str, Any]], loop: Loop, inputs: dict[str, Any], tiles: Any
) -> dict[str, Any]:
    """The outputs of a task's first so many `tiles`, followed by padding."""
    leaves, structure = jax.tree.flatten(inputs)

    @jax.jit  # so that it is traced once for both its uses
    def tile(number: Any) -> dict[str, Any]:
        cut = [
            leaf
            if axis is None
            else jax.lax.dynamic_slice_in_dim(
                leaf, number * loop.tile_length, loop.tile_length, axis
            )
            for leaf, axis in zip(leaves, loop.positions, strict=True)
        ]
        return kernel(**jax.tree.unflatten(structure, cut))

    def write(number: Any, outputs: dict[str, Any]) -> dict[str, Any]:
        return jax.tree.map(lambda whole, one: whole.at[number].set(one), outputs, tile(number))

    blank = jax.tree.map(
        lambda one: jnp.zeros((loop.tiles, *one.shape), one.dtype), jax.eval_shape(tile, tiles)
    )
    outputs = jax.lax.fori_loop(jnp.zeros_like(tiles), tiles, write, blank)
    return jax.tree.map(lambda whole: jax.lax.collapse(whole, 0, 2), outputs)


def compilations() -> int:
    """How many programs this process has compiled or loaded."""
    return len(_compiled)
