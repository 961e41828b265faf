"""The best that a test of a line can do."""

import jax.numpy as jnp
from jaxtyping import Array

from trendscan.errors import InputError
from trendscan.marginal.noise import Noise
from trendscan.marginal.record import Prefixes
from trendscan.marginal.regression import prefix_lines
from trendscan.montecarlo.detectors.detector import Setup, TwoSidedTest
from trendscan.spec import (
    static,
)
from trendscan.study.analysis import Statistic


class KnownNoiseZ(Statistic):
    """|z| of the generalised least-squares slope, in the source's own noise."""

    step: float
    noise: Noise
    noise_arguments: tuple[str, ...] = static()

    def at_lengths(self, values: Array, prefixes: Prefixes, truth: dict[str, Array]) -> Array:
        noise = self.noise.replaced(**{name: truth[name] for name in self.noise_arguments})
        in_steps = prefixes.replaced(steps=jnp.full(len(prefixes.counts), self.step))
        line, _ = prefix_lines(values, in_steps, noise.as_node())
        return (jnp.abs(line.coefficients[1]) * jnp.sqrt(line.norms[1]) / truth["sd"])[:, 0]


class KnownNoise(TwoSidedTest):
    """The two-sided z test that knows the source's noise: a bound on what any test can do."""

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        if setup.noise is None:
            raise InputError(
                "KnownNoise needs a source with noise, such as AR(1); choose another detector."
            )
        return KnownNoiseZ(setup.step, setup.noise.blank(), tuple(setup.noise.hyperparameters()))
