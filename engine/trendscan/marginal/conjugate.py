"""Every model under a conjugate prior, in AR(1) noise of known rho.

    coefficient ~ Normal(mean, variance * spread**2),  variance ~ InverseGamma(alpha, lam)

The data enter as one pseudo-observation per orthogonal column of the regression, rotated into the
prior's triangular factor, which stays accurate however wide or narrow the spreads are.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal import regression
from trendscan.marginal.box import inverse_gamma_moments, log_variance_integral, mixed_moments
from trendscan.marginal.comparison import over_cases
from trendscan.marginal.noise import Record, metric_of
from trendscan.marginal.regression import MODELS, Fits, Line
from trendscan.spec import POSITIVE, REAL, Spec, swept
from trendscan.special import log_sum_exp


class Conjugate(Spec):
    """Normal coefficients whose sd is `spread` times the noise's, and an inverse-gamma variance.

    `level` is the curve's value at the mean observed time. `slope` is the rate per year, before
    the knot in a hinge. `change` is a hinge's change of rate, or a step's size. Left out, `level`
    is the series' mean, `lam` its variance, a rate's spread is 1 / sd(time), and a step's is 1.
    """

    level: Any = swept(REAL, default=None)
    level_spread: Any = swept(POSITIVE, default=1.0)
    slope: Any = swept(REAL, default=0.0)
    slope_spread: Any = swept(POSITIVE, default=None)
    change: Any = swept(REAL, default=0.0)
    change_spread: Any = swept(POSITIVE, default=None)
    alpha: Any = swept(POSITIVE, default=2.0)
    lam: Any = swept(POSITIVE, default=None)


def coefficients_of(model: str) -> list[str]:
    sloped, _, changes = MODELS[model]
    names = ["level", "slope"] if sloped else ["level"]
    return [*names, "change"] if changes else names


def _pseudo_observations(model: str, record: Record, line: Line, fits: Fits) -> list[tuple]:
    """(weight, row of the design, value), one for each orthogonal column."""
    sloped, kind, _ = MODELS[model]
    level_row: list[Any] = [1.0, line.centre] if sloped else [1.0]
    slope_row: list[Any] = [0.0, 1.0]
    sign: Any
    tilt: Any
    last = []  # the change's own column, if there is one
    for change in fits.changes:
        knot, late = record.time[change.index][:, None], change.late[:, None]
        # The model's column, 0 at the mean time, as sign * (folded column) + shift + tilt * time.
        if kind == "hinge":
            sign, tilt = 1.0, ~late * 1.0
            shift = -tilt * knot - jnp.maximum(-knot, 0)
        else:
            sign, tilt = jnp.where(late, 1.0, -1.0), 0.0
            shift = ~late * 1.0 - (knot <= 0)
        level_row.append(sign * change.level_part + shift + tilt * line.centre)
        slope_row.append(change.time_part + tilt)
        change_row = [0.0, 0.0, sign] if sloped else [0.0, sign]
        last = [(change.norm, change_row, change.product / change.norm)]
    observations = [(line.weight, level_row, line.level)]
    if sloped:
        observations.append((line.spread, slope_row, line.slope))
    return observations + last


def _rotate_in(triangle: list[list], row: list, first: int) -> Any:
    """Givens-rotate `row`, which is 0 before `first`, into `triangle`; return what is left of y."""
    for pivot in range(first, len(triangle)):
        upper = triangle[pivot]
        length = jnp.sqrt(upper[pivot] ** 2 + row[pivot] ** 2)
        cosine, sine = upper[pivot] / length, row[pivot] / length
        for k in range(pivot, len(row)):
            upper[k], row[k] = cosine * upper[k] + sine * row[k], cosine * row[k] - sine * upper[k]
    return row[-1]


def _solve(triangle: list[list], right: list) -> list:
    solution = list(right)
    for i in reversed(range(len(right))):
        known = sum(triangle[i][k] * solution[k] for k in range(i + 1, len(right)))
        solution[i] = (right[i] - known) / triangle[i][i]
    return solution


def _defaults(record: Record, origin: Array, model: str) -> dict[str, Array]:
    real = jnp.arange(len(record.time)) < record.count
    per_year = jnp.sqrt(record.count / (real * record.time**2).sum())
    return {
        "level": origin,
        "slope_spread": per_year,
        "change_spread": per_year if model == "hinge" else jnp.ones_like(per_year),
        "lam": (real * record.values**2).sum() / (record.count - 1),
    }


def conjugate_evidence(
    record: Record,
    origin: Array,
    prior: dict[str, Array],
    decay: Array,
    powers: Array,
    model: str,
    moments: bool,
) -> dict[str, Array]:
    """Kernel: ln Z [series, setting]. The values have had their mean, `origin`, taken out."""
    names = coefficients_of(model)
    size, (on_prior, on_data) = len(names), powers

    def one(record: Record, origin: Array) -> dict[str, Array]:
        given = _defaults(record, origin, model) | prior
        means = [given["level"] - origin, *(given[name] for name in names[1:])]
        precisions = [jnp.sqrt(on_prior) / given[f"{name}_spread"] for name in names]
        alpha = on_prior * (given["alpha"] + 1 + size / 2) - 1 - size / 2
        lam, count = on_prior * given["lam"], on_data * record.count
        metric = metric_of(record, decay)
        line = regression.fit_record(record, metric)
        singles = regression.single_changes(record, metric, line)
        fits = regression.fits_of(model, record, line, singles)

        triangle = [
            [p if i == k else 0.0 for k in range(size + 1)] for i, p in enumerate(precisions)
        ]
        distance = on_data * jnp.maximum(fits.rss, 0)
        observations = _pseudo_observations(model, record, line, fits)
        for first, (weight, row, value) in enumerate(observations):
            surprise = value - sum(entry * mean for entry, mean in zip(row, means, strict=True))
            root = jnp.sqrt(on_data * weight)
            weighted = [root * entry for entry in (*row, surprise)]
            distance += _rotate_in(triangle, weighted, first) ** 2
        log_gain = sum(jnp.log(triangle[i][i] / precisions[i]) for i in range(size))
        terms = (
            log_variance_integral(alpha, lam, count, distance)
            - on_data * line.log_det / 2
            - log_gain
        )
        admissible = fits.admissible[:, None]
        terms = jnp.where(admissible, terms - jnp.log(admissible.sum()), -jnp.inf)
        log_evidence = log_sum_exp(terms, 0)
        found = {
            "log_evidence": log_evidence,
            "discrepancy": jnp.where(admissible, distance, jnp.inf).min(0) * alpha / (lam * count),
        }
        if moments:
            mass = jnp.exp(terms - log_evidence)
            noise = inverse_gamma_moments(alpha + count / 2, lam + distance / 2)
            found |= mixed_moments("variance", mass, *noise)
            shifts = _solve(triangle, [row[-1] for row in triangle])
            inverse = [_solve(triangle, [float(i == k) for i in range(size)]) for k in range(size)]
            for i, name in enumerate(names):
                variance = noise[0] * sum(column[i] ** 2 for column in inverse)
                found |= mixed_moments(name, mass, given[name] + shifts[i], variance)
            for change in fits.changes:
                found |= mixed_moments("change_point", mass, record.time[change.index][:, None], 0)
        return found

    return jax.tree.map(lambda a: a[:, 0], over_cases(one, record, origin[:, None]))
