"""Probabilities of intervals in log form, exact far into both tails.

The incomplete beta function is its continued fraction (DLMF 8.17.22) with a set number of
terms, which vectorises where `jax.scipy.special.betainc` does not.
"""

import itertools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

STUDENT_TERMS = 18  # holds 1e-12 on both sides of the switch in `student_log_tail`
EXP_TERMS = 12
GPU_UNROLL, GPU_TERMS = 8, 512
FOR_GPU = ContextVar("FOR_GPU", default=False)  # whether the kernel being traced will run on one


def time_scan(
    step: Callable, start: Any, steps: Any, reverse: bool = False, unroll: int = 1
) -> Any:
    """`lax.scan` of a light step. A GPU takes several at once, since each turn costs launches."""
    unroll = max(unroll, GPU_UNROLL) if FOR_GPU.get() else unroll
    return jax.lax.scan(step, start, steps, reverse=reverse, unroll=unroll)


def each(function: Callable[[Any], Any], arguments: Any) -> Any:
    """Map over first axes. All at once fills a GPU; one at a time stays in a CPU's cache."""
    return jax.vmap(function)(arguments) if FOR_GPU.get() else jax.lax.map(function, arguments)


def summed(term: Callable[[Array], Array], count: int) -> Array:
    """The sum of `term(0)` to `term(count - 1)`.

    A CPU adds each to a total in its cache. A GPU adds many at once, but may hold all of those.
    """

    def block(number: Array) -> Array:
        places = number * size + jnp.arange(size)
        terms = jax.vmap(lambda place: jnp.where(place < count, term(place), 0))(places)
        return terms.sum(0, terms.dtype)

    size = min(count, GPU_TERMS)
    add, turns = (block, -(-count // size)) if FOR_GPU.get() else (term, count)
    return jax.lax.fori_loop(
        0, turns, lambda n, total: total + add(n), jnp.zeros_like(term(jnp.array(0)))
    )


def stored(values: Any) -> Any:
    """Have XLA compute `values` once, in a loop of their own.

    Otherwise it repeats the work in each use, and on a CPU hands whatever feeds a reduction to a
    library that interprets it several times more slowly.
    """
    return jax.lax.optimization_barrier(values)


def quick_exp(x: Array) -> Array:
    """`exp` for a hot loop, to 1e-13. On a CPU, XLA's own takes 1.5 times as long in float64."""
    return jnp.exp(x) if FOR_GPU.get() or x.dtype != jnp.float64 else _series_exp(x)


@jax.jit  # so that it is traced once for each shape
def _series_exp(x: Array) -> Array:
    """A power of two, written straight into a float's exponent, times a short Taylor series."""
    x = x.clip(-709.2, 709.8)  # the powers there are 0 and infinity
    twos = jnp.floor(x * math.log2(math.e) + 0.5)
    rest, terms = x - twos * math.log(2), [1 / math.factorial(n) for n in range(EXP_TERMS)]
    bits = (twos + (2.0**52 + 1023)).view(jnp.int64) << 52
    return polynomial(terms, rest) * bits.view(jnp.float64)


def polynomial(coefficients: list, x: Array) -> Array:
    """From the constant term up. Summing in pairs (Estrin) lets the terms overlap in time."""
    while len(coefficients) > 1:
        pairs = itertools.batched(coefficients, 2, strict=False)
        coefficients, x = [a + x * b[0] if b else a for a, *b in pairs], x * x
    return coefficients[0]


def inverse_root(x: Array) -> Array:
    """On a CPU, XLA's `rsqrt` takes four times as long in float64."""
    return jnp.sqrt(x) / x


def log_sum_exp(
    terms: Array, axis: int | tuple[int, ...] | None = None, weights: ArrayLike = 1
) -> Array:
    """log(sum(weights * exp(terms))); minus infinity when every term is."""
    terms = stored(terms)
    peak = finite_peak(terms, axis)
    return jnp.log(stored(weights * jnp.exp(terms - peak)).sum(axis)) + jnp.squeeze(peak, axis)


def half_power(base: Array, halves: ArrayLike, most: int) -> tuple[Array, Array]:
    """base**(halves / 2), for a whole number up to `most`, as the first times the second's root.

    Squaring costs a third as much as exp and log.
    """
    halves = jnp.round(halves).astype(int)
    whole, odd = jnp.ones_like(base), jnp.where(halves % 2, base, 1)
    for bit in range(1, most.bit_length()):
        whole, base = whole * jnp.where(halves >> bit & 1, base, 1), base**2
    return whole, odd


def running_sum(terms: Array) -> Array:
    """`cumsum` along the first axis, which on a CPU compiles and runs quicker as a loop."""
    if FOR_GPU.get():
        return jnp.cumsum(terms, 0)
    return jax.lax.scan(lambda total, term: (total + term,) * 2, 0 * terms[0], terms)[1]


def autoregressive(innovations: Array, first: Array, rho: Array) -> Array:
    """x[0] = first, and x[t] = rho x[t-1] + innovations[t], with one rho or one per time."""

    def step(previous: Array, now: tuple) -> tuple[Array, Array]:
        innovation, own = now
        return (rho if own is None else own) * previous + innovation, previous

    steps = (jnp.roll(innovations, -1, 0), jnp.roll(rho, -1, 0) if rho.ndim else None)
    return time_scan(step, first, steps, unroll=4)[1]


def finite_peak(terms: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """The largest term, with its axes kept; 0 where subtracting it would give NaN."""
    peak = jax.lax.stop_gradient(terms.max(axis, keepdims=True))
    return jnp.where(jnp.isneginf(peak), 0, peak)


def log_difference(larger: Array, smaller: Array) -> Array:
    """log(exp(larger) - exp(smaller))."""
    gap = jnp.where(jnp.isneginf(smaller), smaller, jnp.minimum(smaller - larger, 0))
    return larger + jnp.log(-jnp.expm1(gap))


def log_symmetric_mass(
    centre: Array,
    half: Array,
    log_tail: Callable[[Array], Array],
    log_density: Callable[[Array], Array],
) -> Array:
    """Log mass of centre +- half under a standardised distribution symmetric about 0."""
    distance = jnp.abs(centre)
    near, far = log_tail(jnp.abs(distance - half)), log_tail(distance + half)
    straddling = distance < half
    peak = jnp.where(straddling, 0, near)
    mass = 1 - jnp.exp(far - peak) - jnp.where(straddling, jnp.exp(near), 0)
    # Where the two tails nearly cancel, the density is flat enough for Simpson's rule.
    middle = log_density(distance)
    sides = sum(jnp.exp(log_density(distance + side) - middle) for side in (-half, half))
    flat = mass < 1e-3
    return jnp.where(flat, middle, peak) + jnp.log(jnp.where(flat, half * (4 + sides) / 3, mass))


def normal_log_density(z: Array) -> Array:
    return -(z**2 + math.log(2 * math.pi)) / 2


def normal_log_tail(z: Array) -> Array:
    """log P(Z > z) for z >= 0."""
    series = jnp.ones_like(z)
    for order in range(17, 0, -2):
        series = 1 - order * series / z**2
    distant = z > 10
    tail = jnp.where(distant, series / z, jax.lax.erfc(z / math.sqrt(2)) / 2)
    return jnp.log(tail) + jnp.where(distant, normal_log_density(z), 0)


def log_gamma_ratio(x: ArrayLike) -> Array:
    """log(Gamma(x + 1/2) / Gamma(x)), without the cancellation of two log-gammas."""
    shifted = jnp.asarray(x) + 8
    inverse = 1 / shifted**2
    series = -1 / 8 + inverse * (
        1 / 192 + inverse * (-1 / 640 + inverse * (17 / 14336 - inverse * 31 / 18432))
    )
    recurrence = math.prod((x + step) / (x + step + 0.5) for step in range(8))
    return jnp.log(recurrence * jnp.sqrt(shifted)) + series / shifted


def student_log_density(z: Array, dof: Array) -> Array:
    constant = log_gamma_ratio(dof / 2) - jnp.log(math.pi * dof) / 2
    return constant - (dof + 1) / 2 * jnp.log1p(z**2 / dof)


def student_log_tail(z: Array, dof: Array) -> Array:
    """log P(T > z) for z >= 0."""
    square = z**2
    central = square < jnp.minimum(dof, 10)
    a, b = jnp.where(central, 0.5, dof / 2), jnp.where(central, dof / 2, 0.5)
    x = jnp.where(central, square, dof) / (dof + square)
    log_density = student_log_density(z, dof)
    share = z * beta_fraction(a, b, x, STUDENT_TERMS) / (2 * a)
    tail = jnp.where(central, 0.5 - share * jnp.exp(log_density), share)
    return jnp.log(tail) + jnp.where(central, 0, log_density)


def beta_fraction(a: Array, b: Array, x: Array, terms: int | Array) -> Array:
    """I_x(a, b) divided by x**a (1 - x)**b / (a B(a, b)), summed from the innermost term."""

    def wrap(step: Array, inner: Array) -> Array:
        m = jnp.asarray(terms - step, inner.dtype)
        middle = a + 2 * m - 1
        even = m * (b - m) * x
        odd = (a + m - 1) * (a + b + m - 1) * x
        scaled = inner * (middle + 1)
        return 1 - odd * scaled / ((middle - 1) * (middle * scaled + even))

    start = jnp.ones(jnp.broadcast_shapes(a.shape, b.shape, x.shape), x.dtype)
    unroll = 6 if isinstance(terms, int) else None
    return 1 / jax.lax.fori_loop(0, terms, wrap, start, unroll=unroll)


def beta_log_masses(edges: Array, a: Array, b: Array) -> Array:
    """Log mass of Beta(a, b) between successive edges, which lie in [0, 1]."""
    lower = edges < (a + 1) / (a + b + 2)
    first, second = jnp.where(lower, a, b), jnp.where(lower, b, a)
    terms = (20 + 8 * jnp.cbrt(jnp.maximum(a, b))).astype(int)
    fraction = beta_fraction(first, second, jnp.where(lower, edges, 1 - edges), terms)
    log_beta = jax.lax.lgamma(a) + jax.lax.lgamma(b) - jax.lax.lgamma(a + b)
    tail = a * jnp.log(edges) + b * jnp.log1p(-edges) - log_beta + jnp.log(fraction / first)
    left, right = tail[:-1], tail[1:]
    one_side = log_difference(jnp.maximum(left, right), jnp.minimum(left, right))
    across = jnp.log1p(-jnp.minimum(jnp.exp(left) + jnp.exp(right), 1))
    return jnp.where(lower[:-1] == lower[1:], one_side, across)


def each_matrix(function: Callable[..., Any], *stacks: Array) -> Any:
    """Map a LAPACK routine over the first axis: on a CPU, one matrix at a time, even under vmap.

    Given a batch, jaxlib shares it among XLA's threads and blocks one to wait. As many such calls
    at once as there are cores then wait for each other for ever.
    """
    # The lambda hides `function`'s defaults, which would be traced.
    in_turn = jax.vmap(jax.custom_batching.sequential_vmap(lambda *each: function(*each)))
    return jax.lax.platform_dependent(*stacks, cpu=in_turn, default=jax.vmap(function))
