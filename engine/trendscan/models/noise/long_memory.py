"""Long memory: fractional Gaussian noise (Mandelbrot and Van Ness 1968)."""

import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.noise import Noise, parameter
from trendscan.spec import FRACTION, Given


class LongMemory(Noise):
    """Correlation (|lag + 1|**2H - 2 |lag|**2H + |lag - 1|**2H) / 2, at any spacing.

    Left out, the Hurst exponent H is integrated over Uniform(0.5, 1). At 0.5 the noise is white.
    """

    hurst: Given = parameter(0.5, 1, FRACTION)

    def correlation(self, lag: Array) -> Array:
        # As two small changes, since the three powers nearly cancel at long lags.
        power, inverse = 2 * self.hurst, 1 / lag
        earlier = jnp.where(lag > 1, jnp.log1p(-inverse), jnp.log(inverse - 1))
        changes = jnp.expm1(power * jnp.log1p(inverse)) + jnp.expm1(power * earlier)
        return lag**power * changes / 2
