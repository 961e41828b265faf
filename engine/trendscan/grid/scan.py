"""The sequential grid update.

    belief[t] = likelihood(y[t] | cell) * move(belief[t - 1])

Run forwards from a prior, `belief[t]` is p(cell, y[:t+1]). Run backwards from ones with the
transposed move, it is p(y[t:] | cell), and one product then gives the evidence under every
prior. The scan sees only log-likelihoods and a move, and is written for one series: `vmap` adds
series, priors and hyperparameters.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.grid.arithmetic import Arithmetic, Belief


def scan(
    arithmetic: Arithmetic,
    log_start: Array,
    steps: Any,
    log_likelihood: Callable[[Any], Array],
    move: Callable[[Array, Any], Array] = lambda mass, step: mass,
    watch: Callable[[Any, Belief, Belief, Any], tuple[Any, Any]] = lambda *_: (None, None),
    tally: Any = None,
    reverse: bool = False,
) -> tuple[Belief, Any, Any]:
    """Absorb `steps`, a pytree with time first, one at a time.

    `watch(tally, predicted, updated, step)` returns a new running tally and something to record.

    Returns:
        The last belief, the last tally, and the records over time.
    """

    def update(carry: tuple[Belief, Any], step: Any) -> tuple[tuple[Belief, Any], Any]:
        belief = arithmetic.rescaled(carry[0])
        predicted = Belief(move(belief.mass, step), belief.log_scale)
        updated = arithmetic.absorb(predicted, log_likelihood(step))
        tally, record = watch(carry[1], predicted, updated, step)
        return (updated, tally), record

    start = Belief(arithmetic.encode(log_start), jnp.zeros((), log_start.dtype))
    (last, tally), records = jax.lax.scan(update, (start, tally), steps, reverse=reverse)
    return last, tally, records
