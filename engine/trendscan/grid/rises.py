"""Kernels of the up-tick model: each change is a rise with chance p.

The order of the changes does not affect the final posterior, so final answers give the scan
each series pooled into one observation, (rises, falls). A history gives it every change.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trendscan.grid import posterior
from trendscan.grid.arithmetic import Belief, Logarithmic
from trendscan.grid.likelihoods import log_chance_of_counts
from trendscan.grid.scan import Scanned, scan
from trendscan.special import time_scan


def rises_and_falls(values: Any, earlier: Any, adjacent: Any, ties: str) -> tuple[Any, Any]:
    """Mark each change along the last axis, in NumPy or JAX. One across a gap is neither."""
    later = values[..., 1:]
    falls = later <= earlier if ties == "down" else later < earlier
    return (later > earlier) & adjacent, falls & adjacent


def _sides(points: Array) -> dict[str, Array]:
    # A cell at one half to within rounding belongs to neither side.
    margin = 4 * jnp.finfo(points.dtype).eps
    return {"prob_above": points > 0.5 + margin, "prob_below": points < 0.5 - margin}


def _scan(rises: Array, falls: Array, points: Array, **options: Any) -> Scanned:
    arithmetic = Logarithmic()

    def likelihood(step: tuple[Array, Array]) -> Belief:
        return arithmetic.belief(log_chance_of_counts(*step, points))

    return scan(arithmetic, jnp.zeros_like(points), (rises, falls), likelihood, **options)


def _pooled_log_likelihood(counts: Int[Array, "series 2"], points: Array) -> Array:
    last = jax.vmap(lambda pair: _scan(pair[:1], pair[1:], points).last)(counts)
    return last.mass + last.log_scale[:, None]


def final_summaries(
    counts: Int[Array, "series 2"],
    log_prior: Float[Array, "prior cell"],
    points: Float[Array, " cell"],
    levels: Array,
    wanted: tuple[str, ...],
) -> dict[str, Array]:
    """Kernel: summaries [series, prior] after (rises, falls)."""
    log_likelihood = _pooled_log_likelihood(counts, points)
    return posterior.weigh_priors(log_likelihood, log_prior, points, _sides(points), levels, wanted)


def conviction(summary: dict[str, Any], direction: str) -> Any:
    """The probability that a detection compares with its threshold, in NumPy or JAX."""
    above, below = summary["prob_above"], summary["prob_below"]
    if direction == "either":
        return above.__array_namespace__().maximum(above, below)
    return above if direction == "up" else below


def convictions(
    counts: Int[Array, "state 2"],
    log_prior: Float[Array, "prior cell"],
    points: Array,
    direction: str,
    power: Array | float = 1.0,
) -> Float[Array, "state prior"]:
    log_likelihood = _pooled_log_likelihood(counts, points) * power
    return conviction(
        posterior.summarise_pairs(log_likelihood, log_prior, _sides(points)), direction
    )


def detections(
    counts: Array,
    log_prior: Array,
    threshold: Float[Array, " prior"],
    points: Array,
    direction: str,
) -> dict[str, Array]:
    """Kernel: whether each [state, prior] is a detection."""
    return {"detected": convictions(counts, log_prior, points, direction) > threshold}


def first_detections(
    states: Int[Array, "series step"], detected: Bool[Array, "state prior"]
) -> dict[str, Array]:
    """Kernel: the first step at which each [series, prior] is in a detected state.

    One that never is gets the number of steps.
    """
    length = states.shape[1]
    steps = jnp.arange(length, dtype=jnp.int16 if length < 2**15 else jnp.int32)

    def earlier(first: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        index, state = step
        return jnp.where(detected.at[state].get(mode="promise_in_bounds"), index, first), None

    never = jnp.full((len(states), detected.shape[1]), length, steps.dtype)
    return {"first": time_scan(earlier, never, (steps, states.T), reverse=True)[0]}


def histories(
    rises: Bool[Array, "series step"],
    falls: Bool[Array, "series step"],
    log_prior: Float[Array, "prior cell"],
    points: Array,
    with_posterior: bool,
) -> dict[str, Array]:
    """Kernel: summaries [series, prior, step]. The scan's state is shared by all the priors."""

    def history(rises: Array, falls: Array, log_prior: Array) -> dict[str, Array]:
        def watch(predicted: Belief, updated: Belief, step: Any) -> dict[str, Array]:
            log_joint = updated.mass + log_prior
            record = posterior.summarise(log_joint, _sides(points), points)
            record["log_evidence"] += updated.log_scale
            if with_posterior:
                record["posterior"] = posterior.posterior(log_joint)[0]
            return record

        return _scan(rises, falls, points, watch=watch).records

    over_priors = jax.vmap(history, (None, None, 0))
    return jax.vmap(over_priors, (0, 0, None))(rises, falls, log_prior)
