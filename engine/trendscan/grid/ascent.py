"""The maximum of a log evidence over a few log hyperparameters.

BFGS inside a trust region (Nocedal and Wright 2006, chapters 4 and 6). A walk's evidence has small
jumps where its kernel changes form, which defeat a line search; here a step that loses is refused.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

MAX_STEPS = 60
FIRST_RADIUS, MAX_RADIUS = 0.5, 1.5
SMALLEST_GAIN = 1e-6

Position = Float[Array, " coordinate"]


class Ascent(NamedTuple):
    position: Position
    height: Array
    gradient: Position
    inverse_curvature: Array
    radius: Array
    proposal: Position
    steps: Array


def ascend(function: Callable[[Position], Array], start: Position, ceiling: Position) -> Position:
    """Climb from `start`, staying below `ceiling`."""
    identity = jnp.eye(len(start))

    def step(state: Ascent) -> Ascent:
        gradient, height = jax.jacfwd(lambda at: (function(at),) * 2, has_aux=True)(state.proposal)
        gradient = jnp.nan_to_num(gradient)
        gradient = jnp.where((state.proposal >= ceiling) & (gradient > 0), 0, gradient)
        moved, fall = state.proposal - state.position, state.gradient - gradient
        bend, size = moved @ fall, jnp.abs(moved).max()
        turn = identity - jnp.outer(moved, fall) / bend
        updated = turn @ state.inverse_curvature @ turn.T + jnp.outer(moved, moved) / bend
        # Until the surface bends over, each coordinate goes uphill as far as the radius allows.
        bold = jnp.diag(MAX_RADIUS / jnp.maximum(jnp.abs(gradient), SMALLEST_GAIN))
        inverse_curvature = jnp.where(bend > 0, updated, bold)

        better = height >= state.height
        position, height, gradient = jax.tree.map(
            lambda new, old: jnp.where(better, new, old),
            (state.proposal, height, gradient),
            state[:3],
        )
        radius = jnp.where(better, jnp.clip(2 * size, state.radius, MAX_RADIUS), size / 3)
        wanted = inverse_curvature @ gradient
        proposal = position + wanted * jnp.minimum(radius / jnp.abs(wanted).max(), 1)
        proposal = jnp.minimum(proposal, ceiling)
        return Ascent(
            position, height, gradient, inverse_curvature, radius, proposal, state.steps + 1
        )

    def unfinished(state: Ascent) -> Array:
        gain = jnp.abs(state.gradient * (state.proposal - state.position)).sum()
        return (state.steps == 0) | ((gain > SMALLEST_GAIN) & (state.steps < MAX_STEPS))

    start, zero = jnp.minimum(start, ceiling), jnp.zeros((), start.dtype)
    first = Ascent(start, zero - jnp.inf, 0 * start, identity, zero + FIRST_RADIUS, start, zero)
    return jax.lax.while_loop(unfinished, step, first).position
