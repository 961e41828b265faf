"""From log-likelihoods on a grid and log priors to evidence and posterior summaries."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.special import finite_peak


def posterior(log_joint: Float[Array, " cell"]) -> tuple[Float[Array, " cell"], Float[Array, ""]]:
    """Normalised masses, and the log of the normaliser."""
    peak = finite_peak(log_joint)
    mass = jnp.exp(log_joint - peak)
    total = mass.sum()
    return mass / total, jnp.log(total) + peak[0]


def summarise(
    log_joint: Float[Array, " cell"], regions: dict[str, Array], points: Array | None = None
) -> dict[str, Array]:
    """The evidence, the posterior mean of each of `regions`, and the moments of `points`."""
    mass, log_evidence = posterior(log_joint)
    summary = {name: jnp.minimum((mass * region).sum(), 1) for name, region in regions.items()}
    if points is not None:
        mean = (mass * points).sum()
        variance = (mass * (points - mean) ** 2).sum()
        summary |= {"posterior_mean": mean, "posterior_sd": jnp.sqrt(variance)}
    return summary | {"log_evidence": log_evidence}


def summarise_pairs(
    log_likelihood: Float[Array, "series cell"],
    log_prior: Float[Array, "prior cell"],
    regions: dict[str, Array],
    points: Array | None = None,
) -> dict[str, Array]:
    """`summarise` for every [series, prior], as matrix products.

    The products underflow where prior and data conflict, and a very narrow posterior's variance
    cancels. Series with such a pair are done again in logarithms.
    """
    if len(log_prior) == 1:  # nothing to share
        lone = jax.vmap(lambda log_joint: summarise(log_joint, regions, points))
        return {name: found[:, None] for name, found in lone(log_likelihood + log_prior).items()}
    peak = finite_peak(log_likelihood, 1)
    likelihood, prior = jnp.exp(log_likelihood - peak), jnp.exp(log_prior)

    def weigh(values: Array) -> Array:
        return jax.vmap(lambda one: values @ one, out_axes=1)(prior)

    total = weigh(likelihood)
    limits = jnp.finfo(total.dtype)
    doubtful = total < limits.tiny**0.5
    summary = {
        name: jnp.minimum(weigh(likelihood * region) / total, 1) for name, region in regions.items()
    }
    summary["log_evidence"] = jnp.log(total) + peak
    if points is not None:
        origin = points[log_likelihood.argmax(1), None]
        shift = weigh(likelihood * (points - origin)) / total
        square = weigh(likelihood * (points - origin) ** 2) / total
        variance = square - shift**2
        doubtful |= variance < square * limits.eps**0.25
        summary |= {"posterior_mean": origin + shift, "posterior_sd": jnp.sqrt(variance)}

    def mend(row: tuple) -> dict[str, Array]:
        one_series, doubts, quick = row

        def exact() -> dict[str, Array]:
            found = jax.vmap(lambda one: summarise(one_series + one, regions, points))(log_prior)
            return {name: jnp.where(doubts, found[name], quick[name]) for name in quick}

        return jax.lax.cond(doubts.any(), exact, lambda: quick)

    rows = (log_likelihood, doubtful, summary)
    return jax.lax.cond(doubtful.any(), lambda: jax.lax.map(mend, rows), lambda: summary)


def quantile_cells(mass: Float[Array, " cell"], levels: Array) -> Array:
    """The first cell at which the cumulative mass reaches each level."""
    return jnp.minimum((jnp.cumsum(mass) < levels[:, None]).sum(1), len(mass) - 1)


def shapes(
    log_likelihood: Array, log_prior: Array, points: Array, levels: Array, wanted: tuple[str, ...]
) -> dict[str, Array]:
    """The extras "posterior" and "interval" for every [series, prior]."""

    def one(log_joint: Array) -> dict[str, Array]:
        mass, _ = posterior(log_joint)
        found = {"posterior": mass} if "posterior" in wanted else {}
        if "interval" in wanted:
            ends = jnp.where(jnp.isnan(mass[0]), jnp.nan, points[quantile_cells(mass, levels)])
            found |= {"interval_lower": ends[0], "interval_upper": ends[1]}
        return found

    return jax.vmap(jax.vmap(one))(log_likelihood[:, None] + log_prior) if wanted else {}


def weigh_priors(
    log_likelihood: Array,
    log_prior: Array,
    points: Array,
    regions: dict[str, Array],
    levels: Array,
    wanted: tuple[str, ...],
) -> dict[str, Array]:
    """Kernel: summaries and extras for every [series, prior]."""
    summary = summarise_pairs(log_likelihood, log_prior, regions, points)
    return summary | shapes(log_likelihood, log_prior, points, levels, wanted)
