"""Generalised least squares, one column at a time, at every node of the noise.

Each new column is made orthogonal to the earlier ones, under x'Qz. That needs only its products
with them, with itself and with the values, however a model comes by those.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from trendscan.marginal.covariates import BesideCovariates, less_covariates
from trendscan.marginal.noise import Noise
from trendscan.marginal.onsets import Fold, Products
from trendscan.marginal.record import Prefixes, Record
from trendscan.spec import Numbers
from trendscan.special import stored

EXACT_FIT = 1e-12  # the floor on 1 - R**2
REDUNDANT = 1e-11  # the share of a column's norm below which the earlier ones span it


class Fit(NamedTuple):
    """A fit on orthogonal columns, of which the first is the level. Arrays end in `node`.

    Attributes:
        rss: The residual sum of squares.
        parts: For each given column, its parts along the earlier orthogonal ones.
        norms: Of each orthogonal column.
        coefficients: Of each orthogonal column.
    """

    rss: Array
    parts: tuple[tuple[Array, ...], ...] = ()
    norms: tuple[Array, ...] = ()
    coefficients: tuple[Array, ...] = ()

    def orthogonal(self, row: Sequence[Array | float]) -> list[Array]:
        """Something linear in the given columns, such as their values at one time, or their
        products with a vector, for the orthogonal columns instead."""
        found: list[Array] = []
        for entry, parts in zip(row, self.parts, strict=True):
            earlier = sum(part * before for part, before in zip(parts, found, strict=True))
            found.append(jnp.asarray(entry - earlier))
        return found

    def curve(self, row: Sequence[Array | float]) -> Array:
        """The fitted value where the given columns are `row`."""
        terms = [c * z for c, z in zip(self.coefficients, self.orthogonal(row), strict=True)]
        return sum(terms[1:], terms[0])

    def with_column(
        self, on_earlier: Sequence[Array], norm: Array, on_values: Array, spare: bool = False
    ) -> "Fit":
        """Add a column, from its products. A `spare` one may repeat others, and is then idle."""
        products, whole = self.orthogonal(on_earlier), norm
        parts = tuple(p * (1 / n) for p, n in zip(products, self.norms, strict=True))
        for product, part, coefficient in zip(products, parts, self.coefficients, strict=True):
            norm, on_values = norm - part * product, on_values - coefficient * product
        if spare:
            norm = jnp.where(norm > REDUNDANT * whole, norm, jnp.inf)
        coefficient = on_values * (1 / norm)
        return Fit(
            self.rss - coefficient * on_values,
            (*self.parts, parts),
            (*self.norms, norm),
            (*self.coefficients, coefficient),
        )

    def level_alone(self) -> "Fit":
        """A fitted line without its slope."""
        rss = self.rss + self.coefficients[1] ** 2 * self.norms[1]
        return Fit(rss, self.parts[:1], self.norms[:1], self.coefficients[:1])

    def tilted(self, slope: Array) -> "Fit":
        """The fit after `slope` * time is added to the values. The second column is time."""
        level, own, *others = self.coefficients
        return self._replace(coefficients=(level + slope * self.parts[1][0], own + slope, *others))

    def log_marginal(self, log_det: Array, count: Numbers, power: Numbers | float = 1.0) -> Array:
        """With a flat prior on the level, 1/variance, and the other coefficients known."""
        constant = power * log_det + jnp.log(self.norms[0])
        return -(constant + (power * count - 1) * jnp.log(self.rss)) / 2


def fit_line(design: Sequence[Array], data: Sequence[Array]) -> Fit:
    """From the products (1, 1), (1, t), (t, t), and (1, y), (t, y), (y, y)."""
    level = Fit(data[2]).with_column((), design[0], data[0])
    line = level.with_column(design[1:2], design[2], data[1])
    return line._replace(rss=jnp.maximum(line.rss, 0))


def prefix_lines(
    values: Float[Array, "time series"], prefixes: Prefixes, noise: Noise
) -> tuple[Fit, Array]:
    """The line through each prefix, and ln det C, as [length, node, series]."""
    time, values = jnp.asarray(prefixes.time - prefixes.time[0])[:, None], values - values[0]
    ones = jnp.ones_like(time)
    pairs = [(ones, ones), (ones, time), (time, time)]
    pairs += [(ones, values), (time, values), (values, values)]
    products, log_det = noise.prefix_products(pairs, prefixes)
    return fit_line(products[:3], products[3:]), log_det


class Regression:
    """One record in a noise. Taking most of its trend out first keeps each `rss` accurate.

    Attributes:
        count: The record's `effective_count`.
        adjusted: The values less about what any covariates explain, which changes no fit.
        detrended: Those less `tilt` * time.
        solved_line: Q1 and Q time, as [time, 2, node].
        solved: Q `detrended`, as [time, node].
        line_products: Those that `fit_line` takes.
        detrended_line: The fit of a line to `detrended`; `line` and `level` are to the values.
    """

    def __init__(self, record: Record, noise: Noise) -> None:
        noise = noise.for_step(record.step)
        self.record, self.noise, self.count = record, noise, record.effective_count
        self.whitening, stated_energy, stated_log_det, self.error_variance = noise.on_record(record)
        if record.covariates is not None:
            self.whitening = BesideCovariates(self.whitening, record)
        self.log_det = self.whitening.log_det + stated_log_det
        self.adjusted = less_covariates(record)
        ones = record.real.astype(record.time.dtype)
        time, values = ones * record.time, ones * self.adjusted
        self.tilt = (time * values).sum() / (time * time).sum()
        self.detrended, self.line_columns = values - self.tilt * time, jnp.stack([ones, time], 1)
        self.solved_line, norms = self.whitening.solve(self.line_columns[..., None])
        solved, (energy,) = self.whitening.solve(self.detrended[:, None, None])
        self.solved = solved[:, 0]
        line = self.line_columns[..., None], self.solved_line
        design = (norms[0], self.whitening.cross(time, *line)[0], norms[1])
        on_line = self.whitening.cross(self.detrended, *line)
        self.line_products = (*design, *on_line, energy + stated_energy)
        self.detrended_line = fit_line(design, self.line_products[3:])
        self.line = self.detrended_line.tilted(self.tilt)
        self.level = self.line.level_alone()

    @cached_property
    def fold(self) -> Fold:
        return Fold(self.record)

    @cached_property
    def _onset_products(self) -> list[Products]:
        on_line, on_values = self.fold.products(self.solved_line), self.fold.products(self.solved)
        each = zip(on_line, on_values, self.whitening.onset_norms(self.fold), strict=True)
        return [Products(line[:, 0], line[:, 1], values, norm) for line, values, norm in each]

    def onsets(self, ramps: bool, then: Callable[[Products], Any]) -> Any:
        """`then` of the products of the fold's ramps, or of its steps."""
        columns = [*self.line_columns.T, self.detrended]
        quick = self.whitening.scan_onsets(self.fold, columns, ramps, then)
        return then(self._onset_products[ramps]) if quick is None else quick

    def fit(self, columns: Sequence[Float[Array, "time #candidate"]]) -> Fit:
        """The general route: whiten, then least squares on the level and any columns."""
        fit, real = self.level, self.record.real[:, None]
        given = [self.line_columns[:, :1], *(real * column for column in columns)]
        products = self.whitening.products([*given, real * self.record.values[:, None]])
        for number in range(1, len(given)):
            *on_earlier, norm = products[number]
            fit = fit.with_column(on_earlier, norm, products[-1][number], spare=True)
        return fit

    def with_spikes(self, fit: Fit, columns: Sequence[Float[Array, " time"]]) -> Fit:
        """`fit`, on these columns, with a spike at each time as its candidates."""
        *on_earlier, on_values = self._solved(columns).swapaxes(0, 1)
        return fit.with_column(on_earlier, self.whitening.spike_norms(), on_values, spare=True)

    def with_steps(self, fit: Fit, columns: Sequence[Float[Array, " time"]]) -> Fit:
        """`fit`, on these columns, with each of the fold's steps as its candidates."""
        *on_earlier, on_values = self.fold.products(self._solved(columns))[0].swapaxes(0, 1)
        norms, _ = self.whitening.onset_norms(self.fold)
        return fit.with_column(on_earlier, norms, on_values, spare=True)

    def _solved(self, columns: Sequence[Array]) -> Array:
        """Q times the level, these columns and the values."""
        given = jnp.stack([self.line_columns[:, 0], *columns, self.record.values], 1)
        return self.whitening.solve((self.record.real[:, None] * given)[..., None])[0]

    def misfit(self, fit: Fit) -> Array:
        """Least at the node where the likelihood is greatest."""
        return stored(jnp.maximum(fit.rss, EXACT_FIT) * jnp.exp(self.log_det / self.count))
