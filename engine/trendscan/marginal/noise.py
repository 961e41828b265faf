"""AR(1) noise at any spacing.

Neighbours `gap` steps apart have correlation a = rho**gap = exp(-decay * gap). The inverse Q of
the correlation matrix is tridiagonal, and in a form that does not cancel as rho nears 1,

    x'Qz = sum over edges of stiffness * dx * dz  +  sum over points of mass * x * z,

where an edge has stiffness a / (1 - a**2) and lends (1 - a) / (2 (1 + a)) of mass to each of its
ends, and the first and last points get 1/2 more. The form is the same read backwards.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from trendscan.special import positive_log, stored

WHOLE_STEPS, JITTERED, CLUSTERED = range(3)
NEGLIGIBLE = -1e30  # a log weight that is never chosen, and never makes NaN


class Record(NamedTuple):
    """A series without its gaps, padded after `count` values by repeating the last."""

    time: Any  # [time], in NumPy or JAX like the rest
    values: Any  # [time]
    count: Any
    step: Any  # the median gap


def centred(rows: Any, counts: Any) -> tuple[Any, Any]:
    """Rows that are padded like a record's, less their means; and those means. NumPy or JAX."""
    mean = (rows.sum(1) - (rows.shape[1] - counts) * rows[:, -1]) / counts
    return rows - mean[:, None], mean


def standardised(rows: Any, counts: Any) -> tuple[Any, Any, Any]:
    """`centred` rows divided by a unit that brings them within 1, their means, and the units."""
    rows, level = centred(rows, counts)
    unit = rows.__array_namespace__().maximum(rows.max(1), -rows.min(1))
    unit += unit == 0
    rows /= unit[:, None]
    return rows, level, unit


class Edges(NamedTuple):
    stiffness: Array
    mass: Array
    log_variance: Array  # of the innovation; these sum to log det of the correlation matrix


def edges_at(gap: Array, decay: Array, sign: Array | None = None) -> Edges:
    """An edge's weights. `sign` is that of rho, where it may be negative and gaps are whole."""
    forget = -jnp.expm1(-decay * stored(gap))
    if sign is not None:
        forget = jnp.where((sign < 0) & (jnp.round(gap) % 2 == 1), 2 - forget, forget)
    forget = stored(forget)
    variance = forget * (2 - forget)
    precision = 1 / variance
    return Edges((1 - forget) * precision, forget**2 * precision / 2, positive_log(variance))


class Metric(NamedTuple):
    """x'Qz at each node for some pairs (x, z), and log det of the correlation matrix."""

    inner: Callable[..., Any]
    log_det: Array
    edges: Edges


def metric_of(record: Record, decay: Float[Array, " node"], sign: Array | None = None) -> Metric:
    real = jnp.arange(1, len(record.time)) < record.count
    gap = jnp.where(real, jnp.diff(record.time) / record.step, 1)
    edges = edges_at(gap[:, None], decay, sign)

    def inner(*pairs: tuple[Array, Array]) -> Array:
        products = zip(*(edge_products(*pair) for pair in pairs), strict=True)
        jumps, levels, both = (jnp.moveaxis(jnp.stack(a), 1, -1) for a in products)
        ends = (both[..., 0] + both[..., record.count - 1])[..., None] / 2
        return (real * jumps) @ edges.stiffness + (real * levels) @ edges.mass + ends

    return Metric(inner, stored(jnp.where(real[:, None], edges.log_variance, 0)).sum(0), edges)


def edge_products(x: Array, z: Array) -> tuple[Array, Array, Array]:
    """What each edge's stiffness and mass multiply, and each point's product. Time is first."""
    both = x * z
    return (x[1:] - x[:-1]) * (z[1:] - z[:-1]), both[1:] + both[:-1], both


def node_count(count: int, spacing: int) -> int:
    """Enough nodes to hold ln BF to 1e-4, in multiples of the vector width."""
    root = math.sqrt(count)
    needed = {WHOLE_STEPS: 2.5 * root + 7, JITTERED: 2.5 * root + 23, CLUSTERED: 14 * root + 64}
    return 8 * math.ceil(needed[spacing] / 8)


@cache
def rho_nodes(nodes: int, spacing: int) -> tuple[np.ndarray, np.ndarray]:
    """Decays -ln(rho) and log weights that integrate over rho ~ Uniform(0, 1).

    A strong trend piles the integrand up within 1/n**2 of rho = 1, so nodes crowd there. Gaps
    shorter than the step make it rough at rho = 0 too, which the other two rules reach into.
    Gaps of very different sizes can put a peak 2 / sqrt(n) wide anywhere in ln(decay), so the
    clustered rule is nearly even there.
    """
    if spacing == CLUSTERED:
        log_count = 2 * math.log(nodes / 14)  # above that of any series with this many nodes
        first, last = (math.asinh((end + 1) / 6) for end in (-2 * log_count - 24, log_count + 1))
        x = np.linspace(first, last, nodes)
        decay = np.exp(6 * np.sinh(x) - 1)
        log_weight = np.log(decay * np.cosh(x)) - decay
        return decay, log_weight - np.logaddexp.reduce(log_weight)
    points, weights = np.polynomial.legendre.leggauss(nodes)
    rest = (1 - points) / 2
    decay, log_weight = -np.log1p(-(rest**3)), np.log(1.5 * weights * rest**2)
    if spacing == JITTERED:
        return 2 * decay, log_weight + math.log(2) - decay
    return decay, log_weight


def decay_of(rho: np.ndarray) -> np.ndarray:
    """-ln |rho|; at rho = 0, large enough to forget across any gap."""
    return np.where(rho == 0, -NEGLIGIBLE, -np.log(np.abs(np.where(rho == 0, 1, rho))))
