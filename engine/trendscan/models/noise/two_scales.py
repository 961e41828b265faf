"""The noise of records finer than a year: weather, and a slow part that lasts for years.

Both are AR(1), and the weather may hold some white noise. ARMA(1, 1) alone would spend its memory
on the weather, whose correlation is well measured, and would take the slow part for a trend.
"""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.marginal.noise import Nodes, Noise, longest_root, unit_nodes
from trendscan.marginal.state_space import Matrix, StateSpace
from trendscan.models.noise.ar1 import rho_map
from trendscan.spec import Given, Numbers, given, static

# The slow part's time scales in years, each with its chance.
SCALES = ((1.5, 0.45), (4.0, 0.35), (12.0, 0.15), (100.0, 0.05))
WHITE_SHARES = (0.0, 0.3)  # of the weather's variance, equally likely
CENTRE, SPREAD = -3.0, 1.5  # of the logistic prior on ln(slow variance / weather variance)
REACH = 2.5  # leaves out 1e-5 of that prior


class TwoScales(StateSpace):
    """The weather's correlation across a step is Uniform(0, 1).

    In a kernel the state is the noise and its slow part. `fast` is the weather's decay for each
    step, and `slow` the other's for each year, until `for_step`.
    """

    ROUGH_NODES: ClassVar = True

    scales: tuple[tuple[float, float], ...] = static(default=SCALES)
    fast: Given = given(default=None, init=False)
    slow: Given = given(default=None, init=False)
    weather: Given = given(default=None, init=False)
    white: Given = given(default=None, init=False)

    def for_step(self, step: Numbers) -> Noise:
        return self.replaced(slow=self.slow * step)

    def transition(self, lag: Array) -> tuple[Matrix, Matrix]:
        fast, slow = (jnp.where(lag > 0, -jnp.expm1(-d * lag), 1) for d in (self.fast, self.slow))
        weather = (self.weather - self.white) * fast * (2 - fast)
        climate = (1 - self.weather) * slow * (2 - slow)
        return (
            [[1 - fast, fast - slow], [0 * fast, 1 - slow]],
            [[weather + climate, climate], [climate, climate]],
        )

    def white_share(self) -> Array:
        return self.white

    def floats(self, length: int) -> int:
        return 24 * length

    def nodes(self, count: int, spacing: int) -> Nodes:
        points, weights = unit_nodes(math.ceil(count / 2))
        shares = self.square_rows() * math.ceil(8 + longest_root(count, spacing) / 4)
        found = self.on_square(points[:, None], (np.arange(shares) + 0.5) / shares, spacing)
        log_weight = found.log_weight + np.log(weights / shares)[:, None]
        return jax.tree.map(np.ravel, Nodes(found.noise, log_weight))

    def square_rows(self) -> int:
        return len(self.scales) * len(WHITE_SHARES)

    def on_square(self, across: np.ndarray, down: np.ndarray, spacing: int) -> Nodes:
        """Each time scale and white share has a row, down which the slow part's share rises."""
        row, place = np.divmod(self.square_rows() * down, 1)
        scale, share = np.divmod(row.astype(int), len(WHITE_SHARES))
        fast, log_density = rho_map(across, spacing)
        x = REACH * (2 * place - 1)
        z = 2 * np.sinh(x)  # a standard logistic variable
        weather = 1 / (1 + np.exp(np.minimum(CENTRE + SPREAD * z, 30)))
        log_density = log_density + np.log(REACH * np.cosh(x) / np.cosh(z / 2) ** 2)
        years, chance = np.array(self.scales).T[:, scale]
        slow, log_density = 1 / years, log_density + np.log(len(self.scales) * chance)
        white = weather * np.array(WHITE_SHARES)[share]
        fast, slow, weather, white = np.broadcast_arrays(fast, slow, weather, white)
        noise = TwoScales().replaced(fast=fast, slow=slow, weather=weather, white=white)
        return Nodes(noise, log_density)
