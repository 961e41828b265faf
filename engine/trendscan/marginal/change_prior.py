"""A prior on the times of changes."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.record import Record
from trendscan.marginal.trend import Candidates
from trendscan.spec import Numbers
from trendscan.special import finite_peak


class ChangePrior(NamedTuple):
    """Its `log_density` [..., time] at the times of an axis, and the `edges` between those."""

    edges: Numbers
    log_density: Numbers

    def log_chances(self, record: Record, candidates: Candidates) -> Array:
        """[..., candidate]. Two changes are independent, but for their order and their distance."""
        places = jnp.searchsorted(jnp.asarray(self.edges), record.time + record.origin)
        at_record = jnp.asarray(self.log_density)[..., places]
        log_weight = sum(at_record.take(place, -1, mode="clip") for place in candidates.changes)
        log_weight = jnp.where(candidates.admissible, log_weight, -jnp.inf)
        log_weight -= finite_peak(log_weight, -1)
        return log_weight - jnp.log(jnp.maximum(jnp.exp(log_weight).sum(-1, keepdims=True), 1))
