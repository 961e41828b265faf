"""Random series, keyed by replicate.

A replicate's shocks depend only on the seed, the stream and its number, and a short series'
shocks are the start of a long one's. So one draw serves every slope, noise level and length, and
no answer depends on how the work is cut up.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float

from trendscan.marginal.noise import Noise
from trendscan.marginal.record import lags_of
from trendscan.marginal.trend import Landmarks, TrendModel
from trendscan.spec import Numbers, Spec, static
from trendscan.special import autoregressive

Setting = dict[str, Array]


def stream_key(seed: int, stream: int) -> np.ndarray:
    """Threefry key data: the same bits on every device."""
    return np.random.SeedSequence([seed, stream]).generate_state(2)


class Process(Spec, ABC):
    """What a kernel needs to draw from a source. Its series are [time, replicate]."""

    def shocks(self, key: Array, length: int) -> Any:
        return jax.random.uniform(key, (length,))

    @abstractmethod
    def series(self, shocks: Any, setting: Setting) -> Float[Array, "time series"]: ...

    def draw_shocks(self, key: Numbers, replicates: Array, length: int) -> Any:
        root = jax.random.wrap_key_data(jnp.asarray(key), impl="threefry2x32")
        return jax.vmap(lambda n: self.shocks(jax.random.fold_in(root, n), length), out_axes=-1)(
            replicates
        )


def chance(key: Array, number: int = 0) -> Array:
    """One more Uniform(0, 1) draw for a replicate, apart from its shocks."""
    return jax.random.uniform(jax.random.fold_in(key, number), minval=1e-30)


def rounded(values: Array, unit: Any) -> Array:
    return values if unit is None else jnp.round(values / unit) * unit


class Curve(Process):
    """A line, with any change of the shape that `change` models, in noise of marginal sd `sd`."""

    time: Numbers  # since the start
    step: float
    noise: Noise
    change: TrendModel | None
    heavy: bool = static()
    noise_arguments: tuple[str, ...] = static()

    def noise_at(self, setting: Setting) -> Noise:
        return self.noise.replaced(**{name: setting[name] for name in self.noise_arguments})

    def unit_noise(self, shocks: Array, setting: Setting) -> Array:
        return self.noise_at(setting).draw(lags_of(self.time, self.step), shocks)

    def shocks(self, key: Array, length: int) -> Array:
        return (
            jax.random.uniform(key, (length, 2))
            if self.heavy
            else jax.random.normal(key, (length,))
        )

    def series(self, shocks: Array, setting: Setting) -> Array:
        if self.heavy:  # Bailey's (1994) polar method, scaled to unit variance
            radius = jnp.expm1(-2 / setting["dof"] * jnp.log1p(-shocks[:, 0]))
            shocks = jnp.sqrt((setting["dof"] - 2) * radius) * jnp.cos(2 * math.pi * shocks[:, 1])
        noise = self.unit_noise(shocks, setting)
        curve = setting["level"] + setting["slope"] * self.time[:, None]
        if self.change is not None:
            *_, shape = self.change.columns(self.time[:, None], Landmarks((setting["at"],)))
            curve += setting["change" if "change" in setting else "size"] * shape
        return rounded(curve + setting["sd"] * noise, setting.get("rounding"))


class DrawnEffects(Process):
    """A curve whose effects are drawn from their priors, and multiplied by their settings."""

    curve: Curve
    effects: dict[str, Any]  # with any numbers in place of their arguments

    def shocks(self, key: Array, length: int) -> tuple[Array, list[Array]]:
        return self.curve.shocks(key, length), [chance(key, n) for n in range(len(self.effects))]

    def series(self, shocks: tuple[Array, list[Array]], setting: Setting) -> Array:
        for (name, prior), drawn in zip(self.effects.items(), shocks[1], strict=True):
            given = {key: setting[f"{name}_{key}"] for key in prior.hyperparameters()}
            setting = setting | {name: setting[name] * prior.filled(given).quantile(drawn)}
        return self.curve.series(shocks[0], setting)


class RegionalMean(Process):
    """A curve that stations share, plus the mean of their own AR(1) noises and slopes."""

    shared: Curve

    def shocks(self, key: Array, length: int) -> Array:
        return jax.random.normal(key, (length, 3))

    def series(self, shocks: Array, setting: Setting) -> Array:
        shared = self.shared.series(
            shocks[:, 0], setting | {"sd": setting["shared_sd"], "level": 0 * setting["slope"]}
        )
        rho = setting["station_rho"]
        own = setting["station_sd"] * autoregressive(
            jnp.sqrt(1 - rho**2) * shocks[:, 1], shocks[0, 1], rho
        )
        own += setting["slope_sd"] * shocks[0, 2] * self.shared.time[:, None]
        return shared + own / jnp.sqrt(setting["stations"])


class Walk(Process):
    """Starts at 0, then rises by 1 with chance `p` and otherwise falls by 1.

    With a `latent` noise, it rises where that is below its quantile `p`.
    """

    latent: Curve | None = None

    def series(self, shocks: Array, setting: Setting) -> Array:
        if self.latent is not None:
            shocks = ndtr(self.latent.unit_noise(ndtri(shocks.clip(1e-30)), setting))
        changes = jnp.where(shocks < setting["p"], 1.0, -1.0)
        return autoregressive(changes, jnp.zeros_like(changes[0]), jnp.ones((), changes.dtype))


class Resampling(Process):
    """A curve plus residuals resampled in circular blocks, or as innovations without `block`.

    Fitting took the noise's slowest parts out of the residuals. Each block gets them back, as the
    rows of `lost` times weights of its own; otherwise replicates' trends would vary too little.
    """

    time: Numbers  # less its mean
    curve: Numbers
    spreads: Numbers
    residuals: Numbers
    lost: Numbers  # [fitted column, residual]
    innovations: Numbers
    count: int
    block: int | None
    rounding: float | None

    def shocks(self, key: Array, length: int) -> Array:
        shape = (length,) if self.block is None else (length, 1 + len(self.lost))
        return jax.random.uniform(key, shape)

    def series(self, shocks: Array, setting: Setting) -> Array:
        def pick(uniform: Array, count: Array | int) -> Array:
            return jnp.minimum((uniform * count).astype(int), count - 1)

        if self.block is None:
            innovations = self.innovations[pick(shocks, self.count - 1)]
            noise = autoregressive(
                innovations, self.residuals[pick(shocks[0], self.count)], setting["rho"]
            )
        else:
            number, place = jnp.divmod(jnp.arange(len(shocks)), self.block)
            start, *weights = shocks[number].swapaxes(0, 1)
            source = (pick(start, self.count) + place[:, None]) % self.count
            noise = self.residuals[source]
            for weight, column in zip(weights, self.lost, strict=True):
                noise += math.sqrt(12) * (weight - 0.5) * column[source]  # of variance 1
        return self.about_curve(noise, setting)

    def about_curve(self, noise: Array, setting: Setting) -> Array:
        curve = setting["level"] + setting["kept"] * self.curve + setting["slope"] * self.time
        return rounded(curve[:, None] + self.spreads[:, None] * noise, self.rounding)


def draw(
    process: Process, settings: Setting, key: Array, replicates: Array, length: int
) -> dict[str, Array]:
    """Kernel: `values` [setting, replicate, time]."""
    shocks = process.draw_shocks(key, replicates, length)
    return {"values": jax.vmap(lambda setting: process.series(shocks, setting).T)(settings)}
