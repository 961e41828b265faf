"""The constant model under a box prior (after Pandey 2013, IJSER 4(12), 1478-1482).

    value = level + Normal(0, variance)
    level ~ Uniform(centre - gamma, centre + gamma),  variance ~ InverseGamma(alpha, lam)

With the variance integrated out the level's likelihood is a Student-t, so the evidence is exact at
every gamma: a closed form times that distribution's mass inside the box.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan import special
from trendscan.spec import POSITIVE, REAL, Given, Numbers, Spec, swept

MOMENT_NODES = 96


class Box(Spec):
    """A uniform prior on the level and an inverse-gamma prior on the variance.

    Arguments left out come from each series: `centre` is midway between its least and greatest
    values, `gamma` is the distance from the centre to the further of them, and `lam` is its
    variance, which at alpha = 2 is then the prior mean.
    """

    centre: Given = swept(REAL, default=None)
    gamma: Given = swept(POSITIVE, default=None)
    alpha: Given = swept(POSITIVE, default=2.0)
    lam: Given = swept(POSITIVE, default=None)


class Sample(NamedTuple):
    count: Numbers  # type: ignore[assignment]
    mean: Numbers
    rss: Numbers
    low: Numbers
    high: Numbers


def sample_of(values: Any) -> Sample:
    """The sums of rows that may have gaps, in NumPy or JAX."""
    xp = values.__array_namespace__()
    count, mean = (~xp.isnan(values)).sum(1) * 1.0, xp.nanmean(values, 1)
    rss = xp.nansum((values - mean[:, None]) ** 2, 1)
    return Sample(count, mean, rss, xp.nanmin(values, 1), xp.nanmax(values, 1))


def completed(prior: dict[str, Any], sample: Sample) -> dict[str, Any]:
    """The prior's arguments with those left out taken from the data, in NumPy or JAX."""
    middle = (sample.low + sample.high) / 2
    centre = prior.get("centre", middle)
    gamma = abs(centre - middle) + (sample.high - sample.low) / 2
    return {"centre": centre, "gamma": gamma, "lam": sample.rss / (sample.count - 1), **prior}


def log_variance_integral(alpha: Array, lam: Array, dof: Array, rss: Array) -> Array:
    """log E[(2 pi v)**(-dof / 2) exp(-rss / (2 v))] for v ~ InverseGamma(alpha, lam)."""
    gammas = jax.lax.lgamma(alpha + dof / 2) - jax.lax.lgamma(alpha)
    shrunk = (alpha + dof / 2) * jnp.log1p(rss / (2 * lam))
    return gammas - dof / 2 * jnp.log(2 * math.pi * lam) - shrunk


def box_evidence(
    sample: Sample, prior: dict[str, Array], count: Array | None, powers: Array, moments: bool
) -> dict[str, Array]:
    """Kernel: ln Z [series, setting]. `count` stands for the sample's where all series share it."""
    sample = jax.tree.map(lambda a: a[:, None], sample)
    sample = sample if count is None else sample._replace(count=count)
    given = completed(prior, sample)
    alpha, lam = powers[0] * (given["alpha"] + 1) - 1, powers[0] * given["lam"]
    n, rss = powers[1] * sample.count, powers[1] * sample.rss
    dof = 2 * alpha + n - 1
    width = jnp.sqrt((rss + 2 * lam) / (dof * n))
    offset, half = (given["centre"] - sample.mean) / width, given["gamma"] / width
    log_mass = special.log_symmetric_mass(
        offset,
        half,
        partial(special.student_log_tail, dof=dof),
        partial(special.student_log_density, dof=dof),
    )
    log_evidence = log_variance_integral(alpha, lam, n - 1, rss) + log_mass
    found = {"log_evidence": log_evidence - jnp.log(2 * given["gamma"] * jnp.sqrt(n))}
    if moments:
        z, mass = _level_quadrature(*jnp.broadcast_arrays(offset, half, dof))
        level = sample.mean + width * z
        # Given the level, the variance is inverse-gamma.
        rate = (rss / 2 + lam) * (1 + z**2 / dof)
        found |= mixed_moments("level", mass, level, 0)
        found |= mixed_moments("variance", mass, *inverse_gamma_moments((dof + 1) / 2, rate))
    return found


def _level_quadrature(offset: Array, half: Array, dof: Array) -> tuple[Array, Array]:
    """Points and masses of a Student-t inside offset +- half, on both sides of its peak."""
    peak = jnp.clip(0, offset - half, offset + half)
    scale = (dof + peak**2) / ((dof + 1) * (1 + jnp.abs(peak)))
    nodes, weights = np.polynomial.legendre.leggauss(MOMENT_NODES)
    reach = jnp.arcsinh(jnp.stack([offset - half - peak, offset + half - peak]) / scale)
    v = reach[:, None] * ((nodes[:, None, None] + 1) / 2) ** 2
    z = peak + scale * jnp.sinh(v)
    height = jnp.exp(-(dof + 1) / 2 * jnp.log1p((z - peak) * (z + peak) / (dof + peak**2)))
    mass = height * jnp.cosh(v) * jnp.abs(reach[:, None]) * (weights * (nodes + 1))[:, None, None]
    return z.reshape(-1, *peak.shape), mass.reshape(-1, *peak.shape) / mass.sum((0, 1))


def inverse_gamma_moments(shape: Array, rate: Array) -> tuple[Array, Array]:
    mean = rate / jnp.maximum(shape - 1, 0)
    return mean, mean**2 / jnp.maximum(shape - 2, 0)


def mixed_moments(name: str, mass: Array, means: Array, variances: Any) -> dict[str, Array]:
    """The mean and variance of a mixture along the first axis."""
    mean = jnp.where(mass > 0, mass * means, 0).sum(0)
    variance = jnp.where(mass > 0, mass * (variances + (means - mean) ** 2), 0).sum(0)
    return {f"{name}_mean": mean, f"{name}_variance": variance}
