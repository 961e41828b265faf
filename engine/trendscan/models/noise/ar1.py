"""AR(1) noise at any spacing.

Neighbours `lag` steps apart have correlation a = rho**lag = exp(-decay * lag). The inverse Q of
the correlation matrix is tridiagonal, and in a form that does not cancel as rho nears 1,

    x'Qz = sum over gaps of stiffness * dx * dz  +  sum over points of mass * x * z,

where a gap has stiffness a / (1 - a**2) and lends (1 - a) / (2 (1 + a)) of mass to each of its
ends, and the first and last points get 1/2 more, as from a gap across which a = 0.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.noise import (
    CLUSTERED,
    JITTERED,
    NEGLIGIBLE,
    Nodes,
    Noise,
    Prediction,
    Whitening,
    parameter,
    unit_nodes,
)
from trendscan.marginal.onsets import Fold, Products
from trendscan.marginal.record import Prefixes
from trendscan.marginal.state_space import Kalman, Matrix, StateSpace
from trendscan.spec import CORRELATION, Given, Numbers, given
from trendscan.special import autoregressive, stored, time_scan


class Gap(NamedTuple):
    forget: Array  # 1 - a
    stiffness: Array
    mass: Array
    variance: Array  # of the innovation


class AR1(Noise):
    """Correlation rho**lag. Left out, `rho` is integrated over Uniform(0, 1).

    In a kernel, `decay` is -ln |rho|, which keeps its digits near 1, and `rho` gives only a sign.
    """

    rho: Given = parameter(0, 1, CORRELATION)
    decay: Given = given(default=None, init=False)
    LONGEST: ClassVar = math.inf

    def _gap(self, lag: Array) -> Gap:
        """A lag of 0 stands for no neighbour."""
        forget = jnp.where(lag > 0, -jnp.expm1(-self.decay * stored(lag)), 1)
        if self.rho is not None:
            forget = jnp.where((self.rho < 0) & (jnp.round(lag) % 2 == 1), 2 - forget, forget)
        forget = stored(forget)
        precision = 1 / (variance := forget * (2 - forget))
        return Gap(forget, (1 - forget) * precision, forget**2 * precision / 2, variance)

    def correlation(self, lag: Array) -> Array:
        return 1 - self._gap(lag).forget

    def whitening(self, lags: Array) -> Whitening:
        return Tridiagonal(self, lags, self._gap(lags[:, None, None]))

    def whitening_with(self, lags: Array, added: Array) -> Whitening:
        return Kalman(_AsState(self), lags, added)

    def floats(self, length: int) -> int:
        return length

    def nodes(self, count: int, spacing: int) -> Nodes:
        if self.rho is None:
            decay, log_weight = rho_nodes(count, spacing)
            return Nodes(self.replaced(decay=decay), log_weight)
        return Nodes(self.at(self.rho), np.zeros(1))

    @classmethod
    def at(cls, rho: Numbers) -> "AR1":
        """These values of rho as nodes."""
        return cls().replaced(rho=rho if (rho < 0).any() else None, decay=decay_of(rho))

    def as_node(self) -> Noise:
        return self.replaced(decay=decay_of(self.rho[None]))

    def prefix_products(
        self, pairs: list[tuple[Array, Array]], prefixes: Prefixes
    ) -> tuple[list[Array], Array]:
        """Equal gaps have equal weights, so their terms are pooled before any node is met."""
        gap = self._gap(jnp.asarray(prefixes.gaps / prefixes.steps[:, None])[..., None])

        def weighed(pooled: Array, weights: Array) -> Array:
            if len(prefixes.gaps) > 4:
                return jnp.einsum("lgs,lgn->lns", pooled, weights)
            terms = [pooled[:, g, None] * weights[:, g, :, None] for g in range(len(prefixes.gaps))]
            return sum(terms[1:], terms[0])

        def product(x: Array, z: Array) -> Array:
            both = x * z
            jumps, levels = (
                stored(jnp.tensordot(prefixes.pools, stored(terms), (0, 0)))
                for terms in (jnp.diff(x, axis=0) * jnp.diff(z, axis=0), both[1:] + both[:-1])
            )
            ends = stored((both[0] + both[prefixes.counts - 1]) / 2)
            return weighed(jumps, gap.stiffness) + weighed(levels, gap.mass) + ends[:, None]

        log_det = weighed(jnp.sum(prefixes.pools, 0)[..., None], jnp.log(gap.variance))
        return [product(*pair) for pair in pairs], log_det


class _AsState(StateSpace):
    """With errors added, Q is no longer tridiagonal."""

    noise: AR1

    def transition(self, lag: Array) -> tuple[Matrix, Matrix]:
        gap = self.noise._gap(lag)
        return [[1 - gap.forget]], [[gap.variance]]

    def white_share(self) -> Array:
        return 0 * self.noise.decay


def _before(x: Array) -> Array:
    return jnp.concatenate([jnp.zeros_like(x[:1]), x[:-1]])


def _after(x: Array, last: float = 0) -> Array:
    return jnp.concatenate([x[1:], jnp.full_like(x[:1], last)])


class Tridiagonal(Whitening):
    """`gap` is the one before each time."""

    def __init__(self, noise: AR1, lags: Array, gap: Gap) -> None:
        super().__init__(lags)
        self.noise, self.gap, self.mass = noise, gap, gap.mass + _after(gap.mass, 0.5)
        self.log_variances = stored(jnp.log(gap.variance[:, 0]))

    def whiten(self, x: Array) -> Array:
        return (x - _before(x) + self.gap.forget * _before(x)) * jax.lax.rsqrt(self.gap.variance)

    def colour(self, shocks: Array) -> Array:
        return autoregressive(shocks * jnp.sqrt(self.gap.variance), shocks[0], 1 - self.gap.forget)

    def _paired(self, x: Array, z: Array) -> Array:
        """x'Qz for columns [time, column], as matrix products over the nodes."""
        both, gap = (x * z).T, self.gap
        jumps = ((x - _before(x)) * (z - _before(z))).T
        return (
            jumps @ gap.stiffness[:, 0]
            + (both + _before(both.T).T) @ gap.mass[:, 0]
            + both[:, -1:] / 2
        )

    def solve(self, x: Array) -> tuple[Array, Array]:
        jump, stiffness = x - _before(x), self.gap.stiffness
        solved = self.mass * x + stiffness * jump - _after(stiffness) * _after(jump)
        return solved, self._paired(x[..., 0], x[..., 0])

    def products(self, columns: list[Array]) -> list[list[Array]]:
        return [[self._paired(x, z) for z in columns[: n + 1]] for n, x in enumerate(columns)]

    def cross(self, z: Array, x: Array, solved: Array) -> Array:
        return self._paired(x[..., 0], z[:, None])

    def predict(self, ahead: Array) -> Prediction:
        gap, last = self.noise._gap(ahead[:, None]), self.real.sum(keepdims=True) - 1
        return Prediction(last, jnp.ones((1, 1, 1)), 1 - gap.forget[:, None], gap.variance)

    def spike_norms(self) -> Array:
        return (self.mass + self.gap.stiffness + _after(self.gap.stiffness))[:, 0]

    def onset_norms(self, fold: Fold) -> tuple[Array, Array]:
        ones = [self.real.astype(self.lags.dtype)] * 3
        steps, ramps = (self.scan_onsets(fold, ones, r, lambda p: p.norm) for r in (False, True))
        return steps, ramps

    def scan_onsets(self, fold: Fold, columns: list[Array], ramps: bool, then: Callable) -> Any:
        """Q sees a step as the level, but for the gap that it crosses. So running sums serve."""

        def inwards(sums: tuple, point: tuple) -> tuple[tuple, Any]:
            outer_mass, level, ramp = sums
            here, rise, width, stiffness, mass = point
            level = [s + (outer_mass + mass) * x for s, x in zip(level, here, strict=True)]
            crossing = [s - stiffness * x for s, x in zip(level[1:], rise[1:], strict=True)]
            step = Products(level[0], crossing[0], crossing[1], level[0] + stiffness)
            grown = (*step[:3], 2 * ramp.on_level + width * step.norm)
            ramp = Products(*(s + width * x for s, x in zip(ramp, grown, strict=True)))
            return (mass, level, ramp), then(ramp if ramps else step)

        outer, inner = ([x[points, None] for x in columns] for points in (fold.outer, fold.inner))
        rises = [b - a for a, b in zip(outer, inner, strict=True)]
        crossed = jnp.maximum(fold.outer, fold.inner)
        weights = [
            a[:, 0].take(crossed, 0, mode="clip") for a in (self.gap.stiffness, self.gap.mass)
        ]
        zero = jnp.zeros_like(weights[0][0])
        start = (zero + 0.5, [zero] * 3, Products(*[zero] * 4))
        _, found = time_scan(inwards, start, (outer, rises, fold.width[..., None], *weights))
        return jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2), found)


def rho_map(points: np.ndarray, spacing: int, longest: float = 1e7) -> tuple[np.ndarray, ...]:
    """Decays -ln(rho) at points of (0, 1), and the log density there of rho ~ Uniform(0, 1).

    A strong trend piles the integrand up within 1/n**2 of rho = 1, so points crowd there. Gaps
    shorter than the step make it rough at rho = 0 too, which the other two maps reach into.
    Gaps of very different sizes can put a peak 2 / sqrt(n) wide anywhere in ln(decay), so the
    clustered map is nearly even there, as far as records of `longest` values need.
    """
    if spacing == CLUSTERED:
        reach = math.log(longest)
        first, last = (math.asinh((end + 1) / 6) for end in (-2 * reach - 24, reach + 1))
        x = first + (last - first) * points
        decay = np.exp(6 * np.sinh(x) - 1)
        return decay, np.log(6 * (last - first) * decay * np.cosh(x)) - decay
    rest = 1 - points
    decay, log_density = -np.log1p(-(rest**3)), np.log(3 * rest**2)
    if spacing == JITTERED:
        return 2 * decay, log_density + math.log(2) - decay
    return decay, log_density


@cache
def rho_nodes(nodes: int, spacing: int) -> tuple[np.ndarray, np.ndarray]:
    """Decays and log weights that integrate over rho ~ Uniform(0, 1)."""
    if spacing == CLUSTERED:
        decay, log_weight = rho_map(np.linspace(0, 1, nodes), spacing, (nodes / 14) ** 2)
        return decay, log_weight - np.logaddexp.reduce(log_weight)
    points, weights = unit_nodes(nodes)
    decay, log_density = rho_map(points, spacing)
    return decay, log_density + np.log(weights)


def decay_of(rho: Numbers) -> Numbers:
    """-ln |rho|; at rho = 0, large enough to forget across any gap. In NumPy or JAX."""
    xp = rho.__array_namespace__()
    return xp.where(rho == 0, -NEGLIGIBLE, -xp.log(xp.abs(xp.where(rho == 0, 1, rho))))


def white() -> AR1:
    """One node without memory. It is made afresh, as JAX remembers an array's last precision."""
    return AR1.at(np.zeros(1))
