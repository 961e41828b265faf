"""Normal coefficients on a few more columns, integrated out beside a line.

With the columns rotated to be orthogonal under the noise, each amplitude of their prior only
rescales them, so one eigendecomposition serves all the amplitudes.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.regression import Fit, Regression, fit_line
from trendscan.marginal.state_space import dot
from trendscan.special import each_matrix


class Wander(NamedTuple):
    """Arrays end in [amplitude, node], or in a mixture's components.

    Attributes:
        rotation: [column, rotated], from the given columns to the orthogonal ones.
        spread: Each rotated coefficient's posterior variance, in units of the noise's.
        products: The rotated columns' with the values, the level and time.
        variance: The given coefficients' prior variance.
        finer: About what the data leave of that, for finer columns that were not given.
        log_det: What they add to the log determinant of the noise.
    """

    rotation: Array
    spread: Array
    products: tuple[Array, ...]
    variance: Array
    finer: Array
    log_det: Array

    def conditioned(self, columns: Array) -> tuple[list[Array], Array]:
        """At one time: its mean given each of `products`' vectors, and its variance."""
        rotated = (self.rotation * columns[:, None]).sum(0)
        weights = rotated * self.spread
        return [(weights * product).sum(0) for product in self.products], (weights * rotated).sum(0)


def _dot(a: Array, b: Array) -> Array:
    """Along a short first axis, in a form that XLA fuses."""
    return dot(list(a), list(b))


def wandering_line(
    regression: Regression,
    columns: Float[Array, "time column"],
    variance: Float[Array, "amplitude node"],
) -> tuple[Fit, Wander]:
    """The line's fit where the noise also holds `columns`, with coefficients of this variance."""
    columns = columns * regression.record.real[:, None]
    solved, _ = regression.whitening.solve(columns[..., None])
    sizes, rotation = each_matrix(jnp.linalg.eigh, jnp.einsum("ti,tjn->nij", columns, solved))
    sizes, rotation = jnp.maximum(sizes.T, 0)[:, None], jnp.moveaxis(rotation, 0, -1)
    given = regression.solved, *regression.solved_line.swapaxes(0, 1)
    rotated = (jnp.tensordot(columns, one, (0, 0)) for one in given)
    values, level, time = (_dot(rotation, x[:, None])[:, None] for x in rotated)
    spread = variance / (1 + variance * sizes)
    pairs = [(level, level), (level, time), (time, time)]
    pairs += [(level, values), (time, values), (values, values)]
    products = [
        whole - _dot(spread, x * z)
        for whole, (x, z) in zip(regression.line_products, pairs, strict=True)
    ]
    fit = fit_line(products[:3], products[3:]).tilted(regression.tilt)
    log_det = jnp.log1p(variance * sizes).sum(0)
    each = (values + regression.tilt * time, level, time)
    # Their sizes fall as 1 / number**4 from the least of these, and their rates' as 1 / number**2.
    finer = variance * (1 + variance * sizes[0]) ** -0.25
    return fit, Wander(rotation[:, :, None], spread, each, variance, finer, log_det)
