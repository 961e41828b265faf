"""The Zellner-Siow Bayes factor of a model with k columns against the level alone.

With u = 1 - R**2, and g ~ InverseGamma(1/2, n scale**2 / 2) (Liang et al. 2008),

    BF = E[(1 + g)**((n - 1 - k) / 2) * (1 + g u)**(-(n - 1) / 2)].

Put w**2 = s u / (s u + 1 - u), with s = scale**2 + 16 / n. Then BF is u**(-(n - 1) / 2) w**(k + 1)
times a factor that is nearly constant in w. Its fourth root is fitted once for each (n, k, scale)
as a short Chebyshev series, so the kernels need neither the integral nor a table.

`dof` is that of the effect's prior, a multivariate t: 1 except when the prior is power-scaled.
"""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from trendscan.marginal.regression import EXACT_FIT
from trendscan.spec import Numbers
from trendscan.special import half_power, polynomial, stored

DEFAULT_SCALE = math.sqrt(2) / 4
TOLERANCE = 1e-6
G_STEP = 0.35  # in ln g
SHORT = 12  # from this length the series is in w**2, which halves it; below, it is rough there
TERM_COUNTS = (12, 24, 36, 64, 128)  # that a kernel may be given
FITTED_TERMS = (24, 48, 128)  # tried in turn, until the last few are negligible


class Factor(NamedTuple):
    count: Numbers  # type: ignore[assignment]
    pivot: Numbers
    series: Numbers  # Chebyshev coefficients, along the last axis
    extra_dof: Numbers | None  # dof - 1, or None where nothing is tempered


def g_terms(
    log_g: Any, g: Any, unexplained: Any, count: Any, columns: Any, scale: Any, dof: float = 1.0
) -> Any:
    """The integrand over ln g, in NumPy or JAX."""
    xp = log_g.__array_namespace__()
    rate = count * scale**2 / 2
    prior = dof / 2 * (xp.log(rate) - log_g) - rate / g - math.lgamma(dof / 2)
    fit = (count - 1 - columns) * xp.log(1 + g) - (count - 1) * xp.log(1 + g * unexplained)
    return prior + fit / 2


def _pivot(count: Any, scale: Any) -> Any:
    """Any positive s is exact. With this one, the default scale needs 12 terms from n = 10."""
    return scale**2 + 16 / count


@cache
def _chebyshev(terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in (0, 1), and the matrix from values there to coefficients."""
    angles = math.pi * (np.arange(terms) + 0.5) / terms
    transform = 2 / terms * np.cos(np.outer(np.arange(terms), angles))
    transform[0] /= 2
    return (1 + np.cos(angles)) / 2, transform


@lru_cache(2**14)
def _series(count: float, columns: int, scale: float, dof: float) -> np.ndarray:
    """The Chebyshev coefficients of the nearly constant factor's fourth root."""
    pivot = _pivot(count, scale)
    # The prior falls by exp(-e**4) at `start`, and the integrand's tail by exp(-22) at `stop`.
    start = math.log(count * scale**2 / 2) - 4
    for terms in FITTED_TERMS:
        x, transform = _chebyshev(terms)
        square = x**2 if count < SHORT else x
        u = square / (square + pivot * (1 - square))
        stop = math.log(count * (pivot + 1 / u.min())) + 44 / (columns + dof)
        log_g = np.arange(start, stop, G_STEP)
        integrand = g_terms(log_g, np.exp(log_g), u[:, None], count, columns, scale, dof)
        log_factor = np.logaddexp.reduce(integrand, 1) + math.log(G_STEP)
        log_leading = ((columns + dof) * np.log(square) - (count - 1) * np.log(u)) / 2
        root = np.exp((log_factor - log_leading) / 4)
        series = transform @ root
        needed = np.count_nonzero(np.cumsum(np.abs(series[::-1])) > TOLERANCE * root.min() / 4)
        if needed <= terms - 4:
            break
    kept = max(int(needed), TERM_COUNTS[int(count < SHORT)])
    return series[: next(size for size in TERM_COUNTS if size >= kept)]


def fit_factors(
    counts: np.ndarray, columns: int, scales: np.ndarray, powers: tuple[float, float] = (1.0, 1.0)
) -> Factor:
    """A `Factor` of NumPy arrays, with the shape that `counts` and `scales` broadcast to.

    `powers` temper the effect's prior and the likelihood.
    """
    counts, scales = np.broadcast_arrays(counts * powers[1], scales)
    dof = powers[0] * (columns + 1) - columns
    cases = zip(counts.flat, scales.flat, strict=True)
    fitted = [_series(count, columns, float(scale), dof) for count, scale in cases]
    series = np.zeros((len(fitted), max(map(len, fitted))))
    for row, one in zip(series, fitted, strict=True):
        row[: len(one)] = one
    tails = None if powers == (1, 1) else np.full(counts.shape, dof - 1)
    return Factor(counts, _pivot(counts, scales), series.reshape(*counts.shape, -1), tails)


def multiplier(factor: Factor, u: Array, columns: int, under_root: Array | None = None) -> Array:
    """The Bayes factor over u**(-(n - 1) / 2), times any square root that is wanted with it."""
    square = factor.pivot * u / (factor.pivot * u + (1 - u))
    short = factor.series.shape[-1] > TERM_COUNTS[0]  # a short record never has the fewest
    x = 4 * (jnp.where(factor.count < SHORT, jnp.sqrt(square), square) if short else square) - 2
    found = _chebyshev_sum(factor.series, x) ** 4 * square ** ((columns + 1) // 2)
    if columns % 2 == 0:
        under_root = square if under_root is None else under_root * square
    if factor.extra_dof is not None:
        found *= square ** (factor.extra_dof / 2)
    return found if under_root is None else found * jnp.sqrt(under_root)


def _chebyshev_sum(series: Numbers, x: Array) -> Array:
    """A Chebyshev series at `x` / 2. Plain powers are quicker, and safe only in a short one."""
    if (terms := series.shape[-1]) == TERM_COUNTS[0]:
        powers = [np.polynomial.chebyshev.cheb2poly(one) for one in np.eye(terms)]
        matrix = np.array([np.pad(one, (0, terms - len(one))) for one in powers])
        coefficients = stored(jnp.asarray(series) @ (matrix / 2.0 ** np.arange(terms)))
        return polynomial(list(jnp.moveaxis(coefficients, -1, 0)), x)
    later, last = series[..., -1], 0 * series[..., -1]
    for term in range(terms - 2, 0, -1):  # Clenshaw's recurrence
        later, last = (series[..., term] - last) + x * later, later
    return series[..., 0] + x / 2 * later - last


def factor_parts(factor: Factor, unexplained: Array, columns: int) -> tuple[Array, Array]:
    """The Bayes factor as exp(exponent) * multiplier, which spares a logarithm."""
    u = jnp.clip(unexplained, EXACT_FIT, 1)
    return stored((1 - factor.count) / 2 * jnp.log(u)), multiplier(factor, u, columns)


def candidate_factors(
    factor: Factor,
    unexplained: Float[Array, "candidate node"],
    admissible: Bool[Array, " candidate"],
    columns: int,
    longest: int,
) -> tuple[Float[Array, "candidate node"], Float[Array, " node"]]:
    """Each candidate's share of the model's Bayes factor, over exp(shift); and the shift.

    `unexplained` is at least `EXACT_FIT`, and no record has over `longest` values.
    """
    least = unexplained.min(0)
    ratio = least / unexplained
    if factor.extra_dof is None:
        whole, odd = half_power(ratio, factor.count - 1, longest)
        shares = whole * multiplier(factor, unexplained, columns, odd)
    else:
        shares = multiplier(factor, unexplained, columns) * ratio ** ((factor.count - 1) / 2)
    shift = (1 - factor.count) / 2 * jnp.log(least) - jnp.log(admissible.sum())
    return stored(jnp.where(admissible[:, None], shares, 0)), shift
