"""A source of counts, such as of storms or of frost days."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaincc, gammaln, ndtr
from jaxtyping import Array

from trendscan.errors import InputError
from trendscan.marginal.noise import Noise
from trendscan.montecarlo.sources.curves import InNoise
from trendscan.sampling import draws
from trendscan.spec import CORRELATION, NON_NEGATIVE, POSITIVE, REAL, Given, swept

SEARCHED = 1000  # the mean beyond which a Cornish-Fisher quantile is as good as an exact one
LARGEST_LOG_MEAN = 35


def poisson_quantile(z: Array, mean: Array) -> Array:
    """The count at the same quantile as a Normal `z`. One draw then serves every mean."""
    guess, small = mean + z * jnp.sqrt(mean) + (z**2 - 1) / 6, jnp.minimum(mean, SEARCHED)
    count = jnp.where((mean < 10) | (mean > SEARCHED), 0, jnp.floor(guess - 2).clip(0))
    chance = ndtr(z).clip(max=1 - 100 * jnp.finfo(z.dtype).eps) * (mean <= SEARCHED)

    def is_short(state: tuple[Array, Array, Array]) -> Array:
        return (state[2] < chance) & (state[1] > 0)

    def add(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (count, mass, total), short = state, is_short(state)
        mass = jnp.where(short, mass * small / (count + 1), mass)
        return count + short, mass, total + short * mass

    mass = jnp.exp(count * jnp.log(small) - small - gammaln(count + 1))
    start = count, mass, gammaincc(count + 1, small)
    found = jax.lax.while_loop(lambda state: is_short(state).any(), add, start)[0]
    return jnp.where(mean > SEARCHED, jnp.round(guess), found)


class Counting(draws.Process):
    latent: draws.Curve

    def shocks(self, key: Array, length: int) -> Array:
        return jax.random.normal(key, (length, 2))

    def series(self, shocks: Array, setting: draws.Setting) -> Array:
        level = jnp.log(setting["mean"]) - setting["sd"] ** 2 / 2
        log_mean = self.latent.series(shocks[:, 0], setting | {"level": level})
        return poisson_quantile(shocks[:, 1], jnp.exp(log_mean.clip(-60, LARGEST_LOG_MEAN)))


class Counts(InNoise):
    """Poisson counts whose mean grows by a factor of exp(`slope`) a year.

    Args:
        mean: The mean count at the first time.
        slope: The change in the mean's logarithm each year: 0.01 is about 1% a year.
        sd: That of a Normal noise in the mean's logarithm, which makes the counts overdispersed.
        rho: That noise's correlation from one year to the next.
        noise: From `ts.noise`, with its arguments given, in place of `rho`.

    Example:
        >>> Counts(mean=[2, 20], slope=0.01).sample(n=30).dims
        ('mean', 'replicate', 'time')
    """

    mean: Given = swept(POSITIVE)
    slope: Given = swept(REAL, default=0.0)
    sd: Given = swept(NON_NEGATIVE, default=0.0)
    rho: Given = swept(CORRELATION, default=0.0)
    noise: Noise | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (np.any(self.rho) or self.noise) and not np.any(self.sd):
            raise InputError("Counts has a rho or a noise, but its sd is 0; give an sd too.")

    def process(self, time: np.ndarray) -> draws.Process:
        return Counting(self.latent().curve(time))
