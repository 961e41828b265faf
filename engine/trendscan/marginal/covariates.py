"""Covariates X, whose coefficients have flat priors.

Integrating those out leaves a noise of its own: with U = QX (X'QX)**(-1/2), its inverse
correlation is Q - UU', and ln det X'QX joins its log determinant. Every model then works on that
noise as on any other. Covariates are centred, so a curve is that at their mean.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.noise import Prediction, Whitening
from trendscan.marginal.onsets import Fold
from trendscan.marginal.record import Record

RIDGE = 1e-10  # keeps a step's norm above 0 where a covariate is that very step


def _centred(record: Record) -> tuple[Float[Array, "time covariate"], Array]:
    real = record.real[:, None]
    mean = (real * jnp.asarray(record.covariates)).sum(0) / record.count
    return real * (jnp.asarray(record.covariates) - mean), mean


def _orthonormal(
    columns: Float[Array, "time covariate"], solved: Float[Array, "time covariate node"]
) -> tuple[Array, Array, Array]:
    """By Gram-Schmidt: U, the matrix [covariate, column, node] that makes it, and ln det X'QX."""
    count, log_det = columns.shape[1], jnp.zeros(())
    identity = jnp.eye(count, dtype=solved.dtype)[..., None] + 0 * solved[0]
    done: list[Array] = []
    for column, both in zip(columns.T, jnp.vstack([solved, identity]).swapaxes(0, 1), strict=True):
        for earlier in done:
            both -= (column @ earlier[:-count]) * earlier
        norm = column @ both[:-count]
        done, log_det = [*done, both / jnp.sqrt(norm)], log_det + jnp.log(norm)
    stacked = jnp.stack(done, 1)
    return stacked[:-count], stacked[-count:], log_det


def less_covariates(record: Record) -> Float[Array, " time"]:
    """The values less the covariates' part in an ordinary fit beside a line."""
    if record.covariates is None:
        return jnp.asarray(record.values)
    (columns, _), time = _centred(record), record.real * record.time
    off_line = columns - jnp.outer(time, time @ columns) / (time @ time)
    basis, mixing, _ = _orthonormal(columns, off_line[..., None])
    return jnp.asarray(record.values) - columns @ (mixing[..., 0] @ (record.values @ basis[..., 0]))


class BesideCovariates(Whitening):
    def __init__(self, noise: Whitening, record: Record) -> None:
        super().__init__(noise.lags)
        self.noise, self.log_variances, self.later = (
            noise,
            noise.log_variances,
            record.later_covariates,
        )
        self.columns, self.mean = _centred(record)
        solved, _ = noise.solve(self.columns[..., None])
        self.basis, self.mixing, self.own_log_det = _orthonormal(self.columns, solved)

    @property
    def log_det(self) -> Array:
        return self.noise.log_det + self.own_log_det

    def _projected(self, x: Array) -> Float[Array, "basis column node"]:
        if x.shape[-1] == 1:
            return jnp.einsum("tkn,tc->kcn", self.basis, x[..., 0])
        return (self.basis[:, :, None] * x[:, None]).sum(0)

    def coefficients(self, x: Array) -> Float[Array, "covariate column node"]:
        """Of each column, in a fit on the covariates alone."""
        return (self.mixing[:, :, None] * self._projected(x)).sum(1)

    def coefficient_variances(self) -> Float[Array, "covariate node"]:
        return (self.mixing**2).sum(1)

    def whiten(self, x: Array) -> Array:
        return self.noise.whiten(x - jnp.tensordot(self.columns, self.coefficients(x), 1))

    def colour(self, shocks: Array) -> Array:
        return self.noise.colour(shocks)

    def solve(self, x: Array) -> tuple[Array, Array]:
        (solved, norms), parts = self.noise.solve(x), self._projected(x)
        for column, part in zip(self.basis.swapaxes(0, 1), parts, strict=True):
            solved, norms = solved - column[:, None] * part, norms - part**2
        return solved, norms

    def spike_norms(self) -> Array:
        return self.noise.spike_norms() - (self.basis**2).sum(1)

    def onset_norms(self, fold: Fold) -> tuple[Array, Array]:
        each = zip(self.noise.onset_norms(fold), fold.products(self.basis), strict=True)
        steps, ramps = ((1 + RIDGE) * norms - (parts**2).sum(1) for norms, parts in each)
        return steps, ramps

    def predict(self, ahead: Array) -> Prediction:
        """The covariates' part counts as noise. Unknown ones are at their mean."""
        places, weights, loadings, variance = self.noise.predict(ahead)
        nodes = self.basis.shape[-1]
        weights = jnp.zeros((len(self.lags), weights.shape[1], nodes)).at[places].add(weights)
        remembered = jnp.tensordot(self.columns, weights, (0, 0))
        later = jnp.nan_to_num(jnp.asarray(self.later) - self.mean)[..., None]
        unforeseen = later - (loadings[:, None] * remembered).sum(2)
        own = (unforeseen[:, :, None] * self.mixing).sum(1)
        return Prediction(
            jnp.arange(len(self.lags)),
            jnp.concatenate([weights, self.basis], 1),
            jnp.concatenate([loadings + 0 * own[:, :1], own], 1),
            variance + (own**2).sum(1),
        )
