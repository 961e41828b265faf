"""Every model under a conjugate prior, in a known noise.

    coefficient ~ Normal(mean, variance * spread**2),  variance ~ InverseGamma(alpha, lam)

The data enter as one pseudo-observation per orthogonal column of the regression, rotated into the
prior's triangular factor, which stays accurate however wide or narrow the spreads are.
"""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.box import inverse_gamma_moments, log_variance_integral, mixed_moments
from trendscan.marginal.noise import Noise
from trendscan.marginal.record import Record, over_series
from trendscan.marginal.regression import Fit, Regression
from trendscan.marginal.trend import MIN_SEGMENT, Landmarks, TrendModel
from trendscan.spec import POSITIVE, REAL, Given, Spec, swept
from trendscan.special import log_sum_exp, stored


class Conjugate(Spec):
    """Normal coefficients whose sd is `spread` times the noise's, and an inverse-gamma variance.

    `level` is the curve's value at the mean observed time. `slope` is the rate per year, before
    the knot in a hinge. `change` is a hinge's change of rate, or a step's size. Left out, `level`
    is the series' mean, `lam` its variance, a rate's spread is 1 / sd(time), and a step's is 1.
    """

    level: Given = swept(REAL, default=None)
    level_spread: Given = swept(POSITIVE, default=1.0)
    slope: Given = swept(REAL, default=0.0)
    slope_spread: Given = swept(POSITIVE, default=None)
    change: Given = swept(REAL, default=0.0)
    change_spread: Given = swept(POSITIVE, default=None)
    alpha: Given = swept(POSITIVE, default=2.0)
    lam: Given = swept(POSITIVE, default=None)


def _rows(fit: Fit, at_mean_time: list) -> list[list]:
    """Each orthogonal column's row of the design, whose columns are 0 at the mean time."""
    size = len(fit.parts)
    rows: list[list] = [
        [fit.parts[j][i] if j > i else float(j == i) for j in range(size)] for i in range(size)
    ]
    rows[0][1:] = [part - value for part, value in zip(rows[0][1:], at_mean_time, strict=True)]
    return rows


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


def _defaults(record: Record, model: TrendModel) -> dict[str, Any]:
    per_year = jnp.sqrt(record.count / (record.real * record.time**2).sum())
    return {
        "level": record.level,
        "slope_spread": per_year,
        "change_spread": per_year if "slope" in model.COEFFICIENTS else 1.0,
        "lam": (record.real * record.values**2).sum() / (record.count - 1),
    }


def conjugate_evidence(
    record: Record,
    prior: dict[str, Array],
    noise: Noise,
    powers: Array,
    model: TrendModel,
    moments: bool,
) -> dict[str, Array]:
    """Kernel: ln Z [series, setting]. The noise has a node for each setting."""
    names = ["level", *model.COEFFICIENTS]
    size, (on_prior, on_data) = len(names), powers

    def one(record: Record) -> dict[str, Array]:
        record = record._replace(values=record.values * record.unit)
        given = _defaults(record, model) | prior
        means = [given["level"] - record.level, *(given[name] for name in names[1:])]
        precisions = [jnp.sqrt(on_prior) / given[f"{name}_spread"] for name in names]
        alpha = on_prior * (given["alpha"] + 1 + size / 2) - 1 - size / 2
        lam, count = on_prior * given["lam"], on_data * record.count
        regression = Regression(record, noise)
        fit, admissible, changes, _ = stored(model.candidates(regression, MIN_SEGMENT))
        landmarks = Landmarks.of(record, tuple(place[:, None] for place in changes))

        triangle = [
            [p if i == k else 0.0 for k in range(size + 1)] for i, p in enumerate(precisions)
        ]
        distance = on_data * jnp.maximum(fit.rss, 0)
        rows = _rows(fit, model.columns(jnp.zeros(()), landmarks))
        observations = zip(fit.norms, rows, fit.coefficients, strict=True)
        for first, (weight, row, value) in enumerate(observations):
            surprise = value - sum(entry * mean for entry, mean in zip(row, means, strict=True))
            root = jnp.sqrt(on_data * weight)
            weighted = [root * entry for entry in (*row, surprise)]
            distance += _rotate_in(triangle, weighted, first) ** 2
        log_gain = sum(jnp.log(triangle[i][i] / precisions[i]) for i in range(size))
        terms = (
            log_variance_integral(alpha, lam, count, distance)
            - on_data * regression.log_det / 2
            - log_gain
        )
        admissible = admissible[:, None]
        terms = jnp.where(admissible, terms - jnp.log(admissible.sum()), -jnp.inf)
        log_evidence = log_sum_exp(terms, 0)
        found = {
            "log_evidence": log_evidence,
            "discrepancy": jnp.where(admissible, distance, jnp.inf).min(0) * alpha / (lam * count),
        }
        if moments:
            mass = jnp.exp(terms - log_evidence)
            scatter = inverse_gamma_moments(alpha + count / 2, lam + distance / 2)
            found |= mixed_moments("variance", mass, *scatter)
            shifts = _solve(triangle, [row[-1] for row in triangle])
            inverse = [_solve(triangle, [float(i == k) for i in range(size)]) for k in range(size)]
            for i, name in enumerate(names):
                variance = scatter[0] * sum(column[i] ** 2 for column in inverse)
                found |= mixed_moments(name, mass, given[name] + shifts[i], variance)
            for change in landmarks.changes:
                found |= mixed_moments("change_point", mass, jnp.asarray(change), 0)
        return found

    return over_series(one, record)
