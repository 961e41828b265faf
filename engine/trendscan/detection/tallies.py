"""Kernels that draw replicates, judge them under every prior, and keep only a tally."""

from abc import ABC, abstractmethod
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.grid import posterior, rises
from trendscan.marginal import box, comparison, conjugate, slope
from trendscan.marginal.noise import Record, standardised
from trendscan.sampling.draws import Process
from trendscan.spec import Spec, static
from trendscan.special import log_sum_exp, stored

Judged = tuple[Float[Array, "row prior"], Any]


class Replicates(Spec):
    """Series that are drawn where they are used."""

    process: Process
    setting: dict[str, Any]
    key: Any
    observed: Any  # [time]
    record: Record  # what they share: all but the values
    columns: Any  # of the record's times among those drawn
    numbers: Any

    def values(self) -> Float[Array, "series time"]:
        shocks = self.process.draw_shocks(self.key, self.numbers, len(self.observed))
        return stored(
            jnp.where(self.observed, self.process.series(shocks, self.setting).T, jnp.nan)
        )

    def records(self, values: Array) -> tuple[Record, Array, Array, Array]:
        """The standardised record, its level and unit, and whether each series varies."""
        packed = values[:, self.columns]
        scaled, level, unit = stored(standardised(packed, self.record.count))
        return self.record._replace(values=scaled), level, unit, (packed != packed[:, :1]).any(1)


def rise_counts(replicates: Replicates, adjacent: Array, ties: str) -> dict[str, Array]:
    """Kernel: each replicate's `ups` and `downs`."""
    up, down = rises.rises_and_falls(replicates.values(), adjacent, ties)
    return {"ups": up.sum(1, jnp.int32), "downs": down.sum(1, jnp.int32)}


def rate_curves(replicates: Replicates, nodes: comparison.Nodes) -> dict[str, Array]:
    """Kernel: each replicate's `slope_curves` in its own units, and whether it `varies`."""
    record, _, unit, varies = replicates.records(replicates.values())
    curves = slope.slope_curves(record, nodes, jnp.ones(()))
    rates = {name: curves[name][:, 0] * unit[:, None] for name in ("estimate", "width")}
    return rates | {"log_height": curves["log_height"][:, 0], "varies": varies}


class Judge(Spec, ABC):
    @abstractmethod
    def __call__(self) -> Judged:
        """Each row's conclusions, and how many usable replicates it stands for."""


class Convictions(Judge):
    counts: Any
    weights: Any
    log_prior: Any
    points: Any
    direction: str = static()

    def __call__(self) -> Judged:
        found = rises.convictions(self.counts, self.log_prior, self.points, self.direction)
        return jnp.nan_to_num(found), self.weights


class RateFactors(Judge):
    curves: Any
    exponent: Any
    log_prior: Any
    points: Any

    def __call__(self) -> Judged:
        ratios = slope.slope_likelihoods(self.curves, self.exponent, self.points)["log_likelihood"]
        return posterior.summarise_pairs(ratios, self.log_prior, {})["log_evidence"], 1


class TrendFactors(Judge):
    """`models` starts with the constant one."""

    replicates: Replicates
    nodes: comparison.Nodes
    factors: dict
    models: tuple[str, ...] = static()

    def __call__(self) -> Judged:
        record, _, _, varies = self.replicates.records(self.replicates.values())
        found = comparison.compare_models(
            record, self.nodes, self.factors, jnp.ones(()), self.models
        )
        mean = log_sum_exp(found["log_marginal"][..., 1:], 2, 1 / (len(self.models) - 1))
        return mean, varies


class Evidences(Judge):
    """ln Z less the constant model's; or, for that model, less `best`.

    Attributes:
        prior: The arguments of a `Conjugate`, or without `decay`, of a `Box`.
        scale: What takes the values into the prior's units.
    """

    replicates: Replicates
    prior: Any
    decay: Any
    scale: Any
    best: Any
    model: str = static()

    def __call__(self) -> Judged:
        values, plain = self.replicates.values() * self.scale, jnp.ones(2)
        record, level, unit, varies = self.replicates.records(values)
        record = record._replace(values=record.values * unit[:, None])

        def under(model: str) -> dict[str, Array]:
            if self.decay is None:
                sample = box.sample_of(values)
                return box.box_evidence(sample, self.prior, record.count * 1.0, plain, False)
            return conjugate.conjugate_evidence(
                record, level, self.prior, self.decay, plain, model, False
            )

        found = under(self.model)["log_evidence"]
        if self.model == "constant":
            return found + record.count * jnp.log(self.scale) - self.best[:, None], varies
        return found - under("constant")["log_evidence"], varies


def greatest(judge: Judge) -> dict[str, Array]:
    """Kernel: each row's `greatest` conclusion over the priors."""
    return {"greatest": jnp.nanmax(stored(judge()[0]), 1)}


def tally(judge: Judge, rows: Array, count: Array, bar: Array) -> dict[str, Array]:
    """Kernel: for each prior, the replicates `used`, those that `reached` the bar, and the
    conclusions' `mean` and sum of `squares` about it. Rows from `count` on are padding."""
    conclusions, weights = judge()
    weights = jnp.where(rows < count, weights, 0).astype(jnp.int32)[:, None]
    conclusions, used = stored(jnp.where(weights > 0, conclusions, 0)), weights.sum()
    mean = (weights * conclusions).sum(0) / jnp.maximum(used, 1)
    return {
        "used": jnp.full(mean.shape, used),
        "reached": (weights * (conclusions > bar)).sum(0),
        "mean": mean,
        "squares": (weights * (conclusions - mean) ** 2).sum(0),
    }
