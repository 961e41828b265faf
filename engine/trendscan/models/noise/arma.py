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
from trendscan.marginal.noise import WHOLE_STEPS, Nodes, Noise, longest_root, parameter, unit_nodes
from trendscan.marginal.state_space import Matrix, StateSpace
from trendscan.models.noise.ar1 import decay_of, rho_map, rho_nodes
from trendscan.models.noise.two_scales import TwoScales
from trendscan.spec import CORRELATION, PERSISTENCE, Given, Numbers, given

SLOW_STEPS = (3, 15)  # the range of the slower prior's time scale
SLOW_YEARS = ((12.0, 0.75), (100.0, 0.25))  # and its scales, where dates are finer than annual


class ARMA(StateSpace):
    """Left out, `phi` is Uniform(0, 1); `theta` is 0 with chance 1/2, and else lies below phi.

    There its density follows theta (1 - theta**2), since a theta near 0 is plain AR(1) again, and
    one near 1 only mimics a trend in white noise. With only `theta` given, `phi` is uniform above
    it. In a kernel, `decay` is -ln phi.
    """

    phi: Given = parameter(0, 1, PERSISTENCE)
    theta: Given = parameter(0, 1, CORRELATION)
    decay: Given = given(default=None, init=False)
    white: Given = given(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.priors().keys() == {"phi", "theta"}:
            raise InputError("ARMA's phi and theta are both priors; leave one out, or fix it.")
        is_fixed = self.phi is not None and "phi" not in self.priors()
        if is_fixed and not np.all(self.phi) and (self.priors() or np.any(self.theta)):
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

    def within_years(self) -> Noise:
        return TwoScales() if len(self.free()) == 2 else self

    def slower(self) -> Noise | None:
        return Slower() if len(self.free()) == 2 else None

    def nodes(self, count: int, spacing: int) -> Nodes:
        if self.phi is None and self.theta is None:
            decay, theta, log_weight = _lattice(count, spacing)
            return Nodes(_at(decay, theta), log_weight)
        if self.theta is None:
            points, weights = unit_nodes(count - 1)
            theta, density = _thetas(np.asarray(self.phi), points)
            share = weights * density / (weights * density).sum(-1, keepdims=True)
            log_weight = np.log(np.insert(share, 0, 1, -1) / 2)
            return Nodes(_at(decay_of(self.phi), np.insert(theta, 0, 0, -1)), log_weight)
        if self.phi is None:
            decay, log_weight = rho_nodes(count, spacing)
            above = -np.log1p(
                np.maximum((1 - np.maximum(self.theta, 0)) * np.expm1(-decay), -0.9999)
            )
            return Nodes(_at(np.where(self.theta == 0, decay, above), self.theta), log_weight)
        return Nodes(_at(decay_of(self.phi), self.theta), np.zeros(1))

    def square_rows(self) -> int:
        return 4 if len(self.free()) == 2 else 0

    def on_square(self, across: np.ndarray, down: np.ndarray, spacing: int) -> Nodes:
        """The first quarter of the way down is theta = 0."""
        decay, log_density = rho_map(across, spacing)
        theta, density = _thetas(np.exp(-decay), np.maximum(4 * down - 1, 0) / 3)
        density = np.where(down < 1 / 4, 4, 4 / 3 * density) / 2
        return Nodes(_at(decay, theta), log_density + np.log(density))


def _thetas(phi: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thetas that are even in angle from 0 to phi, at points of (0, 1); and their prior there."""
    least = np.maximum(phi, 1e-12)
    angle = np.arcsin(least)
    theta = np.sin(angle * points)
    density = 4 * angle * theta * np.cos(angle * points) ** 3 / (least**2 * (2 - least**2))
    return np.minimum(theta, phi), density


def _at(decay: Numbers, theta: Numbers) -> ARMA:
    xp = decay.__array_namespace__()
    phi, renewed = xp.exp(-decay), -xp.expm1(-2 * decay)
    white = theta * renewed / (xp.where(theta == 0, 1, phi) * ((phi - theta) ** 2 + renewed))
    return ARMA().replaced(decay=decay, white=white)


def _shifted(rule: tuple[np.ndarray, np.ndarray], shift: float) -> tuple[np.ndarray, np.ndarray]:
    """A rule on (0, 1) whose middle is moved up by `shift`, and whose ends stay."""
    points, weights = rule
    angle = math.pi * points
    return points + shift * np.sin(angle), weights * (1 + math.pi * shift * np.cos(angle))


def _even_nodes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's points, moved from the ends towards even spacing (Kosloff and Tal-Ezer 1993)."""
    points, weights = unit_nodes(count)
    x = 0.68 * (2 * points - 1)
    return (np.arcsin(x) / np.arcsin(0.68) + 1) / 2, weights / np.sqrt(1 - x**2)


@cache
def _lattice(count: int, spacing: int) -> tuple[np.ndarray, ...]:
    """Each node's decay, theta and log weight, for the default prior.

    The posterior is about 1 / sqrt(n) wide in the angles arccos phi and arccos theta. So each phi
    gets as many thetas as the angle that is left to them calls for. Every other row is shifted, so
    that neighbours' errors tend to cancel. The constants give the fewest nodes that hold ln BF to
    0.02 on lines, steps and parabolas of 20 to 500 values, in eight noises.
    """
    root = longest_root(count, spacing)
    if spacing == WHOLE_STEPS:
        points, weights = _shifted(unit_nodes(math.ceil(1.45 * root + 0.2)), 0.18)
        crowding = 1.4 + 0.21 * math.log(root)
        weights = weights * (1 - points) ** (crowding - 1)
        decays, log_weights = (
            -np.log1p(-((1 - points) ** crowding)),
            np.log(weights / weights.sum()),
        )
    else:
        decays, log_weights = rho_nodes(math.ceil(0.45 * count + 2), spacing)
    rows = []
    for number, (decay, log_weight) in enumerate(zip(decays, log_weights, strict=True)):
        phi = np.exp(-decay)
        thetas = math.ceil(0.535 * root * math.asin(phi) * (1 + 0.38 * phi**8) + 2.2)
        points, weights = _shifted(_even_nodes(thetas), (number % 2 - 1) / (2 * thetas))
        theta, density = _thetas(phi, points)
        shares = np.append(1, weights * density / (weights @ density)) / 2
        rows.append([decay + 0 * shares, np.append(0, theta), log_weight + np.log(shares)])
    return tuple(np.hstack(rows))


class Slower(Noise):
    """A sceptic's prior: a time scale that is log-uniform on `SLOW_STEPS`, and any white share."""

    LONGEST: ClassVar = math.inf

    def within_years(self) -> Noise:
        return TwoScales(SLOW_YEARS)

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
