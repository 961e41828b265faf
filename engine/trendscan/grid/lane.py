"""A likelihood and a transition, joined for the scan."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from trendscan.grid.arithmetic import Belief, Logarithmic, Scaled
from trendscan.grid.likelihoods import BINARY, Likelihood
from trendscan.grid.scan import Scanned, scan
from trendscan.grid.transitions import Frame, Transition, Wait
from trendscan.spec import Numbers
from trendscan.special import stored


class Model(NamedTuple):
    """What all lanes share. Padding repeats the last time."""

    likelihood: Likelihood
    time: Numbers
    waits: Numbers  # before each time; one number where they are all equal
    origin: float
    slack: float | None  # for `Scaled`; None for `Logarithmic`
    hazard: Numbers | None = None  # per time, of a single change at an unknown time


class Data(NamedTuple):
    value: Numbers
    companion: Numbers


class Step(NamedTuple):
    data: Data
    wait: Wait
    elapsed: Array  # None where the waits are even
    hazard: Array  # None without one
    extra: PyTree


class Lane:
    """One series, or a batch along the data's last axis, under one prior and one transition.

    With a `hazard` the grid gains a first axis: before the change, and after it.
    """

    def __init__(self, model: Model, data: Data, transition: Transition, log_prior: Array) -> None:
        self.model, self.data, self.transition = model, data, transition
        self.batch = data.value.shape[1:]
        batched = bool(self.batch)
        self.arithmetic = (
            Logarithmic(batched) if model.slack is None else Scaled(batched, model.slack)
        )
        self.grids = model.likelihood.grids()
        self.shape = tuple(map(len, self.grids.values()))
        self.prior = self.arithmetic.encode(log_prior.reshape(self.shape + (1,) * batched))
        self.layers = () if model.hazard is None else (2,)
        mesh = dict(zip(self.grids, jnp.ix_(*self.grids.values()), strict=True))
        self.likelihood = model.likelihood.with_grids(mesh)

    def log_likelihood(self, data: Data) -> Array:
        if data.value.ndim:
            return jax.vmap(self.log_likelihood, out_axes=-1)(data)
        missing = jnp.isnan(data.value) | jnp.isnan(data.companion)
        found = self.likelihood.log_density(*(jnp.where(missing, 1, part) for part in data))
        return jnp.broadcast_to(jnp.where(missing, 0, found), self.shape)

    def forward(self, log_start: Array, **options: Any) -> Scanned:
        log_start = log_start.reshape(self.shape)
        if self.layers:
            log_start = jnp.stack([log_start, jnp.full_like(log_start, -jnp.inf)])
        return self._scan(log_start, False, None, **options)

    def backward(self, extra: Any = None, **options: Any) -> Scanned:
        ones = jnp.zeros(self.layers + self.shape + self.batch, self.prior.dtype)
        return self._scan(ones, True, extra, **options)

    def _observer(self) -> Callable[[Step], Belief]:
        def observed(data: Data) -> Belief:
            return self.arithmetic.belief(self.log_likelihood(data))

        if self.likelihood.VALUES is not BINARY:
            return lambda step: observed(step.data)
        # Only three things can be seen, so their likelihoods are worked out before the scan.
        blank = jnp.zeros((1,) * len(self.batch), self.prior.dtype)
        table = [observed(Data(blank + value, blank)) for value in (0, 1, jnp.nan)]

        def look_up(step: Step) -> Belief:
            seen = step.data.value
            return jax.tree.map(
                lambda a, b, c: jnp.where(seen == 0, a, jnp.where(seen == 1, b, c)), *table
            )

        return look_up

    def _scan(self, log_start: Array, backward: bool, extra: Any, **options: Any) -> Scanned:
        model, even = self.model, self.model.waits.ndim == 0
        frame = Frame(self.arithmetic, self.grids, self.prior, model.origin, backward)
        time, gaps = jnp.asarray(model.time), jnp.asarray(model.waits)
        waits = Wait(jnp.append(time[0], time[:-1]), time)
        crossed: tuple[Wait, Any, Any] = (waits, None if even else gaps, model.hazard)
        if backward:  # each observation then follows the wait after it; the first moves only ones
            crossed = jax.tree.map(lambda a: jnp.roll(a, -1), crossed)
        shared = self.transition.move(frame, gaps) if even else None

        def move(mass: Array, step: Step) -> Array:
            kernel = shared or self.transition.move(frame, step.elapsed)
            if self.layers:
                moved = _once(
                    frame, jax.vmap(kernel, (0, None))(mass, step.wait), mass, step.hazard
                )
            else:
                moved = kernel(mass, step.wait)
            return moved if backward else jnp.where(step.wait.start < step.wait.stop, moved, mass)

        steps = Step(self.data, *crossed, extra)
        return scan(
            self.arithmetic, log_start, steps, self._observer(), move, reverse=backward, **options
        )

    def _weights(self, mass: Array) -> Array:
        """Plain masses over the parameters' grid, up to a common factor."""
        weights = self.arithmetic.relative(mass)
        return stored(weights[0] + weights[1] if self.layers else weights)

    def shares(self, mass: Array) -> Array:
        """Plain probabilities over the parameters' grid."""
        return _normalised(self._weights(mass))

    def marginals(self, mass: Array) -> dict[str, Array]:
        joint, axes = self._weights(mass), set(range(len(self.shape)))
        return {
            name: _normalised(stored(joint.sum(tuple(axes - {axis}))))
            for axis, name in enumerate(self.grids)
        }


def _normalised(weights: Array) -> Array:
    return weights / stored(weights.sum())


def _once(frame: Frame, moved: Array, mass: Array, hazard: Array) -> Array:
    """Pass from the layer before the change to the layer after it, with chance `hazard`."""
    blend = frame.arithmetic.blend
    if frame.backward:
        return jnp.stack(
            [blend([1 - hazard, hazard], [moved[0], frame.restarted(mass[1])]), moved[1]]
        )
    return jnp.stack(
        [
            blend([1 - hazard], [moved[0]]),
            blend([1.0, hazard], [moved[1], frame.restarted(mass[0])]),
        ]
    )
