"""The maximum of a log evidence over a few hyperparameters, between bounds.

BFGS inside a trust region (Nocedal and Wright 2006, chapters 4 and 6). A walk's evidence has small
jumps where its kernel changes form, which defeat a line search; here a step that loses is refused.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

MAX_STEPS = 60
FIRST_RADIUS, MAX_RADIUS = 1.0, 2.5
SMALLEST_GAIN = 1e-6
LEVEL = 0.01  # a gradient above this is no maximum, whatever the curvature suggests

Position = Float[Array, " coordinate"]


class Point(NamedTuple):
    position: Position
    height: Array
    gradient: Position
    inverse_curvature: Array


class Ascent(NamedTuple):
    best: Point
    radius: Array
    proposal: Position
    gain: Array  # that the proposal promises
    steps: Array


def _steepest(gradient: Position) -> Array:
    """The inverse curvature that sends every coordinate uphill as far as the radius allows."""
    return jnp.diag(MAX_RADIUS / jnp.maximum(jnp.abs(gradient), SMALLEST_GAIN))


def _inverse_curvature(before: Point, position: Position, gradient: Position) -> Array:
    moved, fall = position - before.position, before.gradient - gradient
    bend = moved @ fall
    turn = jnp.eye(len(moved)) - jnp.outer(moved, fall) / bend
    updated = turn @ before.inverse_curvature @ turn.T + jnp.outer(moved, moved) / bend
    return jnp.where(bend > 0, updated, _steepest(gradient))


def ascend(
    function: Callable[[Position], Array], start: Position, floor: Position, ceiling: Position
) -> Position:
    """Climb from `start` to a local maximum."""

    def propose(point: Point, inverse_curvature: Array, radius: Array) -> tuple[Array, Array]:
        position, _, gradient, _ = point
        free = jnp.where(gradient > 0, position < ceiling, position > floor)
        wanted = free * (inverse_curvature @ (free * gradient))
        wanted *= radius / jnp.maximum(jnp.abs(wanted).max(), radius)
        proposal = jnp.clip(position + wanted, floor, ceiling)
        return proposal, gradient @ (proposal - position)

    def step(state: Ascent) -> Ascent:
        best, radius, position, _, steps = state
        gradient, height = jax.jacfwd(lambda at: (function(at),) * 2, has_aux=True)(position)
        gradient, better = jnp.nan_to_num(gradient), height >= best.height
        size = jnp.abs(position - best.position).max()
        radius = jnp.where(better, jnp.clip(2 * size, radius, MAX_RADIUS), size / 3)
        found = Point(position, height, gradient, _inverse_curvature(best, position, gradient))
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), found, best)
        _, gain = propose(best, best.inverse_curvature, radius)
        _, steepest_gain = propose(best, _steepest(best.gradient), radius)
        stalled = ~(gain > SMALLEST_GAIN) & (steepest_gain > LEVEL * radius)
        curvature = jnp.where(stalled, _steepest(best.gradient), best.inverse_curvature)
        return Ascent(best, radius, *propose(best, curvature, radius), steps + 1)

    def unfinished(state: Ascent) -> Array:
        return (state.gain > SMALLEST_GAIN) & (state.steps < MAX_STEPS)

    start, zero = jnp.clip(start, floor, ceiling), jnp.zeros((), start.dtype)
    nowhere = Point(start, zero - jnp.inf, 0 * start, jnp.eye(len(start)))
    first = Ascent(nowhere, zero + FIRST_RADIUS, start, zero + jnp.inf, zero)
    return jax.lax.while_loop(unfinished, step, first).best.position
