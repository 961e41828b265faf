"""Kernels that draw series and test them on the device, keeping only counts or extremes."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.record import Prefixes
from trendscan.sampling.draws import Process, Setting
from trendscan.spec import Numbers
from trendscan.special import each
from trendscan.study.analysis import Statistic


class Trial(NamedTuple):
    process: Process
    statistic: Statistic
    prefixes: Prefixes
    observed: Numbers  # where the prefixes' times fall among those drawn
    key: Numbers
    replicates: int  # in all; the last tile runs past it


def _tester(trial: Trial, replicates: Array, length: int) -> Callable[[Setting], Array]:
    shocks = trial.process.draw_shocks(trial.key, replicates, length)

    def test(setting: Setting) -> Float[Array, "length replicate"]:
        values = trial.process.series(shocks, setting)[trial.observed]
        found = trial.statistic.at_lengths(values, trial.prefixes, setting)
        # A series that rounding has made constant has no statistic, and is no detection.
        return jnp.where((replicates < trial.replicates) & ~jnp.isnan(found), found, -jnp.inf)

    return test


def statistics(trial: Trial, settings: Setting, replicates: Array, length: int) -> dict[str, Array]:
    """Kernel: the statistic [setting, length, replicate]."""
    return {"statistic": each(_tester(trial, replicates, length), settings)}


def detections(
    trial: Trial,
    settings: Setting,
    thresholds: Float[Array, "setting rule length"],
    replicates: Array,
    length: int,
    stopping: bool,
) -> dict[str, Array]:
    """Kernel: counts [setting, rule, length] of replicates `detected`, or `stopped` by then."""
    test = _tester(trial, replicates, length)

    def count(current: tuple[Setting, Array]) -> dict[str, Array]:
        passed = test(current[0]) > current[1][..., None]
        counts = {"detected": passed.sum(2, jnp.int32)}
        if stopping:
            looks = jnp.arange(passed.shape[1])[:, None]
            first = jnp.where(passed, looks, len(looks)).min(1, keepdims=True)
            counts["stopped"] = (first <= looks).sum(2, jnp.int32)
        return counts

    return each(count, (settings, thresholds))
