"""AR(2) noise, which may decay or oscillate. It is defined on whole steps only.

    noise[t] = phi1 noise[t - 1] + phi2 noise[t - 2] + shock[t]

It is stationary when its partial autocorrelations, phi1 / (1 - phi2) and phi2, lie within 1.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.errors import InputError
from trendscan.marginal.noise import WHOLE_STEPS, Nodes, Noise, parameter, unit_nodes
from trendscan.marginal.state_space import Matrix, StateSpace, applied, moved, transposed
from trendscan.models.noise.ar1 import rho_map, rho_nodes
from trendscan.spec import CORRELATION, Domain, Given, Numbers, given

OFF_STEP = 1e-3


class AR2(StateSpace):
    """Left out, the lag-one correlation is Uniform(0, 1) and `phi2` is Uniform(-1, 1).

    With only `phi1` given, `phi2` is uniform where the noise is stationary. In a kernel,
    `renewed` is the shock's share of the variance, which keeps its digits near 0.
    """

    phi1: Given = parameter(-2, 2, Domain("a number above -2 and below 2", lambda x: np.abs(x) < 2))
    phi2: Given = parameter(-1, 1, CORRELATION)
    renewed: Given = given(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.free():
            return
        if self.priors():
            raise InputError("AR2 takes a prior on one of phi1 and phi2; leave the other out.")
        first, second = np.abs(self.phi1), self.phi2
        zipped = hasattr(first, "dims") and hasattr(second, "dims")
        if (np.max(first + second) if zipped else np.max(first) + np.max(second)) >= 1:
            raise InputError("AR2's |phi1| + phi2 is 1 or more; give less, for stationary noise.")

    def check_times(self, steps: np.ndarray) -> None:
        if (np.abs(steps - steps.round()) >= OFF_STEP).any():
            raise InputError("AR2 is defined on whole steps, and these times are uneven; use ARMA.")

    def transition(self, lag: Array) -> tuple[Matrix, Matrix]:
        """By repeated squaring. A lag that is not whole gives NaN."""
        zero, steps = 0 * self.renewed, jnp.round(lag).astype(jnp.int32)
        one, blank = zero + 1, jnp.where(jnp.abs(lag - steps) < OFF_STEP, zero, jnp.nan)

        def joined(first: tuple, then: tuple) -> tuple[Matrix, Matrix]:
            move = [applied(transposed(first[0]), row) for row in then[0]]
            return move, moved(then[0], first[1], then[1])

        def next_bit(state: tuple) -> tuple:
            left, power, total = state
            total = jax.tree.map(
                lambda a, b: jnp.where(left % 2, a, b), joined(total, power), total
            )
            return left // 2, joined(power, power), total

        power = (
            [[self.phi1 + zero, self.phi2 + zero], [one, zero]],
            [[self.renewed, zero], [zero, zero]],
        )
        total = [[blank + 1, blank], [blank, blank + 1]], [[blank, blank], [blank, blank]]
        found = jax.lax.while_loop(lambda s: s[0].any(), next_bit, (steps, power, total))[2]
        lag_one = self.phi1 / jnp.maximum(1 - self.phi2, jnp.finfo(zero.dtype).tiny)
        lag_one = jnp.clip(lag_one, -1, 1)
        start = [[zero, zero], [zero, zero]], [[one, lag_one], [lag_one, one]]
        return jax.tree.map(lambda a, b: jnp.where(lag > 0, a, b), found, start)

    def white_share(self) -> Array:
        return 0 * self.renewed

    def floats(self, length: int) -> int:
        return 24 * length

    def as_node(self) -> Noise:
        return _at(1 - self.phi1[None] / (1 - self.phi2), self.phi2[None])

    def nodes(self, count: int, spacing: int) -> Nodes:
        if len(self.free()) == 2:
            # The two partial autocorrelations' posteriors are nearly independent.
            rules = unit_nodes(3 * count // 4), unit_nodes(count)
            points, weights = (
                np.meshgrid(*each, indexing="ij") for each in zip(*rules, strict=True)
            )
            found = self.on_square(points[0].ravel(), points[1].ravel(), spacing)
            return Nodes(found.noise, found.log_weight + np.log(weights[0] * weights[1]).ravel())
        if not self.free():
            return Nodes(_at(1 - self.phi1 / (1 - self.phi2), self.phi2), np.zeros(1))
        decay, log_weight = rho_nodes(count if self.phi1 is None else 2 * count, WHOLE_STEPS)
        if self.phi1 is None:
            return Nodes(_at(-np.expm1(-decay), self.phi2), log_weight)
        second = -1 + (2 - np.abs(self.phi1)) * np.exp(-decay)
        return Nodes(_at(1 - self.phi1 / (1 - second), second), log_weight)

    def square_rows(self) -> int:
        return 4 if len(self.free()) == 2 else 0

    def on_square(self, across: np.ndarray, down: np.ndarray, spacing: int) -> Nodes:
        decay, log_density = rho_map(across, WHOLE_STEPS)
        log_density = log_density + np.log(math.pi / 2 * np.sin(math.pi * down))
        return Nodes(_at(-np.expm1(-decay), np.cos(math.pi * down)), log_density)


def _at(forget: Numbers, second: Numbers) -> AR2:
    """`forget` is 1 less the lag-one correlation."""
    renewed = forget * (2 - forget) * (1 - second**2)
    return AR2().replaced(phi1=(1 - forget) * (1 - second), phi2=second, renewed=renewed)
