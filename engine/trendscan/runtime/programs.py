"""Compiles kernels and calls them, leaving the caller's JAX settings as they were."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from trendscan.runtime import program_cache
from trendscan.runtime.job import Loop

CPU_COMPILER_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Tiles already fill the cores; splitting each operation further only adds hand-offs.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,small-while-loop-hoisting",
}

_compiled: dict[tuple, Any] = {}
_locks: dict[tuple, threading.Lock] = {}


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
        leaves, structure = jax.tree.flatten(inputs)
        leaves = [np.asarray(leaf) for leaf in leaves]
        key = (self, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves), device)
        with jax_settings(self.precision):
            if key not in _compiled:
                with _locks.setdefault(key, threading.Lock()):
                    if key not in _compiled:
                        build = partial(self._compile, structure, leaves, device)
                        _compiled[key] = program_cache.fetch(key, device, build)
            outputs = _compiled[key](*leaves)
        return {name: np.asarray(value) for name, value in outputs.items()}

    def flat(self, structure: Any) -> Callable[..., dict[str, Any]]:
        """The kernel as a function of its input leaves."""
        kernel = partial(self.kernel, **dict(self.static))
        kernel = partial(_in_tiles, kernel, self.loop) if self.loop else kernel
        return lambda *leaves: kernel(**structure.unflatten(leaves))

    def _compile(self, structure: Any, leaves: list[np.ndarray], device: Any) -> Any:
        placement = jax.sharding.make_single_device_sharding(device)
        jitted = jax.jit(self.flat(structure), in_shardings=placement, out_shardings=placement)
        lowered = jitted.lower(*leaves)
        if device.platform == "cpu":
            effort: dict[str, Any] = {} if self.optimised else {"xla_backend_optimization_level": 0}
            # The options only add speed, and XLA may drop any of them.
            with suppress(jax.errors.JaxRuntimeError):
                return lowered.compile({**CPU_COMPILER_OPTIONS, **effort})
        return lowered.compile()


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
