"""The sequential grid update.

    belief[t] = likelihood(y[t] | cell) * move(belief[t - 1])

Run forwards from a prior, `belief[t]` is p(cell, y[:t+1]). Run backwards from ones with the
transposed move, it is p(y[t:] | cell), and one product then gives the evidence under every
prior. The scan sees only log-likelihoods and a move, and is written for one series: `vmap` adds
series, priors and hyperparameters.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, PyTree

from trendscan.grid.arithmetic import Arithmetic, Belief

RESCALE_EVERY = 8


class Scanned(NamedTuple):
    """Attributes:
    last: The belief after the last step.
    best_case: The start's and each step's greatest log value, summed. No cell can exceed it.
    records: What `watch` returned at each step.
    measured: The sum of what `measure` returned.
    """

    last: Belief
    best_case: Array
    records: PyTree
    measured: Array


def scan(
    arithmetic: Arithmetic,
    log_start: Array,
    steps: Any,
    likelihood: Callable[[Any], Belief],
    move: Callable[[Array, Any], Array] = lambda mass, step: mass,
    watch: Callable[[Belief, Belief, Any], Any] = lambda predicted, updated, step: None,
    measure: Callable[[Array], Any] = lambda mass: 0,
    reverse: bool = False,
) -> Scanned:
    """Absorb `steps`, a pytree with time first, one at a time.

    `likelihood` gives a step's `arithmetic.belief`. `watch` sees the belief before and after each
    observation, and `measure` sees the masses whenever they have been rescaled.
    """
    length = len(jax.tree.leaves(steps)[0])
    run = math.gcd(length, RESCALE_EVERY)

    def update(carry: tuple[Belief, Array], step: Any) -> tuple[tuple[Belief, Array], Any]:
        (mass, log_scale), best_case = carry
        predicted, observed = Belief(move(mass, step), log_scale), likelihood(step)
        updated = Belief(
            arithmetic.times(predicted.mass, observed.mass), log_scale + observed.log_scale
        )
        return (updated, best_case + observed.log_scale), watch(predicted, updated, step)

    def update_run(carry: tuple[Belief, Array, Any], steps: Any) -> tuple[tuple, Any]:
        (belief, best_case), records = jax.lax.scan(update, carry[:2], steps, reverse=reverse)
        belief = arithmetic.rescaled(belief)
        return (belief, best_case, carry[2] + measure(belief.mass)), records

    start = arithmetic.belief(log_start)
    runs = jax.tree.map(lambda a: a.reshape(-1, run, *a.shape[1:]), steps)
    carry = (start, start.log_scale, 0 * measure(start.mass))
    (last, best_case, measured), records = jax.lax.scan(update_run, carry, runs, reverse=reverse)
    return Scanned(
        last, best_case, jax.tree.map(lambda a: a.reshape(length, *a.shape[2:]), records), measured
    )
