"""Kernels for parameters that move. Each is written for one lane, then mapped over the axes.

`setting` numbers the transition's settings, and gives `vmap` that axis even where nothing is swept.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.grid.arithmetic import Belief
from trendscan.grid.ascent import ascend
from trendscan.grid.cells import outermost
from trendscan.grid.lane import Data, Lane, Model, Step
from trendscan.grid.scan import RESCALE_EVERY
from trendscan.grid.transitions import Transition, Walk
from trendscan.special import finite_peak, log_sum_exp


def _over_lanes(function: Callable, axes: str, **arguments: tuple[Any, str]) -> dict[str, Array]:
    """Map over the named `axes`, outermost first. Each argument comes with the axes it has."""

    def mapped(given: dict[str, Any]) -> dict[str, Array]:
        return function(**given)

    for axis in reversed(axes.split()):
        cut = {name: 0 if axis in own.split() else None for name, (_, own) in arguments.items()}
        mapped = jax.vmap(mapped, (cut,))
    return mapped({name: value for name, (value, _) in arguments.items()})


def _over_every_lane(
    function: Callable,
    data: Data,
    transition: Transition,
    setting: Array,
    log_prior: Array,
    **per_lane: Any,
) -> dict[str, Array]:
    """Map over [series, setting, prior]. Further arguments have all three axes."""
    axes = "series setting prior"
    return _over_lanes(
        function,
        axes,
        data=(data, "series"),
        transition=(transition, "setting"),
        _=(setting, "setting"),
        log_prior=(log_prior, "prior"),
        **{name: (value, axes) for name, value in per_lane.items()},
    )


def first_messages(
    model: Model,
    data: Data,
    transition: Transition,
    setting: Array,
    log_prior: Array,
    count: Array,
    weighed: bool,
) -> dict[str, Array]:
    """Kernel: log p(y | cell at the first time), as [series, setting, prior, cell].

    Only transitions that restart depend on the prior. `edge` is the share of that message in the
    grid's outermost cells, and `mean_edge` that share through the `count` times. A `weighed`
    message is summed over its cells, under the lane's prior, and so is the log evidence.
    """

    def one(transition: Transition, _: Array, log_prior: Array) -> dict[str, Array]:
        lane = Lane(model, jax.tree.map(jnp.transpose, data), transition, log_prior)
        edge = outermost(lane.shape)

        def edge_share(mass: Array) -> Array:
            outer = lane.arithmetic.plain(mass.reshape(edge.size, -1)[edge.nonzero()]).sum(0)
            return outer / lane.arithmetic.plain(lane.arithmetic.total(mass))

        last, best_case, _, measured = lane.backward(measure=edge_share)
        runs, padding = (n // RESCALE_EVERY for n in (len(model.time), len(model.time) - count))
        message = (lane.arithmetic.log(last.mass) + last.log_scale).reshape(edge.size, -1)
        return {
            "message": log_sum_exp(message + log_prior[:, None], 0) if weighed else message.T,
            "best_case": best_case,
            "edge": edge_share(last.mass),
            "mean_edge": (measured - padding * edge.mean()) / (runs - padding),
        }

    lanes = _over_lanes(
        one,
        "setting prior",
        transition=(transition, "setting"),
        _=(setting, "setting"),
        log_prior=(log_prior, "prior"),
    )
    return jax.tree.map(lambda a: jnp.moveaxis(a, 2, 0), lanes)


def every_change(
    model: Model, data: Data, transition: Transition, setting: Array, log_prior: Array
) -> dict[str, Array]:
    """Kernel: ln Z [series, setting, prior, time] for a new regime at each time, in two passes.

    `edge` is the larger of the two regimes' shares in the grid's outermost cells, where they meet.
    """

    def one(data: Data, transition: Transition, _: Array, log_prior: Array) -> dict[str, Array]:
        lane = Lane(model, data, transition, log_prior)
        log_total, times = lane.arithmetic.log_total, lane.arithmetic.times

        edge = np.flatnonzero(outermost(lane.shape))

        def totals(mass: Array, log_scale: Array) -> tuple[Array, Array]:
            whole = log_total(Belief(mass, log_scale))
            if not len(edge):
                return whole, jnp.zeros_like(whole)
            return whole, jnp.exp(log_total(Belief(mass.ravel()[edge], log_scale)) - whole)

        def from_here(predicted: Belief, updated: Belief, step: Step) -> tuple[Array, Array]:
            return totals(times(lane.prior, updated.mass), updated.log_scale)

        before, earlier = lane.forward(log_prior, watch=lambda ahead, *_: totals(*ahead)).records
        back = lane.backward(watch=from_here)
        (after, later), best_case = back.records, back.best_case
        return {
            "log_evidence": before + after,
            "edge": jnp.maximum(earlier.at[0].set(0), later),
            "best_case": best_case,
        }

    return _over_every_lane(one, data, transition, setting, log_prior)


def _start_of(log_start: Array | None, log_prior: Array) -> Array:
    return log_prior if log_start is None else log_start


def last_states(
    model: Model,
    data: Data,
    transition: Transition,
    setting: Array,
    log_prior: Array,
    log_start: Array | None,
) -> dict[str, Array]:
    """Kernel: log p(cell at the last time, y), as [series, setting, prior, cell]."""

    def one(data: Data, transition: Transition, _: Array, log_prior: Array, log_start: Any) -> dict:
        lane = Lane(model, data, transition, log_prior)
        last, best_case, _, _ = lane.forward(_start_of(log_start, log_prior))
        log_state = lane.arithmetic.log(last.mass).ravel() + last.log_scale
        return {"log_state": log_state, "shortfall": log_state.min() - best_case}

    return _over_every_lane(one, data, transition, setting, log_prior, log_start=log_start)


def paths(
    model: Model,
    data: Data,
    transition: Transition,
    setting: Array,
    settings: Array,
    log_prior: Array,
    log_start: Array | None,
    outcomes: Array | None,
    wanted: tuple[str, ...],
) -> dict[str, Array]:
    """Kernel: distributions [series, prior, time, cell], averaged over this tile's settings.

    Each "<kind> <name>" is weighted by the evidence in "<kind>": filtered by that so far,
    predictive by that before, smoothed by all of it.
    """

    def one(
        data: Data, log_prior: Array, transition: Transition, log_start: Any
    ) -> dict[str, Array]:
        lane = Lane(model, data, transition, log_prior)

        def densities(companion: Array) -> Array:
            return jnp.exp(jax.vmap(lambda y: lane.log_likelihood(Data(y, companion)))(outcomes))

        timeless = outcomes is not None and not lane.likelihood.is_conditional
        shared = densities(jnp.zeros(())) if timeless else None

        def ahead(predicted: Belief, updated: Belief, step: Step) -> tuple:
            record = {
                "filtered": lane.arithmetic.log_total(updated),
                "predictive": lane.arithmetic.log_total(predicted),
            }
            if "filtered" in wanted:
                record |= {f"filtered {n}": m for n, m in lane.marginals(updated.mass).items()}
            if outcomes is not None:
                chances = densities(jnp.asarray(step.data.companion)) if shared is None else shared
                density = jnp.tensordot(chances, lane.shares(predicted.mass), len(lane.shape))
                record["predictive density"] = jnp.where(
                    jnp.isnan(step.data.companion), jnp.nan, density
                )
            return record, updated.mass

        def back(predicted: Belief, updated: Belief, step: Step) -> dict[str, Array]:
            return lane.marginals(lane.arithmetic.times(step.extra, predicted.mass))

        forward = lane.forward(_start_of(log_start, log_prior), watch=ahead)
        (found, filtered), best_case = forward.records, forward.best_case
        if "smoothed" in wanted:
            smoothed = lane.backward(filtered, watch=back).records
            found |= {f"smoothed {name}": mass for name, mass in smoothed.items()}
        return found | {"smoothed": found["filtered"][-1:], "best_case": best_case}

    def averaged(data: Data, log_prior: Array, log_start: Any) -> dict[str, Array]:
        over_settings = jax.vmap(one, (None, None, 0, 0), axis_size=len(setting))
        lanes = over_settings(data, log_prior, transition, log_start)
        found = {"best_case": lanes.pop("best_case")[0]}
        for name, values in lanes.items():
            log_weight = jnp.where((setting < settings)[:, None], lanes[name.split()[0]], -jnp.inf)
            if " " not in name:
                found[name] = log_sum_exp(log_weight, 0)
                continue
            weight = jnp.exp(log_weight - finite_peak(log_weight, 0))[..., None]
            found[name] = jnp.where(weight > 0, weight * values, 0).sum(0) / weight.sum(0)
        return found

    return _over_lanes(
        averaged,
        "series prior",
        data=(data, "series"),
        log_prior=(log_prior, "prior"),
        log_start=(log_start if log_start is None else log_start.swapaxes(1, 2), "series prior"),
    )


def _over_own_transitions(
    function: Callable, data: Data, transition: Transition, log_prior: Array
) -> dict[str, Array]:
    """Map over [series, prior], each with a transition of its own."""
    return _over_lanes(
        function,
        "series prior",
        data=(data, "series"),
        log_prior=(log_prior, "prior"),
        transition=(transition, "series prior"),
    )


def _evidence(
    model: Model, data: Data, transition: Transition, log_prior: Array
) -> dict[str, Array]:
    lane = Lane(model, data, transition, log_prior)
    last, best_case, _, _ = lane.forward(log_prior)
    log_evidence = lane.arithmetic.log_total(last)
    return {"log_evidence": log_evidence, "shortfall": log_evidence - best_case}


def own_evidence(
    model: Model, data: Data, transition: Transition, log_prior: Array
) -> dict[str, Array]:
    """Kernel: ln Z [series, prior], each under a transition of its own."""
    return _over_own_transitions(partial(_evidence, model), data, transition, log_prior)


def climb(model: Model, data: Data, transition: Transition, log_prior: Array) -> dict[str, Array]:
    """Kernel: from each [series, prior]'s own start, the hyperparameters with the most evidence.

    Near 0 the evidence is linear in a hazard, a scale or a width's square, so its gradient in their
    logarithms vanishes. The climb is in log(1 + that / small) instead.
    """
    tunable = transition.tunable()
    spacings = {
        name: grid[1] - grid[0] for name, grid in model.likelihood.grids().items() if len(grid) > 1
    }
    small = jnp.array([spacings[n.target] / 4 if isinstance(n, Walk) else 1e-3 for n, _ in tunable])
    power = jnp.array([2.0 if name == "width" else 1.0 for _, name in tunable])
    largest = jnp.array([1 - 1e-6 if name == "hazard" else jnp.inf for _, name in tunable])

    def position_of(values: Array) -> Array:
        return jnp.log1p((values / small) ** power)

    def values_at(position: Array) -> Array:
        return small * jnp.expm1(position) ** (1 / power)

    def one(data: Data, log_prior: Array, transition: Transition) -> dict[str, Array]:
        def log_evidence(position: Array) -> Array:
            tuned = transition.tuned(values_at(position))
            return _evidence(model, data, tuned, log_prior)["log_evidence"]

        given = jnp.stack([getattr(node, name) for node, name in transition.tunable()])
        start, floor = position_of(jnp.maximum(given, small)), jnp.full_like(given, 1e-8)
        return {"best": values_at(ascend(log_evidence, start, floor, position_of(largest)))}

    return _over_own_transitions(one, data, transition, log_prior)
