"""Limits on an answer over whole classes of priors (Berger and Sellke 1987; Berger 1990).

A Bayes factor is linear in the prior, so its greatest value in a class is at an extreme member: a
point mass, or among priors that are symmetric and unimodal about 0, a Uniform(-a, a). The class
(1 - epsilon) prior + epsilon anything has its extremes where "anything" is a point mass too.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.special import running_sum

OF_ALL = ("log_bayes_factor_bound", "log_bayes_factor_unimodal_bound")
CONTAMINATED = tuple(
    f"contaminated_{name}_{end}"
    for name in ("log_bayes_factor", "prob_above", "posterior_mean")
    for end in ("min", "max")
)


def _log_unimodal_bound(log_ratio: Array, edges: Array) -> Array:
    """Each side is summed outwards from 0, which is an edge, so that nothing cancels."""
    mass = jnp.exp(log_ratio - log_ratio.max()) * jnp.diff(edges)
    reach, zero = jnp.abs(edges), jnp.zeros(1)
    above = running_sum(jnp.append(zero, mass * (edges[:-1] >= 0)))
    below = running_sum(jnp.append(mass * (edges[1:] <= 0), zero)[::-1])[::-1]
    within = jnp.interp(reach, edges, above) + jnp.interp(-reach, edges, below)
    return jnp.log(jnp.where(reach > 0, within / (2 * reach), 0).max()) + log_ratio.max()


def robust_bounds(
    log_ratio: Float[Array, "series cell"],
    answers: dict[str, Float[Array, "series prior"]],
    edges: Array,
    epsilon: Array,
) -> dict[str, Array]:
    """Kernel: `OF_ALL` and `CONTAMINATED`, from the likelihood over that at 0."""
    points = (edges[1:] + edges[:-1]) / 2

    def one(log_ratio: Array, answers: dict[str, Array]) -> dict[str, Array]:
        kept, added = answers["log_evidence"] + jnp.log1p(-epsilon), log_ratio + jnp.log(epsilon)
        chance, mean = answers["prob_above"], answers["posterior_mean"][:, None]
        up, down = (
            jax.nn.sigmoid(jnp.where(side, added, -jnp.inf).max() - kept)
            for side in (points > 0, points <= 0)
        )
        means = mean + (points - mean) * jax.nn.sigmoid(added - kept[:, None])
        bounds = log_ratio.max(), _log_unimodal_bound(log_ratio, edges)
        found = [jnp.full_like(kept, jnp.maximum(bound, 0)) for bound in bounds]
        found += [kept, jnp.logaddexp(kept, added.max())]
        found += [chance * (1 - down), chance + (1 - chance) * up, means.min(1), means.max(1)]
        return dict(zip(OF_ALL + CONTAMINATED, found, strict=True))

    return jax.vmap(one)(log_ratio, answers)
