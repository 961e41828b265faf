"""The quick route of the models whose changes are steps or ramps, from `marginal.onsets`."""

from abc import abstractmethod
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.onsets import Products
from trendscan.marginal.regression import Fit, Regression
from trendscan.marginal.trend import Candidates, TrendModel
from trendscan.spec import Numbers


class Folded(NamedTuple):
    """Each candidate's column as `sign` * the folded one + `shift` + `tilt` * time."""

    place: Array
    sign: Array
    shift: Array
    tilt: Array


class OnsetModel(TrendModel):
    """It has one or two changes. With ramps it has a slope too, and with steps none."""

    @abstractmethod
    def folded(self, regression: Regression) -> Folded: ...

    def floats(self, length: int) -> int:
        return length**self.CHANGES

    def candidates(self, regression: Regression, min_segment: Numbers | int) -> Candidates:
        one, count, fold = self.folded(regression), regression.record.count, regression.fold
        admissible = (one.place > count // 2) == fold.late
        base = regression.detrended_line if self._sloped else regression.level

        def extended(fit: Fit, products: Products, *crossed: Array) -> Fit:
            on_level, on_time, on_values, norm = products
            if self._sloped:
                return fit.with_column([on_level, on_time, *crossed], norm, on_values)
            return fit.with_column(
                [on_level, *crossed], norm, on_values + regression.tilt * on_time
            )

        def last_column(products: Products) -> Fit:
            fit = extended(base, products)
            return Fit(fit.rss, fit.parts[-1:], fit.norms[-1:], fit.coefficients[-1:])

        if self.CHANGES == 1:
            added, changes = regression.onsets(self._sloped, last_column), [one]
            fit = Fit(added.rss, *(a + b for a, b in zip(base[1:], added[1:], strict=True)))
        else:
            earlier, later, listed_once = _pairs(one.place)
            admissible = admissible[earlier] & admissible[later] & listed_once
            each = one, regression.onsets(self._sloped, lambda products: products)
            first, second = (jax.tree.map(itemgetter(which), each) for which in (earlier, later))
            solved, _ = regression.whitening.solve(fold.columns()[self._sloped][..., None])
            crossed = fold.products(solved)[self._sloped][earlier, later]
            fit, changes = (
                extended(extended(base, first[1]), second[1], crossed),
                [first[0], second[0]],
            )
        fit = _unfolded(fit.tilted(regression.tilt) if self._sloped else fit, changes)
        places = tuple(change.place for change in changes)
        return Candidates(fit, admissible & self.admits(places, count, min_segment), places)

    @property
    def _sloped(self) -> bool:
        return "slope" in self.COEFFICIENTS


def _pairs(place: Array) -> tuple[Array, Array, Array]:
    """Every pair of candidates in order of time, and False for any that is listed again."""
    size = len(place)
    # Pairing each with the next size / 2 round a circle lists every pair; opposites come twice.
    lag, one = jnp.divmod(jnp.arange(size, size * (size // 2 + 1)), size)
    other = (one + lag) % size
    in_order = place[one] < place[other]
    earlier, later = jnp.where(in_order, one, other), jnp.where(in_order, other, one)
    return earlier, later, (2 * lag != size) | (one < lag)


def _unfolded(fit: Fit, changes: list[Folded]) -> Fit:
    """The same fit, for the model's own columns."""
    base = len(fit.parts) - len(changes)
    signs = [1.0] * base + [change.sign[:, None] for change in changes]
    parts = list(fit.parts[:base])
    for sign, change, own in zip(signs[base:], changes, fit.parts[base:], strict=True):
        moved = [sign * other * part for other, part in zip(signs, own, strict=False)]
        moved[0] += change.shift[:, None]
        if base == 2:
            moved[0] += change.tilt[:, None] * fit.parts[1][0]
            moved[1] += change.tilt[:, None]
        parts.append(tuple(moved))
    coefficients = tuple(sign * c for sign, c in zip(signs, fit.coefficients, strict=True))
    return fit._replace(parts=tuple(parts), coefficients=coefficients)
