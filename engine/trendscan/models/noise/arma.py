"""ARMA(1, 1) noise: slow AR(1) climate plus white weather, at any spacing.

    noise[t] = phi noise[t - 1] + shock[t] - theta shock[t - 1]

has correlation (1 - white) phi**lag, where the white share of its variance is
theta (1 - phi**2) / (phi (1 + theta**2 - 2 phi theta)). That is a share for 0 <= theta <= phi.
"""

import math
from functools import cache
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.errors import InputError
from trendscan.marginal.noise import CLUSTERED, JITTERED, WHOLE_STEPS, Nodes, Noise, unit_nodes
from trendscan.marginal.state_space import Matrix, StateSpace
from trendscan.models.noise.ar1 import decay_of, rho_nodes
from trendscan.spec import CORRELATION, PERSISTENCE, Given, Numbers, given, swept

SLOW_STEPS = (3, 15)  # the range of the slower prior's time scale
# For each node that one parameter would get. They hold ln BF to about 0.02.
PHIS_PER_NODE = 0.45
THETAS_PER_NODE = {WHOLE_STEPS: 0.32, JITTERED: 0.24, CLUSTERED: 0.08}


class ARMA(StateSpace):
    """Left out, `phi` is Uniform(0, 1); `theta` is 0 with chance 1/2, and else lies below phi.

    There its density follows theta (1 - theta**2), since a theta near 0 is plain AR(1) again, and
    one near 1 only mimics a trend in white noise. With only `theta` given, `phi` is uniform above
    it. In a kernel, `decay` is -ln phi.
    """

    phi: Given = swept(PERSISTENCE, default=None)
    theta: Given = swept(CORRELATION, default=None)
    decay: Given = given(default=None, init=False)
    white: Given = given(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.phi is not None and not np.all(self.phi) and np.any(self.theta):
            raise InputError("ARMA's phi is 0, which needs theta = 0; give a phi above 0.")

    def transition(self, lag: Array) -> tuple[Matrix, Matrix]:
        forget = jnp.where(lag > 0, -jnp.expm1(-self.decay * lag), 1)
        return [[1 - forget]], [[(1 - self.white) * forget * (2 - forget)]]

    def white_share(self) -> Array:
        return self.white

    def as_node(self) -> Noise:
        return _at(decay_of(self.phi[None]), self.theta[None])

    def white_alike(self) -> Noise:
        return ARMA(0, 0)

    def slower(self) -> Noise | None:
        return Slower() if len(self.free()) == 2 else None

    def nodes(self, count: int, spacing: int) -> Nodes:
        if self.phi is None and self.theta is None:
            decay, theta, log_weight = _lattice(count, spacing)[:3]
            return Nodes(_at(decay, theta), log_weight)
        if self.theta is None:
            points, weights = unit_nodes(count - 1)
            ratio = np.append(0, np.sin(math.pi / 2 * points))
            share = (
                weights
                * np.cos(math.pi / 2 * points)
                * ratio[1:]
                * (1 - (self.phi * ratio[1:]) ** 2)
            )
            log_weight = np.log(np.insert(share / share.sum(-1, keepdims=True), 0, 1, -1) / 2)
            return Nodes(_at(decay_of(self.phi), self.phi * ratio), log_weight)
        if self.phi is None:
            decay, log_weight = rho_nodes(count, spacing)
            above = -np.log1p(
                np.maximum((1 - np.maximum(self.theta, 0)) * np.expm1(-decay), -0.9999)
            )
            return Nodes(_at(np.where(self.theta == 0, decay, above), self.theta), log_weight)
        return Nodes(_at(decay_of(self.phi), self.theta), np.zeros(1))

    def places(self, count: int, spacing: int) -> np.ndarray | None:
        return _lattice(count, spacing)[3] if len(self.free()) == 2 else None


def _at(decay: Numbers, theta: Numbers) -> ARMA:
    xp = decay.__array_namespace__()
    phi, renewed = xp.exp(-decay), -xp.expm1(-2 * decay)
    white = theta * renewed / (xp.where(theta == 0, 1, phi) * ((phi - theta) ** 2 + renewed))
    return ARMA().replaced(decay=decay, white=white)


def _even_nodes(count: int, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's points, moved from the ends towards even spacing (Kosloff and Tal-Ezer 1993)."""
    points, weights = unit_nodes(count)
    x = strength * (2 * points - 1)
    return (np.arcsin(x) / np.arcsin(strength) + 1) / 2, weights / np.sqrt(1 - x**2)


@cache
def _lattice(count: int, spacing: int) -> tuple[np.ndarray, ...]:
    """Each node's decay, theta, log weight and place, for the default prior.

    The posterior is about 1 / sqrt(n) wide in the angles arccos phi and arccos theta. So each phi
    gets as many thetas as the angle that is left to them calls for. Odd rows get one more, so
    that neighbours' errors tend to cancel.
    """
    phis = math.ceil(PHIS_PER_NODE * count + 2)
    decays, log_weights = rho_nodes(phis, spacing)
    if spacing == WHOLE_STEPS:
        points, weights = _even_nodes(phis, 0.6)
        weights = weights * (1 - points) ** 2
        decays, log_weights = -np.log1p(-((1 - points) ** 3)), np.log(weights / weights.sum())
    rows = []
    for number, (decay, log_weight) in enumerate(zip(decays, log_weights, strict=True)):
        phi, across = math.exp(-decay), (number + 0.5) / phis
        angle = math.asin(max(phi, 1e-12))
        thetas = math.ceil(THETAS_PER_NODE[spacing] * count * angle / (math.pi / 2) + 0.5)
        points, weights = _even_nodes(thetas + number % 2, 0.85)
        share = weights * np.cos(angle * points) ** 3 * np.sin(angle * points)
        rows.append((decay, 0.0, log_weight, across, -1.0))
        for point, part in zip(points, share / share.sum(), strict=True):
            theta = min(math.sin(angle * point), phi)
            rows.append((decay, theta, log_weight + math.log(part), across, point * angle / 1.6))
    table = np.array(rows)
    return table[:, 0], table[:, 1], table[:, 2] - math.log(2), table[:, 3:]


class Slower(Noise):
    """A sceptic's prior: a time scale that is log-uniform on `SLOW_STEPS`, and any white share."""

    LONGEST: ClassVar = math.inf

    def correlation(self, lag: Array) -> Array:
        """Its mean under the prior."""
        nodes = self.nodes(32, WHOLE_STEPS)
        return nodes.noise.correlation(lag[..., None]) @ np.exp(nodes.log_weight)

    def nodes(self, count: int, spacing: int) -> Nodes:
        count = min(count, 128)  # its verdict needs only the order of its Bayes factor
        (scales, weights), (shares, parts) = unit_nodes(count // 10 + 1), unit_nodes(count // 5 + 2)
        decay = np.exp(-np.interp(scales, [0, 1], np.log(SLOW_STEPS)))
        noise = ARMA().replaced(decay=decay.repeat(len(shares)), white=np.tile(shares, len(decay)))
        return Nodes(noise, np.log(np.outer(weights, parts)).ravel())
