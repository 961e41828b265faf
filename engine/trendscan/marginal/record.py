"""A series as the regression kernels see it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trendscan.spec import Numbers, Spec, static
from trendscan.special import FOR_GPU

ERROR_DOF = 100  # stated errors are taken to be as exact as a variance from so many values


class Record(NamedTuple):
    """A series without its gaps, padded after `count` values by repeating the last.

    `time` is less `origin`, its mean. `values` are less `level`, in multiples of `unit`. In a
    batch each field has a first axis of series, of length 1 where they all share it.
    """

    time: Numbers
    values: Numbers
    count: Numbers  # type: ignore[assignment]
    step: Numbers  # the median gap
    origin: Numbers
    level: Numbers
    unit: Numbers
    covariates: Numbers | None = None  # [time, covariate]
    later_covariates: Numbers | None = None  # at the times of a forecast; NaN where unknown
    errors: Numbers | None = None  # stated standard errors, in multiples of `typical_error`
    typical_error: Numbers | None = None  # in the data's units

    @property
    def effective_count(self) -> Numbers:
        """As many values as would tell as much about the noise's variance."""
        fitted = 0 if self.covariates is None else self.covariates.shape[-1]
        return self.count + (ERROR_DOF * (self.errors is not None) - fitted)

    @property
    def real(self) -> Bool[Array, " time"]:
        return jnp.arange(len(self.time)) < self.count

    @property
    def lags(self) -> Float[Array, " time"]:
        return lags_of(self.time, self.step)

    def with_values(self, rows: Numbers) -> "Record":
        """A batch with these padded rows as its values, standardised, in NumPy or JAX."""
        rows, level = centred(rows, self.count)
        unit = rows.__array_namespace__().maximum(rows.max(1), -rows.min(1))
        unit += unit == 0
        rows /= unit[:, None]
        return self._replace(values=rows, level=level, unit=unit)


def lags_of(time: Numbers, step: Numbers | float) -> Float[Array, " time"]:
    """The steps since the time before: 0 for the first time, and in padding."""
    return jnp.diff(time, prepend=time[:1]) / step


def centred(rows: Numbers, counts: Numbers) -> tuple[Numbers, Numbers]:
    """Rows that are padded like a record's, less their means; and those means."""
    mean = (rows.sum(1) - (rows.shape[1] - counts) * rows[:, -1]) / counts
    return rows - mean[:, None], mean


class Prefixes(Spec):
    """Observed times, and the lengths at which records on them are cut short.

    Attributes:
        pools: [gap, length, size] marks each prefix's gaps by their size among `gaps`.
        spans: Runs of the lengths that are padded alike, as (start, stop, values).
    """

    time: Numbers
    counts: Numbers
    steps: Numbers
    gaps: Numbers
    pools: Numbers
    spans: tuple[tuple[int, int, int], ...] = static()


def over_cases(function: Callable[..., Any], record: Record, *per_case: Any) -> Any:
    """Map over [series, setting]. The arguments after the record start with both axes.

    An axis of length 1 is shared, and work that depends on such arrays alone is done once.
    """

    def over_settings(record: Record, arguments: Any) -> Any:
        return _mapped(lambda arguments: function(record, *arguments), arguments)

    return _mapped(over_settings, record, per_case)


def over_series(function: Callable[..., Any], record: Record, *per_series: Any) -> Any:
    """`over_cases` without settings."""
    return _mapped(function, record, *per_series)


def series_in_turn(function: Callable[[Record], Array], record: Record) -> Array:
    """`function` of a batch that shares its times. A CPU takes one series at a time, which stays
    in its cache, and XLA lifts the work on the times out of that loop."""
    if FOR_GPU.get() or len(record.values) == 1:
        return function(record)
    own = {name: getattr(record, name)[:, None] for name in ("values", "level", "unit")}
    return jax.lax.map(lambda one: function(record._replace(**one))[0], own)


def _mapped(function: Callable[..., Any], *arguments: Any) -> Any:
    """`vmap` over first axes, sharing those of length 1. One case traces quicker without it."""
    axes = jax.tree.map(lambda a: None if len(a) == 1 else 0, arguments)
    arguments = jax.tree.map(lambda a: a[0] if len(a) == 1 else a, arguments)
    if jax.tree.leaves(axes):
        return jax.vmap(function, axes)(*arguments)
    return jax.tree.map(lambda a: a[None], function(*arguments))
