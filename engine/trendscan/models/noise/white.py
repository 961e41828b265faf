"""Noise without memory."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.noise import Nodes, Noise
from trendscan.models.noise.ar1 import AR1, white


class White(Noise):
    """Independent values: the same as `AR1(0)`."""

    LONGEST: ClassVar = AR1.LONGEST

    def correlation(self, lag: Array) -> Array:
        return jnp.zeros_like(lag)

    def nodes(self, count: int, spacing: int) -> Nodes:
        return Nodes(white(), np.zeros(1))

    def as_node(self) -> Noise:
        return white()
