"""The default comparison: each model's marginal likelihood at each node of rho."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal import regression, zellner
from trendscan.marginal.noise import Record, metric_of
from trendscan.marginal.regression import EXACT_FIT, Fits, Line
from trendscan.special import log_sum_exp, stored


class Nodes(NamedTuple):
    """Values of rho, in chunks that are worked through one at a time to bound memory."""

    decay: Any  # [chunk, node], in NumPy or JAX
    log_weight: Any


class Scores(NamedTuple):
    """p(y, candidate, node | model) is `shares` times exp(`log_scale`)."""

    shares: Float[Array, "candidate node"]
    log_scale: Float[Array, " node"]
    line: Line
    fits: Fits
    exact: Array

    @property
    def log_marginal(self) -> Float[Array, " node"]:
        return jnp.log(self.shares.sum(0)) + self.log_scale


def score_models(
    record: Record,
    factors: dict[int, zellner.Factor],
    models: tuple[str, ...],
    power: Any,
    nodes: Nodes,
) -> list[Scores]:
    """Score one chunk of nodes. `power` tempers the likelihood."""
    metric = metric_of(record, nodes.decay)
    line = regression.fit_record(record, metric)
    singles = regression.single_changes(record, metric, line)
    null = line.log_marginal(line.total, record.count, power) + nodes.log_weight

    def score(model: str) -> Scores:
        fits = regression.fits_of(model, record, line, singles)
        columns = regression.columns_of(model)
        if not columns:
            return Scores(jnp.ones_like(fits.rss), null, line, fits, jnp.array(False))
        unexplained = stored(jnp.where(fits.admissible[:, None], fits.rss * (1 / line.total), 1))
        shares, shift = zellner.candidate_factors(
            factors[columns], unexplained, fits.admissible, columns
        )
        return Scores(shares, null + shift, line, fits, (unexplained.min(0) <= EXACT_FIT).any())

    return [score(model) for model in models]


def over_chunks(function: Callable[[Any], Any], chunks: Any) -> Any:
    """`lax.map`, without the loop where there is one chunk."""
    if len(jax.tree.leaves(chunks)[0]) > 1:
        return jax.lax.map(function, chunks)
    return jax.tree.map(lambda a: a[None], function(jax.tree.map(lambda a: a[0], chunks)))


def marginals_of(scores: list[Scores]) -> tuple[Float[Array, "model node"], Array]:
    """log p(y, node | model) up to a shared constant, and whether any model fits exactly."""
    exact = jnp.stack([one.exact for one in scores]).any()
    return jnp.stack([one.log_marginal for one in scores]), exact


def log_marginals(
    score: Callable[[Nodes], list[Scores]], nodes: Nodes
) -> tuple[Float[Array, "model node"], Array]:
    """`marginals_of` every chunk's scores."""
    terms, exact = over_chunks(lambda chunk: marginals_of(score(chunk)), nodes)
    return terms.swapaxes(0, 1).reshape(terms.shape[1], -1), exact.any()


def over_cases(function: Callable[..., Any], record: Record, *per_case: Any) -> Any:
    """Map over [series, setting].

    The record's leaves start with `series`, except those that all series share, which have no
    such axis: work that depends on them alone is then done once. The other arguments start with
    both axes, where one of length 1 is shared likewise.
    """

    def over_settings(record: Record, arguments: Any) -> Any:
        return _mapped(lambda arguments: function(record, *arguments), arguments)

    if record.time.ndim == 1:
        time, values, count, step = record
        record = Record(time[None], values, count[None], step[None])
    return _mapped(over_settings, record, per_case)


def _mapped(function: Callable[..., Any], *arguments: Any) -> Any:
    """`vmap` over first axes, sharing those of length 1. One case traces quicker without it."""
    axes = jax.tree.map(lambda a: None if len(a) == 1 else 0, arguments)
    arguments = jax.tree.map(lambda a: a[0] if len(a) == 1 else a, arguments)
    if jax.tree.leaves(axes):
        return jax.vmap(function, axes)(*arguments)
    return jax.tree.map(lambda a: a[None], function(*arguments))


def compare_models(
    record: Record,
    nodes: Nodes,
    factors: dict[int, zellner.Factor],
    power: Array,
    models: tuple[str, ...],
) -> dict[str, Array]:
    """Kernel: `log_marginal` [series, setting, model], and `exact` [series, setting]."""

    def one(record: Record, nodes: Nodes, factors: dict) -> dict[str, Array]:
        terms, exact = log_marginals(partial(score_models, record, factors, models, power), nodes)
        log_marginal = log_sum_exp(terms, 1)
        return {"log_marginal": log_marginal - log_marginal[0], "exact": exact}

    return over_cases(one, record, nodes, factors)
